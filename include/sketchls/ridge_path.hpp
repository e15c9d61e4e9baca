#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/lstsq.hpp>
#include <sketchls/solvers/ridge/family.hpp>

namespace sketchls {

/// Ridge regression for many ridges: minimises Σ wᵢ(bᵢ − c − aᵢᵀx)² + ridge·‖x‖² for each, as accurately as `lstsq`.
///
/// One singular value decomposition serves all the ridges. For m ≥ n it takes mn² + 9n³ flops, or about three times
/// that if A is ill-conditioned, and each ridge adds about 8mn; for a wide A, swap m and n. A sparse A with
/// more than 1000 rows and columns is solved for each ridge in turn, starting from the previous solution.
/// \param A A real matrix of any shape and rank: dense, sparse or matrix-free.
/// \param b A vector, or a matrix of right-hand sides.
/// \param options The ridges, the weights and the intercept.
/// \return A `RidgePath` of `RidgeResult`, or of `RidgeMatrixResult` for a matrix b, with the largest ridge first.
/// \throws std::invalid_argument if sizes disagree, an entry is not finite, or a ridge or a weight is negative.
/// \code
/// const auto path = ridge_path(A, b, {.ridges = {100, 1, 0.01}, .intercept = true});
/// for (const auto& fit : path.fits) std::cout << fit.ridge << ' ' << fit.x.norm() << '\n';
/// \endcode
template <RealMatrixLike Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto ridge_path(const Mat& A, const Rhs& b, const RidgeOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  auto path = detail::solve_ridge_path<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), options);
  if constexpr (VectorFor<Rhs, Mat>) {
    RidgePath<RidgeResult<T>> single{path.ridges, {}};
    for (const RidgeMatrixResult<T>& fit : path.fits) single.fits.push_back(fit.column(0));
    return single;
  } else {
    return path;
  }
}

}  // namespace sketchls
