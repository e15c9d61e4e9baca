#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/precondition/factory.hpp>

namespace sketchls::detail {

/// The value of ‖Dx‖, the norm of the terms of Ax, at which their rounding errors approach √ε‖b‖.
template <FloatingScalar T>
double compute_term_norm_limit(double b_norm) {
  return b_norm / (8 * std::sqrt(epsilon<T>));
}

/// Limits cancellation in Ax for the minimum-norm solution of a rank-deficient problem.
///
/// Columns of large norm need only small coefficients, so the minimum-norm x may use two that cancel, such as start and
/// end timestamps, instead of a column of small norm. With D = diag(error scale), the error in Ax is then ε‖Dx‖. If
/// that is too large relative to ‖b‖, the problem is solved again, minimising ‖x‖² + τ²‖Dx‖² over the solutions. If
/// ‖x‖² grows by at most δ‖Dx‖‖μ‖, where x = Aᴴμ, then a relative perturbation δ of the columns could move the
/// minimum-norm solution equally far. With δ equal to the rank cutoff, the new x is therefore equally valid.
template <FloatingScalar T>
class CancellationCorrector {
 public:
  using Real = RealOf<T>;
  /// Factors a matrix that differs from A only in the metric of x, and solves for the same right-hand sides.
  using Solve = FunctionRef<Solution<T>(WorkingMatrix<T>&)>;

  /// Cancellation requires a null space and columns of different norms.
  static bool can_cancel(const WorkingMatrix<T>& A, const VectorX<Real>& norms, Index rank) {
    constexpr double norm_ratio_threshold = 16;
    return rank >= 0 && rank < A->cols() && A.compute_norm_ratio(norms) > norm_ratio_threshold;
  }

  /// `solution` was computed with `factor`, which also supplies the null space and the column norms.
  static Solution<T> correct_if_needed(const WorkingMatrix<T>& A, const VectorX<Real>& b_norms, const Factor<T>& factor,
                                       Solution<T> solution, Solve solve) {
    if (is_terminal(solution) && can_cancel(A, factor.M->column_norms(), factor.rank))
      CancellationCorrector(A, b_norms, *factor.M, solve).correct_solution(solution);
    return solution;
  }

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr double error_threshold = 1e-3;  // relative to ‖b‖

  CancellationCorrector(const WorkingMatrix<T>& A, const VectorX<Real>& b_norms, const Preconditioner<T>& M,
                        Solve solve)
      : A_(A), b_norms_(b_norms), M_(M), solve_(solve), scale_(A.compute_error_scale(M.column_norms())) {}

  static bool is_successful(const Solution<T>& solution) {
    return solution.converged() || solution.status == Status::Approximate;
  }
  static bool is_terminal(const Solution<T>& solution) {
    return is_successful(solution) || solution.status == Status::Stalled;
  }

  void correct_solution(Solution<T>& solution) const {
    double tau = infinity;
    for (Index c = 0; c < solution.X.cols(); ++c) {
      const double term_norm_limit = compute_term_norm_limit<T>(b_norms_[c]);
      if (!(compute_term_norm(solution.X, c) > term_norm_limit)) continue;
      // The growth of ‖x‖ at this τ is within rounding error. The reduction g grows as τ², and so does the perturbation
      // of A that would explain it.
      const double rounding_tau = std::sqrt(estimate_relative_error(solution.X, c)) *
                                  compute_solution_norm(solution.X, c) / compute_term_norm(solution.X, c);
      const double g = std::min(estimate_reduction(solution.X, c, rounding_tau), 1.0);
      constexpr double max_sensitivity_ratio = 32;  // an ill-posed problem has any sensitivity, and no cancellation
      const double sensitivity_ratio =
          std::min(compute_sensitivity(solution.X, c) * b_norms_[c], max_sensitivity_ratio);
      if (g * sensitivity_ratio * A_.null_cutoff() > epsilon<T>)
        tau = std::min(tau, rounding_tau * std::sqrt(compute_term_norm(solution.X, c) / (g * term_norm_limit)));
    }
    if (tau < infinity) {
      replace_columns(solution, tau, [&](const Solution<T>& candidate, Index c) {
        const double relative_growth =
            A_.null_cutoff() * compute_term_norm(solution.X, c) * compute_sensitivity(solution.X, c);
        return compute_solution_norm(candidate.X, c) <=
               std::sqrt(1 + relative_growth) * compute_solution_norm(solution.X, c);
      });
    }

    // If the small norm of x is due only to cancellation, prefer a clearly smaller residual, and report that x does not
    // have the minimum norm.
    bool has_larger_norm = false;
    const auto is_better = [&](const Solution<T>& candidate, Index c) {
      if (compute_solution_norm(candidate.X, c) <= compute_solution_norm(solution.X, c)) return true;
      const bool has_smaller_residual =
          candidate.residual_norms[c] < solution.residual_norms[c] - error_threshold * b_norms_[c];
      has_larger_norm = has_larger_norm || has_smaller_residual;
      return has_smaller_residual;
    };
    double max_relative_error = 0;
    for (Index c = 0; c < solution.X.cols(); ++c)
      max_relative_error = std::max(max_relative_error, estimate_relative_error(solution.X, c));
    if (!(max_relative_error > error_threshold && replace_columns(solution, infinity, is_better) && has_larger_norm))
      return;
    solution.status = Status::Stalled;
    solution.reason = format_message(
        "For the minimum-norm solution, cancellation in A*x causes an error of {} times the norm of b. "
        "x is a solution of larger norm with a smaller residual.",
        max_relative_error);
  }

  /// Solves with `tau`, and copies the columns that at least halve ‖Dx‖ and satisfy `is_accepted`. Returns whether any
  /// column was copied.
  bool replace_columns(Solution<T>& solution, double tau,
                       FunctionRef<bool(const Solution<T>&, Index)> is_accepted) const {
    WorkingMatrix<T> regularized = A_.with_metric(make_metric(tau));
    const Solution<T> candidate = solve_(regularized);
    solution.iterations = std::max(solution.iterations, candidate.iterations);
    if (!is_successful(candidate) || candidate.rank != solution.rank) return false;
    Index replaced_count = 0;
    for (Index c = 0; c < solution.X.cols(); ++c) {
      if (!(2 * compute_term_norm(candidate.X, c) < compute_term_norm(solution.X, c) && is_accepted(candidate, c)))
        continue;
      copy_block<T>(view(candidate.X).col(c), view(solution.X).col(c));
      solution.residual_norms[c] = candidate.residual_norms[c];
      if (solution.backward_errors.size() > 0) solution.backward_errors[c] = candidate.backward_errors[c];
      ++replaced_count;
    }
    if (replaced_count == 0) return false;
    if (replaced_count == solution.X.cols()) {
      solution.status = candidate.status;
      solution.reason = candidate.reason;
    }
    if (!solution.attempts.empty())
      solution.attempts.back().reason = "Columns of large norm cancelled in the minimum-norm solution.";
    solution.attempts.insert(solution.attempts.end(), candidate.attempts.begin(), candidate.attempts.end());
    solution.method = candidate.method;
    return true;
  }

  /// For column c: the unscaled ‖x‖, ‖Dx‖, and the relative rounding error ε‖Dx‖/‖b‖.
  [[nodiscard]] double compute_solution_norm(const MatrixX<T>& X, Index c) const {
    return compute_column_norm(X, c, A_.is_rescaled() ? A_.column_scale().data() : nullptr);
  }
  [[nodiscard]] double compute_term_norm(const MatrixX<T>& X, Index c) const {
    return compute_column_norm(X, c, scale_.data());
  }
  [[nodiscard]] double estimate_relative_error(const MatrixX<T>& X, Index c) const {
    return epsilon<T> * compute_term_norm(X, c) / b_norms_[c];
  }

  /// ‖μ‖/‖x‖² for column c. It is at least 1/‖b‖, which is all that is known without a spectral preconditioner.
  [[nodiscard]] double compute_sensitivity(const MatrixX<T>& X, Index c) const {
    MatrixX<T> gradient = copy_to_matrix<T>(view(X).col(c));  // of ½‖x‖², over ‖x‖²
    for (int factor = 0; factor < 2; ++factor) {
      if (A_.is_rescaled()) scale_rows(view(gradient), A_.column_scale().data(), {});
      divide_entries(gradient, static_cast<Real>(compute_solution_norm(X, c)));
    }
    const double sensitivity = M_.is_spectral() ? compute_norm(M_.solve_adjoint(std::move(gradient))) : 0;
    return std::max(is_finite(sensitivity) ? sensitivity : 0, 1.0 / b_norms_[c]);
  }

  /// g = τ²‖PD²x‖²/‖Dx‖², where P projects onto the null space: solving with τ divides ‖Dx‖ by about 1 + g. The
  /// estimate avoids a factorisation when x is large only because A is ill-conditioned.
  [[nodiscard]] double estimate_reduction(const MatrixX<T>& X, Index c, double tau) const {
    const auto weight = [&](Index j) { return std::pow(tau * scale_[j] / A_.get_column_scale(j), 2); };
    double max_abs = 0;
    for (Index j = 0; j < X.rows(); ++j) max_abs = std::max(max_abs, weight(j) * std::abs(X(j, c)));
    if (!is_finite(max_abs)) return infinity;
    MatrixX<T> null_component(X.rows(), 1);
    for (Index j = 0; j < X.rows(); ++j)
      null_component(j, 0) = static_cast<T>(DoubleOf<T>(X(j, c)) * (weight(j) / max_abs));
    MatrixX<T> row_space_component = null_component;
    M_.project_out_null_space(row_space_component);
    axpy(-1, row_space_component, null_component);
    return std::pow(max_abs * compute_solution_norm(null_component, 0) / (tau * compute_term_norm(X, c)), 2);
  }

  /// The weight of each entry of x in the regularised norm; D alone if `tau` is infinite.
  [[nodiscard]] VectorX<Real> make_metric(double tau) const {
    VectorX<Real> weights(scale_.size());
    for (Index j = 0; j < weights.size(); ++j) {
      const double weight = tau < infinity  ? std::hypot(A_.get_column_scale(j), tau * scale_[j])
                            : scale_[j] > 0 ? scale_[j]
                                            : 1;
      weights[j] = static_cast<Real>(std::min<double>(weight, std::numeric_limits<Real>::max()));
    }
    return weights;
  }

  const WorkingMatrix<T>& A_;
  const VectorX<Real>& b_norms_;
  const Preconditioner<T>& M_;
  Solve solve_;
  VectorX<Real> scale_;
};
SKETCHLS_COMPILED_CLASS(CancellationCorrector);

}  // namespace sketchls::detail
