// The optimality, step rules, duality gap and input types of regularized ihs.

#include <cmath>
#include <utility>

#include "ihs/optimality_conditions.hpp"

namespace ihs_regularized {

TEST_CASE("regularized ihs meets the optimality conditions on random problems") {
  RandomStream random(9);
  for (Seed seed = 0; seed < 60; ++seed) {
    const Index n = 2 + random.below(30);
    const support::DenseSpec spec{.rows = 2 + random.below(seed % 7 == 0 ? 30 : 700),
                                  .cols = n,
                                  .condition = std::pow(10, random.below(6)),
                                  .residual = std::pow(10, -random.below(4)),
                                  .rank = seed % 5 == 0 ? 2 : -1,
                                  .coherent = seed % 4 == 1,
                                  .scale_ratio = seed % 3 == 1 ? 1e6 : 1,
                                  .seed = seed};
    const Problem p = support::make_dense_problem(spec);
    const CountSketch<double> S(n * (2 + random.below(6)), seed);
    const double lambda = (p.A.transpose() * p.b).cwiseAbs().maxCoeff() * std::pow(10, -6 * random.uniform());
    const double l1_radius = p.x.lpNorm<1>() * std::pow(10, 0.5 - 2 * random.uniform());
    CAPTURE(seed, spec.rows, n, spec.condition, S.rows(), lambda, l1_radius);
    const auto solve_and_check = [&](const auto& h) {
      const auto fit = ihs(p.A, p.b, S, h);
      CHECK(fit.converged());
      CHECK(fit.iterations < 150);
      return fit.x;
    };
    CHECK(compute_elastic_net_violation(p, solve_and_check(L1Penalty{lambda}), lambda) < 1e-13);
    CHECK(compute_elastic_net_violation(p, solve_and_check(ElasticNet{lambda, 0.5}), lambda, 0.5) < 1e-13);
    CHECK(compute_ball_violation(p, solve_and_check(L1Ball{l1_radius}), l1_radius) < 1e-13);
    CHECK(compute_simplex_violation(p, solve_and_check(Simplex{l1_radius}), l1_radius) < 1e-13);
    CHECK(compute_bounds_violation(p, solve_and_check(NonNegative()), 0, infinity) < 1e-13);
    CHECK(compute_bounds_violation(p, solve_and_check(Bounds(0.1, 0.7)), 0.1, 0.7) < 1e-13);
  }
}

TEST_CASE("the penalised and the constrained LASSO agree under every step rule") {
  const auto step = GENERATE(StepRule::Unit, StepRule::HeavyBall, StepRule::LineSearch, StepRule::Conjugate);
  const IhsOptions<double> options{.step = step, .fresh_sketch = GENERATE(false, true)};
  CAPTURE(step, options.fresh_sketch);
  const Problem p = support::make_dense_problem({.rows = 1500, .cols = 16, .condition = 30});
  const SJLT<double> S(320);
  const double lambda = 0.02 * (p.A.transpose() * p.b).cwiseAbs().maxCoeff();
  const auto penalised = ihs(p.A, p.b, S, L1Penalty{lambda}, options);
  const auto constrained = ihs(p.A, p.b, S, L1Ball{penalised.x.lpNorm<1>()}, options);
  CHECK((penalised.converged() && constrained.converged()));
  CHECK_FALSE((penalised.sketch_replaced || constrained.sketch_replaced));
  CHECK(compute_elastic_net_violation(p, penalised.x, lambda) < 1e-13);
  CHECK(compute_relative_error(constrained.x, penalised.x) < 1e-11);
  CHECK((penalised.x.array() == 0).count() > 3);
  CHECK(((penalised.x.array() == 0) == (constrained.x.array() == 0)).all());
}

TEST_CASE("the duality gap of ihs bounds the excess objective, and the tolerance is relative") {
  const Problem p = support::make_dense_problem({.rows = 1000, .cols = 20, .condition = 10});
  const SJLT<double> S(60);
  const auto check = [&](const auto& h, double lambda) {
    const auto compute_objective = [&](const VectorXd& x) {
      return (p.b - p.A * x).squaredNorm() / 2 + lambda * x.lpNorm<1>();
    };
    const auto reference = ihs(p.A, p.b, S, h);
    const auto early = ihs(p.A, p.b, S, h, {.max_iterations = 2});
    CHECK(early.status == Status::IterationLimit);
    CHECK(early.duality_gap >= compute_objective(early.x) - compute_objective(reference.x));
    CHECK(early.residual_norm == Catch::Approx((p.b - p.A * early.x).norm()));
    const auto loose = ihs(p.A, p.b, S, h, {.tolerance = 1e-4});
    CHECK(loose.converged());
    CHECK(loose.iterations < reference.iterations);
    CHECK(loose.duality_gap <= 1e-4 * p.b.squaredNorm() / 2);
    CHECK(loose.duality_gap >= compute_objective(loose.x) - compute_objective(reference.x));
  };
  check(L1Penalty{5}, 5);
  check(L1Ball{8}, 0);
  check(Simplex{8}, 0);
  check(Bounds(-1, 1), 0);
  CHECK(std::isnan(ihs(p.A, p.b, S, NonNegative()).duality_gap));
}

TEST_CASE("the unit step diverges on a small sketch with a regularizer too") {
  const Problem p = support::make_dense_problem({.rows = 1000, .cols = 20});
  const SJLT<double> S(40);
  for (const auto& fit : {ihs(p.A, p.b, S, L1Penalty{1}, {.step = StepRule::Unit}),
                          ihs(p.A, p.b, S, L1Ball{2 * p.x.lpNorm<1>()}, {.step = StepRule::Unit})}) {
    CHECK(fit.status == Status::Diverged);
    CHECK(fit.residual_norm <= 10 * p.b.norm());
  }
}

TEST_CASE("regularized ihs takes sparse, matrix-free and float A, and regression terms") {
  const auto p = support::make_sparse_problem({.rows = 1000, .cols = 20, .nonzeros_per_row = 4});
  const support::RegressionSpec terms{2, true, support::make_random_weights(1000, 5)};
  const IhsOptions<double> options{.ridge = terms.ridge, .intercept = true, .weights = terms.weights};
  const SJLT<double> S(100);
  const auto fit = ihs(p.A, p.b, S, L1Penalty{30}, options);
  const Problem explicit_problem = support::make_explicit_problem(MatrixXd(p.A), p.b, terms);
  const VectorXd x = support::concatenate_unknowns(fit, terms);
  CHECK(fit.converged());
  CHECK(compute_violation(explicit_problem, x, [&](Index j) {
          return j == 20 ? std::pair(0.0, 0.0) : std::pair(x[j] > 0 ? 30.0 : -30.0, x[j] < 0 ? -30.0 : 30.0);
        }) < 1e-13);

  const auto matrix_free_operator = matrix_free(
      1000, 20, [&](const VectorXd& v) -> VectorXd { return p.A * v; },
      [&](const VectorXd& y) -> VectorXd { return p.A.transpose() * y; });
  CHECK(compute_relative_error(ihs(matrix_free_operator, p.b, S, L1Penalty{30}, options).x, fit.x) < 1e-12);

  const Eigen::MatrixXf A = MatrixXd(p.A).cast<float>();
  const Eigen::VectorXf b = p.b.cast<float>();
  const auto check_float_agrees = [&](const auto& h) {
    const auto single = ihs(A, b, S, h);
    CHECK(single.converged());
    CHECK(compute_relative_error(single.x.template cast<double>(), ihs(p.A, p.b, S, h).x) < 2e-5);
  };
  check_float_agrees(L1Penalty{30});
  check_float_agrees(Simplex{3});
}

}  // namespace ihs_regularized
