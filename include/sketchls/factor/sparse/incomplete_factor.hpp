#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/factor/sparse/approximate_cholesky.hpp>
#include <sketchls/factor/sparse/block_scaling.hpp>
#include <sketchls/factor/sparse/gain_graph.hpp>
#include <sketchls/factor/sparse/nested_null_space.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

/// A preconditioner that takes little more memory than A. It scales the columns, and with `use_incomplete_factor` also
/// orthonormalises blocks of columns with equal patterns and factors the graph approximately. M is square and
/// nonsingular. The null vectors of the graph and of the blocks are found as a by-product; A may have others.
template <FloatingScalar T>
class IncompleteFactor final : public Preconditioner<T> {
 public:
  /// `graph` is null if A has none. A factor that was stopped must not be applied.
  IncompleteFactor(const SparseSystem<T>& system, VectorX<double> norms, const GainGraph<T>* graph,
                   bool use_incomplete_factor, Seed seed, Poll should_stop)
      : Preconditioner<T>(std::move(norms)), diagonal_(this->inverse_norms().template cast<T>()) {
    std::vector<LocalNullVectors<T>> null_vectors;
    if (use_incomplete_factor && (graph == nullptr || !graph->is_exact)) {
      blocks_ = BlockScaling<T>(system, graph != nullptr ? graph->is_included : Array<char>(), null_vectors);
      for (const int j : blocks_.columns()) diagonal_[j] = system.inverse_error_scale[j];
    }
    if (graph != nullptr) {
      Array<double> squared_norms(this->cols());
      for (Index j = 0; j < this->cols(); ++j)
        squared_norms[j] = graph->is_included[j] != 0 ? std::norm(graph->gain[j] / system.inverse_error_scale[j]) : 0;
      const Index count = add_null_components(system, *graph, squared_norms, null_vectors);
      if (use_incomplete_factor)
        factor_graph(*graph, std::move(squared_norms), count, system.cutoff, seed, should_stop);
      is_null_space_complete_ = is_null_space_complete_ && graph->is_exact && system.u.empty();
    }
    // With a rank-one term other than centring, the vectors are null for S but not necessarily for A.
    if (system.u.empty() || system.is_centred()) build_null_basis(system, null_vectors);
  }

  /// The number of known null vectors, excluding zero columns, and whether they span the null space.
  [[nodiscard]] Index known_nullity() const { return basis_.get_nullity(); }
  [[nodiscard]] bool is_null_space_complete() const { return is_null_space_complete_; }

  /// The number of stored entries, excluding the column scaling.
  [[nodiscard]] Index entry_count() const {
    return blocks_.entry_count() + (laplacian_ ? laplacian_->entry_count() : 0);
  }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    run_large_tasks(Y.cols(), true, [&](Index c, int) {
      if (laplacian_) laplacian_->solve_backward(&Y(0, c));
      blocks_.apply(&Y(0, c), false);
      apply_diagonal(view(Y).col(c), false);
    });
    return Y;
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    parallel_for(G.cols(), [&](Index c, int) {
      apply_diagonal(view(G).col(c), true);
      blocks_.apply(&G(0, c), true);
      if (laplacian_) laplacian_->solve_forward(&G(0, c));
    });
    return G;
  }

  void project_out_null_space(MatrixX<T>& X) const override {
    this->clear_zero_columns(X);
    basis_.project_out(X, false);
  }

  void project_gradient_onto_row_space(MatrixX<T>& G) const override {
    this->clear_zero_columns(G);
    basis_.project_out(G, true);
  }

  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<double>& damping,
                                            double /*tolerance*/) const override {
    MatrixX<T> y = solve_adjoint(copy_to_matrix<T>(view(g)));
    blocks_.apply_damping(y.data(), damping.data(), diagonal_.data());
    return compute_norm(y);
  }

 private:
  void apply_diagonal(View<T> x, bool is_conjugated) const {
    if constexpr (RealScalar<T>) {
      parallel_ranges(this->cols(), compute_grain_size(1), [&](Index first, Index count) {
        scale_rows(x.middle_rows(first, count), diagonal_.data(), {first});
      });
    } else {
      for (Index j = 0; j < this->cols(); ++j)
        x(j, 0) = multiply_scalars(x(j, 0), is_conjugated ? conjugate(diagonal_[j]) : diagonal_[j]);
    }
  }

  /// Adds the components whose gains form a null vector, and returns their number. The null space is complete if the
  /// Laplacian's other eigenvalues exceed the cutoff even in the worst case: a path of minimum-weight edges that
  /// carries the component's whole squared norm.
  Index add_null_components(const SparseSystem<T>& system, const GainGraph<T>& graph,
                            const Array<double>& squared_norms, std::vector<LocalNullVectors<T>>& null_vectors) {
    const Index n = this->cols();
    Array<double> component_squared_norms(n);
    for (Index j = 0; j < n; ++j) component_squared_norms[graph.component[j]] += squared_norms[j];
    Array<int> null_index(n, -1);
    int count = 0;
    is_null_space_complete_ = true;
    for (Index j = 0; j < n; ++j) {
      if (component_squared_norms[j] == 0) continue;
      const double null_threshold = system.cutoff * system.cutoff * component_squared_norms[j];
      if (graph.component_residual[j] <= null_threshold) null_index[j] = count++;
      const double min_weight =
          null_index[j] >= 0 ? graph.min_edge_weight
                             : std::min(graph.min_edge_weight, graph.component_residual[j] / static_cast<double>(n));
      is_null_space_complete_ = is_null_space_complete_ && min_weight > 2 * static_cast<double>(n) * null_threshold;
    }
    Array<int> key(n);
    for (Index j = 0; j < n; ++j) key[j] = squared_norms[j] > 0 ? null_index[graph.component[j]] : -1;
    const CompressedLists component_columns = group_by_key(key, count);
    for (int k = 0; k < count; ++k) {
      MatrixX<T> z(component_columns.length(k), 1);
      for (Index i = 0; const int j : component_columns[k]) z(i++, 0) = graph.gain[j] / system.inverse_error_scale[j];
      null_vectors.push_back({{component_columns[k].begin(), component_columns[k].end()}, std::move(z)});
    }
    return count;
  }

  void factor_graph(const GainGraph<T>& graph, Array<double> squared_norms, Index null_component_count, double cutoff,
                    Seed seed, Poll should_stop) {
    constexpr double margin = 32;  // covers the sampling error of the pivots
    for (Index j = 0; j < this->cols(); ++j) {
      if (graph.is_included[j] != 0) diagonal_[j] = graph.gain[j];
    }
    laplacian_.emplace(graph.edges, graph.excess_diagonal, std::move(squared_norms), cutoff, seed, should_stop);
    is_null_space_complete_ = is_null_space_complete_ || (laplacian_->null_pivot_count() == null_component_count &&
                                                          laplacian_->min_pivot_ratio() > std::pow(margin * cutoff, 2));
  }

  void build_null_basis(const SparseSystem<T>& system, std::vector<LocalNullVectors<T>>& null_vectors) {
    if (null_vectors.empty()) return;
    Array<int> order;
    for (const LocalNullVectors<T>& local : null_vectors)
      order.insert(order.end(), local.columns.begin(), local.columns.end());
    basis_ = NestedNullSpace<T>(system, order);
    for (Index first = 0; LocalNullVectors<T>& local : null_vectors) {
      basis_.add_local_vectors(std::exchange(first, first + std::ssize(local.columns)), std::move(local.X));
    }
  }

  VectorX<T> diagonal_;
  BlockScaling<T> blocks_;
  std::optional<ApproximateCholesky> laplacian_;
  NestedNullSpace<T> basis_;
  bool is_null_space_complete_ = false;
};

}  // namespace sketchls::detail
