#include "fit/read/header.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>
#include <tuple>

#include "fit/read/number.hpp"
#include "fit/read/number_format.hpp"
#include "fit/read/records.hpp"
#include "fit/read/row_summary.hpp"

namespace fit {
namespace {

std::string format_name_list(const std::vector<std::string>& names) {
  constexpr std::size_t max_listed_names = 30;
  std::string list;
  for (std::size_t j = 0; j < std::min(names.size(), max_listed_names); ++j)
    list += (j == 0 ? "" : ", ") + quote_for_message(names[j]);
  if (names.size() > max_listed_names) list += ", ...";
  if (!std::ranges::all_of(names, is_utf8)) list += "; some are not UTF-8, so save the file again as UTF-8";
  return list;
}

/// A possible header row under one separator.
struct HeaderCandidate {
  RowSummary row;
  char separator;
  HeaderConsistency consistency;
  bool is_first_row;
  bool next_row_has_numbers;

  /// The primary sort key: the row contains the target, and the following rows have its cell count, preferably above 1.
  [[nodiscard]] auto get_evidence() const {
    return std::tuple(row.contains_target,
                      consistency.majority_matches && (row.cell_count > 1 || consistency.has_row_names),
                      consistency.majority_matches);
  }
  /// Ties go to the row with the most names and no number, and then to one that is directly followed by numbers.
  [[nodiscard]] auto get_score() const {
    return std::tuple(get_evidence(), row.number_count == 0 ? row.nonempty_count : 0, next_row_has_numbers);
  }
};

std::optional<HeaderCandidate> find_best_header_row(const Text& text, char separator, const Selection& selection) {
  const std::vector<RowSummary> rows = summarize_rows(text, separator, selection.target);
  std::optional<HeaderCandidate> best;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const HeaderCandidate candidate{rows[i], separator, HeaderConsistency(RowSummaries(rows).subspan(i)), i == 0,
                                    i + 1 < rows.size() && rows[i + 1].number_count > 0};
    if (rows[i].nonempty_count > 0 && (!best || candidate.get_score() > best->get_score())) best = candidate;
    if (candidate.consistency.majority_matches && rows[i].cell_count > 1 &&
        rows[i].number_count == rows[i].nonempty_count)
      break;  // A data row.
  }
  return best;
}

/// Whitespace also occurs inside cells and titles, so it is the separator only if it scores higher than `other`. It
/// also wins if tabs are repeated for alignment, which would otherwise give empty cells.
bool is_whitespace_better_separator(const HeaderCandidate& whitespace, const HeaderCandidate& other) {
  if (!whitespace.consistency.majority_matches) return false;
  if (whitespace.get_evidence() != other.get_evidence()) return whitespace.get_evidence() > other.get_evidence();
  return other.separator == '\t' && whitespace.consistency.all_rows_complete && !other.consistency.all_rows_complete;
}

/// Whether the header row could be an observation, since it has numbers and no textual match of the target. It is a
/// header if it has text above a number, starts with an unnamed index column, or has a name that another option uses.
bool could_be_data(const Header& header, const HeaderCandidate& candidate, const Selection& selection) {
  if (selection.header == true || candidate.row.number_count == 0) return false;
  if (candidate.row.contains_target && !is_any_number(trim_blanks(selection.target))) return false;
  if (candidate.consistency.has_row_names || candidate.consistency.has_comment_prefix ||
      (candidate.is_first_row && header.names.front().empty()))
    return false;

  std::set<std::string> option_columns{fold_case(selection.weights), fold_case(selection.cluster)};
  for (const auto* list : {&selection.drop, &selection.categorical}) {
    for (const std::string& name : header.split_name_lists(*list)) option_columns.insert(fold_case(name));
  }
  Records next_row(header.body, header.separator);
  next_row.read_next_row();
  for (std::size_t j = 0; j < header.names.size(); ++j) {
    const std::string& name = header.names[j];
    if (is_any_number(name) || is_missing(name)) continue;
    if (option_columns.contains(fold_case(name)) ||
        (j < next_row.get_cells().size() && is_any_number(next_row.get_cells()[j])))
      return false;
  }
  return true;
}

/// The header of a table without one. The separator is the first that gives every row the same cell count. Commas and
/// whitespace are tried last, since they also occur inside cells.
Header make_numbered_header(const Text& text) {
  Header header{.names = {}, .body = LineCursor{text.get_contents()}};
  std::tuple best(false, false);
  std::size_t width = 1;
  for (const char separator : {'\t', ';', '|', ',', Records::whitespace}) {
    std::vector<RowSummary> rows = summarize_rows(text, separator, "");
    rows.erase(rows.begin(), std::ranges::find_if(rows, &RowSummary::number_count));  // Skip titles.
    if (rows.empty() || rows.front().cell_count < 2) continue;
    const bool has_equal_cell_counts =
        std::ranges::count(rows, rows.front().cell_count, &RowSummary::cell_count) == std::ssize(rows);
    if (std::tuple(has_equal_cell_counts, true) <= best) continue;
    best = {has_equal_cell_counts, true};
    header.separator = separator;
    header.body = rows.front().start;
    width = has_equal_cell_counts ? std::ranges::max(rows, {}, &RowSummary::width).width : rows.front().width;
  }
  for (std::size_t j = 1; j <= width; ++j) header.names.push_back(std::to_string(j));
  return header;
}

}  // namespace

std::size_t Header::find_column(const Text& text, const std::string& name, const std::string& option) const {
  if (name.empty())
    text.throw_error(line, "name a column with " + option + "; the columns are " + format_name_list(names));
  auto match = std::ranges::find(names, trim_blanks(name));
  if (match == names.end()) {
    const std::string folded_name = fold_case(name);
    if (std::ranges::count(names, folded_name, fold_case) != 1) {
      text.throw_error(line, option + ": no column is named " + quote_for_message(name) + "; the columns are " +
                                 format_name_list(names));
    }
    match = std::ranges::find(names, folded_name, fold_case);
  }
  return static_cast<std::size_t>(match - names.begin());
}

std::vector<std::string> Header::split_name_lists(const std::vector<std::string>& arguments) const {
  std::vector<std::string> list;
  for (const std::string& argument : arguments) {
    const bool is_column_name = std::ranges::count(names, fold_case(argument), fold_case) > 0;
    std::istringstream parts(argument);
    for (std::string name; std::getline(parts, name, is_column_name ? '\0' : ',');) list.push_back(name);
  }
  return list;
}

Header find_header(const Text& text, const Selection& selection) {
  if (selection.header == false) return make_numbered_header(text);
  std::optional<HeaderCandidate> best;
  for (const char separator : {',', ';', '\t', '|'}) {
    const auto candidate = find_best_header_row(text, separator, selection);
    if (candidate && (!best || candidate->get_score() > best->get_score())) best = candidate;
  }
  const auto whitespace = find_best_header_row(text, Records::whitespace, selection);
  if (whitespace && (!best || is_whitespace_better_separator(*whitespace, *best))) best = whitespace;
  if (!best) text.throw_error(0, "found no row of column names; check the quotes");

  Records records(best->row.start, best->separator);
  records.read_next_row();
  const auto names =
      std::span(records.get_cells()).first(best->row.width).subspan(best->consistency.has_comment_prefix ? 1 : 0);
  Header header{{names.begin(), names.end()}, records.get_line_number(), best->separator, records.get_cursor()};
  if (header.names.empty()) text.throw_error(header.line, "found no row of column names");
  if (best->consistency.has_row_names) header.names.emplace(header.names.begin());
  if (could_be_data(header, *best, selection)) {
    text.throw_error(
        header.line,
        "this row could be data or a header; pass --no-header to number the columns from 1, or --header if it "
        "names them");
  }

  std::set<std::string_view> seen;
  for (const std::string& name : header.names) {
    if (best->row.contains_target && !name.empty() && !seen.insert(name).second) {
      text.throw_error(header.line, "two columns are named " + quote_for_message(name));
    }
  }
  return header;
}

}  // namespace fit
