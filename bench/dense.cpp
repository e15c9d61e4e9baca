// The eight standard dense problems.
#include "support/sketchls_solver.hpp"
#include "support/standard_problems.hpp"

namespace dense_bench {

using namespace bench;

const Target lapack_qr_target{
    .title = "Standard dense problems: speedup over the fastest LAPACK QR", .min_value = 2, .min_mean = 5.4};
const Target normal_equations_target{
    .title = "Standard dense problems at condition 1e2: speedup over the BLAS normal equations",
    .min_value = 1,
    .min_mean = 2};
const Target eigen_qr_target{.title = "Standard dense problems: speedup over Eigen's HouseholderQR"};
const Target memory_target{.title = "Standard dense problems: extra memory as a fraction of A", .max_value = 0.5};

/// Eigen's QR takes several seconds on the problems with more columns.
constexpr Eigen::Index max_eigen_qr_columns = 200;

void add_eigen_qr(auto& comparison) {
  comparison.add_baseline("eigen_qr", [](auto& p, Measurement& measurement) {
    Eigen::MatrixXd copy;
    p.verify_solution(measurement,
                      measurement.time_call([&] { return baselines::solve_eigen_qr(copy, p.b); }, [&] { copy = p.A; }));
  });
}

const Group group([] {
  for (const auto& [rows, cols] : standard_shapes) {
    for (const double condition : standard_conditions) {
      auto comparison = make_dense_comparison("dense", {.rows = rows, .cols = cols, .condition = condition});
      const bool is_well_conditioned = condition == standard_conditions.front();
      const auto subjects = add_lstsq_in_both_orders(comparison);
      const auto lapack_names = add_lapack_qr(comparison);
      comparison.add_baseline("normal_equations", make_solver_benchmark(baselines::solve_normal_equations));
      if (is_well_conditioned && cols <= max_eigen_qr_columns) add_eigen_qr(comparison);
      for (const std::string& name : subjects) {
        comparison.add_speedup(lapack_qr_target, name, lapack_names);
        if (is_well_conditioned) comparison.add_speedup(normal_equations_target, name, {"normal_equations"});
        comparison.add_speedup(eigen_qr_target, name, {"eigen_qr"});
        comparison.add_metric(memory_target, name, "extra/A");
      }
    }
  }
});

}  // namespace dense_bench
