#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/dual_newton.hpp>
#include <sketchls/iterate/interior_point.hpp>
#include <sketchls/iterate/proximal_gradient.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/solvers/bounded/method.hpp>
#include <sketchls/solvers/bounded/ridge_subproblem.hpp>

namespace sketchls::detail {

/// The bounded method for an A too large for a dense model. As in Moré and Toraldo's method, projected gradient steps
/// identify the optimal face, and a Newton step with a projected search minimises within it. The Newton step is a ridge
/// regression on the free columns, so it can use any preconditioner of `lstsq`; the ridge is the Levenberg-Marquardt
/// damping. If projection repeatedly truncates those steps, an interior-point method identifies the face instead.
template <RealScalar T>
class ProjectedNewton final : public BoxMethod<DoubleFor<T>> {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;

  /// `workload` has the options of the ridge regressions.
  ProjectedNewton(const Problem<T>& problem, const ColumnScales<Real>& scales, const Workload& workload)
      : A_(problem.matrix()),
        B_(problem.b()),
        scales_(scales),
        ridge_solver_(A_, scales.norms, workload),
        descent_((scales.norms.array() > 0).select(scales.norms.cwiseAbs2(), 1)),
        states_(B_.cols) {}

  BoxStep step(Index column, BoxPoint<Real>& point, const BoxError& error, double tolerance,
               bool tighten_bound) override {
    b_ = B_.col(column);
    const double rounding_error = 2 * epsilon<T> * error.term_magnitude;
    BoxStep result{error.bound};
    if (auto& [has_started, damping, truncated_step_count] = states_[column]; std::exchange(has_started, true)) {
      const bool is_final =
          tighten_bound || error.g <= std::max(tolerance, small_gradient_epsilons * epsilon<T>) * error.denominator;
      double ridge = damping * error.g / error.term_magnitude;
      if (is_final) ridge = std::min(ridge, error.lambda * error.lambda);
      const Vector s = compute_newton_direction(point, error, ridge, is_final, result.error);
      if (result.error <= tolerance) return result;
      const bool is_full_step = run_projected_search(point, s, rounding_error) == 1;
      damping = std::clamp(is_full_step ? damping / 10 : 4 * damping, epsilon<Real>, 1.0);
      if (!is_full_step && is_dual_cheap()) {
        solve_dual(point, rounding_error);
      } else if (!is_full_step && !is_final && ++truncated_step_count == max_truncated_steps) {
        follow_central_path(point, error);
        damping = epsilon<Real>;
      }
    } else if (is_dual_cheap()) {
      solve_dual(point, rounding_error);
      damping = epsilon<Real>;
    }
    run_projected_gradient(point, rounding_error);
    return result;
  }

 private:
  struct ColumnState {
    bool has_started = false;
    double damping = 0.1;  ///< The ridge divided by the relative gradient norm.
    int truncated_step_count = 0;
  };

  static constexpr int max_truncated_steps = 2;
  static constexpr double forcing_term = 1e-3;  // the relative residual allowed in an early, inexact Newton step

  [[nodiscard]] Iterate<Real> evaluate(const Vector& x, View<const T> b, View<T> residual_output = {}) const {
    const VectorX<T> rounded = x.template cast<T>();
    const Fused<T> fused = gradient<T>(*A_, view(rounded), b, residual_output);
    return {rounded.template cast<Real>(), fused.G.col(0).template cast<Real>(), fused.squared_norms[0]};
  }

  /// Takes projected gradient steps until the face is unchanged for `max_unchanged_steps` steps.
  void run_projected_gradient(BoxPoint<Real>& point, double rounding_error) {
    constexpr int max_steps = 100;
    constexpr int max_unchanged_steps = 4;
    const auto project = [&](const Vector& v, const Vector&) -> Vector {
      return (scales_.norms.array() > 0).select(point.project(v), point.x);
    };
    const auto evaluate_trial = [&](const Vector& x, const Iterate<Real>&) { return evaluate(x, b_); };
    descent_.restart();
    Vector free_mask = point.find_interior_mask(point.x);
    for (int step = 0, unchanged_count = 0; step < max_steps && unchanged_count < max_unchanged_steps; ++step) {
      if (!descent_.step(point, project, evaluate_trial, rounding_error)) continue;
      const Vector previous_mask = std::exchange(free_mask, point.find_interior_mask(point.x));
      unchanged_count = previous_mask == free_mask ? unchanged_count + 1 : 0;
    }
  }

  /// The damped Newton step on the columns whose bounds are not binding. If `is_final`, the ridge is at most λ², so gᵀs
  /// bounds the square of Karlson and Waldén's estimate, and `bound` is lowered accordingly.
  Vector compute_newton_direction(const BoxPoint<Real>& point, const BoxError& error, double ridge, bool is_final,
                                  double& bound) {
    const Index n = point.x.size();
    VectorX<T> scale(n);
    for (Index j = 0; j < n; ++j) {
      const bool is_at_bound =
          point.g[j] > 0 ? point.x[j] == point.upper[j] : point.g[j] < 0 && point.x[j] == point.lower[j];
      scale[j] = is_at_bound || point.lower[j] == point.upper[j] ? 0 : static_cast<T>(scales_.inverse_norms[j]);
    }
    VectorX<T> r(A_->rows());
    static_cast<void>(evaluate(point.x, b_, view(r)));
    const double norm = std::sqrt(static_cast<double>((scale.array() > 0).count()));
    const double tolerance = is_final ? 0 : forcing_term * error.g / (norm * error.r);
    const VectorX<T> scaled = ridge_solver_.solve(scale, r, ridge, std::max<double>(tolerance, epsilon<T>));
    Vector s = scaled.cwiseProduct(scale).template cast<Real>();

    const double decrement = std::sqrt(std::abs(point.g.dot(s))) / error.denominator;
    if (!is_final || decrement >= bound) return s;
    Vector remaining_gradient = evaluate(s, view(r)).g.cwiseProduct(scales_.inverse_norms);
    for (Index j = 0; j < n; ++j) {
      remaining_gradient[j] =
          scale[j] > 0 ? remaining_gradient[j] - ridge * scaled[j]
                       : compute_projected_gradient(point.x[j], remaining_gradient[j], point.lower[j], point.upper[j]);
    }
    bound = std::min(bound, decrement + error.bound_from_gradient(remaining_gradient.norm()));
    return s;
  }

  /// Moves to the projection of x + ts for the first t of 1, 1/4, … that does not raise the objective, and returns t.
  /// The objective change is computed from the gradients, which avoids cancellation when it is small.
  double run_projected_search(BoxPoint<Real>& point, const Vector& s, double rounding_error) const {
    constexpr int max_trials = 12;
    double t = 1;
    for (int trial = 0; trial < max_trials; ++trial, t /= 4) {
      Iterate<Real> next = evaluate(point.project(point.x + t * s), b_);
      const Vector displacement = next.x - point.x;
      const double decrease_error_bound = rounding_error * displacement.cwiseProduct(scales_.norms).norm();
      const bool is_no_worse = std::sqrt(next.squared_residual) <= std::sqrt(point.squared_residual) + rounding_error;
      if (!(displacement.dot(point.g + next.g) >= -decrease_error_bound && is_no_worse)) continue;
      static_cast<Iterate<Real>&>(point) = std::move(next);
      return t;
    }
    return 0;
  }

  /// Whether the data is wide with few rows, and every coefficient has a positive ridge.
  [[nodiscard]] bool is_dual_cheap() const {
    constexpr Index max_rows = 2048;
    const Shape& data = A_.data()->shape();
    return A_.has_ridge() && A_.damping().minCoeff() > 0 && data.has_rows() &&
           data.rows < std::min(data.cols, max_rows);
  }

  void solve_dual(BoxPoint<Real>& point, double rounding_error) const {
    const Vector l2 = A_.damping().template cast<Real>().cwiseAbs2();
    const auto to_primal = [&](const Vector& v) { return point.project(v.cwiseQuotient(l2)); };
    const auto find_interior_mask = [&](const Vector& x) { return point.find_interior_mask(x); };
    const Vector data_gradient = point.g + l2.cwiseProduct(point.x);
    Iterate<Real> candidate = evaluate(
        DualNewton<T>(A_.data()).find_minimiser(point.x, data_gradient, l2, to_primal, find_interior_mask), b_);
    if (std::sqrt(candidate.squared_residual) <= std::sqrt(point.squared_residual) + rounding_error)
      static_cast<Iterate<Real>&>(point) = std::move(candidate);
  }

  /// Runs the interior-point method until the complementarity gap is at rounding level, and moves to the face
  /// identified.
  void follow_central_path(BoxPoint<Real>& point, const BoxError& error) {
    using Array = typename InteriorPoint<Real>::Array;
    constexpr int max_steps = 100;
    constexpr double min_step_length = 1e-3;
    constexpr double interior_margin = 0.1;  // relative to a typical coefficient
    const Array norms = scales_.norms;
    const Array inverse = scales_.inverse_norms;
    const auto scaled = [&](const Vector& v) -> Array { return (norms > 0).select(v.array() * norms, 0); };
    const auto unscaled = [&](const Array& v) -> Vector { return (norms > 0).select(v * inverse, point.x); };
    const double sqrt_n = std::sqrt(static_cast<double>(norms.size()));
    VectorX<T> r(A_->rows());
    const auto solve = [&](const Array& x, const Array& d, const Array& c) -> Array {
      // With s = c + u/√d, this is a ridge regression for u.
      const Array scale = d.rsqrt();
      const Array scaled_gradient = (scale > 0).select(evaluate(unscaled(x), b_).g.array() * inverse + d * c, 0);
      const double residual_norm = std::sqrt(evaluate(unscaled(x + c), b_, view(r)).squared_residual);
      const double tolerance = forcing_term * (scaled_gradient / (1 + d).sqrt()).matrix().norm() /
                               (sqrt_n * (residual_norm + c.matrix().norm()));
      const VectorX<T> u = ridge_solver_.solve((scale * inverse).template cast<T>(), r, 1,
                                               std::clamp<double>(tolerance, epsilon<T>, forcing_term),
                                               (scale > 0).select(-c / scale, 0).template cast<T>());
      return c + scale * u.array().template cast<Real>();
    };
    const double margin = interior_margin * error.term_magnitude / sqrt_n;
    InteriorPoint<Real> path(scaled(point.x), point.g.array() * inverse, scaled(point.lower), scaled(point.upper),
                             margin);
    // The gap must be at rounding level relative to ‖r‖² too, which is far below the squared terms if they cancel.
    const double squared_ratio = std::pow(error.r / (interior_margin * error.term_magnitude), 2);
    const double target = epsilon<T> * std::clamp(squared_ratio, std::pow(epsilon<T>, 0.6), 1.0);
    for (int step = 0; step < max_steps && path.compute_relative_complementarity() > target; ++step) {
      if (path.step(solve) < min_step_length) break;
    }
    Vector x = point.project(unscaled(path.x()));
    for (Index j = 0; j < x.size(); ++j)
      x[j] = path.is_bound_active(0, j) ? point.lower[j] : path.is_bound_active(1, j) ? point.upper[j] : x[j];
    Iterate<Real> candidate = evaluate(x, b_);
    if (candidate.squared_residual <= 2 * point.squared_residual)
      static_cast<Iterate<Real>&>(point) = std::move(candidate);
  }

  const WorkingMatrix<T>& A_;
  View<const T> B_;
  View<const T> b_;  ///< The current right-hand side.
  const ColumnScales<Real>& scales_;
  RidgeSubproblemSolver<T> ridge_solver_;
  ProximalGradient<Real> descent_;
  std::vector<ColumnState> states_;  ///< One for each right-hand side.
};

}  // namespace sketchls::detail
