#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/simd.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Fills `out` with the block of a matrix that starts at (row, column). Kernels read their input through a reader, one
/// cache-sized tile at a time, so they support every storage order and view. If they are also given the underlying
/// `storage`, they prefetch from it.
template <FloatingScalar T>
using BlockReader = FunctionRef<void(Index row, Index column, View<T> out)>;

/// Views real scratch space as a row-major matrix of T. `real_stride` is the distance between its rows, in reals.
template <FloatingScalar T>
View<T> view_as_rows(RealOf<T>* data, Index rows, Index cols, Index real_stride) {
  return {as_scalars<T>(data), rows, cols, real_stride / reals_per_scalar<T>, 1};
}

template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE void copy_entries(Isa /*target*/, const T* source, T* destination, Index size) {
  using V = Simd<T, Isa>;
  constexpr Index L = lanes<T, Isa>;
  if (size < L) {
    for (Index i = 0; i < size; ++i) destination[i] = source[i];
    return;
  }
  // The barrier keeps the compiler from replacing the loop by a library call.
  for (Index i = 0; i + L < size; i += L) V::load(hide_from_optimizer(source + i)).store(destination + i);
  V::load(source + size - L).store(destination + size - L);
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void copy_entries(const T* source, T* destination, Index size) {
  run_on_best_target([=](auto isa) SKETCHLS_KERNEL { copy_entries(isa, source, destination, size); });
}
SKETCHLS_COMPILED(copy_entries);

/// Copies contiguous columns to contiguous columns.
template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE void copy_columns(Isa isa, const View<const T> source, const Indices cols, const View<T> destination) {
  // Short columns with a large stride defeat the hardware prefetcher.
  constexpr Index prefetch_distance = 8;
  constexpr Index entries_per_cache_line = 64 / sizeof(T);
  const Index prefetch_size = std::min(destination.rows, 8 * entries_per_cache_line);
  for (Index j = 0; j < destination.cols; ++j) {
    const Index prefetch_column = cols.list == nullptr ? cols[j + prefetch_distance]
                                                       : cols[std::min(j + prefetch_distance, destination.cols - 1)];
    for (Index i = 0; i < prefetch_size; i += entries_per_cache_line)
      prefetch(source.data, prefetch_column * source.col_stride + i);
    copy_entries(isa, source.data + cols[j] * source.col_stride, destination.data + j * destination.col_stride,
                 destination.rows);
  }
}

/// Copies contiguous columns to contiguous rows. A partial square at an edge overlaps the previous square.
template <Target Isa, RealScalar T>
SKETCHLS_INLINE void copy_transposing(Isa /*target*/, const View<const T> source, const Indices cols,
                                      const View<T> destination) {
  constexpr Index L = lanes<T, Isa>;
  constexpr Index prefetch_distance = 512 / sizeof(T);
  for (Index j0 = 0; j0 < destination.cols; j0 += L) {
    const Index j = std::min(j0, destination.cols - L);
    const T* column[L];
    SKETCHLS_UNROLL
    for (Index c = 0; c < L; ++c) column[c] = source.at(0, cols[j + c]);
    for (Index i0 = 0; i0 < destination.rows; i0 += L) {
      const Index i = std::min(i0, destination.rows - L);
      RegisterSquare<T, Isa> square;
      SKETCHLS_UNROLL
      for (Index c = 0; c < L; ++c) {
        square.row[c] = Simd<T, Isa>::load(column[c] + i);
        prefetch(column[c], i + prefetch_distance);
      }
      square.transpose();
      SKETCHLS_UNROLL
      for (Index r = 0; r < L; ++r) square.row[r].store(destination.data + (i + r) * destination.row_stride + j);
    }
  }
}

/// `copy_transposing` for adjacent columns shorter than the SIMD width: each load extends into the following columns.
/// `source` runs from the start of the block to the end of the matrix. Returns the number of columns copied, which
/// excludes those whose loads could pass the end.
template <Target Isa, RealScalar T>
SKETCHLS_INLINE Index copy_transposing_short(Isa /*target*/, const View<const T> source, const View<T> destination) {
  constexpr Index L = lanes<T, Isa>;
  const Index safe_count = std::min(destination.cols, source.cols - L);
  Index j = 0;
  for (; j + L <= safe_count; j += L) {
    RegisterSquare<T, Isa> square;
    SKETCHLS_UNROLL
    for (Index c = 0; c < L; ++c) square.row[c] = Simd<T, Isa>::load(source.at(0, j + c));
    square.transpose();
    SKETCHLS_UNROLL
    for (Index r = 0; r < L; ++r) {
      if (r < destination.rows) square.row[r].store(destination.data + r * destination.row_stride + j);
    }
  }
  return j;
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void copy_selection(View<const T> source, Indices rows, Indices cols, View<T> destination) {
  if (destination.empty()) return;
  if (source.cols > 1 && std::abs(source.col_stride) < std::abs(source.row_stride)) {
    source = source.transposed();
    destination = destination.transposed();
    std::swap(rows, cols);
  }
  const Index L = get_simd_lanes<T>();
  if (source.row_stride == 1 && rows.list == nullptr) {
    const auto selected_rows = source.middle_rows(rows.first, destination.rows);
    if (destination.row_stride == 1)
      return run_on_best_target([&](auto isa) SKETCHLS_KERNEL { copy_columns(isa, selected_rows, cols, destination); });
    if constexpr (RealScalar<T>) {
      if (destination.col_stride == 1 && std::min(destination.rows, destination.cols) >= L)
        return run_on_best_target([&](auto isa)
                                      SKETCHLS_KERNEL { copy_transposing(isa, selected_rows, cols, destination); });
      if (destination.col_stride == 1 && destination.rows > 1 && destination.rows < L && cols.list == nullptr &&
          source.col_stride == source.rows) {
        const auto remaining_columns = selected_rows.middle_cols(cols.first, source.cols - cols.first);
        const Index copied_count = run_on_best_target(
            [&](auto isa) SKETCHLS_KERNEL { return copy_transposing_short(isa, remaining_columns, destination); });
        cols = cols.from(copied_count);
        destination = destination.middle_cols(copied_count, destination.cols - copied_count);
      }
    }
  }
  if (destination.rows < L && destination.rows < destination.cols) {
    for (Index i = 0; i < destination.rows; ++i) {
      const T* row = source.at(rows[i], 0);
      for (Index j = 0; j < destination.cols; ++j) destination(i, j) = row[cols[j] * source.col_stride];
    }
    return;
  }
  for (Index j = 0; j < destination.cols; ++j) {
    const T* column = source.at(0, cols[j]);
    for (Index i = 0; i < destination.rows; ++i) destination(i, j) = column[rows[i] * source.row_stride];
  }
}
SKETCHLS_COMPILED(copy_selection);

/// destination = source(rows, cols).
template <FloatingScalar T>
void copy_block(ConstView<T> source, Indices rows, Indices cols, View<T> destination) {
  copy_selection<T>(source, rows, cols, destination);
}

template <FloatingScalar T>
void copy_block(ConstView<T> source, View<T> destination) {
  copy_block<T>(source, {}, {}, destination);
}

/// destination = source, on all threads.
template <FloatingScalar T>
SKETCHLS_NOINLINE void parallel_copy(ConstView<T> source, View<T> destination) {
  parallel_ranges(destination.cols, compute_grain_size(destination.rows, 16),
                  [&](Index j, Index count) { copy_block<T>(source, {}, {j}, destination.middle_cols(j, count)); });
}

/// Copies a block to a new matrix.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> copy_to_matrix(ConstView<T> block) {
  MatrixX<T> copy = make_uninitialised_matrix<T>(block.rows, block.cols);
  copy_block<T>(block, view(copy));
  return copy;
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void set_zero(View<T> block) {
  if (block.row_stride != 1) block = block.transposed();
  for (Index j = 0; j < block.cols && block.rows > 0; ++j) {
    if (block.row_stride == 1) {
      std::fill_n(block.at(0, j), block.rows, T{0});
    } else {
      for (Index i = 0; i < block.rows; ++i) block(i, j) = 0;
    }
  }
}

/// Zeroes the entries below the diagonal.
template <FloatingScalar T>
void keep_upper_triangle(View<T> square) {
  for (Index j = 0; j < square.cols; ++j) set_zero(square.block(j + 1, j, square.rows - j - 1, 1));
}

/// Copies the upper triangle of a square matrix to its lower one.
template <RealScalar T>
void mirror_upper_triangle(View<T> G) {
  constexpr Index block_size = 64;
  parallel_ranges(G.cols, block_size, [&](Index first, Index count) {
    copy_block<T>(G.block(0, first, first, count).transposed(), G.block(first, 0, count, first));
    for (Index j = first; j < first + count; ++j) {
      for (Index i = first; i < j; ++i) G(j, i) = G(i, j);
    }
  });
}

/// Multiplies row i of the block by scale[rows[i]].
template <FloatingScalar T>
SKETCHLS_NOINLINE void scale_rows(View<T> block, const RealOf<T>* scale, Indices rows) {
  if (block.empty()) return;
  if (block.row_stride == 1 && rows.list == nullptr) {
    for (Index j = 0; j < block.cols; ++j) scale_entries(block.at(0, j), scale + rows.first, block.rows);
  } else if (block.col_stride == 1) {
    run_on_best_target([=](auto isa) SKETCHLS_KERNEL {
      for (Index i = 0; i < block.rows; ++i)
        assign_multiple(isa, as_reals(block.at(i, 0)), scale[rows[i]], as_reals(block.at(i, 0)),
                        reals_per_scalar<T> * block.cols);
    });
  } else if (block.row_stride == 1) {
    constexpr Index height = 256;
    RealOf<T> gathered[height];
    for (Index first = 0; first < block.rows; first += height) {
      const Index count = std::min(height, block.rows - first);
      for (Index i = 0; i < count; ++i) gathered[i] = scale[rows[first + i]];
      scale_rows(block.middle_rows(first, count), gathered, {});
    }
  } else {
    for (Index j = 0; j < block.cols; ++j) {
      for (Index i = 0; i < block.rows; ++i) block(i, j) *= scale[rows[i]];
    }
  }
}
SKETCHLS_COMPILED(scale_rows);

/// block(i, j) −= u[rows[i]]·v[cols[j]], where a null u or v means all ones.
template <FloatingScalar T>
void subtract_outer_product(View<T> block, const T* u, Indices rows, const T* v, Indices cols) {
  if (block.empty()) return;
  if (block.row_stride != 1) {
    block = block.transposed();
    std::swap(u, v);
    std::swap(rows, cols);
  }
  run_on_best_target([=](auto isa) SKETCHLS_KERNEL {
    for (Index j = 0; j < block.cols; ++j) {
      const T factor = v != nullptr ? -v[cols[j]] : T{-1};
      if (block.row_stride == 1 && u == nullptr) {
        add_constant(isa, block.at(0, j), factor, block.rows);
      } else if (block.row_stride == 1 && rows.list == nullptr) {
        add_multiple(isa, block.at(0, j), factor, u + rows.first, block.rows);
      } else {
        for (Index i = 0; i < block.rows; ++i)
          block(i, j) += u != nullptr ? multiply_scalars(factor, u[rows[i]]) : factor;
      }
    }
  });
}
SKETCHLS_COMPILED(subtract_outer_product);

}  // namespace sketchls::detail
