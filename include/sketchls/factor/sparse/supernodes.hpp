#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include <sketchls/factor/sparse/elimination_tree.hpp>
#include <sketchls/factor/sparse/gram_pattern.hpp>
#include <sketchls/kernels/sparse_front.hpp>

namespace sketchls::detail {

/// The time to zero and accumulate one entry of a front, in flops of a large front.
inline constexpr double front_entry_work = 20;

/// Consecutive columns of the factor that share their rows, and so are eliminated as one dense front.
struct Supernode {
  Index value_offset = 0;  ///< Offset of its entries in the factor.
  Index index_offset = 0;  ///< Offset of its rows in `Supernodes::row` and `relative_index`.
  double work = 0;         ///< The cost of its subtree, in flops of a large front.
  int first_column = 0;    ///< Its first column in the factor.
  int width = 0;           ///< Column count; 0 for the root and for a bundle, which only sums its children's updates.
  int update_size = 0;     ///< The number of rows below its own columns.
  int parent = -1;
  int first_descendant = 0;  ///< The first supernode of its subtree.
  bool is_small = false;     ///< Its subtree is factored during the assembly of its parent.

  [[nodiscard]] Index size() const { return Index{width} + update_size; }
  [[nodiscard]] Index end() const { return Index{first_column} + width; }
  [[nodiscard]] Index entry_count() const { return count_trapezoid_entries(size() + probe_row_count, width); }
  [[nodiscard]] Index update_entry_count() const {
    return count_trapezoid_entries(update_size + probe_row_count, update_size);
  }

  /// The flops of its front, plus the time of moving its entries, expressed in flops.
  [[nodiscard]] double get_front_work() const {
    constexpr double work_per_front = 3000;
    return count_elimination_flops(width, update_size) + work_per_front +
           front_entry_work * static_cast<double>(size() * size()) / 2;
  }
};

/// The supernodes of a factor in postorder, under a single root with no columns.
class Supernodes {
 public:
  Array<Supernode> nodes;
  Array<int> order;           ///< The column of A at each position in the factor.
  Array<int> row;             ///< The rows below each supernode, in ascending order.
  Array<int> relative_index;  ///< The position of each of those rows in the parent's front.
  Index factor_entry_count = 0;

  /// A dense factor of order n.
  explicit Supernodes(int n) : nodes{{.width = n, .parent = 1}, {}}, order(n) {
    std::ranges::iota(order, 0);
    compute_layout();
  }

  Supernodes(const Graph& graph, const ColumnGroups& groups, const EliminationTree& tree) {
    Array<int> owner = amalgamate_nodes(graph, tree);
    small_subtree_work_ =
        std::clamp((tree.flops + 1000.0 * graph.size()) / 128, max_small_subtree_work / 64, max_small_subtree_work);
    compute_layout();
    const Array<int> new_index = create_bundles();
    for (int& s : owner) s = new_index[s];
    compute_layout();
    compute_row_indices(graph, groups, tree, owner);
  }

  [[nodiscard]] int root() const { return static_cast<int>(nodes.size()) - 1; }
  [[nodiscard]] const int* get_row_indices(int s) const { return row.data() + nodes[s].index_offset; }

  /// The first column in the subtree of s.
  [[nodiscard]] Index get_subtree_start(int s) const { return nodes[nodes[s].first_descendant].first_column; }

  /// The number of entries of the factor in the subtree of s.
  [[nodiscard]] Index count_subtree_entries(int s) const {
    return nodes[s].value_offset + nodes[s].entry_count() - nodes[nodes[s].first_descendant].value_offset;
  }

 private:
  static constexpr double max_small_subtree_work = 4e6;
  static constexpr int max_small_subtree_height = 24;

  double small_subtree_work_ = 0;

  /// Merges a child into its parent if the explicit zeros that this stores cost less than assembling its update matrix.
  /// Returns the supernode of each node of `tree`.
  Array<int> amalgamate_nodes(const Graph& graph, const EliminationTree& tree) {
    const int n = graph.size();
    Array<int> width(n);
    for (int k = 0; k < n; ++k) width[k] = graph.weight[tree.graph_node[k]];
    Array<int> owner(n, 0);
    const CompressedLists children = group_by_key(tree.parent, n);
    int count = n;
    for (int k = 0; k < n; ++k) {
      const auto merge_if_cheaper = [&](int child) {
        const double front_size = width[k] + tree.update_size[k];
        const double child_update_size = tree.update_size[child];
        const double zero_count = width[child] * (front_size - child_update_size);
        // Both costs are in nanoseconds.
        if (zero_count * (8 + front_size / 16) > 120 + 0.4 * child_update_size * child_update_size) return;
        width[k] += width[child];
        owner[child] = -1;
        --count;
      };
      if (children.length(k) == 0) continue;
      const int largest_child =
          *std::ranges::max_element(children[k], {}, [&](int child) { return tree.update_size[child]; });
      merge_if_cheaper(largest_child);
      for (const int child : children[k]) {
        if (child != largest_child) merge_if_cheaper(child);
      }
    }
    nodes.resize(count + 1);
    for (int k = n - 1; k >= 0; --k) {
      const int parent_owner = tree.parent[k] >= 0 ? owner[tree.parent[k]] : root();
      owner[k] = owner[k] < 0 ? parent_owner : --count;
      if (owner[k] != parent_owner)
        nodes[owner[k]] = {.width = width[k], .update_size = tree.update_size[k], .parent = parent_owner};
    }
    return owner;
  }

  /// Accumulates the work of each subtree, and assigns offsets in the current order of `nodes`.
  void compute_layout() {
    Array<int> height(nodes.size(), 0);
    for (int s = 0; s <= root(); ++s) {
      nodes[s].work = 0;
      nodes[s].first_descendant = s;
    }
    factor_entry_count = 0;
    Index index_offset = 0;
    for (int s = 0, first = 0; s <= root(); ++s) {
      Supernode& node = nodes[s];
      node.work += node.get_front_work();
      node.is_small = node.width > 0 && node.work <= small_subtree_work_ && height[s] < max_small_subtree_height;
      node.first_column = std::exchange(first, first + node.width);
      node.value_offset = std::exchange(factor_entry_count, factor_entry_count + node.entry_count());
      node.index_offset = std::exchange(index_offset, index_offset + node.update_size);
      if (node.parent < 0) continue;
      nodes[node.parent].work += node.work;
      nodes[node.parent].first_descendant = std::min(nodes[node.parent].first_descendant, node.first_descendant);
      height[node.parent] = std::max(height[node.parent], node.is_small ? height[s] + 1 : max_small_subtree_height);
    }
  }

  /// Groups the small children of one parent into bundles, which are factored in parallel, if the bundles' update
  /// matrices are small relative to the children's entries in the factor. Returns the new index of each supernode.
  Array<int> create_bundles() {
    Array<Index> small_entry_count(nodes.size(), 0);  // of the small subtrees below each supernode
    Array<double> work(nodes.size(), 0);
    for (int s = 0; s < root(); ++s) {
      if (!nodes[s].is_small) continue;
      small_entry_count[nodes[s].parent] += small_entry_count[s] + nodes[s].entry_count();
      work[nodes[s].parent] += nodes[s].work;
    }
    const double bundle_work = std::max(small_subtree_work_, nodes.back().work / 128);
    Array<Supernode> new_nodes;
    new_nodes.reserve(nodes.size());
    Array<int> new_index(nodes.size());
    Array<int> bundle(nodes.size(), -1);  // the open bundle of each parent; `new_nodes` is in reverse order
    Array<Index> bundle_entry_count(nodes.size(), 0);
    for (int s = root(); s >= 0; --s) {
      Supernode node = nodes[s];
      if (const int p = node.parent; p >= 0) {
        const Index min_entry_count = nodes[p].size() * nodes[p].size() / 2;
        const double min_work = 10 * front_entry_work * static_cast<double>(min_entry_count);
        node.parent = new_index[p];
        if (node.is_small && !nodes[p].is_small && small_entry_count[p] >= min_entry_count && work[p] >= min_work) {
          if (bundle[p] < 0 || (new_nodes[bundle[p]].work >= std::max(bundle_work, min_work) &&
                                bundle_entry_count[p] >= min_entry_count)) {
            bundle[p] = static_cast<int>(new_nodes.size());
            bundle_entry_count[p] = 0;
            new_nodes.push_back({.update_size = static_cast<int>(nodes[p].size()), .parent = new_index[p]});
          }
          new_nodes[bundle[p]].work += node.work;
          bundle_entry_count[p] += small_entry_count[s] + node.entry_count();
          node.parent = bundle[p];
        }
      }
      new_index[s] = static_cast<int>(new_nodes.size());
      new_nodes.push_back(node);
    }
    const int last = static_cast<int>(new_nodes.size()) - 1;
    Array<int> parent(new_nodes.size(), -1);
    for (int k = 1; k <= last; ++k) parent[last - k] = last - new_nodes[k].parent;
    const Array<int> postorder = compute_postorder_positions(parent);
    nodes.resize(new_nodes.size());
    for (int k = 0; k <= last; ++k) {
      nodes[postorder[k]] = new_nodes[last - k];
      nodes[postorder[k]].parent = k < last ? postorder[parent[k]] : -1;
    }
    for (int& s : new_index) s = postorder[last - s];
    return new_index;
  }

  /// Row i of the factor has entries in the supernodes on the paths from its entries in the Gram matrix up to its own
  /// supernode. Processing the rows in order leaves every list sorted.
  void compute_row_indices(const Graph& graph, const ColumnGroups& groups, const EliminationTree& tree,
                           const Array<int>& owner) {
    struct Cursor {
      Index next;
      int parent;       // skipping bundles
      int last_column;  // the first column of the last row that visited it
      int size;
    };
    Array<Cursor> cursors(nodes.size());
    row.resize(nodes.back().index_offset);
    relative_index.resize(row.size());
    for (int s = 0; s < root(); ++s) {
      const int p = nodes[s].parent;
      cursors[s] = {nodes[s].index_offset, nodes[p].width == 0 && p != root() ? nodes[p].parent : p, -1,
                    nodes[s].width};
    }
    Array<int> graph_node_owner(graph.size());
    for (int k = 0; k < graph.size(); ++k) graph_node_owner[tree.graph_node[k]] = owner[k];
    Array<int> node_start(graph.size());
    int column = 0;
    for (const CompressedLists tree_nodes = group_by_key(owner, root()); const int k : tree_nodes.items) {
      const int node = tree.graph_node[k];
      const int supernode = owner[k];
      const int weight = graph.weight[node];
      cursors[supernode].last_column = node_start[node] = column;
      cursors[supernode].size = column - nodes[supernode].first_column + weight;
      for (const int neighbour : graph.neighbours[node]) {
        for (int s = graph_node_owner[neighbour]; s < supernode && cursors[s].last_column != column;
             s = cursors[s].parent) {
          Cursor& cursor = cursors[s];
          const Cursor& parent_node = cursors[cursor.parent];
          const int parent_position = parent_node.size - (parent_node.last_column == column ? weight : 0);
          for (int i = 0; i < weight; ++i, ++cursor.next) {
            row[cursor.next] = column + i;
            relative_index[cursor.next] = parent_position + i;
          }
          cursor.last_column = column;
          cursor.size += weight;
        }
      }
      column += weight;
    }
    for (const Supernode& node : nodes) {
      if (node.width > 0 || node.update_size == 0) continue;
      const Supernode& parent_node = nodes[node.parent];
      std::iota(row.begin() + node.index_offset, row.begin() + node.index_offset + parent_node.width,
                parent_node.first_column);
      std::copy_n(row.begin() + parent_node.index_offset, parent_node.update_size,
                  row.begin() + node.index_offset + parent_node.width);
      std::iota(relative_index.begin() + node.index_offset,
                relative_index.begin() + node.index_offset + node.update_size, 0);
    }
    order.resize(column);
    for (int j = 0; j < column; ++j) order[node_start[groups.group_index[j]]++] = j;
  }
};

}  // namespace sketchls::detail
