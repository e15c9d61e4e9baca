#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <sketchls/core/parallel.hpp>
#include <sketchls/factor/sparse/graph.hpp>

namespace sketchls::detail {

/// Nested dissection of a mesh. A level set of the distance from a landmark node separates the nearer nodes from the
/// farther, in the whole graph and so in every subgraph. Distances from a few landmarks therefore serve as coordinates
/// at all levels of the recursion, which needs only histograms and no further edge traversal.
class NestedDissection {
 public:
  explicit NestedDissection(const Graph& graph) : graph_(graph), distance_(graph.size(), -1), queue_(graph.size()) {}

  /// The nodes in elimination order, or nullopt if it is stopped or the graph's diameter is too small for small level
  /// sets.
  std::optional<Array<int>> compute_order(Poll should_stop) && {
    points_.reserve(graph_.size());
    std::vector<Part> parts;
    for (int node = 0; node < graph_.size(); ++node) {
      if (distance_[node] >= 0) continue;
      const Index first = std::ssize(points_);
      if (!add_component(node, should_stop)) return std::nullopt;
      if (std::ssize(points_) - first > max_leaf_size) parts.push_back({first, std::ssize(points_) - first});
    }
    constexpr int parallel_level_count = 6;
    for (int level = 0; level < parallel_level_count; ++level) {
      std::vector<Part> halves(2 * parts.size());
      parallel_for(std::ssize(parts), [&](Index k, int) {
        Array<int> histogram;
        std::ranges::copy(split_part(parts[k], histogram), halves.begin() + 2 * k);
      });
      std::erase_if(halves, [](const Part& part) { return part.size <= max_leaf_size; });
      parts = std::move(halves);
      if (should_stop()) return std::nullopt;
    }
    parallel_for(std::ssize(parts), [&](Index k, int) {
      Array<int> histogram;
      dissect_recursively(parts[k], histogram);
    });
    for (int k = 0; k < graph_.size(); ++k) queue_[k] = points_[k].node;
    return std::move(queue_);
  }

 private:
  static constexpr int landmark_count = 4;
  static constexpr Index max_leaf_size = 6;

  struct Point {
    std::array<int, landmark_count> distance;
    int node;
  };

  struct Part {
    Index first = 0;
    Index size = 0;
  };

  /// Searches the nodes whose `distance_` is negative. Returns the nodes reached, in order of distance.
  std::span<const int> run_breadth_first_search(int source) {
    int* end = queue_.data();
    *end++ = source;
    distance_[source] = 0;
    for (const int* node = queue_.data(); node != end; ++node) {
      const int next = distance_[*node] + 1;
      for (const int neighbour : graph_.neighbours[*node]) {
        if (distance_[neighbour] >= 0) continue;
        distance_[neighbour] = next;
        *end++ = neighbour;
      }
    }
    return {queue_.data(), end};
  }

  /// Each landmark is the node farthest from the previous ones. Ties go to the lowest degree, which indicates a corner.
  bool add_component(int start_node, Poll should_stop) {
    const Index first = std::ssize(points_);
    const std::span<const int> reached = run_breadth_first_search(start_node);
    const double depth = distance_[reached.back()];
    if (2 * std::ssize(reached) > graph_.size() && depth < std::cbrt(static_cast<double>(reached.size())) / 3) {
      return false;
    }
    if (std::ssize(reached) == graph_.size()) {  // the given order has better cache locality
      for (int node = 0; node < graph_.size(); ++node) points_.push_back({{distance_[node]}, node});
    } else {
      for (const int node : reached) points_.push_back({{distance_[node]}, node});
    }
    const std::span<Point> points = std::span(points_).subspan(first);
    for (int k = 0; k < landmark_count && std::ssize(points) > max_leaf_size; ++k) {
      int farthest = -1;
      int landmark = start_node;
      for (const Point& point : points) {
        const int nearest = *std::min_element(point.distance.begin(), point.distance.begin() + std::max(k, 1));
        if (nearest > farthest || (nearest == farthest && graph_.degree(point.node) < graph_.degree(landmark))) {
          farthest = nearest;
          landmark = point.node;
        }
        distance_[point.node] = -1;
      }
      run_breadth_first_search(landmark);
      for (Point& point : points) point.distance[k] = distance_[point.node];
      if (2 * std::ssize(points) > graph_.size() && should_stop()) return false;
    }
    return true;
  }

  void dissect_recursively(Part part, Array<int>& histogram) {
    if (part.size <= max_leaf_size) return;
    for (const Part half : split_part(part, histogram)) dissect_recursively(half, histogram);
  }

  /// Moves the level set that minimises |separator|/(|nearer|·|farther|) to the end of `part`, and returns the two
  /// sides. They are empty if no level set leaves at least 1/`max_imbalance` of the nodes on each side.
  std::array<Part, 2> split_part(Part part, Array<int>& histogram) {
    constexpr Index max_imbalance = 16;
    const std::span<Point> points = std::span(points_).subspan(part.first, part.size);
    std::array<int, landmark_count> low = points[0].distance;
    std::array<int, landmark_count> high = low;
    for (const Point& point : points) {
      for (int k = 0; k < landmark_count; ++k) {
        low[k] = std::min(low[k], point.distance[k]);
        high[k] = std::max(high[k], point.distance[k]);
      }
    }
    std::array<Index, landmark_count> bin_offset{};
    Index bin_count = 0;
    for (int k = 0; k < landmark_count; bin_count += high[k] - low[k] + 1, ++k) bin_offset[k] = bin_count - low[k];
    histogram.assign(bin_count, 0);
    for (const Point& point : points) {
      for (int k = 0; k < landmark_count; ++k) ++histogram[bin_offset[k] + point.distance[k]];
    }
    double min_cost = std::numeric_limits<double>::infinity();
    int axis = -1;
    int cut = 0;
    for (int k = 0; k < landmark_count; ++k) {
      Index nearer = 0;
      for (int level = low[k]; level < high[k]; nearer += histogram[bin_offset[k] + level++]) {
        const Index separator = histogram[bin_offset[k] + level];
        const Index farther = part.size - nearer - separator;
        if (max_imbalance * std::min(nearer, farther) < part.size) continue;
        const double cost = (static_cast<double>(separator) + 0.1) / static_cast<double>(nearer * farther);
        if (cost < min_cost) std::tie(min_cost, axis, cut) = std::tuple(cost, k, level);
      }
    }
    if (axis < 0) return {};
    const auto middle = std::partition(points.begin(), points.end(), [&](Point p) { return p.distance[axis] < cut; });
    const auto end = std::partition(middle, points.end(), [&](Point p) { return p.distance[axis] > cut; });
    return {Part{part.first, middle - points.begin()}, Part{part.first + (middle - points.begin()), end - middle}};
  }

  const Graph& graph_;
  Array<int> distance_;
  Array<int> queue_;
  Array<Point> points_;
};

}  // namespace sketchls::detail
