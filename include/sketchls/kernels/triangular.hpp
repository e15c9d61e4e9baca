#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/dense_sweep.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/vectors.hpp>

// Throughout, R is upper triangular, and R and X have contiguous columns.

namespace sketchls::detail {

/// X ← R⁻¹X, or R⁻ᴴX if `adjoint`, by unblocked substitution.
template <FloatingScalar T>
SKETCHLS_NOINLINE void substitute_columns(ConstView<T> R, View<T> X, bool adjoint) {
  run_on_best_target([=, n = R.cols](auto isa) SKETCHLS_KERNEL {
    for (Index step = 0; step < n; ++step) {
      const Index j = adjoint ? step : n - 1 - step;
      for (Index c = 0; c < X.cols; ++c) {
        T* x = X.at(0, c);
        if (adjoint) {
          x[j] = (x[j] - dot(isa, R.at(0, j), x, j)) / conjugate(R(j, j));
        } else {
          x[j] /= R(j, j);
          add_multiple(isa, x, -x[j], R.at(0, j), j);
        }
      }
    }
  });
}
SKETCHLS_COMPILED(substitute_columns);

/// Y −= AX, or Y −= AᴴX if `adjoint`.
template <FloatingScalar T>
SKETCHLS_NOINLINE void subtract_product(ConstView<T> A, ConstView<T> X, View<T> Y, bool adjoint,
                                        Multiplier<T>& multiplier) {
  if (X.cols >= 4) return adjoint ? multiplier.add_adjoint_product(A, X, -1, Y) : multiplier.add_product(A, X, -1, Y);
  const auto visit = [&](Index first, View<T> panel, T*) {
    adjoint ? copy_block<T>(X, {first}, {}, panel) : axpy(-1, panel, Y.middle_rows(first, panel.rows));
  };
  SweepTotals<T> totals =
      run_dense_sweep<T>({A}, {adjoint ? View<const T>{nullptr, A.cols, X.cols} : X, adjoint, 0, visit});
  if (adjoint) axpy(-1, totals.G, Y);
}
SKETCHLS_COMPILED(subtract_product);

/// `subtract_product` for a large, nearly square A and an X with few columns.
template <FloatingScalar T>
void subtract_square_product(ConstView<T> A, ConstView<T> X, View<T> Y, bool adjoint) {
  // Each thread takes entire columns of A, which are contiguous in memory.
  const Chunks chunks(A.cols, A.rows * A.cols / compute_grain_size(4), 8);
  if (adjoint) {
    return parallel_for(chunks.count(), [&](Index chunk, int) {
      for (Index j = chunks.first(chunk); j < chunks.first(chunk + 1); ++j) {
        for (Index c = 0; c < X.cols; ++c) Y(j, c) -= dot(A.at(0, j), X.at(0, c), A.rows);
      }
    });
  }
  const MatrixX<T> AX = sum_over_chunks<T>(chunks, A.rows, X.cols, [&](Index first, Index count, View<T> sum, int) {
    multiply_panels<T>({A.middle_cols(first, count)}, X.middle_rows(first, count), sum, {}, {}, {});
  });
  axpy(-1, AX, Y);
}

/// X ← R⁻¹X, or R⁻ᴴX if `adjoint`, by recursive halving of R, which turns most of the work into matrix products.
template <FloatingScalar T>
SKETCHLS_NOINLINE void substitute_blocked(ConstView<T> R, View<T> X, bool adjoint, Multiplier<T>& multiplier) {
  const Index n = R.cols;
  if (n <= (X.cols >= 4 ? 32 : 256) || X.cols == 0) return substitute_columns<T>(R, X, adjoint);
  const Index half = round_up(n / 2, 16);
  const auto solve_diagonal_block = [&](Index first, Index size) {
    substitute_blocked<T>(R.block(first, first, size, size), X.middle_rows(first, size), adjoint, multiplier);
  };
  const auto top = X.middle_rows(0, half);
  const auto bottom = X.middle_rows(half, n - half);
  adjoint ? solve_diagonal_block(0, half) : solve_diagonal_block(half, n - half);
  const auto off_diagonal = R.block(0, half, half, n - half);
  if (X.cols >= 4) {
    subtract_product<T>(off_diagonal, adjoint ? top : bottom, adjoint ? bottom : top, adjoint, multiplier);
  } else {
    subtract_square_product<T>(off_diagonal, adjoint ? top : bottom, adjoint ? bottom : top, adjoint);
  }
  adjoint ? solve_diagonal_block(half, n - half) : solve_diagonal_block(0, half);
}

/// An upper bound on ‖(RᴴR + diag(damping)²)^(−1/2)·g‖, whose square is min ‖y‖² + ‖(g − Rᴴy)/damping‖² over y.
/// Chooses y greedily, one entry at a time, and overwrites g with it. The bound is close if R's diagonal reveals its
/// small singular values.
template <FloatingScalar T>
double compute_damped_norm_bound(ConstView<T> R, T* g, FunctionRef<RealOf<T>(Index)> damping) {
  double sum = 0;
  for (Index j = 0; j < R.cols; ++j) {
    const auto damped_pivot =
        static_cast<RealOf<T>>(std::sqrt(static_cast<double>(std::norm(R(j, j))) + std::pow(damping(j), 2)));
    const T scaled_residual = (g[j] - dot(R.at(0, j), g, j)) / damped_pivot;
    sum += std::norm(scaled_residual);
    g[j] = scaled_residual * (R(j, j) / damped_pivot);
  }
  return std::sqrt(sum);
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void solve_triangular(ConstView<T> R, View<T> X, bool adjoint = false) {
  parallel_ranges(X.cols, compute_grain_size(R.cols * R.cols, 64), [&](Index first, Index count) {
    Multiplier<T> multiplier;
    substitute_blocked<T>(R, X.middle_cols(first, count), adjoint, multiplier);
  });
}
SKETCHLS_COMPILED(solve_triangular);

/// Writes R⁻¹ to `inverse`, which must be zero on entry: n³/3 flops.
template <FloatingScalar T>
void invert_triangular(ConstView<T> R, View<T> inverse) {
  const Index n = R.cols;
  const Index width = n > 500 ? 192 : 48;
  const Index group_count = ceil_div(n, width);
  const Index tasks_per_group = width / choose_block_size(width, 24, [&](Index side) { return n / side / 2; });
  parallel_for(group_count * tasks_per_group, [&](Index task, int) {
    const Index end = n - task / tasks_per_group * width;  // the longest columns first
    // A task of fewer than four columns would take another code path, and round differently.
    const Chunks columns(std::min(width, end), std::min(tasks_per_group, end / 8), 1);
    if (task % tasks_per_group >= columns.count()) return;
    const Index first = std::max<Index>(end - width, 0) + columns.first(task % tasks_per_group);
    const Index count = columns.size(task % tasks_per_group);
    for (Index j = first; j < first + count; ++j) inverse(j, j) = 1;
    Multiplier<T> multiplier;
    substitute_blocked<T>(R.block(0, 0, end, end), inverse.block(0, first, end, count), false, multiplier);
  });
}
SKETCHLS_COMPILED(invert_triangular);

/// C += U·R for upper triangular U and R, with zeros stored below their diagonals: n³/3 flops.
template <FloatingScalar T>
void add_triangle_product(ConstView<T> U, ConstView<T> R, View<T> C) {
  const Index n = R.cols;
  const Index block_size = n > 500 ? 192 : 48;
  const Index row_block_count = ceil_div(n, block_size);
  const Index width = choose_block_size(n, 48, [&](Index side) { return row_block_count * ceil_div(n, side) / 2; });
  const Index column_block_count = ceil_div(n, std::max<Index>(width, 1));
  PerThread<Multiplier<T>> multipliers;
  parallel_for(row_block_count * column_block_count, [&](Index task, int thread) {
    const Index i = task / column_block_count * block_size;
    const Index rows = std::min(block_size, n - i);
    const Index end = n - task % column_block_count * width;
    for (Index k = i; k < end; k += block_size) {
      const Index depth = std::min(block_size, n - k);
      const Index j = std::max(k, end - width);
      multipliers[thread].add_product(U.block(i, k, rows, depth), R.block(k, j, depth, end - j), 1,
                                      C.block(i, j, rows, end - j));
    }
  });
}
SKETCHLS_COMPILED(add_triangle_product);

}  // namespace sketchls::detail
