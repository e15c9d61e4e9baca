#include "fit/read/number_format.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <stdexcept>
#include <utility>

#include "fit/read/number.hpp"

namespace fit {
namespace {

constexpr std::array<std::pair<std::string_view, ThousandsSeparator>, 8> separator_spellings{{
    {",", ThousandsSeparator::Comma},
    {".", ThousandsSeparator::Point},
    {" ", ThousandsSeparator::Space},
    {"\u00A0", ThousandsSeparator::Space},  // no-break space
    {"\u202F", ThousandsSeparator::Space},  // narrow no-break space
    {"\u2009", ThousandsSeparator::Space},  // thin space
    {"'", ThousandsSeparator::Apostrophe},
    {"\u2019", ThousandsSeparator::Apostrophe},
}};

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view consume_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

/// The thousands separator at the start of `text`, or an empty view if there is none that `format` accepts.
std::string_view find_leading_separator(std::string_view text, const NumberFormat& format) {
  if (text.starts_with(format.decimal_mark)) return {};
  for (const auto& [spelling, separator] : separator_spellings) {
    if (text.starts_with(spelling) && format.thousands.value_or(separator) == separator) return spelling;
  }
  return {};
}

/// Parses a number whose integer part has at least one thousands separator.
bool parse_grouped_number(std::string_view text, const NumberFormat& format, double& value) {
  const bool is_negative = consume_prefix(text, "-");
  if (!is_negative) consume_prefix(text, "+");
  const std::string_view leading_group = consume_digits(text);
  if (leading_group.empty() || leading_group.size() > 3 || leading_group.front() == '0') return false;
  const std::string_view separator = find_leading_separator(text, format);
  if (separator.empty()) return false;

  std::string digits(leading_group);
  bool is_standard_grouping = true;
  bool is_indian_grouping = separator == "," && leading_group.size() <= 2;
  while (consume_prefix(text, separator)) {
    const std::string_view group = consume_digits(text);
    is_standard_grouping &= group.size() == 3;
    is_indian_grouping &= group.size() == (text.starts_with(separator) ? 2U : 3U);
    digits += group;
  }
  if (!is_standard_grouping && !is_indian_grouping) return false;
  if (consume_prefix(text, {&format.decimal_mark, 1})) digits.append(".").append(consume_digits(text));
  if (!text.empty() || !parse_number(digits, value)) return false;
  if (is_negative) value = -value;
  return true;
}

const char* get_mark_name(char mark) { return mark == '.' ? "point" : "comma"; }

}  // namespace

bool parse_formatted_number(std::string_view cell, const NumberFormat& format, double& value) {
  if (parse_number(cell, value, format.decimal_mark) || parse_grouped_number(cell, format, value)) return true;
  return consume_prefix(cell, "\u2212") && parse_formatted_number(std::string("-").append(cell), format, value);
}

bool is_any_number(std::string_view cell) {
  double value = 0;
  return parse_formatted_number(cell, {'.'}, value) || parse_formatted_number(cell, {','}, value);
}

void DecimalMarkEvidence::merge(const DecimalMarkEvidence& other) {
  if (!point_proof) point_proof = other.point_proof;
  if (!comma_proof) comma_proof = other.comma_proof;
  if (!ambiguous_point) ambiguous_point = other.ambiguous_point;
  if (!ambiguous_comma) ambiguous_comma = other.ambiguous_comma;
  mixes_integers |= other.mixes_integers;
}

NumberFormat make_number_format(std::optional<ThousandsSeparator> thousands, bool decimal_comma) {
  if (decimal_comma && thousands == ThousandsSeparator::Comma)
    throw std::invalid_argument("--thousands comma contradicts --decimal-comma");
  return {decimal_comma || thousands == ThousandsSeparator::Point ? ',' : '.', thousands};
}

char determine_decimal_mark(const Text& text, const DecimalMarkEvidence& evidence, const NumberFormat& specified,
                            char separator, std::vector<std::string>& notes) {
  const auto& [point_proof, comma_proof, ambiguous_point, ambiguous_comma, mixes_integers] = evidence;
  if (specified.decimal_mark == ',' || specified.thousands == ThousandsSeparator::Comma) {
    const char other_mark = get_other_mark(specified.decimal_mark);
    if (const CellReference& conflict = other_mark == '.' ? point_proof : comma_proof) {
      const std::string option = specified.thousands == ThousandsSeparator::Comma   ? "--thousands comma"
                                 : specified.thousands == ThousandsSeparator::Point ? "--thousands point"
                                                                                    : "--decimal-comma";
      text.throw_error(conflict.line, std::format("{} implies a decimal {}, but {} was given",
                                                  quote_for_message(conflict.cell), get_mark_name(other_mark), option));
    }
    return specified.decimal_mark;
  }
  if (point_proof && comma_proof) {
    text.throw_error(
        comma_proof.line,
        std::format("{} implies a decimal comma, but {} on line {} implies a decimal point; use one decimal mark",
                    quote_for_message(comma_proof.cell), quote_for_message(point_proof.cell), point_proof.line));
  }

  if (const CellReference& proof = point_proof ? point_proof : comma_proof) {
    const char mark = point_proof ? '.' : ',';
    if (const CellReference& grouped = point_proof ? ambiguous_comma : ambiguous_point) {
      notes.push_back(std::format("the {} in {} is a thousands separator, since {} on line {} implies a decimal {}",
                                  get_mark_name(get_other_mark(mark)), quote_for_message(grouped.cell),
                                  quote_for_message(proof.cell), proof.line, get_mark_name(mark)));
    }
    return mark;
  }
  if (ambiguous_comma) {
    text.throw_error(ambiguous_comma.line,
                     std::format("the comma in {} could mark decimals or thousands; pass --decimal-comma if it marks "
                                 "decimals, or --thousands comma if it marks thousands",
                                 quote_for_message(ambiguous_comma.cell)));
  }
  // 1.234 is ordinary output with three decimals. The exception is a column such as 850 and 1.200 between semicolons,
  // which is how spreadsheets export integers in locales with a decimal comma.
  if (ambiguous_point && separator == ';' && mixes_integers) {
    text.throw_error(ambiguous_point.line,
                     std::format("the point in {} could mark decimals or thousands; pass --thousands none if it marks "
                                 "decimals, or --thousands point (or --decimal-comma) if it marks thousands",
                                 quote_for_message(ambiguous_point.cell)));
  }
  if (ambiguous_point && separator != ',') {
    notes.push_back(
        std::format("the point in {} is read as a decimal mark; if it marks thousands, pass --thousands point",
                    quote_for_message(ambiguous_point.cell)));
  }
  return '.';
}

}  // namespace fit
