#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/families/poisson.hpp>
#include <sketchls/solvers/glm/fit.hpp>

// A multinomial model is fitted in K − 1 orthonormal contrasts of its classes, which have the same ridge and norm.
namespace sketchls::detail {

/// Memory grows with the rows times the classes, so a response that is no class number must not be taken for one.
inline constexpr Index max_class_count = 10000;

template <RealScalar T>
void check_classes(View<const T> y, const GlmOptions<T>& options) {
  for (Index i = 0; i < y.rows; ++i) {
    if (!(y(i, 0) >= 0 && y(i, 0) < max_class_count && y(i, 0) == std::floor(y(i, 0))))
      reject(format_message("y must hold class numbers from 0 to {} for Multinomial, but row {} has {}",
                            max_class_count - 1, i, y(i, 0)));
  }
  require(options.offset.size() == 0,
          "offset cannot be combined with Multinomial, since it would change no probability");
}

template <RealScalar T>
GlmObjective<T> make_multinomial_objective(const OperatorPtr<T>& A, View<const T> y, const GlmOptions<T>& options) {
  double max_class = 1;
  for (Index i = 0; i < y.rows; ++i) max_class = std::max<double>(max_class, y(i, 0));
  const Index K = static_cast<Index>(find_max_across(A->shape().team, max_class)) + 1;
  VectorX<T> indicators = make_constant_vector<T>(y.rows * K, 0);
  VectorX<T> weights(y.rows * K);
  for (Index i = 0; i < y.rows; ++i) {
    indicators[i * K + static_cast<Index>(y(i, 0))] = 1;
    std::fill_n(&weights[i * K], K, options.weights.size() > 0 ? options.weights[i] : 1);
  }
  return {make_glm_design(A, options),
          K,
          erase_family(std::conditional_t<RealScalar<T>, Poisson, void>{}),
          std::move(indicators),
          std::move(weights),
          {}};
}

/// Minimises the norm of each column of x, which excludes the intercept, and returns the rank of the centred A.
template <RealScalar T>
Index project_contrasts(const GlmDesign<T>& design, const VectorX<T>& user_weights, View<T> Z) {
  if (design.count_unpenalised_columns() == 0) return design.cols();
  const VectorX<T> weights = user_weights.size() > 0 ? user_weights : make_constant_vector<T>(design.A->rows(), 1);
  LeastSquares<T> solver(design.make_problem(weights), {.seed = design.seed});
  solver.prepare();
  if (solver.rank() == design.cols()) return design.cols();
  // Only unpenalised columns can be dependent, so the others keep their coefficients.
  GlmDesign<T> unpenalised = design;
  VectorX<T> is_unpenalised = make_constant_vector<T>(design.cols() + 1, 1);
  for (Index j = 0; j < design.cols(); ++j) is_unpenalised[j] = design.get_penalty(j) == 0 ? 1 : 0;
  if (design.ridge > 0) unpenalised.A = scale_columns<T>(design.A, is_unpenalised.head(design.cols()));
  unpenalised.ridge = 0;
  const MatrixX<T> predictors = unpenalised.multiply_parameters(Z);
  const auto [projected, fit] = unpenalised.fit_least_squares(weights, view(predictors));
  for (Index j = 0; j < Z.rows && fit.converged(); ++j) {
    if (is_unpenalised[j] > 0) copy_block<T>(view(projected).middle_rows(j, 1), Z.middle_rows(j, 1));
  }
  return solver.rank();
}

/// The covariance of the estimates that `options` selects, for each class in turn.
template <RealScalar T>
MatrixX<T> compute_class_covariance(const GlmInference<T>& inference, const HelmertBasis<T>& basis, Index n,
                                    CovarianceOptions options) {
  std::vector<Index> rows = std::exchange(options.columns, {});
  if (rows.empty()) rows.resize(n), std::ranges::iota(rows, 0);
  if (std::exchange(options.intercept, false)) rows.push_back(n);
  const Index count = std::ssize(rows);
  if (count == 0) return {};
  for (Index c = 0; c < basis.cols(); ++c) {
    for (const Index j : rows) options.columns.push_back(c * (n + 1) + j);
  }
  MatrixX<T> C = inference.compute_covariance(std::move(options));
  for (int side = 0; side < 2; ++side) {
    const MatrixX<T> expanded = basis.expand_columns({C.data(), C.rows() * count, basis.cols(), 1, C.rows() * count});
    C = copy_to_matrix<T>({expanded.data(), count * basis.get_class_count(), C.rows(), C.rows(), 1});
  }
  return C;
}

/// The arguments must have passed `check_glm_arguments` and `check_classes`.
template <RealScalar T>
MultinomialResult<T> solve_multinomial(const OperatorPtr<T>& A, View<const T> y, const GlmOptions<T>& options,
                                       const UserSketch<T>* sketch) {
  const Index n = A->cols();
  require(!options.standard_errors || A->shape().team == nullptr,
          "standard_errors of Multinomial require all the rows of A in one process");
  GlmObjective<T> objective = make_multinomial_objective(A, y, options);
  const Index K = objective.get_class_count();
  const HelmertBasis<T> basis(K);
  check_guess(options.guess, n, K);
  Monitor<T> monitor(options, n * K);
  std::optional<VectorX<DoubleFor<T>>> guess;
  if (options.guess.size() > 0) {
    const MatrixX<T> contrasts = basis.contract_columns(view(options.guess));
    guess = VectorX<DoubleFor<T>>::Zero(objective.design().cols() + 1);
    for (Index c = 0; c < basis.cols(); ++c) std::copy_n(&contrasts(0, c), n, guess->data() + c * (n + 1));
  }
  MultinomialResult<T> result;
  const GlmSolution<T> solution = minimise_deviance(objective, std::move(guess), sketch, monitor, result);
  VectorX<T> z = solution.z.template cast<T>();
  follow_recessions(objective, solution.recessions, z);
  const View<T> Z{z.data(), n + 1, basis.cols(), 1, n + 1};
  result.rank = project_contrasts<T>(objective.row_design(), options.weights, Z);
  const MatrixX<T> parameters = basis.expand_columns(Z);
  result.x = copy_to_matrix<T>(view(parameters).middle_rows(0, n));
  result.intercept = parameters.row(n);
  if (!options.standard_errors && !options.covariance) return result;

  const GlmInference<T> inference(objective, solution.z, result.rank);
  const T validity = has_reached_limit(result) ? 1 : not_computed<T>;
  if (options.covariance)
    result.covariance = validity * compute_class_covariance(inference, basis, n, *options.covariance);
  if (!options.standard_errors) return result;
  const MatrixX<T> C = compute_class_covariance(inference, basis, n, {.intercept = options.intercept});
  result.standard_errors = MatrixX<T>(n, K);
  result.intercept_standard_error = make_constant_vector<T>(K, 0);
  for (Index e = 0, count = C.rows() / K; e < C.rows(); ++e) {
    T& error =
        e % count < n ? result.standard_errors(e % count, e / count) : result.intercept_standard_error[e / count];
    error = validity * std::sqrt(C(e, e));
  }
  return result;
}
SKETCHLS_COMPILED_REAL(solve_multinomial);

}  // namespace sketchls::detail
