#include <functional>

#include "lstsq/checks.hpp"
#include "support/threads.hpp"

namespace lstsq_determinism {

using namespace lstsq_checks;

template <std::copy_constructible Solve>
void check_bitwise_reproducible(const Solve& solve) {
  const auto solve_with_threads = [&](int thread_count) {
    const ScopedThreadCount threads(thread_count);
    return solve();
  };
  const auto serial = solve_with_threads(1);
  for (const int thread_count : {2, 7}) {
    CAPTURE(thread_count);
    const auto parallel = solve_with_threads(thread_count);
    CHECK((parallel.x == serial.x));
    CHECK((parallel.residual_norm == serial.residual_norm));
    CHECK(describe(parallel) == describe(serial));
  }
}

template <MatrixLike Mat>
void check_every_method_reproducible(const Problem<Mat>& p) {
  for (const Method method : factor_methods) {
    INFO(p.A.rows() << " by " << p.A.cols() << ", forced " << to_string(method));
    check_bitwise_reproducible([&] { return lstsq(p.A, p.b, {.method = method}); });
  }
}

TEST_CASE("lstsq gives the same bits on 1, 2 and 7 threads", "[lstsq][threads]") {
  check_every_method_reproducible(make_dense_problem({.rows = 50001, .cols = 23, .condition = 1e2}));
  check_every_method_reproducible(make_dense_problem<RowMajor<double>>({.rows = 20001, .cols = 45, .condition = 1e10}));
  check_every_method_reproducible(make_dense_problem({.rows = 2500, .cols = 300, .condition = 1e2}));
  check_every_method_reproducible(make_dense_problem({.rows = 2000, .cols = 200, .rank = 120}));
  check_every_method_reproducible(make_dense_problem({.rows = 30, .cols = 20000, .condition = 1e6}));
  check_every_method_reproducible(make_dense_problem<MatrixXf>({.rows = 50001, .cols = 23, .condition = 1e2}));
  check_every_method_reproducible(make_dense_problem<MatrixXcd>({.rows = 10001, .cols = 23, .condition = 1e6}));
}

TEST_CASE("sparse lstsq gives the same bits on 1, 2 and 7 threads", "[lstsq][threads]") {
  const auto p = make_sparse_problem({.rows = 40000, .cols = 100, .condition = 10, .dense_row_count = 3});
  check_every_method_reproducible(p);
  check_bitwise_reproducible([&] { return lstsq(p.A, p.b, {.method = Method::SparseCholesky}); });
  check_bitwise_reproducible([&] { return lstsq(p.A, p.b, {.method = Method::ColumnScaling}); });
  check_every_method_reproducible(
      make_sparse_problem<SparseRowMajor<double>>({.rows = 40000, .cols = 100, .condition = 1e9}));
}

TEST_CASE("regressions and sketched solves give the same bits on 1, 2 and 7 threads", "[lstsq][threads]") {
  const auto p = make_dense_problem({.rows = 30001, .cols = 31, .condition = 1e6});
  const VectorXd weights = make_random_weights(30001, 1);
  const MatrixXd B = make_gaussian_matrix(30001, 9, 2);
  check_bitwise_reproducible([&] { return lstsq(p.A, p.b, {.ridge = 1e-6, .intercept = true, .weights = weights}); });
  check_bitwise_reproducible([&] { return lstsq(p.A, B); });
  check_bitwise_reproducible([&] { return sketch_and_solve(p.A, p.b, GaussianSketch<double>(130, 1)); });
  check_bitwise_reproducible([&] { return sketch_and_solve(p.A, p.b, CountSketch<double>(130, 1)); });
  check_bitwise_reproducible([&] { return preconditioned_ls(p.A, p.b, SJLT<double>(250, 1)); });
}

TEST_CASE("the sketch depends only on the seed", "[lstsq][threads]") {
  const auto p = make_dense_problem({.rows = 5000, .cols = 20, .condition = 1e6});
  const auto solve = [&](Seed seed) { return lstsq(p.A, p.b, {.method = Method::SketchQR, .seed = seed}).x; };
  const VectorXd first = solve(1);
  CHECK((solve(2) != first));
  CHECK((solve(1) == first));
}

}  // namespace lstsq_determinism
