#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/solvers/lasso/fitter.hpp>

namespace sketchls::detail {

/// Fits a sequence of penalties with warm starts, as `LassoFitter` does.
template <class Fitter, class T>
concept PathFitter = requires(Fitter& fitter, double lambda) {
  { fitter.fit(lambda) } -> std::derived_from<LassoResult<T>>;
  { fitter.problem() } -> std::convertible_to<const LassoProblem<T>&>;
  { fitter.gradient() } -> std::convertible_to<VectorX<double>>;
  { fitter.is_stopped() } -> std::same_as<bool>;
};

/// Returns the number of penalties.
template <RealScalar T>
Index check_path_arguments(const Operator<T>& A, ConstView<T> b, const LassoOptions<T>& options) {
  check_lasso_arguments(A, b, 0, options);
  for (const double lambda : options.lambdas) require_penalty(lambda, "lambdas");
  require_range(options.path_length >= 1 && options.path_length <= 1000000, "path_length", "from 1 to 1000000",
                options.path_length);
  require_range(options.path_ratio >= 0 && options.path_ratio < 1, "path_ratio", "at least 0 and below 1",
                options.path_ratio);
  return options.lambdas.empty() ? options.path_length : std::ssize(options.lambdas);
}

/// Whether `copies` of the whole Gram matrix fit in memory, and forming it costs less than the passes for `fits` fits.
template <RealScalar T>
bool is_full_gram_cheaper(const LassoData<T>& data, Index fits, Index copies) {
  constexpr double passes_per_fit = 2;
  const Index n = data.cols();
  return data.cost.global_shape().has_rows() && n <= data.rows() &&
         static_cast<double>(n) * std::sqrt(copies) <= 2.0 * static_cast<double>(data.cost.max_gram_columns()) &&
         n <= data.cost.max_gram_columns() && fits > 2 &&
         data.cost.estimate_gram_cost(n) < passes_per_fit * static_cast<double>(fits);
}

/// The penalties in descending order. The default grid starts where the first penalised coefficient is about to leave
/// zero.
template <RealScalar T, PathFitter<T> Fitter>
std::vector<double> make_penalty_grid(Fitter& fitter) {
  const LassoOptions<T>& options = fitter.problem().options();
  std::vector<DoubleFor<T>> lambdas = options.lambdas;
  std::ranges::sort(lambdas, std::greater<>());
  if (!lambdas.empty()) return lambdas;

  fitter.fit(std::numeric_limits<double>::infinity(), 1, false);
  double lambda_max = fitter.problem().compute_lambda_max(fitter.gradient());
  if (lambda_max == 0) lambda_max = 1;  // every penalty gives the same fit
  const Shape& shape = fitter.problem().data().cost.global_shape();
  const double default_ratio = shape.rows < shape.cols ? 1e-2 : 1e-3;
  const double ratio = options.path_ratio > 0 ? options.path_ratio : default_ratio;
  require(is_normal(lambda_max * ratio), "the penalties for this A and b are beyond the range of double: rescale them");
  for (int i = 0; i < options.path_length; ++i) {
    lambdas.push_back(lambda_max * std::pow(ratio, i / std::max(options.path_length - 1.0, 1.0)));
  }
  return lambdas;
}

/// A residual from the Gram matrix is inaccurate if it is far below b and Ax. One pass recomputes all such residuals.
template <RealScalar T>
void measure_small_residuals(const LassoProblem<T>& problem, LassoPath<T>& path) {
  constexpr double max_relative_error = 1e-12;
  const LassoData<T>& data = problem.data();
  std::vector<LassoResult<T>*> inaccurate_fits;
  MatrixX<T> X(data.cols(), path.fits.size());
  for (LassoResult<T>& fit : path.fits) {
    auto x = X.col(std::ssize(inaccurate_fits));
    x = problem.prepared().scale_solution(view(fit.x));
    const double cancellation =
        data.compute_term_magnitude(x.template cast<double>()) / (fit.residual_norm * problem.b_scale());
    if (epsilon<double> * cancellation * cancellation > std::max<double>(max_relative_error, epsilon<T>))
      inaccurate_fits.push_back(&fit);
  }
  const Index count = std::ssize(inaccurate_fits);
  if (count == 0) return;
  const VectorX<T> norms = residual_norms<T>(*data.A, view(X).middle_cols(0, count),
                                             {data.b.data, data.b.rows, count, data.b.row_stride, 0});
  for (Index c = 0; c < count; ++c) inaccurate_fits[c]->residual_norm = norms[c] / static_cast<T>(problem.b_scale());
}

template <RealScalar T, PathFitter<T> Fitter>
auto follow_path(Fitter& fitter, const std::vector<double>& lambdas) {
  LassoPath<T, decltype(fitter.fit(0))> path;
  for (const double lambda : lambdas) {
    path.fits.push_back(fitter.fit(lambda));
    if (!fitter.is_stopped()) continue;
    if (path.fits.size() < lambdas.size()) {
      path.fits.back().status = Status::Stopped;
      path.fits.back().reason = add_lambda(lambda, "the callback returned false");
    }
    break;
  }
  if constexpr (std::same_as<Fitter, LassoFitter<T>>) {
    if (fitter.problem().data().has_gram()) measure_small_residuals(fitter.problem(), path);
  }
  return path;
}

template <RealScalar T>
LassoPath<T> solve_lasso_path(OperatorPtr<T> A, View<const T> b, const LassoOptions<T>& options) {
  const Index length = check_path_arguments(*A, b, options);
  LassoFitter<T> fitter(std::move(A), b, options);
  if (LassoData<T>& data = fitter.problem().data(); is_full_gram_cheaper(data, length, 1)) {
    const Submatrix<T> all(*data.A, Selection::all(b.rows), Selection::all(data.cols()));
    data.gram = all.compute_gram(data.b, Precision::Full);
  }
  return follow_path<T>(fitter, make_penalty_grid<T>(fitter));
}
SKETCHLS_COMPILED_REAL(solve_lasso_path);

}  // namespace sketchls::detail
