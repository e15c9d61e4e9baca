#include "fit/read/design_matrix.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

namespace fit {
namespace {

/// The number of columns of A that `column` expands to.
Eigen::Index get_design_width(const Column& column) {
  return column.is_text() ? std::ssize(column.levels) - column.baseline_count : 1;
}

/// The entry of A for row i of `column`: its offset within the columns that `column` expands to, and its value. The
/// value is 0 for a baseline level.
std::pair<int, double> get_design_entry(const Column& column, Eigen::Index i) {
  const double value = column.values[static_cast<std::size_t>(i)];
  if (!column.is_text()) return {0, value};
  if (value < column.baseline_count) return {0, 0};
  return {static_cast<int>(value) - column.baseline_count, 1};
}

void fill_design_matrix(Sparse& A, const std::vector<Column>& predictors) {
  std::vector<int> column_offsets{0};
  for (const Column& column : predictors)
    column_offsets.push_back(column_offsets.back() + static_cast<int>(get_design_width(column)));
  A.resizeNonZeros(A.rows() * std::ssize(predictors));
  int nonzero_count = 0;
  for (Eigen::Index i = 0; i < A.rows(); ++i) {
    for (std::size_t k = 0; k < predictors.size(); ++k) {
      const auto [j, value] = get_design_entry(predictors[k], i);
      A.innerIndexPtr()[nonzero_count] = column_offsets[k] + j;
      A.valuePtr()[nonzero_count] = value;
      nonzero_count += value != 0 ? 1 : 0;
    }
    A.outerIndexPtr()[i + 1] = nonzero_count;
  }
  A.resizeNonZeros(nonzero_count);
}

/// Frees each column after copying it, to limit the peak memory.
void fill_design_matrix(Eigen::MatrixXd& A, std::vector<Column>& predictors) {
  for (Eigen::Index column_offset = 0; Column& column : predictors) {
    if (get_design_width(column) == 0) continue;
    if (column.is_text()) A.middleCols(column_offset, get_design_width(column)).setZero();
    for (Eigen::Index i = 0; i < A.rows(); ++i) {
      const auto [j, value] = get_design_entry(column, i);
      A(i, column_offset + j) = value;
    }
    column_offset += get_design_width(column);
    column.values = std::vector<double>();
  }
}

}  // namespace

void build_design_matrix(const Text& text, std::vector<Column>& predictors, bool intercept, Dataset& data) {
  const auto first_text = std::ranges::find_if(predictors, &Column::is_text);
  if (!intercept && first_text != predictors.end()) first_text->baseline_count = 0;
  for (const Column& column : predictors) {
    if (!column.is_text()) {
      data.numeric_columns.push_back(std::ssize(data.names));
      data.names.push_back(column.name);
      continue;
    }
    if (column.baseline_count > 0)
      data.notes.push_back("the baseline of " + quote_for_message(column.name) + " is " +
                           quote_for_message(column.levels.front().cell));
    for (const CellReference& level : std::span(column.levels).subspan(column.baseline_count))
      data.names.push_back(column.name + "=" + level.cell);
  }
  if (const auto invalid_name = std::ranges::find_if_not(data.names, is_utf8); invalid_name != data.names.end()) {
    data.notes.push_back("the name " + quote_for_message(*invalid_name) +
                         " is not UTF-8; save the file again as UTF-8 to display it correctly");
  }
  const Eigen::Index m = data.b.size();
  const Eigen::Index n = std::ssize(data.names);
  if (n == 0 && !intercept) text.throw_error(0, "the model has no predictor column and no intercept");

  // A is sparse if indicators multiply the column count by more than this factor.
  constexpr Eigen::Index max_dense_expansion = 4;
  const bool is_sparse = n > max_dense_expansion * std::ssize(predictors);
  const Eigen::Index entry_count = m * (is_sparse ? std::ssize(predictors) : n);
  text.require_capacity(0, static_cast<double>(m), static_cast<double>(n), static_cast<double>(entry_count), is_sparse);
  if (is_sparse) {
    fill_design_matrix(data.A.emplace<Sparse>(m, n), predictors);
  } else {
    fill_design_matrix(data.A.emplace<Eigen::MatrixXd>(m, n), predictors);
  }
}

}  // namespace fit
