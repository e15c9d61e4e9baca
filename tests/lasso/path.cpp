#include <cmath>
#include <vector>

#include "lasso/checks.hpp"

namespace lasso_paths {

using namespace lasso_checks;

TEST_CASE("lasso_path: starts where the first penalised coefficient leaves zero, and is optimal throughout") {
  const int bits = GENERATE(0, 2, 4, 13, 20, 32, 44, 63, 64, 127);
  for (const auto& [m, n] : {std::pair(150, 40), std::pair(30, 70)}) {
    CAPTURE(bits, m, n);
    auto p = make_lasso_problem({.rows = m, .cols = n});
    p.A = sparsify(p.A);
    Options options = make_option_combination(bits, m, n);
    options.path_length = 12;
    const auto count_penalised = [&](const VectorXd& x) {
      return count_nonzero_entries((bits & 32) != 0 ? VectorXd(x.cwiseProduct(options.penalty_factors)) : x);
    };
    const auto check = [&](const auto& A) {
      const auto path = lasso_path(A, p.b, options);
      REQUIRE(path.fits.size() == 12);
      CHECK(path.fits[11].lambda / path.fits[0].lambda == Catch::Approx(m < n ? 1e-2 : 1e-3));
      CHECK(count_penalised(path.fits[0].x) == 0);
      CHECK(count_penalised(lasso(A, p.b, 0.999 * path.fits[0].lambda, options).x) > 0);
      for (const auto& fit : path.fits) check_optimal(p.A, p.b, fit, options);
    };
    for_each_storage_format(p.A, check);
    check(make_matrix_free_operator(p.A));
  }
}

TEST_CASE("lasso_path: an elastic net whose support far exceeds the row count") {
  const auto p = make_lasso_problem({.rows = 40, .cols = 600, .correlation = 0.99});
  for (const int bits : {0, 4, 28, 64}) {
    CAPTURE(bits);
    Options options = make_option_combination(bits, 40, 600);
    options.l1_ratio = 0.02;
    options.path_length = 10;
    for_each_storage_format(p.A, [&](const auto& A) {
      const auto path = lasso_path(A, p.b, options);
      CHECK(count_nonzero_entries(path.fits[5].x) > 80);
      for (const auto& fit : path.fits) check_optimal(p.A, p.b, fit, options);
    });
  }
}

TEST_CASE("lasso_path: given penalties, down to zero, on data that fits exactly") {
  const auto p = make_lasso_problem({.rows = 300, .cols = 30, .noise = 0});
  const auto path = lasso_path(p.A, p.b, {.lambdas = {1e-7, 10, 0, 1e-3}});
  REQUIRE(path.fits.size() == 4);
  CHECK(path.fits[0].lambda == 10);
  for (const auto& fit : path.fits) check_optimal(p.A, p.b, fit, {}, 1e-11);
  check_close(path.fits[3].x, p.x, 1e-12);
}

TEST_CASE("lasso_path: the callback stops the whole path, and cross-validation") {
  const auto p = make_lasso_problem({.rows = 100, .cols = 20});
  int calls = 0;
  const Options options{.callback = [&](const auto&) { return ++calls < 5; }};
  const auto path = lasso_path(p.A, p.b, options);
  CHECK(calls == 5);
  CHECK(path.fits.size() <= 6);
  CHECK(!path.converged());
  CHECK(lasso_cv(p.A, p.b, options).status == Status::Stopped);
  CHECK(lasso_cv(p.A, p.b, {.max_iterations = 0}).status == Status::IterationLimit);
}

/// Each fold's mean squared error, from `lasso` on a copy of the other rows. Rows of `errors` are folds.
MatrixXd compute_errors_by_refitting(const Problem<MatrixXd>& p, const Options& options, const LassoPath<double>& path,
                                     VectorXd& fold_weights) {
  const VectorXd w = options.weights.size() > 0 ? options.weights : VectorXd::Ones(p.b.size());
  MatrixXd errors(fold_weights.size(), path.fits.size());
  for (int fold = 0; fold < errors.rows(); ++fold) {
    std::vector<Index> training_rows;
    VectorXd held_out_weights = w;
    for (Index i = 0; i < w.size(); ++i) {
      if (options.fold_of_row[i] == fold) continue;
      training_rows.push_back(i);
      held_out_weights(i) = 0;
    }
    fold_weights(fold) = held_out_weights.sum() / w.sum();
    Options fold_options = options;
    fold_options.weights = w(training_rows);
    fold_options.ridge *= 1 - fold_weights(fold);
    const MatrixXd A = p.A(training_rows, Eigen::seqN(0, p.A.cols()));
    for (Index l = 0; l < errors.cols(); ++l) {
      const auto fit =
          lasso(A, VectorXd(p.b(training_rows)), path.fits[l].lambda * (1 - fold_weights(fold)), fold_options);
      errors(fold, l) = held_out_weights.dot(((p.b - p.A * fit.x).array() - fit.intercept).square().matrix()) /
                        held_out_weights.sum();
    }
  }
  return errors;
}

TEST_CASE("lasso_cv: matches fitting copies of the folds") {
  const int bits = GENERATE(0, 4, 9, 22, 52, 63, 68, 127);
  for (const auto& [m, n] : {std::pair(200, 25), std::pair(60, 70)}) {
    CAPTURE(bits, m, n);
    auto p = make_lasso_problem({.rows = m, .cols = n, .noise = 0.5});
    p.A = sparsify(p.A);
    plant_sparse_solution(p, 10, 0.5, 1);
    p.A.col(3) = VectorXd::Unit(m, 0);  // zero, and constant, without the first fold
    p.A.col(4) = VectorXd::Ones(m) - VectorXd::Unit(m, 1);
    Options options = make_option_combination(bits, m, n);
    options.path_length = 8;
    options.path_ratio = m < n ? 1e-2 : 1e-3;
    for (int i = 0; i < m; ++i) options.fold_of_row.push_back(i < m / 2 ? i / 20 % 3 : i % 3);

    VectorXd weights(3);
    const MatrixXd errors = compute_errors_by_refitting(p, options, lasso_path(p.A, p.b, options), weights);
    const VectorXd mean = errors.transpose() * weights;
    const VectorXd expected_standard_error =
        ((errors.transpose().colwise() - mean).cwiseAbs2() * weights / 2).cwiseSqrt();
    const auto check = [&](const auto& A) {
      const auto fit = lasso_cv(A, p.b, options);
      check_close(fit.mean_error, mean, 1e-6);
      check_close(fit.standard_error, expected_standard_error, 1e-5);
      CHECK(mean(fit.best) == mean.minCoeff());
      CHECK(mean(fit.sparsest) <= mean(fit.best) + expected_standard_error(fit.best));
      CHECK((mean.head(fit.sparsest).array() > mean(fit.best) + expected_standard_error(fit.best)).all());
      CHECK(fit.lambda == fit.path.fits[fit.best].lambda);
      check_optimal(p.A, p.b, fit, options);
    };
    for_each_storage_format(p.A, check);
    check(make_matrix_free_operator(p.A));
  }
}

TEST_CASE("lasso_cv: random folds are balanced, depend on the seed, and shuffle sorted rows") {
  for (const Index m : {7, 1000, 400000}) {
    const std::vector<int> folds = sketchls::detail::make_random_folds(m, 5, 1);
    CHECK(folds != sketchls::detail::make_random_folds(m, 5, 2));
    for (int fold = 0; fold < 5; ++fold) {
      CHECK(std::abs(5 * std::ranges::count(folds, fold) - m) < 5);
      if (m > 7) CHECK(std::abs(10 * std::count(folds.begin(), folds.begin() + m / 2, fold) - m) < m / 3);
    }
  }
  const auto p = make_lasso_problem({.rows = 30000, .cols = 12, .nonzero_interval = 4, .noise = 1});
  const auto fit = lasso_cv(p.A, p.b);
  CHECK(fit.mean_error(fit.best) == Catch::Approx((p.b - p.A * p.x).squaredNorm() / 30000).epsilon(1e-3));
}

TEST_CASE("lasso_cv: every fold has rows of each of many sorted groups") {
  constexpr Index groups = 1000;
  constexpr Index group_size = 100;
  SparseRowMajor<double> A(groups * group_size, groups);
  A.reserve(Eigen::VectorXi::Ones(A.rows()));
  for (Index i = 0; i < A.rows(); ++i) A.insert(i, i / group_size) = 1;
  const VectorXd b = A * make_gaussian_vector(groups, 1) + make_gaussian_vector(A.rows(), 2);
  const auto fit = lasso_cv(A, b, {.path_length = 8});
  CHECK(fit.converged());
  CHECK(fit.mean_error(fit.best) == Catch::Approx(1 + 1 / (0.8 * group_size)).margin(0.015));
}

TEST_CASE("lasso_cv: the folds' Gram matrices are correct over several blocks of rows") {
  const MatrixXd A = make_gaussian_matrix(90000, 20, 1);
  const auto folds = sketchls::detail::make_folds(A.rows(), 3, {}, VectorXd(), 1);
  const auto grams = sketchls::detail::compute_row_set_grams(*as_operator(A), {}, folds.rows);
  for (Index f = 0; f < 3; ++f) {
    const MatrixXd part = A(folds.rows[f], Eigen::seqN(0, A.cols()));
    CHECK(compute_relative_error(grams[f], MatrixXd(part.transpose() * part)) < 1e-13);
  }
}

}  // namespace lasso_paths
