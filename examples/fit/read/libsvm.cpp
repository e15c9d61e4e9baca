#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "fit/read/number.hpp"
#include "fit/read/number_format.hpp"
#include "fit/read/read.hpp"

namespace fit {
namespace {

/// Parses lines of "LABEL INDEX:VALUE ..." into a row-major sparse matrix.
class LibsvmReader {
 public:
  explicit LibsvmReader(const Text& text) : text_(text), lines_{text.get_contents()} {}

  Dataset read_rows() {
    Dataset data;
    Sparse& A = data.A.emplace<Sparse>();
    const auto capacity = std::ranges::count(text_.get_contents(), ':');
    text_.require_capacity(0, 1, 1, static_cast<double>(capacity), true);
    entries_.reserve(capacity);

    for (auto line = consume_content_line(lines_, '#'); !line.empty(); line = consume_content_line(lines_, '#')) {
      if (!read_row(line.substr(0, line.find('#')))) {
        data.excluded_rows.push_back(labels_.size() + data.excluded_rows.size());
      }
    }
    if (labels_.empty()) text_.throw_error(0, "every row has a missing value");
    if (entries_.size() == 0) text_.throw_error(0, "no row has an INDEX:VALUE pair");

    data.first_index = zero_based_ ? 0 : 1;
    data.b = Eigen::VectorXd::Map(labels_.data(), std::ssize(labels_));
    Eigen::Map<Eigen::ArrayXi>(entries_.indexPtr(), entries_.size()) -= static_cast<int>(data.first_index);
    A.resize(data.b.size(), static_cast<Eigen::Index>(max_index_) + 1 - data.first_index);
    std::ranges::copy(row_starts_, A.outerIndexPtr());
    A.data().swap(entries_);
    return data;
  }

 private:
  [[noreturn]] void throw_unexpected_token(const std::string& expected, std::string_view actual) const {
    text_.throw_error(lines_.number, "expected " + expected + ", found " + quote_for_message(consume_token(actual)));
  }

  /// Removes a number from the front of `line` and returns it, or NaN for a missing value.
  double consume_value(std::string_view& line, const char* expected, std::string_view start) const {
    const std::string_view original_line = line;
    double value = 0;
    if (!consume_number(line, value) || !is_token_end(line)) {
      line = original_line;
      if (is_token_end(line) || !is_missing(consume_token(line))) throw_unexpected_token(expected, start);
      return std::numeric_limits<double>::quiet_NaN();
    }
    if (std::isinf(value)) throw_unexpected_token("a finite number", start);
    return value;
  }

  /// Returns false if the row has a missing value and is excluded.
  [[gnu::flatten]] bool read_row(std::string_view line) {
    const double label = consume_value(line, "one number as the label", line);
    bool is_complete = !std::isnan(label);
    bool is_ascending = true;
    const Eigen::Index first = entries_.size();
    Eigen::Index size = first;
    skip_blanks(line);
    if (line.starts_with("qid:")) consume_token(line);
    for (skip_blanks(line); !line.empty(); skip_blanks(line)) {
      const std::string_view pair = line;
      std::uint64_t index = 0;
      if (!consume_unsigned(line, index) || !line.starts_with(':')) throw_unexpected_token("INDEX:VALUE", pair);
      line.remove_prefix(1);
      const double value = consume_value(line, "INDEX:VALUE", pair);
      if (index > max_index_) {
        text_.require_capacity(lines_.number, static_cast<double>(labels_.size() + 1), static_cast<double>(index),
                               static_cast<double>(size + 1), true);
        max_index_ = index;
      }
      is_complete &= !std::isnan(value);
      zero_based_ |= index == 0;
      is_ascending &= size == first || entries_.index(size - 1) < static_cast<int>(index);
      entries_.resize(++size);
      entries_.index(size - 1) = static_cast<int>(index);
      entries_.value(size - 1) = value;
    }
    if (!is_complete) {
      entries_.resize(first);
      return false;
    }
    if (!is_ascending) sort_row_entries(first);
    labels_.push_back(label);
    row_starts_.push_back(static_cast<int>(size));
    return true;
  }

  void sort_row_entries(Eigen::Index first) {
    std::vector<std::pair<int, double>> row;
    for (Eigen::Index k = first; k < entries_.size(); ++k) row.emplace_back(entries_.index(k), entries_.value(k));
    std::ranges::sort(row);
    const auto duplicate = std::ranges::adjacent_find(row, {}, &std::pair<int, double>::first);
    if (duplicate != row.end())
      text_.throw_error(lines_.number, "index " + std::to_string(duplicate->first) + " appears twice");
    for (const auto& [index, value] : row) {
      entries_.index(first) = index;
      entries_.value(first++) = value;
    }
  }

  const Text& text_;
  LineCursor lines_;
  Sparse::Storage entries_;
  std::vector<int> row_starts_{0};
  std::vector<double> labels_;
  std::uint64_t max_index_ = 0;
  bool zero_based_ = false;
};

/// Whether `token` is INDEX:VALUE. A time such as 12:30:00 is not.
bool is_feature_token(std::string_view token) {
  const std::size_t colon = token.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view index = token.substr(0, colon);
  const std::string_view value = token.substr(colon + 1);
  const bool is_index = !index.empty() && std::ranges::all_of(index, is_digit);
  return index == "qid" || (is_index && (is_any_number(value) || is_missing(value)));
}

/// Includes a list of classes such as 1,4,7, so that the reader can report it. Excludes dates such as 2024-01-01.
bool is_label_token(std::string_view token) {
  return is_any_number(token) || is_missing(token) || token.find_first_not_of("0123456789,") == std::string_view::npos;
}

}  // namespace

bool is_libsvm(const Text& text) {
  // One well-formed row decides, so that a malformed row before it gets the LIBSVM reader's message.
  constexpr int max_malformed_rows = 20;
  int malformed_count = 0;
  LineCursor lines{text.get_contents()};
  for (auto line = consume_content_line(lines, '#'); !line.empty(); line = consume_content_line(lines, '#')) {
    line = line.substr(0, line.find('#'));
    if (!is_label_token(consume_token(line))) return false;
    std::string_view token = consume_token(line);
    if (token.empty()) continue;
    while (is_feature_token(token)) token = consume_token(line);
    if (token.empty()) return true;
    if (++malformed_count == max_malformed_rows) break;
  }
  return false;
}

Dataset read_libsvm(const Text& text) { return LibsvmReader(text).read_rows(); }

}  // namespace fit
