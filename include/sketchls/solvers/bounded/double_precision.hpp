#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/solvers/bounded/solver.hpp>

namespace sketchls::detail {

/// The same options for another scalar type. `options` must outlive the result.
template <RealScalar To, RealScalar From>
LstsqOptions<To> convert_options(const LstsqOptions<From>& options) {
  const auto convert_option = []<Option Value>(const Value& value) {
    if constexpr (std::same_as<Value, MatrixX<From>>) {
      return value.template cast<To>();
    } else if constexpr (std::same_as<Value, Callback<From>>) {
      const auto forward = [&value](const Progress<To>& progress) {
        return value({progress.iteration, progress.error, progress.x.template cast<From>()});
      };
      return value ? Callback<To>(forward) : nullptr;
    } else {
      return value;
    }
  };
  LstsqOptions<To> converted;
  LstsqOptions<From>::visit_options(
      options, [&](std::string_view, const auto&... values) { converted = {convert_option(values)...}; });
  return converted;
}

/// Solves a small bounded problem of `float` data in `double`, which costs no more time at that size. For a nearly
/// singular A, a backward stable x in `float` can have several times the residual of the rounded minimiser.
///
/// Returns nothing if the problem is not small, a method was requested, or the result is outside the normal range of T.
template <std::same_as<float> T, RealScalar Double = DoubleFor<T>>
std::optional<MatrixResult<T>> solve_bounded_in_double(const Operator<T>& A, View<const T> B, const Bounds& bounds,
                                                       const LstsqOptions<T>& options) {
  constexpr Index max_entries = 1 << 14;
  constexpr double rank_margin = 4;  // the documented factor within which a singular value may count as rank
  if (!A.shape().has_rows() || options.method != Method::Automatic ||
      std::max<Index>(A.rows(), 1) * (A.cols() + B.cols) > max_entries)
    return std::nullopt;
  const auto [lower, upper] = round_bounds<T>(bounds, A.cols());
  const OperatorPtr<Double> double_A{make_owning_operator<Double>(to_dense(A).template cast<Double>())};
  const MatrixX<Double> double_B = copy_to_matrix<T>(B).template cast<Double>();
  LstsqOptions<Double> double_options = convert_options<Double>(options);
  if (options.rank_tolerance == 0)
    double_options.rank_tolerance = compute_default_null_cutoff<T>(A.cols()) / rank_margin;
  // A smaller tolerance resolves gradient components along singular values near the cutoff.
  if (options.tolerance >= 0 && options.tolerance <= epsilon<T>) double_options.tolerance = epsilon<T> / 1024.0;
  MatrixResult<Double> fit =
      solve_bounded_least_squares<Double>(double_A, view(double_B), Bounds(lower, upper), double_options);
  const auto is_normal = [](double value) {
    return value == 0 ||
           (std::abs(value) >= std::numeric_limits<T>::min() && std::abs(value) <= std::numeric_limits<T>::max());
  };
  if (!std::all_of(fit.x.data(), fit.x.data() + fit.x.size(), is_normal)) return std::nullopt;

  // The intercept and the residual are those of the rounded x.
  MatrixResult<T> result;
  result.x = fit.x.template cast<T>();
  result.backward_error = fit.backward_error.template cast<T>();
  for (T& error : result.backward_error) error = std::max(error, epsilon<T> / 2);
  const Problem<Double> problem(double_A, view(double_B), extract_terms<Double>(double_options));
  const MatrixX<Double> rounded_x = result.x.template cast<Double>();
  fit = problem.make_result({Summary(fit), problem.scale_solution(view(rounded_x))});
  result.intercept = fit.intercept.template cast<T>();
  result.residual_norm = fit.residual_norm.template cast<T>();
  result.r_squared = fit.r_squared.template cast<T>();
  static_cast<Summary&>(result) = std::move(static_cast<Summary&>(fit));
  return all_finite(result.intercept) ? std::optional(std::move(result)) : std::nullopt;
}

/// `solve_bounded_least_squares`, run in `double` if the problem is small and in `float`.
template <RealScalar T>
MatrixResult<T> solve_bounded(const OperatorPtr<T>& A, View<const T> B, const Bounds& bounds,
                              const LstsqOptions<T>& options) {
  if constexpr (std::same_as<T, float>) {
    if (auto result = solve_bounded_in_double<T>(*A, B, bounds, options)) return std::move(*result);
  }
  return solve_bounded_least_squares<T>(A, B, bounds, options);
}
SKETCHLS_COMPILED_REAL(solve_bounded);

}  // namespace sketchls::detail
