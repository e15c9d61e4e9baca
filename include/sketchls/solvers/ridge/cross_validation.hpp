#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/problem/grid_extension.hpp>
#include <sketchls/solvers/ridge/family.hpp>

namespace sketchls::detail {

/// The `GridValidator` of `ridge_cv`. It fits the limit, a ridge of 0, with each list that ends the grid, while the
/// decompositions and the warm starts are at hand.
template <RealScalar T>
struct RidgeValidator {
  const OperatorPtr<T>& A;
  View<const T> B;
  const RidgeOptions<T>& options;
  const RidgeFamily<T>& family;
  const Folds& folds;  ///< Empty for leave-one-out.
  std::optional<PenaltyScore> limit{};

  ValidationCurve evaluate(std::vector<double> ridges, FoldTask task) {
    const bool has_limit = task == FoldTask::DefaultGrid || task == FoldTask::SmallerPenalties;
    if (has_limit) ridges.push_back(0);
    ValidationCurve curve =
        folds.count() == 0 ? family.compute_leave_one_out_errors(ridges) : compute_fold_errors(ridges, has_limit);
    if (has_limit) {
      limit = curve.scores.back();
      curve.scores.pop_back();
    }
    return curve;
  }

  [[nodiscard]] std::optional<PenaltyScore> evaluate_limit(const ValidationCurve& /*curve*/) const { return limit; }

 private:
  using Fit = RidgeMatrixResult<T>;

  /// The folds whose limit has been fitted. The vectors have an entry for each right-hand side.
  struct LimitSample {
    VectorX<double> max_errors;        ///< The largest mean held-out error at the last ridge, if folds are sampled.
    VectorX<double> training_changes;  ///< The sum of the changes in the training error from that ridge to the limit.
    double size = 0;
  };

  [[nodiscard]] ValidationCurve compute_fold_errors(std::vector<double> ridges, bool has_limit) const {
    ValidationCurve curve(ridges, B.cols);
    if (has_limit) ridges.pop_back();
    LimitSample sample{VectorX<double>::Zero(B.cols), VectorX<double>::Zero(B.cols)};
    for (Index f = 0; f < folds.count(); ++f) {
      const FoldSplit<T> split(folds.rows[f], options.weights, B.rows);
      const RidgeFamily<T> training(A, B, options, split.training_weights, decomposed_path_limit);
      std::vector<Fit> fits = training.compute_fits(replicate_ridges(ridges, B.cols), {.is_refined = false});
      for (Index l = 0; l < std::ssize(fits); ++l) curve.record_failure(fits[l], folds.label[f], l);
      if (has_limit) fits.push_back(sample_limit(training, split, folds.weight[f], fits, sample));
      for (Index c = 0; c < B.cols; ++c) curve.add_sums(sum_errors(split, fits, c), c);
    }
    // Extrapolate to all the folds. Each has fold_count − 1 times as many training rows as held-out rows.
    const auto fold_count = static_cast<double>(folds.count());
    for (Index c = 0; c < B.cols && has_limit && sample.size < fold_count; ++c) {
      double& distance = curve.at(curve.size() - 1, c).distance;
      distance = std::max(distance, sample.training_changes[c] / (fold_count - 1)) * fold_count / sample.size;
    }
    return curve;
  }

  /// The limit of the `path` of a fold, or its last fit if the fold is left out of `sample`.
  ///
  /// If A is too large to decompose, the limit is the most expensive solve of a fold. A direction that the last ridge
  /// suppresses changes the predictions or the training error of every fold, unless it matters only to the rows of one
  /// fold, whose error it then raises. So the sample has the first fold, and each with a clearly larger error.
  [[nodiscard]] Fit sample_limit(const RidgeFamily<T>& training, const FoldSplit<T>& split, double held_out_weight,
                                 const std::vector<Fit>& path, LimitSample& sample) const {
    constexpr double max_error_ratio = 1.1;
    if (!training.is_decomposed() && std::min(B.rows, A->cols()) > decomposed_path_limit) {
      bool is_represented = sample.size > 0;
      for (Index c = 0; c < B.cols; ++c) {
        const double error = sum_errors(split, {&path.back(), 1}, c)[0] / held_out_weight;
        if (error <= max_error_ratio * sample.max_errors[c]) continue;
        sample.max_errors[c] = error;
        is_represented = false;
      }
      if (is_represented) return path.back();
    }
    Fit fit = training.compute_limit(path);
    for (Index c = 0; c < B.cols; ++c) {
      const double b_scale = family.problem().get_rhs_scale(c);
      sample.training_changes[c] +=
          std::abs(std::pow(path.back().residual_norm[c] * b_scale, 2) - std::pow(fit.residual_norm[c] * b_scale, 2));
    }
    ++sample.size;
    return fit;
  }

  [[nodiscard]] VectorX<T> sum_errors(const FoldSplit<T>& split, std::span<const Fit> fits, Index c) const {
    MatrixX<T> X(A->cols(), std::ssize(fits));
    std::vector<T> intercepts;
    for (const Fit& fit : fits) {
      X.col(std::ssize(intercepts)) = fit.x.col(c);
      intercepts.push_back(fit.intercept[c]);
    }
    return split.sum_errors(*A, B.col(c), view(X), intercepts, family.problem().get_rhs_scale(c));
  }
};

/// With a decomposition, a round costs far more than a ridge, so each round has twice the decades of the last. Without
/// one, each ridge takes a solve that gets slower as the ridge falls, so the search ends at an overfit.
template <RealScalar T>
ExtensionRule make_extension_rule(const RidgeFamily<T>& family, double first_ridge) {
  // The grid starts at ‖A‖² or above, and a ridge of 1e4·‖A‖² leaves predictions of at most 1e-4·‖b‖.
  ExtensionRule rule{{}, family.get_min_ridge(), 2e4 * first_ridge};
  for (const T b_norm : family.problem().b_norms()) rule.resolutions.push_back(std::pow(16 * epsilon<T> * b_norm, 2));
  rule.growth = family.is_decomposed() ? 2 : 1;
  rule.decades = 2 * rule.growth;
  if (!family.is_decomposed()) rule.overfit_ratio = 2;
  return rule;
}

template <RealScalar T>
RidgeCvMatrixResult<T> solve_ridge_cv(const OperatorPtr<T>& A, View<const T> B, const RidgeOptions<T>& options) {
  constexpr Index default_fold_count = 5;
  check_ridge_options(*A, options);
  const VectorX<T>& weights = options.weights;
  const Index m = A->rows();
  const bool has_folds = options.folds != 0 || !options.fold_of_row.empty();
  const RidgeFamily<T> family(A, B, options, weights, has_folds ? decomposed_path_limit : leave_one_out_limit);
  const Index weighted_row_count = weights.size() > 0 ? count_positive(weights) : m;
  if (weighted_row_count < 2)
    reject(format_message("cross-validation needs at least 2 rows of positive weight, but has {}", weighted_row_count));

  const int fold_count = has_folds ? options.folds : static_cast<int>(std::min(default_fold_count, m));
  const bool leave_one_out = !has_folds && family.is_decomposed();
  const Folds folds =
      leave_one_out ? Folds() : make_folds<T>(m, fold_count, options.fold_of_row, weights, options.seed);
  const std::vector<double> grid = family.make_grid(max_grid_step);
  RidgeValidator<T> validator{A, B, options, family, folds};
  const ValidationCurve curve =
      search_grid(validator, grid, !options.ridges.empty(), make_extension_rule(family, grid.front()));

  RidgeCvMatrixResult<T> result;
  for (const PenaltyScore& score : curve.scores) result.ridges.push_back(score.penalty);
  result.leave_one_out = leave_one_out;
  result.folds = static_cast<int>(folds.count());
  result.mean_error.resize(curve.size(), B.cols);
  const double total_weight = weights.size() > 0 ? weights.template cast<double>().sum() : static_cast<double>(m);
  MatrixX<double> best_ridges(B.cols, 1);
  for (Index c = 0; c < B.cols; ++c) {
    result.best.push_back(curve.find_best(c));
    best_ridges(c, 0) = result.ridges[result.best[c]];
    const double b_scale = family.problem().get_rhs_scale(c);
    for (Index l = 0; l < curve.size(); ++l)
      result.mean_error(l, c) = curve.at(l, c).squares / total_weight / b_scale / b_scale;
  }
  static_cast<RidgeMatrixResult<T>&>(result) = std::move(family.compute_fits(best_ridges)[0]);
  curve.failure.report(result);
  return result;
}
SKETCHLS_COMPILED_REAL(solve_ridge_cv);

}  // namespace sketchls::detail
