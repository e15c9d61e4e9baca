#include "fit/read/records.hpp"

#include <algorithm>

namespace fit {

Records::Records(LineCursor start, char separator) : lines_(start), separator_(separator) { reset_parser(); }

void Records::reset_parser() {
  csv_free(&parser_);
  csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator_));
  csv_set_space_func(&parser_, separator_ == whitespace ? +[](unsigned char) { return 0; } : nullptr);
  csv_set_blk_size(&parser_, 1 << 16);
}

bool Records::read_next_row() {
  while (!lines_.remaining.empty()) {
    const std::string_view row = lines_.consume_line();
    line_ = lines_.number;
    cells_.clear();
    has_quote_error_ = false;
    begins_with_quote_ = trim_blanks(row).starts_with('"');
    if (!(separator_ == whitespace ? split_at_whitespace(row) : split_simple_row(row))) parse_quoted_row(row);
    if (has_quote_error_ || !std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
  return false;
}

/// Fast path that splits `row` without copying, unlike libcsv. Returns false if a quote does not enclose an entire
/// cell.
bool Records::split_simple_row(std::string_view row) {
  const char separator = separator_;
  for (const char *cell_begin = row.data(), *end = cell_begin + row.size();;) {
    const char* cell_end = cell_begin;
    int quote_count = 0;
    for (; cell_end != end && *cell_end != separator; ++cell_end) quote_count += *cell_end == '"' ? 1 : 0;
    if (quote_count != 0 && (quote_count != 2 || *cell_begin != '"' || cell_end[-1] != '"')) return false;
    const std::string_view cell = trim_blanks({cell_begin + quote_count / 2, cell_end - quote_count / 2});
    cells_.emplace_back(cell.data(), cell.size());
    if (cell_end == end) return true;
    cell_begin = cell_end + 1;
  }
}

bool Records::split_at_whitespace(std::string_view row) {
  if (row.contains('"')) return false;
  for (std::string_view cell = consume_token(row); !cell.empty(); cell = consume_token(row)) cells_.push_back(cell);
  return true;
}

/// Replaces each run of whitespace outside quotes with one space, for libcsv to use as the separator.
std::string_view Records::collapse_whitespace(std::string_view row) {
  collapsed_row_.clear();
  bool in_quotes = false;
  for (const char c : trim_blanks(row)) {
    in_quotes ^= c == '"';
    if (in_quotes || !is_blank(c)) {
      collapsed_row_ += c;
    } else if (collapsed_row_.back() != whitespace) {
      collapsed_row_ += whitespace;
    }
  }
  return collapsed_row_;
}

void Records::parse_quoted_row(std::string_view row) {
  const LineCursor second_line = lines_;
  // After an odd number of quotes, the line end is inside a cell.
  for (auto quote_count = std::ranges::count(row, '"'); quote_count % 2 == 1 && !lines_.remaining.empty();) {
    const std::string_view continuation = lines_.consume_line();
    quote_count += std::ranges::count(continuation, '"');
    row = {row.data(), continuation.data() + continuation.size()};
  }
  if (separator_ == whitespace) row = collapse_whitespace(row);

  cells_.clear();
  unquoted_size_ = 0;
  if (unquoted_.size() < row.size()) unquoted_.resize(row.size());
  const auto on_cell = [](void* data, std::size_t size, void* records) {
    Records& self = *static_cast<Records*>(records);
    char* cell = self.unquoted_.data() + self.unquoted_size_;
    std::copy_n(static_cast<const char*>(data), size, cell);
    self.unquoted_size_ += size;
    self.cells_.push_back(trim_blanks({cell, size}));
  };
  has_quote_error_ = csv_parse(&parser_, row.data(), row.size(), on_cell, nullptr, this) != row.size() ||
                     csv_fini(&parser_, on_cell, nullptr, this) != 0;
  if (has_quote_error_) {
    cells_.clear();
    lines_ = second_line;
    reset_parser();
  }
}

}  // namespace fit
