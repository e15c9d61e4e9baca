// `ridge_cv` and `lasso_cv` with their default grids. The chosen fit is verified like any other. Its validation error
// is compared with that of a brute-force grid, which spans every penalty that the scalar type can resolve.

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <utility>
#include <vector>

#include <sketchls/lasso_cv.hpp>
#include <sketchls/ridge_cv.hpp>

#include "differential/calls.hpp"
#include "differential/validation_oracle.hpp"

namespace differential::cross_validation_calls {

using ErrorFunction = std::function<std::vector<Long>(const Case&, const std::vector<double>&)>;

/// The reference errors are computed only for cases with (m + n)·n² at most this.
constexpr Index max_reference_flops = 20000;
constexpr double reference_step = 1.0 / 3;  // decades
/// A smaller error must hold on this many consecutive penalties, which span more than a step of the library's grid.
constexpr Index window_size = 3;
constexpr Long relative_tolerance = 0.01;

/// What the library reported.
struct Choice {
  double penalty = 0;
  double mean_error = 0;
  Long resolution = 0;        ///< The difference between two mean errors that the library treats as none.
  Long prediction_error = 0;  ///< The root mean square by which the predictions of a fold's fit may be inexact.
};

/// Three folds, each with a row of positive weight; or none if the case has too few such rows.
std::vector<int> draw_folds(const Case& problem, Random& random) {
  constexpr int fold_count = 3;
  std::vector<int> fold_of_row;
  int weighted_row_count = 0;
  for (Index i = 0; i < problem.A.rows(); ++i) {
    const auto fold = static_cast<int>(random.below(fold_count));
    const bool has_weight = problem.weights.size() == 0 || problem.weights[i] > 0;
    fold_of_row.push_back(has_weight && weighted_row_count < fold_count ? weighted_row_count++ : fold);
  }
  return weighted_row_count == fold_count ? fold_of_row : std::vector<int>();
}

Case remove_ridge(Case problem) {
  problem.ridge = 0;
  return problem;
}

/// Changes each weighted column of A, and b, by a random backward error of 32ε relative to its largest entry.
Case perturb(Case problem, Random& random) {
  const Eigen::VectorXd roots = get_weights(problem).cwiseSqrt();
  const auto add_noise = [&](auto&& column) {
    const double size = 32 * problem.epsilon() * column.cwiseProduct(roots).cwiseAbs().maxCoeff();
    for (Index i = 0; i < roots.size(); ++i) column[i] += roots[i] > 0 ? size * random.signed_uniform() / roots[i] : 0;
  };
  for (Index j = 0; j < problem.A.cols(); ++j) add_noise(problem.A.col(j));
  add_noise(problem.b);
  return problem;
}

/// Descends from 10^high to 10^low.
std::vector<double> make_reference_grid(Long high, Long low) {
  std::vector<double> grid;
  for (Index l = 0; high - l * reference_step >= low; ++l)
    grid.push_back(static_cast<double>(std::pow(10.0L, high - l * reference_step)));
  return grid;
}

/// Sets a fault if `choice` has the wrong error, or `grid` has a smaller one. A reference error counts only if
/// rounding errors in the data do not change it, which is tested once a fault is suspected.
void compare_with_reference(const Case& problem, const Choice& choice, std::vector<double> grid,
                            const ErrorFunction& compute_errors, Random& random, Answer& answer) {
  constexpr int perturbation_count = 4;
  const auto position = grid.insert(std::ranges::lower_bound(grid, choice.penalty, std::greater{}), choice.penalty);
  const Index chosen = position - grid.begin();
  std::vector<Long> errors = compute_errors(problem, grid);
  const Long margin = relative_tolerance * choice.mean_error + choice.resolution;
  const Long inexactness = choice.prediction_error * (2 * std::sqrt(choice.mean_error) + choice.prediction_error);
  const Long chosen_error = std::fmin(Long{choice.mean_error}, errors[chosen]);
  const auto is_smaller = [&](Long error) { return error < chosen_error - margin; };
  for (int round = 0;; ++round) {
    const bool is_wrong = std::abs(errors[chosen] - choice.mean_error) > margin + inexactness;
    const auto window = std::ranges::search_n(errors, window_size, true, {}, is_smaller);
    if (!is_wrong && window.empty()) return;
    if (round == perturbation_count) {
      const Index index = is_wrong ? chosen : std::ranges::min_element(window) - errors.begin();
      answer.fault = is_wrong ? "mean_error is not that of the penalty" : "the grid misses the minimum";
      answer.evidence = std::format("{:.4} at {:.3}, but the reference has {:.4} at {:.3}", choice.mean_error,
                                    choice.penalty, errors[index], grid[index]);
      return;
    }
    const std::vector<Long> perturbed = compute_errors(perturb(problem, random), grid);
    for (std::size_t l = 0; l < errors.size(); ++l) {
      if (!(std::abs(perturbed[l] - errors[l]) <= relative_tolerance / 4 * errors[l])) errors[l] = NAN;
    }
  }
}

bool needs_reference(const Case& problem, const Answer& answer) {
  return answer.termination == Termination::Converged &&
         (problem.A.rows() + problem.A.cols()) * problem.A.cols() * problem.A.cols() <= max_reference_flops;
}

/// The logarithms of the largest and the smallest column size that is not zero.
std::pair<Long, Long> get_size_decades(const Oracle& oracle) {
  const Long max_size = oracle.column_norms.maxCoeff();
  if (max_size == 0) return {0, 0};
  const Long min_size = (oracle.column_norms.array() > 0).select(oracle.column_norms, max_size).minCoeff();
  return {std::log10(max_size), std::log10(min_size)};
}

void call_ridge_cv(const Case& given, Random& random, Answer& answer) {
  const Case problem = remove_ridge(given);
  std::vector<int> folds = draw_folds(problem, random);
  const bool leave_one_out = random.bernoulli(0.5);
  Choice choice;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    sketchls::RidgeOptions<typename Mat::Scalar> options{.intercept = problem.intercept, .weights = w};
    if (folds.empty()) {
      answer.ridge = given.ridge;
      options.ridges = {given.ridge};
      return record_result(sketchls::ridge_path(A, b, options).fits[0], answer);
    }
    if (!leave_one_out) options.fold_of_row = folds;
    auto cv = sketchls::ridge_cv(A, b, options);
    if (leave_one_out && !cv.leave_one_out) {  // the oracle does not know the library's random folds
      options.fold_of_row = folds;
      cv = sketchls::ridge_cv(A, b, options);
    }
    record_result(cv, answer);
    answer.call_description = std::format("{} folds, {} ridges", cv.folds, cv.ridges.size());
    answer.ridge = cv.ridge;
    choice = {cv.ridge, cv.mean_error[cv.best]};
    if (cv.leave_one_out) options.fold_of_row = {};
    folds = options.fold_of_row;
  });
  if (choice.penalty == 0 || !needs_reference(problem, answer)) return;
  const Oracle oracle(problem);
  choice.resolution = std::pow(32 * problem.epsilon() * oracle.b_norm, 2) / oracle.total_weight;
  // The fits of the folds are not refined, so they keep at least half their digits.
  choice.prediction_error = std::sqrt(problem.epsilon() * oracle.b.squaredNorm() / oracle.total_weight);
  const auto [high, low] = get_size_decades(oracle);
  const auto compute_errors = [&](const Case& data, const std::vector<double>& ridges) {
    return folds.empty() ? compute_leave_one_out_errors(data, ridges) : compute_ridge_fold_errors(data, folds, ridges);
  };
  compare_with_reference(problem, choice, make_reference_grid(2 * high + 8, 2 * (low + std::log10(oracle.cutoff))),
                         compute_errors, random, answer);
}

void call_lasso_cv(const Case& given, Random& random, Answer& answer) {
  const Case problem = remove_ridge(given);
  const std::vector<int> folds = draw_folds(problem, random);
  if (given.ridge > 0) answer.ridge = 0;
  answer.guarantee = Guarantee::SmallGap;
  Choice choice;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    const sketchls::LassoOptions<typename Mat::Scalar> options{
        .intercept = problem.intercept, .weights = w, .fold_of_row = folds};
    const auto record_fit = [&](const auto& fit) {
      record_result(fit, answer);
      answer.tolerance = options.tolerance;
      answer.penalty.lambda = fit.lambda;
      answer.duality_gap = fit.duality_gap;
    };
    if (folds.empty()) return record_fit(sketchls::lasso(A, b, 1, options));
    const auto cv = sketchls::lasso_cv(A, b, options);
    record_fit(cv);
    answer.call_description = std::format("{} penalties {}", cv.path.fits.size(), cv.reason);
    choice = {cv.lambda, cv.mean_error[cv.best]};
  });
  if (folds.empty() || !needs_reference(problem, answer)) return;
  const Oracle oracle(problem);
  if (oracle.b.isZero(0)) return;
  choice.resolution = 2 * answer.tolerance * oracle.b.squaredNorm() / oracle.total_weight;
  choice.prediction_error = std::sqrt(choice.resolution);
  const auto [high, low] = get_size_decades(oracle);
  const Long b_decade = std::log10(oracle.b.norm());
  const auto compute_errors = [&](const Case& data, const std::vector<double>& lambdas) {
    return compute_lasso_fold_errors(data, folds, lambdas);
  };
  compare_with_reference(problem, choice,
                         make_reference_grid(b_decade + high + 2, b_decade + low + std::log10(oracle.cutoff)),
                         compute_errors, random, answer);
}

const Registration registration{{"ridge_cv", 0.01, call_ridge_cv}, {"lasso_cv", 0.01, call_lasso_cv}};

}  // namespace differential::cross_validation_calls
