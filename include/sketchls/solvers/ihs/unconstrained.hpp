#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <variant>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/descent.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/refinement.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/least_squares/tall.hpp>
#include <sketchls/solvers/ihs/options.hpp>
#include <sketchls/solvers/ihs/sketch_sequence.hpp>

namespace sketchls::detail {

/// The Iterative Hessian Sketch without a regularizer (Pilanci and Wainwright, 2016):
///
///   z = ((SA)ᴴSA)⁺·Aᴴ(b − Ax);   p ← z + βp;   x += αp,
///
/// with α and β from the step rule. The gradient is updated by a recurrence that accumulates rounding errors, so the
/// solution is checked against a recomputed gradient, and `Refinement` supplies any missing accuracy.
template <FloatingScalar T>
class UnconstrainedIhs {
 public:
  UnconstrainedIhs(const Problem<T>& problem, SketchSequence<T>& sketches, const IhsOptions<T>& options,
                   Monitor<T>& monitor)
      : problem_(problem),
        sketches_(sketches),
        options_(options),
        budget_(monitor),
        state_{&problem.A(), problem.b()} {}

  /// Starts from `guess`, or from the solution of the sketched problem if `guess` is empty.
  Solution<T> run(const VectorX<T>& guess) {
    Solution<T> result = iterate_and_refine(guess);
    return solve_again_if_cancelling(problem_.matrix(), problem_.b(), problem_.b_norms(), factor_, std::move(result),
                                     {.appended_rhs_count = 1}, budget_.monitor());
  }

 private:
  static constexpr int max_iterations_per_sketch = 300;  // a sketch of 2n rows needs about 110 conjugate steps

  Solution<T> iterate_and_refine(const VectorX<T>& guess) {
    factor_next_sketch(problem_.b());
    state_.x = guess.size() > 0 ? MatrixX<T>(guess) : factor_.X;
    factor_.M->project_out_null_space(state_.x);
    while (true) {
      if (const auto status = check_termination()) return make_solution(*status);
      const bool has_diverged = !iterate();
      if (const auto status = check_termination(); status || has_diverged)
        return make_solution(has_diverged ? Status::Diverged : *status);
      Solution<T> refined =
          Refinement<T>(problem_.matrix(), problem_.b(), problem_.b_norms(), *factor_.M, factor_.quality,
                        IterationBudget<T>(budget_.monitor(), max_iterations_per_sketch))
              .run(std::move(state_.x));
      refined.rank = factor_.rank;
      if ((refined.status != Status::Stalled && refined.status != Status::Diverged) || !sketches_.replace_sketch())
        return refined;
      factor_next_sketch(problem_.b());
      state_.x = refined.error < 1 ? std::move(refined.X) : factor_.X;
    }
  }

  /// One iteration. Returns the distortion ‖SAz‖²/‖Az‖², or nothing if there is no step to take.
  std::optional<double> step() {
    SearchDirection<T> line = state_.make_direction(factor_.M->solve(s_));  // z = R⁻¹R⁻ᴴg
    const double distortion = s_norm_ * s_norm_ / line.curvature;
    if (!(distortion > 0 && is_finite(distortion))) return std::nullopt;
    const StepRule rule = sketches_.is_distortion_acceptable(distortion) ? options_.step : StepRule::LineSearch;
    const double beta = sketches_.compute_momentum();
    if (previous_line_ && rule == StepRule::HeavyBall) line.add_momentum(static_cast<RealOf<T>>(beta), *previous_line_);
    if (previous_line_ && rule == StepRule::Conjugate)
      line.add_momentum(line.compute_conjugate_beta(*previous_line_), *previous_line_);
    const double alpha = rule == StepRule::Unit        ? 1
                         : rule == StepRule::HeavyBall ? std::pow(1 - beta, 2)
                                                       : state_.compute_optimal_step(line);
    state_.take_step(line, alpha);
    factor_.M->project_out_null_space(state_.x);
    previous_line_ = std::move(line);
    return distortion;
  }

  /// Iterates until the recurrence converges or stagnates. On divergence it restores the best x, and returns false
  /// unless the step rule has a line search.
  bool iterate() {
    constexpr double divergence_factor = 1e4;
    const double error_target = std::max(budget_.tolerance() * 0.95 - target_error<T> / 4, 0.7 * target_error<T>);
    const double drift_threshold = std::sqrt(epsilon<T>) * s_norm_;
    MatrixX<T> best_x = state_.x;
    double max_x_norm = compute_x_norm();
    StallDetector stall_detector(0.9, 8);
    stall_detector.restart(s_norm_);
    previous_line_.reset();
    for (sketch_iterations_ = 0; budget_.allows_step();) {
      const std::optional<double> distortion = step();
      if (!distortion) break;
      if (renew_sketch(*distortion)) stall_detector.restart();
      estimate_error();
      if (stall_detector.record_error(s_norm_)) best_x = state_.x;
      if (!(s_norm_ <= divergence_factor * stall_detector.reference_error())) {
        state_.x = std::move(best_x);
        return has_line_search(options_.step);  // a line search can only diverge through rounding errors
      }
      budget_.record_iteration(state_.x, error_.max_error());
      max_x_norm = std::max(max_x_norm, compute_x_norm());
      const bool has_stagnated = max_x_norm > 2 * compute_x_norm() && s_norm_ <= epsilon<T> * max_x_norm;
      // The iteration can stall because independent sketches of a singular A have different rounding errors.
      if (error_.max_error() <= error_target || has_stagnated ||
          (stall_detector.has_stalled() && stall_detector.reference_error() <= drift_threshold))
        break;
    }
    return true;
  }

  /// Draws the next sketch if `fresh_sketch` is set. Replaces a slow or distorting sketch, and then returns true.
  bool renew_sketch(double distortion) {
    const bool is_slow = ++sketch_iterations_ > (options_.step == StepRule::Conjugate ? max_iterations_per_sketch
                                                                                      : 10 * max_iterations_per_sketch);
    const bool is_replaced = (is_slow || !sketches_.is_distortion_acceptable(distortion)) && sketches_.replace_sketch();
    max_distortion_ = is_replaced ? 1 : std::max({max_distortion_, distortion, 1.0});
    if (is_replaced || (options_.fresh_sketch && !sketches_.is_exact())) factor_next_sketch({});
    if (is_replaced) {
      previous_line_.reset();
      sketch_iterations_ = 0;
    }
    return is_replaced;
  }

  /// Factors the next sketch that preserves the rank of A.
  void factor_next_sketch(View<const T> B) {
    const WorkingMatrix<T>& A = problem_.matrix();
    for (factor_ = {}; !factor_.M;) {
      const std::optional<MatrixX<T>> sketched = sketches_.draw_sketch(B);
      FactorizationResult<T> factorization =
          sketched ? factor_sketch<T>({A}, *sketched, {Method::Gram}, PreconditionerQuality::Unknown,
                                      {sketches_.column_norms()})
                   : factor_by_qr<T>({A}, *A, B, {sketches_.column_norms()});
      if (auto* factor = std::get_if<Factor<T>>(&factorization)) factor_ = std::move(*factor);
      if (!factor_.M) sketches_.replace_sketch();
    }
  }

  /// Recomputes the gradient from A, and returns the termination status, if any.
  std::optional<Status> check_termination() {
    state_.recompute_gradient();
    estimate_error();
    return budget_.monitor().verdict(error_.max_error());
  }

  /// The sketch's estimate of the projected residual is ignored until a step has measured its distortion.
  void estimate_error() {
    s_ = factor_.M->solve_adjoint(state_.g);
    s_norm_ = compute_norm(s_);
    const double projected =
        max_distortion_ > 0 ? s_norm_ * std::sqrt(max_distortion_) : std::numeric_limits<double>::infinity();
    const double residual = state_.squared_residual > 0 ? std::sqrt(state_.squared_residual) : s_norm_;
    error_ = BackwardError<T>(*factor_.M, problem_.matrix().max_reference_norm(), problem_.matrix().column_scale())
                 .compute_bound({view(state_.x), view(state_.g), projected, residual, problem_.b_norms()[0]});
  }

  [[nodiscard]] double compute_x_norm() const { return compute_norm(state_.x, sketches_.column_norms().data()); }

  Solution<T> make_solution(Status status) {
    const auto make_singleton = [](double value) {
      return make_constant_vector<RealOf<T>>(1, static_cast<RealOf<T>>(value));
    };
    Solution<T> result{Summary{.rank = factor_.rank}, std::move(state_.x),
                       make_singleton(std::sqrt(state_.squared_residual)), make_singleton(error_.unscaled)};
    set_status(result, status, budget_.monitor(), error_.max_error());
    return result;
  }

  const Problem<T>& problem_;
  SketchSequence<T>& sketches_;
  const IhsOptions<T>& options_;
  IterationBudget<T> budget_;
  Factor<T> factor_;
  DescentState<T> state_;
  std::optional<SearchDirection<T>> previous_line_;
  MatrixX<T> s_;  ///< R⁻ᴴg, where RᴴR = (SA)ᴴSA
  double s_norm_ = 0;
  double max_distortion_ = 0;  ///< The largest distortion so far
  int sketch_iterations_ = 0;  ///< Iterations since the sketch was replaced
  typename BackwardError<T>::Estimate error_;
};

}  // namespace sketchls::detail
