#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/bounded/solver.hpp>
#include <sketchls/solvers/lasso/problem.hpp>
#include <sketchls/solvers/lasso/solver.hpp>
#include <sketchls/solvers/lstsq.hpp>

namespace sketchls::detail {

/// Fits a sequence of penalties with warm starts, in the user's units.
template <RealScalar T>
class LassoFitter {
 public:
  using Penalty = PenaltyWeights<DoubleFor<T>>;

  LassoFitter(OperatorPtr<T> A, View<const T> b, const LassoOptions<T>& options)
      : A_(std::move(A)),
        b_(b),
        options_(options),
        problem_(A_, b, options),
        solver_(problem_.data(), options.tolerance) {}

  LassoFitter(const LassoFitter&) = delete;
  LassoFitter& operator=(const LassoFitter&) = delete;
  ~LassoFitter() = default;

  [[nodiscard]] LassoProblem<T>& problem() { return problem_; }

  /// The gradient at the last fit, in working units.
  [[nodiscard]] const VectorX<double>& gradient() const { return solver_.point().g; }

  /// Multiplies λ and the ridge by `weight_fraction`. Calls the callback only if `use_callback`.
  LassoResult<T> fit(double lambda, double weight_fraction = 1, bool use_callback = true) {
    const Penalty penalty = problem_.make_penalty(problem_.data(), lambda, weight_fraction);
    RefinementOptions<T> limits{
        {}, options_.tolerance, options_.max_iterations, use_callback ? options_.callback : nullptr};
    Summary initial{Status::Converged, Method::CoordinateDescent};
    if (is_least_squares(lambda)) {
      initial = start_by_least_squares(penalty, weight_fraction * options_.ridge, limits);
      limits.max_iterations =
          initial.status == Status::Stopped ? 0 : std::max(0, limits.max_iterations - initial.iterations);
    } else if (solver_.point().x.size() == 0) {
      initialise_solver(penalty, lambda);
    }

    Monitor<T> monitor = problem_.prepared().make_monitor(limits);
    auto [status, gap, reason] = solver_.solve(penalty, monitor, is_least_squares(lambda) && initial.converged());
    stopped_ = initial.status == Status::Stopped || monitor.interruption() == Status::Stopped;

    Solution<T> solution{initial, solver_.point().x.template cast<T>(),
                         make_constant_vector<T>(1, static_cast<T>(std::sqrt(solver_.point().squared_residual)))};
    solution.status = stopped_ && status != Status::Converged ? Status::Stopped : status;
    solution.reason = solution.status == Status::Stopped ? "the callback returned false" : reason;
    if (monitor.iterations() > 0) solution.method = solver_.method();
    solution.iterations += monitor.iterations();
    Result<T> result = problem_.prepared().make_result(std::move(solution)).column(0);
    if (!result.converged()) result.reason = add_lambda(lambda, result.reason);
    if (result.status == Status::Diverged) gap = 1;  // x overflowed, and has become zero
    const double duality_gap = 0.5 * gap * problem_.data().squared_b / problem_.b_scale() / problem_.b_scale();
    return {std::move(result), lambda, duality_gap, gap};
  }

  /// Whether the callback asked to stop during the last fit, even if that fit converged.
  [[nodiscard]] bool is_stopped() const { return stopped_; }

 private:
  [[nodiscard]] bool is_least_squares(double lambda) const {
    if (options_.positive && A_->shape().team != nullptr) return false;  // nnls runs in one process
    if (options_.penalty_factors.size() > 0 && options_.penalty_factors.isZero(0)) return true;
    return lambda == 0 && (options_.ridge == 0 || !options_.standardise);
  }

  /// `lstsq` and `nnls` are accurate at any conditioning, and `lstsq` gives the minimum-norm solution.
  Summary start_by_least_squares(const Penalty& penalty, double ridge, const RefinementOptions<T>& limits) {
    const LstsqOptions<T> options{.ridge = ridge,
                                  .intercept = options_.intercept,
                                  .weights = options_.weights,
                                  .penalty_factors = options_.penalty_factors,
                                  .seed = options_.seed,
                                  .guess = options_.guess,
                                  .max_iterations = limits.max_iterations,
                                  .callback = limits.callback};
    const MatrixResult<T> fit = options_.positive ? solve_bounded_least_squares<T>(A_, b_, NonNegative(), options)
                                                  : solve_least_squares<T>(A_, b_, options);
    solver_.start_at(problem_.to_working_units(view(fit.x)), penalty);
    return static_cast<const Summary&>(fit);
  }

  void initialise_solver(const Penalty& penalty, double lambda) {
    const VectorX<double> guess = problem_.to_working_units(view(options_.guess));
    if (is_finite(lambda) && options_.max_iterations > 0 && SampledHessian<T>::should_sample(problem_.data())) {
      return solver_.start_with_sample(guess, penalty, options_.seed);
    }
    solver_.start_at(guess.size() > 0 ? guess : VectorX<double>::Zero(A_->cols()), penalty);
  }

  OperatorPtr<T> A_;
  View<const T> b_;
  const LassoOptions<T>& options_;
  LassoProblem<T> problem_;
  LassoSolver<T> solver_;
  bool stopped_ = false;
};

/// If A has a team, every process makes the same decisions and gets the same bits, and no message grows with the rows.
template <RealScalar T>
LassoResult<T> solve_lasso(OperatorPtr<T> A, View<const T> b, double lambda, const LassoOptions<T>& options) {
  check_lasso_arguments(*A, b, lambda, options);
  return LassoFitter<T>(std::move(A), b, options).fit(lambda);
}
SKETCHLS_COMPILED_REAL(solve_lasso);

}  // namespace sketchls::detail
