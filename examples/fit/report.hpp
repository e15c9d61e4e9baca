#pragma once

#include <string>

#include "fit/dataset.hpp"
#include "fit/solve.hpp"

namespace fit {

/// Formats a solution as text, JSON or Matrix Market.
struct Report {
  const Dataset& data;
  const Settings& settings;
  const Solution& solution;

  [[nodiscard]] std::string format_text() const;
  [[nodiscard]] std::string format_json() const;
  [[nodiscard]] std::string format_matrix_market() const;
};

}  // namespace fit
