// The entry points other than a plain `lstsq` call, and streaming.
#include <algorithm>

#include <Eigen/IterativeLinearSolvers>

#include <sketchls/sketchls.hpp>

#include "support/sketchls_solver.hpp"

namespace interfaces_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

const Target exact_target{.title = "Other entry points: speedup over the fastest LAPACK QR"};
const Target approximate_target{.title = "Approximate solutions: speedup over the fastest LAPACK QR"};
const Target streaming_target{
    .title = "Streaming in blocks of 4096 rows: speedup over the fastest LAPACK QR of the full matrix", .min_value = 2};
const Target memory_target{.title = "Streaming ten times the rows: peak memory as a multiple", .max_value = 1.1};

/// Wraps A in two callables that use Eigen's serial matrix-vector products.
auto make_matrix_free(const MatrixXd& A) {
  return sketchls::matrix_free<double>(
      A.rows(), A.cols(), [&A](const VectorXd& x) -> VectorXd { return A * x; },
      [&A](const VectorXd& y) -> VectorXd { return A.transpose() * y; });
}

/// Wraps A in two callables that use Eigen's matrix-matrix products.
auto make_block_matrix_free(const MatrixXd& A) {
  return sketchls::matrix_free_blocks<double>(
      A.rows(), A.cols(), [&A](const MatrixXd& X) -> MatrixXd { return A * X; },
      [&A](const MatrixXd& Y) -> MatrixXd { return A.transpose() * Y; });
}

/// Streams all rows `repeat_count` times, which does not change the solution.
sketchls::Result<double> solve_streaming(sketchls::StreamingLeastSquares<double> stream, const MatrixXd& A,
                                         const VectorXd& b, int repeat_count) {
  constexpr Index block_rows = 4096;
  for (int repetition = 0; repetition < repeat_count; ++repetition) {
    for (Index i = 0; i < A.rows(); i += block_rows) {
      const Index count = std::min(block_rows, A.rows() - i);
      stream.add_rows(A.middleRows(i, count), b.segment(i, count));
    }
  }
  return stream.solve();
}

void declare_entry_points(const support::DenseSpec& spec) {
  auto comparison = make_dense_comparison("entry_point", spec);
  const auto lapack_names = add_lapack_qr(comparison);
  const auto add_exact = [&](const std::string& name, auto solve) {
    comparison.add(name, make_solver_benchmark(solve));
    comparison.add_speedup(exact_target, name, lapack_names);
  };
  const auto make_sketch = [](const MatrixXd& A) { return sketchls::SJLT<double>(8 * A.cols(), 1); };
  add_exact("preconditioned_ls",
            [=](const auto& A, const auto& b) { return preconditioned_ls(A, b, make_sketch(A)).x; });
  add_exact("standard_errors",
            [](const auto& A, const auto& b) { return sketchls::lstsq(A, b, {.standard_errors = true}).x; });
  add_exact("matrix_free", [](const auto& A, const auto& b) { return sketchls::lstsq(make_matrix_free(A), b).x; });
  add_exact("matrix_free_blocks",
            [](const auto& A, const auto& b) { return sketchls::lstsq(make_block_matrix_free(A), b).x; });
  add_exact("solver_class",
            [](const auto& A, const auto& b) { return sketchls::LeastSquaresSolver<MatrixXd>(A).solve(b); });
  comparison.add("solver_class_reused", [](auto& p, Measurement& measurement) {
    const sketchls::LeastSquaresSolver<MatrixXd> solver(p.A);
    p.verify_solution(measurement, measurement.time_call([&] { return solver.solve(p.b); }));
  });
  comparison.add_speedup(exact_target, "solver_class_reused", lapack_names);

  // None of these guarantees a backward error at rounding level. A sketch of 8n rows gives about 1.07 times the
  // optimal residual norm.
  const auto add_approximate = [&](const std::string& name, auto solve) {
    comparison.add(name, [solve](auto& p, Measurement& measurement) {
      const VectorXd x = measurement.time_call([&] { return solve(p.A, p.b); });
      measurement.metrics["error"] = p.verifier(p.b, x);
      const double ratio = measurement.metrics["residual/optimal"] = (p.b - p.A * x).norm() / (p.b - p.A * p.x).norm();
      measurement.is_accurate = ratio <= 1.25;
    });
    comparison.add_speedup(approximate_target, name, lapack_names);
  };
  add_approximate("sketch_and_solve",
                  [=](const auto& A, const auto& b) { return sketch_and_solve(A, b, make_sketch(A)).x; });
  add_approximate("sketched_stream", [=](const MatrixXd& A, const VectorXd& b) {
    return solve_streaming(sketchls::StreamingLeastSquares<double>(A.cols(), make_sketch(A)), A, b, 1).x;
  });
  add_approximate("preconditioned_lscg", [](const MatrixXd& A, const VectorXd& b) -> VectorXd {
    Eigen::LeastSquaresConjugateGradient<MatrixXd, sketchls::SketchPreconditioner<double>> solver(A);
    return solver.setTolerance(1e-12).setMaxIterations(100).solve(b);
  });
}

void add_stream(auto& comparison, const std::string& name, int repeat_count) {
  comparison.add(name, [repeat_count](auto& p, Measurement& measurement) {
    time_fit(measurement, p, [&] {
      return solve_streaming(sketchls::StreamingLeastSquares<double>(p.A.cols()), p.A, p.b, repeat_count);
    });
  });
}

const Group group([] {
  declare_entry_points({.rows = 100000, .cols = 100, .condition = 1e6});

  auto comparison = make_dense_comparison("stream", {.rows = 500000, .cols = 200, .condition = 1e10});
  add_stream(comparison, "one_pass", 1);
  add_stream(comparison, "ten_passes", 10);
  comparison.add_speedup(streaming_target, "one_pass", add_lapack_qr(comparison));
  comparison.add_cost_ratio(memory_target, "ten_passes", {"one_pass"}, "extra_MB");
});

}  // namespace interfaces_bench
