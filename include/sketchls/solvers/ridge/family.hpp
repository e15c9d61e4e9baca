#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/solvers/ridge/decomposition.hpp>
#include <sketchls/solvers/ridge/leave_one_out.hpp>
#include <sketchls/solvers/ridge/options.hpp>

namespace sketchls::detail {

/// The maximum min(m, n) of a sparse or matrix-free A that is decomposed: for leave-one-out, which requires a
/// decomposition, and for a path, where a solve for each ridge is cheaper above this size.
inline constexpr Index leave_one_out_limit = 4000;
inline constexpr Index decomposed_path_limit = 1000;

template <RealScalar T>
void check_ridge_options(const Operator<T>& A, const RidgeOptions<T>& options) {
  require(A.shape().team == nullptr, "a ridge path needs all the rows of A in one process");
  for (const double ridge : options.ridges)
    require_range(ridge >= 0 && is_finite(ridge), "each of ridges", "finite and non-negative", ridge);
  constexpr int max_path_length = 100000;
  require_range(options.path_length >= 0 && options.path_length <= max_path_length, "path_length", "from 0 to 100000",
                options.path_length);
}

/// The matrix for `RidgeFamily::compute_fits` that gives each of k right-hand sides every ridge.
inline MatrixX<double> replicate_ridges(const std::vector<double>& ridges, Index k) {
  MatrixX<double> table(k, std::ssize(ridges));
  for (Index i = 0; i < table.size(); ++i) table.data()[i] = ridges[i / k];
  return table;
}

template <RealScalar T>
struct RidgeFitOptions {
  /// Whether to refine the solutions from a decomposition against A. If not, only x and the intercept are valid.
  bool is_refined = true;
  const MatrixX<T>* guess = nullptr;  ///< The warm start of the first fit, if it takes a solve.
  int max_iterations = RefinementOptions<T>().max_iterations;  ///< For each such solve.
};

/// The ridge regressions of one A and B, from one decomposition if A allows it, or else from one solve per ridge.
template <RealScalar T>
class RidgeFamily {
 public:
  /// The arguments must outlive this. A sparse A with min(m, n) > `limit` is not decomposed.
  RidgeFamily(const OperatorPtr<T>& A, View<const T> B, const RidgeOptions<T>& options, const VectorX<T>& weights,
              Index limit)
      : A_(A),
        B_(B),
        options_(options),
        weights_(weights),
        problem_(A, B, {.intercept = options.intercept, .weights = view(weights)}),
        norms_(problem_.matrix().scale_uniformly()) {
    const Shape& shape = A->shape();
    const bool is_affordable = shape.is_dense() || std::min(shape.rows, shape.cols) <= limit;
    if (is_affordable && are_squares_representable()) svd_.emplace(problem_, norms_);
    if (svd_ && (has_lost_rank() || weights_may_hide_rank())) svd_.reset();
  }

  [[nodiscard]] bool is_decomposed() const { return svd_.has_value(); }
  [[nodiscard]] const Problem<T>& problem() const { return problem_; }

  /// The user's ridges, or a geometric grid over the spectrum of A, in descending order. Unless `path_length` is given,
  /// the grid has enough ridges for a step of at most `max_step` decades.
  [[nodiscard]] std::vector<double> make_grid(double max_step = std::numeric_limits<double>::infinity()) const {
    std::vector<double> grid = options_.ridges;
    std::ranges::sort(grid, std::greater{});
    if (!grid.empty()) return grid;
    const auto [high, low] = get_spectrum_decades();
    const int path_count = svd_ ? std::min(static_cast<int>(4 * (high - low)) + 1, 100)
                                : std::min(static_cast<int>(2 * (high - low)) + 1, 20);
    const int default_count = std::max(path_count, static_cast<int>((high - low) / max_step) + 1);
    const int count = options_.path_length > 0 ? options_.path_length : default_count;
    for (int l = 0; l < count; ++l) grid.push_back(to_user_ridge(high + (low - high) * l / std::max(count - 1, 1)));
    return grid;
  }

  /// A ridge below this changes each column by less than its rounding error.
  [[nodiscard]] double get_min_ridge() const {
    return to_user_ridge(2 * (std::log10(find_min_positive(norms_)) + std::log10(epsilon<T>)));
  }

  /// Fit l has the ridge `ridges(c, l)` for right-hand side c. An infinite ridge gives x = 0.
  [[nodiscard]] std::vector<RidgeMatrixResult<T>> compute_fits(const MatrixX<double>& ridges,
                                                               RidgeFitOptions<T> fit_options = {}) const {
    constexpr Index cases_per_pass = 256;
    const Index k = B_.cols;
    const Index batch = std::max<Index>(cases_per_pass / std::max<Index>(k, 1), 1);
    std::vector<RidgeMatrixResult<T>> results;
    for (Index first = 0; first < ridges.cols(); first += batch) {
      const Index count = std::min<Index>(batch, ridges.cols() - first);
      std::vector<RidgeCase> cases;
      for (Index i = 0; i < count * k; ++i) cases.push_back({i % k, to_damping(ridges(i % k, first + i / k))});
      const Solution<T> solutions = solve(cases, fit_options.is_refined);
      for (Index l = 0; l < count; ++l) {
        Solution<T> single{solutions, solutions.X.middleCols(l * k, k), solutions.residual_norms.segment(l * k, k),
                           solutions.backward_errors.segment(l * k, k)};
        single.status = Status::Converged;
        RidgeMatrixResult<T> result{problem_.make_result(std::move(single)), ridges.col(first + l)};
        if (k > 0 && !result.converged())
          result.reason = format_message("at ridge = {}: {}", result.ridge[0], result.reason);
        if (svd_) result.rank = k > 0 && result.ridge.minCoeff() > 0 ? problem_.cols() : svd_->spectrum().rank();
        const MatrixX<T>* guess = results.empty() ? fit_options.guess : &results.back().x;
        finish_by_lstsq(result, guess != nullptr ? *guess : result.x, fit_options.max_iterations);
        results.push_back(std::move(result));
      }
    }
    return results;
  }

  /// Estimates the fit at a ridge of 0 from the end of `path`, in at most 100 more iterations than all its fits took.
  [[nodiscard]] RidgeMatrixResult<T> compute_limit(const std::vector<RidgeMatrixResult<T>>& path) const {
    int iterations = 100;
    for (const Summary& fit : path)
      iterations = std::min(iterations + fit.iterations, RefinementOptions<T>().max_iterations);
    return compute_fits(replicate_ridges({0}, B_.cols), {false, &path.back().x, iterations})[0];
  }

  /// The errors of predicting each row from the others, with b in working units.
  [[nodiscard]] ValidationCurve compute_leave_one_out_errors(const std::vector<double>& ridges) const {
    std::vector<double> dampings;
    for (const double ridge : ridges) dampings.push_back(to_damping(ridge));
    const Regression<T>& regression = problem_.regression();
    VectorX<T> constant;
    if (options_.intercept) {
      constant = regression.root_weights() ? *regression.root_weights() : make_constant_vector<T>(B_.rows, 1);
      constant /= std::sqrt(regression.total_weight());
    }
    return LeaveOneOut<T>(svd_.value(), std::move(constant), dampings).compute_errors(ridges);
  }

 private:
  [[nodiscard]] double get_column_scale() const { return problem_.cols() > 0 ? problem_.get_column_scale(0) : 1; }
  [[nodiscard]] double to_damping(double ridge) const {
    return std::min(std::sqrt(ridge) * get_column_scale(), std::numeric_limits<double>::max());
  }

  /// The ridge that is 10^decade in working units, clamped to the range of `double`.
  [[nodiscard]] double to_user_ridge(double decade) const {
    return std::pow(10.0, std::clamp<double>(decade - 2 * std::log10(get_column_scale()),
                                             std::numeric_limits<double>::min_exponent10,
                                             std::numeric_limits<double>::max_exponent10));
  }

  /// Whether the decomposition lacks a singular value that is clearly above the rank cutoff. Near the cutoff, as in a
  /// spectrum without a gap, either rank is valid.
  [[nodiscard]] bool has_lost_rank() const {
    const Spectrum<T>& spectrum = svd_->spectrum();
    if (spectrum.rank() == spectrum.max_rank) return false;
    const RegressionTerms<T> terms{.intercept = options_.intercept,
                                   .weights = view(weights_),
                                   .rank_tolerance = rank_band_upper / 2 * problem_.matrix().null_cutoff()};
    LeastSquares<T> plain(Problem<T>(A_, B_, terms), {.seed = options_.seed});
    plain.prepare();
    return spectrum.rank() < plain.rank();
  }

  /// Only `lstsq` can distinguish a null vector from a direction that only rows of small weight determine.
  [[nodiscard]] bool weights_may_hide_rank() const {
    if (!problem_.regression().has_stiff_weights()) return false;
    return svd_->spectrum().rank() < std::min(problem_.cols(), count_positive(weights_) - (options_.intercept ? 1 : 0));
  }

  /// A ridge requires one scale for all the columns, so the squares of their norms may underflow.
  [[nodiscard]] bool are_squares_representable() const {
    return find_min_positive(norms_) * epsilon<T> >=
           std::sqrt(std::numeric_limits<T>::min()) * find_max_abs_part(norms_.data(), norms_.size(), T{1});
  }

  /// The logarithms of the default grid's ends. Without singular values, it uses the norms of A and its columns.
  [[nodiscard]] std::pair<double, double> get_spectrum_decades() const {
    const double norm = compute_norm(norms_);
    if (norm == 0 || (svd_ && svd_->spectrum().rank() == 0)) return {0, 0};
    if (!svd_) return {2 * std::log10(norm), 2 * std::log10(find_min_positive(norms_)) - 3};
    const VectorX<T>& s = svd_->spectrum().s;
    return {2 * std::log10(s[0]) + 2, 2 * std::log10(s[s.size() - 1]) - 6};
  }

  /// A case that is left to `lstsq` has an infinite backward error.
  [[nodiscard]] Solution<T> solve(const std::vector<RidgeCase>& cases, bool refined) const {
    const auto count = std::ssize(cases);
    if (svd_ && refined && count > 0 && !problem_.empty()) return svd_->solve(cases);
    VectorX<T> residuals(count);  // those of x = 0
    for (Index i = 0; i < count; ++i) residuals[i] = problem_.b_norms()[cases[i].column];
    return {Summary{}, svd_ ? svd_->solve_unrefined(cases) : make_zero_matrix<T>(problem_.cols(), count),
            std::move(residuals), make_constant_vector<T>(count, svd_ ? 0 : std::numeric_limits<T>::infinity())};
  }

  /// Solves for the right-hand sides that are not yet accurate. Adjacent ones with the same ridge share a solve.
  void finish_by_lstsq(RidgeMatrixResult<T>& result, const MatrixX<T>& guess, int max_iterations) const {
    for (Index first = 0, count = 1; first < B_.cols; first += count, count = 1) {
      const auto is_done = [&](Index c) {
        return result.backward_error[c] <= accepted_error<T> || !is_finite(result.ridge[c]);
      };
      if (is_done(first)) continue;
      const double ridge = result.ridge[first];
      while (first + count < B_.cols && !is_done(first + count) && result.ridge[first + count] == ridge) ++count;
      Problem<T> problem(A_, B_.middle_cols(first, count), {ridge, options_.intercept, view(weights_)});
      const MatrixResult<T> solved =
          LeastSquares<T>(std::move(problem), {.appended_rhs_count = count, .rhs_count = count, .seed = options_.seed})
              .solve({.guess = copy_to_matrix<T>(view(guess).middle_cols(first, count)),
                      .max_iterations = max_iterations});
      result.x.middleCols(first, count) = solved.x;
      result.intercept.segment(first, count) = solved.intercept;
      result.residual_norm.segment(first, count) = solved.residual_norm;
      result.backward_error.segment(first, count) = solved.backward_error;
      result.r_squared.segment(first, count) = solved.r_squared;
      if (result.converged() && !solved.converged()) {
        result.status = solved.status;
        result.reason = format_message("at ridge = {}: {}", ridge, solved.reason);
      }
      result.method = solved.method;
      result.iterations += solved.iterations;
      result.rank = solved.rank;
    }
  }

  const OperatorPtr<T>& A_;
  View<const T> B_;
  const RidgeOptions<T>& options_;
  const VectorX<T>& weights_;
  Problem<T> problem_;
  VectorX<T> norms_;
  std::optional<RidgeDecomposition<T>> svd_;
};

template <RealScalar T>
RidgePath<RidgeMatrixResult<T>> solve_ridge_path(const OperatorPtr<T>& A, View<const T> B,
                                                 const RidgeOptions<T>& options) {
  check_ridge_options(*A, options);
  const RidgeFamily<T> family(A, B, options, options.weights, decomposed_path_limit);
  const std::vector<double> ridges = family.make_grid();
  return {ridges, family.compute_fits(replicate_ridges(ridges, B.cols))};
}
SKETCHLS_COMPILED_REAL(solve_ridge_path);

}  // namespace sketchls::detail
