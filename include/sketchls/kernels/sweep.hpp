#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls {

/// One pass over A. For each panel of rows: Y = A_panel·X; then `visit` reads or rewrites Y; then G += A_panelᴴ·Y.
/// Ax, Aᴴy and the fused Aᴴ(b − Ax) are all sweeps.
template <FloatingScalar T>
struct Sweep {
  /// Called from several threads. The columns of Y are contiguous. It may add to the `sums` accumulators.
  using Visit = detail::FunctionRef<void(Index first_row, View<T> Y, T* sums)>;

  View<const T> X;  ///< Has contiguous columns. If its data is null, Y starts as X.cols columns of zeros.
  bool adjoint;     ///< Whether to form G.
  /// The number of accumulators that `visit` may add to.
  Index sums;
  /// Called on each panel of Y between the two products.
  Visit visit;
};

/// What a sweep returns.
template <FloatingScalar T>
struct SweepTotals {
  /// AᴴY, if `Sweep::adjoint` is set.
  MatrixX<T> G;
  /// The totals of the accumulators.
  VectorX<T> sums;
};

namespace detail {

/// The first row index of a panel, and the corresponding rows of Y.
template <FloatingScalar T>
struct Panel {
  Index first = 0;
  View<T> Y;
};

/// Adds A_next·X to next.Y, which is zero, and A_previousᴴ·previous.Y to G. Either panel may be empty, and previous.Y
/// may be overwritten.
template <FloatingScalar T>
using SweepStep = FunctionRef<void(Panel<T> next, Panel<T> previous, View<T> G, int thread)>;

/// Runs a sweep over an m×n matrix with `entry_count` stored entries, in panels of `height` rows.
/// Sums are compensated within a chunk and pairwise across chunks, so their error does not grow with m.
template <FloatingScalar T>
SKETCHLS_NOINLINE SweepTotals<T> run_sweep(const Sweep<T>& sweep, Index m, Index n, Index entry_count, Index height,
                                           SweepStep<T> step) {
  const Index k = sweep.X.cols;
  const Index g_rows = sweep.adjoint ? n : 0;
  const Index size = g_rows * k + sweep.sums;
  height = std::min(height, round_up(m + 1, 16));
  // Enough rows to amortise a flush, and few enough to keep the uncompensated sums accurate.
  const Index flush_rows = std::max<Index>(entry_count < m * n ? 64 : 128, 2 * n * (m + 1) / (entry_count + m + 1));
  const Chunks chunks = make_reduction_chunks(m, (entry_count + 2 * m) * k, size / 4, false, height);
  PartialSums<T> partials(chunks, size, 1);

  // A task processes several consecutive chunks, so that loading a panel always overlaps work on the previous one.
  const Index task_count =
      std::min(chunks.count(), std::clamp<Index>(get_available_threads(), 2, 4) * get_available_threads());
  parallel_for(task_count, [&](Index task, int thread) {
    Index chunk = task * chunks.count() / task_count;
    const Index count = (task + 1) * chunks.count() / task_count - chunk;
    const Buffer<T> scratch(2 * height * k + size);
    T* next_y = scratch.data();
    T* previous_y = next_y + height * k;
    T* pending = previous_y + height * k;
    std::fill_n(pending, size, T{0});
    for (Index c = chunk; c < chunk + count; ++c) std::fill_n(partials[c], size, T{0});
    const Index end = chunks.first(chunk + count);
    Index chunk_end = chunks.first(chunk + 1);
    Index flushed_row = chunks.first(chunk);
    Panel<T> previous;
    for (Index i = flushed_row;; i += height, std::swap(next_y, previous_y)) {
      const Panel<T> next{i, {next_y, std::clamp<Index>(end - i, 0, height), k, 1, height}};
      if (i < end) std::fill_n(next_y, height * k, T{0});
      step(sweep.X.data != nullptr ? next : Panel<T>{}, previous, View<T>{pending, g_rows, k, 1, g_rows}, thread);
      if (i >= chunk_end || i - flushed_row >= flush_rows) {
        flush_compensated(partials[chunk], pending, size);
        flushed_row = i;
      }
      if (i >= end) break;
      if (i >= chunk_end) {
        call_interrupt_hook();
        std::fill_n(pending, size, T{0});
        chunk_end = chunks.first(++chunk + 1);
      }
      sweep.visit(i, next.Y, pending + g_rows * k);
      previous = sweep.adjoint ? next : Panel<T>{};
    }
  });
  const MatrixX<T> total = std::move(partials).reduce();
  SweepTotals<T> totals{make_uninitialised_matrix<T>(g_rows, k), copy_to_vector(total.data() + g_rows * k, sweep.sums)};
  std::copy_n(total.data(), g_rows * k, totals.G.data());
  return totals;
}
SKETCHLS_COMPILED(run_sweep);

}  // namespace detail
}  // namespace sketchls
