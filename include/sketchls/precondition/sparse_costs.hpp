#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/factor/sparse/analysis.hpp>
#include <sketchls/precondition/cost_model.hpp>

namespace sketchls::detail {

/// The estimates of a `CostModel` for the sparse methods, in nanoseconds and for any scalar type.
class SparseCosts {
 public:
  template <FloatingScalar T>
  explicit SparseCosts(const CostModel<T>& model)
      : times_(model.machine().sparse_solver),
        rows_(model.rows()),
        cols_(model.cols()),
        entry_count_(static_cast<double>(model.shape().entries)),
        pair_count_(model.shape().pairs),
        rhs_count_(static_cast<double>(model.workload().rhs_count * model.workload().solve_count)),
        reals_per_scalar_(reals_per_scalar<T>),
        flop_rate_(model.machine().front_efficiency * model.machine().flops / (reals_per_scalar_ * reals_per_scalar_)) {
  }

  [[nodiscard]] double cols() const { return cols_; }

  /// The number of right-hand sides, summed over all solves.
  [[nodiscard]] double rhs_count() const { return rhs_count_; }

  /// An approximate lower bound for any sparse method.
  [[nodiscard]] double estimate_min_solve_cost() const {
    constexpr double step_count = 60;
    return std::min(step_count * rhs_count_ * estimate_step_cost(),
                    estimate_analysis_cost() + estimate_min_factor_cost());
  }

  /// A conjugate gradient step on one vector, with a preconditioner of `factor_entries` entries.
  [[nodiscard]] double estimate_step_cost(double factor_entries = 0) const {
    return reals_per_scalar_ * (times_.step_entry * entry_count_ + times_.step_row * rows_ +
                                times_.step_column * cols_ + times_.step_factor_entry * factor_entries) +
           times_.step_overhead;
  }

  /// The ordering and the symbolic factorisation.
  [[nodiscard]] double estimate_analysis_cost() const {
    return times_.analysis_entry * entry_count_ + times_.analysis_column * cols_;
  }

  /// The numerical factorisation, its null vectors and the solves: a lower bound, and the estimate for an analysis.
  [[nodiscard]] double estimate_min_factor_cost() const {
    return estimate_factor_cost(0, 0) + 3 * rhs_count_ * estimate_step_cost(8 * cols_);
  }
  [[nodiscard]] double estimate_factor_cost(const SparseAnalysis& symbolic) const {
    constexpr double solves_per_rhs = 3;
    const auto entries = static_cast<double>(symbolic.factor_entry_count);
    return estimate_factor_cost(symbolic.work(), entries) +
           solves_per_rhs * rhs_count_ *
               (estimate_step_cost() + reals_per_scalar_ * times_.substitution_factor_entry * entries);
  }

  /// The factorisation flops that can be done in `nanoseconds`.
  [[nodiscard]] double convert_to_flops(double nanoseconds) const { return nanoseconds * flop_rate_; }

  /// Approximate Cholesky, and the steps that it usually needs.
  [[nodiscard]] double estimate_approximate_cholesky_cost() const {
    constexpr double step_count = 45;
    const double edge_count = std::min(rows_, 3 * cols_);
    return times_.graph_entry * entry_count_ + times_.graph_edge * edge_count +
           step_count * rhs_count_ * estimate_step_cost(2.5 * edge_count);
  }

  /// Block orthonormalisation and the steps that it needs if it is effective, divided by the probability that it is.
  [[nodiscard]] double estimate_block_scaling_cost() const {
    constexpr double step_count = 40;
    constexpr double success_probability = 0.3;
    return (times_.block_scaling_entry * entry_count_ + step_count * rhs_count_ * estimate_step_cost()) /
           success_probability;
  }

 private:
  [[nodiscard]] double estimate_factor_cost(double work, double factor_entries) const {
    return work / flop_rate_ + times_.assembly_entry * entry_count_ + times_.assembly_column * cols_ +
           reals_per_scalar_ * (times_.assembly_pair * std::min(pair_count_, 6 * std::sqrt(cols_) * entry_count_) +
                                times_.assembly_factor_entry * factor_entries);
  }

  MachineModel::SparseSolverTimes times_;
  double rows_;
  double cols_;
  double entry_count_;
  double pair_count_;
  double rhs_count_;
  double reals_per_scalar_;
  double flop_rate_;
};

}  // namespace sketchls::detail
