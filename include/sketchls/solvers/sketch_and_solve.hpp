#pragma once

#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/precondition/cancellation.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/precondition/stiff_weights.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls {

/// The options of `sketch_and_solve`.
template <FloatingScalar T>
struct SketchAndSolveOptions {
  double ridge = 0;                   ///< Adds ridge·‖x‖² to the objective.
  bool intercept = false;             ///< Whether to fit a constant term, which is never penalised.
  VectorOption<RealOf<T>> weights{};  ///< The weights of the squared residuals, one for each row; empty for ones.
  SKETCHLS_OPTIONS(ridge, intercept, weights)
};

namespace detail {

template <FloatingScalar T>
Result<T> solve_sketched(const OperatorPtr<T>& matrix, View<const T> b, const ErasedSketch<T>& sketch,
                         const SketchAndSolveOptions<T>& options) {
  Problem<T> problem(matrix, b, extract_terms<T>(options));
  const auto solve = [&](PreconditionerSearch<T>& search, WorkingMatrix<T>& A) {
    Solution<T> solution{Summary{Status::Approximate, Method::SketchAndSolve, 0, 0}, make_zero_matrix<T>(A->cols(), 1)};
    solution.reason = "x minimises the residual of a sketched problem, and was not tested on A.";
    if (A->cols() == 0) return solution;
    Factor<T>& factor = search.get_factor(A, problem.b());
    if (factor.X.cols() == 1) solution.X = std::move(factor.X);
    if (factor.method != Method::SketchQR) solution.method = factor.method;
    solution.rank = factor.rank;
    search.report_attempts(solution);
    solution.residual_norms =
        problem.empty() ? problem.b_norms() : residual_norms<T>(*A, view(solution.X), problem.b());
    return solution;
  };
  PreconditionerSearch<T> search({.appended_rhs_count = 1}, sketch);
  Solution<T> solution = solve(search, problem.matrix());
  const auto solve_regularized = [&](WorkingMatrix<T>& regularized) {
    PreconditionerSearch<T> retry_search(search.workload(), sketch);
    return solve(retry_search, regularized);
  };
  if (const Factor<T>* factor = search.get_current_factor())
    solution = CancellationCorrector<T>::correct_if_needed(problem.matrix(), problem.b_norms(), *factor,
                                                           std::move(solution), solve_regularized);
  WeightedRankCheck<T>(problem, solution.rank).apply(solution);
  return problem.make_result(std::move(solution)).column(0);
}
SKETCHLS_COMPILED(solve_sketched);

}  // namespace detail

/// Minimises ‖S(Ax − b)‖ (Sarlós, 2006), at the cost of SA, its QR factorisation and two passes over A.
///
/// If S distorts norms in span(A, b) by at most ε, the residual is within (1 + ε)/(1 − ε) of the minimum. The status is
/// `Approximate`. A sketch that loses rank is replaced, and the result then has `sketch_replaced` set.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param S A sketch with several times n rows.
/// \param options The ridge, intercept and weights.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::sketch_and_solve(A, b, sketchls::SJLT<double>(20 * A.cols()));
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] Result<ScalarOf<Mat>> sketch_and_solve(const Mat& A, const Vec& b, const Sketch& S,
                                                     const SketchAndSolveOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_sketched<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b),
                                   detail::erase_sketch<T>(S), options);
}

}  // namespace sketchls
