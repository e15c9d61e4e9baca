#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/null_space_projector.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/pivoted_qr.hpp>
#include <sketchls/kernels/processor.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// Refactors U, whose columns have unit norm, pivoting as if they had the given `norms`. U has r independent rows
/// followed by zero rows. Qᴴ is also applied to any further columns. A residual column norm below `drop_tolerance`
/// counts as zero, unless that would reduce the rank. Returns the column permutation, or an empty vector if U is
/// unchanged.
template <FloatingScalar T>
std::vector<Index> pivot_by_norms(MatrixX<T>& U, Index r, const std::vector<double>& norms, RealOf<T> drop_tolerance) {
  const RealOf<T> rounding_error = std::min(drop_tolerance, (std::same_as<RealOf<T>, double> ? 32 : 4) * epsilon<T>);
  for (const auto& [tolerance, error] : {std::pair(drop_tolerance, rounding_error), {epsilon<T>, epsilon<T>}, {0, 0}}) {
    MatrixX<T> pivoted = U;
    std::vector<Index> permutation =
        factor_pivoted_qr(view(pivoted), std::ssize(norms), tolerance, norms.data(), error);
    if (pivoted(r - 1, r - 1) == T{0}) continue;
    U = std::move(pivoted);
    return permutation;
  }
  return {};
}

/// The null space of a matrix of rank r, from its pivoted triangular factor.
///
/// With r basic columns first, the nonbasic columns are those times a matrix C, so the null space is the range of [−C;
/// I] and its complement is that of [I; Cᴴ]. The basis with fewer columns is factored. The basic columns are the
/// independent ones of largest norm, so that C is small however the columns are scaled (Hough and Vavasis, 1997).
template <FloatingScalar T>
class MinimumNormProjector final : public NullSpaceProjector<T> {
 public:
  using Real = RealOf<T>;

  /// For a matrix of full column rank.
  MinimumNormProjector() = default;

  /// R is the r×n pivoted factor of the columns `order`, each divided by its entry of `column_divisors`. The unscaled x
  /// is `column_scale`∘x; an empty `column_scale` means ones. A nonbasic column's residual against the basic ones
  /// counts as zero if its norm is below `drop_tolerance`.
  MinimumNormProjector(View<const T> R, std::vector<Index> order, const VectorX<Real>& column_divisors,
                       VectorX<Real> column_scale, Real drop_tolerance)
      : NullSpaceProjector<T>(std::move(order), std::move(column_scale)) {
    std::vector<double> norms(R.cols);
    for (Index j = 0; j < R.cols; ++j)
      norms[j] = static_cast<double>(column_divisors[order_[j]]) / this->get_column_scale(order_[j]);
    const MatrixX<T> U = repivot_by_norms(R, norms, drop_tolerance);
    const Index r = R.rows;
    C_ = copy_to_matrix<T>(view(U).block(0, r, r, R.cols - r));
    solve_triangular<T>(view(U).block(0, 0, r, r), view(C_));
    for (Index j = 0; j < C_.cols(); ++j) {
      for (Index i = 0; i < r; ++i) C_(i, j) *= C_(i, j) != T{0} ? static_cast<Real>(norms[r + j] / norms[i]) : 0;
    }
    factor_smaller_basis();
  }

  [[nodiscard]] Index get_nullity() const override { return C_.cols(); }

 private:
  using NullSpaceProjector<T>::order_;

  static constexpr int pass_count = 2;  // the second corrects the rounding error of the seminormal equations

  void project_unscaled(View<T> Y, bool is_gradient) const override {
    parallel_ranges(Y.cols, compute_grain_size(C_.size(), 64), [&](Index first, Index count) {
      const View<T> basic = Y.block(0, first, C_.rows(), count);
      const View<T> nonbasic = Y.block(C_.rows(), first, C_.cols(), count);
      uses_null_basis() ? subtract_null_projection(basic, nonbasic)
                        : project_onto_row_space(basic, nonbasic, is_gradient);
    });
  }

  /// Returns R, repivoted by the unscaled column `norms` if their ratio exceeds `max_norm_ratio`. Permutes `norms` and
  /// `order_` to match.
  MatrixX<T> repivot_by_norms(View<const T> R, std::vector<double>& norms, Real drop_tolerance) {
    constexpr double max_norm_ratio = 16;
    const Index r = R.rows;
    MatrixX<T> U = make_zero_matrix<T>(round_up(r, max_simd_lanes<T>), R.cols);
    double min_norm = r > 0 ? norms[0] : 0;
    double max_norm = 0;
    for (Index j = 0; j < R.cols && r > 0; ++j) {
      if (j >= r && squared_norm(R.col(j)) <= drop_tolerance * drop_tolerance) continue;
      copy_block<T>(R.col(j), view(U).block(0, j, r, 1));
      min_norm = std::min(min_norm, norms[j]);
      max_norm = std::max(max_norm, norms[j]);
    }
    if (max_norm <= max_norm_ratio * min_norm) return U;
    const std::vector<Index> permutation = pivot_by_norms<T>(U, r, norms, drop_tolerance);
    const auto permute = [&](auto& values) {
      const auto original = values;
      for (Index j = 0; j < std::ssize(permutation); ++j) values[j] = original[permutation[j]];
    };
    permute(order_);
    permute(norms);
    return U;
  }

  [[nodiscard]] bool uses_null_basis() const { return C_.cols() <= C_.rows(); }

  /// RᴴR = I + CᴴC, or I + CCᴴ.
  void factor_smaller_basis() {
    const View<const T> tall = uses_null_basis() ? view(C_) : view(C_).transposed();
    R_ = make_zero_matrix<T>(tall.cols, tall.cols);
    for (Index j = 0; j < tall.cols; ++j) R_(j, j) = 1;
    const auto read = [&](Index i, Index j, View<T> out) { copy_block<T>(tall, {i}, {j}, out); };
    if (!tall.empty()) QrUpdater<T>().add_rows(view(R_), read, 0, tall.rows);
    if (!uses_null_basis()) conjugate_in_place(view(R_));
  }

  void solve_normal_equations(MatrixX<T>& Z) const {
    for (const bool adjoint : {true, false}) solve_triangular<T>(view(R_), view(Z), adjoint);
  }

  /// Y −= N·N⁺Y, with N = [−C; I].
  void subtract_null_projection(View<T> basic, View<T> nonbasic) const {
    Multiplier<T> multiplier;
    for (int pass = 0; pass < pass_count; ++pass) {
      MatrixX<T> Z = copy_to_matrix<T>(nonbasic);
      subtract_product<T>(view(C_), basic, view(Z), true, multiplier);
      solve_normal_equations(Z);
      multiply_entries(Z, -1);
      subtract_product<T>(view(C_), view(Z), basic, false, multiplier);
      axpy(1, Z, nonbasic);
    }
  }

  /// Y ← W·W⁺Y, with W = [I; Cᴴ]. Unless Y is a gradient, its basic rows are then corrected to preserve WᴴY, which
  /// leaves A·Y unchanged.
  void project_onto_row_space(View<T> basic, View<T> nonbasic, bool is_gradient) const {
    if (basic.empty()) return set_zero(nonbasic);
    Multiplier<T> multiplier;
    const auto add_c_product = [&](View<const T> X, View<T> Y, bool adjoint) {
      MatrixX<T> negated = copy_to_matrix<T>(X);
      multiply_entries(negated, -1);
      subtract_product<T>(view(C_), view(negated), Y, adjoint, multiplier);
    };
    MatrixX<T> rhs = copy_to_matrix<T>(basic);
    add_c_product(nonbasic, view(rhs), false);
    set_zero(nonbasic);
    MatrixX<T> Z = make_zero_matrix<T>(basic.rows, basic.cols);
    MatrixX<T> remainder = rhs;  // rhs − C·nonbasic
    for (int pass = 0; pass < pass_count; ++pass) {
      axpy(-1, Z, remainder);
      solve_normal_equations(remainder);  // the correction to Z
      axpy(1, remainder, Z);
      add_c_product(view(remainder), nonbasic, true);
      remainder = rhs;
      subtract_product<T>(view(C_), nonbasic, view(remainder), false, multiplier);
    }
    copy_block<T>(is_gradient ? view(Z) : view(remainder), basic);
  }

  MatrixX<T> C_;
  MatrixX<T> R_;
};

}  // namespace sketchls::detail
