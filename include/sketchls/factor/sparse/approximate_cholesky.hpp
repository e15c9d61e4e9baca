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
#include <sketchls/core/random.hpp>
#include <sketchls/factor/sparse/gain_graph.hpp>
#include <sketchls/factor/sparse/graph.hpp>

namespace sketchls::detail {

/// Randomized approximate Cholesky factorisation of a graph Laplacian (Kyng and Sachdeva, 2016; Gao, Kyng and Spielman,
/// arXiv:2303.00709). Eliminating a vertex adds a clique on its neighbours; a random tree with the same expectation
/// replaces the clique, so the graph never gains edges and stays connected. Each round eliminates an independent set of
/// low-degree vertices in parallel.
class ApproximateCholesky {
 public:
  /// `excess_diagonal` is added to the Laplacian of `edges`. `squared_norms` holds the squared scale of each vertex's
  /// column; a vertex where it is 0 is skipped. A pivot at most `null_cutoff`² times its accumulated squared norm
  /// counts as zero. A factor that was stopped must not be applied.
  ApproximateCholesky(Array<Edge> edges, Array<double> excess_diagonal, Array<double> squared_norms, double null_cutoff,
                      Seed seed, Poll should_stop)
      : excess_diagonal_(std::move(excess_diagonal)),
        squared_norms_(std::move(squared_norms)),
        null_cutoff_(null_cutoff),
        seed_(seed) {
    Array<int> new_index(squared_norms_.size(), -1);
    for (int j = 0; j < std::ssize(squared_norms_); ++j) {
      if (squared_norms_[j] == 0) continue;
      new_index[j] = static_cast<int>(vertex_column_.size());
      vertex_column_.push_back(j);
    }
    neighbour_.reserve(3 * edges.size());
    multipliers_.reserve(3 * edges.size());
    Adjacency graphs[2];
    graphs[0].rows.assign(squared_norms_.size(), {});
    rebuild_graph(graphs[0], new_index, edges, graphs[1]);
    for (int current = 1; !vertex_column_.empty(); current = 1 - current) {
      if (vertex_column_.size() > 1000 && should_stop()) break;
      const Array<int> pivots = choose_independent_set(graphs[current], new_index);
      eliminate_vertices(graphs[current], pivots, edges);
      for (int v = 0; v < std::ssize(new_index); ++v) {
        if (new_index[v] >= 0) vertex_column_[new_index[v]] = vertex_column_[v];
      }
      vertex_column_.resize(vertex_column_.size() - pivots.size());
      rebuild_graph(graphs[current], new_index, edges, graphs[1 - current]);
    }
    excess_diagonal_ = squared_norms_ = Array<double>();
    slots_ = {};
  }

  [[nodiscard]] Index entry_count() const { return std::ssize(multipliers_); }

  /// The number of zero pivots, and the minimum of pivot/(accumulated squared norm) over the others: an estimate of σ².
  [[nodiscard]] Index null_pivot_count() const { return null_pivot_count_; }
  [[nodiscard]] double min_pivot_ratio() const { return min_pivot_ratio_; }

  /// x ← L⁻¹x.
  template <FloatingScalar T>
  void solve_forward(T* x) const {
    for (Index k = 0, p = 0; k < std::ssize(steps_); ++k) {
      const T entry = x[steps_[k].vertex];
      for (const Index end = p + steps_[k].degree; p < end; ++p) x[neighbour_[p]] += multipliers_[p] * entry;
      x[steps_[k].vertex] = entry * steps_[k].reciprocal;
    }
  }

  /// x ← L⁻ᵀx.
  template <FloatingScalar T>
  void solve_backward(T* x) const {
    for (Index round = std::ssize(round_ends_) - 1; round > 0; --round) {
      parallel_for(round_ends_[round] - round_ends_[round - 1], [&](Index task, int) {
        const Index chunk = round_ends_[round - 1] + task;
        for (Index k = chunks_[chunk].step, p = chunks_[chunk].entry; k < chunks_[chunk + 1].step; ++k) {
          T sum = x[steps_[k].vertex] * steps_[k].reciprocal;
          for (const Index end = p + steps_[k].degree; p < end; ++p) sum += multipliers_[p] * x[neighbour_[p]];
          x[steps_[k].vertex] = sum;
        }
      });
    }
  }

 private:
  static constexpr Index grain = 2048;  // vertices in a task

  struct Link {
    int to;
    double weight;
  };

  struct Row {
    Index start = 0;
    int degree = 0;
  };

  struct Adjacency {
    Array<Row> rows;
    Buffer<Link> links;

    std::span<Link> operator[](Index v) const {
      return {links.data() + rows[v].start, static_cast<std::size_t>(rows[v].degree)};
    }
  };

  struct Step {
    int vertex;
    int degree;
    double reciprocal;  ///< 1/√pivot.
  };

  struct Chunk {
    Index step = 0;
    Index entry = 0;
  };

  /// Returns an independent set, preferring low degrees. Sets `new_index` to −1 for its vertices, and renumbers the
  /// others.
  static Array<int> choose_independent_set(const Adjacency& graph, Array<int>& new_index) {
    const auto n = static_cast<int>(graph.rows.size());
    double mean_degree = 0;
    for (const Row& row : graph.rows) mean_degree += row.degree;
    mean_degree /= n;
    new_index.assign(n, 0);
    for (const double max_degree : {0.7 * mean_degree, std::ceil(mean_degree)}) {
      for (int v = 0; v < n; ++v) {
        if (new_index[v] != 0 || graph.rows[v].degree > max_degree) continue;
        new_index[v] = -1;
        for (const Link& link : graph[v]) new_index[link.to] = 1;
      }
    }
    Array<int> pivots;
    for (int v = 0, next = 0; v < n; ++v) {
      if (new_index[v] < 0) pivots.push_back(v);
      if (new_index[v] >= 0) new_index[v] = next++;
    }
    // Sorting by degree makes the branches of the triangular solves predictable.
    parallel_ranges(std::ssize(pivots), grain, [&](Index first, Index count) {
      constexpr int max_key = 63;
      Array<int> key(count);
      for (Index k = 0; k < count; ++k) key[k] = std::min(graph.rows[pivots[first + k]].degree, max_key);
      Array<int> sorted = group_by_key(key, max_key + 1).items;
      for (int& k : sorted) k = pivots[first + k];
      std::ranges::copy(sorted, pivots.begin() + first);
    });
    return pivots;
  }

  /// Appends the columns of L, and replaces `edges` by those of the random trees. An edge of weight 0 is a placeholder.
  void eliminate_vertices(const Adjacency& graph, const Array<int>& pivots, Array<Edge>& edges) {
    const Index first_chunk = std::ssize(chunks_) - 1;
    const Chunk round_start = chunks_.back();
    Index entry = round_start.entry;
    for (Index k = 0; const int v : pivots) {
      record_pivot(v, graph[v]);
      entry += graph.rows[v].degree;
      if (++k % grain == 0 || k == std::ssize(pivots)) chunks_.push_back({std::ssize(steps_), entry});
    }
    round_ends_.push_back(std::ssize(chunks_) - 1);
    edges.resize(entry - round_start.entry);
    parallel_for(round_ends_.back() - first_chunk, [&](Index task, int) {
      const Chunk chunk = chunks_[first_chunk + task];
      Array<double> suffix_weights;
      Edge* out = edges.data() + (chunk.entry - round_start.entry);
      for (Index k = chunk.step; k < chunks_[first_chunk + task + 1].step; out += steps_[k++].degree) {
        if (steps_[k].degree > 0) sample_tree(steps_[k], graph[pivots[k - round_start.step]], suffix_weights, out);
      }
    });
  }

  /// The excess diagonal and the squared norm of v are added to its neighbours' in proportion to the edge weights,
  /// without sampling.
  void record_pivot(int v, std::span<const Link> links) {
    const int vertex = vertex_column_[v];
    double pivot = excess_diagonal_[vertex];
    for (const Link& link : links) pivot += link.weight;
    const double inverse = 1 / pivot;
    for (const Link& link : links) {
      neighbour_.push_back(vertex_column_[link.to]);
      multipliers_.push_back(link.weight * inverse);
      excess_diagonal_[neighbour_.back()] += multipliers_.back() * excess_diagonal_[vertex];
      squared_norms_[neighbour_.back()] += multipliers_.back() * squared_norms_[vertex];
    }
    const bool is_null = links.empty() && pivot <= null_cutoff_ * null_cutoff_ * squared_norms_[vertex];
    null_pivot_count_ += is_null ? 1 : 0;
    if (!is_null && pivot < min_pivot_ratio_ * squared_norms_[vertex])
      min_pivot_ratio_ = pivot / squared_norms_[vertex];
    steps_.push_back(
        {vertex, static_cast<int>(links.size()), std::sqrt(is_null ? 1 / squared_norms_[vertex] : inverse)});
  }

  /// Sorts `links` by ascending weight, and joins each neighbour i to a later one, sampled in proportion to weight, by
  /// an edge of weight wᵢ·(Σ later w)/pivot.
  void sample_tree(const Step& step, std::span<Link> links, Array<double>& suffix_weights, Edge* out) const {
    std::sort(links.begin(), links.end(),
              [](const Link& a, const Link& b) { return a.weight != b.weight ? a.weight < b.weight : a.to < b.to; });
    const int last = step.degree - 1;
    suffix_weights.resize(step.degree);
    suffix_weights[last] = 0;
    for (int i = last; i > 0; --i) suffix_weights[i - 1] = suffix_weights[i] + links[i].weight;
    RandomStream random(seed_, step.vertex);
    for (int i = 0; i < last; ++i) {
      const double sample = random.uniform() * suffix_weights[i];
      const auto j = std::partition_point(suffix_weights.begin() + i + 1, suffix_weights.end() - 1,
                                          [&](double w) { return w > sample; }) -
                     suffix_weights.begin();
      out[i] = {links[i].to, links[j].to, links[i].weight * step.reciprocal * (suffix_weights[i] * step.reciprocal)};
    }
    out[last] = {0, 0, 0};
  }

  /// Builds `next` on the vertices with `new_index` ≥ 0 from `graph` and `edges`, summing parallel edges.
  void rebuild_graph(const Adjacency& graph, const Array<int>& new_index, const Array<Edge>& edges, Adjacency& next) {
    const Index n = std::ssize(vertex_column_);
    next.rows.assign(n, {});
    for (const Edge& edge : edges) {
      if (edge.weight == 0) continue;
      ++next.rows[new_index[edge.a]].degree;
      ++next.rows[new_index[edge.b]].degree;
    }
    Array<int> old_index(n);
    Index link_count = 0;
    for (int v = 0; v < std::ssize(new_index); ++v) {
      if (new_index[v] < 0) continue;
      Row& row = next.rows[new_index[v]];
      old_index[new_index[v]] = v;
      row.start = std::exchange(link_count, link_count + std::exchange(row.degree, 0) + graph.rows[v].degree);
    }
    Link* const links = next.links.reserve(link_count);
    for (const Edge& edge : edges) {
      if (edge.weight == 0) continue;
      Row& a = next.rows[new_index[edge.a]];
      Row& b = next.rows[new_index[edge.b]];
      links[a.start + a.degree++] = {new_index[edge.b], edge.weight};
      links[b.start + b.degree++] = {new_index[edge.a], edge.weight};
    }
    slots_.resize(get_available_threads());
    parallel_for(ceil_div(n, grain), [&](Index task, int thread) {
      Array<int>& slot = slots_[thread];
      if (std::ssize(slot) < n) slot.resize(n, -1);
      for (Index v = task * grain; v < std::min(n, (task + 1) * grain); ++v) {
        Link* const row_links = links + next.rows[v].start;
        int degree = 0;
        const auto add_link = [&](int to, double weight) {
          if (slot[to] < 0)
            row_links[slot[to] = degree++] = {to, weight};
          else
            row_links[slot[to]].weight += weight;
        };
        for (const Link link : next[v]) add_link(link.to, link.weight);
        for (const Link link : graph[old_index[v]]) {
          if (new_index[link.to] >= 0) add_link(new_index[link.to], link.weight);
        }
        next.rows[v].degree = degree;
        for (int k = 0; k < degree; ++k) slot[row_links[k].to] = -1;
      }
    });
  }

  Array<double> excess_diagonal_;
  Array<double> squared_norms_;
  double null_cutoff_;
  Seed seed_;
  Array<int> vertex_column_;       ///< The column of each remaining vertex.
  std::vector<Array<int>> slots_;  ///< For each thread, the index of each neighbour in the row being merged.
  Array<Step> steps_;
  Array<int> neighbour_;
  Array<double> multipliers_;
  std::vector<Chunk> chunks_ = std::vector<Chunk>(1);
  Array<Index> round_ends_{0};  ///< The end of each round in `chunks_`.
  Index null_pivot_count_ = 0;
  double min_pivot_ratio_ = std::numeric_limits<double>::infinity();
};

}  // namespace sketchls::detail
