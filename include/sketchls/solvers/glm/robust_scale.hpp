#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/families/huber.hpp>
#include <sketchls/solvers/glm/newton_solver.hpp>

namespace sketchls::detail {

/// The threshold of `Huber` over the scale, which gives an efficiency of 95% for normal errors.
inline constexpr double huber_tuning_constant = 1.345;

/// The weighted median of |values| over the team. It selects the bits of the result from histograms, most significant
/// first, so that no message grows with the rows.
template <RealScalar T>
double find_median_magnitude(const VectorX<T>& values, const VectorX<T>& weights, double total_weight,
                             const Team* team) {
  // The bits of non-negative numbers are ordered as the numbers are.
  const auto get_key = [&](Index i) { return std::bit_cast<std::uint64_t>(std::abs(double{values[i]})); };
  const int digit_bits = team == nullptr && values.size() < 4096 ? 4 : 8;
  std::vector<Index> remaining;
  for (Index i = 0; i < values.size(); ++i) {
    if (weights[i] > 0) remaining.push_back(i);
  }
  std::uint64_t median_key = 0;
  double excess = -total_weight / 2;  // of the weight below the remaining values over half the total
  double median_weight = 0;
  for (int shift = 64 - digit_bits; shift >= 0; shift -= digit_bits) {
    std::vector<double> histogram(std::size_t{1} << digit_bits);
    const auto get_digit = [&](Index i) { return (get_key(i) >> shift) & (histogram.size() - 1); };
    for (const Index i : remaining) histogram[get_digit(i)] += weights[i];
    sum_across(team, histogram.data(), std::ssize(histogram));
    while (histogram.size() > 1 && histogram.back() == 0) histogram.pop_back();
    std::uint64_t digit = 0;
    while (digit + 1 < histogram.size() && excess + histogram[digit] < 0) excess += histogram[digit++];
    median_weight = histogram[digit];
    median_key |= digit << shift;
    std::erase_if(remaining, [&](Index i) { return get_key(i) >> shift != median_key >> shift; });
  }
  const auto median = std::bit_cast<double>(median_key);
  if (excess + median_weight > epsilon<double> * total_weight) return median;
  double next = infinite_cost;  // exactly half of the weight is above, so the median is a midpoint
  for (Index i = 0; i < values.size(); ++i) {
    if (weights[i] > 0 && get_key(i) > median_key) next = std::min<double>(next, std::abs(values[i]));
  }
  next = -find_max_across(team, -next);
  return is_finite(next) ? (median + next) / 2 : median;
}

/// median|y − η|/0.6745, which estimates the deviation of normal errors.
template <RealScalar T>
double compute_robust_scale(const GlmObjective<T>& objective, VectorX<T> predictors) {
  constexpr double normal_quartile = 0.6744897501960817;
  subtract_from(objective.y(), predictors);
  return find_median_magnitude(predictors, objective.weights(), objective.get_total_weight(),
                               objective.design().get_team()) /
         normal_quartile;
}

/// Sets the threshold of the objective's `Huber` from `scale`. A scale at the rounding level of y is raised to that.
template <RealScalar T>
double set_huber_scale(GlmObjective<T>& objective, double scale) {
  const double magnitude = find_max_across(objective.design().get_team(), find_max_abs_part(objective.y()));
  if (!(scale > 0)) scale = magnitude > 0 ? epsilon<T> * magnitude : 1;
  objective.set_family(erase_family(Huber(huber_tuning_constant * scale)));
  return scale;
}

/// Finds the `scale` that equals the robust scale of its own fit, by the secant method. Each fit is only as accurate as
/// the next change of the scale needs.
template <RealScalar T>
Status fit_with_robust_scale(GlmObjective<T>& objective, NewtonSolver<T>& solver, Monitor<T>& monitor, double scale) {
  constexpr int max_rounds = 200;
  constexpr double accuracy_ratio = 1e-3;
  const double tolerance = std::max<double>(monitor.tolerance(), 8 * epsilon<T>);
  double previous_scale = 0;
  double previous_difference = 0;
  double change = 1;
  for (int round = 0; round < max_rounds; ++round) {
    const bool is_accurate = accuracy_ratio * change <= 10 * tolerance;
    const Status status = solver.run(monitor, is_accurate ? monitor.tolerance() : accuracy_ratio * change, is_accurate);
    if (status != Status::Converged) return status;
    VectorX<T> predictors = objective.compute_predictors(solver.point().z);
    const double rounding_error =
        16 * epsilon<T> * std::sqrt(solver.point().squared_magnitude / solver.point().curvature_sum);
    const double difference = compute_robust_scale(objective, std::move(predictors)) - scale;
    change = !(std::abs(difference) > rounding_error) ? 0 : std::min(std::abs(difference) / scale, 1.0);
    if (is_accurate && change <= 10 * tolerance) return Status::Converged;
    const double derivative = (difference - previous_difference) / (scale - previous_scale);
    const bool is_local = round > 0 && std::abs(scale - previous_scale) < scale / 4 && is_finite(derivative);
    const double step = is_local && derivative < 0 ? -difference / std::clamp(derivative, -4.0, -0.05) : difference;
    previous_scale = scale;
    previous_difference = difference;
    scale = set_huber_scale(objective, std::max(scale + step, std::max(scale + difference, rounding_error) / 2));
    solver.reevaluate_point();
  }
  return Status::Stalled;
}

}  // namespace sketchls::detail
