#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include <sketchls/core/parallel.hpp>
#include <sketchls/factor/sparse/bordered_factor.hpp>
#include <sketchls/factor/sparse/nested_null_space.hpp>

namespace sketchls::detail {

/// Determines which dropped pivots of a factor give null vectors. Pivot j has the vector wⱼ = (−L₁₁⁻ᴴL₂₁ᴴ, 1), which is
/// supported on the subtree of j. Each is refined and tested on the rows of that subtree. Those that fail are ambiguous
/// and are retested on the whole matrix, since later columns may complete them to null vectors.
template <FloatingScalar T>
class NullVectorSearch {
 public:
  explicit NullVectorSearch(BorderedFactor<T>& factor)
      : factor_(factor), analysis_(factor.analysis()), ambiguous_vectors_(factor.cols(), 0) {
    constexpr double min_size_ratio = 0.8;  // for merging a nested subtree into the panel of its ancestor
    for (const auto& [column, s] : factor.sparse_factor().get_dropped_pivots(analysis_.root())) {
      if (factor.system().inverse_error_scale[analysis_.order[column]] == 0) continue;
      if (panels_.empty() || panels_.back().supernode < analysis_.nodes[s].first_descendant ||
          static_cast<double>(panels_.back().first_subtree_size) <
              min_size_ratio * static_cast<double>(get_subtree_size(s))) {
        panels_.push_back({.first_subtree_size = get_subtree_size(s)});
      }
      panels_.back().supernode = s;
      panels_.back().columns.push_back(column);
    }
  }

  /// The number of entries needed to store the vectors.
  [[nodiscard]] double count_entries() const {
    double sum = 0;
    for (const Panel& panel : panels_)
      sum += static_cast<double>(get_subtree_size(panel.supernode) * std::ssize(panel.columns));
    return sum;
  }

  /// Fills `basis` and the factor's border. Returns false if more than `max_ambiguous_count` vectors are ambiguous.
  /// If it is stopped, they are incomplete.
  bool run(NestedNullSpace<T>& basis, Index max_ambiguous_count, Poll should_stop) {
    if (!compute_vectors(max_ambiguous_count, should_stop)) return false;
    for (Panel& panel : panels_) {
      const int s = panel.supernode;
      MatrixX<T> X = std::move(panel.X);
      remove_ambiguous_columns(s, X, panel.is_null);
      if (X.size() > 1 << 16 && should_stop()) return false;
      basis.add_local_vectors(analysis_.get_subtree_start(s), std::move(X), [&](MatrixX<T>& orthogonalised) {
        std::vector<char> is_null(orthogonalised.cols());
        parallel_ranges(orthogonalised.cols(), block_cols, [&](Index first, Index count) {
          refine_vectors(s, view(orthogonalised).middle_cols(first, count), is_null.data() + first);
        });
        remove_ambiguous_columns(s, orthogonalised, is_null);
      });
      if (ambiguous_vectors_.cols() > max_ambiguous_count) return false;
    }
    if (!analysis_.dense_rows.empty()) {
      const MatrixX<T> X = basis.exclude_nonorthogonal(factor_.gather_dense_rows());
      copy_block<T>(view(X), append_zero_columns(ambiguous_vectors_, X.cols()));
    }
    basis.set_global_vectors(factor_.extract_null_vectors(std::move(ambiguous_vectors_), should_stop));
    return true;
  }

 private:
  static constexpr Index block_cols = 32;

  struct Panel {
    Index first_subtree_size = 0;
    int supernode = 0;
    std::vector<int> columns{};
    MatrixX<T> X{};
    std::vector<char> is_null{};  ///< For each column of X.
  };

  [[nodiscard]] Index get_subtree_size(int s) const {
    return analysis_.nodes[s].end() - analysis_.get_subtree_start(s);
  }

  /// Sets `X` and `is_null` of each panel. Returns false as soon as it is stopped or too many vectors are ambiguous.
  bool compute_vectors(Index max_ambiguous_count, Poll should_stop) {
    std::vector<std::pair<Index, Index>> blocks;  // pending, to be run in parallel
    double pending_work = 0;
    double batch_work = 1e4;  // it grows, so that a failure is found early
    Index ambiguous_count = 0;
    const auto has_failed = [&] { return ambiguous_count > max_ambiguous_count || should_stop(); };
    const auto run_blocks = [&] {
      if (has_failed()) blocks.clear();
      parallel_for(std::ssize(blocks), [&](Index task, int) {
        const auto [k, first] = blocks[task];
        Panel& panel = panels_[k];
        const View<T> X = view(panel.X).middle_cols(first, std::min<Index>(block_cols, panel.X.cols() - first));
        set_zero(X);
        for (Index c = 0; c < X.cols; ++c)
          X(panel.columns[first + c] - analysis_.get_subtree_start(panel.supernode), c) = 1;
        factor_.sparse_factor().solve_backward(panel.supernode, X);
        refine_vectors(panel.supernode, X, panel.is_null.data() + first);
      });
      for (const auto& [k, first] : blocks)
        ambiguous_count +=
            std::ranges::count(panels_[k].is_null | std::views::drop(first) | std::views::take(block_cols), 0);
      blocks.clear();
      pending_work = 0;
      batch_work = std::min(4 * batch_work, 5e8);
    };
    for (Index k = 0; k < std::ssize(panels_) && ambiguous_count <= max_ambiguous_count; ++k) {
      Panel& panel = panels_[k];
      const auto entry_count = static_cast<double>(analysis_.count_subtree_entries(panel.supernode));
      const Index count = std::ssize(panel.columns);
      // A narrow panel on most of the columns runs alone, so that its inner loops run in parallel.
      const bool should_run_alone = count <= block_cols && 2 * get_subtree_size(panel.supernode) > factor_.cols();
      if (should_run_alone) run_blocks();
      panel.X.resize(get_subtree_size(panel.supernode), count);
      panel.is_null.resize(count);
      for (Index first = 0; first < count; first += block_cols) {
        blocks.emplace_back(k, first);
        pending_work += entry_count * static_cast<double>(std::min(block_cols, count - first));
        if (should_run_alone || (pending_work > batch_work && std::ssize(blocks) >= get_available_threads()))
          run_blocks();
      }
    }
    run_blocks();
    return !has_failed();
  }

  /// Refines X on the subtree of s until ‖Ax‖/‖x‖ reaches `target_ratio` or stagnates for each column.
  /// Sets `is_null`.
  void refine_vectors(int s, View<T> X, char* is_null) const {
    constexpr int max_steps = 6;
    const double cutoff = factor_.system().cutoff;
    const double target_ratio =
        std::min(cutoff, epsilon<T> * std::max(8.0, std::sqrt(static_cast<double>(X.rows)) / 4));
    std::vector<double> previous_ratios(X.cols, std::numeric_limits<double>::infinity());
    for (int step = 0;; ++step) {
      auto [norms, D] = factor_.multiply_subtree(s, X, step == 0);  // one step is usually enough
      bool should_continue = false;
      for (Index c = 0; c < X.cols; ++c) {
        const double ratio = norms[c] / std::sqrt(squared_norm(X.col(c)));
        is_null[c] = ratio <= cutoff ? 1 : 0;
        should_continue = should_continue || (ratio > target_ratio && ratio < previous_ratios[c] / 2);
        previous_ratios[c] = ratio;
      }
      if (!should_continue || step == max_steps) return;
      if (step > 0) D = factor_.multiply_subtree(s, X, true).G;
      factor_.sparse_factor().solve_forward(s, view(D));
      factor_.sparse_factor().zero_dropped_rows(s, view(D));
      factor_.sparse_factor().solve_backward(s, view(D));
      axpy(-1, D, X);
    }
  }

  /// Moves the columns that are not null from X to `ambiguous_vectors_`.
  void remove_ambiguous_columns(int s, MatrixX<T>& X, const std::vector<char>& is_null) {
    if (!std::ranges::contains(is_null, 0)) return;
    for (Index c = 0; c < X.cols(); ++c) {
      if (is_null[c] != 0) continue;
      copy_block<T>(view(X).col(c),
                    append_zero_columns(ambiguous_vectors_, 1).middle_rows(analysis_.get_subtree_start(s), X.rows()));
      set_zero(view(X).col(c));
    }
    X = remove_zero_columns(std::move(X));
  }

  BorderedFactor<T>& factor_;
  const SparseAnalysis& analysis_;
  std::vector<Panel> panels_;
  MatrixX<T> ambiguous_vectors_;
};

}  // namespace sketchls::detail
