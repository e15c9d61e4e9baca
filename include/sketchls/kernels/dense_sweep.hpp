#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/sweep.hpp>
#include <sketchls/kernels/vector_kernels.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
inline constexpr Index page_entries = 4096 / sizeof(T);

/// Dense storage minus a constant for each column or for each row (not both). The shift is subtracted before any
/// product, so a mean that is far larger than the standard deviation causes no loss of accuracy.
template <FloatingScalar T>
struct ShiftedView {
  View<const T> A;
  const T* row_shift = nullptr;
  const T* col_shift = nullptr;

  [[nodiscard]] bool is_shifted() const { return row_shift != nullptr || col_shift != nullptr; }
  [[nodiscard]] ShiftedView transposed() const { return {A.transposed(), col_shift, row_shift}; }

  [[nodiscard]] ShiftedView middle_rows(Index first, Index count) const {
    return {A.middle_rows(first, count), row_shift != nullptr ? row_shift + first : nullptr, col_shift};
  }

  void read(Indices rows, Indices cols, View<T> out) const {
    if (out.rows * out.cols >= 1024) call_interrupt_hook();  // every long dense kernel reads tiles of A
    copy_block<T>(A, rows, cols, out);
    if (is_shifted()) subtract_outer_product(out, row_shift, rows, col_shift, cols);
  }
};

template <FloatingScalar T>
void conjugate_in_place([[maybe_unused]] View<T> block) {
  if constexpr (ComplexScalar<T>) {
    for (Index j = 0; j < block.cols; ++j) {
      for (Index i = 0; i < block.rows; ++i) block(i, j) = std::conj(block(i, j));
    }
  }
}

/// Adds next·X to `next_y` and previousᵀ·`previous_y` to G. The inner vectors of the panels are contiguous and at least
/// the SIMD width.
template <FloatingScalar T>
void multiply_panels(const ShiftedView<T>& next, ConstView<T> X, View<T> next_y, const ShiftedView<T>& previous,
                     ConstView<T> previous_y, View<T> G, bool is_uncached = false) {
  if (!next_y.empty() && !previous_y.empty() && next_y.rows != previous_y.rows) {
    multiply_panels<T>(next, X, next_y, previous, {}, G, is_uncached);
    return multiply_panels<T>(next, X, {}, previous, previous_y, G);
  }
  const View<const T> shape = next_y.empty() ? previous.A : next.A;
  const bool is_column_major = shape.row_stride == 1;
  VectorKernelJob<T> job;
  job.outer_size = is_column_major ? shape.cols : shape.rows;
  job.inner_size = is_column_major ? shape.rows : shape.cols;
  job.outer_stride = is_column_major ? shape.col_stride : shape.row_stride;
  if (!is_column_major && job.inner_size < page_entries<T> / 4) job.sequential_prefetch_base = shape.data;
  job.prefetch_distance = 2 * page_entries<T>;
  const auto make_block = [&](const ShiftedView<T>& panel, const T* in, T* out) -> typename VectorKernelJob<T>::Block {
    const auto column_major = is_column_major ? panel : panel.transposed();
    return {column_major.A.data, column_major.col_shift, column_major.row_shift, in, out};
  };
  for (Index c = 0; c < std::max(next_y.cols, previous_y.cols); ++c) {
    if (!next_y.empty())
      (is_column_major ? job.axpy_block : job.dot_block) = make_block(next, X.at(0, c), next_y.at(0, c));
    if (!previous_y.empty())
      (is_column_major ? job.dot_block : job.axpy_block) = make_block(previous, previous_y.at(0, c), G.at(0, c));
    job.group_prefetch_base = is_uncached && c == 0 && job.inner_size <= page_entries<T> ? shape.data : nullptr;
    run_vector_kernel(job);
  }
}

/// The number of rows in a panel. A column-major panel stays in L2 if possible, but prefetching needs contiguous
/// segments of half a page.
template <FloatingScalar T>
Index choose_panel_height(View<const T> A) {
  constexpr Index l2_budget = Index{64} << 10;
  const auto row_bytes = static_cast<Index>(sizeof(T)) * std::max<Index>(A.cols, 1);
  const Index min_height = row_bytes > l2_budget / 4 ? std::max<Index>(get_simd_lanes<T>(), 8) : 16;
  if (A.row_stride != 1) return std::clamp<Index>(l2_budget / row_bytes / 16 * 16, min_height, 128);
  constexpr Index segment_size = page_entries<T> / 2;
  // Processors without AVX-512 have too little L2 for that, so they use longer segments, in up to 2 MB of L3.
  const Index cache_bytes = get_simd_lanes<double>() < lanes<double, Avx512> ? 32 * l2_budget : 8 * l2_budget;
  // A short matrix still gets many panels, so that work on one overlaps the loading of the next.
  return std::clamp<Index>(std::min(cache_bytes / row_bytes, A.rows / 32) / segment_size, 1, row_bytes < 256 ? 4 : 2) *
         segment_size;
}

template <FloatingScalar T>
SweepTotals<T> run_dense_sweep(const ShiftedView<T>& matrix, const Sweep<T>& sweep) {
  const View<const T> A = matrix.A;
  const Index k = sweep.X.cols;
  const Index L = get_simd_lanes<T>();
  const bool use_matrix_products = k >= 5;  // from 5 columns, the arithmetic outweighs the cost of packing

  const bool exceeds_caches = A.rows * A.cols > Index{32 << 20} / Index{sizeof(T)};
  const Index height = use_matrix_products ? Multiplier<T>::block_rows : choose_panel_height(A);
  struct Scratch {
    Buffer<T> panels[2];
    Index first_row[2] = {-1, -1};  // of the panel in each buffer
    Multiplier<T> multiplier;
  };
  PerThread<Scratch> scratch;

  const auto can_use_in_place = [&](const Panel<T>& panel) {
    if (panel.Y.empty() || (use_matrix_products && !matrix.is_shifted())) return true;
    return !use_matrix_products && (A.row_stride == 1 ? panel.Y.rows >= L : A.col_stride == 1 && A.cols >= L);
  };
  // Strided, narrow and short panels are copied to contiguous columns, zero-padded to a multiple of the SIMD width.
  const auto load_panel = [&](Panel<T>& panel, int thread) -> ShiftedView<T> {
    if (can_use_in_place(panel)) return matrix.middle_rows(panel.first, panel.Y.rows);
    const Index rows = panel.Y.rows;
    panel.Y.rows = round_up(rows, L);
    const Index slot = panel.first / height % 2;
    const View<T> copy{scratch[thread].panels[slot].reserve(panel.Y.rows * A.cols), panel.Y.rows, A.cols, 1,
                       panel.Y.rows};
    if (std::exchange(scratch[thread].first_row[slot], panel.first) != panel.first) {
      matrix.read({panel.first}, {}, copy.middle_rows(0, rows));
      set_zero(copy.middle_rows(rows, copy.rows - rows));
    }
    return {copy};
  };
  const auto step = [&](Panel<T> next, Panel<T> previous, View<T> G, int thread) {
    if (use_matrix_products) {
      auto& multiplier = scratch[thread].multiplier;
      if (const auto rows = load_panel(previous, thread); !previous.Y.empty())
        multiplier.add_adjoint_product(rows.A, previous.Y, 1, G);
      if (const auto rows = load_panel(next, thread); !next.Y.empty())
        multiplier.add_product(rows.A, sweep.X, 1, next.Y);
      return;
    }
    conjugate_in_place(previous.Y);  // Aᴴy is the conjugate of Aᵀȳ
    const bool can_fuse = can_use_in_place(next) == can_use_in_place(previous);
    const auto previous_rows = load_panel(previous, thread);
    if (!can_fuse && !previous.Y.empty()) {
      multiply_panels<T>({}, sweep.X, {}, previous_rows, previous.Y, G);
      previous.Y = {};
    }
    const auto next_rows = load_panel(next, thread);
    if (!next.Y.empty() || !previous.Y.empty())
      multiply_panels<T>(next_rows, sweep.X, next.Y, previous_rows, previous.Y, G, exceeds_caches);
  };
  SweepTotals<T> totals = run_sweep<T>(sweep, A.rows, A.cols, A.rows * A.cols, height, step);
  if (!use_matrix_products) conjugate_in_place(view(totals.G));
  return totals;
}
SKETCHLS_COMPILED(run_dense_sweep);

}  // namespace sketchls::detail
