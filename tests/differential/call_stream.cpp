#include <algorithm>
#include <cmath>
#include <format>

#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/streaming.hpp>

#include "differential/calls.hpp"
#include "differential/verifier.hpp"

namespace differential::stream_calls {

/// The rows are added in blocks of `block_size`. Those from `first_merged_row` on go to a second stream.
struct Schedule {
  Index block_size;
  Index first_merged_row;
  double forget_factor = 1;  ///< Applied to both streams before each block.
};

Schedule draw_schedule(const Case& problem, Random& random) {
  const Index m = problem.A.rows();
  const Index block_size = std::max(random.choose<Index>({1, 7, 100, m}), m / 200);
  return {block_size, random.bernoulli(0.3) ? m / 2 : m};
}

void run_stream(const Case& problem, const Schedule& schedule, bool is_sketched, Random& random, Answer& answer) {
  const Index m = problem.A.rows();
  const bool is_merged = schedule.first_merged_row < m;
  answer.call_description = std::format("blocks of {}{}", schedule.block_size, is_merged ? ", merged" : "");
  if (schedule.forget_factor < 1) answer.call_description += std::format(", forget({})", schedule.forget_factor);
  answer.is_single_pass = true;
  if (is_sketched) {
    answer.guarantee = Guarantee::SmallResidual;
    answer.tolerance = max_sketch_residual_ratio;
  }
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    using T = typename Mat::Scalar;
    using Stream = sketchls::StreamingLeastSquares<T>;
    const sketchls::StreamingOptions options{.ridge = problem.ridge, .intercept = problem.intercept};
    const auto make_stream = [&] {
      if (!is_sketched) return Stream(A.cols(), options);
      return Stream(A.cols(), sketchls::SJLT<T>(choose_sketch_rows(problem), random.bits()), options);
    };
    Stream stream = make_stream();
    Stream other = make_stream();
    for (Index first = 0; first < m; first += schedule.block_size) {
      const Index count = std::min(schedule.block_size, m - first);
      const Eigen::VectorX<T> weights = w.size() > 0 ? w.segment(first, count).eval() : w;
      stream.forget(schedule.forget_factor);
      other.forget(schedule.forget_factor);
      (first < schedule.first_merged_row ? stream : other)
          .add_rows(Mat(A.middleRows(first, count)), b.segment(first, count).eval(), weights);
    }
    if (is_merged) stream.merge(other);
    record_result(stream.solve(), answer);
  });
}

void call_exact_stream(const Case& problem, Random& random, Answer& answer) {
  run_stream(problem, draw_schedule(problem, random), false, random, answer);
}

void call_sketched_stream(const Case& problem, Random& random, Answer& answer) {
  run_stream(problem, draw_schedule(problem, random), true, random, answer);
}

/// `problem` with the weight of each row multiplied by `factor` once for each later block.
Case scale_weights_by_age(Case problem, Index block_size, double factor) {
  const Index m = problem.A.rows();
  if (problem.weights.size() == 0) problem.weights.setOnes(m);
  for (Index i = 0; i < m; ++i) {
    const Index later_blocks = (m - 1) / block_size - i / block_size;
    problem.weights[i] *= std::pow(factor, later_blocks);
  }
  return problem;
}

/// Forgetting scales the weight of the first block by 0.1 down to about ε³. The stream runs twice: on the case's own
/// weights, which needs an oracle for the decayed weights, and on weights that decay to those of the case.
void call_forgetting_stream(const Case& problem, Random& random, Answer& answer) {
  Schedule schedule = draw_schedule(problem, random);
  const Index m = problem.A.rows();
  schedule.block_size = std::min(schedule.block_size, (m + 1) / 2);
  const double decades = random.integer_as_double(1, problem.is_single_precision ? 20 : 48);
  const Index forget_count = std::max<Index>((m - 1) / schedule.block_size, 1);
  schedule.forget_factor = std::pow(10, -decades / static_cast<double>(forget_count));
  const bool is_sketched = random.bernoulli(0.15);

  run_stream(problem, schedule, is_sketched, random, answer);
  const Case decayed = scale_weights_by_age(problem, schedule.block_size, schedule.forget_factor);
  const VerificationResult verdict = verify_answer(decayed, Oracle(decayed), answer);
  answer.fault = verdict.fault;
  answer.evidence = verdict.evidence + " with the decayed weights";
  if (!answer.fault.empty()) return;
  run_stream(scale_weights_by_age(problem, schedule.block_size, 1 / schedule.forget_factor), schedule, is_sketched,
             random, answer);
}

const Registration registration{{"stream", 0.2, call_exact_stream},
                                {"sketched_stream", 0.04, call_sketched_stream},
                                {"forgetting_stream", 0.02, call_forgetting_stream}};

}  // namespace differential::stream_calls
