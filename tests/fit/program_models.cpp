// End-to-end tests of the fit executable: its solvers, penalties and standard errors.

#include <cmath>
#include <string>

#include "fit/program_fixture.hpp"

namespace fit_tests::program {

TEST_CASE("fit: every solver and sketch takes weights, an intercept and a ridge together") {
  const ProgramFixture fixture;
  // With weights (1, 2, 1, 3, 1): the weighted means are 7/8 and 69/8, Sxx = 55/8 and Sxy = 157/8, for each copy.
  std::string rows = "x,w,y\n";
  for (int copy = 0; copy < 800; ++copy) rows += "0,1,5\n0,2,7\n1,1,8\n2,3,12\n0,1,6\n";
  fixture.write_file("w.csv", rows);
  const std::string model = "w.csv --target y --weights w --ridge 100 ";
  const double slope = 157.0 / 56;
  const double residual = fixture.run_json(model)["residual_norm"];
  for (const std::string method :
       {"--solver auto", "--solver QR", "--sketch countsketch", "--solver preconditioned --sketch srht",
        "--solver gradient_descent", "--solver gradient-descent --sketch sjlt", "--solver sgd",
        "--solver sgd --sketch-rows 40 --seed 7", "--solver ihs --sketch gaussian"}) {
    CAPTURE(method);
    const json result = fixture.run_json(model + method);
    check_fit(result, {slope}, (69 - 7 * slope) / 8, 1e-5);
    CHECK(result["residual_norm"].get<double>() == Approx(residual));
  }
  for (const std::string method : {"--solver sketch-and-solve", "--solver row-sampling"}) {
    const ProcessResult process = fixture.run_program(model + method + " --sketch-rows 500 --json");
    CHECK(process.exit_code == 1);
    const json result = json::parse(process.standard_output);
    CHECK(result["status"] == "approximate");
    check_fit(result, {slope}, (69 - 7 * slope) / 8, 0.2);
  }
  CHECK(fixture.run_program("A.mtx --rhs b.mtx --solver gradient-descent --max-iterations 1").exit_code == 1);
}

TEST_CASE("fit: the LASSO takes a penalty or cross-validates one") {
  const ProgramFixture fixture;
  check_fit(fixture.run_json("A.mtx --rhs b.mtx --lasso 1"), {0.7, 1.2}, 0, 1e-6);
  check_fit(fixture.run_json("A.mtx --rhs b.mtx --lasso 15 --solver ihs"), {0, 0.5}, 0, 1e-6);
  check_fit(fixture.run_json("line.svm --lasso 0.5"), {1}, 1.25, 1e-6);  // The slope is (5.5 − λ·scale)/5.
  const double slope = (5.5 - 0.5 * std::sqrt(1.25)) / 5;
  check_fit(fixture.run_json("line.csv --target y --lasso 0.5 --standardise"), {slope}, 2.75 - 1.5 * slope, 1e-6);

  std::string rows = "signal,noise,y\n";
  sketchls::RandomStream random(3);
  for (int i = 0; i < 400; ++i) {
    const double x = random.normal();
    for (const double value : {x, random.normal()}) rows += std::to_string(value) + ",";
    rows += std::to_string(1 + 2 * x + 0.1 * random.normal()) + "\n";
  }
  fixture.write_file("cv.csv", rows);
  const json cv_result = fixture.run_json("cv.csv --target y --lasso cv");
  check_fit(cv_result, {2, 0}, 1, 0.03);
  CHECK(get_coefficients(fixture.run_json("cv.csv --target y --lasso " + cv_result["lambda"].dump()))
            .isApprox(get_coefficients(cv_result), 1e-5));
}

TEST_CASE("fit: --ridge cv reports the leave-one-out error") {
  const json result = ProgramFixture().run_json("line.csv --target y --ridge cv");
  const double ridge = result["ridge"];
  const double slope = 5.5 / (5 + ridge);
  check_fit(result, {slope}, 2.75 - 1.5 * slope);
  const Eigen::Array4d x(-1.5, -0.5, 0.5, 1.5);
  const Eigen::Array4d errors = (Eigen::Array4d(1, 3, 2, 5) - 2.75 - slope * x) / (0.75 - x.square() / (5 + ridge));
  CHECK(result["cv_error"].get<double>() == Approx(errors.square().mean()));
}

TEST_CASE("fit: --non-negative bounds the coefficients, and not the intercept") {
  const ProgramFixture fixture;
  fixture.write_file("t.csv", "x,u,y\n0,-1,-9\n1,1,-7\n2,1,-8\n3,-1,-5\n");  // Unconstrained, u is −0.25.
  check_fit(fixture.run_json("t.csv --target y --non-negative"), {1.1, 0}, -8.9);
  check_fit(fixture.run_json("t.csv --target y --non-negative --ridge 5"), {0.55, 0}, -8.075);
  check_fit(fixture.run_json("t.csv --target y --non-negative --lasso 0.5"), {1, 0}, -8.75, 1e-6);
}

TEST_CASE("fit: robust and clustered standard errors match their formulas") {
  const ProgramFixture fixture;
  // The slope's influences are (−3, −1, 1, 3)/10, and the residuals are (−1, 8, −13, 6)/10.
  const json robust = fixture.run_json("line.csv --target y --robust");
  CHECK(robust["covariance"] == "robust");
  CHECK(robust["standard_errors"][0].get<double>() == Approx(std::sqrt(2 * (9 + 64 + 169 + 324)) / 100));
  fixture.write_file("firms.csv", "x,firm,y\n0,a,1\n1,a,3\n2,b,2\n3,b,5\n");
  fixture.write_file("firms.mtx", "%%MatrixMarket matrix array real general\n4 1\n7\n7\n-2\n-2\n");
  for (const std::string arguments : {"firms.csv --target y --cluster firm", "line.svm --robust --cluster firms.mtx"}) {
    const json clustered = fixture.run_json(arguments);
    check_fit(clustered, {1.1}, 1.1);
    CHECK(clustered["covariance"] == "clustered");
    CHECK(clustered["standard_errors"][0].get<double>() == Approx(std::sqrt(2 * 1.5 * (25 + 25)) / 100));
    CHECK(clustered["intercept_standard_error"].get<double>() == Approx(std::sqrt(2 * 1.5 * 2) * 0.25));
  }

  // In each pair of rows y changes by 2 or 4 as x does by 1, so each firm's score is ±1/firms.
  const int firms = 1200;
  std::string rows = "x,firm,y\n";
  for (int f = 0; f < firms; ++f)
    rows += "0," + std::to_string(f) + ",0\n1," + std::to_string(f) + (f % 2 == 0 ? ",2\n" : ",4\n");
  fixture.write_file("panel.csv", rows);
  const json panel = fixture.run_json("panel.csv --target y --categorical firm --cluster firm");
  CHECK(panel["standard_errors"][0].get<double>() == Approx(std::sqrt(2.0 * firms - 1) / (firms - 1)));
  CHECK(panel["standard_errors"][1].is_null());
}

TEST_CASE("fit: a clustered variance that is identically zero is null, with a note") {
  const ProgramFixture fixture;
  fixture.write_file("groups.csv", "g,y\na,1\na,4\nb,2\nb,7\nc,3\nc,9\n");
  const std::string arguments = "groups.csv --target y --categorical g --cluster g";
  const json result = fixture.run_json(arguments);
  check_fit(result, {2, 3.5}, 2.5);
  CHECK(result["standard_errors"] == json::array({nullptr, nullptr}));
  CHECK(result["intercept_standard_error"].is_null());
  CHECK_THAT(fixture.run_program(arguments).standard_output,
             ContainsSubstring("3 clustered standard error(s) are nan: the clustered variance is identically zero"));
}

}  // namespace fit_tests::program
