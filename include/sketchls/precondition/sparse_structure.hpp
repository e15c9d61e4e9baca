#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/factor/sparse/exact_factor.hpp>
#include <sketchls/factor/sparse/incomplete_factor.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/precondition/deflation.hpp>
#include <sketchls/problem/working_matrix.hpp>

namespace sketchls::detail {

/// Applies a double-precision preconditioner to single-precision vectors.
template <FloatingScalar T>
class SinglePrecisionAdapter final : public Preconditioner<T> {
 public:
  using W = DoubleOf<T>;

  static PreconditionerPtr<T> make(PreconditionerPtr<W> M) {
    if constexpr (std::same_as<T, W>)
      return M;
    else
      return std::make_shared<SinglePrecisionAdapter>(std::move(M));
  }

  explicit SinglePrecisionAdapter(PreconditionerPtr<W> M)
      : Preconditioner<T>(M->column_norms().template cast<RealOf<T>>()), M_(std::move(M)) {}

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    return convert_matrix<T>(M_->solve(convert_matrix<W>(Y)));
  }
  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    return convert_matrix<T>(M_->solve_adjoint(convert_matrix<W>(G)));
  }
  void project_out_null_space(MatrixX<T>& X) const override {
    apply_projection(X, &Preconditioner<W>::project_out_null_space);
  }
  void project_gradient_onto_row_space(MatrixX<T>& G) const override {
    apply_projection(G, &Preconditioner<W>::project_gradient_onto_row_space);
  }
  [[nodiscard]] bool is_spectral() const override { return M_->is_spectral(); }

  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<RealOf<T>>& damping,
                                            double target_norm) const override {
    return M_->estimate_damped_norm(g.template cast<W>(), damping.template cast<double>(), target_norm);
  }

 private:
  template <FloatingScalar To, FloatingScalar From>
  static MatrixX<To> convert_matrix(const MatrixX<From>& X) {
    return X.template cast<To>();
  }

  void apply_projection(MatrixX<T>& X, void (Preconditioner<W>::*projection)(MatrixX<W>&) const) const {
    MatrixX<W> in_double = convert_matrix<W>(X);
    ((*M_).*projection)(in_double);
    X = convert_matrix<T>(in_double);
  }

  PreconditionerPtr<W> M_;
};

/// Converts a working matrix with sparse rows to a `SparseSystem`, and classifies its pattern. Results are computed on
/// first use.
template <FloatingScalar T>
class SparseStructure {
 public:
  using W = DoubleOf<T>;

  SparseStructure(const WorkingMatrix<T>& A, const VectorX<RealOf<T>>& norms)
      : A_(A), norms_(norms.template cast<double>()), system_(read_system()) {}

  [[nodiscard]] const VectorX<double>& norms() const { return norms_; }

  /// The system with its rank-one term, if any, as an extra column.
  const std::shared_ptr<const SparseSystem<W>>& get_augmented_system() {
    if (!augmented_system_ && !system_->u.empty())
      augmented_system_ = std::make_shared<SparseSystem<W>>(system_->make_augmented());
    if (!augmented_system_) augmented_system_ = system_;
    return augmented_system_;
  }

  /// Whether rows have about two entries at most, so that they could be the edges of a graph.
  [[nodiscard]] bool has_two_entries_per_row() const {
    const Shape& shape = A_->shape();
    return shape.pairs <= 1.5 * static_cast<double>(shape.entries);
  }

  /// Whether the pattern is that of a graph or of sets of indicator columns, apart from a few other columns.
  bool has_graph_pattern() {
    if (!has_graph_pattern_)
      has_graph_pattern_ = has_two_entries_per_row() || has_graph_with_dense_columns() || has_indicator_sets();
    return *has_graph_pattern_;
  }

  /// Builds column scaling, plus block scaling and approximate Cholesky if `use_incomplete_factor`, with the null
  /// vectors that the pattern implies.
  KnownNullSpace<T> build_preconditioner(bool use_incomplete_factor, Seed seed, Poll poll) {
    if (!std::exchange(has_searched_graph_, true) && has_graph_pattern())
      graph_ = GainGraph<W>::extract_graph(*system_, get_runs());
    const auto factor = std::make_shared<IncompleteFactor<W>>(*system_, norms_, graph_ ? &*graph_ : nullptr,
                                                              use_incomplete_factor, seed, poll);
    factor_entry_count_ = factor->entry_count();
    KnownNullSpace<T> null_space{SinglePrecisionAdapter<T>::make(factor), factor->known_nullity(),
                                 factor->is_null_space_complete() || is_damped()};
    if (!null_space.is_complete && !poll() && has_indicator_sets()) add_indicator_null_vectors(null_space, seed);
    return null_space;
  }

  /// The number of entries in the latest incomplete factor; 0 for column scaling alone.
  [[nodiscard]] Index factor_entry_count() const { return factor_entry_count_; }
  [[nodiscard]] bool has_graph() const { return graph_.has_value(); }

  /// Whether the ridge alone guarantees full column rank.
  [[nodiscard]] bool is_damped() const {
    for (Index j = 0; j < A_.damping().size(); ++j) {
      if (!(A_.damping()[j] * system_->inverse_error_scale[j] > A_.null_cutoff())) return false;
    }
    return A_.has_ridge();
  }

 private:
  [[nodiscard]] std::shared_ptr<const SparseSystem<W>> read_system() const {
    const auto system = std::make_shared<SparseSystem<W>>();
    const auto buffers = std::make_shared<std::pair<SparseScratch<T>, OperatorPtr<T>>>();
    const SparseRows<T> rows = A_->read_sparse(0, A_->rows(), buffers->first);
    buffers->second = A_.data();
    system->owner = buffers;
    if constexpr (std::same_as<T, W>) {
      system->rows = rows;
    } else {
      W* const values = system->storage.value.reserve(rows.start[rows.rows]);
      std::copy_n(rows.value + rows.start[0], rows.nonzeros(), values + rows.start[0]);
      system->rows = {rows.rows, rows.start, rows.column, values};
    }
    system->unknown_count = A_->cols();
    system->cutoff = A_.null_cutoff();
    const VectorX<RealOf<T>> error_scales = A_.compute_error_scale(norms_.template cast<RealOf<T>>());
    system->inverse_error_scale.resize(error_scales.size());
    for (Index j = 0; j < error_scales.size(); ++j)
      system->inverse_error_scale[j] = norms_[j] > 0 ? 1 / double{error_scales[j]} : 0;
    if (A_.is_rescaled()) {
      const auto [min_scale, max_scale] =
          std::minmax_element(A_.column_scale().data(), A_.column_scale().data() + error_scales.size());
      const double geometric_mean = std::sqrt(double{*min_scale}) * std::sqrt(double{*max_scale});
      for (Index j = 0; j < error_scales.size(); ++j)
        system->column_scale.push_back(A_.get_column_scale(j) / geometric_mean);
    }
    const LessRankOne<T>* centred = A_.data()->as_less_rank_one();
    if (centred != nullptr && find_max_abs_part(centred->u()) > 0) {
      system->u.assign(centred->u().data(), centred->u().data() + centred->u().size());
      system->v.assign(centred->v().data(), centred->v().data() + centred->v().size());
    }
    return system;
  }

  const Array<int>& get_runs() {
    if (runs_.empty()) runs_ = find_disjoint_runs(system_->pattern());
    return runs_;
  }

  /// A row has at most one entry in each run of columns. If the runs are indicator sets, it has one in most of them.
  bool has_indicator_sets() {
    const Shape& shape = A_->shape();
    return (std::ssize(get_runs()) - 1) * A_.data()->rows() <= 4 * shape.entries &&
           8 * std::ssize(get_runs()) < shape.cols;
  }

  /// Whether each row has at most two entries outside the first or the last `max_dense_columns` columns.
  [[nodiscard]] bool has_graph_with_dense_columns() const {
    constexpr Index max_dense_columns = 8;
    const SparsityPattern A = system_->pattern();
    for (Index i = 0; i < A.rows; ++i) {
      if (A.length(i) > 2 && A[i][2] < A.cols - max_dense_columns && A[i][A.length(i) - 3] >= max_dense_columns)
        return false;
    }
    return true;
  }

  /// The columns of every complete indicator set sum to the same vector, or to zero after centring. A random
  /// combination of the rows finds equal sums, and a product with A verifies each resulting null vector.
  void add_indicator_null_vectors(KnownNullSpace<T>& null_space, Seed seed) {
    const Index n = A_->cols();
    const MatrixX<T> random_weights = make_random_matrix<T>(A_->rows(), 1, seed);
    const MatrixX<T> column_hashes = multiply_adjoint<T>(*A_, view(random_weights));
    const Array<int>& start = get_runs();
    std::vector<W> sums;
    std::vector<std::pair<Index, Index>> equal_runs;  // the second is −1 for zero
    for (Index r = 0; r + 1 < std::ssize(start); ++r) {
      W sum = 0;
      double abs_sum = 0;
      for (Index j = start[r]; j < start[r + 1]; ++j) {
        sum += W(column_hashes(j, 0) / A_.get_column_scale(j));
        abs_sum += std::abs(column_hashes(j, 0) / A_.get_column_scale(j));
      }
      const auto is_close = [&](W other) { return std::abs(sum - other) <= 64 * epsilon<T> * abs_sum; };
      const Index match = std::ranges::find_if(sums, is_close) - sums.begin();
      if (abs_sum > 0 && (is_close(0) || match < r)) equal_runs.emplace_back(r, is_close(0) ? -1 : match);
      sums.push_back(sum);
    }
    for (const auto& [run, other] : equal_runs) {
      MatrixX<T> z = make_zero_matrix<T>(n, 1);
      for (Index j = start[run]; j < start[run + 1]; ++j) z(j, 0) = 1 / A_.get_column_scale(j);
      for (Index j = other >= 0 ? start[other] : 0; j < start[other + 1]; ++j) z(j, 0) = -1 / A_.get_column_scale(j);
      const VectorX<RealOf<T>> error_scales = A_.compute_error_scale(null_space.M->column_norms());
      const double initial_norm = compute_column_norm(z, 0, error_scales.data());
      null_space.M->project_out_null_space(z);
      const double projected_norm = compute_column_norm(z, 0, error_scales.data());
      if (projected_norm > 1e-3 * initial_norm &&
          residual_norms<T>(*A_, view(z))[0] <= A_.null_cutoff() * projected_norm)
        null_space.add_null_vectors(std::move(z), A_.column_scale());
    }
  }

  const WorkingMatrix<T>& A_;
  VectorX<double> norms_;
  std::shared_ptr<const SparseSystem<W>> system_;
  std::shared_ptr<const SparseSystem<W>> augmented_system_;
  Array<int> runs_;
  std::optional<bool> has_graph_pattern_;
  bool has_searched_graph_ = false;
  std::optional<GainGraph<W>> graph_;
  Index factor_entry_count_ = 0;
};

}  // namespace sketchls::detail
