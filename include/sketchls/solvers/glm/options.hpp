#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <functional>
#include <optional>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/solvers/covariance/options.hpp>

namespace sketchls {

/// The options of `glm`, which minimises Σ wᵢ·deviance(yᵢ, μᵢ) + ridge·Σ fⱼxⱼ², where μᵢ is the mean for the linear
/// predictor ηᵢ = oᵢ + c + aᵢᵀx. Designated initialisers follow this order.
template <RealScalar T>
struct GlmOptions {
  double ridge = 0;           ///< The weight of the penalty on x.
  bool intercept = false;     ///< Whether to fit the constant term c, which is never penalised.
  VectorOption<T> weights{};  ///< The weights w, one for each row; empty for ones. A zero weight excludes the row.
  VectorOption<T> offset{};   ///< The offsets o, one for each row; empty for zeros.
  /// The penalty factors f, one for each column; empty for ones. A zero factor leaves the coefficient unpenalised.
  VectorOption<T> penalty_factors{};
  double rank_tolerance = 0;  ///< As in `LstsqOptions`.
  /// Whether to return standard errors, from the expected information. Requires `ridge` = 0.
  bool standard_errors = false;
  /// If it is set, the result has the covariance matrix that it describes. Requires `ridge` = 0.
  std::optional<CovarianceOptions> covariance{};
  Seed seed = default_seed;  ///< Seeds the sketches that the solver chooses itself.
  /// The initial x, with a column for each class of `Multinomial`. It is ignored if the null model fits better.
  MatrixX<T> guess{};
  /// The Newton decrement, relative to the square root of the deviance, at which the fit stops: 1e-10, or 1e-5 in
  /// `float`. A decrement at rounding level is accepted too.
  double tolerance = std::same_as<T, float> ? 1e-5 : 1e-10;
  int max_iterations = 1000;  ///< The limit on the number of steps.
  Callback<T> callback{};     ///< Called with each iterate; can stop the solver.
  SKETCHLS_OPTIONS(ridge, intercept, weights, offset, penalty_factors, rank_tolerance, standard_errors, covariance,
                   seed, guess, tolerance, max_iterations, callback)
};

/// What every result of `glm` holds, apart from its coefficients.
template <RealScalar T>
struct GlmSummary : Summary {
  double deviance = detail::not_computed<double>;  ///< Weighted, and without the penalty.
  /// The deviance of the best model without the columns of A, which keeps the offset and any intercept.
  double null_deviance = detail::not_computed<double>;
  /// Pearson's χ² over the residual degrees of freedom, or 1 if the family has no dispersion. For `Huber` it is the
  /// square of the robust scale.
  double dispersion = 1;
  /// If the status is `Unbounded`, the rows whose fitted mean tends to an end of its range, in ascending order.
  std::vector<Index> separated_rows{};
  MatrixX<T> covariance{};  ///< Empty unless it was requested. An estimate that is not determined has NaN.
};

/// The mean for a linear predictor.
using InverseLink = std::function<double(double)>;

namespace detail {

/// The means for A·x + intercept + offset.
template <RealScalar T, RowsOf<T> Mat>
VectorX<T> predict_means(const Mat& A, const VectorX<T>& x, T intercept, const VectorX<T>& offset,
                         const InverseLink& inverse_link) {
  require_size("A", A.cols(), "columns", x.size(), "one for each coefficient");
  if (offset.size() > 0) require_size("offset", offset.size(), "entries", A.rows(), "one for each row of A");
  VectorX<T> values = offset.size() > 0 ? offset : make_constant_vector<T>(A.rows(), 0);
  values.noalias() += as_matrix(A) * x;
  for (T& value : values) value = static_cast<T>(inverse_link(value + intercept));
  return values;
}

}  // namespace detail

/// A fitted generalized linear model. Its x is always finite.
template <RealScalar T>
struct GlmResult : GlmSummary<T> {
  VectorX<T> x;                    ///< The coefficients.
  T intercept = 0;                 ///< The constant term, if one was fitted.
  VectorX<T> standard_errors;      ///< One for each coefficient; empty unless they were requested.
  T intercept_standard_error = 0;  ///< The standard error of the intercept, if requested.
  InverseLink inverse_link;        ///< That of the family.

  /// The fitted means, on the scale of y.
  /// \param A New rows, dense or sparse, with the columns that were fitted.
  /// \param offset Their offsets; empty for zeros.
  /// \throws std::invalid_argument if the sizes do not match.
  template <detail::RowsOf<T> Mat>
  [[nodiscard]] VectorX<T> predict(const Mat& A, const VectorOption<T>& offset = {}) const {
    return detail::predict_means<T>(A, x, intercept, offset, inverse_link);
  }
};

/// A fitted multinomial model. Each row of x sums to zero over the classes, and so do the intercepts.
/// The rows of `covariance` list the selected estimates of class 0, then those of class 1, and so on.
template <RealScalar T>
struct MultinomialResult : GlmSummary<T> {
  MatrixX<T> x;                         ///< The coefficients, with a column for each class.
  VectorX<T> intercept;                 ///< The constant term of each class.
  MatrixX<T> standard_errors;           ///< Empty unless they were requested.
  VectorX<T> intercept_standard_error;  ///< Empty unless they were requested.

  /// The probability of each class, in a column each.
  /// \param A New rows, dense or sparse, with the columns that were fitted.
  /// \throws std::invalid_argument if A has a different number of columns.
  template <detail::RowsOf<T> Mat>
  [[nodiscard]] MatrixX<T> predict(const Mat& A) const {
    detail::require_size("A", A.cols(), "columns", x.rows(), "one for each coefficient");
    MatrixX<T> values = intercept.transpose().replicate(A.rows(), 1);
    values.noalias() += detail::as_matrix(A) * x;
    for (auto row : values.rowwise()) {
      const T max_predictor = row.maxCoeff();
      for (T& value : row) value = std::exp(value - max_predictor);
      row /= row.sum();
    }
    return values;
  }
};

}  // namespace sketchls
