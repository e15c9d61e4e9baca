#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include <sketchls/factor/sparse/gram_pattern.hpp>
#include <sketchls/factor/sparse/ordering.hpp>
#include <sketchls/factor/sparse/supernodes.hpp>

namespace sketchls::detail {

/// The nonzero count above which a row would fill the factor, and is instead applied as a low-rank correction.
inline Index choose_max_sparse_row_length(const SparsityPattern& A) {
  const Index max_dense_row_count = std::min<Index>(256, A.cols / 16);
  Index max_row_length = 64 + static_cast<Index>(6 * std::sqrt(static_cast<double>(A.cols)));
  for (;; max_row_length += max_row_length / 2) {
    Index count = 0;
    for (Index i = 0; i < A.rows; ++i) count += A.length(i) > max_row_length ? 1 : 0;
    if (count <= max_dense_row_count) return max_row_length;
  }
}

/// The symbolic analysis for the Cholesky factor of AᴴA. It gives the factor's size and cost before allocation, and is
/// valid for every matrix with the pattern of A.
class SparseAnalysis : public Supernodes {
 public:
  Array<int> position;    ///< The position in the factor of each column of A.
  CompressedLists rows;   ///< The rows of A, grouped by the supernode of their first column in the factor.
  Array<int> dense_rows;  ///< The rows that the factor omits.
  CompressedLists children;
  Array<int> task_roots;             ///< The roots of the subtrees that each run on one thread, in ascending order.
  Array<int> top_nodes;              ///< The supernodes outside those subtrees, in ascending order.
  Index max_update_entry_count = 0;  ///< A bound on the total size of the update matrices stored at one time.

  /// Returns null if it is stopped, if the factorisation would take more than `max_flops`, or if `accepts_estimate` is
  /// given and rejects a cheap estimate of the flops. That estimate is too high for graphs with dense nodes.
  static std::shared_ptr<const SparseAnalysis> analyse_pattern(
      const SparsityPattern& A, double max_flops, Poll should_stop,
      std::optional<FunctionRef<bool(double)>> accepts_estimate = {}) {
    const Index max_row_length = choose_max_sparse_row_length(A);
    const ColumnGroups groups = group_columns_by_pattern(A, max_row_length, A.cols, true);
    const auto n = static_cast<double>(A.cols);
    Graph graph;
    {
      const GramPattern gram(A, groups, max_row_length);
      if (gram.work() > 50 * n) {
        // From a low quantile of the degrees, detect a factor that is nearly dense or that exceeds `max_flops`.
        const Array<Index> degrees = gram.sample_degrees();
        const auto low_degree = static_cast<double>(degrees[degrees.size() / 8]);
        if (low_degree > n / 4) {
          if (count_elimination_flops(n, 0) > max_flops) return nullptr;
          return std::make_shared<SparseAnalysis>(Supernodes(static_cast<int>(A.cols)), A, max_row_length);
        }
        if (n * low_degree * low_degree / 8 > max_flops) return nullptr;
      }
      if (accepts_estimate &&
          !(*accepts_estimate)(3 * std::pow(static_cast<double>(gram.estimate_separator_size()), 3)))
        return nullptr;
      graph = gram.build_graph(should_stop);
    }
    if (should_stop()) return nullptr;
    const std::optional<EliminationTree> tree = compute_fill_reducing_tree(graph, max_flops, should_stop);
    if (!tree) return nullptr;
    return std::make_shared<SparseAnalysis>(Supernodes(graph, groups, *tree), A, max_row_length);
  }

  SparseAnalysis(Supernodes supernodes, const SparsityPattern& A, Index max_row_length)
      : Supernodes(std::move(supernodes)), position(invert_permutation(order)) {
    assign_rows(A, max_row_length);
    Array<int> parent(nodes.size());
    for (int s = 0; s <= root(); ++s) parent[s] = nodes[s].parent;
    children = group_by_key(parent, std::ssize(nodes));
    choose_tasks();
  }

  [[nodiscard]] Index cols() const { return std::ssize(order); }

  /// The cost of the factorisation, in flops of a large front.
  [[nodiscard]] double work() const { return nodes.back().work; }

 private:
  void assign_rows(const SparsityPattern& A, Index max_row_length) {
    Array<int> supernode(A.cols);
    for (int s = 0; s < root(); ++s) {
      for (Index k = nodes[s].first_column; k < nodes[s].end(); ++k) supernode[order[k]] = s;
    }
    Array<int> owner(A.rows);
    parallel_ranges(A.rows, compute_grain_size(1 + A.nonzeros() / (A.rows + 1)), [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        int first_supernode = root();
        for (const int j : A[i]) first_supernode = std::min(first_supernode, supernode[j]);
        owner[i] = first_supernode == root() || A.length(i) > max_row_length ? -1 : first_supernode;
      }
    });
    for (int i = 0; i < A.rows; ++i) {
      if (A.length(i) > max_row_length) dense_rows.push_back(i);
    }
    rows = group_by_key(owner, std::ssize(nodes));
  }

  /// The tasks depend only on the pattern, because they determine the summation order of forward substitution.
  void choose_tasks() {
    constexpr double max_task_work = 4e9;  // keeps the polls frequent
    const double work_limit = std::min(work() / std::clamp(work() / 2e7, 6.0, 32.0), max_task_work);
    const auto is_task = [&](const Supernode& node) {
      return node.parent >= 0 && !node.is_small && (node.work <= work_limit || node.width == 0);
    };
    for (int s = root(); s >= 0; --s) {
      (is_task(nodes[s]) ? task_roots : top_nodes).push_back(s);
      if (is_task(nodes[s])) s = nodes[s].first_descendant;
    }
    std::ranges::reverse(task_roots);
    std::ranges::reverse(top_nodes);
    Index pending_entry_count = 0;
    for (const int s : task_roots) pending_entry_count += nodes[s].update_entry_count();
    max_update_entry_count = pending_entry_count;
    for (const int s : top_nodes) {
      if (nodes[s].is_small) continue;
      max_update_entry_count = std::max(max_update_entry_count, pending_entry_count += nodes[s].update_entry_count());
      for (const int child : children[s])
        pending_entry_count -= nodes[child].is_small ? 0 : nodes[child].update_entry_count();
    }
  }
};

}  // namespace sketchls::detail
