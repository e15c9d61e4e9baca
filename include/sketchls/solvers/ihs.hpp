#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/precondition/stiff_weights.hpp>
#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/regularizers/elastic_net.hpp>
#include <sketchls/regularizers/l1_ball.hpp>
#include <sketchls/regularizers/l1_penalty.hpp>
#include <sketchls/regularizers/simplex.hpp>
#include <sketchls/solvers/ihs/options.hpp>
#include <sketchls/solvers/ihs/regularized.hpp>
#include <sketchls/solvers/ihs/unconstrained.hpp>

namespace sketchls {
namespace detail {

/// The state shared by both overloads of `ihs`: the validated options, the sketches and the initial iterate.
template <FloatingScalar T>
struct IhsRun {
  /// The tolerance is raised to at least `min_tolerance`.
  IhsRun(const OperatorPtr<T>& A, View<const T> b, const UserSketch<T>& S, const IhsOptions<T>& options,
         double min_tolerance)
      : problem({A}, b, extract_terms<T>(options)),
        monitor(problem.make_monitor(check_options(*A, S, options), min_tolerance)),
        sketches(problem, S, options.step),
        guess(problem.scale_solution(view(options.guess)).reshaped()) {
    // Discard a guess with ε‖x‖ ≥ ‖b‖ for unit columns: the rounding error of Ax would exceed b.
    if (!(compute_norm(guess, sketches.column_norms().data()) * epsilon<T> < problem.b_norms()[0])) guess.setZero();
  }

  static const IhsOptions<T>& check_options(const Operator<T>& A, const UserSketch<T>& S,
                                            const IhsOptions<T>& options) {
    require_range(options.step <= StepRule::Conjugate, "step", "one of the step rules", static_cast<int>(options.step));
    require(!options.fresh_sketch || S.can_reseed, "fresh_sketch needs a sketch with seed() and reseeded(seed)");
    if (options.step == StepRule::HeavyBall && S.rows <= A.cols()) {
      reject(format_message("the heavy-ball step needs a sketch with more rows than A has columns ({}), but it has {}",
                            A.cols(), S.rows));
    }
    const Index row_count = A.shape().whole().rows;
    if (A.cols() > std::max(dense_factor_limit, std::min(S.rows, row_count))) {
      reject(
          format_message("beyond {} columns, ihs needs A and the sketch to have at least as many rows as columns, but "
                         "A is {} x {} and the sketch has {} rows; lstsq and lasso have no such limit",
                         dense_factor_limit, row_count, A.cols(), S.rows));
    }
    return options;
  }

  [[nodiscard]] IhsResult<T> make_result(Result<T> solution) const {
    IhsResult<T> result{std::move(solution)};
    result.method = Method::IterativeHessianSketch;
    result.iterations = monitor.iterations();
    result.sketch_replaced = sketches.is_replaced();
    if (sketches.is_replaced())
      result.attempts.push_back({Method::SketchQR, "The given sketch lost rank, or distorted A too much."});
    result.attempts.push_back({sketches.is_exact() ? Method::TallQR : Method::SketchQR, {}, monitor.iterations()});
    return result;
  }

  Problem<T> problem;
  Monitor<T> monitor;
  SketchSequence<T> sketches;
  VectorX<T> guess;
};

template <FloatingScalar T>
IhsResult<T> solve_ihs(const OperatorPtr<T>& A, View<const T> b, const UserSketch<T>& S, const IhsOptions<T>& options) {
  IhsRun<T> run(A, b, S, options, target_error<T>);
  Solution<T> solution{Summary{.status = Status::Converged, .rank = 0}, MatrixX<T>(0, 1)};
  if (A->cols() > 0) solution = UnconstrainedIhs<T>(run.problem, run.sketches, options, run.monitor).run(run.guess);
  return run.make_result(report_single_rhs(run.problem, std::move(solution)));
}
SKETCHLS_COMPILED(solve_ihs);

template <RealScalar T>
IhsResult<T> solve_regularized_ihs(const OperatorPtr<T>& A, View<const T> b, const UserSketch<T>& S,
                                   ProximalTerm<DoubleFor<T>>&& h, const IhsOptions<T>& options) {
  if (A->cols() == 0) return solve_ihs(A, b, S, options);
  IhsRun<T> run(A, b, S, options, 0);
  const Problem<T>& problem = run.problem;
  h.set_scaling(problem.get_column_scales().template cast<double>(), problem.get_rhs_scale());
  RegularizedIhs<T> iteration(problem, run.sketches, h, options, run.monitor);
  const Solution<T> solution = iteration.run(run.guess);
  IhsResult<T> result = run.make_result(problem.make_result(solution).column(0));
  result.duality_gap = iteration.gap() / problem.get_rhs_scale() / problem.get_rhs_scale();
  if (result.status == Status::Diverged &&
      solution.status != Status::Diverged) {  // x overflowed, and was replaced by zero
    const VectorX<T> nearest =
        h.find_minimiser_nearest_zero().value_or(VectorX<double>::Zero(problem.cols())).template cast<T>();
    result = run.make_result(
        problem.make_result({Summary{.status = Status::Diverged, .reason = result.reason}, nearest}).column(0));
    result.duality_gap = is_nan(iteration.gap()) ? iteration.gap() : unbounded;
  }
  return result;
}
SKETCHLS_COMPILED_REAL(solve_regularized_ihs);

}  // namespace detail

/// Minimises ‖Ax − b‖ by the Iterative Hessian Sketch (Pilanci and Wainwright, 2016), which is Newton's method with the
/// exact gradient and the Hessian of SA. If the minimiser is not unique, it returns the one of minimum norm.
///
/// It factors SA once, and makes one pass over A in each iteration. By default it converges for any sketch, and a
/// random one of d rows divides the error by about √(d/n) in each.
///
/// \param A An m×n dense, sparse or matrix-free matrix.
/// \param b A dense vector of m entries.
/// \param S The sketch. It is replaced if it loses rank or distorts A too much.
/// \param options The step rule, ridge, intercept, weights and limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = ihs(A, b, SJLT<double>(10 * A.cols()));
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] IhsResult<ScalarOf<Mat>> ihs(const Mat& A, const Vec& b, const Sketch& S,
                                           const IhsOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_ihs<T>(as_operator(A), *detail::DenseArgument<T>(b), detail::make_user_sketch<T>(S), options);
}

/// Minimises ½‖Ax − b‖² + h(x) for a convex penalty or constraint h, by the Iterative Hessian Sketch.
///
/// Each iteration makes one pass over A, and solves a problem in n unknowns:
/// x ← argmin over y of ½‖SA(y − x)‖² − ⟨Aᵀ(b − Ax), y − x⟩ + h(y). `lasso` and `bounded_lstsq` need no sketch, and
/// are faster on the problems that they cover.
///
/// \param A An m×n dense, sparse or matrix-free matrix of `float` or `double`.
/// \param b A dense vector of m entries.
/// \param S The sketch. It is replaced if it loses rank or distorts A too much.
/// \param h Any `Regularizer`, such as `L1Ball` or `Simplex`.
/// \param options The step rule, ridge, intercept, weights and limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, no x is feasible, or an option is
/// out of range.
///
/// \code
/// auto fit = ihs(A, b, SJLT<double>(10 * A.cols()), Simplex{});
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch, Regularizer R>
  requires RealScalar<ScalarOf<Mat>>
[[nodiscard]] IhsResult<ScalarOf<Mat>> ihs(const Mat& A, const Vec& b, const Sketch& S, const R& h,
                                           const IhsOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_regularized_ihs<T>(as_operator(A), *detail::DenseArgument<T>(b), detail::make_user_sketch<T>(S),
                                          {h, A.cols()}, options);
}

}  // namespace sketchls
