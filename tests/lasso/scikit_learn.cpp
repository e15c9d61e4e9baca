// Reference values from scikit-learn 1.9.0, whose alpha is λ over the total weight. Each comment gives the call, made
// with max_iter=10**6 and tol=1e-15 (1e-13 for a9a) on the same file. All fit an intercept.

#include <variant>

#include "fit/read/read.hpp"
#include "lasso/checks.hpp"
#include "support/data.hpp"

namespace lasso_scikit_learn {

using namespace lasso_checks;

TEST_CASE("lasso: scikit-learn's coefficients on diabetes") {
  const auto file = find_data_file("csv/diabetes.tab.txt");
  if (!file) SKIP("no diabetes data");
  const fit::Dataset data = fit::read_dataset(file->string(), {.target = "Y"});
  const auto& A = std::get<MatrixXd>(data.A);
  const Index m = A.rows();
  const auto check = [&](double alpha, Options options, const VectorXd& x, double intercept) {
    options.intercept = true;
    const double weight = options.weights.size() > 0 ? options.weights.sum() : static_cast<double>(m);
    for_each_storage_format(A, [&](const auto& stored) {
      const auto result = lasso(stored, data.b, alpha * weight, options);
      check_converged_solution(result, x, 1e-9);
      CHECK(count_nonzero_entries(result.x) == count_nonzero_entries(x));
      CHECK(result.intercept == Catch::Approx(intercept).epsilon(1e-9));
    });
  };

  // Lasso(alpha=5).fit(X, y)
  check(5, {},
        VectorXd{{-0.0117732702952, 0, 6.18664857153, 1.00447472672, 1.2407945881, -1.34553131205, -2.0729390014, 0, 0,
                  0.3145361039}},
        -110.397012654);
  // ElasticNet(alpha=2, l1_ratio=0.5).fit(X, y)
  check(2, {.l1_ratio = 0.5},
        VectorXd{{-0.0414109858005, -2.96343827369, 5.91946146541, 1.04932794759, 1.24282929734, -1.34995029157,
                  -2.12839085013, 0, 1.10805271278, 0.358919510421}},
        -108.112931711);
  // Lasso(alpha=5).fit(X, y, sample_weight=1 + arange(442) % 3)
  check(5, {.weights = VectorXd::NullaryExpr(m, [](Index i) { return static_cast<double>(1 + i % 3); })},
        VectorXd{{-0.0590302150372, 0, 6.02219348068, 0.957761164008, 1.09528448663, -1.16279867031, -2.031972871, 0, 0,
                  0.31363690808}},
        -94.7220035105);
  // Lasso(alpha=1).fit(X / X.std(0), y).coef_ / X.std(0)
  check(1, {.standardise = true},
        VectorXd{{0, -18.6761707019, 5.62674455137, 1.01978608531, -0.139979836624, 0, -0.822222607274, 0,
                  46.8013928176, 0.223095321041}},
        -235.544552562);

  // LassoCV(alphas=[100, 30, 10, 3, 1, 0.3, 0.1], cv=PredefinedSplit(arange(442) % 2)).fit(X, y).mse_path_.mean(1)
  Options options{.intercept = true};
  for (const double alpha : {100., 30., 10., 3., 1., 0.3, 0.1}) options.lambdas.push_back(442 * alpha);
  for (int i = 0; i < m; ++i) options.fold_of_row.push_back(i % 2);
  const auto cv = lasso_cv(A, data.b, options);
  check_close(cv.mean_error,
              VectorXd{{4199.091863717, 3402.888173060, 3315.456840423, 3279.785797671, 3169.416904724, 3166.022422806,
                        3175.809109009}},
              1e-9);
  CHECK(cv.lambda == 442 * 0.3);
}

TEST_CASE("lasso: scikit-learn's objective on a9a, which is rank-deficient") {
  const auto file = find_data_file("libsvm/a9a");
  if (!file) SKIP("no a9a data");
  const fit::Dataset data = fit::read_dataset(file->string(), {});
  const auto& A = std::get<fit::Sparse>(data.A);
  const auto m = static_cast<double>(A.rows());
  const auto check = [&](const LassoResult<double>& result, double expected) {
    const VectorXd r = (data.b - A * result.x).array() - result.intercept;
    CHECK(result.converged());
    CHECK(0.5 * r.squaredNorm() + result.lambda * result.x.lpNorm<1>() == Catch::Approx(expected).epsilon(1e-10));
  };
  // ½‖y − model.predict(X)‖² + alpha·m·‖model.coef_‖₁ for model = Lasso(alpha, precompute=True).fit(X.toarray(), y)
  for (const auto& [alpha, objective] : {std::pair(1e-2, 8499.580135437), std::pair(1e-3, 7513.844889002)}) {
    check(lasso(A, data.b, alpha * m, {.intercept = true}), objective);
    check(lasso(Sparse(A), data.b, alpha * m, {.intercept = true}), objective);
    check(lasso(MatrixXd(A), data.b, alpha * m, {.intercept = true}), objective);
    check(lasso_path(A, data.b, {.intercept = true, .lambdas = {m, 0.1 * m, alpha * m}}).fits[2], objective);
  }
  const auto cv = lasso_cv(A, data.b, {.intercept = true, .standardise = true, .path_ratio = 1e-5});
  CHECK((cv.converged() && cv.path.converged()));
}

}  // namespace lasso_scikit_learn
