// End-to-end tests of the fit executable: its reports, error messages and output file.

#include <filesystem>
#include <string>
#include <vector>

#include "fit/program_fixture.hpp"

namespace fit_tests::program {

TEST_CASE("fit: the report, the JSON and standard error give the reason for not converging") {
  const ProgramFixture fixture;
  const std::string arguments = "A.mtx --rhs b.mtx --solver gradient-descent --max-iterations 1";
  const std::string reason = json::parse(fixture.run_program(arguments + " --json").standard_output)["reason"];
  REQUIRE_FALSE(reason.empty());
  const ProcessResult process = fixture.run_program(arguments);
  CHECK_THAT(process.standard_output, ContainsSubstring(reason));
  CHECK_THAT(process.standard_error, ContainsSubstring(reason));
  CHECK(fixture.run_json("A.mtx --rhs b.mtx")["reason"] == "");
}

TEST_CASE("fit: column names are escaped in JSON and sanitised in the report") {
  const ProgramFixture fixture;
  fixture.write_file("odd.csv", "\"a\"\"\\\x1b[2J\xE9\",y\n0,1\n1,3\nNA,4\n2,2\n");
  CHECK(fixture.run_json("odd.csv --target y")["names"][0] == "a\"\\\x1b[2J\uFFFD");
  CHECK_THAT(fixture.run_program("odd.csv --target y").standard_output,
             !ContainsSubstring("\x1b") && ContainsSubstring("1 more left out"));
}

TEST_CASE("fit: invalid input gives exit code 2, an error message and no result") {
  const ProgramFixture fixture;
  for (const auto& [arguments, message] : std::vector<RejectionCase>{
           {"absent.csv", "absent.csv: No such file"},
           {".", "Is a directory"},
           {"line.csv", "name a column with --target"},
           {"A.mtx", "pass --rhs"},
           {"A.mtx --rhs A.mtx", "one value for each of the 4 rows"},
           {"line.svm --target y", "this is LIBSVM"},
           {"line.svm --ridge -1", "--ridge"},
           {"line.svm --lasso much", "neither cv nor a finite non-negative number"},
           {"line.svm --solver lu", "not one of auto, qr"},
           {"line.svm --lasso 1 --solver sgd", "only as --solver ihs"},
           {"line.svm --standard-errors --solver sgd", "--standard-errors needs"},
           {"line.svm --robust --ridge cv", "so do --robust"},
           {"line.svm --ridge cv --lasso 1", "--ridge cv takes no"},
           {"line.csv --target y --cluster z", "--cluster: no column is named"},
           {"line.svm --output absent/x.mtx", "cannot write absent/x.mtx"},
           {"A.mtx --rhs b.mtx --output ./b.mtx", "would overwrite the input"},
       }) {
    const ProcessResult process = fixture.run_program(arguments);
    CHECK(process.exit_code == 2);
    CHECK(process.standard_output.empty());
    CHECK_THAT(process.standard_error, ContainsSubstring(message));
  }
}

TEST_CASE("fit: the output file is replaced atomically") {
  const ProgramFixture fixture;
  const json result = fixture.run_json("A.mtx --rhs b.mtx --output x.mtx");
  const std::string written = scratch::read_file(fixture.get_path("x.mtx"));
  CHECK(are_equal(to_dense(fit::read_matrix_market({"x.mtx", written})), get_coefficients(result)));

  fixture.write_file("wide.svm", "1 5000:1\n2 1:1\n");
  const ProcessResult too_large = fixture.run_program("wide.svm --output x.mtx >/dev/null", "ulimit -f 4");
  CHECK(too_large.exit_code == 2);
  CHECK_THAT(too_large.standard_error, ContainsSubstring("cannot write x.mtx"));
  CHECK(fixture.run_program("line.csv --target z --output x.mtx").exit_code == 2);
  CHECK(scratch::read_file(fixture.get_path("x.mtx")) == written);
  for (const auto& entry : std::filesystem::directory_iterator(fixture.get_path("")))
    CHECK(entry.path().extension() != ".tmp");
}

}  // namespace fit_tests::program
