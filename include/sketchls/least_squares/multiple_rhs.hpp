#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/refinement.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/precondition/factory.hpp>

namespace sketchls::detail {

/// Solves for hundreds of right-hand sides in cache-sized blocks, in parallel.
///
/// If there are at least as many as A has columns, it first forms Q = AM and the Cholesky factor C of QᴴQ. QC⁻¹ is then
/// orthonormal, so x = MC⁻¹C⁻ᴴQᴴb is backward stable as in a QR solve, at the cost of one product. Each block is
/// checked against A through a random linear combination of its columns.
template <FloatingScalar T>
class MultipleRhsSolver {
 public:
  using Real = RealOf<T>;

  /// A callback needs all the columns at once, and a distributed or matrix-free A must be used on the calling thread.
  static bool is_applicable(const Operator<T>& A, View<const T> B, const Factor<T>& factor, const Monitor<T>& monitor) {
    return B.cols > max_block_columns && factor.X.cols() == 0 && factor.M->is_spectral() && !monitor.has_callback() &&
           A.shape().has_rows() && A.shape().team == nullptr;
  }

  MultipleRhsSolver(const WorkingMatrix<T>& A, const Factor<T>& factor, Index rhs_count)
      : A_(A), M_(*factor.M), quality_(factor.quality) {
    if (!A->shape().is_dense() || rhs_count < A->cols()) return;
    MatrixX<T> A_adjoint = make_uninitialised_matrix<T>(A->cols(), A->rows());
    parallel_ranges(A->rows(), compute_grain_size(A->cols(), 64), [&](Index first, Index count) {
      A->read({first}, {}, view(A_adjoint).middle_cols(first, count).transposed());
      conjugate_in_place(view(A_adjoint).middle_cols(first, count));
    });
    Qh_ = M_.solve_adjoint(std::move(A_adjoint));
    C_ = DenseOperator<T>(view(Qh_).transposed()).gram().conjugate();
    if (!factor_cholesky(view(C_), std::sqrt(epsilon<T>))) Qh_.resize(0, 0);
  }

  [[nodiscard]] Solution<T> solve(View<const T> B, const VectorX<Real>& b_norms,
                                  const IterationBudget<T>& budget) const {
    Solution<T> combined{Summary{Status::Converged}, make_uninitialised_matrix<T>(A_->cols(), B.cols), b_norms, b_norms,
                         0};
    const Index block_size = ceil_div(B.cols, round_up(ceil_div(B.cols, max_block_columns), 2));
    std::vector<Solution<T>> block_solutions(ceil_div(B.cols, block_size));
    run_large_tasks(std::ssize(block_solutions), true, [&](Index block, int) {
      const Index first = block * block_size;
      const Index count = std::min(block_size, B.cols - first);
      Solution<T>& solution = block_solutions[block];
      solution = solve_block(B.middle_cols(first, count), copy_to_vector(&b_norms[first], count), budget.monitor());
      copy_block<T>(view(solution.X), view(combined.X).middle_cols(first, count));
      copy_block<Real>(view(solution.residual_norms), view(combined.residual_norms).middle_rows(first, count));
      copy_block<Real>(view(solution.backward_errors), view(combined.backward_errors).middle_rows(first, count));
      solution.X.resize(0, 0);
    });
    for (const Solution<T>& solution : block_solutions) {
      if (!solution.converged() && combined.status != Status::IterationLimit) {
        combined.status = solution.status;
        combined.reason = solution.reason;
      }
      combined.error = std::max(combined.error, solution.error);
      combined.iterations = std::max(combined.iterations, solution.iterations);
    }
    for (int iteration = 0; iteration < combined.iterations; ++iteration)
      budget.record_iteration(combined.X, combined.error);
    return combined;
  }

 private:
  static constexpr Index max_block_columns = 256;

  [[nodiscard]] Solution<T> solve_block(View<const T> B, const VectorX<Real>& b_norms,
                                        const Monitor<T>& monitor) const {
    if (Qh_.size() == 0)
      return refine(make_zero_matrix<T>(A_->cols(), B.cols), B, b_norms, monitor.tolerance(), monitor.remaining());
    MatrixX<T> Y = compute_product<T>(view(Qh_), B);
    solve_triangular<T>(view(C_), view(Y), true);
    VectorX<Real> norms = b_norms;
    const std::vector<Index> small_residual_columns = subtract_projections(Y, norms);
    solve_triangular<T>(view(C_), view(Y));
    MatrixX<T> X = apply_unscaled(M_, {}, std::move(Y));
    const Solution<T> check = check_random_combination(X, B, b_norms, monitor.tolerance());
    if (!check.converged()) return refine(std::move(X), B, b_norms, monitor.tolerance(), monitor.remaining());
    measure_residuals(X, B, small_residual_columns, norms);
    return {Summary{Status::Converged}, std::move(X), std::move(norms),
            make_constant_vector<Real>(B.cols, check.backward_errors[0]), check.error};
  }

  /// Computes the residual norms of the columns in `column_indices` only.
  void measure_residuals(const MatrixX<T>& X, View<const T> B, const std::vector<Index>& column_indices,
                         VectorX<Real>& norms) const {
    const Index count = std::ssize(column_indices);
    if (count == 0) return;
    MatrixX<T> selected_X(X.rows(), count);
    copy_block<T>(view(X), {}, {0, column_indices.data()}, view(selected_X));
    const auto add_squares = [&](Index first, View<T> Y, T* sums) {
      for (Index k = 0; k < count; ++k) {
        for (Index i = 0; i < Y.rows && B.row_stride != 1; ++i) Y(i, k) -= B(first + i, column_indices[k]);
        if (B.row_stride == 1) subtract_from(B.block(first, column_indices[k], Y.rows, 1), Y.col(k));
        sums[k] += squared_norm(Y.col(k));
      }
    };
    const VectorX<T> squares = A_->sweep({view(selected_X), false, count, add_squares}).sums;
    for (Index k = 0; k < count; ++k) norms[column_indices[k]] = std::sqrt(std::real(squares[k]));
  }

  /// Replaces each ‖b‖ in `norms` by ‖r‖ = √(‖b‖² − ‖y‖²). Returns the columns for which cancellation would lose more
  /// than a few digits; their entries are unchanged.
  static std::vector<Index> subtract_projections(const MatrixX<T>& Y, VectorX<Real>& norms) {
    const double min_fraction = std::same_as<Real, double> ? 1e-4 : 0.03;
    std::vector<Index> small_residual_columns;
    for (Index c = 0; c < Y.cols(); ++c) {
      const double residual_fraction = 1 - std::pow(compute_column_norm(Y, c) / norms[c], 2);
      if (residual_fraction > min_fraction) norms[c] *= static_cast<Real>(std::sqrt(residual_fraction));
      if (!(residual_fraction > min_fraction)) small_residual_columns.push_back(c);
    }
    return small_residual_columns;
  }

  /// The solution is linear in b, so one pass over A checks a random combination of the columns, scaled to similar
  /// norms.
  [[nodiscard]] Solution<T> check_random_combination(const MatrixX<T>& X, View<const T> B, const VectorX<Real>& b_norms,
                                                     double tolerance) const {
    MatrixX<T> coefficients = make_random_matrix<T>(B.cols, 1);
    for (Index c = 0; c < B.cols; ++c) {
      const double magnitude = std::hypot(b_norms[c], compute_column_norm(X, c, M_.column_norms().data()));
      coefficients(c, 0) =
          static_cast<Real>(std::copysign(1, std::real(coefficients(c, 0))) * compute_scale_factor(magnitude));
    }
    const MatrixX<T> b = multiply<T>(DenseOperator<T>(B), view(coefficients));
    return refine(multiply<T>(DenseOperator<T>(view(X)), view(coefficients)), view(b),
                  make_constant_vector<Real>(1, static_cast<Real>(compute_column_norm(b))),
                  std::max(tolerance, accepted_error<T>), 0);
  }

  [[nodiscard]] Solution<T> refine(MatrixX<T> X, View<const T> B, const VectorX<Real>& b_norms, double tolerance,
                                   int max_iterations) const {
    constexpr int max_refinement_iterations = 300;
    Monitor<T> monitor(RefinementOptions<T>{{}, tolerance, max_iterations}, 0);
    Solution<T> solution = Refinement<T>(A_, B, b_norms, M_, quality_,
                                         IterationBudget<T>(monitor, max_refinement_iterations), Qh_.size() > 0)
                               .run(std::move(X));
    solution.iterations = monitor.iterations();
    return solution;
  }

  const WorkingMatrix<T>& A_;
  const Preconditioner<T>& M_;
  PreconditionerQuality quality_;
  MatrixX<T> Qh_;  ///< Qᴴ, or empty
  MatrixX<T> C_;
};

}  // namespace sketchls::detail
