// Ridge, weights, an intercept, standard errors and many right-hand sides, against the explicit problem.
#include <vector>

#include "lstsq/checks.hpp"

namespace lstsq_regression {

using namespace lstsq_checks;

/// The seven non-empty subsets of {ridge, intercept, weights}.
std::vector<RegressionSpec> make_term_combinations(Index rows, double ridge) {
  std::vector<RegressionSpec> combinations;
  for (unsigned bits = 1; bits < 8; ++bits) {
    combinations.push_back(
        {(bits & 1U) != 0 ? ridge : 0, (bits & 2U) != 0, make_random_weights((bits & 4U) != 0 ? rows : 0, 9)});
  }
  return combinations;
}

template <FloatingScalar T>
void check_combinations(const MatrixX<T>& A, const VectorX<T>& b, double ridge, bool use_every_method = true) {
  for (const RegressionSpec& terms : make_term_combinations(A.rows(), ridge)) {
    for_each_storage_format(A, [&](const auto& stored) {
      for (const Method method : std::span(factor_methods).first(use_every_method ? factor_methods.size() : 1)) {
        INFO("forced " << to_string(method));
        check_fit(A, b, terms, lstsq(stored, b, make_options<T>(terms, method)));
      }
    });
  }
}

TEST_CASE("ridge, weights and an intercept combine, in every storage and by every method", "[lstsq][regression]") {
  for (const double condition : {1e2, 1e10}) {
    CAPTURE(condition);
    const auto p = make_dense_problem({.rows = 1500, .cols = 13, .condition = condition, .residual = 1e-6});
    check_combinations<double>(p.A, p.b.array() + 3, 1e3 / (condition * condition));
    const auto s = make_sparse_problem({.rows = 1500, .cols = 14, .nonzeros_per_row = 4, .condition = condition});
    check_combinations<double>(s.A.cwiseAbs(), s.b, 1e3 / (condition * condition));
  }
}

TEST_CASE("ridge, weights and an intercept combine in float and in complex", "[lstsq][regression]") {
  const auto single = make_dense_problem<MatrixXf>({.rows = 1500, .cols = 9, .condition = 1e2});
  check_combinations<float>(single.A.array() + 0.5F, single.b, 0.25);
  const auto z = make_dense_problem<MatrixXcd>({.rows = 800, .cols = 7, .condition = 1e6});
  check_combinations<Complex>(z.A.array() + Complex(0.5, -1), z.b.array() + Complex(2, 3), 1e-4);
}

TEST_CASE("ridge, weights and an intercept combine on wide and rank-deficient matrices", "[lstsq][regression]") {
  for (const DenseSpec& spec : {DenseSpec{.rows = 12, .cols = 90, .condition = 1e3}, DenseSpec{.rows = 20, .cols = 20},
                                DenseSpec{.rows = 900, .cols = 12, .rank = 7}}) {
    INFO(describe(spec));
    const auto p = make_dense_problem(spec);
    for (const double ridge : {1e-12, 1.0, 1e12}) check_combinations(p.A, p.b, ridge, false);
  }
}

TEST_CASE("the intercept is neither penalised nor part of the minimum norm", "[lstsq][regression]") {
  const auto line = make_line_fit_problem(500);
  const auto large_ridge_fit = lstsq(line.A.rightCols(1), line.b, {.ridge = 1e30, .intercept = true});
  CHECK(large_ridge_fit.intercept == Catch::Approx(2.75).epsilon(1e-13));

  // A constant column is zero after centring, so its coefficient is zero.
  for_each_storage_format<double>(0.1 * line.A, [&](const auto& A) {
    const auto fit = lstsq(A, line.b, {.intercept = true});
    check_converged_solution(fit, VectorXd{{0, 11}}, 1e-13);
    CHECK(fit.intercept == Catch::Approx(1.1).epsilon(1e-12));
  });

  RandomStream rng(1);
  for (int trial = 0; trial < 40; ++trial) {
    MatrixXd A = line.A;
    A.col(0).setConstant(rng.normal());
    const VectorXd weights = VectorXd::Constant(trial % 2 * A.rows(), 0.3);
    for_each_storage_format(A, [&](const auto& stored) {
      check_converged_solution(lstsq(stored, line.b, {.intercept = true, .weights = weights}), VectorXd{{0, 1.1}},
                               1e-13, 1);
    });
    // Eigen's long sums of repeated terms are too inaccurate for iterative refinement, so use a random column.
    A.col(1) = make_gaussian_vector(A.rows(), trial);
    const VectorXd b = (1.1 * A.col(1)).array() + 2;
    check_converged_solution(lstsq(make_matrix_free_operator(A), b, {.intercept = true, .weights = weights}),
                             VectorXd{{0, 1.1}}, 1e-13, 1);
  }

  const auto wide = make_dense_problem({.rows = 10, .cols = 60});
  const MatrixXd centred = wide.A.rowwise() - wide.A.colwise().mean();
  const VectorXd minimum_norm_x = centred.transpose() * make_gaussian_vector(10, 1);
  for_each_storage_format(wide.A, [&](const auto& A) {
    const auto fit = lstsq(A, ((wide.A * minimum_norm_x).array() + 5).matrix(), {.intercept = true});
    check_converged_solution(fit, minimum_norm_x, 1e-12);
    CHECK(fit.intercept == Catch::Approx(5).epsilon(1e-11));
  });
}

TEST_CASE("lstsq converges on sorted data, whose rounding errors have the same sign", "[lstsq][regression]") {
  RandomStream rng(2);
  for (int trial = 0; trial < 24; ++trial) {
    const Index m = 5000 + rng.below(20000);
    const Index n = trial % 2 == 0 ? 3 : 18;
    MatrixXd A = MatrixXd::Zero(m, n);
    VectorXd b(m);
    const double level = rng.uniform();
    for (Index i = 0; i < m; ++i) {
      A(i, 0) = 0.1;
      A(i, i * n / m) += 0.7;
      b[i] = i * n % m < m / 3 ? 1 : -level;
    }
    const Problem<MatrixXd> p{A, b, {}};
    for_each_storage_format(A, [&](const auto& stored) { check_solved(p, lstsq(stored, b)); });
  }
}

TEST_CASE("an intercept stays accurate when a column's mean is 1e9 times its standard deviation",
          "[lstsq][regression]") {
  // Multiples of 2⁻¹⁶, so that adding the means is exact and the centred problem is the reference.
  const MatrixXd deviations = (make_gaussian_matrix(5000, 4, 1) * 65536).array().round() / 65536;
  const Eigen::RowVectorXd means{{1e9, 0, -1e9, 3}};
  const VectorXd b = deviations * VectorXd{{1, -2, 3, 4}} + 0.1 * make_gaussian_vector(5000, 2);
  for (const RegressionSpec& terms :
       {RegressionSpec{0, true}, RegressionSpec{10, true, make_random_weights(5000, 3)}}) {
    const auto explicit_problem = make_explicit_problem(deviations, b, terms);
    const VectorXd reference = explicit_problem.A.householderQr().solve(explicit_problem.b);
    const double intercept = reference(4) - means.dot(reference.head(4));
    for_each_storage_format<double>(deviations.rowwise() + means, [&](const auto& A) {
      for (const Method method : factor_methods) {
        INFO(describe_terms(terms) << ", forced " << to_string(method));
        const auto fit = lstsq(A, b, make_options<double>(terms, method));
        check_converged_solution(fit, reference.head(4), 1e-12);
        CHECK(fit.intercept == Catch::Approx(intercept).epsilon(1e-12));
      }
    });
  }
}

TEST_CASE("a weight of zero drops a row, and a weight of two repeats it", "[lstsq][regression]") {
  auto p = make_dense_problem({.rows = 3000, .cols = 10, .condition = 10});
  MatrixXd repeated(3000, 11);
  repeated << p.A.topRows(2000), p.b.head(2000), p.A.topRows(1000), p.b.head(1000);
  const VectorXd expected = repeated.leftCols(10).eval().householderQr().solve(repeated.col(10).eval());
  VectorXd weights(3000);
  weights << VectorXd::Constant(1000, 2), VectorXd::Ones(1000), VectorXd::Zero(1000);
  p.A.bottomRows(1000) *= 1e200;
  p.b.tail(1000) *= 1e200;
  for_each_storage_format(p.A, [&](const auto& A) {
    for (const Method method : factor_methods) {
      check_converged_solution(lstsq(A, p.b, {.weights = weights, .method = method}), expected, 1e-13, 10);
    }
  });

  const auto q = make_dense_problem({.rows = 3000, .cols = 10});
  weights.setZero();
  check_converged_solution(lstsq(q.A, q.b, {.weights = weights}), VectorXd::Zero(10), 0, 0);
  weights(17) = 3;
  check_converged_solution(lstsq(q.A, q.b, {.weights = weights}),
                           q.A.row(17).transpose() * q.b(17) / q.A.row(17).squaredNorm(), 1e-14, 1);
}

/// σ√diag((AᴴA)⁻¹) by Householder QR, with σ² the squared residual over `observations` − n.
template <FloatingScalar T>
VectorXd compute_reference_standard_errors(const Problem<MatrixX<T>>& p, Index observation_count) {
  const Index n = p.A.cols();
  const Eigen::HouseholderQR<MatrixX<T>> qr(p.A);
  const MatrixX<T> inverse =
      qr.matrixQR().topRows(n).template triangularView<Eigen::Upper>().solve(MatrixX<T>::Identity(n, n));
  return inverse.rowwise().norm() * (p.b - p.A * qr.solve(p.b)).norm() /
         std::sqrt(static_cast<double>(observation_count - n));
}

template <FloatingScalar T>
void check_standard_errors(double condition) {
  const auto p = make_dense_problem<MatrixX<T>>({.rows = 3000, .cols = 12, .condition = condition});
  CHECK(lstsq(p.A, p.b).standard_errors.size() == 0);
  for (const RegressionSpec& terms :
       {RegressionSpec{}, RegressionSpec{0, true}, RegressionSpec{0, true, make_random_weights(3000, 1)}}) {
    const Index observation_count = 3000 - (terms.weights.array() == 0).count();
    const VectorXd expected =
        compute_reference_standard_errors(make_explicit_problem(p.A, p.b, terms), observation_count);
    for (const Method method : factor_methods) {
      INFO("condition " << condition << ", " << describe_terms(terms) << ", forced " << to_string(method));
      auto options = make_options<T>(terms, method);
      options.standard_errors = true;
      const auto fit = lstsq(p.A, p.b, options);
      check_close(fit.standard_errors, expected.head(12), 1e-14 * condition);
      if (terms.intercept)
        CHECK(fit.intercept_standard_error == Catch::Approx(expected(12)).epsilon(1e-14 * condition));
    }
  }
}

TEST_CASE("standard errors are exact, whichever method solved the problem", "[lstsq][regression]") {
  for (const double condition : {1e1, 1e5, 1e9}) check_standard_errors<double>(condition);
  check_standard_errors<Complex>(1e3);
}

template <FloatingScalar T>
void check_multiple_rhs(const DenseSpec& spec, Index rhs_count, const RegressionSpec& terms = {}) {
  const auto p = make_dense_problem<MatrixX<T>>(spec);
  // The right-hand sides include zero, consistent and residual-dominated ones, with widely different norms.
  MatrixX<T> B = p.A * make_gaussian_matrix<MatrixX<T>>(spec.cols, rhs_count, 2);
  for (Index j = 1; j < rhs_count; j += 2) B.col(j) = (B.col(j) + p.b) * static_cast<T>(std::pow(1e4, j % 5 - 2));
  if (rhs_count > 2) B.col(2).setZero();
  if (rhs_count > 4) B.col(4) = make_gaussian_vector<T>(spec.rows, 3);
  const auto check = [&](const auto& A, Method method) {
    INFO(describe(spec) << ", forced " << to_string(method));
    const MatrixResult<T> fit = lstsq(A, B, make_options<T>(terms, method));
    REQUIRE(fit.x.cols() == rhs_count);
    for (Index j = 0; j < rhs_count; ++j) {
      CAPTURE(j);
      check_fit<T>(p.A, B.col(j), terms, fit.column(j));
    }
  };
  for (const Method method : std::span(factor_methods).subspan(1)) check(p.A, method);
  for_each_storage_format(p.A, [&](const auto& A) { check(A, Method::Automatic); });
}

TEST_CASE("each of many right-hand sides is solved to its own accuracy", "[lstsq][regression]") {
  for (const Index rhs_count : {0, 1, 2, 7, 33})
    check_multiple_rhs<double>({.rows = 1500, .cols = 14, .condition = 1e10}, rhs_count);
  check_multiple_rhs<double>({.rows = 1500, .cols = 14, .condition = 1e2}, 9);
  check_multiple_rhs<double>({.rows = 1500, .cols = 14, .condition = 1e5}, 6,
                             {0.01, true, make_random_weights(1500, 4)});
  check_multiple_rhs<double>({.rows = 1500, .cols = 14, .rank = 9}, 6);
  check_multiple_rhs<double>({.rows = 14, .cols = 100, .condition = 1e4}, 6);
  check_multiple_rhs<float>({.rows = 1500, .cols = 14, .condition = 1e2}, 6);
  check_multiple_rhs<Complex>({.rows = 800, .cols = 9, .condition = 1e8}, 6);
}

TEST_CASE("many right-hand sides may be row-major, and have their own standard errors", "[lstsq][regression]") {
  const auto p = make_dense_problem({.rows = 2000, .cols = 8, .condition = 10});
  const RowMajor<double> B = make_gaussian_matrix(2000, 3, 5);
  const auto fit = lstsq(p.A, B, {.standard_errors = true});
  for (Index j = 0; j < 3; ++j) {
    const Problem<MatrixXd> single_rhs_problem{p.A, B.col(j), {}};
    check_solved(single_rhs_problem, fit.column(j));
    check_close(fit.column(j).standard_errors, compute_reference_standard_errors(single_rhs_problem, 2000), 1e-13);
  }
}

}  // namespace lstsq_regression
