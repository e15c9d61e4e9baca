#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/sparse/front_schedule.hpp>
#include <sketchls/factor/sparse/system.hpp>
#include <sketchls/kernels/processor.hpp>
#include <sketchls/kernels/sparse_front.hpp>
#include <sketchls/kernels/staircase_qr.hpp>

namespace sketchls::detail {

/// The work of merging the children of a front by QR, relative to the Cholesky factorisation of that front.
inline constexpr double qr_work_ratio = 6;

/// The cost of `MultifrontalQr`, in the unit of `SparseAnalysis::work`.
inline double estimate_qr_work(const SparseAnalysis& analysis) {
  double work = qr_work_ratio * analysis.work();
  for (int s = 0; s < analysis.root(); ++s)
    work +=
        2 * static_cast<double>(analysis.rows.length(s)) * std::pow(static_cast<double>(analysis.nodes[s].size()), 2);
  return work;
}

/// A bound on the entries of its largest front: a batch of rows, one more child and a triangle.
inline double count_qr_workspace(const SparseAnalysis& analysis) {
  return 4 * std::pow(static_cast<double>(std::ranges::max(analysis.nodes, {}, &Supernode::size).size()), 2);
}

/// The Householder QR of the scaled A, without Q (Davis, ACM TOMS 38, 2011). Rᴴ is the Cholesky factor of AᴴA and is
/// stored like it, but its errors are relative to A, so it resolves singular values near ε instead of √ε. A front
/// stacks the rows of A that start in its columns on the rows that its children leave, in a fixed order, so the result
/// is bitwise independent of the thread count.
template <FloatingScalar T>
class MultifrontalQr {
 public:
  /// The rows `damping`·I are stacked on A. The leading rows of QᴴB are written to `transformed_rhs`, which must be
  /// zero; missing rows of B count as zero.
  MultifrontalQr(const SparseAnalysis& analysis, const SparseSystem<T>& system, double damping, View<const T> B,
                 T* factor, View<T> transformed_rhs)
      : analysis_(analysis),
        A_(system.rows),
        scale_(system.inverse_error_scale.data()),
        damping_(damping),
        B_(B),
        factor_(factor),
        transformed_rhs_(transformed_rhs),
        pending_blocks_(analysis.nodes.size()) {}

  /// Returns the minimum of pivot²/‖v‖² over the retained pivots. If it is stopped, the factor is incomplete.
  double run(PivotTolerance rule, Poll should_stop) {
    PerThread<Worker> workers;
    for (int thread = 0; thread < get_available_threads(); ++thread) workers[thread].filter = {rule};
    const auto factor_and_store = [&](int s, int thread, Poll poll) {
      pending_blocks_[s] = factor_front(s, workers[thread], poll);
    };
    schedule_fronts(analysis_, qr_work_ratio, factor_and_store, should_stop);
    double min_ratio = std::numeric_limits<double>::infinity();
    for (int thread = 0; thread < get_available_threads(); ++thread)
      min_ratio = std::min(min_ratio, workers[thread].filter.min_ratio);
    return min_ratio;
  }

 private:
  /// Rows in staircase form that a front leaves to its parent, or to its own next batch of rows.
  struct RowBlock {
    Index cols = 0;
    const int* front_index = nullptr;  ///< The position of each column in the receiving front; null for the identity.
    std::vector<int> first_columns{};  ///< Of each row, in ascending order.
    Buffer<T> values{};  ///< The probe entries, then each column down to its last nonzero, then the columns of B.

    [[nodiscard]] Index get_position(Index c) const { return front_index != nullptr ? front_index[c] : c; }
  };

  struct alignas(128) Worker {
    PivotFilter filter;
    StaircaseQr<T> qr;
    Buffer<int> front_index;  ///< The index in the current front of each column of the factor.
    Buffer<T> front;
    std::vector<T> probes;         ///< `probe_row_count` entries for each column of the front.
    std::vector<T> solved_probes;  ///< The same for each pivot row: the rows of R⁻ᴴ times the random vectors.
    std::vector<Index> ends;
    std::vector<Index> destinations;  ///< The row in the front of each input row.
    std::vector<int> pivot_columns;
    std::vector<RowBlock> blocks;  ///< A stack of the blocks that the open fronts have not yet merged.
  };

  /// The input of one dense factorisation: some rows of A, and the worker's blocks from `first_block` on.
  struct Batch {
    int supernode;
    std::span<const int> rows;
    std::size_t first_block;
    Index pivot_count = 0;  ///< The leading columns that it eliminates; 0 if more rows will follow.
  };

  /// A tall front is reduced to a triangle one batch of rows at a time, which bounds its memory.
  RowBlock factor_front(int s, Worker& worker, Poll should_stop) {
    const Supernode& node = analysis_.nodes[s];
    const Index batch_rows = std::max<Index>(2 * node.size(), 256);
    Batch batch{s, analysis_.rows[s], worker.blocks.size()};
    for (; std::ssize(batch.rows) > batch_rows && !should_stop(); batch.rows = batch.rows.subspan(batch_rows))
      worker.blocks.push_back(factor_batch({s, batch.rows.first(batch_rows), batch.first_block}, worker, should_stop));
    Index row_count = std::ssize(batch.rows);
    for (const int child : analysis_.children[s]) {
      RowBlock block = analysis_.nodes[child].is_small ? factor_front(child, worker, no_cancellation)
                                                       : std::move(pending_blocks_[child]);
      if (block.cols == 0 || should_stop()) continue;
      if (row_count > batch_rows) {
        worker.blocks.push_back(factor_batch(batch, worker, should_stop));
        batch.rows = {};
        row_count = 0;
      }
      row_count += std::max<Index>(std::ssize(block.first_columns), 1);
      block.front_index = analysis_.relative_index.data() + analysis_.nodes[child].index_offset;
      worker.blocks.push_back(std::move(block));
    }
    batch.pivot_count = node.width;
    return node.size() == 0 || should_stop() ? RowBlock() : factor_batch(batch, worker, should_stop);
  }

  /// Factors the batch, pops its blocks, stores its pivot rows in the factor, and returns the other rows.
  RowBlock factor_batch(const Batch& batch, Worker& worker, Poll should_stop) {
    const View<T> F = assemble_batch(batch, worker);
    worker.blocks.resize(batch.first_block);
    worker.pivot_columns.clear();
    worker.solved_probes.clear();
    const auto accept_pivot = [&](Index j, Index row, T pivot) {
      if (j < batch.pivot_count) {
        const T* const probes = update_probes(F, j, worker);
        if (!worker.filter.accept_pivot(std::norm(pivot), probes)) return false;
        const T inverse = pivot / std::norm(pivot);
        for (Index k = 0; k < probe_row_count; ++k)
          worker.solved_probes.push_back(multiply_scalars(probes[k], inverse));
      }
      if (F(row, j) != T{0}) worker.pivot_columns.push_back(static_cast<int>(j));
      return F(row, j) != T{0};
    };
    worker.qr.factor(F, worker.ends, accept_pivot, should_stop);
    if (batch.pivot_count > 0) store_pivot_rows(analysis_.nodes[batch.supernode], F, worker);
    return extract_block(F, batch.pivot_count, worker);
  }

  /// Subtracts from the probe entries of column j the terms of the pivot rows so far, and returns those entries.
  static const T* update_probes(View<const T> F, Index j, Worker& worker) {
    T* const probes = worker.probes.data() + j * probe_row_count;
    const T* solved = worker.solved_probes.data();
    T sums[probe_row_count] = {};
    for (Index i = 0; i < std::ssize(worker.solved_probes) / probe_row_count; ++i, solved += probe_row_count) {
      SKETCHLS_UNROLL
      for (Index k = 0; k < probe_row_count; ++k) sums[k] += multiply_scalars(conjugate(F(i, j)), solved[k]);
    }
    for (Index k = 0; k < probe_row_count; ++k) probes[k] -= sums[k];
    return probes;
  }

  /// Sorts the rows of the batch by their first columns. Sets `front_index`, `destinations` and `ends`.
  void sort_rows(const Batch& batch, Worker& worker) const {
    const Supernode& node = analysis_.nodes[batch.supernode];
    int* const front_index = worker.front_index.reserve(analysis_.cols());
    std::iota(front_index + node.first_column, front_index + node.end(), 0);
    for (int k = 0; k < node.update_size; ++k)
      front_index[analysis_.get_row_indices(batch.supernode)[k]] = node.width + k;
    std::vector<Index>& keys = worker.destinations;
    keys.clear();
    for (const int i : batch.rows) {
      int first_position = std::numeric_limits<int>::max();
      for (Index p = A_.start[i]; p < A_.start[i + 1]; ++p)
        first_position = std::min(first_position, analysis_.position[A_.column[p]]);
      keys.push_back(front_index[first_position]);
    }
    for (const RowBlock& block : std::span(worker.blocks).subspan(batch.first_block)) {
      for (const int c : block.first_columns) keys.push_back(block.get_position(c));
    }
    for (Index j = 0; j < batch.pivot_count && damping_ > 0; ++j) keys.push_back(j);
    worker.ends.assign(node.size(), 0);
    for (const Index key : keys) ++worker.ends[key];
    std::exclusive_scan(worker.ends.begin(), worker.ends.end(), worker.ends.begin(), Index{0});
    for (Index& key : keys) key = worker.ends[key]++;
  }

  /// Returns [front B], and sums the probe entries.
  View<T> assemble_batch(const Batch& batch, Worker& worker) const {
    const Supernode& node = analysis_.nodes[batch.supernode];
    sort_rows(batch, worker);
    const Index size = node.size();
    const Index rows = round_up(std::max<Index>(std::ssize(worker.destinations), 1), max_simd_lanes<T>);
    const Index stride = rows % 64 == 0 ? rows + 16 : rows;  // avoids cache-set conflicts between columns
    const View<T> F{worker.front.reserve(stride * (size + B_.cols)), rows, size + B_.cols, 1, stride};
    std::fill_n(F.data, stride * F.cols, T{0});
    worker.probes.assign(size * probe_row_count, 0);
    for (Index j = 0; j < batch.pivot_count; ++j)
      fill_probes(node.first_column + j, &worker.probes[j * probe_row_count]);

    const Index* destination = worker.destinations.data();
    for (const int i : batch.rows) {
      T* const row = F.data + *destination++;
      for (Index p = A_.start[i]; p < A_.start[i + 1]; ++p)
        row[worker.front_index[analysis_.position[A_.column[p]]] * stride] = A_.value[p] * scale_[A_.column[p]];
      for (Index c = 0; c < B_.cols && i < B_.rows; ++c) row[(size + c) * stride] = B_(i, c);
    }
    for (const RowBlock& block : std::span(worker.blocks).subspan(batch.first_block)) {
      const Index row_count = std::ssize(block.first_columns);
      const T* value = block.values.data();
      for (Index c = 0; c < block.cols; ++c) {
        for (Index k = 0; k < probe_row_count; ++k)
          worker.probes[block.get_position(c) * probe_row_count + k] += *value++;
      }
      for (Index c = 0, height = 0; c < block.cols + B_.cols; ++c) {
        if (height < row_count && block.first_columns[height] == c) ++height;
        T* const column = F.at(0, c < block.cols ? block.get_position(c) : size + c - block.cols);
        for (Index i = 0; i < height; ++i) column[destination[i]] = *value++;
      }
      destination += row_count;
    }
    for (Index j = 0; j < batch.pivot_count && damping_ > 0; ++j) F(destination[j], j) = damping_;
    return F;
  }

  /// Row j of R, with a positive pivot, becomes column j of L.
  void store_pivot_rows(const Supernode& node, View<const T> F, const Worker& worker) const {
    const Trapezoid<T> L{factor_ + node.value_offset, node.size() + probe_row_count, node.width};
    std::fill_n(L.data, L.size(), T{0});
    for (Index i = 0; i < std::ssize(worker.solved_probes) / probe_row_count; ++i) {
      const Index j = worker.pivot_columns[i];
      const double inverse_magnitude = 1 / std::abs(F(i, j));
      const T phase = RealScalar<T> ? T(std::real(F(i, j)) > 0 ? 1 : -1) : F(i, j) * inverse_magnitude;
      T* const column = L.diagonal(j);
      column[0] = inverse_magnitude;
      for (Index c = j + 1; c < node.size(); ++c) column[c - j] = multiply_scalars(conjugate(F(i, c)), phase);
      for (Index c = 0; c < B_.cols; ++c)
        transformed_rhs_(node.first_column + j, c) = multiply_scalars(F(i, node.size() + c), conjugate(phase));
    }
  }

  /// The rows and columns of the factored F after its first `pivot_count` columns and their pivot rows.
  RowBlock extract_block(View<const T> F, Index pivot_count, Worker& worker) const {
    const Index first_row = std::ssize(worker.solved_probes) / probe_row_count;
    RowBlock block{.cols = F.cols - B_.cols - pivot_count};
    if (block.cols == 0) return block;
    block.first_columns.assign(worker.pivot_columns.begin() + first_row, worker.pivot_columns.end());
    Index entry_count = block.cols * probe_row_count;
    for (int& c : block.first_columns) {
      entry_count += F.cols - c;
      c -= static_cast<int>(pivot_count);
    }
    T* value = block.values.reserve(entry_count);
    for (Index c = 0; c < block.cols; ++c)
      value = std::copy_n(update_probes(F, pivot_count + c, worker), probe_row_count, value);
    for (Index c = 0, height = 0; c < block.cols + B_.cols; ++c) {
      if (height < std::ssize(block.first_columns) && block.first_columns[height] == c) ++height;
      value = std::copy_n(F.at(first_row, pivot_count + c), height, value);
    }
    return block;
  }

  const SparseAnalysis& analysis_;
  SparseRows<T> A_;
  const double* scale_;
  double damping_;
  View<const T> B_;
  T* factor_;
  View<T> transformed_rhs_;
  std::vector<RowBlock> pending_blocks_;
};

}  // namespace sketchls::detail
