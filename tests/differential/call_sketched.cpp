#include <sketchls/solvers/gradient_descent.hpp>
#include <sketchls/solvers/preconditioned_ls.hpp>
#include <sketchls/solvers/row_sampling_ls.hpp>
#include <sketchls/solvers/sgd.hpp>
#include <sketchls/solvers/sketch_and_solve.hpp>

#include "differential/sketches.hpp"

namespace differential::sketched_calls {

void call_sketch_and_solve(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallResidual;
  answer.tolerance = max_sketch_residual_ratio;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    call_with_sketch<typename Mat::Scalar>(problem, false, random, answer, [&](const auto& S) {
      record_result(
          sketchls::sketch_and_solve(A, b, S, {.ridge = problem.ridge, .intercept = problem.intercept, .weights = w}),
          answer);
    });
  });
}

void call_row_sampling_ls(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallResidual;
  answer.tolerance = 1.05;
  const sketchls::Seed seed = random.bits();
  call_with_arguments(problem, [&](const auto& A, const auto& b, const auto& w) {
    record_result(sketchls::row_sampling_ls(
                      A, b, {.ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .seed = seed}),
                  answer);
  });
}

void call_preconditioned_ls(const Case& problem, Random& random, Answer& answer) {
  const bool direct = random.bernoulli(0.4);
  if (direct) answer.call_description = "direct ";
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    using T = typename Mat::Scalar;
    const sketchls::PreconditionedOptions<T> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .direct = direct};
    if (random.bernoulli(0.3)) return record_result(sketchls::preconditioned_ls(A, b, options), answer);
    call_with_sketch<T>(problem, true, random, answer,
                        [&](const auto& S) { record_result(sketchls::preconditioned_ls(A, b, S, options), answer); });
  });
}

/// `max_iterations` bounds the time of an ill-conditioned case, which must then be reported as not converged.
void call_gradient_descent(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGradient;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    using T = typename Mat::Scalar;
    const sketchls::GradientDescentOptions<T> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .max_iterations = 200};
    answer.tolerance = options.tolerance;
    if (random.bernoulli(0.5)) return record_result(sketchls::gradient_descent(A, b, options), answer);
    call_with_sketch<T>(problem, true, random, answer,
                        [&](const auto& S) { record_result(sketchls::gradient_descent(A, b, S, options), answer); });
  });
}

void call_sgd(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGradient;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    using T = typename Mat::Scalar;
    sketchls::SgdOptions<T> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .max_iterations = 25};
    if (random.bernoulli(0.2)) {
      options.variant = random.choose({sketchls::SgdVariant::Averaged, sketchls::SgdVariant::Plain});
      options.max_iterations = 3;
      answer.call_description = options.variant == sketchls::SgdVariant::Plain ? "plain " : "averaged ";
    }
    answer.tolerance = options.tolerance;
    if (random.bernoulli(0.5)) return record_result(sketchls::sgd(A, b, options), answer);
    call_with_sketch<T>(problem, true, random, answer,
                        [&](const auto& S) { record_result(sketchls::sgd(A, b, S, options), answer); });
  });
}

const Registration registration{{"sketch_and_solve", 0.08, call_sketch_and_solve},
                                {"row_sampling_ls", 0.1, call_row_sampling_ls},
                                {"preconditioned_ls", 0.1, call_preconditioned_ls},
                                {"gradient_descent", 0.08, call_gradient_descent},
                                {"sgd", 0.03, call_sgd}};

}  // namespace differential::sketched_calls
