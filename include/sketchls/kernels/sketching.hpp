#pragma once

#include <algorithm>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/sketch_columns.hpp>
#include <sketchls/kernels/sketch_gather.hpp>
#include <sketchls/kernels/sketch_scatter.hpp>
#include <sketchls/kernels/sparse_rows.hpp>

namespace sketchls::detail {

/// S·A for a dense S and a dense m×n A: 2dmn flops.
template <FloatingScalar T>
MatrixX<T> apply_dense_sketch_to_dense(const SketchColumns<RealOf<T>>& S, BlockReader<T> read, Index m, Index n) {
  using Real = RealOf<T>;
  constexpr Index height = Multiplier<Real>::block_depth;
  const Index d = S.rows;
  struct Scratch {
    SketchColumnBuffer<Real> columns;
    Buffer<T> panel;
  };
  PerThread<Scratch> scratch;
  const Chunks chunks = make_reduction_chunks(m, m * n, d * n / 2, false, height);
  MatrixX<Real> sum = sum_over_chunks<Real>(
      chunks, d, reals_per_scalar<T> * n,
      [&](Index first, Index count, View<Real> out, int thread) {
        for (Index i = first; i < first + count; i += height) {
          const Index rows = std::min(height, first + count - i);
          scratch[thread].columns.generate(S, i, rows);
          // A complex panel is stored row-major, so that it reads as a real panel with twice the columns.
          T* data = scratch[thread].panel.reserve(rows * n);
          const View<T> panel = RealScalar<T> ? View<T>{data, rows, n, 1, rows} : View<T>{data, rows, n, n, 1};
          parallel_ranges(n, compute_grain_size(rows, 16),
                          [&](Index j, Index cols) { read(i, j, panel.middle_cols(j, cols)); });
          add_product<Real>(
              {scratch[thread].columns.value.data(), d, rows, 1, d},
              {as_reals(data), rows, reals_per_scalar<T> * n, reals_per_scalar<T> * panel.row_stride, panel.col_stride},
              1, out);
        }
      },
      true, d > 4 * Multiplier<Real>::block_rows);
  if constexpr (RealScalar<T>) {
    return sum;
  } else {
    MatrixX<T> out(d, n);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < d; ++i) out(i, j) = {sum(i, 2 * j), sum(i, 2 * j + 1)};
    }
    return out;
  }
}

template <FloatingScalar T>
MatrixX<T> sketch_dense_matrix(const SketchColumns<RealOf<T>>& S, BlockReader<T> read, Index m, Index n, bool row_major,
                               ConstView<T> storage = {}, bool matches_storage = false) {
  if (m == 0 || n == 0) return make_zero_matrix<T>(S.rows, n);
  return S.nonzeros > 0 ? apply_sparse_sketch_to_dense<T>(S, read, m, n, row_major, storage, matches_storage)
                        : apply_dense_sketch_to_dense<T>(S, read, m, n);
}
SKETCHLS_COMPILED(sketch_dense_matrix);

/// out += S·[A B] for a dense S and a sparse A, where column `origin` of S multiplies the first row of A. Each thread
/// owns a range of rows of `out`.
template <FloatingScalar T>
void add_dense_sketch(const SketchColumns<RealOf<T>>& S, Index origin, const SparseRows<T> A, ConstView<T> B,
                      View<T> out) {
  SketchColumnBuffer<RealOf<T>> columns;
  columns.generate(S, origin, A.rows);
  parallel_ranges(S.rows, round_up(ceil_div(S.rows, get_available_threads()), 16), [&](Index first_row, Index count) {
    for (Index i = 0; i < A.rows; ++i) {
      const auto add_to_column = [&, sketch_values = &columns.value[i * S.rows + first_row]](Index j, T a) {
        if constexpr (RealScalar<T>) {
          add_multiple(out.at(first_row, j), a, sketch_values, count);
        } else {
          for (Index r = 0; r < count; ++r) out(first_row + r, j) += a * sketch_values[r];
        }
      };
      for (Index p = A.start[i]; p < A.start[i + 1]; ++p) add_to_column(A.column[p], A.value[p]);
      for (Index c = 0; c < B.cols; ++c) add_to_column(out.cols - B.cols + c, B(i, c));
    }
  });
}

/// S·[A B] for a sparse m×n A and a dense B.
template <FloatingScalar T>
MatrixX<T> sketch_sparse_matrix(const SketchColumns<RealOf<T>>& S, SparseReader<T> read, Index m, Index n,
                                Index nonzero_count, ConstView<T> B) {
  const bool is_sparse_sketch = S.nonzeros > 0 && m > 0 && n + B.cols > 0;
  MatrixX<T> out = (is_sparse_sketch ? make_uninitialised_matrix<T> : make_zero_matrix<T>)(S.rows, n + B.cols);
  // A block of rows is large enough to amortise one pass over the result, and takes no more memory than the result.
  const Index max_entries = std::clamp<Index>(is_sparse_sketch ? out.size() : 0, Index{1} << 20, Index{1} << 30);
  const Index height = std::min(estimate_rows_for_entries(max_entries, m, nonzero_count),
                                ceil_div(max_entries / 2, is_sparse_sketch ? S.nonzeros : S.rows));
  SparseScratch<T> scratch;
  for (Index first = 0; first < m && out.size() > 0; first += height) {
    const SparseRows<T> A = read(first, std::min(height, m - first), scratch);
    const View<const T> appended_columns = B.middle_rows(first, A.rows);
    is_sparse_sketch ? gather_sparse_rows<T>(S, first, A, appended_columns, view(out), first == 0)
                     : add_dense_sketch<T>(S, first, A, appended_columns, view(out));
  }
  return out;
}
SKETCHLS_COMPILED(sketch_sparse_matrix);

}  // namespace sketchls::detail
