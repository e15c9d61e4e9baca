// Ridge cross-validation compared with scikit-learn's RidgeCV, and standard errors compared with the normal equations
// and fixest.

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <sketchls/least_squares_solver.hpp>
#include <sketchls/ridge_cv.hpp>

#include "baselines/scikit_learn.hpp"
#include "fit/read/read.hpp"
#include "support/sketchls_solver.hpp"
#include "support/threads.hpp"

namespace inference_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

const Target ridge_200_target{.title = "Leave-one-out ridge on 200 columns: speedup over RidgeCV", .min_value = 15};
const Target ridge_1000_target{.title = "Leave-one-out ridge on 1000 columns: speedup over RidgeCV", .min_value = 4};
const Target ill_conditioned_ridge_target{.title = "Leave-one-out ridge at condition 1e10: speedup over RidgeCV",
                                          .min_value = 2};
const Target wide_ridge_target{.title = "Leave-one-out ridge on a wide matrix: speedup over RidgeCV", .min_value = 1};
const Target classical_target{
    .title = "A fit with all standard errors: speedup over the BLAS normal equations without them", .min_value = 1};
const Target clustered_target{.title = "A fit of the flights with clustered errors of two slopes: speedup over fixest",
                              .min_value = 2};
const Target robust_target{.title = "A fit with the full robust covariance, as a multiple of the normal equations"};

/// A problem with 20 ridges, from 10 times the mean squared singular value down by a factor of 1e8.
struct RidgeProblem : support::Problem<MatrixXd> {
  explicit RidgeProblem(support::Problem<MatrixXd> p) : support::Problem<MatrixXd>(std::move(p)) {
    const double mean = A.squaredNorm() / static_cast<double>(std::min(A.rows(), A.cols()));
    for (int l = 0; l < 20; ++l) ridges.push_back(10 * mean * support::compute_geometric_term(l, 20, 1e8));
  }

  std::vector<double> ridges;
  double min_cv_error = 0;  ///< From `ridge_cv`; the reference for the baseline's value.
};

/// The "error" of `ridge_cv` is the relative gradient of the selected fit. That of the baseline is the relative
/// difference between the two minimum cross-validation errors.
void declare_ridge(const Target& target, const support::DenseSpec& full_spec) {
  const support::DenseSpec spec = shrink_spec(full_spec);
  Comparison comparison(format_problem_name("ridge_cv", full_spec),
                        [spec] { return RidgeProblem(support::make_dense_problem(spec)); });
  comparison.add("ridge_cv", [](RidgeProblem& p, Measurement& measurement) {
    const auto cv =
        measurement.time_call([&] { return sketchls::ridge_cv(p.A, p.b, {.ridges = p.ridges, .intercept = true}); });
    const VectorXd gradient = p.A.transpose() * (p.b - cv.predict(p.A)) - cv.ridge * cv.x;
    measurement.record_error(gradient.norm() / (p.A.norm() * (p.A.norm() * cv.x.norm() + cv.residual_norm)), 1e-15);
    p.min_cv_error = cv.mean_error[cv.best];
    record_summary(measurement, cv);
  });
  comparison.add("ridge_path", [](RidgeProblem& p, Measurement& measurement) {
    const auto path =
        measurement.time_call([&] { return sketchls::ridge_path(p.A, p.b, {.ridges = p.ridges, .intercept = true}); });
    for (const auto& fit : path.fits) record_summary(measurement, fit);
  });
  comparison.add_baseline("RidgeCV", [](RidgeProblem& p, Measurement& measurement) {
    const double min_cv_error = baselines::ScikitLearn(p.A, p.b).run_solver(measurement, "ridge_cv", p.ridges)[0];
    measurement.metrics["error"] = std::abs(min_cv_error / p.min_cv_error - 1);
  });
  comparison.add_speedup(target, "ridge_cv", {"RidgeCV"});
}

void declare_standard_errors(const support::DenseSpec& spec) {
  auto comparison = make_dense_comparison("standard_errors", spec);
  comparison.add("classical", [](auto& p, Measurement& measurement) {
    time_fit(measurement, p, [&] { return sketchls::lstsq(p.A, p.b, {.standard_errors = true}); });
  });
  comparison.add("robust", [](auto& p, Measurement& measurement) {
    measurement.time_call(
        [&] { return sketchls::LeastSquaresSolver<MatrixXd>(p.A).covariance(p.b, {.robust = true}); });
  });
  comparison.add_baseline("normal_equations", [](auto& p, Measurement& measurement) {
    measurement.metrics["error"] =
        p.verifier(p.b, measurement.time_call([&] { return baselines::solve_normal_equations(p.A, p.b); }));
  });
  comparison.add_speedup(classical_target, "classical", {"normal_equations"});
  comparison.add_cost_ratio(robust_target, "robust", {"normal_equations"});
}

/// New York's flights of 2013, and fixest's time and standard errors. The interpreter is $SKETCHLS_RSCRIPT, or Rscript.
struct Flights {
  fit::Dataset data;
  double fixest_seconds = 0;
  Eigen::Array2d fixest_errors;

  Flights() {
    const scratch::TemporaryDirectory directory;
    const std::string script = shell::quote_argument(SKETCHLS_SOURCE_DIR "/bench/baselines/fixest_clustered.R");
    const std::string arguments =
        " " + shell::quote_argument(directory.get_path("")) + " " + std::to_string(support::get_max_thread_count());
    if (std::system((R"("${SKETCHLS_RSCRIPT:-Rscript}" )" + script + arguments).c_str()) != 0)  // NOLINT(*-mt-unsafe)
      throw std::runtime_error("the flights need R with fixest and nycflights13: set SKETCHLS_RSCRIPT");
    std::ifstream(directory.get_path("result")) >> fixest_seconds >> fixest_errors[0] >> fixest_errors[1];
    data = fit::read_dataset(directory.get_path("flights.csv"),
                             {.target = "arr_delay", .categorical = {"tailnum,date"}, .cluster = "tailnum"});
  }
};

void declare_flights() {
  Comparison comparison("standard_errors/flights", [] { return Flights(); });
  comparison.add("clustered", [](Flights& p, Measurement& measurement) {
    const auto [summary, covariance] = measurement.time_call([&] {
      const sketchls::LeastSquaresSolver<fit::Sparse> solver(std::get<fit::Sparse>(p.data.A), {.intercept = true});
      return std::pair(solver.fit(p.data.b),
                       solver.covariance(p.data.b, {.clusters = p.data.clusters, .columns = {0, 1}}));
    });
    measurement.record_error((covariance.diagonal().array().sqrt() / p.fixest_errors - 1).matrix().norm(), 1e-6);
    record_summary(measurement, summary);
  });
  comparison.add_baseline(
      "fixest", [](Flights& p, Measurement& measurement) { measurement.metrics["seconds"] = p.fixest_seconds; });
  comparison.add_speedup(clustered_target, "clustered", {"fixest"});
}

const Group group([] {
  declare_flights();
  declare_ridge(ridge_200_target, {.rows = 200000, .cols = 200, .condition = 30});
  declare_ridge(ridge_1000_target, {.rows = 20000, .cols = 1000, .condition = 30});
  declare_ridge(ill_conditioned_ridge_target, {.rows = 200000, .cols = 200, .condition = 1e10});
  declare_ridge(ill_conditioned_ridge_target, {.rows = 20000, .cols = 1000, .condition = 1e10});
  declare_ridge(wide_ridge_target, {.rows = 1000, .cols = 20000, .condition = 30});
  for (const double condition : {30.0, 300.0}) {
    declare_standard_errors({.rows = 1000000, .cols = 50, .condition = condition});
    declare_standard_errors({.rows = 200000, .cols = 200, .condition = condition});
    declare_standard_errors({.rows = 20000, .cols = 1000, .condition = condition});
  }
});

}  // namespace inference_bench
