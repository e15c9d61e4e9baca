#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fit/read/column.hpp"

namespace fit {

/// Whether R or pandas generates `name` for row labels or for a column that had no name: rownames, Unnamed: 0, ...1.
bool is_generated_name(std::string_view name);

/// Removes the predictors that have a name such as "index" or "id" and increase by 1 in each row, with a note for each.
/// The only predictor of a table is kept, as a linear trend.
void exclude_row_counters(std::vector<Column>& columns, std::vector<std::string>& notes);

}  // namespace fit
