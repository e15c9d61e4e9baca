#pragma once

#include <cstdint>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/result.hpp>

namespace sketchls {

/// How `ihs` updates x, given the step z that minimises the sketched model.
enum class StepRule : std::uint8_t {
  Unit,        ///< x + z (Pilanci and Wainwright, 2016). With one fixed sketch it needs about 12n rows.
  HeavyBall,   ///< x + αz + β·(the previous update), with β = n/d and α = (1 − β)².
  LineSearch,  ///< An exact line search along z.
  Conjugate,   ///< An exact line search along z, made conjugate to the previous updates.
};

/// The options of `ihs`. Designated initialisers follow this order.
template <FloatingScalar T>
struct IhsOptions {
  StepRule step = StepRule::Conjugate;  ///< How x is updated in each iteration.
  bool fresh_sketch = false;            ///< Whether iteration k, from 0, uses `S.reseeded(S.seed() + k)`.
  double ridge = 0;                     ///< Adds ridge·‖x‖² to ‖Ax − b‖².
  bool intercept = false;               ///< Whether to fit a constant term, which is never penalised or constrained.
  VectorOption<RealOf<T>> weights{};    ///< The weights w in Σ wᵢ|rᵢ|², one for each row; empty for ones.

  /// The initial iterate. If empty, it is the solution of the sketched problem, or with a regularizer the feasible
  /// point nearest to zero.
  VectorX<T> guess{};
  /// The backward error at which it stops, or with a regularizer the duality gap divided by ½‖b‖². Zero iterates to
  /// rounding level.
  double tolerance = 0;
  int max_iterations = 10000;  ///< The iteration limit.
  Callback<T> callback{};      ///< Called with each iterate; can stop the solver.
  SKETCHLS_OPTIONS(step, fresh_sketch, ridge, intercept, weights, guess, tolerance, max_iterations, callback)
};

/// The result of `ihs`.
template <FloatingScalar T>
struct IhsResult : Result<T> {
  /// An upper bound on the objective minus its minimum; NaN unless the regularizer provides a duality gap.
  double duality_gap = std::numeric_limits<double>::quiet_NaN();
};

namespace detail {

constexpr bool has_line_search(StepRule rule) { return rule == StepRule::LineSearch || rule == StepRule::Conjugate; }

}  // namespace detail
}  // namespace sketchls
