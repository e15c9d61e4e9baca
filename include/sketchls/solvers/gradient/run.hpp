#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/descent.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/precondition/stiff_weights.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// The default tolerance on the relative gradient.
template <FloatingScalar T>
inline constexpr double gradient_tolerance = std::same_as<RealOf<T>, float> ? 1e-5 : 1e-10;

/// Measures a gradient g. If `is_relative`, the measure is the larger of ‖g‖/‖Aᴴb‖ for A as given and for A with unit
/// columns, so that columns of small norm count too. Otherwise it is ‖g‖ in the user's scaling.
template <FloatingScalar T>
class GradientNorm {
 public:
  GradientNorm() = default;

  /// `initial_gradient` is Aᴴb.
  GradientNorm(const Problem<T>& problem, const VectorX<RealOf<T>>& norms, const MatrixX<T>& initial_gradient,
               bool is_relative)
      : inverse_norms_(compute_reciprocals<double>(norms.template cast<double>())),
        relative_norms_(norms.size()),
        is_relative_(is_relative) {
    for (Index j = 0; j < norms.size(); ++j)
      relative_norms_[j] = static_cast<double>(norms[j]) / problem.get_column_scale(j);
    const double max_norm = find_max_abs_part(relative_norms_);
    if (max_norm > 0) relative_norms_ /= max_norm;
    user_scale_ = max_norm / problem.get_rhs_scale();
    // Aᴴb may itself be rounding error, so bound the reference below to keep the default tolerance attainable.
    const double rounding_bound = std::sqrt(static_cast<double>(norms.size())) * problem.b_norms()[0];
    const double min_reference = epsilon<T> / gradient_tolerance<T> * rounding_bound;
    const auto [equilibrated_norm, unscaled_norm] = compute_norms(initial_gradient);
    reference_norms_ = {std::max(equilibrated_norm, min_reference), std::max(unscaled_norm, min_reference)};
    if (equilibrated_norm > 0)
      term_magnitude_ = (*this)(initial_gradient)*std::max(rounding_bound / equilibrated_norm / 16, 1.0);
  }

  double operator()(const MatrixX<T>& g) const {
    const auto [equilibrated_norm, unscaled_norm] = compute_norms(g);
    if (equilibrated_norm == 0) return 0;
    return is_relative_ ? std::max(equilibrated_norm / reference_norms_.first, unscaled_norm / reference_norms_.second)
                        : unscaled_norm * user_scale_;
  }

  /// The magnitude of the terms that sum to a gradient, which determines its rounding error.
  [[nodiscard]] double term_magnitude() const { return term_magnitude_; }

 private:
  /// ‖g‖ for A with unit columns, and for A as given divided by its largest column norm.
  [[nodiscard]] std::pair<double, double> compute_norms(const MatrixX<T>& g) const {
    double equilibrated_norm = 0;
    double unscaled_norm = 0;
    for (Index j = 0; j < g.size(); ++j) {
      const double term = std::abs(g(j, 0)) * inverse_norms_[j];
      equilibrated_norm += term * term;
      unscaled_norm += term * relative_norms_[j] * term * relative_norms_[j];
    }
    return {std::sqrt(equilibrated_norm), std::sqrt(unscaled_norm)};
  }

  VectorX<DoubleFor<T>> inverse_norms_;
  VectorX<DoubleFor<T>> relative_norms_;  ///< The column norms in the user's scaling, divided by the largest.
  bool is_relative_ = true;
  double user_scale_ = 0;
  std::pair<double, double> reference_norms_;
  double term_magnitude_ = 0;
};

/// The initial iterate, preconditioner and stopping test shared by the gradient methods. They iterate on y, where
/// x = My and M comes from the sketch or is a multiple of the identity.
template <FloatingScalar T>
class GradientRun {
 public:
  using Real = RealOf<T>;

  /// `sketch` may be empty. `options` must outlive this object.
  template <IterationOptions<T> Options>
  GradientRun(const OperatorPtr<T>& A, View<const T> b, const ErasedSketch<T>& sketch, const Options& options,
              Method method)
      : problem_(A, b, extract_terms<T>(options)),
        monitor_(problem_.make_monitor(options)),
        is_preconditioned_(static_cast<bool>(sketch)) {
    summary_.method = method;
    state_ = {&problem_.A(), problem_.b(), make_zero_matrix<T>(problem_.cols(), 1), {}, std::pow(b_norm(), 2), true};
    if (!problem_.empty()) initialise(sketch, options.guess, options.relative);
  }
  GradientRun(const GradientRun&) = delete;
  GradientRun& operator=(const GradientRun&) = delete;

  [[nodiscard]] const Operator<T>& A() const { return problem_.A(); }
  [[nodiscard]] const Preconditioner<T>& M() const { return *M_; }
  [[nodiscard]] bool is_preconditioned() const { return is_preconditioned_; }
  [[nodiscard]] DescentState<T>& state() { return state_; }
  [[nodiscard]] double b_norm() const { return problem_.b_norms()[0]; }

  /// Converts a step length from the user's scaling to the working scaling. With a sketch, it is dimensionless.
  [[nodiscard]] double to_working_step(double step) const {
    return is_preconditioned_ ? step : step / problem_.get_column_scale(0) / problem_.get_column_scale(0);
  }

  /// My, with its null-space component projected out.
  [[nodiscard]] MatrixX<T> apply_preconditioner(MatrixX<T> y) const { return apply_unscaled(*M_, {}, std::move(y)); }

  /// Records the iteration that produced the current iterate, and returns the termination status, if any.
  [[nodiscard]] std::optional<Status> record_iteration() {
    update_error();
    monitor_.record(state_.x, error_);
    return check_termination();
  }

  /// Once the recursively updated gradient reaches the tolerance or its own rounding level, it is recomputed from A
  /// before the stopping test.
  [[nodiscard]] std::optional<Status> check_termination() {
    if (!state_.is_recomputed && error_ <= std::max(monitor_.tolerance(), drift_threshold_)) {
      M_->project_out_null_space(state_.x);  // an earlier x of far larger norm leaves its rounding errors there
      state_.recompute_gradient();
      update_error();
      stall_detector_.record_error(error_);
    }
    const std::optional<Status> status = monitor_.verdict(error_);
    return !status && stall_detector_.has_stalled() ? Status::Stalled : status;
  }

  [[nodiscard]] Result<T> make_result(Status status) {
    // Stochastic steps change the coefficients of numerically zero columns, which would corrupt the intercept.
    const MatrixX<T> last_x = state_.x;
    Preconditioner<T>(column_norms_).clear_zero_columns(state_.x);
    if (!state_.is_recomputed || state_.x != last_x) state_.recompute_gradient();
    set_status(summary_, status, monitor_, error_, "gradient norm");
    // Return zero if the residual is below ‖b‖ by less than the rounding error of Ax.
    const double rounding_bound = epsilon<T> * compute_norm(state_.x, column_norms_.data());
    if (status != Status::Converged && rounding_bound > b_norm() - std::sqrt(state_.squared_residual)) {
      set_zero(view(state_.x));
      state_.squared_residual = std::pow(b_norm(), 2);
    }
    summary_.iterations = monitor_.iterations();
    if (!summary_.attempts.empty()) summary_.attempts.back().iterations = summary_.iterations;
    return report_single_rhs<T>(
        problem_,
        {summary_, state_.x, make_constant_vector<Real>(1, static_cast<Real>(std::sqrt(state_.squared_residual)))});
  }

 private:
  void initialise(const ErasedSketch<T>& sketch, const VectorX<T>& guess, bool is_relative) {
    const Index n = problem_.cols();
    column_norms_ = sketch ? build_preconditioner(sketch) : scale_uniformly();
    state_.A = &problem_.A();
    state_.g = gradient<T>(A(), {nullptr, n, 1}, problem_.b()).G;
    gradient_norm_ = GradientNorm<T>(problem_, column_norms_, state_.g, is_relative);
    if (guess.size() > 0) {
      state_.x = problem_.scale_solution(view(guess));
      M_->project_out_null_space(state_.x);
      Preconditioner<T>(column_norms_).clear_zero_columns(state_.x);
    }
    // Zero is the solution if Aᴴb = 0, and a better start than a guess whose squares overflow.
    const bool overflows =
        !(compute_norm(state_.x, column_norms_.data()) < std::sqrt(std::numeric_limits<Real>::max()) / 1e3);
    if (gradient_norm_(state_.g) == 0 || overflows) set_zero(view(state_.x));
    if (find_max_abs_part(state_.x) > 0) state_.recompute_gradient();
    update_error();
  }

  /// Sets M from the sketch, and returns the column norms. `scale_uniformly` does the same without a sketch.
  VectorX<Real> build_preconditioner(const ErasedSketch<T>& sketch) {
    require_dense_factor_fits(A().shape());
    PreconditionerSearch<T> search({.appended_rhs_count = 1}, sketch);
    const Factor<T>& factor = search.get_factor(problem_.matrix(), problem_.b());
    M_ = factor.M;
    if (factor.X.cols() == 1) state_.x = factor.X;
    summary_.rank = factor.rank;
    search.report_attempts(summary_);
    return M_->column_norms();
  }

  VectorX<Real> scale_uniformly() {
    VectorX<Real> norms = problem_.matrix().scale_uniformly();
    M_ = std::make_shared<Preconditioner<T>>(make_constant_vector<Real>(norms.size(), find_max_abs_part(norms)));
    const VectorX<Real> scale = problem_.matrix().compute_error_scale(norms);
    for (Index j = 0; j < norms.size(); ++j) {
      if (norms[j] <= problem_.matrix().null_cutoff() * scale[j]) norms[j] = 0;  // a constant column, after centring
    }
    return norms;
  }

  void update_error() {
    error_ = gradient_norm_(state_.g);
    if (state_.is_recomputed) drift_threshold_ = 16 * epsilon<T> * std::max(error_, gradient_norm_.term_magnitude());
  }

  Problem<T> problem_;
  Monitor<T> monitor_;
  bool is_preconditioned_;
  Summary summary_;
  std::shared_ptr<const Preconditioner<T>> M_;
  VectorX<Real> column_norms_;  ///< Zero for a numerically zero column.
  DescentState<T> state_;
  GradientNorm<T> gradient_norm_;
  double error_ = 0;
  double drift_threshold_ = 0;  ///< Below this, the updated gradient may have drifted from the true one.
  StallDetector stall_detector_{0.5, 2};
};

}  // namespace sketchls::detail
