#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/factor/sparse/dissection.hpp>
#include <sketchls/factor/sparse/elimination_tree.hpp>
#include <sketchls/factor/sparse/graph.hpp>
#include <sketchls/factor/sparse/minimum_degree.hpp>

namespace sketchls::detail {

/// The subgraph that needs a fill-reducing ordering. Dense nodes, such as covariates, are ordered last. Nodes of much
/// lower degree than their neighbours, such as workers among firms or points among cameras, are ordered first, and each
/// adds a clique on its neighbours. The remaining core is often 1% of the graph.
class CoreGraph {
 public:
  CoreGraph(const Graph& full_graph, Poll should_stop) : full_graph_(full_graph), role_(full_graph.size(), Role::Core) {
    mark_dense_nodes();
    mark_low_degree_nodes();
    Array<int> core_index(full_graph.size(), -1);
    for (int node = 0; node < full_graph.size(); ++node) {
      if (role_[node] != Role::Core) continue;
      core_index[node] = static_cast<int>(nodes_.size());
      nodes_.push_back(node);
    }
    if (is_full_graph()) return;
    const auto fill_list = [&](int k, Array<int>& out, int* seen) {
      const auto add_neighbour = [&](int node) {
        if (core_index[node] >= 0 && std::exchange(seen[core_index[node]], k) != k) out.push_back(core_index[node]);
      };
      seen[k] = k;
      for (const int node : full_graph.neighbours[nodes_[k]]) {
        add_neighbour(node);
        if (role_[node] == Role::LowDegree) std::ranges::for_each(full_graph.neighbours[node], add_neighbour);
      }
    };
    core_.neighbours = build_lists(std::ssize(nodes_), std::ssize(nodes_), full_graph.arc_count() + clique_work_,
                                   should_stop, fill_list);
    for (const int node : nodes_) core_.weight.push_back(full_graph.weight[node]);
  }

  [[nodiscard]] const Graph& graph() const { return is_full_graph() ? full_graph_ : core_; }

  /// The flops of eliminating the low-degree nodes.
  [[nodiscard]] double low_degree_flops() const { return low_degree_flops_; }

  /// Extends an order of the core to the full graph.
  [[nodiscard]] Array<int> expand_order(Array<int> core_order) const {
    if (is_full_graph()) return core_order;
    Array<int> order;
    order.reserve(full_graph_.size());
    const auto append_nodes = [&](Role role) {
      for (int node = 0; node < full_graph_.size(); ++node) {
        if (role_[node] == role) order.push_back(node);
      }
    };
    append_nodes(Role::LowDegree);
    for (const int k : core_order) order.push_back(nodes_[k]);
    append_nodes(Role::Dense);
    return order;
  }

 private:
  enum class Role : std::uint8_t { LowDegree, Core, Dense };

  [[nodiscard]] bool is_full_graph() const { return std::ssize(nodes_) == full_graph_.size(); }

  /// A dense node is adjacent to at least n/16 nodes. This excludes a camera, whose many neighbours are a small
  /// fraction of the points.
  void mark_dense_nodes() {
    const double n = full_graph_.size();
    const double min_dense_degree = std::max({16.0, 3 * std::sqrt(n), n / 16});
    for (int node = 0; node < full_graph_.size(); ++node) {
      if (static_cast<double>(full_graph_.degree(node)) > min_dense_degree) role_[node] = Role::Dense;
    }
  }

  /// The marked nodes form an independent set.
  void mark_low_degree_nodes() {
    constexpr Index min_degree_ratio = 3;
    Array<int> degree(full_graph_.size());  // excluding dense neighbours
    for (int node = 0; node < full_graph_.size(); ++node) degree[node] = static_cast<int>(full_graph_.degree(node));
    for (int node = 0; node < full_graph_.size(); ++node) {
      if (role_[node] != Role::Dense) continue;
      for (const int neighbour : full_graph_.neighbours[node]) --degree[neighbour];
    }
    const Index max_degree = *std::ranges::max_element(degree);
    Index low_degree_count = 0;
    for (int node = 0; node < full_graph_.size(); ++node) {
      const Index node_degree = degree[node];
      if (role_[node] == Role::Dense || min_degree_ratio * node_degree > max_degree) continue;
      Index neighbour_degree_sum = 0;
      double update_size = 0;
      bool is_independent = true;
      for (const int neighbour : full_graph_.neighbours[node]) {
        neighbour_degree_sum += role_[neighbour] == Role::Core ? degree[neighbour] : 0;
        update_size += full_graph_.weight[neighbour];
        is_independent = is_independent && role_[neighbour] != Role::LowDegree;
      }
      if (!is_independent || (node_degree > 1 && neighbour_degree_sum < min_degree_ratio * node_degree * node_degree))
        continue;
      role_[node] = Role::LowDegree;
      clique_work_ += static_cast<double>(node_degree * full_graph_.degree(node));
      low_degree_flops_ += count_elimination_flops(full_graph_.weight[node], update_size);
      ++low_degree_count;
    }
    if (4 * low_degree_count < full_graph_.size())
      std::ranges::replace(role_, Role::LowDegree, Role::Core);  // too few to justify a second graph
  }

  const Graph& full_graph_;
  std::vector<Role> role_;
  Array<int> nodes_;
  Graph core_;
  double clique_work_ = 0;
  double low_degree_flops_ = 0;
};

/// Whether the graph is large and most of its nodes have nearly the mean degree, as in a mesh.
inline bool is_mesh_like(const Graph& graph) {
  constexpr int min_node_count = 1000;
  const double mean_degree = graph.arc_count() / std::max(graph.size(), 1);
  Index typical_degree_count = 0;
  for (int node = 0; node < graph.size(); ++node) {
    const auto degree = static_cast<double>(graph.degree(node));
    if (degree > 2 * mean_degree) return false;
    typical_degree_count += std::abs(degree - mean_degree) <= 0.2 * mean_degree ? 1 : 0;
  }
  return graph.size() >= min_node_count && 4 * typical_degree_count >= 3 * Index{graph.size()};
}

/// If the graph is a long, narrow band in its given order: that order within a few equal segments, which are factored
/// in parallel, followed by the separators between them. Otherwise empty.
inline Array<int> order_narrow_band(const Graph& graph) {
  constexpr int segment_count = 64;
  const double max_bandwidth =
      std::min(graph.arc_count() / std::max(graph.size(), 1), graph.size() / (4.0 * segment_count));
  int bandwidth = 0;
  for (int node = 0; node < graph.size() && bandwidth <= max_bandwidth; ++node) {
    for (const int neighbour : graph.neighbours[node]) bandwidth = std::max(bandwidth, neighbour - node);
  }
  if (bandwidth == 0 || bandwidth > max_bandwidth) return {};
  const int segment_size = graph.size() / segment_count;
  Array<int> order;
  order.reserve(graph.size());
  for (const bool is_separator : {false, true}) {
    for (int node = 0; node < graph.size(); ++node) {
      if ((node % segment_size < bandwidth) == is_separator) order.push_back(node);
    }
  }
  return order;
}

/// The elimination tree of a fill-reducing order, or nullopt if it is stopped or finds no order within `max_flops`.
/// Tries the more promising of nested dissection and minimum degree, and also the other if the factorisation costs far
/// more than an ordering.
inline std::optional<EliminationTree> compute_fill_reducing_tree(const Graph& graph, double max_flops,
                                                                 Poll should_stop) {
  constexpr double flops_per_node = 1e5;  // ten times what an ordering costs, in flops of a large front
  constexpr double flops_per_edge = 1e4;
  const CoreGraph core(graph, should_stop);
  if (should_stop()) return std::nullopt;
  if (Array<int> order = order_narrow_band(core.graph()); !order.empty()) {
    EliminationTree tree(graph, core.expand_order(std::move(order)));
    return tree.flops <= max_flops ? std::optional(std::move(tree)) : std::nullopt;
  }
  const bool is_mesh = is_mesh_like(core.graph());
  // Dissection also balances the tree, so the low-degree nodes around a small core are eliminated in parallel.
  const bool should_dissect_first = is_mesh || 4 * core.graph().size() < graph.size();
  const double negligible_flops =
      flops_per_node * core.graph().size() + flops_per_edge * core.graph().arc_count() + 1.5 * core.low_degree_flops();
  std::optional<EliminationTree> best;
  for (const bool should_dissect : {should_dissect_first, !should_dissect_first}) {
    std::optional<Array<int>> order = should_dissect
                                          ? NestedDissection(core.graph()).compute_order(should_stop)
                                          : MinimumDegree(core.graph()).compute_order(max_flops, should_stop);
    if (should_stop()) return std::nullopt;
    if (!order) continue;
    EliminationTree tree(graph, core.expand_order(std::move(*order)));
    const double flops = tree.flops;
    if (should_stop()) return std::nullopt;
    if (flops <= max_flops) best = std::move(tree);
    if (best && best->flops <= negligible_flops) break;
    if (is_mesh && flops > 2 * max_flops) break;  // minimum degree will not halve it
    max_flops = std::min(max_flops, flops);
  }
  return best;
}

}  // namespace sketchls::detail
