#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// Rejects a solution if the weighted A has less rank than the same rows have without weights. Some direction is then
/// determined only by rows of small weight, below the rounding errors of the others, and no backward error shows it.
template <FloatingScalar T>
class WeightedRankCheck {
 public:
  WeightedRankCheck() = default;

  /// `rank` is that of the weighted A. If it is not full and the weights are stiff, this factors the unweighted A.
  WeightedRankCheck(const Problem<T>& problem, Index rank) : rank_(rank) {
    const Regression<T>& regression = problem.regression();
    if (rank < 0 || rank == problem.cols() || problem.matrix().has_ridge() || !regression.has_stiff_weights()) return;
    const Regression<T> unweighted = regression.make_unweighted();
    WorkingMatrix<T> A(unweighted.matrix(), {.offsets = Problem<T>::compute_offsets(unweighted),
                                             .rank_tolerance = problem.matrix().null_cutoff()});
    unweighted_rank_ = PreconditionerSearch<T>({}).get_factor(A).rank;
    weight_ratio_ = regression.compute_weight_ratio();
  }

  [[nodiscard]] Index rank() const { return rank_; }

  /// Changes `Converged` or `Approximate` to `Stalled` if the weights lost rank.
  void apply(Summary& summary) const {
    if (unweighted_rank_ <= rank_ || !(summary.converged() || summary.status == Status::Approximate)) return;
    summary.status = Status::Stalled;
    summary.reason = format_message(
        "The weighted A has rank {} but the unweighted A has rank {}: max(weights)/min(weights) = {} is too large "
        "for the precision of the scalar type.",
        rank_, unweighted_rank_, weight_ratio_);
    if (!summary.attempts.empty()) summary.attempts.back().reason = "The weights reduced the numerical rank of A.";
  }

 private:
  Index rank_ = -1;
  Index unweighted_rank_ = -1;
  double weight_ratio_ = 1;
};

/// The result for the one right-hand side of a problem, after a `WeightedRankCheck`.
template <FloatingScalar T>
Result<T> report_single_rhs(const Problem<T>& problem, Solution<T> solution) {
  if (solution.converged()) WeightedRankCheck<T>(problem, solution.rank).apply(solution);
  return problem.make_checked_result(std::move(solution)).column(0);
}

}  // namespace sketchls::detail
