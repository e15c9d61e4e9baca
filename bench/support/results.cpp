#include <fstream>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "support/registry.hpp"

namespace bench::detail {

// A value that is not finite is written as null.
void write_results(const std::filesystem::path& path, const std::map<std::string, std::string>& setup) {
  using nlohmann::json;
  const Registry& registry = get_registry();
  json measurements = json::object();
  for (const auto& [name, measurement] : registry.measurements) {
    measurements[name] = {{"metrics", measurement.metrics},
                          {"note", measurement.note},
                          {"is_accurate", measurement.is_accurate},
                          {"is_baseline", registry.baseline_names.contains(name)}};
  }
  json targets = json::object();
  for (const auto& [target, rows] : compute_sections()) {
    json values = json::object();
    for (const Row& row : rows) values[row.name] = row.value;
    targets[target.title] = {{"min_value", target.min_value},
                             {"max_value", target.max_value},
                             {"min_mean", target.min_mean},
                             {"values", values}};
  }
  const json results{
      {"setup", setup}, {"measurements", measurements}, {"failures", registry.failures}, {"targets", targets}};
  if (!(std::ofstream(path) << results.dump(1, ' ', false, json::error_handler_t::replace) << std::endl))
    throw std::runtime_error("cannot write " + path.string());
}

}  // namespace bench::detail
