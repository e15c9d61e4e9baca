// End-to-end tests of the fit executable: generalized linear models.

#include <cmath>
#include <string>
#include <vector>

#include "fit/program_fixture.hpp"

namespace fit_tests::program {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("fit: a binomial target is two levels, two numbers or proportions") {
  const ProgramFixture fixture;
  fixture.write_file("text.csv", "x,y\n1,no\n2,no\n3,yes\n4,no\n5,yes\n6,yes\n");
  fixture.write_file("numbers.csv", "x,y\n1,0\n2,0\n3,1\n4,0\n5,1\n6,1\n");
  fixture.write_file("signs.svm", "-1 1:1\n-1 1:2\n+1 1:3\n-1 1:4\n+1 1:5\n+1 1:6\n");
  for (const std::string input : {"text.csv --target y", "numbers.csv --target y", "signs.svm",
                                  "text.csv --target y --sketch sjlt", "signs.svm --lasso 0"})
    check_fit(fixture.run_json(input + " --family binomial"), {1.21402759}, -4.24909655, 1e-7);
  CHECK_THAT(fixture.run_program("text.csv --target y --family Binomial").standard_output,
             ContainsSubstring("probability of") && ContainsSubstring("null deviance"));
}

TEST_CASE("fit: a Poisson model takes an offset, and lists separated rows by their numbers in the file") {
  const ProgramFixture fixture;
  fixture.write_file("rates.csv", "x,y,o\n0,2,0\n0,6,1.0986122886681098\n1,3,-1\n1,9,0.0986122886681098\n");
  const json rates = fixture.run_json("rates.csv --target y --family poisson --offset o --standard-errors");
  check_fit(rates, {1 + std::log(1.5)}, std::log(2), 1e-8);
  CHECK(rates["standard_errors"][0].get<double>() == Approx(std::sqrt(1.0 / 8 + 1.0 / 12)));
  fixture.write_file("zeros.csv", "d,y\n0,2\nNA,1\n0,4\n1,0\n1,0\n");
  const ProcessResult process = fixture.run_program("zeros.csv --target y --family poisson --json");
  CHECK(process.exit_code == 1);
  CHECK(json::parse(process.standard_output)["separated_rows"] == json{4, 5});
}

TEST_CASE("fit: a multinomial target is any text, and has coefficients for each class") {
  const ProgramFixture fixture;
  fixture.write_file("pets.csv", "x,y\n0,dog\n0,cat\n0,fish\n1,cat\n1,dog\n1,dog\n1,fish\n");
  const json result = fixture.run_json("pets.csv --target y --family multinomial --robust --output x.mtx");
  CHECK(result["classes"] == json{"cat", "dog", "fish"});
  CHECK(result["coefficients"][1][0].get<double>() == Approx(2 * std::log(2) / 3));
  CHECK(result["standard_errors"].size() == 3);
  CHECK_THAT(scratch::read_file(fixture.get_path("x.mtx")), ContainsSubstring("\n1 3\n"));
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"pets.csv --target y --family binomial", "use --family multinomial"},
           {"pets.csv --target y --family poisson", "must be numbers"},
           {"line.csv --target x --family gamma", "the target is 0 in data row 1"},
           {"line.csv --target y --offset x", "--offset needs a --family"}}) {
    const ProcessResult process = fixture.run_program(arguments);
    CHECK(process.exit_code == 2);
    CHECK_THAT(process.standard_error, ContainsSubstring(message));
  }
}

}  // namespace fit_tests::program
