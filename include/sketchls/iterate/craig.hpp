#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// The minimum-norm X that minimises ‖AᴴX − C‖ for a tall A, by Craig's method (1955) with restarts: conjugate
/// gradients on AᴴA·Z = C, with X = AZ. X is accumulated from the same products that update the residual, which keeps
/// the two consistent at any condition number.
template <FloatingScalar T>
class Craig {
 public:
  using Real = RealOf<T>;
  /// Converts X to the value passed to the callback.
  using CallbackTransform = FunctionRef<MatrixX<T>(const MatrixX<T>&)>;

  /// `row_norms` are the norms of the leading rows of A, whose entries of X are the unknowns. Any later entries
  /// represent the residual of a ridge problem, and can be far larger. `rank` is the rank of A.
  Craig(const WorkingMatrix<T>& A, const VectorX<Real>& row_norms, const Preconditioner<T>& M, Index rank, MatrixX<T> C)
      : A_(A),
        row_norms_(row_norms),
        inverse_scale_(compute_reciprocals(A.column_scale())),
        M_(M),
        has_full_rank_(rank == A->cols()),
        C_(std::move(C)) {}

  Solution<T> run(const IterationBudget<T>& budget, CallbackTransform transform) {
    const bool can_enter_null_space = !M_.is_spectral() || A_->shape().has_sparse_rows();  // a dense factor cannot
    X_ = make_zero_matrix<T>(A_->rows(), C_.cols());
    for (MatrixX<T> G = C_;; G = compute_residual()) {
      M_.project_gradient_onto_row_space(G);
      Solution<T> current = evaluate_errors(G);
      if (const auto status = check_termination(current.error, budget))
        return make_solution(*status, std::move(current), budget.monitor());
      ConjugateGradient<T> cg(*A_, M_, std::move(G), {!has_full_rank_ && can_enter_null_space, &X_});
      cg.run(ErrorCriterion{*this, budget, transform}, budget);
    }
  }

 private:
  /// Stops each column at the tolerance or at stagnation, and reports each step to the budget.
  struct ErrorCriterion {
    const Craig& craig;
    const IterationBudget<T>& budget;
    CallbackTransform transform;

    bool should_stop(ConjugateGradient<T>& cg) const {
      if (cg.step_count() == 0) return false;
      double max_error = 0;
      for (Index c = 0; c < cg.cols(); ++c) {
        if (!cg.is_running(c)) continue;
        const double error = craig.compute_max_error(cg.residual(), c);
        const bool has_stagnated =
            craig.M_.is_spectral() && cg.preconditioned_norm(c) <= epsilon<T> * craig.compute_x_norm(c) / 4;
        if (has_stagnated || error <= std::max(budget.tolerance(), target_error<T>) / 2) cg.stop_column(c);
        max_error = std::max(max_error, error);
      }
      budget.record_iteration(budget.monitor().has_callback() ? transform(craig.X_) : MatrixX<T>(), max_error);
      return false;
    }
  };

  /// C − AᴴX.
  [[nodiscard]] MatrixX<T> compute_residual() const { return C_ - multiply_adjoint<T>(*A_, view(X_)); }

  [[nodiscard]] double compute_x_norm(Index c, const Real* scale = nullptr) const {
    return compute_norm(view(X_).block(0, c, row_norms_.size(), 1), scale);
  }

  /// The backward error of a consistent system, ‖g‖/(‖A‖_F‖x‖ + ‖c‖). If `is_equilibrated`, equations have unit norm.
  [[nodiscard]] SKETCHLS_NOINLINE double compute_error(const MatrixX<T>& G, Index c,
                                                       bool is_equilibrated = false) const {
    const Real* scale = is_equilibrated ? M_.inverse_norms().data() : nullptr;
    const double norm = compute_norm(M_.column_norms(), scale);
    const double denominator = (is_equilibrated ? std::min(norm, A_.max_reference_norm()) : norm) * compute_x_norm(c);
    return compute_ratio(compute_column_norm(G, c, scale), std::hypot(denominator, compute_column_norm(C_, c, scale)));
  }

  static double compute_ratio(double norm, double denominator) {
    if (!is_finite(norm + denominator)) return std::numeric_limits<double>::infinity();
    return norm == 0 ? 0 : norm / denominator;
  }

  /// The maximum of that error under three scalings: none, rows of A of equal norm, and, if A has full rank, equations
  /// of unit norm.
  [[nodiscard]] double compute_max_error(const MatrixX<T>& G, Index c) const {
    const double denominator = std::sqrt(static_cast<double>(row_norms_.size())) * compute_x_norm(c, row_norms_.data());
    const double row_scaled_error =
        compute_ratio(compute_column_norm(G, c, inverse_scale_.data()),
                      std::hypot(denominator, compute_column_norm(C_, c, inverse_scale_.data())));
    return std::max({compute_error(G, c), row_scaled_error, has_full_rank_ ? compute_error(G, c, true) : 0});
  }

  [[nodiscard]] Solution<T> evaluate_errors(const MatrixX<T>& G) const {
    Solution<T> current;
    current.backward_errors.resize(G.cols());
    current.error = 0;
    for (Index c = 0; c < G.cols(); ++c) {
      current.backward_errors[c] = static_cast<Real>(compute_error(G, c));
      current.error = std::max(current.error, compute_max_error(G, c));
    }
    return current;
  }

  std::optional<Status> check_termination(double error, const IterationBudget<T>& budget) {
    if (!stall_.record_error(error) && error <= accepted_error<T>) return Status::Converged;
    if (const auto status = budget.monitor().verdict(error)) return status;
    return stall_.has_stalled() || budget.is_exhausted() ? std::optional(Status::Stalled) : std::nullopt;
  }

  Solution<T> make_solution(Status status, Solution<T> solution, const Monitor<T>& monitor) {
    set_status(solution, status, monitor, solution.error);
    if (solution.converged() && !has_full_rank_) check_inconsistent_part(solution);
    solution.X = std::move(X_);
    return solution;
  }

  /// Dependent equations are satisfied only after a projection. The component that it removed must be orthogonal to the
  /// range of Aᴴ, in unscaled coordinates.
  void check_inconsistent_part(Solution<T>& solution) const {
    const Index n = C_.rows();
    VectorX<Real> inverse_scale = A_.is_rescaled() ? inverse_scale_ : make_constant_vector<Real>(n, 1);
    divide_entries(inverse_scale, find_max_abs_part(inverse_scale));
    const MatrixX<T> full_residual = compute_residual();
    MatrixX<T> consistent_part = full_residual;
    M_.project_gradient_onto_row_space(consistent_part);
    MatrixX<T> inconsistent_part = full_residual - consistent_part;
    for (int repeat = 0; repeat < 2; ++repeat) scale_rows(view(inconsistent_part), inverse_scale.data(), {});
    const VectorX<Real> product_norms = residual_norms<T>(*A_, view(inconsistent_part));
    const double a_norm = compute_norm(A_.compute_error_scale(M_.column_norms()), inverse_scale.data());
    for (Index c = 0; c < C_.cols(); ++c) {
      const auto measure = [&](const MatrixX<T>& rows) { return compute_column_norm(rows, c, inverse_scale.data()); };
      if (measure(full_residual) == 0) continue;
      const double error = std::max(product_norms[c] / (a_norm * measure(full_residual)),
                                    measure(consistent_part) / std::hypot(a_norm * compute_x_norm(c), measure(C_)));
      solution.backward_errors[c] = std::max(solution.backward_errors[c], static_cast<Real>(error));
      if (error <= accepted_error<T>) continue;
      solution.status = Status::Stalled;
      solution.reason = format_message("The dependent rows of A have a backward error of {}, above the accepted {}.",
                                       error, accepted_error<T>);
    }
  }

  const WorkingMatrix<T>& A_;
  const VectorX<Real>& row_norms_;
  VectorX<Real> inverse_scale_;  ///< Multiplies the equations; empty for ones.
  const Preconditioner<T>& M_;
  bool has_full_rank_;
  MatrixX<T> C_;
  MatrixX<T> X_;
  StallDetector stall_{0.5, 1};
};

}  // namespace sketchls::detail
