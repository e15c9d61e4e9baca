#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/glm.hpp>
#include <sketchls/solvers/glm/lasso_fitter.hpp>
#include <sketchls/solvers/glm/lasso_validation.hpp>

namespace sketchls {
namespace detail {

template <RealScalar T, GlmFamily Family>
GlmLassoData<T> make_glm_lasso_data(OperatorPtr<T> A, ConstView<T> y, const Family& family,
                                    const VectorOption<T>& offset) {
  check_glm_call<T>(*A, y, family, {.offset = offset});
  return {std::move(A), y, erase_family(family), offset};
}

}  // namespace detail

/// Minimises ½ Σ wᵢ·deviance(yᵢ, μᵢ) + lambda·‖x‖₁, or an elastic net, with the options of `lasso`. Zeros in x are
/// exact.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`. It is not modified.
/// \param y A dense vector with a response for each row of A.
/// \param family Any family of `glm` but `Multinomial`. `Huber{}` takes the robust scale of y about its mean.
/// \param lambda The penalty. The loss is a sum, so glmnet's `lambda` is this over the total weight.
/// \param options The other terms of the objective, and the limits. `standardise` uses these weights alone.
/// \param offset A term of each row's linear predictor; empty for zeros.
/// \throws std::invalid_argument as `lasso` does, and if a response is out of range.
///
/// \code
/// auto fit = glm_lasso(A, y, Binomial{}, lambda, {.intercept = true, .standardise = true});
/// \endcode
template <RealMatrixLike Mat, VectorFor<Mat> Vec, GlmFamily Family>
[[nodiscard]] GlmLassoResult<ScalarOf<Mat>> glm_lasso(const Mat& A, const Vec& y, const Family& family, double lambda,
                                                      const LassoOptions<ScalarOf<Mat>>& options = {},
                                                      const VectorOption<ScalarOf<Mat>>& offset = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_glm_lasso<T>(
      detail::make_glm_lasso_data<T>(detail::as_glm_operator(A), *detail::DenseArgument<T>(y), family, offset), lambda,
      options);
}

/// The fits of `glm_lasso` for a descending sequence of penalties, which `options` gives as for `lasso_path`. For a
/// tall dense A, each takes about four passes. The other arguments are those of `glm_lasso`.
template <RealMatrixLike Mat, VectorFor<Mat> Vec, GlmFamily Family>
[[nodiscard]] LassoPath<ScalarOf<Mat>, GlmLassoResult<ScalarOf<Mat>>> glm_lasso_path(
    const Mat& A, const Vec& y, const Family& family, const LassoOptions<ScalarOf<Mat>>& options = {},
    const VectorOption<ScalarOf<Mat>>& offset = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_glm_lasso_path<T>(
      detail::make_glm_lasso_data<T>(detail::as_glm_operator(A), *detail::DenseArgument<T>(y), family, offset),
      options);
}

/// The fit of `glm_lasso_path` whose mean held-out deviance is the smallest. The folds and the extension of the default
/// grid are those of `lasso_cv`, and the other arguments are those of `glm_lasso`.
template <RealMatrixLike Mat, VectorFor<Mat> Vec, GlmFamily Family>
[[nodiscard]] LassoCvResult<ScalarOf<Mat>, GlmLassoResult<ScalarOf<Mat>>> glm_lasso_cv(
    const Mat& A, const Vec& y, const Family& family, const LassoOptions<ScalarOf<Mat>>& options = {},
    const VectorOption<ScalarOf<Mat>>& offset = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_glm_lasso_cv<T>(
      detail::make_glm_lasso_data<T>(detail::as_glm_operator(A), *detail::DenseArgument<T>(y), family, offset),
      options);
}

}  // namespace sketchls
