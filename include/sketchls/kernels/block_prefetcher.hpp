#pragma once

#include <algorithm>
#include <cstdint>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/simd.hpp>

namespace sketchls::detail {

/// Prefetches the next block of a matrix a few cache lines at a time, interleaved with the arithmetic on the current
/// block. The hardware prefetcher does not reach that far, and a burst of prefetches would stall like loads.
class BlockPrefetcher {
 public:
  BlockPrefetcher() = default;

  /// Covers the rows×cols block at (row, col), clipped to A. The clipped block may be empty.
  template <FloatingScalar T>
  BlockPrefetcher(View<const T> A, Index row, Index col, Index rows, Index cols) {
    A = A.block(row, col, std::min(rows, A.rows - row), std::min(cols, A.cols - col));
    if (A.row_stride != 1) A = A.transposed();
    if (A.rows <= 0 || A.cols <= 0 || A.row_stride != 1) return;
    const bool is_contiguous = A.col_stride == A.rows;
    constexpr auto entry_bytes = static_cast<Index>(sizeof(T));
    base_ = reinterpret_cast<const char*>(A.data);  // NOLINT(*-reinterpret-cast)
    segment_bytes_ = entry_bytes * (is_contiguous ? A.rows * A.cols : A.rows);
    if (reinterpret_cast<std::uintptr_t>(base_) % cache_line_bytes != 0 ||
        entry_bytes * A.col_stride % cache_line_bytes != 0)
      segment_bytes_ += cache_line_bytes - entry_bytes;  // NOLINT
    stride_ = entry_bytes * A.col_stride;
    remaining_segments_ = is_contiguous ? 1 : A.cols;
  }

  [[nodiscard]] Index count_remaining_lines() const {
    return remaining_segments_ * ceil_div(segment_bytes_, cache_line_bytes);
  }

  SKETCHLS_INLINE void advance(Index line_count) {
    for (; line_count > 0 && remaining_segments_ > 0; --line_count) {
      prefetch(base_, segment_offset_ + offset_);
      if ((offset_ += cache_line_bytes) < segment_bytes_) continue;
      offset_ = 0;
      segment_offset_ += stride_;
      --remaining_segments_;
    }
  }

 private:
  static constexpr Index cache_line_bytes = 64;

  const char* base_ = nullptr;
  Index segment_bytes_ = 0;
  Index stride_ = 0;
  Index remaining_segments_ = 0;
  Index segment_offset_ = 0;
  Index offset_ = 0;
};

}  // namespace sketchls::detail
