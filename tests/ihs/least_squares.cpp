#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <utility>

#include <sketchls/sketchls.hpp>

#include "support/backward_error.hpp"
#include "support/catch.hpp"
#include "support/problems.hpp"
#include "support/regression.hpp"
#include "support/sparse_problems.hpp"
#include "support/threads.hpp"

namespace ihs_least_squares {

using namespace sketchls;
using Catch::Matchers::ContainsSubstring;
using Eigen::MatrixXd;
using Eigen::Vector2d;
using Eigen::VectorXd;
using support::compute_relative_error;

/// An SJLT times a constant. It cannot be reseeded.
struct ScaledSketch {
  SJLT<double> S;
  double factor;

  [[nodiscard]] Index rows() const { return S.rows(); }
  [[nodiscard]] Index nonzeros() const { return S.nonzeros(); }
  [[nodiscard]] SketchEntry entry(Index i, Index k) const { return {S.entry(i, k).row, factor * S.entry(i, k).value}; }
};

/// ((SA)ᵀSA)⁻¹·Aᵀ(b − Ax), by Eigen.
VectorXd compute_sketched_newton_step(const support::Problem<MatrixXd>& p, const SJLT<double>& S, const VectorXd& x) {
  const MatrixXd SA = S * p.A;
  return (SA.transpose() * SA).householderQr().solve(p.A.transpose() * (p.b - p.A * x));
}

TEST_CASE("ihs reaches rounding level with every step rule, fixed or fresh") {
  const auto step = GENERATE(StepRule::Unit, StepRule::HeavyBall, StepRule::LineSearch, StepRule::Conjugate);
  const bool fresh = GENERATE(false, true);
  const double condition = GENERATE(1e2, 1e10);
  CAPTURE(step, fresh, condition);
  const auto p = support::make_dense_problem({.rows = 3000, .cols = 12, .condition = condition});
  const auto fit = ihs(p.A, p.b, SJLT<double>(300), {.step = step, .fresh_sketch = fresh});
  CHECK(fit.converged());
  CHECK_FALSE(fit.sketch_replaced);
  CHECK(fit.method == Method::IterativeHessianSketch);
  CHECK(fit.rank == 12);
  CHECK(fit.iterations < 110);
  CHECK(support::estimate_backward_error(p.A, p.b, fit.x) < 1e-15);
  CHECK(fit.residual_norm == Catch::Approx((p.b - p.A * fit.x).norm()));
}

TEST_CASE("ihs with fresh sketches and unit steps is the published iteration") {
  const auto p = support::make_dense_problem({.rows = 1000, .cols = 8, .condition = 10});
  VectorXd x = VectorXd::Zero(8);
  const auto check_iterate = [&](const Progress<double>& progress) {
    x += compute_sketched_newton_step(p, SJLT<double>(80, 6 + progress.iteration), x);
    CHECK(compute_relative_error(progress.x, x) < 1e-12);
    return progress.iteration < 4;
  };
  const auto fit = ihs(p.A, p.b, SJLT<double>(80, 7),
                       {.step = StepRule::Unit, .fresh_sketch = true, .guess = x, .callback = check_iterate});
  CHECK(fit.status == Status::Stopped);
  CHECK(fit.iterations == 4);
  CHECK(compute_relative_error(fit.x, x) < 1e-12);
}

TEST_CASE("ihs takes the exact line search, and momentum needs fewer iterations") {
  const auto p = support::make_dense_problem({.rows = 4000, .cols = 60, .condition = 10});
  const SJLT<double> S(240);
  const VectorXd zero = VectorXd::Zero(60);
  const VectorXd z = compute_sketched_newton_step(p, S, zero);
  const auto one_step = ihs(p.A, p.b, S, {.step = StepRule::LineSearch, .guess = zero, .max_iterations = 1});
  CHECK(one_step.status == Status::IterationLimit);
  CHECK(compute_relative_error(one_step.x, z * (p.b.dot(p.A * z) / (p.A * z).squaredNorm())) < 1e-12);

  const auto count_iterations = [&](StepRule step) {
    return ihs(p.A, p.b, S, {.step = step, .tolerance = 1e-12}).iterations;
  };
  CHECK(count_iterations(StepRule::Conjugate) <= count_iterations(StepRule::HeavyBall));
  CHECK(3 * count_iterations(StepRule::HeavyBall) < 2 * count_iterations(StepRule::LineSearch));
}

TEST_CASE("ihs reports that the unit step diverges on a small sketch, where the default converges") {
  const auto p = support::make_dense_problem({.rows = 2000, .cols = 30, .condition = 1e4});
  for (Seed seed = 0; seed < 12; ++seed) {
    const auto unit_step_fit =
        ihs(p.A, p.b, SJLT<double>(60, seed), {.step = StepRule::Unit, .fresh_sketch = seed % 2 == 0});
    CHECK(unit_step_fit.status == Status::Diverged);
    CHECK(unit_step_fit.residual_norm == Catch::Approx((p.b - p.A * unit_step_fit.x).norm()));
    for (const auto& fit : {ihs(p.A, p.b, SJLT<double>(60, seed)), ihs(p.A, p.b, CountSketch<double>(60, seed)),
                            ihs(p.A, p.b, GaussianSketch<double>(60, seed))}) {
      CHECK(fit.converged());
      CHECK_FALSE(fit.sketch_replaced);
      CHECK(compute_relative_error(fit.x, p.x) < 1e-8);
    }
  }
}

TEST_CASE("ihs is unaffected by the scale of the sketch") {
  const auto p = support::make_dense_problem({.rows = 1000, .cols = 50, .condition = 100});
  const int expected = ihs(p.A, p.b, SJLT<double>(200), {.tolerance = 1e-12}).iterations;
  for (const double factor : {1e-200, 0.3, 7.0, 1e200}) {
    const auto fit = ihs(p.A, p.b, ScaledSketch{SJLT<double>(200), factor}, {.tolerance = 1e-12});
    CHECK(fit.iterations == expected);
    CHECK_FALSE(fit.sketch_replaced);
    CHECK(support::estimate_backward_error(p.A, p.b, fit.x) < 2e-12);
  }
}

TEST_CASE("ihs is backward stable on random shapes, ranks and scales") {
  RandomStream random(4);
  for (Seed seed = 0; seed < 60; ++seed) {
    const Index n = 1 + random.below(24);
    const bool deficient = seed % 3 == 0;
    const Index m = 1 + random.below(seed % 5 == 0 ? 30 : 900);
    const support::DenseSpec spec{.rows = m,
                                  .cols = n,
                                  .condition = std::pow(10, random.below(deficient ? 3 : 11)),
                                  .residual = std::pow(10, 1 - random.below(12)),
                                  .rank = deficient ? (std::min(m, n) + 1) / 2 : -1,
                                  .coherent = seed % 4 == 1,
                                  .scale_ratio = seed % 3 == 1 ? 1e12 : 1,
                                  .seed = seed};
    CAPTURE(seed, spec.rows, n, spec.condition);
    const auto p = support::make_dense_problem(spec);
    const auto fit = ihs(p.A, p.b, CountSketch<double>(1 + random.below(6 * n), seed));
    CHECK(fit.converged());
    CHECK(support::estimate_backward_error(p.A, p.b, fit.x) < 2e-15);
    if (deficient) CHECK(compute_relative_error(fit.x, p.x) < 1e-10);
  }
}

TEMPLATE_TEST_CASE("ihs supports float and complex scalars", "", float, std::complex<double>) {
  const auto p = support::make_dense_problem<support::RowMajor<TestType>>({.rows = 1500, .cols = 15, .condition = 100});
  const auto fit = ihs(p.A, p.b, SJLT<TestType>(75));
  CHECK(fit.converged());
  CHECK(fit.iterations < 40);
  CHECK(support::estimate_backward_error(p.A, p.b, fit.x) < 4 * epsilon<TestType>);
}

TEST_CASE("ihs takes sparse and matrix-free A, with weights, an intercept and a ridge") {
  const auto p = support::make_sparse_problem({.rows = 1200, .cols = 30, .nonzeros_per_row = 4});
  const support::RegressionSpec terms{GENERATE(0.0, 3.0), GENERATE(false, true), support::make_random_weights(1200, 2)};
  const IhsOptions<double> options{.ridge = terms.ridge, .intercept = terms.intercept, .weights = terms.weights};
  const auto explicit_problem = support::make_explicit_problem(MatrixXd(p.A), p.b, terms);
  const VectorXd expected = explicit_problem.A.householderQr().solve(explicit_problem.b);
  const auto matrix_free_operator = matrix_free(
      1200, 30, [&](const VectorXd& x) -> VectorXd { return p.A * x; },
      [&](const VectorXd& y) -> VectorXd { return p.A.transpose() * y; });
  const SJLT<double> S(150);
  for (const auto& fit :
       {ihs(p.A, p.b, S, options), ihs(matrix_free_operator, p.b, S, options), ihs(MatrixXd(p.A), p.b, S, options)}) {
    CHECK(fit.converged());
    CHECK_FALSE(fit.sketch_replaced);
    CHECK(compute_relative_error(support::concatenate_unknowns(fit, terms), expected) < 1e-12);
    CHECK(fit.residual_norm == Catch::Approx((explicit_problem.b - explicit_problem.A * expected).head(1200).norm()));
  }
}

TEST_CASE("ihs solves degenerate and extremely scaled problems") {
  const auto p = support::make_line_fit_problem(100);
  const SJLT<double> S(16);
  const auto check_solution = [](const IhsResult<double>& fit, const VectorXd& x, double tolerance = 1e-13) {
    CHECK(fit.converged());
    CHECK(compute_relative_error(fit.x, x) < tolerance);
  };
  for (const VectorXd& guess : {VectorXd(), VectorXd{{1, 1}}, VectorXd{{1.1, 1.1}}, VectorXd{{1e300, -1e300}}}) {
    check_solution(ihs(p.A, VectorXd(0 * p.b), S, {.guess = guess}), Vector2d(0, 0));
    check_solution(ihs(p.A, support::replicate_rows(VectorXd{{1, -1, -1, 1}}, 100), S, {.guess = guess}),
                   Vector2d(0, 0));
    check_solution(ihs(p.A, p.b, S, {.guess = guess}), p.x);
    check_solution(ihs(p.A, p.b, S, {.ridge = 100, .guess = guess}), Vector2d(11. / 13, 44. / 39));
  }
  for (const double s : {1e-6, 1e-170, 1e170}) check_solution(ihs(MatrixXd(s * p.A), VectorXd(s * p.b), S), p.x);

  const VectorXd u = VectorXd::LinSpaced(1000, 0, 0.999);
  MatrixXd collinear(1000, 3);
  collinear << VectorXd::Ones(1000), u, u.array() + 2;
  const auto minimum_norm_fit = ihs(collinear, VectorXd(1 + 4 * u.array()), S, {.guess = VectorXd{{5, 6, 7}}});
  check_solution(minimum_norm_fit, VectorXd{{-1, 3, 1}});
  CHECK(minimum_norm_fit.rank == 2);

  MatrixXd timestamps(100, 2);
  timestamps << VectorXd::Ones(100), VectorXd::LinSpaced(100, 4e9, 4e9 + 19800);
  check_solution(ihs(timestamps, VectorXd(VectorXd::LinSpaced(100, 7, 9907)), S), Vector2d(-1999999993, 0.5), 1e-9);

  MatrixXd with_zero_column(400, 3);
  with_zero_column << p.A.col(0), VectorXd::Zero(400), p.A.col(1);
  check_solution(ihs(with_zero_column, p.b, S), VectorXd{{1.1, 0, 1.1}});
  check_solution(ihs(Eigen::SparseMatrix<double>(400, 2), p.b, S), Vector2d(0, 0));
  check_solution(ihs(MatrixXd(0, 2), VectorXd(), S), Vector2d(0, 0));
  check_solution(ihs(MatrixXd(400, 0), p.b, S), VectorXd());
}

TEST_CASE("ihs replaces a rank-deficient sketch, and sets sketch_replaced") {
  const MatrixXd A = MatrixXd::Identity(5000, 50);
  VectorXd b = VectorXd::Ones(5000);
  b.head(50).setLinSpaced(1, 50);
  for (Seed seed = 0; seed < 5; ++seed) {
    const CountSketch<double> S(200, seed);
    CHECK(ihs(A, b, S).sketch_replaced == ((S * A).cwiseAbs().rowwise().sum().maxCoeff() > 1));
    for (const auto& fit : {ihs(A, b, S), ihs(A, b, S, NonNegative()), ihs(A, b, S, L1Penalty{0})}) {
      CHECK(fit.converged());
      CHECK(compute_relative_error(fit.x, b.head(50)) < 1e-13);
    }
  }
}

TEST_CASE("ihs gives the same bits on any number of threads") {
  const auto p = support::make_dense_problem({.rows = 20000, .cols = 16, .condition = 100});
  const auto solve = [&](int thread_count) {
    const support::ScopedThreadCount threads(thread_count);
    return std::pair(ihs(p.A, p.b, SJLT<double>(160)).x, ihs(p.A, p.b, SJLT<double>(160), L1Ball{1}).x);
  };
  CHECK((solve(1) == solve(3)));
}

TEST_CASE("ihs names the invalid argument") {
  auto p = support::make_line_fit_problem(10);
  const SJLT<double> S(8);
  CHECK_THROWS_WITH(ihs(p.A, VectorXd(p.b.head(5)), S), ContainsSubstring("b has 5 rows"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, S, {.guess = VectorXd::Ones(3)}), ContainsSubstring("guess has 3"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, S, {.tolerance = -1}), ContainsSubstring("tolerance"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, S, {.max_iterations = -1}), ContainsSubstring("max_iterations"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, S, {.ridge = -1}), ContainsSubstring("ridge"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, ScaledSketch{S, 1}, {.fresh_sketch = true}), ContainsSubstring("fresh_sketch"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, SJLT<double>(2), {.step = StepRule::HeavyBall}), ContainsSubstring("heavy-ball"));
  CHECK_THROWS_WITH(ihs(Eigen::SparseMatrix<double>(40, 100000), p.b, S), ContainsSubstring("6000 columns"));
  p.b[7] = std::numeric_limits<double>::infinity();
  CHECK_THROWS_WITH(ihs(p.A, p.b, S), ContainsSubstring("b contains"));
  p.b[7] = 0;
  p.A(3, 1) = std::numeric_limits<double>::quiet_NaN();
  CHECK_THROWS_WITH(ihs(p.A, p.b, S), ContainsSubstring("A contains"));
  CHECK_THROWS_WITH(ihs(p.A, p.b, S, L1Penalty{1}), ContainsSubstring("A contains"));
}

}  // namespace ihs_least_squares
