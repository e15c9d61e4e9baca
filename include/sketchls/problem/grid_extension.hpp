#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <sketchls/core/classify.hpp>
#include <sketchls/problem/validation_curve.hpp>

// The rule by which `ridge_cv` and `lasso_cv` extend a default grid of penalties. A local minimum or a plateau of the
// validation error proves nothing: a column of small norm or a small singular value may take effect many decades
// further on. So the end of the grid is compared with the limit of the fit, at a penalty of 0 or infinity.

namespace sketchls::detail {

/// The relative decrease of the validation error that does not justify extending a grid.
inline constexpr double validation_tolerance = 1e-4;

/// The maximum distance between the penalties that the library chooses for cross-validation, in decades.
inline constexpr double max_grid_step = 0.5;

/// Why the folds are fitted to a list of penalties.
enum class FoldTask : std::uint8_t {
  FixedGrid,         ///< A grid that is not extended.
  DefaultGrid,       ///< The grid before its extension.
  LargerPenalties,   ///< An extension above the grid.
  SmallerPenalties,  ///< An extension below the grid. It ends at the first fit that does not converge.
  Limit,             ///< The smallest penalty of the grid, and 0. The fits need not converge.
};

/// `evaluate` fits the folds to a descending list. `evaluate_limit` gives the score of the penalty 0, with its distance
/// from the end of `curve`, or nothing if the validator can rule out an improvement without it.
template <class Validator>
concept GridValidator = requires(Validator& validator, const std::vector<double>& list, const ValidationCurve& curve) {
  { validator.evaluate(list, FoldTask::FixedGrid) } -> std::same_as<ValidationCurve>;
  { validator.evaluate_limit(curve) } -> std::same_as<std::optional<PenaltyScore>>;
};

struct ExtensionRule {
  /// For each right-hand side, the difference between two errors that rounding or the solver's tolerance can cause.
  std::vector<double> resolutions;
  double min_penalty;
  double max_penalty = std::numeric_limits<double>::max();
  double decades = 1;  ///< The width of a round of the extension.
  double growth = 1;   ///< The factor by which each round below the grid is wider than the last.
  /// The search below the grid also ends once the last error and its limit exceed the minimum by this factor.
  double overfit_ratio = std::numeric_limits<double>::infinity();

  /// Whether `error` is significantly below the minimum of `curve` for right-hand side c. True for a NaN.
  [[nodiscard]] bool is_improvement(const ValidationCurve& curve, Index c, double error) const {
    const double min_error = curve.at(curve.find_best(c), c).squares;
    return !(std::max(error, 0.0) >= (1 - validation_tolerance) * min_error - resolutions[c]);
  }

  /// Whether a penalty between that with the index `end` and `limit` may have a smaller error for some right-hand side.
  /// On the segment between their predictions, the error is at least the smaller of theirs less distance/4. The other
  /// three quarters allow for a curved path.
  [[nodiscard]] bool may_improve(const ValidationCurve& curve, Index end, const PenaltyScore& limit) const {
    for (Index c = 0; c < std::ssize(resolutions); ++c) {
      const double error = std::min(curve.at(end, c).squares, limit.errors[c].squares);
      const bool is_overfit = end > 0 && error > overfit_ratio * curve.at(curve.find_best(c), c).squares;
      if (!is_overfit && is_improvement(curve, c, error - limit.errors[c].distance)) return true;
    }
    return false;
  }

  /// The penalties start·10^(i·step) for i = 1, 2, … over `width` decades. They descend if `step` is negative, and end
  /// early at `min_penalty`, `max_penalty` or the range of `double`.
  [[nodiscard]] std::vector<double> continue_grid(double start, double step, double width) const {
    std::vector<double> penalties;
    for (long i = 1; i <= std::lround(width / std::abs(step)); ++i) {
      const double penalty = start * std::pow(10.0, static_cast<double>(i) * step);
      if (!is_normal(penalty) || (step < 0 ? penalty < min_penalty : penalty > max_penalty)) break;
      penalties.push_back(penalty);
    }
    return penalties;
  }
};

/// A fit that does not converge ends the grid. It is a failure only if the errors indicate a minimum beyond it.
template <GridValidator Validator>
void extend_downward(Validator& validator, const ExtensionRule& rule, double step, ValidationCurve& curve) {
  for (double width = rule.decades;; width *= rule.growth) {
    const std::vector<double> smaller = rule.continue_grid(curve.scores.back().penalty, -step, width);
    const std::optional<PenaltyScore> limit = smaller.empty() ? std::nullopt : validator.evaluate_limit(curve);
    if (!limit || !rule.may_improve(curve, curve.size() - 1, *limit)) return;
    ValidationCurve extension = validator.evaluate(smaller, FoldTask::SmallerPenalties);
    extension.scores.resize(std::min(extension.size(), extension.failure.index));
    curve.scores.append_range(extension.scores);
    if (!extension.failure) continue;
    for (Index c = 0; c < std::ssize(limit->errors); ++c) {
      const bool is_end_best = curve.at(curve.size() - 1, c).squares == curve.at(curve.find_best(c), c).squares;
      if (is_end_best || rule.is_improvement(curve, c, limit->errors[c].squares)) curve.failure = extension.failure;
    }
    return;
  }
}

/// Prepends the descending `penalties` to `curve`, and returns the score of an infinite penalty, with its distance from
/// the first of them. That fit has no penalised coefficient, so it costs next to nothing.
template <GridValidator Validator>
PenaltyScore prepend_penalties(Validator& validator, std::vector<double> penalties, FoldTask task,
                               ValidationCurve& curve) {
  penalties.insert(penalties.begin(), std::numeric_limits<double>::infinity());
  ValidationCurve added = validator.evaluate(penalties, task);
  for (Index c = 0; c < std::ssize(added.scores[0].errors); ++c) added.at(0, c).distance = added.at(1, c).distance;
  curve.scores.insert(curve.scores.begin(), added.scores.begin() + 1, added.scores.end());
  curve.failure = added.failure;
  return added.scores[0];
}

/// The validation errors of a descending `grid`. Unless it `is_fixed`, it is geometric, and is extended at both ends
/// until it contains the minimum for each right-hand side.
template <GridValidator Validator>
ValidationCurve search_grid(Validator& validator, const std::vector<double>& grid, bool is_fixed,
                            const ExtensionRule& rule) {
  constexpr double min_step = 0.1;  // decades
  if (is_fixed || grid.size() < 2) return validator.evaluate(grid, FoldTask::FixedGrid);
  const double step = std::clamp(std::log10(grid[0] / grid[1]), min_step, max_grid_step);
  ValidationCurve curve({}, 0);
  PenaltyScore upper_limit = prepend_penalties(validator, grid, FoldTask::DefaultGrid, curve);
  if (!curve.failure) extend_downward(validator, rule, step, curve);
  while (!curve.failure && rule.may_improve(curve, 0, upper_limit)) {
    std::vector<double> larger = rule.continue_grid(curve.scores[0].penalty, step, rule.decades);
    if (larger.empty()) break;
    std::ranges::reverse(larger);
    upper_limit = prepend_penalties(validator, larger, FoldTask::LargerPenalties, curve);
  }
  return curve;
}

}  // namespace sketchls::detail
