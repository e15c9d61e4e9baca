#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/sketches/row_sampling.hpp>

namespace sketchls {

/// The options of `row_sampling_ls`.
struct RowSamplingOptions {
  double ridge = 0;                        ///< Adds ridge·‖x‖² to the objective.
  bool intercept = false;                  ///< Whether to fit a constant term, which is never penalised.
  VectorOption<double> weights{};          ///< The weights of the squared residuals, one for each row; empty for ones.
  Sampling sampling = Sampling::Leverage;  ///< What a row's probability is proportional to.
  /// The size of the sample. With 0, the uniform rule keeps each row with probability 10·n·ln n/m, and the others take
  /// 24n + 400 rows.
  Index rows = 0;
  Seed seed = default_seed;  ///< Seeds the sampling.
  SKETCHLS_OPTIONS(ridge, intercept, weights, sampling, rows, seed)
};

namespace detail {

/// Solves the sampled problem, or rejects a sample that lost rank. All ridge rows are kept.
template <FloatingScalar T>
FactorizationResult<T> solve_sample(const Problem<T>& problem, const RowSample<T>& sample,
                                    const VectorX<RealOf<T>>& norms) {
  constexpr Index max_qr_columns = 64;
  if (sample.size() == 0) return Rejected{"The sample is empty."};
  const WorkingMatrix<T>& A = problem.matrix();
  OperatorPtr<T> SA = sample.make_operator(problem.data());
  if (A.has_ridge()) SA = std::make_shared<Ridge<T>>(SA, A.damping());
  MatrixX<T> Sb = make_zero_matrix<T>(SA->rows(), 1);
  sample.gather_rows(DenseOperator<T>(problem.b()), view(Sb));
  // QR would cause fill-in. If σ_min ≥ ε^(1/6), the normal equations retain two thirds of the digits.
  if (SA->shape().has_sparse_rows() && SA->cols() > max_qr_columns) {
    FactorizationResult<T> gram_result =
        factor_by_gram<T>({A}, *SA, view(Sb), Precision::Full, std::pow(epsilon<T>, 1.0 / 6));
    if (std::holds_alternative<Factor<T>>(gram_result)) return gram_result;
  }
  return factor_by_qr<T>({A}, *SA, view(Sb), {.norms = norms});
}

/// Computes the residual of a sample's solution, and returns whether it is within 5% of the minimum. With d rows
/// sampled by leverage, the squared residual exceeds the minimum by a fraction of about n/d.
template <FloatingScalar T>
bool is_near_optimal(const Problem<T>& problem, const Factor<T>& factor, const VectorX<RealOf<T>>& norms,
                     Solution<T>& solution) {
  constexpr double max_squared_excess = 0.075;
  const Fused<T> fused = gradient<T>(problem.A(), view(factor.X), problem.b());
  solution.residual_norms = compute_square_roots(fused.squared_norms);
  // The norm of the residual's projection onto the range of A.
  const double projection = compute_norm(factor.M->solve_adjoint(fused.G));
  const double rounding_bound =
      16 * epsilon<T> * std::sqrt(static_cast<double>(problem.cols())) * compute_norm(factor.X, norms.data());
  return projection <= std::sqrt(max_squared_excess) * solution.residual_norms[0] + rounding_bound;
}

template <FloatingScalar T>
Result<T> solve_row_sampling(const OperatorPtr<T>& A, View<const T> b, const RowSamplingOptions& options) {
  Problem<T> problem(A, b, extract_terms<T>(options));
  require_rows(problem.data().shape(), "row_sampling_ls");
  require_range(options.rows >= 0, "rows", "non-negative", options.rows);
  const auto m = static_cast<double>(problem.data().rows());
  const auto n = static_cast<double>(problem.cols());
  const double default_sample_size = 24 * n + 400;
  const bool is_bernoulli = options.sampling == Sampling::Uniform && options.rows == 0;
  const bool should_check_residual = options.sampling == Sampling::Leverage && options.rows == 0;
  double sample_size = options.rows > 0 ? static_cast<double>(options.rows)
                       : is_bernoulli   ? 10 * std::max(n * std::log(n), 1.0)
                                        : default_sample_size;
  Solution<T> solution{Summary{Status::Approximate, Method::RowSampling}};
  if (n > 0 && sample_size < m && n <= m) {
    require_dense_factor_fits(problem.data().shape());
    const VectorX<RealOf<T>> norms = problem.equilibrate();
    Eigen::VectorXd p = compute_row_probabilities(problem.data(), options.sampling, options.seed);
    for (Seed round = 0; sample_size < m; ++round, sample_size = std::max(2 * sample_size, default_sample_size)) {
      if (round == 1 && options.sampling != Sampling::Leverage)
        p = compute_row_probabilities(problem.data(), Sampling::Leverage, options.seed);
      const FactorizationResult<T> factorization = solve_sample(
          problem, sample_rows<T>(p, sample_size, !is_bernoulli || round > 0, options.seed + round), norms);
      const auto* factor = std::get_if<Factor<T>>(&factorization);
      solution.attempts.push_back({Method::RowSampling, factor == nullptr ? "The sample lost rank that A has." : ""});
      if (factor == nullptr) continue;
      if (is_near_optimal(problem, *factor, norms, solution) || !should_check_residual) {
        solution.X = factor->X;
        solution.rank = factor->rank;
        solution.reason = format_message("x minimises the residual on a sample of about {} of the {} rows.",
                                         static_cast<Index>(sample_size), problem.data().rows());
        return problem.make_result(std::move(solution)).column(0);
      }
      solution.attempts.back().reason = "The residual was more than 5% above the minimum.";
    }
  }
  Result<T> full_result = LeastSquares<T>(std::move(problem), {.appended_rhs_count = 1}).solve({}).column(0);
  if (full_result.converged()) {
    full_result.status = Status::Approximate;
    full_result.reason = "No smaller sample was adequate, so x minimises the residual on all the rows.";
  }
  full_result.method = Method::RowSampling;
  full_result.attempts.insert(full_result.attempts.begin(), solution.attempts.begin(), solution.attempts.end());
  return full_result;
}
SKETCHLS_COMPILED(solve_row_sampling);

}  // namespace detail

/// Solves the least-squares problem of a weighted sample of the rows (Drineas, Mahoney and Muthukrishnan, 2006).
///
/// By default the rows are drawn by leverage, which costs a sketch and a pass, and one more pass checks that the
/// residual is within 5% of the minimum. A sample that fails that check, or under any rule loses rank, is replaced by
/// one of twice the size drawn by leverage. The status is `Approximate`.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param options The ridge, intercept, weights and sampling rule.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::row_sampling_ls(A, b, {.intercept = true});
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] Result<ScalarOf<Mat>> row_sampling_ls(const Mat& A, const Vec& b,
                                                    const RowSamplingOptions& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_row_sampling<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), options);
}

}  // namespace sketchls
