#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// A block of a Cholesky factor, copied to contiguous rows so that elimination vectorises across its columns.
template <FloatingScalar T>
class CholeskyTile {
 public:
  static constexpr Index size = 48;

  View<T> load(ConstView<T> block) {
    const View<T> tile{buffer_.reserve(size * size), block.rows, block.cols, size, 1};
    if (block.cols < size) std::fill_n(tile.data, block.rows * size, T{0});
    copy_block<T>(block, tile);
    return tile;
  }

  /// For each row i in [first, end), subtracts conj(diagonal(l, i)) times row l for all l < i. If the `diagonal` block
  /// `is_factored`, the row is then divided by its pivot.
  void eliminate_rows(Index first, Index end, ConstView<T> diagonal, bool is_factored) {
    run_on_best_target([=, tile = buffer_.data()]<Target Isa>(Isa) SKETCHLS_KERNEL {
      using V = Simd<T, Isa>;
      constexpr Index L = lanes<T, Isa>;
      constexpr Index vector_count = std::min<Index>(6, size / L);
      static_assert(size % (vector_count * L) == 0);
      for (Index i = first; i < end; ++i) {
        const auto scale = V::broadcast(T{is_factored ? 1 / std::real(diagonal(i, i)) : 1});
        for (T* column_block = tile; column_block != tile + size; column_block += vector_count * L) {
          V sum[vector_count];
          SKETCHLS_UNROLL
          for (Index v = 0; v < vector_count; ++v) sum[v] = V::load(column_block + i * size + v * L);
          for (Index l = 0; l < i; ++l) {
            const auto factor = V::broadcast(-conjugate(diagonal(l, i)));
            SKETCHLS_UNROLL
            for (Index v = 0; v < vector_count; ++v)
              sum[v].add_product(V::load(column_block + l * size + v * L), factor);
          }
          SKETCHLS_UNROLL
          for (Index v = 0; v < vector_count; ++v) (sum[v] * scale).store(column_block + i * size + v * L);
        }
      }
    });
  }

 private:
  Buffer<T> buffer_;
};

/// One block row of a Cholesky factor, computed from the rows above it in its panel.
template <FloatingScalar T>
class CholeskyRow {
 public:
  static constexpr Index size = CholeskyTile<T>::size;

  /// Factors the diagonal block that starts at row `first`, in the panel that starts at row `top`. Returns false at the
  /// first pivot that does not exceed its entry of `min_pivots`.
  bool factor_diagonal_block(View<T> G, Index top, Index first, const RealOf<T>* min_pivots) {
    G_ = G;
    top_ = top;
    first_ = first;
    const Index rows = std::min(size, G.cols - first);
    if (first > top) packed_above_.pack(G.block(top, first, first - top, rows).transposed(), true);
    diagonal_ = diagonal_tile_.load(update_block(first));
    for (Index i = 0; i < rows; ++i) {
      diagonal_tile_.eliminate_rows(i, i + 1, diagonal_, false);
      const RealOf<T> pivot = std::real(diagonal_(i, i));
      if (!(pivot > min_pivots[first + i])) return false;
      multiply_entries(diagonal_.at(i, 0), 1 / std::sqrt(pivot), size);
      std::fill_n(diagonal_.at(i, 0), i, T{0});
      diagonal_(i, i) = std::sqrt(pivot);
    }
    copy_block<T>(diagonal_, G.block(first, first, rows, rows));
    return true;
  }

  /// Computes the off-diagonal block that starts at column j.
  void solve_block(Index j, CholeskyTile<T>& scratch) const {
    const View<T> block = update_block(j);
    const View<T> tile = scratch.load(block);
    scratch.eliminate_rows(0, tile.rows, diagonal_, true);
    copy_block<T>(tile, block);
  }

 private:
  [[nodiscard]] View<T> update_block(Index j) const {
    const View<T> block = G_.block(first_, j, std::min(size, G_.cols - first_), std::min(size, G_.cols - j));
    if (first_ > top_) packed_above_.multiply(G_.block(top_, j, first_ - top_, block.cols), -1, block);
    return block;
  }

  View<T> G_;
  Index top_ = 0;
  Index first_ = 0;
  PackedMatrix<T> packed_above_;
  CholeskyTile<T> diagonal_tile_;
  View<T> diagonal_;
};

/// Subtracts the contribution of the factored rows [0, top) from rows [top, end) of the upper triangle of G.
template <FloatingScalar T>
void update_cholesky_panel(View<T> G, Index top, Index end, std::vector<PackedMatrix<T>>& strips) {
  constexpr Index size = CholeskyTile<T>::size;
  constexpr Index depth = Multiplier<T>::block_depth;
  const Index row_block_count = ceil_div(end - top, size);
  const Index depth_block_count = ceil_div(top, depth);
  const auto get_upper_block = [&](Index depth_block, Index j) {
    return G.block(depth_block * depth, j, std::min(depth, top - depth_block * depth), std::min(size, G.cols - j));
  };
  strips.resize(depth_block_count * row_block_count);
  parallel_for(depth_block_count * row_block_count, [&](Index s, int) {
    strips[s].pack(get_upper_block(s / row_block_count, top + s % row_block_count * size).transposed(), true);
  });
  const Index column_block_count = ceil_div(G.cols - top, size);
  const Index blocks_per_task = choose_block_size(
      row_block_count, 1, [&](Index count) { return column_block_count * ceil_div(row_block_count, count); });
  const Index group_count = ceil_div(row_block_count, blocks_per_task);
  parallel_for(column_block_count * group_count, [&](Index task, int) {
    const Index column = column_block_count - 1 - task / group_count;
    const Index first = task % group_count * blocks_per_task;
    for (Index depth_block = 0; depth_block < depth_block_count; ++depth_block) {
      const View<const T> B = get_upper_block(depth_block, top + column * size);
      for (Index s = first; s < std::min({first + blocks_per_task, row_block_count, column + 1}); ++s) {
        const Index i = top + s * size;
        strips[depth_block * row_block_count + s].multiply(
            B, -1, G.block(i, top + column * size, std::min(size, end - i), B.cols));
      }
    }
  });
}

/// Overwrites the upper triangle of G, whose columns are contiguous, with R such that G = RᴴR; n³/3 flops.
/// Returns false at the first pivot that does not exceed `pivot_tolerance` times its diagonal entry. The algorithm is
/// left-looking over panels of block rows, so an early failure is cheap. Only the work within a panel is on the
/// critical path.
template <FloatingScalar T>
bool factor_cholesky(View<T> G, RealOf<T> pivot_tolerance = 0) {
  constexpr Index size = CholeskyTile<T>::size;
  const Index n = G.cols;
  std::vector<RealOf<T>> min_pivots(n);
  for (Index i = 0; i < n; ++i) min_pivots[i] = pivot_tolerance * std::real(G(i, i));
  PerThread<CholeskyTile<T>> scratch;
  std::vector<PackedMatrix<T>> strips;
  CholeskyRow<T> rows[2];
  const Index task_width = n > 400 ? size : n;
  const Index panel_rows = n > 600 ? 4 * size : n;
  bool is_positive_definite = true;
  for (Index top = 0; top < n && is_positive_definite; top += panel_rows) {
    const Index end = std::min(n, top + panel_rows);
    if (top > 0) update_cholesky_panel(G, top, end, strips);
    is_positive_definite = rows[0].factor_diagonal_block(G, top, top, min_pivots.data());
    // Tasks are assigned by column index, so that a column stays with one thread. The task with the first block of a
    // step also factors the next diagonal block, while the others finish the current row.
    for (Index step = 0, next = top + size; next <= end && next < n && is_positive_definite; ++step, next += size) {
      parallel_for(ceil_div(n, task_width), [&](Index task, int thread) {
        for (Index j = std::max(task * task_width, next); j < std::min(n, (task + 1) * task_width); j += size) {
          rows[step % 2].solve_block(j, scratch[thread]);
          if (j == next && next < end)
            is_positive_definite = rows[(step + 1) % 2].factor_diagonal_block(G, top, next, min_pivots.data());
        }
      });
    }
  }
  return is_positive_definite;
}
SKETCHLS_COMPILED(factor_cholesky);

}  // namespace sketchls::detail
