#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/lasso/data.hpp>

// Heuristics that affect the speed of the LASSO solver, but not its solution.
namespace sketchls::detail {

/// Continuation for a wide A. A penalty far below the gradient would fill the support with dependent columns, which
/// then leave one at a time. So the l1 weights decrease to their true values in stages, as on a path.
template <RealScalar T>
class Continuation {
 public:
  explicit Continuation(const LassoData<T>& data)
      : data_(data), factor_(data.is_wide() && !data.has_gram() ? infinite_penalty : 1) {}

  [[nodiscard]] bool is_active() const { return factor_ > 1; }
  void deactivate() { factor_ = 1; }

  /// The penalty of the next stage.
  PenaltyWeights<DoubleFor<T>> advance_stage(const typename LassoData<T>::Point& point,
                                             PenaltyWeights<DoubleFor<T>> penalty) {
    constexpr double stage_ratio = 0.25;  // relative to the gradient; 0.15 to 0.5 are about as fast
    constexpr double max_factor_ratio = 0.7;
    const double rounding = 8 * data_.estimate_gradient_error(point.x);
    double max_gradient_ratio = 0;
    for (Index j = 0; j < data_.cols(); ++j) {
      const double gradient_magnitude =
          penalty.get_feasible_magnitude(point.g[j] - penalty.l2[j] * point.x[j]) - rounding * data_.error_scale[j];
      if (penalty.l1[j] > 0) max_gradient_ratio = std::max(max_gradient_ratio, gradient_magnitude / penalty.l1[j]);
    }
    factor_ = std::max(1.0, std::min(max_factor_ratio * factor_, stage_ratio * max_gradient_ratio));
    penalty.l1 = (factor_ * penalty.l1).cwiseMin(infinite_penalty);
    return penalty;
  }

 private:
  const LassoData<T>& data_;
  double factor_;
};

/// Selects proximal gradient steps over Newton steps. They are required if the support is too large for its Gram
/// matrix. They are also tried if Gram entries are expensive, since they finish sooner on a well-conditioned A.
template <RealScalar T>
class FirstOrderPolicy {
 public:
  FirstOrderPolicy(const LassoData<T>& data, double tolerance) : data_(data), tolerance_(tolerance) {}

  /// Whether the next step is a gradient step. `violation` is the point's largest violation of optimality.
  bool choose_gradient_step(const typename LassoData<T>::Point& point, const PenaltyWeights<DoubleFor<T>>& penalty,
                            double violation) {
    const Index max_columns = data_.cost.max_gram_columns();
    if (data_.has_gram()) return active_ = false;
    if (steps_ == 0 && !data_.cost.global_shape().is_dense() && data_.rows() > data_.cols()) {
      Index candidate_count = 0;
      for (Index j = 0; j < data_.cols(); ++j)
        candidate_count += point.x[j] != 0 || penalty.get_feasible_magnitude(point.g[j]) > penalty.l1[j] ? 1 : 0;
      budget_ = data_.cost.estimate_gram_cost(std::min(candidate_count, max_columns));
      first_violation_ = violation;
    }
    if (budget_ > min_budget && steps_ >= min_steps &&
        !is_converging_within_budget(violation, data_.estimate_gradient_error(point.x)))
      budget_ = 0;
    ++steps_;
    const bool is_support_too_large =
        data_.cols() > max_columns &&
        (point.x.array() != 0).count() > (active_ ? max_columns / 2 : max_columns - max_columns / 8);
    return active_ = budget_ > min_budget || is_support_too_large;
  }

 private:
  static constexpr Index min_steps = 3;     // before the convergence rate is meaningful
  static constexpr double min_budget = 16;  // passes, below which gradient steps cannot be cheaper

  /// Whether the convergence rate so far predicts fewer passes than the Gram entries would cost.
  [[nodiscard]] bool is_converging_within_budget(double violation, double rounding_error) const {
    const double rate = std::log(first_violation_ / violation) / static_cast<double>(steps_);
    const double required_log_reduction = std::log(violation / std::max(tolerance_ * first_violation_, rounding_error));
    return static_cast<double>(steps_ + 1) < 2 * budget_ && required_log_reduction < rate * budget_;
  }

  const LassoData<T>& data_;
  double tolerance_;
  Index steps_ = 0;
  double budget_ = 0;  ///< Of the trial, in passes
  double first_violation_ = 0;
  bool active_ = false;
};

/// Whether the support exceeds the row count, and every coefficient has an l2 term above rounding error.
/// If the alternative is `first_order` steps, their predicted cost must also be higher.
template <RealScalar T>
bool should_use_dual_newton(const LassoData<T>& data, const typename LassoData<T>::Point& point,
                            const PenaltyWeights<DoubleFor<T>>& penalty, bool first_order) {
  constexpr double newton_steps = 6;
  constexpr double first_order_steps = 10;  // times the square root of the condition number
  const Index m = data.rows();
  if (!data.A || !data.cost.can_form_row_gram() || (point.x.array() != 0).count() <= m) return false;
  double trace = 0;
  for (Index j = 0; j < data.cols(); ++j) {
    if (penalty.l1[j] == infinite_penalty) continue;
    const double ratio = data.norms[j] * data.norms[j] / penalty.l2[j];
    if (!(ratio * std::sqrt(epsilon<double>) < 1)) return false;
    trace += point.x[j] != 0 ? ratio : 0;
  }
  return !first_order || newton_steps * (2 + data.cost.estimate_row_gram_cost()) <
                             first_order_steps * std::sqrt(1 + trace / static_cast<double>(m));
}

}  // namespace sketchls::detail
