#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include <sketchls/factor/sparse/graph.hpp>

namespace sketchls::detail {

/// The flops of eliminating `pivot_count` columns that have `update_size` further rows in common.
inline double count_elimination_flops(double pivot_count, double update_size) {
  return pivot_count * (pivot_count * pivot_count / 3 + update_size * (pivot_count + update_size));
}

/// Each node's position in a postorder of a forest whose parents follow their children. Siblings keep their order.
inline Array<int> compute_postorder_positions(const Array<int>& parent) {
  const int n = static_cast<int>(parent.size());
  Array<int> subtree_size(n, 1);
  for (int k = 0; k < n; ++k) {
    if (parent[k] >= 0) subtree_size[parent[k]] += subtree_size[k];
  }
  Array<int> postorder(n);
  for (int k = n - 1, roots_end = n; k >= 0; --k) {  // a visited node's `subtree_size` is the end of its children
    int& end = parent[k] >= 0 ? subtree_size[parent[k]] : roots_end;
    postorder[k] = end - 1;
    end -= std::exchange(subtree_size[k], postorder[k]);
  }
  return postorder;
}

/// The elimination tree of a graph in a given order, and the size of each column of its Cholesky factor, in time nearly
/// linear in the edges and not in the fill (Liu, 1990; Gilbert, Ng and Peyton, 1994). Nodes are numbered in postorder.
struct EliminationTree {
  Array<int> graph_node;   ///< The graph node of each tree node.
  Array<int> parent;       ///< −1 for a root.
  Array<int> update_size;  ///< The number of rows of the factor below the node's own columns.
  double flops = 0;

  EliminationTree(const Graph& graph, const Array<int>& order) : graph_node(order.size()), parent(order.size()) {
    Array<int> position = invert_permutation(order);
    const Array<int> parent_in_order = compute_parents(graph, order, position);
    const Array<int> postorder = compute_postorder_positions(parent_in_order);
    for (int k = 0; k < graph.size(); ++k) {
      graph_node[postorder[k]] = order[k];
      position[order[k]] = postorder[k];
      parent[postorder[k]] = parent_in_order[k] >= 0 ? postorder[parent_in_order[k]] : -1;
    }
    count_rows(graph, position);
  }

 private:
  static Array<int> compute_parents(const Graph& graph, const Array<int>& order, const Array<int>& position) {
    Array<int> result(order.size(), -1);
    Array<int> ancestor(order.size(), -1);
    for (int k = 0; k < graph.size(); ++k) {
      for (const int neighbour : graph.neighbours[order[k]]) {
        for (int i = position[neighbour]; i >= 0 && i < k;) {
          const int next = std::exchange(ancestor[i], k);
          if (next < 0) result[i] = k;
          i = next;
        }
      }
    }
    return result;
  }

  /// Row i of the factor is a subtree with root i. Its weight is added at each of its leaves, and subtracted at the
  /// least common ancestors of consecutive leaves and at the parent of i, so that the sum over the subtree of k is the
  /// weight of the rows with an entry in column k.
  void count_rows(const Graph& graph, const Array<int>& position) {
    const int n = graph.size();
    Array<int> first_descendant(n);  // in postorder
    std::ranges::iota(first_descendant, 0);
    Array<int> ancestor = first_descendant;
    Array<int> previous_column(n, -1);  // for each row, the last visited column with an entry in it
    update_size.assign(n, 0);
    for (int k = 0; k < n; ++k) {
      const int weight = graph.weight[graph_node[k]];
      if (first_descendant[k] == k) update_size[k] += weight;
      for (const int neighbour : graph.neighbours[graph_node[k]]) {
        const int i = position[neighbour];
        if (i < k) continue;
        int common_ancestor = std::exchange(previous_column[i], k);
        if (common_ancestor >= first_descendant[k]) continue;
        update_size[k] += graph.weight[neighbour];
        if (common_ancestor < 0) continue;
        for (; ancestor[common_ancestor] != common_ancestor; common_ancestor = ancestor[common_ancestor])
          ancestor[common_ancestor] = ancestor[ancestor[common_ancestor]];
        update_size[common_ancestor] -= graph.weight[neighbour];
      }
      if (parent[k] < 0) continue;
      update_size[parent[k]] -= weight;
      first_descendant[parent[k]] = std::min(first_descendant[parent[k]], first_descendant[k]);
      ancestor[k] = parent[k];
    }
    for (int k = 0; k < n; ++k) {
      if (parent[k] >= 0) update_size[parent[k]] += update_size[k];
      update_size[k] -= graph.weight[graph_node[k]];
      flops += count_elimination_flops(graph.weight[graph_node[k]], update_size[k]);
    }
  }
};

}  // namespace sketchls::detail
