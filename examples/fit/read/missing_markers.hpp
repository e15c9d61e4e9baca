#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fit/read/number.hpp"
#include "fit/read/number_format.hpp"

namespace fit {

/// The cells that --missing declares to be missing values, in addition to those of `is_missing`.
class MissingMarkers {
 public:
  /// Each argument is one marker. It is not split at commas, which markers such as -9,99 contain.
  explicit MissingMarkers(const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) markers_.push_back(to_lowercase(trim_blanks(argument)));
    for (const std::string& marker : markers_) {
      if (double value = 0; parse_number(marker, value)) values_.push_back(value);
    }
  }

  [[nodiscard]] bool empty() const { return markers_.empty(); }

  /// Text matches in any ASCII letter case, and a number by its value: -999 matches -999.0.
  [[nodiscard, gnu::noinline]] bool contains(std::string_view cell, const NumberFormat& format) const {
    double value = 0;
    return std::ranges::contains(markers_, to_lowercase(cell)) ||
           (!values_.empty() && parse_formatted_number(cell, format, value) && std::ranges::contains(values_, value));
  }

 private:
  std::vector<std::string> markers_;
  std::vector<double> values_;
};

}  // namespace fit
