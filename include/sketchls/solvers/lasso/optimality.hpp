#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/regularizers/duality_gap.hpp>
#include <sketchls/solvers/lasso/data.hpp>

namespace sketchls::detail {

/// The optimality measures of a point that its gradient determines.
///
/// A small gap is a weak bound on x if the penalty is a tiny part of the objective, and with an l2 term it is quadratic
/// in the error. So each coordinate must also satisfy its optimality condition: to rounding error, or to within both
/// √tolerance times its penalty's derivative and 10·tolerance·‖aⱼ‖‖b‖.
struct LassoOptimality {
  double relative_gap = 0;
  double violation = 0;       ///< The largest among the coordinates, for a unit column.
  bool is_stationary = true;  ///< Each coordinate meets its condition.
  /// The gap if the gradient's full rounding error is ignored. Steps on Gram entries cannot improve x once it is small,
  /// but it is not a bound: see `LocalModel`.
  double apparent_gap = 0;

  template <RealScalar T>
  LassoOptimality(const LassoData<T>& data, const typename LassoData<T>::Point& point,
                  const PenaltyWeights<DoubleFor<T>>& penalty, double tolerance) {
    const auto& [x, g, squares] = point;
    // A backward stable least-squares solution leaves a gradient in proportion to ‖A‖_F.
    const bool is_smooth = (penalty.l1.array() == 0 || penalty.l1.array() == infinite_penalty).all();
    const VectorX<double> rounding =
        8 * (1 + (is_smooth ? std::sqrt(x.size()) : 0)) * data.estimate_gradient_error(x) * data.error_scale;
    const double penalty_tolerance = std::sqrt(tolerance);
    const double norm_tolerance = 10 * tolerance * std::sqrt(data.squared_b);
    for (Index j = 0; j < x.size(); ++j) {
      const double deviation = penalty.compute_violation(j, x[j], g[j]);
      if (deviation == 0) continue;
      violation = std::max(violation, deviation / data.error_scale[j]);
      const double penalty_derivative = penalty.l1[j] + penalty.l2[j] * std::abs(x[j]);
      const double norm = std::sqrt(std::pow(data.norms[j], 2) + penalty.l2[j]);
      is_stationary =
          is_stationary &&
          deviation <= std::min(penalty_tolerance * penalty_derivative, norm_tolerance * norm) + rounding[j];
    }
    const auto to_relative = [&](double gap) { return gap == 0 ? 0 : 2 * gap / data.squared_b; };
    const auto compute_gap = [&](const VectorX<double>& gradient_error) {
      return to_relative(compute_duality_gap(squares, g, x, penalty, gradient_error));
    };
    relative_gap = compute_gap({});
    if (relative_gap > tolerance)
      relative_gap = compute_gap(gradient_error_epsilons * epsilon<T> * std::sqrt(squares) * data.norms);
    apparent_gap = relative_gap > tolerance ? std::min(relative_gap, compute_gap(rounding)) : relative_gap;
  }
};

}  // namespace sketchls::detail
