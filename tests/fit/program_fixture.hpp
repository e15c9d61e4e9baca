#pragma once

// Runs the fit executable, for its end-to-end tests.

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>
#include <sys/wait.h>

#include "fit/reader_checks.hpp"
#include "support/data.hpp"
#include "support/scratch.hpp"
#include "support/shell.hpp"

namespace fit_tests::program {

using Catch::Approx;
using Eigen::VectorXd;
using nlohmann::json;

struct ProcessResult {
  int exit_code;
  std::string standard_output;
  std::string standard_error;
};

/// A temporary directory with the points (0,1), (1,3), (2,2), (3,5) in each format, and a link to the public data.
struct ProgramFixture : scratch::TemporaryDirectory {
  ProgramFixture() {
    write_file("line.csv", "x,y\n0,1\n1,3\n2,2\n3,5\n");
    write_file("line.svm", "1\n3 1:1\n2 1:2\n5 1:3\n");
    write_file("A.mtx", "%%MatrixMarket matrix array real general\n4 2\n1\n1\n1\n1\n0\n1\n2\n3\n");
    write_file("b.mtx", "%%MatrixMarket matrix array real general\n4 1\n1\n3\n2\n5\n");
    std::filesystem::create_symlink(std::filesystem::absolute(support::get_data_directory()), get_path("data"));
  }

  void write_file(const std::string& name, const std::string& text) const {
    static_cast<void>(TemporaryDirectory::write_file(name, text));
  }

  /// `setup_command` is a shell command to run before the program.
  [[nodiscard]] ProcessResult run_program(const std::string& arguments,
                                          const std::string& setup_command = "true") const {
    const std::string command = "cd " + shell::quote_argument(get_path("")) + " && " + setup_command + " && " +
                                shell::quote_argument(FIT_PROGRAM) + " >out 2>err " + arguments;
    const int status = std::system(command.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch::read_file(get_path("out")),
            scratch::read_file(get_path("err"))};
  }

  [[nodiscard]] json run_json(const std::string& arguments) const {
    const ProcessResult process = run_program(arguments + " --json");
    CAPTURE(arguments, process.standard_error);
    REQUIRE(process.exit_code == 0);
    CHECK(process.standard_error.empty());
    return json::parse(process.standard_output);
  }
};

inline VectorXd get_coefficients(const json& result) {
  const auto x = result["coefficients"].get<std::vector<double>>();
  return VectorXd::Map(x.data(), std::ssize(x));
}

inline void check_fit(const json& result, const std::vector<double>& x, double intercept = 0,
                      double tolerance = 1e-10) {
  CAPTURE(result.dump());
  REQUIRE(result["coefficients"].size() == x.size());
  CHECK((get_coefficients(result) - VectorXd::Map(x.data(), std::ssize(x))).norm() <= tolerance);
  CHECK(result["intercept"].get<double>() == Approx(intercept).epsilon(0).margin(tolerance));
}

}  // namespace fit_tests::program
