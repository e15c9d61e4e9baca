#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/iterate/dual_newton.hpp>
#include <sketchls/iterate/proximal_gradient.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/regularizers/regularizer.hpp>
#include <sketchls/solvers/lasso/optimality.hpp>
#include <sketchls/solvers/lasso/policies.hpp>
#include <sketchls/solvers/lasso/sampled_hessian.hpp>
#include <sketchls/solvers/lasso/working_set.hpp>

namespace sketchls::detail {

/// Minimises ½‖b − Ax‖² + penalty(x) by the proximal Newton method (Lee, Sun and Saunders, 2014) on a working set W:
///   g = Aᵀ(b − Ax),   W ← W ∪ {j: |gⱼ| > l1ⱼ},   x ← x + argmin over s on W of ½sᵀAᵀAs − gᵀs + penalty(x + s).
/// The gradient comes from the data, so it certifies x. Each penalty reuses the last solution and its Gram entries.
template <RealScalar T>
class LassoSolver {
 public:
  using Vector = VectorX<DoubleFor<T>>;
  using Point = typename LassoData<T>::Point;
  using Penalty = PenaltyWeights<DoubleFor<T>>;

  struct Outcome {
    Status status;
    double relative_gap;
    std::string reason{};
  };

  LassoSolver(const LassoData<T>& data, double tolerance)
      : data_(data),
        tolerance_(tolerance),
        working_set_(data),
        dual_(data.A),
        gradient_method_((data.norms.array() > 0).select(data.norms.cwiseAbs2(), 1)),
        first_order_(data, tolerance) {}

  [[nodiscard]] const Point& point() const { return point_; }
  [[nodiscard]] Method method() const { return method_; }

  /// A start that is known to be `backward_stable` needs no further certificate.
  Outcome solve(const Penalty& penalty, Monitor<T>& monitor, bool backward_stable = false) {
    StallDetector stall(progress_ratio, max_stalled_iterations);
    Continuation<T> continuation(data_);
    gradient_method_.restart();
    LassoOptimality optimality(data_, point_, penalty, tolerance_);
    stall.restart(optimality.violation);
    int model_change_count = 0;
    for (bool is_slow = false, use_dual = true; !(optimality.is_stationary && optimality.apparent_gap <= tolerance_);) {
      if (const auto status = monitor.interruption()) return make_failure(*status, optimality.relative_gap, monitor);
      if (stall.has_stalled()) break;

      bool is_model_new = true;  // if so, the convergence rate is not meaningful yet
      const bool first_order = first_order_.choose_gradient_step(point_, penalty, optimality.violation);
      use_dual = use_dual && !is_slow;
      method_ = Method::CoordinateDescent;
      if (use_dual && should_use_dual_newton(data_, point_, penalty, first_order)) {
        use_dual = take_dual_step(penalty);
        is_model_new = !use_dual;
        gradient_method_.restart();
        continuation.deactivate();
      } else if (first_order) {
        method_ = Method::GradientDescent;
        take_gradient_step(penalty);
        continuation.deactivate();
      } else if (continuation.is_active()) {
        take_newton_step(continuation.advance_stage(point_, penalty), false);
      } else if (!sample_ || !take_sampled_step(penalty)) {
        is_model_new = take_newton_step(penalty, is_slow) && ++model_change_count <= max_model_changes;
      }

      optimality = record_iteration(penalty, monitor);
      is_slow = !is_model_new && !(optimality.violation < max_float_rate * stall.reference_error());
      if (is_model_new && optimality.violation > get_gradient_error()) stall.restart();
      stall.record_error(optimality.violation > get_gradient_error() ? optimality.violation : unbounded);
    }
    if (optimality.is_stationary && optimality.relative_gap <= tolerance_)
      return {Status::Converged, optimality.relative_gap};
    if (data_.A && !backward_stable) return certify_or_refine(penalty, monitor, optimality);
    if (stall.has_stalled()) return make_failure(Status::Stalled, optimality.apparent_gap, monitor);
    return {Status::Converged, optimality.apparent_gap};
  }

  /// Starts from x, or from zero if that is better.
  void start_at(Vector x, const Penalty& penalty) {
    if (penalty.positive) x = x.cwiseMax(0);
    const bool is_usable = is_finite(static_cast<T>(std::pow(data_.compute_term_magnitude(x), 2)));
    if (is_usable) point_ = data_.evaluate_at(std::move(x), tolerance_);
    const double slack = std::sqrt(epsilon<T>);
    if (is_usable && point_.squared_residual + 2 * penalty.compute_change(Vector::Zero(data_.cols()), point_.x) <=
                         (1 + slack) * data_.squared_b)
      return;
    point_ = data_.evaluate_at(Vector::Zero(data_.cols()), tolerance_);
  }

  /// Starts from `guess` or, if it is empty, from the solution on a row sample, which also selects the first columns.
  void start_with_sample(const Vector& guess, const Penalty& penalty, Seed seed) {
    sample_.emplace(data_, seed);
    start_at(guess.size() > 0 ? guess : sample_->solve_sample(penalty), penalty);
  }

 private:
  static constexpr double progress_ratio = 0.9;     // by which the violation must fall
  static constexpr int max_stalled_iterations = 4;  // without such progress
  static constexpr double max_float_rate = 0.01;    // a slower rate requires Gram entries in full precision
  /// The changes of the working set that reset the stall test. With more, columns are leaving and re-entering it.
  static constexpr int max_model_changes = 100;

  [[nodiscard]] double get_gradient_error() const { return data_.estimate_gradient_error(point_.x); }

  [[nodiscard]] Outcome make_failure(Status status, double gap, const Monitor<T>& monitor) const {
    std::string_view cause = "rounding errors prevent further progress";
    if (status == Status::IterationLimit) cause = "max_iterations was reached";
    if (status == Status::Stopped) cause = "the callback returned false";
    const std::string_view test =
        gap <= tolerance_ ? "is within the tolerance {}, but a coefficient violates its optimality condition"
                          : "exceeds the tolerance {}";
    return {status, gap,
            format_message("{} after {} iterations; the relative duality gap {} {}", cause, monitor.iterations(), gap,
                           format_message(test, tolerance_))};
  }

  LassoOptimality record_iteration(const Penalty& penalty, Monitor<T>& monitor) const {
    const LassoOptimality optimality(data_, point_, penalty, tolerance_);
    monitor.record(point_.x.template cast<T>(), optimality.relative_gap);
    return optimality;
  }

  /// For a point that its gradient can neither certify nor improve: bounds the gap by the exact step, and takes that
  /// step if the bound is too large.
  Outcome certify_or_refine(const Penalty& penalty, Monitor<T>& monitor, LassoOptimality optimality) {
    const double objective_at_zero = data_.squared_b / 2;
    const Vector lower = Vector::Constant(data_.cols(), penalty.positive ? 0 : -unbounded);
    const Vector upper = Vector::Constant(data_.cols(), unbounded);
    const ColumnScales<DoubleFor<T>> scales(data_.norms, data_.error_scale.cwiseMax(data_.norms), data_.null_cutoff);
    const auto make_model = [&] {
      return LocalModel<T>(point_, penalty, lower, upper, scales, tolerance_ * objective_at_zero,
                           data_.compute_term_magnitude(point_.x));
    };
    if (const double gap = optimality.is_stationary
                               ? make_model().compute_gap_bound(working_set_.get_gram_entries()) / objective_at_zero
                               : unbounded;
        gap <= tolerance_)
      return {Status::Converged, gap};
    if (data_.has_gram()) point_ = data_.evaluate_at(point_.x, 0);
    for (StallDetector stall(progress_ratio, 1);; optimality = record_iteration(penalty, monitor)) {
      auto step = make_model().step(*data_.A, data_.cost.max_gram_columns());
      const double gap = std::min(optimality.relative_gap, step.gap / objective_at_zero);
      if (optimality.is_stationary && gap <= tolerance_) return {Status::Converged, gap};
      if (const auto status = monitor.interruption()) return make_failure(*status, gap, monitor);
      stall.record_error(step.objective_decrease);
      const bool is_at_rounding_level =
          optimality.is_stationary &&
          std::sqrt(step.objective_decrease) <= 2 * gradient_error_epsilons * get_gradient_error();
      if (is_at_rounding_level || stall.has_stalled() || !try_move_to(std::move(step.x), penalty, 0))
        return make_failure(Status::Stalled, gap, monitor);
    }
  }

  /// Returns whether the model changed. If `is_slow` and no column enters, the entries switch to full precision.
  bool take_newton_step(const Penalty& penalty, bool is_slow) {
    gradient_method_.restart();
    bool changed = sample_.has_value() || working_set_.add_violators(point_, penalty);
    sample_.reset();
    if (is_slow && !changed) changed = working_set_.use_full_precision();
    if (try_move_to(working_set_.compute_step(point_, penalty, get_gradient_error()), penalty, tolerance_))
      return changed;
    if (working_set_.is_reduced_precision()) return working_set_.use_full_precision();
    working_set_.increase_damping();
    return changed;
  }

  /// Returns whether the step was accepted.
  bool take_dual_step(const Penalty& penalty) {
    const auto compute_primal = [&](Vector v) {
      for (Index j = 0; j < v.size(); ++j) v[j] = penalty.minimise_coordinate(j, v[j], 0);
      return v;
    };
    const auto compute_signs = [](const Vector& x) -> Vector { return x.cwiseSign(); };
    return try_move_to(dual_.find_minimiser(point_.x, point_.g, penalty.l2, compute_primal, compute_signs), penalty,
                       tolerance_);
  }

  void take_gradient_step(const Penalty& penalty) {
    const auto prox = [&](const Vector& v, const Vector& t) { return penalty.prox(v, t); };
    const auto evaluate = [&](Vector x, const Point&) { return data_.evaluate_at(std::move(x), 0); };
    gradient_method_.step(point_, prox, evaluate, 4 * get_gradient_error());
  }

  /// Takes a step with the sample's Hessian and returns true, if the columns that it removes save more than a pass.
  /// Otherwise it fills the working set with the columns that the sample predicts.
  bool take_sampled_step(const Penalty& penalty) {
    constexpr int max_steps = 3;
    constexpr double min_saving = 1.5;  // passes
    auto [x, columns] = sample_->predict(point_, penalty);
    const double predicted_cost = data_.cost.estimate_gram_cost(std::ssize(columns), Precision::Float);
    for (Index j = 0; j < x.size(); ++j) {
      if (point_.x[j] != 0) columns.push_back(j);
    }
    std::ranges::sort(columns);
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    const bool removes_enough_columns =
        data_.cost.estimate_gram_cost(std::ssize(columns), Precision::Float) > predicted_cost + min_saving;
    if (removes_enough_columns && ++sampled_steps_ <= max_steps && try_move_to(std::move(x), penalty, tolerance_))
      return true;
    if (!columns.empty()) working_set_.add_columns(std::move(columns));
    return false;
  }

  /// Accepts x unless the objective increases. The change comes from the gradients, which keeps a small one accurate.
  bool try_move_to(Vector x, const Penalty& penalty, double tolerance) {
    Point next = data_.evaluate_at(std::move(x), tolerance);
    const Vector s = next.x - point_.x;
    const double objective_change = penalty.compute_change(point_.x, next.x) - s.dot(point_.g + next.g) / 2;
    if (!(objective_change <= 8 * get_gradient_error() * s.cwiseAbs().dot(data_.error_scale) &&
          is_finite(next.squared_residual)))
      return false;
    point_ = std::move(next);
    return true;
  }

  const LassoData<T>& data_;
  double tolerance_;
  Point point_;
  WorkingSet<T> working_set_;
  DualNewton<T> dual_;
  ProximalGradient<DoubleFor<T>> gradient_method_;
  FirstOrderPolicy<T> first_order_;
  std::optional<SampledHessian<T>> sample_;
  int sampled_steps_ = 0;
  Method method_ = Method::CoordinateDescent;  ///< Of the last step
};

}  // namespace sketchls::detail
