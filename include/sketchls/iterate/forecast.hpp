#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace sketchls::detail {

/// Predicts the remaining steps of an iteration from its convergence rate over the second half of the steps so far.
/// Conjugate gradients converge fast initially on any problem, and their norms are not monotonic.
class ConvergenceForecast {
 public:
  void record_norm(double norm) { min_norms_.push_back(min_norms_.empty() ? norm : std::min(min_norms_.back(), norm)); }

  [[nodiscard]] int step_count() const { return static_cast<int>(min_norms_.size()) - 1; }
  [[nodiscard]] double min_norm() const { return min_norms_.back(); }

  /// The steps until the norm reaches `target`. A plateau counts as slow progress, because plateaus often end abruptly.
  [[nodiscard]] double predict_remaining_steps(double target) const {
    constexpr double max_step_ratio = 40;
    const int half = (step_count() + 1) / 2;
    const int middle = step_count() - half;
    double log_decrease = std::log(min_norms_[middle] / min_norm());
    // Extrapolate a decreasing rate.
    const int quarter = middle / 2;
    const double earlier_log_decrease =
        std::log(min_norms_[middle - quarter] / min_norms_[middle]) * half / std::max(quarter, 1);
    if (earlier_log_decrease > log_decrease) log_decrease *= std::max(log_decrease / earlier_log_decrease, 0.4);
    const double remaining_log_decrease = std::log(min_norm() / target);
    return remaining_log_decrease > 0
               ? half * remaining_log_decrease / std::max(log_decrease, remaining_log_decrease / (2 * max_step_ratio))
               : 0;
  }

 private:
  std::vector<double> min_norms_;
};

}  // namespace sketchls::detail
