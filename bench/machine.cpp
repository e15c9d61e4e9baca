// Measures the rates of `detail::MachineModel` on this machine, and compares them with the values that the planner
// assumes.
#include <cstdio>
#include <span>

#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/operators/machine_model.hpp>
#include <sketchls/sketchls.hpp>

#include "support/problem_set.hpp"

namespace machine_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using sketchls::as_operator;
using sketchls::Precision;
using sketchls::view;
using sketchls::detail::MachineModel;

const Target rate_ratio_target{.title = "The machine model: measured rate over assumed rate"};

/// Times `run`, and returns `amount` (flops, bytes or entries) per nanosecond.
double measure_rate(Measurement& measurement, double amount, const auto& run,
                    const std::function<void()>& prepare = {}) {
  measurement.time_call(run, prepare);
  return 1e-9 * amount / measurement.metrics["seconds"];
}

/// The rate from an earlier benchmark of "machine/dense". Throws if that has not run.
double get_measured_rate(const std::string& name) {
  const Measurement* measurement = find_measurement("machine/dense/" + name);
  if (measurement == nullptr) throw std::runtime_error("this benchmark requires the result of machine/dense/" + name);
  return measurement->metrics.at("measured");
}

void add_rate(auto& comparison, const std::string& name, double MachineModel::* member, auto measure) {
  comparison.add(name, [=](auto& problem, Measurement& measurement) {
    const double value = measurement.metrics["measured"] = measure(problem, measurement);
    measurement.metrics["assumed"] = sketchls::detail::get_machine_model().*member;
    measurement.metrics["ratio"] = value / measurement.metrics["assumed"];
  });
  comparison.add_metric(rate_ratio_target, name, "ratio");
}

void declare_dense() {
  const Index n = shrink_size(1000);
  const Index block_rows = 20 * n;  // row count for the compute-bound kernels
  const auto n_squared = static_cast<double>(n * n);
  const double gram_flops = n_squared * static_cast<double>(block_rows);
  Comparison comparison("machine/dense", [=] { return support::make_gaussian_matrix(100 * n, n, 1); });
  const auto measure_gram_rate = [=](const MatrixXd& A, Measurement& measurement, Precision precision) {
    return measure_rate(measurement, gram_flops,
                        [&] { return as_operator(A.topRows(block_rows))->gram({}, precision); });
  };
  add_rate(comparison, "bandwidth", &MachineModel::bandwidth, [](MatrixXd& A, Measurement& measurement) {
    const auto bytes = std::as_bytes(std::span(A.data(), A.size()));
    return 1e-9 * static_cast<double>(bytes.size()) / (measurement.metrics["seconds"] = measure_pass_seconds(bytes));
  });
  add_rate(comparison, "flops", &MachineModel::flops, [=](MatrixXd& A, Measurement& measurement) {
    const MatrixXd B = A.topRows(n);
    MatrixXd C = MatrixXd::Zero(block_rows, n);
    return measure_rate(measurement, 2 * gram_flops, [&] {
      sketchls::detail::add_product<double>(view(A).middle_rows(0, block_rows), view(B), 1, view(C));
    });
  });
  add_rate(comparison, "gram_efficiency", &MachineModel::gram_efficiency, [=](MatrixXd& A, Measurement& measurement) {
    return measure_gram_rate(A, measurement, Precision::Full) / get_measured_rate("flops");
  });
  add_rate(comparison, "rounded_gram_efficiency", &MachineModel::rounded_gram_efficiency,
           [=](MatrixXd& A, Measurement& measurement) {
             return measure_gram_rate(A, measurement, Precision::Float) / (2 * get_measured_rate("flops"));
           });
  add_rate(comparison, "int16_speedup", &MachineModel::int16_speedup, [=](MatrixXd& A, Measurement& measurement) {
    return measure_gram_rate(A, measurement, Precision::Short) /
           (2 * get_measured_rate("flops") * get_measured_rate("rounded_gram_efficiency"));
  });
  add_rate(comparison, "qr_efficiency", &MachineModel::qr_efficiency, [=](MatrixXd& A, Measurement& measurement) {
    return measure_rate(measurement, 2 * gram_flops,
                        [&] { return as_operator(A.topRows(block_rows))->triangular_factor(); }) /
           get_measured_rate("flops");
  });
  add_rate(comparison, "cholesky_efficiency", &MachineModel::cholesky_efficiency,
           [=](MatrixXd& A, Measurement& measurement) {
             MatrixXd G;
             const auto make_definite = [&] { (G = A.topRows(n)).diagonal().setConstant(static_cast<double>(n)); };
             return measure_rate(
                        measurement, n_squared * static_cast<double>(n) / 3,
                        [&] { return sketchls::detail::factor_cholesky(view(G)); }, make_definite) /
                    get_measured_rate("flops");
           });
  add_rate(comparison, "thin_product_efficiency", &MachineModel::thin_product_efficiency,
           [=](MatrixXd& A, Measurement& measurement) {
             constexpr Index k = 32;
             const MatrixXd X = support::make_gaussian_matrix(n, k, 2);
             const MatrixXd B = support::make_gaussian_matrix(A.rows(), k, 3);
             return measure_rate(measurement, 4.0 * k * static_cast<double>(A.size()),
                                 [&] { return gradient(*as_operator(A), X, B); }) /
                    get_measured_rate("flops");
           });
  add_rate(comparison, "substitution_bandwidth", &MachineModel::substitution_bandwidth,
           [=](MatrixXd& A, Measurement& measurement) {
             MatrixXd R = A.topRows(n);
             R.diagonal().setConstant(static_cast<double>(n));
             MatrixXd x;
             const auto solve_twice = [&] {
               for (const bool adjoint : {true, false})
                 sketchls::detail::solve_triangular<double>(view(R), view(x), adjoint);
             };
             return measure_rate(measurement, sizeof(double) * n_squared, solve_twice, [&] { x.setOnes(n, 1); });
           });
}

void declare_sparse() {
  const support::SparseSpec spec{.rows = shrink_size(200000), .cols = shrink_size(500), .nonzeros_per_row = 30};
  Comparison comparison("machine/sparse", [spec] { return support::make_sparse_problem<SparseRows>(spec); });
  add_rate(comparison, "sparse_entry", &MachineModel::sparse_entry, [](auto& p, Measurement& measurement) {
    const auto A = as_operator(p.A);
    const Eigen::VectorXd x = support::make_gaussian_vector(p.A.cols(), 2);
    return 1 / measure_rate(measurement, static_cast<double>(p.A.nonZeros()), [&] { return gradient(*A, x, p.b); });
  });
  add_rate(comparison, "sparse_pair", &MachineModel::sparse_pair, [](auto& p, Measurement& measurement) {
    const auto A = as_operator(p.A);
    return 1 / measure_rate(measurement, A->shape().pairs, [&] { return A->gram(); });
  });
  add_rate(comparison, "sparse_sketch_entry", &MachineModel::sparse_sketch_entry,
           [](auto& p, Measurement& measurement) {
             const auto A = as_operator(p.A);
             const sketchls::SJLT<double> S(4 * p.A.cols(), 1, 4);
             return 1 / measure_rate(measurement, 4.0 * static_cast<double>(p.A.nonZeros()), [&] { return S * *A; });
           });
}

const Group group([] {
  declare_dense();
  declare_sparse();
});

}  // namespace machine_bench
