#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/ridge.hpp>

// With the columns of a ridge problem divided by their damping, its Hessian is H + I, where H is the Gram matrix of the
// data. Only the eigenvalues of H above 1 slow convergence, so a low-rank F with FFᴴ ≤ H can replace H.

namespace sketchls::detail {

/// A Nyström approximation FFᴴ of H, by randomly pivoted Cholesky in blocks.
/// k columns take 2mnk flops.
template <FloatingScalar T>
class PivotedNystrom {
 public:
  using Real = RealOf<T>;

  /// `norms` include the damping, which must be positive. A must outlive this object.
  PivotedNystrom(const Ridge<T>& A, const VectorX<Real>& norms, Seed seed)
      : A_(A),
        inverse_damping_(compute_reciprocals(A.damping())),
        residual_diagonal_(A.cols()),
        F_(A.cols(), 0),
        random_(seed) {
    for (Index j = 0; j < A.cols(); ++j)
      residual_diagonal_[j] = std::max(std::pow(norms[j] * inverse_damping_[j], 2) - 1, 0.0);
  }

  [[nodiscard]] Index rank() const { return F_.cols(); }

  /// The trace of H − FFᴴ.
  [[nodiscard]] double compute_residual_trace() const {
    return std::accumulate(residual_diagonal_.begin(), residual_diagonal_.end(), 0.0);
  }

  /// Adds up to `count` columns, in one pass. Returns false if H − FFᴴ is zero to within rounding error.
  bool add_columns(Index count) {
    const std::vector<Index> pivots = sample_pivots(count);
    const Index k = std::ssize(pivots);
    if (k == 0) return false;
    // G holds the rows of H − FFᴴ at the pivots, and then the new rows of Fᴴ.
    MatrixX<T> G = compute_gram_columns(pivots);
    MatrixX<T> pivot_rows(k, rank());
    copy_block<T>(view(F_), {0, pivots.data()}, {}, view(pivot_rows));
    conjugate_in_place(view(pivot_rows));
    add_product<T>(view(F_), view(pivot_rows).transposed(), -1, view(G));
    conjugate_in_place(view(G));
    G = copy_to_matrix<T>(view(G).transposed());
    MatrixX<T> R(k, k);
    copy_block<T>(view(G), {}, {0, pivots.data()}, view(R));
    for (Index p = 0; p < k; ++p) R(p, p) += shift;
    if (!factor_cholesky(view(R))) return false;
    solve_triangular<T>(view(R), view(G), true);
    conjugate_in_place(view(G));

    F_.conservativeResize(Eigen::NoChange, rank() + k);
    copy_block<T>(view(G).transposed(), view(F_).middle_cols(rank() - k, k));
    for (Index j = 0; j < G.cols(); ++j)
      residual_diagonal_[j] = std::max(residual_diagonal_[j] - squared_norm(view(G).col(j)), 0.0);
    return true;
  }

  [[nodiscard]] MatrixX<T> take_factor() && { return std::move(F_); }

  /// A diagonal shift that regularizes nearly dependent pivots. Must exceed the rounding error of H.
  static constexpr Real shift = 1.0 / 16;

 private:
  /// Samples up to `count` columns without replacement, with weights `residual_diagonal_`. Returns them sorted.
  std::vector<Index> sample_pivots(Index count) {
    std::vector<std::pair<double, Index>> keys;  // the smallest keys −log(u)/weight are selected
    for (Index j = 0; j < std::ssize(residual_diagonal_); ++j) {
      if (residual_diagonal_[j] > 0) keys.emplace_back(-std::log(1 - random_.uniform()) / residual_diagonal_[j], j);
    }
    std::sort(keys.begin(), keys.end());
    std::vector<Index> pivots(std::min(count, std::ssize(keys)));
    for (std::size_t p = 0; p < pivots.size(); ++p) pivots[p] = keys[p].second;
    std::sort(pivots.begin(), pivots.end());
    return pivots;
  }

  [[nodiscard]] MatrixX<T> compute_gram_columns(const std::vector<Index>& pivots) const {
    const Operator<T>& data = A_.data();
    const auto load_panel = [&](Index first_row, View<T> Y, T*) { data.read({first_row}, {0, pivots.data()}, Y); };
    MatrixX<T> G = data.sweep({{nullptr, data.cols(), std::ssize(pivots)}, true, 0, load_panel}).G;
    scale_rows(view(G), inverse_damping_.data(), {});
    scale_rows(view(G).transposed(), inverse_damping_.data(), {0, pivots.data()});
    return G;
  }

  const Ridge<T>& A_;
  VectorX<Real> inverse_damping_;
  std::vector<double> residual_diagonal_;  ///< The diagonal of H − FFᴴ.
  MatrixX<T> F_;
  RandomStream random_;
};

/// The preconditioner with MMᴴ = (I + FFᴴ)⁻¹ on columns divided by their damping: M = I − F·R⁻¹(R + I)⁻ᴴ·Fᴴ, where RᴴR
/// = I + FᴴF.
template <FloatingScalar T>
class LowRankPreconditioner final : public Preconditioner<T> {
 public:
  using Real = RealOf<T>;

  LowRankPreconditioner(MatrixX<T> F, const VectorX<Real>& damping, VectorX<Real> column_norms)
      : Preconditioner<T>(std::move(column_norms)),
        inverse_damping_(compute_reciprocals(damping)),
        F_(std::move(F)),
        R_(DenseOperator<T>(view(F_)).gram()) {
    for (Index p = 0; p < R_.cols(); ++p) R_(p, p) += 1;
    factor_cholesky(view(R_));
    R_plus_one_ = R_;
    for (Index p = 0; p < R_.cols(); ++p) R_plus_one_(p, p) += 1;
  }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    subtract_low_rank_term(Y, R_plus_one_, R_);
    scale_rows(view(Y), inverse_damping_.data(), {});
    return Y;
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    scale_rows(view(G), inverse_damping_.data(), {});
    subtract_low_rank_term(G, R_, R_plus_one_);
    return G;
  }

  /// FFᴴ ≤ H, so ‖MᴴAᴴr‖ bounds the norm of the projection of r onto the range of A.
  [[nodiscard]] bool is_spectral() const override { return true; }

 private:
  /// Y −= F·R₂⁻¹·R₁⁻ᴴ·FᴴY.
  void subtract_low_rank_term(MatrixX<T>& Y, const MatrixX<T>& R1, const MatrixX<T>& R2) const {
    Multiplier<T> multiplier;
    MatrixX<T> C = make_zero_matrix<T>(F_.cols(), Y.cols());
    subtract_product<T>(view(F_), view(Y), view(C), true, multiplier);
    multiply_entries(C, -1);
    solve_triangular<T>(view(R1), view(C), true);
    solve_triangular<T>(view(R2), view(C));
    subtract_product<T>(view(F_), view(C), view(Y), false, multiplier);
  }

  VectorX<Real> inverse_damping_;
  MatrixX<T> F_;
  MatrixX<T> R_;
  MatrixX<T> R_plus_one_;
};

}  // namespace sketchls::detail
