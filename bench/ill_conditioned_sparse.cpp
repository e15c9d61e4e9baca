// Sparse bands and trends with condition numbers up to 1e12, compared with SuiteSparseQR and CHOLMOD.
#include <functional>
#include <string>
#include <vector>

#include <sketchls/bounded_lstsq.hpp>

#include "baselines/sparse.hpp"
#include "support/ill_posed.hpp"
#include "support/sketchls_solver.hpp"

namespace ill_conditioned_sparse_bench {

using namespace bench;
using Eigen::Index;
using Eigen::VectorXd;
using support::SparseCase;

const Target speed_target{
    .title = "Ill-conditioned sparse: speedup over the fastest baseline that reaches the least residual",
    .min_value = 0.7,
    .min_mean = 1.5};
const Target cliff_target{
    .title = "Ill-conditioned sparse: maximum growth of the time for a tenth more columns or ten times the condition",
    .max_value = 3};

/// CHOLMOD is a baseline only where it reaches the least residual to six digits.
void declare_problem(const std::string& name, bool use_cholmod, const std::function<SparseCase()>& make_problem) {
  struct Case : SparseCase {
    double residual_norm = 0;
  };
  Comparison comparison("ill_conditioned/" + name, [=] { return Case{make_problem()}; });
  comparison.add("lstsq", [](Case& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.b); });
    p.residual_norm = (p.b - p.A * fit.x).norm();
    measurement.is_accurate = fit.rank == p.A.cols() - p.nullity;
    record_summary(measurement, fit);
  });
  const auto verify_baseline = [name](const Case& p, Measurement& measurement, const VectorXd& x) {
    const double ratio = (p.b - p.A * x).norm() / p.residual_norm;
    if (ratio < 1 - 1e-6) throw std::runtime_error("lstsq has a larger residual than a baseline on " + name);
    measurement.is_accurate = p.residual_norm == 0 || ratio <= 1 + 1e-6;
  };
  std::vector<std::string> names{"spqr"};
  comparison.add_baseline("spqr", [=](Case& p, Measurement& measurement) {
    const baselines::SpqrMatrix A = p.A;
    verify_baseline(p, measurement,
                    measurement.time_call([&] { return baselines::solve_spqr(A, p.b, p.nullity == 0); }));
  });
  if (use_cholmod) {
    comparison.add_baseline(names.emplace_back("cholmod"), [=](Case& p, Measurement& measurement) {
      verify_baseline(p, measurement, measurement.time_call([&] { return baselines::solve_cholmod(p.A, p.b); }));
    });
  }
  comparison.add_speedup(speed_target, "lstsq", names);
}

/// Times one solve for each parameter from `first` to `last`, in a geometric sequence of this `ratio`.
void declare_sweep(const std::string& name, double first, double last, double ratio, bool has_bounds,
                   const std::function<SparseCase(double)>& make_problem) {
  Comparison comparison("cliff/" + name, [] { return 0; });
  comparison.add("lstsq", [=](int /*problem*/, Measurement& measurement) {
    double& max_ratio = measurement.metrics["max_time_ratio"] = 0;
    double previous_seconds = 0;
    for (int step = 0; first * std::pow(ratio, step) <= last; ++step) {
      const SparseCase p = make_problem(first * std::pow(ratio, step));
      const auto solve = [&] {
        const auto fit = has_bounds ? sketchls::nnls(p.A, p.b) : sketchls::lstsq(p.A, p.b);
        measurement.is_accurate = measurement.is_accurate && fit.converged();
      };
      const double seconds = measure_best_time(solve, {}, 0.3).seconds;
      if (step > 0 && seconds / previous_seconds > max_ratio) {
        max_ratio = seconds / previous_seconds;
        measurement.note = "at " + std::to_string(std::llround(first * std::pow(ratio, step)));
      }
      measurement.metrics["seconds"] = previous_seconds = seconds;
    }
  });
  comparison.add_metric(cliff_target, "lstsq", "max_time_ratio");
}

const Group group([] {
  using namespace support;
  const auto to_size = [](double size) { return std::max<Index>(shrink_size(std::lround(size)), 100); };
  declare_problem("smoother/50000/k8e3", true, [=] { return make_smoother(to_size(5e4), 1e3); });
  declare_problem("smoother/5000/k8e6", false, [=] { return make_smoother(to_size(5e3), 1e6); });
  declare_problem("smoother/500000/k8e11", false, [=] { return make_smoother(to_size(5e5), 1e11); });
  declare_problem("blur_1d/6001", false, [=] { return make_gaussian_blur(1, to_size(6001), 2, 12); });
  declare_problem("blur_1d/200000", false, [=] { return make_gaussian_blur(1, to_size(2e5), 2, 12); });
  declare_problem("blur_2d/10000/7x7", true, [] { return make_gaussian_blur(shrink_size(100), 100, 1.2, 3); });
  declare_problem("blur_2d/6400/13x13", false, [] { return make_gaussian_blur(shrink_size(80), 80, 1.5, 6); });
  declare_problem("trends/6610/years", false, [=] { return make_unit_trends(to_size(2200), 2, 2010); });
  declare_problem("trends/200010/seconds", false, [=] { return make_unit_trends(to_size(1e5), 1, 1.7e9); });

  declare_sweep("smoother_condition", 1e1, 1.1e11, 10, false,
                [=](double weight) { return make_smoother(to_size(2e4), weight); });
  declare_sweep("blur_1d", 1000, 3e4, 1.1, false, [=](double n) { return make_gaussian_blur(1, to_size(n), 2, 12); });
  declare_sweep("zipf", 4000, 1e5, 1.1, false, [=](double n) { return make_zipf_factors(to_size(n)); });
  declare_sweep("nnls_moving_sum", 800, 1e4, 1.1, true,
                [=](double n) { return make_gaussian_blur(1, to_size(n), 1e9, 15); });
});

}  // namespace ill_conditioned_sparse_bench
