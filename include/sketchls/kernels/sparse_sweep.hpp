#pragma once

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/kernels/sweep.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Runs sweeps over compressed rows. For a tall matrix, each of many chunks keeps compensated sums for all columns. For
/// a nearly square matrix those would cost more than the product, so each of a few chunks keeps plain sums for the
/// window of columns that it touches, and compensates only the long columns (those with many nonzeros).
template <FloatingScalar T>
class SparseSweeper {
 public:
  SparseSweeper(const SparseRows<T>& A, Index n) : A_(A), n_(n) {}

  /// Thread-safe.
  [[nodiscard]] SKETCHLS_NOINLINE SweepTotals<T> operator()(const Sweep<T>& sweep) const {
    std::call_once(plan_flag_, [&] { plan_chunks(); });
    if (chunks_.empty()) return run_sparse_sweep(A_, n_, sweep);
    const Index k = sweep.X.cols;
    const Index chunk_count = std::ssize(chunks_);
    Buffer<T> interleaved;
    const T* const X = k > 1 && sweep.X.data != nullptr ? interleave_columns(sweep.X, interleaved) : sweep.X.data;
    SweepTotals<T> totals{make_uninitialised_matrix<T>(sweep.adjoint ? n_ : 0, k),
                          make_constant_vector<T>(sweep.sums, 0)};
    std::vector<Buffer<T>> partial_sums(chunk_count);
    const Buffer<T> sums(sweep.sums * chunk_count);
    const Index in_place_count = k == 1 ? 1 : 0;  // 1 if the first chunk accumulates directly into the result
    parallel_for(chunk_count, [&](Index c, int) {
      const Index size = !sweep.adjoint ? 0 : c < in_place_count ? n_ : (chunks_[c].high - chunks_[c].low) * k;
      T* const G = c < in_place_count ? totals.G.data() : partial_sums[c].reserve(size);
      std::fill_n(G, size, T{0});
      run_chunk(chunks_[c], sweep, X, G, sums.data() + c * sweep.sums);
    });
    parallel_ranges(totals.G.rows(), compute_grain_size(2 * k), [&](Index first, Index size) {
      for (Index l = in_place_count; l < k; ++l) std::fill_n(&totals.G(first, l), size, T{0});
      for (Index c = in_place_count; c < chunk_count; ++c) {
        const Index low = chunks_[c].low;
        const Index begin = std::max(first, low);
        const Index length = std::min(first + size, chunks_[c].high) - begin;
        for (Index l = 0; l < k && length > 0; ++l) {
          const T* const partial =
              partial_sums[c].data() + get_interleaved_offset(begin - low, l, chunks_[c].high - low, k);
          T* const total = &totals.G(begin, l);
          if (l == k - 1 && k % 2 == 1) add_multiple(total, T{1}, partial, length);
          for (Index j = 0; l < k - k % 2 && j < length; ++j) total[j] += partial[2 * j];
        }
      }
    });
    for (Index c = 0; c < chunk_count; ++c)
      add_multiple(totals.sums.data(), T{1}, sums.data() + c * sweep.sums, sweep.sums);
    return totals;
  }

 private:
  static constexpr Index panel_height = 128;

  struct Chunk {
    Index first;
    Index end;
    Index low;  ///< The window [low, high) contains the columns of all entries in rows [first, end).
    Index high;
    bool has_two_entry_rows;  ///< Every row has exactly two entries, as in the incidence matrix of a graph.
  };

  /// The offset of entry (j, c) of a rows×k matrix whose columns are interleaved in pairs, so that one load reads both.
  static Index get_interleaved_offset(Index j, Index c, Index rows, Index k) {
    return c < k - k % 2 ? (c - c % 2) * rows + 2 * j + c % 2 : c * rows + j;
  }

  static const T* interleave_columns(View<const T> X, Buffer<T>& buffer) {
    T* const out = buffer.reserve(X.rows * X.cols);
    parallel_ranges(X.rows, compute_grain_size(2 * X.cols), [&](Index first, Index count) {
      for (Index c = 0; c < X.cols; ++c) {
        T* const destination = out + get_interleaved_offset(first, c, X.rows, X.cols);
        const T* const source = X.at(first, c);
        for (Index j = 0, step = c < X.cols - X.cols % 2 ? 2 : 1; j < count; ++j) destination[step * j] = source[j];
      }
    });
    return out;
  }

  /// Splits the rows into chunks, then merges neighbours while the windows are too wide in total or the chunks too
  /// small.
  void plan_chunks() const {
    constexpr Index min_column_count = 1024;
    constexpr Index long_column_threshold = 256;
    constexpr Index min_chunk_entries = Index{1} << 13;
    const Index nonzero_count = A_.nonzeros();
    if (n_ < min_column_count || nonzero_count > 4 * long_column_threshold * n_) return;
    long_columns_.clear();  // call_once retries after an exception
    std::vector<int> column_counts(n_);
    for (Index p = A_.start[0]; p < A_.start[A_.rows]; ++p) ++column_counts[A_.column[p]];
    for (int j = 0; j < n_; ++j) {
      if (column_counts[j] > long_column_threshold) long_columns_.push_back(j);
    }
    const Chunks row_chunks(A_.rows, std::min<Index>(nonzero_count / min_chunk_entries, 64), panel_height);
    chunks_.resize(row_chunks.count());
    parallel_for(row_chunks.count(), [&](Index c, int) {
      Chunk chunk{row_chunks.first(c), row_chunks.first(c + 1), c == 0 ? 0 : n_, 0, true};
      for (Index i = chunk.first; i < chunk.end; ++i) {
        chunk.has_two_entry_rows = chunk.has_two_entry_rows && A_.start[i + 1] - A_.start[i] == 2;
        if (A_.start[i] == A_.start[i + 1]) continue;
        chunk.low = std::min<Index>(chunk.low, A_.column[A_.start[i]]);
        chunk.high = std::max<Index>(chunk.high, A_.column[A_.start[i + 1] - 1] + 1);
      }
      chunk.high = std::max(chunk.high, chunk.low);
      chunks_[c] = chunk;
    });
    const auto sum_window_widths = [&] {
      Index sum = 0;
      for (const Chunk& chunk : chunks_) sum += chunk.high - chunk.low;
      return sum;
    };
    while (chunks_.size() > 2 && (sum_window_widths() > n_ + nonzero_count / 8 ||
                                  nonzero_count < 8 * min_chunk_entries * std::ssize(chunks_))) {
      for (std::size_t c = 0; c < chunks_.size(); c += 2) {
        const auto [a, b] = std::pair(chunks_[c], chunks_[c + 1]);
        chunks_[c / 2] = {a.first, b.end, std::min(a.low, b.low), std::max(a.high, b.high),
                          a.has_two_entry_rows && b.has_two_entry_rows};
      }
      chunks_.resize(chunks_.size() / 2);
    }
  }

  /// X and G are interleaved, and G has only the rows in the chunk's column window.
  void run_chunk(const Chunk& chunk, const Sweep<T>& sweep, const T* X, T* G, T* sums) const {
    const Index width = chunk.high - chunk.low;
    const Index k = sweep.X.cols;
    const auto first_long = std::ranges::lower_bound(long_columns_, chunk.low);
    const Index long_column_count =
        sweep.adjoint ? std::ranges::lower_bound(long_columns_, chunk.high) - first_long : 0;
    std::vector<T> scratch(panel_height * k + sweep.sums + long_column_count * k);
    T* const pending_sums = scratch.data() + panel_height * k;
    T* const long_sums = pending_sums + sweep.sums;
    const auto for_each_long_column = [&](const auto& visit) {
      for (Index c = 0; c < k; ++c) {
        for (Index l = 0; l < long_column_count; ++l)
          visit(long_sums[c * long_column_count + l],
                G[get_interleaved_offset(first_long[l] - chunk.low, c, width, k)]);
      }
    };
    std::fill_n(sums, sweep.sums, T{0});
    for (Index i = chunk.first, last_flush_offset = A_.start[i]; i < chunk.end; i += panel_height) {
      const SparseRows<T> panel = A_.middle_rows(i, std::min(panel_height, chunk.end - i));
      const View<T> Y{scratch.data(), panel.rows, k, 1, panel_height};
      if (X == nullptr) std::fill_n(Y.data, panel_height * k, T{0});
      if (X != nullptr) multiply_panel<false>(panel, chunk, X, n_, Y);
      sweep.visit(i, Y, pending_sums);
      flush_compensated(sums, pending_sums, sweep.sums);
      if (sweep.adjoint) multiply_panel<true>(panel, chunk, G, width, Y);
      if (panel.start[panel.rows] - last_flush_offset < 16 * long_column_count) continue;
      last_flush_offset = panel.start[panel.rows];
      for_each_long_column([](T& total, T& partial) { add_with_compensation(total, partial); });
    }
    for_each_long_column([](T& total, T& partial) { partial += total; });
  }

  /// Y = AX, or X += AᴴY. Two columns at a time share the loads of A.
  template <bool Adjoint>
  static void multiply_panel(const SparseRows<T>& A, const Chunk& chunk, SparseOperand<T, Adjoint> X, Index stride,
                             View<T> Y) {
    for (Index c = 0; c < Y.cols; c += 2) {
      const auto kernel = c + 1 < Y.cols ? (chunk.has_two_entry_rows ? multiply_sparse_rows<T, Adjoint, 2, true>
                                                                     : multiply_sparse_rows<T, Adjoint, 2, false>)
                                         : (chunk.has_two_entry_rows ? multiply_sparse_rows<T, Adjoint, 1, true>
                                                                     : multiply_sparse_rows<T, Adjoint, 1, false>);
      kernel(A, X + c * stride, Adjoint ? chunk.low : 0, Y.at(0, c), panel_height);
    }
  }

  SparseRows<T> A_;
  Index n_;
  mutable std::once_flag plan_flag_;
  mutable std::vector<Chunk> chunks_;  ///< Empty for a tall matrix.
  mutable std::vector<int> long_columns_;
};
SKETCHLS_COMPILED_CLASS(SparseSweeper);

}  // namespace sketchls::detail
