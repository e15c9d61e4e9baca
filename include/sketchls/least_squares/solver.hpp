#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/least_squares/tall.hpp>
#include <sketchls/least_squares/wide.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/precondition/stiff_weights.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// Solves a prepared problem of any shape and rank to rounding level, for successive sets of right-hand sides. Copies
/// share the factor.
template <FloatingScalar T>
class LeastSquares {
 public:
  /// The caller's sketch, if there is one, is tried first.
  SKETCHLS_NOINLINE LeastSquares(Problem<T> problem, const Workload& requested_workload, ErasedSketch<T> sketch = {})
      : problem_(std::move(problem)),
        global_row_count_(problem_.data().shape().whole().rows),
        is_wide_(!requested_workload.needs_exact_factor && global_row_count_ < problem_.cols()),
        workload_(adjust_workload(requested_workload)),
        sketch_(std::move(sketch)),
        search_(workload_, sketch_) {}

  [[nodiscard]] auto& problem(this auto& self) { return self.problem_; }

  [[nodiscard]] const Workload& workload() const { return workload_; }

  /// Null before `prepare`, and for a wide A.
  [[nodiscard]] const Preconditioner<T>* preconditioner() const {
    return search_.get_current_factor() != nullptr ? search_.get_current_factor()->M.get() : nullptr;
  }

  /// Builds the first preconditioner, if there is none yet.
  SKETCHLS_NOINLINE void prepare(Monitor<T>* monitor = nullptr) {
    if (is_empty() || wide_solver_ || search_.get_current_factor() != nullptr) return;
    if (is_wide_) wide_solver_.emplace(problem_, workload_, sketch_, monitor);
    if (!is_wide_) search_.get_factor(problem_.matrix(), problem_.b(), monitor);
    check_weights(rank());
  }

  /// −1 if the rank is unknown.
  [[nodiscard]] Index rank() const {
    return wide_solver_                              ? wide_solver_->rank()
           : search_.get_current_factor() != nullptr ? search_.get_current_factor()->rank
           : is_empty()                              ? 0
                                                     : -1;
  }

  /// Solves for the problem's current right-hand sides.
  SKETCHLS_NOINLINE MatrixResult<T> solve(const RefinementOptions<T>& options) {
    Monitor<T> monitor = problem_.make_monitor(options);
    prepare(&monitor);
    Solution<T> solution;
    if (is_empty() || problem_.b().cols == 0) {
      static_cast<Summary&>(solution) = {Status::Converged, Method::TallQR, 0, rank()};
      solution.X = make_zero_matrix<T>(problem_.cols(), problem_.b().cols);
      solution.backward_errors = make_constant_vector<RealOf<T>>(problem_.b().cols, 0);
    } else if (wide_solver_) {
      solution = wide_solver_->solve(problem_, monitor);
    } else {
      solution = solve_tall(search_, problem_.matrix(), problem_.b(), problem_.b_norms(),
                            problem_.scale_solution(view(options.guess)), monitor);
    }
    check_weights(solution.rank);  // a fallback factor may have a different rank
    rank_check_.apply(solution);
    return problem_.make_checked_result(std::move(solution));
  }

  /// F·Y, where FFᴴ is (AᴴA + ridge)⁺ or an approximation to it, in the user's scaling. F has `rank()` columns if the
  /// rank is known. Requires `prepare`, and for a wide A an `exact` workload.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixX<T> apply_factor(MatrixX<T> Y) const {
    if (search_.get_current_factor() == nullptr) return make_zero_matrix<T>(problem_.cols(), Y.cols());
    return apply_unscaled(*search_.get_current_factor()->M, problem_.matrix().column_scale(), std::move(Y));
  }

  /// Fᴴ·G.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixX<T> apply_factor_adjoint(MatrixX<T> G) const {
    if (search_.get_current_factor() == nullptr) return MatrixX<T>(0, G.cols());
    return apply_adjoint_unscaled(*search_.get_current_factor()->M, problem_.matrix().column_scale(), std::move(G));
  }

 private:
  [[nodiscard]] bool is_empty() const { return global_row_count_ == 0 || problem_.cols() == 0; }

  void check_weights(Index rank) {
    if (!is_empty() && rank_check_.rank() != rank) rank_check_ = {problem_, rank};
  }

  /// Appending many right-hand sides to A's factorisation would cost more than the passes that it saves. A
  /// wide A is solved through its transpose, whose null space is needed for any minimiser.
  [[nodiscard]] Workload adjust_workload(Workload adjusted_workload) const {
    if (is_wide_ || adjusted_workload.appended_rhs_count > std::max<Index>(problem_.cols() / 2, 32))
      adjusted_workload.appended_rhs_count = 0;
    adjusted_workload.needs_minimum_norm = adjusted_workload.needs_minimum_norm || is_wide_;
    return adjusted_workload;
  }

  Problem<T> problem_;
  Index global_row_count_;
  bool is_wide_;
  Workload workload_;
  ErasedSketch<T> sketch_;
  PreconditionerSearch<T> search_;
  std::optional<WideSolver<T>> wide_solver_;
  WeightedRankCheck<T> rank_check_;
};
SKETCHLS_COMPILED_CLASS(LeastSquares);

}  // namespace sketchls::detail
