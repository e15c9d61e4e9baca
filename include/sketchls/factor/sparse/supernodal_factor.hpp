#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/sparse/analysis.hpp>
#include <sketchls/factor/sparse/multifrontal.hpp>
#include <sketchls/factor/sparse/multifrontal_qr.hpp>
#include <sketchls/kernels/sparse_substitution.hpp>

namespace sketchls::detail {

/// How a `SupernodalFactor` is computed.
template <FloatingScalar T>
struct FactorSettings {
  PivotTolerance rule;
  bool uses_qr = false;
  double damping = 0;        ///< For QR: the rows `damping`·I are stacked on the scaled A.
  View<const T> B{};         ///< For QR: right-hand sides to transform.
  double abandon_ratio = 0;  ///< For Cholesky: the value of `min_pivot_ratio` at which it gives up.
};

/// A supernodal Cholesky factor L with some pivots dropped, and its triangular solves. These work on the subtree of any
/// supernode s: X has a row for each column of that subtree, in the factor's order, and the other unknowns are zero.
template <FloatingScalar T>
class SupernodalFactor {
 public:
  /// A column whose pivot failed the `PivotTolerance`.
  struct DroppedPivot {
    int column;
    int supernode;
  };

  SupernodalFactor(std::shared_ptr<const SparseAnalysis> analysis, const SparseSystem<T>& system,
                   const FactorSettings<T>& settings, Poll should_stop)
      : analysis_(std::move(analysis)),
        values_(analysis_->factor_entry_count),
        transformed_rhs_(make_zero_matrix<T>(system.cols(), settings.B.cols)),
        min_pivot_ratio_(settings.uses_qr ? MultifrontalQr<T>(*analysis_, system, settings.damping, settings.B,
                                                              values_.data(), view(transformed_rhs_))
                                                .run(settings.rule, should_stop)
                                          : Multifrontal<T>(*analysis_, system.rows, system.inverse_error_scale.data(),
                                                            settings.rule, values_.data())
                                                .run(settings.abandon_ratio, should_stop)),
        is_complete_(min_pivot_ratio_ > settings.abandon_ratio && !should_stop()) {
    if (!is_complete_) return;
    for (int s = 0; s < analysis_->root(); ++s) {
      const Trapezoid<const T> L = get_front(s);
      for (int j = 0; j < L.width; ++j) {
        if (*L.diagonal(j) == T{0}) dropped_pivots_.push_back({analysis_->nodes[s].first_column + j, s});
      }
    }
  }

  [[nodiscard]] const SparseAnalysis& analysis() const { return *analysis_; }
  [[nodiscard]] double min_pivot_ratio() const { return min_pivot_ratio_; }
  /// False if the factorisation was stopped or abandoned.
  [[nodiscard]] bool is_complete() const { return is_complete_; }
  /// The leading rows of QᴴB, with zeros for the dropped pivots.
  [[nodiscard]] const MatrixX<T>& get_transformed_rhs() const { return transformed_rhs_; }

  /// The dropped pivots in the subtree of s, in ascending order.
  [[nodiscard]] std::span<const DroppedPivot> get_dropped_pivots(int s) const {
    return {
        std::ranges::lower_bound(dropped_pivots_, analysis_->nodes[s].first_descendant, {}, &DroppedPivot::supernode),
        std::ranges::upper_bound(dropped_pivots_, s, {}, &DroppedPivot::supernode)};
  }

  /// X ← L⁻¹X on the retained columns. The row of a dropped column j becomes wⱼᴴX, where wⱼ is the result of
  /// `solve_backward` on eⱼ.
  void solve_forward(int s, View<T> X) const {
    for_each_packet(s, X, &SupernodalFactor::solve_forward_subtree<1>,
                    &SupernodalFactor::solve_forward_subtree<packet_width>);
  }

  /// X ← L⁻ᴴX on the retained columns, given the values that X holds for the dropped ones.
  void solve_backward(int s, View<T> X) const {
    for_each_packet(s, X, &SupernodalFactor::solve_backward_subtree<1>,
                    &SupernodalFactor::solve_backward_subtree<packet_width>);
  }

  /// Zeroes the rows of X that belong to dropped pivots.
  void zero_dropped_rows(int s, View<T> X) const {
    for (const DroppedPivot& entry : get_dropped_pivots(s)) {
      for (Index c = 0; c < X.cols; ++c) X(entry.column - analysis_->get_subtree_start(s), c) = 0;
    }
  }

 private:
  struct alignas(128) Scratch {
    Buffer<T> front;
    Buffer<int> slot;
    Multiplier<T> multiplier;
  };

  /// The tasks within a subtree, and its other supernodes.
  struct Schedule {
    std::span<const int> task_roots;
    const int* list;  ///< Null if they are consecutive from `first`.
    int first;
    Index count;

    int operator[](Index k) const { return list != nullptr ? list[k] : first + static_cast<int>(k); }
  };

  using SubtreeSolve = void (SupernodalFactor::*)(int, View<T>) const;

  /// Calls `solve_packet` on row-major copies of `packet_width` columns of X. Calls `solve_columns` on X itself if X
  /// has one column, or if X has at least 8 and the fronts are large enough for matrix products.
  void for_each_packet(int s, View<T> X, SubtreeSolve solve_columns, SubtreeSolve solve_packet) const {
    constexpr double max_thin_work_per_entry = 400;  // in flops
    const double max_thin_work = max_thin_work_per_entry * static_cast<double>(analysis_->count_subtree_entries(s));
    if (X.cols == 1 || (X.cols >= 8 && analysis_->nodes[s].work > max_thin_work)) return (this->*solve_columns)(s, X);
    const Buffer<T> buffer(X.rows * packet_width);
    const View<T> packet{buffer.data(), X.rows, packet_width, packet_width, 1};
    for (Index first = 0; first < X.cols; first += packet_width) {
      const View<T> block = X.middle_cols(first, std::min(packet_width, X.cols - first));
      for (Index i = 0; i < X.rows; ++i) {
        for (Index c = 0; c < packet_width; ++c) packet(i, c) = c < block.cols ? block(i, c) : 0;
      }
      (this->*solve_packet)(s, packet);
      for (Index i = 0; i < X.rows; ++i) {
        for (Index c = 0; c < block.cols; ++c) block(i, c) = packet(i, c);
      }
    }
  }

  /// `Width` is the number of adjacent entries in a row of X: `packet_width` for a packet, and otherwise 1.
  template <Index Width>
  void solve_forward_subtree(int s, View<T> X) const {
    const Index row_offset = analysis_->get_subtree_start(s);
    const Schedule schedule = make_schedule(s);
    std::vector<MatrixX<T>> task_updates(schedule.task_roots.size());  // to the rows of each task's ancestors
    std::vector<Scratch> scratch(schedule.task_roots.empty() ? 1 : get_available_threads());
    parallel_for(std::ssize(schedule.task_roots), [&](Index task, int thread) {
      const int root = schedule.task_roots[task];
      task_updates[task].setZero(analysis_->nodes[root].update_size, X.cols);
      int* const slot = scratch[thread].slot.reserve(analysis_->cols());
      for (int k = 0; k < analysis_->nodes[root].update_size; ++k) slot[analysis_->get_row_indices(root)[k]] = k;
      for (int t = analysis_->nodes[root].first_descendant; t <= root; ++t) {
        solve_forward_supernode<Width>(t, X, row_offset, analysis_->nodes[root].end(), view(task_updates[task]),
                                       scratch[thread]);
      }
    });
    for (Index task = 0; task < std::ssize(schedule.task_roots); ++task) {
      const int* const row = analysis_->get_row_indices(schedule.task_roots[task]);
      for (Index c = 0; c < X.cols; ++c) {
        for (Index k = 0; k < task_updates[task].rows() && row[k] < row_offset + X.rows; ++k) {
          X(row[k] - row_offset, c) += task_updates[task](k, c);
        }
      }
    }
    for (Index k = 0; k < schedule.count; ++k)
      solve_forward_supernode<Width>(schedule[k], X, row_offset, row_offset + X.rows, {}, scratch[0]);
  }

  template <Index Width>
  void solve_backward_subtree(int s, View<T> X) const {
    const Index row_offset = analysis_->get_subtree_start(s);
    const Schedule schedule = make_schedule(s);
    std::vector<Scratch> scratch(schedule.task_roots.empty() ? 1 : get_available_threads());
    for (Index k = schedule.count - 1; k >= 0; --k)
      solve_backward_supernode<Width>(schedule[k], X, row_offset, scratch[0]);
    parallel_for(std::ssize(schedule.task_roots), [&](Index task, int thread) {
      for (int t = schedule.task_roots[task]; t >= analysis_->nodes[schedule.task_roots[task]].first_descendant; --t) {
        solve_backward_supernode<Width>(t, X, row_offset, scratch[thread]);
      }
    });
  }

  [[nodiscard]] Schedule make_schedule(int s) const {
    const int first = analysis_->nodes[s].first_descendant;
    const auto restrict_to_subtree = [&](const Array<int>& supernodes) {
      return std::span<const int>(std::ranges::lower_bound(supernodes, first), std::ranges::upper_bound(supernodes, s));
    };
    const std::span<const int> top_nodes = restrict_to_subtree(analysis_->top_nodes);
    if (top_nodes.empty()) return {{}, nullptr, first, s - first + 1};
    return {restrict_to_subtree(analysis_->task_roots), top_nodes.data(), first, std::ssize(top_nodes)};
  }

  [[nodiscard]] Trapezoid<const T> get_front(int s) const {
    const Supernode& node = analysis_->nodes[s];
    return {values_.data() + node.value_offset, node.size() + probe_row_count, node.width};
  }

  /// The number of rows below supernode s whose index is less than `end`.
  [[nodiscard]] Index count_rows_before(int s, Index end) const {
    const int* const row = analysis_->get_row_indices(s);
    Index count = analysis_->nodes[s].update_size;
    while (count > 0 && row[count - 1] >= end) --count;
    return count;
  }

  /// Updates to rows at or after `end` go to their slots in `outer_updates`, or are skipped if that is empty.
  template <Index Width>
  void solve_forward_supernode(int s, View<T> X, Index row_offset, Index end, View<T> outer_updates,
                               Scratch& scratch) const {
    const Supernode& node = analysis_->nodes[s];
    if (node.width == 0) return;
    const int* const row = analysis_->get_row_indices(s);
    const Index inner_row_count = count_rows_before(s, end);
    const Index update_size = outer_updates.empty() ? inner_row_count : node.update_size;
    const Index size = node.width + update_size;
    const View<T> Y{scratch.front.reserve(size * X.cols), size, X.cols, Width, Width == 1 ? size : 1};
    for (Index c = 0; c < X.cols; c += Width) {
      T* const y = std::copy_n(X.at(node.first_column - row_offset, c), node.width * Width, Y.at(0, c));
      std::fill_n(y, update_size * Width, T{0});
    }
    Width == 1 ? substitute_forward<T>(get_front(s), Y, scratch.multiplier)
               : substitute_packet<T>(get_front(s), Y.data, size, false);
    for (Index c = 0; c < X.cols; c += Width) {
      std::copy_n(Y.at(0, c), node.width * Width, X.at(node.first_column - row_offset, c));
      T* const x = X.at(0, c);
      const T* y = Y.at(0, c) + node.width * Width;
      for (Index k = 0; k < inner_row_count; ++k, y += Width) {
        const Index i = (row[k] - row_offset) * Width;
        T sums[Width];  // cannot alias x or y, so the additions vectorise
        for (Index l = 0; l < Width; ++l) sums[l] = x[i + l] + y[l];
        for (Index l = 0; l < Width; ++l) x[i + l] = sums[l];
      }
      for (Index k = inner_row_count; k < update_size; ++k, y += Width) {
        for (Index l = 0; l < Width; ++l) outer_updates(scratch.slot[row[k]], c + l) += y[l];
      }
    }
  }

  template <Index Width>
  void solve_backward_supernode(int s, View<T> X, Index row_offset, Scratch& scratch) const {
    const Supernode& node = analysis_->nodes[s];
    if (node.width == 0) return;
    const int* const row = analysis_->get_row_indices(s);
    const Index inner_row_count = count_rows_before(s, row_offset + X.rows);
    const Index size = node.width + inner_row_count;
    const View<T> Y{scratch.front.reserve(size * X.cols), size, X.cols, Width, Width == 1 ? size : 1};
    for (Index c = 0; c < X.cols; c += Width) {
      const T* const x = X.at(0, c);
      T* y = std::copy_n(x + (node.first_column - row_offset) * Width, node.width * Width, Y.at(0, c));
      for (Index k = 0; k < inner_row_count; ++k, y += Width)
        std::memcpy(y, x + (row[k] - row_offset) * Width, Width * sizeof(T));
    }
    Width == 1 ? substitute_backward<T>(get_front(s), Y, scratch.multiplier)
               : substitute_packet<T>(get_front(s), Y.data, size, true);
    for (Index c = 0; c < X.cols; c += Width)
      std::copy_n(Y.at(0, c), node.width * Width, X.at(node.first_column - row_offset, c));
  }

  std::shared_ptr<const SparseAnalysis> analysis_;
  Buffer<T> values_;
  MatrixX<T> transformed_rhs_;
  double min_pivot_ratio_;
  bool is_complete_;
  std::vector<DroppedPivot> dropped_pivots_;
};

}  // namespace sketchls::detail
