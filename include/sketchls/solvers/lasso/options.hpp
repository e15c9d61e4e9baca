#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/problem/terms.hpp>
#include <sketchls/regularizers/duality_gap.hpp>

namespace sketchls {
/// The options of `lasso`, `lasso_path` and `lasso_cv`, which minimise
/// ½ Σ wᵢ(bᵢ − c − aᵢᵀx)² + Σ fⱼ(λ·l1_ratio·|sⱼxⱼ| + ½(ridge + λ(1 − l1_ratio))·(sⱼxⱼ)²).
/// Designated initialisers follow this order.
template <RealScalar T>
struct LassoOptions {
  double ridge = 0;           ///< Adds an ℓ₂ term independent of λ. At λ = 0 it is the ridge of `lstsq`.
  double l1_ratio = 1;        ///< The fraction of λ that goes to the ℓ₁ term, in (0, 1]. The rest goes to the ℓ₂ term.
  bool intercept = false;     ///< Whether to fit the constant term c, which is never penalised.
  VectorOption<T> weights{};  ///< The weights w, one for each row; empty for ones. Zero leaves a row out.
  /// Whether sⱼ is the weighted root mean square of column j, about its mean if c is fitted. Otherwise it is 1.
  bool standardise = false;
  /// The factors f, one for each column; empty for ones. Zero leaves a coefficient unpenalised.
  VectorOption<T> penalty_factors{};
  bool positive = false;  ///< Whether to require x ≥ 0, penalised or not. The intercept stays free.

  /// The penalties of a path, in any order. If empty, a geometric grid descends from the smallest λ at which every
  /// penalised coefficient is zero.
  List<double> lambdas{};
  int path_length = 100;  ///< The number of penalties in that grid.
  /// The last penalty of that grid over its first. 0 means 1e-3, or 1e-2 if A is wide, and lets `lasso_cv` extend the
  /// grid until it contains the minimum of the error.
  double path_ratio = 0;

  int folds = 5;             ///< The number of folds in cross-validation. Rows are assigned at random.
  List<int> fold_of_row{};   ///< Each row's fold, numbered from 0, in place of random folds.
  Seed seed = default_seed;  ///< Seeds the random folds, and the sample of rows that a tall problem starts from.

  VectorX<T> guess{};  ///< The initial iterate. It is ignored if its objective exceeds that of zero.
  /// The duality gap over ½‖b‖² at which a fit stops: 1e-10, or 1e-5 in `float`.
  double tolerance = detail::default_gap_tolerance<T>;
  int max_iterations = 10000;  ///< The maximum iterations for each penalty.
  Callback<T> callback{};      ///< Receives each iterate and its relative gap, and can stop the whole run.
  SKETCHLS_OPTIONS(ridge, l1_ratio, intercept, weights, standardise, penalty_factors, positive, lambdas, path_length,
                   path_ratio, folds, fold_of_row, seed, guess, tolerance, max_iterations, callback)
};

/// The fit for one penalty.
template <RealScalar T>
struct LassoResult : Result<T> {
  double lambda = 0;  ///< The penalty.
  /// The objective is at most this far above its minimum.
  double duality_gap = std::numeric_limits<double>::infinity();
  /// The duality gap over ½‖b‖², with b weighted and centred.
  double relative_gap = std::numeric_limits<double>::infinity();
};

/// The fits for a sequence of penalties.
template <RealScalar T, std::derived_from<LassoResult<T>> Fit = LassoResult<T>>
struct LassoPath {
  std::vector<Fit> fits;  ///< The largest penalty comes first. They end early if the callback stops them.

  /// Whether every fit has converged.
  [[nodiscard]] bool converged() const {
    return std::ranges::all_of(fits, [](const Summary& fit) { return fit.converged(); });
  }
};

/// The fit to all the data at the penalty with the minimum cross-validated error. Its status covers the folds too.
template <RealScalar T, std::derived_from<LassoResult<T>> Fit = LassoResult<T>>
struct LassoCvResult : Fit {
  LassoPath<T, Fit> path;          ///< The fits to all the data, for every penalty.
  VectorX<double> mean_error;      ///< The weighted mean squared error, or deviance, on held-out rows, for each fit.
  VectorX<double> standard_error;  ///< The standard error of that mean, from its variance over the folds.
  MatrixX<double> fold_error;      ///< The mean error of each fold, in a column each, with a row for each fit.
  Index best = 0;                  ///< The index of this fit in the path.
  Index sparsest = 0;              ///< The index of the largest penalty within one standard error of the best.
};

namespace detail {

inline void require_penalty(double value, std::string_view name) {
  require_range(value >= 0 && is_finite(value), name, "finite and non-negative", value);
}

/// The `reason` of a fit, prefixed with its penalty.
inline std::string add_lambda(double lambda, std::string_view reason) {
  return format_message("at lambda = {}: {}", lambda, reason);
}

/// Every check of `solve_lasso` that needs no communication, except whether A and b are finite.
template <RealScalar T>
void check_lasso_arguments(const Operator<T>& A, ConstView<T> b, double lambda, const LassoOptions<T>& options) {
  require_matching_rows(A, b);
  require_penalty(lambda, "lambda");
  check_terms(extract_terms<T>(options), A.cols());
  require_range(options.l1_ratio > 0 && options.l1_ratio <= 1, "l1_ratio", "above 0 and at most 1", options.l1_ratio);
  static_cast<void>(compute_root_weights<T>(view(options.weights), A.rows()));
  static_cast<void>(Monitor<T>(options, A.cols()));
}

}  // namespace detail
}  // namespace sketchls
