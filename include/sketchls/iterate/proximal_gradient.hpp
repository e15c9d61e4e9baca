#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>

namespace sketchls::detail {

/// A point x with g = Aᵀr and ‖r‖², for r = b − Ax.
template <RealScalar Real>
struct Iterate {
  VectorX<Real> x;
  VectorX<Real> g;
  double squared_residual = 0;
};

/// The accelerated proximal gradient method for a quadratic plus a convex term, in a diagonal metric D:
///   y = x + β(x − x₋),   x₊ = prox(y + t∘g(y), t),   t = 1/(L·D).
/// L is found by backtracking (Beck and Teboulle), and β restarts from zero whenever the step turns back (O'Donoghue
/// and Candès). The caller decides when to stop.
template <RealScalar Real>
class ProximalGradient {
 public:
  using Vector = VectorX<Real>;
  using Prox = FunctionRef<Vector(const Vector& v, const Vector& t)>;
  /// Returns the iterate at x, which it may round. `extrapolated` is y.
  using Evaluate = FunctionRef<Iterate<Real>(Vector x, const Iterate<Real>& extrapolated)>;

  /// D is positive, and best near the diagonal of the Hessian.
  explicit ProximalGradient(Vector metric) : D_(std::move(metric)) {}

  void restart() { steps_since_restart_ = 0; }

  /// x₊ − y in the last step, and the L of that step.
  [[nodiscard]] const Vector& last_step() const { return last_step_; }
  [[nodiscard]] double lipschitz() const { return L_; }

  /// One evaluation. Updates `point` and returns true, unless L is too small. `rounding_error_bound` is the error in
  /// gⱼ/√Dⱼ.
  bool step(Iterate<Real>& point, Prox prox, Evaluate evaluate, double rounding_error_bound) {
    Iterate<Real> y = point;
    if (const double beta = steps_since_restart_ / (steps_since_restart_ + 3); beta > 0) {
      y.x += beta * (point.x - previous_.x);
      y.g += beta * (point.g - previous_.g);  // g is affine in x, so this takes no evaluation
    }
    const Vector t = (L_ * D_).cwiseInverse();
    Iterate<Real> next = evaluate(prox(y.x + t.cwiseProduct(y.g), t), y);

    last_step_ = next.x - y.x;
    const double squared_step_norm = last_step_.cwiseAbs2().dot(D_);
    const double curvature = last_step_.dot(y.g - next.g);
    const double curvature_error = rounding_error_bound * std::sqrt(squared_step_norm);
    if (curvature > L_ * squared_step_norm + curvature_error) {
      L_ = std::max(growth * L_, margin * curvature / squared_step_norm);
      return false;
    }
    if (curvature + curvature_error < L_ * squared_step_norm) L_ *= decay;
    steps_since_restart_ = last_step_.cwiseProduct(D_).dot(next.x - point.x) < 0 ? 0 : steps_since_restart_ + 1;
    previous_ = std::exchange(point, std::move(next));
    return true;
  }

 private:
  static constexpr double growth = 1.5;  // of L after a step that was too long
  static constexpr double margin = 1.1;  // of L over the curvature measured in such a step
  static constexpr double decay = 0.97;  // of L otherwise: the curvature decreases as the active set converges

  Vector D_;
  Iterate<Real> previous_;
  Vector last_step_;
  double L_ = 1;
  double steps_since_restart_ = 0;
};

}  // namespace sketchls::detail
