#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/vectors.hpp>

// The dense steps of a multifrontal Cholesky factorisation G = LLᴴ.

namespace sketchls::detail {

/// The number of extra rows below every frontal matrix, which hold L⁻¹ times random vectors. At pivot j their mean
/// square estimates ‖v‖², where v is the vector with vⱼ = 1 for which vᴴGv equals the pivot.
inline constexpr Index probe_row_count = 4;

inline constexpr Index trapezoid_block_width = 192;

/// The number of entries that a `Trapezoid` stores.
constexpr Index count_trapezoid_entries(Index height, Index width) {
  const Index b = width / trapezoid_block_width;
  return height * width - trapezoid_block_width * b * (width - trapezoid_block_width * (b + 1) / 2);
}

/// The lower trapezoid of a matrix, stored as blocks of columns that each start at their diagonal.
template <ViewScalar T>
struct Trapezoid {
  T* data = nullptr;
  Index height = 0;
  Index width = 0;

  [[nodiscard]] Index size() const { return count_trapezoid_entries(height, width); }
  [[nodiscard]] Index count_blocks() const { return ceil_div(width, trapezoid_block_width); }

  [[nodiscard]] View<T> block(Index b) const {
    const Index first = b * trapezoid_block_width;
    return {data + count_trapezoid_entries(height, first), height - first,
            std::min(trapezoid_block_width, width - first), 1, height - first};
  }

  /// A pointer to entry (j, j). The rest of column j follows contiguously.
  [[nodiscard]] T* diagonal(Index j) const {
    if (j < trapezoid_block_width) return data + j * (height + 1);
    return block(j / trapezoid_block_width).at(j % trapezoid_block_width, j % trapezoid_block_width);
  }
};

template <Index Count, bool Conjugated, Target Isa, FloatingScalar T>
SKETCHLS_INLINE void subtract_column_group(Isa /*target*/, T* y, const T* P, Index stride, const T* c, Index c_stride,
                                           Index size) {
  using V = Simd<T, Isa>;
  constexpr Index L = lanes<T, Isa>;
  const auto get_factor = [&](Index k)
                              SKETCHLS_KERNEL { return -(Conjugated ? conjugate(c[k * c_stride]) : c[k * c_stride]); };
  if (size < L) {
    for (Index i = 0; i < size; ++i) {
      T sum = y[i];
      SKETCHLS_UNROLL
      for (Index k = 0; k < Count; ++k) sum += multiply_scalars(P[i + k * stride], get_factor(k));
      y[i] = sum;
    }
    return;
  }
  V factors[Count];
  SKETCHLS_UNROLL
  for (Index k = 0; k < Count; ++k) factors[k] = V::broadcast(get_factor(k));
  const auto compute_update = [&](Index i) SKETCHLS_KERNEL {
    V sum = V::load(y + i);
    SKETCHLS_UNROLL
    for (Index k = 0; k < Count; ++k) sum.add_product(V::load(P + i + k * stride), factors[k]);
    return sum;
  };
  const V last = compute_update(size - L);  // overlaps the previous vector, and stores the same values there
  for (Index i = 0; i < size - L; i += L) compute_update(i).store(y + i);
  last.store(y + size - L);
}

/// y −= P·c, or P·c̄ if `Conjugated`, where P has `size` rows, `count` columns and column stride `stride`.
template <bool Conjugated, Target Isa, FloatingScalar T>
SKETCHLS_INLINE void subtract_columns(Isa isa, T* y, const T* P, Index stride, const T* c, Index c_stride, Index count,
                                      Index size) {
  for (; count >= 4; count -= 4, P += 4 * stride, c += 4 * c_stride)
    subtract_column_group<4, Conjugated>(isa, y, P, stride, c, c_stride, size);
  if (count == 3) subtract_column_group<3, Conjugated>(isa, y, P, stride, c, c_stride, size);
  if (count == 2) subtract_column_group<2, Conjugated>(isa, y, P, stride, c, c_stride, size);
  if (count == 1) subtract_column_group<1, Conjugated>(isa, y, P, stride, c, c_stride, size);
}

/// Writes the initial entries of the probe rows for one column of the factor: uniform, with variance 1.
template <FloatingScalar T>
void fill_probes(Index column, T* probes) {
  constexpr RandomStream random(default_seed, 1);
  std::uint64_t bits = random.at(column);
  for (Index k = 0; k < probe_row_count; ++k, bits >>= 16U)
    probes[k] = (static_cast<int>(bits & 0xffffU) - 32767.5) * (1.7320508 / 32768);
}

/// Drops a pivot of G unless it exceeds both `absolute` and `relative`·‖v‖², with v as for `probe_row_count`.
struct PivotTolerance {
  double absolute = 0;
  double relative = 0;
  /// A column with a larger pivot that is not rounding error is a small part of its null vector, so dropping it would
  /// change A by far more than the cutoff.
  double max_dropped = std::numeric_limits<double>::infinity();
};

/// Applies a `PivotTolerance`, and records how close the decisions were.
struct PivotFilter {
  PivotTolerance tolerance;
  /// Of pivot/‖v‖², over the accepted pivots; 0 if a dropped pivot exceeded `max_dropped`.
  double min_ratio = std::numeric_limits<double>::infinity();

  template <FloatingScalar T>
  SKETCHLS_INLINE bool accept_pivot(double pivot, const T* probes) {
    double probe_squared_norm = 0;
    for (Index k = 0; k < probe_row_count; ++k) probe_squared_norm += std::norm(probes[k]);
    const double ratio = pivot / std::max(probe_squared_norm / probe_row_count, 1.0);
    const bool is_accepted = pivot > tolerance.absolute && ratio > tolerance.relative;
    if (is_accepted) min_ratio = std::min(min_ratio, ratio);
    constexpr double max_rounding_ratio = 1e-24;
    if (!is_accepted && pivot > tolerance.max_dropped && ratio > max_rounding_ratio) min_ratio = 0;
    return is_accepted;
  }
};

/// Eliminates the pivots of frontal matrices. The diagonal of L stores reciprocals. A dropped pivot gets a zero column,
/// so it does not affect later columns, but its row of L is kept.
template <FloatingScalar T>
class FrontEliminator {
 public:
  explicit FrontEliminator(PivotTolerance rule = {}) : filter_{rule} {}

  /// The minimum of pivot/‖v‖² over the accepted pivots.
  [[nodiscard]] double min_pivot_ratio() const { return filter_.min_ratio; }

  /// Factors `pivots`, and subtracts their outer product from `update`. Returns early if `should_stop`, which it
  /// calls after each block of a large front.
  void eliminate(Trapezoid<T> pivots, Trapezoid<T> update, Poll should_stop) {
    if (pivots.height <= trapezoid_block_width) {
      if (pivots.width == 0) return;
      const View<T> P = pivots.block(0);
      factor_columns(P, 0, P.cols);
      if (update.width > 0) subtract_lower_product(P.middle_rows(P.cols, update.height), update.block(0));
      return;
    }
    PerThread<FrontEliminator> workers;
    for (Index b = 0; b < pivots.count_blocks(); ++b) {
      const View<T> P = pivots.block(b);
      factor_diagonal_block(P);
      const View<T> off_diagonal = P.middle_rows(P.cols, P.rows - P.cols - probe_row_count);
      parallel_for(ceil_div(off_diagonal.rows, trapezoid_block_width), [&](Index task, int thread) {
        const Index first = task * trapezoid_block_width;
        workers[thread].solve_columns(
            off_diagonal.middle_rows(first, std::min(trapezoid_block_width, off_diagonal.rows - first)), P, 0, P.cols);
      });
      const Index remaining_blocks = pivots.count_blocks() - b - 1;
      parallel_for(remaining_blocks + update.count_blocks(), [&](Index task, int thread) {
        const View<T> C = task < remaining_blocks ? pivots.block(b + 1 + task) : update.block(task - remaining_blocks);
        workers[thread].subtract_lower_product(P.middle_rows(P.rows - C.rows, C.rows), C);
      });
      if (should_stop()) return;
    }
  }

 private:
  static constexpr Index max_unblocked_columns = 8;  // eliminated without a matrix product

  /// C −= A·Bᴴ.
  void subtract_adjoint_product(View<const T> A, View<const T> B, View<T> C) {
    if constexpr (ComplexScalar<T>) {
      const View<T> adjoint{adjoint_.reserve(B.rows * B.cols), B.cols, B.rows, 1, B.cols};
      for (Index i = 0; i < B.rows; ++i) {
        for (Index k = 0; k < B.cols; ++k) adjoint(k, i) = std::conj(B(i, k));
      }
      multiplier_.add_product(A, adjoint, -1, C);
    } else {
      multiplier_.add_product(A, B.transposed(), -1, C);
    }
  }

  /// C −= P·Pᴴ on and below the diagonal.
  void subtract_lower_product(View<const T> P, View<T> C) {
    constexpr Index strip_width = 48;
    if (P.cols < max_unblocked_columns || (C.rows <= 96 && P.cols <= 16)) {
      return run_on_best_target([P, C](auto isa) SKETCHLS_KERNEL {
        for (Index j = 0; j < C.cols; ++j) {
          const T* const row = P.data + j;
          subtract_columns<true>(isa, C.at(j, j), row, P.col_stride, row, P.col_stride, P.cols, C.rows - j);
        }
      });
    }
    const Index diagonal_rows = C.rows < C.cols + 2 * strip_width ? C.rows : C.cols;
    for (Index j = 0; j < C.cols; j += strip_width) {
      const Index width = std::min(strip_width, C.cols - j);
      subtract_adjoint_product(P.middle_rows(j, diagonal_rows - j), P.middle_rows(j, width),
                               C.block(j, j, diagonal_rows - j, width));
    }
    if (diagonal_rows == C.rows) return;
    subtract_adjoint_product(P.middle_rows(diagonal_rows, C.rows - diagonal_rows), P.middle_rows(0, C.cols),
                             C.middle_rows(diagonal_rows, C.rows - diagonal_rows));
  }

  /// Factors columns [first, end) of a panel whose last rows are the probe rows.
  void factor_columns(View<T> P, Index first, Index end) {
    if (end - first > max_unblocked_columns) {
      const Index middle = first + round_up((end - first) / 2, max_unblocked_columns);
      factor_columns(P, first, middle);
      subtract_lower_product(P.block(middle, first, P.rows - middle, middle - first),
                             P.block(middle, middle, P.rows - middle, end - middle));
      return factor_columns(P, middle, end);
    }
    run_on_best_target([=, this](auto isa) SKETCHLS_KERNEL {
      for (Index j = first; j < end; ++j) {
        T* const column = P.at(j, j);
        const Index size = P.rows - j;
        subtract_columns<true>(isa, column, P.at(j, first), P.col_stride, P.at(j, first), P.col_stride, j - first,
                               size);
        const double pivot = std::real(column[0]);
        const bool is_accepted = filter_.accept_pivot(pivot, column + (size - probe_row_count));
        const auto reciprocal = static_cast<RealOf<T>>(is_accepted ? 1 / std::sqrt(pivot) : 0);
        assign_multiple(isa, as_reals(column), reciprocal, as_reals(column), reals_per_scalar<T> * size);
        column[0] = reciprocal;
      }
    });
  }

  /// Factors the top square block of a tall panel, together with the probe rows at its bottom.
  void factor_diagonal_block(View<T> P) {
    const Index height = P.cols + probe_row_count;
    const View<T> diagonal_block{diagonal_block_.reserve(height * P.cols), height, P.cols, 1, height};
    for (Index j = 0; j < P.cols; ++j) {
      std::copy_n(P.at(P.rows - probe_row_count, j), probe_row_count,
                  std::copy_n(P.at(0, j), P.cols, diagonal_block.at(0, j)));
    }
    factor_columns(diagonal_block, 0, P.cols);
    for (Index j = 0; j < P.cols; ++j) {
      std::copy_n(diagonal_block.at(0, j), P.cols, P.at(0, j));
      std::copy_n(diagonal_block.at(P.cols, j), probe_row_count, P.at(P.rows - probe_row_count, j));
    }
  }

  /// X ← X·L⁻ᴴ on columns [first, end).
  void solve_columns(View<T> X, View<const T> L, Index first, Index end) {
    if (end - first > max_unblocked_columns) {
      const Index middle = first + round_up((end - first) / 2, max_unblocked_columns);
      solve_columns(X, L, first, middle);
      subtract_adjoint_product(X.middle_cols(first, middle - first),
                               L.block(middle, first, end - middle, middle - first),
                               X.middle_cols(middle, end - middle));
      return solve_columns(X, L, middle, end);
    }
    run_on_best_target([=](auto isa) SKETCHLS_KERNEL {
      for (Index j = first; j < end; ++j) {
        subtract_columns<true>(isa, X.at(0, j), X.at(0, first), X.col_stride, L.at(j, first), L.col_stride, j - first,
                               X.rows);
        assign_multiple(isa, as_reals(X.at(0, j)), std::real(L(j, j)), as_reals(X.at(0, j)),
                        reals_per_scalar<T> * X.rows);
      }
    });
  }

  PivotFilter filter_;
  Multiplier<T> multiplier_;
  Buffer<T> adjoint_;
  Buffer<T> diagonal_block_;
};

}  // namespace sketchls::detail
