#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory_limit.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/precondition/plan.hpp>
#include <sketchls/precondition/sparse_plan.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// Executes the plan for one matrix. Each preconditioner is more expensive and more robust than the previous one.
/// Copies share the current preconditioner.
template <FloatingScalar T>
class PreconditionerSearch {
 public:
  /// The caller's sketch, if there is one, is tried first.
  explicit PreconditionerSearch(const Workload& workload, ErasedSketch<T> sketch = {})
      : workload_(workload), sketch_(std::move(sketch)), has_sketch_(sketch_) {}

  /// Returns the current preconditioner, building one if necessary. Building fixes the column scale of A, and throws if
  /// A is not finite. B is factored with A if `Workload::appended_rhs_count` is positive.
  Factor<T>& get_factor(WorkingMatrix<T>& A, View<const T> B = {}, Monitor<T>* monitor = nullptr) {
    if (!factor_) build_next_factor(A, B, monitor);
    return factor_.value();
  }

  /// Null before the first is built.
  [[nodiscard]] const Factor<T>* get_current_factor() const { return factor_ ? &*factor_ : nullptr; }
  [[nodiscard]] const Workload& workload() const { return workload_; }

  /// Copies the attempts to `summary`.
  void report_attempts(Summary& summary) const {
    summary.attempts = attempts_;
    summary.sketch_replaced = has_sketch_ && !plan_.empty();
  }

  /// Runs `iterate` with successive preconditioners while it stalls or diverges, and returns the best solution. If
  /// `has_fallback`, the last preconditioner also gets a limited budget instead of all remaining iterations.
  SKETCHLS_NOINLINE Solution<T> solve(WorkingMatrix<T>& A, View<const T> B, Monitor<T>& monitor,
                                      FunctionRef<Solution<T>(Factor<T>&, const IterationBudget<T>&)> iterate,
                                      bool has_fallback = false) {
    std::optional<Solution<T>> best;
    get_factor(A, B, &monitor);
    do {
      const int initial_iterations = monitor.iterations();
      const PassCounter passes(&*A, A.data().get());
      Solution<T> solution =
          iterate(*factor_, is_exhausted() && !has_fallback ? IterationBudget<T>(monitor) : make_budget(monitor));
      solution.method = factor_->method;
      solution.rank = factor_->rank;
      attempts_.back().iterations += monitor.iterations() - initial_iterations;
      attempts_.back().passes += passes.get_count();
      if (factor_->is_provisional && solution.converged()) {
        set_status(solution, monitor.interruption().value_or(Status::Stalled), monitor, solution.error);
        solution.reason += " The null space of A was not determined, so x may not have the minimum norm.";
      }
      const bool has_failed = solution.status == Status::Stalled || solution.status == Status::Diverged;
      if (!has_failed || !best || solution.error < best->error) best = std::move(solution);
      if (!has_failed) break;
      attempts_.back().reason = "Iteration stalled above the tolerance.";
    } while (!is_exhausted() && build_next_factor(A, B, &monitor));
    best->iterations = monitor.iterations();
    report_attempts(*best);
    return std::move(*best);
  }

 private:
  [[nodiscard]] bool is_exhausted() const { return !plan_.empty() && next_index_ == plan_.size(); }

  /// A sketched factor needs tens of iterations. Column scaling may need a multiple of n.
  [[nodiscard]] IterationBudget<T> make_budget(Monitor<T>& monitor) const {
    constexpr Index spectral_limit = 300;
    const Index scaling_limit = std::min<Index>(monitor.remaining() / 2, 10 * factor_->M->cols());
    return IterationBudget<T>(
        monitor,
        static_cast<int>(factor_->M->is_spectral() ? spectral_limit : std::max(spectral_limit, scaling_limit)));
  }

  /// Frees the current preconditioner, and builds the next one that passes its checks. Returns whether there is one.
  SKETCHLS_NOINLINE bool build_next_factor(WorkingMatrix<T>& A, View<const T> B, Monitor<T>* monitor) {
    factor_.reset();
    while (!factor_ && !is_exhausted()) {
      const PreconditionerFactory<T> factory =
          sketch_ ? PreconditionerFactory<T>(UserSketchFactory<T>{sketch_}) : select_next_factory(A);
      const Seed seed = workload_.seed + std::max<Seed>(next_index_, 1) - 1;
      const PassCounter passes(&*A, A.data().get());
      FactorizationResult<T> result = factory.build(
          {A, workload_.appended_rhs_count > 0 ? B : View<const T>{}, seed, monitor, workload_.needs_minimum_norm});
      attempts_.push_back({.method = factory.method, .reason = {}, .passes = passes.get_count()});
      if (auto* rescale = std::get_if<RescaleRequest<T>>(&result)) {
        attempts_.back().reason = "The columns had to be rescaled to keep their squares in range.";
        A.rescale(std::move(rescale->column_scale));
        plan_.clear();  // its condition estimate was computed from values that were out of range
        next_index_ = 0;
        continue;
      }
      sketch_ = nullptr;
      if (const auto* rejected = std::get_if<Rejected>(&result)) {
        attempts_.back() = {factory.method, rejected->reason, rejected->iterations, passes.get_count()};
        attempts_.insert(attempts_.end() - 1, rejected->earlier_attempts.begin(), rejected->earlier_attempts.end());
      } else {
        factor_ = std::move(*std::get_if<Factor<T>>(&result));
        attempts_.back() = {factor_->method, {}, factor_->iterations, passes.get_count()};
        factor_->is_provisional =
            factor_->is_provisional || (monitor != nullptr && monitor->interruption() == Status::Stopped);
        attempts_.insert(attempts_.end() - 1, factor_->earlier_attempts.begin(), factor_->earlier_attempts.end());
      }
    }
    A.freeze_scale();
    return factor_.has_value();
  }

  PreconditionerFactory<T> select_next_factory(const WorkingMatrix<T>& A) {
    if (plan_.empty()) {
      const Shape global_shape = A->shape().whole();
      const auto estimate_sigma_min = [&](Index cols) {
        return estimate_sampled_sigma_min(*A, global_shape.rows, cols);
      };
      workload_.has_ridge = A.has_ridge();
      MachineModel machine = get_machine_model();
      if (!global_shape.is_dense() && global_shape.cols > dense_factor_limit) {
        // The processes of a team must agree on the plan, and may share one machine.
        double inverse_bytes = 1 / memory_limit();
        sum_across(global_shape.team, &inverse_bytes, 1);
        machine.memory_bytes = 1 / inverse_bytes;
      }
      const CostModel<T> model(global_shape, A->methods(), workload_, machine);
      plan_ = Planner<T>(model, estimate_sigma_min).make_plan();
    }
    return plan_[next_index_++];
  }

  Workload workload_;
  ErasedSketch<T> sketch_;  ///< Null once it has been tried.
  bool has_sketch_;
  Plan<T> plan_;
  std::size_t next_index_ = 0;
  std::optional<Factor<T>> factor_;
  std::vector<Attempt> attempts_;
};
SKETCHLS_COMPILED_CLASS(PreconditionerSearch);

}  // namespace sketchls::detail
