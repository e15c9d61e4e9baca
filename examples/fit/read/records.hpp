#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <csv.h>

#include "fit/read/text.hpp"

namespace fit {

/// Iterates over the rows of delimited text, skipping empty rows.
class Records {
 public:
  /// The separator value that denotes any run of spaces and tabs.
  static constexpr char whitespace = ' ';

  Records(LineCursor start, char separator);
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  ~Records() { csv_free(&parser_); }

  /// Advances to the next row. Returns false at the end of the text.
  bool read_next_row();

  /// The unquoted, trimmed cells. They are valid until the next row is read.
  [[nodiscard]] const std::vector<std::string_view>& get_cells() const { return cells_; }
  /// The line on which the row starts.
  [[nodiscard]] std::size_t get_line_number() const { return line_; }
  /// Whether the row has a stray or unclosed quote. It then has no cells.
  [[nodiscard]] bool has_quote_error() const { return has_quote_error_; }
  [[nodiscard]] bool begins_with_quote() const { return begins_with_quote_; }
  /// The position after the row.
  [[nodiscard]] LineCursor get_cursor() const { return lines_; }

 private:
  void reset_parser();
  bool split_simple_row(std::string_view row);
  bool split_at_whitespace(std::string_view row);
  std::string_view collapse_whitespace(std::string_view row);
  void parse_quoted_row(std::string_view row);

  LineCursor lines_;
  char separator_;
  csv_parser parser_{};
  std::string collapsed_row_;
  std::string unquoted_;
  std::size_t unquoted_size_ = 0;
  std::vector<std::string_view> cells_;
  std::size_t line_ = 0;
  bool has_quote_error_ = false;
  bool begins_with_quote_ = false;
};

}  // namespace fit
