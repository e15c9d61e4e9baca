// `penalty_factors`, `rank_tolerance`, and the members of a result other than x.
#include <vector>

#include <Eigen/QR>

#include "lstsq/checks.hpp"

namespace lstsq_terms {

using namespace lstsq_checks;

TEST_CASE("penalty factors scale the ridge, and zero leaves a coefficient unpenalised", "[lstsq][options]") {
  for (const auto& [m, n] : {std::pair<Index, Index>{400, 12}, {9, 30}}) {
    for (const bool has_unpenalised_columns : {false, true}) {
      for (const bool intercept : {false, true}) {
        CAPTURE(m, n, has_unpenalised_columns, intercept);
        const MatrixXd A = make_gaussian_matrix(m, n, 1);
        const VectorXd b = make_gaussian_vector(m, 2);
        VectorXd f = VectorXd::LinSpaced(n, 0.01, 30);
        if (has_unpenalised_columns) f.head(3).setZero();
        const RegressionSpec terms{0.7, intercept};
        auto explicit_problem = make_explicit_problem(A, b, terms);
        explicit_problem.A.bottomRows(n) = f.cwiseSqrt().asDiagonal() * explicit_problem.A.bottomRows(n);
        const VectorXd expected = explicit_problem.A.householderQr().solve(explicit_problem.b);
        const LstsqOptions<double> options{.ridge = 0.7, .intercept = intercept, .penalty_factors = f};
        for (const auto& fit : {lstsq(A, b, options), lstsq(Sparse(A.sparseView()), b, options)}) {
          CHECK(fit.converged());
          CHECK(fit.rank == n);
          check_close(concatenate_unknowns(fit, terms), expected, 1e-12);
        }
      }
    }
  }
  const MatrixXd A = make_gaussian_matrix(20, 3, 1);
  const VectorXd b = make_gaussian_vector(20, 2);
  check_rejected("penalty_factors", [&] { return lstsq(A, b, {.ridge = 1, .penalty_factors = {1, 2}}); });
  check_rejected("penalty_factors", [&] { return lstsq(A, b, {.ridge = 1, .penalty_factors = {1, -2, 1}}); });
}

TEST_CASE("linearly dependent unpenalised columns get minimum-norm coefficients", "[lstsq][options]") {
  for (const Index m : {5, 60}) {
    MatrixXd A = make_gaussian_matrix(m, 8, 1);
    A.col(1) = 2 * A.col(0);
    const auto fit = lstsq(A, make_gaussian_vector(m, 2), {.ridge = 1, .penalty_factors = {0, 0, 1, 1, 1, 1, 1, 1}});
    CHECK(fit.converged());
    CHECK(fit.rank == 7);
    check_at_most(std::abs(fit.x[1] / fit.x[0] - 2), 1e-12, "the error in the ratio");
  }
}

TEST_CASE("rank_tolerance finds the rank of data rounded to float, for every method and shape", "[lstsq][options]") {
  for (const auto& [m, n] : {std::pair<Index, Index>{6000, 20}, {20, 300}}) {
    const auto p = make_dense_problem({.rows = m, .cols = n, .condition = 10, .rank = 12});
    const MatrixXd A = p.A.cast<float>().cast<double>();
    CHECK(lstsq(A, p.b).rank == 20);
    for (const Method method : factor_methods) {
      CAPTURE(m, n, to_string(method));
      check_converged_solution(lstsq(A, p.b, {.rank_tolerance = 1e-6, .method = method}), p.x, 1e-5, 12);
    }
    check_converged_solution(lstsq(Sparse(A.sparseView()), p.b, {.rank_tolerance = 1e-6}), p.x, 1e-5, 12);
    check_rejected("rank_tolerance", [&] { return lstsq(A, p.b, {.rank_tolerance = -1}); });
  }
}

TEST_CASE("attempts lists each method and the reason for its rejection", "[lstsq][options]") {
  const auto p = make_dense_problem({.rows = 3000, .cols = 20, .condition = 1e12});
  const auto fit = lstsq(p.A, p.b, {.method = Method::Gram});
  REQUIRE(fit.attempts.size() >= 2);
  CHECK(fit.attempts.front().method == Method::Gram);
  CHECK(fit.attempts.front().reason.contains("ill-conditioned"));
  CHECK(fit.attempts.back().method == fit.method);
  CHECK(fit.attempts.back().reason.empty());
  CHECK(fit.attempts.back().iterations == fit.iterations);
  const MatrixXd tiny = 1e-200 * p.A;
  CHECK(lstsq(tiny, p.b).attempts.front().reason.contains("rescaled"));
}

TEST_CASE("a result provides predict and r_squared", "[lstsq][options]") {
  const MatrixXd A{{0}, {1}, {2}, {3}};
  const VectorXd b{{1, 3, 2, 5}};
  const MatrixXd new_rows{{4}, {10}};
  const auto fit = lstsq(A, b, {.intercept = true});
  CHECK(fit.r_squared == Catch::Approx(1 - 2.7 / 8.75));
  CHECK(lstsq(A, b).r_squared == Catch::Approx(22.0 * 22 / 14 / 39));
  check_close(fit.predict(new_rows), VectorXd{{5.5, 12.1}}, 1e-14);
  check_close(fit.predict(Sparse(new_rows.sparseView())), VectorXd{{5.5, 12.1}}, 1e-14);
  const MatrixXd B = b * Eigen::RowVector2d(1, -2);
  check_close<double>(lstsq(A, B, {.intercept = true}).predict(new_rows).col(1), VectorXd{{-11, -24.2}}, 1e-14);
  check_rejected("columns", [&] { return fit.predict(B); });
}

TEST_CASE("a list option takes a std::vector, an Eigen vector or braces", "[lstsq][options]") {
  const MatrixXd A{{0}, {1}, {2}, {3}};
  const VectorXd b{{1, 3, 2, 5}};
  const VectorXd x = lstsq(A, b, {.weights = VectorXd{{1, 2, 1, 3}}}).x;
  CHECK(x[0] == Catch::Approx(55.0 / 33));
  CHECK(lstsq(A, b, {.weights = {1, 2, 1, 3}}).x == x);
  CHECK(lstsq(A, b, {.weights = std::vector<int>{1, 2, 1, 3}}).x == x);
  CHECK(lstsq(A, b, {.weights = Eigen::Array4f(1, 2, 1, 3)}).x == x);
}

TEST_CASE("sketched_preconditioner gives a preconditioner and an initial x for a user-defined iteration", "[solvers]") {
  const auto p = make_dense_problem({.rows = 4000, .cols = 10, .condition = 1e4});
  const SJLT<double> S(800);
  auto [M, x] = sketched_preconditioner(p.A, p.b, S);
  check_close(x, sketch_and_solve(p.A, p.b, S).x, 1e-14);
  for (int step = 0; step < 30; ++step) x += M.apply(M.apply_adjoint(p.A.transpose() * (p.b - p.A * x)));
  check_close(x, p.x, 1e-8);
}

}  // namespace lstsq_terms
