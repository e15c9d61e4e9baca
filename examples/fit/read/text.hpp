#pragma once

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include <sketchls/core/memory_limit.hpp>

namespace fit {

/// The contents of a file, with every line ended by '\n' and no byte-order mark.
class Text {
 public:
  /// \param memory_limit The bytes available to the text and to the matrix that is read from it.
  Text(std::string name, std::string bytes, double memory_limit = sketchls::detail::memory_limit());
  static Text read_file(const std::string& path);

  [[nodiscard]] std::string_view get_contents() const { return bytes_; }

  /// Throws "NAME:LINE: cause", or "NAME: cause" for line 0.
  [[noreturn, gnu::noinline]] void throw_error(std::size_t line, const std::string& cause) const;

  /// Throws unless a matrix of this size can be indexed and solved within the memory limit.
  [[gnu::noinline]] void require_capacity(std::size_t line, double rows, double cols, double entries,
                                          bool sparse) const;

 private:
  std::string name_;
  std::string bytes_;
  double memory_limit_;
};

/// A cell's text and line number, for use in a message.
struct CellReference {
  std::size_t line = 0;
  std::string cell{};

  explicit operator bool() const { return line != 0; }
};

/// A position in a Text, advanced a line at a time.
struct LineCursor {
  std::string_view remaining;
  std::size_t number = 0;  ///< The number of the last line consumed.

  /// Consumes the next line and returns it without its terminator.
  std::string_view consume_line() {
    const std::string_view line = remaining.substr(0, remaining.find('\n'));
    remaining.remove_prefix(std::min(line.size() + 1, remaining.size()));
    ++number;
    return line;
  }
};

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline void skip_blanks(std::string_view& text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
}

inline std::string_view trim_blanks(std::string_view text) {
  skip_blanks(text);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Removes and returns the first whitespace-separated token.
inline std::string_view consume_token(std::string_view& text) {
  skip_blanks(text);
  const std::string_view token(text.begin(), std::ranges::find_if(text, is_blank));
  text.remove_prefix(token.size());
  return token;
}

/// Removes and returns the next line that is neither blank nor begins with `comment`. Empty at the end.
inline std::string_view consume_content_line(LineCursor& lines, char comment) {
  while (!lines.remaining.empty()) {
    std::string_view line = lines.consume_line();
    skip_blanks(line);
    if (!line.empty() && line.front() != comment) return line;
  }
  return {};
}

/// Converts ASCII letters only; meant for the keywords of formats and options.
std::string to_lowercase(std::string_view text);

bool is_utf8(std::string_view text);

/// Returns the trimmed NFKC_Casefold form, in which names and levels are compared. Invalid UTF-8 is only trimmed.
std::string fold_case(std::string_view text);

/// The width of `text` on a terminal, in character cells.
std::size_t get_display_width(std::string_view text);

/// Replaces invalid UTF-8 with U+FFFD, and control characters with spaces so that no escape sequence is printed.
std::string make_printable(std::string_view text);

/// Returns `text` in printable form and in quotes, truncated to 60 bytes.
std::string quote_for_message(std::string_view text);

}  // namespace fit
