#pragma once

#include <memory>

#include <sketchls/core/concepts.hpp>
#include <sketchls/lstsq.hpp>
#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/solvers/bounded/double_precision.hpp>

namespace sketchls {

/// Minimises ‖Ax − b‖ subject to lower ≤ x ≤ upper, for a real A of any shape, rank and conditioning.
///
/// The free coefficients are as accurate as a QR solve on their columns would make them, and the others equal their
/// bounds exactly. `backward_error` is measured on A itself, and covers both kinds. Of several minimisers it returns
/// any one, and `rank` is −1.
///
/// A well-conditioned dense A takes one Gram matrix in reduced precision, shared by all right-hand sides, and a few
/// passes. A large sparse A takes projected gradient steps and a few calls of `lstsq`, or some tens for a difficult
/// problem.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`.
/// \param b A vector, or a matrix with one right-hand side in each column.
/// \param bounds The same for every right-hand side. They do not apply to the intercept.
/// \param options Those of `lstsq`, except `standard_errors`. A guess need not be feasible.
/// \returns A `Result` for a vector b, and a `MatrixResult` for a matrix.
/// \throws std::invalid_argument if the sizes disagree, an entry is not finite, no x is feasible, or an option is out
/// of range.
///
/// \code
/// auto fit = bounded_lstsq(A, b, Bounds(0, 1), {.intercept = true});
/// if (fit.converged()) std::cout << fit.x << '\n';
/// \endcode
template <RealMatrixLike Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto bounded_lstsq(const Mat& A, const Rhs& b, const Bounds& bounds,
                                 const LstsqOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::convert_result_for_rhs<Rhs>(
      detail::solve_bounded<T>(detail::as_solver_operator(A, {.cache = std::make_shared<detail::AnalysisCache>()}),
                               *detail::DenseArgument<T>(b), bounds, options));
}

/// Minimises ‖Ax − b‖ subject to x ≥ 0. It is `bounded_lstsq` with `NonNegative()`, and has the same cost.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`.
/// \param b A vector, or a matrix with one right-hand side in each column.
/// \param options Those of `lstsq`, except `standard_errors`.
/// \returns A `Result` for a vector b, and a `MatrixResult` for a matrix.
/// \throws std::invalid_argument if the sizes disagree, an entry is not finite, or an option is out of range.
///
/// \code
/// Eigen::MatrixXd abundances = nnls(spectra, pixels).x;
/// \endcode
template <RealMatrixLike Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto nnls(const Mat& A, const Rhs& b, const LstsqOptions<ScalarOf<Mat>>& options = {}) {
  return bounded_lstsq(A, b, NonNegative(), options);
}

}  // namespace sketchls
