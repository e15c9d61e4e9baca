#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/factor/updated_factor.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/product.hpp>

namespace sketchls::detail {

/// The Hessian H = AᵀA of a matrix with unit columns, with a triangular factor of the columns that are free in an
/// active-set method. Columns count as dependent if some combination z of them has ‖Az‖ ≤ ‖cutoffs∘z‖.
template <RealScalar Real>
class QuadraticModel {
 public:
  using Vector = VectorX<Real>;

  /// `cutoffs` must outlive this. They define the rank if `are_rank_cutoffs`, and otherwise the model's accuracy limit.
  QuadraticModel(const Vector& cutoffs, bool are_rank_cutoffs)
      : cutoffs_(cutoffs), decides_rank_(are_rank_cutoffs), work_(cutoffs.size()) {}
  QuadraticModel(const QuadraticModel&) = delete;
  QuadraticModel& operator=(const QuadraticModel&) = delete;
  virtual ~QuadraticModel() = default;

  [[nodiscard]] const UpdatedFactor<Real>& factor() const { return factor_; }
  [[nodiscard]] bool decides_rank() const { return decides_rank_; }

  void clear() { factor_.truncate(0); }

  /// Appends to the factor, in order, each of the columns that does not depend on those before it.
  virtual void add_columns(std::span<const Index> columns) = 0;

  virtual std::span<const Givens<Real>> remove_column(Index position) { return factor_.remove(position); }

  /// Sets g = h − Hs, for an s that minimises ½sᵀHs − hᵀs over the free columns. Returns the rounding error of an
  /// entry.
  virtual double compute_gradient(const Vector& h, const Vector& s, Vector& g) = 0;

 protected:
  /// Whether the last free column is independent of the others: z = R⁻¹eₖ has ‖Az‖ = 1.
  bool is_last_independent() {
    const Index k = factor_.size();
    work_.head(k).setZero();
    work_[k - 1] = 1;
    factor_.solve_triangle(work_.data(), false);
    return apply_cutoffs() < 1;
  }

  /// The same for all free columns, by inverse iteration.
  bool are_all_independent() {
    RandomStream random(default_seed);
    for (Real& entry : work_) entry = random.uniform() - 0.5;
    for (int step = 0; step < 2; ++step) {
      apply_cutoffs();
      factor_.solve_triangle(work_.data(), true);
      work_.head(factor_.size()).normalize();
      factor_.solve_triangle(work_.data(), false);
      if (!(apply_cutoffs() < 1)) return false;
    }
    return true;
  }

  UpdatedFactor<Real> factor_;

 private:
  /// Multiplies the work vector by the cutoffs of the free columns, and returns its squared norm.
  double apply_cutoffs() {
    for (Index p = 0; p < factor_.size(); ++p) work_[p] *= cutoffs_[factor_.active_indices()[p]];
    return work_.head(factor_.size()).squaredNorm();
  }

  const Vector& cutoffs_;
  bool decides_rank_;
  Vector work_;
};

/// Both triangles of the Gram matrix of unit columns, from the upper triangle of G and the columns' inverse norms.
template <RealScalar Real>
MatrixX<Real> normalise_gram(MatrixX<Real> G, const VectorX<Real>& inverse_norms) {
  const Index n = inverse_norms.size();
  parallel_ranges(n, compute_grain_size(n), [&](Index first, Index count) {
    for (Index j = first; j < first + count; ++j) {
      for (Index i = 0; i <= j; ++i) G(i, j) *= inverse_norms[i] * inverse_norms[j];
    }
  });
  mirror_upper_triangle(view(G).block(0, 0, n, n));
  return G;
}

/// H is given, and the factor is its Cholesky factor. With k free columns of n, a gradient takes O(kn).
template <RealScalar Real>
class GramModel final : public QuadraticModel<Real> {
 public:
  using Vector = VectorX<Real>;

  /// The leading square of H holds both triangles.
  GramModel(View<const Real> H, const Vector& cutoffs, bool are_rank_cutoffs)
      : QuadraticModel<Real>(cutoffs, are_rank_cutoffs), H_(H.block(0, 0, cutoffs.size(), cutoffs.size())) {}

  /// Appends many columns as a block, and bisects the block if they are not all independent.
  void add_columns(std::span<const Index> columns) override {
    constexpr std::size_t min_block_size = 16;
    if (columns.size() < min_block_size) {
      for (const Index j : columns) append_column(j);
    } else if (!append_block(columns)) {
      add_columns(columns.first(columns.size() / 2));
      add_columns(columns.subspan(columns.size() / 2));
    }
  }

  double compute_gradient(const Vector& h, const Vector& s, Vector& g) override {
    g = h;
    add_combination(-1, H_, s, g);
    return 4 * epsilon<Real> * s.norm();
  }

 private:
  void append_column(Index j) {
    const auto compute_pivot = [&](Real sum) { return std::max<Real>(H_(j, j) - sum, 0); };
    if (!(this->factor_.append_cholesky_column(H_, j, compute_pivot) > 0 && this->is_last_independent()))
      this->factor_.truncate(this->factor_.size() - 1);
  }

  /// R₁₂ = R₁₁⁻ᵀH₁₂ and R₂₂ᵀR₂₂ = H₂₂ − R₁₂ᵀR₁₂.
  bool append_block(std::span<const Index> columns) {
    UpdatedFactor<Real>& factor = this->factor_;
    const Index k = factor.size();
    const View<Real> added = factor.append(columns, H_.cols);
    copy_block<Real>(H_, {0, factor.active_indices().data()}, {0, columns.data()}, added);
    const View<Real> R12 = added.middle_rows(0, k);
    const View<Real> R22 = added.middle_rows(k, added.cols);
    solve_triangular<Real>(factor.triangle().block(0, 0, k, k), R12, true);
    add_product<Real>(R12.transposed(), R12, -1, R22);
    if (factor_cholesky<Real>(R22) && this->are_all_independent()) return true;
    factor.truncate(k);
    return false;
  }

  View<const Real> H_;
};

/// H = CᵀC for a given p×n matrix C, and the factor is that of the thin QR factorisation of the free columns, by
/// Gram–Schmidt with reorthogonalisation (Daniel, Gragg, Kaufman and Stewart). It is accurate at any conditioning, and
/// a gradient takes O(pn).
template <RealScalar Real>
class QrModel final : public QuadraticModel<Real> {
 public:
  using Vector = VectorX<Real>;

  QrModel(View<const Real> C, const Vector& cutoffs) : QuadraticModel<Real>(cutoffs, true), C_(C), u_(C.rows) {}

  void add_columns(std::span<const Index> columns) override {
    UpdatedFactor<Real>& factor = this->factor_;
    const Index max_rank = std::min(C_.rows, C_.cols);
    for (const Index& j : columns) {
      const Index k = factor.size();
      if (k == max_rank) return;
      if (k == Q_.cols()) Q_.conservativeResize(C_.rows, std::min(max_rank, 2 * k + 16));
      const View<Real> r = factor.append({&j, 1}, max_rank);
      copy_block<Real>(C_.col(j), view(u_));
      set_zero(r);
      project_out_span<Real>(view(Q_).middle_cols(0, k), view(u_), pass_count, r);
      r(k, 0) = u_.norm();
      if (r(k, 0) > 0 && this->is_last_independent()) {
        Q_.col(k) = u_ / r(k, 0);
      } else {
        factor.truncate(k);
      }
    }
  }

  std::span<const Givens<Real>> remove_column(Index position) override {
    const std::span<const Givens<Real>> rotations = this->factor_.remove(position);
    for (const Givens<Real> rotation : rotations) {
      u_ = rotation.cosine * Q_.col(position) + rotation.sine * Q_.col(position + 1);
      Q_.col(position + 1) = rotation.cosine * Q_.col(position + 1) - rotation.sine * Q_.col(position);
      Q_.col(position++) = u_;
    }
    return rotations;
  }

  /// At the minimiser, u = Cs has Qᵀu = R⁻ᵀh. Forming u from that keeps the cancellation in Cs out of the gradient.
  double compute_gradient(const Vector& h, const Vector& s, Vector& g) override {
    const std::vector<Index>& free_indices = this->factor_.active_indices();
    const Index k = std::ssize(free_indices);
    g = s;
    for (const Index j : free_indices) g[j] = 0;
    u_.setZero();
    add_combination(1, C_, g, u_);
    project_out_span<Real>(view(Q_).middle_cols(0, k), view(u_), pass_count);
    for (Index p = 0; p < k; ++p) g[p] = h[free_indices[p]];
    this->factor_.solve_triangle(g.data(), true);
    for (Index p = 0; p < k; ++p) axpy(g[p], view(Q_).col(p), u_);
    parallel_ranges(g.size(), compute_grain_size(C_.rows), [&](Index first, Index count) {
      for (Index j = first; j < first + count; ++j) g[j] = h[j] - dot(C_.col(j), u_);
    });
    return epsilon<Real> * u_.norm();
  }

 private:
  static constexpr int pass_count = 2;

  View<const Real> C_;
  MatrixX<Real> Q_;
  Vector u_;
};

}  // namespace sketchls::detail
