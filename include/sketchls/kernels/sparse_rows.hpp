#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <numeric>
#include <type_traits>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/packet.hpp>
#include <sketchls/kernels/pairwise_sum.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/sweep.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls {

/// Scratch storage for compressed rows that a view has to compute.
template <FloatingScalar T>
struct SparseScratch {
  /// Storage for `SparseRows::start`.
  detail::Buffer<Index> start;
  /// Storage for `SparseRows::column`.
  detail::Buffer<int> column;
  /// Storage for `SparseRows::value`.
  detail::Buffer<T> value;
};

namespace detail {

/// Returns rows [first, first + count) of a sparse matrix, valid until the scratch storage is reused.
template <FloatingScalar T>
using SparseReader = FunctionRef<SparseRows<T>(Index first, Index count, SparseScratch<T>&)>;

/// The number of rows that contain about `target_count` entries, in an m-row matrix with `nonzero_count` entries.
inline Index estimate_rows_for_entries(Index target_count, Index m, Index nonzero_count) {
  return std::max<Index>(target_count * (m + 1) / (nonzero_count + m + 1), 1);
}

/// Copies A(rows, cols) to the dense `out`. A list of columns must be increasing.
template <FloatingScalar T>
void scatter_block(const SparseRows<T>& A, Indices rows, Indices cols, View<T> out) {
  if (out.empty()) return;
  set_zero(out);
  const Index last = cols[out.cols - 1];
  for (Index i = 0; i < out.rows; ++i) {
    const int* end = A.column + A.start[rows[i] + 1];
    const int* p = A.column + A.start[rows[i]];
    if (cols[0] > 0) p = std::lower_bound(p, end, cols[0]);
    for (Index j = 0; p != end && *p <= last; ++p) {
      j = cols.list == nullptr ? *p - cols.first
                               : std::lower_bound(cols.list + j, cols.list + out.cols, *p) - cols.list;
      if (cols[j] == *p) out(i, j) = A.value[p - A.column];
    }
  }
}
SKETCHLS_COMPILED(scatter_block);

template <FloatingScalar T, bool IsWritable>
using SparseOperand = std::conditional_t<IsWritable, T*, const T*>;

/// Y = AX, or X += AᴴY if `Adjoint`, for `RhsCount` columns. Those of X are interleaved and start at row
/// `column_offset`; those of Y are `y_stride` apart. With `HasTwoEntryRows`, every row of A has exactly two entries.
template <FloatingScalar T, bool Adjoint, int RhsCount = 1, bool HasTwoEntryRows = false>
void multiply_sparse_rows(const SparseRows<T> A, SparseOperand<T, Adjoint> X, Index column_offset,
                          SparseOperand<T, !Adjoint> Y, Index y_stride) {
  using Pack =
      Packet<T, RhsCount, std::conditional_t<std::same_as<T, double> && RhsCount == 2, Simd<T>, ScalarRegister<T>>>;
  for (Index i = 0, p = A.start[0]; i < A.rows; ++i) {
    T row_values[RhsCount] = {};
    for (int c = 0; Adjoint && c < RhsCount; ++c) row_values[c] = Y[i + c * y_stride];
    auto y = Pack::load(row_values);
    auto odd_sum = y;
    const auto process_entry = [&](Index q, Pack& sum) SKETCHLS_KERNEL {
      const SparseOperand<T, Adjoint> x = X + RhsCount * (A.column[q] - column_offset);
      auto entries = Pack::load(x);
      if constexpr (Adjoint) {
        entries.add_multiple(conjugate(A.value[q]), y);
        entries.store(x);
      } else {
        sum.add_multiple(A.value[q], entries);
      }
    };
    const Index end = HasTwoEntryRows ? p + 2 : A.start[i + 1];
    if constexpr (!Adjoint && !HasTwoEntryRows) {
      if (end - p > max_plain_terms<T>) [[unlikely]] {
        for (int c = 0; c < RhsCount; ++c)
          Y[i + c * y_stride] = sparse_dot_pairwise<T>(A.value + p, A.column + p, end - p, X + c, RhsCount);
        p = end;
        continue;
      }
    }
    for (; p + 1 < end; p += 2) {
      process_entry(p, y);
      process_entry(p + 1, odd_sum);
    }
    if (!HasTwoEntryRows && p < end) process_entry(p++, y);
    if constexpr (!Adjoint) {
      y.add_multiple(1, odd_sum);
      y.store(row_values);
      for (int c = 0; c < RhsCount; ++c) Y[i + c * y_stride] = row_values[c];
    }
  }
}

/// g += Aᴴ·y.
template <FloatingScalar T>
void add_sparse_adjoint_product(const SparseRows<T>& A, const T* y, T* g) {
  multiply_sparse_rows<T, true>(A, g, 0, y, 0);
}

/// Sweeps over the compressed rows of an n-column matrix, with compensated sums for all columns.
template <FloatingScalar T>
SweepTotals<T> run_sparse_sweep(const SparseRows<T>& A, Index n, const Sweep<T>& sweep) {
  const Index height = std::min<Index>(round_up(estimate_rows_for_entries(2048, A.rows, A.nonzeros()), 16), 64);
  return run_sweep<T>(sweep, A.rows, n, A.nonzeros(), height, [&](Panel<T> next, Panel<T> previous, View<T> G, int) {
    for (Index c = 0; c < previous.Y.cols && previous.Y.rows > 0; ++c)
      add_sparse_adjoint_product(A.middle_rows(previous.first, previous.Y.rows), previous.Y.at(0, c), G.at(0, c));
    for (Index c = 0; c < next.Y.cols && next.Y.rows > 0; ++c)
      multiply_sparse_rows<T, false>(A.middle_rows(next.first, next.Y.rows), sweep.X.at(0, c), 0, next.Y.at(0, c), 0);
  });
}

/// Adds AᴴA to columns [low, high) of the upper triangle G, as a sum of outer products of the rows.
template <FloatingScalar T, FloatingScalar Sum>
void add_row_pairs(const SparseRows<T> A, Index low, Index high, View<Sum> G) {
  for (Index i = 0; i < A.rows; ++i) {
    const Index begin = A.start[i];
    const Index end = A.start[i + 1];
    Index q = low == 0 ? begin : std::lower_bound(A.column + begin, A.column + end, low) - A.column;
    for (; q < end && A.column[q] < high; ++q) {
      Sum* column = G.data + A.column[q] * G.col_stride;
      const Sum factor = A.value[q];
      if (A.column[q] == q - begin) {  // the row is dense up to entry q
        for (Index p = 0; p <= q - begin; ++p)
          column[p] += multiply_scalars(conjugate(Sum{A.value[begin + p]}), factor);
      } else {
        for (Index p = begin; p <= q; ++p) column[A.column[p]] += multiply_scalars(conjugate(Sum{A.value[p]}), factor);
      }
    }
  }
}

/// Adds [A B]ᴴ times column c of B to column n + c of the upper triangle G.
template <FloatingScalar T, FloatingScalar Sum>
void add_dense_column(const SparseRows<T> A, Index n, ConstView<T> B, Index c, View<Sum> G) {
  Sum* column = G.at(0, n + c);
  for (Index i = 0; i < A.rows; ++i) {
    const Sum b = B(i, c);
    for (Index p = A.start[i]; p < A.start[i + 1]; ++p)
      column[A.column[p]] += multiply_scalars(conjugate(Sum{A.value[p]}), b);
    for (Index l = 0; l <= c; ++l) column[n + l] += multiply_scalars(conjugate(Sum{B(i, l)}), b);
  }
}

/// Partitions the n columns into `range_count` ranges of equal work for `add_row_pairs`, estimated from a sample of
/// rows. Returns the range boundaries.
template <FloatingScalar T>
std::vector<Index> compute_balanced_bounds(const SparseRows<T> A, Index n, Index range_count) {
  constexpr Index sampled_entry_count = 1 << 15;
  constexpr Index entry_cost = 8;  // overhead per entry, in multiplications
  std::vector<Index> bounds(range_count + 1, n);
  bounds[0] = 0;
  if (range_count == 1) return bounds;
  std::vector<Index> work(n);
  for (Index i = 0; i < A.rows; i += A.nonzeros() / sampled_entry_count | 1) {
    for (Index p = A.start[i]; p < A.start[i + 1]; ++p) work[A.column[p]] += p - A.start[i] + entry_cost;
  }
  std::partial_sum(work.begin(), work.end(), work.begin());
  for (Index r = 1; r < range_count && n > 0; ++r)
    bounds[r] = std::lower_bound(work.begin(), work.end(), work.back() / range_count * r) - work.begin();
  return bounds;
}

/// The upper triangle of [A B]ᴴ[A B] for a sparse m×n A and a dense B; zero below. Accumulates in `double`.
template <FloatingScalar T>
MatrixX<T> compute_sparse_gram(SparseReader<T> read, Index m, Index n, Index nonzero_count, ConstView<T> B) {
  using Sum = DoubleOf<T>;
  const Index size = n + B.cols;
  const bool exceeds_cache = size > 700;
  const Chunks chunks = make_reduction_chunks(m, 32 * nonzero_count, size * size, exceeds_cache);
  // Threads that share a chunk own disjoint column ranges, so the summation order is independent of the thread count.
  // One thread is reserved for the columns of B.
  const bool is_split_by_columns = chunks.count() == 1 && exceeds_cache;
  const Index range_count =
      is_split_by_columns ? std::max<Index>(get_available_threads() - std::min<Index>(B.cols, 1), 8) : 1;
  const Index height =
      estimate_rows_for_entries(is_split_by_columns ? Index{1} << 22 : Index{1} << 13, m, nonzero_count);
  PerThread<SparseScratch<T>> scratch;
  MatrixX<Sum> G = sum_over_chunks<Sum>(chunks, size, size, [&](Index first, Index count, View<Sum> sum, int thread) {
    for (Index i = first; i < first + count; i += height) {
      const SparseRows<T> A = read(i, std::min(height, first + count - i), scratch[thread]);
      const std::vector<Index> bounds = compute_balanced_bounds(A, n, range_count);
      const auto add_columns = [&](Index task, Index task_count) {
        for (Index r = task; r < task + task_count; ++r) {
          if (r < range_count) add_row_pairs(A, bounds[r], bounds[r + 1], sum);
          if (r >= range_count) add_dense_column(A, n, B.middle_rows(i, A.rows), r - range_count, sum);
        }
      };
      parallel_ranges(range_count + B.cols, is_split_by_columns ? 1 : range_count + B.cols, add_columns);
    }
  });
  if constexpr (std::same_as<Sum, T>) {
    return G;
  } else {
    return G.template cast<T>();
  }
}
SKETCHLS_COMPILED(compute_sparse_gram);

}  // namespace detail
}  // namespace sketchls
