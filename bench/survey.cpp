// Dense problems with random shape, condition number, rank, scalar type, storage order and options, each compared with
// the fastest applicable LAPACK solver. `--random=200 survey` runs them.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <complex>
#include <thread>

#include "support/regression.hpp"
#include "support/sketchls_solver.hpp"

namespace survey_bench {

using namespace bench;
using Eigen::Index;

const Target speedup_target{.title = "Problems drawn at random: speedup over the fastest applicable LAPACK solver",
                            .min_value = 1};

struct ProblemSpec {
  support::DenseSpec spec;
  bool is_row_major = false;
  bool has_ridge = false;
  bool has_intercept = false;
  bool has_weights = false;
};

/// The original problem, and the equivalent one with ridge, intercept and weights expanded into A and b, for the
/// baselines and the verifier.
template <sketchls::FloatingScalar T>
struct Regression {
  support::Problem<Eigen::MatrixX<T>> original;
  support::RegressionSpec terms;
  VerifiableProblem<Eigen::MatrixX<T>> expanded;

  explicit Regression(const ProblemSpec& problem_spec)
      : original(support::make_dense_problem<Eigen::MatrixX<T>>(problem_spec.spec)),
        terms{
            problem_spec.has_ridge ? 1e-4 * original.A.squaredNorm() / static_cast<double>(problem_spec.spec.cols) : 0,
            problem_spec.has_intercept,
            problem_spec.has_weights ? support::make_random_weights(problem_spec.spec.rows, 2) : Eigen::VectorXd()},
        expanded(support::make_explicit_problem(original.A, original.b, terms)) {}
};

template <sketchls::FloatingScalar T>
void declare_problem(const std::string& group, const ProblemSpec& problem_spec) {
  using Lapack = baselines::Lapack<T>;
  const auto text_if = [](bool condition, const char* text) { return std::string(condition ? text : ""); };
  Comparison comparison(
      format_problem_name(group, problem_spec.spec) + text_if(problem_spec.is_row_major, ",row_major") +
          text_if(problem_spec.has_ridge, ",ridge") + text_if(problem_spec.has_intercept, ",intercept") +
          text_if(problem_spec.has_weights, ",weights"),
      [problem_spec] { return Regression<T>(problem_spec); });
  comparison.add("lstsq", [problem_spec](Regression<T>& p, Measurement& measurement) {
    const sketchls::LstsqOptions<T> solver_options{
        .ridge = p.terms.ridge, .intercept = p.terms.intercept, .weights = p.terms.weights};
    const support::RowMajor<T> row_major = problem_spec.is_row_major ? p.original.A : Eigen::MatrixX<T>();
    // OpenBLAS's threads spin for 0.1 s after the previous problem, which is longer than this whole comparison takes.
    std::this_thread::sleep_for(std::chrono::milliseconds(130));
    const auto fit = measurement.time_call([&] {
      return problem_spec.is_row_major ? sketchls::lstsq(row_major, p.original.b, solver_options)
                                       : sketchls::lstsq(p.original.A, p.original.b, solver_options);
    });
    if (problem_spec.spec.rows >= problem_spec.spec.cols || problem_spec.spec.rank < 0)
      p.expanded.verify_solution(measurement, support::concatenate_unknowns(fit, p.terms));
    record_summary(measurement, fit);
  });
  std::vector<std::string> baseline_names;
  const auto add_baseline = [&](const char* name, Eigen::MatrixX<T> (Lapack::*solve)()) {
    baseline_names.push_back(get_lapack_name<T>(name));
    comparison.add_baseline(baseline_names.back(), [solve](Regression<T>& p, Measurement& measurement) {
      time_lapack(measurement, solve, p.expanded.A, p.expanded.b);
    });
  };
  const bool is_rank_deficient = problem_spec.spec.rank >= 0 && !problem_spec.has_ridge;
  add_baseline(is_rank_deficient ? "gelsy" : "gels", is_rank_deficient ? &Lapack::gelsy : &Lapack::gels);
  if (!is_rank_deficient && problem_spec.spec.rows > problem_spec.spec.cols + 1) add_baseline("geqrt", &Lapack::geqrt);
  comparison.add_speedup(speedup_target, "lstsq", baseline_names);
}

/// Log-uniform in the smaller dimension and the aspect ratio, limited to tens of milliseconds of LAPACK time. The
/// condition number is a power of ten below 10^`exponent_limit`.
ProblemSpec draw_problem(sketchls::RandomStream& rng, int exponent_limit) {
  const auto draw_log_uniform = [&](double low, double high) { return low * std::pow(high / low, rng.uniform()); };
  const double min_side = std::round(draw_log_uniform(3, 800));
  const Index min_dimension = std::lround(min_side);
  const Index max_dimension = std::lround(
      draw_log_uniform(std::max(50.0, 1.3 * min_side), std::min(4e6 / min_side, 1e9 / (min_side * min_side))));
  const bool is_wide = rng.below(7) == 0;
  ProblemSpec problem_spec{{.rows = is_wide ? min_dimension : max_dimension,
                            .cols = is_wide ? max_dimension : min_dimension,
                            .condition = std::pow(10.0, rng.below(exponent_limit))}};
  problem_spec.spec.coherent = !is_wide && rng.below(8) == 0;
  if (rng.below(8) == 0) problem_spec.spec.rank = 1 + rng.below(min_dimension - 1);
  if (problem_spec.spec.rank < 0 && rng.below(6) == 0) problem_spec.spec.scale_ratio = 1e4;
  problem_spec.spec.seed = rng.bits();
  problem_spec.is_row_major = rng.below(2) == 0;
  problem_spec.has_ridge = !is_wide && rng.below(5) == 0;
  problem_spec.has_intercept = !is_wide && rng.below(4) == 0;
  problem_spec.has_weights = !is_wide && rng.below(5) == 0;
  return problem_spec;
}

const Group group([] {
  sketchls::RandomStream rng(get_options().seed, 1);
  for (int i = 0; i < get_options().random_shape_count; ++i) {
    const std::string index_text = std::to_string(i);
    const Index scalar_choice = rng.below(5);
    if (scalar_choice == 0) declare_problem<float>("survey/" + index_text + "/float", draw_problem(rng, 5));
    if (scalar_choice == 1)
      declare_problem<std::complex<double>>("survey/" + index_text + "/complex", draw_problem(rng, 13));
    if (scalar_choice > 1) declare_problem<double>("survey/" + index_text + "/double", draw_problem(rng, 13));
  }
});

}  // namespace survey_bench
