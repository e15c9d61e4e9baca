#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <stdexcept>

namespace support {

/// The directory of public data sets: $SKETCHLS_DATA_DIR if it is set, and otherwise ../shared/data relative to the
/// checkout.
inline std::filesystem::path get_data_directory() {
  const char* path = std::getenv("SKETCHLS_DATA_DIR");  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  if (path != nullptr && *path != '\0') return path;
  return (std::filesystem::absolute(__FILE__).parent_path() / "../../../shared/data").lexically_normal();
}

/// The path of `name`, such as "nist/Filip.dat", in the data directory; `std::nullopt` if the file is missing. With
/// SKETCHLS_REQUIRE_DATA set, as in CI, a missing file throws, so that its test fails instead of being skipped.
inline std::optional<std::filesystem::path> find_data_file(const std::filesystem::path& name) {
  auto path = get_data_directory() / name;
  if (std::filesystem::exists(path)) return path;
  if (std::getenv("SKETCHLS_REQUIRE_DATA") != nullptr) throw std::runtime_error(path.string() + " is missing");
  return std::nullopt;
}

}  // namespace support
