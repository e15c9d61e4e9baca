#include <cmath>
#include <vector>

#include "lasso/checks.hpp"
#include "support/threads.hpp"

namespace lasso_optimality {

using namespace lasso_checks;

TEST_CASE("lasso: every combination of options is optimal in every storage") {
  const int bits = GENERATE(range(0, 128));
  for (const auto& [m, n] : {std::pair(150, 40), std::pair(30, 70)}) {
    CAPTURE(bits, m, n);
    auto p = make_lasso_problem({.rows = m, .cols = n, .seed = static_cast<Seed>(bits)});
    p.A = sparsify(p.A);
    const Options options = make_option_combination(bits, m, n);
    const auto check = [&](const auto& A) {
      check_optimal(p.A, p.b, lasso(A, p.b, 0.02 * compute_lambda_max(p), options), options);
    };
    for_each_storage_format(p.A, check);
    check(make_matrix_free_operator(p.A));
  }
}

TEST_CASE("lasso: random shapes, ranks, scales and penalties") {
  for (Seed seed = 0; seed < 300; ++seed) {
    RandomStream rng(seed);
    const Index m = 3 + rng.below(120);
    const Index n = 3 + rng.below(120);
    const double correlation = 1 - std::pow(10, -4 * rng.uniform());
    auto p =
        make_lasso_problem({.rows = m, .cols = n, .correlation = correlation, .noise = rng.uniform(), .seed = seed});
    if (seed % 2 == 0) p.A.col(0) = p.A.col(1);
    if (seed % 3 == 0) p.A.col(2) = p.A.col(n - 1) - p.A.col(n / 2);
    for (Index j = 0; j < n && seed % 5 == 0; ++j) p.A.col(j) *= std::pow(10, 6 * rng.uniform() - 3);
    const double lambda = compute_lambda_max(p) * std::pow(10, -8 * rng.uniform());
    const int bits = seed % 4 == 0 ? static_cast<int>(rng.below(64)) : 0;
    CAPTURE(seed, m, n, correlation, bits);
    for (const int positive : {0, 64}) {
      const Options options = make_option_combination(bits + positive, m, n);
      check_optimal(p.A, p.b, lasso(p.A, p.b, lambda, options), options, 1e-7);
    }
  }
}

TEST_CASE("lasso: the reported gap is the true one, converged or not") {
  const auto p = make_lasso_problem({.rows = 200, .cols = 600});
  const double lambda = 0.01 * compute_lambda_max(p);
  for (const int limit : {0, 1, 2, 100}) {
    const auto fit = lasso(p.A, p.b, lambda, {.max_iterations = limit});
    CHECK(fit.status == (limit == 100 ? Status::Converged : Status::IterationLimit));
    CHECK(fit.iterations <= limit);
    CHECK(fit.relative_gap == Catch::Approx(compute_lasso_gap(p, lambda, fit.x)).epsilon(1e-9).margin(1e-13));
    CHECK(fit.duality_gap == Catch::Approx(0.5 * p.b.squaredNorm() * fit.relative_gap));
  }
}

TEST_CASE("lasso: the gap of an elastic net bounds its excess objective") {
  const auto p = make_lasso_problem({.rows = 100, .cols = 300});
  const double lambda = 0.02 * compute_lambda_max(p);
  for (const double ridge : {1e-9, 1., 300.}) {
    const auto objective = [&](const VectorXd& x) {
      return 0.5 * (p.b - p.A * x).squaredNorm() + lambda * x.lpNorm<1>() + 0.5 * ridge * x.squaredNorm();
    };
    const double min_objective = objective(lasso(p.A, p.b, lambda, {.ridge = ridge}).x);
    for (const int limit : {0, 1, 2, 3}) {
      const auto fit = lasso(p.A, p.b, lambda, {.ridge = ridge, .max_iterations = limit});
      CHECK(objective(fit.x) - min_objective <= fit.duality_gap + 1e-12 * min_objective);
    }
  }
}

TEST_CASE("lasso: a positive fit is a shifted nnls, and its gap bounds the excess") {
  const auto p = make_lasso_problem({.rows = 200, .cols = 30, .nonzero_interval = 2});
  const double lambda = 0.01 * compute_lambda_max(p);
  // λ·Σx = λ·vᵀAx for any v with Aᵀv = 1.
  const VectorXd v = lstsq(MatrixXd(p.A.transpose()), VectorXd::Ones(30)).x;
  const VectorXd expected = nnls(p.A, VectorXd(p.b - lambda * v)).x;
  const auto objective = [&](const VectorXd& x) { return 0.5 * (p.b - p.A * x).squaredNorm() + lambda * x.sum(); };
  check_converged_solution(lasso(p.A, p.b, lambda, {.positive = true, .guess = p.x}), expected, 1e-9);
  check_converged_solution(lasso(p.A, p.b, 0, {.positive = true}), nnls(p.A, p.b).x, 1e-12);
  for (const int limit : {0, 1}) {
    const auto fit = lasso(p.A, p.b, lambda, {.positive = true, .max_iterations = limit});
    CHECK(objective(fit.x) - objective(expected) <= fit.duality_gap + 1e-12 * objective(expected));
  }
}

TEST_CASE("lasso: guess, callback and a tolerance that cannot be met") {
  const auto p = make_lasso_problem({.rows = 200, .cols = 600});
  const double lambda = 0.01 * compute_lambda_max(p);
  std::vector<VectorXd> iterates;
  const auto fit = lasso(p.A, p.b, lambda, {.callback = [&](const Progress<double>& progress) {
                           iterates.push_back(progress.x);
                           return true;
                         }});
  REQUIRE(std::ssize(iterates) == fit.iterations);
  CHECK(iterates.back() == fit.x);
  CHECK(lasso(p.A, p.b, lambda, {.guess = fit.x}).iterations == 0);
  for (const double size : {1e-3, 1e3, 1e300}) {
    check_converged_solution(lasso(p.A, p.b, lambda, {.guess = size * make_gaussian_vector(600, 4)}), fit.x, 1e-7);
  }
  const auto stopped = lasso(p.A, p.b, lambda, {.callback = [](const auto&) { return false; }});
  CHECK((stopped.status == Status::Stopped && stopped.iterations == 1));
  const auto exact = lasso(p.A, p.b, lambda, {.tolerance = 0});
  CHECK(exact.status == Status::Stalled);
  CHECK(exact.iterations < fit.iterations + 10);
}

TEST_CASE("lasso: a mean far above the standard deviation does not reduce the accuracy") {
  auto p = make_lasso_problem({.rows = 400, .cols = 20});
  p.A = (1024 * p.A).array().round() / 1024;  // so that adding the mean is exact
  const Options options{.intercept = true, .standardise = true};
  const double lambda = 0.01 * compute_lambda_max(p);
  const VectorXd expected = lasso(p.A, p.b, lambda, options).x;
  const VectorXd errors = lasso_cv(p.A, p.b, options).mean_error;
  for_each_storage_format(MatrixXd(p.A.array() + 1e9), [&](const auto& A) {
    check_converged_solution(lasso(A, p.b, lambda, options), expected, 1e-9);
    check_close(lasso_cv(A, p.b, options).mean_error, errors, 1e-9);
  });
}

TEST_CASE("lasso: columns with small differences on a large common offset") {
  const MatrixXd variation =
      (1024 * make_gaussian_matrix(300, 10, 1)).array().round() / 1024;  // so that the sums are exact
  const VectorXd b = make_gaussian_vector(300, 2) + variation.col(1) - variation.col(2);
  MatrixXd A = variation;
  A.leftCols(5).array() += 1e9;
  const auto reference = lstsq(A, b);
  const auto check = [&](const auto& stored) {
    for (const auto& fit :
         {lasso(stored, b, 1e-6), lasso_path(stored, b, {.lambdas = {1, 1e-2, 1e-4, 1e-6}}).fits.back()}) {
      check_converged_solution(fit, reference.x, 1e-4);
      CHECK(fit.relative_gap <= 1e-10);
    }
  };
  for_each_storage_format(A, check);
  check(make_matrix_free_operator(A));
}

TEST_CASE("lasso: an unpenalised coefficient is certified when the fit is nearly exact") {
  const auto dense = make_lasso_problem({.rows = 400, .cols = 30, .noise = 1e-4});
  auto sparse = make_sparse_problem({.rows = 20000, .cols = 4000, .nonzeros_per_row = 4});
  plant_sparse_solution(sparse, 1, 1e-4, 1);
  const auto check = [](const auto& p) {
    Options options{.penalty_factors = VectorXd::Ones(p.A.cols())};
    options.penalty_factors.head(3).setZero();
    const auto fit = lasso(p.A, p.b, 1e-6 * compute_lambda_max(p), options);
    CHECK((fit.converged() && fit.relative_gap <= 1e-10));
    CHECK(VectorXd(p.A.transpose() * (p.b - p.A * fit.x)).head(3).norm() < 1e-13 * compute_lambda_max(p));
  };
  check(dense);
  check(sparse);
}

TEST_CASE("lasso: a solution that overflows is Diverged, and a path reports small residuals accurately") {
  const auto p = make_lasso_problem({.rows = 300, .cols = 12, .noise = 1e-4});
  const auto fit = lasso(MatrixXd(1e-200 * p.A), VectorXd(1e200 * p.b), 1);
  CHECK((fit.status == Status::Diverged && fit.x.isZero(0) && fit.relative_gap == 1));
  for (const auto& point : lasso_path(p.A, p.b, {.path_length = 20, .path_ratio = 1e-6}).fits)
    CHECK(point.residual_norm == Catch::Approx((p.b - p.A * point.x).norm()).epsilon(1e-11));
}

TEST_CASE("lasso: tall data, where a sample finds the support") {
  auto p = make_lasso_problem({.rows = 8000, .cols = 320});
  double lambda_ratio = 0.01;
  Options options;
  SECTION("few coefficients") {}
  SECTION("nearly all coefficients") { lambda_ratio = 1e-5; }
  SECTION("every option") { options = make_option_combination(63, 8000, 320); }
  SECTION("positive") { options.positive = true; }
  SECTION("more noise than signal") { p.b += 30 * make_gaussian_vector(8000, 9); }
  SECTION("columns with one nonzero, which the sample misses") {
    for (Index j = 0; j < 320; j += 8) p.A.col(j) = 300 * VectorXd::Unit(8000, 20 * j);
    plant_sparse_solution(p, 2, 0.1, 3);
  }
  SECTION("too ill conditioned for float") {
    p = make_lasso_problem({.rows = 8000, .cols = 320, .correlation = 1 - 1e-7, .noise = 1e-5});
    lambda_ratio = 1e-11;
  }
  const double lambda = lambda_ratio * compute_lambda_max(p);
  check_optimal(p.A, p.b, lasso(p.A, p.b, lambda, options), options);
  check_optimal(p.A, p.b, lasso(RowMajor<double>(p.A), p.b, lambda, options), options);
}

TEST_CASE("lasso: a support too large for its Gram matrix") {
  const auto p = make_lasso_problem({.rows = 40, .cols = 4000, .correlation = 0.5});
  const Options options{.ridge = 3000, .intercept = true};
  check_optimal(p.A, p.b, lasso(p.A, p.b, 1e-3 * compute_lambda_max(p), options), options);  // by the 40×40 dual
  const auto fit = lasso(make_matrix_free_operator(p.A), p.b, 1e-3 * compute_lambda_max(p), options);
  CHECK(fit.method == Method::GradientDescent);
  CHECK(count_nonzero_entries(fit.x) > 3000);
  check_optimal(p.A, p.b, fit, options, 1e-6);
}

TEST_CASE("lasso: a sparse matrix whose Gram matrix would take 80 GB") {
  auto p = make_sparse_problem({.rows = 200000, .cols = 100000, .nonzeros_per_row = 2});
  for (const Index every : {1000, 10}) {
    plant_sparse_solution(p, every, 0.1, 1);
    const double lambda = 0.03 * compute_lambda_max(p);
    const auto fit = lasso(p.A, p.b, lambda, {.tolerance = 1e-7});
    CHECK(fit.converged());
    check_at_most(compute_lasso_gap(p, lambda, fit.x), 1e-7, "the gap");
  }
}

TEST_CASE("lasso: first-order steps continue while they are cheaper than Gram entries") {
  for (const double correlation : {0., 0.99}) {
    const auto p = make_lasso_problem({.rows = 3000, .cols = 100, .correlation = correlation, .nonzero_interval = 1});
    const auto fit = lasso(make_matrix_free_operator(p.A), p.b, 1e-3 * compute_lambda_max(p));
    CHECK(fit.method == (correlation == 0 ? Method::GradientDescent : Method::CoordinateDescent));
    CHECK(fit.iterations < 60);
    check_optimal(p.A, p.b, fit);
  }
}

TEST_CASE("lasso: sparse columns give the solution of sparse rows, for uneven nonzero counts") {
  auto p = make_sparse_problem({.rows = 140000, .cols = 60, .nonzeros_per_row = 3});
  p.A.prune([](Index i, Index j, double) { return j % 3 == 0 || (j % 3 == 1 ? i < 900 * j : i > 2300 * j); });
  plant_sparse_solution(p, 10, 0.1, 1);
  const SparseRowMajor<double> by_rows = p.A;
  p.A.reserve(Eigen::VectorXi::Constant(60, 2));  // leaves gaps between the columns
  for (const int bits : {0, 4, 63}) {
    const Options options = make_option_combination(bits, 140000, 60);
    const double lambda = 0.02 * compute_lambda_max(p);
    check_converged_solution(lasso(p.A, p.b, lambda, options), lasso(by_rows, p.b, lambda, options).x, 1e-9);
  }
}

TEST_CASE("lasso: the penalised form has the solution of the constrained one") {
  const auto p = make_lasso_problem({.rows = 2000, .cols = 40});
  const VectorXd x = lasso(p.A, p.b, 0.02 * compute_lambda_max(p)).x;
  check_close(ihs(p.A, p.b, SJLT<double>(400), L1Ball{x.lpNorm<1>()}, {.tolerance = 1e-13}).x, x, 1e-6);
}

TEST_CASE("lasso: float") {
  for (const auto& [m, n] : {std::pair(8000, 320), std::pair(300, 20), std::pair(50, 200)}) {
    const auto p = make_lasso_problem({.rows = m, .cols = n});
    const MatrixXf A = (m == 300 ? sparsify(p.A) : p.A).cast<float>();
    const Eigen::VectorXf b = p.b.cast<float>();
    LassoOptions<float> options{.intercept = true, .penalty_factors = make_random_weights(n, 1).cast<float>()};
    for (const double lambda_ratio : {1e-2, 1e-4, 1e-9}) {
      CAPTURE(m, n, lambda_ratio);
      check_optimal(A, b, lasso(A, b, lambda_ratio * compute_lambda_max(p), options), options, 2e-5);
    }
    if (m != 300) continue;
    for_each_storage_format(
        A, [&](const auto& stored) { check_optimal(A, b, lasso_cv(stored, b, options), options, 2e-5); });
  }
}

TEST_CASE("lasso: the same bits on 1, 2 and 7 threads") {
  const auto tall = make_lasso_problem({.rows = 8000, .cols = 320});
  const auto wide = make_lasso_problem({.rows = 300, .cols = 1500});
  auto sparse = make_sparse_problem({.rows = 20000, .cols = 800});
  plant_sparse_solution(sparse, 10, 0.1, 1);
  const auto solve_on_threads = [&](int count) {
    const ScopedThreadCount threads(count);
    const Options options{.intercept = true, .path_length = 8, .path_ratio = 0.02, .folds = 3};
    return std::vector<VectorXd>{lasso(tall.A, tall.b, 2000, options).x, lasso(wide.A, wide.b, 50, options).x,
                                 lasso(sparse.A, sparse.b, 10, options).x, lasso_cv(tall.A, tall.b, options).mean_error,
                                 lasso_cv(sparse.A, sparse.b, options).mean_error};
  };
  const auto serial = solve_on_threads(1);
  for (const int count : {2, 7}) CHECK((solve_on_threads(count) == serial));
}

}  // namespace lasso_optimality
