#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include <sketchls/ridge_cv.hpp>

#include "ridge/oracle.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace ridge_tests {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using sketchls::ridge_cv;
using sketchls::ridge_path;
using support::make_gaussian_matrix;
using support::make_gaussian_vector;
using Sparse = Eigen::SparseMatrix<double>;

std::vector<int> make_singleton_folds(Index rows) {
  std::vector<int> folds(rows);
  std::ranges::iota(folds, 0);
  return folds;
}

/// Two sets of indicators, which depend on each other; the first three groups have one row each.
MatrixXd make_indicators(Index rows) {
  MatrixXd A = MatrixXd::Zero(rows, 13);
  for (Index i = 0; i < rows; ++i) A(i, i < 3 ? i : 3 + i % 7) = A(i, 10 + i % 3) = 1;
  return A;
}

MatrixXd grade_columns(MatrixXd A, double ratio) {
  for (Index j = 0; j < A.cols(); ++j) A.col(j) /= support::compute_geometric_term(j * 3 % A.cols(), A.cols(), ratio);
  return A;
}

struct Shape {
  std::string name;
  MatrixXd A;
  std::vector<double> ridges;
  double tolerance = 1e-9;
};

std::vector<Shape> make_shapes() {
  const auto make_conditioned = [](Index rows, Index cols, double condition) {
    return support::make_dense_problem({.rows = rows, .cols = cols, .condition = condition}).A;
  };
  MatrixXd outlier = make_gaussian_matrix(30, 4, 1);
  outlier.row(5) *= 1e6;
  MatrixXd long_column = make_gaussian_matrix(15, 31, 2);
  long_column.col(7) *= 1e14;
  MatrixXd repeated = make_gaussian_matrix(16, 40, 3);
  repeated.row(4) = repeated.row(9);
  MatrixXd mixed(40, 15);
  mixed << make_indicators(40), 1e4 * make_gaussian_vector(40, 4), VectorXd::Constant(40, 3);
  MatrixXd powers(40, 10);
  for (Index j = 0; j < 10; ++j) powers.col(j) = VectorXd::LinSpaced(40, 0, 1).array().pow(j + 1);
  return {{"tall", make_gaussian_matrix(40, 7, 5), {1e3, 1, 1e-3, 0}},
          {"one column", make_gaussian_matrix(9, 1, 6), {1, 0}},
          {"square", make_gaussian_matrix(20, 20, 7), {10, 1e-2, 1e-14}},
          {"wide", make_gaussian_matrix(15, 50, 8), {1e3, 1, 1e-14}},
          {"ill-conditioned", make_conditioned(40, 10, 1e12), {1, 1e-6, 1e-12}, 1e-7},
          {"ill-conditioned and square", make_conditioned(20, 20, 1e12), {1, 1e-6, 1e-12}, 1e-7},
          {"ill-conditioned and wide", make_conditioned(14, 40, 1e10), {1, 1e-6, 1e-12}, 1e-7},
          {"powers", powers, {1, 1e-8, 1e-16, 0}, 1e-7},
          {"graded", grade_columns(make_gaussian_matrix(40, 7, 9), 1e24), {1e30, 1e10, 1, 0}},
          {"graded and ill-conditioned", grade_columns(make_conditioned(40, 7, 1e5), 1e18), {1e20, 1, 1e-8, 0}, 1e-8},
          {"an outlier", outlier, {1, 1e-6, 0}, 1e-8},
          {"wide with a long column", long_column, {1, 1e-8}},
          {"wide with a repeated row", repeated, {1, 1e-8}, 1e-8},
          {"indicators", make_indicators(40), {1, 1e-4, 1e-9}, 1e-8},
          {"indicators, a long column and a constant", mixed, {1, 1e-4, 1e-9}, 1e-8}};
}

void check_against_refits(const auto& A, const Shape& shape, const VectorXd& b, support::RegressionSpec terms) {
  const sketchls::RidgeOptions<double> options{
      .ridges = shape.ridges, .intercept = terms.intercept, .weights = terms.weights};
  const auto path = ridge_path(A, b, options);
  const auto cv = ridge_cv(A, b, options);
  CHECK(path.converged());
  CHECK((cv.converged() && cv.leave_one_out));
  for (Index l = 0; l < std::ssize(shape.ridges); ++l) {
    terms.ridge = shape.ridges[l];
    CAPTURE(terms.ridge);
    const VectorXd exact = solve_reference_ridge(shape.A, b, terms).cast<double>();
    const VectorXd actual = support::concatenate_unknowns(path.fits[l], terms);
    CHECK(support::compute_relative_error(actual, exact) <= shape.tolerance);
    const Index n = A.cols();
    CHECK((shape.A * (actual - exact).head(n)).norm() <= shape.tolerance * b.norm());
    CHECK(cv.mean_error[l] ==
          Approx(compute_refitted_error(shape.A, b, terms, make_singleton_folds(b.size()))).epsilon(shape.tolerance));
  }
  CHECK(cv.mean_error[cv.best] == cv.mean_error.minCoeff());
  CHECK(cv.ridge == shape.ridges[cv.best]);
  CHECK(support::compute_relative_error(cv.x, path.fits[cv.best].x) <= shape.tolerance);
}

TEST_CASE("ridge_path and ridge_cv: fits and leave-one-out errors are those of refitting") {
  const bool has_all_terms = GENERATE(false, true);
  for (const Shape& shape : make_shapes()) {
    CAPTURE(shape.name, has_all_terms);
    const VectorXd b = make_gaussian_vector(shape.A.rows(), 20);
    const support::RegressionSpec terms{
        .intercept = has_all_terms, .weights = has_all_terms ? support::make_random_weights(b.size(), 21) : VectorXd()};
    check_against_refits(shape.A, shape, b, terms);
    INFO("sparse");
    check_against_refits(Sparse(shape.A.sparseView()), shape, b, terms);
  }
}

TEST_CASE("ridge_cv: without a ridge, a row of leverage one is predicted by the minimum-norm fit to the others") {
  for (const MatrixXd& A : {make_indicators(40), make_gaussian_matrix(12, 30, 1)}) {
    const VectorXd b = make_gaussian_vector(A.rows(), 2);
    const auto cv = ridge_cv(A, b, {.ridges = {0, 1e-30}, .intercept = true});
    const double limit =
        compute_refitted_error(A, b, {.ridge = 1e-9, .intercept = true}, make_singleton_folds(b.size()));
    CHECK(cv.mean_error[0] == Approx(limit).epsilon(1e-7));
    CHECK(cv.mean_error[1] == Approx(limit).epsilon(1e-7));
  }
}

TEST_CASE("ridge_cv: a nearly exact fit keeps its small errors") {
  const MatrixXd A = support::make_dense_problem({.rows = 50, .cols = 8, .condition = 200}).A;
  const VectorXd b = A * make_gaussian_vector(8, 1) + 1e-10 * make_gaussian_vector(50, 2);
  CHECK(ridge_cv(A, b, {.ridges = {0}}).mean_error[0] ==
        Approx(compute_refitted_error(A, b, {}, make_singleton_folds(50))).epsilon(1e-4).scale(0));
}

TEST_CASE("ridge_cv: folds match refitting, and a fold for each row is leave-one-out") {
  const MatrixXd A = make_gaussian_matrix(30, GENERATE(5, 45), 1);
  const VectorXd b = make_gaussian_vector(30, 2);
  const VectorXd w = support::make_random_weights(30, 3);
  std::vector<int> folds(30);
  for (int i = 0; i < 30; ++i) folds[i] = i * i % 7;
  sketchls::RidgeOptions<double> options{.ridges = {0.1, 30}, .intercept = true, .weights = w, .fold_of_row = folds};
  const auto cv = ridge_cv(A, b, options);
  CHECK((cv.converged() && !cv.leave_one_out && cv.folds == 4));
  CHECK(cv.ridges == std::vector<double>{30, 0.1});
  for (Index l = 0; l < 2; ++l)
    CHECK(cv.mean_error[l] == Approx(compute_refitted_error(A, b, {cv.ridges[l], true, w}, folds)).epsilon(1e-10));

  options.fold_of_row = {};
  const VectorXd exact = ridge_cv(A, b, options).mean_error;
  options.folds = 30;
  CHECK(ridge_cv(A, b, options).mean_error.isApprox(exact, 1e-10));
}

TEST_CASE("ridge_cv: each right-hand side gets its own ridge from the default grid") {
  const MatrixXd A = make_gaussian_matrix(300, 40, 1);
  const VectorXd signal = A * make_gaussian_vector(40, 2);
  MatrixXd B(300, 3);
  B << signal + 0.3 * make_gaussian_vector(300, 3), signal + 10 * make_gaussian_vector(300, 4), VectorXd::Zero(300);
  const auto cv = ridge_cv(A, B, {.folds = GENERATE(0, 5)});
  CHECK(cv.converged());
  CHECK(cv.ridge[0] < 1);  // The best ridge is the variance of the noise over that of the coefficients.
  CHECK(std::abs(std::log(cv.ridge[1] / 100)) < 1.5);
  CHECK(cv.x.col(2).isZero(0));
  for (Index c = 0; c < 2; ++c) {
    const auto single_rhs = ridge_cv(A, B.col(c), {.folds = cv.folds});
    CHECK(single_rhs.best == cv.column(c).best);
    CHECK(single_rhs.mean_error.isApprox(cv.mean_error.col(c), 1e-12));
    CHECK(support::compute_relative_error(
              cv.x.col(c), solve_reference_ridge(A, B.col(c), {.ridge = single_rhs.ridge}).cast<double>()) < 1e-13);
  }
  const auto path = ridge_path(A, B, {.path_length = 7});
  REQUIRE(path.fits.size() == 7);
  CHECK(path.fits[0].x.norm() < 0.02 * path.fits[6].x.norm());
  CHECK(path.fits[6].column(1).residual_norm == Approx((B.col(1) - A * path.fits[6].x.col(1)).norm()));
}

TEST_CASE("ridge_cv: a large sparse A uses folds, and reports it") {
  const Index groups = 4100;
  Sparse A(3 * groups, groups);
  A.reserve(Eigen::VectorXi::Constant(groups, 3));
  for (Index i = 0; i < A.rows(); ++i) A.insert(i, i / 3) = 1;
  const VectorXd b = A * make_gaussian_vector(groups, 1) + make_gaussian_vector(A.rows(), 2);
  const auto cv = ridge_cv(A, b, {.ridges = {0.01, 1, 100}});
  CHECK((cv.converged() && !cv.leave_one_out && cv.folds == 5));
  CHECK(cv.ridge == 1);
  CHECK(support::compute_relative_error(cv.x, A.transpose() * b / 4) < 1e-14);
}

TEST_CASE("ridge_cv: invariant under scaling, precision and thread count") {
  const MatrixXd A =
      GENERATE(make_gaussian_matrix(3000, 150, 1), grade_columns(make_gaussian_matrix(3000, 151, 1), 1e3));
  const VectorXd b = A.rowwise().sum() + 100 * make_gaussian_vector(3000, 2);
  const auto solve = [&](double scale, int threads) {
    const support::ScopedThreadCount pinned(threads);
    return ridge_cv(MatrixXd(scale * A), VectorXd(scale * b),
                    {.ridges = {scale * scale * 1e4, scale * scale}, .intercept = true});
  };
  const auto cv = solve(1, 1);
  CHECK(solve(1, 3).x == cv.x);
  CHECK(solve(1, 3).mean_error == cv.mean_error);
  for (const double scale : {1e-140, 1e140}) {
    const auto scaled = solve(scale, 1);
    CHECK(scaled.x.isApprox(cv.x, 1e-12));
    CHECK((scaled.mean_error / scale / scale).isApprox(cv.mean_error, 1e-12));
  }
  const auto single =
      ridge_cv(A.cast<float>().eval(), b.cast<float>().eval(), {.ridges = cv.ridges, .intercept = true});
  CHECK((single.converged() && single.leave_one_out));
  CHECK(single.x.cast<double>().isApprox(cv.x, 1e-4));
  CHECK(single.mean_error.isApprox(cv.mean_error, 1e-4));
}

TEST_CASE("ridge_path: columns whose squares share no range, and empty problems") {
  const MatrixXd A{{1e170, 0}, {1e170, 1}, {1e170, 2}, {1e170, 3}};
  const VectorXd b{{1, 3, 2, 5}};
  const auto fit = ridge_path(A, b, {.ridges = {5}}).fits[0];
  CHECK(fit.converged());
  CHECK(fit.x[1] == Approx(0.55));
  for (const Index n : {0, 2, 6}) {
    const auto cv = ridge_cv(MatrixXd::Zero(4, n).eval(), b, {.intercept = true});
    CHECK((cv.converged() && cv.x.isZero(0)));
    CHECK(cv.intercept == Approx(2.75));
    CHECK(cv.residual_norm == Approx(std::sqrt(8.75)));
    CHECK(cv.mean_error[0] == Approx(8.75 / 4 * 16 / 9));
  }
}

TEST_CASE("ridge_cv: an invalid argument is rejected with its name") {
  MatrixXd A = make_gaussian_matrix(6, 2, 1);
  const VectorXd b = make_gaussian_vector(6, 2);
  CHECK_THROWS_WITH(ridge_cv(A, b, {.ridges = {1, -1}}), ContainsSubstring("ridges"));
  CHECK_THROWS_WITH(ridge_path(A, b, {.ridges = {NAN}}), ContainsSubstring("ridges"));
  CHECK_THROWS_WITH(ridge_path(A, b, {.path_length = -1}), ContainsSubstring("path_length"));
  CHECK_THROWS_WITH(ridge_cv(A, b, {.folds = 1}), ContainsSubstring("folds"));
  CHECK_THROWS_WITH(ridge_cv(A, b, {.fold_of_row = {0, 1}}), ContainsSubstring("fold_of_row"));
  CHECK_THROWS_WITH(ridge_cv(A, b, {.weights = {0, 0, 1, 0, 0, 0}}), ContainsSubstring("at least 2 rows"));
  CHECK_THROWS_WITH(ridge_cv(A, b.head(5)), ContainsSubstring("b has 5 rows"));
  A(3, 1) = NAN;
  CHECK_THROWS_WITH(ridge_cv(A, b), ContainsSubstring("A contains a NaN"));
}

}  // namespace ridge_tests
