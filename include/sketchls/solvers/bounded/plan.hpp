#pragma once

#include <algorithm>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/precondition/gram.hpp>

namespace sketchls::detail {

/// Lists the methods for a bounded problem, cheapest first. The Gram methods and `TallQR` denote the active-set method
/// on that factor. `data_rows` excludes the ridge rows, and `Workload::first_method` is the caller's choice.
template <RealScalar T>
std::vector<Method> plan_bounded(const CostModel<T>& model, Index data_rows) {
  constexpr double iterative_passes = 300;  // of the projected Newton method on an easy problem
  constexpr double qr_passes = 50;          // of the active-set method on a wide A itself
  const Shape& shape = model.shape();
  const Index n = shape.cols;
  const bool is_dense_and_tall = shape.is_dense() && data_rows >= n;
  const bool square_fits = n <= dense_factor_limit || is_dense_and_tall;
  const bool copy_fits =
      shape.rows < n && (shape.is_dense() || shape.rows * n <= dense_factor_limit * dense_factor_limit);
  const double pass_cost = model.estimate_normal_product_cost(1) * static_cast<double>(model.workload().rhs_count) +
                           model.machine().call_overhead;
  const double gram_passes = GramFactory<T>{Precision::Full, typical_sigma_min}.estimate_cost(model) / pass_cost;

  // A sketched method of `lstsq` maps to the same factor of A itself, and any other to the iterative method.
  Method requested = model.workload().first_method;
  if (requested == Method::SketchGram) requested = Method::Gram;
  if (requested == Method::SketchQR || requested == Method::CholeskyQR) requested = Method::TallQR;
  if (requested > Method::TallQR) requested = Method::ProjectedNewton;

  std::vector<Method> plan;
  const auto add_method = [&](Method method) {
    if (!std::ranges::contains(plan, method)) plan.push_back(method);
  };
  if (requested == Method::ProjectedNewton || (requested != Method::Automatic && square_fits)) add_method(requested);
  const bool prefers_factor = is_dense_and_tall || (shape.is_dense() && copy_fits);
  if (!prefers_factor && (!square_fits || iterative_passes < gram_passes)) add_method(Method::ProjectedNewton);
  if (shape.is_dense() && data_rows >= 2 * n)
    add_method(GramFactory<T>::make_cheapest(model, typical_sigma_min).method());
  if (square_fits && !(copy_fits && qr_passes < gram_passes)) add_method(Method::Gram);
  if (square_fits || copy_fits) add_method(Method::TallQR);
  return plan;
}

}  // namespace sketchls::detail
