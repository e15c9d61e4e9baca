#pragma once

#include <chrono>
#include <cmath>
#include <concepts>
#include <functional>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/core/scheduler.hpp>

namespace sketchls {

/// The state passed to the callback after each iteration.
template <FloatingScalar T>
struct Progress {
  int iteration;        ///< The number of iterations so far.
  double error;         ///< The quantity that the solver compares with its tolerance.
  const VectorX<T>& x;  ///< The iterate, in the caller's scaling, concatenated over the right-hand sides.
};

/// Is called after each iteration, and returns false to stop the run. During a long sparse factorisation it is also
/// called about once a second, with the same iterate again.
template <FloatingScalar T>
using Callback = std::function<bool(const Progress<T>&)>;

/// The four options common to all iterative solvers, with the defaults of those that converge to rounding level.
template <FloatingScalar T>
struct RefinementOptions {
  MatrixX<T> guess{};             ///< The initial iterate, with a column for each right-hand side.
  double tolerance = epsilon<T>;  ///< The backward error at which the iteration stops.
  int max_iterations = 10000;     ///< The maximum number of iterations.
  Callback<T> callback{};         ///< Receives each iterate, and can stop the run.
};

/// An options struct that has the members of `RefinementOptions`. Designated initialisers cannot name the members of
/// a base class, so each struct declares them. If `guess` is empty, the solver chooses the initial iterate.
template <class Options, class T>
concept IterationOptions = requires(const Options& options) {
  { options.guess } -> std::convertible_to<VectorX<T>>;
  { options.tolerance } -> std::convertible_to<double>;
  { options.max_iterations } -> std::convertible_to<int>;
  { options.callback } -> std::convertible_to<Callback<T>>;
};

namespace detail {

inline void require_valid_limits(double tolerance, Index max_iterations) {
  require_range(tolerance >= 0 && is_finite(tolerance), "tolerance", "finite and non-negative", tolerance);
  require_range(max_iterations >= 0, "max_iterations", "non-negative", max_iterations);
}

}  // namespace detail

/// Implements the four iteration options for a solver: counts iterations, calls the callback and tests for termination.
///
/// \code
/// Monitor<double> monitor(options, A.cols());
/// while (!monitor.verdict(error)) {
///   error = step(x);
///   monitor.record(x, error);
/// }
/// \endcode
template <FloatingScalar T>
class Monitor {
 public:
  /// \param options Any solver's options.
  /// \param unknowns The number of entries that a guess must have.
  /// \throws std::invalid_argument if one of the four options is out of range.
  template <IterationOptions<T> Options>
  SKETCHLS_NOINLINE Monitor(const Options& options, Index unknowns)
      : tolerance_(options.tolerance),
        max_iterations_(options.max_iterations),
        callback_(options.callback),
        unknown_count_(unknowns) {
    if (callback_) last_callback_time_ = Clock::now();
    detail::require_valid_limits(tolerance_, max_iterations_);
    if (options.guess.size() != 0)
      detail::require_size("guess", options.guess.size(), "entries", unknowns, "one per unknown");
    detail::require_finite(detail::all_finite(options.guess), "guess");
  }

  /// The error at which the run has converged.
  [[nodiscard]] double tolerance() const { return tolerance_; }
  /// The number of iterations so far.
  [[nodiscard]] int iterations() const { return iterations_; }
  /// The number of iterations until `max_iterations` is reached.
  [[nodiscard]] int remaining() const { return max_iterations_ - iterations_; }
  /// Whether there is a callback. Without one, `record` ignores its x.
  [[nodiscard]] bool has_callback() const { return static_cast<bool>(callback_); }

  /// Counts an iteration that produced x, and passes x to the callback.
  void record(const VectorX<T>& x, double error) {
    ++iterations_;
    detail::call_interrupt_hook();
    if (callback_) report_iterate(x, error);
  }

  /// Call during long work between iterations, such as a factorisation. If the callback has not been called for half a
  /// second, passes it the latest iterate again, or zeros before the first iteration.
  SKETCHLS_NOINLINE void pulse() {
    detail::call_interrupt_hook();
    if (!callback_ || is_stopped_ || Clock::now() - last_callback_time_ < std::chrono::milliseconds(500)) return;
    if (x_.size() == 0) x_ = detail::make_constant_vector<T>(unknown_count_, 0);
    report_iterate(x_, error_);
  }

  /// `Stopped` if the callback returned false, `IterationLimit` if `max_iterations` is reached, and otherwise empty.
  [[nodiscard]] std::optional<Status> interruption() const {
    if (is_stopped_) return Status::Stopped;
    if (iterations_ >= max_iterations_) return Status::IterationLimit;
    return std::nullopt;
  }

  /// The termination status for an error measured on the original problem, or empty if the iteration should continue.
  [[nodiscard]] std::optional<Status> verdict(double error) const {
    if (error <= tolerance_) return Status::Converged;
    if (!detail::is_finite(error)) return Status::Diverged;
    return interruption();
  }

 private:
  using Clock = std::chrono::steady_clock;

  SKETCHLS_NOINLINE void report_iterate(const VectorX<T>& x, double error) {
    x_ = x;
    error_ = error;
    if (!callback_(Progress<T>{iterations_, error_, x_})) is_stopped_ = true;
    last_callback_time_ = Clock::now();
  }

  double tolerance_;
  int max_iterations_;
  Callback<T> callback_;
  Index unknown_count_;
  VectorX<T> x_;
  double error_ = 1;
  Clock::time_point last_callback_time_;
  int iterations_ = 0;
  bool is_stopped_ = false;
};

}  // namespace sketchls
