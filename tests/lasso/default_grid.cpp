// The default grid of `lasso_cv` contains the minimum of the validation error.

#include <cmath>
#include <utility>
#include <variant>

#include "fit/read/read.hpp"
#include "lasso/checks.hpp"
#include "support/data.hpp"

namespace lasso_default_grid {

using namespace lasso_checks;
using Catch::Matchers::ContainsSubstring;

TEST_CASE("lasso_cv: converges to the minimum on nearly collinear spectra") {
  const auto file = find_data_file("csv/meats.csv");
  if (!file) SKIP("no meats data");
  const fit::Dataset data =
      fit::read_dataset(file->string(), {.target = "fat", .drop = {"rownames", "water", "protein"}});
  const auto& A = std::get<MatrixXd>(data.A);
  REQUIRE(A.cols() == 100);
  for (const double path_ratio : {0.0, 1e-6, 1e-9}) {
    const Options options{.intercept = true, .standardise = true, .path_ratio = path_ratio};
    const auto cv = lasso_cv(A, data.b, options);
    CAPTURE(path_ratio, cv.reason);
    CHECK(cv.path.converged());
    CHECK(cv.mean_error[cv.best] < 4.9);
    CHECK(cv.best + 1 < cv.mean_error.size());
    check_optimal(A, data.b, cv, options);
  }
}

TEST_CASE("lasso_cv: finds a column of small norm beyond a plateau") {
  const auto [m, n] = GENERATE(std::pair(120, 20), std::pair(60, 36));
  const double l1_ratio = GENERATE(1.0, 0.5);
  CAPTURE(m, n, l1_ratio);
  MatrixXd A = make_gaussian_matrix(m, n, 1);
  const VectorXd b = A.col(0) + 0.01 * make_gaussian_vector(m, 2);
  A.col(0) *= 1e-9;
  const auto check = [&](const auto& stored) {
    const Options options{.l1_ratio = l1_ratio, .intercept = true, .path_length = 10};
    const auto cv = lasso_cv(stored, b, options);
    CHECK(cv.mean_error[cv.best] < 1e-3);
    CHECK(std::ssize(cv.path.fits) == cv.mean_error.size());
    check_optimal(A, b, cv, options);
  };
  check(A);
  check(make_matrix_free_operator(A));
}

TEST_CASE("lasso_cv: small errors of an ill-conditioned A are those of least squares on each fold") {
  // The rounding errors of the Gram matrices exceed these validation errors.
  MatrixXd A = make_gaussian_matrix(60, 3, 1);
  const VectorXd b = A.col(2) + 0.01 * make_gaussian_vector(60, 2);
  A.col(2) = A.col(1) + 1e-8 * A.col(2);
  Options options;
  for (int i = 0; i < 60; ++i) options.fold_of_row.push_back(i / 30);
  const double expected = ((A.topRows(30) * lstsq(A.bottomRows(30), b.tail(30)).x - b.head(30)).squaredNorm() +
                           (A.bottomRows(30) * lstsq(A.topRows(30), b.head(30)).x - b.tail(30)).squaredNorm()) /
                          60;
  options.lambdas = {1e-15};
  options.tolerance = 1e-7;
  const auto cv = lasso_cv(A, b, options);
  INFO(cv.reason);
  CHECK(cv.converged());
  CHECK(cv.mean_error[0] == Catch::Approx(expected).epsilon(1e-3));
}

TEST_CASE("lasso_cv: a grid is not extended if it is given, or if its minimum is interior") {
  for (const auto& [m, n] : {std::pair(300, 40), std::pair(60, 200)}) {
    const auto p = make_lasso_problem({.rows = m, .cols = n, .nonzero_interval = 40, .noise = 0.5});
    CHECK(lasso_cv(p.A, p.b).path.fits.size() == 100);
  }
  const auto exact = make_lasso_problem({.rows = 100, .cols = 10, .nonzero_interval = 2, .noise = 0});
  CHECK(lasso_cv(exact.A, exact.b, {.lambdas = {10, 1}}).path.fits.size() == 2);
  CHECK(lasso_cv(exact.A, exact.b, {.path_length = 7, .path_ratio = 1e-3}).path.fits.size() == 7);
  const auto cv = lasso_cv(exact.A, exact.b, {.path_length = 7});
  CHECK(cv.path.fits[6].lambda == Catch::Approx(1e-3 * compute_lambda_max(exact)).epsilon(1e-12));
  CHECK(cv.mean_error[cv.best] < 1e-10 * exact.b.squaredNorm() / 100);
}

TEST_CASE("lasso_cv: extends its grid upward where the folds' gradients cancel") {
  const MatrixXd A = MatrixXd::Ones(4, 1);
  const VectorXd b{{1, 1, -1, -0.99}};
  const auto cv = lasso_cv(A, b, {.fold_of_row = {0, 0, 1, 1}});
  CHECK((cv.converged() && cv.x.isZero(0)));
  CHECK(cv.mean_error[cv.best] == Catch::Approx(b.squaredNorm() / 4));
  CHECK(cv.lambda >= 4);
  CHECK(cv.lambda == cv.path.fits[cv.best].lambda);
}

TEST_CASE("lasso: the reason names the penalty, and for cross-validation the fold") {
  const MatrixXd A = MatrixXd::Ones(4, 1);
  const VectorXd b{{1, 1, -1, -1}};
  const auto cv = lasso_cv(A, b, {.lambdas = {8, 0.5}, .fold_of_row = {1, 1, 3, 3}, .max_iterations = 0});
  CHECK(cv.status == Status::IterationLimit);
  CHECK_THAT(cv.reason, ContainsSubstring("without fold 1") && ContainsSubstring("at lambda = 0.5: max_iterations"));
  CHECK_THAT(lasso(A, VectorXd::Ones(4), 2, {.max_iterations = 0}).reason,
             ContainsSubstring("gap 0.25 exceeds the tolerance 1e-10"));
  const auto path = lasso_path(A, VectorXd::Ones(4), {.callback = [](const auto&) { return false; }});
  CHECK_THAT(path.fits.back().reason, ContainsSubstring("callback"));
  CHECK(path.fits.front().reason.empty());
}

}  // namespace lasso_default_grid
