#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include <sketchls/core/memory.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/factor/sparse/supernodal_factor.hpp>
#include <sketchls/factor/sparse/system.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/sparse_sweep.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// M = [L⁻ᴴ·C, Z], which makes the scaled A·M orthonormal. L is the factor of the sparse rows, C corrects it for the
/// dense rows, and the border Z holds the directions of dropped pivots that are not null. All vectors are coefficients
/// of the scaled columns, in the factor's order.
template <FloatingScalar T>
class BorderedFactor {
 public:
  BorderedFactor(std::shared_ptr<const SparseSystem<T>> system, std::shared_ptr<const SparseAnalysis> analysis,
                 const FactorSettings<T>& settings, Poll should_stop)
      : system_(std::move(system)),
        L_(std::move(analysis), *system_, settings, should_stop),
        sweeper_(system_->rows, cols()),
        root_(L_.analysis().root()),
        border_(cols(), 0) {
    if (!L_.analysis().dense_rows.empty() && L_.is_complete()) build_dense_row_correction();
  }

  [[nodiscard]] const SparseSystem<T>& system() const { return *system_; }
  [[nodiscard]] const SupernodalFactor<T>& sparse_factor() const { return L_; }
  [[nodiscard]] const SparseAnalysis& analysis() const { return L_.analysis(); }
  [[nodiscard]] Index cols() const { return system_->cols(); }
  [[nodiscard]] Index border_size() const { return border_.cols(); }

  /// M·Y. The result is in the first `cols()` rows of Y.
  void solve(View<T> Y) const {
    const View<T> X = Y.middle_rows(0, cols());
    apply_dense_row_correction(X, false);
    L_.zero_dropped_rows(root_, X);
    L_.solve_backward(root_, X);
    if (border_size() > 0) add_product<T>(view(border_), Y.middle_rows(cols(), border_size()), 1, X);
  }

  /// Mᴴ·G, for a G in the first `cols()` rows of Y.
  void solve_adjoint(View<T> Y) const {
    const View<T> G = Y.middle_rows(0, cols());
    compute_dot_products<T>(view(border_), G, Y.middle_rows(cols(), border_size()));
    L_.solve_forward(root_, G);
    L_.zero_dropped_rows(root_, G);
    apply_dense_row_correction(G, true);
  }

  /// G ← M·Mᴴ·G. Returns the norms of the columns of MᴴG.
  std::vector<double> apply_inverse_gram(MatrixX<T>& G) const {
    MatrixX<T> Y(cols() + border_size(), G.cols());
    copy_block<T>(view(G), view(Y).middle_rows(0, cols()));
    solve_adjoint(view(Y));
    std::vector<double> norms(G.cols());
    for (Index c = 0; c < G.cols(); ++c) norms[c] = std::sqrt(squared_norm(view(Y).col(c)));
    solve(view(Y));
    copy_block<T>(view(Y).middle_rows(0, cols()), view(G));
    return norms;
  }

  /// ‖AX‖ for each column, and AᴴAX.
  struct Product {
    std::vector<double> norms;
    MatrixX<T> G;
  };

  /// The products with all of A. Also stores A·X in `AX` unless that is empty.
  [[nodiscard]] Product multiply(View<const T> X, bool with_gram = true, View<T> AX = {}) const {
    MatrixX<T> Z = make_uninitialised_matrix<T>(cols(), X.cols);
    for_each_column(cols(), X.cols,
                    [&](Index j, Index k, double scale, Index c) { Z(j, c) = k < X.rows ? X(k, c) * scale : 0; });
    const auto visit = [&](Index first, View<T> Y, T* sums) {
      for (Index c = 0; c < Y.cols; ++c) sums[c] += squared_norm(Y.col(c));
      if (!AX.empty()) copy_block<T>(Y, AX.middle_rows(first, Y.rows));
    };
    const SweepTotals<T> totals = sweeper_({view(Z), with_gram, X.cols, visit});
    for_each_column(totals.G.rows(), X.cols,
                    [&](Index j, Index k, double scale, Index c) { Z(k, c) = totals.G(j, c) * scale; });
    Product result{{}, std::move(Z)};
    for (Index c = 0; c < X.cols; ++c) result.norms.push_back(std::sqrt(std::real(totals.sums[c])));
    return result;
  }

  /// Like `multiply`, restricted to the sparse rows and to the subtree of s.
  [[nodiscard]] Product multiply_subtree(int s, View<const T> X, bool with_gram) const {
    const Index row_offset = analysis().get_subtree_start(s);
    if (row_offset == 0 && 4 * X.rows > 3 * cols() && X.cols <= 2 * packet_width && analysis().dense_rows.empty()) {
      Product full_product = multiply(X, with_gram);
      full_product.G.conservativeResize(with_gram ? X.rows : cols(), Eigen::NoChange);
      return full_product;
    }
    // Row-major, so that each entry of A multiplies several vectors at once.
    const Index padded_cols = round_up(X.cols, packet_width);
    MatrixX<T> Xt = make_zero_matrix<T>(padded_cols, X.rows);
    copy_block<T>(X.transposed(), view(Xt).middle_rows(0, X.cols));
    MatrixX<T> Gt = make_zero_matrix<T>(padded_cols, with_gram ? X.rows : 0);
    Product result{std::vector<double>(padded_cols), {}};
    std::vector<std::pair<Index, T>> row;
    const CompressedLists& rows = analysis().rows;
    for (Index r = rows.start[analysis().nodes[s].first_descendant]; r < rows.start[s + 1]; ++r) {
      row.clear();
      for_each_row_entry(rows.items[r], [&](Index k, T entry) {
        if (k - row_offset < X.rows) row.emplace_back((k - row_offset) * padded_cols, entry);
      });
      add_row_product<T>(row, Xt.data(), padded_cols, result.norms.data(), with_gram ? Gt.data() : nullptr);
    }
    for (double& norm : result.norms) norm = std::sqrt(norm);
    result.G = copy_to_matrix<T>(view(Gt).middle_rows(0, X.cols).transposed());
    return result;
  }

  /// Calls `visit(j, position of j in the factor, scale of j, c)` for each j < `count` and c < `rhs_count`.
  template <std::invocable<Index, Index, double, Index> Visit>
  void for_each_column(Index count, Index rhs_count, const Visit& visit) const {
    const int* const position = analysis().position.data();
    const double* const scale = system_->inverse_error_scale.data();
    parallel_ranges(count, compute_grain_size(2 * rhs_count), [&](Index first, Index size) {
      for (Index c = 0; c < rhs_count; ++c) {
        for (Index j = first; j < first + size; ++j) visit(j, position[j], scale[j], c);
      }
    });
  }

  /// One step of iterative refinement, which reduces the component of X in the range of M: X ← X − M·Mᴴ·AᴴA·X. Returns
  /// the norms of the columns of Mᴴ·AᴴA·X.
  std::vector<double> apply_refinement_step(MatrixX<T>& X) const {
    MatrixX<T> correction = multiply(view(X)).G;
    std::vector<double> norms = apply_inverse_gram(correction);
    axpy(-1, correction, X);
    return norms;
  }

  /// Splits the span of X, which lies outside the range of M, by multiplying it with A. Directions that are not null
  /// are appended to the border in decreasing order of ‖Ax‖, over a range of 1e5 per round. Returns the null vectors.
  MatrixX<T> extract_null_vectors(MatrixX<T> X, Poll should_stop) {
    while (X.cols() > 0) {
      normalise_columns(view(X));
      refine_null_vectors(X, should_stop);
      if (orthonormalise_columns(view(X)) < cancellation_threshold) refine_null_vectors(X, should_stop);
      if (should_stop()) break;
      MatrixX<T> Y = make_uninitialised_matrix<T>(system_->rows.rows, X.cols());
      static_cast<void>(multiply(view(X), false, view(Y)));
      const std::vector<Index> pivots = select_independent_columns(compute_adjoint_product<T>(view(Y), view(Y)));
      if (pivots.empty()) break;
      extend_border(X, Y, pivots);
      for (const Index c : pivots) set_zero(view(X).col(c));
      X = remove_zero_columns(std::move(X));
    }
    return X;
  }

  /// The adjoint of the dense rows.
  [[nodiscard]] MatrixX<T> gather_dense_rows() const {
    MatrixX<T> F = make_zero_matrix<T>(cols(), std::ssize(analysis().dense_rows));
    for (Index c = 0; c < F.cols(); ++c) {
      for_each_row_entry(analysis().dense_rows[c], [&](Index k, T entry) { F(k, c) = conjugate(entry); });
    }
    return F;
  }

 private:
  /// Refines the columns of X until their corrections reach rounding level or stagnate.
  void refine_null_vectors(MatrixX<T>& X, Poll should_stop) const {
    constexpr int max_steps = 8;
    std::vector<double> previous_norms(X.cols(), std::numeric_limits<double>::infinity());
    for (int step = 0; step < max_steps && !should_stop(); ++step) {
      const std::vector<double> norms = apply_refinement_step(X);
      const auto is_improving = [&](Index c) {
        return norms[c] < previous_norms[c] / 4 && norms[c] > 16 * epsilon<T> * std::sqrt(squared_norm(view(X).col(c)));
      };
      if (std::ranges::none_of(std::views::iota(Index{0}, X.cols()), is_improving)) return;
      previous_norms = norms;
    }
  }

  /// Calls `visit(position in the factor, scaled value)` for each entry of row i.
  template <std::invocable<Index, T> Visit>
  void for_each_row_entry(Index i, const Visit& visit) const {
    const SparseRows<T>& A = system_->rows;
    for (Index p = A.start[i]; p < A.start[i + 1]; ++p) {
      visit(analysis().position[A.column[p]], A.value[p] * system_->inverse_error_scale[A.column[p]]);
    }
  }

  /// With K = F·L⁻ᴴ for the dense rows F, the Gram matrix of A·L⁻ᴴ is I + KᴴK. If Q spans the rows of K and RᴴR is that
  /// matrix in the basis Q, then C = I + Q·(R⁻¹ − I)·Qᴴ.
  void build_dense_row_correction() {
    MatrixX<T> K = gather_dense_rows();
    L_.solve_forward(root_, view(K));
    L_.zero_dropped_rows(root_, view(K));
    MatrixX<T> Q = K;
    orthonormalise_columns(view(Q), 1e-14);
    correction_basis_ = remove_zero_columns(std::move(Q));
    const Index size = correction_basis_.cols();
    MatrixX<T> stacked = make_zero_matrix<T>(K.cols() + size, size);  // its QR factorisation avoids squaring K
    add_product<T>(view(K).transposed(), view(correction_basis_), 1, view(stacked).middle_rows(0, K.cols()), true);
    for (Index k = 0; k < size; ++k) stacked(K.cols() + k, k) = 1;
    orthonormalise_columns(view(stacked));
    correction_ = copy_to_matrix<T>(view(stacked).middle_rows(K.cols(), size));  // I·R⁻¹
    for (Index k = 0; k < size; ++k) correction_(k, k) -= 1;
  }

  void apply_dense_row_correction(View<T> X, bool adjoint) const {
    if (correction_basis_.cols() == 0) return;
    MatrixX<T> C(correction_basis_.cols(), X.cols);
    compute_dot_products<T>(view(correction_basis_), X, view(C));
    C = (adjoint ? compute_adjoint_product<T> : compute_product<T>)(view(correction_), view(C));
    add_column_combinations<T>(1, view(correction_basis_), view(C), X);
  }

  /// The pivot columns of a Cholesky factorisation of H with diagonal pivoting, while the pivots exceed both cutoff²
  /// and `relative_tolerance` times the first.
  [[nodiscard]] std::vector<Index> select_independent_columns(MatrixX<T> H) const {
    constexpr double relative_tolerance = 1e-10;
    std::vector<Index> pivots;
    for (double min_pivot = system_->cutoff * system_->cutoff;;) {
      Index p = 0;
      for (Index k = 1; k < H.cols(); ++k) p = std::real(H(k, k)) > std::real(H(p, p)) ? k : p;
      const double pivot = std::real(H(p, p));
      if (!(pivot > min_pivot)) return pivots;
      min_pivot = std::max(min_pivot, relative_tolerance * pivot);
      pivots.push_back(p);
      const MatrixX<T> column = copy_to_matrix<T>(view(H).col(p));
      for (Index k = 0; k < H.cols(); ++k) axpy(-conjugate(column(k, 0)) / pivot, column, view(H).col(k));
      H(p, p) = 0;
    }
  }

  /// Appends the columns `pivots` of X to the border, combined so that their products Y = AX are orthonormal.
  void extend_border(const MatrixX<T>& X, const MatrixX<T>& Y, const std::vector<Index>& pivots) {
    const Index count = std::ssize(pivots);
    MatrixX<T> Z(cols(), count);
    MatrixX<T> products(Y.rows(), count);
    copy_block<T>(view(X), {}, {0, pivots.data()}, view(Z));
    copy_block<T>(view(Y), {}, {0, pivots.data()}, view(products));
    MatrixX<T> R = compute_adjoint_product<T>(view(products), view(products));
    factor_cholesky(view(R));
    MatrixX<T> inverse = make_zero_matrix<T>(count, count);
    invert_triangular<T>(view(R), view(inverse));
    add_product<T>(view(Z), view(inverse), 1, append_zero_columns(border_, count));
  }

  std::shared_ptr<const SparseSystem<T>> system_;
  SupernodalFactor<T> L_;
  SparseSweeper<T> sweeper_;
  int root_;
  MatrixX<T> correction_basis_;
  MatrixX<T> correction_;
  MatrixX<T> border_;
};

}  // namespace sketchls::detail
