#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/sketch_columns.hpp>

// A sparse sketch of a sparse A. The result is computed one cache-sized band of rows at a time, by gathering the rows
// of A that map to the band. One thread owns each band, so no summation order depends on the thread count.

namespace sketchls::detail {

/// A range of columns of a sparse sketch, with their entries sorted into bands of 2^`shift` rows.
template <RealScalar Real>
struct BandedColumns {
  struct Entry {
    int row;
    int column;
    Real value;
  };
  std::vector<Index> start;
  Buffer<Entry> entries;

  /// Generates `count` columns of S from index origin + first, and stores them with column indices from `first`.
  void generate_sorted(const SketchColumns<Real>& S, Index origin, Index first, Index count, int shift) {
    SketchColumnBuffer<Real> generated;
    generated.generate(S, origin + first, count);
    entries.reserve(count * S.nonzeros);
    start.assign((S.rows >> shift) + 3, 0);
    for (Index k = 0; k < count * S.nonzeros; ++k) start[(generated.row[k] >> shift) + 2] += generated.value[k] != 0;
    std::inclusive_scan(start.begin(), start.end(), start.begin());
    for (Index i = 0, k = 0; i < count; ++i) {
      for (; k < (i + 1) * S.nonzeros; ++k) {
        if (generated.value[k] != 0)
          entries[start[(generated.row[k] >> shift) + 1]++] = {generated.row[k], static_cast<int>(first + i),
                                                               generated.value[k]};
      }
    }
  }
};

/// Prefetches the first entries of row i.
template <FloatingScalar T>
SKETCHLS_INLINE void prefetch_row(const SparseRows<T>& A, Index i) {
  for (Index p = A.start[i]; p < std::min(A.start[i + 1], A.start[i] + 64) + 7; p += 8) {
    prefetch<true>(A.column, p);
    prefetch<true>(A.value, p);
  }
}

/// out += S·[A B], or out = S·[A B] if `overwrite`, where column `origin` of S multiplies the first row of A.
template <FloatingScalar T>
void gather_sparse_rows(const SketchColumns<RealOf<T>>& S, Index origin, const SparseRows<T> A, ConstView<T> B,
                        View<T> out, bool overwrite) {
  constexpr Index max_band_entries = (Index{1} << 18) / sizeof(T);  // so that a band fits in L2
  constexpr Index prefetch_distance = 8;
  const Index n = out.cols - B.cols;
  const int shift =
      std::bit_width(static_cast<std::size_t>(std::max<Index>(std::min(max_band_entries / out.cols, S.rows / 16), 8))) -
      1;
  const Index chunk_size = ceil_div(std::max<Index>(Index{1} << 15, 32 * (S.rows >> shift)), S.nonzeros);
  std::vector<BandedColumns<RealOf<T>>> chunks(ceil_div(A.rows, chunk_size));
  parallel_ranges(A.rows, chunk_size, [&](Index first, Index count) {
    chunks[first / chunk_size].generate_sorted(S, origin, first, count, shift);
  });

  const Index height = Index{1} << shift;
  PerThread<Buffer<T>> scratch;
  parallel_for(ceil_div(S.rows, height), [&](Index band, int thread) {
    const View<T> result = out.middle_rows(band * height, std::min(height, S.rows - band * height));
    const Index stride = round_up(out.cols, get_simd_lanes<T>());
    const View<T> sums{scratch[thread].reserve(height * stride), result.rows, out.cols, stride, 1};
    overwrite ? set_zero(sums) : copy_block<T>(result, sums);
    for (const auto& columns : chunks) {
      const auto* end = columns.entries.data() + columns.start[band + 1];
      for (const auto* entry = columns.entries.data() + columns.start[band]; entry != end; ++entry) {
        if (end - entry > prefetch_distance) {
          prefetch<true>(A.start, entry[prefetch_distance].column);
          prefetch_row(A, entry[prefetch_distance / 2].column);
          prefetch<true>(B.data, entry[prefetch_distance].column * B.row_stride);
        }
        const auto [row, i, factor] = *entry;
        T* destination = sums.at(row - band * height, 0);
        for (Index p = A.start[i], stop = A.start[i + 1]; p < stop; ++p)
          destination[A.column[p]] += A.value[p] * factor;
        for (Index c = 0; c < B.cols; ++c) destination[n + c] += B(i, c) * factor;
      }
    }
    copy_block<T>(sums, result);
  });
}

}  // namespace sketchls::detail
