#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/precondition/deflation.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/probe_criterion.hpp>

namespace sketchls::detail {

/// Conjugate gradients with a preconditioner that is not rank-revealing, and so does not preserve the minimum norm.
/// Random probe vectors z are iterated with the right-hand sides to minimise ‖Az‖. Each converges to a null vector or
/// to zero. If they converge to known null vectors only, the null space is complete, with failure probability 1e-6.
/// Otherwise the next round has twice as many probes. The iteration can pause, and then continues without a restart.
template <FloatingScalar T>
class ProbedIteration {
 public:
  using Real = RealOf<T>;
  /// Decides from the expected number of steps, counted as steps on one vector, whether to pause.
  using PausePredicate = FunctionRef<bool(double)>;

  enum class Outcome : std::uint8_t {
    Done,
    Paused,          ///< By the predicate, or because `is_interrupted()`.
    NeedsNullSpace,  ///< The probes are converging, so they must be compared with the known null space.
    Undetermined,    ///< The nullity is too large, or a singular value is above the cutoff but too small to resolve.
  };

  /// B may be empty. `solve_count` multiplies the expected cost, to account for later solves.
  ProbedIteration(const FactorizationRequest<T>& request, View<const T> B, const VectorX<Real>& norms,
                  double solve_count = 1)
      : A_(request.A),
        B_(B),
        monitor_(request.monitor),
        seed_(request.seed),
        scale_(A_.compute_error_scale(norms)),
        solve_count_(solve_count),
        max_steps_(std::max(request.count_remaining_iterations(), min_step_limit)),
        X_(make_zero_matrix<T>(A_->cols(), B.cols)) {}

  /// Starts from the current iterate with M, to find up to `max_nullity` new null vectors. For 0 there are no probes.
  void start(PreconditionerPtr<T> M, Index max_nullity) {
    end_run();
    M_ = std::move(M);
    progress_ = {.remaining_nullity = max_nullity,
                 .probe_count = std::min<Index>(max_nullity, 1),
                 .inverse_eigenvalue_bound = max_nullity > 0 ? 0 : infinity};
  }

  /// Runs to the next outcome, and adds the null vectors that it finds to `null_space`. That may be null at first.
  Outcome resume(KnownNullSpace<T>* null_space, PausePredicate should_pause) {
    // Centring may shrink a column so far that iteration cannot separate it from its rounding errors.
    if (progress_.probe_count > 0 && !is_resolvable(compute_max_product(scale_, M_->inverse_norms())))
      return Outcome::Undetermined;
    for (;;) {
      if (!cg_) begin_run();
      convergence_->set_null_space(null_space);
      ControlCriterion control{*this, should_pause};
      cg_->run(*convergence_, control);
      if (control.outcome != Outcome::Done || progress_.probe_count == 0) return control.outcome;
      if (null_space == nullptr) return Outcome::NeedsNullSpace;
      end_run();
      if (const auto outcome = examine_probes(*null_space)) return *outcome;
    }
  }

  /// Ends the iteration but keeps the iterate. Returns the iterations since the previous call.
  int finish() {
    start(nullptr, 0);
    return std::exchange(iteration_count_, 0);
  }

  /// Replaces the iterate. No run may be in progress.
  void set_iterate(MatrixX<T> X) { X_ = std::move(X); }

  [[nodiscard]] bool is_started() const { return M_ != nullptr; }
  /// Whether the callback or `max_iterations` has ended the solve.
  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }
  /// The steps of the current run of conjugate gradients.
  [[nodiscard]] int step_count() const { return cg_->step_count(); }
  /// The latest and the largest argument of the `PausePredicate` since `start`.
  [[nodiscard]] double expected_steps() const { return progress_.expected_steps; }
  [[nodiscard]] double max_expected_steps() const { return progress_.max_expected_steps; }
  /// The largest 1/σ(AM)² observed since `start`; infinite without probes.
  [[nodiscard]] double inverse_eigenvalue_bound() const { return progress_.inverse_eigenvalue_bound; }

  /// Calls the callback if it is due, and returns `is_interrupted()`.
  bool poll_callback() { return is_interrupted_ = detail::poll_callback(monitor_, A_->shape()) || is_interrupted_; }

  /// Moves the iterate into a `Factor` for refinement with M.
  Factor<T> make_factor(PreconditionerPtr<T> M, Index rank, Method method, std::vector<Attempt> earlier_attempts = {},
                        PreconditionerQuality quality = PreconditionerQuality::Unknown) {
    const int iteration_count = finish();
    // A projection leaves a null component of ε times what it removes, so repeat while the norm drops sharply.
    for (Index c = 0; c < X_.cols(); ++c) {
      MatrixX<T> x = copy_to_matrix<T>(view(X_).col(c));
      for (double previous_norm = infinity, norm = compute_norm(x); norm > 0 && norm < previous_norm / 16;
           norm = compute_norm(x)) {
        previous_norm = norm;
        M->project_out_null_space(x);
      }
      copy_block<T>(view(x), view(X_).col(c));
    }
    return {std::move(M), std::move(X_), rank, method, quality, std::move(earlier_attempts), iteration_count};
  }

  Factor<T> make_provisional_factor(PreconditionerPtr<T> M, Method method, std::vector<Attempt> earlier_attempts = {}) {
    Factor<T> factor = make_factor(std::move(M), -1, method, std::move(earlier_attempts));
    factor.is_provisional = true;
    return factor;
  }

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr int min_step_limit = 200;

  /// The state since `start`.
  struct Progress {
    Index remaining_nullity = 0;
    Index probe_count = 0;
    double inverse_eigenvalue_bound = infinity;
    int restart_count = 0;  ///< With the current probes.
    double elapsed_steps = 0;
    double expected_steps = 0;
    double max_expected_steps = 0;
  };

  /// Reports each step to the monitor, and applies the limits and the `PausePredicate`. It is evaluated after the
  /// `ProbeCriterion`, so `outcome` keeps its initial value if that one stops the run.
  struct ControlCriterion {
    ProbedIteration& iteration;
    PausePredicate should_pause;
    Outcome outcome = Outcome::NeedsNullSpace;

    bool should_stop(const ConjugateGradient<T>& cg) {
      iteration.record_step();
      const std::optional<Outcome> end = cg.is_running() ? iteration.check_limits(should_pause) : Outcome::Done;
      outcome = end.value_or(outcome);
      return end.has_value();
    }
  };

  [[nodiscard]] double get_target_error() const {
    return std::max(monitor_ != nullptr ? monitor_->tolerance() : 0, target_error<T>) / 2;
  }

  /// The time of a step relative to a step on one vector, over all solves.
  [[nodiscard]] double get_step_weight() const { return (0.5 + 0.5 * static_cast<double>(cg_->cols())) * solve_count_; }

  /// Whether `magnification` times the cutoff is below the smallest singular value that iteration can resolve.
  [[nodiscard]] bool is_resolvable(double magnification) const {
    return magnification * compute_default_null_cutoff<T>(A_->cols()) <= 10 * std::sqrt(epsilon<T>);
  }

  /// Begins a run on the right-hand sides, unless they are solved, and on the probes.
  void begin_run() {
    if (progress_.restart_count == 0) {
      Z_ = make_random_matrix<T>(A_->cols(), progress_.probe_count, progress_.probe_count > 0 ? ++seed_ : seed_);
      scale_rows(view(Z_), M_->inverse_norms().data(), {});
    }
    recorded_step_ = 0;
    convergence_.emplace(A_, *M_, scale_, view(X_).middle_cols(0, is_solved_ ? 0 : B_.cols), view(Z_),
                         get_target_error());
    cg_.emplace(*A_, *M_, convergence_->compute_initial_gradient(B_));
  }

  /// Adds the corrections of the current run, if any, to X and Z.
  void end_run() {
    if (!cg_) return;
    const Index rhs_count = cg_->cols() - Z_.cols();
    axpy(1, view(cg_->solution()).middle_cols(0, rhs_count), X_);
    axpy(1, view(cg_->solution()).middle_cols(rhs_count, Z_.cols()), Z_);
    cg_.reset();
  }

  void record_step() {
    const bool has_rhs = B_.cols > 0 && !is_solved_;
    is_solved_ = is_solved_ || (has_rhs && convergence_->error() == 0);
    if (std::exchange(recorded_step_, step_count()) == step_count()) return;
    progress_.elapsed_steps += get_step_weight();
    progress_.inverse_eigenvalue_bound = std::max(progress_.inverse_eigenvalue_bound, cg_->inverse_eigenvalue_bound());
    if (!has_rhs || monitor_ == nullptr) return;
    ++iteration_count_;
    MatrixX<T> X = copy_to_matrix<T>(view(X_).middle_cols(0, monitor_->has_callback() ? X_.cols() : 0));
    axpy(1, view(cg_->solution()).middle_cols(0, X.cols()), X);
    IterationBudget<T>(*monitor_).record_iteration(X, std::max(convergence_->error(), get_target_error()));
  }

  std::optional<Outcome> check_limits(PausePredicate should_pause) {
    constexpr int min_forecast_steps = 5;
    const bool is_solving = convergence_->error() > 0;
    const bool counts_iterations = is_solving && monitor_ != nullptr;
    if (step_count() >= min_forecast_steps) {
      const double remaining_steps = convergence_->remaining_steps();
      const bool exceeds_iteration_limit =
          counts_iterations && remaining_steps > monitor_->remaining() && 2 * monitor_->remaining() < max_steps_;
      progress_.expected_steps =
          exceeds_iteration_limit ? infinity : std::max(remaining_steps * get_step_weight(), progress_.elapsed_steps);
      progress_.max_expected_steps = std::max(progress_.max_expected_steps, progress_.expected_steps);
      if (should_pause(progress_.expected_steps)) return Outcome::Paused;
    }
    if (step_count() == max_steps_ && !is_solving) return Outcome::Undetermined;
    is_interrupted_ = poll_callback() || (counts_iterations && monitor_->interruption());
    return is_interrupted_ ? std::optional(Outcome::Paused) : std::nullopt;
  }

  /// Adds the converged probes to `null_space`. Returns nothing if another run is needed, on the same or new probes.
  std::optional<Outcome> examine_probes(KnownNullSpace<T>& null_space) {
    constexpr int max_restarts = 4;
    constexpr double max_growth = 1e4;
    if (null_space.is_complete) Z_ = MatrixX<T>(Z_.rows(), 0);
    // Steps driven by rounding errors grow every probe along one null vector, which masks the others.
    const double max_norm = max_growth * std::sqrt(static_cast<double>(Z_.rows()));
    for (Index c = 0; c < Z_.cols(); ++c) {
      if (!(compute_column_norm(Z_, c, M_->column_norms().data()) < max_norm)) return Outcome::Undetermined;
    }
    null_space.M->project_out_null_space(Z_);
    retain_independent_columns(Z_);
    if (!are_null_vectors(Z_))
      return ++progress_.restart_count > max_restarts ? std::optional(Outcome::Undetermined) : std::nullopt;
    // The squared norm of a probe's null component estimates the nullity, since its entries have a variance of 1/3.
    if (Z_.cols() > 0 && 3 * std::pow(compute_column_norm(Z_, 0, M_->column_norms().data()), 2) >
                             64 + 2.0 * static_cast<double>(progress_.remaining_nullity))
      return Outcome::Undetermined;
    // Projecting in unscaled coordinates can amplify a probe's error into a duplicate of a known null vector.
    if (Z_.cols() > 0 && null_space.nullity > 0 && !is_resolvable(A_.compute_norm_ratio(M_->column_norms())))
      return Outcome::Undetermined;
    if (null_space.is_complete) progress_.inverse_eigenvalue_bound = infinity;  // the probes stopped early
    null_space.is_complete = Z_.cols() < progress_.probe_count;
    null_space.add_null_vectors(std::exchange(Z_, {}), A_.column_scale());
    if (null_space.is_complete) return Outcome::Done;
    progress_.remaining_nullity -= progress_.probe_count;
    progress_.probe_count *= 2;
    progress_.restart_count = 0;
    return progress_.remaining_nullity > 0 ? std::nullopt : std::optional(Outcome::Undetermined);
  }

  [[nodiscard]] bool are_null_vectors(const MatrixX<T>& Z) const {
    if (Z.cols() == 0) return true;
    const VectorX<Real> product_norms = residual_norms<T>(*A_, view(Z));
    for (Index c = 0; c < Z.cols(); ++c) {
      if (!(product_norms[c] <= A_.null_cutoff() * compute_column_norm(Z, c, scale_.data()))) return false;
    }
    return true;
  }

  /// Gram–Schmidt on scaled columns, without normalising. Drops columns whose norm is below `probe_zero_tolerance`.
  void retain_independent_columns(MatrixX<T>& Z) const {
    constexpr int pass_count = 2;
    MatrixX<T> R = make_zero_matrix<T>(Z.cols(), Z.cols());
    scale_rows(view(Z), scale_.data(), {});
    run_gram_schmidt(view(Z), probe_zero_tolerance, pass_count, view(R));
    for (Index c = 0; c < Z.cols(); ++c) multiply_entries(view(Z).col(c), std::real(R(c, c)));
    scale_rows(view(Z), compute_reciprocals(scale_).data(), {});
    Z = remove_zero_columns(std::move(Z));
  }

  const WorkingMatrix<T>& A_;
  View<const T> B_;
  Monitor<T>* monitor_;
  Seed seed_;
  VectorX<Real> scale_;
  double solve_count_;
  int max_steps_;  ///< Limits steps on probes alone, which do not count as iterations.
  MatrixX<T> X_;
  MatrixX<T> Z_;
  bool is_solved_ = false;
  bool is_interrupted_ = false;
  int iteration_count_ = 0;
  PreconditionerPtr<T> M_;
  Progress progress_;
  std::optional<ProbeCriterion<T>> convergence_;
  std::optional<ConjugateGradient<T>> cg_;
  int recorded_step_ = 0;
};

}  // namespace sketchls::detail
