#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/solvers/glm/line_search.hpp>
#include <sketchls/solvers/glm/newton_system.hpp>
#include <sketchls/solvers/glm/separation.hpp>

namespace sketchls::detail {

/// The damped Newton method with an exact gradient and an approximate Hessian (Pilanci and Wainwright, 2017).
///
/// It has converged once the Newton decrement λ is small and a finite minimiser exists. Subtracting hᵢ times the step
/// of its predictor from each score sᵢ gives a point that is feasible for the dual problem. That step is at most λ/√hᵢ,
/// so if |sᵢ| > λ√hᵢ for each response at a boundary, the point is interior and the minimiser is finite. Otherwise, and
/// while convergence is slow, it looks for separated observations, and continues without them.
template <RealScalar T>
class NewtonSolver {
 public:
  using Vector = VectorX<DoubleFor<T>>;

  /// `start` is the point that `objective` evaluated last. `sketch` may be null. Both must outlive this.
  NewtonSolver(GlmObjective<T>& objective, GlmPoint<T> start, const UserSketch<T>* sketch = nullptr)
      : objective_(objective),
        system_(objective, sketch),
        point_(std::move(start)),
        max_term_norm_(std::sqrt(2 * point_.objective + point_.squared_magnitude) / (1000 * epsilon<T>)) {}

  [[nodiscard]] const GlmPoint<T>& point() const { return point_; }
  [[nodiscard]] const std::vector<Recession<T>>& recessions() const { return recessions_; }
  [[nodiscard]] const Summary& summary() const { return system_.summary(); }
  /// The last decrement, relative to the scale of the residuals.
  [[nodiscard]] double get_error() const { return error_; }
  [[nodiscard]] int get_pass_count() const { return pass_count_; }

  /// Evaluates the point again after a change to the objective.
  void reevaluate_point() { point_ = objective_.evaluate(point_.z); }

  /// Continues until the error is at most `tolerance`. Without `needs_certificate`, an estimate of the error suffices.
  SKETCHLS_NOINLINE Status run(Monitor<T>& monitor, double tolerance, bool needs_certificate = true) {
    StallDetector stall(0.9, max_stalled_steps);
    double previous_decrement = 0;
    while (true) {
      const double scale = compute_residual_scale();
      const NewtonStep<T> step = system_.compute_step(point_, std::max(tolerance * scale, get_decrement_error()));
      const double objective_error = estimate_objective_error(point_, compute_bounded_term_norm());
      const double previous_error = std::exchange(error_, step.decrement == 0 ? 0 : step.decrement / scale);
      // The bound on the rounding error can be pessimistic, so it applies only once the steps have stopped helping.
      const bool is_falling = step.decrement < 0.75 * std::exchange(previous_decrement, step.decrement);
      // The infimum of the objective is not negative.
      const bool is_small = step.decrement <= std::max(tolerance * scale, is_falling ? 0 : get_decrement_error()) ||
                            (!is_falling && 2 * point_.objective <= std::pow(get_decrement_error(), 2));
      if (is_small && !needs_certificate) return Status::Converged;
      stall.record_error(step.decrement);
      // Rounding errors of the gradient can keep the decrement above that bound. It must then be close to the bound, or
      // predict a decrease in only the last digits of the objective.
      const double max_decrement = std::max(std::sqrt(16 * epsilon<T> * point_.objective), 256 * get_decrement_error());
      const bool is_noise =
          stall.has_stalled() && step.decrement <= std::min(max_decrement, std::sqrt(objective_error));
      const bool is_optimal = step.is_certified && (is_small || is_noise);
      const bool is_final = is_optimal || stall.has_stalled();
      if (needs_certificate && (is_final || is_check_due(previous_error)) && exclude_separated(step, is_final)) {
        stall.restart();
        continue;
      }
      if (is_optimal) {
        if (const auto status = finish_with_minimum_norm(step, objective_error)) return *status;
        stall.restart();
        continue;
      }
      if (is_final) return Status::Stalled;
      if (const auto status = monitor.interruption()) return *status;

      const PassCounter passes(objective_.design().A.get(), nullptr);
      GlmPoint<T> next = search_line(objective_, point_, step.direction, objective_error);
      pass_count_ += passes.get_count();
      if (point_.objective - next.objective > objective_error) stall.restart(step.decrement);
      system_.record_step(point_, next);
      if (stall.stalled_count() + 2 > max_stalled_steps || next.z == point_.z) system_.require_exact_step();
      point_ = std::move(next);
      monitor.record(monitor.has_callback() ? get_coefficients() : VectorX<T>(), error_);
    }
  }

 private:
  static constexpr int max_stalled_steps = 4;

  /// √deviance. If the family has a unit of its own, overdispersion does not loosen the tolerance.
  [[nodiscard]] double compute_residual_scale() const {
    const double limit = objective_.family().is_dimensionless() ? objective_.get_total_weight() : infinite_cost;
    return std::sqrt(std::min(2 * point_.objective, limit));
  }

  /// Terms whose rounding errors exceed a thousandth of the predictors excuse no further error. Otherwise a step of
  /// noise would enlarge the errors that justify it.
  [[nodiscard]] double compute_bounded_term_norm() const {
    return std::min(system_.compute_term_norm(point_.z), max_term_norm_);
  }

  /// The decrement that the rounding errors of the predictors cause.
  [[nodiscard]] double get_decrement_error() const {
    return 4 * epsilon<T> * std::hypot(std::sqrt(point_.squared_magnitude), compute_bounded_term_norm());
  }

  /// x, or its columns for all the classes.
  [[nodiscard]] VectorX<T> get_coefficients() const {
    const Index n = objective_.row_design().cols();
    const VectorX<T> z = point_.z.template cast<T>();
    if (!objective_.is_multinomial()) return z.head(n);
    const HelmertBasis<T> basis(objective_.get_class_count());
    const MatrixX<T> X = basis.expand_columns({z.data(), n, basis.cols(), 1, n + 1});
    return copy_to_vector(X.data(), X.size());
  }

  /// Newton's method shrinks the decrement of separated observations by only √e a step. The intervals between searches
  /// grow, so that those which find nothing take a bounded fraction of the time.
  bool is_check_due(double previous_error) {
    constexpr double min_slow_ratio = 0.4;
    if (error_ > min_slow_ratio * previous_error) slow_step_count_ += system_.is_step_fresh() ? 3 : 1;
    if (slow_step_count_ < next_check_) return false;
    next_check_ += next_check_;
    return true;
  }

  /// Returns whether any observation was separated. If `is_final`, the candidates are those that the decrement cannot
  /// clear. Otherwise they are those that the step still moves towards their boundary, or that have nearly reached it.
  bool exclude_separated(const NewtonStep<T>& step, bool is_final) {
    constexpr double min_moving_margin = 0.1;
    constexpr double max_saturated_score = 1e-3;
    const double decrement_bound = 2 * std::max(step.decrement, get_decrement_error());
    const VectorX<T>& hessian_weights = system_.get_hessian_weights();
    const auto is_unresolved = [&](Index i) {
      const double score = objective_.scores()[i];
      return score * score <= decrement_bound * decrement_bound * hessian_weights[i] &&
             objective_.get_boundary_sign(i) != 0;
    };
    Index unresolved_count = 0;
    for (Index i = 0; i < objective_.size(); ++i) unresolved_count += is_unresolved(i) ? 1 : 0;
    sum_across(objective_.design().get_team(), &unresolved_count, 1);
    if (unresolved_count == 0 || is_separation_impossible(objective_)) return false;

    MatrixX<T> Z(point_.z.size(), 2);
    Z.col(0) = step.direction.template cast<T>();
    Z.col(1) = point_.z.template cast<T>();
    RecessionSearch<T> search(objective_, std::move(Z));
    const double max_score = max_saturated_score * std::min(point_.curvature_sum / objective_.get_total_weight(), 1.0);
    std::vector<bool> is_candidate(objective_.size());
    for (Index i = 0; i < objective_.size(); ++i) {
      const bool is_saturated = is_final || std::abs(objective_.scores()[i]) <= max_score * objective_.weights()[i];
      is_candidate[i] = is_unresolved(i) && (is_saturated || search.get_trial_margin(i, 0) > min_moving_margin);
    }
    if (is_final) search.add_steepest_direction(is_candidate);
    std::optional<Recession<T>> recession = search.run(std::move(is_candidate), is_final ? 16 : 3);
    if (!recession) return false;
    objective_.exclude_observations(recession->observations);
    recessions_.push_back(std::move(*recession));
    system_.discard_factor();
    reevaluate_point();
    return true;
  }

  /// Removes the part of the parameters in the null space. Returns nothing if that has reduced the rounding errors so
  /// much that the fit can be improved.
  std::optional<Status> finish_with_minimum_norm(const NewtonStep<T>& step, double objective_error) {
    const Vector z = system_.compute_minimum_norm_parameters(point_, step);
    if (z != point_.z) {
      GlmPoint<T> next = objective_.evaluate(z);
      ++pass_count_;
      if (!next.is_usable() || next.objective > point_.objective + objective_error + step.decrement * step.decrement) {
        reevaluate_point();
        return Status::Stalled;
      }
      const bool has_shrunk =
          8 * system_.compute_term_norm(z) < system_.compute_term_norm(point_.z) - std::sqrt(next.squared_magnitude);
      point_ = std::move(next);
      if (has_shrunk) return std::nullopt;
    }
    return recessions_.empty() ? Status::Converged : Status::Unbounded;
  }

  GlmObjective<T>& objective_;
  NewtonSystem<T> system_;
  GlmPoint<T> point_;
  double max_term_norm_;
  std::vector<Recession<T>> recessions_;
  double error_ = infinite_cost;
  int slow_step_count_ = 0;
  int next_check_ = 9;
  int pass_count_ = 1;  ///< For the objective alone.
};

}  // namespace sketchls::detail
