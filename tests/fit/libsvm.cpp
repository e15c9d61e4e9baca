#include "fit/reader_checks.hpp"

namespace fit_tests::libsvm {

fit::Dataset read_contents(const std::string& contents) { return fit::read_libsvm({"f", contents}); }

TEST_CASE("LIBSVM: index order, whitespace and comments do not change the sparse matrix") {
  for (const std::string contents :
       {"+1 1:2 3:4\n-2\n0.5 2:-1\n", "# note\r\n1 qid:7 3:4\t1:2 # note\r\n\r\n-2 \r\n.5 2:-1",
        "1 0:2 2:4\n-2\n0.5 1:-1\n"}) {
    CAPTURE(contents);
    CHECK(fit::is_libsvm({"f", contents}));
    const fit::Dataset data = read_contents(contents);
    CHECK(std::get<fit::Sparse>(data.A).nonZeros() == 3);
    CHECK(are_equal(to_dense(data.A), MatrixXd{{2, 0, 4}, {0, 0, 0}, {0, -1, 0}}));
    CHECK(are_equal(data.b, Eigen::Vector3d(1, -2, 0.5)));
  }
  CHECK(read_contents("1 0:2\n").get_column_name(0) == "0");
  CHECK_FALSE(fit::is_libsvm({"f", "2024 report: sales\nx,y\n1,2\n"}));
}

TEST_CASE("LIBSVM: a table with timestamps is not detected as LIBSVM, and a malformed first row is") {
  for (const std::string row : {"2024-01-01 12:30:00,0,1", "2024-01-01 12:30", "01.02.2024 12:30;0;1",
                                "20240101 12:30,0,1", "20240101 12:30:00 0 1", "7 12:30 1.5", "7 08:30:00"}) {
    CAPTURE(row);
    CHECK_FALSE(fit::is_libsvm({"f", row + "\n" + row + "\n"}));
  }
  for (const std::string contents : {"1 1:1 2\n2 1:3\n", "1,4,7 1:1\n", "1 1:2,5\n", "1 001:2\n", "1e3 qid:2 1:NA\n"}) {
    CAPTURE(contents);
    CHECK(fit::is_libsvm({"f", contents}));
  }
}

TEST_CASE("LIBSVM: rows with a missing value are excluded and counted") {
  const fit::Dataset data = read_contents("1 1:nan\n2 1:5\nNA 1:6\n");
  CHECK(data.excluded_rows == std::vector<std::size_t>{0, 2});
  CHECK(are_equal(to_dense(data.A), MatrixXd{{5}}));
}

TEST_CASE("LIBSVM: the error for a malformed file has its line number and cause") {
  check_rejected(read_contents, {{"1 1:1\n1,2 1:1\n", "f:2: expected one number as the label, found \"1,2\""},
                                 {"1 1:1 2\n", "f:1: expected INDEX:VALUE, found \"2\""},
                                 {"1 1: 2:1\n", "f:1: expected INDEX:VALUE, found \"1:\""},
                                 {"1 -1:1\n", "expected INDEX:VALUE"},
                                 {"1 1:inf\n", "expected a finite number"},
                                 {"1 2:1 1:1 2:3\n", "f:1: index 2 appears twice"},
                                 {"1 99999999999:1\n", "too large"}});
  check_mutated_inputs([](const std::string& s) { return read_contents(s).A; }, "1 1:2 3:4\n-2\n0.5 2:-1 4:1e2\n");
}

}  // namespace fit_tests::libsvm
