#include <string>
#include <utility>
#include <vector>

#include "fit/reader_checks.hpp"

namespace fit_tests::number_format {

using enum fit::ThousandsSeparator;

/// Reads a table whose column x holds `cells`.
fit::Dataset read_cells(const std::vector<std::string>& cells, fit::Selection selection = {}, char separator = ';') {
  std::string contents = std::string("x") + separator + "y\n";
  for (const std::string& cell : cells) contents += '"' + cell + '"' + separator + "1\n";
  selection.target = "y";
  return fit::read_table({"f", contents}, selection);
}

std::vector<double> get_values(const fit::Dataset& data) {
  const MatrixXd A = to_dense(data.A);
  return {A.data(), A.data() + A.size()};
}

using Values = std::vector<double>;

TEST_CASE("Number format: one cell that proves the format decides the ambiguous cells, in any order") {
  const std::vector<std::pair<std::vector<std::string>, Values>> cases{
      {{"2,000", "1,000.5"}, {2000, 1000.5}},
      {{"2,000", "-7,380,500"}, {2000, -7380500}},
      {{"2,000", "0.5"}, {2000, 0.5}},
      {{"2,000", "12,34,567"}, {2000, 1234567}},
      {{"2.000", "1.000,5"}, {2000, 1000.5}},
      {{"2.000", "+7.380.500"}, {2000, 7380500}},
      {{"2.000", "0,125"}, {2000, 0.125}},
      {{"2,500", "1 234,567"}, {2.5, 1234.567}},
      {{"2.500", "1'234.567"}, {2.5, 1234.567}},
      {{"2\u00A0000", "\u22121\u202F000,5"}, {2000, -1000.5}},
      {{"2\u2019000", "\u22120.5"}, {2000, -0.5}},
  };
  for (const auto& [cells, expected] : cases) {
    CAPTURE(cells);
    CHECK(get_values(read_cells(cells)) == expected);
    CHECK(get_values(read_cells({cells[1], cells[0]})) == Values{expected[1], expected[0]});
  }
  const fit::Dataset data = fit::read_table({"f", "x;y\n1.200;2,5\n850;3\n"}, {.target = "y"});
  CHECK(get_values(data) == Values{1200, 850});
  CHECK_THAT(data.notes.at(0), ContainsSubstring("\"1.200\" is a thousands separator, since \"2,5\" on line 2"));
}

TEST_CASE("Number format: ambiguous cells need an option, and each option gives its reading") {
  const auto names_thousands = ContainsSubstring("--thousands");
  const auto names_decimal_comma = ContainsSubstring("--decimal-comma");
  CHECK_THROWS_WITH(read_cells({"1,250", "850"}), names_thousands && names_decimal_comma);
  CHECK_THROWS_WITH(read_cells({"1,250", "1.250"}), names_thousands && names_decimal_comma);
  CHECK(get_values(read_cells({"1,250", "850"}, {.thousands = Comma})) == Values{1250, 850});
  CHECK(get_values(read_cells({"1,250", "850"}, {.decimal_comma = true})) == Values{1.25, 850});
  CHECK(get_values(read_cells({"1,250", "2 000"}, {.thousands = Space})) == Values{1.25, 2000});

  CHECK_THROWS_WITH(read_cells({"1.250", "850"}), names_thousands && names_decimal_comma);
  CHECK(get_values(read_cells({"1.250", "850"}, {.thousands = Point})) == Values{1250, 850});
  CHECK(get_values(read_cells({"1.250", "850"}, {.decimal_comma = true})) == Values{1250, 850});
  CHECK(get_values(read_cells({"1.250", "850"}, {.thousands = None})) == Values{1.25, 850});

  const fit::Dataset three_decimals = read_cells({"1.250", "2.500"});
  CHECK(get_values(three_decimals) == Values{1.25, 2.5});
  CHECK_THAT(three_decimals.notes.at(0), ContainsSubstring("pass --thousands point"));
  CHECK(read_cells({"1.250", "850"}, {}, ',').notes.empty());
}

TEST_CASE("Number format: malformed groups and contradictions are rejected") {
  for (const std::string cell : {"1,00,0", "1234,567.5", "0,123,456", "1,234 567", "1 23", "1,234.5,6", "1,,234"})
    CHECK_THROWS_WITH(read_cells({"1", "2", cell}), ContainsSubstring("f:4: \"" + cell + "\" in column \"x\""));
  CHECK_THROWS_WITH(read_cells({"1,000.5", "1.000,5"}), ContainsSubstring("use one decimal mark"));
  CHECK_THROWS_WITH(read_cells({"2,5"}, {.thousands = Comma}), ContainsSubstring("but --thousands comma was given"));
  CHECK_THROWS_WITH(read_cells({"2.5"}, {.decimal_comma = true}), ContainsSubstring("but --decimal-comma was given"));
  CHECK_THROWS_WITH(read_cells({"1"}, {.decimal_comma = true, .thousands = Comma}), ContainsSubstring("contradicts"));
}

TEST_CASE("Number format: random values survive formatting in each convention") {
  sketchls::RandomStream random(5);
  const std::vector<std::pair<std::string, std::string>> conventions{
      {",", "."}, {".", ","}, {" ", ","}, {"\u00A0", ","}, {"\u202F", "."}, {"'", "."}, {"", ","}};
  for (const auto& [thousands, decimal_mark] : conventions) {
    std::vector<std::string> cells;
    Values expected;
    for (int i = 0; i < 200; ++i) {
      const auto integer_part = random.below(Eigen::Index{2} << random.below(30));
      const bool is_negative = random.below(2) == 0;
      const bool has_fraction = i > 100 && random.below(2) == 0;
      std::string cell = std::to_string(integer_part);
      for (auto index = std::ssize(cell) - 3; index > 0; index -= 3) cell.insert(index, thousands);
      cells.push_back((is_negative ? "-" : "") + cell + (has_fraction ? decimal_mark + "125" : ""));
      expected.push_back((is_negative ? -1 : 1) * (static_cast<double>(integer_part) + (has_fraction ? 0.125 : 0)));
    }
    CAPTURE(thousands, decimal_mark);
    CHECK(get_values(read_cells(cells)) == expected);
  }
}

TEST_CASE("Number format: --missing matches text in any case and numbers by value") {
  CHECK(get_values(read_cells({"1", "--", "N.D.", "-999.0", "2.5"}, {.missing = {"--", "n.d.", "-999"}})) ==
        Values{1, 2.5});
  CHECK(get_values(read_cells({"99", "-9,99", "-999,00", "2,5"}, {.missing = {"-9,99", "-999"}})) == Values{99, 2.5});
  CHECK(read_cells({"a", "a", "none", "b", "b"}, {.missing = {"none"}}).excluded_rows == std::vector<std::size_t>{2});
}

}  // namespace fit_tests::number_format
