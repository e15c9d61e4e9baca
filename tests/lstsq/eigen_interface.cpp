// LeastSquaresSolver and SketchPreconditioner.
#include <thread>
#include <vector>

#include <Eigen/IterativeLinearSolvers>

#include "lstsq/checks.hpp"

namespace lstsq_interfaces {

using namespace lstsq_checks;
using Solver = LeastSquaresSolver<MatrixXd>;

template <class Argument>
concept CanCompute = requires(Solver solver, Argument&& A) { solver.compute(std::forward<Argument>(A)); };

static_assert(std::is_constructible_v<Solver, const MatrixXd&> && CanCompute<const MatrixXd&>);
static_assert(!std::is_constructible_v<Solver, MatrixXd> && !CanCompute<MatrixXd>, "a temporary would dangle");
static_assert(!std::is_constructible_v<Solver, const MatrixXd> && !CanCompute<const MatrixXd>);
static_assert(std::is_same_v<decltype(std::declval<const Solver&>().solve(VectorXd())), VectorXd>);

/// Uses only the interface of Eigen's iterative solvers.
template <std::default_initializable AnySolver, MatrixLike Mat>
VectorX<typename Mat::Scalar> solve_with_eigen_interface(const Problem<Mat>& p) {
  AnySolver solver;
  solver.setMaxIterations(200);
  solver.compute(p.A);
  VectorX<typename Mat::Scalar> x = solver.solve(p.b);
  CHECK(solver.info() == Eigen::Success);
  return x;
}

template <MatrixLike Mat>
void check_solver(const Problem<Mat>& p) {
  check_stable(p, solve_with_eigen_interface<LeastSquaresSolver<Mat>>(p));
}

TEST_CASE("LeastSquaresSolver replaces an Eigen solver by a change of type", "[lstsq][interfaces]") {
  const auto well_conditioned = make_dense_problem({.rows = 2000, .cols = 15, .condition = 2, .residual = 0});
  check_close(solve_with_eigen_interface<Solver>(well_conditioned),
              solve_with_eigen_interface<Eigen::LeastSquaresConjugateGradient<MatrixXd>>(well_conditioned), 1e-13);

  for (const double condition : {1e2, 1e6, 1e12}) {
    check_solver(make_dense_problem({.rows = 20000, .cols = 40, .condition = condition, .residual = 1e-8}));
    check_solver(make_sparse_problem({.rows = 5000, .cols = 40, .condition = condition, .residual = 1e-8}));
  }
  check_solver(make_dense_problem<RowMajor<double>>({.rows = 20, .cols = 200, .condition = 1e6}));
  check_solver(make_dense_problem<MatrixXf>({.rows = 2000, .cols = 15, .condition = 1e3}));
  check_solver(make_dense_problem<MatrixXcd>({.rows = 2000, .cols = 15, .condition = 1e9}));
}

TEST_CASE("LeastSquaresSolver supports repeated solves, a guess and recomputation", "[lstsq][interfaces]") {
  auto p = make_dense_problem({.rows = 5000, .cols = 20, .condition = 1e9});
  Solver solver(p.A);
  CHECK(solver.rank() == 20);
  const MatrixXd B = make_gaussian_matrix(5000, 3, 1);
  const MatrixXd X = solver.solve(B);
  for (Index j = 0; j < 3; ++j) {
    p.b = B.col(j);
    check_stable(p, X.col(j));
    check_stable(p, solver.solve(p.b));
    check_stable(p, solver.solveWithGuess(p.b, VectorXd::Constant(20, 1e3)));
  }

  const auto deficient = make_dense_problem({.rows = 3000, .cols = 12, .rank = 7});
  solver.compute(deficient.A);
  CHECK(solver.rank() == 7);
  check_close(solver.solve(deficient.b), deficient.x, 1e-12);
  check_close(solver.solveWithGuess(deficient.b, VectorXd::Ones(12)), deficient.x, 1e-12);
  const Solver moved = std::move(solver);
  check_close(moved.solve(deficient.b), deficient.x, 1e-12);
}

TEST_CASE("LeastSquaresSolver obeys its tolerance and reports its iteration limit", "[lstsq][interfaces]") {
  const auto p = make_dense_problem({.rows = 40000, .cols = 100, .condition = 1e10, .residual = 1e-3});
  Solver solver(p.A);
  solver.setTolerance(1e-8);
  check_at_most(estimate_backward_error(p.A, p.b, solver.solve(p.b)), 3e-8, "the backward error");
  CHECK(solver.info() == Eigen::Success);

  solver.setTolerance(1e-15).setMaxIterations(0);
  const VectorXd x = solver.solveWithGuess(p.b, VectorXd::Zero(100));
  CHECK((solver.info() == Eigen::Success) == (estimate_backward_error(p.A, p.b, x) <= 1e-15));
  solver.setMaxIterations(100);
  check_stable(p, solver.solve(p.b));
  CHECK(solver.info() == Eigen::Success);
}

TEST_CASE("LeastSquaresSolver supports concurrent solves", "[lstsq][interfaces]") {
  const auto p = make_dense_problem({.rows = 20000, .cols = 30, .condition = 1e9});
  const Solver solver(p.A);
  const MatrixXd B = make_gaussian_matrix(20000, 12, 1);
  MatrixXd X(30, 12);
  std::vector<std::thread> threads;
  for (Index first = 0; first < 4; ++first) {
    threads.emplace_back([&, first] {
      for (Index j = first; j < 12; j += 4) X.col(j) = solver.solve(B.col(j));
    });
  }
  for (auto& thread : threads) thread.join();
  for (Index j = 0; j < 12; ++j) CHECK((X.col(j) == solver.solve(B.col(j))));
}

TEST_CASE("LeastSquaresSolver rejects invalid arguments and a solve before compute", "[lstsq][interfaces]") {
  auto p = make_line_fit_problem();
  CHECK_THROWS_AS(Solver().solve(p.b), std::logic_error);
  Solver solver(p.A);
  check_rejected("b", [&] { (void)solver.solve(VectorXd::Ones(3)); });
  check_rejected("b", [&] { (void)solver.solve(VectorXd::Constant(4, std::nan(""))); });
  check_rejected("guess", [&] { (void)solver.solveWithGuess(p.b, VectorXd::Ones(3)); });
  check_rejected("tolerance", [&] { (void)solver.setTolerance(-1).solve(p.b); });
  p.A(2, 1) = std::nan("");
  check_rejected("A", [&] { solver.compute(p.A); });
}

template <MatrixLike Mat>
void check_preconditioner(const Problem<Mat>& p) {
  Eigen::LeastSquaresConjugateGradient<Mat, SketchPreconditioner<typename Mat::Scalar>> solver(p.A);
  solver.setTolerance(1e-13).setMaxIterations(60);
  const VectorX<typename Mat::Scalar> x = solver.solve(p.b);
  CHECK(solver.info() == Eigen::Success);
  check_at_most(compute_relative_error(p.A * x, p.A * p.x), 1e-8, "the error in the fitted values");
}

TEST_CASE("SketchPreconditioner makes Eigen's conjugate gradients converge", "[lstsq][interfaces]") {
  const auto p = make_dense_problem({.rows = 5000, .cols = 50, .condition = 1e5, .residual = 1e-3});
  Eigen::LeastSquaresConjugateGradient<MatrixXd> unpreconditioned(p.A);
  const VectorXd x = unpreconditioned.setTolerance(1e-13).setMaxIterations(60).solve(p.b);
  REQUIRE(unpreconditioned.info() == Eigen::NoConvergence);

  check_preconditioner(p);
  check_preconditioner(make_dense_problem({.rows = 5000, .cols = 30, .condition = 1e3, .rank = 20}));
  check_preconditioner(make_dense_problem({.rows = 5000, .cols = 30, .condition = 1e3, .coherent = true}));
  check_preconditioner(make_sparse_problem({.rows = 5000, .cols = 50, .condition = 1e5, .residual = 1e-3}));
  check_preconditioner(make_dense_problem<MatrixXcd>({.rows = 2000, .cols = 20, .condition = 1e5, .residual = 1e-3}));
}

}  // namespace lstsq_interfaces
