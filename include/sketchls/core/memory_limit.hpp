#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

#include <sketchls/core/concepts.hpp>

#if __has_include(<sys/resource.h>) && __has_include(<unistd.h>)
#include <sys/resource.h>
#include <unistd.h>
#define SKETCHLS_POSIX_LIMITS
#endif

namespace sketchls::detail {

/// The contents of a file, or an empty string if it cannot be opened. <fstream> would be slower to compile.
inline std::string read_system_file(const std::string& path) {
  const auto close_file = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(std::fopen(path.c_str(), "r"), close_file);
  std::string text;
  for (char chunk[256]; file && std::fgets(chunk, sizeof(chunk), file.get()) != nullptr;) text += chunk;
  return text;
}

/// Removes the text up to the first `separator`, and the separator, from `text`. Returns the former.
SKETCHLS_COLD inline std::string_view pop_field(std::string_view& text, std::string_view separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + separator.size()));
  return field;
}

/// Decodes a path in /proc/self/mountinfo, where a space or a backslash is an octal escape such as \040.
inline std::string unescape_path(std::string_view text) {
  std::string path(pop_field(text, "\\"));
  while (text.size() >= 3) {
    path += static_cast<char>(64 * (text[0] - '0') + 8 * (text[1] - '0') + (text[2] - '0'));
    path += pop_field(text = text.substr(3), "\\");
  }
  return path;
}

inline bool has_memory_controller(std::string_view list) {
  while (!list.empty()) {
    if (pop_field(list, ",") == "memory") return true;
  }
  return false;
}

/// The path of this process's cgroup in the v2 hierarchy, or in the v1 hierarchy of the memory controller.
/// \param cgroups The contents of /proc/self/cgroup, whose lines are "id:controllers:path".
inline std::string_view find_cgroup_path(std::string_view cgroups, bool is_v2) {
  while (!cgroups.empty()) {
    std::string_view line = pop_field(cgroups, "\n");
    pop_field(line, ":");
    const std::string_view controllers = pop_field(line, ":");
    if (is_v2 ? controllers.empty() : has_memory_controller(controllers)) return line;
  }
  return {};
}

/// The smallest memory limit, in bytes, of this process's cgroup and its visible ancestors; infinity if none has one.
/// \param prefix Is prepended to every path, so that a test can supply a mock file system.
SKETCHLS_COLD inline double read_cgroup_limit(const std::string& prefix = {}) {
  const std::string cgroups = read_system_file(prefix + "/proc/self/cgroup");
  const std::string mounts = read_system_file(prefix + "/proc/self/mountinfo");
  double limit = std::numeric_limits<double>::infinity();
  for (std::string_view lines = mounts; !lines.empty();) {
    // "id parent device root mount_point options... - type source super_options"
    std::string_view line = pop_field(lines, "\n");
    std::string_view fields = pop_field(line, " - ");
    const std::string_view type = pop_field(line, " ");
    pop_field(line, " ");
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && has_memory_controller(line))) continue;
    for (int skipped = 0; skipped < 3; ++skipped) pop_field(fields, " ");
    std::string root = unescape_path(pop_field(fields, " "));
    if (root != "/") root += '/';
    std::string directory = prefix + unescape_path(pop_field(fields, " ")) + '/';

    // A container may mount only a subtree. If the cgroup's path is not below its root, only the root is read.
    const std::string path = std::string(find_cgroup_path(cgroups, is_v2)) + '/';
    std::string_view components = path.starts_with(root) ? std::string_view(path).substr(root.size()) : "";
    while (true) {
      const std::string text = read_system_file(directory + (is_v2 ? "memory.max" : "memory.limit_in_bytes"));
      if (const double bytes = std::strtod(text.c_str(), nullptr); bytes > 0) limit = std::min(limit, bytes);
      if (components.empty()) break;
      directory.append(pop_field(components, "/")) += '/';
    }
  }
  return limit;
}

/// The bytes that this process may hold: the minimum of the physical memory, the limits of its cgroups, and its
/// resource limits. It does not depend on the free memory, so neither does the choice of method.
inline double memory_limit() {
  double bytes = 16e9;  // the default if the system reports no size
#ifdef SKETCHLS_POSIX_LIMITS
  static const double machine_bytes = std::min(
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)), read_cgroup_limit());
  if (machine_bytes > 0) bytes = machine_bytes;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) bytes = std::min(bytes, static_cast<double>(limit.rlim_cur));
  }
#endif
  return bytes;
}

}  // namespace sketchls::detail
