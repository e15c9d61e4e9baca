#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/minimum_norm.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

/// The preconditioner of a triangular factor: M = P·R⁻¹, where P selects `rank()` independent columns of A and RᴴR is
/// their Gram matrix, or that of a sketch of them.
template <FloatingScalar T>
class TriangularPreconditioner final : public Preconditioner<T> {
 public:
  using Real = RealOf<T>;

  /// For a matrix of full column rank, without pivoting. Only the upper triangle of the leading square of R is read.
  TriangularPreconditioner(MatrixX<T> R, VectorX<Real> column_norms)
      : Preconditioner<T>(std::move(column_norms)), R_(std::move(R)), rank_(this->cols()) {}

  /// For the `basic` columns. `projector` expresses the other columns as combinations of them.
  TriangularPreconditioner(MatrixX<T> R, VectorX<Real> column_norms, std::vector<Index> basic,
                           MinimumNormProjector<T> projector)
      : Preconditioner<T>(std::move(column_norms)),
        R_(std::move(R)),
        rank_(std::ssize(basic)),
        basic_(std::move(basic)),
        projector_(std::move(projector)) {}

  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] View<const T> triangle() const { return factor_rows().middle_cols(0, rank_); }

  /// The triangular factor followed by its appended columns.
  [[nodiscard]] View<const T> factor_rows() const { return view(R_).middle_rows(0, rank_); }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    solve_triangular<T>(triangle(), view(Y));
    if (has_all_columns_in_order()) return Y;
    MatrixX<T> X = make_zero_matrix<T>(this->cols(), Y.cols());
    for (Index c = 0; c < Y.cols(); ++c) {
      for (Index i = 0; i < rank(); ++i) X(basic_[i], c) = Y(i, c);
    }
    return X;
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    MatrixX<T> Y = gather_basic_rows(std::move(G));
    solve_triangular<T>(triangle(), view(Y), true);
    return Y;
  }

  void project_out_null_space(MatrixX<T>& X) const override { projector_.project_out(X, false); }
  void project_gradient_onto_row_space(MatrixX<T>& G) const override { projector_.project_out(G, true); }
  [[nodiscard]] bool is_spectral() const override { return true; }

  /// Updates a copy of R with the rows diag(damping): 2n³/3 flops.
  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<Real>& damping,
                                            double tolerance) const override {
    const VectorX<Real> effective_damping = compute_basic_damping(damping);
    const auto get_damping = [&](Index j) { return effective_damping[j]; };
    if (const double bound =
            compute_damped_norm_bound<T>(triangle(), gather_basic_rows(copy_to_matrix<T>(view(g))).data(), get_damping);
        bound <= tolerance)
      return bound;
    MatrixX<T> R = make_uninitialised_matrix<T>(rank(), rank());
    parallel_copy<T>(triangle(), view(R));
    const auto read_diagonal = [&](Index i, Index j, View<T> out) {
      set_zero(out);
      for (Index l = std::max(i, j); l < std::min(i + out.rows, j + out.cols); ++l) {
        out(l - i, l - j) = get_damping(l);
      }
    };
    QrUpdater<T>().add_rows(view(R), read_diagonal, 0, rank(), true);
    MatrixX<T> y = gather_basic_rows(copy_to_matrix<T>(view(g)));
    solve_triangular<T>(view(R), view(y), true);
    return compute_norm(y);
  }

 private:
  [[nodiscard]] bool has_all_columns_in_order() const { return basic_.empty() && rank() == this->cols(); }

  /// Nonbasic columns also change Ax, at a low penalty if their norms are large, which reduces the effective damping of
  /// the basic columns. This assumes that each nonbasic column is distributed evenly over the basic ones.
  [[nodiscard]] VectorX<Real> compute_basic_damping(const VectorX<Real>& damping) const {
    if (has_all_columns_in_order()) return damping;
    const VectorX<Real>& norms = this->column_norms();
    VectorX<Real> inverse_damping = compute_reciprocals(damping);
    for (const Index j : basic_) inverse_damping[j] = 0;
    const double nonbasic_term = compute_norm(norms, inverse_damping.data()) / std::sqrt(static_cast<double>(rank()));
    VectorX<Real> effective_damping(rank());
    for (Index i = 0; i < rank(); ++i) {
      const double inverse = std::hypot(1 / static_cast<double>(damping[basic_[i]]), nonbasic_term / norms[basic_[i]]);
      effective_damping[i] = is_finite(inverse) ? static_cast<Real>(1 / inverse) : 0;
    }
    return effective_damping;
  }

  [[nodiscard]] MatrixX<T> gather_basic_rows(MatrixX<T> G) const {
    if (has_all_columns_in_order()) return G;
    MatrixX<T> Y(rank(), G.cols());
    copy_block<T>(view(G), {0, basic_.data()}, {}, view(Y));
    return Y;
  }

  MatrixX<T> R_;
  Index rank_;
  std::vector<Index> basic_;
  MinimumNormProjector<T> projector_;
};

}  // namespace sketchls::detail
