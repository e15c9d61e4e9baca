// Regularized ihs on rank-deficient, degenerate and extremely scaled problems.

#include <cmath>

#include "ihs/optimality_conditions.hpp"

namespace ihs_regularized {

TEST_CASE("regularized ihs does not drift along the null space") {
  for (Seed seed = 0; seed < 40; ++seed) {
    const Problem p = support::make_dense_problem({.rows = 400, .cols = 20, .condition = 10, .rank = 2, .seed = seed});
    const auto fit = ihs(p.A, p.b, CountSketch<double>(80, seed), NonNegative());
    CAPTURE(seed);
    CHECK(fit.converged());
    CHECK(fit.iterations < 40);
    CHECK(compute_bounds_violation(p, fit.x, 0, infinity) < 1e-13);
  }
}

TEST_CASE("regularized ihs solves degenerate and extremely scaled problems") {
  constexpr int k = 100;
  const Problem p = support::make_line_fit_problem(k);
  const SJLT<double> S(16);
  const auto check_solution = [](const IhsResult<double>& fit, const VectorXd& x, double tolerance = 1e-12) {
    CAPTURE(x, fit.x);
    CHECK(fit.converged());
    CHECK((fit.x - x).stableNorm() <= tolerance * x.stableNorm());
    CHECK(((fit.x.array() == 0) == (x.array() == 0)).all());
  };
  for (const VectorXd& guess : {VectorXd(), VectorXd{{10, -10}}}) {
    check_solution(ihs(p.A, VectorXd(0 * p.b), S, L1Penalty{k}, {.guess = guess}), Vector2d(0, 0));
    check_solution(ihs(p.A, VectorXd(0 * p.b), S, NonNegative(), {.guess = guess}), Vector2d(0, 0));
    check_solution(ihs(p.A, VectorXd(0 * p.b), S, Simplex{}, {.guess = guess}), Vector2d(1, 0));
    check_solution(ihs(p.A, p.b, S, L1Penalty{100 * k}, {.guess = guess}), Vector2d(0, 0));
    check_solution(ihs(p.A, p.b, S, L1Penalty{15 * k}, {.guess = guess}), Vector2d(0, 0.5));
    check_solution(ihs(p.A, p.b, S, L1Ball{0}, {.guess = guess}), Vector2d(0, 0));
    check_solution(ihs(p.A, p.b, S, L1Ball{1e9}, {.guess = guess}), p.x);
    check_solution(ihs(p.A, p.b, S, Bounds(Vector2d(2, -infinity), Vector2d(2, infinity)), {.guess = guess}),
                   Vector2d(2, 5. / 7));
  }
  check_solution(ihs(p.A, p.b, S, L1Penalty{22 * k}), Vector2d(0, 0));
  for (const double s : {1e-4, 1e-100, 1e100}) {
    check_solution(ihs(MatrixXd(s * p.A), VectorXd(s * p.b), S, L1Penalty{15 * k * s * s}), Vector2d(0, 0.5));
  }
  for (const double s : {1e-170, 1e170}) {
    check_solution(ihs(MatrixXd(s * p.A), VectorXd(s * p.b), S, L1Ball{0.5}), Vector2d(0, 0.5));
    check_solution(ihs(MatrixXd(s * p.A), VectorXd(s * p.b), S, L1Penalty{0}), p.x);
    const auto is_unscaled_iterate = [&](const Progress<double>& progress) {
      return std::abs(progress.x[1] * s - 0.5) < 0.5;
    };
    check_solution(ihs(MatrixXd(s * p.A), p.b, S, L1Penalty{15 * k * s}, {.callback = is_unscaled_iterate}),
                   Vector2d(0, 0.5 / s));
  }

  MatrixXd with_zero_column(4 * k, 3);
  with_zero_column << p.A.col(0), VectorXd::Zero(4 * k), p.A.col(1);
  check_solution(ihs(with_zero_column, p.b, S, L1Penalty{k}), VectorXd{{0.7, 0, 1.2}});
  check_solution(ihs(with_zero_column, p.b, S, Simplex{5}), VectorXd{{1.1, 2.8, 1.1}});
  check_solution(ihs(Eigen::SparseMatrix<double>(4 * k, 2), p.b, S, L1Penalty{1}), Vector2d(0, 0));
  check_solution(ihs(MatrixXd(0, 2), VectorXd(), S, Bounds(1, 2)), Vector2d(1, 1));

  const MatrixXd wide = support::replicate_rows(MatrixXd{{1, 0, 1}, {0, 1, 1}}, k);
  check_solution(ihs(wide, VectorXd(VectorXd::Ones(2 * k)), S, L1Penalty{1e-6 * k}), VectorXd{{0, 0, 1 - 5e-7}});
  const MatrixXd nearly_collinear = support::replicate_rows(MatrixXd{{1, 1.001}, {1, 0.999}}, k);
  check_solution(ihs(nearly_collinear, support::replicate_rows(VectorXd{{0.998, 1.002}}, k), S, L1Penalty{0}),
                 Vector2d(3, -2), 1e-8);
}

TEST_CASE("regularized ihs converges when rounding error dominates the gradient") {
  MatrixXd A = support::make_gaussian_matrix(300, 10, 1);
  A.leftCols(5).array() += 1e9;
  const VectorXd b = support::make_gaussian_vector(300, 2);
  const auto reference = lstsq(A, b);
  const SJLT<double> S(100);
  for (const auto& fit : {ihs(A, b, S, Bounds(-1, 1)), ihs(A, b, S, L1Penalty{1e-9})}) {
    CHECK(fit.converged());
    CHECK(compute_relative_error(fit.x, reference.x) < 1e-4);
    CHECK(fit.duality_gap <= 1e-10 * b.squaredNorm() / 2);
  }
  const auto in_ball = ihs(A, b, S, L1Ball{10});
  CHECK((!in_ball.converged() || compute_relative_error(in_ball.x, reference.x) < 1e-4));
  CHECK(in_ball.residual_norm <= b.norm());
}

TEST_CASE("regularized ihs treats a constant column as zero after centring") {
  MatrixXd A = support::make_gaussian_matrix(200, 4, 1);
  A.col(0).setConstant(0.1);
  const VectorXd b = support::make_gaussian_vector(200, 2) + 0.3 * A.col(1);
  const IhsOptions<double> options{.intercept = true, .weights = support::make_random_weights(200, 3)};
  const Eigen::SparseMatrix<double> sparse = A.sparseView();
  const auto non_negative_fit = ihs(sparse, b, SJLT<double>(40), NonNegative(), options);
  const auto simplex_fit = ihs(sparse, b, SJLT<double>(40), Simplex{}, options);
  CHECK((non_negative_fit.converged() && simplex_fit.converged()));
  CHECK(non_negative_fit.x[0] == 0);
  CHECK(compute_relative_error(simplex_fit.x.tail(3), non_negative_fit.x.tail(3)) < 1e-12);
}

TEST_CASE("regularized ihs returns the minimum-norm feasible point for a poor guess or an overflowing solution") {
  const Problem p = support::make_line_fit_problem(100);
  const SJLT<double> S(16);
  const auto initial_fit = ihs(p.A, p.b, S, Bounds(1, 50), {.guess = Vector2d(40, 40), .max_iterations = 0});
  CHECK((initial_fit.status == Status::IterationLimit && initial_fit.x == Vector2d(1, 1)));
  CHECK(initial_fit.residual_norm == Catch::Approx((p.b - p.A * initial_fit.x).norm()));
  const auto overflowing = ihs(MatrixXd(1e-200 * p.A), VectorXd(1e200 * p.b), S, L1Penalty{0});
  CHECK((overflowing.status == Status::Diverged && overflowing.x.isZero(0)));
}

}  // namespace ihs_regularized
