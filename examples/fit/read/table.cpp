#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fit/read/column.hpp"
#include "fit/read/design_matrix.hpp"
#include "fit/read/header.hpp"
#include "fit/read/read.hpp"
#include "fit/read/records.hpp"
#include "fit/read/row_labels.hpp"

namespace fit {
namespace {

using Kind = Column::Kind;

/// The kind of each column, and the indices of the target, weight, offset and cluster columns.
struct ColumnRoles {
  std::vector<Kind> kinds;
  std::size_t target = 0;
  std::optional<std::size_t> weights{};
  std::optional<std::size_t> offset{};
  std::optional<std::size_t> cluster{};
};

ColumnRoles assign_roles(const Text& text, const Header& header, const Selection& selection) {
  ColumnRoles roles{std::vector(header.names.size(), Kind::Detect)};
  const auto assign_role = [&](const std::string& name, const std::string& option, Kind kind) {
    const std::size_t j = header.find_column(text, name, option);
    if (roles.kinds[j] != Kind::Detect && (roles.kinds[j] != kind || kind == Kind::Numbers)) {
      text.throw_error(0, option + ": column " + quote_for_message(name) + " already has another role");
    }
    roles.kinds[j] = kind;
    return j;
  };
  roles.target =
      assign_role(selection.target, "--target", selection.allows_text_target ? Kind::Classes : Kind::Numbers);
  if (!selection.offset.empty()) roles.offset = assign_role(selection.offset, "--offset", Kind::Numbers);
  if (!selection.weights.empty()) roles.weights = assign_role(selection.weights, "--weights", Kind::Numbers);
  for (const std::string& name : header.split_name_lists(selection.drop)) assign_role(name, "--drop", Kind::Unused);
  for (const std::string& name : header.split_name_lists(selection.categorical))
    assign_role(name, "--categorical", Kind::Categories);
  if (!selection.cluster.empty()) {
    roles.cluster = header.find_column(text, selection.cluster, "--cluster");
    Kind& kind = roles.kinds[*roles.cluster];
    if (kind == Kind::Unused) kind = Kind::Detect;
    if (kind != Kind::Categories) assign_role(selection.cluster, "--cluster", Kind::Labels);
  }
  return roles;
}

/// Flattened, because for short cells the call overhead equals the cost of parsing.
[[gnu::flatten]] void add_row(std::vector<Column>& columns, const Records& row) {
  for (const std::string_view* cell = row.get_cells().data(); Column& column : columns)
    column.add_cell(*cell++, row.get_line_number());
}

std::vector<Column> read_columns(const Text& text, const Header& header, const ColumnRoles& roles,
                                 const NumberFormat& format, const MissingMarkers& missing_markers) {
  const std::vector<Kind>& kinds = roles.kinds;
  const std::size_t width = kinds.size();
  const auto line_count = static_cast<std::size_t>(std::ranges::count(header.body.remaining, '\n'));
  const std::size_t max_row_count = std::min(line_count, header.body.remaining.size() / width) + 1;
  const auto used_count = static_cast<double>(std::ssize(kinds) - std::ranges::count(kinds, Kind::Unused));
  text.require_capacity(0, static_cast<double>(max_row_count), used_count,
                        static_cast<double>(max_row_count) * used_count, false);
  std::vector<Column> columns;
  for (std::size_t j = 0; j < width; ++j) {
    columns.emplace_back(text, header.names[j], kinds[j], format, missing_markers);
    if (kinds[j] != Kind::Unused) columns[j].values.reserve(max_row_count);
  }

  Records records(header.body, header.separator);
  if (!records.read_next_row()) text.throw_error(header.line, "there are no rows below the header");
  do {
    const std::span cells = records.get_cells();
    if (records.has_quote_error())
      text.throw_error(records.get_line_number(), "a quote is not closed, or is inside a cell and is not doubled");
    if (cells.size() < width || !std::ranges::all_of(cells.subspan(width), &std::string_view::empty)) {
      const std::string width_source =
          header.line == 0 ? "the first row has " : "the header on line " + std::to_string(header.line) + " names ";
      text.throw_error(records.get_line_number(),
                       "the row has " + std::to_string(cells.size()) + " cell(s), but " + width_source +
                           std::to_string(width) + " columns; the row starts with " + quote_for_message(cells.front()));
    }
    add_row(columns, records);
    if (roles.weights && columns[*roles.weights].values.back() < 0) {
      text.throw_error(records.get_line_number(),
                       "the weight " + quote_for_message(cells[*roles.weights]) + " is negative");
    }
  } while (records.read_next_row());

  for (const Column& column : columns) column.check_cell_types();
  return columns;
}

/// Reads the columns, and reads them again if the first pass misjudged a column's kind or the decimal mark.
std::vector<Column> parse_table(const Text& text, const Header& header, ColumnRoles& roles, NumberFormat format,
                                const MissingMarkers& missing_markers, std::vector<std::string>& notes) {
  std::vector<Column> columns = read_columns(text, header, roles, format, missing_markers);
  DecimalMarkEvidence evidence;
  bool needs_second_pass = false;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (columns[j].is_mixed()) {
      roles.kinds[j] = j == roles.target ? Kind::Labels : Kind::MostlyText;
      needs_second_pass = true;
    } else {
      evidence.merge(columns[j].get_mark_evidence());
    }
  }
  const char decimal_mark = determine_decimal_mark(text, evidence, format, header.separator, notes);
  // The mark changes the value of an ambiguous cell, and which cells equal a numeric --missing marker.
  needs_second_pass |= decimal_mark != format.decimal_mark &&
                       (evidence.ambiguous_point || evidence.ambiguous_comma || !missing_markers.empty());
  if (!needs_second_pass) return columns;
  columns.clear();
  format.decimal_mark = decimal_mark;
  return read_columns(text, header, roles, format, missing_markers);
}

bool is_last_value_total(const Column& column) {
  const Eigen::Map<const Eigen::ArrayXd> preceding_values(column.values.data(), std::ssize(column.values) - 1);
  return std::abs(preceding_values.isNaN().select(0, preceding_values).sum() - column.values.back()) <=
         1e-6 * std::abs(column.values.back());
}

/// Rejects a spreadsheet's row of totals, which would be fitted as an observation. It sums the target, and either has a
/// level of its own or sums every numeric predictor too.
void check_last_row(const Text& text, const std::vector<Column>& columns, const Column& target) {
  constexpr std::size_t min_row_count = 5;  // Fewer rows add up by chance.
  const std::vector<double>& b = target.values;
  if (b.size() < min_row_count || b.back() == 0 || !is_last_value_total(target) || std::ranges::count(b, b.back()) > 1)
    return;

  const std::string advice = "; delete it, or move it up if it is an observation";
  bool is_declared_level = false;
  bool has_numeric_predictor = false;
  bool sums_predictors = true;
  for (const Column& column : columns) {
    if (column.kind == Kind::Unused) continue;
    if (column.is_text() && column.values.back() == static_cast<double>(column.levels.size() - 1) &&
        std::ranges::count(column.values, column.values.back()) == 1) {
      if (column.kind != Kind::Categories) {
        text.throw_error(column.levels.back().line, "the row " + quote_for_message(column.levels.back().cell) +
                                                        " holds the total of " + quote_for_message(target.name) +
                                                        advice);
      }
      is_declared_level = true;
    } else if (std::isnan(column.values.back())) {
      sums_predictors = false;  // The row is left out anyway.
    } else if (column.is_predictor() && !column.is_text()) {
      has_numeric_predictor = true;
      sums_predictors &= is_last_value_total(column);
    }
  }
  if (has_numeric_predictor && sums_predictors && !is_declared_level)
    text.throw_error(0, "the last row holds the totals of " + quote_for_message(target.name) +
                            " and of the numeric predictors" + advice);
}

[[noreturn]] void reject_incomplete_table(const Text& text, const std::vector<Column>& columns) {
  constexpr std::size_t max_listed_columns = 5;
  std::vector<const Column*> incomplete_columns;
  for (const Column& column : columns) {
    if (column.get_missing_count() > 0) incomplete_columns.push_back(&column);
  }
  std::ranges::sort(incomplete_columns, [](const Column* a, const Column* b) {
    return a->get_missing_count() != b->get_missing_count() ? a->get_missing_count() > b->get_missing_count() : a < b;
  });
  std::string list;
  for (const Column* column :
       std::span(incomplete_columns).first(std::min(incomplete_columns.size(), max_listed_columns)))
    list += (list.empty() ? "" : ", ") + quote_for_message(column->name) + " (" +
            std::to_string(column->get_missing_count()) + " missing)";
  text.throw_error(0, "every row has a missing cell; the columns with the most missing cells are " + list +
                          "; exclude some with --drop");
}

/// Removes the rows with a missing cell or a weight of 0, and the levels that occur only in them.
void drop_unused_rows(const Text& text, std::vector<Column>& columns, const ColumnRoles& roles, Dataset& data) {
  const std::size_t row_count = columns[roles.target].values.size();
  std::vector<bool> row_mask(row_count, true);
  for (const Column& column : columns) {
    if (column.get_missing_count() == 0) continue;
    for (std::size_t i = 0; i < row_count; ++i) {
      if (std::isnan(column.values[i])) row_mask[i] = false;
    }
  }
  std::size_t zero_weight_count = 0;
  for (std::size_t i = 0; i < row_count; ++i) {
    if (!row_mask[i]) {
      data.excluded_rows.push_back(i);
    } else if (roles.weights && columns[*roles.weights].values[i] == 0) {
      row_mask[i] = false;
      ++zero_weight_count;
    }
  }
  const std::size_t dropped_count = data.excluded_rows.size() + zero_weight_count;
  if (data.excluded_rows.size() == row_count) reject_incomplete_table(text, columns);
  if (dropped_count == row_count) text.throw_error(0, "every complete row has a weight of 0");
  if (zero_weight_count > 0)
    data.notes.push_back(std::to_string(zero_weight_count) + " row(s) of weight 0 are left out");
  for (std::size_t i = 0; i < row_count && dropped_count > 0; ++i) {
    if (row_mask[i]) data.source_rows.push_back(i);
  }
  for (Column& column : columns) {
    if (dropped_count > 0 || column.is_text()) column.retain_rows(row_mask);
  }
}

Eigen::VectorXd to_vector(const Column& column) {
  return Eigen::VectorXd::Map(column.values.data(), std::ssize(column.values));
}

}  // namespace

Dataset read_table(const Text& text, const Selection& selection) {
  const NumberFormat format = make_number_format(selection.thousands, selection.decimal_comma);
  const Header header = find_header(text, selection);
  ColumnRoles roles = assign_roles(text, header, selection);
  Dataset data;
  for (std::size_t j = 0; j < header.names.size(); ++j) {
    const std::string& name = header.names[j];
    if (name.empty()) {
      roles.kinds[j] = Kind::Unused;
      data.notes.push_back("column " + std::to_string(j + 1) + " has no name and is left out");
    } else if (roles.kinds[j] == Kind::Detect && is_generated_name(name)) {
      roles.kinds[j] = Kind::Unused;
      data.notes.push_back("column " + quote_for_message(name) +
                           " is named like a row counter and is left out; rename it to use it");
    }
  }

  const MissingMarkers missing_markers(selection.missing);
  std::vector<Column> columns = parse_table(text, header, roles, format, missing_markers, data.notes);
  exclude_row_counters(columns, data.notes);
  if (!columns[roles.target].is_text()) check_last_row(text, columns, columns[roles.target]);
  for (const Column& column : columns) column.check_levels();

  drop_unused_rows(text, columns, roles, data);
  data.b = to_vector(columns[roles.target]);
  if (roles.weights) data.weights = to_vector(columns[*roles.weights]);
  for (const CellReference& level : columns[roles.target].levels) data.class_names.push_back(level.cell);
  if (roles.offset) data.offset = to_vector(columns[*roles.offset]);
  if (roles.cluster) data.clusters = to_vector(columns[*roles.cluster]).cast<int>();
  std::erase_if(columns, [](const Column& column) { return !column.is_predictor(); });
  build_design_matrix(text, columns, selection.intercept.value_or(true), data);
  return data;
}

}  // namespace fit
