#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/lasso_path.hpp>
#include <sketchls/solvers/lasso/cross_validation.hpp>

namespace sketchls {

/// Solves `lasso` at the penalty that predicts held-out rows best, by k-fold cross-validation along a path.
///
/// Unless `lambdas` or `path_ratio` is given, the path continues until no smaller penalty can lower the error.
/// Each fold is centred and standardised on its own training rows, and its penalties shrink with their weight. A is
/// not copied. For a tall A the folds together cost about as much as one path.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`.
/// \param b A dense vector with an entry for each row of A.
/// \param options Those of `lasso_path`, with `folds` or `fold_of_row`.
/// \throws std::invalid_argument as `lasso_path` does, and if fewer than two folds hold rows of positive weight.
///
/// \code
/// auto cv = lasso_cv(A, b, {.intercept = true, .standardise = true, .folds = 10});
/// std::cout << cv.lambda << '\n' << cv.x << '\n';
/// \endcode
template <RealMatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] LassoCvResult<ScalarOf<Mat>> lasso_cv(const Mat& A, const Vec& b,
                                                    const LassoOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_lasso_cv<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), options);
}

}  // namespace sketchls
