#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/operators/matrix_free.hpp>
#include <sketchls/operators/with_methods.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/sparse_strategy.hpp>

namespace sketchls::detail {

/// Runs a `SparseStrategy`: column scaling, approximate Cholesky or the exact sparse factor, whichever is cheapest.
template <FloatingScalar T>
struct SparseStrategyFactory {
  SparseStrategySettings settings;

  [[nodiscard]] Method method() const {
    return settings.first_method == Method::Automatic ? Method::ColumnScaling : settings.first_method;
  }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    VectorX<RealOf<T>> norms = compute_operator_column_norms(*request.A);
    if (auto column_scale = request.A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
    return SparseStrategy<T>(request, settings, std::move(norms)).run();
  }
};

/// The methods of a sparse operator, with the factories that apply only to it.
template <FloatingScalar T>
class SparseSolverMethods final : public SparseMethods<T> {
 public:
  explicit SparseSolverMethods(SparseOptions options) : options_(std::move(options)) {}

  [[nodiscard]] OperatorPtr<T> make_copy(const OperatorPtr<T>& A,
                                         const std::vector<Index>& dense_columns) const override {
    return replace_methods(SparseMethods<T>::make_copy(A, dense_columns), A->methods());
  }

  void add_factories(Plan<T>& plan, const CostModel<T>& model, double dense_cost) const override {
    if (model.shape().team != nullptr) return;
    const SparseCosts costs(model);
    const auto add_strategy = [&](Method method, double max_cost, bool must_factor = false) {
      plan.emplace_back(
          SparseStrategyFactory<T>{SparseStrategySettings{costs, options_, method, max_cost, must_factor}});
    };
    // Beyond a few hundred columns, the exact sparse factor is as fast as a dense one even with full fill-in, and it
    // handles any rank.
    constexpr Index small_column_limit = 1000;
    const double cost_limit = dense_cost * (model.shape().cols <= small_column_limit ? 4 : 12);
    const Method first_method = model.workload().first_method;
    if (is_exact_sparse_method(first_method)) add_strategy(first_method, infinite_cost, true);
    if (first_method == Method::ApproximateCholesky) add_strategy(first_method, cost_limit);
    if (dense_cost == infinite_cost) {
      if (first_method != Method::ApproximateCholesky) add_strategy(Method::Automatic, infinite_cost);
      if (!is_exact_sparse_method(first_method)) add_strategy(Method::SparseCholesky, infinite_cost);
    } else if (first_method == Method::Automatic && dense_cost > costs.estimate_min_solve_cost()) {
      add_strategy(first_method, cost_limit);
    }
  }

 private:
  SparseOptions options_;
};

template <FloatingScalar T>
OperatorPtr<T> add_sparse_factories(const OperatorPtr<T>& A, SparseOptions options) {
  return replace_methods<T>(A, std::make_shared<SparseSolverMethods<T>>(std::move(options)));
}
SKETCHLS_COMPILED(add_sparse_factories);

/// Caches the ordering and symbolic analysis that an unweighted solve with A would use, unless the factor would cost
/// more than `max_equivalent_steps` iterations.
template <FloatingScalar T>
void precompute_analysis(const Operator<T>& A, AnalysisCache& cache) {
  if (A.shape().storage != Storage::Sparse || A.rows() == 0 || A.cols() == 0) return;
  if (A.rows() < A.cols()) return precompute_analysis(*A.transposed(), cache);
  constexpr double max_equivalent_steps = 2000;
  const SparseCosts costs(CostModel<T>(A.shape(), A.methods(), {}, get_machine_model()));
  const double max_flops = costs.convert_to_flops(max_equivalent_steps * costs.estimate_step_cost());
  SparseScratch<T> scratch;
  const SparseRows<T> rows = A.read_sparse(0, A.rows(), scratch);
  const SparsityPattern pattern{A.rows(), A.cols(), rows.start, rows.column};
  if (auto analysis = SparseAnalysis::analyse_pattern(pattern, max_flops, no_cancellation))
    cache.store(pattern, {std::move(analysis)});
}
SKETCHLS_COMPILED(precompute_analysis);

/// Gives an operator that was made from a `Mat` the sparse factories, if it has sparse rows. They are instantiated only
/// if `Mat` can have such rows: a sparse matrix, or an operator whose dynamic type is unknown.
template <MatrixLike Mat>
OperatorPtr<ScalarOf<Mat>> add_factories_for(OperatorPtr<ScalarOf<Mat>> A,
                                             [[maybe_unused]] const SparseOptions& options = {}) {
  if constexpr (!DenseMatrixLike<Mat> && !std::derived_from<Mat, MatrixFree<ScalarOf<Mat>>>) {
    if (A->shape().has_sparse_rows()) return add_sparse_factories(A, options);
  }
  return A;
}

/// The matrix argument of a public solver as an operator.
template <MatrixLike Mat>
OperatorPtr<ScalarOf<Mat>> as_solver_operator(const Mat& A, const SparseOptions& options = {}) {
  return add_factories_for<Mat>(as_operator(A), options);
}

}  // namespace sketchls::detail
