#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/solvers/glm/inference.hpp>
#include <sketchls/solvers/glm/robust_scale.hpp>
#include <sketchls/solvers/glm/start.hpp>

namespace sketchls::detail {

/// Every check of `glm` that needs no communication and no family, except whether A is finite.
template <RealScalar T>
void check_glm_arguments(const Operator<T>& A, ConstView<T> y, const GlmOptions<T>& options) {
  const Index n = A.cols();
  require_size("y", y.rows, "rows", A.rows(), "one for each row of A");
  check_terms(extract_terms<T>(options), n);
  static_cast<void>(compute_root_weights<T>(view(options.weights), A.rows()));
  if (options.offset.size() > 0)
    require_size("offset", options.offset.size(), "entries", A.rows(), "one for each row of A");
  require_finite(all_finite(options.offset), "offset");
  require_valid_limits(options.tolerance, options.max_iterations);
  if (options.standard_errors || options.covariance)
    require_range(options.ridge == 0, "ridge", "0 with standard_errors or covariance (a ridge biases the coefficients)",
                  options.ridge);
  if (options.standard_errors && n > dense_factor_limit)
    reject(format_message("standard_errors are limited to {} columns, but A has {}", dense_factor_limit, n));
  if (!options.covariance) return;
  check_covariance_options(A.shape(), options.intercept, *options.covariance);
  if (!options.covariance->clusters.empty())
    require_size("clusters", std::ssize(options.covariance->clusters), "entries", A.rows(), "one for each row of A");
}

template <RealScalar T>
GlmDesign<T> make_glm_design(OperatorPtr<T> A, const GlmOptions<T>& options) {
  return {std::move(A),           options.intercept, options.ridge, options.penalty_factors,
          options.rank_tolerance, options.seed};
}

/// The objective of a model with one observation in each row. Empty `weights` mean ones.
template <RealScalar T>
GlmObjective<T> make_glm_objective(GlmDesign<T> design, const ErasedFamily& family, View<const T> y,
                                   const VectorX<T>& weights, const VectorX<T>& offset) {
  VectorX<T> responses = make_uninitialised_vector<T>(y.rows);
  copy_block<T>(y, view(responses));
  return {std::move(design),
          1,
          family,
          std::move(responses),
          weights.size() > 0 ? weights : make_constant_vector<T>(y.rows, 1),
          offset};
}

/// Gives a `Huber` that follows the robust scale the scale of the residuals from the mean. Returns it, or 0 for any
/// other family.
template <RealScalar T>
double initialise_huber_scale(GlmObjective<T>& objective) {
  if (objective.family().huber_delta != 0) return 0;
  VectorX<T> predictors = make_constant_vector<T>(objective.size(), static_cast<T>(estimate_intercepts(objective)[0]));
  if (objective.offset().size() > 0) axpy(1, objective.offset(), predictors);
  return set_huber_scale(objective, compute_robust_scale(objective, std::move(predictors)));
}

/// The rows of the observations that `recessions` separate, in ascending order.
template <RealScalar T>
std::vector<Index> list_separated_rows(const std::vector<Recession<T>>& recessions, Index class_count) {
  std::vector<Index> rows;
  for (const Recession<T>& recession : recessions) {
    for (const Index i : recession.observations) rows.push_back(i / class_count);
  }
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

inline std::string format_separation_reason(Index row_count) {
  return format_message(
      "No finite x minimises the deviance: the fitted means of {} separated rows tend to an end of their range. The "
      "coefficients that the other rows determine are at their limits.",
      row_count);
}

/// The minimiser of the objective without its separated observations, which it excludes from the objective.
template <RealScalar T>
struct GlmSolution {
  VectorX<DoubleFor<T>> z;
  std::vector<Recession<T>> recessions;
};

/// Runs the solver from `guess`, which holds the parameters, and fills in all of `summary` but the dispersion and the
/// covariance. `sketch` may be null.
template <RealScalar T>
GlmSolution<T> minimise_deviance(GlmObjective<T>& objective, std::optional<VectorX<DoubleFor<T>>> guess,
                                 const UserSketch<T>* sketch, Monitor<T>& monitor, GlmSummary<T>& summary) {
  const double huber_scale = initialise_huber_scale(objective);
  NullModel<T> null_model = fit_null_model(objective, objective.offset());
  if (guess && objective.row_design().intercept)
    *guess += fit_null_model(objective, objective.compute_predictors(*guess)).z;
  if (!guess && sketch == nullptr && monitor.remaining() > 0) guess = fit_row_sample(objective, null_model);
  NewtonSolver<T> solver(objective, choose_start(objective, null_model, guess), sketch);
  const Status status = huber_scale > 0 ? fit_with_robust_scale(objective, solver, monitor, huber_scale)
                                        : solver.run(monitor, monitor.tolerance());
  if (huber_scale > 0) null_model = fit_null_model(objective, objective.offset());

  static_cast<Summary&>(summary) = solver.summary();
  summary.attempts.back().passes += solver.get_pass_count();
  summary.iterations = monitor.iterations();
  summary.deviance = 2 * solver.point().loss;
  summary.null_deviance = 2 * null_model.loss;
  summary.separated_rows = list_separated_rows(solver.recessions(), objective.get_class_count());
  Index separated_count = std::ssize(summary.separated_rows);
  sum_across(objective.design().get_team(), &separated_count, 1);
  set_status(summary, status, monitor, solver.get_error(), "relative Newton decrement");
  if (status == Status::Unbounded) summary.reason = format_separation_reason(separated_count);
  return {solver.point().z, solver.recessions()};
}

/// Standard errors and covariances are NaN unless the fit has reached its limit.
inline bool has_reached_limit(const Summary& summary) {
  return summary.converged() || summary.status == Status::Unbounded;
}

/// The arguments must have passed `check_glm_arguments` and `check_responses`. If A has a team, every process makes the
/// same decisions, and no message grows with the rows.
template <RealScalar T>
GlmResult<T> solve_glm(const OperatorPtr<T>& A, View<const T> y, const ErasedFamily& family,
                       const GlmOptions<T>& options, const UserSketch<T>* sketch) {
  const Index n = A->cols();
  check_guess(options.guess, n, 1);
  Monitor<T> monitor(options, n);
  GlmObjective<T> objective =
      make_glm_objective<T>(make_glm_design(A, options), family, y, options.weights, options.offset);
  std::optional<VectorX<DoubleFor<T>>> guess;
  if (options.guess.size() > 0) {
    guess = VectorX<DoubleFor<T>>::Zero(n + 1);
    std::copy_n(options.guess.data(), n, guess->data());
  }
  GlmResult<T> result;
  const GlmSolution<T> solution = minimise_deviance(objective, std::move(guess), sketch, monitor, result);
  if (family.has_dispersion || options.standard_errors || options.covariance) {
    const GlmInference<T> inference(objective, solution.z, result.rank);
    result.dispersion = inference.get_dispersion();
    const T validity = has_reached_limit(result) ? 1 : not_computed<T>;
    if (options.standard_errors) {
      const VectorX<T> errors = validity * inference.compute_standard_errors();
      result.standard_errors = copy_to_vector(errors.data(), n);
      result.intercept_standard_error = errors[n];
    }
    if (options.covariance) result.covariance = validity * inference.compute_covariance(*options.covariance);
  }
  VectorX<T> z = solution.z.template cast<T>();
  follow_recessions(objective, solution.recessions, z);
  result.x = copy_to_vector(z.data(), n);
  result.intercept = z[n];
  result.inverse_link = family.compute_mean;
  return result;
}
SKETCHLS_COMPILED_REAL(solve_glm);

}  // namespace sketchls::detail
