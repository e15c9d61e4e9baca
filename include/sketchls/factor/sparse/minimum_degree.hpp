#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include <sketchls/factor/sparse/elimination_tree.hpp>
#include <sketchls/factor/sparse/graph.hpp>

namespace sketchls::detail {

/// Approximate minimum degree (Amestoy, Davis and Duff, 1996). An eliminated node becomes an element: the list of the
/// variables that it joined into a clique.
///
/// Eigen's `AMDOrdering` is as fast and gives about the same fill, but it always runs to the end, which takes seconds
/// at 60000 nodes if the factor fills in. This one can be cancelled, and returns once the factor is known to exceed
/// `max_flops`. That makes `lstsq` about twice as fast on a nearly square matrix with a random pattern.
class MinimumDegree {
 public:
  explicit MinimumDegree(const Graph& graph)
      : nodes_(graph.size()),
        pool_(graph.neighbours.items),
        remaining_weight_(std::accumulate(graph.weight.begin(), graph.weight.end(), 0)),
        degree_heads_(remaining_weight_ + 1, -1),
        hash_heads_(graph.size(), -1),
        next_merged_(graph.size(), -1),
        last_merged_(graph.size()) {
    std::ranges::iota(last_merged_, 0);
    for (int i = graph.size() - 1; i >= 0; --i) {
      Node& node = nodes_[i];
      node.start = graph.neighbours.start[i];
      node.length = static_cast<int>(graph.degree(i));
      node.weight = graph.weight[i];
      for (const int j : graph.neighbours[i]) node.degree += graph.weight[j];
      insert_in_degree_list(i);
    }
  }

  /// The nodes in elimination order, or nullopt if it is stopped or the factorisation would take more than `max_flops`.
  std::optional<Array<int>> compute_order(double max_flops, Poll should_stop) && {
    constexpr Index visits_per_poll = Index{1} << 22;
    constexpr double flops_per_visit = 500;  // charges the ordering itself at twice its time
    Array<int> order;
    order.reserve(nodes_.size());
    Index next_poll = visits_per_poll;
    for (double flops = 0; remaining_weight_ > 0;) {
      while (degree_heads_[min_degree_] < 0) ++min_degree_;
      const int pivot = degree_heads_[min_degree_];
      const int weight_before = remaining_weight_;
      remove_from_degree_list(pivot);
      form_element(pivot);
      compute_set_differences(pivot);
      update_variables(pivot);
      merge_indistinguishable_variables(pivot);
      finish_element(pivot);
      for (int i = pivot; i >= 0; i = next_merged_[i]) order.push_back(i);
      flops += count_elimination_flops(weight_before - remaining_weight_, nodes_[pivot].degree);
      // No remaining node has a much lower degree, and at best they form cliques of that size.
      const double min_remaining_flops = remaining_weight_ * std::pow(static_cast<double>(nodes_[pivot].degree), 2) / 3;
      if (std::max(flops + min_remaining_flops, flops_per_visit * static_cast<double>(visit_count_)) > max_flops)
        return std::nullopt;
      if (visit_count_ > next_poll) {
        next_poll = visit_count_ + visits_per_poll;
        if (should_stop()) return std::nullopt;
      }
    }
    return order;
  }

 private:
  struct Node {
    Index start = 0;  ///< Offset of its list in `pool_`: `element_count` elements, then variables.
    Index mark = 1;   ///< For an element: 0 if absorbed, else `stamp_` + its weight outside the pivot's element.
    int length = 0;
    int element_count = 0;
    int weight = 0;  ///< For a variable: negated while in the pivot's element, and 0 once eliminated or merged.
    int degree = 0;
    int next = -1;
    int previous = -1;  ///< Link in its degree list; holds its hash while it is not in that list.
  };

  std::span<int> get_list(int i) {
    return {pool_.data() + nodes_[i].start, static_cast<std::size_t>(nodes_[i].length)};
  }

  void insert_in_degree_list(int i) {
    Node& node = nodes_[i];
    node.previous = -1;
    node.next = std::exchange(degree_heads_[node.degree], i);
    if (node.next >= 0) nodes_[node.next].previous = i;
    min_degree_ = std::min(min_degree_, node.degree);
  }

  void remove_from_degree_list(int i) {
    const Node& node = nodes_[i];
    if (node.next >= 0) nodes_[node.next].previous = node.previous;
    (node.previous >= 0 ? nodes_[node.previous].next : degree_heads_[node.degree]) = node.next;
  }

  /// Variable i will be eliminated immediately after `principal`.
  void merge_variable(int principal, int i) {
    next_merged_[last_merged_[principal]] = i;
    last_merged_[principal] = last_merged_[i];
    nodes_[i].weight = 0;
  }

  /// The pivot's element is the union of its variables and of its elements, which it absorbs.
  void form_element(int pivot) {
    Node& node = nodes_[pivot];
    remaining_weight_ -= std::exchange(node.weight, 0);
    const Index start = std::ssize(pool_);
    node.degree = 0;
    const auto add_variables = [&](Index first, Index count) {
      for (Index p = first; p < first + count; ++p) {
        const int i = pool_[p];
        if (nodes_[i].weight <= 0) continue;
        node.degree += nodes_[i].weight;
        nodes_[i].weight = -nodes_[i].weight;
        remove_from_degree_list(i);
        pool_.push_back(i);
      }
    };
    for (int k = 0; k < node.element_count; ++k) {
      Node& element = nodes_[pool_[node.start + k]];
      if (std::exchange(element.mark, 0) != 0) add_variables(element.start, element.length);
    }
    add_variables(node.start + node.element_count, node.length - node.element_count);
    node.start = start;
    node.length = static_cast<int>(std::ssize(pool_) - start);
  }

  void compute_set_differences(int pivot) {
    for (const int i : get_list(pivot)) {
      const int negated_weight = nodes_[i].weight;
      for (const int e : get_list(i).first(nodes_[i].element_count)) {
        Node& element = nodes_[e];
        if (element.mark == 0) continue;
        element.mark = (element.mark >= stamp_ ? element.mark : stamp_ + element.degree) + negated_weight;
      }
    }
  }

  /// Prunes the lists of the pivot's variables, and bounds their degrees outside the pivot's element.
  void update_variables(int pivot) {
    for (const int i : get_list(pivot)) {
      Node& node = nodes_[i];
      int* const items = pool_.data() + node.start;
      Index external_degree = 0;
      std::uint32_t hash = 0;
      int retained_count = 0;
      const auto retain_item = [&](int item, Index weight) {
        external_degree += weight;
        hash += static_cast<std::uint32_t>(item);
        items[retained_count++] = item;
      };
      for (int k = 0; k < node.element_count; ++k) {
        Index& mark = nodes_[items[k]].mark;
        if (mark > stamp_) {
          retain_item(items[k], mark - stamp_);
        } else {
          mark = 0;
        }
      }
      const int element_count = retained_count;
      for (int k = node.element_count; k < node.length; ++k) {
        if (nodes_[items[k]].weight > 0) retain_item(items[k], nodes_[items[k]].weight);
      }
      visit_count_ += node.length;
      if (external_degree == 0) {  // mass elimination: the variable adds no fill
        nodes_[pivot].degree += node.weight;
        remaining_weight_ += node.weight;
        merge_variable(pivot, i);
        continue;
      }
      node.degree = static_cast<int>(std::min<Index>(node.degree, external_degree));
      items[retained_count] = items[element_count];  // in bounds: the pivot or one of its elements was pruned
      items[element_count] = pivot;
      node.length = retained_count + 1;
      node.element_count = element_count + 1;
      node.previous = static_cast<int>(hash % static_cast<std::uint32_t>(nodes_.size()));
      node.next = std::exchange(hash_heads_[node.previous], i);
    }
    stamp_ += std::ssize(degree_heads_);
  }

  /// Merges variables with equal adjacency lists into supervariables.
  void merge_indistinguishable_variables(int pivot) {
    for (const int variable : get_list(pivot)) {
      if (nodes_[variable].weight == 0) continue;
      for (int i = std::exchange(hash_heads_[nodes_[variable].previous], -1); i >= 0; i = nodes_[i].next) {
        Node& node = nodes_[i];
        if (node.next < 0) break;
        for (const int item : get_list(i)) nodes_[item].mark = stamp_;
        for (int* link = &node.next; *link >= 0;) {
          Node& other = nodes_[*link];
          if (other.length == node.length && other.element_count == node.element_count &&
              std::ranges::all_of(get_list(*link), [&](int item) { return nodes_[item].mark == stamp_; })) {
            node.weight += other.weight;
            merge_variable(i, *link);
            *link = other.next;
          } else {
            link = &other.next;
          }
        }
        ++stamp_;
      }
    }
  }

  void finish_element(int pivot) {
    Node& element = nodes_[pivot];
    int retained_count = 0;
    for (const int i : get_list(pivot)) {
      Node& node = nodes_[i];
      if (node.weight == 0) continue;
      node.weight = -node.weight;
      node.degree =
          static_cast<int>(std::min<Index>(Index{node.degree} + element.degree, remaining_weight_)) - node.weight;
      insert_in_degree_list(i);
      pool_[element.start + retained_count++] = i;
    }
    element.length = retained_count;
    pool_.resize(element.start + retained_count);
  }

  Array<Node> nodes_;
  Array<int> pool_;
  int remaining_weight_;
  Array<int> degree_heads_;
  Array<int> hash_heads_;
  Array<int> next_merged_;
  Array<int> last_merged_;
  int min_degree_ = 0;
  Index stamp_ = 2;
  Index visit_count_ = 0;
};

}  // namespace sketchls::detail
