#include <cmath>
#include <limits>

#include "lasso/checks.hpp"

namespace lasso_known_answers {

using namespace lasso_checks;

const MatrixXd P{{1, 0}, {1, 1}, {1, 2}, {1, 3}};
const VectorXd p{{1, 3, 2, 5}};

/// Checks every storage format, matrix-free included, also with the rows replicated.
void check_all_formats(const MatrixXd& A, const VectorXd& b, double lambda, const VectorXd& expected, double tolerance,
                       Options options = {}) {
  const double ridge = options.ridge;
  for (const int copies : {1, 3000}) {
    CAPTURE(copies, lambda);
    const MatrixXd stacked = A.replicate(copies, 1);
    const VectorXd rhs = b.replicate(copies, 1);
    options.ridge = ridge * copies;
    const auto check = [&](const auto& stored) {
      const auto fit = lasso(stored, rhs, lambda * copies, options);
      check_converged_solution(fit, expected, tolerance);
      for (Index j = 0; j < expected.size() && lambda > 0; ++j) CHECK((fit.x(j) == 0) == (expected(j) == 0));
    };
    for_each_storage_format(stacked, check);
    check(make_matrix_free_operator(stacked));
  }
}

TEST_CASE("lasso: a zero response or a large penalty gives exactly zero") {
  for (const VectorXd& guess : {VectorXd(), VectorXd{{1, 1}}}) {
    check_all_formats(P, VectorXd::Zero(4), 1, VectorXd::Zero(2), 0, {.guess = guess});
    check_all_formats(P, VectorXd{{1, -1, -1, 1}}, 1, VectorXd::Zero(2), 0, {.guess = guess});
    for (const double lambda : {22., 100., 1e300})
      check_all_formats(P, p, lambda, VectorXd::Zero(2), 0, {.guess = guess});
  }
  const auto path = lasso_path(P, VectorXd::Zero(4));
  CHECK(path.fits.size() == 100);
  CHECK(path.converged());
  for (const auto& fit : path.fits) CHECK(fit.x.isZero(0));
  const auto cv = lasso_cv(P, VectorXd::Zero(4), {.folds = 2});
  CHECK((cv.converged() && cv.x.isZero(0) && cv.duality_gap == 0));
}

TEST_CASE("lasso: zero columns and empty matrices") {
  check_all_formats(MatrixXd{{1, 0, 0}, {1, 0, 1}, {1, 0, 2}, {1, 0, 3}}, p, 1, VectorXd{{0.7, 0, 1.2}}, 1e-12);
  check_all_formats(MatrixXd::Zero(4, 2), p, 1, VectorXd::Zero(2), 0);
  check_all_formats(MatrixXd::Zero(4, 2), p, 0, VectorXd::Zero(2), 0);
  check_converged_solution(lasso(MatrixXd(0, 2), VectorXd(), 1), VectorXd::Zero(2), 0);
  CHECK(lasso(MatrixXd(4, 0), p, 1, {.intercept = true}).intercept == 2.75);
  CHECK(lasso_path(MatrixXd(0, 2), VectorXd()).converged());
  CHECK(lasso_cv(MatrixXd(4, 0), p, {.intercept = true, .folds = 2}).intercept == 2.75);
  check_converged_solution(lasso(P, p, 1, {.weights = VectorXd::Zero(4), .standardise = true}), VectorXd::Zero(2), 0);
}

TEST_CASE("lasso: a constant column is left to the intercept") {
  const MatrixXd A{{0.1, 0}, {0.1, 1}, {0.1, 2}, {0.1, 3}};
  check_all_formats(A, p, 1, VectorXd{{0, 0.9}}, 1e-12, {.intercept = true, .penalty_factors = VectorXd{{0, 1}}});
  check_all_formats(A, p, 1, VectorXd{{0, 1.1 - std::sqrt(0.05)}}, 1e-12, {.intercept = true, .standardise = true});
}

TEST_CASE("lasso: the solution is invariant under scaling") {
  for (const double s : {1., 1e-4, 1e-150, 1e150})
    check_all_formats(s * P, s * p, 15 * s * s, VectorXd{{0, 0.5}}, 1e-12);
  for (const double s : {1e-6, 1e-170, 1e170}) {
    CAPTURE(s);
    check_all_formats(s * P, s * p, 0, VectorXd{{1.1, 1.1}}, 1e-12);
    CHECK(lasso(s * P, p, 15 * s).x(1) * s == Catch::Approx(0.5).epsilon(1e-12));
    CHECK(lasso(P, s * p, 15 * s).x(1) / s == Catch::Approx(0.5).epsilon(1e-12));
    CHECK(lasso_path(P, s * p).fits[0].lambda / s == Catch::Approx(22).epsilon(1e-12));
    CHECK(lasso_cv(s * P, p, {.folds = 4}).best == lasso_cv(P, p, {.folds = 4}).best);
  }
  CHECK_THROWS_WITH(lasso_path(1e170 * P, 1e170 * p), Catch::Matchers::ContainsSubstring("rescale"));
  const MatrixXf small = 1e-20F * P.cast<float>();
  check_converged_solution(lasso(small, 1e-20F * p.cast<float>(), 15e-40), Eigen::VectorXf{{0, 0.5F}}, 1e-5);
}

TEST_CASE("lasso: a tiny penalty does not stop early") {
  const MatrixXd A{{1, 0, 1}, {0, 1, 1}};
  for (const double tolerance : {1e-10, 1e-4}) {
    for (const double lambda : {1e-6, 1e-11}) {
      check_all_formats(A, VectorXd{{1, 1}}, lambda, VectorXd{{0, 0, 1 - lambda / 2}}, 1e-12, {.tolerance = tolerance});
    }
  }
  const MatrixXd nearly_singular{{1, 1.001}, {1, 0.999}};
  for (const double lambda : {0., 1e-20})
    check_all_formats(nearly_singular, VectorXd{{0.998, 1.002}}, lambda, VectorXd{{3, -2}}, 1e-8);
}

TEST_CASE("lasso: without an l1 term it is lstsq") {
  check_all_formats(P, p, 0, VectorXd{{11. / 13, 44. / 39}}, 1e-12, {.ridge = 1, .guess = VectorXd{{10, -10}}});
  check_all_formats(P, p, 5, VectorXd{{1.1, 1.1}}, 1e-12, {.penalty_factors = VectorXd::Zero(2)});
  const auto ill_conditioned = make_dense_problem({.rows = 500, .cols = 30, .condition = 1e10});
  const auto fit = lasso(ill_conditioned.A, ill_conditioned.b, 0);
  CHECK(fit.converged());
  check_stable(ill_conditioned, fit.x);
  const auto wide = make_lasso_problem({.rows = 20, .cols = 60});
  check_converged_solution(lasso(wide.A, wide.b, 0), lstsq(wide.A, wide.b).x, 1e-12);
  for_each_storage_format(MatrixXd{{0}, {0}, {1}, {2}, {0}}, [](const auto& A) {
    const auto line_fit =
        lasso(A, VectorXd{{5, 7, 8, 12, 6}}, 0, {.intercept = true, .weights = VectorXd{{1, 2, 1, 3, 1}}});
    check_converged_solution(line_fit, VectorXd{{157. / 55}}, 1e-12);
    CHECK(line_fit.intercept == Catch::Approx(337. / 55).epsilon(1e-12));
  });
}

TEST_CASE("lasso: an invalid argument is rejected with its name") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr double inf = std::numeric_limits<double>::infinity();
  for (const double lambda : {-1., nan, inf}) check_rejected("lambda", [&] { (void)lasso(P, p, lambda); });
  const auto check_all_reject = [](const char* name, const auto& A, const VectorXd& b, Options options) {
    options.folds = 2;
    check_rejected(name, [&] { (void)lasso(A, b, 100, options); });
    check_rejected(name, [&] { (void)lasso_path(A, b, options); });
    check_rejected(name, [&] { (void)lasso_cv(A, b, options); });
  };
  for (const double non_finite : {nan, inf}) {
    MatrixXd A = P;
    A(2, 1) = non_finite;
    for_each_storage_format(A, [&](const auto& stored) { check_all_reject("A", stored, p, {}); });
    check_all_reject("A", A, p, {.intercept = true, .weights = VectorXd{{1, 1, 0, 1}}});
    check_all_reject("b", P, VectorXd{{1, non_finite, 2, 5}}, {});
    check_all_reject("penalty_factors", P, p, {.penalty_factors = VectorXd{{1, non_finite}}});
    check_all_reject("guess", P, p, {.guess = VectorXd{{1, non_finite}}});
  }
  check_all_reject("b", P, VectorXd::Ones(3), {});
  check_all_reject("ridge", P, p, {.ridge = -1});
  check_all_reject("l1_ratio", P, p, {.l1_ratio = 0});
  check_all_reject("weights", P, p, {.weights = VectorXd{{1, -1, 1, 1}}});
  check_all_reject("weights", P, p, {.weights = VectorXd::Ones(3)});
  check_all_reject("penalty_factors", P, p, {.penalty_factors = VectorXd{{1, -1}}});
  check_all_reject("penalty_factors", P, p, {.penalty_factors = VectorXd::Ones(3)});
  check_all_reject("tolerance", P, p, {.tolerance = -1});
  check_rejected("lambdas", [] { (void)lasso_path(P, p, {.lambdas = {1, -1}}); });
  check_rejected("path_length", [] { (void)lasso_path(P, p, {.path_length = 0}); });
  check_rejected("path_ratio", [] { (void)lasso_path(P, p, {.path_ratio = 1}); });
  for (const int folds : {1, 5}) check_rejected("folds", [&] { (void)lasso_cv(P, p, {.folds = folds}); });
  check_rejected("folds", [] { (void)lasso_cv(P, p, {.fold_of_row = {1, 1, 1, 1}}); });
  check_rejected("fold_of_row", [] { (void)lasso_cv(P, p, {.fold_of_row = {0, 1}}); });
  check_rejected("fold_of_row", [] { (void)lasso_cv(P, p, {.fold_of_row = {0, 1, -1, 1}}); });
  check_rejected("fold_of_row", [] { (void)lasso_cv(MatrixXd(0, 1), VectorXd(), {.fold_of_row = {0}}); });
}

}  // namespace lasso_known_answers
