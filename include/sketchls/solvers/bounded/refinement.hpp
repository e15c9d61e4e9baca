#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/iterate/budget.hpp>
#include <sketchls/iterate/reason.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/solvers/bounded/method.hpp>

namespace sketchls::detail {

/// Runs methods on the right-hand sides of a bounded problem. An iteration computes the gradients of all of them in one
/// pass over A, and takes a step for each. Those that do not converge are left to the next method.
template <RealScalar T>
class BoundedRefinement {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;
  using MethodFactory = FunctionRef<std::unique_ptr<BoxMethod<Real>>()>;

  /// The limits on one method's run.
  struct Limits {
    int max_iterations;
    int max_stalled_iterations;  ///< The limit on consecutive iterations without progress.
    bool is_parallel = false;    ///< Whether threads may process right-hand sides, each with its own method object.
  };

  /// The scaling of `problem` must be final. `lower` and `upper` apply to a right-hand side with scale factor 1.
  /// The initial iterate is the projection of `guess` onto the box. A guess that is empty, or has ε‖x‖ ≥ ‖b‖ for unit
  /// columns, is replaced by zero.
  BoundedRefinement(const Problem<T>& problem, const ColumnScales<Real>& scales, Vector lower, Vector upper,
                    const MatrixX<T>& guess, Monitor<T>& monitor)
      : problem_(problem),
        scales_(scales),
        lower_(std::move(lower)),
        upper_(std::move(upper)),
        monitor_(monitor),
        states_(problem.b().cols) {
    solution_.X =
        guess.size() > 0 ? problem.scale_solution(view(guess)) : make_zero_matrix<T>(problem.cols(), problem.b().cols);
    solution_.residual_norms = solution_.backward_errors = VectorX<T>::Zero(solution_.X.cols());
    for (Index c = 0; c < solution_.X.cols(); ++c) {
      auto x = solution_.X.col(c);
      for (Index j = 0; j < x.size(); ++j) x[j] = scales.norms[j] > 0 ? x[j] : 0;
      if (!(x.template cast<Real>().cwiseProduct(scales.norms).norm() * epsilon<T> < problem.b_norms()[c])) x.setZero();
      project_column(c);
    }
    next_X_ = solution_.X;
  }

  [[nodiscard]] bool is_finished() const { return monitor_.interruption() || list_unconverged().empty(); }

  /// `gradient_at_zero` is AᵀB or empty; it saves a pass if X is zero.
  void run(MethodFactory make_method, const Limits& limits, View<const T> gradient_at_zero = {}) {
    std::vector<Index> pending = list_unconverged();
    for (const Index c : pending) states_[c] = {StallDetector(min_reduction, limits.max_stalled_iterations)};
    const MethodContext context{make_method, pending.size() == 1 || !limits.is_parallel ? make_method() : nullptr};
    bool has_stepped = !gradient_at_zero.empty() && solution_.X.isZero(0) && !monitor_.interruption();
    if (has_stepped) {
      step_columns(context, pending, gradient_at_zero, problem_.b_norms().cwiseAbs2(), false);
      solution_.X = next_X_;
    }
    for (int iteration = 0;; ++iteration, has_stepped = true) {
      measure_and_step(context, pending);
      if (has_stepped) IterationBudget<T>(monitor_).record_iteration(solution_.X, solution_.backward_errors.maxCoeff());
      std::erase_if(pending, [&](Index c) { return states_[c].converged || states_[c].stall_detector.has_stalled(); });
      if (pending.empty() || monitor_.interruption() || iteration == limits.max_iterations) return;
      for (const Index c : pending) solution_.X.col(c) = next_X_.col(c);
    }
  }

  /// No returned column has a larger residual than the feasible point nearest to zero. One that does, by more than
  /// rounding error, is replaced by that point and counts as not converged, whatever its backward error.
  [[nodiscard]] Solution<T> take_solution() && {
    const Status status =
        list_unconverged().empty() ? Status::Converged : monitor_.interruption().value_or(Status::Stalled);
    set_status(solution_, status, monitor_, find_max_abs_part(solution_.backward_errors));
    solution_.iterations = monitor_.iterations();
    for (Index c = 0; c < std::ssize(states_); ++c) {
      const T slack = states_[c].converged ? T{1.01F} : T{1};
      if (states_[c].converged && solution_.residual_norms[c] <= slack * problem_.b_norms()[c]) continue;
      const VectorX<T> last_x = solution_.X.col(c);
      solution_.X.col(c).setZero();
      project_column(c);
      const T norm = residual_norms<T>(problem_.A(), view(solution_.X).col(c), problem_.b().col(c))[0];
      if (solution_.residual_norms[c] <= slack * norm) {
        solution_.X.col(c) = last_x;
        continue;
      }
      if (solution_.converged()) {
        solution_.status = Status::Stalled;
        solution_.reason =
            format_message("The residual was {} times that of the feasible point nearest to zero, which replaced x.",
                           solution_.residual_norms[c] / norm);
      }
      solution_.residual_norms[c] = norm;
      solution_.backward_errors[c] = not_computed<T>;
    }
    return std::move(solution_);
  }

 private:
  static constexpr Index block_columns = 128;    // right-hand sides in a pass
  static constexpr Index group_columns = 16;     // consecutive right-hand sides that reuse one factor
  static constexpr double min_reduction = 0.25;  // progress means that the error falls to this fraction of its value

  /// The progress of one right-hand side under the current method.
  struct ColumnState {
    StallDetector stall_detector{min_reduction, 0};
    double min_residual_norm = std::numeric_limits<double>::infinity();
    bool converged = false;
  };

  struct MethodContext {
    MethodFactory make_method;
    std::unique_ptr<BoxMethod<Real>> shared_method;  ///< Null if each group of right-hand sides makes its own.
  };

  [[nodiscard]] std::vector<Index> list_unconverged() const {
    std::vector<Index> columns;
    for (Index c = 0; c < std::ssize(states_); ++c) {
      if (!states_[c].converged) columns.push_back(c);
    }
    return columns;
  }

  [[nodiscard]] T scale_bound(const Vector& bounds, Index j, Index c) const {
    return static_cast<T>(bounds[j] * problem_.get_rhs_scale(c));
  }

  void project_column(Index c) {
    for (Index j = 0; j < solution_.X.rows(); ++j)
      solution_.X(j, c) = std::clamp(solution_.X(j, c), scale_bound(lower_, j, c), scale_bound(upper_, j, c));
  }

  void measure_and_step(const MethodContext& context, std::span<const Index> pending) {
    const auto run_block = [&](Index block, int) {
      const auto columns = pending.subspan(block * block_columns)
                               .first(std::min(block_columns, std::ssize(pending) - block * block_columns));
      const Index count = std::ssize(columns);
      MatrixX<T> copies[2];
      const auto select_columns = [&](View<const T> matrix, MatrixX<T>& copy) -> View<const T> {
        if (columns.back() - columns.front() < count) return matrix.middle_cols(columns.front(), count);
        copy.resize(matrix.rows, count);
        copy_block<T>(matrix, {}, {0, columns.data()}, view(copy));
        return view(copy);
      };
      const Fused<T> fused = gradient<T>(problem_.A(), select_columns(view(solution_.X), copies[0]),
                                         select_columns(problem_.b(), copies[1]));
      step_columns(context, columns, view(fused.G), fused.squared_norms, true);
    };
    const Index block_count = ceil_div(std::ssize(pending), block_columns);
    if (context.shared_method == nullptr && problem_.A().shape().has_rows())
      return run_large_tasks(block_count, true, run_block);
    for (Index block = 0; block < block_count; ++block) run_block(block, 0);
  }

  /// `is_measured` means that G was computed in full precision. Only then can it certify convergence.
  void step_columns(const MethodContext& context, std::span<const Index> columns, View<const T> G,
                    const VectorX<T>& squared_residuals, bool is_measured) {
    const Index n = problem_.cols();
    const Index count = std::ssize(columns);
    parallel_ranges(count, context.shared_method != nullptr ? count : group_columns, [&](Index first, Index size) {
      const auto local_method = context.shared_method != nullptr ? nullptr : context.make_method();
      BoxMethod<Real>& method = local_method ? *local_method : *context.shared_method;
      BoxPoint<Real> point{Iterate<Real>{Vector(n), Vector(n)}, Vector(n), Vector(n)};
      for (Index i = first; i < first + size; ++i) {
        const Index c = columns[i];
        for (Index j = 0; j < n; ++j) {
          point.x[j] = solution_.X(j, c);
          point.g[j] = G(j, i);
          point.lower[j] = scale_bound(lower_, j, c);
          point.upper[j] = scale_bound(upper_, j, c);
        }
        point.squared_residual = squared_residuals[i];
        const BoxError error{compute_error_norms(point, scales_, problem_.b_norms()[c])};
        if (is_measured) {
          check_and_step(c, method, point, error);
        } else if (error.g > 0) {
          method.step(c, point, error, std::numeric_limits<double>::infinity(), false);
        }
        if (all_finite(point.x.template cast<T>())) next_X_.col(c) = point.x.template cast<T>();
      }
    });
  }

  /// A column has converged at the tolerance, or at `accepted_error_epsilons`·ε once its error stops decreasing.
  void check_and_step(Index c, BoxMethod<Real>& method, BoxPoint<Real>& point, const BoxError& error) {
    const double tolerance = monitor_.tolerance();
    ColumnState& state = states_[c];
    BoxStep step{error.bound};
    if (step.error > tolerance)
      step = method.step(c, point, error, tolerance, state.stall_detector.stalled_count() > 0);
    step.error = std::min(step.error, error.bound);

    const bool has_residual_decreased =
        error.r < state.min_residual_norm - accepted_error_epsilons * epsilon<T> * error.term_magnitude;
    if (has_residual_decreased) state.stall_detector.restart();
    const bool has_error_decreased = state.stall_detector.record_error(step.error);
    state.min_residual_norm = std::min(state.min_residual_norm, error.r);
    state.converged =
        step.error <= tolerance || (!has_error_decreased && step.error <= accepted_error_epsilons * epsilon<T>);
    solution_.residual_norms[c] = static_cast<T>(error.r);
    solution_.backward_errors[c] = static_cast<T>(step.error);
    if (state.converged && step.is_negligible) solution_.X.col(c) = point.x.template cast<T>();
  }

  const Problem<T>& problem_;
  const ColumnScales<Real>& scales_;
  Vector lower_;
  Vector upper_;
  Monitor<T>& monitor_;
  std::vector<ColumnState> states_;
  Solution<T> solution_;  ///< The most recently evaluated points.
  MatrixX<T> next_X_;     ///< The points after the step from `solution_`.
};

}  // namespace sketchls::detail
