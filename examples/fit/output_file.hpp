#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include <unistd.h>

#include <sketchls/core/replace_file.hpp>

#include "fit/read/text.hpp"

namespace fit {

/// An output file that is replaced atomically.
class OutputFile {
 public:
  /// Throws if `name` is not writable, so that the error precedes the solve.
  explicit OutputFile(const std::string& name) : name_(name), path_(name) {
    namespace fs = std::filesystem;
    const bool exists = fs::exists(path_);
    if (fs::is_directory(path_)) throw_error(EISDIR);
    if (exists && access(path_.c_str(), W_OK) != 0) throw_error(errno);
    is_stream_ = exists && !fs::is_regular_file(path_);
    if (is_stream_) return;
    path_ = fs::weakly_canonical(fs::absolute(path_));
    if (access(path_.parent_path().c_str(), W_OK) != 0) throw_error(errno);
  }

  void write_text(std::string_view text) const {
    if (is_stream_) {
      if (!(std::ofstream(name_) << text << std::flush)) throw_error(errno);
    } else if (const std::error_code error = sketchls::replace_file(path_, text)) {
      throw_error(error.value());
    }
  }

 private:
  [[noreturn]] void throw_error(int error_number) const {
    throw std::runtime_error("cannot write " + make_printable(name_) + ": " + std::strerror(error_number));
  }

  std::string name_;
  std::filesystem::path path_;
  bool is_stream_ = false;  // A pipe or a device, which is written directly.
};

}  // namespace fit
