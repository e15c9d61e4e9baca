#pragma once

#include <limits>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/orthonormaliser.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/sketches/gaussian.hpp>

namespace sketchls {
namespace detail {

/// The Gaussian sketch of n + 4 rows of Coakley, Rokhlin and Tygert.
template <FloatingScalar T>
GaussianSketch<T> make_minimal_gaussian_sketch(Index n, Seed seed = default_seed) {
  return GaussianSketch<T>(n + 4, seed);
}

}  // namespace detail

/// An n×rank matrix M that makes AM well conditioned: the inverse of the triangular factor of SA, pivoted and truncated
/// if A is rank deficient. A sketch that loses rank is replaced. It keeps no reference to A or S.
///
/// \code
/// RandomizedPreconditioner M(A, SJLT<double>(4 * A.cols()));
/// Eigen::MatrixXd AM = A * M.apply(Eigen::MatrixXd::Identity(M.rank(), M.rank()));  // condition number near 3
/// \endcode
template <FloatingScalar T>
class RandomizedPreconditioner {
 public:
  /// From a Gaussian sketch of n + 4 rows. The condition number of AM is then rarely above 10(n + 4).
  template <MatrixLike Mat>
  explicit RandomizedPreconditioner(const Mat& A)
      : RandomizedPreconditioner(A, detail::make_minimal_gaussian_sketch<T>(A.cols())) {}

  /// From the caller's sketch, at the cost of SA and its QR factorisation.
  /// \throws std::invalid_argument if A is empty or not finite, or has over 6000 columns and is not dense and tall.
  template <MatrixLike Mat, SketchFor<Mat> Sketch>
  RandomizedPreconditioner(const Mat& A, const Sketch& S) {
    detail::WorkingMatrix<T> working_matrix(detail::as_solver_operator(A));
    build(working_matrix, {}, detail::erase_sketch<T>(S));
  }

  /// The number of columns of M.
  [[nodiscard]] Index rank() const { return summary_.rank; }

  /// Whether the sketch lost rank, so that M comes from one of the methods of `lstsq`.
  [[nodiscard]] bool sketch_replaced() const { return summary_.sketch_replaced; }

  /// M·Y. If y solves the least-squares problem of AM, then My is the minimum-norm solution for A.
  [[nodiscard]] MatrixX<T> apply(MatrixX<T> Y) const {
    detail::require_size("Y", Y.rows(), "rows", rank(), "the rank of the preconditioner");
    return detail::apply_unscaled(*M_, column_scale_, std::move(Y));
  }

  /// Mᴴ·G.
  [[nodiscard]] MatrixX<T> apply_adjoint(MatrixX<T> G) const {
    detail::require_size("G", G.rows(), "rows", M_->cols(), "one for each column of A");
    return detail::apply_adjoint_unscaled(*M_, column_scale_, std::move(G));
  }

  /// The condition number of AM, usually within a few percent, at the cost of `rank()` products with AᴴA.
  /// Infinite where (AM)ᴴAM is singular to working precision. A need not be the matrix that M was built from.
  template <MatrixLike Mat>
  [[nodiscard]] double condition_estimate(const Mat& A) const {
    detail::require_size("A", A.cols(), "columns", M_->cols(), "as many as the preconditioner was built for");
    const OperatorPtr<T> data = as_operator(A);
    detail::compute_checked_magnitudes(*data);
    if (rank() == 0) return 1;
    const auto C = detail::compute_preconditioned_cholesky(
        *(column_scale_.size() > 0 ? scale_columns(data, column_scale_) : data), *M_, rank());
    return C ? detail::estimate_triangular_condition(*C) : std::numeric_limits<double>::infinity();
  }

 private:
  template <FloatingScalar U>
  friend struct SketchedPreconditioner;

  RandomizedPreconditioner() = default;

  /// Returns the solution of the sketched problem for each column of B, in the working scaling.
  MatrixX<T> build(detail::WorkingMatrix<T>& A, View<const T> B, detail::ErasedSketch<T> sketch) {
    detail::require(A->shape().whole().rows > 0 && A->cols() > 0, "A must not be empty");
    detail::require_dense_factor_fits(A->shape());
    detail::PreconditionerSearch<T> search({.appended_rhs_count = B.cols}, std::move(sketch));
    const detail::Factor<T>& factor = search.get_factor(A, B);
    search.report_attempts(summary_);
    M_ = factor.M;
    column_scale_ = A.column_scale();
    summary_.rank = M_->solve_adjoint(MatrixX<T>::Zero(A->cols(), 1)).rows();
    return factor.X.cols() == B.cols ? factor.X : detail::make_zero_matrix<T>(A->cols(), B.cols);
  }

  std::shared_ptr<const detail::Preconditioner<T>> M_;
  VectorX<RealOf<T>> column_scale_;
  Summary summary_;
};

/// The scalar type is that of A.
template <MatrixLike Mat>
RandomizedPreconditioner(const Mat&) -> RandomizedPreconditioner<ScalarOf<Mat>>;

/// The scalar type is that of A.
template <MatrixLike Mat, SketchFor<Mat> Sketch>
RandomizedPreconditioner(const Mat&, const Sketch&) -> RandomizedPreconditioner<ScalarOf<Mat>>;

/// A preconditioner, and the solution of the sketched problem, from which an iteration can start.
template <FloatingScalar T>
struct SketchedPreconditioner {
  RandomizedPreconditioner<T> M;  ///< Makes AM well conditioned.
  VectorX<T> x;                   ///< The minimum-norm minimiser of ‖S(Ax − b)‖.

  /// \cond
  SketchedPreconditioner(detail::Problem<T> problem, detail::ErasedSketch<T> sketch) {
    const MatrixX<T> sketched_solution = M.build(problem.matrix(), problem.b(), std::move(sketch));
    x = problem.unscale_solution(view(sketched_solution));
  }
  /// \endcond
};

/// Builds a verified preconditioner and an initial iterate from any sketch, for use in a custom solver. It costs S·[A
/// b], its QR factorisation and a pass over A. A sketch that loses rank is replaced by one of the methods of `lstsq`.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param S A sketch with at least n rows.
/// \throws std::invalid_argument if the sizes do not match, A is empty, or an entry is not finite.
///
/// \code
/// auto [M, x] = sketchls::sketched_preconditioner(A, b, sketchls::SJLT<double>(8 * A.cols()));
/// x += M.apply(M.apply_adjoint(A.adjoint() * (b - A * x)));  // one step of the Iterative Hessian Sketch
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] SketchedPreconditioner<ScalarOf<Mat>> sketched_preconditioner(const Mat& A, const Vec& b,
                                                                            const Sketch& S) {
  using T = ScalarOf<Mat>;
  return {{detail::as_solver_operator(A), *detail::DenseArgument<T>(b), {}}, detail::erase_sketch<T>(S)};
}

}  // namespace sketchls
