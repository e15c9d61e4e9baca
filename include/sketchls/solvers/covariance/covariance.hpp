#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/krylov/stop_criteria.hpp>
#include <sketchls/solvers/covariance/estimability.hpp>
#include <sketchls/solvers/covariance/options.hpp>
#include <sketchls/solvers/covariance/sandwich.hpp>
#include <sketchls/solvers/covariance/standard_errors.hpp>
#include <sketchls/solvers/covariance/zero_variance.hpp>

namespace sketchls::detail {

inline void check_covariance_options(const Shape& shape, bool has_intercept, const CovarianceOptions& options) {
  const Index n = shape.cols;
  require(shape.team == nullptr, "covariance requires all the rows of A in one process");
  require(!options.intercept || has_intercept,
          "the covariance option intercept requires a solver with intercept = true");
  if (options.columns.empty() && n > dense_factor_limit) {
    reject(format_message("the full covariance is limited to {} coefficients, but A has {}; select some with columns",
                          dense_factor_limit, n));
  }
  for (const Index j : options.columns) {
    if (j < 0 || j >= n) reject(format_message("columns must hold indices from 0 to {}, but holds {}", n - 1, j));
  }
  if (!options.dispersion) return;
  const double dispersion = *options.dispersion;
  require_range(is_finite(dispersion) && dispersion > 0, "dispersion", "finite and positive", dispersion);
  if (options.robust || !options.clusters.empty()) {
    reject(format_message("dispersion = {} cannot be combined with {}, which estimates the variances from the residual",
                          dispersion, options.clusters.empty() ? "robust" : "clusters"));
  }
}

template <FloatingScalar T>
void check_covariance_options(const Problem<T>& problem, const CovarianceOptions& options) {
  require(!problem.matrix().has_ridge(), "covariance requires ridge = 0, because a ridge biases the coefficients");
  check_covariance_options(problem.A().shape(), problem.regression().has_intercept(), options);
}

/// Reports a solve that did not converge, since a covariance matrix has no status.
[[noreturn]] inline void throw_not_converged(std::string_view subject, const Summary& fit) {
  throw std::runtime_error(format_message("{}covariance: the solve for {} did not converge ({}): {}", error_prefix,
                                          subject, to_string(fit.status), fit.reason));
}

/// The covariance of a fit's estimates. Each needs z = (AᴴA)⁺ℓ, which comes from a dense factor of A if there are many
/// estimates, and otherwise from conjugate gradients with the solver's preconditioner.
template <FloatingScalar T>
class Covariance {
 public:
  using Real = RealOf<T>;

  /// `options` must have passed `check_covariance_options`.
  Covariance(const LeastSquares<T>& prepared, const CovarianceOptions& options, const RefinementOptions<T>& limits)
      : options_(options),
        limits_(limits),
        error_model_(prepared.problem().regression(), options),
        uses_dense_factor_(prepared.workload().needs_exact_factor || should_use_dense_factor(prepared, options)),
        solver_(uses_dense_factor_ && !prepared.workload().needs_exact_factor
                    ? LeastSquares<T>(prepared.problem(), {.appended_rhs_count = 1, .needs_exact_factor = true})
                    : prepared) {}

  MatrixX<T> operator()(View<const T> b) {
    Problem<T>& problem = solver_.problem();
    problem.set_response(b);
    const MatrixResult<T> fit = solver_.solve(limits_);
    if (!fit.converged()) throw_not_converged("b", fit);
    const Estimates<T> estimates(problem, options_.columns, options_.intercept);
    require(fit.rank >= 0, "covariance requires the rank of A, which the solver could not determine");
    const Index k = fit.rank + (problem.regression().has_intercept() ? 1 : 0);
    MatrixX<T> C = make_uninitialised_matrix<T>(estimates.count(), estimates.count());
    C.setConstant(not_computed<T>);
    if (k >= error_model_.get_observation_count() && !options_.dispersion) return C;

    const MatrixX<T> x = problem.scale_solution(view(fit.x));
    error_model_.set_residual(compute_residuals(problem, x));
    const Preconditioner<T>* M = solver_.preconditioner();
    column_scale_ =
        problem.matrix().compute_error_scale(M != nullptr      ? M->column_norms()
                                             : problem.empty() ? make_constant_vector<Real>(problem.cols(), 0)
                                                               : compute_operator_column_norms(problem.A()));
    Sandwich<T> sandwich = uses_dense_factor_ ? compute_by_factor(estimates) : compute_by_iteration(estimates);
    if (!error_model_.is_identity()) exclude_zero_variances(estimates, x, sandwich);

    // A known dispersion is in the user's units, and an estimated one in those of the working b.
    const double factor = options_.dispersion ? *options_.dispersion : error_model_.compute_variance_factor(k);
    const Real b_unit = options_.dispersion ? 1 : problem.get_rhs_scale();
    const auto get_scale = [&, root_factor = static_cast<Real>(std::sqrt(factor))](Index e) {
      return estimates.to_user_units(root_factor, e, b_unit);
    };
    for (Index j = 0; j < C.cols(); ++j) {
      for (Index i = 0; i <= j; ++i) {
        if (is_nan(sandwich.influence_norms[i] + sandwich.influence_norms[j])) continue;
        C(i, j) = sandwich.product(i, j) * get_scale(i) * get_scale(j);
        C(j, i) = conjugate(C(i, j));
      }
    }
    return C;
  }

 private:
  /// An iteration costs some tens of passes for each estimate, and the factor about n of them for all.
  static bool should_use_dense_factor(const LeastSquares<T>& solver, const CovarianceOptions& options) {
    constexpr Index columns_per_estimate = 16;
    const Index n = solver.problem().cols();
    const bool has_many_estimates = options.columns.empty() || columns_per_estimate * std::ssize(options.columns) > n;
    return n <= dense_factor_limit && (has_many_estimates || solver.preconditioner() == nullptr || solver.rank() < 0);
  }

  [[nodiscard]] Sandwich<T> compute_by_factor(const Estimates<T>& estimates) {
    Influences<T> influences = compute_influences(solver_, estimates);
    MatrixX<T>& Y = influences.coordinates;
    if (!error_model_.is_identity()) {
      Z_ = solver_.preconditioner() != nullptr ? solver_.preconditioner()->solve(std::move(Y)) : Y;
      return {compute_sandwich<T>(solver_.problem(), estimates, view(Z_), error_model_).product,
              std::move(influences.norms)};
    }
    MatrixX<T> product = compute_adjoint_product<T>(view(Y), view(Y));
    for (Index e = 0; e < Y.cols(); ++e) product(e, e) = influences.norms[e] * influences.norms[e];
    return {std::move(product), std::move(influences.norms)};
  }

  [[nodiscard]] Sandwich<T> compute_by_iteration(const Estimates<T>& estimates) {
    const Problem<T>& problem = solver_.problem();
    const Preconditioner<T>* M = solver_.preconditioner();
    std::optional<MatrixX<T>> Z =
        M != nullptr ? solve_by_conjugate_gradients(*M, estimates.make_functionals()) : std::nullopt;
    const bool used_preconditioner = Z.has_value();
    Z_ = Z ? std::move(*Z) : solve_by_pseudoinverses(estimates.make_functionals());
    Sandwich<T> sandwich = compute_sandwich<T>(problem, estimates, view(Z_), error_model_);
    if (solver_.rank() < problem.cols()) {
      const MatrixX<T> N = used_preconditioner ? make_null_vectors(*M, column_scale_)
                                               : project_on_null_space(make_null_space_probes<T>(column_scale_));
      mark_undetermined(problem, estimates, Z_, N, column_scale_, sandwich.influence_norms);
    }
    return sandwich;
  }

  /// Marks the estimates whose variance is zero for every b. That takes one more solve, if there is any candidate.
  void exclude_zero_variances(const Estimates<T>& estimates, const MatrixX<T>& x, Sandwich<T>& sandwich) const {
    const std::vector<Index> candidates =
        find_zero_variance_candidates(solver_.problem(), sandwich, Z_, x, column_scale_, limits_.tolerance);
    if (candidates.empty()) return;
    LeastSquares<T> solver = solver_;
    Problem<T>& problem = solver.problem();
    const MatrixX<T> B = make_random_responses(problem.regression());
    problem.set_response(view(B));
    // Solved to rounding level whatever the caller's tolerance, or small variances would be within the error of zero.
    const MatrixResult<T> fit = solver.solve({.max_iterations = limits_.max_iterations});
    const auto meets_tolerance = [&](Real backward_error) { return backward_error <= limits_.tolerance; };
    if (!fit.converged() && !std::all_of(fit.backward_error.begin(), fit.backward_error.end(), meets_tolerance))
      throw_not_converged("the random responses that detect zero variances", fit);
    mark_zero_variances(problem, estimates, error_model_, Z_, problem.scale_solution(view(fit.x)), column_scale_,
                        candidates, sandwich.influence_norms);
  }

  /// (AᴴA)⁺L to a relative error of ε^(2/3), or nothing if the iteration does not converge.
  [[nodiscard]] std::optional<MatrixX<T>> solve_by_conjugate_gradients(const Preconditioner<T>& M, MatrixX<T> L) const {
    const double tolerance = std::pow(epsilon<T>, 2.0 / 3);
    M.project_gradient_onto_row_space(L);
    ConjugateGradient<T> cg(solver_.problem().A(), M, std::move(L));
    cg.run(ResidualReduction{.tolerance = tolerance, .includes_distortion = true}, StepLimit{limits_.max_iterations});
    for (Index c = 0; c < cg.cols(); ++c) {
      if (cg.is_running(c) || (cg.preconditioned_norm(c) != 0 && !(cg.reduction(c) <= tolerance))) return std::nullopt;
    }
    return cg.solution();
  }

  /// A⁺B for an operator in working units.
  [[nodiscard]] MatrixX<T> apply_pseudoinverse(OperatorPtr<T> A, const MatrixX<T>& B) const {
    const WorkingMatrix<T>& matrix = solver_.problem().matrix();
    Problem<T> problem(std::move(A), view(B), {.rank_tolerance = matrix.null_cutoff()});
    MatrixResult<T> fit = LeastSquares<T>(std::move(problem), {.rhs_count = B.cols()}).solve(limits_);
    if (!fit.converged()) throw_not_converged("the selected columns", fit);
    return std::move(fit.x);
  }

  /// A⁺(Aᴴ)⁺L, which needs no preconditioner of the columns. A wide A has none.
  [[nodiscard]] MatrixX<T> solve_by_pseudoinverses(MatrixX<T> L) const {
    const OperatorPtr<T>& A = solver_.problem().matrix().data();
    conjugate_in_place(view(L));
    MatrixX<T> Y = apply_pseudoinverse(A->transposed(), L);
    conjugate_in_place(view(Y));
    return apply_pseudoinverse(A, Y);
  }

  /// V − A⁺AV.
  [[nodiscard]] MatrixX<T> project_on_null_space(const MatrixX<T>& V) const {
    const OperatorPtr<T>& A = solver_.problem().matrix().data();
    MatrixX<T> N = apply_pseudoinverse(A, multiply<T>(*A, view(V)));
    subtract_from(V, N);
    return N;
  }

  const CovarianceOptions& options_;
  RefinementOptions<T> limits_;
  ErrorModel<T> error_model_;
  bool uses_dense_factor_;
  LeastSquares<T> solver_;
  VectorX<Real> column_scale_;
  MatrixX<T> Z_;  ///< z for each estimate. The classical covariance from a dense factor does not need it.
};

}  // namespace sketchls::detail
