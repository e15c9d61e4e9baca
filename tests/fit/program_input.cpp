// End-to-end tests of the fit executable: how it reads files.

#include <cmath>
#include <string>
#include <vector>

#include "fit/program_fixture.hpp"

namespace fit_tests::program {

TEST_CASE("fit: each format gives the expected coefficients") {
  const ProgramFixture fixture;
  check_fit(fixture.run_json("line.csv --target y"), {1.1}, 1.1);
  check_fit(fixture.run_json("line.svm"), {1.1}, 1.1);
  check_fit(fixture.run_json("line.svm --no-intercept"), {22.0 / 14});
  check_fit(fixture.run_json("A.mtx --rhs b.mtx"), {1.1, 1.1});
  check_fit(fixture.run_json("A.mtx --rhs b.mtx --ridge 1"), {11.0 / 13, 44.0 / 39});

  const json result = fixture.run_json("line.csv --target y --standard-errors");
  CHECK(result["status"] == "converged");
  CHECK(result["residual_norm"].get<double>() == Approx(std::sqrt(2.7)));
  CHECK(result["r_squared"].get<double>() == Approx(1 - 2.7 / 8.75));
  CHECK(result["standard_errors"][0].get<double>() == Approx(std::sqrt(2.7 / 2 / 5)));
}

TEST_CASE("fit: symmetric files and repeated entries") {
  const ProgramFixture fixture;
  fixture.write_file("A.mtx",
                     "%%MatrixMarket matrix coordinate real symmetric\n\n3 3 5\n1 1 4\n2 1 1\n2 2 3\n3 2 2\n3 3 5\n");
  fixture.write_file("b.mtx", "%%MatrixMarket matrix array real general\n3 1\n6\n13\n19\n");
  check_fit(fixture.run_json("A.mtx --rhs b.mtx"), {1, 2, 3});
  fixture.write_file("A.mtx",
                     "%%MatrixMarket matrix coordinate real general\n3 2 5\n2 2 2\n3 1 1\n1 1 1\n2 2 3\n3 2 1\n");
  fixture.write_file("b.mtx", "%%MatrixMarket matrix coordinate real general\n1 3 3\n1 1 1\n1 2 10\n1 3 3\n");
  check_fit(fixture.run_json("A.mtx --rhs b.mtx"), {1, 2});
}

TEST_CASE("fit: weights come from a column or a file") {
  const ProgramFixture fixture;
  fixture.write_file("w.csv", "x,w,y\n0,1,5\n0,2,7\n1,1,8\n2,3,12\n0,1,6\n");
  fixture.write_file("w.svm", "5\n7\n8 1:1\n12 1:2\n6\n");
  fixture.write_file("w.mtx", "%%MatrixMarket matrix array real general\n5 1\n1\n2\n1\n3\n1\n");
  check_fit(fixture.run_json("w.csv --target y --weights w"), {157.0 / 55}, 337.0 / 55);
  check_fit(fixture.run_json("w.svm --weights w.mtx"), {157.0 / 55}, 337.0 / 55);

  // The weight of an excluded row is skipped.
  fixture.write_file("gaps.svm", "nan 1:4\n5\n7\n9 1:nan\n8 1:1\n12 1:2\n6\n");
  fixture.write_file("gaps.mtx", "%%MatrixMarket matrix array real general\n7 1\n9\n1\n2\n9\n1\n3\n1\n");
  check_fit(fixture.run_json("gaps.svm --weights gaps.mtx"), {157.0 / 55}, 337.0 / 55);
}

TEST_CASE("fit: common table layouts give the expected model") {
  const ProgramFixture fixture;
  const auto fit_table = [&](const std::string& contents, const std::string& options) {
    fixture.write_file("t.txt", contents);
    return fixture.run_json("t.txt " + options);
  };
  const json groups = fit_table("y,g\n9,a\n11,a\n19,b\n21,b\n", "--target y --no-intercept");
  check_fit(groups, {10, 20});
  CHECK(groups["residual_norm"].get<double>() == Approx(2));
  check_fit(fit_table("y,g,x,w\n9,a,1,0\n1,b,0,1\n3,b,1,1\n6,c,0,1\n8,c,1,1\n", "--target y --weights w"), {5, 2}, 1);
  check_fit(fit_table("0,1\n1,3\n2,2\n3,5\n", "--no-header --target 2"), {1.1}, 1.1);
  check_fit(fit_table("x y\n0  1\n1\t3\n2 2\n? 9\n3 5\n", "--target y"), {1.1}, 1.1);
  check_fit(fit_table("\"x\",\"y\"\n\"1\",0,1\n\"2\",1,3\n\"3\",2,2\n\"4\",3,5\n", "--target y"), {1.1}, 1.1);
  for (const std::string options : {"", "--standard-errors", "--robust", "--ridge cv", "--non-negative", "--lasso 1",
                                    "--solver sgd", "--solver ihs"})
    check_fit(fit_table("y\n1\n3\n2\n5\n", "--target y " + options), {}, 2.75);
}

TEST_CASE("fit: thousands separators, row counters and timestamps give the expected coefficients") {
  const ProgramFixture fixture;
  const auto fit_table = [&](const std::string& contents, const std::string& options = "--target y") {
    fixture.write_file("t.csv", contents);
    return fixture.run_json("t.csv " + options);
  };
  check_fit(fit_table("x,y\n\"1,000.5\",1\n\"2,000.5\",3\n\"3,000.5\",2\n\"4,000.5\",5\n"), {0.0011}, -0.00055);
  check_fit(fit_table("x;y\n1.000,5;1\n2.000,5;3\n3.000,5;2\n4.000,5;5\n"), {0.0011}, -0.00055);
  check_fit(fit_table("x,y\n\"7,380,500\",1\n\"7,381,500\",3\n\"7,382,500\",2\n\"7,383,500\",5\n"), {0.0011}, -8117.45,
            1e-7);
  check_fit(fit_table("1 000,5;1\n2 000,5;3\n3 000,5;2\n4 000,5;5\n", "--no-header --target 2"), {0.0011}, -0.00055);
  check_fit(fit_table("rownames,x,y\n1,0,1\n2,2,2\n3,1,3\n4,3,5\n"), {1.1}, 1.1);
  check_fit(fit_table("2024-01-01 12:30:00,0,1\n2024-01-02 12:30:00,1,3\n2024-01-03 12:30:00,2,2\n"
                      "2024-01-04 12:30:00,3,5\n",
                      "--no-header --target 3 --drop 1"),
            {1.1}, 1.1);
}

TEST_CASE("fit: the option that a message suggests gives the intended model") {
  struct AdviceCase {
    std::string contents;
    std::string advice;
    std::string options;
    double slope;
    double intercept;
  };
  const std::string commas = "x;y\n1,000;1\n2,000;3\n3,000;2\n4,000;5\n";
  const std::string points = "x;y\n0;1\n1.000;3\n2.000;2\n3.000;5\n";
  const ProgramFixture fixture;
  for (const auto& [contents, advice, options, slope, intercept] : std::vector<AdviceCase>{
           {commas, "--thousands comma", "--thousands comma", 0.0011, 0},
           {commas, "--thousands", "--thousands ,", 0.0011, 0},
           {commas, "--decimal-comma", "--decimal-comma", 1.1, 0},
           {points, "--thousands point", "--thousands point", 0.0011, 1.1},
           {points, "--thousands none", "--thousands none", 1.1, 1.1},
           {"x,y\n0,1\n1,3\n9,--\n2,2\n3,5\n", "--missing=-- ", "--missing=--", 1.1, 1.1},
           {"x,y\n0,1\n1,3\n#DIV/0!,9\n2,2\n3,5\n", "--missing='#DIV/0!'", "--missing='#DIV/0!'", 1.1, 1.1},
           {"x,y\n0,1\n1,3\ndon't know,9\n2,2\n3,5\n", "--missing='don'\\''t know'", "--missing='don'\\''t know'", 1.1,
            1.1},
           {"x,y\n0,1\n1,3\n\"no, none\",9\n2,2\n3,5\n", "--missing='no, none'", "--missing='no, none'", 1.1, 1.1},
           {"name,x,y\na,0,1\nb,1,3\nc,2,2\nd,3,5\n", "--drop", "--drop name", 1.1, 1.1},
           {"z,x,y\n,0,1\n,1,3\n,2,2\n,3,5\n", "--drop", "--drop z", 1.1, 1.1},
       }) {
    CAPTURE(contents);
    fixture.write_file("t.csv", contents);
    const ProcessResult process = fixture.run_program("t.csv --target y");
    CHECK(process.exit_code == 2);
    CHECK_THAT(process.standard_error, ContainsSubstring(advice) && !ContainsSubstring("--categorical"));
    check_fit(fixture.run_json("t.csv --target y " + options), {slope}, intercept);
  }
  CHECK_THAT(fixture.run_json("line.csv --target y --categorical x")["notes"].dump(),
             ContainsSubstring("fits any target"));
  CHECK(fixture.run_json("line.csv --target y")["notes"].empty());
}

TEST_CASE("fit: the process's memory limit bounds the matrix") {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  SKIP("a sanitizer's shadow memory exceeds the limit");
#endif
  const ProgramFixture fixture;
  fixture.write_file("wide.svm", "1 9000000:1\n2 1:1\n");
  const ProcessResult process = fixture.run_program("wide.svm", "ulimit -d 500000");
  CHECK(process.exit_code == 2);
  CHECK_THAT(process.standard_error, ContainsSubstring("the memory limit is 512 MB"));
}

TEST_CASE("fit: public data sets match an SVD solve") {
  if (!support::find_data_file("csv")) SKIP("no data directory");
  // From numpy.linalg.lstsq (rcond 1e-11) on the centred data, as read by pandas (dropna, then get_dummies with
  // drop_first), scikit-learn and SciPy.
  struct Reference {
    std::string arguments;
    int rows, columns, rank;
    double residual_norm, x_norm, intercept;
  };
  const Reference reference = GENERATE(values<Reference>({
      {"csv/california_housing.csv --target median_house_value", 20433, 12, 12, 9810979.813471, 166933.979017,
       -2269954.116133},
      {"csv/diamonds.csv --target price", 53940, 23, 23, 262405.8816075, 16644.12066772, 2184.477350408},
      {"csv/bike_hour.csv --target cnt", 17379, 745, 739, 0, 1.414213562373, 0},
      {"csv/bike_hour.csv --target cnt --drop casual,registered", 17379, 743, 737, 17554.17199173, 332186.8981928,
       18336.064085},
      {"csv/winequality-white.csv --target quality", 4898, 11, 11, 52.51979246454, 150.298989387, 150.1928424812},
      {"csv/diabetes.tab.txt --target Y", 442, 10, 10, 1124.271224231, 72.73098909883, -334.5671385188},
      {"libsvm/a9a", 32561, 123, 107, 120.834497662, 1.418939523251, -0.3580615003673},
      {"mtx/illc1033.mtx --rhs data/mtx/illc1033_rhs1.mtx", 1033, 320, 320, 0.7521578686991, 10302.31519925, 0},
      {"mtx/well1850.mtx --rhs data/mtx/well1850_rhs1.mtx", 1850, 712, 712, 1.278139346417, 16184.10251351, 0},
      {"mtx/Maragal_2.mtx --rhs data/mtx/Maragal_2_b.mtx", 555, 350, 171, 8.506934597203e-05, 3.973555954405, 0},
  }));
  CAPTURE(reference.arguments);
  const json result = ProgramFixture().run_json("data/" + reference.arguments);
  CHECK(result["rows"] == reference.rows);
  CHECK(result["columns"] == reference.columns);
  CHECK(result["rank"] == reference.rank);
  const double rounding_margin = reference.residual_norm == 0 ? 1e-6 : 0;
  CHECK(result["residual_norm"].get<double>() == Approx(reference.residual_norm).epsilon(1e-9).margin(rounding_margin));
  CHECK(get_coefficients(result).norm() == Approx(reference.x_norm).epsilon(1e-6));
  CHECK(result["intercept"].get<double>() == Approx(reference.intercept).epsilon(1e-6).margin(rounding_margin));
}

}  // namespace fit_tests::program
