#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/householder.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// The state of `factor_pivoted_qr`. A large matrix is factored in blocks, whose pivots come from the pivoted QR of a
/// small sketch, so that most flops are in matrix products (Martinsson and others, arXiv:1512.02671). The exact
/// residual norms then verify each pivot, so the result does not depend on the quality of the sketch.
template <FloatingScalar T>
class PivotedQr {
 public:
  using Real = RealOf<T>;

  PivotedQr(View<T> A, Index pivoted_count, Real tolerance, const double* weights, Real entry_error)
      : A_(A), tolerance_(tolerance), entry_error_(entry_error), columns_(pivoted_count) {
    for (Index c = 0; c < pivoted_count; ++c) {
      columns_[c] = {.index = c, .weight = weights != nullptr ? weights[c] : 1, .error_bound = entry_error};
      measure_column(0, c);
    }
  }

  std::vector<Index> factor() {
    const Index n = std::ssize(columns_);
    const Index max_rank = std::min(n, A_.rows);
    Index rank = max_rank >= min_blocked_size ? eliminate_blocks() : 0;
    while (rank < max_rank && eliminate_column(rank, n, A_.cols)) ++rank;
    set_zero(A_.block(rank, rank, A_.rows - rank, n - rank));
    std::vector<Index> permutation(n);
    for (Index c = 0; c < n; ++c) permutation[c] = columns_[c].index;
    return permutation;
  }

 private:
  static constexpr Index block_size = 48;
  static constexpr Index sketch_rows = 64;
  static constexpr Index min_blocked_size = 5 * block_size;
  static constexpr double min_score_ratio = 1.0 / 3;  ///< Of a pivot of a block, relative to the best column.

  struct Column {
    Index index;
    double weight;
    Real error_bound;                ///< Of its residual.
    Real residual_squared_norm = 0;  ///< Of the rows that are not yet eliminated.
    Real recompute_threshold = 0;    ///< Below this, downdating has lost too many digits.
  };

  void measure_column(Index first_row, Index c) {
    columns_[c].residual_squared_norm = squared_norm(A_.block(first_row, c, A_.rows - first_row, 1));
    columns_[c].recompute_threshold = columns_[c].residual_squared_norm / 1024;
  }

  /// The weighted norm of the residual of column c after j pivots, or 0 if it is negligible.
  double compute_score(Index j, Index c, Real residual_squared_norm) {
    Column& column = columns_[c];
    const Real norm = std::sqrt(residual_squared_norm);
    if (norm > tolerance_ && norm <= column.error_bound) {
      // `error_bound` is cheap to update but can be far too large, so use ‖(−R₁₁⁻¹r, 1)‖, the norm of the coefficients.
      MatrixX<T> coefficients = copy_to_matrix<T>(A_.block(0, c, j, 1));
      substitute_columns<T>(A_.block(0, 0, j, j), view(coefficients), false);
      column.error_bound = entry_error_ * std::sqrt(1 + squared_norm(coefficients));
    }
    if (norm > tolerance_ && norm > column.error_bound) return column.weight * norm;
    if (entry_error_ > 0 && norm > 0) {
      set_zero(A_.block(j, c, A_.rows - j, 1));
      column.residual_squared_norm = column.recompute_threshold = 0;
    }
    return 0;
  }

  void propagate_error(Index j, Index c) {
    if (entry_error_ > 0)
      columns_[c].error_bound =
          std::max(columns_[c].error_bound, columns_[j].error_bound * std::abs(A_(j, c) / A_(j, j)));
  }

  void swap_columns(Index j, Index c) {
    if (j != c) std::swap_ranges(A_.at(0, j), A_.at(A_.rows, j), A_.at(0, c));
    std::swap(columns_[j], columns_[c]);
  }

  /// Moves the best of the columns [j, end) to j. Returns false if all are negligible.
  bool select_pivot(Index j, Index end) {
    Index best = j;
    double max_score = 0;
    for (Index c = j; c < end; ++c) {
      const double score = compute_score(j, c, columns_[c].residual_squared_norm);
      if (score > max_score) best = c;
      max_score = std::max(max_score, score);
    }
    swap_columns(j, best);
    return max_score > 0;
  }

  /// Step j, with a pivot from the columns before `candidate_end`. It updates the columns before `update_end`.
  SKETCHLS_NOINLINE bool eliminate_column(Index j, Index candidate_end, Index update_end) {
    if (!select_pivot(j, candidate_end)) return false;
    reflector_.eliminate(A_, j, j, A_.rows);
    parallel_ranges(update_end - j - 1, compute_grain_size(2 * (A_.rows - j) + 64, 4), [&](Index first, Index count) {
      first += j + 1;
      reflector_.apply(A_.middle_cols(first, count));
      for (Index c = first; c < std::min(first + count, candidate_end); ++c) {
        propagate_error(j, c);
        columns_[c].residual_squared_norm -= std::norm(A_(j, c));
        if (columns_[c].residual_squared_norm < columns_[c].recompute_threshold) measure_column(j + 1, c);
      }
    });
    return true;
  }

  /// Eliminates blocks while enough rows and columns remain, and returns the number of pivots.
  Index eliminate_blocks() {
    const Index n = std::ssize(columns_);
    const RandomStream random(default_seed);
    signs_ = make_constant_vector<T>(A_.rows, 1);
    for (Index i = 0; i < A_.rows; ++i) signs_[i] = random.at(i) % 2 == 0 ? 1 : -1;
    sketch_ = make_uninitialised_matrix<T>(sketch_rows, n);
    Index j = 0;
    for (Index sketched_row = -1; std::min(n, A_.rows) - j >= 2 * block_size;) {
      if (sketched_row != j) {
        parallel_ranges(n - j, block_size, [&](Index first, Index count) { sketch_columns(j, j + first, count); });
      }
      const Index candidate_count = select_candidates(j);
      if (candidate_count == 0) break;
      const auto [eliminated_count, accepted_count] = eliminate_block(j, candidate_count);
      sketched_row = eliminated_count == candidate_count ? j + eliminated_count : -1;
      j += accepted_count;
    }
    for (Index c = j; c < n; ++c) measure_column(j, c);
    return j;
  }

  /// Measures and sketches the rows from `first_row` on. Row i is added to row i mod `sketch_rows`, with a random sign.
  SKETCHLS_NOINLINE void sketch_columns(Index first_row, Index first, Index count) {
    set_zero(view(sketch_).middle_cols(first, count));
    for (Index c = first; c < first + count; ++c) {
      measure_column(first_row, c);
      run_on_best_target([x = A_.at(0, c), y = &sketch_(0, c), sign = signs_.data(), first_row,
                          m = A_.rows]<Target Isa>(Isa) SKETCHLS_KERNEL {
        using V = Simd<T, Isa>;
        constexpr Index L = lanes<T, Isa>;
        Index i = first_row;
        for (; i % L != 0 && i < m; ++i) y[i % sketch_rows] += std::real(sign[i]) * x[i];
        for (Index k = i % sketch_rows; i + L <= m; i += L, k = k + L < sketch_rows ? k + L : 0) {
          V sum = V::load(y + k);
          sum.add_product(V::load(x + i), V::load(sign + i));
          sum.store(y + k);
        }
        for (; i < m; ++i) y[i % sketch_rows] += std::real(sign[i]) * x[i];
      });
    }
  }

  /// Moves the best column to j, and the pivots of the sketch after it. Returns their number.
  Index select_candidates(Index j) {
    const Index count = std::ssize(columns_) - j;
    std::vector<double> weights(count);
    Index best = 0;
    double max_score = 0;
    for (Index c = 0; c < count; ++c) {
      const double score = compute_score(j, j + c, columns_[j + c].residual_squared_norm);
      weights[c] = score > 0 ? columns_[j + c].weight : 0;
      if (score > max_score) best = c;
      max_score = std::max(max_score, score);
    }
    if (max_score == 0) return 0;
    PivotedQr qr(view(sketch_).middle_cols(j, count), count, entry_error_ > 0 ? tolerance_ : 0, weights.data(), 0);
    qr.swap_columns(0, best);
    swap_columns(j, j + best);
    qr.reflector_.eliminate(qr.A_, 0, 0, sketch_rows);
    qr.reflector_.apply(qr.A_.middle_cols(1, count - 1));
    for (Index c = 1; c < count; ++c) qr.measure_column(1, c);
    Index k = 1;
    for (; k < block_size; ++k) {
      const Index displaced = qr.columns_[k].index;
      if (!qr.eliminate_column(k, count, count)) break;
      swap_columns(j + k, j + (std::ranges::find(qr.columns_, displaced, &Column::index) - qr.columns_.begin()));
    }
    return k;
  }

  /// Factors the candidates, and updates and sketches the other columns. Returns the number of reflections, and the
  /// number of leading pivots that pass `min_score_ratio`. The rows of the others are eliminated again later.
  std::pair<Index, Index> eliminate_block(Index j, Index candidate_count) {
    const Index end = j + candidate_count;
    const View<T> V{reflectors_.reserve((A_.rows - j) * block_size), A_.rows - j, block_size, 1, A_.rows - j};
    T tau[block_size];
    Index count = 0;
    for (; count < candidate_count && eliminate_column(j + count, end, end); ++count)
      tau[count] = reflector_.store(V.col(count), j);
    block_.assign(V.middle_cols(0, count), tau);

    std::vector<Index> accepted_counts(ceil_div(A_.cols - end, block_size), count);
    parallel_for(std::ssize(accepted_counts), [&](Index task, int thread) {
      const Index first = end + task * block_size;
      const Index cols = std::min(block_size, A_.cols - first);
      block_.apply({}, A_.block(j, first, V.rows, cols), scratch_[thread]);
      const Index pivoted_cols = std::clamp<Index>(std::ssize(columns_) - first, 0, cols);
      sketch_columns(j + count, first, pivoted_cols);
      for (Index c = first; c < first + pivoted_cols; ++c)
        accepted_counts[task] = std::min(accepted_counts[task], count_dominant_pivots(j, count, c));
    });
    return {count, accepted_counts.empty() ? count : std::ranges::min(accepted_counts)};
  }

  /// How many of the `count` pivots from j on pass `min_score_ratio` against column c.
  Index count_dominant_pivots(Index j, Index count, Index c) {
    Real squared_norms[block_size + 1];  // of the residual before each pivot
    squared_norms[count] = columns_[c].residual_squared_norm;
    for (Index k = count - 1; k > 0; --k) squared_norms[k] = squared_norms[k + 1] + std::norm(A_(j + k, c));
    for (Index k = 1; k <= count; ++k) {
      propagate_error(j + k - 1, c);
      if (k == count) break;
      const double score = compute_score(j + k, c, squared_norms[k]);
      if (score == 0) break;
      if (min_score_ratio * score > columns_[j + k].weight * std::abs(A_(j + k, j + k))) return k;
    }
    return count;
  }

  View<T> A_;
  Real tolerance_;
  Real entry_error_;
  std::vector<Column> columns_;
  ColumnReflector<T> reflector_;
  VectorX<T> signs_;
  MatrixX<T> sketch_;
  Buffer<T> reflectors_;
  BlockReflector<T> block_;
  PerThread<Buffer<T>> scratch_;
};

/// Householder QR with column pivoting of the first `pivoted_count` columns, in place and without Q. Also applies Qᴴ to
/// the remaining columns. Fastest if `A.rows` is a multiple of the SIMD width. Returns the column permutation. Stops
/// and zeroes the trailing block once no column's residual norm exceeds `tolerance`. In a large matrix, a pivot may be
/// as small as a third of the largest residual norm.
///
/// With `weights`, the pivot is the column with the largest weight times residual norm, and a zero weight excludes a
/// column. If the entries have errors of size `entry_error` > 0, a residual is zeroed as soon as its norm is at most
/// `tolerance` (Hough and Vavasis, 1997), or at most `entry_error` amplified by the small pivots before it.
template <FloatingScalar T>
std::vector<Index> factor_pivoted_qr(View<T> A, Index pivoted_count, RealOf<T> tolerance,
                                     const double* weights = nullptr, RealOf<T> entry_error = 0) {
  return PivotedQr<T>(A, pivoted_count, tolerance, weights, entry_error).factor();
}
SKETCHLS_COMPILED(factor_pivoted_qr);

}  // namespace sketchls::detail
