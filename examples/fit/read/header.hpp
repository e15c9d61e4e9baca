#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "fit/read/read.hpp"
#include "fit/read/text.hpp"

namespace fit {

/// A table's column names and cell separator, and the start of its data rows.
struct Header {
  std::vector<std::string> names;  ///< Excludes trailing unnamed columns.
  std::size_t line = 0;
  char separator = ',';
  LineCursor body;

  /// Returns the index of the column `name`, preferring an exact match to a case-folded one. If there is none, throws
  /// an error that names `option`.
  [[nodiscard]] std::size_t find_column(const Text& text, const std::string& name, const std::string& option) const;

  /// Splits each of `arguments` at its commas, unless the entire argument is a column name.
  [[nodiscard]] std::vector<std::string> split_name_lists(const std::vector<std::string>& arguments) const;
};

/// Finds the separator and the header row under which the target is a column name. With --no-header, the columns are
/// named 1, 2, and so on.
Header find_header(const Text& text, const Selection& selection);

}  // namespace fit
