// Dense problems of fixed and random shapes, and the quality of the automatic choice of method in `lstsq`.
#include <algorithm>
#include <cmath>

#include "support/sketchls_solver.hpp"
#include "support/standard_problems.hpp"

namespace shapes_bench {

using namespace bench;
using Eigen::Index;
using sketchls::Method;
using support::DenseSpec;

const Target tall_target{
    .title = "Tall dense, with m ≥ 25n and at least 1e6 entries: speedup over the fastest LAPACK QR", .min_value = 2};
const Target rank_deficient_target{.title = "Tall dense and rank deficient: speedup over dgelsy", .min_value = 2};
const Target small_target{
    .title = "Small, square and nearly square: speedup over Eigen's CompleteOrthogonalDecomposition", .min_value = 1};
const Target tiny_target{
    .title =
        "Tiny problems with weights, a ridge or an intercept: speedup over Eigen's ColPivHouseholderQR without them",
    .min_value = 0.9};
const Target other_shapes_target{.title = "Other large shapes: speedup over the fastest LAPACK QR"};
const Target method_choice_target{.title = "The automatic choice as a multiple of the best forced method",
                                  .max_value = 1.2};

/// Adds a benchmark of `lstsq` on an interior block of a larger matrix, so that the columns are unaligned.
void add_block(auto& comparison) {
  comparison.add("lstsq_block", [](auto& p, Measurement& measurement) {
    auto enclosing = decltype(p.A)::Zero(p.A.rows() + 13, p.A.cols() + 2).eval();
    auto block = enclosing.block(5, 1, p.A.rows(), p.A.cols());
    block = p.A;
    time_fit(measurement, p, [&] { return sketchls::lstsq(block, p.b); });
  });
}

void add_forced_methods(auto& comparison) {
  std::vector<std::string> names;
  for (const Method method : {Method::GramShort, Method::GramFloat, Method::Gram, Method::SketchGram, Method::SketchQR,
                              Method::CholeskyQR, Method::TallQR}) {
    names.push_back("forced_" + to_string(method));
    std::ranges::replace(names.back(), ' ', '_');
    add_lstsq(comparison, names.back(), method);
  }
  comparison.add_cost_ratio(method_choice_target, "lstsq_column_major", names);
}

struct ExtraBenchmarks {
  bool with_block = false;
  bool with_forced_methods = false;
};

/// Declares a comparison whose baselines and target depend on the shape and rank in `spec`.
template <sketchls::FloatingScalar T = double>
void declare_problem(const std::string& group, const DenseSpec& spec, ExtraBenchmarks extras = {}) {
  auto comparison = make_dense_comparison<T>(group, spec);
  std::vector<std::string> subjects = add_lstsq_in_both_orders(comparison);
  if (extras.with_block) {
    add_block(comparison);
    subjects.emplace_back("lstsq_block");
  }
  if (extras.with_forced_methods) add_forced_methods(comparison);

  const auto add_speedups = [&](const Target& target, const std::vector<std::string>& baseline_names) {
    for (const std::string& name : subjects) comparison.add_speedup(target, name, baseline_names);
  };
  const bool is_large = spec.rows * spec.cols >= 1000000;
  const bool is_very_tall = is_large && spec.rows >= 25 * spec.cols;
  if (is_very_tall && spec.rank >= 0) {
    add_speedups(rank_deficient_target, {add_lapack(comparison, "gelsy", &baselines::Lapack<T>::gelsy)});
  } else if (is_very_tall || (is_large && spec.rows > 2 * spec.cols && spec.rank < 0)) {
    add_speedups(is_very_tall ? tall_target : other_shapes_target, add_lapack_qr(comparison));
  } else if constexpr (std::is_same_v<T, double>) {
    comparison.add_baseline("eigen_cod", make_solver_benchmark(baselines::solve_eigen_cod));
    add_speedups(small_target, {"eigen_cod"});
  }
}

void declare_tall() {
  for (const auto& [m, n] : {Shape{333334, 3}, {100001, 11}, {10001, 101}, {5003, 200}, {200000, 33}, {30000, 333}}) {
    for (const double condition : {1e2, 1e6, 1e10}) {
      declare_problem("tall", {.rows = m, .cols = n, .condition = condition},
                      {.with_block = condition == 1e6, .with_forced_methods = true});
    }
  }
  declare_problem("tall", {.rows = 5000000, .cols = 3, .condition = 1e2});
  declare_problem("tall", {.rows = 5000000, .cols = 7, .condition = 1e10});
  declare_problem("tall", {.rows = 25025, .cols = 1001, .condition = 1e6}, {.with_forced_methods = true});
  declare_problem("tall", {.rows = 25025, .cols = 1001, .condition = 1e10});
  for (const auto& [m, n] : {Shape{200000, 20}, {50000, 257}}) {
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e2, .residual = 0});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e10, .residual = 1e-8});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e6, .coherent = true});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e10, .coherent = true});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e2, .scale_ratio = 1e12});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e2, .rank = n - 1});
    declare_problem("tall", {.rows = m, .cols = n, .condition = 1e6, .rank = n / 2});
    declare_problem<float>("tall/float", {.rows = m, .cols = n, .condition = 1e2});
    declare_problem<float>("tall/float", {.rows = m, .cols = n, .condition = 1e5});
  }
  declare_problem("tall", {.rows = 8000, .cols = 1000, .condition = 1e6}, {.with_forced_methods = true});
  declare_problem("tall", {.rows = 12000, .cols = 4000, .condition = 1e2});
}

void declare_small() {
  for (const auto& [m, n] : {Shape{100, 3},
                             {100, 10},
                             {100, 100},
                             {301, 37},
                             {5000, 7},
                             {2000, 100},
                             {401, 333},
                             {1100, 1000},
                             {20, 500},
                             {200, 240}}) {
    for (const double condition : {1e2, 1e10}) declare_problem("small", {.rows = m, .cols = n, .condition = condition});
  }
  declare_problem("small", {.rows = 100, .cols = 10, .rank = 7});
  declare_problem("small", {.rows = 300, .cols = 200, .condition = 1e6, .rank = 120});
  declare_problem("small", {.rows = 288, .cols = 240, .condition = 1e2, .rank = 44});
  declare_problem("small", {.rows = 113, .cols = 16, .condition = 1e2, .rank = 10, .scale_ratio = 1e4});
  declare_problem("small", {.rows = 2500, .cols = 4, .condition = 1e2});
}

/// Each time is that of one call, from a batch.
void declare_tiny(Index m, Index n) {
  auto comparison = make_dense_comparison("tiny", {.rows = m, .cols = n, .condition = 1e2});
  const auto time_batch = [](Measurement& measurement, const auto& solve) {
    constexpr int call_count = 200;
    measurement.time_call([&] {
      for (int call = 0; call < call_count; ++call) solve();
    });
    measurement.metrics["seconds"] /= call_count;
  };
  comparison.add_baseline("eigen_pivoted_qr", [=](auto& p, Measurement& measurement) {
    time_batch(measurement, [&] { baselines::solve_eigen_pivoted_qr(p.A, p.b); });
  });
  for (const std::string name : {"weights", "ridge", "intercept"}) {
    comparison.add(name, [=](auto& p, Measurement& measurement) {
      sketchls::LstsqOptions<double> options{.ridge = name == "ridge" ? 0.1 : 0, .intercept = name == "intercept"};
      if (name == "weights") options.weights = Eigen::VectorXd::LinSpaced(p.A.rows(), 1, 10);
      time_batch(measurement, [&] { static_cast<void>(sketchls::lstsq(p.A, p.b, options)); });
      record_summary(measurement, sketchls::lstsq(p.A, p.b, options));
    });
    comparison.add_speedup(tiny_target, name, {"eigen_pivoted_qr"});
  }
}

/// Log-uniform in the column count, aspect ratio and condition number, limited to about a second of LAPACK time.
DenseSpec draw_shape(sketchls::RandomStream& rng) {
  const auto draw_log_uniform = [&](double low, double high) { return low * std::pow(high / low, rng.uniform()); };
  const double n = std::round(draw_log_uniform(3, 2000));
  const double m = draw_log_uniform(std::max(100.0, n), std::min({5e6, 3e7 / n, 3e10 / (n * n)}));
  DenseSpec spec{.rows = std::lround(m), .cols = std::lround(n), .condition = std::pow(10.0, rng.below(13))};
  if (rng.below(4) == 0) spec.residual = std::pow(10.0, -rng.below(13));
  spec.coherent = rng.below(8) == 0;
  if (rng.below(8) == 0) spec.rank = 1 + rng.below(spec.cols - 1);
  spec.seed = rng.bits();
  return spec;
}

const Group group([] {
  declare_tall();
  declare_small();
  declare_tiny(11, 4);
  declare_tiny(64, 8);
  sketchls::RandomStream rng(get_options().seed);
  for (int i = 0; i < get_options().random_shape_count; ++i) {
    declare_problem("random/" + std::to_string(i), draw_shape(rng), {.with_forced_methods = true});
  }
});

}  // namespace shapes_bench
