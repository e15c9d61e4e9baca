#include "support/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <exception>

#include <benchmark/benchmark.h>

#include "support/registry.hpp"

namespace bench {

Options& get_options() {
  static Options instance;
  return instance;
}

std::ptrdiff_t shrink_size(std::ptrdiff_t size) {
  constexpr std::ptrdiff_t min_scaled_size = 32;
  return size <= min_scaled_size ? size : min_scaled_size + (size - min_scaled_size) / get_options().shrink_factor;
}

std::string format_shape(std::ptrdiff_t rows, std::ptrdiff_t cols) {
  return std::to_string(rows) + "x" + std::to_string(cols);
}

std::string format_power_of_ten(double value) {
  return value == 0 ? "0" : "1e" + std::to_string(std::lround(std::log10(value)));
}

const Measurement* find_measurement(const std::string& name) {
  const auto& measurements = detail::get_registry().measurements;
  const auto position = measurements.find(name);
  return position == measurements.end() ? nullptr : &position->second;
}

Group::Group(std::function<void()> declare) { detail::get_registry().groups.push_back(std::move(declare)); }

namespace detail {
namespace {

/// Caches one problem at a time, and frees the previous one before it calls `make_problem`.
void* get_problem(const std::string& comparison_name, const ProblemFactory& make_problem) {
  static std::string cached_name;
  static std::shared_ptr<void> problem;
  if (!problem || cached_name != comparison_name) {
    problem.reset();
    problem = make_problem();
    cached_name = comparison_name;
  }
  return problem.get();
}

}  // namespace

Registry& get_registry() {
  static Registry instance;
  return instance;
}

void register_benchmark(const std::string& comparison_name, const std::string& name, ProblemFactory make_problem,
                        std::function<void(void*, Measurement&)> run) {
  const std::string full_name = comparison_name + "/" + name;
  const auto body = [comparison_name, full_name, make_problem = std::move(make_problem),
                     run = std::move(run)](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      try {
        Measurement measurement;
        run(get_problem(comparison_name, make_problem), measurement);
        state.SetIterationTime(measurement.metrics.at("seconds"));
        state.counters.insert(measurement.metrics.begin(), measurement.metrics.end());
        state.SetLabel(measurement.note);
        get_registry().measurements[full_name] = std::move(measurement);
      } catch (const std::exception& error) {
        get_registry().failures[full_name] = error.what();
        state.SkipWithError(error.what());
        break;
      }
    }
  };
  benchmark::RegisterBenchmark(full_name.c_str(), body)->Iterations(1)->UseManualTime()->Unit(benchmark::kSecond);
}

void register_baseline(const std::string& full_name) { get_registry().baseline_names.insert(full_name); }

void register_ratio(RatioSpec ratio) { get_registry().ratios.push_back(std::move(ratio)); }

}  // namespace detail
}  // namespace bench
