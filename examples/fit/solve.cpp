// Checks the settings, and fits a model of least squares.

#include "fit/solve.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include <sketchls/sketchls.hpp>

#include "fit/solve_glm.hpp"
#include "fit/solver_arguments.hpp"

namespace fit {
namespace {

using namespace sketchls;

LstsqOptions<double> make_lstsq_options(const Dataset& data, const Settings& settings) {
  auto options = make_options<LstsqOptions<double>>(data, settings);
  options.method = settings.solver == Solver::QR ? Method::TallQR : Method::Automatic;
  options.sketch_rows = settings.sketch_rows;
  return options;
}

/// Whether an unpenalised fit has as many independent parameters as rows, and so has no residual.
bool is_saturated(const Dataset& data, const Settings& settings, const Solution& solution) {
  return settings.ridge == 0 && solution.rank + (settings.intercept ? 1 : 0) >= data.b.size();
}

/// The note for `nan_count` clustered variances that are NaN.
std::string explain_nan_variances(const Dataset& data, const Solution& solution, Index nan_count) {
  return std::to_string(nan_count) + " clustered standard error(s) are nan: " +
         (solution.rank < data.cols() ? "either the data do not determine the coefficient, or " : "") +
         "the clustered variance is identically zero for any target, because the fit makes each cluster's score zero, "
         "as when the clusters are also the only effects";
}

/// Solves, and computes the standard errors of `columns`, or of all columns if it is empty. The others are NaN.
Solution solve_with_covariance(const Dataset& data, const Settings& settings, const std::vector<Index>& columns) {
  const auto compute_estimates = [&]<MatrixLike Mat>(const Mat& A) {
    const LeastSquaresSolver<Mat> solver(A, make_lstsq_options(data, settings));
    return std::pair(Solution{solver.fit(data.b)},
                     solver.covariance(data.b, {settings.covariance_type == CovarianceType::Robust, data.clusters,
                                                columns, settings.intercept}));
  };
  auto [solution, covariance] = std::visit(compute_estimates, data.A);
  set_standard_errors(covariance.diagonal(), columns, settings.intercept, solution);
  const Index nan_count = covariance.diagonal().array().isNaN().count();
  if (settings.covariance_type == CovarianceType::Clustered && nan_count > 0 && !is_saturated(data, settings, solution))
    solution.notes.push_back(explain_nan_variances(data, solution, nan_count));
  return solution;
}

Solution run_lstsq(const Dataset& data, const Settings& settings) {
  std::vector<std::string> notes;
  if (const std::vector<Index> columns = select_covariance_columns(data, settings, notes); !columns.empty()) {
    Solution solution = solve_with_covariance(data, settings, columns);
    solution.notes.append_range(notes);
    return solution;
  }
  if (settings.covariance_type > CovarianceType::Classical) return solve_with_covariance(data, settings, {});
  auto options = make_lstsq_options(data, settings);
  options.standard_errors = settings.covariance_type == CovarianceType::Classical;
  return {std::visit([&](const auto& A) { return lstsq(A, data.b, options); }, data.A)};
}

Solution run_nnls(const Dataset& data, const Settings& settings) {
  return {std::visit([&](const auto& A) { return nnls(A, data.b, make_lstsq_options(data, settings)); }, data.A)};
}

Solution run_ridge_cv(const Dataset& data, const Settings& settings) {
  const RidgeOptions<double> options{.intercept = settings.intercept, .weights = data.weights, .seed = settings.seed};
  const auto cv = std::visit([&](const auto& A) { return ridge_cv(A, data.b, options); }, data.A);
  Solution solution{cv, {}, {}, cv.ridge, cv.mean_error[cv.best]};
  if (!cv.leave_one_out)
    solution.notes.push_back("the ridge was chosen by " + std::to_string(cv.folds) +
                             " folds, since leave-one-out is too expensive at this size");
  if (cv.best > 0 && cv.best + 1 == std::ssize(cv.ridges))
    solution.notes.emplace_back(
        "the smallest ridge of the grid has the minimum validation error, so a penalty may be unnecessary");
  return solution;
}

Solution run_lasso(const Dataset& data, const Settings& settings) {
  auto options = make_options<LassoOptions<double>>(data, settings);
  options.standardise = settings.standardise;
  options.positive = settings.non_negative;
  const auto A = make_operator(data);
  if (settings.lambda) {
    const auto fit = lasso(*A, data.b, *settings.lambda, options);
    return {fit, fit.lambda, fit.duality_gap};
  }
  const auto fit = lasso_cv(*A, data.b, options);
  Solution solution{fit, fit.lambda, fit.duality_gap, {}, fit.mean_error[fit.best]};
  if (fit.converged() && fit.best > 0 && fit.best + 1 == std::ssize(fit.path.fits))
    solution.notes.emplace_back(
        "the smallest lambda of the grid has the minimum validation error, so a penalty may be unnecessary");
  return solution;
}

Solution run_ihs(const Dataset& data, const Settings& settings) {
  const auto options = make_options<IhsOptions<double>>(data, settings);
  const auto A = make_operator(data);
  return visit_sketch(settings, A->cols(), [&](const auto& S) -> Solution {
    if (!settings.lambda) return {ihs(*A, data.b, S, options)};
    const auto fit = ihs(*A, data.b, S, L1Penalty{*settings.lambda}, options);
    return {fit, settings.lambda, fit.duality_gap};
  });
}

Solution run_named_solver(const Dataset& data, const Settings& settings) {
  const auto A = make_operator(data);
  if (settings.solver == Solver::RowSampling) {
    auto options = make_options<RowSamplingOptions>(data, settings);
    options.rows = settings.sketch_rows;
    return {row_sampling_ls(*A, data.b, options)};
  }
  const auto run_gradient_method = [&](const auto&... S) -> Solution {
    if (settings.solver == Solver::SGD)
      return {sgd(*A, data.b, S..., make_options<SgdOptions<double>>(data, settings))};
    return {gradient_descent(*A, data.b, S..., make_options<GradientDescentOptions<double>>(data, settings))};
  };
  if (settings.solver == Solver::GradientDescent || settings.solver == Solver::SGD) {
    return settings.sketch || settings.sketch_rows > 0 ? visit_sketch(settings, A->cols(), run_gradient_method)
                                                       : run_gradient_method();
  }
  return visit_sketch(settings, A->cols(), [&](const auto& S) -> Solution {
    if (settings.solver == Solver::SketchAndSolve)
      return {sketch_and_solve(*A, data.b, S, make_options<SketchAndSolveOptions<double>>(data, settings))};
    return {preconditioned_ls(*A, data.b, S, make_options<PreconditionedOptions<double>>(data, settings))};
  });
}

bool is_lstsq_requested(const Settings& settings) {
  return !is_lasso_requested(settings) && !settings.cross_validate_ridge && !settings.non_negative &&
         !settings.sketch && (settings.solver == Solver::Automatic || settings.solver == Solver::QR);
}

}  // namespace

void validate_settings(const Settings& settings) {
  const auto reject_if = [](bool conflict, const char* message) {
    if (conflict) throw std::invalid_argument(message);
  };
  const Solver solver = settings.solver;
  const bool is_automatic = solver == Solver::Automatic && !settings.sketch && settings.sketch_rows == 0;
  const bool is_glm = settings.family != Family::Gaussian;
  reject_if(settings.has_offset && (!is_glm || settings.family == Family::Multinomial),
            "--offset needs a --family other than gaussian and multinomial");
  reject_if(settings.power && settings.family != Family::Tweedie, "--power needs --family tweedie");
  reject_if(is_glm && (solver != Solver::Automatic || settings.cross_validate_ridge),
            "--family takes no --solver or --ridge cv");
  reject_if(is_glm && settings.non_negative && !is_lasso_requested(settings),
            "--family takes --non-negative only with --lasso");
  reject_if(settings.family == Family::Multinomial && is_lasso_requested(settings),
            "--family multinomial takes no --lasso");
  reject_if(settings.cross_validate_lambda && !is_automatic, "--lasso cv takes no --solver or sketch");
  reject_if(settings.non_negative && !is_automatic, "--non-negative takes no --solver or sketch");
  reject_if(settings.lambda && !is_automatic && solver != Solver::IHS,
            "--lasso LAMBDA takes a solver or sketch only as --solver ihs");
  reject_if(settings.standardise && !(is_lasso_requested(settings) && is_automatic),
            "--standardise needs --lasso and --solver auto");
  reject_if(settings.covariance_type != CovarianceType::None && (!is_lstsq_requested(settings) || settings.ridge > 0),
            "--standard-errors needs --solver auto or qr, and no --sketch, --ridge, --lasso or --non-negative; so do "
            "--robust and --cluster");
  reject_if(settings.cross_validate_ridge && (!is_automatic || is_lasso_requested(settings) || settings.non_negative ||
                                              settings.tolerance || settings.max_iterations),
            "--ridge cv takes no --solver, sketch, --lasso, --non-negative, --tolerance or --max-iterations");
  reject_if(settings.sketch_rows > 0 && solver == Solver::QR, "--solver qr takes no --sketch-rows");
  reject_if(settings.sketch && (solver == Solver::QR || solver == Solver::RowSampling),
            "this --solver takes no --sketch");
  reject_if((settings.tolerance || settings.max_iterations) &&
                (solver == Solver::SketchAndSolve || solver == Solver::RowSampling),
            "this --solver does not iterate, so it takes no --tolerance or --max-iterations");
}

Solution fit_model(const Dataset& data, const Settings& settings) {
  if (settings.family != Family::Gaussian) return fit_glm(data, settings);
  if (settings.cross_validate_ridge) return run_ridge_cv(data, settings);
  if (settings.solver == Solver::IHS) return run_ihs(data, settings);
  if (is_lasso_requested(settings)) return run_lasso(data, settings);
  if (settings.non_negative) return run_nnls(data, settings);
  Solution solution = is_lstsq_requested(settings) ? run_lstsq(data, settings) : run_named_solver(data, settings);
  // A zero residual is expected of a square Matrix Market system, so only regressions get the note.
  if ((data.default_intercept || settings.covariance_type != CovarianceType::None) &&
      is_saturated(data, settings, solution))
    solution.notes.emplace_back("the model has as many parameters as rows, so it fits any target exactly");
  return solution;
}

}  // namespace fit
