#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/householder.hpp>
#include <sketchls/kernels/reduce.hpp>

namespace sketchls::detail {

/// Updates a triangular QR factor with new rows, a panel at a time, without storing Q.
template <FloatingScalar T>
class QrUpdater {
 public:
  /// Updates R with rows [first, first + count). If `is_triangular`, they are upper triangular and their zeros are
  /// skipped. If R.rows < R.cols, the transformed columns from R.rows on are written to `remainder`.
  SKETCHLS_NOINLINE void add_rows(View<T> R, BlockReader<T> read, Index first, Index count, bool is_triangular = false,
                                  View<T> remainder = {}) {
    const Index n = R.cols;
    const Index max_height = is_triangular ? std::max<Index>(n / 8, 64)
                                           : (n <= 16    ? 2048
                                              : n <= 400 ? 4096
                                                         : 6144) /
                                                 sizeof(RealOf<T>);
    const Index height =
        round_up(ceil_div(count, std::max<Index>(ceil_div(count, max_height), 1)), get_tile_shape<RealOf<T>>().rows);
    const Index panel_count = count > 0 && n > 0 ? ceil_div(count, height) : 0;
    // One panel keeps only a few threads busy, since factoring a block takes as long as updating several, so panels are
    // pipelined.
    const bool is_parallel = n > PanelQr<T>::max_serial_columns;
    const Index thread_count = is_parallel ? get_available_threads() : 1;
    const Index pipeline_depth =
        thread_count > 2 ? std::min(ceil_div(thread_count * 12 * group_width, n), max_pipeline_depth) : 1;
    const Index batch_size = ceil_div(panel_count, std::max<Index>(ceil_div(panel_count, pipeline_depth), 1));
    if (std::ssize(panels_) < batch_size) panels_.resize(batch_size);
    if (std::ssize(scratch_) < thread_count) scratch_.resize(thread_count);
    const auto run_tasks = [&](Index task_count, FunctionRef<void(Index, int)> body) {
      if (is_parallel) return parallel_for(task_count, body);
      for (Index task = 0; task < task_count; ++task) body(task, 0);
    };
    const Index group_count = ceil_div(n, group_width);
    const Index padded_height = round_up(height, get_simd_lanes<T>());
    // The padding avoids cache-set conflicts between columns.
    const Index stride = padded_height % 64 == 0 ? padded_height + 16 : padded_height;
    T* panel_storage = buffer_.reserve(batch_size * stride * n);
    for (Index first_panel = 0; first_panel < panel_count; first_panel += batch_size) {
      const Index active_count = std::min(batch_size, panel_count - first_panel);
      const Index tasks_per_panel = is_parallel ? group_count : 1;
      run_tasks(active_count * tasks_per_panel, [&](Index task, int) {
        const Index p = task / tasks_per_panel;
        const Index i = (first_panel + p) * height;
        const Index rows = std::min(height, count - i);
        const Index zero_columns = is_triangular ? i / group_width * group_width : 0;
        const View<T> panel{panel_storage + p * stride * n, round_up(rows, get_simd_lanes<T>()), n, 1, stride};
        if (task % tasks_per_panel == 0) panels_[p].start(R, panel, zero_columns);
        const Index j = std::max(task % tasks_per_panel * group_width, zero_columns);
        const Index cols = (is_parallel ? std::min(n, (task % tasks_per_panel + 1) * group_width) : n) - j;
        if (cols <= 0) return;
        read(first + i, j, panel.block(0, j, rows, cols));
        set_zero(panel.block(rows, j, panel.rows - rows, cols));
      });
      // The tasks that factor a block are scheduled first. With one panel, a group of columns stays with one thread.
      const Index leading_task_count = active_count > 1 ? active_count : 0;
      for (Index stage = 0; stage < panels_[0].count_steps() + active_count - 1; ++stage) {
        run_tasks(leading_task_count + active_count * group_count, [&](Index task, int thread) {
          const Index p = task < leading_task_count ? task : (task - leading_task_count) / group_count;
          const Index leading_group = panels_[p].get_leading_task(stage - p);
          const Index column_group =
              task < leading_task_count ? leading_group : (task - leading_task_count) % group_count;
          if (task < leading_task_count || leading_task_count == 0 || column_group != leading_group)
            panels_[p].run_task(stage - p, column_group, scratch_[thread]);
        });
      }
      for (Index p = 0, i = first_panel * height; p < active_count && !remainder.empty(); ++p, i += height) {
        const Index rows = std::min(height, count - i);
        parallel_copy<T>({panel_storage + (p * n + R.rows) * stride, rows, remainder.cols, 1, stride},
                         remainder.middle_rows(i, rows));
      }
    }
  }

  /// The QR factorisation of A with A.rows ≤ A.cols, in place and without Q, by recursive halving of the rows.
  /// A square A takes 4n³/3 flops, where `add_rows` on a zero R would take 2n³.
  SKETCHLS_NOINLINE void factor_in_place(View<T> A) {
    if (A.rows <= group_width) return factor_unblocked(A);
    const Index half = round_up(A.rows / 2, group_width);
    const View<T> top = A.middle_rows(0, half);
    const View<T> remainder = A.block(half, half, A.rows - half, A.cols - half);
    factor_in_place(top);
    add_rows(
        top, [&](Index i, Index j, View<T> out) { copy_block<T>(A, {i}, {j}, out); }, half, remainder.rows, false,
        remainder);
    set_zero(A.block(half, 0, remainder.rows, half));
    factor_in_place(remainder);
  }

  /// Updates R with another triangular factor: 2n³/3 flops. A reflection with a small pivot would lose the pivot row in
  /// the rounding errors of the larger rows, so rows i are swapped first if |other(i, i)| > swap_ratio·|R(i, i)|.
  void merge_factor(View<T> R, ConstView<T> other) {
    constexpr RealOf<T> swap_ratio = 64;
    MatrixX<T> swapped_rows;
    for (Index i = 0; i < other.rows; ++i) {
      if (!(std::abs(other(i, i)) > swap_ratio * std::abs(R(i, i)))) continue;
      if (swapped_rows.size() == 0) {
        swapped_rows = copy_to_matrix<T>(other);
        other = view(swapped_rows);
      }
      for (Index j = i; j < R.cols; ++j) std::swap(R(i, j), swapped_rows(i, j));
    }
    add_rows(R, [&](Index i, Index j, View<T> out) { copy_block<T>(other, {i}, {j}, out); }, 0, other.rows, true);
  }

 private:
  static constexpr Index group_width = PanelQr<T>::group_width;
  static constexpr Index max_pipeline_depth = 32;

  static void factor_unblocked(View<T> A) {
    const Index h = A.rows;
    T tau[group_width];
    const auto apply_reflector_to_range = [&](Index j, Index first, Index count) {
      apply_reflector_to_block<T>(tau[j], A.at(j + 1, j), A.block(j, first, 1, count),
                                  {A.at(j + 1, first), h - j - 1, count, 1, A.col_stride});
    };
    for (Index j = 0; j + 1 < h; ++j) {
      tau[j] = make_reflector(A(j, j), A.at(j + 1, j), h - j - 1);
      apply_reflector_to_range(j, j + 1, h - j - 1);
    }
    parallel_ranges(A.cols - h, 64, [&](Index first, Index count) {
      for (Index j = 0; j + 1 < h; ++j) apply_reflector_to_range(j, h + first, count);
    });
    keep_upper_triangle(A.middle_cols(0, h));
  }

  Buffer<T> buffer_;
  std::vector<PanelQr<T>> panels_;
  std::vector<Buffer<T>> scratch_;
};
SKETCHLS_COMPILED_CLASS(QrUpdater);

/// The n×n triangular factor of an m×n matrix, by Householder reflections: 2mn² flops.
/// Chunks of rows are factored independently and merged in a tree. If threads outnumber the chunks, they share each
/// panel instead.
template <FloatingScalar T>
MatrixX<T> compute_tall_qr(BlockReader<T> read, Index m, Index n) {
  const Chunks chunks = make_reduction_chunks(m, m * n, n > 400 ? n * n : n * n / 2, false);
  const auto can_split = [&](Index task_count) { return n > PanelQr<T>::max_serial_columns && task_count < n / 24; };
  std::vector<MatrixX<T>> factors(chunks.count());
  PerThread<QrUpdater<T>> updaters;
  run_large_tasks(chunks.count(), can_split(chunks.count()), [&](Index chunk, int thread) {
    factors[chunk] = make_zero_matrix<T>(n, n);
    const View<T> R = view(factors[chunk]);
    const Index first = chunks.first(chunk);
    // Updating a zero R is more accurate for badly scaled rows, so `factor_in_place` is used only where it saves much.
    const Index square_rows = n > 400 && chunks.size(chunk) < 12 * n ? std::min(chunks.size(chunk), n) : 0;
    parallel_ranges(square_rows > 0 ? n : 0, 48,
                    [&](Index j, Index cols) { read(first, j, R.block(0, j, square_rows, cols)); });
    if (square_rows > 0) updaters[thread].factor_in_place(R.middle_rows(0, square_rows));
    updaters[thread].add_rows(R, read, first + square_rows, chunks.size(chunk) - square_rows);
  });
  for (Index step = 1; step < chunks.count(); step *= 2) {
    const Index pair_count = chunks.count() / (2 * step);
    run_large_tasks(pair_count, can_split(pair_count), [&](Index pair, int thread) {
      updaters[thread].merge_factor(view(factors[2 * pair * step]), view(factors[(2 * pair + 1) * step]));
    });
  }
  return std::move(factors[0]);
}
SKETCHLS_COMPILED(compute_tall_qr);

}  // namespace sketchls::detail
