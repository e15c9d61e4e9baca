#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/ridge.hpp>

// Estimates from a sample of rows. A sample can be unrepresentative, so it is used only to choose a method or to start
// a factorisation.

namespace sketchls::detail {

/// The sample size that preserves the conditioning of n columns to a factor of 20, if no row has high leverage.
inline Index choose_sample_size(Index n) { return n + std::max<Index>(n / 4, 96); }

/// Reads evenly spaced blocks of rows of [A B]. If A is distributed, each process samples in proportion to its rows.
template <FloatingScalar T>
class RowSampleReader {
 public:
  RowSampleReader(const Operator<T>& A, Index total_rows, Index requested_rows, View<const T> B = {})
      : read_{A, B},
        block_count_(std::min(ceil_div(requested_rows * A.rows(), std::max<Index>(total_rows, 1) * block_rows),
                              A.rows() / block_rows)) {}

  [[nodiscard]] Index rows() const { return block_count_ * block_rows; }

  void operator()(Index i, Index j, View<T> out) const {
    for (Index offset = 0; offset < out.rows;) {
      const Index sample_row = i + offset;
      const Index count = std::min(block_rows - sample_row % block_rows, out.rows - offset);
      read_(sample_row / block_rows * (read_.A.rows() / block_count_) + sample_row % block_rows, j,
            out.middle_rows(offset, count));
      offset += count;
    }
  }

  /// Like `operator()`, but reads the rows outside the sample, in order.
  void read_unsampled(Index i, Index j, View<T> out) const {
    const Index gap = block_count_ > 0 ? read_.A.rows() / block_count_ - block_rows : 0;
    for (Index offset = 0; offset < out.rows;) {
      const Index unsampled_row = i + offset;
      const Index skipped_blocks = gap > 0 ? std::min(unsampled_row / gap + 1, block_count_) : block_count_;
      const Index count =
          skipped_blocks < block_count_ ? std::min(gap - unsampled_row % gap, out.rows - offset) : out.rows - offset;
      read_(unsampled_row + skipped_blocks * block_rows, j, out.middle_rows(offset, count));
      offset += count;
    }
  }

 private:
  static constexpr Index block_rows = 16;  // consecutive rows, so that a column-major sample reads whole cache lines

  AugmentedReader<T> read_;
  Index block_count_;
};

/// The sample size for `estimate_sampled_sigma_min`. Two rows per column keep the variance of the estimate low; a small
/// `cols` gets more if `total_rows` is large.
inline Index choose_estimate_sample_size(Index total_rows, Index cols) {
  return 2 * cols + std::clamp<Index>(total_rows / 16 - 2 * cols, 16, 96);
}

/// Scales down rows to at most 8 times the median norm. Otherwise a sample with only some of A's large rows would
/// appear to have the rank of those rows. The rows must be contiguous.
template <FloatingScalar T>
void clip_row_norms(View<T> rows) {
  if (rows.empty()) return;
  std::vector<RealOf<T>> squared_norms(rows.rows);
  for (Index i = 0; i < rows.rows; ++i) squared_norms[i] = squared_norm(rows.transposed().col(i));
  if (!is_finite(find_max_abs_part(squared_norms.data(), rows.rows))) return;
  std::vector<RealOf<T>> sorted = squared_norms;
  std::nth_element(sorted.begin(), sorted.begin() + rows.rows / 2, sorted.end());
  const RealOf<T> max_squared_norm = 64 * sorted[rows.rows / 2];
  for (Index i = 0; i < rows.rows && max_squared_norm > 0; ++i) {
    if (squared_norms[i] > max_squared_norm)
      multiply_entries(rows.transposed().col(i), std::sqrt(max_squared_norm / squared_norms[i]));
  }
}

/// For a Gram matrix G of some of n columns that is singular to within its relative `error`: the smallest singular
/// value if the pivots continue their geometric decay over all n columns, or 0 if they fall to rounding level across a
/// gap.
template <FloatingScalar T>
double extrapolate_pivot_decay(const MatrixX<T>& G, const VectorX<RealOf<T>>& norms, double error, Index n) {
  constexpr Index min_decaying_count = 8;
  // The rounding errors of nearly parallel columns are correlated, and their norm can be far above the typical `error`.
  double shift = 4 * error;
  MatrixX<T> R;
  for (;; shift *= 16) {
    if (shift > 1024 * error) return 0;
    R = G;
    for (Index j = 0; j < R.cols(); ++j) R(j, j) *= static_cast<RealOf<T>>(1 + shift);
    if (factor_cholesky(view(R))) break;
  }
  const double min_resolved_pivot = 8 * std::sqrt(shift);
  Index resolved_count = 0;
  Index decaying_count = 0;
  for (Index j = 0; j < G.cols(); ++j) {
    const double pivot = std::real(R(j, j)) / norms[j];
    resolved_count += pivot > min_resolved_pivot ? 1 : 0;
    decaying_count += pivot > min_resolved_pivot && pivot < std::cbrt(std::sqrt(shift)) ? 1 : 0;
  }
  if (decaying_count < min_decaying_count) return 0;
  return std::max(std::pow(std::sqrt(shift), static_cast<double>(n) / static_cast<double>(resolved_count)), 1e-300);
}

/// Estimates the smallest singular value of A with unit columns from a row sample of the first `cols` columns. Returns
/// 0 if they are dependent, with a gap in the spectrum. Its decay over the second half of those columns is extrapolated
/// to the remaining ones. Ridge rows are not sampled, and give a lower bound.
template <FloatingScalar T>
double estimate_sampled_sigma_min(const Operator<T>& stacked, Index total_rows, Index cols) {
  const Ridge<T>* ridge_operator = stacked.as_ridge();
  const Operator<T>& A = ridge_operator != nullptr ? ridge_operator->data() : stacked;
  const VectorX<RealOf<T>> damping = ridge_operator != nullptr ? ridge_operator->damping() : VectorX<RealOf<T>>();
  total_rows = std::max<Index>(total_rows - damping.size(), 1);
  const Index rows = choose_estimate_sample_size(total_rows, cols);
  const RowSampleReader<T> sample_reader(A, total_rows, rows);
  const Buffer<T> buffer(sample_reader.rows() * cols);
  const View<T> sample{buffer.data(), sample_reader.rows(), cols, cols, 1};
  parallel_ranges(sample.rows, compute_grain_size(cols, 16),
                  [&](Index i, Index count) { sample_reader(i, 0, sample.middle_rows(i, count)); });
  clip_row_norms(sample);
  MatrixX<T> G = compute_dense_gram<T>([&](Index i, Index j, View<T> out) { copy_block<T>(sample, {i}, {j}, out); },
                                       sample.rows, cols, Precision::Full);
  sum_across(A.shape().team, G.data(), G.size());
  double lower_bound = damping.size() > 0 ? 1 : 0;
  for (Index j = 0; j < cols && damping.size() > 0; ++j) {
    const double sampled_fraction = static_cast<double>(std::min(rows, total_rows)) / static_cast<double>(total_rows);
    const auto ridge = static_cast<RealOf<T>>(sampled_fraction * damping[j] * damping[j]);
    G(j, j) += ridge;
    lower_bound = std::min<double>(lower_bound, ridge > 0 ? std::sqrt(ridge / std::real(G(j, j))) : 0);
  }
  for (Index j = 0; j < cols; ++j) {
    if (G(j, j) == T{0}) G(j, j) = 1;  // more likely a rare indicator than a zero column
  }
  const VectorX<RealOf<T>> norms = extract_column_norms(G, cols);
  const double gram_error = estimate_gram_error<T>(cols, Precision::Full);
  if (const MatrixX<T> original = G; !factor_cholesky(view(G), static_cast<RealOf<T>>(gram_error)))
    return std::max(lower_bound, extrapolate_pivot_decay(original, norms, gram_error, A.cols()));
  // Few rows shrink the smallest singular value (Marchenko–Pastur): fully for a flat spectrum, less for a steep one.
  const auto compute_shrinkage = [](Index k, Index row_count) {
    return std::sqrt(1 - std::sqrt(static_cast<double>(k) / static_cast<double>(std::max(row_count, k + 1))));
  };
  const auto estimate_sigma_min = [&](MatrixX<T> R) {
    const Index k = R.cols();
    return estimate_factor_sigma_min(TriangularPreconditioner<T>(std::move(R), copy_to_vector(norms.data(), k))) /
           compute_shrinkage(k, std::min(rows, total_rows));
  };
  const double full_shrinkage = compute_shrinkage(A.cols(), total_rows);
  if (cols == A.cols()) return std::max(lower_bound, full_shrinkage * estimate_sigma_min(std::move(G)));
  const double half_sigma_min = estimate_sigma_min(copy_to_matrix<T>(view(G).block(0, 0, cols / 2, cols / 2)));
  const double sigma_min = estimate_sigma_min(std::move(G));
  const double remaining_half_count = 2 * static_cast<double>(A.cols() - cols) / static_cast<double>(cols);
  return std::max(lower_bound, full_shrinkage * sigma_min *
                                   std::pow(std::min(sigma_min / half_sigma_min, 1.0), remaining_half_count));
}

}  // namespace sketchls::detail
