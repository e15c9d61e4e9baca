#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/glm/fit.hpp>
#include <sketchls/solvers/glm/lasso_model.hpp>
#include <sketchls/solvers/lasso/path.hpp>

namespace sketchls {

/// The fit of `glm_lasso` for one penalty. The residual norm is √deviance, `r_squared` is the fraction of the null
/// deviance that the fit explains, and `relative_gap` is relative to half the null deviance.
template <RealScalar T>
struct GlmLassoResult : LassoResult<T> {
  double deviance = detail::not_computed<double>;       ///< Weighted, and without the penalty.
  double null_deviance = detail::not_computed<double>;  ///< That of the best model with x = 0.
  std::vector<Index> separated_rows{};                  ///< As in `GlmSummary`. Only unpenalised terms separate rows.
  InverseLink inverse_link{};                           ///< That of the family.

  /// The fitted means, on the scale of y.
  /// \param A New rows, dense or sparse, with the columns that were fitted.
  /// \param offset Their offsets; empty for zeros.
  /// \throws std::invalid_argument if the sizes do not match.
  template <detail::RowsOf<T> Mat>
  [[nodiscard]] VectorX<T> predict(const Mat& A, const VectorOption<T>& offset = {}) const {
    return detail::predict_means<T>(A, this->x, this->intercept, offset, inverse_link);
  }
};

namespace detail {

/// The arguments of `glm_lasso`, its path and its cross-validation, apart from the options. They have been checked.
template <RealScalar T>
struct GlmLassoData {
  OperatorPtr<T> A;
  View<const T> y;
  ErasedFamily family;
  VectorX<T> offset;
};

/// Fits a sequence of penalties by the proximal Newton method, with warm starts. Its interface is that of
/// `LassoFitter`.
template <RealScalar T>
class GlmLassoFitter {
 public:
  using Vector = VectorX<DoubleFor<T>>;

  /// `fit_count` is the expected number of penalties. The arguments must outlive this.
  GlmLassoFitter(const GlmLassoData<T>& data, const LassoOptions<T>& options, Index fit_count)
      : data_(data),
        options_(options),
        problem_(data.A, data.y, options),
        objective_(
            make_glm_objective<T>({data.A, options.intercept}, data.family, data.y, options.weights, data.offset)) {
    constexpr Index min_fit_count = 8;  // a single fit takes several steps, which share the Gram matrix too
    use_gram_ =
        is_full_gram_cheaper(problem_.data(), std::max(fit_count, min_fit_count), 1) && !problem_.data().is_wide();
    initialise_huber_scale(objective_);
    NullModel<T> null_model = fit_null_model(objective_, objective_.offset());
    null_loss_ = null_model.loss;
    exclude_separated_rows();
    std::optional<Vector> guess;
    if (options.guess.size() > 0) {
      check_guess(options.guess, cols(), 1);
      guess = Vector::Zero(cols() + 1);
      for (Index j = 0; j < cols(); ++j)
        (*guess)[j] = options.positive ? std::max<T>(options.guess[j], 0) : options.guess[j];
      *guess += fit_null_model(objective_, objective_.compute_predictors(*guess)).z;
    }
    point_ = choose_start(objective_, null_model, guess);
  }

  GlmLassoFitter(const GlmLassoFitter&) = delete;
  GlmLassoFitter& operator=(const GlmLassoFitter&) = delete;
  ~GlmLassoFitter() = default;

  /// The problem with the user's weights, which defines the penalties.
  [[nodiscard]] const LassoProblem<T>& problem() const { return problem_; }
  [[nodiscard]] const ErasedFamily& family() const { return objective_.family(); }
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }

  /// The gradient at the last fit, in the working units of `problem()`.
  [[nodiscard]] Vector gradient() {
    point_ = objective_.evaluate(z_);
    Vector g(cols());
    for (Index j = 0; j < cols(); ++j) {
      g[j] = (point_.g[j] - problem_.prepared().regression().column_means()[j] * point_.g[cols()]) *
             problem_.prepared().get_column_scale(j) * problem_.b_scale();
    }
    return g;
  }

  /// Multiplies λ and the ridge by `weight_fraction`. Calls the callback only if `use_callback`.
  GlmLassoResult<T> fit(double lambda, double weight_fraction = 1, bool use_callback = true) {
    const PenaltyWeights<double> penalty = make_penalty(lambda, weight_fraction);
    Monitor<T> monitor(
        RefinementOptions<T>{
            {}, options_.tolerance, options_.max_iterations, use_callback ? options_.callback : nullptr},
        0);
    GlmLassoResult<T> result;
    const bool is_smooth =
        !options_.positive &&
        (lambda == 0 || (options_.penalty_factors.size() > 0 && count_positive<T>(options_.penalty_factors) == 0));
    is_smooth ? fit_without_l1(penalty, monitor, result) : run_proximal_newton(penalty, monitor, result);
    is_stopped_ = monitor.interruption() == Status::Stopped;
    if (!result.converged()) result.reason = add_lambda(lambda, result.reason);
    result.lambda = lambda;
    result.null_deviance = 2 * null_loss_;
    result.relative_gap = result.duality_gap == 0 ? 0 : result.duality_gap / null_loss_;
    result.residual_norm = static_cast<T>(std::sqrt(result.deviance));
    result.r_squared = static_cast<T>(1 - result.deviance / result.null_deviance);
    result.inverse_link = data_.family.compute_mean;
    return result;
  }

 private:
  [[nodiscard]] Index cols() const { return data_.A->cols(); }

  /// The penalty on the parameters, in the user's units.
  [[nodiscard]] PenaltyWeights<double> make_penalty(double lambda, double weight_fraction) const {
    const PenaltyWeights<double> scaled = problem_.make_penalty(problem_.data(), lambda, weight_fraction);
    PenaltyWeights<double> penalty{Vector::Zero(cols() + 1), Vector::Zero(cols() + 1), scaled.positive};
    for (Index j = 0; j < cols(); ++j) {
      const double scale = problem_.prepared().get_column_scale(j);
      penalty.l1[j] = scaled.l1[j] == infinite_penalty ? infinite_penalty : scaled.l1[j] / scale / problem_.b_scale();
      penalty.l2[j] = scaled.l2[j] / scale / scale;
    }
    return penalty;
  }

  /// The objective with the smooth penalty ½ Σ ridgeⱼ·xⱼ².
  [[nodiscard]] GlmObjective<T> make_ridge_objective(const Vector& ridge) const {
    const double max_ridge = ridge.maxCoeff();
    const VectorX<T> factors = (ridge.head(cols()) / (max_ridge > 0 ? max_ridge : 1)).template cast<T>();
    return make_glm_objective<T>({data_.A, options_.intercept, max_ridge, factors, 0, options_.seed},
                                 objective_.family(), data_.y, options_.weights, data_.offset);
  }

  /// Any positive penalty has the same recession directions, so a fit with a ridge finds them. With `positive`, only
  /// the intercept is searched.
  void exclude_separated_rows() {
    Vector ridge = Vector::Zero(cols() + 1);
    for (Index j = 0; j < cols(); ++j) {
      const bool is_penalised =
          options_.positive || options_.penalty_factors.size() == 0 || options_.penalty_factors[j] > 0;
      const double norm = problem_.data().norms[j] / problem_.prepared().get_column_scale(j);
      ridge[j] = !is_penalised ? 0 : norm > 0 ? norm * norm : 1;
    }
    GlmObjective<T> objective = make_ridge_objective(ridge);
    if (is_separation_impossible(objective)) return;
    Monitor<T> monitor(GlmOptions<T>{}, 0);
    GlmSummary<T> summary;
    recessions_ = minimise_deviance<T>(objective, std::nullopt, nullptr, monitor, summary).recessions;
    for (const Recession<T>& recession : recessions_) objective_.exclude_observations(recession.observations);
  }

  void set_coefficients(const GlmObjective<T>& objective, const GlmSolution<T>& solution,
                        GlmLassoResult<T>& result) const {
    VectorX<T> z = solution.z.template cast<T>();
    follow_recessions(objective, solution.recessions, z);
    result.x = copy_to_vector(z.data(), cols());
    result.intercept = z[cols()];
    result.separated_rows = list_separated_rows(solution.recessions, 1);
  }

  void fit_without_l1(const PenaltyWeights<double>& penalty, Monitor<T>& monitor, GlmLassoResult<T>& result) {
    GlmObjective<T> objective = make_ridge_objective(penalty.l2);
    GlmSummary<T> summary;
    const GlmSolution<T> solution = minimise_deviance<T>(objective, std::nullopt, nullptr, monitor, summary);
    static_cast<Summary&>(result) = summary;
    result.deviance = summary.deviance;
    if (has_reached_limit(summary)) result.duality_gap = options_.tolerance * options_.tolerance * summary.deviance / 2;
    z_ = solution.z;
    set_coefficients(objective, solution, result);
  }

  /// With each weight at least ρ times the model's, the loss can fall by at most 1/ρ times as much as the model. That
  /// must be well within the tolerance, since the error in x is only its square root.
  void run_proximal_newton(const PenaltyWeights<double>& penalty, Monitor<T>& monitor, GlmLassoResult<T>& result) {
    constexpr double decrease_fraction = 1e-4;
    constexpr int expected_step_count = 2;
    const double max_gap = options_.tolerance * null_loss_;
    Status status = Status::Stalled;
    StallDetector stall(0.9, 4);
    z_ = point_.z;
    for (double previous_decrease = infinite_cost; !stall.has_stalled();) {
      if (!model_ || (!is_model_fresh_ && (!use_gram_ || excess_step_count_ > get_model_cost()))) build_model(max_gap);
      const auto step = model_->compute_step(point_, penalty);
      if (!step.is_converged && (use_gram_ || !is_model_fresh_)) {  // a Gram matrix cannot resolve this A
        use_gram_ = !is_model_fresh_ && use_gram_;
        model_.reset();
        continue;
      }
      const double term_norm = model_->compute_term_norm(point_.z);
      const double objective_error = estimate_objective_error(point_, term_norm);
      const double max_decrease = decrease_fraction * max_gap +
                                  std::pow(4 * epsilon<T>, 2) * (point_.squared_magnitude + term_norm * term_norm);
      double bound = std::max(step.decrease, 0.0);
      if (bound <= max_decrease && !is_model_fresh_)
        bound /= objective_.compare_hessian_weights(point_, model_->get_weights()).first;
      result.duality_gap = bound + step.gap;
      stall.record_error(std::max(step.decrease, 0.0));
      if (step.is_converged &&
          (bound <= max_decrease || (stall.has_stalled() && is_model_fresh_ && bound <= max_gap / 2))) {
        status = Status::Converged;
        z_ += step.direction;
        break;
      }
      if (monitor.interruption()) break;
      // A model that has stopped improving the point is replaced, and so is one that slows the steps often enough.
      const bool is_stale = step.decrease <= max_decrease || step.decrease > previous_decrease / 4;
      excess_step_count_ += is_stale ? get_model_cost() / 2 : monitor.iterations() >= expected_step_count ? 1 : 0;
      previous_decrease = step.decrease;
      const double previous_objective = point_.objective;
      point_ = search_line(objective_, point_, step.direction, objective_error, &penalty);
      if (previous_objective - point_.objective - penalty.compute_change(z_, point_.z) > objective_error)
        stall.restart(step.decrease);
      if (stall.stalled_count() > 1) model_.reset();
      is_model_fresh_ = false;
      z_ = point_.z;
      monitor.record(z_.head(cols()).template cast<T>(), result.duality_gap / null_loss_);
    }
    if (status != Status::Converged) status = monitor.interruption().value_or(status);
    set_status(result, status, monitor, result.duality_gap / null_loss_, "relative gap");
    result.method = Method::CoordinateDescent;
    result.iterations = monitor.iterations();
    result.deviance = std::max(2 * (point_.loss - point_.g.dot(z_ - point_.z)), 0.0);
    set_coefficients(objective_, {z_, recessions_}, result);
    if (!result.converged() || recessions_.empty()) return;
    result.status = Status::Unbounded;
    result.reason = format_separation_reason(std::ssize(result.separated_rows));
  }

  /// In passes. Three of them centre and scale A.
  [[nodiscard]] double get_model_cost() const { return 3 + problem_.data().cost.estimate_gram_cost(cols()); }

  void build_model(double max_gap) {
    model_.emplace(objective_, point_, use_gram_, max_gap / 2, 2 * std::max(null_loss_, point_.loss));
    is_model_fresh_ = true;
    excess_step_count_ = 0;
  }

  const GlmLassoData<T>& data_;
  const LassoOptions<T>& options_;
  LassoProblem<T> problem_;
  GlmObjective<T> objective_;
  std::vector<Recession<T>> recessions_;
  GlmPoint<T> point_;  ///< The last that was evaluated.
  Vector z_;           ///< The last fit, which is one step beyond it.
  std::optional<QuadraticLassoModel<T>> model_;
  double null_loss_ = 0;
  double excess_step_count_ = 0;  ///< The steps that a new model would have saved.
  bool use_gram_ = false;
  bool is_model_fresh_ = false;
  bool is_stopped_ = false;
};

template <RealScalar T>
GlmLassoResult<T> solve_glm_lasso(const GlmLassoData<T>& data, double lambda, const LassoOptions<T>& options) {
  check_lasso_arguments(*data.A, data.y, lambda, options);
  return GlmLassoFitter<T>(data, options, 1).fit(lambda);
}
SKETCHLS_COMPILED_REAL(solve_glm_lasso);

template <RealScalar T>
LassoPath<T, GlmLassoResult<T>> solve_glm_lasso_path(const GlmLassoData<T>& data, const LassoOptions<T>& options) {
  GlmLassoFitter<T> fitter(data, options, check_path_arguments(*data.A, data.y, options));
  return follow_path<T>(fitter, make_penalty_grid<T>(fitter));
}
SKETCHLS_COMPILED_REAL(solve_glm_lasso_path);

}  // namespace detail
}  // namespace sketchls
