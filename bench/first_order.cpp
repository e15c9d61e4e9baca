// Gradient descent, stochastic gradient descent and row sampling.
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <sketchls/sketchls.hpp>

#include "baselines/scikit_learn.hpp"
#include "support/sketchls_solver.hpp"

namespace first_order_bench {

using namespace bench;
using Eigen::MatrixXd;
using Eigen::VectorXd;

const Target step_passes_target{.title = "A gradient step with its exact line search, in passes", .max_value = 1.5};
const Target step_products_target{.title = "A gradient step with its exact line search, in fused products",
                                  .max_value = 1.2};
const Target sklearn_target{.title = "SGD epochs on row-major A: speedup over scikit-learn's SGDRegressor",
                            .min_value = 2};
const Target column_major_target{.title = "SGD epochs: time on column-major A over time on row-major A",
                                 .max_value = 3};
const Target gels_target{.title = "Default row sampling: speedup over dgels", .min_value = 10};
const Target residual_target{.title = "Default row sampling: residual norm over the optimal one", .max_value = 1.05};

constexpr int epoch_count = 5;

std::size_t count_bytes(const MatrixXd& A) { return sizeof(double) * A.size(); }
std::size_t count_bytes(const SparseRows& A) {
  return (sizeof(double) + sizeof(int)) * A.nonZeros() + sizeof(int) * A.rows();
}

/// Records the residual norm over the optimal one, which `residual_target` bounds, and checks it against 1 + `limit`.
void verify_solution(const auto& p, Measurement& measurement, const VectorXd& x, double limit) {
  const double ratio = (p.b - p.A * x).norm() / (p.b - p.A * p.x).norm();
  measurement.metrics["residual"] = ratio;
  measurement.record_error(ratio - 1, limit);
}

/// Records the marginal time per iteration, from runs of 1 and 21 iterations.
template <support::AnyMatrix Mat>
void time_step(Measurement& measurement, const Mat& A, const VectorXd& b) {
  constexpr int extra_iterations = 20;
  const auto time_iterations = [&](int iterations) {
    const auto fit = measurement.time_call([&] {
      return sketchls::gradient_descent(A, b, {.momentum = 0, .tolerance = 0, .max_iterations = iterations});
    });
    measurement.is_accurate = measurement.is_accurate && fit.iterations == iterations;
    return measurement.metrics["seconds"];
  };
  const double first_iteration_seconds = time_iterations(1);
  measurement.metrics["seconds"] = (time_iterations(1 + extra_iterations) - first_iteration_seconds) / extra_iterations;
}

/// Adds the benchmarks for one storage order, with `suffix` appended to their names.
template <support::AnyMatrix Mat, AnyComparison C>
void add_gradient_methods(C& comparison, const std::string& suffix) {
  const auto add_benchmark = [&](const std::string& name, auto run) {
    comparison.add(name + suffix, [run](auto& p, Measurement& measurement) {
      const Mat& A = p.A;  // a temporary copy if the storage order differs
      run(A, p, measurement);
    });
  };
  add_benchmark("fused", [](const Mat& A, const auto& p, Measurement& measurement) {
    const auto op = sketchls::as_operator(A);
    measurement.time_call([&] { return gradient(*op, p.x, p.b); });
  });
  add_benchmark("step", [](const Mat& A, const auto& p, Measurement& measurement) { time_step(measurement, A, p.b); });
  add_benchmark("sgd", [](const Mat& A, const auto& p, Measurement& measurement) {  // includes setup, like the baseline
    const auto fit =
        measurement.time_call([&] { return sketchls::sgd(A, p.b, {.tolerance = 0, .max_iterations = epoch_count}); });
    verify_solution(p, measurement, fit.x, 0.05);
    measurement.is_accurate = measurement.is_accurate && fit.iterations == epoch_count;
  });
  comparison.add_cost_ratio(step_passes_target, "step" + suffix, {"pass"});
  comparison.add_cost_ratio(step_products_target, "step" + suffix, {"fused" + suffix});
}

template <support::AnyMatrix ColumnMajorMatrix, support::AnyMatrix RowMajorMatrix, AnyComparison C>
void declare_gradient_methods(C comparison) {
  comparison.add("pass", [](auto& p, Measurement& measurement) {
    measurement.metrics["seconds"] = measure_pass_seconds(std::vector(count_bytes(p.A), std::byte{1}));
  });
  add_gradient_methods<ColumnMajorMatrix>(comparison, "_column_major");
  add_gradient_methods<RowMajorMatrix>(comparison, "_row_major");
  comparison.add_baseline("sklearn", [](auto& p, Measurement& measurement) {
    const ColumnMajorMatrix& A = p.A;
    verify_solution(p, measurement, baselines::ScikitLearn(A, p.b).run_solver(measurement, "sgd", {epoch_count}), 1);
  });
  comparison.add_speedup(sklearn_target, "sgd_row_major", {"sklearn"});
  comparison.add_cost_ratio(column_major_target, "sgd_column_major", {"sgd_row_major"});
}

template <support::AnyMatrix ColumnMajorMatrix, support::AnyMatrix RowMajorMatrix, AnyComparison C>
void declare_sampling(C comparison) {
  const auto add_benchmark = [&]<support::AnyMatrix Mat>(const std::string& name, std::type_identity<Mat>) {
    comparison.add(name, [](auto& p, Measurement& measurement) {
      const Mat& A = p.A;
      verify_solution(p, measurement, measurement.time_call([&] { return sketchls::row_sampling_ls(A, p.b); }).x, 0.05);
    });
    comparison.add_speedup(gels_target, name, {"dgels"});
    comparison.add_metric(residual_target, name, "residual");
  };
  add_benchmark("column_major", std::type_identity<ColumnMajorMatrix>{});
  add_benchmark("row_major", std::type_identity<RowMajorMatrix>{});
  add_lstsq(comparison);
  comparison.add_baseline("dgels", [](auto& p, Measurement& measurement) {
    verify_solution(p, measurement, time_lapack<double>(measurement, &baselines::Lapack<double>::gels, p.A, p.b), 1e-9);
  });
}

const Group group([] {
  using DenseRows = support::RowMajor<double>;
  using SparseColumns = Eigen::SparseMatrix<double>;
  const support::SparseSpec sparse{.rows = 500000, .cols = 500, .nonzeros_per_row = 10, .condition = 1e2};
  declare_gradient_methods<MatrixXd, DenseRows>(
      make_dense_comparison("gradient", {.rows = 500000, .cols = 200, .condition = 1e2}));
  declare_gradient_methods<SparseColumns, SparseRows>(make_sparse_comparison("gradient", sparse));
  for (const bool coherent : {false, true}) {
    declare_sampling<MatrixXd, DenseRows>(
        make_dense_comparison("sampling", {.rows = 500000, .cols = 200, .condition = 1e2, .coherent = coherent}));
  }
  declare_sampling<SparseColumns, SparseRows>(make_sparse_comparison("sampling", sparse));
});

}  // namespace first_order_bench
