#pragma once

// A Comparison is one problem, the benchmarks that solve it, and the targets for the ratios of their times:
//
//   const bench::Target speedup{.title = "Speedup over the baseline", .min_value = 2};
//   const bench::Group group([] {
//     bench::Comparison comparison("group/problem", [] { return make_problem(); });
//     comparison.add("sketchls", [](auto& problem, bench::Measurement& measurement) {
//       const auto x = measurement.time_call([&] { return solve(problem); });
//       measurement.record_error(compute_error(problem, x), 1e-15);
//     });
//     comparison.add_baseline("baseline", ...);
//     comparison.add_speedup(speedup, "sketchls", {"baseline"});
//   });
//
// Each `add` registers a Google benchmark, such as "group/problem/sketchls". The problem is constructed on first use,
// and freed when another comparison needs its own.

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/timing.hpp"

namespace bench {

/// The command-line options.
struct Options {
  double budget_seconds = 3;         ///< A benchmark is not repeated after this total time.
  std::ptrdiff_t shrink_factor = 1;  ///< Divides large dimensions, to test the benchmarks quickly.
  int random_shape_count = 0;        ///< Number of shapes in the groups "random" and "survey".
  std::uint64_t seed = 1;            ///< Seed of the random shapes.
};
Options& get_options();

/// `size` reduced according to `--shrink`. Benchmark names keep the full sizes, so that filters still match.
std::ptrdiff_t shrink_size(std::ptrdiff_t size);

/// For example, "500x20".
std::string format_shape(std::ptrdiff_t rows, std::ptrdiff_t cols);

/// The nearest power of ten, such as "1e10", or "0".
std::string format_power_of_ten(double value);

/// The results of one benchmark.
struct Measurement {
  std::map<std::string, double> metrics;  ///< "seconds", "extra_MB", "error", and any others to print.
  std::string note;                       ///< Free text, such as the method and iteration count.
  bool is_accurate = true;

  /// Times `run` (see `measure_best_time`) and returns its last result.
  template <std::invocable Run>
  auto time_call(const Run& run, const std::function<void()>& prepare = {}) {
    if constexpr (std::is_void_v<decltype(run())>) {
      record_timing(measure_best_time(run, prepare, get_options().budget_seconds));
    } else {
      std::optional<decltype(run())> result;
      time_call([&] { result.emplace(run()); }, prepare);
      return std::move(*result);
    }
  }

  void record_timing(const Timing& timing) {
    metrics["seconds"] = timing.seconds;
    metrics["extra_MB"] = timing.extra_bytes / 1e6;
  }

  /// Keeps the maximum error, or NaN. An `error` that is NaN or exceeds `limit` clears `is_accurate`, so that the
  /// benchmark fails its targets.
  void record_error(double error, double limit) {
    double& max_error = metrics.try_emplace("error", error).first->second;
    if (error > max_error || std::isnan(error)) max_error = error;
    is_accurate = is_accurate && error <= limit;
  }
};

/// A section of the summary table, with bounds on the values of its rows. With the default bounds it is informational.
/// docs/performance.md gives the rule for the bounds, and its table of targets is rendered from these.
struct Target {
  std::string title{};
  double min_value = 0;                                        ///< For each row.
  double max_value = std::numeric_limits<double>::infinity();  ///< For each row.
  double min_mean = 0;                                         ///< For the geometric mean of the rows.
};

/// The measurement of the benchmark with this full name, or null if it has not run.
const Measurement* find_measurement(const std::string& name);

/// Registers a function that declares comparisons. It is called after the options are parsed.
struct Group {
  explicit Group(std::function<void()> declare);
};

namespace detail {

enum class RatioKind : std::uint8_t { BaselineOverSubject, SubjectOverBaseline, SubjectOnly };

/// Defines a row of the summary table: `metric` of the benchmark `subject`, relative to its minimum over the baselines.
struct RatioSpec {
  Target target;
  RatioKind kind;
  std::string comparison_name, subject;
  std::vector<std::string> baseline_names;
  std::string metric;
};

using ProblemFactory = std::function<std::shared_ptr<void>()>;
void register_benchmark(const std::string& comparison_name, const std::string& name, ProblemFactory make_problem,
                        std::function<void(void*, Measurement&)> run);
void register_baseline(const std::string& full_name);
void register_ratio(RatioSpec spec);

}  // namespace detail

/// `make_problem` returns the problem by value. If it or a benchmark throws, the error is reported and the run
/// continues.
template <std::invocable Factory>
class Comparison {
 public:
  using Problem = std::invoke_result_t<Factory>;

  Comparison(std::string name, Factory make_problem)
      : name_(std::move(name)),
        make_problem_([make_problem] { return std::shared_ptr<Problem>(new Problem(make_problem())); }) {}

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Adds a benchmark of sketchls. An inaccurate solution fails the run.
  void add(const std::string& benchmark_name, std::function<void(Problem&, Measurement&)> run) {
    detail::register_benchmark(name_, benchmark_name, make_problem_, [run](void* problem, Measurement& measurement) {
      run(*static_cast<Problem*>(problem), measurement);
    });
  }

  /// Adds a benchmark of another solver. An inaccurate solution is recorded, and its time is still compared.
  void add_baseline(const std::string& benchmark_name, std::function<void(Problem&, Measurement&)> run) {
    add(benchmark_name, std::move(run));
    detail::register_baseline(name_ + "/" + benchmark_name);
  }

  /// Adds a row to the summary table: the time of the fastest baseline divided by that of `subject`.
  void add_speedup(const Target& target, const std::string& subject, const std::vector<std::string>& baseline_names) {
    detail::register_ratio({target, detail::RatioKind::BaselineOverSubject, name_, subject, baseline_names, "seconds"});
  }

  /// Adds a row to the summary table: `metric` of `subject` divided by its minimum over the baselines.
  void add_cost_ratio(const Target& target, const std::string& subject, const std::vector<std::string>& baseline_names,
                      const std::string& metric = "seconds") {
    detail::register_ratio({target, detail::RatioKind::SubjectOverBaseline, name_, subject, baseline_names, metric});
  }

  /// Adds a row to the summary table: `metric` of `subject`.
  void add_metric(const Target& target, const std::string& subject, const std::string& metric) {
    detail::register_ratio({target, detail::RatioKind::SubjectOnly, name_, subject, {}, metric});
  }

 private:
  std::string name_;
  detail::ProblemFactory make_problem_;
};

template <class C>
concept AnyComparison = requires { typename C::Problem; };

}  // namespace bench
