#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fit/dataset.hpp"
#include "fit/read/number_format.hpp"
#include "fit/read/text.hpp"

// Each reader throws std::runtime_error with the file's name, the line and the cause.
namespace fit {

/// The input options. Column names match in any letter case, unless that is ambiguous.
struct Selection {
  std::string rhs{};      ///< The Matrix Market file that holds b.
  std::string target{};   ///< The column that holds b.
  std::string weights{};  ///< A column of a table; otherwise a Matrix Market file.
  std::vector<std::string> drop{};
  std::vector<std::string> categorical{};
  bool decimal_comma = false;
  std::string cluster{};                          ///< A column of a table; otherwise a Matrix Market file.
  std::optional<bool> header{};                   ///< If unset, the header must be unambiguous.
  std::optional<bool> intercept{};                ///< If unset, the format's default applies.
  std::optional<ThousandsSeparator> thousands{};  ///< If unset, it is inferred from the cells.
  std::vector<std::string> missing{};             ///< Additional markers of a missing value.
  std::string offset{};                           ///< A column of a table; otherwise a Matrix Market file.
  bool allows_text_target = false;
};

/// Reads a file of any of the formats below.
Dataset read_dataset(const std::string& path, const Selection& selection);

bool is_matrix_market(const Text& text);
/// Dense for the array format, sparse for the coordinate format.
Matrix read_matrix_market(const Text& text);

bool is_libsvm(const Text& text);
Dataset read_libsvm(const Text& text);

/// Reads delimited text, such as CSV or TSV.
Dataset read_table(const Text& text, const Selection& selection);

}  // namespace fit
