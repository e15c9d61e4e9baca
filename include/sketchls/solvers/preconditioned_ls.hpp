#pragma once

#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/factor/orthonormaliser.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/solvers/randomized_preconditioner.hpp>

namespace sketchls {

/// The options of `preconditioned_ls`.
template <FloatingScalar T>
struct PreconditionedOptions {
  double ridge = 0;                   ///< Adds ridge·‖x‖² to the objective.
  bool intercept = false;             ///< Whether to fit a constant term, which is never penalised.
  VectorOption<RealOf<T>> weights{};  ///< The weights of the squared residuals, one for each row; empty for ones.
  /// Whether to form and solve the preconditioned normal equations (Coakley, Rokhlin and Tygert, 2011). That takes n
  /// products with AᴴA, whatever the quality of the sketch. A few refinement iterations follow, unless `max_iterations`
  /// is 0.
  bool direct = false;
  VectorX<T> guess{};             ///< The initial iterate; empty for the solution of the sketched problem.
  double tolerance = epsilon<T>;  ///< The backward error at which refinement stops.
  int max_iterations = 10000;     ///< The iteration limit, over all attempts.
  Callback<T> callback{};         ///< Called with each iterate; can stop the solver.
  SKETCHLS_OPTIONS(ridge, intercept, weights, direct, guess, tolerance, max_iterations, callback)
};

namespace detail {

/// Returns nothing if A is wide or zero, or too ill-conditioned for the preconditioned normal equations.
template <FloatingScalar T>
std::optional<Result<T>> solve_directly(Problem<T> problem, const ErasedSketch<T>& sketch,
                                        const PreconditionedOptions<T>& options) {
  constexpr int max_corrections = 100;
  Monitor<T> monitor = problem.make_monitor(options);
  if (problem.empty() || problem.data().shape().whole().rows < problem.cols()) return std::nullopt;
  PreconditionerSearch<T> search({.appended_rhs_count = 1}, sketch);
  const Factor<T>& factor = search.get_factor(problem.matrix(), problem.b());
  if (factor.rank <= 0 || factor.X.cols() != 1) return std::nullopt;
  auto C = compute_preconditioned_cholesky(problem.A(), *factor.M, factor.rank);
  if (!C) return std::nullopt;
  const Orthonormaliser<T> M(factor.M, std::move(*C));
  MatrixX<T> x = options.guess.size() > 0 ? problem.scale_solution(view(options.guess)) : factor.X;
  x += M.solve(M.solve_adjoint(gradient<T>(problem.A(), view(x), problem.b()).G));
  M.project_out_null_space(x);
  Solution<T> solution = Refinement<T>(problem.matrix(), problem.b(), problem.b_norms(), M,
                                       PreconditionerQuality::Unknown, IterationBudget<T>(monitor, max_corrections))
                             .run(std::move(x));
  if (solution.status == Status::Stalled || solution.status == Status::Diverged) return std::nullopt;
  solution.method = Method::DirectPreconditioned;
  solution.iterations = monitor.iterations();
  solution.rank = factor.rank;
  search.report_attempts(solution);
  return report_single_rhs(problem, solve_again_if_cancelling(problem.matrix(), problem.b(), problem.b_norms(), factor,
                                                              std::move(solution), search.workload(), monitor));
}

/// An empty `sketch` selects the default one.
template <FloatingScalar T>
Result<T> solve_preconditioned(const OperatorPtr<T>& matrix, View<const T> b, ErasedSketch<T> sketch,
                               const PreconditionedOptions<T>& options) {
  Problem<T> problem(matrix, b, extract_terms<T>(options));
  if (!sketch) {
    Shape tall_shape = problem.data().shape();
    if (tall_shape.rows < tall_shape.cols && tall_shape.team == nullptr)
      std::swap(tall_shape.rows, tall_shape.cols);  // its transpose is sketched
    require_dense_factor_fits(tall_shape);
    sketch = [n = tall_shape.cols, direct = options.direct](const Operator<T>& A, View<const T> B) {
      return direct ? apply_sketch(make_minimal_gaussian_sketch<T>(n), A, B) : apply_sketch(SJLT<T>(8 * (n + 2)), A, B);
    };
  }
  if (auto result = options.direct ? solve_directly(problem, sketch, options) : std::nullopt) return std::move(*result);
  LeastSquares<T> solver(std::move(problem), {.appended_rhs_count = 1}, sketch);
  return solver.solve({options.guess, options.tolerance, options.max_iterations, options.callback}).column(0);
}
SKETCHLS_COMPILED(solve_preconditioned);

}  // namespace detail

/// Minimises ‖Ax − b‖ to QR's accuracy, preconditioned by the triangular factor of SA (Rokhlin and Tygert, 2008).
///
/// With a sketch of d rows, each pass over A divides the error by about √(d/n). If S loses rank or convergence is too
/// slow, it falls back to the methods of `lstsq`, and sets `sketch_replaced` in the result.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param S A sketch with at least n rows; for a wide A, it is applied to the transpose.
/// \param options The ridge, intercept, weights and limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::preconditioned_ls(A, b, sketchls::SJLT<double>(8 * A.cols()));
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] Result<ScalarOf<Mat>> preconditioned_ls(const Mat& A, const Vec& b, const Sketch& S,
                                                      const PreconditionedOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_preconditioned<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b),
                                         detail::erase_sketch<T>(S), options);
}

/// `preconditioned_ls` with a default sketch: Gaussian with n + 4 rows if `direct`, and otherwise an SJLT of about 8n.
template <MatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] Result<ScalarOf<Mat>> preconditioned_ls(const Mat& A, const Vec& b,
                                                      const PreconditionedOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_preconditioned<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), {}, options);
}

}  // namespace sketchls
