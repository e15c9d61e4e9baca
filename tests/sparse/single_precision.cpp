// Large sparse systems in `float` whose smallest singular values are far below √n·ε, but above the rounding error of
// Ax.

#include <cmath>
#include <numbers>

#include <sketchls/bounded_lstsq.hpp>
#include <sketchls/lasso.hpp>
#include <sketchls/least_squares_solver.hpp>
#include <sketchls/ridge_path.hpp>

#include "sparse/checks.hpp"
#include "support/grid_systems.hpp"

namespace sparse_tests::single_precision {

using Eigen::VectorXf;

void check_solution(const Result<float>& fit, const VectorXd& expected, Index rank, double max_error = 1e-3) {
  INFO(to_string(fit.method) << " in " << fit.iterations << " iterations. " << fit.reason);
  CHECK(fit.converged());
  CHECK(fit.rank == rank);
  CHECK(compute_relative_error(fit.x.cast<double>(), expected) < max_error);
}

/// The solution of the Dirichlet problem with b = 1 on a square, from its expansion in sines.
VectorXd solve_by_sine_transform(Index side) {
  const double angle = std::numbers::pi / static_cast<double>(side + 1);
  MatrixXd sines(side, side);
  VectorXd eigenvalues(side);
  for (Index k = 0; k < side; ++k) {
    eigenvalues[k] = 2 - 2 * std::cos(angle * static_cast<double>(k + 1));
    for (Index i = 0; i < side; ++i) sines(i, k) = std::sin(angle * static_cast<double>((i + 1) * (k + 1)));
  }
  sines *= std::sqrt(2 / static_cast<double>(side + 1));
  const VectorXd transformed_b = sines.rowwise().sum();
  MatrixXd coefficients(side, side);
  for (Index k = 0; k < side; ++k)
    coefficients.col(k) = transformed_b.array() * transformed_b[k] / (eigenvalues.array() + eigenvalues[k]);
  return MatrixXd(sines * coefficients * sines).reshaped();
}

TEST_CASE("A chain of 100000 differences in float has full rank in every solver") {
  constexpr Index n = 100000;
  const auto A = make_grid_system(GridOperator::AnchoredDifferences, 1, n).A;
  const VectorXf b = VectorXf::Unit(n, 0);
  const VectorXd ones = VectorXd::Ones(n);
  check_solution(lstsq(A, b), ones, n);
  check_solution(lstsq(*as_operator(A), b), ones, n);
  check_solution(LeastSquaresSolver<Eigen::SparseMatrix<float>>(A).fit(b), ones, n);
  check_solution(ridge_path(A, b, {.ridges = {0}}).fits[0], ones, n);
  check_solution(lasso(A, b, 0), ones, n);
  // The smallest singular value is 93ε, and `nnls` stops at a backward error of a few ε.
  check_solution(nnls(A, b), ones, -1, 3.0 / 93);

  // This guess has a residual below ε‖A‖_F‖x‖.
  check_solution(lstsq(A, b, {.guess = VectorXf::LinSpaced(n, 1, 2)}), ones, n);
}

TEST_CASE("A Dirichlet Laplacian on 400 by 400 nodes in float has full rank") {
  constexpr Index side = 400;
  const auto A = make_grid_system(GridOperator::DirichletLaplacian, side, side).A;
  check_solution(lstsq(A, VectorXf::Ones(side * side)), solve_by_sine_transform(side), side * side);
}

TEST_CASE("A dense row does not raise the rank cutoff of a sparse matrix") {
  constexpr Index height = 24;
  constexpr Index width = 600;
  VectorXf x(height * width);
  for (Index j = 0; j < x.size(); ++j) x[j] = static_cast<float>(2 * (j % width) - (width - 1));
  for (const GridOperator kind : {GridOperator::NeumannLaplacian, GridOperator::ConstrainedNeumann}) {
    const GridSystem system = make_grid_system(kind, height, width);
    check_solution(lstsq(system.A, VectorXf(system.A * x)), x.cast<double>(), system.rank);
  }
}

TEST_CASE("A wide chain of differences in float gets its minimum-norm solution") {
  constexpr Index n = 100000;
  const auto A = make_grid_system(GridOperator::Differences, 1, n).A;
  const VectorXd expected = VectorXd::LinSpaced(n, 0, n - 1).array() - (n - 1) / 2.0;
  check_solution(lstsq(A, VectorXf::Ones(n - 1)), expected, n - 1);
}

TEST_CASE("A singular value of 150 epsilons counts as rank among 100000 sparse columns in double") {
  constexpr Index n = 100000;
  Sparse A(n, n);
  A.setIdentity();
  A.coeffRef(0, 1) = 1;
  A.coeffRef(1, 1) = 150 * std::numbers::sqrt2 * epsilon<double>;
  CHECK(lstsq(A, VectorXd::Ones(n), {.find_rank = true}).rank == n);
}

}  // namespace sparse_tests::single_precision
