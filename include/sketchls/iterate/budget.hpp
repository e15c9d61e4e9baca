#pragma once

#include <algorithm>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>

namespace sketchls::detail {

/// Limits the iterations with one preconditioner before a better one is built, within the user's limits.
template <FloatingScalar T>
class IterationBudget {
 public:
  explicit IterationBudget(Monitor<T>& monitor, int iterations = std::numeric_limits<int>::max())
      : monitor_(monitor), last_iteration_(Index{monitor.iterations()} + iterations) {}

  [[nodiscard]] Monitor<T>& monitor() const { return monitor_; }
  [[nodiscard]] double tolerance() const { return monitor_.tolerance(); }
  [[nodiscard]] bool is_exhausted() const { return monitor_.iterations() >= last_iteration_; }
  [[nodiscard]] bool allows_step() const { return !is_exhausted() && !monitor_.interruption(); }
  /// A budget is also a `StopCriterion`.
  [[nodiscard]] bool should_stop(const ConjugateGradient<T>& /*cg*/) const { return !allows_step(); }

  /// Counts an iteration, and passes X to the callback as one vector.
  SKETCHLS_NOINLINE void record_iteration(const MatrixX<T>& X, double error) const {
    monitor_.record(copy_to_vector(X.data(), monitor_.has_callback() ? X.size() : 0), error);
  }

 private:
  Monitor<T>& monitor_;
  Index last_iteration_;
};

}  // namespace sketchls::detail
