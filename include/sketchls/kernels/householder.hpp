#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Computes H = I − τvvᴴ with v = (1, v₁) such that Hᴴ(head, tail) = (β, 0). Overwrites `head` with β and `tail` with
/// v₁, and returns τ. A tail whose squared norm would underflow counts as zero.
template <FloatingScalar T>
SKETCHLS_NOINLINE T make_reflector(T& head, T* tail, Index size) {
  using Real = RealOf<T>;
  const Real tail_squared_norm = squared_norm(tail, size);
  if (tail_squared_norm < std::numeric_limits<Real>::min() / epsilon<T>) return 0;
  const Real beta = -std::copysign(std::sqrt(Eigen::numext::abs2(head) + tail_squared_norm), std::real(head));
  const T tau = (beta - head) / beta;
  assign_multiple(tail, T{1} / (head - beta), tail, size);
  head = beta;
  return tau;
}

/// (head, tail) ← Hᴴ(head, tail).
template <FloatingScalar T>
void apply_reflector(T tau, const T* v, T& head, T* tail, Index size) {
  const T w = multiply_scalars(conjugate(tau), head + dot(v, tail, size));
  head -= w;
  add_multiple(tail, -w, v, size);
}

/// Applies Hᴴ to columns [first, first + Count) of `heads` stacked on `tails`, loading v once for all of them.
template <Index Count, Target Isa, FloatingScalar T>
SKETCHLS_INLINE void apply_reflector_to_columns(Isa /*target*/, T tau, const T* v, View<T> heads, View<T> tails,
                                                Index first) {
  using V = Simd<T, Isa>;
  const Index vectorized_size = tails.rows - tails.rows % lanes<T, Isa>;
  T* column[Count];
  V w[Count];
  SKETCHLS_UNROLL
  for (Index c = 0; c < Count; ++c) {
    column[c] = tails.data + (first + c) * tails.col_stride;
    w[c] = V::zero();
  }
  for (Index i = 0; i < vectorized_size; i += lanes<T, Isa>) {
    const auto entries = V::load(v + i).conjugate();
    SKETCHLS_UNROLL
    for (Index c = 0; c < Count; ++c) w[c].add_product(V::load(column[c] + i), entries);
  }
  SKETCHLS_UNROLL
  for (Index c = 0; c < Count; ++c) {
    T inner_product = w[c].sum();
    for (Index i = vectorized_size; i < tails.rows; ++i)
      inner_product += multiply_scalars(conjugate(v[i]), column[c][i]);
    const T coefficient = -multiply_scalars(conjugate(tau), heads(0, first + c) + inner_product);
    heads(0, first + c) += coefficient;
    for (Index i = vectorized_size; i < tails.rows; ++i) column[c][i] += multiply_scalars(coefficient, v[i]);
    w[c] = V::broadcast(coefficient);
  }
  for (Index i = 0; i < vectorized_size; i += lanes<T, Isa>) {
    const auto entries = V::load(v + i);
    SKETCHLS_UNROLL
    for (Index c = 0; c < Count; ++c) {
      auto sum = V::load(column[c] + i);
      sum.add_product(entries, w[c]);
      sum.store(column[c] + i);
    }
  }
}

/// Applies Hᴴ to `heads` stacked on `tails`. Fastest if `tails.rows` is a multiple of the SIMD width.
template <FloatingScalar T>
void apply_reflector_to_block(T tau, const T* v, View<T> heads, View<T> tails) {
  const Index processed_count = tails.cols < 3 ? 0 : run_on_best_target([&, tau, v](auto isa) SKETCHLS_KERNEL {
    Index c = 0;
    for (; c + 4 <= tails.cols; c += 4) apply_reflector_to_columns<4>(isa, tau, v, heads, tails, c);
    for (; c + 3 <= tails.cols; c += 3) apply_reflector_to_columns<3>(isa, tau, v, heads, tails, c);
    return c;
  });
  for (Index c = processed_count; c < tails.cols; ++c) apply_reflector(tau, v, heads(0, c), tails.at(0, c), tails.rows);
}
SKETCHLS_COMPILED(apply_reflector_to_block);

/// A reflector that eliminates part of a column of A in place. Its v starts and ends at multiples of the SIMD width,
/// with zeros outside the eliminated rows.
template <FloatingScalar T>
class ColumnReflector {
 public:
  /// Zeroes the rows after `row` and before `end` in column j. Returns the new A(row, j).
  SKETCHLS_NOINLINE T eliminate(View<T> A, Index row, Index j, Index end) {
    row_ = row;
    top_ = row & -lane_count_;
    size_ = std::min((end + lane_count_ - 1) & -lane_count_, A.rows) - top_;
    T* const v = v_.reserve(A.rows);
    T* const column = A.at(top_, j);
    for (Index i = 0; i < size_; ++i) v[i] = i > row - top_ ? std::exchange(column[i], T{0}) : T{0};
    tau_ = make_reflector(A(row, j), v, size_);
    return A(row, j);
  }

  /// Applies the adjoint to other columns of A.
  void apply(View<T> columns) const {
    if (tau_ != T{0})
      apply_reflector_to_block<T>(tau_, v_.data(), columns.middle_rows(row_, 1), columns.middle_rows(top_, size_));
  }

  /// Writes v to a column that holds the rows of A from `first_row`, and returns τ.
  T store(View<T> column, Index first_row) const {
    set_zero(column);
    column(row_ - first_row, 0) = 1;
    const Index end = std::min(top_ + size_, first_row + column.rows);
    std::copy(v_.data() + (row_ + 1 - top_), v_.data() + (end - top_), column.data + (row_ + 1 - first_row));
    return tau_;
  }

 private:
  Index lane_count_ = get_simd_lanes<T>();
  Buffer<T> v_;
  T tau_ = 0;
  Index row_ = 0;
  Index top_ = 0;
  Index size_ = 0;
};

/// A product of reflectors in compact WY form, I − VTVᴴ (Schreiber and Van Loan). V is the identity stacked on `tails`,
/// or `tails` alone if `apply` gets no `heads`.
template <FloatingScalar T>
class BlockReflector {
 public:
  SKETCHLS_NOINLINE void assign(ConstView<T> tails, const T* tau) {
    constexpr Index cached_rows = 4096 / sizeof(RealOf<T>);  // a packed strip of this height stays in L2
    const Index size = size_ = tails.cols;
    strip_rows_ = tails.rows <= 2 * cached_rows ? 2 * cached_rows : cached_rows;
    if (const Index count = ceil_div(tails.rows, strip_rows_); std::ssize(strips_) < count) strips_.resize(count);
    for_each_strip(tails.rows, [&](Index s, Index first, Index count) {
      strips_[s].adjoint.pack(tails.middle_rows(first, count).transposed(), true);
      strips_[s].tails.pack(tails.middle_rows(first, count));
    });
    const View<T> factor{factor_.reserve(2 * size * size), size, size, 1, size};
    const View<T> inner_products{factor.data + size * size, size, size, 1, size};
    multiply_adjoint(tails, inner_products, true);
    std::fill_n(factor.data, size * size, T{0});
    run_on_best_target([=]<Target Isa>(Isa isa) SKETCHLS_KERNEL {
      for (Index j = 0; j < size; ++j) {
        for (Index l = 0; l < j; ++l) {
          add_multiple(isa, factor.at(0, j), -multiply_scalars(tau[j], inner_products(l, j)), factor.at(0, l),
                       std::min(size, round_up(l + 1, lanes<T, Isa>)));
        }
        factor(j, j) = tau[j];
      }
    });
    factor_adjoint_.pack(factor.transposed(), true);
  }

  /// Applies the adjoint to `heads` stacked on `tails`.
  SKETCHLS_NOINLINE void apply(View<T> heads, View<T> tails, Buffer<T>& scratch) const {
    const View<T> W{scratch.reserve(2 * size_ * tails.cols), size_, tails.cols, 1, size_};
    const View<T> TW{W.data + W.rows * W.cols, W.rows, W.cols, 1, W.rows};
    if (!heads.empty()) copy_block<T>(heads, W);
    multiply_adjoint(tails, W, heads.empty());
    factor_adjoint_.multiply(W, 1, TW, true);
    if (!heads.empty()) axpy(-1, TW, heads);
    for_each_strip(tails.rows, [&](Index s, Index first, Index count) {
      strips_[s].tails.multiply(TW, -1, tails.middle_rows(first, count));
    });
  }

 private:
  struct Strip {
    PackedMatrix<T> adjoint;
    PackedMatrix<T> tails;
  };

  void for_each_strip(Index rows, FunctionRef<void(Index, Index, Index)> visit) const {
    for (Index s = 0, first = 0; first < rows; ++s, first += strip_rows_)
      visit(s, first, std::min(strip_rows_, rows - first));
  }

  /// W += tailsᴴ·X, or W = tailsᴴ·X if `overwrite`.
  void multiply_adjoint(ConstView<T> X, View<T> W, bool overwrite) const {
    for_each_strip(X.rows, [&](Index s, Index first, Index count) {
      strips_[s].adjoint.multiply(X.middle_rows(first, count), 1, W, overwrite && s == 0);
    });
  }

  Index size_ = 0;
  Index strip_rows_ = 1;
  std::vector<Strip> strips_;
  PackedMatrix<T> factor_adjoint_;
  Buffer<T> factor_;
};

/// Replaces an upper triangular R by the triangular factor of R stacked on a panel of rows: 2hn² flops for h rows.
/// The work is divided into steps, one for each block of columns, and each step into tasks that may run in parallel.
/// Step s accesses only block rows s − 1 and s of R, so the next panel can be pipelined one step behind.
template <FloatingScalar T>
class PanelQr {
 public:
  static constexpr Index group_width = 48;  ///< Columns that one task updates.

  /// Up to this many columns, synchronising the threads at each step costs more than it saves.
  static constexpr Index max_serial_columns = 4 * group_width;

  /// The panel is overwritten. R and the panel have contiguous columns; fastest if `panel.rows` is a multiple of the
  /// SIMD width. Panel columns before `first`, a multiple of `group_width`, are treated as zero and never read. If
  /// R.rows < R.cols, then R.rows is a multiple of `group_width`, only R.rows columns are eliminated, and the panel
  /// keeps the transformed remaining columns.
  void start(View<T> R, View<T> panel, Index first) {
    R_ = R;
    P_ = panel;
    const Index n = R.cols;
    const Index inner_width = get_inner_block_width();
    tau_.reserve(n);
    width_ = n <= max_unblocked_columns ? n
             : n > 400                  ? group_width
             : n > 96                   ? group_width / 2 / inner_width * inner_width
                                        : inner_width;
    first_step_ = first / width_;
  }

  [[nodiscard]] Index count_steps() const { return ceil_div(R_.rows, width_) + (R_.rows < R_.cols ? 1 : 0); }

  /// The index of the task (column group) that factors the block of `step`. It is the longest task of the step.
  [[nodiscard]] Index get_leading_task(Index step) const { return step * width_ / group_width; }

  /// Applies the previous block's reflectors to one group of columns, and factors this step's block if it lies there.
  SKETCHLS_NOINLINE void run_task(Index step, Index task, Buffer<T>& scratch) {
    const Index n = R_.cols;
    if (step < first_step_ || step >= count_steps()) return;
    if (n <= max_unblocked_columns) return factor_unblocked(0, n);
    const Index next = step * width_;
    const Index first = std::max(next, task * group_width);
    const Index cols = std::min(n, (task + 1) * group_width) - first;
    if (cols <= 0) return;
    if (step > first_step_)
      blocks_[(step + 1) % 2].apply(R_.block(next - width_, first, width_, cols), P_.middle_cols(first, cols), scratch);
    if (first == next && next < R_.rows) factor_block(next, std::min(n, next + width_), blocks_[step % 2], scratch);
  }

 private:
  static constexpr Index max_unblocked_columns = 44;  // up to here, packing costs more than matrix products save

  /// The number of columns that are factored without blocking.
  static Index get_inner_block_width() { return std::max<Index>(get_simd_lanes<T>(), 8); }

  void factor_unblocked(Index first, Index end) {
    for (Index j = first; j < end; ++j) {
      tau_[j] = make_reflector(R_(j, j), P_.at(0, j), P_.rows);
      apply_reflector_to_block<T>(tau_[j], P_.at(0, j), R_.block(j, j + 1, 1, end - j - 1),
                                  P_.middle_cols(j + 1, end - j - 1));
    }
  }

  void factor_block(Index first, Index end, BlockReflector<T>& block, Buffer<T>& scratch) {
    const Index inner_width = get_inner_block_width();
    for (Index j = first; j < end; j += inner_width) {
      const Index next = std::min(end, j + inner_width);
      factor_unblocked(j, next);
      if (next == end) break;
      block.assign(P_.middle_cols(j, inner_width), &tau_[j]);
      block.apply(R_.block(j, next, inner_width, end - next), P_.middle_cols(next, end - next), scratch);
    }
    if (end < R_.cols) block.assign(P_.middle_cols(first, end - first), &tau_[first]);
  }

  View<T> R_;
  View<T> P_;
  Buffer<T> tau_;
  BlockReflector<T> blocks_[2];
  Index width_ = 1;
  Index first_step_ = 0;
};
SKETCHLS_COMPILED_CLASS(PanelQr);

}  // namespace sketchls::detail
