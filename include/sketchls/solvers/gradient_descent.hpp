#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>
#include <sketchls/solvers/gradient/run.hpp>

namespace sketchls {

/// The options of `gradient_descent`. With neither `step` nor `trial_steps`, each step comes from an exact line search.
template <FloatingScalar T>
struct GradientDescentOptions {
  double ridge = 0;                   ///< Adds ridge·‖x‖² to the objective.
  bool intercept = false;             ///< Whether to fit a constant term, which is never penalised.
  VectorOption<RealOf<T>> weights{};  ///< The weights of the squared residuals, one for each row; empty for ones.
  double step = 0;                    ///< A constant step length. It must be below 2(1 + momentum)/‖A‖₂².
  List<double> trial_steps{};  ///< Candidate step lengths; each iteration takes the one that lowers the objective most.
  /// The fraction of the previous direction added to the next, in [0, 1); 0 is steepest descent. If empty, it is 0 with
  /// given steps, and optimal with the line search, which makes the directions conjugate.
  std::optional<double> momentum{};
  bool relative = true;  ///< Whether the tolerance is on ‖Aᴴ(b − Ax)‖/‖Aᴴb‖ or on ‖Aᴴ(b − Ax)‖.
  VectorX<T> guess{};    ///< The initial iterate; empty for zero, or for the sketched solution if there is a sketch.
  /// The gradient norm at which it stops: 1e-10, or 1e-5 in `float`.
  double tolerance = detail::gradient_tolerance<T>;
  int max_iterations = 10000;  ///< The iteration limit.
  Callback<T> callback{};      ///< Called with each iterate; can stop the solver.
  SKETCHLS_OPTIONS(ridge, intercept, weights, step, trial_steps, momentum, relative, guess, tolerance, max_iterations,
                   callback)
};

namespace detail {

/// The heavy-ball method (Polyak, 1964): y ← Mᴴg + βy, x += αMy. α is the best of `steps`, or comes from an exact line
/// search if `steps` is empty.
template <FloatingScalar T>
Status run_heavy_ball(GradientRun<T>& run, const std::vector<double>& steps, double beta) {
  DescentState<T>& state = run.state();
  for (MatrixX<T> y;;) {
    MatrixX<T> s = run.M().solve_adjoint(state.g);
    if (!state.is_recomputed) s += static_cast<RealOf<T>>(beta) * y;
    y = std::move(s);
    const SearchDirection<T> line = state.make_direction(run.apply_preconditioner(y));
    double alpha = state.compute_optimal_step(line);
    if (!steps.empty()) {
      alpha = std::ranges::max(steps, {}, [&](double trial) { return state.compute_objective_decrease(line, trial); });
      // A Rayleigh quotient this large proves that the step exceeds the stability limit.
      if (!(alpha * line.curvature <= 2 * (1 + beta) * std::pow(compute_norm(y), 2))) return Status::Diverged;
    }
    if (!is_finite(static_cast<RealOf<T>>(alpha))) return Status::Stalled;
    state.take_step(line, alpha);
    if (const auto status = run.record_iteration()) return *status;
  }
}

/// Passes each iterate of conjugate gradients to `run`. It stops when `run` terminates or recomputes the gradient.
template <FloatingScalar T>
struct GradientCriterion {
  GradientRun<T>& run;
  MatrixX<T> initial_x = run.state().x;
  std::optional<Status> status = Status::Stalled;  ///< Empty if the iteration should restart.

  bool should_stop(const ConjugateGradient<T>& cg) {
    if (cg.step_count() == 0) return false;
    DescentState<T>& state = run.state();
    state.x = cg.solution();
    run.M().project_out_null_space(state.x);
    state.x += initial_x;
    state.g = cg.residual();
    state.is_recomputed = false;
    const std::optional<Status> termination = run.record_iteration();
    // The initial gradient's rounding errors persist in the recurrence, and would cause large steps in the null space.
    if (!termination && !state.is_recomputed && !run.is_preconditioned() && cg.reduction(0) < std::sqrt(epsilon<T>))
      state.recompute_gradient();
    if (!termination && !state.is_recomputed) return false;
    status = termination;
    return true;
  }
};

/// Conjugate gradients, restarted whenever the gradient has been recomputed from A.
template <FloatingScalar T>
Status run_conjugate_gradients(GradientRun<T>& run) {
  while (true) {
    GradientCriterion<T> criterion{run};
    ConjugateGradient<T>(run.A(), run.M(), run.state().g).run(criterion);
    if (criterion.status) return *criterion.status;
  }
}

template <FloatingScalar T>
Result<T> solve_gradient_descent(const OperatorPtr<T>& A, View<const T> b, const ErasedSketch<T>& sketch,
                                 const GradientDescentOptions<T>& options) {
  require_range(options.step >= 0 && is_finite(options.step), "step", "finite and non-negative", options.step);
  require(options.step == 0 || options.trial_steps.empty(), "step and trial_steps cannot both be given");
  for (const double step : options.trial_steps)
    require_range(step > 0 && is_finite(step), "each of trial_steps", "finite and positive", step);
  const double momentum = options.momentum.value_or(0);
  require_range(momentum >= 0 && momentum < 1, "momentum", "at least 0 and less than 1", momentum);

  GradientRun<T> run(A, b, sketch, options, Method::GradientDescent);
  if (const auto status = run.check_termination()) return run.make_result(*status);
  std::vector<double> steps = options.trial_steps;
  if (options.step > 0) steps.push_back(options.step);
  const double max_column_norm = sketch ? 1 : run.M().column_norms()[0];  // without a sketch, M = I/max_column_norm
  for (double& step : steps) step = run.to_working_step(step) * max_column_norm * max_column_norm;
  return run.make_result(steps.empty() && !options.momentum ? run_conjugate_gradients(run)
                                                            : run_heavy_ball(run, steps, momentum));
}
SKETCHLS_COMPILED(solve_gradient_descent);

}  // namespace detail

/// Minimises ‖Ax − b‖ by steps along the gradient, at one pass over A each. From zero it converges to the minimum-norm
/// solution.
///
/// With κ the condition number of A, a step shrinks ‖A(x − x*)‖ by (κ² − 1)/(κ² + 1) without momentum, and by about
/// (κ − 1)/(κ + 1) with the default.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param options The ridge, intercept, weights, step rule and limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::gradient_descent(A, b, {.tolerance = 1e-6});
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] Result<ScalarOf<Mat>> gradient_descent(const Mat& A, const Vec& b,
                                                     const GradientDescentOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_gradient_descent<T>(as_operator(A), *detail::DenseArgument<T>(b), {}, options);
}

/// Gradient descent on AR⁻¹, with R the triangular factor of SA, starting from the sketched solution. κ and any given
/// step lengths then refer to AR⁻¹.
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] Result<ScalarOf<Mat>> gradient_descent(const Mat& A, const Vec& b, const Sketch& S,
                                                     const GradientDescentOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_gradient_descent<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b),
                                           detail::erase_sketch<T>(S), options);
}

}  // namespace sketchls
