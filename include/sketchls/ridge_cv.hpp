#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/ridge_path.hpp>
#include <sketchls/solvers/ridge/cross_validation.hpp>

namespace sketchls {

/// Ridge regression with the ridge that predicts held-out rows best. Each right-hand side gets its own.
///
/// Unless the options give folds, every row is left out in turn. Those errors are exact, and all come from the
/// decomposition of `ridge_path` and 2mn² more flops. A sparse A with more than 4000 rows and columns gets 5 random
/// folds instead, and the result's `leave_one_out` is then false. Each fold costs a path, with the same ridges, and is
/// centred on its own training rows.
/// \param A A real matrix of any shape and rank: dense, sparse or matrix-free.
/// \param b A vector, or a matrix of right-hand sides.
/// \param options The ridges, the weights, the intercept and any folds.
/// \return A `RidgeCvResult`, or a `RidgeCvMatrixResult` for a matrix b.
/// \throws std::invalid_argument as `ridge_path` does, or if fewer than two rows or folds have any weight.
/// \code
/// const auto cv = ridge_cv(A, b, {.intercept = true});
/// std::cout << cv.ridge << " has RMS error " << std::sqrt(cv.mean_error[cv.best]) << '\n';
/// \endcode
template <RealMatrixLike Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto ridge_cv(const Mat& A, const Rhs& b, const RidgeOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  auto result = detail::solve_ridge_cv<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), options);
  if constexpr (VectorFor<Rhs, Mat>) {
    return result.column(0);
  } else {
    return result;
  }
}

}  // namespace sketchls
