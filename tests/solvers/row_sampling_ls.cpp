#include <cmath>

#include <Eigen/QR>

#include "lstsq/checks.hpp"

namespace row_sampling_ls_tests {

using namespace lstsq_checks;

template <MatrixLike Mat>
double compute_residual_ratio(const Problem<Mat>& p, const RowSamplingOptions& options) {
  const auto fit = row_sampling_ls(p.A, p.b, options);
  CHECK(fit.status == Status::Approximate);
  CHECK(fit.method == Method::RowSampling);
  return (p.b - p.A * fit.x).norm() / (p.b - p.A * p.x).norm();
}

TEST_CASE("the uniform rule keeps each row with probability 10·n·ln n/m", "[solvers][row_sampling]") {
  // A solution from k rows adds n/k to the squared residual on average, so the excess measures k.
  const auto p = make_dense_problem({.rows = 20000, .cols = 10, .condition = 10, .residual = 1});
  double excess = 0;
  for (Seed seed = 0; seed < 100; ++seed)
    excess += std::pow(compute_residual_ratio(p, {.sampling = Sampling::Uniform, .seed = seed}), 2) - 1;
  CHECK(excess / 100 == Catch::Approx(10 / (100 * std::log(10) - 11)).epsilon(0.25));

  // A probability over 1 keeps every row, and n = 1 keeps some.
  const auto small = make_dense_problem({.rows = 200, .cols = 10});
  check_close(row_sampling_ls(small.A, small.b, {.sampling = Sampling::Uniform}).x, small.x, 1e-13);
  const auto single_column = make_dense_problem({.rows = 5000, .cols = 1});
  const double ratio = compute_residual_ratio(single_column, {.sampling = Sampling::Uniform});
  CHECK((ratio > 1 + 1e-9 && ratio < 2));
}

TEST_CASE("default row sampling is within 5% of the minimum residual", "[solvers][row_sampling]") {
  RandomStream random(1);
  for (Seed seed = 0; seed < 60; ++seed) {
    const DenseSpec spec{.rows = 4000 + random.below(4000),
                         .cols = 1 + random.below(30),
                         .condition = std::pow(10, random.below(10)),
                         .residual = std::pow(10, random.below(5) - 3),
                         .coherent = seed % 2 == 0,
                         .scale_ratio = std::pow(10, random.below(20)),
                         .seed = seed};
    INFO(describe(spec));
    CHECK(compute_residual_ratio(make_dense_problem(spec), {.seed = seed}) < 1.05);
  }
  for (const double condition : {1.0, 1e8})
    CHECK(compute_residual_ratio(make_sparse_problem({.rows = 10000, .cols = 80, .condition = condition}), {}) < 1.05);
}

TEST_CASE("row sampling takes a centred sparse matrix and a very wide one", "[solvers][row_sampling]") {
  const auto p = make_sparse_problem({.rows = 6000, .cols = 70});
  const LessRankOne<double> A(as_operator(p.A), make_gaussian_vector(6000, 1), make_gaussian_vector(70, 2));
  const MatrixXd dense = MatrixXd(p.A) - A.u() * A.v().transpose();
  check_close(row_sampling_ls(A, p.b).x, row_sampling_ls(dense, p.b).x, 1e-9);

  const auto wide = make_dense_problem({.rows = 4, .cols = 100000});
  check_close(row_sampling_ls(wide.A, wide.b).x, wide.x, 1e-12);
  check_converged_solution(preconditioned_ls(wide.A, wide.b, {.direct = true}), wide.x, 1e-12);
}

TEST_CASE("default row sampling is robust to an outlier in b", "[solvers][row_sampling]") {
  auto p = make_dense_problem({.rows = 5000, .cols = 30});
  p.b[77] += 1e6;
  p.x = p.A.householderQr().solve(p.b);
  for (Seed seed = 0; seed < 40; ++seed) CHECK(compute_residual_ratio(p, {.seed = seed}) < 1.05);
}

TEST_CASE("uniform sampling misses the rows of high leverage", "[solvers][row_sampling]") {
  const auto p = make_dense_problem({.rows = 20000, .cols = 10, .coherent = true});
  const auto compute_ratio = [&](Sampling rule) { return compute_residual_ratio(p, {.sampling = rule, .rows = 400}); };
  CHECK(compute_ratio(Sampling::Uniform) > 100);
  for (const Sampling rule : {Sampling::RowNorms, Sampling::PartiallyBiased, Sampling::Leverage})
    CHECK(compute_ratio(rule) < 1.05);
}

TEST_CASE("a rank-deficient sample or sketch is replaced", "[solvers][row_sampling][cases]") {
  const MatrixXd A = MatrixXd::Identity(5000, 50);
  const VectorXd x = VectorXd::LinSpaced(50, 1, 50);
  VectorXd b = VectorXd::Ones(5000);
  b.head(50) = x;
  for (Seed seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    check_close(row_sampling_ls(A, b, {.seed = seed}).x, x, 1e-13);
    check_close(row_sampling_ls(A, b, {.sampling = Sampling::Uniform, .seed = seed}).x, x, 1e-13);
    check_close(row_sampling_ls(A, b, {.rows = 3, .seed = seed}).x, x, 1e-13);
    const CountSketch<double> S(200, seed);
    check_converged_solution(preconditioned_ls(A, b, S, {.direct = true}), x, 1e-13, 50);
    check_converged_solution(gradient_descent(A, b, S), x, 1e-8, 50);
    check_converged_solution(sgd(A, b, S), x, 1e-8, 50);
    check_converged_solution(preconditioned_ls(A, b, RowSampling<double>(200, seed, Sampling::Uniform)), x, 1e-13, 50);
  }
}

TEST_CASE("the rank cutoff does not grow with the number of rows", "[solvers][cases]") {
  const MatrixXf A = replicate_rows(MatrixXf{{1, 1.F / 64}, {-1, 1.F / 64}, {1, -1.F / 64}, {-1, -1.F / 64}}, 1 << 18);
  const Eigen::VectorXf b = replicate_rows(Eigen::VectorXf{{2, 0, 0, -2}}, 1 << 18);
  const Eigen::VectorXf x{{1, 64}};
  check_close(row_sampling_ls(A, b).x, x, 1e-5);
  check_converged_solution(preconditioned_ls(A, b, {.direct = true}), x, 1e-5, 2);
  check_converged_solution(gradient_descent(A, b), x, 1e-4);
  check_converged_solution(sgd(A, b), x, 1e-4);
}

TEST_CASE("a negative sample size and too many columns for a dense factor are rejected", "[solvers][row_sampling]") {
  const auto p = make_line_fit_problem();
  check_rejected("rows", [&] { (void)row_sampling_ls(p.A, p.b, {.rows = -1}); });
  const Sparse large(200000, 6001);
  const VectorXd b = VectorXd::Ones(200000);
  check_rejected("6000", [&] { (void)row_sampling_ls(large, b); });
  check_rejected("6000", [&] { (void)preconditioned_ls(large, b); });
  check_rejected("6000", [&] { (void)sgd(large, b, SJLT<double>(10)); });
}

}  // namespace row_sampling_ls_tests
