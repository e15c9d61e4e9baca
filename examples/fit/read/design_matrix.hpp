#pragma once

#include <vector>

#include "fit/dataset.hpp"
#include "fit/read/column.hpp"

namespace fit {

/// Builds `data.A` and `data.names` from `predictors`, and may free their values. A text column becomes an indicator
/// for each level but the first, which is the baseline. Without an intercept, the first text column keeps every level.
void build_design_matrix(const Text& text, std::vector<Column>& predictors, bool intercept, Dataset& data);

}  // namespace fit
