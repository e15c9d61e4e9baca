#include <algorithm>
#include <cmath>
#include <cstdio>
#include <format>
#include <optional>
#include <print>
#include <set>

#include "support/registry.hpp"

namespace bench::detail {
namespace {

std::string format_number(double value, int digits = 3) {
  return std::format("{:.{}}", value >= 100 ? std::round(value) : value, value >= 100 && value < 1e9 ? 9 : digits);
}

std::string format_duration(double seconds) {
  if (seconds < 1e-3) return format_number(seconds * 1e6) + " us";
  return seconds < 1 ? format_number(seconds * 1e3) + " ms" : format_number(seconds) + " s ";
}

std::string format_error(const Measurement& measurement) {
  return measurement.metrics.contains("error") ? format_number(measurement.metrics.at("error"), 2) : "";
}

/// Empty unless the subject and all its baselines have run, so that a filter cannot exclude the fastest baseline.
std::optional<Row> compute_row(const RatioSpec& spec) {
  Row row{.name = spec.comparison_name + "/" + spec.subject, .baseline_name = {}};
  row.subject = find_measurement(row.name);
  if (row.subject == nullptr || !row.subject->metrics.contains(spec.metric)) return std::nullopt;
  row.value = row.subject->metrics.at(spec.metric);
  for (const std::string& name : spec.baseline_names) {
    const Measurement* baseline = find_measurement(spec.comparison_name + "/" + name);
    if (baseline == nullptr) return std::nullopt;
    if (row.baseline != nullptr && row.baseline->metrics.at(spec.metric) <= baseline->metrics.at(spec.metric)) continue;
    row.baseline = baseline;
    row.baseline_name = name;
  }
  if (row.baseline != nullptr) row.value /= row.baseline->metrics.at(spec.metric);
  if (spec.kind == RatioKind::BaselineOverSubject) row.value = 1 / row.value;
  return row;
}

std::string format_bounds(const Target& target) {
  std::string text;
  if (target.min_value > 0) text += "; each at least " + format_number(target.min_value);
  if (std::isfinite(target.max_value)) text += "; each at most " + format_number(target.max_value);
  if (target.min_mean > 0) text += "; mean at least " + format_number(target.min_mean);
  return text.empty() ? "no target" : text.substr(2);
}

/// Returns whether the target was met.
bool print_section(const Target& target, const std::vector<Row>& rows) {
  std::println("\n{} ({})", target.title, format_bounds(target));
  bool is_met = true;
  double log_sum = 0;
  for (const Row& row : rows) {
    const bool is_within_bounds = row.value >= target.min_value && row.value <= target.max_value;
    const char* range_label = is_within_bounds ? "" : "MISS";
    std::print("  {:<60} {:>7} {:<5} {:>9} {:>8}", row.name, format_number(row.value),
               row.subject->is_accurate ? range_label : "WRONG", format_duration(row.subject->metrics.at("seconds")),
               format_error(*row.subject));
    if (row.baseline != nullptr) {
      std::print("  {:>9} {:>8}  {}", format_duration(row.baseline->metrics.at("seconds")), format_error(*row.baseline),
                 row.baseline_name);
    }
    std::println();
    is_met = is_met && is_within_bounds && row.subject->is_accurate;
    log_sum += std::log(row.value);
  }
  const double mean = std::exp(log_sum / static_cast<double>(rows.size()));
  const bool is_mean_met = !(mean < target.min_mean);
  if (rows.size() > 1)
    std::println("  {:<60} {:>7} {}", "geometric mean", format_number(mean), is_mean_met ? "" : "MISS");
  return is_met && is_mean_met;
}

}  // namespace

void print_measurement(const std::string& name) {
  if (const Measurement* measurement = find_measurement(name)) {
    std::string details = measurement->note;
    for (const auto& [metric, value] : measurement->metrics) {
      const bool is_negligible = metric == "extra_MB" && value < 1;
      if (metric == "seconds" || metric == "error" || is_negligible) continue;
      details += (details.empty() ? "" : ", ") + metric + " " + format_number(value);
    }
    std::println("{:<62} {:>9} {:>8}  {}", name, format_duration(measurement->metrics.at("seconds")),
                 format_error(*measurement), details);
  } else {
    std::println("{:<62} FAILED: {}", name, get_registry().failures[name]);
  }
  std::fflush(stdout);
}

std::vector<Section> compute_sections() {
  std::vector<Section> sections;
  for (const RatioSpec& spec : get_registry().ratios) {
    const auto row = compute_row(spec);
    if (!row) continue;
    auto section = std::ranges::find(sections, spec.target.title, [](const Section& s) { return s.target.title; });
    if (section == sections.end()) section = sections.insert(section, {spec.target, {}});
    section->rows.push_back(*row);
  }
  return sections;
}

void print_table() {
  const std::vector<Section> sections = compute_sections();
  if (sections.empty()) return;

  std::println("\n  {:<60} {:>7} {:<5} {:>9} {:>8}  {:>9} {:>8}  {}", "", "ratio", "", "time", "error", "baseline",
               "error", "baseline name");
  std::string missed_titles;
  for (const auto& [target, rows] : sections) {
    if (!print_section(target, rows)) missed_titles += "\n  " + target.title;
  }
  std::println("\n{}{}", missed_titles.empty() ? "Every target above is met." : "Missed:", missed_titles);
}

std::set<std::string> list_inaccurate_benchmarks() {
  std::set<std::string> inaccurate_names;
  for (const auto& [name, measurement] : get_registry().measurements) {
    if (!measurement.is_accurate && !get_registry().baseline_names.contains(name)) inaccurate_names.insert(name);
  }
  return inaccurate_names;
}

}  // namespace bench::detail
