#pragma once

#include <algorithm>
#include <span>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/householder.hpp>

namespace sketchls::detail {

/// Householder QR, in place and without Q, of a matrix whose rows are sorted by their first nonzero column. It skips
/// the zeros below that staircase.
template <FloatingScalar T>
class StaircaseQr {
 public:
  /// Receives a column, the row of its pivot and the pivot, once the entries above the pivot are final. If it returns
  /// false, the pivot is zeroed and the column takes no row (Heath, 1982).
  using PivotTest = FunctionRef<bool(Index, Index, T)>;

  /// Column j is zero from row `ends[j]` on. Qᴴ is also applied to the columns of F after those in `ends`. Returns
  /// early if `should_stop`.
  SKETCHLS_NOINLINE void factor(View<T> F, std::span<const Index> ends, PivotTest accept_pivot, Poll should_stop) {
    const Index size = std::ssize(ends);
    for (Index first = 0, row = 0; first < size;) {
      const Index end = std::min(size, first + (size - first > 256 ? max_block_size : max_block_size / 2));
      const Index first_row = row;
      const Index height = ends[end - 1] - first_row;
      const bool is_blocked = std::min(height, F.cols - end) >= min_blocked_size;
      const View<T> V{reflectors_.reserve(is_blocked ? height * max_block_size : 0), height, max_block_size, 1, height};
      T tau[max_block_size];
      for (; first < end; ++first) {
        if (row == ends[first]) continue;
        if (!accept_pivot(first, row, reflector_.eliminate(F, row, first, ends[first]))) {
          F(row, first) = 0;
          continue;
        }
        reflector_.apply(F.middle_cols(first + 1, (is_blocked ? end : F.cols) - first - 1));
        if (is_blocked) tau[row - first_row] = reflector_.store(V.col(row - first_row), first_row);
        ++row;
      }
      if (!is_blocked || row == first_row) continue;
      block_.assign(V.middle_cols(0, row - first_row), tau);
      apply_block(F.block(first_row, end, height, F.cols - end));
      if (should_stop()) return;
    }
  }

 private:
  static constexpr Index max_block_size = 32;
  static constexpr Index min_blocked_size = 40;  // rows and columns, below which packing costs more than it saves

  void apply_block(View<T> C) {
    const Index width = compute_grain_size(8 * C.rows, 48);
    parallel_for(ceil_div(C.cols, width), [&](Index task, int thread) {
      block_.apply({}, C.middle_cols(task * width, std::min(width, C.cols - task * width)), scratch_[thread]);
    });
  }

  ColumnReflector<T> reflector_;
  BlockReflector<T> block_;
  Buffer<T> reflectors_;
  PerThread<Buffer<T>> scratch_;
};

}  // namespace sketchls::detail
