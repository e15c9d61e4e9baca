#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/iterate/certificate.hpp>
#include <sketchls/iterate/predicted_error.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>

namespace sketchls::detail {

/// Iterative refinement of min ‖AX − B‖ to a backward error at rounding level (Epperly, Meier and Nakatsukasa, 2024):
///
///   G = Aᴴ(B − AX);   solve AᴴA·D = G approximately;   X += D.
///
/// D is MMᴴG (Richardson iteration) while that converges fast, and otherwise comes from conjugate gradients. One long
/// conjugate gradient run is not backward stable; restarting from a recomputed G is.
template <FloatingScalar T>
class Refinement {
 public:
  /// `is_warm_start`: the initial iterate is a guess that may already be converged.
  Refinement(const WorkingMatrix<T>& A, View<const T> B, const VectorX<RealOf<T>>& b_norms, const Preconditioner<T>& M,
             PreconditionerQuality quality, IterationBudget<T> budget, bool is_warm_start = false)
      : A_(*A),
        column_scale_(A.column_scale()),
        b_norms_(b_norms),
        M_(M),
        quality_(quality),
        budget_(budget),
        certificate_(A, B, b_norms, M, quality, is_warm_start),
        phase_(quality >= PreconditionerQuality::Exact ? Phase::Richardson : Phase::ConjugateGradients) {}

  Solution<T> run(MatrixX<T> X) {
    for (Index c = 0; c < X.cols(); ++c) {
      if (b_norms_[c] == 0) set_zero(view(X).col(c));
    }
    for (std::vector<double> max_norms(X.cols());;) {
      if (has_norm_dropped(X, max_norms)) M_.project_out_null_space(X);
      Measured current = certificate_.evaluate_iterate(X, budget_.tolerance());
      record_error(current);
      if (const auto status = check_termination(current)) return make_solution(*status, std::move(current));
      if (phase_ == Phase::Richardson) {
        correct_by_richardson(X, std::move(current));
      } else {
        correct_by_conjugate_gradients(X, std::move(current));
      }
    }
  }

 private:
  using Measured = typename Certificate<T>::EvaluatedIterate;
  enum class Phase : std::uint8_t { Richardson, ConjugateGradients };

  /// Whether a column's norm is far below its maximum so far, whose rounding errors then dominate its null component.
  /// Updates `max_norms`.
  bool has_norm_dropped(const MatrixX<T>& X, std::vector<double>& max_norms) const {
    constexpr double drop_ratio = 256;
    bool has_dropped = false;
    for (Index c = 0; c < X.cols(); ++c) {
      const double x_norm = compute_column_norm(X, c, column_scale_.data());
      has_dropped = has_dropped || drop_ratio * x_norm < max_norms[c];
      if (x_norm > max_norms[c] || drop_ratio * x_norm < max_norms[c]) max_norms[c] = x_norm;
    }
    return has_dropped;
  }

  void correct_by_richardson(MatrixX<T>& X, Measured current) {
    MatrixX<T> D = M_.solve(std::move(current.S));
    M_.project_out_null_space(D);
    for (Index c = 0; c < X.cols(); ++c) {
      if (current.errors[c] > budget_.tolerance()) X.col(c) += D.col(c);
    }
    budget_.record_iteration(X, current.error);
  }

  void correct_by_conjugate_gradients(MatrixX<T>& X, Measured initial) {
    ConjugateGradient<T> cg(A_, M_, std::move(initial.G), {.should_deflate = !M_.is_spectral()});
    PredictedErrorCriterion<T> criterion(certificate_, M_, budget_, initial, X);
    cg.run(criterion, budget_);
    certificate_.record_run(cg.inverse_eigenvalue_bound(), !criterion.has_stagnated() && !cg.is_running());
  }

  void record_error(const Measured& current) {
    constexpr double fast_contraction = 20;
    const double last_error = std::exchange(last_error_, current.error);
    // The error is relative to ‖x‖, so it can increase while an x of large norm shrinks towards the solution.
    max_norm_ = std::max(max_norm_, current.equilibrated_norm);
    if (current.equilibrated_norm < std::min(max_norm_, last_halved_norm_) / 2) {
      last_halved_norm_ = current.equilibrated_norm;
      stall_.restart();
    }
    const bool is_near_tolerance = stall_.record_error(current.error) && current.error < 8 * budget_.tolerance();
    if (!(current.error < last_error / fast_contraction || is_near_tolerance)) phase_ = Phase::ConjugateGradients;
    if (current.error < best_.error || best_.X.size() == 0) best_ = current;
  }

  /// Whether one more correction, which needs no verification pass, can end the run.
  [[nodiscard]] bool can_finish_with_correction(const Measured& current) const {
    return quality_ == PreconditionerQuality::Gram && phase_ == Phase::Richardson &&
           current.error <= accepted_error<T> && current.error == best_.error;
  }

  [[nodiscard]] std::optional<Status> check_termination(const Measured& current) const {
    const bool is_at_rounding_level = stall_.stalled_count() > 0 && best_.error <= accepted_error<T>;
    if (current.error <= certificate_.get_sufficient_error(0) || can_finish_with_correction(current) ||
        is_at_rounding_level)
      return Status::Converged;
    if (const auto status = budget_.monitor().verdict(current.error)) return status;
    return stall_.has_stalled() || budget_.is_exhausted() ? std::optional(Status::Stalled) : std::nullopt;
  }

  /// Returns the best iterate, or the latest if the callback or `max_iterations` ended the run.
  Solution<T> make_solution(Status status, Measured current) {
    if (can_finish_with_correction(current)) best_.X += M_.solve(std::move(current.S));
    if (status == Status::Stopped || status == Status::IterationLimit) best_ = current;
    set_status(best_, status, budget_.monitor(), best_.error);
    return std::move(best_);
  }

  const Operator<T>& A_;
  const VectorX<RealOf<T>>& column_scale_;
  const VectorX<RealOf<T>>& b_norms_;
  const Preconditioner<T>& M_;
  PreconditionerQuality quality_;
  IterationBudget<T> budget_;
  Certificate<T> certificate_;
  Phase phase_;
  StallDetector stall_{0.5, 2};
  double last_error_ = std::numeric_limits<double>::infinity();
  double max_norm_ = 0;
  double last_halved_norm_ =
      std::numeric_limits<double>::infinity();  ///< ‖x‖ when it last halved; oscillation is no progress.
  Solution<T> best_;
};

}  // namespace sketchls::detail
