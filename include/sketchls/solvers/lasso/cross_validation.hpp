#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/solvers/lasso/fold_scorer.hpp>
#include <sketchls/solvers/lasso/path.hpp>

namespace sketchls::detail {

/// The `GridValidator` of `lasso_cv`. The limit λ → 0 takes a factorisation for each fold, so cheaper tests come first.
template <RealScalar T>
struct LassoValidator {
  FoldScorer<T> scorer;
  const LassoProblem<T>& problem;
  const LassoResult<T>& last_fit;  ///< To all the rows, at the end of the default grid.
  ExtensionRule rule{{problem.get_error_resolution()}, problem.get_min_lambda()};

  [[nodiscard]] bool is_stopped() const { return scorer.is_stopped(); }

  ValidationCurve evaluate(const std::vector<double>& lambdas, FoldTask task) { return scorer.score(lambdas, task); }

  std::optional<PenaltyScore> evaluate_limit(const ValidationCurve& curve) {
    const PenaltyScore& end = curve.scores.back();
    const double error_rise = end.errors[0].squares - curve.at(curve.find_best()).squares;
    if (!rule.is_improvement(curve, 0, 0) || is_saturated(end, error_rise) || is_remainder_noise(end, error_rise))
      return std::nullopt;
    const ValidationCurve pair = scorer.score({end.penalty, 0}, FoldTask::Limit);
    return scorer.is_stopped() ? std::nullopt : std::optional(pair.scores[1]);
  }

 private:
  static constexpr Index min_size = 50;  // below which the limit costs next to nothing

  /// For a wide A: whether the penalty is weak on every column, and the error has risen above its minimum by more than
  /// twice the training error.
  [[nodiscard]] bool is_saturated(const PenaltyScore& end, double error_rise) const {
    constexpr double residual_margin = 2;
    constexpr double weak_penalty_ratio = 0.1;
    return problem.data().is_wide() && problem.data().rows() >= min_size &&
           end.penalty <= weak_penalty_ratio * problem.compute_min_column_lambda() &&
           error_rise >
               residual_margin * end.errors[0].training_squares / static_cast<double>(scorer.get_fold_count() - 1);
  }

  /// For a tall A with an interior minimum: whether least squares on all the rows improves on `last_fit` by no more
  /// than σ², the variance of the noise, for each column outside its support. That is what columns of
  /// pure noise explain, and each raises the held-out error by 2σ² as it enters (Mallows's Cₚ; Zou, Hastie and
  /// Tibshirani, 2007). A signal in a column of small norm or along a small singular vector fails the test. It takes
  /// one Cholesky factorisation, whose last pivot is the least-squares residual; nearly dependent columns fail it too.
  [[nodiscard]] bool is_remainder_noise(const PenaltyScore& end, double error_rise) const {
    constexpr double min_pivot = 1e-6;
    constexpr Index min_aspect_ratio = 4;
    const LassoData<T>& data = problem.data();
    const Index n = data.cols();
    if (!data.has_gram() || n < min_size || data.rows() < min_aspect_ratio * n) return false;
    if (end.penalty != last_fit.lambda || !(error_rise > 0)) return false;
    MatrixX<DoubleFor<T>> R = copy_to_matrix<DoubleFor<T>>(view(data.gram));
    Index inactive_count = 0;
    for (Index j = 0; j < n; ++j) {
      if (data.norms[j] == 0) R(j, j) = infinite_penalty;
      inactive_count += data.norms[j] > 0 && last_fit.x[j] == 0 ? 1 : 0;
    }
    if (!factor_cholesky<DoubleFor<T>>(view(R), min_pivot)) return false;
    const double min_squares = R(n, n) * R(n, n);
    const double noise_squares =
        min_squares * static_cast<double>(inactive_count) / static_cast<double>(data.rows() - n);
    return std::pow(last_fit.residual_norm * problem.b_scale(), 2) - min_squares <= noise_squares;
  }
};

/// An extension that only confirms a minimum inside `grid` is discarded, which saves its fits to all the rows.
inline void discard_needless_extension(const std::vector<double>& grid, ValidationCurve& curve) {
  const Index first = std::ranges::find(curve.scores, grid.front(), &PenaltyScore::penalty) - curve.scores.begin();
  const Index last = first + std::ssize(grid) - 1;
  const Index best = curve.find_best();
  if (first < best && best < last && curve.at(best).squares < curve.at(last).squares)
    curve.scores = std::vector(curve.scores.begin() + first, curve.scores.begin() + last + 1);
}

/// Adds the fits for those penalties of `curve` that are above or below `path`.
template <RealScalar T, PathFitter<T> Fitter, std::derived_from<LassoResult<T>> Fit>
void extend_path(Fitter& fitter, const ValidationCurve& curve, LassoPath<T, Fit>& path) {
  // The first fit has no penalised coefficient, so it is also the fit for each larger penalty.
  for (Index l = 0; curve.scores[l].penalty > path.fits[l].lambda; ++l) {
    Fit fit = path.fits[l];
    fit.lambda = curve.scores[l].penalty;
    path.fits.insert(path.fits.begin() + l, std::move(fit));
  }
  std::vector<double> smaller;
  for (Index l = std::ssize(path.fits); l < curve.size(); ++l) smaller.push_back(curve.scores[l].penalty);
  path.fits.append_range(follow_path<T>(fitter, smaller).fits);
}

/// Chooses `best` and `sparsest` on the path of `result`.
template <RealScalar T, std::derived_from<LassoResult<T>> Fit>
void choose_penalty(LassoCvResult<T, Fit>& result, const ValidationCurve& curve, double total_weight, double b_scale) {
  result.mean_error.resize(curve.size());
  result.standard_error.resize(curve.size());
  result.fold_error.resize(curve.size(), std::ssize(curve.at(0).fold_means));
  for (Index l = 0; l < curve.size(); ++l) {
    for (Index f = 0; const double mean : curve.at(l).fold_means) result.fold_error(l, f++) = mean / b_scale / b_scale;
    result.mean_error[l] = curve.at(l).squares / total_weight / b_scale / b_scale;
    result.standard_error[l] = curve.at(l).standard_error / b_scale / b_scale;
  }
  result.best = curve.find_best();
  const double max_squares = curve.at(result.best).squares + total_weight * curve.at(result.best).standard_error;
  while (curve.at(result.sparsest).squares > max_squares) ++result.sparsest;
  static_cast<Fit&>(result) = result.path.fits[result.best];
  curve.failure.report(result);
}

/// Cross-validates the path of `result` at `lambdas`, extends it if the grid is the default one, and chooses a fit.
template <RealScalar T, PathFitter<T> Fitter, GridValidator Validator, std::derived_from<LassoResult<T>> Fit>
void validate_path(Fitter& fitter, Validator& validator, const std::vector<double>& lambdas, double total_weight,
                   double b_scale, LassoCvResult<T, Fit>& result) {
  const LassoOptions<T>& options = fitter.problem().options();
  ValidationCurve curve({}, 0);
  if (!fitter.is_stopped())
    curve = search_grid(validator, lambdas, !options.lambdas.empty() || options.path_ratio > 0, validator.rule);
  if (!fitter.is_stopped() && !validator.is_stopped()) {
    discard_needless_extension(lambdas, curve);
    extend_path(fitter, curve, result.path);
  }
  if (fitter.is_stopped() || validator.is_stopped()) {
    result.best = result.sparsest = std::ssize(result.path.fits) - 1;
    static_cast<Fit&>(result) = result.path.fits.back();
    result.status = Status::Stopped;
    result.reason = "the callback returned false before the cross-validation was complete";
  } else {
    choose_penalty(result, curve, total_weight, b_scale);
  }
}

template <RealScalar T>
LassoCvResult<T> solve_lasso_cv(const OperatorPtr<T>& A, View<const T> b, const LassoOptions<T>& options) {
  const Index length = check_path_arguments(*A, b, options);
  require(A->shape().team == nullptr, "cross-validation needs all the rows of A in one process");
  const Folds folds = make_folds(A->rows(), options.folds, options.fold_of_row, options.weights, options.seed);
  LassoFitter<T> fitter(A, b, options);
  LassoProblem<T>& problem = fitter.problem();
  std::optional<FoldGrams<T>> grams;
  if (is_full_gram_cheaper(problem.data(), length * (folds.count() + 1), folds.count() + 1)) {
    problem.data().gram = grams.emplace(problem, folds).compute_total();
  }

  LassoCvResult<T> result;
  const std::vector<double> lambdas = make_penalty_grid<T>(fitter);
  result.path = follow_path<T>(fitter, lambdas);
  LassoValidator<T> validator{FoldScorer<T>(A, b, problem, folds, grams ? &*grams : nullptr), problem,
                              result.path.fits.back()};
  validate_path(fitter, validator, lambdas, folds.total_weight, problem.b_scale(), result);
  return result;
}
SKETCHLS_COMPILED_REAL(solve_lasso_cv);

}  // namespace sketchls::detail
