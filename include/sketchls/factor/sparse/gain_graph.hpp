#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/factor/sparse/gram_pattern.hpp>
#include <sketchls/factor/sparse/system.hpp>

namespace sketchls::detail {

/// An edge of a Laplacian, which adds weight·|xₐ − x_b|² to its quadratic form.
struct Edge {
  int a;
  int b;
  double weight;
};

/// The columns of A whose Gram matrix is a graph Laplacian once column j is multiplied by gain[j]: no row has more than
/// two entries among them, and those sum to zero. Examples are a difference operator, and the indicators of two
/// categorical variables with one set negated.
template <FloatingScalar T>
struct GainGraph {
  Array<char> is_included;
  std::vector<T> gain;
  Array<int> component;  ///< The representative column of each column's connected component.
  Array<Edge> edges;
  Array<double> excess_diagonal;     ///< From rows of one entry, and rows that do not cancel.
  Array<double> component_residual;  ///< For each component, ‖A·gain‖² over its columns.
  double min_edge_weight = 0;        ///< 0 if there are no edges.
  bool is_exact = true;              ///< Whether the Laplacian is the whole Gram matrix.

  /// Returns nullopt unless the graph covers a large part of A. `runs` is the result of `find_disjoint_runs`.
  static std::optional<GainGraph> extract_graph(const SparseSystem<T>& system, const Array<int>& runs) {
    GainGraph graph;
    graph.choose_columns(system, runs);
    if (3 * std::ranges::count(graph.is_included, 1) < system.cols()) return std::nullopt;
    const Array<Pair> pairs = graph.extract_pairs(system.rows);
    graph.compute_gains(pairs);
    const auto is_in_range = [](T g) { return std::norm(g) > 1e-100 && std::norm(g) < 1e100; };
    if (!std::ranges::all_of(graph.gain, is_in_range) || !graph.build_edges(pairs)) return std::nullopt;
    return graph;
  }

 private:
  /// The entries of a row in the included columns. A missing second entry has the value 0.
  struct Pair {
    int column[2];
    T value[2];
    double multiplicity;  ///< The number of consecutive equal rows.
  };

  [[nodiscard]] Array<Pair> extract_pairs(const SparseRows<T>& A) const {
    Array<Pair> pairs;
    pairs.reserve(A.rows);
    for (Index i = 0; i < A.rows; ++i) {
      Pair pair{{}, {}, 1};
      int count = 0;
      for (Index p = A.start[i]; p < A.start[i + 1] && count < 2; ++p) {
        if (is_included[A.column[p]] == 0 || A.value[p] == T{0}) continue;
        pair.column[count] = A.column[p];
        pair.value[count++] = A.value[p];
      }
      const auto is_repeated = [&](int k) {
        return pairs.back().column[k] == pair.column[k] && pairs.back().value[k] == pair.value[k];
      };
      if (!pairs.empty() && is_repeated(1) && is_repeated(0)) {
        ++pairs.back().multiplicity;
      } else if (count > 0) {
        pairs.push_back(pair);
      }
    }
    return pairs;
  }

  /// Each row selects its entries in the two longest runs of columns, or else its first two. A column is excluded if
  /// any row does not select it.
  void choose_columns(const SparseSystem<T>& system, const Array<int>& runs) {
    const SparsityPattern A = system.pattern();
    is_included.resize(A.cols);
    for (Index j = 0; j < A.cols; ++j) is_included[j] = system.inverse_error_scale[j] > 0 ? 1 : 0;
    for (Index i = 0; i < A.rows && is_exact; ++i) is_exact = A.length(i) <= 2;
    if (is_exact) return;
    Array<int> run_size(A.cols);
    for (std::size_t r = 1; r < runs.size(); ++r)
      std::fill(run_size.begin() + runs[r - 1], run_size.begin() + runs[r], runs[r] - runs[r - 1]);

    char* const included = is_included.data();
    for (Index i = 0; i < A.rows; ++i) {
      if (A.length(i) <= 2) continue;
      int first_column = A[i][0];
      int second_column = A[i][1];
      if (run_size[second_column] > run_size[first_column]) std::swap(first_column, second_column);
      for (int j : A[i].subspan(2)) {
        if (run_size[j] > run_size[second_column]) std::swap(j, second_column);
        if (run_size[second_column] > run_size[first_column]) std::swap(first_column, second_column);
        included[j] = 0;
      }
    }
  }

  /// The root of j's component; on return gain[j] is relative to that of the root, which is 1.
  int find_root(int j) {
    T path_gain = 1;
    int root = j;
    for (; component[root] != root; root = component[root]) {
      const int parent = component[root];
      gain[root] = multiply_scalars(gain[root], gain[parent]);
      component[root] = component[parent];
      path_gain = multiply_scalars(path_gain, gain[root]);
    }
    component[j] = root;
    gain[j] = path_gain;
    return root;
  }

  /// Computes gains that cancel the rows of a spanning forest, by union-find.
  void compute_gains(const Array<Pair>& pairs) {
    gain.assign(is_included.size(), T{1});
    component.resize(is_included.size());
    std::ranges::iota(component, 0);
    for (const Pair& pair : pairs) {
      if (pair.value[1] == T{0}) continue;
      const int roots[] = {find_root(pair.column[0]), find_root(pair.column[1])};
      if (roots[0] == roots[1]) continue;
      const int child = roots[1] > roots[0] ? 1 : 0;
      const auto get_term = [&](int k) { return pair.value[k] * gain[pair.column[k]]; };
      gain[roots[child]] = -get_term(1 - child) / get_term(child);
      component[roots[child]] = roots[1 - child];
    }
    for (int j = 0; j < std::ssize(is_included); ++j) find_root(j);
  }

  /// Returns false if too many rows fail to cancel, or too few are edges.
  bool build_edges(const Array<Pair>& pairs) {
    constexpr double cancellation_tolerance = 1e-8;  // on the squared relative residual of a row
    excess_diagonal.assign(is_included.size(), 0);
    component_residual.assign(is_included.size(), 0);
    edges.reserve(pairs.size());
    Index cancelled_count = 0;
    Index uncancelled_count = 0;
    for (const Pair& pair : pairs) {
      const auto [a, b] = pair.column;
      const T first = multiply_scalars(pair.value[0], gain[a]);
      const T second = multiply_scalars(pair.value[1], gain[b]);
      const double weight = pair.multiplicity * std::norm(first);
      const double squared_residual = pair.multiplicity * std::norm(first + second);
      component_residual[component[a]] += squared_residual;
      if (squared_residual > cancellation_tolerance * weight) {
        excess_diagonal[a] += weight;
        excess_diagonal[b] += pair.multiplicity * std::norm(second);
        uncancelled_count += second != T{0} ? 1 : 0;
        continue;
      }
      ++cancelled_count;
      excess_diagonal[a] += squared_residual;
      if (edges.empty() || edges.back().a != a || edges.back().b != b) edges.push_back({a, b, 0});
      edges.back().weight += weight;
    }
    is_exact = is_exact && uncancelled_count == 0;
    if (!edges.empty()) min_edge_weight = std::ranges::min(edges, {}, &Edge::weight).weight;
    return 10 * uncancelled_count <= cancelled_count && 4 * cancelled_count >= std::ssize(is_included);
  }
};

}  // namespace sketchls::detail
