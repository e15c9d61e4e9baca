#include "fit/read/text.hpp"

#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <format>
#include <limits>
#include <memory>
#include <utility>

#include <utf8proc.h>

namespace fit {
namespace {

/// Turns CRLF and CR into LF.
void normalize_line_endings(std::string& bytes) {
  std::size_t read_index = bytes.find('\r');
  if (read_index == std::string::npos) return;
  std::size_t write_index = read_index;
  while (read_index < bytes.size()) {
    if (bytes[++read_index] != '\n') bytes[write_index++] = '\n';
    const std::size_t length = std::min(bytes.find('\r', read_index), bytes.size()) - read_index;
    std::memmove(&bytes[write_index], &bytes[read_index], length);
    read_index += length;
    write_index += length;
  }
  bytes.resize(write_index);
}

/// Calls `visitor(code_point, bytes)` for each character. The code point is −1 for an invalid byte.
void for_each_character(std::string_view text, const auto& visitor) {
  while (!text.empty()) {
    utf8proc_int32_t code_point = -1;
    const auto length = std::max<utf8proc_ssize_t>(
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point), 1);
    visitor(code_point, text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace

Text::Text(std::string name, std::string bytes, double memory_limit)
    : name_(std::move(name)), bytes_(std::move(bytes)), memory_limit_(memory_limit) {
  if (bytes_.contains('\0'))
    throw_error(0, "this is not UTF-8 text, since it has a NUL byte; decompress it, or save it again as UTF-8");
  if (bytes_.starts_with("\xEF\xBB\xBF")) bytes_.erase(0, 3);
  normalize_line_endings(bytes_);
  if (bytes_.find_first_not_of(" \t\n") == std::string::npos) throw_error(0, "the file is empty");
}

Text Text::read_file(const std::string& path) {
  const auto throw_file_error = [&](const std::string& cause) {
    throw std::runtime_error(make_printable(path) + ": " + cause);
  };
  const double memory_limit = sketchls::detail::memory_limit();
  const auto check_file_size = [&](std::uintmax_t size) {
    if (static_cast<double>(size) > memory_limit / 2)
      throw_file_error(
          std::format("the file is larger than half of the memory limit of {:.0f} MB", memory_limit / 1e6));
  };
  const auto close_file = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(std::fopen(path.c_str(), "rb"), close_file);
  if (!file) throw_file_error(std::strerror(errno));

  std::string bytes;
  if (std::filesystem::is_regular_file(path)) {
    check_file_size(std::filesystem::file_size(path));
    bytes.reserve(std::filesystem::file_size(path));
  }
  std::array<char, 1 << 16> block;
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
    check_file_size(bytes.size());
    if (std::memchr(block.data(), 0, count) != nullptr) break;  // The constructor rejects a NUL byte.
  }
  if (std::ferror(file.get()) != 0) throw_file_error(std::strerror(errno));
  return {path, std::move(bytes), memory_limit};
}

void Text::throw_error(std::size_t line, const std::string& cause) const {
  throw std::runtime_error(make_printable(name_) + (line == 0 ? "" : ":" + std::to_string(line)) + ": " + cause);
}

void Text::require_capacity(std::size_t line, double rows, double cols, double entries, bool sparse) const {
  constexpr double bytes_per_sparse_entry = 40;    // A triplet, and two compressed copies while it is sorted.
  constexpr double bytes_per_row_or_column = 128;  // The solver's vectors.
  // The text is freed before the solver allocates its vectors.
  const double bytes = entries * (sparse ? bytes_per_sparse_entry : 8) +
                       std::max(static_cast<double>(bytes_.size()), (rows + cols) * bytes_per_row_or_column);
  const bool overflows = sparse && std::max({rows, cols, entries}) >= std::numeric_limits<int>::max();
  if (bytes <= memory_limit_ && !overflows) return;

  const std::string cause = bytes <= memory_limit_
                                ? "sparse indices have 31 bits"
                                : std::format("it needs {:.0f} MB, and the memory limit is {:.0f} MB",
                                              std::ceil(bytes / 1e6), memory_limit_ / 1e6);
  throw_error(line,
              std::format("a {:.15} x {:.15} matrix with {:.15} entries is too large: {}", rows, cols, entries, cause));
}

std::string to_lowercase(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

bool is_utf8(std::string_view text) {
  bool valid = true;
  for_each_character(text, [&](utf8proc_int32_t code_point, std::string_view) { valid &= code_point >= 0; });
  return valid;
}

std::string fold_case(std::string_view text) {
  const std::string terminated(text);
  const auto free_bytes = [](utf8proc_uint8_t* bytes) { std::free(bytes); };
  const std::unique_ptr<utf8proc_uint8_t, decltype(free_bytes)> normalized(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(terminated.c_str())), free_bytes);
  return std::string(trim_blanks(normalized ? reinterpret_cast<const char*>(normalized.get()) : text));
}

std::size_t get_display_width(std::string_view text) {
  std::size_t width = 0;
  for_each_character(make_printable(text),
                     [&](utf8proc_int32_t code_point, std::string_view) { width += utf8proc_charwidth(code_point); });
  return width;
}

std::string make_printable(std::string_view text) {
  std::string out;
  for_each_character(text, [&](utf8proc_int32_t code_point, std::string_view bytes) {
    out += code_point < 0 ? "\uFFFD" : utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC ? " " : bytes;
  });
  return out;
}

std::string quote_for_message(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;  // Cut at a character boundary.
  return '"' + make_printable(text.substr(0, length)) + (length < text.size() ? "...\"" : "\"");
}

}  // namespace fit
