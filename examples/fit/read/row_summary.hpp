#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fit/read/text.hpp"

namespace fit {

/// The cell counts of one row under one separator.
struct RowSummary {
  LineCursor start;
  std::size_t cell_count = 0;
  std::size_t width = 0;  ///< The cell count without trailing empty cells.
  std::size_t nonempty_count = 0;
  std::size_t number_count = 0;
  std::string first_cell{};
  bool first_is_quoted = false;
  bool starts_with_split_number = false;  ///< Whether the first two cells could be an unquoted 1,000.5.
  bool contains_target = false;
};

using RowSummaries = std::span<const RowSummary>;

/// Summarises the rows that could be the header, and enough further rows to score them.
std::vector<RowSummary> summarize_rows(const Text& text, char separator, const std::string& target);

/// Compares the first of `rows`, as a header, with the rows that follow it.
struct HeaderConsistency {
  explicit HeaderConsistency(RowSummaries rows);

  bool has_row_names = false;       ///< Each row starts with a label that has no header cell, as R writes it.
  bool has_comment_prefix = false;  ///< The header starts with a # cell, as NumPy writes it.
  bool majority_matches = false;    ///< At least half of the rows have one cell for each name.
  bool all_rows_match = false;      ///< All rows have one cell for each name.
  bool all_rows_complete = false;   ///< All rows have one non-empty cell for each name.
};

}  // namespace fit
