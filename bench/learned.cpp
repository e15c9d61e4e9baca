// Learned sketches compared with random ones of the same size, in `ihs` with its default step, on held-out matrices.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <Eigen/Cholesky>

#include <sketchls/krylov/stop_criteria.hpp>
#include <sketchls/sketchls.hpp>

#include "fit/read/records.hpp"
#include "support/comparison.hpp"
#include "support/data.hpp"
#include "support/families.hpp"

namespace bench_learned {

using namespace sketchls;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using support::FamilyKind;
using Problem = support::Problem<MatrixXd>;

constexpr double error_tolerance = 1e-10;  // on ‖A(x − x*)‖/‖Ax*‖
constexpr double infinity = std::numeric_limits<double>::infinity();

const bench::Target shared_base_target{.title = "Learned, shared base: iteration reduction factor, least squares",
                                       .min_value = 2.5};
const bench::Target speedup_target{.title = "Learned, shared base: speedup of the solve", .min_value = 1.5};
const bench::Target lasso_target{.title = "Learned: iteration reduction factor, LASSO", .min_value = 1.5};
const bench::Target heavy_rows_target{.title = "Learned, heavy rows: iteration reduction factor, least squares",
                                      .min_value = 1.5};
const bench::Target real_data_target{.title = "Learned, real data: iteration reduction factor, least squares",
                                     .min_value = 1.01};
const bench::Target real_data_lasso_target{.title = "Learned, real data: iteration reduction factor, LASSO",
                                           .min_value = 1.01};
const bench::Target extra_iterations_target{
    .title = "Learned, unrelated test matrices: maximum extra iterations over SJLT",
    .min_value = -infinity,
    .max_value = 3};
const bench::Target training_time_target{.title = "Learned: seconds to train", .max_value = 8.0 / 3};
const bench::Target memory_target{.title = "Learned: extra memory over the size of the training set", .max_value = 1};
const bench::Target apply_time_target{.title = "Learned: time of S·A over CountSketch's", .max_value = 1.1};
const bench::Target break_even_target{.title = "Learned: solves needed to amortise the training (inf: never)"};

struct TestProblem : Problem {
  double lambda = support::choose_small_lambda(*this);
  VectorXd x_lstsq = lstsq(A, b).x;
  VectorXd x_lasso = lasso(A, b, lambda, {.tolerance = 1e-15}).x;
};

struct Experiment {
  std::vector<MatrixXd> training;
  std::vector<TestProblem> test_problems{};
  std::optional<LearnedSketch<double>> learned_sketch{};

  [[nodiscard]] Index sketch_rows() const { return 5 * training[0].cols(); }
  const LearnedSketch<double>& get_sketch() {
    return learned_sketch ? *learned_sketch : learned_sketch.emplace(learn_sketch(training, sketch_rows()));
  }
};

Experiment generate_experiment(const support::Family& family, const support::Family& test_family, Index training_count,
                               Index test_count) {
  Experiment experiment{family.make_training_matrices(training_count)};
  for (Index k = 0; k < test_count; ++k) experiment.test_problems.push_back({test_family.make_test_problem(k)});
  return experiment;
}

/// One row for each of 11 variables at 12 stations, one column for each hour. A missing value repeats the previous one.
MatrixXd load_beijing_readings(const std::filesystem::path& directory) {
  constexpr Index hour_count = 35064;
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(directory), {});
  std::ranges::sort(files);
  MatrixXd readings = MatrixXd::Zero(11 * std::ssize(files), hour_count);
  for (Index station = 0; station < std::ssize(files); ++station) {
    const fit::Text text = fit::Text::read_file(files[station].string());
    fit::Records records({text.get_contents()}, ',');
    records.read_next_row();
    for (Index hour = 0; hour < hour_count && records.read_next_row(); ++hour) {
      for (Index row = 11 * station; const int column : {5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16}) {
        const std::string cell(records.get_cells().at(column));
        readings(row, hour) = cell == "NA" ? readings(row, std::max<Index>(hour - 1, 0)) : std::stod(cell);
        ++row;
      }
    }
  }
  return readings;
}

/// Each problem regresses one hour on the previous nine. The first three years are for training, the fourth for
/// testing.
Experiment make_beijing_experiment(const std::filesystem::path& directory, bool should_standardise) {
  MatrixXd readings = load_beijing_readings(directory);
  for (auto row : readings.rowwise()) {
    if (should_standardise) row = (row.array() - row.mean()).matrix().normalized().eval();
  }
  const Index split = 3 * readings.cols() / 4;
  Experiment experiment;
  for (Index hour = 0; hour + 10 < split; hour += 61) experiment.training.emplace_back(readings.middleCols(hour, 9));
  for (Index hour = split; hour + 10 < readings.cols(); hour += 83) {
    experiment.test_problems.push_back({Problem{readings.middleCols(hour, 9), readings.col(hour + 9), {}}});
  }
  return experiment;
}

double compute_median(std::vector<int> iteration_counts) {
  std::ranges::sort(iteration_counts);
  return (iteration_counts[iteration_counts.size() / 2] + iteration_counts[(iteration_counts.size() - 1) / 2]) / 2.0;
}

/// Records as `metric` the median iteration count to reach `error_tolerance`. For least squares, also times solves with
/// exactly those counts. `solve(problem, k, options)` solves problem k, whose exact solution is the member `reference`.
void measure_convergence(const Experiment& experiment, bench::Measurement& measurement, const std::string& metric,
                         VectorXd TestProblem::* reference,
                         const std::function<VectorXd(const TestProblem&, Seed, const IhsOptions<double>&)>& solve) {
  std::vector<int> iteration_counts;
  for (const TestProblem& c : experiment.test_problems) {
    iteration_counts.push_back(0);
    const auto should_continue = [&](const Progress<double>& progress) {
      iteration_counts.back() = progress.iteration;
      return support::compute_prediction_error(c.A, progress.x, c.*reference) > error_tolerance;
    };
    const VectorXd x = solve(c, iteration_counts.size(), {.callback = should_continue});
    measurement.record_error(support::compute_prediction_error(c.A, x, c.*reference), error_tolerance);
  }
  measurement.metrics[metric] = compute_median(iteration_counts);
  if (reference != &TestProblem::x_lstsq) return;
  measurement.time_call([&] {
    for (std::size_t k = 0; k < iteration_counts.size(); ++k)
      solve(experiment.test_problems[k], k + 1, {.max_iterations = iteration_counts[k]});
  });
  measurement.metrics["seconds"] /= static_cast<double>(iteration_counts.size());
}

/// `make_sketch(k)` returns the sketch for problem k.
void measure_sketch(const Experiment& experiment, bench::Measurement& measurement, const auto& make_sketch) {
  measure_convergence(
      experiment, measurement, "iterations", &TestProblem::x_lstsq,
      [&](const TestProblem& c, Seed k, const auto& options) { return ihs(c.A, c.b, make_sketch(k), options).x; });
  measure_convergence(experiment, measurement, "lasso_iterations", &TestProblem::x_lasso,
                      [&](const TestProblem& c, Seed k, const auto& options) {
                        return ihs(c.A, c.b, make_sketch(k), L1Penalty{c.lambda}, options).x;
                      });
}

/// Conjugate gradients preconditioned by the mean Gram matrix of the training set, without a sketch.
void measure_mean_gram(const Experiment& experiment, bench::Measurement& measurement) {
  MatrixXd G = as_operator(experiment.training[0])->gram();
  for (std::size_t k = 1; k < experiment.training.size(); ++k) G += as_operator(experiment.training[k])->gram();
  const sketchls::detail::TriangularPreconditioner<double> M(G.selfadjointView<Eigen::Upper>().llt().matrixU(),
                                                             G.diagonal().cwiseSqrt());
  measure_convergence(experiment, measurement, "iterations", &TestProblem::x_lstsq,
                      [&](const TestProblem& c, Seed, const IhsOptions<double>& options) {
                        const auto A = as_operator(c.A);
                        detail::ConjugateGradient<double> cg(*A, M, multiply_adjoint<double>(*A, view(c.b)));
                        for (int k = 1; k <= options.max_iterations && cg.is_running(); ++k) {
                          cg.run(detail::StepLimit{k});
                          if (options.callback && !options.callback({k, 0, cg.solution().col(0)})) break;
                        }
                        return VectorXd(cg.solution());
                      });
}

/// Declares the benchmarks. "learned" runs last, because its metrics include ratios to the other benchmarks' results.
auto make_comparison(const std::string& name, const std::function<Experiment()>& make_experiment) {
  bench::Comparison comparison("learned/" + name, make_experiment);
  comparison.add("train", [](Experiment& experiment, bench::Measurement& measurement) {
    experiment.learned_sketch =
        measurement.time_call([&] { return learn_sketch(experiment.training, experiment.sketch_rows()); });
    const double bytes = 8 * static_cast<double>(experiment.training[0].size() * std::ssize(experiment.training));
    measurement.metrics["extra/training_set"] = measurement.metrics["extra_MB"] * 1e6 / bytes;
    measurement.metrics["condition"] =
        experiment.learned_sketch->distortion().high / experiment.learned_sketch->distortion().low;
  });
  const auto add_random = [&]<SketchOf<double> Sketch>(const std::string& kind, const Sketch&) {
    comparison.add(kind, [](Experiment& experiment, bench::Measurement& measurement) {
      measure_sketch(experiment, measurement, [&](Seed k) { return Sketch(experiment.sketch_rows(), k); });
    });
  };
  add_random("gaussian", GaussianSketch<double>(1));
  add_random("count_sketch", CountSketch<double>(1));
  add_random("sjlt", SJLT<double>(1));
  comparison.add_baseline("mean_gram", measure_mean_gram);
  comparison.add("lstsq", [](Experiment& experiment, bench::Measurement& measurement) {
    measurement.time_call([&] {
      for (const TestProblem& c : experiment.test_problems)
        measurement.is_accurate = lstsq(c.A, c.b).converged() && measurement.is_accurate;
    });
    measurement.metrics["seconds"] /= static_cast<double>(experiment.test_problems.size());
  });
  comparison.add("learned", [prefix = comparison.name() + "/"](Experiment& experiment,
                                                               bench::Measurement& measurement) {
    measure_sketch(experiment, measurement, [&](Seed) -> const auto& { return experiment.get_sketch(); });
    const auto is_sketch_replaced = [&](const TestProblem& c) {
      return ihs(c.A, c.b, experiment.get_sketch()).sketch_replaced;
    };
    measurement.metrics["replaced"] =
        static_cast<double>(std::ranges::count_if(experiment.test_problems, is_sketch_replaced)) /
        static_cast<double>(experiment.test_problems.size());
    const auto find_minimum = [&](const std::vector<std::string>& baseline_names, const std::string& metric) {
      double value = std::numeric_limits<double>::quiet_NaN();
      for (const std::string& baseline_name : baseline_names) {
        if (const bench::Measurement* other = bench::find_measurement(prefix + baseline_name))
          value = std::fmin(value, other->metrics.at(metric));
      }
      return value;
    };
    const std::vector<std::string> random_sketches{"gaussian", "count_sketch", "sjlt"};
    auto& metrics = measurement.metrics;
    metrics["iteration_ratio"] = find_minimum(random_sketches, "iterations") / metrics["iterations"];
    metrics["lasso_iteration_ratio"] = find_minimum(random_sketches, "lasso_iterations") / metrics["lasso_iterations"];
    metrics["extra_iterations"] = std::max(metrics["iterations"] - find_minimum({"sjlt"}, "iterations"),
                                           metrics["lasso_iterations"] - find_minimum({"sjlt"}, "lasso_iterations"));
    const auto compute_break_even = [&](const std::vector<std::string>& baseline_names) {
      return find_minimum({"train"}, "seconds") /
             std::max(find_minimum(baseline_names, "seconds") - metrics["seconds"], 0.0);
    };
    metrics["break_even_vs_random"] = compute_break_even(random_sketches);
    metrics["break_even_vs_best"] = compute_break_even({"lstsq", "mean_gram"});
  });
  return comparison;
}

void declare_large_problems() {
  const Index m = bench::shrink_size(50000);
  const Index n = std::min<Index>(bench::shrink_size(100), m / 5);
  auto mixed = make_comparison("shared/50000x100", [=] {
    const support::Family family(FamilyKind::SharedBase, m, n);
    return generate_experiment(family, family, 24, 5);
  });
  mixed.add("apply_learned", [](Experiment& experiment, bench::Measurement& measurement) {
    measurement.time_call([&, &S = experiment.get_sketch()] { return S * experiment.test_problems[0].A; });
  });
  mixed.add("apply_count_sketch", [](Experiment& experiment, bench::Measurement& measurement) {
    measurement.time_call(
        [&] { return CountSketch<double>(experiment.sketch_rows()) * experiment.test_problems[0].A; });
  });
  mixed.add_metric(shared_base_target, "learned", "iteration_ratio");
  mixed.add_metric(lasso_target, "learned", "lasso_iteration_ratio");
  mixed.add_speedup(speedup_target, "learned", {"gaussian", "count_sketch", "sjlt"});
  mixed.add_metric(training_time_target, "train", "seconds");
  mixed.add_metric(memory_target, "train", "extra/training_set");
  mixed.add_cost_ratio(apply_time_target, "apply_learned", {"apply_count_sketch"});
  mixed.add_metric(break_even_target, "learned", "break_even_vs_best");

  auto unmixed = make_comparison("same_columns/50000x100", [=] {
    const support::Family family(FamilyKind::SharedBase, m, n);
    Experiment experiment;
    for (Index k = 0; k < 24; ++k) experiment.training.push_back(family.make_unmixed_matrix(k));
    for (Index k = 24; k < 29; ++k)
      experiment.test_problems.push_back({family.make_planted_problem(family.make_unmixed_matrix(k), k)});
    return experiment;
  });
  unmixed.add_metric(break_even_target, "learned", "break_even_vs_best");
}

auto make_small_comparison(const std::string& name, FamilyKind family_kind, std::uint64_t test_seed = 1) {
  return make_comparison(name + "/2000x20", [=] {
    return generate_experiment({family_kind, 2000, 20}, {family_kind, 2000, 20, test_seed}, 60, 41);
  });
}

const bench::Group group([] {
  declare_large_problems();
  make_small_comparison("shared", FamilyKind::SharedBase).add_metric(lasso_target, "learned", "lasso_iteration_ratio");
  auto heavy = make_small_comparison("heavy_rows", FamilyKind::HighLeverageRows);
  heavy.add_metric(heavy_rows_target, "learned", "iteration_ratio");
  heavy.add_metric(lasso_target, "learned", "lasso_iteration_ratio");
  make_small_comparison("independent", FamilyKind::Independent)
      .add_metric(extra_iterations_target, "learned", "extra_iterations");
  make_small_comparison("changed_base", FamilyKind::SharedBase, 2)
      .add_metric(extra_iterations_target, "learned", "extra_iterations");
  make_small_comparison("moved_heavy_rows", FamilyKind::HighLeverageRows, 2)
      .add_metric(extra_iterations_target, "learned", "extra_iterations");
  if (const auto directory = support::find_data_file("beijing_air")) {
    auto real = make_comparison("beijing_air/132x9", [=] { return make_beijing_experiment(*directory, false); });
    real.add_metric(real_data_target, "learned", "iteration_ratio");
    real.add_metric(real_data_lasso_target, "learned", "lasso_iteration_ratio");
    make_comparison("beijing_air_standardised/132x9", [=] { return make_beijing_experiment(*directory, true); });
  }
});

}  // namespace bench_learned
