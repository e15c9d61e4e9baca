#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <format>
#include <stdexcept>
#include <string>
#include <vector>

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "support/comparison.hpp"
#include "support/scratch.hpp"
#include "support/shell.hpp"
#include "support/threads.hpp"

namespace baselines {

/// A problem passed to scikit_learn.py through temporary files. The interpreter is $SKETCHLS_PYTHON, or python3.
class ScikitLearn {
 public:
  /// b may hold several right-hand sides.
  ScikitLearn(const Eigen::MatrixXd& A, const Eigen::MatrixXd& b) : row_count_(b.rows()) {
    write_array("values", A.data(), A.size());
    write_array("b", b.data(), b.size());
  }

  /// A must be in compressed mode.
  ScikitLearn(const Eigen::SparseMatrix<double>& A, const Eigen::VectorXd& b) : row_count_(b.size()) {
    write_array("values", A.valuePtr(), A.nonZeros());
    write_array("indices", A.innerIndexPtr(), A.nonZeros());
    write_array("column_offsets", A.outerIndexPtr(), A.cols() + 1);
    write_array("b", b.data(), b.size());
  }

  /// Calls the script's function named `solver`, records its time excluding file input, and returns its output.
  Eigen::VectorXd run_solver(bench::Measurement& measurement, const std::string& solver,
                             const std::vector<double>& arguments) const {
    const std::string variable = solver.starts_with("glum") ? "SKETCHLS_GLUM_PYTHON" : "SKETCHLS_PYTHON";
    std::string command = std::format(R"("${{{}:-${{SKETCHLS_PYTHON:-python3}}}}" {} {} {} {} {})", variable,
                                      shell::quote_argument(SKETCHLS_SOURCE_DIR "/bench/baselines/scikit_learn.py"),
                                      shell::quote_argument(directory_.get_path("")), row_count_,
                                      bench::get_options().budget_seconds, solver);
    for (const double argument : arguments) command += std::format(" {}", argument);
    return run_command(measurement, command,
                       solver + " did not run: set " + variable + " to an interpreter that has it");
  }

  /// The same for a package of glm.R, on a dense A. The interpreter is $SKETCHLS_RSCRIPT, or Rscript.
  Eigen::VectorXd run_r_solver(bench::Measurement& measurement, const std::string& package) const {
    return run_command(measurement,
                       std::format(R"("${{SKETCHLS_RSCRIPT:-Rscript}}" {} {} {} {} {})",
                                   shell::quote_argument(SKETCHLS_SOURCE_DIR "/bench/baselines/glm.R"),
                                   shell::quote_argument(directory_.get_path("")), row_count_, package,
                                   support::get_max_thread_count()),
                       "R did not run: set SKETCHLS_RSCRIPT to one that has " + package);
  }

 private:
  Eigen::VectorXd run_command(bench::Measurement& measurement, const std::string& command,
                              const std::string& error) const {
    if (std::system(command.c_str()) != 0) throw std::runtime_error(error);  // NOLINT(concurrency-mt-unsafe)
    const std::string bytes = scratch::read_file(directory_.get_path("result"));
    Eigen::VectorXd result(bytes.size() / sizeof(double));
    std::memcpy(result.data(), bytes.data(), bytes.size());
    measurement.metrics["seconds"] = result(0);
    return result.tail(result.size() - 1);
  }

  template <std::regular T>
  void write_array(const std::string& name, const T* data, Eigen::Index size) const {
    static_cast<void>(directory_.write_file(name, {reinterpret_cast<const char*>(data), sizeof(T) * size}));  // NOLINT
  }

  scratch::TemporaryDirectory directory_;
  Eigen::Index row_count_;
};

}  // namespace baselines
