#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/memory_limit.hpp>
#include <sketchls/factor/sparse/analysis_cache.hpp>
#include <sketchls/factor/sparse/exact_factor_search.hpp>
#include <sketchls/operators/pass_counter.hpp>
#include <sketchls/precondition/column_scaling.hpp>
#include <sketchls/precondition/probed_iteration.hpp>
#include <sketchls/precondition/sparse_action.hpp>
#include <sketchls/precondition/sparse_structure.hpp>

namespace sketchls::detail {

/// What a public solver requires of the sparse factories.
struct SparseOptions {
  bool needs_rank = false;
  bool has_guess = false;                  ///< Refinement starts from the guess, so factories need not solve.
  std::shared_ptr<AnalysisCache> cache{};  ///< Null if no other matrix will be solved.
};

/// The inputs of a `SparseStrategy`, set by the plan.
struct SparseStrategySettings {
  SparseCosts costs;
  SparseOptions options;
  Method first_method = Method::Automatic;  ///< `ApproximateCholesky`: start with it. An exact factor: use only it.
  double cost_limit = infinite_cost;        ///< Above this cost, A is left to a dense factorisation.
  bool must_factor = false;                 ///< Factor regardless of `max_iterations`.
};

/// Solves a sparse problem by carrying out the actions that `choose_next_action` returns. The iterate is retained
/// across preconditioners.
template <FloatingScalar T>
class SparseStrategy {
 public:
  SparseStrategy(const FactorizationRequest<T>& request, const SparseStrategySettings& settings,
                 const VectorX<RealOf<T>>& norms)
      : A_(request.A),
        seed_(request.seed),
        costs_(settings.costs),
        cache_(settings.options.cache.get()),
        has_rhs_(!settings.options.has_guess && request.B.cols > 0),
        needs_minimum_norm_(request.needs_minimum_norm),
        B_(has_rhs_ ? request.B : View<const T>{}),
        scaling_(std::make_shared<Preconditioner<T>>(norms)),
        structure_(A_, norms),
        iteration_(request, B_, norms, has_rhs_ ? 1 : costs_.rhs_count()),
        state_(make_initial_state(request, settings)) {}

  FactorizationResult<T> run() {
    using enum SparseAction::Kind;
    load_cached_analysis();
    while (!iteration_.is_interrupted()) {
      const SparseAction action = choose_next_action(iteration_.expected_steps(), costs_, state_);
      std::optional<Factor<T>> factor;
      switch (action.kind) {
        case Iterate:
          factor = iterate();
          break;
        case ClassifyPattern:
          state_.incomplete_cost = structure_.has_graph_pattern() ? costs_.estimate_approximate_cholesky_cost()
                                                                  : costs_.estimate_block_scaling_cost();
          break;
        case Analyse:
          run_analysis(action);
          break;
        case BuildIncompleteFactor:
          build_incomplete_factor();
          break;
        case BuildExactFactor:
          factor = build_exact_factor(action);
          break;
        case RefineUnscaled:
          abandon_iteration();
          return Factor<T>{make_identity(), {}, -1, Method::ColumnScaling, {}, std::move(attempts_)};
        case Reject:
          return make_rejection(action.reason);
      }
      if (factor) return std::move(*factor);
    }
    return iteration_.make_provisional_factor(scaling_, method_, std::move(attempts_));
  }

 private:
  using Outcome = typename ProbedIteration<T>::Outcome;
  using W = DoubleOf<T>;

  [[nodiscard]] SparseState make_initial_state(const FactorizationRequest<T>& request,
                                               const SparseStrategySettings& settings) const {
    // `max_iterations` bounds the work: a factor may cost `max_cost_ratio` times the remaining iterations.
    constexpr double max_cost_ratio = 20;
    constexpr double min_work_limit = 1e8;
    constexpr int min_measurable_steps = 50;
    const int steps = request.count_remaining_iterations();
    const bool needs_rank = settings.options.needs_rank || (needs_minimum_norm_ && A_->cols() <= dense_factor_limit);
    const double work_limit = needs_rank || settings.must_factor
                                  ? infinite_cost
                                  : std::max(min_work_limit, max_cost_ratio * steps * costs_.estimate_step_cost());
    const VectorX<RealOf<T>>& norms = scaling_->column_norms();
    const double error_scale_ratio = compute_max_product(A_.compute_error_scale(norms), scaling_->inverse_norms());
    return {.first_method = settings.first_method,
            .dense_cost_limit = settings.cost_limit,
            .factor_cost_limit = std::min(settings.cost_limit, work_limit),
            .needs_rank = needs_rank,
            .can_iterate =
                steps >= min_measurable_steps && !(error_scale_ratio * A_.null_cutoff() > 64 * A_.default_cutoff()),
            .norm_ratio = double{find_max_abs_part(norms)} * find_max_abs_part(scaling_->inverse_norms())};
  }

  // Iteration.

  /// Iterates until the solution is complete, or another action is due.
  std::optional<Factor<T>> iterate() {
    if (!iteration_.is_started()) start_iteration();
    const auto should_pause = [&](double steps) {
      return choose_next_action(steps, costs_, state_).kind != SparseAction::Kind::Iterate;
    };
    const Outcome outcome = iteration_.resume(null_space_ ? &*null_space_ : nullptr, should_pause);
    state_.max_expected_cost =
        std::max(state_.max_expected_cost, compute_expected_cost(iteration_.max_expected_steps(), costs_, state_));
    state_.is_undetermined = outcome == Outcome::Undetermined;
    if (outcome == Outcome::Done && is_unscaled_)
      return iteration_.make_factor(make_identity(), -1, method_, std::move(attempts_));
    if (outcome == Outcome::Done && has_rhs_ && !needs_minimum_norm_)
      return iteration_.make_factor(get_scaled_preconditioner(), -1, method_, std::move(attempts_));
    if (outcome != Outcome::Done && outcome != Outcome::NeedsNullSpace) return std::nullopt;
    if (!null_space_) null_space_ = structure_.build_preconditioner(false, seed_, make_poll());
    if (outcome == Outcome::NeedsNullSpace || iteration_.is_interrupted()) return std::nullopt;
    if (null_space_->is_complete)
      return iteration_.make_factor(mark_spectral_if_verified(), null_space_->rank(), method_, std::move(attempts_));
    iteration_.start(get_scaled_preconditioner(), choose_max_nullity());
    return std::nullopt;
  }

  /// Probes are omitted if any minimiser will do, or if the pattern or the ridge may determine the null space. With
  /// similar column norms, scaling gains little, and unscaled iteration gives the minimum-norm solution without a null
  /// space.
  void start_iteration() {
    constexpr double max_unscaled_norm_ratio = 2;
    const bool may_be_complete =
        null_space_ ? null_space_->is_complete : structure_.has_two_entries_per_row() || structure_.is_damped();
    is_unscaled_ = !state_.has_iterated && has_rhs_ && !null_space_ && !may_be_complete && !state_.needs_rank &&
                   needs_minimum_norm_ && state_.norm_ratio <= max_unscaled_norm_ratio && !A_.is_rescaled();
    state_.has_iterated = true;
    if (is_unscaled_) return iteration_.start(make_identity(), 0);
    iteration_.start(get_scaled_preconditioner(),
                     has_rhs_ && (may_be_complete || !needs_minimum_norm_) ? 0 : choose_max_nullity());
  }

  /// Ends the current iteration, if any, and records it in the attempts.
  void abandon_iteration() {
    if (!iteration_.is_started()) return;
    record_attempt(method_,
                   state_.is_undetermined ? "The iteration could not determine the null space."
                                          : "At this convergence rate, a better preconditioner is cheaper.",
                   iteration_.finish());
  }

  void record_attempt(Method method, std::string_view reason, int iteration_count = 0) {
    attempts_.push_back({method, reason, iteration_count, PassCounter::take_count()});
  }

  [[nodiscard]] bool has_incomplete_factor() const { return state_.incomplete_entry_count > 0; }

  [[nodiscard]] Index choose_max_nullity() const {
    return state_.needs_rank ? 255 : state_.norm_ratio < 8 && !has_incomplete_factor() ? 3 : 31;
  }

  [[nodiscard]] PreconditionerPtr<T> get_scaled_preconditioner() const {
    return has_incomplete_factor() ? null_space_->M : scaling_;
  }

  [[nodiscard]] PreconditionerPtr<T> make_identity() const {
    return std::make_shared<IdentityPreconditioner<T>>(scaling_->column_norms(), A_.column_scale());
  }

  /// If the probes found no small singular value of AM, the incomplete factor is a spectral approximation of A, which
  /// refinement may use in its error estimate.
  [[nodiscard]] PreconditionerPtr<T> mark_spectral_if_verified() const {
    constexpr double max_inverse_eigenvalue = 100;
    if (!has_incomplete_factor() || iteration_.inverse_eigenvalue_bound() > max_inverse_eigenvalue)
      return null_space_->M;
    return std::make_shared<DeflatedPreconditioner<T>>(null_space_->M, NullSpace<T>(), true);
  }

  // Factors.

  /// Leaves the iteration as it is if A has neither a graph structure nor blocks of similar columns.
  void build_incomplete_factor() {
    state_.incomplete_cost = infinite_cost;
    KnownNullSpace<T> null_space = structure_.build_preconditioner(true, seed_, make_poll());
    if (structure_.factor_entry_count() == 0 || iteration_.is_interrupted()) return;
    abandon_iteration();
    null_space_ = std::move(null_space);
    state_.incomplete_entry_count = static_cast<double>(structure_.factor_entry_count());
    if (structure_.has_graph()) method_ = Method::ApproximateCholesky;
  }

  void load_cached_analysis() {
    if (cache_ == nullptr) return;
    const AnalysisCache::Entry cached = cache_->find(get_pattern());
    if (!cached.analysis || count_spare_entries(*cached.analysis) < 0) return;
    set_analysis(cached.analysis);
    state_.was_analysis_used = cached.was_used;
  }

  /// Leaves `analysis_` null if the factor would exceed the action's budget or the memory limit.
  void run_analysis(const SparseAction& action) {
    const double max_flops = std::min(costs_.convert_to_flops(action.cost_budget),
                                      count_elimination_flops(std::sqrt(2 * count_available_entries()), 0));
    const auto is_accepted = [&](double flops) {
      return (state_.estimated_flops = flops) <= action.max_estimated_flops;
    };
    const auto analysis = action.max_estimated_flops < infinite_cost && state_.estimated_flops == 0
                              ? SparseAnalysis::analyse_pattern(get_pattern(), max_flops, make_poll(), is_accepted)
                              : SparseAnalysis::analyse_pattern(get_pattern(), max_flops, make_poll());
    if (is_accepted(state_.estimated_flops))
      state_.analysis_target_cost = std::max(state_.analysis_target_cost, action.target_cost);
    if (!analysis) return;
    if (count_spare_entries(*analysis) < 0) return reject_exact_factor("The sparse factor would not fit in memory.");
    set_analysis(analysis);
    if (cache_ != nullptr) cache_->store(get_pattern(), {analysis_});
  }

  std::optional<Factor<T>> build_exact_factor(const SparseAction& action) {
    abandon_iteration();
    state_.failed_exact_budget = action.cost_budget;  // unless it succeeds, which ends the run
    try {
      if (!analysis_) run_analysis(action);
      if (!analysis_ || state_.exact_cost > action.cost_budget) return std::nullopt;
      if (auto factor = factor_exactly(action.cost_budget)) return factor;
      if (!iteration_.is_interrupted())
        reject_exact_factor("A has too many singular values below the accuracy of an affordable sparse factor.");
    } catch (const std::bad_alloc&) {
      reject_exact_factor("The sparse factor did not fit in memory.");
    }
    return std::nullopt;
  }

  std::optional<Factor<T>> factor_exactly(double cost_budget) {
    constexpr Index max_cheap_dense_cols = 1000;  // a dense factor gives the exact rank in milliseconds
    const bool allows_cholesky = state_.first_method != Method::SparseQR;
    const MatrixX<W> converted_rhs = std::same_as<T, W> ? MatrixX<W>() : copy_to_matrix<T>(B_).template cast<W>();
    ExactFactorOptions<W> options{
        .available_entries = count_spare_entries(*analysis_),
        .allows_cholesky = allows_cholesky,
        .allows_qr = estimate_qr_work(*analysis_) <= costs_.convert_to_flops(cost_budget) &&
                     count_qr_workspace(*analysis_) <= count_spare_entries(*analysis_),
        .allows_damping = has_rhs_ && A_->cols() > max_cheap_dense_cols && A_.null_cutoff() <= A_.default_cutoff(),
        .needs_null_space = needs_minimum_norm_,
        .B = view(converted_rhs)};
    if constexpr (std::same_as<T, W>) options.B = B_;
    const auto M =
        make_exact_factor<W>(structure_.get_augmented_system(), analysis_, structure_.norms(), options, make_poll());
    if (!M) return std::nullopt;
    if (cache_ != nullptr) cache_->store(get_pattern(), {analysis_, true});
    if (M->uses_qr() && allows_cholesky)
      record_attempt(Method::SparseCholesky, "A has too many singular values below the accuracy of a factor of AᴴA.");
    if (M->uses_qr() && has_rhs_) iteration_.set_iterate(M->compute_basic_solution().template cast<T>());
    return iteration_.make_factor(SinglePrecisionAdapter<T>::make(M), M->rank(),
                                  M->uses_qr() ? Method::SparseQR : Method::SparseCholesky, std::move(attempts_),
                                  PreconditionerQuality::Exact);
  }

  void set_analysis(std::shared_ptr<const SparseAnalysis> analysis) {
    analysis_ = std::move(analysis);
    state_.exact_cost = analysis_ ? costs_.estimate_factor_cost(*analysis_) : infinite_cost;
  }

  void reject_exact_factor(std::string_view reason) {
    set_analysis(nullptr);
    state_.failed_exact_budget = infinite_cost;
    record_attempt(Method::SparseCholesky, reason);
  }

  /// If only the exact factor was tried, its own reason is the more specific.
  Rejected make_rejection(std::string_view reason) {
    abandon_iteration();
    if (!state_.has_iterated && !attempts_.empty()) return {attempts_.back().reason};
    return {reason, std::move(attempts_)};
  }

  static double count_available_entries() {
    constexpr double memory_fraction = 0.6;
    return memory_fraction * memory_limit() / sizeof(W);
  }

  static double count_spare_entries(const SparseAnalysis& analysis) {
    return count_available_entries() -
           static_cast<double>(analysis.factor_entry_count + analysis.max_update_entry_count);
  }

  SparsityPattern get_pattern() { return structure_.get_augmented_system()->pattern(); }

  auto make_poll() {
    return [this] { return iteration_.poll_callback(); };
  }

  const WorkingMatrix<T>& A_;
  Seed seed_;
  const SparseCosts& costs_;
  AnalysisCache* cache_;
  bool has_rhs_;
  bool needs_minimum_norm_;
  View<const T> B_;
  PreconditionerPtr<T> scaling_;
  SparseStructure<T> structure_;
  ProbedIteration<T> iteration_;
  SparseState state_;
  bool is_unscaled_ = false;
  std::optional<KnownNullSpace<T>> null_space_;
  std::shared_ptr<const SparseAnalysis> analysis_;
  Method method_ = Method::ColumnScaling;  ///< That of the current iteration.
  std::vector<Attempt> attempts_;
};

}  // namespace sketchls::detail
