#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace scratch {

/// A new temporary directory. The destructor removes it with its contents.
class TemporaryDirectory {
 public:
  TemporaryDirectory() : root_((std::filesystem::temp_directory_path() / "sketchls-XXXXXX").string()) {
    if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot create " + root_);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  [[nodiscard]] std::string get_path(const std::string& name) const { return root_ + "/" + name; }

  /// Creates a file and returns its path.
  [[nodiscard]] std::string write_file(const std::string& name, std::string_view text) const {
    std::ofstream(get_path(name), std::ios::binary) << text;
    return get_path(name);
  }

 private:
  std::string root_;
};

inline std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace scratch
