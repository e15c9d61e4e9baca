#pragma once

#include <cmath>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/class_contrasts.hpp>
#include <sketchls/precondition/search.hpp>
#include <sketchls/precondition/stiff_weights.hpp>
#include <sketchls/solvers/glm/design.hpp>

namespace sketchls::detail {

/// A preconditioner for H = [A 1]ᵀ·diag(weights)·[A 1] + ridge, from the plan of `lstsq`. Centring eliminates the
/// intercept. Its matrices have a row for each parameter of the design.
template <RealScalar T>
class WeightedFactor {
 public:
  WeightedFactor(const GlmDesign<T>& design, const VectorX<T>& weights) : problem_(design.make_problem(weights)) {}

  /// Builds the plan's first preconditioner that suits A. Requires at least as many rows as columns.
  void factor_matrix(const Workload& workload, ErasedSketch<T> sketch = {}) {
    if (problem_.cols() == 0) {
      scale_columns_only();
      summary_ = {.method = Method::TallQR, .rank = 0};
      quality_ = PreconditionerQuality::Exact;
      return;
    }
    PreconditionerSearch<T> search(workload, std::move(sketch));
    const Factor<T>& factor = search.get_factor(problem_.matrix());
    M_ = factor.M;
    quality_ = factor.quality;
    summary_ = {.method = factor.method, .rank = factor.rank};
    search.report_attempts(summary_);
  }

  /// Preconditions by the column norms, without the columns that centring has reduced to rounding error.
  void scale_columns_only() {
    VectorX<T> norms = problem_.cols() > 0 ? problem_.equilibrate(true) : VectorX<T>();
    const VectorX<T> error_scale = problem_.matrix().compute_error_scale(norms);
    for (Index j = 0; j < norms.size(); ++j)
      norms[j] = norms[j] > problem_.matrix().null_cutoff() * error_scale[j] ? norms[j] : 0;
    M_ = std::make_shared<Preconditioner<T>>(std::move(norms));
    summary_ = {.method = Method::ColumnScaling};
  }

  [[nodiscard]] const Problem<T>& problem() const { return problem_; }
  [[nodiscard]] const Preconditioner<T>& preconditioner() const { return *M_; }
  [[nodiscard]] PreconditionerQuality quality() const { return quality_; }
  /// The method, the rank and the attempts.
  [[nodiscard]] const Summary& summary() const { return summary_; }

  /// Whether weights of very different sizes have hidden a direction of A. The first call may take a factorisation.
  [[nodiscard]] bool has_lost_rank() {
    if (rank_check_.rank() != summary_.rank) rank_check_ = {problem_, summary_.rank};
    Summary summary{Status::Converged};
    rank_check_.apply(summary);
    return !summary.converged();
  }

  /// The weighted norm of each column of [A 1], before centring.
  [[nodiscard]] VectorX<T> compute_column_magnitudes() const {
    VectorX<T> magnitudes = make_constant_vector<T>(problem_.cols() + 1, get_root_weight());
    for (Index j = 0; j < problem_.cols(); ++j) {
      magnitudes[j] =
          std::hypot(M_->column_norms()[j], problem_.matrix().compute_offset_norm(j)) / problem_.get_column_scale(j);
    }
    return magnitudes;
  }

  /// The gradient for the centred and scaled columns.
  [[nodiscard]] MatrixX<T> reduce_gradient(View<const T> G) const {
    const Index n = problem_.cols();
    MatrixX<T> reduced = copy_to_matrix<T>(G.middle_rows(0, n));
    for (Index c = 0; c < G.cols; ++c) axpy(-G(n, c), problem_.regression().column_means(), view(reduced).col(c));
    if (problem_.matrix().is_rescaled()) scale_rows(view(reduced), problem_.matrix().column_scale().data(), {});
    M_->project_gradient_onto_row_space(reduced);
    return reduced;
  }

  /// The parameters for coefficients X of those columns. `levels` are the coefficients of the normalised ones.
  [[nodiscard]] MatrixX<T> expand_solution(MatrixX<T> X, View<const T> levels) const {
    const Index n = problem_.cols();
    M_->project_out_null_space(X);
    if (problem_.matrix().is_rescaled()) scale_rows(view(X), problem_.matrix().column_scale().data(), {});
    MatrixX<T> Z(n + 1, X.cols());
    copy_block<T>(view(X), view(Z).middle_rows(0, n));
    for (Index c = 0; c < X.cols(); ++c)
      Z(n, c) = problem_.regression().compute_intercept(view(X).at(0, c), normalise_level(levels(0, c)));
    return Z;
  }

  /// `value` over the norm of the weighted ones; 0 without an intercept.
  [[nodiscard]] T normalise_level(T value) const { return get_root_weight() > 0 ? value / get_root_weight() : 0; }

  /// FᵀG, where FFᵀ approximates the pseudoinverse of H.
  [[nodiscard]] MatrixX<T> apply_root_adjoint(View<const T> G) const {
    const MatrixX<T> reduced = M_->solve_adjoint(reduce_gradient(G));
    MatrixX<T> Y(reduced.rows() + 1, G.cols);
    copy_block<T>(view(reduced), view(Y).middle_rows(0, reduced.rows()));
    for (Index c = 0; c < G.cols; ++c) Y(reduced.rows(), c) = normalise_level(G(problem_.cols(), c));
    return Y;
  }

  /// F·Y.
  [[nodiscard]] MatrixX<T> apply_root(View<const T> Y) const {
    return expand_solution(M_->solve(copy_to_matrix<T>(Y.middle_rows(0, Y.rows - 1))), Y.middle_rows(Y.rows - 1, 1));
  }

  /// Replaces each column of Z by the parameters that have the same predictors and the minimum ‖x‖.
  void project_parameters(View<T> Z) const {
    const Index n = problem_.cols();
    if (summary_.rank == n) return;
    MatrixX<T> X = copy_to_matrix<T>(Z.middle_rows(0, n));
    const VectorX<T> scale = problem_.get_column_scales();
    scale_rows(view(X), compute_reciprocals(scale).data(), {});
    M_->project_out_null_space(X);
    scale_rows(view(X), scale.data(), {});
    for (Index c = 0; c < Z.cols; ++c) {
      VectorX<T> change = X.col(c);
      axpy(-1, Z.block(0, c, n, 1), change);
      Z(n, c) = problem_.regression().compute_intercept(change.data(), Z(n, c));
    }
    copy_block<T>(view(X), Z.middle_rows(0, n));
  }

 private:
  [[nodiscard]] T get_root_weight() const { return std::sqrt(problem_.regression().total_weight()); }

  Problem<T> problem_;
  std::shared_ptr<const Preconditioner<T>> M_;
  PreconditionerQuality quality_ = PreconditionerQuality::Unknown;
  Summary summary_;
  WeightedRankCheck<T> rank_check_;
};

/// A preconditioner for the Hessian of a multinomial model, which it takes as the Kronecker product of a weighted Gram
/// matrix of A and the covariance of the mean class probabilities p. The pseudoinverse of that is diag(1/p).
template <RealScalar T>
class KroneckerPreconditioner final : public Preconditioner<T> {
 public:
  /// `class_scale` is in proportion to 1/√p. `factor` must outlive this.
  KroneckerPreconditioner(const WeightedFactor<T>& factor, VectorX<T> class_scale)
      : Preconditioner<T>(make_constant_vector<T>((factor.problem().cols() + 1) * (class_scale.size() - 1), 1)),
        factor_(factor),
        basis_(class_scale.size()),
        class_scale_(std::move(class_scale)) {}

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    const View<T> by_class = reshape_column(Y, class_scale_.size());
    scale_rows(by_class.transposed(), class_scale_.data(), {});
    const MatrixX<T> contrasts = basis_.contract_columns(by_class);
    return flatten_columns(factor_.apply_root(view(contrasts)));
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    const MatrixX<T> contrasts = factor_.apply_root_adjoint(reshape_column(G, basis_.cols()));
    MatrixX<T> Y = basis_.expand_columns(view(contrasts));
    scale_rows(view(Y).transposed(), class_scale_.data(), {});
    return flatten_columns(Y);
  }

 private:
  static View<T> reshape_column(MatrixX<T>& column, Index cols) {
    return {column.data(), column.rows() / cols, cols, 1, column.rows() / cols};
  }
  static MatrixX<T> flatten_columns(const MatrixX<T>& X) { return copy_to_matrix<T>({X.data(), X.size(), 1}); }

  const WeightedFactor<T>& factor_;
  HelmertBasis<T> basis_;
  VectorX<T> class_scale_;
};

}  // namespace sketchls::detail
