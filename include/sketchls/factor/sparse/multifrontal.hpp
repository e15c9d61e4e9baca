#pragma once

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/sparse/front_schedule.hpp>
#include <sketchls/kernels/sparse_front.hpp>

namespace sketchls::detail {

/// The numerical Cholesky factorisation of the Gram matrix of A·diag(scale) (Duff and Reid, 1983). That matrix is never
/// formed: each row of A adds its outer product to the front of its first column. A front assembles its rows and then
/// its children in a fixed order, so the result is bitwise independent of the thread count.
template <FloatingScalar T>
class Multifrontal {
 public:
  Multifrontal(const SparseAnalysis& analysis, const SparseRows<T>& A, const double* scale, PivotTolerance rule,
               T* factor)
      : analysis_(analysis), A_(A), scale_(scale), factor_(factor), pending_updates_(analysis.nodes.size()) {
    for (int thread = 0; thread < get_available_threads(); ++thread) workers_.emplace_back(rule);
  }

  /// Returns the minimum of pivot/‖v‖² over the retained pivots. The factor is incomplete if it is stopped, or if that
  /// minimum is at most `abandon_ratio`.
  double run(double abandon_ratio, Poll should_stop) {
    std::atomic<bool> is_abandoned = false;
    const auto factor_and_store_update = [&](int s, int thread, Poll poll) {
      if (is_abandoned) return;
      factor_front(s, pending_updates_[s].reserve(analysis_.nodes[s].update_entry_count()), workers_[thread], 0, poll);
      if (workers_[thread].eliminator.min_pivot_ratio() <= abandon_ratio) is_abandoned = true;
    };
    schedule_fronts(analysis_, 1, factor_and_store_update, should_stop);
    double min_ratio = std::numeric_limits<double>::infinity();
    for (const Worker& worker : workers_) min_ratio = std::min(min_ratio, worker.eliminator.min_pivot_ratio());
    return min_ratio;
  }

 private:
  struct Entry {
    T value;
    int front_index;
    int remaining_count;  ///< The number of entries from this one to the end of its row.
  };

  struct alignas(128) Worker {
    explicit Worker(PivotTolerance rule) : eliminator(rule) {}

    FrontEliminator<T> eliminator;
    Buffer<int> front_index;  ///< The index in the current front of each column of the factor.
    Buffer<Entry> row;
    std::vector<Buffer<T>> updates;  ///< One update matrix for each recursion depth of small children.
  };

  struct Front {
    Trapezoid<T> pivots;
    Trapezoid<T> update;

    [[nodiscard]] T* diagonal(Index j) const {
      return j < pivots.width ? pivots.diagonal(j) : update.diagonal(j - pivots.width);
    }
  };

  /// Runs `body(first, end)` over the columns of a front, in parallel if `count` is large.
  template <std::invocable<Index, Index> Body>
  static void for_each_column_range(Index count, const Body& body) {
    constexpr Index grain = 64;
    if (count <= 4 * grain) return body(0, count);
    parallel_ranges(count, grain, [&](Index first, Index size) { body(first, first + size); });
  }

  static void zero_trapezoid(Trapezoid<T> trapezoid) {
    constexpr Index grain = Index{1} << 18;
    if (trapezoid.size() <= grain) return static_cast<void>(std::fill_n(trapezoid.data, trapezoid.size(), T{0}));
    parallel_ranges(trapezoid.size(), grain,
                    [&](Index first, Index size) { std::fill_n(trapezoid.data + first, size, T{0}); });
  }

  void factor_front(int s, T* update, Worker& worker, std::size_t depth, Poll should_stop) {
    const Supernode& node = analysis_.nodes[s];
    const Front front{{factor_ + node.value_offset, node.size() + probe_row_count, node.width},
                      {update, node.update_size + probe_row_count, node.update_size}};
    zero_trapezoid(front.pivots);
    zero_trapezoid(front.update);
    for (Index j = 0; j < node.width; ++j)
      fill_probes(node.first_column + j, front.pivots.diagonal(j) + (node.size() - j));
    if (analysis_.rows.length(s) > 0) add_rows(s, front, worker, should_stop);
    for (const int child : analysis_.children[s]) {
      if (analysis_.nodes[child].is_small) {
        if (worker.updates.size() == depth) worker.updates.emplace_back();
        T* const buffer = worker.updates[depth].reserve(analysis_.nodes[child].update_entry_count());
        factor_front(child, buffer, worker, depth + 1, should_stop);
        add_update(child, buffer, front);
      } else {
        add_update(child, pending_updates_[child].data(), front);
        pending_updates_[child] = Buffer<T>();
      }
    }
    worker.eliminator.eliminate(front.pivots, front.update, should_stop);
  }

  void add_update(int child, T* values, const Front& front) const {
    const Supernode& node = analysis_.nodes[child];
    const Trapezoid<T> update{values, node.update_size + probe_row_count, node.update_size};
    const int* const relative_index = analysis_.relative_index.data() + node.index_offset;
    const Index size = front.pivots.height - probe_row_count;
    for_each_column_range(update.width, [&](Index first, Index end) {
      for (Index j = first; j < end; ++j) {
        const T* __restrict const source = update.diagonal(j) - j;
        T* __restrict const destination = front.diagonal(relative_index[j]);
        const Index offset = relative_index[j];
        for (Index i = j; i < update.width; ++i) destination[relative_index[i] - offset] += source[i];
        for (Index k = 0; k < probe_row_count; ++k) destination[size - offset + k] += source[update.width + k];
      }
    });
  }

  /// Writes row i of A, scaled, to `out` in ascending order of `front_index`.
  void load_row(Index i, const int* front_index, Entry* out) const {
    constexpr int max_short_row_length = 32;
    const auto length = static_cast<int>(A_.start[i + 1] - A_.start[i]);
    const int* const column = A_.column + A_.start[i];
    const T* const value = A_.value + A_.start[i];
    if (length <= max_short_row_length) {  // a rank sort has no branches to mispredict
      int front_indices[max_short_row_length];
      for (int k = 0; k < length; ++k) front_indices[k] = front_index[analysis_.position[column[k]]];
      for (int k = length; k % 4 != 0; ++k) front_indices[k] = std::numeric_limits<int>::max();
      for (int k = 0; k < length; ++k) {
        int rank = 0;
        for (int l = 0; l < (length + 3) / 4 * 4; ++l) rank += front_indices[l] < front_indices[k] ? 1 : 0;
        out[rank] = {value[k] * scale_[column[k]], front_indices[k], 0};
      }
      return;
    }
    for (int k = 0; k < length; ++k)
      out[k] = {value[k] * scale_[column[k]], front_index[analysis_.position[column[k]]], 0};
    const auto is_before = [](const Entry& a, const Entry& b) { return a.front_index < b.front_index; };
    if (!std::is_sorted(out, out + length, is_before)) std::sort(out, out + length, is_before);
  }

  /// Adds the column of a row's outer product that starts at `entry`.
  static void add_products(const Entry* entry, Index count, T* diagonal) {
    const T value = entry->value;
    const Index offset = entry->front_index;
    for (Index k = 0; k < count; ++k)
      diagonal[entry[k].front_index - offset] += multiply_scalars(conjugate(entry[k].value), value);
  }

  void add_rows(int s, const Front& front, Worker& worker, Poll should_stop) const {
    constexpr Index max_cached_front_size = 512;
    const Supernode& node = analysis_.nodes[s];
    int* const front_index = worker.front_index.reserve(analysis_.cols());
    std::iota(front_index + node.first_column, front_index + node.end(), 0);
    for (int k = 0; k < node.update_size; ++k) front_index[analysis_.get_row_indices(s)[k]] = node.width + k;
    if (node.size() > max_cached_front_size)
      return add_rows_by_columns(analysis_.rows[s], front, front_index, should_stop);
    Entry* const row = worker.row.reserve(max_cached_front_size);
    const Array<int>& row_indices = analysis_.rows.items;
    for (Index r = analysis_.rows.start[s]; r < analysis_.rows.start[s + 1]; ++r) {
      constexpr Index prefetch_distance = 8;
      if (r + 2 * prefetch_distance < std::ssize(row_indices)) {
        prefetch(A_.start, row_indices[r + 2 * prefetch_distance]);
        prefetch(A_.column, A_.start[row_indices[r + prefetch_distance]]);
        prefetch(A_.value, A_.start[row_indices[r + prefetch_distance]]);
        prefetch(A_.value, A_.start[row_indices[r + prefetch_distance] + 1] - 1);
      }
      const int i = row_indices[r];
      load_row(i, front_index, row);
      const Index length = A_.start[i + 1] - A_.start[i];
      for (Index k = 0; k < length; ++k) add_products(row + k, length - k, front.diagonal(row[k].front_index));
    }
  }

  /// `add_rows` for a front that exceeds the cache: each batch of rows is indexed by column, and the columns are
  /// partitioned among threads. The sums are the same.
  void add_rows_by_columns(std::span<const int> rows, const Front& front, const int* front_index,
                           Poll should_stop) const {
    constexpr Index batch_entries = Index{1} << 20;
    const Index size = front.pivots.height - probe_row_count;
    Buffer<Entry> entries;
    Array<int> key;
    for (auto row = rows.begin(); row != rows.end();) {
      const auto first_row = row;
      Array<Index> start{0};
      for (; row != rows.end() && start.back() < batch_entries; ++row) {
        start.push_back(start.back() + A_.start[*row + 1] - A_.start[*row]);
      }
      entries.reserve(start.back());
      key.resize(start.back());
      parallel_ranges(row - first_row, 1024, [&](Index first, Index count) {
        for (Index r = first; r < first + count; ++r) {
          load_row(first_row[r], front_index, entries.data() + start[r]);
          for (Index p = start[r]; p < start[r + 1]; ++p) {
            entries[p].remaining_count = static_cast<int>(start[r + 1] - p);
            key[p] = entries[p].front_index;
          }
        }
      });
      const CompressedLists by_column = group_by_key(key, size);
      for_each_column_range(size, [&](Index first, Index end) {
        for (Index j = first; j < end; ++j) {
          T* const diagonal = front.diagonal(j);
          for (const int p : by_column[j]) add_products(entries.data() + p, entries[p].remaining_count, diagonal);
        }
      });
      if (should_stop()) return;
    }
  }

  const SparseAnalysis& analysis_;
  SparseRows<T> A_;
  const double* scale_;
  T* factor_;
  std::vector<Buffer<T>> pending_updates_;
  std::vector<Worker> workers_;
};

}  // namespace sketchls::detail
