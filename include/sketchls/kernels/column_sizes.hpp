#pragma once

#include <algorithm>
#include <cstdint>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls {

/// A measure of a column's size.
enum class ColumnSize : std::uint8_t {
  /// The sum of the squares of its entries.
  SquaredNorm,
  /// Between the largest absolute entry and a few thousand times that. It takes no squares, so they cannot overflow or
  /// underflow. Infinite exactly when the column holds a NaN, an infinity or entries within that factor of overflow.
  Magnitude,
};

namespace detail {

template <FloatingScalar T>
void accumulate_column_size(RealOf<T>& total, const T* entries, Index count, ColumnSize measure) {
  constexpr Index max_scalar_count = 8;  // up to this count, a kernel call takes longer than the sum
  if (measure == ColumnSize::Magnitude) {
    total = find_max_abs_part(entries, count, total);
  } else if (count > max_scalar_count) {
    total += squared_norm(entries, count);
  } else {
    for (Index i = 0; i < count; ++i) total += Eigen::numext::abs2(entries[i]);
  }
}

/// Adds the squared column norms of `block` to `totals`. Its rows are contiguous and at least the SIMD width.
template <RealScalar T>
void add_squares_by_rows(T* totals, View<const T> block) {
  run_on_best_target([=]<Target Isa>(Isa isa) SKETCHLS_KERNEL {
    using V = Simd<T, Isa>;
    for (Index start = 0; start < block.cols; start += V::size) {
      const Index j = std::min(start, block.cols - V::size);
      auto sum = V::zero();
      for (Index i = 0; i < block.rows; ++i) {
        const auto entries = V::load(block.data + i * block.row_stride + j);
        sum.add_product(entries, entries);
        prefetch(block.data, (i + block.rows) * block.row_stride + j);
      }
      T squares[V::size];
      sum.store(squares);
      add_multiple(isa, totals + start, T{1}, squares + (start - j), V::size - (start - j));
    }
  });
}

/// Adds the squared row norms of `block` to `totals`. Either its rows or its columns are contiguous.
template <FloatingScalar T>
SKETCHLS_NOINLINE void add_squared_row_norms(View<const T> block, double* totals) {
  const Index vectorized_count = block.row_stride != 1 ? 0 : run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<RealOf<T>, Isa>;
    Index i = 0;
    for (; i + lanes<T, Isa> <= block.rows; i += lanes<T, Isa>) {
      V sum = V::zero();
      for (Index j = 0; j < block.cols; ++j) {
        const V entries = V::load(as_reals(block.at(i, j)));
        sum.add_product(entries, entries);
      }
      RealOf<T> squares[V::size];
      sum.store(squares);
      for (Index k = 0; k < V::size; ++k) totals[i + k / reals_per_scalar<T>] += squares[k];
    }
    return i;
  });
  for (Index i = vectorized_count; i < block.rows; ++i) {
    if (block.col_stride == 1) totals[i] += squared_norm(block.at(i, 0), block.cols);
    for (Index j = 0; j < block.cols && block.col_stride != 1; ++j) totals[i] += Eigen::numext::abs2(block(i, j));
  }
}

/// `entries` is the storage behind `read` if it can be used in place, and otherwise empty.
template <FloatingScalar T>
VectorX<RealOf<T>> compute_dense_column_sizes(BlockReader<T> read, Index m, Index n, ColumnSize measure,
                                              ConstView<T> entries = {}) {
  using Real = RealOf<T>;
  const bool use_columns = !entries.empty() && entries.row_stride == 1;
  const bool use_rows = RealScalar<T> && measure == ColumnSize::SquaredNorm && !entries.empty() && !use_columns &&
                        entries.col_stride == 1 && n >= get_simd_lanes<T>();
  const Index height = use_columns ? 4096 : use_rows ? 16 : 512;
  const auto add_rows = [&](Index first, Index count, View<Real> sizes, int) {
    constexpr Index width = 64;
    const Buffer<T> buffer(use_columns || use_rows ? 0 : std::min(height, m) * std::min(width, n));
    for (Index i = first; i < first + count; i += height) {
      const Index rows = std::min(height, first + count - i);
      if constexpr (RealScalar<T>) {
        if (use_rows) add_squares_by_rows(sizes.data, entries.middle_rows(i, rows));
      }
      for (Index j = 0; j < n && !use_rows; j += width) {
        const View<T> tile{buffer.data(), rows, std::min(width, n - j), 1, rows};
        if (!use_columns) read(i, j, tile);
        for (Index c = 0; c < tile.cols; ++c)
          accumulate_column_size(sizes.data[j + c], use_columns ? entries.at(i, j + c) : tile.at(0, c), rows, measure);
      }
    }
  };
  return copy_to_vector(sum_over_chunks<Real>(make_reduction_chunks(m, m * n, n, false), n, 1, add_rows).data(), n);
}
SKETCHLS_COMPILED(compute_dense_column_sizes);

template <FloatingScalar T>
VectorX<RealOf<T>> compute_sparse_column_sizes(SparseReader<T> read, Index m, Index n, Index nonzero_count,
                                               ColumnSize measure) {
  const Index height = estimate_rows_for_entries(Index{1} << 14, m, nonzero_count);
  const auto add_rows = [&](Index first, Index count, View<RealOf<T>> sizes, int) {
    SparseScratch<T> scratch;
    for (Index i = first; i < first + count; i += height) {
      const SparseRows<T> A = read(i, std::min(height, first + count - i), scratch);
      for (Index p = A.start[0]; p < A.start[A.rows]; ++p)
        accumulate_column_size(sizes.data[A.column[p]], A.value + p, 1, measure);
    }
  };
  return copy_to_vector(
      sum_over_chunks<RealOf<T>>(make_reduction_chunks(m, nonzero_count, n, false), n, 1, add_rows).data(), n);
}
SKETCHLS_COMPILED(compute_sparse_column_sizes);

}  // namespace detail
}  // namespace sketchls
