#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/glm/lasso_fitter.hpp>
#include <sketchls/solvers/lasso/cross_validation.hpp>

namespace sketchls::detail {

/// The `GridValidator` of `glm_lasso_cv`. The error is the held-out deviance, and the distance between two fits is that
/// of their predictors in the metric of the curvatures.
template <RealScalar T>
class GlmLassoValidator {
 public:
  /// `fitter` is that of all the rows. The arguments must outlive this.
  GlmLassoValidator(const GlmLassoData<T>& data, const GlmLassoFitter<T>& fitter, const Folds& folds,
                    double null_deviance)
      : rule{.resolutions = {std::max(fitter.problem().options().tolerance, min_resolution) * null_deviance},
             .min_penalty = fitter.problem().get_min_lambda(),
             .overfit_ratio = overfit_ratio},
        data_{data.A, data.y, fitter.family(), data.offset},
        problem_(fitter.problem()),
        folds_(folds),
        warm_starts_(folds.count()) {}

  ExtensionRule rule;

  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

  ValidationCurve evaluate(const std::vector<double>& lambdas, FoldTask task) {
    ValidationCurve total(lambdas, 1);
    std::vector<ValidationCurve> curves(folds_.count(), total);
    for (Index f = 0; f < folds_.count() && !is_stopped_; ++f) {
      score_fold(f, task, curves[f]);
      if (curves[f].failure.index < total.failure.index) total.failure = curves[f].failure;
    }
    if (is_stopped_) total.failure = {0, Status::Stopped};
    for (Index l = 0; l < total.size(); ++l)
      total.at(l) = combine_folds(folds_, [&](Index f) { return curves[f].at(l); });
    return total;
  }

  /// The unpenalised fit of a wide A is not the end of its path, so a small penalty stands for that.
  std::optional<PenaltyScore> evaluate_limit(const ValidationCurve& curve) {
    const PenaltyScore& end = curve.scores.back();
    if (!rule.is_improvement(curve, 0, 0) ||
        end.errors[0].squares > overfit_ratio * curve.at(curve.find_best()).squares)
      return std::nullopt;
    const ValidationCurve pair =
        evaluate({end.penalty, problem_.data().is_wide() ? end.penalty / 100 : 0}, FoldTask::Limit);
    return is_stopped_ ? std::nullopt : std::optional(pair.scores[1]);
  }

 private:
  /// Without a penalty the deviance of separable folds has no finite limit, or the limit 0.
  static constexpr double overfit_ratio = 1.1;
  static constexpr double min_resolution = 1e-6;

  void score_fold(Index fold, FoldTask task, ValidationCurve& curve) {
    constexpr int max_limit_iterations = 50;
    LassoOptions<T> options = problem_.options();
    const std::vector<Index>& rows = folds_.rows[fold];
    const FoldSplit<T> split(rows, options.weights, data_.y.rows);
    options.weights = split.training_weights;
    if (task == FoldTask::Limit) options.max_iterations = std::min(options.max_iterations, max_limit_iterations);
    if (task == FoldTask::Limit || task == FoldTask::SmallerPenalties) options.guess = warm_starts_[fold];
    GlmLassoFitter<T> fitter(data_, options, curve.size());
    const double weight_fraction = fitter.problem().data().total_weight / problem_.data().total_weight;
    MatrixX<T> Z = make_zero_matrix<T>(data_.A->cols() + 1, curve.size());
    for (Index l = 0; l < curve.size() && !(task == FoldTask::SmallerPenalties && curve.failure); ++l) {
      const GlmLassoResult<T> fit = fitter.fit(curve.scores[l].penalty, weight_fraction);
      is_stopped_ = fitter.is_stopped();
      if (is_stopped_) return;
      if (fit.status != Status::Unbounded) curve.record_failure(fit, folds_.label[fold], l);
      *std::copy_n(fit.x.data(), fit.x.size(), &Z(0, l)) = fit.intercept;
      if (task == FoldTask::DefaultGrid || task == FoldTask::SmallerPenalties) warm_starts_[fold] = VectorX<T>(fit.x);
    }
    sum_held_out_errors(view(Z), split.held_out_roots, curve);
  }

  /// One pass evaluates the parameters in all the columns of Z.
  void sum_held_out_errors(View<const T> Z, const VectorX<T>& root_weights, ValidationCurve& curve) const {
    using Objective = GlmObjective<T>;
    const auto add_panel = [&](Index first, View<T> Y, T* sums) {
      std::vector<Index> rows;
      for (Index i = 0; i < Y.rows; ++i) {
        if (root_weights[first + i] > 0) rows.push_back(i);
      }
      for (Index start = 0; start < std::ssize(rows); start += Objective::block_size) {
        const Index count = std::min(Objective::block_size, std::ssize(rows) - start);
        const auto get_row = [&](Index k) { return rows[start + std::min(k, count - 1)]; };
        GlmBlock y;
        GlmBlock eta;
        GlmBlock previous_eta;
        for (Index k = 0; k < y.size(); ++k) y[k] = data_.y(first + get_row(k), 0);
        for (Index l = 0; l < Y.cols; ++l, previous_eta = eta) {
          for (Index k = 0; k < y.size(); ++k)
            eta[k] =
                Y(get_row(k), l) + Z(Z.rows - 1, l) + (data_.offset.size() > 0 ? data_.offset[first + get_row(k)] : 0);
          const GlmTerms terms = data_.family.evaluate(y, eta);
          for (Index k = 0; k < count; ++k) {
            const double weight = std::pow(root_weights[first + get_row(k)], 2);
            sums[2 * l] += static_cast<T>(2 * weight * terms.loss[k]);
            if (l > 0)
              sums[2 * l + 1] += static_cast<T>(weight * terms.curvature[k] * std::pow(eta[k] - previous_eta[k], 2));
          }
        }
      }
    };
    VectorX<T> sums = data_.A->sweep({Z.middle_rows(0, Z.rows - 1), false, 2 * Z.cols, add_panel}).sums;
    for (T& sum : sums) sum = is_finite(sum) ? sum : std::numeric_limits<T>::max() / 1000;  // a mean overflowed
    curve.add_sums(sums);
  }

  GlmLassoData<T> data_;  ///< With any threshold of `Huber` fixed at that of all the rows.
  const LassoProblem<T>& problem_;
  const Folds& folds_;
  std::vector<VectorX<T>> warm_starts_;  ///< The fit of each fold at the smallest penalty so far.
  bool is_stopped_ = false;
};

template <RealScalar T>
LassoCvResult<T, GlmLassoResult<T>> solve_glm_lasso_cv(const GlmLassoData<T>& data, const LassoOptions<T>& options) {
  const Index length = check_path_arguments(*data.A, data.y, options);
  const Folds folds = make_folds(data.A->rows(), options.folds, options.fold_of_row, options.weights, options.seed);
  GlmLassoFitter<T> fitter(data, options, length);
  LassoCvResult<T, GlmLassoResult<T>> result;
  const std::vector<double> lambdas = make_penalty_grid<T>(fitter);
  result.path = follow_path<T>(fitter, lambdas);
  GlmLassoValidator<T> validator(data, fitter, folds, result.path.fits.front().null_deviance);
  validate_path(fitter, validator, lambdas, folds.total_weight, 1, result);
  return result;
}
SKETCHLS_COMPILED_REAL(solve_glm_lasso_cv);

}  // namespace sketchls::detail
