#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/lasso.hpp>
#include <sketchls/solvers/lasso/path.hpp>

namespace sketchls {

/// Solves `lasso` for a descending sequence of penalties. Each fit starts from the last, and they share their Gram
/// entries, so the whole path of a tall dense A costs little more than one Gram matrix.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`.
/// \param b A dense vector with an entry for each row of A.
/// \param options `lambdas` gives the penalties, or `path_length` and `path_ratio` give a grid of them.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto path = lasso_path(A, b, {.intercept = true});
/// for (const auto& fit : path.fits) std::cout << fit.lambda << ' ' << fit.residual_norm << '\n';
/// \endcode
template <RealMatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] LassoPath<ScalarOf<Mat>> lasso_path(const Mat& A, const Vec& b,
                                                  const LassoOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_lasso_path<T>(detail::add_factories_for<Mat>(detail::as_column_operator(A)),
                                     *detail::DenseArgument<T>(b), options);
}

}  // namespace sketchls
