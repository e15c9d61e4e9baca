#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/regularizers/l1_ball.hpp>
#include <sketchls/regularizers/l1_penalty.hpp>
#include <sketchls/regularizers/simplex.hpp>
#include <sketchls/solvers/ihs.hpp>

#include "differential/sketches.hpp"

namespace differential::ihs_calls {

/// Runs `ihs` with the regularizer h, or with none.
template <sketchls::Regularizer... H>
void run_ihs(const Case& problem, Random& random, Answer& answer, const H&... h) {
  // By default `ihs` iterates to rounding level, so its gap must meet the default tolerance of `lasso`.
  answer.tolerance = problem.is_single_precision ? 1e-5 : 1e-10;
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    using T = typename Mat::Scalar;
    const sketchls::IhsOptions<T> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .max_iterations = 500};
    call_with_sketch<T>(problem, true, random, answer, [&](const auto& S) {
      const auto fit = sketchls::ihs(A, b, S, h..., options);
      record_result(fit, answer);
      answer.duality_gap = fit.duality_gap;
    });
  });
}

void call_unregularized(const Case& problem, Random& random, Answer& answer) { run_ihs(problem, random, answer); }

void call_with_bounds(const Case& problem, Random& random, Answer& answer) {
  const bool is_box = random.bernoulli(0.6);
  answer.guarantee = Guarantee::SmallGap;
  answer.penalty = is_box ? draw_bounds(problem, random) : make_non_negative_bounds(problem);
  answer.call_description = is_box ? "box, " : "x >= 0, ";
  run_ihs(problem, random, answer, sketchls::Bounds(answer.penalty.lower, answer.penalty.upper));
}

void call_with_l1_penalty(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGap;
  answer.penalty = draw_l1_penalty(problem, random);
  run_ihs(problem, random, answer, sketchls::L1Penalty{answer.penalty.lambda});
}

void call_with_l1_ball(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGap;
  answer.penalty.radius = random.choose({0.125, 1.0, 16.0});
  run_ihs(problem, random, answer, sketchls::L1Ball{answer.penalty.radius});
}

void call_with_simplex(const Case& problem, Random& random, Answer& answer) {
  answer.guarantee = Guarantee::SmallGap;
  answer.penalty = make_non_negative_bounds(problem);
  answer.penalty.radius = 1;
  answer.penalty.on_sphere = true;
  run_ihs(problem, random, answer, sketchls::Simplex{});
}

const Registration registration{{"ihs", 0.1, call_unregularized},
                                {"ihs_bounds", 0.08, call_with_bounds},
                                {"ihs_l1", 0.04, call_with_l1_penalty},
                                {"ihs_ball", 0.03, call_with_l1_ball},
                                {"ihs_simplex", 0.03, call_with_simplex}};

}  // namespace differential::ihs_calls
