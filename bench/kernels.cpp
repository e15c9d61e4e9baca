// The kernels that dominate the time of a solve.
#include <span>

#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/sketchls.hpp>

#include "support/problem_set.hpp"
#include "support/standard_problems.hpp"
#include "support/threads.hpp"

namespace kernels_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Operator = sketchls::Operator<double>;

const Target fused_target{.title = "The fused product A'(b - Ax), in passes", .max_value = 1.2};
const Target count_sketch_target{.title = "CountSketch with d = 8n, in passes", .max_value = 1.5};
const Target narrow_sjlt_target{.title = "SJLT with 8 nonzeros and d = 8n, in passes, up to n = 1000", .max_value = 4};
const Target wide_sjlt_target{.title = "SJLT with 8 nonzeros and d = 8n, in passes, beyond n = 1000", .max_value = 7};
const Target gaussian_target{.title = "Gaussian sketch: its rate as a fraction of the faster plain matrix product's",
                             .min_value = 0.8};
const Target scaling_target{.title = "Compute-bound phases: speedup on two threads", .min_value = 1.8};

/// The same matrix in both storage orders, each much larger than any cache.
struct Operands {
  Shape shape;
  MatrixXd column_major = support::make_dense_problem({.rows = shape.rows, .cols = shape.cols}).A;
  support::RowMajor<double> row_major = column_major;
  VectorXd x = support::make_gaussian_vector(shape.cols, 1);
  VectorXd b = support::make_gaussian_vector(shape.rows, 2);
};

void declare_passes(Shape full_shape) {
  const Shape shape{shrink_size(full_shape.rows), shrink_size(full_shape.cols)};
  Comparison comparison("kernel/" + format_shape(full_shape.rows, full_shape.cols),
                        [shape] { return Operands{shape}; });
  comparison.add("pass", [](Operands& p, Measurement& measurement) {
    const auto bytes = std::as_bytes(std::span(p.column_major.data(), p.column_major.size()));
    measurement.metrics["seconds"] = measure_pass_seconds(bytes);
    measurement.metrics["GB/s"] = static_cast<double>(bytes.size()) / measurement.metrics["seconds"] / 1e9;
  });
  const auto add_kernel = [&](const std::string& kernel, const Target& target, auto run) {
    for (const bool is_row_major : {false, true}) {
      const std::string name = kernel + (is_row_major ? "_row_major" : "_column_major");
      comparison.add(name, [=](Operands& p, Measurement& measurement) {
        const auto A = is_row_major ? sketchls::as_operator(p.row_major) : sketchls::as_operator(p.column_major);
        measurement.time_call([&] { return run(*A, p); });
      });
      comparison.add_cost_ratio(target, name, {"pass"});
    }
  };
  const Index d = 8 * shape.cols;
  add_kernel("fused", fused_target, [](const Operator& A, const Operands& p) { return gradient(A, p.x, p.b); });
  add_kernel("count_sketch", count_sketch_target,
             [d](const Operator& A, const Operands&) { return sketchls::CountSketch<double>(d) * A; });
  add_kernel("sjlt", d <= 8000 ? narrow_sjlt_target : wide_sjlt_target,
             [d](const Operator& A, const Operands&) { return sketchls::SJLT<double>(d) * A; });
}

auto make_random_comparison(const std::string& group, Shape full_shape) {
  const Shape shape{shrink_size(full_shape.rows), shrink_size(full_shape.cols)};
  return Comparison(group + "/" + format_shape(full_shape.rows, full_shape.cols),
                    [shape] { return support::make_gaussian_matrix(shape.rows, shape.cols, 1); });
}

void declare_gaussian(Shape shape) {
  auto comparison = make_random_comparison("kernel/gaussian", shape);
  comparison.add("sketch", [](MatrixXd& A, Measurement& measurement) {
    measurement.time_call([&] { return sketchls::GaussianSketch<double>(2 * A.cols()) * A; });
  });
  for (const auto& baseline : {std::pair{"dgemm", &baselines::multiply_matrices},
                               std::pair{"eigen_product", &baselines::multiply_with_eigen}}) {
    comparison.add_baseline(baseline.first, [baseline](MatrixXd& A, Measurement& measurement) {
      const MatrixXd S = support::make_gaussian_matrix(2 * A.cols(), A.rows(), 2);
      MatrixXd SA;
      measurement.time_call([&] { baseline.second(S, A, SA); });
    });
  }
  comparison.add_speedup(gaussian_target, "sketch", {"dgemm", "eigen_product"});
}

/// Adds benchmarks on one and two threads. `measure(A, measurement)` times a phase of `flop_factor`·mn² flops.
void add_phase(auto& comparison, const std::string& name, double flop_factor, auto measure) {
  for (const int thread_count : {1, 2}) {
    comparison.add(name + "_on_" + std::to_string(thread_count), [=](MatrixXd& A, Measurement& measurement) {
      const support::ScopedThreadCount threads(thread_count);
      measure(A, measurement);
      measurement.metrics["GFLOP/s"] =
          flop_factor * static_cast<double>(A.size() * A.cols()) / measurement.metrics["seconds"] / 1e9;
    });
  }
  comparison.add_speedup(scaling_target, name + "_on_2", {name + "_on_1"});
}

void declare_phases(Shape shape) {
  using sketchls::as_operator;
  auto comparison = make_random_comparison("threads", shape);
  const auto add_kernel = [&](const std::string& name, double flop_factor, auto run) {
    add_phase(comparison, name, flop_factor, [run](MatrixXd& A, Measurement& measurement) {
      measurement.time_call([&] { return run(*as_operator(A)); });
    });
  };
  add_kernel("gram", 1, [](const Operator& A) { return A.gram(); });
  add_kernel("float_gram", 1, [](const Operator& A) { return A.gram({}, sketchls::Precision::Float); });
  add_kernel("tall_qr", 2, [](const Operator& A) { return A.triangular_factor(); });
  add_kernel("gaussian", 2, [](const Operator& A) { return sketchls::GaussianSketch<double>(A.cols()) * A; });
}

void declare_cholesky(Index n) {
  auto comparison = make_random_comparison("threads", {n, n});
  add_phase(comparison, "cholesky", 1.0 / 3, [](MatrixXd& A, Measurement& measurement) {
    MatrixXd G;
    const auto make_definite = [&] { (G = A).diagonal().setConstant(static_cast<double>(A.rows())); };
    measurement.is_accurate = measurement.time_call(
        [&] { return sketchls::detail::factor_cholesky<double>(sketchls::view(G)); }, make_definite);
  });
}

const Group group([] {
  for (const Shape shape :
       {Shape{5000000, 11}, {1000000, 50}, {500000, 200}, {100000, 1000}, {50000, 2000}, {25001, 3999}}) {
    declare_passes(shape);
  }
  for (const Shape shape : {Shape{100000, 200}, {10000, 1000}}) declare_gaussian(shape);
  for (const Shape shape : {Shape{400000, 50}, {100000, 200}, {16000, 1000}, {8000, 2000}}) declare_phases(shape);
  declare_cholesky(2000);
});

}  // namespace kernels_bench
