#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/refinement.hpp>
#include <sketchls/least_squares/multiple_rhs.hpp>
#include <sketchls/precondition/cancellation.hpp>
#include <sketchls/precondition/search.hpp>

namespace sketchls::detail {

/// Minimises ‖AX − B‖ by refinement against A, with each of the preconditioners of `search` in turn until one
/// converges. The scaling of A must be final if there is a `guess`.
template <FloatingScalar T>
Solution<T> refine_with_fallback(PreconditionerSearch<T>& search, WorkingMatrix<T>& A, View<const T> B,
                                 const VectorX<RealOf<T>>& b_norms, MatrixX<T> guess, Monitor<T>& monitor) {
  return search.solve(A, B, monitor, [&](Factor<T>& factor, const IterationBudget<T>& budget) {
    if (guess.size() == 0 && MultipleRhsSolver<T>::is_applicable(*A, B, factor, monitor))
      return MultipleRhsSolver<T>(A, factor, B.cols).solve(B, b_norms, budget);
    MatrixX<T> X = factor.X.cols() == B.cols ? std::exchange(factor.X, {}) : make_zero_matrix<T>(A->cols(), B.cols);
    const bool is_warm_start = guess.size() > 0 && factor.rank >= 0;  // minimum norm requires a known null space
    if (is_warm_start) {
      X = std::exchange(guess, {});
      factor.M->project_out_null_space(X);
    }
    if (!is_in_safe_range(std::max(find_max_abs_part(X) * epsilon<T> * epsilon<T>, RealOf<T>{1}))) set_zero(view(X));
    return Refinement<T>(A, B, b_norms, *factor.M, factor.quality, budget, is_warm_start).run(std::move(X));
  });
}

/// Solves again if columns of large norm cancel in `solution`, the minimum-norm solution computed with `factor`.
template <FloatingScalar T>
Solution<T> solve_again_if_cancelling(const WorkingMatrix<T>& A, View<const T> B, const VectorX<RealOf<T>>& b_norms,
                                      const Factor<T>& factor, Solution<T> solution, const Workload& workload,
                                      Monitor<T>& monitor) {
  return CancellationCorrector<T>::correct_if_needed(
      A, b_norms, factor, std::move(solution), [&](WorkingMatrix<T>& regularized) {
        PreconditionerSearch<T> retry_search(workload);
        return refine_with_fallback<T>(retry_search, regularized, B, b_norms, {}, monitor);
      });
}

/// `refine_with_fallback`, followed by `solve_again_if_cancelling`.
template <FloatingScalar T>
Solution<T> solve_tall(PreconditionerSearch<T>& search, WorkingMatrix<T>& A, View<const T> B,
                       const VectorX<RealOf<T>>& b_norms, MatrixX<T> guess, Monitor<T>& monitor) {
  Solution<T> solution = refine_with_fallback(search, A, B, b_norms, std::move(guess), monitor);
  if (search.get_current_factor() == nullptr || !search.workload().needs_minimum_norm) return solution;
  return solve_again_if_cancelling(A, B, b_norms, *search.get_current_factor(), std::move(solution), search.workload(),
                                   monitor);
}

}  // namespace sketchls::detail
