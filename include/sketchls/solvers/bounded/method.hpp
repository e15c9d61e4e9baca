#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/active_set.hpp>
#include <sketchls/iterate/backward_error.hpp>

namespace sketchls::detail {

/// The backward error, in units of ε, that a bounded solve accepts once it stagnates at rounding level.
inline constexpr double accepted_error_epsilons = 8;
/// The relative gradient norm, in units of ε, above which the costlier, tighter error estimate is skipped.
inline constexpr double small_gradient_epsilons = 64;

/// The result of `compute_error_norms`, with the terms of the backward error ‖(AᵀA + λ²I)^(−1/2)·g‖/(ξ‖A‖_F).
struct BoxError : ErrorNorms {
  double denominator = compute_xi() * a;
  double lambda = r / compute_xi();
  double term_magnitude = x + b;          ///< The magnitude of the terms that cancel in the residual.
  double bound = bound_from_gradient(g);  ///< An upper bound on the backward error that needs no factorisation.

  /// An upper bound on what a gradient of this norm contributes to the backward error.
  [[nodiscard]] double bound_from_gradient(double norm) const {
    return norm == 0 ? 0 : ErrorNorms{a, b, x, r, norm}.compute_bound(r);
  }
};

/// The outcome of `BoxMethod::step`.
struct BoxStep {
  double error = 0;            ///< An upper bound on the backward error of the point before the step.
  bool is_negligible = false;  ///< The step changes Ax only by rounding error, so `error` holds after it too.
};

/// An iteration that improves a feasible point. Each object is used by one thread at a time.
template <RealScalar Real>
class BoxMethod {
 public:
  virtual ~BoxMethod() = default;

  /// Replaces `point.x` by a better feasible point for right-hand side `column`. With `tighten_bound`, it computes a
  /// costlier error bound if the cheap one exceeds `tolerance`.
  virtual BoxStep step(Index column, BoxPoint<Real>& point, const BoxError& error, double tolerance,
                       bool tighten_bound) = 0;
};

}  // namespace sketchls::detail
