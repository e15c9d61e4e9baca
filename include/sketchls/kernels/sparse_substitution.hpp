#pragma once

#include <algorithm>
#include <complex>
#include <span>
#include <type_traits>
#include <utility>

#include <sketchls/core/view.hpp>
#include <sketchls/kernels/packet.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/sparse_front.hpp>
#include <sketchls/kernels/vectors.hpp>

// Substitution with one frontal matrix of a sparse Cholesky factor. The rows of X correspond to the front's leading
// rows.

namespace sketchls::detail {

inline constexpr Index substitution_strip_width = 32;

/// Columns [first, first + substitution_strip_width) of L, clipped to L.width, in rows [first, end). They lie in one
/// block.
template <FloatingScalar T>
View<const T> get_strip(Trapezoid<const T> L, Index first, Index end) {
  return {L.diagonal(first), end - first, std::min(substitution_strip_width, L.width - first), 1,
          L.height - first / trapezoid_block_width * trapezoid_block_width};
}

/// X ← L⁻¹X. The row of a dropped pivot holds its residual after the updates from the other rows.
template <FloatingScalar T>
void substitute_forward(Trapezoid<const T> L, View<T> X, Multiplier<T>& multiplier) {
  const bool is_blocked = X.cols >= 8 && L.width >= 8;
  for (Index first = 0; first < L.width; first += substitution_strip_width) {
    const View<const T> P = get_strip(L, first, X.rows);
    run_on_best_target([=, height = is_blocked ? P.cols : P.rows](auto isa) SKETCHLS_KERNEL {
      for (Index k = 0; k < P.cols; k += 4) {
        const Index count = std::min<Index>(4, P.cols - k);
        const T* const diagonal_block = P.data + k * (P.col_stride + 1);
        for (Index c = 0; c < X.cols; ++c) {
          T* const x = X.data + (first + k + c * X.col_stride);
          for (Index j = 0; j < count; ++j) {
            const T* const column = diagonal_block + j * P.col_stride;
            if (std::real(column[j]) == 0) continue;
            const T entry = x[j] *= std::real(column[j]);
            for (Index i = j + 1; i < count; ++i) x[i] -= multiply_scalars(column[i], entry);
          }
          subtract_columns<false>(isa, x + count, diagonal_block + count, P.col_stride, x, 1, count,
                                  height - k - count);
        }
      }
    });
    if (!is_blocked) continue;
    const Index rows_below = P.rows - P.cols;
    multiplier.add_product(P.middle_rows(P.cols, rows_below), X.middle_rows(first, P.cols), -1,
                           X.middle_rows(first + P.cols, rows_below));
  }
}

/// X ← L⁻ᴴX. The row of a dropped pivot keeps its value, and contributes to the other rows.
template <FloatingScalar T>
void substitute_backward(Trapezoid<const T> L, View<T> X, Multiplier<T>& multiplier) {
  const bool is_blocked = X.cols >= 8 && L.width >= 8;
  for (Index first = (L.width - 1) / substitution_strip_width * substitution_strip_width; first >= 0;
       first -= substitution_strip_width) {
    const View<const T> P = get_strip(L, first, X.rows);
    const Index rows_below = P.rows - P.cols;
    if (is_blocked) {
      multiplier.add_adjoint_product(P.middle_rows(P.cols, rows_below), X.middle_rows(first + P.cols, rows_below), -1,
                                     X.middle_rows(first, P.cols));
    }
    run_on_best_target([=, height = is_blocked ? P.cols : P.rows](auto isa) SKETCHLS_KERNEL {
      // The dot products within a group of four columns are independent, so their latencies overlap.
      for (Index k = (P.cols - 1) / 4 * 4; k >= 0; k -= 4) {
        const Index count = std::min<Index>(4, P.cols - k);
        const T* const diagonal_block = P.data + k * (P.col_stride + 1);
        for (Index c = 0; c < X.cols; ++c) {
          T* const x = X.data + (first + k + c * X.col_stride);
          T sums[4];
          for (Index j = 0; j < count; ++j)
            sums[j] = dot(isa, diagonal_block + j * P.col_stride + count, x + count, height - k - count);
          for (Index j = count - 1; j >= 0; --j) {
            const T* const column = diagonal_block + j * P.col_stride;
            for (Index i = count - 1; i > j; --i) sums[j] += multiply_scalars(conjugate(column[i]), x[i]);
            if (std::real(column[j]) != 0) x[j] = (x[j] - sums[j]) * std::real(column[j]);
          }
        }
      }
    });
  }
}

/// The number of vectors in a packet, which stores them row-major. In a narrow front one SIMD product then serves all
/// of them, whereas column-major vectors would each incur the overhead of short loops.
inline constexpr Index packet_width = 4;

/// One row of a packet, in registers that are no wider than the row.
template <FloatingScalar T, Target Isa>
using PacketRow = Packet<T, packet_width, Simd<T, std::conditional_t<(lanes<T, Isa> > packet_width), Avx2, Isa>>>;

/// Forward or backward substitution on the first `height` rows of a front, for a packet X.
template <FloatingScalar T>
void substitute_packet(Trapezoid<const T> L, T* X, Index height, bool backward) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using Row = PacketRow<T, Isa>;
    for (Index step = 0; step < L.width; ++step) {
      const Index j = backward ? L.width - 1 - step : step;
      const T* const column = L.diagonal(j);
      if (std::real(*column) == 0) continue;
      T* const x = X + j * packet_width;
      const auto load_row = [x](Index i) SKETCHLS_KERNEL { return Row::load(x + i * packet_width); };
      Row sums[] = {Row::make_zero(), Row::make_zero(), Row::make_zero(), Row::make_zero()};
      Index i = 1;
      for (; backward && i + 4 <= height - j; i += 4) {
        SKETCHLS_UNROLL
        for (Index k = 0; k < 4; ++k) sums[k].add_multiple(conjugate(column[i + k]), load_row(i + k));
      }
      for (; backward && i < height - j; ++i) sums[0].add_multiple(conjugate(column[i]), load_row(i));
      Row solved = Row::make_zero();
      solved.add_multiple(*column, load_row(0));
      SKETCHLS_UNROLL
      for (Index k = 0; k < 4; ++k) solved.add_multiple(-*column, sums[k]);
      solved.store(x);
      for (; i < height - j; ++i) {
        Row updated = load_row(i);
        updated.add_multiple(-column[i], solved);
        updated.store(x + i * packet_width);
      }
    }
  });
}

/// For one sparse row a, given as (offset, value) pairs, and `count` row-major vectors x in X: adds |a·x|² to
/// `squared_norms`, and ā·(a·x) to G unless G is null.
template <FloatingScalar T>
void add_row_product(std::span<const std::pair<Index, T>> row, const T* X, Index count, double* squared_norms, T* G) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using Row = PacketRow<T, Isa>;
    for (Index c = 0; c < count; c += packet_width) {
      Row y = Row::make_zero();
      for (const auto& [offset, entry] : row) y.add_multiple(entry, Row::load(X + offset + c));
      T entries[packet_width];
      y.store(entries);
      for (Index k = 0; k < packet_width; ++k) squared_norms[c + k] += std::norm(entries[k]);
      if (G == nullptr) continue;
      for (const auto& [offset, entry] : row) {
        Row sum = Row::load(G + offset + c);
        sum.add_multiple(conjugate(entry), y);
        sum.store(G + offset + c);
      }
    }
  });
}

}  // namespace sketchls::detail
