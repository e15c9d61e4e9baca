// The calls that docs/migrating.md equates, against values from statsmodels 0.14.6, scikit-learn 1.9.0, glmnet 5.0 and
// fixest 0.14.2. compare.py runs those libraries on more inputs.

#include <cmath>
#include <vector>

#include <sketchls/lasso.hpp>
#include <sketchls/least_squares_solver.hpp>
#include <sketchls/ridge_cv.hpp>

#include "support/catch.hpp"

namespace migration_tests {

using Catch::Approx;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using sketchls::LeastSquaresSolver;

constexpr int m = 40;

struct Data {
  MatrixXd A{MatrixXd::Zero(m, 3)};
  VectorXd b{VectorXd::Zero(m)};
  VectorXd weights{VectorXd::Zero(m)};  ///< 0, 1, 2, 0, …

  Data() {
    for (int i = 0; i < m; ++i) {
      A.row(i) << std::sin(i), i % 7, std::sqrt(i);
      b[i] = std::cos(3 * i) * (1 + i % 7) + 0.5 * i;
      weights[i] = i % 3;
    }
  }

  /// A with a fourth column that depends on the second and third.
  [[nodiscard]] MatrixXd make_dependent_matrix() const {
    MatrixXd dependent(m, 4);
    dependent << A, A.col(1) + 2 * A.col(2);
    return dependent;
  }
};

void check_fit(const sketchls::Result<double>& fit, const VectorXd& x, double intercept) {
  CHECK(fit.converged());
  CHECK(fit.x.isApprox(x, 1e-9));
  CHECK(fit.intercept == Approx(intercept).epsilon(1e-9));
}

TEST_CASE("migration: statsmodels, with dependent columns and without the rows of weight 0") {
  const Data data;
  const MatrixXd A = data.make_dependent_matrix();
  std::vector<int> groups(m);
  for (int i = 0; i < m; ++i) groups[i] = i / 5;
  const LeastSquaresSolver<MatrixXd> solver(A, {.intercept = true, .weights = data.weights});
  const auto get_error = [&](const sketchls::CovarianceOptions& options) {
    return std::sqrt(solver.covariance(data.b, options)(0, 0));
  };
  // WLS(b[w > 0], add_constant(A)[w > 0], w[w > 0]) has 26 rows, 5 columns and rank 4.
  CHECK(get_error({}) == Approx(0.8955103480467).epsilon(1e-11));
  CHECK(get_error({.robust = true}) == Approx(0.986142164575).epsilon(1e-11));
  CHECK(get_error({.clusters = groups}) == Approx(0.9927074661734 * std::sqrt(21.0 / 22)).epsilon(1e-11));
  CHECK(get_error({.dispersion = 2}) == Approx(0.3127120487936).epsilon(1e-11));
  CHECK(solver.fit(data.b).r_squared == Approx(0.7721312164201).epsilon(1e-11));
  // OLS(b, A).fit().rsquared, which is not centred.
  CHECK(sketchls::lstsq(data.A, data.b).r_squared == Approx(0.909454817019).epsilon(1e-11));
}

TEST_CASE("migration: scikit-learn, for a wide A and for weighted leave-one-out") {
  const Data data;
  // LinearRegression() leaves the intercept out of the minimum norm.
  const MatrixXd wide = data.make_dependent_matrix().topRows(3);
  check_fit(sketchls::lstsq(wide, data.b.head(3), {.intercept = true}),
            VectorXd{{-7.830419572242, 6.974347830074, -3.398329349226, 0.1776891316216}}, 1);
  // RidgeCV(alphas=[10, 1, 0.1], store_cv_results=True).fit(A, b, w).cv_results_.sum(0) / w.sum()
  const VectorXd weights = data.weights.array() + 1;
  const auto cv = sketchls::ridge_cv(data.A, data.b, {.ridges = {10, 1, 0.1}, .intercept = true, .weights = weights});
  CHECK(cv.mean_error.isApprox(VectorXd{{13.04471545063, 13.22215734953, 13.25630906295}}, 1e-11));
}

TEST_CASE("migration: glmnet, with and without an intercept, and its elastic net") {
  const Data data;
  const auto compute_deviation = [](const VectorXd& v) { return std::sqrt((v.array() - v.mean()).square().mean()); };
  // glmnet(A, b, lambda = 0.1, control = list(thresh = 1e-24)), then with intercept = FALSE, and with alpha = 0.3.
  check_fit(sketchls::lasso(data.A, data.b, 0.1 * m, {.intercept = true, .standardise = true}),
            VectorXd{{0, -0.0237465399252, 3.46619349612}}, -4.47534113745);
  VectorXd deviations(3);
  for (int j = 0; j < 3; ++j) deviations[j] = compute_deviation(data.A.col(j));
  check_fit(sketchls::lasso(data.A, data.b, 0.1 * m, {.penalty_factors = deviations}),
            VectorXd{{0, -0.305895754096, 2.69504387411}}, 0);
  const double ridge = 0.1 * 0.7 * m / compute_deviation(data.b);
  check_fit(sketchls::lasso(data.A, data.b, 0.1 * 0.3 * m, {.ridge = ridge, .intercept = true, .standardise = true}),
            VectorXd{{0, -0.0598681437335, 3.47824760108}}, -4.42130247316);
}

TEST_CASE("migration: fixest, with singletons and several connected components") {
  const Data data;
  constexpr int worker_count = 22;
  MatrixXd dense = MatrixXd::Zero(m, 2 + worker_count + 9);
  dense.leftCols(2) = data.A.leftCols(2);
  std::vector<int> firms(m);
  for (int i = 0; i < m; ++i) {
    firms[i] = (i + 1) / 5;
    dense(i, 2 + (i < 36 ? i / 2 : i - 18)) = 1;
    dense(i, 2 + worker_count + firms[i]) = 1;
  }
  // feols(b ~ x1 + x2 | worker + firm, cluster = ~firm, ssc = ssc(K.fixef = "full", K.exact = TRUE), fixef.rm = "none")
  const Eigen::SparseMatrix<double> A = dense.sparseView();
  const LeastSquaresSolver<Eigen::SparseMatrix<double>> solver(A);
  CHECK(solver.solve(data.b).head(2).isApprox(VectorXd{{0.812889053549, 0.0393545286823}}, 1e-8));
  const VectorXd errors = solver.covariance(data.b, {.clusters = firms, .columns = {0, 1}}).diagonal().cwiseSqrt();
  CHECK(errors.isApprox(VectorXd{{3.29846365499, 0.834192109332}}, 1e-8));
}

}  // namespace migration_tests
