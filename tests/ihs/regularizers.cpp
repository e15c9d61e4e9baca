// User-defined regularizers, the proximal operators of the built-in ones, and their validation.

#include <cmath>

#include "ihs/optimality_conditions.hpp"

namespace ihs_regularized {

/// A user-defined penalty, weight·‖x‖₂, with only a proximal operator.
struct NormPenalty {
  double weight;

  [[nodiscard]] VectorXd prox(const VectorXd& v, double t) const {
    return v.norm() > t * weight ? VectorXd(v * (1 - t * weight / v.norm())) : VectorXd(0 * v);
  }
};

struct UserNonNegative {
  [[nodiscard]] VectorXd prox(const VectorXd& v, double /*t*/) const { return v.cwiseMax(0); }
};

struct ConstantProx {
  VectorXd output;
  [[nodiscard]] VectorXd prox(const VectorXd& /*v*/, double /*t*/) const { return output; }
};

TEST_CASE("a user-defined regularizer needs only a proximal operator") {
  const double scale_ratio = GENERATE(1.0, 30.0);
  const Problem p = support::make_dense_problem({.rows = 800, .cols = 15, .condition = 20, .scale_ratio = scale_ratio});
  const SJLT<double> S(60);
  const auto fit = ihs(p.A, p.b, S, NormPenalty{40});
  CHECK(fit.converged());
  CHECK(compute_relative_error(compute_negative_gradient(p, fit.x), 40 * fit.x.normalized()) < 1e-11);
  const auto non_negative_fit = ihs(p.A, p.b, S, UserNonNegative{});
  CHECK(non_negative_fit.converged());
  CHECK(compute_bounds_violation(p, non_negative_fit.x, 0, infinity) < 1e-13);
}

TEST_CASE("a scalar-step proximal operator on badly scaled columns does not report false convergence") {
  const Problem p = support::make_dense_problem({.rows = 200, .cols = 4, .scale_ratio = 1e12});
  const auto fit = ihs(p.A, p.b, SJLT<double>(40), UserNonNegative{}, {.max_iterations = 20});
  CHECK((!fit.converged() || compute_bounds_violation(p, fit.x, 0, infinity) < 1e-13));
}

TEST_CASE("the projections are the nearest points in their metric") {
  for (Seed seed = 0; seed < 50; ++seed) {
    const VectorXd v = 3 * support::make_gaussian_vector(7, seed);
    const VectorXd t = (3 * support::make_gaussian_vector(7, seed + 100)).array().exp();
    // At the projection, no feasible direction decreases the distance.
    const auto check = [&](const auto& set) {
      VectorXd x = set.prox(v, t);
      const VectorXd g = (v - x).cwiseQuotient(t);
      CHECK(std::abs(set.gap(x, g)) <= 1e-12 * (g.norm() + 1));
      return x;
    };
    CHECK(check(Simplex{2}).sum() == Catch::Approx(2).epsilon(1e-14));
    CHECK(check(L1Ball{2}).lpNorm<1>() <= 2 + 1e-14);
    CHECK(check(Bounds(-1, 2)) == v.cwiseMax(-1).cwiseMin(2));
  }
  CHECK(L1Penalty{2}.prox(Vector2d(-5, 1), Vector2d(1, 1)) == Vector2d(-3, 0));
  CHECK(ElasticNet{2, 1}.prox(Vector2d(-5, 9), Vector2d(1, 3)) == Vector2d(-1.5, 0.75));
}

TEST_CASE("an invalid regularizer is rejected") {
  const Problem p = support::make_line_fit_problem(10);
  const auto check_throws = [&](const auto& h, const char* expected_message) {
    CHECK_THROWS_WITH(ihs(p.A, p.b, SJLT<double>(8), h), ContainsSubstring(expected_message));
  };
  check_throws(L1Penalty{-1}, "lambda");
  check_throws(L1Penalty{std::nan("")}, "lambda");
  check_throws(ElasticNet{-1, 1}, "l1");
  check_throws(ElasticNet{1, infinity}, "l2");
  check_throws(L1Ball{-1}, "radius");
  check_throws(Simplex{-1}, "total");
  check_throws(Bounds(1, 0), "no x is feasible");
  check_throws(Bounds(infinity, infinity), "no x is feasible");
  check_throws(Bounds(std::nan(""), 1), "NaN");
  check_throws(Bounds(VectorXd::Zero(3), VectorXd::Ones(3)), "lower has 3 entries");
  check_throws(ConstantProx{VectorXd::Zero(5)}, "prox has 5 entries");
  check_throws(ConstantProx{Vector2d(0, infinity)}, "prox contains");
}

}  // namespace ihs_regularized
