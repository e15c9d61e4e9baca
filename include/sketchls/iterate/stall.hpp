#pragma once

#include <limits>

namespace sketchls::detail {

/// Detects stagnation. An error counts as progress if it is below `reduction_factor` times the last such error.
class StallDetector {
 public:
  /// Stalls after more than `max_stalled_iterations` consecutive errors without progress.
  StallDetector(double reduction_factor, int max_stalled_iterations)
      : reduction_factor_(reduction_factor), max_stalled_iterations_(max_stalled_iterations) {}

  /// Returns whether `error` is progress.
  bool record_error(double error) {
    if (error < reduction_factor_ * reference_error_) {
      restart(error);
      return true;
    }
    ++stalled_count_;
    return false;
  }

  /// Sets the reference to `error`, for example after a change of method.
  void restart(double error = std::numeric_limits<double>::infinity()) {
    reference_error_ = error;
    stalled_count_ = 0;
  }

  /// The last error that was progress, and the number of errors recorded since.
  [[nodiscard]] double reference_error() const { return reference_error_; }
  [[nodiscard]] int stalled_count() const { return stalled_count_; }
  [[nodiscard]] bool has_stalled() const { return stalled_count_ > max_stalled_iterations_; }

 private:
  double reduction_factor_;
  int max_stalled_iterations_;
  double reference_error_ = std::numeric_limits<double>::infinity();
  int stalled_count_ = 0;
};

}  // namespace sketchls::detail
