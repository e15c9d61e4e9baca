#pragma once

#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/operators/matrix_free.hpp>
#include <sketchls/solvers/covariance/standard_errors.hpp>

namespace sketchls {

/// The options of `lstsq`, which minimises Σ wᵢ|bᵢ − c − aᵢᵀx|² + ridge·Σ fⱼ|xⱼ|². Designated initialisers follow
/// this order.
template <FloatingScalar T>
struct LstsqOptions {
  double ridge = 0;        ///< The weight of the penalty on x.
  bool intercept = false;  ///< Whether to fit the constant term c, which is never penalised.
  /// The weights w, one for each row; empty for ones. A zero weight excludes the row.
  VectorOption<RealOf<T>> weights{};
  /// The penalty factors f, one for each column; empty for ones. A zero factor leaves the coefficient unpenalised.
  VectorOption<RealOf<T>> penalty_factors{};
  /// With the columns scaled to unit norm, a unit x with ‖Ax‖ ≤ `rank_tolerance` is a null vector. For inexact data,
  /// set it to the relative noise level. 0 means max(32, √k)·ε in double precision, and max(4, √k)·ε in single, where k
  /// is the mean number of stored entries in a row.
  double rank_tolerance = 0;
  /// Whether to find the rank of a sparse A of over 6000 columns even where iteration alone gives the solution.
  bool find_rank = false;
  /// If false, `lstsq` may return any minimiser, and `rank` may be −1. That is faster for a large sparse A.
  bool minimum_norm = true;
  bool standard_errors = false;  ///< Whether to return standard errors. Requires `ridge` = 0.
  /// The preconditioner to try first. If it fails, the solver falls back to the next.
  Method method = Method::Automatic;
  Index sketch_rows = 0;     ///< The row count of the sketch, if one is used; 0 lets the cost model choose.
  Seed seed = default_seed;  ///< Seeds the random sketch.
  /// The initial iterate, with a column for each right-hand side. It does not change the solution.
  MatrixX<T> guess{};
  /// The backward error at which refinement stops. Up to 3ε is accepted if another pass would barely reduce it.
  double tolerance = epsilon<T>;
  int max_iterations = 10000;  ///< The iteration limit, over all attempts.
  Callback<T> callback{};      ///< Called with each iterate; can stop the solver.
  SKETCHLS_OPTIONS(ridge, intercept, weights, penalty_factors, rank_tolerance, find_rank, minimum_norm, standard_errors,
                   method, sketch_rows, seed, guess, tolerance, max_iterations, callback)
};

namespace detail {

inline bool is_lstsq_method(Method method) { return method <= Method::ColumnScaling || method == Method::SparseQR; }

/// Whether the options that a direct solve of a small problem would ignore have their defaults.
template <FloatingScalar T>
bool has_only_regression_terms(const LstsqOptions<T>& options) {
  return options.penalty_factors.size() == 0 && options.rank_tolerance == 0 && !options.standard_errors &&
         options.method == Method::Automatic && options.sketch_rows == 0 && options.guess.size() == 0 &&
         options.tolerance == epsilon<T> && options.max_iterations > 0 && !options.callback;
}

template <FloatingScalar T>
void check_lstsq_options(const LstsqOptions<T>& options, Index n) {
  check_terms(extract_terms<T>(options), n);
  require_range(is_lstsq_method(options.method), "method", "one of the choices of lstsq",
                static_cast<int>(options.method));
  require_range(options.sketch_rows >= 0, "sketch_rows", "non-negative", options.sketch_rows);
  if (!options.standard_errors) return;
  require_range(options.ridge == 0, "ridge", "0 with standard_errors (a ridge biases the coefficients)", options.ridge);
  if (n > dense_factor_limit)
    reject(format_message("standard_errors are limited to {} columns, but A has {}", dense_factor_limit, n));
}

/// Validates `options` and constructs the solver for A. `workload` gives the expected number of right-hand sides.
template <FloatingScalar T>
LeastSquares<T> make_lstsq_solver(const OperatorPtr<T>& A, const LstsqOptions<T>& options, Workload workload) {
  check_lstsq_options(options, A->cols());
  workload.first_method = options.method;
  workload.sketch_rows = options.sketch_rows;
  workload.needs_exact_factor = options.standard_errors;
  workload.seed = options.seed;
  return {Problem<T>(A, extract_terms<T>(options)), workload};
}
SKETCHLS_COMPILED(make_lstsq_solver);

template <FloatingScalar T>
MatrixResult<T> solve_lstsq(LeastSquares<T>& solver, View<const T> B, const LstsqOptions<T>& options,
                            MatrixX<T> guess) {
  solver.problem().set_response(B);
  MatrixResult<T> result =
      solver.solve({std::move(guess), options.tolerance, options.max_iterations, options.callback});
  if (options.standard_errors) add_standard_errors(solver, result);
  return result;
}
SKETCHLS_COMPILED(solve_lstsq);

template <FloatingScalar T>
MatrixResult<T> solve_least_squares(const OperatorPtr<T>& A, View<const T> B, const LstsqOptions<T>& options) {
  require_matching_rows(*A, B);
  LeastSquares<T> solver = make_lstsq_solver(A, options,
                                             {.appended_rhs_count = B.cols,
                                              .rhs_count = B.cols,
                                              .needs_minimum_norm = options.minimum_norm || options.find_rank});
  return solve_lstsq(solver, B, options, options.guess);
}
SKETCHLS_COMPILED(solve_least_squares);

/// Returns a `Result` if Rhs is a vector type, and otherwise the `MatrixResult`.
template <DenseMatrixLike Rhs>
auto convert_result_for_rhs(MatrixResult<ScalarOf<Rhs>> result) {
  if constexpr (Rhs::ColsAtCompileTime == 1) {
    return result.column(0);
  } else {
    return result;
  }
}

}  // namespace detail

}  // namespace sketchls
