#include "fit/read/row_summary.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "fit/read/number_format.hpp"
#include "fit/read/records.hpp"

namespace fit {
namespace {

constexpr std::size_t max_header_search_rows = 200;
constexpr std::size_t max_compared_rows = 20;

/// An extra cell could also come from an unquoted comma in a number, or from a missing column name. So row names must
/// be distinct, and all quoted, all text, or 1, 2, 3 and so on.
bool detect_row_names(const RowSummary& header, RowSummaries rows) {
  const auto has_extra_cell = [&](const RowSummary& row) { return row.cell_count == header.cell_count + 1; };
  if (2 * std::ranges::count_if(rows, has_extra_cell) <= std::ssize(rows)) return false;
  std::set<std::string_view> labels;
  bool last_cell_is_used = false;
  bool all_quoted = true;
  bool all_text = true;
  bool is_row_counter = header.cell_count > 1 && !std::ranges::all_of(rows, &RowSummary::starts_with_split_number);
  for (const RowSummary& row : rows) {
    if (!labels.insert(row.first_cell).second) return false;
    last_cell_is_used |= row.width == header.cell_count + 1;
    all_quoted &= row.first_is_quoted;
    all_text &= !is_any_number(row.first_cell);
    is_row_counter &= row.first_cell == std::to_string(labels.size());
  }
  return last_cell_is_used && (all_quoted || all_text || is_row_counter);
}

}  // namespace

std::vector<RowSummary> summarize_rows(const Text& text, char separator, const std::string& target) {
  const std::string folded_target = fold_case(target);
  std::vector<RowSummary> rows;
  Records records(LineCursor{text.get_contents()}, separator);
  std::size_t consecutive_numeric_rows = 0;
  for (LineCursor start = records.get_cursor();
       rows.size() < max_header_search_rows + max_compared_rows && records.read_next_row();
       start = records.get_cursor()) {
    RowSummary& row = rows.emplace_back(RowSummary{.start = start, .first_is_quoted = records.begins_with_quote()});
    for (const std::string_view cell : records.get_cells()) {
      if (++row.cell_count == 1) row.first_cell = cell;
      if (row.cell_count == 2 && separator == ',')
        row.starts_with_split_number = std::ranges::find_if_not(cell, is_digit) - cell.begin() == 3;
      if (cell.empty()) continue;
      const bool is_numeric = is_any_number(cell);
      row.width = row.cell_count;
      row.nonempty_count += 1;
      row.number_count += is_numeric ? 1 : 0;
      row.contains_target |=
          !folded_target.empty() && (is_numeric ? cell == folded_target : fold_case(cell) == folded_target);
    }
    consecutive_numeric_rows =
        row.number_count > 0 && row.number_count == row.nonempty_count ? consecutive_numeric_rows + 1 : 0;
    if (consecutive_numeric_rows > max_compared_rows) break;
  }
  return rows;
}

HeaderConsistency::HeaderConsistency(RowSummaries rows) {
  const RowSummary& header = rows.front();
  const RowSummaries body_rows = rows.subspan(1, std::min(rows.size() - 1, max_compared_rows));
  if (body_rows.empty()) return;
  has_row_names = detect_row_names(header, body_rows);
  has_comment_prefix = header.first_cell == "#" && body_rows.front().cell_count + 1 == header.cell_count;
  const std::size_t width = header.width + (has_row_names ? 1 : 0) - (has_comment_prefix ? 1 : 0);
  const auto matching_count = std::ranges::count_if(
      body_rows, [&](const RowSummary& row) { return row.cell_count >= width && row.width <= width; });
  majority_matches = 2 * matching_count >= std::ssize(body_rows);
  all_rows_match = matching_count == std::ssize(body_rows);
  all_rows_complete = all_rows_match && std::ranges::all_of(body_rows, [&](const RowSummary& row) {
                        return row.nonempty_count == width;
                      });
}

}  // namespace fit
