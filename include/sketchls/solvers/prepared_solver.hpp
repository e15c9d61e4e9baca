#pragma once

#include <algorithm>
#include <mutex>
#include <optional>

#include <Eigen/SparseCore>

#include <sketchls/core/compiled.hpp>
#include <sketchls/solvers/covariance/covariance.hpp>
#include <sketchls/solvers/lstsq.hpp>

namespace sketchls::detail {

/// What Eigen's solver interface reports about a solve.
struct SolveOutcome {
  Eigen::ComputationInfo info = Eigen::InvalidInput;
  Index iterations = 0;
  double error = 0;
};

/// The outcome of the latest solve on any thread. Unlike its mutex, it can be copied.
class SynchronizedOutcome {
 public:
  SynchronizedOutcome() = default;
  SynchronizedOutcome(const SynchronizedOutcome& other) : outcome_(other.get()) {}
  SynchronizedOutcome& operator=(const SynchronizedOutcome& other) {
    set(other.get());
    return *this;
  }

  [[nodiscard]] SolveOutcome get() const {
    const std::scoped_lock lock(mutex_);
    return outcome_;
  }

  void set(const SolveOutcome& outcome) {
    const std::scoped_lock lock(mutex_);
    outcome_ = outcome;
  }

 private:
  mutable std::mutex mutex_;
  SolveOutcome outcome_;
};

/// The part of `LeastSquaresSolver` that depends only on the scalar type: a matrix with its preconditioner. Its members
/// are thread-safe. Their `options` may differ from the constructor's only in the tolerance and the iteration limit.
template <FloatingScalar T>
class PreparedSolver {
 public:
  /// `A_for_rank` is the same matrix, with sparse factories that determine the rank.
  SKETCHLS_NOINLINE PreparedSolver(const OperatorPtr<T>& A, const OperatorPtr<T>& A_for_rank,
                                   const LstsqOptions<T>& options)
      : solver_(make_lstsq_solver<T>(A, options, {.solve_count = expected_solve_count})),
        is_interrupted_(!prepare_solver(solver_, options)),
        A_for_rank_(A_for_rank) {}

  /// Whether the callback stopped the factorisation.
  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }

  /// A solver that has the rank and the null space of A, if they can be determined.
  [[nodiscard]] SKETCHLS_NOINLINE const LeastSquares<T>& get_solver_with_rank(const LstsqOptions<T>& options) const {
    if (!A_for_rank_->shape().has_sparse_rows() || solver_.rank() >= 0 || options.find_rank) return solver_;
    std::call_once(rank_once_flag_, [&] {
      prepare_solver(solver_with_rank_.emplace(make_lstsq_solver<T>(A_for_rank_, options, {})), options);
    });
    return *solver_with_rank_;
  }

  [[nodiscard]] SKETCHLS_NOINLINE MatrixResult<T> solve(View<const T> B, const MatrixX<T>& guess,
                                                        const LstsqOptions<T>& options,
                                                        SynchronizedOutcome& outcome) const {
    LeastSquares<T> local_solver = solver_;  // shares the factor, and may replace it for this solve alone
    MatrixResult<T> result = solve_lstsq(local_solver, B, options, guess);
    outcome.set(merge_outcome({Eigen::Success}, result));
    return result;
  }

  /// Converts B to dense form in batches of columns. It validates `options.guess`, but does not use it.
  [[nodiscard]] SKETCHLS_NOINLINE Eigen::SparseMatrix<T> solve_sparse(const Eigen::SparseMatrix<T>& B,
                                                                      const LstsqOptions<T>& options,
                                                                      SynchronizedOutcome& outcome) const {
    constexpr Index batch_size = 16;
    require_size("b", B.rows(), "rows", A_for_rank_->rows(), "one for each row of A");
    Eigen::SparseMatrix<T> X(solver_.problem().cols(), B.cols());
    check_guess(options.guess, X.rows(), X.cols());
    SolveOutcome combined{Eigen::Success};
    for (Index first = 0; first < B.cols(); first += batch_size) {
      const MatrixX<T> B_batch = B.middleCols(first, std::min<Index>(batch_size, B.cols() - first));
      const MatrixResult<T> result = solve(view(B_batch), {}, options, outcome);
      combined = merge_outcome(combined, result);
      for (Index c = 0; c < B_batch.cols(); ++c) {
        X.startVec(first + c);
        for (Index j = 0; j < X.rows(); ++j) {
          if (result.x(j, c) != T{0}) X.insertBack(j, first + c) = result.x(j, c);
        }
      }
    }
    X.finalize();
    outcome.set(combined);
    return X;
  }

  /// Throws `std::runtime_error` if a solve does not converge.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixX<T> compute_covariance(View<const T> b,
                                                                const CovarianceOptions& covariance_options,
                                                                const LstsqOptions<T>& options) const {
    check_covariance_options(solver_.problem(), covariance_options);
    return Covariance<T>(get_solver_with_rank(options), covariance_options,
                         {.tolerance = options.tolerance, .max_iterations = options.max_iterations})(b);
  }

 private:
  static constexpr Index expected_solve_count = 4;

  /// Builds the preconditioner. Returns false if `options.callback` stopped that.
  static bool prepare_solver(LeastSquares<T>& solver, const LstsqOptions<T>& options) {
    Monitor<T> monitor(RefinementOptions<T>{.callback = options.callback}, solver.problem().cols());
    solver.prepare(&monitor);
    return !monitor.interruption();
  }

  /// The worse of `outcome` and that of `result`, in each member.
  static SolveOutcome merge_outcome(const SolveOutcome& outcome, const MatrixResult<T>& result) {
    const double error = find_max_abs_part(result.backward_error);
    return {result.converged() ? outcome.info : Eigen::NoConvergence,
            std::max<Index>(outcome.iterations, result.iterations), std::max(outcome.error, error)};
  }

  LeastSquares<T> solver_;
  bool is_interrupted_;
  OperatorPtr<T> A_for_rank_;
  mutable std::once_flag rank_once_flag_;
  mutable std::optional<LeastSquares<T>> solver_with_rank_;
};
SKETCHLS_COMPILED_CLASS(PreparedSolver);

}  // namespace sketchls::detail
