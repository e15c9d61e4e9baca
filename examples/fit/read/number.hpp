#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

#include <fast_float/fast_float.h>

#include "fit/read/text.hpp"

namespace fit {

/// Parses a number, possibly infinite or NaN, and removes it from the front of `text`. Returns false if there is none.
inline bool consume_number(std::string_view& text, double& value, char decimal_mark = '.') {
  const bool has_plus_sign = text.size() > 1 && text[0] == '+' && text[1] != '-';
  const char* end = text.data() + text.size();
  const auto [number_end, error] =
      fast_float::from_chars_advanced(text.data() + (has_plus_sign ? 1 : 0), end, value,
                                      fast_float::parse_options{fast_float::chars_format::general, decimal_mark});
  if (error == std::errc::invalid_argument) return false;  // Underflow gives 0, and overflow infinity.
  text = {number_end, end};
  return true;
}

/// Parses an unsigned integer and removes it from the front of `text`. Returns false if there is none.
inline bool consume_unsigned(std::string_view& text, std::uint64_t& value) {
  const char* end = text.data() + text.size();
  const auto [number_end, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{}) return false;
  text = {number_end, end};
  return true;
}

inline bool is_token_end(std::string_view text) { return text.empty() || is_blank(text.front()); }

/// Parses all of `text` as one number. Returns false if it is not one.
inline bool parse_number(std::string_view text, double& value, char decimal_mark = '.') {
  return consume_number(text, value, decimal_mark) && text.empty();
}

inline bool is_missing(std::string_view cell) {
  if (cell.empty() || cell == "?") return true;
  if (cell.size() > 4 || (cell[0] != 'n' && cell[0] != 'N' && cell[0] != '#')) return false;
  const std::string lowercase_cell = to_lowercase(cell);
  return lowercase_cell == "na" || lowercase_cell == "nan" || lowercase_cell == "n/a" || lowercase_cell == "#n/a" ||
         lowercase_cell == "null";
}

}  // namespace fit
