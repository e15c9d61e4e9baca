#pragma once

#include <algorithm>
#include <numeric>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/sparse_rows.hpp>

namespace sketchls::detail {

/// Writes the transpose of A, which has `cols` columns, to `out`, one band of rows at a time. A band fits in cache if
/// the rows of A are long enough to amortise visiting each of them once per band.
template <FloatingScalar T>
SparseRows<T> transpose_rows(const SparseRows<T> A, Index cols, SparseScratch<T>& out) {
  const Index nonzero_count = A.nonzeros();
  Index* start = out.start.reserve(cols + 1);
  int* column = out.column.reserve(nonzero_count);
  T* value = out.value.reserve(nonzero_count);
  const Index band_count = std::max<Index>(std::min(nonzero_count >> 15, nonzero_count / (16 * (A.rows + 1))), 1);
  const Index height = std::max<Index>(ceil_div(cols, band_count), 1);
  start[cols] = nonzero_count;
  const auto transpose_bands = [=](Index range_begin, Index range_size) {
    const Buffer<Index> begin(A.rows);
    const Buffer<Index> end(A.rows);
    const Buffer<Index> next(height);
    Index position = 0;
    for (Index i = 0; i < A.rows; ++i) {
      end[i] = std::lower_bound(A.column + A.start[i], A.column + A.start[i + 1], range_begin) - A.column;
      position += end[i] - A.start[i];
    }
    for (Index first = range_begin; first < range_begin + range_size; first += height) {
      const Index count = std::min(height, range_begin + range_size - first);
      std::fill_n(next.data(), count, 0);
      Index band_nonzeros = 0;
      for (Index i = 0; i < A.rows; ++i) {
        Index p = begin[i] = end[i];
        for (const Index stop = A.start[i + 1]; p < stop && A.column[p] < first + count; ++p)
          ++next[A.column[p] - first];
        end[i] = p;
        band_nonzeros += p - begin[i];
      }
      std::exclusive_scan(next.data(), next.data() + count, start + first, position);
      std::copy_n(start + first, count, next.data());
      // A sequential fill brings the band into cache far faster than the scattered stores below would.
      std::fill_n(column + position, band_nonzeros, 0);
      std::fill_n(value + position, band_nonzeros, T{0});
      position += band_nonzeros;
      for (Index i = 0; i < A.rows; ++i) {
        for (Index p = begin[i], stop = end[i]; p < stop; ++p) {
          const Index destination = next[A.column[p] - first]++;
          column[destination] = static_cast<int>(i);
          value[destination] = A.value[p];
        }
      }
    }
  };
  parallel_ranges(cols, height * ceil_div(band_count, 4 * Index{get_available_threads()}), transpose_bands);
  return {cols, start, column, value};
}
SKETCHLS_COMPILED(transpose_rows);

}  // namespace sketchls::detail
