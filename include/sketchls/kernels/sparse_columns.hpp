#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/kernels/sweep.hpp>

namespace sketchls::detail {

/// A matrix in compressed columns, split into bands of rows so that a band's segment of a vector stays in L2.
template <RealScalar T>
class ColumnBands {
 public:
  /// `columns` holds the rows of Aᵀ.
  ColumnBands(const SparseRows<T>& columns, Index rows) : At_(columns), rows_(rows) {
    constexpr Index cached_rows = Index{1} << 16;
    constexpr Index min_entries = 64;  // per column and band
    const Index max_bands = std::max<Index>(At_.nonzeros() / (min_entries * (At_.rows + 1)), 1);
    const Chunks bands(rows, std::min(max_bands, 2 * ceil_div(rows, cached_rows)), 16);
    height_ = round_up(ceil_div(rows + 1, bands.count()), 16);
    band_starts_.resize((bands.count() + 1) * At_.rows);
    parallel_ranges(At_.rows, compute_grain_size(64 * bands.count()), [&](Index first, Index count) {
      for (Index j = first; j < first + count; ++j) {
        for (Index band = 0; band <= bands.count(); ++band)
          band_starts_[band * At_.rows + j] = find_row_position(j, band * height_);
      }
    });
  }

  /// Columns whose coefficient is zero are skipped.
  [[nodiscard]] SweepTotals<T> sweep(const Sweep<T>& request) const {
    const Index n = At_.rows;
    return run_sweep<T>(
        request, rows_, n, At_.nonzeros(), height_, [&](Panel<T> next, Panel<T> previous, View<T> G, int) {
          for (Index c = 0; c < previous.Y.cols && previous.Y.rows > 0; ++c) {
            const Index* band_start = band_starts_.data() + previous.first / height_ * n;
            parallel_ranges(n, compute_grain_size(At_.nonzeros() / (n + 1) + 4), [&](Index first, Index count) {
              for (Index j = first; j < first + count; ++j) {
                G(j, c) += dot_column_segment(band_start[j], band_start[n + j], band_start[j + 1] - band_start[j],
                                              previous.Y.at(0, c), previous.first);
              }
            });
          }
          for (Index c = 0; c < next.Y.cols && next.Y.rows > 0; ++c) {
            const Index* band_start = band_starts_.data() + next.first / height_ * n;
            T* y = next.Y.at(0, c);
            for (Index j = 0; j < n; ++j) {
              const T x = request.X(j, c);
              if (x == 0) continue;
              for (Index p = band_start[j]; p < band_start[n + j]; ++p)
                y[At_.column[p] - next.first] += x * At_.value[p];
            }
          }
        });
  }

  /// Extracts rows [first, first + count) of the `width` columns `cols` by a counting sort. The columns are renumbered
  /// from 0.
  SparseRows<double> extract_rows(Indices cols, Index width, Index first, Index count,
                                  SparseScratch<double>& out) const {
    std::vector<Index> bounds(2 * width);
    Index* const start = out.start.reserve(count + 2);
    std::fill_n(start, count + 2, 0);
    for (Index j = 0; j < width; ++j) {
      Index p = bounds[2 * j] = find_row_position(cols[j], first);
      for (const Index end = At_.start[cols[j] + 1]; p < end && At_.column[p] < first + count; ++p) {
        ++start[At_.column[p] - first + 2];
      }
      bounds[2 * j + 1] = p;
    }
    std::partial_sum(start, start + count + 2, start);
    int* const column = out.column.reserve(start[count + 1]);
    double* const value = out.value.reserve(start[count + 1]);
    for (Index j = 0; j < width; ++j) {
      for (Index p = bounds[2 * j]; p < bounds[2 * j + 1]; ++p) {
        const Index position = start[At_.column[p] - first + 1]++;
        column[position] = static_cast<int>(j);
        value[position] = At_.value[p];
      }
    }
    return {count, start, column, value};
  }

 private:
  /// The position of the first entry of column j whose row index is at least `row`. Exponential search from the
  /// position that uniformly distributed entries would give.
  [[nodiscard]] Index find_row_position(Index j, Index row) const {
    const Index begin = At_.start[j];
    const Index end = At_.start[j + 1];
    if (row >= rows_) return end;
    Index low = begin + (end - begin) * row / rows_;
    Index high = low;
    for (Index step = 16; low > begin && At_.column[low - 1] >= row; step *= 2) low = std::max(begin, low - step);
    for (Index step = 16; high < end && At_.column[high] < row; step *= 2) high = std::min(end, high + step);
    return std::lower_bound(At_.column + low, At_.column + high, row) - At_.column;
  }

  /// The dot product of entries [p, end) with y. `prefetch_distance` is the offset to the next column's segment of the
  /// band, which the hardware prefetcher cannot predict.
  [[nodiscard]] T dot_column_segment(Index p, Index end, Index prefetch_distance, const T* y, Index first_row) const {
    constexpr Index accumulator_count = 8;
    const auto term = [&](Index q) { return double{At_.value[q]} * y[At_.column[q] - first_row]; };
    double sum[accumulator_count] = {};
    for (; p + accumulator_count <= end; p += accumulator_count) {
      prefetch(At_.value, p + prefetch_distance);
      prefetch(At_.column, p + prefetch_distance);
      SKETCHLS_UNROLL
      for (Index w = 0; w < accumulator_count; ++w) sum[w] += term(p + w);
    }
    for (; p < end; ++p) sum[0] += term(p);
    return static_cast<T>(std::accumulate(sum, sum + accumulator_count, 0.0));
  }

  SparseRows<T> At_;
  Index rows_;
  Index height_;
  std::vector<Index> band_starts_;  ///< The start position of each column in each band, then its end position.
};

}  // namespace sketchls::detail
