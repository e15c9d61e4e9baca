#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/tall.hpp>
#include <sketchls/operators/copies.hpp>

namespace sketchls::detail {

/// Computes the minimum-norm solution of a wide problem from a pivoted QR of its unit columns, in O(mn) memory. Column
/// scaling does not affect its accuracy. With a ridge it minimises ‖damping∘x‖² + ‖r‖² subject to Ax + r = b.
template <FloatingScalar T>
class WideDirectSolver {
 public:
  using Real = RealOf<T>;

  /// A dense copy of a sparse A must be small, and its unblocked factorisation must take at most seconds.
  static bool is_affordable(const Shape& global_shape) {
    const auto m = static_cast<double>(global_shape.rows);
    return global_shape.is_dense() || global_shape.cols <= dense_factor_limit ||
           m * (m + 100) * static_cast<double>(global_shape.cols) <= 1e10;
  }

  /// The scaling of A must be final, and `norms` are its column norms. Each MPI rank gathers all the rows.
  WideDirectSolver(const WorkingMatrix<T>& A, const VectorX<Real>& norms)
      : team_(A->shape().team), m_(A.data()->shape().whole().rows), n_(A->cols()), A_(make_dense_copy(A, norms)) {
    rank_ = search_.get_factor(A_).rank;
    if (A.has_ridge()) rank_ = n_ - compute_unpenalised_nullity(A);
  }

  [[nodiscard]] Index rank() const { return rank_; }

  /// B holds this rank's rows of the right-hand sides.
  Solution<T> solve(View<const T> B, const VectorX<Real>& b_norms, Monitor<T>& monitor) {
    const MatrixX<T> global_B = gather_team_rows<T>(B, m_, team_);
    Solution<T> solution = solve_tall<T>(search_, A_, view(global_B), b_norms, {}, monitor);
    solution.X = copy_to_matrix<T>(view(solution.X).middle_rows(0, n_));
    solution.residual_norms.resize(0);
    solution.rank = rank_;
    return solution;
  }

 private:
  [[nodiscard]] WorkingMatrix<T> make_dense_copy(const WorkingMatrix<T>& A, const VectorX<Real>& norms) const {
    MatrixX<T> rows = copy_local_rows(*A.data());
    if (team_ != nullptr) rows = gather_team_rows<T>(view(rows), m_, team_);
    auto settings = A.settings();
    settings.damping.resize(0);
    if (A->shape().has_sparse_rows()) settings.rank_tolerance = A.null_cutoff();
    if (!A.is_rescaled()) settings.column_scale = make_constant_vector<Real>(n_, 1);
    if (A.has_ridge()) {
      rows.conservativeResize(Eigen::NoChange, n_ + m_);
      set_zero(view(rows).middle_cols(n_, m_));
      for (Index i = 0; i < m_; ++i) rows(i, n_ + i) = 1;
      settings.column_scale = compute_norm_weights(A, norms);
      // As in the tall problem, a penalised column counts towards the rank, however small it is relative to its mean.
      for (Index j = 0; j < settings.offsets.means.size(); ++j) {
        if (A.damping()[j] > 0) settings.offsets.means[j] = 0;
      }
    }
    return WorkingMatrix<T>(make_owning_operator(std::move(rows)), std::move(settings));
  }

  /// The weights of x and r in the norm to minimise. An unpenalised coefficient gets a weight below rounding level.
  [[nodiscard]] VectorX<Real> compute_norm_weights(const WorkingMatrix<T>& A, const VectorX<Real>& norms) const {
    double max_relative_norm = 1;
    double min_unpenalised_norm = std::numeric_limits<double>::max();
    for (Index j = 0; j < n_; ++j) {
      if (A.damping()[j] > 0) max_relative_norm = std::max<double>(max_relative_norm, norms[j] / A.damping()[j]);
      if (A.damping()[j] == 0 && norms[j] > 0)
        min_unpenalised_norm = std::min<double>(min_unpenalised_norm, norms[j] / A.get_column_scale(j));
    }
    const double unpenalised_weight =
        std::min(1.0, std::pow(epsilon<T>, 0.75) * min_unpenalised_norm / max_relative_norm);
    VectorX<Real> factors = make_constant_vector<Real>(n_ + m_, 1);
    for (Index j = 0; j < n_; ++j)
      factors[j] = A.damping()[j] > 0 ? A.damping()[j] : static_cast<Real>(unpenalised_weight * A.get_column_scale(j));
    return factors;
  }

  [[nodiscard]] Index compute_unpenalised_nullity(const WorkingMatrix<T>& A) const {
    std::vector<Index> unpenalised_columns;
    for (Index j = 0; j < n_; ++j) {
      if (A.damping()[j] == 0) unpenalised_columns.push_back(j);
    }
    if (unpenalised_columns.empty()) return 0;
    MatrixX<T> columns(m_, std::ssize(unpenalised_columns));
    A_->read({}, {0, unpenalised_columns.data()}, view(columns));
    WorkingMatrix<T> submatrix(make_owning_operator(std::move(columns)), {.rank_tolerance = A.null_cutoff()});
    return std::ssize(unpenalised_columns) - PreconditionerSearch<T>({}).get_factor(submatrix).rank;
  }

  const Team* team_;
  Index m_;
  Index n_;
  WorkingMatrix<T> A_;
  PreconditionerSearch<T> search_{{}};
  Index rank_ = -1;
};

}  // namespace sketchls::detail
