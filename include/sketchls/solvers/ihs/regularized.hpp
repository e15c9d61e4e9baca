#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/solvers/ihs/proximal_newton.hpp>
#include <sketchls/solvers/local_model.hpp>

namespace sketchls::detail {

/// Runs `ProximalNewton`, and decides when to stop and when to replace the sketch.
template <RealScalar T>
class RegularizedIhs {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;

  RegularizedIhs(const Problem<T>& problem, SketchSequence<T>& sketches, const ProximalTerm<Real>& h,
                 const IhsOptions<T>& options, Monitor<T>& monitor)
      : problem_(problem),
        sketches_(sketches),
        h_(h),
        options_(options),
        monitor_(monitor),
        b_norm_(problem.b_norms()[0]),
        scales_(make_column_scales(problem.matrix(), sketches.column_norms())),
        positive_norms_(compute_positive_norms(scales_.norms, h)),
        method_(problem, sketches, h, scales_.norms, positive_norms_, options) {}

  [[nodiscard]] double gap() const { return optimality_.gap; }

  /// Starts from the feasible point nearest to `guess`, or to zero if `guess` is empty.
  Solution<T> run(const VectorX<T>& guess) {
    const Vector initial_x =
        guess.size() > 0 ? Vector(guess.template cast<Real>()) : Vector(Vector::Zero(positive_norms_.size()));
    method_.draw_hessian();
    evaluate_at(h_.prox(initial_x, h_.compute_metric(positive_norms_.cwiseAbs2()).cwiseInverse() * epsilon<Real>));
    Status status = certify_status(iterate(monitor_.tolerance()));
    if (status == Status::Stalled && monitor_.tolerance() > 0) status = certify_status(iterate(0));
    if (status != Status::Converged) revert_if_worse();
    Solution<T> solution{Summary{}, x(), make_constant_vector<T>(1, static_cast<T>(residual_norm()))};
    set_status(solution, status, monitor_, optimality_.error,
               is_nan(gap()) ? "relative proximal gradient step" : "relative duality gap");
    return solution;
  }

 private:
  static constexpr double forcing_term = 1e-4;  // subproblem accuracy; far below any sketch's error ratio
  static constexpr double min_reduction = 0.9;  // progress means that the error falls to this fraction of its value
  static constexpr int max_stalled_iterations = 100;  // the limit on iterations without progress
  static constexpr int max_false_convergences = 20;   // the recurrence converged, but the recomputed gradient did not
  static constexpr double divergence_factor = 1e8;    // the growth of ‖r‖² at which a run has diverged

  /// Measures of the distance from optimality.
  struct Optimality {
    double step_norm = 0;     ///< The norm of a proximal gradient step.
    double stationarity = 0;  ///< `step_norm`, relative to the magnitudes of b and x.
    double gap = 0;
    double error = 0;  ///< The quantity compared with the tolerance.
  };

  [[nodiscard]] VectorX<T> x() const { return method_.point().x.template cast<T>(); }
  [[nodiscard]] double residual_norm() const { return std::sqrt(method_.point().squared_residual); }

  /// The norms of A's columns including any l2 rows, with zeros replaced by the smallest positive norm.
  static Vector compute_positive_norms(Vector norms, const ProximalTerm<Real>& h) {
    if (h.weights() != nullptr) norms = (norms.cwiseAbs2() + h.weights()->l2).cwiseSqrt();
    return (norms.array() > 0).select(norms, count_positive(norms) > 0 ? find_min_positive(norms) : 1);
  }

  Status iterate(double tolerance) {
    const bool uses_line_search = has_line_search(options_.step);
    const double divergence_threshold =
        divergence_factor * std::max(method_.point().squared_residual, b_norm_ * b_norm_);
    StallDetector stall_detector(min_reduction, max_stalled_iterations);
    stall_detector.restart(optimality_.stationarity);
    Vector best_x = method_.point().x;
    StallDetector false_convergences(min_reduction, max_false_convergences);
    for (double min_ratio = 1;; monitor_.record(x(), optimality_.error)) {
      const bool appears_converged =
          optimality_.error <= tolerance ||
          optimality_.stationarity <= (stall_detector.stalled_count() > 1 ? get_attainable_stationarity() : epsilon<T>);
      if (appears_converged && method_.is_on_face()) {
        evaluate_at(method_.point().x);
        if (optimality_.error <= tolerance || optimality_.stationarity <= get_attainable_stationarity())
          return Status::Converged;
        false_convergences.record_error(optimality_.stationarity);
        if (false_convergences.has_stalled()) return Status::Stalled;
        stall_detector.restart(optimality_.stationarity);
      }
      if (const auto status = monitor_.interruption()) return *status;
      if (options_.fresh_sketch && monitor_.iterations() > 0 && !sketches_.is_exact()) {
        method_.draw_hessian();
        if (options_.step == StepRule::Conjugate) method_.update_bfgs();
      }

      const double ratio = method_.step(forcing_term * optimality_.step_norm,
                                        get_attainable_stationarity() * compute_term_magnitude(), appears_converged);
      update_optimality();
      if (stall_detector.record_error(optimality_.stationarity)) best_x = method_.point().x;

      // A step of fixed length diverges where the sketch shrinks a direction by more than half.
      min_ratio = std::min(min_ratio, ratio);
      const bool is_step_finite = is_finite(optimality_.stationarity);
      const bool has_stalled = stall_detector.has_stalled() || !is_step_finite;
      const bool has_diverged = !uses_line_search && (!(method_.point().squared_residual <= divergence_threshold) ||
                                                      (has_stalled && min_ratio < 0.5));
      if (has_diverged || !is_step_finite) {
        evaluate_at(best_x);
        return has_diverged ? Status::Diverged : Status::Stalled;
      }
      if ((has_stalled || !sketches_.is_distortion_acceptable(ratio)) && sketches_.replace_sketch()) {
        method_.draw_hessian();
        stall_detector.restart(stall_detector.reference_error());
      } else if (has_stalled) {
        return Status::Stalled;
      }
    }
  }

  /// Verifies `status`. A gradient at rounding level is insufficient: the gap must be small too, by the regularizer's
  /// own bound or by the exact step. For a separable regularizer, exact steps are also taken to complete convergence.
  Status certify_status(Status status) {
    constexpr double max_sketch_distortion = 1e3;  // beyond this, a sketch is replaced
    evaluate_at(method_.point().x);
    if (status != Status::Converged && (status != Status::Stalled || !h_.is_separable())) return status;
    // A constraint can force ‖r‖ above ‖b‖. If b is zero, the minimum residual may be only rounding error.
    const double reference_norm = std::max(b_norm_, residual_norm());
    const double rounding = b_norm_ > 0 ? 0 : get_attainable_stationarity() * compute_term_magnitude();
    const double gap_tolerance =
        std::max(monitor_.tolerance(), default_gap_tolerance<T>) * reference_norm * reference_norm / 2 +
        rounding * rounding;
    // The gap of a local model is accurate only near the minimiser, so a larger one is not reported as a bound.
    const auto accept_gap = [&](double gap) {
      if (gap <= gap_tolerance && gap < optimality_.gap) optimality_.gap = gap;
      return gap <= gap_tolerance || optimality_.gap <= gap_tolerance;
    };
    if (status == Status::Converged) {
      if (optimality_.gap <= gap_tolerance) return status;
      const MatrixX<Real> hessian = method_.copy_sketched_hessian();
      const CachedGram<Real> sketch{view(hessian),
                                    {},
                                    compute_gram_rank_threshold<T>(positive_norms_.size(), Precision::Full),
                                    max_sketch_distortion};
      if (accept_gap(make_local_model(gap_tolerance, method_.point().g).compute_gap_bound(sketch))) return status;
    }
    for (StallDetector stall_detector(min_reduction, 1);; monitor_.record(x(), optimality_.error)) {
      const auto compute_exact_step = [&](const Vector& g) {
        return make_local_model(gap_tolerance, g).step(method_.A(), positive_norms_.size());
      };
      const auto step = compute_exact_step(method_.point().g);
      // If a null space makes the constraint inactive, its multiplier is only rounding error, so also try zero.
      const bool is_gap_accepted =
          accept_gap(step.gap) ||
          (h_.has_multiplier() && accept_gap(compute_exact_step(Vector::Zero(positive_norms_.size())).gap));
      if (is_gap_accepted &&
          optimality_.stationarity <= std::max(get_attainable_stationarity(), std::sqrt(monitor_.tolerance())))
        return Status::Converged;
      if (const auto interruption = monitor_.interruption()) return *interruption;
      stall_detector.record_error(step.objective_decrease);
      if (stall_detector.has_stalled() || !h_.is_separable()) return Status::Stalled;
      evaluate_at(step.x);
    }
  }

  /// The regularizer's Lagrange multiplier, if it has one, is estimated from `g`.
  [[nodiscard]] LocalModel<T> make_local_model(double gap_tolerance, const Vector& g) const {
    Iterate<Real> point = method_.point();
    const auto minorant = h_.make_minorant(point.x, g, scales_.norms, positive_norms_);
    point.g -= minorant.linear_term;
    return {point, minorant.penalty, minorant.lower, minorant.upper, scales_, gap_tolerance, compute_term_magnitude()};
  }

  /// Replaces x by the feasible point nearest to zero if that is known to have a lower objective.
  void revert_if_worse() {
    const auto nearest = h_.find_minimiser_nearest_zero();
    if (!nearest) return;
    const Iterate<Real> last_point = method_.point();
    const double penalty = h_.weights() != nullptr ? h_.weights()->compute_change(*nearest, last_point.x) : 0;
    const VectorX<T> rounded = nearest->template cast<T>();
    const double norm = residual_norms<T>(problem_.A(), view(rounded), problem_.b())[0];
    if (!(last_point.squared_residual + 2 * penalty <= norm * norm)) evaluate_at(*nearest);
  }

  /// The magnitude of the terms that cancel in b − Ax.
  [[nodiscard]] double compute_term_magnitude() const {
    return b_norm_ + method_.point().x.cwiseProduct(positive_norms_).norm();
  }

  /// The stationarity attainable despite rounding errors. It grows with the number of mutually correlated columns.
  [[nodiscard]] double get_attainable_stationarity() const {
    return 8 * epsilon<T> * std::sqrt(static_cast<double>(positive_norms_.size()) + 4);
  }

  void evaluate_at(const Vector& x) {
    method_.evaluate_at(x);
    update_optimality();
  }

  void update_optimality() {
    const auto& [x, g, squared_residual] = method_.point();
    const auto divide_by_reference = [](double value, double reference) { return value == 0 ? 0 : value / reference; };
    const double clamped_squared_residual = std::max(squared_residual, 0.0);
    optimality_.step_norm = h_.compute_stationarity(x, g, positive_norms_);
    optimality_.stationarity =
        divide_by_reference(optimality_.step_norm, compute_term_magnitude() * std::sqrt(static_cast<double>(x.size())));
    optimality_.gap =
        h_.compute_gap(x, g, clamped_squared_residual,
                       positive_norms_ * (gradient_error_epsilons * epsilon<T> * std::sqrt(clamped_squared_residual)));
    optimality_.error =
        is_nan(optimality_.gap)
            ? optimality_.stationarity
            : divide_by_reference(optimality_.gap, 0.5 * std::pow(b_norm_ > 0 ? b_norm_ : compute_term_magnitude(), 2));
  }

  const Problem<T>& problem_;
  SketchSequence<T>& sketches_;
  const ProximalTerm<Real>& h_;
  const IhsOptions<T>& options_;
  Monitor<T>& monitor_;
  double b_norm_;
  ColumnScales<Real> scales_;
  Vector positive_norms_;
  ProximalNewton<T> method_;
  Optimality optimality_;
};

}  // namespace sketchls::detail
