#include <sketchls/bounded_lstsq.hpp>

#include "differential/calls.hpp"

namespace differential::bounded_calls {

void run_bounded_lstsq(const Case& problem, Random& random, Answer& answer) {
  using sketchls::Method;
  answer.guarantee = Guarantee::SmallGap;
  const Method method =
      random.choose({Method::Automatic, Method::Automatic, Method::GramShort, Method::TallQR, Method::ColumnScaling});
  answer.call_description = to_string(method) + ", ";
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    const sketchls::LstsqOptions<typename Mat::Scalar> options{
        .ridge = problem.ridge, .intercept = problem.intercept, .weights = w, .method = method};
    record_result(sketchls::bounded_lstsq(A, b, sketchls::Bounds(answer.penalty.lower, answer.penalty.upper), options),
                  answer);
  });
}

void call_nnls(const Case& problem, Random& random, Answer& answer) {
  answer.penalty = make_non_negative_bounds(problem);
  run_bounded_lstsq(problem, random, answer);
}

void call_with_bounds(const Case& problem, Random& random, Answer& answer) {
  answer.penalty = draw_bounds(problem, random);
  run_bounded_lstsq(problem, random, answer);
}

const Registration registration{{"nnls", 0.1, call_nnls}, {"bounded_lstsq", 0.1, call_with_bounds}};

}  // namespace differential::bounded_calls
