#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/regularizers/duality_gap.hpp>
#include <sketchls/solvers/glm/objective.hpp>

namespace sketchls::detail {

/// A bound on the rounding error of the objective, if the terms of the weighted predictors have the norm `term_norm`.
template <RealScalar T>
double estimate_objective_error(const GlmPoint<T>& point, double term_norm) {
  return 16 * (epsilon<T> * (point.objective + std::sqrt(2 * point.objective) * term_norm) +
               epsilon<double> * point.squared_magnitude) +
         std::pow(8 * epsilon<T>, 2) * (point.squared_magnitude + term_norm * term_norm);
}

/// Backtracks from z + direction until the objective, with any further `penalty`, decreases enough. If the decrease is
/// below its `rounding_error`, the directional derivatives decide (Hager and Zhang, 2005). Returns the point that it
/// evaluated last, which is `point` itself if it fails.
template <RealScalar T>
GlmPoint<T> search_line(GlmObjective<T>& objective, const GlmPoint<T>& point, const VectorX<DoubleFor<T>>& direction,
                        double rounding_error, const PenaltyWeights<DoubleFor<T>>* penalty = nullptr) {
  constexpr double min_decrease_fraction = 1e-4;
  constexpr double max_overshoot = 0.8;
  constexpr double min_shrinkage = 0.1;
  constexpr int max_trials = 60;
  constexpr int max_trials_at_rounding_level = 3;
  double step_length = 1;
  const double initial_floor = objective.get_curvature_floor();
  for (int trial = 0, rounding_trials = 0; trial < max_trials && rounding_trials < max_trials_at_rounding_level;
       ++trial) {
    objective.set_curvature_floor(
        std::clamp(initial_floor / (4 * step_length), GlmObjective<T>::min_curvature_floor, 1.0));
    GlmPoint<T> next = objective.evaluate(point.z + step_length * direction);
    double shrinkage = min_shrinkage;
    if (next.is_usable()) {
      const VectorX<DoubleFor<T>> step = next.z - point.z;
      const double penalty_change = penalty != nullptr ? penalty->compute_change(point.z, next.z) : 0;
      const double predicted = point.g.dot(step) - penalty_change;
      const double decrease = point.objective - next.objective - penalty_change;
      const bool has_overshot = next.g.dot(step) - penalty_change < -max_overshoot * std::abs(predicted);
      if (decrease >= std::max(min_decrease_fraction * predicted, rounding_error) ||
          (decrease >= -rounding_error && !has_overshot))
        return next;
      rounding_trials += std::abs(decrease) <= rounding_error ? 1 : 0;
      if (predicted > 0)
        shrinkage = std::clamp(predicted / (2 * (predicted - std::min(decrease, 0.0))), min_shrinkage, 0.5);
    }
    step_length *= shrinkage;
  }
  return objective.evaluate(point.z);
}

}  // namespace sketchls::detail
