#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fit/read/text.hpp"

namespace fit {

enum class ThousandsSeparator { None, Comma, Point, Space, Apostrophe };

/// How the numbers of a table are written.
struct NumberFormat {
  char decimal_mark = '.';
  std::optional<ThousandsSeparator> thousands{};  ///< If unset, any separator other than `decimal_mark` is accepted.
};

inline char get_other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// Parses all of `cell`, which may have thousands separators and a typographic minus sign (U+2212). The integer part
/// must have groups of three digits (1,234,567) or Indian grouping (12,34,567), and no leading zero.
[[gnu::noinline]] bool parse_formatted_number(std::string_view cell, const NumberFormat& format, double& value);

/// Whether `cell` is a number under either decimal mark.
bool is_any_number(std::string_view cell);

/// The first cell of each kind that constrains a table's decimal mark.
struct DecimalMarkEvidence {
  CellReference point_proof;      ///< A number only if the mark is a point: 1.5, 1,234.5 or 1,234,567.
  CellReference comma_proof;      ///< A number only if the mark is a comma: 1,5, 1.234,5 or 1.234.567.
  CellReference ambiguous_point;  ///< A number under both marks, such as 1.234.
  CellReference ambiguous_comma;  ///< A number under both marks, such as 1,234.
  bool mixes_integers = false;    ///< Whether a column has both an ambiguous cell and another number.

  /// Fills the unset members from `other`.
  void merge(const DecimalMarkEvidence& other);
};

/// The format that --thousands and --decimal-comma specify, with a decimal point if neither implies a mark.
/// Throws if they contradict each other.
NumberFormat make_number_format(std::optional<ThousandsSeparator> thousands, bool decimal_comma);

/// Returns the decimal mark of a table whose cells are delimited by `separator`, and appends a note if the value of an
/// ambiguous cell was inferred. Throws if the evidence contradicts itself or `specified`, or is insufficient.
char determine_decimal_mark(const Text& text, const DecimalMarkEvidence& evidence, const NumberFormat& specified,
                            char separator, std::vector<std::string>& notes);

}  // namespace fit
