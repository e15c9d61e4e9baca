#include "fit/read/row_labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace fit {
namespace {

/// `name` in lower case, without the characters that separate its words.
std::string normalize_name(std::string_view name) {
  std::string normalized = fold_case(name);
  std::erase_if(normalized, [](char c) { return std::string_view(" ._-").contains(c); });
  return normalized;
}

/// These names also occur on real predictors, such as a price index, so the values must confirm them.
bool is_counter_name(std::string_view name) {
  constexpr auto counter_names =
      std::to_array<std::string_view>({"#", "id", "idx", "index", "level0", "no", "nr", "obs", "observation", "row",
                                       "rowid", "rowindex", "rowno", "rownum", "rownumber"});
  return std::ranges::contains(counter_names, normalize_name(name));
}

/// Whether values[i] = values[0] + i wherever it is not missing.
bool is_consecutive(const std::vector<double>& values) {
  for (std::size_t i = 1; i < values.size(); ++i) {
    if (!std::isnan(values[i]) && values[i] != values[0] + static_cast<double>(i)) return false;
  }
  return true;
}

bool are_distinct_integers(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(values);
  return std::ranges::adjacent_find(values) == values.end() &&
         std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
}

}  // namespace

bool is_generated_name(std::string_view name) {
  const std::string normalized = normalize_name(name);
  const auto is_numbered = [](std::string_view text, std::string_view prefix) {
    return text.size() > prefix.size() && text.starts_with(prefix) &&
           std::ranges::all_of(text.substr(prefix.size()), is_digit);
  };
  return normalized == "rownames" || normalized == "rowname" || is_numbered(normalized, "unnamed:") ||
         is_numbered(normalized, "indexlevel") || is_numbered(name, "...");
}

void exclude_row_counters(std::vector<Column>& columns, std::vector<std::string>& notes) {
  for (Column& column : columns) {
    if (column.kind != Column::Kind::Detect || column.is_text() || !is_counter_name(column.name)) continue;
    if (!are_distinct_integers(column.values)) continue;
    if (is_consecutive(column.values) && std::ranges::count_if(columns, &Column::is_predictor) > 1) {
      notes.push_back("column " + quote_for_message(column.name) +
                      " is a row counter and is left out; rename it to fit a trend");
      column.exclude_from_model();
    } else {
      notes.push_back("column " + quote_for_message(column.name) +
                      " is a predictor; if it only identifies rows, pass it to --drop");
    }
  }
}

}  // namespace fit
