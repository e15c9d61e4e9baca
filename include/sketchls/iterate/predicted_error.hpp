#pragma once

#include <algorithm>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/iterate/certificate.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>

namespace sketchls::detail {

/// The stopping criterion of a round of refinement. A column stops once the recurrence predicts that its backward error
/// meets the target, or once it stagnates. Each step is reported to the budget.
template <FloatingScalar T>
class PredictedErrorCriterion {
 public:
  using EvaluatedIterate = typename Certificate<T>::EvaluatedIterate;

  /// X receives `initial` plus the correction, whose null component is projected out.
  PredictedErrorCriterion(Certificate<T>& certificate, const Preconditioner<T>& M, const IterationBudget<T>& budget,
                          const EvaluatedIterate& initial, MatrixX<T>& X)
      : certificate_(certificate), M_(M), budget_(budget), initial_(initial), X_(X), max_norms_(X.cols()) {}

  bool should_stop(ConjugateGradient<T>& cg) {
    if (cg.step_count() > 0) {
      check_step(cg);
      return false;
    }
    for (Index c = 0; c < cg.cols(); ++c) {
      max_norms_[c] = certificate_.compute_equilibrated_norm(X_, c);
      if (initial_.errors[c] <= budget_.tolerance()) cg.stop_column(c);
    }
    return false;
  }

  /// Whether any column has stagnated.
  [[nodiscard]] bool has_stagnated() const { return has_stagnated_; }

 private:
  void check_step(ConjugateGradient<T>& cg) {
    // For small n the target is well below the tolerance, like the error of QR.
    const double target =
        std::max(budget_.tolerance(), target_error<T>) * std::clamp(static_cast<double>(M_.cols()) / 200, 0.05, 1.0);
    certificate_.record_run(cg.inverse_eigenvalue_bound(), false);
    X_ = cg.solution();
    M_.project_out_null_space(X_);
    X_ += initial_.X;
    double max_error = 0;
    for (Index c = 0; c < cg.cols(); ++c) {
      if (!cg.is_running(c)) continue;
      const double error = certificate_.predict_error(X_, cg.residual(), c, cg.preconditioned_norm(c));
      const bool is_stagnant = detect_stagnation(cg, c);
      if ((error <= target && !can_reduce_residual(cg, c)) || is_stagnant) cg.stop_column(c);
      has_stagnated_ = has_stagnated_ || is_stagnant;
      max_error = std::max(max_error, error);
    }
    budget_.record_iteration(X_, max_error);
  }

  /// At a rank cut without a gap, x is so large that a small backward error still allows a visibly larger residual.
  /// Returns whether that is so, and the excess is above the rounding error of Ax.
  [[nodiscard]] bool can_reduce_residual(const ConjugateGradient<T>& cg, Index c) const {
    constexpr double max_projected_fraction = 0.02;
    return initial_.S.rows() < M_.cols() && budget_.tolerance() <= target_error<T> &&
           cg.preconditioned_norm(c) > std::max(max_projected_fraction * initial_.residual_norms[c],
                                                accepted_error<T> * certificate_.compute_equilibrated_norm(X_, c));
  }

  /// Whether rounding errors have separated the recurrence from the true residual, so that progress requires a restart.
  /// They come from an earlier x of far larger norm, or from null vectors that M misses and therefore amplifies.
  bool detect_stagnation(const ConjugateGradient<T>& cg, Index c) {
    const double norm = cg.preconditioned_norm(c);
    const double x_norm = certificate_.compute_equilibrated_norm(X_, c);
    max_norms_[c] = std::max(max_norms_[c], x_norm);
    if (max_norms_[c] > 2 * x_norm && norm <= epsilon<T> * max_norms_[c]) return true;
    const double residual_norm = initial_.residual_norms[c];
    return !M_.is_spectral() &&
           norm * norm <= epsilon<T> * residual_norm * certificate_.compute_equilibrated_norm(cg.direction(), c) / 64;
  }

  Certificate<T>& certificate_;
  const Preconditioner<T>& M_;
  const IterationBudget<T>& budget_;
  const EvaluatedIterate& initial_;
  MatrixX<T>& X_;
  std::vector<double> max_norms_;  ///< The largest ‖x‖ of each column in this round.
  bool has_stagnated_ = false;
};

}  // namespace sketchls::detail
