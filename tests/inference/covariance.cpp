#include <cmath>
#include <complex>
#include <cstdint>
#include <map>
#include <vector>

#include <Eigen/QR>

#include <sketchls/least_squares_solver.hpp>

#include "support/catch.hpp"
#include "support/regression.hpp"
#include "support/threads.hpp"

namespace covariance_tests {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using sketchls::CovarianceOptions;
using sketchls::LeastSquaresSolver;
using support::make_gaussian_matrix;
using support::make_gaussian_vector;
using Sparse = Eigen::SparseMatrix<double>;

std::vector<CovarianceOptions> make_all_kinds(const std::vector<std::int64_t>& clusters,
                                              const std::vector<Index>& columns, bool intercept) {
  return {{.columns = columns, .intercept = intercept},
          {.robust = true, .columns = columns, .intercept = intercept},
          {.clusters = clusters, .columns = columns, .intercept = intercept}};
}

std::vector<std::int64_t> make_scattered_clusters(Index rows) {
  std::vector<std::int64_t> clusters(rows);
  for (Index i = 0; i < rows; ++i) clusters[i] = (i * i % 11 - 4) * (std::int64_t{1} << 40);
  return clusters;
}

/// The textbook formulas on the pseudoinverse, in long double, for a design of full rank with any intercept last.
template <support::AnyScalar T>
Eigen::MatrixX<T> compute_reference_covariance(const Eigen::MatrixX<T>& A, const Eigen::VectorX<T>& b,
                                               const support::RegressionSpec& terms, const CovarianceOptions& options) {
  using Long = support::WithPrecision<T, long double>;
  using Matrix = Eigen::MatrixX<Long>;
  const auto augmented = support::make_explicit_problem(Matrix(A.template cast<Long>()),
                                                        Eigen::VectorX<Long>(b.template cast<Long>()), terms);
  const Matrix inverse = augmented.A.householderQr().solve(Matrix::Identity(b.size(), b.size()));
  const Matrix r = augmented.b - augmented.A * (inverse * augmented.b);
  std::map<std::int64_t, Matrix> scores;
  long double m = 0;
  for (Index i = 0; i < b.size(); ++i) {
    if (terms.weights.size() > 0 && terms.weights[i] == 0) continue;
    ++m;
    scores.try_emplace(options.clusters.empty() ? i : options.clusters[i], Matrix::Zero(inverse.rows(), 1))
        .first->second += inverse.col(i) * r(i);
  }
  const long double degrees_of_freedom = m - inverse.rows();
  Matrix sum = inverse * inverse.adjoint() * (r.squaredNorm() / degrees_of_freedom);
  if (options.robust || !options.clusters.empty()) {
    const long double group_count = scores.size();
    sum.setZero();
    for (const auto& [cluster, score] : scores) sum += score * score.adjoint();
    sum *= group_count / (group_count - 1) * (m - 1) / degrees_of_freedom;
  }
  return sum.template cast<T>();
}

/// The largest error of an entry, relative to the product of the two standard errors.
template <support::AnyDense Actual, support::AnyDense Expected>
double compute_max_error(const Actual& actual, const Expected& expected) {
  REQUIRE((actual.rows() == expected.rows() && actual.cols() == expected.cols() && actual.allFinite()));
  const VectorXd scale = expected.diagonal().real().cwiseSqrt().cwiseInverse();
  return (scale.asDiagonal() * (actual - expected).cwiseAbs() * scale.asDiagonal()).maxCoeff();
}

TEST_CASE("covariance: matches statsmodels") {
  // The upper triangles of cov_params() from WLS in statsmodels 0.14.6, with the constant last: cov_type nonrobust, HC1
  // and cluster, first with unit weights.
  const std::vector<std::vector<double>> expected{
      {0.5640363740732, -0.002574505025255, 0.01548812523699, -0.07285931471844, 0.07333035454296, -0.01121094817751,
       -0.1644237667847, 0.1171473216429, -0.4523006372412, 2.622712411094},
      {0.5704744449684, 0.05780265604263, 0.08178479153387, -0.4952532766792, 0.08584588801295, 0.008471445517751,
       -0.2057143217897, 0.138756306595, -0.6460738746354, 3.52002478743},
      {0.4043690659448, 0.07757737776446, 0.04892541369811, -0.2969431698773, 0.07598947069998, 0.07771475079105,
       -0.460638701778, 0.1445715336598, -0.7528381728385, 4.044552607079},
      {0.5399781453342, 0.001794354356957, 0.02214768193088, -0.1133541659884, 0.0732518385221, -0.007252504653553,
       -0.1775673263373, 0.1236758921621, -0.4948788329035, 2.842159311916},
      {0.6965857695169, 0.07473286021914, 0.117362552774, -0.5920199024413, 0.1045205823509, 0.002215320004099,
       -0.1978190901254, 0.1562020370258, -0.6903748564874, 3.582084301815},
      {0.6305606267337, 0.0604546582113, 0.2677610946623, -1.185253361795, 0.08858190288045, 0.1051710351071,
       -0.6271795719386, 0.2274775559852, -1.143800213715, 6.020411510982}};
  MatrixXd A(40, 3);
  VectorXd b(40);
  VectorXd w(40);
  for (int i = 0; i < 40; ++i) {
    A.row(i) << std::sin(i), i % 7, std::sqrt(i);
    b[i] = std::cos(3 * i) * (1 + i % 7) + 0.5 * i;
    w[i] = 1 + i % 3;
  }
  auto reference = expected.begin();
  for (const VectorXd& weights : {VectorXd(), w}) {
    const LeastSquaresSolver<MatrixXd> solver(A, {.intercept = true, .weights = weights});
    for (const CovarianceOptions& options : make_all_kinds(make_scattered_clusters(40), {}, true)) {
      const MatrixXd actual = solver.covariance(b, options);
      auto value = (reference++)->begin();
      for (Index i = 0; i < 4; ++i) {
        for (Index j = i; j < 4; ++j) CHECK(actual(i, j) == Approx(*value++).epsilon(1e-11));
      }
      CHECK(actual == actual.transpose());
    }
    CHECK(solver.covariance(b).isApprox(solver.covariance(b, {.intercept = true}).topLeftCorner(3, 3)));
  }
}

template <support::AnyMatrix Mat>
void check_against_reference(const Mat& A, const support::RegressionSpec& terms, sketchls::Method method,
                             double tolerance) {
  using T = typename Mat::Scalar;
  const Eigen::VectorX<T> b = make_gaussian_vector<T>(A.rows(), 3);
  const LeastSquaresSolver<Mat> solver(A, {.intercept = terms.intercept, .weights = terms.weights, .method = method});
  for (CovarianceOptions options : make_all_kinds(make_scattered_clusters(A.rows()), {}, terms.intercept)) {
    CAPTURE(options.robust, options.clusters.size());
    const Eigen::MatrixX<T> expected = compute_reference_covariance<T>(A, b, terms, options);
    CHECK(compute_max_error(solver.covariance(b, options), expected) <= tolerance);
    options.columns = {17, 2};
    std::vector<Index> selected = options.columns;
    if (terms.intercept) selected.push_back(A.cols());
    CHECK(compute_max_error(solver.covariance(b, options), expected(selected, selected).eval()) <= tolerance);
  }
}

TEST_CASE("covariance: matches the textbook formulas, for each preconditioner") {
  using sketchls::Method;
  const bool has_terms = GENERATE(false, true);
  const support::RegressionSpec terms{.intercept = has_terms,
                                      .weights = has_terms ? support::make_random_weights(240, 2) : VectorXd()};
  for (const double condition : {10.0, 1e3, 1e7}) {
    const MatrixXd A =
        support::make_dense_problem({.rows = 240, .cols = 50, .condition = condition, .scale_ratio = 1e6}).A;
    for (const Method method : {Method::Automatic, Method::GramFloat, Method::SketchQR}) {
      CAPTURE(has_terms, condition, to_string(method));
      check_against_reference(A, terms, method, std::max(1e-10, 1e-15 * condition));
    }
  }
  check_against_reference(Sparse(make_gaussian_matrix(240, 50, 1).sparseView(1, 1)), terms, Method::Automatic, 1e-10);
  check_against_reference(make_gaussian_matrix<Eigen::MatrixXcd>(240, 50, 1), terms, Method::Automatic, 1e-10);
}

TEST_CASE("covariance and standard errors: a coefficient that is not determined gets NaN") {
  const MatrixXd A{{0, 7, 1, 2}, {1, 7, -1, -2}, {2, 7, -1, -2}, {3, 7, 1, 2}};
  const VectorXd b{{1, 3, 2, 5}};
  const auto fit = sketchls::lstsq(A, b, {.intercept = true, .standard_errors = true});
  CHECK(fit.standard_errors[0] == Approx(0.7));
  CHECK(fit.standard_errors.tail(3).array().isNaN().all());
  CHECK(std::isnan(fit.intercept_standard_error));
  const MatrixXd C = LeastSquaresSolver<MatrixXd>(A, {.intercept = true}).covariance(b);
  CHECK(C(0, 0) == Approx(0.49));
  CHECK(C.array().isNaN().count() == 15);

  // An end time is a start time plus a duration, which is far smaller than both. Column 4 is zero.
  MatrixXd T = MatrixXd::Zero(60, 5);
  T.leftCols(3) = (1000 * make_gaussian_matrix(60, 3, 1)).array().round();
  T.col(1).array() += 1.7e9;
  T.col(3) = T.col(1) + T.col(2);
  const VectorXd y = make_gaussian_vector(60, 2);
  for (const bool intercept : {false, true}) {
    const auto dependent = sketchls::lstsq(T, y, {.intercept = intercept, .standard_errors = true});
    const auto reduced = sketchls::lstsq(T.leftCols(3), y, {.intercept = intercept, .standard_errors = true});
    CHECK(dependent.standard_errors[0] == Approx(reduced.standard_errors[0]));
    CHECK(dependent.intercept_standard_error == Approx(reduced.intercept_standard_error));
    CHECK(dependent.standard_errors.tail(4).array().isNaN().all());
  }
}

TEST_CASE("covariance: two slopes among many indicators are those of the demeaned panel") {
  const Index firms = GENERATE(40, 7000);
  constexpr Index years = 4;
  const Index m = firms * years;
  MatrixXd data = make_gaussian_matrix(m, 3, 1);
  std::vector<std::int64_t> clusters(m);
  std::vector<Eigen::Triplet<double, Index>> entries;
  for (Index i = 0; i < m; ++i) {
    clusters[i] = i / years;
    entries.insert(entries.end(),
                   {{i, 0, data(i, 0)}, {i, 1, data(i, 1)}, {i, 2 + i % years, 1}, {i, 2 + years + i / years, 1}});
  }
  Sparse A(m, 2 + years + firms);
  A.setFromTriplets(entries.begin(), entries.end());
  const VectorXd b = data.col(2);
  for (Index c = 0; c < 3; ++c) {  // A balanced panel is demeaned in one step for each set.
    Eigen::Map<MatrixXd> table(data.col(c).data(), years, firms);
    table = (table.rowwise() - table.colwise().mean()).eval();
    table = (table.colwise() - table.rowwise().mean()).eval();
  }
  const MatrixXd slopes = data.leftCols(2);
  const LeastSquaresSolver<MatrixXd> within(slopes);
  const LeastSquaresSolver<Sparse> solver(A, {.intercept = GENERATE(false, true)});
  const double correction = static_cast<double>(m - 2) / static_cast<double>(m - 1 - years - firms);
  for (CovarianceOptions options : make_all_kinds(clusters, {0, 1}, false)) {
    const MatrixXd expected = correction * within.covariance(data.col(2), options);
    CHECK(compute_max_error(solver.covariance(b, options), expected) <= 1e-10);
    options.columns = {1, 9};
    const MatrixXd with_indicator = solver.covariance(b, options);
    CHECK(with_indicator(0, 0) == Approx(expected(1, 1)).epsilon(1e-10));
    CHECK(with_indicator.array().isNaN().count() == 3);
  }
  if (firms > 6000) CHECK_THROWS_WITH(solver.covariance(b), ContainsSubstring("columns"));
}

TEST_CASE("covariance: a wide rank-deficient A determines some coefficients") {
  MatrixXd A(12, 40);
  A << make_gaussian_vector(12, 1), make_gaussian_matrix(12, 3, 2) * make_gaussian_matrix(3, 39, 3);
  const VectorXd b = make_gaussian_vector(12, 4);
  const MatrixXd basis = A.leftCols(4);
  const double expected = LeastSquaresSolver<MatrixXd>(basis).covariance(b)(0, 0);
  const LeastSquaresSolver<MatrixXd> solver(A);
  CHECK(solver.covariance(b, {.columns = {0}})(0, 0) == Approx(expected));
  CHECK(solver.covariance(b).array().isNaN().count() == 40 * 40 - 1);
}

TEST_CASE("covariance: the result is invariant under scaling and the thread count") {
  const MatrixXd A = make_gaussian_matrix(5000, 40, 1);
  const VectorXd b = make_gaussian_vector(5000, 2);
  const auto solve = [&](double unit, int threads, const CovarianceOptions& options) {
    const support::ScopedThreadCount thread_limit(threads);
    const MatrixXd scaled = unit * A;
    return LeastSquaresSolver<MatrixXd>(scaled, {.intercept = true}).covariance(unit * b, options);
  };
  for (const std::vector<Index>& columns : {std::vector<Index>{}, {3}}) {
    for (const CovarianceOptions& options : make_all_kinds(make_scattered_clusters(5000), columns, false)) {
      const MatrixXd expected = solve(1, 1, options);
      CHECK(solve(1, 3, options) == expected);
      for (const double unit : {1e-170, 1e170}) CHECK(compute_max_error(solve(unit, 1, options), expected) <= 1e-11);
    }
  }
}

TEST_CASE("covariance: invalid input is rejected by name, and m = k gives NaN") {
  const MatrixXd A = make_gaussian_matrix(4, 2, 1);
  const VectorXd b = make_gaussian_vector(4, 2);
  const LeastSquaresSolver<MatrixXd> solver(A);
  CHECK_THROWS_WITH(solver.covariance(b, {.clusters = {1, 2}}), ContainsSubstring("clusters has 2 entries"));
  CHECK_THROWS_WITH(solver.covariance(b, {.clusters = {5, 5, 5, 5}}), ContainsSubstring("at least 2 clusters"));
  CHECK_THROWS_WITH(solver.covariance(b, {.columns = {2}}), ContainsSubstring("columns"));
  CHECK_THROWS_WITH(solver.covariance(b, {.columns = {-1}}), ContainsSubstring("columns"));
  CHECK_THROWS_WITH(solver.covariance(b, {.intercept = true}), ContainsSubstring("intercept"));
  CHECK_THROWS_WITH(solver.covariance(b.head(3)), ContainsSubstring("b has 3 rows"));
  CHECK_THROWS_WITH(LeastSquaresSolver<MatrixXd>(A, {.ridge = 1}).covariance(b), ContainsSubstring("ridge"));
  CHECK_THROWS_WITH(LeastSquaresSolver<MatrixXd>().covariance(b), ContainsSubstring("compute"));
  const MatrixXd square = A.topRows(2);
  CHECK(LeastSquaresSolver<MatrixXd>(square).covariance(b.head(2), {.robust = true}).array().isNaN().all());
}

}  // namespace covariance_tests
