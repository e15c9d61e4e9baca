// An active-set method in `long double` for ½‖β − ΣVᵀDx‖² + λ‖x‖₁ subject to the constraints, started from a solver's
// x.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "differential/verifier.hpp"

namespace differential {
namespace active_set {

/// An interval [low, high] of xⱼ on which |xⱼ| has the derivative `sign`. `sign` is 0 if there is no ℓ₁ penalty or
/// constraint.
struct Interval {
  Index j;
  Long low, high, sign;
};

/// The interval that contains x. At x = 0, `is_increasing` selects the positive or the negative side.
Interval make_interval(const Penalty& penalty, Index j, Long x, bool is_increasing) {
  const bool has_bounds = penalty.lower.size() > 0;
  Interval interval{j, has_bounds ? penalty.lower[j] : -INFINITY, has_bounds ? penalty.upper[j] : INFINITY, 0};
  if (penalty.lambda == 0 && penalty.radius == 0) return interval;
  if (x > 0 || (x == 0 && is_increasing)) return {j, std::max(interval.low, Long{0}), interval.high, 1};
  return {j, interval.low, std::min(interval.high, Long{0}), -1};
}

/// The coefficients in the interior of their intervals and, if `should_release`, the one at an endpoint with the
/// largest violation of the optimality conditions.
std::vector<Interval> select_free_intervals(const Penalty& penalty, const LongVector& x,
                                            const LongVector& negative_gradient, const LongVector& column_scale,
                                            Long lambda, bool should_release) {
  std::vector<Interval> intervals;
  Interval entering{};
  Long max_violation = 0;
  for (Index j = 0; j < x.size(); ++j) {
    const Interval interval = make_interval(penalty, j, x[j], negative_gradient[j] > 0);
    const Long scaled_gradient = (negative_gradient[j] - lambda * interval.sign) * column_scale[j];
    if (interval.low < x[j] && x[j] < interval.high) {
      intervals.push_back(interval);
    } else if (std::abs(scaled_gradient) > max_violation &&
               (scaled_gradient > 0 ? x[j] < interval.high : x[j] > interval.low)) {
      max_violation = std::abs(scaled_gradient);
      entering = interval;
    }
  }
  if (should_release && max_violation > 0) intervals.push_back(entering);
  return intervals;
}

/// The Newton step in the free coefficients, damped by `eta`. With an ℓ₁ constraint, sets `lambda` to its Lagrange
/// multiplier.
LongVector compute_newton_step(const LongMatrix& R, const std::vector<Interval>& intervals,
                               const LongVector& negative_gradient, const LongVector& column_scale, Long eta,
                               const Penalty& penalty, Long slack, Long& lambda) {
  const auto count = static_cast<Index>(intervals.size());
  LongMatrix damped = LongMatrix::Zero(R.rows() + count, count);
  LongVector scaled_gradient(count);
  LongVector signs(count);
  for (Index k = 0; k < count; ++k) {
    const Index j = intervals[k].j;
    damped.col(k).head(R.rows()) = R.col(j) * column_scale[j];
    damped(R.rows() + k, k) = eta;
    scaled_gradient[k] = negative_gradient[j] * column_scale[j];
    signs[k] = intervals[k].sign * column_scale[j];
  }
  const PivotedQr qr(std::move(damped));
  if (penalty.radius > 0 && count > 0) {
    const LongVector transformed_signs = qr.solve_transposed(signs);
    lambda = (transformed_signs.dot(qr.solve_transposed(scaled_gradient)) - slack) / transformed_signs.squaredNorm();
    if (!penalty.on_sphere) lambda = std::max(lambda, Long{0});
  }
  LongVector step = qr.solve(qr.solve_transposed(scaled_gradient - lambda * signs));
  for (Index k = 0; k < count; ++k) step[k] *= column_scale[intervals[k].j];
  return step;
}

/// Adds to x the largest fraction of `step` that stays within `intervals`. Returns whether it took the full step.
bool take_step(const std::vector<Interval>& intervals, const LongVector& step, LongVector& x) {
  const auto get_endpoint = [&](Index k) { return step[k] > 0 ? intervals[k].high : intervals[k].low; };
  LongVector max_step_lengths(step.size());
  Long step_length = 1;
  for (Index k = 0; k < step.size(); ++k) {
    max_step_lengths[k] = step[k] == 0 ? INFINITY : (get_endpoint(k) - x[intervals[k].j]) / step[k];
    step_length = std::min(step_length, max_step_lengths[k]);
  }
  for (Index k = 0; k < step.size(); ++k)
    x[intervals[k].j] =
        max_step_lengths[k] <= step_length ? get_endpoint(k) : x[intervals[k].j] + step_length * step[k];
  return step_length == 1;
}

}  // namespace active_set

Long compute_suboptimality_bound(const Oracle& oracle, const Penalty& penalty, const LongVector& x, Long eta) {
  constexpr int max_steps = 12;
  const LongMatrix R = oracle.sigma.asDiagonal() * oracle.V.transpose() * oracle.column_norms.asDiagonal();
  const LongVector column_scale = (oracle.column_norms.array() > 0).select(oracle.inverse_column_norms, 1);
  const LongVector r = oracle.beta - R * x;
  const Long residual = std::hypot(r.norm(), (oracle.b - oracle.A * x).norm(), std::sqrt(oracle.ridge) * x.norm());
  // With an ℓ₁ constraint, each coefficient is determined only up to the rounding error of their sum.
  const Long constraint_scale =
      penalty.radius / std::max(oracle.inverse_column_norms.maxCoeff(), std::numeric_limits<Long>::min());
  const Long rounding_error_bound =
      eta * (x.cwiseProduct(oracle.column_norms).norm() + oracle.b_norm + constraint_scale);
  LongVector candidate = x;
  Long excess = 0;
  Long lambda = penalty.lambda;
  bool is_stationary = false;
  for (int step = 0; step < max_steps; ++step) {
    const LongVector negative_gradient = R.transpose() * (oracle.beta - R * candidate);
    const auto intervals =
        active_set::select_free_intervals(penalty, candidate, negative_gradient, column_scale, lambda, is_stationary);
    const LongVector previous = candidate;
    const Long slack = penalty.radius - candidate.lpNorm<1>();
    const LongVector newton =
        active_set::compute_newton_step(R, intervals, negative_gradient, column_scale, eta, penalty, slack, lambda);
    const bool was_stationary = std::exchange(is_stationary, active_set::take_step(intervals, newton, candidate));
    if (penalty.radius > 0 && (penalty.on_sphere || candidate.lpNorm<1>() > penalty.radius))
      candidate *= penalty.radius / candidate.lpNorm<1>();

    const LongVector displacement = candidate - x;
    const LongVector product = R * displacement;
    const Long objective_decrease =
        product.dot(r - product / 2) + penalty.lambda * (x.cwiseAbs() - candidate.cwiseAbs()).sum();
    const Long decrease_error_bound = eta * displacement.cwiseProduct(oracle.column_norms).norm() * residual +
                                      rounding_error_bound * (product.norm() + rounding_error_bound);
    excess = std::max(excess, objective_decrease - decrease_error_bound);
    if (was_stationary && is_stationary && (R * (candidate - previous)).norm() <= rounding_error_bound) break;
  }
  return excess;
}

}  // namespace differential
