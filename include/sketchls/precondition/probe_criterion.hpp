#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/iterate/forecast.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>
#include <sketchls/precondition/deflation.hpp>
#include <sketchls/problem/working_matrix.hpp>

namespace sketchls::detail {

/// The norm below which a probe counts as zero. Its initial components are about 1.
inline constexpr double probe_zero_tolerance = 1e-6;

/// The stopping criterion of conjugate gradients on right-hand sides followed by probes. A right-hand side stops at its
/// backward error, and a probe once it is zero or a null vector. It also forecasts the remaining steps.
template <FloatingScalar T>
class ProbeCriterion {
 public:
  /// X holds the initial iterates of the right-hand sides, and Z the probes, whose norm is ‖scale∘z‖.
  ProbeCriterion(const WorkingMatrix<T>& A, const Preconditioner<T>& M, const VectorX<RealOf<T>>& scale,
                 View<const T> X, View<const T> Z, double target_error)
      : A_(A), M_(M), scale_(scale), X_(X), Z_(Z), target_error_(target_error) {}

  /// Aᴴ(B − AX) followed by −AᴴAZ. It must be called once, before the run.
  MatrixX<T> compute_initial_gradient(View<const T> B) {
    MatrixX<T> G(A_->cols(), X_.cols + Z_.cols);
    const auto append_columns = [&](const Fused<T>& fused, RealOf<T> sign) {
      constexpr double margin = 16;
      assign_scaled(sign, fused.G, view(G).middle_cols(std::ssize(columns_), fused.G.cols()));
      for (Index c = 0; c < fused.G.cols(); ++c) {
        columns_.push_back({std::sqrt(fused.squared_norms[c]),
                            margin * epsilon<T> * compute_column_norm(fused.G, c, M_.inverse_norms().data())});
      }
    };
    if (X_.cols > 0) append_columns(gradient<T>(*A_, X_, B), 1);
    if (Z_.cols > 0) append_columns(normal_product<T>(*A_, Z_), -1);
    return G;
  }

  /// It may be null until `should_stop` asks for it.
  void set_null_space(const KnownNullSpace<T>* null_space) { null_space_ = null_space; }

  /// Stops the columns that have converged. Stops the run only if a probe is due for a check and there is no null
  /// space.
  bool should_stop(ConjugateGradient<T>& cg) {
    if (cg.step_count() == checked_step_) return false;
    for (Index c = X_.cols; c < cg.cols() && cg.step_count() > 0 && null_space_ == nullptr; ++c) {
      if (cg.is_running(c) && is_check_due(cg, c)) return true;
    }
    checked_step_ = cg.step_count();
    remaining_steps_ = error_ = 0;
    for (Index c = 0; c < cg.cols(); ++c) {
      if (cg.is_running(c)) update_column(cg, c);
      if (!cg.is_running(c)) continue;
      remaining_steps_ = std::max(remaining_steps_, columns_[c].forecast.predict_remaining_steps(columns_[c].target));
      if (c < X_.cols) error_ = std::max(error_, target_error_ * cg.preconditioned_norm(c) / columns_[c].target);
    }
    return false;
  }

  [[nodiscard]] double remaining_steps() const { return remaining_steps_; }
  /// The largest estimated backward error of the right-hand sides that are running; 0 if there are none.
  [[nodiscard]] double error() const { return error_; }

 private:
  struct ColumnState {
    double residual = 0;        ///< The initial residual norm.
    double rounding_level = 0;  ///< The gradient norm at which rounding errors dominate.
    double next_check = 0;      ///< The preconditioned norms at the next error check, and at expected convergence.
    double target = 0;
    ConvergenceForecast forecast{};
  };

  [[nodiscard]] bool is_diverging(const ConjugateGradient<T>& cg, Index c) const {
    return cg.step_count() > 0 && cg.preconditioned_norm(c) > 100 * columns_[c].forecast.min_norm() &&
           cg.reduction(c) < 100 * std::sqrt(epsilon<T>);
  }

  [[nodiscard]] bool is_check_due(const ConjugateGradient<T>& cg, Index c) const {
    return cg.step_count() == 0 || is_diverging(cg, c) || cg.preconditioned_norm(c) <= columns_[c].next_check;
  }

  /// Checks column c periodically, and stops it at its target or at rounding level.
  void update_column(ConjugateGradient<T>& cg, Index c) {
    ColumnState& column = columns_[c];
    const double norm = cg.preconditioned_norm(c);
    column.forecast.record_norm(norm);
    if (!is_check_due(cg, c)) return;
    const double rounding_ratio =
        compute_column_norm(cg.residual(), c, M_.inverse_norms().data()) / column.rounding_level;
    const double remaining_ratio = std::min(compute_error_ratio(cg, c), rounding_ratio);
    column.target = norm / remaining_ratio;
    column.next_check = norm / std::max(std::pow(remaining_ratio, 0.6), 1.2);
    if (is_diverging(cg, c) || !(remaining_ratio > 1)) cg.stop_column(c);
  }

  /// The factor by which the error of column c must still decrease.
  [[nodiscard]] double compute_error_ratio(const ConjugateGradient<T>& cg, Index c) const {
    MatrixX<T> x = copy_to_matrix<T>(c < X_.cols ? X_.col(c) : Z_.col(c - X_.cols));
    axpy(1, view(cg.solution()).col(c), x);
    // The recurrence for the residual norm cancels, so it is clamped to at least 16√ε times the initial norm.
    const double initial_square = columns_[c].residual * columns_[c].residual;
    const double residual =
        std::sqrt(std::max(initial_square - cg.get_squared_product_norm(c), 256 * epsilon<T> * initial_square));
    if (c < X_.cols) {
      constexpr double unknown = std::numeric_limits<double>::infinity();
      const auto estimate =
          BackwardError<T>(M_, A_.max_reference_norm())
              .compute_bound({view(x), view(cg.residual()).col(c), unknown, residual, columns_[c].residual});
      return estimate.max_error() / target_error_;
    }
    if (cg.step_count() > 0 && null_space_->is_complete) return 0;
    if (cg.step_count() > 0) null_space_->M->project_out_null_space(x);
    const double probe_norm = compute_norm(x, scale_.data());
    return std::min(2 * probe_norm / probe_zero_tolerance, 3 * residual / (A_.null_cutoff() * probe_norm));
  }

  const WorkingMatrix<T>& A_;
  const Preconditioner<T>& M_;
  const VectorX<RealOf<T>>& scale_;
  View<const T> X_;
  View<const T> Z_;
  double target_error_;
  const KnownNullSpace<T>* null_space_ = nullptr;
  std::vector<ColumnState> columns_;
  int checked_step_ = -1;  ///< A resumed run evaluates the criterion again at the same step.
  double remaining_steps_ = 0;
  double error_ = 0;
};

}  // namespace sketchls::detail
