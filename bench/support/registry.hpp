#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "support/comparison.hpp"

namespace bench::detail {

/// The declarations and measurements of this run.
struct Registry {
  std::vector<std::function<void()>> groups;
  std::vector<RatioSpec> ratios;
  std::set<std::string> baseline_names;  ///< Full names of the benchmarks that do not measure sketchls.
  std::map<std::string, Measurement> measurements;
  std::map<std::string, std::string> failures;  ///< Exception messages by benchmark name.
};
Registry& get_registry();

/// A row of the summary table. `name` is the subject's full name, and `baseline` is the fastest baseline, if any.
struct Row {
  std::string name, baseline_name;
  const Measurement* subject = nullptr;
  const Measurement* baseline = nullptr;
  double value = 0;
};

struct Section {
  Target target;
  std::vector<Row> rows;
};

/// The sections of the summary table that have at least one row whose benchmarks all ran.
std::vector<Section> compute_sections();

/// Prints a benchmark's time and metrics on one line.
void print_measurement(const std::string& name);

/// Prints each target's rows and geometric mean.
void print_table();

/// The full names of the inaccurate benchmarks of sketchls, whether or not a table row uses them.
std::set<std::string> list_inaccurate_benchmarks();

/// Writes `setup`, the measurements and the sections as JSON, in the format of bench/manual/results.py.
void write_results(const std::filesystem::path& path, const std::map<std::string, std::string>& setup);

}  // namespace bench::detail
