#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Splits a sum over `rows` rows, with `entry_count` entries in total, into chunks that each need a partial sum of
/// `partial_size` entries. The partial sums take a small fraction of the input's memory, whatever the thread count. If
/// that allows fewer than 16 chunks and the caller `can_split` one chunk among threads, there is a single chunk.
SKETCHLS_NOINLINE inline Chunks make_reduction_chunks(Index rows, Index entry_count, Index partial_size, bool can_split,
                                                      Index alignment = 64) {
  constexpr Index max_chunks = 128;
  constexpr Index min_entries_per_chunk = Index{1} << 15;
  constexpr Index entries_per_partial = 32;
  const Index count =
      std::min(max_chunks, entry_count / std::max(min_entries_per_chunk, entries_per_partial * partial_size));
  if (can_split && count < 16) return {rows, 1, alignment};
  return {rows,
          entry_count >= 2 * std::max(min_entries_per_chunk, 4 * partial_size) ? std::max<Index>(count, 2) : count,
          alignment};
}

/// A rows×cols matrix for each chunk, uninitialised, and their pairwise sum.
template <FloatingScalar T>
class PartialSums {
 public:
  SKETCHLS_NOINLINE PartialSums(const Chunks& chunks, Index rows, Index cols)
      : count_(chunks.count()),
        stride_(round_up(rows * cols, 128 / sizeof(T))),  // no two chunks share a cache line
        first_(make_uninitialised_matrix<T>(rows, cols)),
        others_((count_ - 1) * stride_) {}

  T* operator[](Index chunk) { return chunk == 0 ? first_.data() : others_.data() + (chunk - 1) * stride_; }

  SKETCHLS_NOINLINE MatrixX<T> reduce() && {
    parallel_ranges(count_ > 1 ? first_.size() : 0, compute_grain_size(count_, 64), [&](Index i, Index size) {
      for (Index step = 1; step < count_; step *= 2) {
        for (Index c = 0; c < count_; c += 2 * step) add_multiple((*this)[c] + i, T{1}, (*this)[c + step] + i, size);
      }
    });
    return std::move(first_);
  }

 private:
  Index count_;
  Index stride_;
  MatrixX<T> first_;
  Buffer<T> others_;
};

/// Sums the rows×cols matrices that `body(first, count, partial, thread)` accumulates for each chunk. Without
/// `zero_initialize`, the body must write every entry. `can_split` is passed to `run_large_tasks`.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> sum_over_chunks(const Chunks& chunks, Index rows, Index cols,
                                             FunctionRef<void(Index, Index, View<T>, int)> body,
                                             bool zero_initialize = true, bool can_split = false) {
  PartialSums<T> partials(chunks, rows, cols);
  run_large_tasks(chunks.count(), can_split, [&](Index chunk, int thread) {
    T* partial = partials[chunk];
    parallel_ranges(zero_initialize ? rows * cols : 0, 4 * compute_grain_size(1),
                    [&](Index i, Index count) { std::fill_n(partial + i, count, T{0}); });
    body(chunks.first(chunk), chunks.size(chunk), View<T>{partial, rows, cols, 1, rows}, thread);
  });
  return std::move(partials).reduce();
}
SKETCHLS_COMPILED(sum_over_chunks);

}  // namespace sketchls::detail
