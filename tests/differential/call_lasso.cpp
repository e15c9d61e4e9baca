#include <sketchls/lasso.hpp>
#include <sketchls/lasso_path.hpp>

#include "differential/calls.hpp"

namespace differential::lasso_calls {

/// Fits one λ, directly or, if `use_path`, as the last of a path of five.
void run_lasso(const Case& problem, bool use_path, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGap;
  answer.penalty = draw_l1_penalty(problem, random);
  const double lambda = answer.penalty.lambda;
  const bool positive = random.bernoulli(0.25);
  if (positive) {
    answer.call_description = "positive";
    answer.penalty = make_non_negative_bounds(problem);
    answer.penalty.lambda = lambda;
  }
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    sketchls::LassoOptions<typename Mat::Scalar> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .positive = positive};
    if (use_path) options.lambdas = {16 * lambda, 8 * lambda, 4 * lambda, 2 * lambda, lambda};
    answer.tolerance = options.tolerance;
    const auto fit =
        use_path ? sketchls::lasso_path(A, b, options).fits.back() : sketchls::lasso(A, b, lambda, options);
    record_result(fit, answer);
    answer.duality_gap = fit.duality_gap;
  });
}

void call_lasso(const Case& problem, Random& random, Answer& answer) { run_lasso(problem, false, random, answer); }
void call_lasso_path(const Case& problem, Random& random, Answer& answer) { run_lasso(problem, true, random, answer); }

const Registration registration{{"lasso", 0.15, call_lasso}, {"lasso_path", 0.05, call_lasso_path}};

}  // namespace differential::lasso_calls
