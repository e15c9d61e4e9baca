// Adversarial inputs for the fast paths of `lstsq`: low-precision Gram matrices, row samples and small problems.
#include <Eigen/QR>

#include "lstsq/checks.hpp"
#include "support/threads.hpp"

namespace lstsq_fast_paths {

using namespace lstsq_checks;

VectorXd solve_minimum_norm(const MatrixXd& A, const VectorXd& b) {
  Eigen::CompleteOrthogonalDecomposition<MatrixXd> decomposition;
  return decomposition.setThreshold(1e-10).compute(A).solve(b);
}

TEST_CASE("a 16-bit Gram matrix loses no accuracy below or above its condition number limit", "[lstsq]") {
  for (const double condition : {1.0, 1e2, 5e2, 2e3, 1e4, 1e5}) {
    CAPTURE(condition);
    const auto p = make_dense_problem({.rows = 3001, .cols = 70, .condition = condition});
    const auto fit = lstsq(p.A, p.b, {.method = Method::GramShort});
    check_solved(p, fit);
    CHECK(fit.rank == 70);
    if (condition <= 1e2) CHECK(fit.method == Method::GramShort);
    if (condition >= 1e5) CHECK(fit.method != Method::GramShort);
  }
}

TEST_CASE("correlated rounding errors do not increase the rank", "[lstsq]") {
  // Indicators of unequal weights, and their total: every row of a level is rounded the same way.
  constexpr Index levels = 60;
  MatrixXd A = MatrixXd::Zero(6000, levels + 1);
  for (Index i = 0; i < A.rows(); ++i) {
    for (Index j = i % 7; j < levels; j += 1 + i % 11) A(i, j) = 1.0 / static_cast<double>(3 + (i % 97 + j) % 13);
  }
  A.col(levels) = A.leftCols(levels).rowwise().sum();
  const VectorXd b = make_gaussian_vector(A.rows(), 1);
  const Problem<MatrixXd> p{A, b, solve_minimum_norm(A, b)};
  check_every_method(p, [&](const auto& fit) { check_converged_solution(fit, p.x, 1e-9, levels); });
}

TEST_CASE("outliers and extreme scales do not overflow a rounded Gram matrix", "[lstsq]") {
  auto p = make_dense_problem({.rows = 2500, .cols = 50, .condition = 10});
  p.A(1234, 7) = 1e9;
  p.A.col(20).setConstant(-3);
  p.A.col(30).head(2000).setZero();
  for (const double a_scale : {1.0, 1e-25, 1e25}) {
    for (const double b_scale : {1e-30, 1e30}) {
      CAPTURE(a_scale, b_scale);
      check_every_method(Problem<MatrixXd>{a_scale * p.A, b_scale * p.b, {}});
    }
  }
}

TEST_CASE("Cholesky QR is accurate when its sample misses rows of large norm", "[lstsq]") {
  for (const double weight : {1e1, 1e3, 1e5, 1e6}) {
    CAPTURE(weight);
    auto p = make_dense_problem({.rows = 4000, .cols = 150, .condition = 1e8});
    p.A.bottomRows(3) = weight * make_gaussian_matrix(3, 150, 2);
    const auto fit = lstsq(p.A, p.b, {.method = Method::CholeskyQR});
    check_solved(p, fit);
    CHECK(fit.rank == 150);
  }
}

TEST_CASE("the solution for 521 columns is independent of the thread count", "[lstsq][threads]") {
  for (const double condition : {1e2, 1e10}) {
    const auto p = make_dense_problem({.rows = 4507, .cols = 521, .condition = condition});
    for (const Method method : {Method::Automatic, Method::TallQR}) {
      INFO("condition " << condition << ", forced " << to_string(method));
      const auto fit = lstsq(p.A, p.b, {.method = method});
      if (method == Method::Automatic) check_solved(p, fit);
      const ScopedThreadCount threads(5);
      CHECK(lstsq(p.A, p.b, {.method = method}).x == fit.x);
    }
  }
}

TEST_CASE("a linear dependence among the last columns is detected", "[lstsq]") {
  auto p = make_dense_problem({.rows = 3000, .cols = 200});
  const VectorXd last_column = p.A.col(199);
  for (const double perturbation : {1e-4, 1e-10, 0.0}) {
    CAPTURE(perturbation);
    p.A.col(199) = p.A.col(198) - p.A.col(197) + perturbation * last_column;
    const auto fit = lstsq(p.A, p.b);
    check_solved(p, fit);
    CHECK(fit.rank == (perturbation > 0 ? 200 : 199));
  }
}

TEST_CASE("each of many right-hand sides gets a solution orthogonal to the null space", "[lstsq]") {
  const MatrixXd A = make_dense_problem({.rows = 200, .cols = 60, .condition = 10, .rank = 35}).A;
  const MatrixXd B = make_gaussian_matrix(200, 131, 1);
  const auto fit = lstsq(A, B);
  for (const Index j : {0, 63, 64, 130})
    check_converged_solution(fit.column(j), solve_minimum_norm(A, B.col(j)), 1e-12, 35);
}

TEST_CASE("small problems of any rank get the minimum-norm solution", "[lstsq]") {
  RandomStream rng(5);
  for (int trial = 0; trial < 300; ++trial) {
    const Index n = 2 + rng.below(14);
    const Index m = n + rng.below(60);
    const Index rank = 1 + rng.below(n);
    CAPTURE(trial, m, n, rank);
    // Small integers, so that the dependence is exact. It starts at a random column.
    MatrixXd mixing_matrix = (3 * make_gaussian_matrix(rank, n, trial)).array().round();
    mixing_matrix.middleCols(rng.below(n - rank + 1), rank).diagonal().array() += 40;
    MatrixXd basis = (3 * make_gaussian_matrix(m, rank, trial + 1000)).array().round();
    basis.diagonal().array() += 40;
    const MatrixXd A = basis * mixing_matrix;
    const VectorXd b = make_gaussian_vector(m, trial);
    check_converged_solution(lstsq(A, b), solve_minimum_norm(A, b), 1e-12, rank);
  }
}

TEST_CASE("small problems are backward stable when their rank is ambiguous", "[lstsq]") {
  const DenseSpec specs[] = {{.rows = 14, .cols = 8, .condition = 1e5, .residual = 1, .rank = 4, .seed = 32507},
                             {.rows = 9, .cols = 7, .condition = 1e5, .residual = 1, .rank = 5, .seed = 60666},
                             {.rows = 8, .cols = 5, .condition = 1e14, .residual = 1e-14, .rank = 4, .seed = 96044}};
  for (const DenseSpec& spec : specs) {
    INFO(describe(spec));
    const auto p = make_dense_problem(spec);
    check_solved(p, lstsq(p.A, p.b));
  }
}

}  // namespace lstsq_fast_paths
