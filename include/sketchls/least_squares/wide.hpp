#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/craig.hpp>
#include <sketchls/least_squares/tall.hpp>
#include <sketchls/least_squares/wide_direct.hpp>
#include <sketchls/precondition/search.hpp>

namespace sketchls::detail {

/// Computes the minimum-norm solution of a problem with fewer rows than columns.
///
/// Ax = b is (Aᵀ)ᴴx̄ = b̄, so Craig's method solves it with any preconditioner of the tall Aᵀ, whose ridge rows add
/// unknowns that absorb the residual. But a column of A with a large norm is a dominant row of Aᵀ, whose rounding
/// errors can mask the other rows. If that may have happened, it falls back to `WideDirectSolver`; or, for a large
/// sparse A, to `solve_tall`.
template <FloatingScalar T>
class WideSolver {
 public:
  using Real = RealOf<T>;

  /// Determines the scaling of `problem`, and factors it. No right-hand side is appended.
  WideSolver(Problem<T>& problem, const Workload& workload, ErasedSketch<T> sketch, Monitor<T>* monitor)
      : norms_(problem.equilibrate(true)),
        can_solve_directly_(WideDirectSolver<T>::is_affordable(problem.data().shape().whole())),
        search_(workload, std::move(sketch)),
        fallback_search_(workload) {
    const WorkingMatrix<T>& A = problem.matrix();
    scale_ = compute_column_scale(A);
    row_norms_ = scale_.size() > 0 ? norms_.cwiseProduct(scale_) : norms_;
    const double norm_ratio =
        scale_.size() > 0 && count_positive(scale_) < scale_.size() ? infinite_cost : compute_norm_ratio(row_norms_);
    const bool can_transpose =
        A->shape().team == nullptr && norm_ratio < (can_solve_directly_ ? 1 / std::sqrt(epsilon<T>) : infinite_cost);
    if (can_transpose) {
      transposed_.emplace(make_transpose(problem));
      const Factor<T>& factor = search_.get_factor(*transposed_, {}, monitor);
      rank_ = A.has_ridge() ? A->cols() : factor.rank;
      VectorX<Real> error_scales = A.compute_error_scale(norms_);
      if (scale_.size() > 0) scale_rows(view(error_scales), scale_.data(), {});
      const double max_error_scale = find_max_abs_part(error_scales);
      const bool is_balanced = max_error_scale / find_min_positive(row_norms_) < balanced_norm_ratio;
      if (is_rank_reliable(problem, factor, is_balanced)) return;
      abandon_transpose("The column norms of A vary too widely to determine the rank from its transpose.");
    }
    prepare_fallback(problem, monitor);
  }

  [[nodiscard]] Index rank() const { return rank_; }

  Solution<T> solve(Problem<T>& problem, Monitor<T>& monitor) {
    const View<const T> B = problem.b().middle_rows(0, problem.data().rows());
    if (transposed_) {
      const auto iterate = [&](Factor<T>& factor, const IterationBudget<T>& budget) {
        return run_craig(B, factor, budget);
      };
      Solution<T> solution = search_.solve(*transposed_, {}, monitor, iterate, true);
      if (problem.matrix().has_ridge()) solution.rank = rank_;
      if (solution.converged() || monitor.interruption()) return solution;
      abandon_transpose("Iteration on the transpose stalled above the tolerance.");
      prepare_fallback(problem, &monitor);
    }
    Solution<T> solution =
        direct_ ? direct_->solve(B, problem.b_norms(), monitor)
                : solve_tall<T>(fallback_search_, problem.matrix(), problem.b(), problem.b_norms(), {}, monitor);
    solution.attempts.insert(solution.attempts.begin(), transpose_summary_.attempts.begin(),
                             transpose_summary_.attempts.end());
    solution.sketch_replaced = transpose_summary_.sketch_replaced;
    return solution;
  }

 private:
  static constexpr double balanced_norm_ratio = 4;

  static double compute_norm_ratio(const VectorX<Real>& norms) {
    return static_cast<double>(find_max_abs_part(norms)) / find_min_positive(norms);
  }

  /// Column factors ≤ 1 that make the norm to minimise the Euclidean one; empty if they are all 1. An unpenalised
  /// coefficient has no such factor, and makes all the others zero.
  static VectorX<Real> compute_column_scale(const WorkingMatrix<T>& A) {
    const VectorX<Real>& metric = A.has_ridge() ? A.damping() : A.column_scale();
    const auto [min_entry, max_entry] = std::minmax_element(metric.data(), metric.data() + metric.size());
    if (metric.size() == 0 || *min_entry == *max_entry) return {};
    return *min_entry * compute_reciprocals(metric);
  }

  [[nodiscard]] WorkingMatrix<T> make_transpose(const Problem<T>& problem) const {
    const WorkingMatrix<T>& A = problem.matrix();
    const Index m = A.data()->rows();
    typename WorkingMatrix<T>::Settings settings{.rank_tolerance = A.null_cutoff()};
    if (A.has_ridge()) settings.damping = make_constant_vector<Real>(m, A.damping().minCoeff());
    if (const VectorX<Real>& means = A.settings().offsets.means; means.size() > 0) {
      constexpr double margin = 4;  // a rounded mean causes the same error in every row
      const SharedReals<T>& root_weights = problem.regression().root_weights();
      // Even a mean of zero has the rounding errors of its terms.
      const double term_magnitude = compute_norm(row_norms_) / A.settings().offsets.root_weight;
      const double offset_magnitude = std::hypot(margin * compute_norm(means, scale_.data()), term_magnitude);
      settings.offsets = {root_weights ? *root_weights : make_constant_vector<Real>(m, 1),
                          static_cast<Real>(offset_magnitude)};
    }
    const OperatorPtr<T> data = scale_.size() > 0 ? scale_columns(A.data(), scale_) : A.data();
    return WorkingMatrix<T>(data->transposed(), std::move(settings));
  }

  /// Whether Aᵀ has the maximum possible rank, or its computed null vectors are also null for A with unit columns.
  [[nodiscard]] bool is_rank_reliable(const Problem<T>& problem, const Factor<T>& factor, bool is_balanced) const {
    const WorkingMatrix<T>& At = *transposed_;
    const Index rank_deficit = problem.regression().has_intercept() && !At.has_ridge() ? 1 : 0;
    const Index max_rank = (rank_deficit == 1 ? count_weighted_rows(problem) : At->cols()) - rank_deficit;
    if (factor.rank < 0 || factor.rank == max_rank || (is_balanced && factor.rank < max_rank)) return true;
    if (At.has_ridge() || factor.rank > max_rank) return false;
    MatrixX<T> y = make_random_matrix<T>(At->cols(), 1);
    if (At.is_rescaled()) scale_rows(view(y), compute_reciprocals(At.column_scale()).data(), {});
    MatrixX<T> row_space_part = y;
    factor.M->project_out_null_space(row_space_part);
    y -= row_space_part;
    const MatrixX<T> At_y = multiply<T>(*At, view(y));
    const double y_norm = compute_column_norm(y, 0, At.is_rescaled() ? At.column_scale().data() : nullptr);
    // The null vectors of a sparse factor are accurate only to the cutoff in the scaling of Aᵀ. A direction wrongly
    // classed as null exceeds even the wider tolerance by many orders of magnitude.
    const double tolerance = (is_exact_sparse_method(factor.method) ? 1024 : 1) * At.null_cutoff();
    return compute_column_norm(At_y, 0, compute_reciprocals(row_norms_).data()) <= tolerance * y_norm;
  }

  static Index count_weighted_rows(const Problem<T>& problem) {
    const SharedReals<T>& root_weights = problem.regression().root_weights();
    return root_weights ? count_positive(*root_weights) : problem.data().rows();
  }

  Solution<T> run_craig(View<const T> B, const Factor<T>& factor, const IterationBudget<T>& budget) const {
    const WorkingMatrix<T>& At = *transposed_;
    MatrixX<T> C = copy_to_matrix<T>(B).conjugate();
    VectorX<Real> rhs_scale = make_constant_vector<Real>(C.cols(), 1);
    if (At.is_rescaled()) scale_rows(view(C), At.column_scale().data(), {});
    for (Index c = 0; c < C.cols() && At.is_rescaled(); ++c)
      rhs_scale[c] = compute_scale_factor(find_max_abs_part(view(C).col(c)));
    scale_rows(view(C).transposed(), rhs_scale.data(), {});
    const auto extract_solution = [&](const MatrixX<T>& Z) {
      MatrixX<T> X = copy_to_matrix<T>(view(Z).middle_rows(0, norms_.size())).conjugate();
      if (scale_.size() > 0) scale_rows(view(X), scale_.data(), {});
      scale_rows(view(X).transposed(), compute_reciprocals(rhs_scale).data(), {});
      return X;
    };
    Solution<T> solution = Craig<T>(At, row_norms_, *factor.M, factor.rank, std::move(C)).run(budget, extract_solution);
    solution.X = extract_solution(solution.X);
    return solution;
  }

  void abandon_transpose(std::string_view reason) {
    search_.report_attempts(transpose_summary_);
    transpose_summary_.attempts.back().reason = reason;
    search_ = PreconditionerSearch<T>({});
    transposed_.reset();
  }

  void prepare_fallback(Problem<T>& problem, Monitor<T>* monitor) {
    if (can_solve_directly_) direct_.emplace(problem.matrix(), norms_);
    rank_ = direct_ ? direct_->rank() : fallback_search_.get_factor(problem.matrix(), {}, monitor).rank;
  }

  VectorX<Real> norms_;
  VectorX<Real> scale_;
  VectorX<Real> row_norms_;  ///< The row norms of Aᵀ.
  bool can_solve_directly_;
  Index rank_ = -1;
  std::optional<WorkingMatrix<T>> transposed_;
  PreconditionerSearch<T> search_;
  std::optional<WideDirectSolver<T>> direct_;
  PreconditionerSearch<T> fallback_search_;
  Summary transpose_summary_;  ///< The attempts on the transpose, once it has been abandoned.
};

}  // namespace sketchls::detail
