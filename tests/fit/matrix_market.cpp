#include "fit/reader_checks.hpp"
#include "support/data.hpp"

namespace fit_tests::matrix_market {

fit::Matrix read_contents(const std::string& contents) { return fit::read_matrix_market({"f", contents}); }
const std::string coordinate_banner = "%%MatrixMarket matrix coordinate real general\n";
const std::string array_banner = "%%MatrixMarket matrix array real general\n";

TEST_CASE("Matrix Market: each real format and symmetry gives the expected matrix") {
  CHECK(are_equal(to_dense(read_contents(array_banner + "2 2\n1\n+2\n3D0\n.4e1")), MatrixXd{{1, 3}, {2, 4}}));
  CHECK(are_equal(to_dense(read_contents("%%MatrixMarket matrix array integer symmetric\n2 2\n1\n2\n3\n")),
                  MatrixXd{{1, 2}, {2, 3}}));
  CHECK(are_equal(to_dense(read_contents("%%MatrixMarket matrix array real skew-symmetric\n2 2\n5\n")),
                  MatrixXd{{0, -5}, {5, 0}}));
  CHECK(are_equal(to_dense(read_contents("%%matrixmarket MATRIX Coordinate Pattern Symmetric\r\n\r\n2 2 1\r\n1 2\r\n")),
                  MatrixXd{{0, 1}, {1, 0}}));
  CHECK(are_equal(to_dense(read_contents(coordinate_banner + "1 2 3\n1 2 2\n% a comment\n1\t1\t1e-999\n1 2 3\n")),
                  MatrixXd{{0, 5}}));
  CHECK(are_equal(to_dense(read_contents(coordinate_banner + "6 2 0\n")), MatrixXd::Zero(6, 2)));
}

TEST_CASE("Matrix Market: files from other writers equal their general forms") {
  const auto directory = support::find_data_file("mtx/variants");
  if (!directory) SKIP("no data directory");
  const auto load_matrix = [&](const std::string& name) {
    return to_dense(fit::read_matrix_market(fit::Text::read_file(*directory / (name + ".mtx"))));
  };
  for (const std::string name : {"array_skew-symmetric", "coordinate_skew_symmetric_row", "coordinate_symmetric_row"}) {
    CHECK(are_equal(load_matrix(name), load_matrix(name + "_general")));
  }
  CHECK(are_equal(load_matrix("nist_ex1"), load_matrix("nist_ex1_more_freeformat")));
  CHECK(are_equal(load_matrix("nist_ex1"), load_matrix("windows_lineendings_nist_ex1_more_freeformat")));
  CHECK(load_matrix("coordinate_symmetric_row_general_dup")(2, 2) == 60);
  CHECK(load_matrix("hilbert_real_symmetric_array_10")(2, 7) == Catch::Approx(0.1));
  CHECK_THROWS_WITH(load_matrix("eye3_complex"), ContainsSubstring("complex;"));
}

TEST_CASE("Matrix Market: the error for a malformed file has its line number and cause") {
  const std::string symmetric_banner = "%%MatrixMarket matrix coordinate real symmetric\n";
  check_rejected(read_contents,
                 {{"", "f: the file is empty"},
                  {std::string("\xFF\xFE%\0%\0", 6), "f: this is not UTF-8"},
                  {"2 2 1\n1 1 1\n", "f:1: expected a first line like"},
                  {"%%MatrixMarket matrix coordinate real\n", "f:1: expected \"general\""},
                  {coordinate_banner, "f:1: the file ends before its size line"},
                  {coordinate_banner + "2 -2 1\n", "f:2: expected the number of columns, found \"-2\""},
                  {coordinate_banner + "2 2 1\n3 1 1\n", "f:3: expected a row index from 1 to 2, found \"3\""},
                  {coordinate_banner + "2 2 1\n1 0 1\n", "f:3: expected a column index from 1 to 2"},
                  {coordinate_banner + "2 2 1\n1 1\n", "f:3: expected a number, found the end of the line"},
                  {coordinate_banner + "2 2 1\n1 1 1,5\n", "f:3: expected a number, found \"1,5\""},
                  {coordinate_banner + "2 2 1\n1 1 1 0\n", "f:3: expected the end of the line"},
                  {coordinate_banner + "2 2 1\n1 1 1e999\n", "f:3: expected a finite number"},
                  {coordinate_banner + "2 2 2\n1 1 1\n", "f:3: the file ends after 1 of its 2 entries"},
                  {coordinate_banner + "2 2 1\n1 1 1\n2 2 1\n", "f:4: more entries than the 1 declared"},
                  {symmetric_banner + "2 3 0\n", "f:2: a symmetric or skew-symmetric matrix must be square"},
                  {symmetric_banner + "2 2 2\n1 2 1\n2 1 1\n", "f:4: entries on both sides"},
                  {array_banner + "4000000000 4000000000\n1\n", "f:2: a 4000000000 x 4000000000 matrix"},
                  {coordinate_banner + "2 2 999999999999999\n", "too large"},
                  {coordinate_banner + "3000000000 1 0\n", "too large"},
                  {array_banner + "5000 5000\n1\n", "f:2: the file is too short"}});
  check_mutated_inputs(read_contents, symmetric_banner + "% comment\n3 3 3\n1 1 4.5\n2 1 -1\n3 3 2e1\n");
}

}  // namespace fit_tests::matrix_market
