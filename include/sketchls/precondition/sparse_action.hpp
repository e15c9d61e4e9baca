#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include <sketchls/core/result.hpp>
#include <sketchls/precondition/sparse_costs.hpp>

// The choice among the sparse methods. Column scaling has no setup cost, so it runs first. Its convergence rate
// predicts the remaining cost, and a better preconditioner is built once that is cheaper: the exact factor if the
// symbolic analysis shows little fill-in, otherwise an incomplete factor (approximate Cholesky or block scaling).
namespace sketchls::detail {

/// What is known about a sparse problem. Costs are in nanoseconds.
struct SparseState {
  Method first_method = Method::Automatic;  ///< `ApproximateCholesky`: start with it. An exact factor: use only it.
  double dense_cost_limit = infinite_cost;  ///< Above this cost, A is left to a dense factorisation.
  double factor_cost_limit = infinite_cost;
  bool needs_rank = false;
  bool can_iterate = true;  ///< Enough iterations remain to measure the rate, and they resolve the rank tolerance.
  double norm_ratio = 1;    ///< The largest column norm divided by the smallest.

  bool has_iterated = false;
  bool is_undetermined = false;  ///< The iteration could not determine the null space.
  double max_expected_cost = 0;  ///< The largest forecast so far.

  std::optional<double> incomplete_cost{};  ///< Empty until the pattern is classified; infinite once it was tried.
  double incomplete_entry_count = 0;        ///< Positive if the incomplete factor is in use.

  double exact_cost = infinite_cost;  ///< Finite if there is a symbolic analysis.
  bool was_analysis_used = false;     ///< An earlier matrix of this pattern was factored.
  double estimated_flops = 0;         ///< A cheap estimate for the exact factor; 0 if there is none yet.
  double analysis_target_cost = 0;    ///< The cost that the latest analysis had to improve on.
  double failed_exact_budget = 0;     ///< The largest budget with which the exact factor failed.
};

struct SparseAction {
  enum class Kind : std::uint8_t {
    Iterate,
    ClassifyPattern,
    Analyse,
    BuildIncompleteFactor,
    BuildExactFactor,
    RefineUnscaled,  ///< Unscaled iteration gives the minimum norm without a null space.
    Reject,
  };

  Kind kind;
  double cost_budget = infinite_cost;          ///< For the exact factor and its analysis.
  double target_cost = 0;                      ///< The cost that an analysis has to improve on.
  double max_estimated_flops = infinite_cost;  ///< An analysis is skipped if the cheap estimate exceeds this.
  std::string_view reason{};                   ///< For `Reject`.
};

/// The cost of `expected_steps` with the current preconditioner. The first steps with an incomplete factor converge
/// slowest, so its forecast is halved.
inline double compute_expected_cost(double expected_steps, const SparseCosts& costs, const SparseState& state) {
  const double step_cost = costs.estimate_step_cost(state.incomplete_entry_count);
  return std::min(
      {expected_steps * step_cost / (state.incomplete_entry_count > 0 ? 2 : 1), state.factor_cost_limit, 1e18});
}

/// Iteration is skipped if the exact factor costs only a few steps, even with full fill-in.
inline SparseAction choose_first_action(const SparseCosts& costs, const SparseState& state) {
  using enum SparseAction::Kind;
  constexpr double break_even_steps = 150;
  const double break_even_cost = break_even_steps * costs.estimate_step_cost();
  const bool is_dense_factor_cheap = count_elimination_flops(costs.cols(), 0) < costs.convert_to_flops(break_even_cost);
  const bool prefers_exact_factor =
      is_exact_sparse_method(state.first_method) || state.was_analysis_used || state.exact_cost < break_even_cost ||
      (state.first_method == Method::Automatic && (is_dense_factor_cheap || !state.can_iterate));
  if (prefers_exact_factor && state.factor_cost_limit > state.failed_exact_budget)
    return {BuildExactFactor, state.factor_cost_limit};
  if (is_exact_sparse_method(state.first_method))
    return {.kind = Reject, .reason = "The sparse factor has too much fill-in."};
  return {state.first_method == Method::ApproximateCholesky && !state.incomplete_cost ? BuildIncompleteFactor
                                                                                      : Iterate};
}

/// The action once iteration has failed, or costs more than a dense factor.
inline SparseAction choose_fallback_action(double max_expected_cost, const SparseState& state) {
  using enum SparseAction::Kind;
  // Unscaled iteration is slower by about the ratio of the column norms.
  const double unscaled_cost = state.is_undetermined && !state.needs_rank
                                   ? std::max(1.0, state.norm_ratio / 2) * max_expected_cost
                                   : infinite_cost;
  if (const double budget = std::min(state.factor_cost_limit, unscaled_cost); budget > state.failed_exact_budget)
    return {BuildExactFactor, budget};
  if (max_expected_cost >= state.dense_cost_limit) return {.kind = Reject, .reason = "A dense factor is cheaper."};
  if (state.needs_rank) return {.kind = Reject, .reason = "No sparse method could determine the null space."};
  return {RefineUnscaled};
}

/// The symbolic analysis, if it may find a factor that is cheaper than `best_cost`.
inline std::optional<SparseAction> choose_analysis(double best_cost, const SparseCosts& costs,
                                                   const SparseState& state) {
  constexpr double budget_growth = 3;  // between two analyses that exceed their budget
  constexpr double max_analysis_ratio = 30;
  if (state.exact_cost < infinite_cost || state.failed_exact_budget == infinite_cost ||
      best_cost <= costs.estimate_analysis_cost() + costs.estimate_min_factor_cost() ||
      best_cost <= budget_growth * state.analysis_target_cost)
    return std::nullopt;
  // The cheap estimate of the flops can veto the analysis while an incomplete factor is left to try, or the one in use
  // costs under `max_analysis_ratio` analyses.
  const double budget = 2 * budget_growth * best_cost;
  double max_estimated_cost = infinite_cost;
  if (state.incomplete_cost < infinite_cost) max_estimated_cost = std::min(*state.incomplete_cost, budget);
  if (state.incomplete_entry_count > 0 && best_cost < max_analysis_ratio * costs.estimate_analysis_cost())
    max_estimated_cost = best_cost;
  const double max_estimated_flops = costs.convert_to_flops(max_estimated_cost);
  if (state.estimated_flops > max_estimated_flops) return std::nullopt;
  return SparseAction{SparseAction::Kind::Analyse, std::min(state.factor_cost_limit, budget), best_cost,
                      max_estimated_flops};
}

/// The next action, if the current iteration is forecast to take `expected_steps`. It is a pure function.
inline SparseAction choose_next_action(double expected_steps, const SparseCosts& costs, const SparseState& state) {
  using enum SparseAction::Kind;
  if (!state.has_iterated) return choose_first_action(costs, state);
  const double expected_cost = compute_expected_cost(expected_steps, costs, state);
  const double max_expected_cost = std::max(state.max_expected_cost, expected_cost);
  if (state.is_undetermined || max_expected_cost >= state.dense_cost_limit)
    return choose_fallback_action(max_expected_cost, state);
  if (expected_cost < costs.estimate_min_factor_cost()) return {Iterate};
  if (!state.incomplete_cost) return {ClassifyPattern};
  const double best_cost = std::min(expected_cost, *state.incomplete_cost);
  if (const auto analysis = choose_analysis(best_cost, costs, state)) return *analysis;
  if (state.exact_cost <= best_cost) return {BuildExactFactor, state.factor_cost_limit};
  return {*state.incomplete_cost <= expected_cost ? BuildIncompleteFactor : Iterate};
}

}  // namespace sketchls::detail
