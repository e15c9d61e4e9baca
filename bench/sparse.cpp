// Tall random sparse problems.
#include "support/sketchls_solver.hpp"

namespace sparse_bench {

using namespace bench;

const Target spqr_target{.title = "Tall sparse: speedup over SuiteSparseQR", .min_value = 30};
const Target normal_equations_target{.title = "Tall sparse at condition 1e2: speedup over Eigen's normal equations",
                                     .min_value = 5};
const Target lscg_target{
    .title = "Tall sparse at condition 1e2: speedup over Eigen's conjugate gradients, limited to 300 iterations",
    .min_value = 2};

void declare_problem(const support::SparseSpec& spec) {
  auto comparison = make_sparse_comparison("sparse", spec);
  const auto subjects = add_lstsq_in_both_orders(comparison);
  add_spqr(comparison);
  if (spec.condition <= 1e2) {
    comparison.add_baseline("eigen_normal_equations", [](auto& p, Measurement& measurement) {
      const Eigen::SparseMatrix<double> A = p.A;
      p.verify_solution(measurement,
                        measurement.time_call([&] { return baselines::solve_eigen_normal_equations(A, p.b); }));
    });
    comparison.add_baseline("eigen_lscg", make_solver_benchmark([](const auto& A, const auto& b) {
                              return baselines::solve_eigen_lscg(A, b, 300);
                            }));
  }
  for (const std::string& name : subjects) {
    comparison.add_speedup(spqr_target, name, {"spqr"});
    comparison.add_speedup(normal_equations_target, name, {"eigen_normal_equations"});
    comparison.add_speedup(lscg_target, name, {"eigen_lscg"});
  }
}

const Group group([] {
  for (const double condition : {1e2, 1e10}) {
    declare_problem({.rows = 500000, .cols = 500, .nonzeros_per_row = 10, .condition = condition});
    declare_problem({.rows = 200000, .cols = 2000, .nonzeros_per_row = 40, .condition = condition});
  }
  declare_problem({.rows = 100000, .cols = 2000, .nonzeros_per_row = 2, .condition = 1e2});
  declare_problem({.rows = 100000, .cols = 200, .nonzeros_per_row = 20, .condition = 1e6});
  declare_problem({.rows = 100000, .cols = 501, .nonzeros_per_row = 6, .condition = 1e2, .dense_row_count = 20});
  declare_problem({.rows = 100000, .cols = 501, .nonzeros_per_row = 6, .condition = 1e10, .dense_row_count = 20});
});

}  // namespace sparse_bench
