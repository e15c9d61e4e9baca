#pragma once

#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/small.hpp>
#include <sketchls/solvers/lstsq.hpp>

namespace sketchls {

/// Minimises ‖Ax − b‖ as accurately as a QR solve, for any shape and rank. If the minimiser is not unique, it returns
/// the one of minimum norm.
///
/// It builds the cheapest preconditioner that is adequate for A, and refines against A itself until the backward error
/// is at rounding level. For a tall dense A that takes from mn² flops in low precision down to one sketch, and from two
/// to some tens of passes over A. `attempts` in the result lists the methods tried.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse, or a `matrix_free` operator. It is not modified.
/// \param b A dense vector of m entries, or a matrix with a column for each right-hand side.
/// \param options The ridge, intercept, weights and limits.
/// \returns A `Result` for a vector b, and a `MatrixResult` for a matrix. Failing to converge is a status, not an
/// error.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::lstsq(A, b, {.ridge = 0.1, .intercept = true});
/// if (fit.converged()) std::cout << fit.x << '\n' << fit.predict(A_new) << '\n';
/// \endcode
template <MatrixLike Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto lstsq(const Mat& A, const Rhs& b, const LstsqOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  if constexpr (StoredMatrix<const Mat> && StoredMatrix<const Rhs> && VectorFor<Rhs, Mat>) {
    if (detail::has_only_regression_terms(options)) {
      if (auto result = detail::solve_small<T>(view(A), view(b), detail::extract_terms<T>(options)))
        return std::move(*result);
    }
  }
  const detail::SparseOptions sparse_options{.needs_rank = options.find_rank, .has_guess = options.guess.size() > 0};
  return detail::convert_result_for_rhs<Rhs>(detail::solve_least_squares<T>(
      detail::as_solver_operator(A, sparse_options), *detail::DenseArgument<T>(b), options));
}

}  // namespace sketchls
