#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "fit/read/number.hpp"
#include "fit/read/read.hpp"

namespace fit {
namespace {

class MatrixMarketReader {
 public:
  explicit MatrixMarketReader(const Text& text) : text_(text), lines_{text.get_contents()} {
    read_banner();
    read_sizes();
  }

  Matrix read_entries() {
    Matrix A;
    if (is_coordinate_) {
      read_coordinates(A.emplace<Sparse>(rows_, cols_));
    } else {
      read_array(A.emplace<Eigen::MatrixXd>());
    }
    if (!consume_content_line(lines_, '%').empty())
      throw_error("more entries than the " + std::to_string(entry_count_) + " declared");
    return A;
  }

 private:
  [[noreturn]] void throw_error(const std::string& cause) const { text_.throw_error(lines_.number, cause); }

  [[noreturn]] void throw_unexpected_token(const std::string& expected, std::string_view actual) const {
    throw_error("expected " + expected + ", found " +
                (actual.empty() ? "the end of the line" : quote_for_message(consume_token(actual))));
  }

  void read_banner() {
    const std::string_view first_line = consume_content_line(lines_, '\0');
    const std::string banner = to_lowercase(first_line);
    std::string_view tokens = banner;
    if (!consume_token(tokens).ends_with("%matrixmarket")) {
      throw_error("expected a first line like \"%%MatrixMarket matrix coordinate real general\", found " +
                  quote_for_message(first_line));
    }
    const std::string_view object = consume_token(tokens);
    const std::string_view format = consume_token(tokens);
    const std::string_view field = consume_token(tokens);
    const std::string_view symmetry = consume_token(tokens);
    is_coordinate_ = format == "coordinate";
    is_pattern_ = field == "pattern";
    if (object != "matrix") throw_unexpected_token("\"matrix\"", object);
    if (!is_coordinate_ && format != "array") throw_unexpected_token("\"coordinate\" or \"array\"", format);
    if (field == "complex") throw_error("the matrix is complex; this program fits real data only");
    if (!is_pattern_ && field != "real" && field != "double" && field != "integer" && field != "unsigned-integer") {
      throw_unexpected_token("\"real\", \"integer\" or \"pattern\"", field);
    }
    if (is_pattern_ && !is_coordinate_) throw_error("a pattern matrix must be in coordinate format");
    if (symmetry == "symmetric" || symmetry == "hermitian") {
      symmetry_sign_ = 1;
    } else if (symmetry == "skew-symmetric") {
      symmetry_sign_ = -1;
    } else if (symmetry != "general") {
      throw_unexpected_token("\"general\", \"symmetric\" or \"skew-symmetric\"", symmetry);
    }
  }

  void read_sizes() {
    line_ = consume_content_line(lines_, '%');
    if (line_.empty()) throw_error("the file ends before its size line");
    const auto rows = static_cast<double>(consume_count("the number of rows"));
    const auto cols = static_cast<double>(consume_count("the number of columns"));
    const double triangle_size = rows * (rows + symmetry_sign_) / 2;
    const double entries = is_coordinate_        ? static_cast<double>(consume_count("the number of entries"))
                           : symmetry_sign_ != 0 ? triangle_size
                                                 : rows * cols;
    require_line_end();
    if (symmetry_sign_ != 0 && rows != cols) throw_error("a symmetric or skew-symmetric matrix must be square");
    text_.require_capacity(lines_.number, rows, cols,
                           is_coordinate_ ? entries * (symmetry_sign_ != 0 ? 2 : 1) : rows * cols, is_coordinate_);
    rows_ = static_cast<Eigen::Index>(rows);
    cols_ = static_cast<Eigen::Index>(cols);
    entry_count_ = static_cast<std::size_t>(entries);
    // An entry takes at least two bytes. Checking first avoids allocating for a wrong size line.
    if (entry_count_ > (lines_.remaining.size() + 1) / 2)
      throw_error("the file is too short for " + std::to_string(entry_count_) + " entries");
  }

  void read_array(Eigen::MatrixXd& A) {
    A.resize(rows_, cols_);
    if (symmetry_sign_ < 0) A.diagonal().setZero();
    for (Eigen::Index j = 0; j < cols_; ++j) {
      for (Eigen::Index i = symmetry_sign_ == 0 ? 0 : j + (symmetry_sign_ < 0 ? 1 : 0); i < rows_; ++i) {
        begin_entry();
        A(i, j) = consume_value();
        if (symmetry_sign_ != 0) A(j, i) = symmetry_sign_ * A(i, j);
        require_line_end();
      }
    }
  }

  void read_coordinates(Sparse& A) {
    std::vector<Eigen::Triplet<double>> triplets;
    triplets.reserve(entry_count_ * (symmetry_sign_ != 0 ? 2 : 1));
    bool has_upper_entry = false;
    bool has_lower_entry = false;
    while (parsed_count_ < entry_count_) {
      begin_entry();
      const int i = consume_index("a row index", rows_);
      const int j = consume_index("a column index", cols_);
      const double v = is_pattern_ ? 1 : consume_value();
      require_line_end();
      triplets.emplace_back(i, j, v);
      if (symmetry_sign_ == 0) continue;
      if (i == j && symmetry_sign_ < 0 && v != 0) throw_error("a skew-symmetric matrix must have a zero diagonal");
      if (i != j) triplets.emplace_back(j, i, symmetry_sign_ * v);
      has_upper_entry |= i < j;
      has_lower_entry |= i > j;
      if (has_upper_entry && has_lower_entry)
        throw_error("entries on both sides of the diagonal; give one triangle, or declare it \"general\"");
    }
    A.setFromTriplets(triplets.begin(), triplets.end());  // Duplicates are summed.
  }

  void begin_entry() {
    line_ = consume_content_line(lines_, '%');
    if (line_.empty())
      throw_error("the file ends after " + std::to_string(parsed_count_) + " of its " + std::to_string(entry_count_) +
                  " entries");
    ++parsed_count_;
  }

  void require_line_end() {
    skip_blanks(line_);
    if (!line_.empty() && line_.front() != '%') throw_unexpected_token("the end of the line", line_);
  }

  std::uint64_t consume_count(const char* expected) {
    skip_blanks(line_);
    const std::string_view start = line_;
    std::uint64_t n = 0;
    if (!consume_unsigned(line_, n) || !is_token_end(line_)) throw_unexpected_token(expected, start);
    return n;
  }

  int consume_index(const char* expected, Eigen::Index size) {
    const std::uint64_t i = consume_count(expected);
    if (i < 1 || i > static_cast<std::uint64_t>(size)) {
      throw_unexpected_token(expected + (" from 1 to " + std::to_string(size)), std::to_string(i));
    }
    return static_cast<int>(i - 1);
  }

  double consume_value() {
    skip_blanks(line_);
    const std::string_view start = line_;
    double v = 0;
    if (!consume_number(line_, v) || !is_token_end(line_)) {
      line_ = start;
      std::string fortran_number = to_lowercase(consume_token(line_));  // 1.5D+03
      std::ranges::replace(fortran_number, 'd', 'e');
      if (!parse_number(fortran_number, v)) throw_unexpected_token("a number", start);
    }
    if (!std::isfinite(v)) throw_unexpected_token("a finite number", start);
    return v;
  }

  const Text& text_;
  LineCursor lines_;
  std::string_view line_;  // The unparsed part of the current line.
  bool is_coordinate_ = false;
  bool is_pattern_ = false;
  double symmetry_sign_ = 0;  // A(j, i) = symmetry_sign_·A(i, j); 0 for a general matrix.
  Eigen::Index rows_ = 0;
  Eigen::Index cols_ = 0;
  std::size_t entry_count_ = 0;
  std::size_t parsed_count_ = 0;
};

}  // namespace

bool is_matrix_market(const Text& text) {
  LineCursor lines{text.get_contents()};
  std::string_view banner = consume_content_line(lines, '\0');
  return to_lowercase(consume_token(banner)).ends_with("%matrixmarket");
}

Matrix read_matrix_market(const Text& text) { return MatrixMarketReader(text).read_entries(); }

}  // namespace fit
