#pragma once

#include <sketchls/bounded_lstsq.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/sparse_columns.hpp>
#include <sketchls/solvers/lasso/fitter.hpp>

namespace sketchls {

/// Minimises ½‖Ax − b‖² + lambda·‖x‖₁, or an elastic net, for a real A of any shape and rank.
///
/// Zeros in x are exact, and the duality gap comes from A itself. A tall dense problem takes a few passes over A and
/// the Gram matrix of the columns that end up nonzero.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`. It is not modified.
/// \param b A dense vector with an entry for each row of A.
/// \param lambda The penalty. The loss is a sum, so scikit-learn's `alpha` is lambda over the number of rows.
/// \param options The other terms of the objective, and the limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = lasso(A, b, lambda, {.intercept = true, .standardise = true});
/// if (fit.converged()) std::cout << fit.x << '\n';
/// \endcode
template <RealMatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] LassoResult<ScalarOf<Mat>> lasso(const Mat& A, const Vec& b, double lambda,
                                               const LassoOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_lasso<T>(detail::add_factories_for<Mat>(detail::as_column_operator(A)),
                                *detail::DenseArgument<T>(b), lambda, options);
}

}  // namespace sketchls
