#pragma once

#include <concepts>
#include <memory>

#include <sketchls/core/concepts.hpp>
#include <sketchls/families/binomial.hpp>
#include <sketchls/families/gamma.hpp>
#include <sketchls/families/huber.hpp>
#include <sketchls/families/multinomial.hpp>
#include <sketchls/families/poisson.hpp>
#include <sketchls/families/tweedie.hpp>
#include <sketchls/precondition/sparse_plan.hpp>
#include <sketchls/solvers/glm/fit.hpp>
#include <sketchls/solvers/glm/multinomial.hpp>

namespace sketchls {

/// A `GlmFamily`, or `Multinomial`.
template <class Family>
concept AnyGlmFamily = GlmFamily<Family> || std::same_as<Family, Multinomial>;

namespace detail {

/// Every check of `glm` that needs no communication, except whether A is finite.
template <RealScalar T, AnyGlmFamily Family>
void check_glm_call(const Operator<T>& A, ConstView<T> y, const Family& family, const GlmOptions<T>& options) {
  check_glm_arguments(A, y, options);
  if constexpr (GlmFamily<Family>) {
    check_responses<T>(y, family.range);
  } else {
    check_classes<T>(y, options);
  }
}

template <RealScalar T, AnyGlmFamily Family>
auto fit_family(const OperatorPtr<T>& A, ConstView<T> y, const Family& family, const GlmOptions<T>& options,
                const UserSketch<T>* sketch = nullptr) {
  if constexpr (GlmFamily<Family>) {
    return solve_glm<T>(A, y, erase_family(family), options, sketch);
  } else {
    return solve_multinomial<T>(A, y, options, sketch);
  }
}

/// The matrix argument of `glm`. Its Hessians share one symbolic analysis.
template <RealMatrixLike Mat>
OperatorPtr<ScalarOf<Mat>> as_glm_operator(const Mat& A) {
  return as_solver_operator(A, {.cache = DenseMatrixLike<Mat> ? nullptr : std::make_shared<AnalysisCache>()});
}

}  // namespace detail

/// Fits a generalized linear model: logistic, multinomial, Poisson, gamma, Tweedie or robust regression, for a real A
/// of any shape and rank. If the minimiser is not unique, it returns the one of minimum norm. If there is no finite
/// one, the status is `Unbounded`.
///
/// A tall dense problem typically takes one Gram matrix in low precision, and about ten passes over A.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`. It is not modified.
/// \param y A dense vector with a response for each row of A.
/// \param family `Binomial{}`, `Multinomial{}`, `Poisson{}`, `Gamma{}`, `Tweedie{power}`, `Huber{}` or any `GlmFamily`.
/// \param options The ridge, intercept, weights, offset, inference and limits.
/// \returns A `GlmResult`, or a `MultinomialResult`. Failing to converge is a status, not an error.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or a response or an option is out
/// of range.
///
/// \code
/// auto fit = sketchls::glm(A, y, sketchls::Poisson{}, {.intercept = true, .standard_errors = true});
/// if (fit.converged()) std::cout << fit.x << '\n' << fit.predict(A_new) << '\n';
/// \endcode
template <RealMatrixLike Mat, VectorFor<Mat> Vec, AnyGlmFamily Family>
[[nodiscard]] auto glm(const Mat& A, const Vec& y, const Family& family,
                       const GlmOptions<ScalarOf<Mat>>& options = {}) {
  const auto matrix = detail::as_glm_operator(A);
  const detail::DenseArgument<ScalarOf<Mat>> responses(y);
  detail::check_glm_call(*matrix, *responses, family, options);
  return detail::fit_family(matrix, *responses, family, options);
}

/// The Newton sketch (Pilanci and Wainwright, 2017): each step sketches the square root of the Hessian at its iterate,
/// with a new seed if S has one. The result is certified on all the rows, so S affects only the time.
///
/// \param A A dense, sparse or matrix-free matrix of `float` or `double`.
/// \param y A dense vector with a response for each row of A.
/// \param family The family. For `Multinomial`, S is applied to a row for each row of A and each class.
/// \param S A sketch with several times as many rows as the model has coefficients.
/// \param options The ridge, intercept, weights, offset, inference and limits.
/// \throws std::invalid_argument as the other overload does, and if S was made for another number of rows.
template <RealMatrixLike Mat, VectorFor<Mat> Vec, AnyGlmFamily Family, SketchFor<Mat> Sketch>
[[nodiscard]] auto glm(const Mat& A, const Vec& y, const Family& family, const Sketch& S,
                       const GlmOptions<ScalarOf<Mat>>& options = {}) {
  const auto matrix = detail::as_glm_operator(A);
  const detail::DenseArgument<ScalarOf<Mat>> responses(y);
  detail::check_glm_call(*matrix, *responses, family, options);
  const auto sketch = detail::make_user_sketch<ScalarOf<Mat>>(S);
  return detail::fit_family(matrix, *responses, family, options, &sketch);
}

}  // namespace sketchls
