#include <cstdio>
#include <cstdlib>
#include <exception>
#include <format>
#include <map>
#include <print>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <Eigen/Core>
#include <benchmark/benchmark.h>

#include <sketchls/core/instruction_set.hpp>

#include "baselines/lapack.hpp"
#include "baselines/mkl.hpp"
#include "baselines/spqr.hpp"
#include "support/data.hpp"
#include "support/registry.hpp"
#include "support/threads.hpp"

namespace {

void print_usage() {
  std::print(R"(usage: ./run bench [REGEX...] [OPTIONS]
  REGEX             run the benchmarks whose names start with a match, such as dense or 'kernel/.*/1000x' (default: all)
  --list            print the benchmarks' names
  --random=N        run N random shapes instead of the fixed ones
  --seed=N          seed of the random shapes (default: 1)
  --budget=SECONDS  stop repeating a benchmark after this total time (default: 3)
  --shrink=K        divide large dimensions by K, to test the benchmarks quickly
  --results=FILE    write the setup, the measurements and the targets to FILE as JSON
  Google Benchmark's options are accepted too.

       ./run bench --publish [GROUP...] [OPTIONS]
  Runs the benchmarks that the manual quotes, and writes its tables and plot. See --publish --help.
)");
}

class LineReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    std::ostringstream text;
    PrintBasicContext(&text, context);
    // Omit the warning about a debug build of Google Benchmark, whose code is never inside a timed region.
    std::print("{}", text.str().substr(0, text.str().find("***WARNING*** Library was built")));
    std::println("\n{:<62} {:>9} {:>8}", "", "best time", "error");
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    if (runs.front().run_type == Run::RT_Iteration)
      bench::detail::print_measurement(runs.front().run_name.function_name);
  }
};

double parse_option_value(const std::string& argument) {
  const char* text = argument.c_str() + argument.find('=') + 1;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  const double min_value = argument.starts_with("--budget") ? 0 : 1;
  if (end == text || *end != '\0' || !(value >= min_value && value < 2e9))
    throw std::invalid_argument("invalid value in " + argument);
  return value;
}

struct Command {
  std::string filter;
  bool should_list = false;
  std::string results_path;  ///< Empty without `--results`.
};

/// Also sets the global options.
Command parse_arguments(const std::vector<std::string>& arguments) {
  bench::Options& options = bench::get_options();
  Command command;
  auto& [filter, should_list, results_path] = command;
  for (const std::string& argument : arguments) {
    if (argument == "--list") {
      should_list = true;
    } else if (argument.starts_with("--results=")) {
      results_path = argument.substr(argument.find('=') + 1);
    } else if (argument.starts_with("--random=")) {
      options.random_shape_count = static_cast<int>(parse_option_value(argument));
    } else if (argument.starts_with("--seed=")) {
      options.seed = static_cast<std::uint64_t>(parse_option_value(argument));
    } else if (argument.starts_with("--budget=")) {
      options.budget_seconds = parse_option_value(argument);
    } else if (argument.starts_with("--shrink=")) {
      options.shrink_factor = static_cast<std::ptrdiff_t>(parse_option_value(argument));
    } else if (argument.starts_with("-")) {
      throw std::invalid_argument("unknown option " + argument + "; see --help");
    } else {
      filter += (filter.empty() ? "^(" : "|^(") + argument + ")";
    }
  }
  if (filter.empty()) filter = options.random_shape_count > 0 ? "^random/" : benchmark::GetBenchmarkFilter();
  return command;
}

std::map<std::string, std::string> describe_setup() {
  const bench::Options& options = bench::get_options();
  std::map<std::string, std::string> setup{
      {"Compiler", SKETCHLS_BENCH_COMPILER},
      {"Eigen", std::format("{}.{}.{}, with {}", EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION,
                            Eigen::SimdInstructionSetsInUse())},
      {"Instruction set", to_string(sketchls::instruction_set())},
      {"OpenMP threads", std::to_string(support::get_max_thread_count())},
      {"LAPACK", baselines::describe_lapack()},
      {"SuiteSparse", baselines::get_suitesparse_version()},
      {"Timing", std::format("The minimum of at least 3 runs and 0.1 s; no run starts after a total of {} s",
                             options.budget_seconds)}};
  if (baselines::is_mkl_available()) setup["MKL"] = baselines::describe_mkl();
  if (!std::filesystem::exists(support::get_data_directory()))
    setup["Skipped"] = "The public data sets; set SKETCHLS_DATA_DIR";
  if (options.shrink_factor > 1)
    setup["Shrink factor"] =
        std::format("{}, so the sizes in the names and the targets do not apply", options.shrink_factor);
  return setup;
}

}  // namespace

/// Returns nonzero if a sketchls solution is inaccurate or a benchmark throws. A missed speed target is only printed.
int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv, print_usage);
  const auto [filter, should_list, results_path] = parse_arguments({argv + 1, argv + argc});
  auto& registry = bench::detail::get_registry();
  for (const auto& declare : registry.groups) declare();
  if (should_list) {
    std::string flag = "--benchmark_list_tests";
    std::vector<char*> flags{argv[0], flag.data()};
    int flag_count = 2;
    benchmark::Initialize(&flag_count, flags.data());
  }

  const auto setup = describe_setup();
  for (const auto& [key, value] : setup) benchmark::AddCustomContext(key, value);
  LineReporter reporter;
  if (benchmark::RunSpecifiedBenchmarks(&reporter, filter) == 0) return 2;
  bench::detail::print_table();
  const auto inaccurate_names = bench::detail::list_inaccurate_benchmarks();
  for (const std::string& name : inaccurate_names) std::println("{:<62} WRONG", name);
  for (const auto& [name, message] : registry.failures) bench::detail::print_measurement(name);
  if (!results_path.empty()) bench::detail::write_results(results_path, setup);
  return inaccurate_names.empty() && registry.failures.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::println(stderr, "bench: {}", error.what());
  return 2;
}
