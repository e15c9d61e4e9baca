// Non-negative least squares. The "error" metric is the maximum violation of the optimality conditions, recomputed
// here.
#include "support/bounded.hpp"

#include <limits>
#include <string>

#include <sketchls/bounded_lstsq.hpp>

#include "baselines/lapack.hpp"
#include "baselines/scikit_learn.hpp"
#include "support/sketchls_solver.hpp"
#include "support/sparse_problems.hpp"

namespace bounded_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

const Target tall_target{.title = "Tall nnls: speedup over the unconstrained BLAS normal equations", .min_value = 1.3};
const Target scipy_target{.title = "Other dense nnls: speedup over SciPy's nnls", .min_value = 2};
const Target small_unmixing_target{.title = "Unmixing 4 materials: speedup over SciPy's nnls", .min_value = 5};
const Target sparse_target{.title = "Sparse nnls: speedup over SciPy's lsq_linear", .min_value = 3};
const Target memory_target{.title = "Sparse nnls and lstsq: extra memory in MB"};

template <support::AnyMatrix Mat>
void verify_solution(Measurement& measurement, const Mat& A, const VectorXd& b, const VectorXd& x) {
  measurement.record_error(support::compute_bound_kkt_violation(A, b, x, 0, std::numeric_limits<double>::infinity()),
                           1e-14);
  measurement.metrics["nonzeros"] = static_cast<double>((x.array() != 0).count());
}

void add_nnls_and_scipy(auto& comparison, const std::string& scipy_solver) {
  comparison.add("nnls", [](auto& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::nnls(p.A, p.b); });
    verify_solution(measurement, p.A, p.b, fit.x);
    record_summary(measurement, fit);
  });
  comparison.add_baseline("scipy_" + scipy_solver, [scipy_solver](auto& p, Measurement& measurement) {
    verify_solution(measurement, p.A, p.b, baselines::ScikitLearn(p.A, p.b).run_solver(measurement, scipy_solver, {}));
  });
}

void declare_tall(Index rows, Index cols) {
  const support::DenseSpec spec{.rows = shrink_size(rows), .cols = shrink_size(cols), .condition = 30};
  Comparison comparison("bounded/" + format_shape(rows, cols), [spec] { return support::make_dense_problem(spec); });
  add_nnls_and_scipy(comparison, "nnls");
  comparison.add_baseline("normal_equations", [](auto& p, Measurement& measurement) {
    measurement.time_call([&] { return baselines::solve_normal_equations(p.A, p.b); });
  });
  comparison.add_speedup(tall_target, "nnls", {"normal_equations"});
  comparison.add_speedup(scipy_target, "nnls", {"scipy_nnls"});
}

/// SciPy solves one pixel at a time, so it is timed on the first `sample_size` pixels and the time is extrapolated.
void declare_unmixing(Index material_count, Index sample_size) {
  const Index pixel_count = shrink_size(10000);
  Comparison comparison("bounded/unmixing_" + format_shape(198, material_count),
                        [=] { return support::make_spectral_scene(198, material_count, pixel_count); });
  comparison.add("nnls", [](auto& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::nnls(p.A, p.B); });
    for (Index c = 0; c < p.B.cols(); c += 97) verify_solution(measurement, p.A, p.B.col(c), fit.x.col(c));
    record_summary(measurement, fit);
  });
  comparison.add_baseline(
      "scipy_nnls", [count = std::min(sample_size, pixel_count)](auto& p, Measurement& measurement) {
        const VectorXd X = baselines::ScikitLearn(p.A, p.B.leftCols(count)).run_solver(measurement, "nnls", {});
        measurement.metrics["seconds"] *= static_cast<double>(p.B.cols()) / static_cast<double>(count);
        verify_solution(measurement, p.A, p.B.col(0), X.head(p.A.cols()));
      });
  comparison.add_speedup(material_count == 4 ? small_unmixing_target : scipy_target, "nnls", {"scipy_nnls"});
}

void declare_sparse(const std::string& name, auto make_problem) {
  Comparison comparison("bounded/" + name, make_problem);
  add_nnls_and_scipy(comparison, "lsq_linear");
  comparison.add("lstsq", [](auto& p, Measurement& measurement) {
    record_summary(measurement, measurement.time_call([&] { return sketchls::lstsq(p.A, p.b); }));
  });
  comparison.add_speedup(sparse_target, "nnls", {"scipy_lsq_linear"});
  for (const std::string subject : {"nnls", "lstsq"}) comparison.add_metric(memory_target, subject, "extra_MB");
}

const Group group([] {
  declare_tall(200000, 200);
  declare_tall(20000, 1000);
  declare_unmixing(4, 10000);
  declare_unmixing(529, 300);
  const support::SparseSpec spec{.rows = shrink_size(300000), .cols = shrink_size(100000), .nonzeros_per_row = 6};
  declare_sparse("sparse_300000x100000", [spec] { return support::make_sparse_problem(spec); });
  declare_sparse("deblurring_100000", [n = spec.cols] { return support::make_deblurring_problem(n, 1.5); });
});

}  // namespace bounded_bench
