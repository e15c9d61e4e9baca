#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace sketchls {

/// Creates a new file for writing. Returns null and sets `errno` on failure, or if the file exists. The `x` mode of
/// `fopen` is equivalent, but some C runtimes lack it.
inline std::FILE* create_new_file(const std::filesystem::path& path) {
#ifdef _WIN32
  const int descriptor = _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
  return descriptor < 0 ? nullptr : _fdopen(descriptor, "wb");
#else
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return descriptor < 0 ? nullptr : fdopen(descriptor, "wb");
#endif
}

/// Waits until what was written to a file has reached the disk.
inline bool flush_to_disk(std::FILE* file) {
#ifdef _WIN32
  return std::fflush(file) == 0 && _commit(_fileno(file)) == 0;
#else
  return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
#endif
}

/// Replaces a regular file atomically, by writing a temporary file in the same directory and renaming it. Follows
/// symbolic links and preserves the permissions.
/// \param name The file, which need not exist yet.
/// \param bytes Its new contents.
/// \return The error code. On failure, any existing file is unchanged.
/// \code
/// if (const auto error = replace_file("x.txt", "1.5\n")) std::cerr << error.message() << '\n';
/// \endcode
[[nodiscard]] inline std::error_code replace_file(const std::filesystem::path& name, std::string_view bytes) {
  namespace fs = std::filesystem;
  const auto get_last_error = [] { return std::error_code(errno != 0 ? errno : EIO, std::generic_category()); };
  std::error_code error;
  std::error_code ignored;
  const fs::path path = fs::weakly_canonical(name, error);
  if (error) return error;
  const fs::file_status old_status = fs::status(path, ignored);
  if (fs::is_directory(old_status)) return make_error_code(std::errc::is_a_directory);
  if (!path.has_filename() || fs::is_other(old_status)) return make_error_code(std::errc::invalid_argument);
  if (fs::exists(old_status) && (old_status.permissions() & fs::perms::owner_write) == fs::perms::none)
    return make_error_code(std::errc::permission_denied);

  fs::path temporary_path;
  std::FILE* file = nullptr;
  for (int attempt = 0; file == nullptr; ++attempt) {  // the name may be in use by a concurrent writer
    temporary_path = fs::path(path).concat("." + std::to_string(attempt) + ".tmp");
    file = create_new_file(temporary_path);
    if (file == nullptr && errno != EEXIST) return get_last_error();
  }
  if (fs::exists(old_status)) fs::permissions(temporary_path, old_status.permissions(), ignored);
  if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || !flush_to_disk(file))
    error = get_last_error();
  if (std::fclose(file) != 0 && !error) error = get_last_error();
  if (!error) fs::rename(temporary_path, path, error);
  if (error) fs::remove(temporary_path, ignored);
  return error;
}

}  // namespace sketchls
