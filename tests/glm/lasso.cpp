#include <sketchls/lasso.hpp>

#include "glm/checks.hpp"

namespace glm_lasso_tests {

using namespace glm_checks;

/// The optimality conditions for a canonical link.
void check_optimal(const MatrixXd& A, const VectorXd& y, const GlmLassoResult<double>& fit,
                   const VectorXd& offset = {}) {
  check_status(fit);
  const VectorXd residual = y - fit.predict(A, offset);
  const VectorXd g = A.transpose() * residual;
  double violation = std::abs(residual.sum());
  for (Index j = 0; j < g.size(); ++j)
    violation = std::max(
        violation, fit.x[j] == 0 ? std::abs(g[j]) - fit.lambda : std::abs(g[j] - std::copysign(fit.lambda, fit.x[j])));
  CHECK(violation <= 1e-7 * static_cast<double>(A.rows()));
  CHECK(fit.relative_gap <= 1e-10);
}

TEST_CASE("glm_lasso: every fit of a tall or wide path is optimal, and the first is just zero") {
  for (const Index m : {30, 600}) {
    const MatrixXd A = make_gaussian_matrix(m, 50, 1);
    const VectorXd offset = make_gaussian_vector(m, 4);
    const VectorXd y = draw_counts(make_predictors(MatrixXd(A.leftCols(5)), 1, 0, 2) + offset, 3);
    const auto path = glm_lasso_path(A, y, Poisson{}, {.intercept = true, .path_length = 12}, offset);
    for (const auto& fit : path.fits) check_optimal(A, y, fit, offset);
    CHECK(path.fits[0].x.norm() < 1e-9);
    CHECK(glm_lasso(A, y, Poisson{}, 0.99 * path.fits[0].lambda, {.intercept = true}, offset).x.norm() > 0);
    check_optimal(A, y,
                  glm_lasso(Sparse(A.sparseView()), y, Poisson{}, path.fits[6].lambda, {.intercept = true}, offset),
                  offset);
  }
}

TEST_CASE("glm_lasso: a quadratic loss gives the fit of lasso with every option") {
  const MatrixXd A = make_gaussian_matrix(80, 6, 1) * VectorXd::LinSpaced(6, 1, 50).asDiagonal();
  const VectorXd y = make_predictors(A, 2, 1, 2) + make_gaussian_vector(80, 3);
  for (const bool positive : {false, true}) {
    const LassoOptions<double> options{.ridge = 2,
                                       .l1_ratio = 0.7,
                                       .intercept = true,
                                       .weights = make_gaussian_vector(80, 4).cwiseAbs(),
                                       .standardise = true,
                                       .penalty_factors = {0, 1, 2, 1, 1, 0.5},
                                       .positive = positive};
    for (const double lambda : {0.0, 10.0})
      check_near(glm_lasso(A, y, Huber{1e6}, lambda, options).x, lasso(A, y, lambda, options).x, 1e-7);
  }
}

TEST_CASE("glm_lasso: only an unpenalised column separates rows") {
  const MatrixXd A{{0, 0}, {0, 0}, {1, 0}, {1, 0}, {0, 1}, {1, 1}};
  const VectorXd y{{2, 4, 5, 7, 0, 0}};
  check_optimal(A, y, glm_lasso(A, y, Poisson{}, 1, {.intercept = true}));
  const auto fit = glm_lasso(A, y, Poisson{}, 1, {.intercept = true, .penalty_factors = {1, 0}});
  check_status(fit, Status::Unbounded);
  CHECK(fit.separated_rows == Rows{4, 5});
  check_entries(VectorXd{{fit.x[0], fit.intercept}}, {std::log(11.0 / 7), std::log(3.5)},
                1e-7);  // the means are 7/2 and 11/2
}

TEST_CASE("glm_lasso_cv: the error is the held-out deviance, and the default grid reaches a column of small norm") {
  MatrixXd A = make_gaussian_matrix(300, 4, 1);
  const VectorXd y = draw_binary_responses(A.col(0) + 2 * A.col(1), 2);
  LassoOptions<double> options{.intercept = true, .lambdas = {8, 2}};
  for (int i = 0; i < 300; ++i) options.fold_of_row.push_back(i % 2);
  double deviance = 0;
  for (const int fold : {0, 1}) {
    const VectorXd training = VectorXd::NullaryExpr(300, [&](Index i) { return i % 2 == fold ? 0.0 : 1.0; });
    const VectorXd p = glm_lasso(A, y, Binomial{}, 1, {.intercept = true, .weights = training}).predict(A);
    for (Index i = fold; i < 300; i += 2) deviance -= 2 * std::log(y[i] > 0 ? p[i] : 1 - p[i]);
  }
  check_entries(glm_lasso_cv(A, y, Binomial{}, options).mean_error.tail(1), {deviance / 300}, 1e-7);

  A.col(1) *= 1e-5;
  const auto cv = glm_lasso_cv(A, y, Binomial{}, {.intercept = true, .path_length = 10});
  check_optimal(A, y, cv);
  CHECK(cv.mean_error[cv.best] < 1.1 * deviance / 300);
}

}  // namespace glm_lasso_tests
