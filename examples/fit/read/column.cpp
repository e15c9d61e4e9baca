#include "fit/read/column.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "fit/read/number.hpp"

namespace fit {
namespace {

/// Above this many levels, a lower ratio of levels to rows marks an identifier.
constexpr std::size_t small_level_limit = 50;

constexpr double not_numeric = std::numeric_limits<double>::infinity();

/// Fast path for a cell of 1 to 9 digits, which has no decimal mark to record.
bool parse_small_integer(std::string_view cell, double& value) {
  if (cell.empty() || cell.size() > 9) return false;
  int count = 0;
  for (const char c : cell) {
    if (!is_digit(c)) return false;
    count = 10 * count + (c - '0');
  }
  value = count;
  return true;
}

/// Whether `cell` is digits with currency signs, a percent sign or parentheses, such as $1,234.50, 12 % or (7).
bool is_number_with_symbols(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  if (std::ranges::none_of(cell, is_digit)) return false;
  if (cell.ends_with('-')) cell.remove_suffix(1);
  const std::size_t point = cell.find('.');
  if (std::ranges::count(cell, '.') > 1 && cell.find('.', point + 1) != point + 4) return false;  // 31.01.2024
  while (!cell.empty()) {
    std::size_t length = std::string_view("0123456789.,' $%()").contains(cell.front()) ? 1 : 0;
    for (const std::string_view symbol : {"\u00A0", "\u202F", "\u2212", "\u2019", "€", "£", "¥", "₹"}) {
      if (cell.starts_with(symbol)) length = symbol.size();
    }
    if (length == 0) return false;
    cell.remove_prefix(length);
  }
  return true;
}

/// Whether `cell` is a number with a unit, such as 5 mm, 1,200kg, 80 m2 or EUR 12. Excludes ordinals, ranges, times and
/// dates.
bool is_number_with_unit(std::string_view cell) {
  constexpr std::size_t currency_code_length = 3;
  if (cell.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") == currency_code_length && cell[currency_code_length] == ' ')
    return is_number_with_symbols(cell.substr(currency_code_length + 1));
  const std::size_t length = std::min(cell.find_first_not_of("+-0123456789.,' $"), cell.size());
  const std::string_view number = trim_blanks(cell.substr(0, length));
  std::string_view unit = cell.substr(length);
  if (unit.empty() || unit == "st" || unit == "nd" || unit == "rd" || unit == "th") return false;
  if (unit.ends_with("m2") || unit.ends_with("m3") || unit.ends_with("^2") || unit.ends_with("^3"))
    unit.remove_suffix(1);
  return std::ranges::none_of(unit, is_digit) && (is_any_number(number) || is_number_with_symbols(number)) &&
         is_digit(number.back());
}

/// Whether `cell` is a number with symbols, a unit or full-width digits, which `fold_case` maps to ASCII.
bool is_decorated_number(std::string_view cell) {
  return is_number_with_symbols(cell) || is_number_with_unit(cell) ||
         (std::ranges::none_of(cell, is_digit) && is_number_with_symbols(fold_case(cell)));
}

/// Normalises letter case, Unicode form, whitespace and a final full stop, to detect two spellings of one level.
std::string normalize_spelling(std::string_view cell) {
  const std::string text = make_printable(fold_case(cell));
  std::string spelling;
  for (std::string_view remaining = text; !remaining.empty();) spelling.append(" ").append(consume_token(remaining));
  if (spelling.ends_with('.')) spelling.pop_back();
  return spelling;
}

/// `cell` as one argument of a POSIX shell.
std::string quote_for_shell(std::string_view cell) {
  if (cell.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-+._/") == std::string_view::npos)
    return std::string(cell);
  std::string quoted = "'";
  for (const char c : make_printable(cell)) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace

void Column::add_cell(std::string_view cell, std::size_t line) {
  if (kind == Kind::Unused) return;
  double value = std::numeric_limits<double>::quiet_NaN();
  if (missing_markers_ != nullptr && missing_markers_->contains(cell, format_)) {
    values.push_back(value);
  } else if (kind <= Kind::Numbers && parse_small_integer(cell, value)) {
    ++number_count_;
    values.push_back(value);
  } else if (is_missing(cell)) {
    values.push_back(value);
  } else if (value = read_number(cell, line); !std::isinf(value)) {
    number_count_ += std::isnan(value) ? 0 : 1;
    values.push_back(value);
  } else {
    ++text_count_;
    values.push_back(static_cast<double>(get_or_add_level(cell, line)));
  }
}

double Column::read_number(std::string_view cell, std::size_t line) {
  // In a text column, "Inf" is a level.
  if (kind > Kind::Numbers || (is_text() && cell.front() > '9')) return not_numeric;
  double value = 0;
  if (proven_mark_ != 0 && parse_number(cell, value, proven_mark_)) return value;
  return read_number_in_any_format(cell, line);
}

double Column::read_number_in_any_format(std::string_view cell, std::size_t line) {
  if (is_text() && level_indices_.contains(cell)) return not_numeric;
  NumberFormat format{proven_mark_ != 0 ? proven_mark_ : format_.decimal_mark, format_.thousands};
  double value = 0;
  if (!parse_formatted_number(cell, format, value)) {
    format.decimal_mark = get_other_mark(format.decimal_mark);
    if (!parse_formatted_number(cell, format, value)) return not_numeric;
  }
  if (format.decimal_mark != proven_mark_) record_mark_evidence(cell, line, format);
  return value;
}

/// `cell` is a number in `format`. It proves the decimal mark unless it is also a number under the other mark.
void Column::record_mark_evidence(std::string_view cell, std::size_t line, const NumberFormat& format) {
  if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) return;
  double other_value = 0;
  if (parse_formatted_number(cell, {get_other_mark(format.decimal_mark), format.thousands}, other_value)) {
    ++ambiguous_count_;
    CellReference& first = cell.contains('.') ? evidence_.ambiguous_point : evidence_.ambiguous_comma;
    if (!first) first = {line, std::string(cell)};
  } else {
    CellReference& proof = format.decimal_mark == '.' ? evidence_.point_proof : evidence_.comma_proof;
    if (!proof) proof = {line, std::string(cell)};
    proven_mark_ = format.decimal_mark;
  }
}

DecimalMarkEvidence Column::get_mark_evidence() const {
  DecimalMarkEvidence evidence = evidence_;
  evidence.mixes_integers = ambiguous_count_ > 0 && ambiguous_count_ < number_count_;
  return evidence;
}

void Column::exclude_from_model() {
  kind = Kind::Unused;
  values = std::vector<double>();
  number_count_ = 0;
}

std::size_t Column::get_or_add_level(std::string_view cell, std::size_t line) {
  if (const auto entry = level_indices_.find(cell); entry != level_indices_.end()) return entry->second;
  levels.push_back({line, std::string(cell)});
  level_indices_.emplace(cell, levels.size() - 1);
  return levels.size() - 1;
}

/// Whether the cells could be category codes: integers or text, with few distinct values that repeat.
bool Column::has_repeated_codes() const {
  // In `values` a level index may equal a number, so the levels are added to get an upper bound.
  std::set<double> distinct_values;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    distinct_values.insert(value);
    if (value != std::floor(value) || distinct_values.size() > small_level_limit) return false;
  }
  return 2 * (distinct_values.size() + (number_count_ > 0 ? levels.size() : 0)) <= number_count_ + text_count_;
}

/// Names an option only where it can give the intended model. --categorical on measurements would fit any target.
void Column::reject_non_number(const CellReference& text_cell) const {
  const std::string subject = quote_for_message(text_cell.cell) + " in column " + quote_for_message(name);
  const bool is_decorated = is_decorated_number(text_cell.cell);
  const bool has_numbers = number_count_ > 0 || std::ranges::any_of(levels, is_any_number, &CellReference::cell);
  const bool is_error_value = text_cell.cell.starts_with('#');  // #DIV/0!
  const bool is_punctuation = std::ranges::all_of(text_cell.cell, [](unsigned char c) { return std::ispunct(c) != 0; });

  std::string message = subject + (is_decorated ? " is not a plain number like -1234.5" : " is not a finite number");
  if (is_decorated) {
    message += "; rewrite it without symbols or units";
  } else {
    message += has_numbers ? "; correct it"
                           : "; the target, the weights and the offset must be numbers, unless the target is that of "
                             "--family binomial or multinomial";
  }
  if (has_numbers && !is_decorated && (is_error_value || std::ranges::none_of(text_cell.cell, is_digit)))
    message += ", or pass --missing=" + quote_for_shell(text_cell.cell) + " if it marks a missing value";
  if (is_predictor() && !is_error_value && !is_punctuation && !is_number_with_symbols(text_cell.cell) &&
      has_repeated_codes())
    message += ", or pass the column to --categorical if its values are categories and not quantities";
  text_->throw_error(text_cell.line, message);
}

void Column::check_cell_types() const {
  if (kind != Kind::Unused && number_count_ + text_count_ == 0) {
    text_->throw_error(
        0, "column " + quote_for_message(name) + " has no values" + (is_predictor() ? "; exclude it with --drop" : ""));
  }
  if (!is_text() || kind == Kind::Categories || kind == Kind::Labels) return;

  const auto is_plain_number = [](const CellReference& level) { return is_any_number(level.cell); };
  const auto is_numeric = [&](const CellReference& level) {
    return is_plain_number(level) || is_decorated_number(level.cell);
  };
  if (kind == Kind::Numbers || number_count_ >= text_count_ ||
      2 * std::ranges::count_if(levels, is_numeric) >= std::ssize(levels)) {
    const auto first_non_number =
        kind != Kind::MostlyText ? levels.begin() : std::ranges::find_if_not(levels, is_plain_number);
    const CellReference& text_cell = first_non_number == levels.end() ? levels.front() : *first_non_number;
    reject_non_number(text_cell);
  }
}

void Column::check_levels() const {
  if (!is_text() || kind == Kind::Categories) return;
  // With nearly one level per row, the indicators fit any target. The threshold is lower if there are many levels.
  const double levels_per_row = static_cast<double>(levels.size()) / static_cast<double>(text_count_);
  const bool is_nearly_unique = levels.size() > 1 && levels_per_row > 0.8;
  if (is_predictor() && (is_nearly_unique || (levels.size() > small_level_limit && levels_per_row > 0.5))) {
    text_->throw_error(0, "column " + quote_for_message(name) + " has " + std::to_string(levels.size()) +
                              " distinct values in " + std::to_string(text_count_) +
                              " rows, like an identifier; pass it to --drop" +
                              (is_nearly_unique ? "" : ", or to --categorical if each value needs a fixed effect"));
  }

  std::unordered_map<std::string, const CellReference*> spellings;
  for (const CellReference& level : levels) {
    const auto [other, inserted] = spellings.emplace(normalize_spelling(level.cell), &level);
    if (inserted) continue;
    text_->throw_error(
        level.line,
        quote_for_message(level.cell) + " in column " + quote_for_message(name) +
            " differs only in letter case, spacing, a full stop or Unicode form from " +
            quote_for_message(other->second->cell) + " on line " + std::to_string(other->second->line) +
            "; use one spelling" +
            (is_predictor() ? ", or pass the column to --categorical if these are two different levels" : ""));
  }
}

void Column::retain_rows(const std::vector<bool>& row_mask) {
  std::size_t retained_count = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (row_mask[i]) values[retained_count++] = values[i];
  }
  values.resize(retained_count);
  if (!is_text()) return;

  std::vector<bool> is_level_used(levels.size());
  for (const double level : values) is_level_used[static_cast<std::size_t>(level)] = true;
  std::vector<double> new_indices(levels.size());
  std::erase_if(levels, [&](const CellReference& level) { return !is_level_used[level_indices_.at(level.cell)]; });
  std::ranges::sort(levels, {}, &CellReference::cell);
  for (std::size_t k = 0; k < levels.size(); ++k)
    new_indices[level_indices_.at(levels[k].cell)] = static_cast<double>(k);
  for (double& level : values) level = new_indices[static_cast<std::size_t>(level)];
  level_indices_.clear();
}

}  // namespace fit
