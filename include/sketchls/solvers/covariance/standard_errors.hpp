#pragma once

#include <cmath>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/solvers/covariance/estimability.hpp>
#include <sketchls/solvers/covariance/estimates.hpp>

namespace sketchls::detail {

/// The influences of some estimates in an orthonormal basis of the range of A, and their norms, which include the
/// mean's part and are NaN for estimates that are not determined.
template <FloatingScalar T>
struct Influences {
  MatrixX<T> coordinates;
  VectorX<RealOf<T>> norms;
};

/// `solver` must hold a dense factor M of A itself, so that AM is orthonormal. Takes n² flops for each estimate.
template <FloatingScalar T>
Influences<T> compute_influences(const LeastSquares<T>& solver, const Estimates<T>& estimates) {
  const Problem<T>& problem = solver.problem();
  // An A without entries has no preconditioner.
  const Preconditioner<T> zero_factor(make_constant_vector<RealOf<T>>(problem.cols(), 0));
  const Preconditioner<T>& M = solver.preconditioner() != nullptr ? *solver.preconditioner() : zero_factor;
  Influences<T> influences{M.solve_adjoint(estimates.make_functionals()), VectorX<RealOf<T>>(estimates.count())};
  for (Index e = 0; e < estimates.count(); ++e)
    influences.norms[e] = static_cast<RealOf<T>>(
        std::hypot(compute_column_norm(influences.coordinates, e), estimates.get_mean_influence(e)));
  if (solver.rank() < problem.cols()) {
    const VectorX<RealOf<T>> scale = problem.matrix().compute_error_scale(M.column_norms());
    mark_undetermined(problem, estimates, M.solve(influences.coordinates), make_null_vectors(M, scale), scale,
                      influences.norms);
  }
  return influences;
}
SKETCHLS_COMPILED(compute_influences);

/// Fills in σ·‖influence‖ for all the coefficients and any intercept, with σ² = ‖r‖²/`degrees_of_freedom`, which
/// may be fractional. Unless it is positive, the errors are NaN.
template <FloatingScalar T>
void fill_standard_errors(const LeastSquares<T>& solver, const Estimates<T>& estimates, double degrees_of_freedom,
                          MatrixResult<T>& result) {
  using Real = RealOf<T>;
  const VectorX<Real> norms = compute_influences(solver, estimates).norms;
  const Real sigma_per_residual =
      degrees_of_freedom > 0 ? 1 / std::sqrt(static_cast<Real>(degrees_of_freedom)) : not_computed<T>;
  result.standard_errors = make_uninitialised_matrix<Real>(result.x.rows(), result.x.cols());
  result.intercept_standard_error = make_constant_vector<Real>(result.x.cols(), 0);
  for (Index c = 0; c < result.x.cols(); ++c) {
    const Real sigma = result.residual_norm[c] * solver.problem().get_rhs_scale(c) * sigma_per_residual;
    for (Index e = 0; e < estimates.count(); ++e) {
      Real& error = estimates.is_intercept(e) ? result.intercept_standard_error[c] : result.standard_errors(e, c);
      error = estimates.to_user_units(sigma * norms[e], e, solver.problem().get_rhs_scale(c));
    }
  }
}
SKETCHLS_COMPILED(fill_standard_errors);

/// Calls `fill_standard_errors` for the regression of `solver`. Rows of weight 0 are not counted.
template <FloatingScalar T>
void add_standard_errors(const LeastSquares<T>& solver, MatrixResult<T>& result) {
  const Regression<T>& regression = solver.problem().regression();
  const Index degrees_of_freedom = count_observations(regression) - result.rank - (regression.has_intercept() ? 1 : 0);
  fill_standard_errors(solver, Estimates<T>(solver.problem(), {}, regression.has_intercept()),
                       static_cast<double>(degrees_of_freedom), result);
}
SKETCHLS_COMPILED(add_standard_errors);

}  // namespace sketchls::detail
