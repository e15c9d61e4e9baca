#pragma once

#include <algorithm>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/block_prefetcher.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/sketch_columns.hpp>

// A sparse sketch of a dense A. It reads the rows of A in order, and scatters each to its rows of the result.

namespace sketchls::detail {

/// The entries of consecutive columns of a sparse sketch.
template <RealScalar Real>
struct ScatterEntries {
  Index nonzeros;
  const int* row;
  const Real* value;
};

/// For each entry (row, value) of the next column of S, adds value·source to that row of `sums`. Advances S by one
/// column.
template <Index Vectors, RealScalar Real, Target Isa>
SKETCHLS_INLINE void scatter_registers(const Simd<Real, Isa>* source, ScatterEntries<Real>& S, Real* sums,
                                       Index stride) {
  using V = Simd<Real, Isa>;
  const int* end = S.row + S.nonzeros;
  do {
    Real* destination = sums + *S.row * stride;
    const auto factor = V::broadcast(*S.value++);
    SKETCHLS_UNROLL
    for (Index v = 0; v < Vectors; ++v) {
      auto sum = V::load(destination + v * V::size);
      sum.add_product(factor, source[v]);
      sum.store(destination + v * V::size);
    }
  } while (++S.row != end);
}

/// Scatters the first `CacheLines` cache lines of each row of A.
template <Index CacheLines, Target Isa, RealScalar Real>
SKETCHLS_INLINE void scatter_cache_lines(const View<const Real> A, ScatterEntries<Real> S, Real* sums, Index stride,
                                         BlockPrefetcher& shared_prefetcher) {
  using V = Simd<Real, Isa>;
  constexpr Index vector_count = CacheLines * 64 / Isa::bytes;
  BlockPrefetcher prefetcher = shared_prefetcher;  // a local copy stays in registers
  for (Index i = 0; i < A.rows; ++i) {
    prefetcher.advance(CacheLines > 1 ? CacheLines + 1 : 1);
    V source[vector_count];
    SKETCHLS_UNROLL
    for (Index v = 0; v < vector_count; ++v) source[v] = V::load(A.data + i * A.row_stride + v * V::size);
    scatter_registers<vector_count>(source, S, sums, stride);
  }
  shared_prefetcher = prefetcher;
}

/// Scatters up to `CacheLines` cache lines of each row of A. Returns the number of columns processed.
template <Index CacheLines, Target Isa, RealScalar Real>
Index dispatch_cache_line_count(const View<const Real>& A, const ScatterEntries<Real>& S, Real* sums, Index stride,
                                BlockPrefetcher& prefetcher) {
  constexpr Index cols = CacheLines * 64 / sizeof(Real);
  if constexpr (CacheLines > 1) {
    if (A.cols < cols) return dispatch_cache_line_count<CacheLines - 1, Isa>(A, S, sums, stride, prefetcher);
  }
  Isa::run([&](Isa) SKETCHLS_KERNEL { scatter_cache_lines<CacheLines, Isa>(A, S, sums, stride, prefetcher); });
  return cols;
}

/// Scatters contiguous rows whose length is a multiple of the cache line, eight registers at a time.
template <RealScalar Real>
void scatter_rows(View<const Real> A, ScatterEntries<Real> S, Real* sums, BlockPrefetcher prefetcher) {
  visit_best_target([&]<Target Isa>(Isa) {
    for (Index j = 0; j < A.cols;)
      j +=
          dispatch_cache_line_count<Isa::bytes / 8, Isa>(A.middle_cols(j, A.cols - j), S, sums + j, A.cols, prefetcher);
  });
  prefetcher.advance(prefetcher.count_remaining_lines());
}

/// Scatters up to one cache line of each row of a column-major A, by transposing in registers. `A.rows` is a multiple
/// of the SIMD width.
template <Target Isa, RealScalar Real>
SKETCHLS_INLINE void scatter_columns(Isa /*target*/, const View<const Real> A, ScatterEntries<Real> S, Real* sums) {
  constexpr Index L = lanes<Real, Isa>;
  constexpr Index vector_count = 64 / Isa::bytes;
  constexpr Index prefetch_distance = 1280 / sizeof(Real);
  for (Index i = 0; i < A.rows; i += L) {
    RegisterSquare<Real, Isa> squares[vector_count];
    const Real* top = hide_from_optimizer(A.data + i);
    SKETCHLS_UNROLL
    for (Index j = 0; j < vector_count * L; ++j) {
      const Real* column = top + std::min(j, A.cols - 1) * A.col_stride;
      squares[j / L].row[j % L] = Simd<Real, Isa>::load(column);
      prefetch<true>(column, prefetch_distance);
    }
    SKETCHLS_UNROLL
    for (Index v = 0; v < vector_count; ++v) squares[v].transpose();
    SKETCHLS_UNROLL
    for (Index r = 0; r < L; ++r) {
      Simd<Real, Isa> source[vector_count];
      SKETCHLS_UNROLL
      for (Index v = 0; v < vector_count; ++v) source[v] = squares[v].row[r];
      scatter_registers<vector_count>(source, S, sums, vector_count * L);
    }
  }
}

/// S·A for an m×n A. One strip of columns at a time is added to a d-row accumulator: directly from `storage` if A
/// `matches_storage`, and otherwise from tiles in L1. The strip width keeps the accumulator in L2, but a row-major A
/// needs wider strips.
template <FloatingScalar T>
MatrixX<T> apply_sparse_sketch_to_dense(const SketchColumns<RealOf<T>>& S, BlockReader<T> read, Index m, Index n,
                                        bool row_major, View<const T> storage, bool matches_storage) {
  using Real = RealOf<T>;
  constexpr Index entries_per_cache_line = 64 / sizeof(Real);
  const Index d = S.rows;
  const bool use_columns = RealScalar<T> && matches_storage && !row_major && storage.row_stride == 1;
  // The cache lines in each row of an accumulator that fills a third of L2.
  const Index cached_line_count = 6144 / d;
  const Index strip_line_count = row_major
                                     ? std::max<Index>(cached_line_count, S.nonzeros > 1 ? 6 : 2)
                                     : std::clamp<Index>(cached_line_count, 1, S.nonzeros > 1 && !use_columns ? 4 : 1);
  const Index width = round_up(
      ceil_div(reals_per_scalar<T> * n, ceil_div(reals_per_scalar<T> * n, strip_line_count * entries_per_cache_line)),
      entries_per_cache_line);
  const Index strip_count = ceil_div(reals_per_scalar<T> * n, width);
  const Index height =
      row_major ? std::max<Index>(256 * entries_per_cache_line / width / 16 * 16, 16) : 32 * entries_per_cache_line;
  const Index segment_rows = std::max(32 * d, Index{1} << 13);  // amortises copying the accumulator out
  struct Scratch {
    SketchColumnBuffer<Real> columns;
    Buffer<Real> sums;
  };
  PerThread<Scratch> scratch;

  const auto add_strip = [&](ScatterEntries<Real> entries, Index first, Index count, Index j, View<T> out,
                             bool overwrite, Real* sums) {
    Real* tile = sums + d * width;
    if (overwrite || out.cols * reals_per_scalar<T> < width) std::fill_n(sums, d * width, Real{0});
    std::fill_n(tile, height * width, Real{0});
    if (!overwrite) copy_block<T>(out, view_as_rows<T>(sums, d, out.cols, width));
    const bool can_use_storage = matches_storage && j + out.cols <= storage.cols;
    for (Index i = 0, rows = 0; i < count; i += rows) {
      rows = std::min(height, count - i);
      const BlockPrefetcher prefetcher(storage, first + i + height, j, height, out.cols);
      const Real* start = can_use_storage ? as_reals(storage.at(first + i, j)) : nullptr;
      if (can_use_storage && use_columns && rows >= entries_per_cache_line) {
        rows = (count - i) / entries_per_cache_line * entries_per_cache_line;
        const View<const Real> columns{start, rows, out.cols, 1, storage.col_stride};
        run_on_best_target([&](auto isa) SKETCHLS_KERNEL { scatter_columns(isa, columns, entries, sums); });
      } else if (can_use_storage && storage.col_stride == 1 && storage.row_stride >= storage.cols &&
                 first + i + rows + width <= storage.rows) {
        // Loads past the end of a row read the next row, and those lanes are never used.
        scatter_rows<Real>({start, rows, width, reals_per_scalar<T> * storage.row_stride, 1}, entries, sums,
                           prefetcher);
      } else {
        read(first + i, j, view_as_rows<T>(tile, rows, out.cols, width));
        scatter_rows<Real>({tile, rows, width, width, 1}, entries, sums, prefetcher);
      }
      entries.row += rows * S.nonzeros;
      entries.value += rows * S.nonzeros;
    }
    copy_block<T>(view_as_rows<T>(sums, d, out.cols, width), out);
  };
  const auto add_chunk = [&](Index first, Index count, View<T> out, int outer_thread) {
    const Index segment_count = ceil_div(count, segment_rows);
    for (Index i = 0, step = round_up(ceil_div(count, segment_count), 16); i < count; i += step) {
      const Index rows = std::min(step, count - i);
      SketchColumnBuffer<Real>& columns = scratch[outer_thread].columns;
      columns.generate(S, first + i, rows);
      parallel_for(strip_count, [&](Index strip, int inner_thread) {
        const Index j = strip * width / reals_per_scalar<T>;
        add_strip({S.nonzeros, columns.row.data(), columns.value.data()}, first + i, rows, j,
                  out.middle_cols(j, std::min(width / reals_per_scalar<T>, n - j)), i == 0,
                  scratch[outer_thread + inner_thread].sums.reserve((d + height) * width));
      });
    }
  };
  // Each chunk of rows needs its own accumulator, so chunks are used only if there are too few strips for the threads.
  const Chunks chunks = make_reduction_chunks(m, m * n, d * n * strip_count / 8, strip_count >= 8);
  return sum_over_chunks<T>(chunks, d, n, add_chunk, false, strip_count > 2 * chunks.count());
}

}  // namespace sketchls::detail
