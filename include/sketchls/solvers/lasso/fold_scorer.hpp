#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/problem/grid_extension.hpp>
#include <sketchls/solvers/lasso/fitter.hpp>
#include <sketchls/solvers/lasso/fold_grams.hpp>

namespace sketchls::detail {

/// Fits the training rows of each fold to lists of penalties, and measures the errors on the held-out rows.
template <RealScalar T>
class FoldScorer {
 public:
  /// The arguments must outlive this. `grams` is null if the folds have no Gram matrices.
  FoldScorer(const OperatorPtr<T>& A, View<const T> b, const LassoProblem<T>& problem, const Folds& folds,
             const FoldGrams<T>* grams)
      : A_(A), b_(b), problem_(problem), folds_(folds), grams_(grams), warm_starts_(folds.count()) {}

  [[nodiscard]] Index get_fold_count() const { return folds_.count(); }
  /// Whether the callback has returned false.
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

  /// The errors of the descending `lambdas`, summed over the folds.
  ValidationCurve score(const std::vector<double>& lambdas, FoldTask task) {
    ValidationCurve total(lambdas, 1);
    std::vector<FoldScore> scores;
    for (const VectorX<T>& x : warm_starts_)
      scores.push_back({total, task == FoldTask::LargerPenalties ? VectorX<T>() : x});
    if (grams_ != nullptr) parallel_for(folds_.count(), [&](Index f, int) { score_by_grams(f, task, scores[f]); });
    for (Index f = 0; f < folds_.count() && !is_stopped_; ++f) {
      const Index count =
          task == FoldTask::SmallerPenalties ? std::min(total.size(), total.failure.index) : total.size();
      if (scores[f].fitted_count < count) score_by_weights(f, count, task, scores[f]);
      if (scores[f].curve.failure.index < total.failure.index) total.failure = scores[f].curve.failure;
      if (task == FoldTask::DefaultGrid || task == FoldTask::SmallerPenalties) warm_starts_[f] = scores[f].x;
    }
    if (is_stopped_) total.failure = {0, Status::Stopped};
    for (Index l = 0; l < total.size(); ++l)
      total.at(l) = combine_folds(folds_, [&](Index f) { return scores[f].curve.at(l); });
    return total;
  }

 private:
  struct FoldScore {
    ValidationCurve curve;
    VectorX<T> x;  ///< The last fit, in the user's units. The next one starts from it.
    Index fitted_count = 0;
  };

  /// Whether the limit λ → 0 comes from `lstsq`, which has preconditioners for a large tall A. Otherwise it is a fit at
  /// a tiny λ, which unlike the minimum-norm solution is the end of the path for any rank.
  [[nodiscard]] bool is_limit_by_lstsq() const { return grams_ == nullptr && !problem_.data().is_wide(); }

  /// An estimate of the limit gets about as many iterations as a default path needs.
  [[nodiscard]] int get_max_iterations(FoldTask task) const {
    constexpr int max_limit_iterations = 200;
    const int max_iterations = problem_.options().max_iterations;
    return task == FoldTask::Limit ? std::min(max_iterations, max_limit_iterations) : max_iterations;
  }

  /// Fits on the Gram matrices alone, for as long as those are accurate enough. Their rounding errors grow with the
  /// square of the terms that cancel in b − Ax, so the small penalties of an ill-conditioned A are left to passes.
  void score_by_grams(Index fold, FoldTask task, FoldScore& score) const {
    constexpr double max_relative_error = validation_tolerance / 10;
    const auto training = grams_->make_training_problem(fold);
    const double tolerance = problem_.options().tolerance;
    const double weight_fraction = training.data.total_weight / problem_.data().total_weight;
    LassoSolver<T> solver(training.data, tolerance);
    MatrixX<DoubleFor<T>> X = make_zero_matrix<DoubleFor<T>>(training.data.cols(), score.curve.size());
    if (score.x.size() > 0) X.col(0) = problem_.to_working_units(view(score.x));
    Index count = 0;
    for (; count < score.curve.size(); ++count) {
      const double lambda = score.curve.scores[count].penalty;
      const PenaltyWeights<double> penalty = problem_.make_penalty(training.data, lambda, weight_fraction);
      if (count == 0) solver.start_at(X.col(0), penalty);
      Monitor<T> monitor(RefinementOptions<T>{.max_iterations = get_max_iterations(task)}, 0);
      const auto [status, gap, reason] = solver.solve(penalty, monitor);
      const auto& point = solver.point();
      const double rounding_error = epsilon<double> * std::pow(problem_.data().compute_term_magnitude(point.x), 2);
      const double max_error =
          std::max(max_relative_error * point.squared_residual, tolerance * training.data.squared_b);
      if (status == Status::Stalled || rounding_error > max_error) break;
      if (status != Status::Converged)
        score.curve.record_failure({.status = status, .reason = add_lambda(lambda, reason)}, folds_.label[fold], count);
      X.col(count) = point.x;
      score.curve.at(count).training_squares = point.squared_residual;
    }
    // The distance between a limit and the fit before it needs both from one method.
    if (count == 0 || (count == 1 && task != FoldTask::FixedGrid && task != FoldTask::SmallerPenalties)) return;
    const VectorX<T> last_x = X.col(count - 1).template cast<T>();
    score.x = problem_.prepared().unscale_solution(view(last_x));
    score.curve.add_sums(grams_->sum_errors(fold, training, view(X).middle_cols(0, count)));
    score.fitted_count = count;
  }

  /// Fits those of the first `count` penalties that `score` lacks on A itself.
  void score_by_weights(Index fold, Index count, FoldTask task, FoldScore& score) {
    LassoOptions<T> options = problem_.options();
    const FoldSplit<T> split(folds_.rows[fold], options.weights, b_.rows);
    options.weights = split.training_weights;
    options.max_iterations = get_max_iterations(task);
    if (score.x.size() > 0 && all_finite(score.x)) options.guess = score.x;
    LassoFitter<T> fitter(A_, b_, options);
    const double weight_fraction = fitter.problem().data().total_weight / problem_.data().total_weight;
    const double min_lambda = task == FoldTask::Limit && !is_limit_by_lstsq() ? problem_.get_min_lambda() : 0;

    ValidationCurve& curve = score.curve;
    const Index first = score.fitted_count;
    MatrixX<T> X(A_->cols(), count - first);
    std::vector<T> intercepts;
    for (Index l = first; l < count; ++l) {
      const LassoResult<T> fit = fitter.fit(std::max(curve.scores[l].penalty, min_lambda), weight_fraction);
      is_stopped_ = fitter.is_stopped();
      if (is_stopped_) return;
      curve.record_failure(fit, folds_.label[fold], l);
      curve.at(l).training_squares = std::pow(fit.residual_norm * problem_.b_scale(), 2);
      X.col(l - first) = score.x = fit.x;
      intercepts.push_back(fit.intercept);
      if (task == FoldTask::SmallerPenalties && curve.failure) count = l + 1;
    }
    const auto b_scale = static_cast<T>(problem_.b_scale());
    curve.add_sums(split.sum_errors(*A_, b_, view(X).middle_cols(0, count - first), intercepts, b_scale), 0, first);
    // A minimum-norm solution with the same training error differs by a null vector, which is no part of the path.
    if (task == FoldTask::Limit && is_limit_by_lstsq() &&
        std::abs(curve.at(0).training_squares - curve.at(1).training_squares) <= problem_.get_error_resolution())
      curve.at(1) = curve.at(0);
  }

  const OperatorPtr<T>& A_;
  View<const T> b_;
  const LassoProblem<T>& problem_;
  const Folds& folds_;
  const FoldGrams<T>* grams_;
  std::vector<VectorX<T>> warm_starts_;  ///< The fit of each fold at the smallest penalty so far.
  bool is_stopped_ = false;
};

}  // namespace sketchls::detail
