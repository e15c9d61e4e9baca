// Covariances where the usual formula fails: variances that are zero by construction, spectra without a gap at the
// rank cutoff, and a dispersion that is known instead of estimated.

#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <vector>

#include <sketchls/least_squares_solver.hpp>

#include "support/catch.hpp"
#include "support/regression.hpp"

namespace degenerate_covariance_tests {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using sketchls::LeastSquaresSolver;
using support::make_gaussian_matrix;
using support::make_gaussian_vector;
using Sparse = Eigen::SparseMatrix<double>;
using Indices = std::vector<Index>;

/// The indices of the finite variances. Checks that exactly their rows and columns are finite.
template <support::AnyDense Covariance>
Indices find_finite_variances(const Covariance& C) {
  Indices indices;
  for (Index j = 0; j < C.cols(); ++j) {
    if (std::isfinite(std::real(C(j, j)))) indices.push_back(j);
  }
  CHECK(C.array().isNaN().count() == C.size() - std::ssize(indices) * std::ssize(indices));
  return indices;
}

/// Consecutive clusters of `cluster_size` rows.
std::vector<std::int64_t> make_clusters(Index row_count, Index cluster_size) {
  std::vector<std::int64_t> clusters(row_count);
  for (Index i = 0; i < row_count; ++i) clusters[i] = i / cluster_size;
  return clusters;
}

/// An indicator column for each cluster.
Sparse make_indicators(const std::vector<std::int64_t>& clusters) {
  std::vector<Eigen::Triplet<double, Index>> entries;
  entries.reserve(clusters.size());
  for (Index i = 0; i < std::ssize(clusters); ++i) entries.emplace_back(i, clusters[i], 1);
  Sparse A(std::ssize(clusters), clusters.back() + 1);
  A.setFromTriplets(entries.begin(), entries.end());
  return A;
}

TEST_CASE("covariance: effects whose levels are the clusters have no clustered variance") {
  const std::vector<std::int64_t> clusters = make_clusters(6, 2);
  const MatrixXd A = make_indicators(clusters);
  const VectorXd b{{1, 4, 2, 7, 3, 9}};
  const LeastSquaresSolver<MatrixXd> solver(A);
  CHECK(find_finite_variances(solver.covariance(b, {.clusters = clusters})).empty());
  CHECK(solver.covariance(b, {.robust = true})(0, 0) == Approx(2.25));
  const MatrixXd contrasts = A.rightCols(2);
  const LeastSquaresSolver<MatrixXd> with_intercept(contrasts, {.intercept = true});
  CHECK(find_finite_variances(with_intercept.covariance(b, {.clusters = clusters, .intercept = true})).empty());

  const std::vector<std::int64_t> firms = make_clusters(21000, 3);
  const Sparse panel = make_indicators(firms);
  const MatrixXd C = LeastSquaresSolver<Sparse>(panel).covariance(make_gaussian_vector(21000, 1),
                                                                  {.clusters = firms, .columns = {0, 6999}});
  CHECK(find_finite_variances(C).empty());
}

/// Column 0 is a slope that varies in the last 30 of 40 clusters only, and the other columns are the clusters' effects.
/// The first 10 effects do not depend on the slope, so their clustered variance is zero for every b.
template <support::AnyMatrix Mat>
void check_partly_zero_variances(std::uint64_t seed) {
  using T = typename Mat::Scalar;
  constexpr Index m = 160;
  const std::vector<std::int64_t> clusters = make_clusters(m, 4);
  Eigen::MatrixX<T> dense(m, 41);
  dense << (make_gaussian_vector<T>(m, seed).array() + T{3}).matrix(), MatrixXd(make_indicators(clusters)).cast<T>();
  dense.col(0).head(40).setZero();
  const Mat A = dense.sparseView();
  const bool is_weighted = seed % 2 == 1;
  const LeastSquaresSolver<Mat> solver(A,
                                       {.weights = is_weighted ? support::make_random_weights(m, seed) : VectorXd()});
  Indices expected{0};
  for (Index j = 11; j <= 40; ++j) expected.push_back(j);
  for (const float noise : {1.0F, 1e-12F, 0.0F}) {
    CAPTURE(seed, noise);
    const Eigen::VectorX<T> b =
        A * make_gaussian_vector<T>(41, seed + 1) + T{noise} * make_gaussian_vector<T>(m, seed + 2);
    CHECK(find_finite_variances(solver.covariance(b, {.clusters = clusters})) == expected);
    CHECK(find_finite_variances(solver.covariance(b, {.clusters = clusters, .columns = {10, 11}})) == Indices{1});
  }
}

TEST_CASE("covariance: only variances that are zero for every b are NaN, however well b is fitted") {
  const std::uint64_t seed = GENERATE(10, 21, 30, 41);
  check_partly_zero_variances<MatrixXd>(seed);
  check_partly_zero_variances<Sparse>(seed);
  check_partly_zero_variances<Eigen::MatrixXf>(seed);
  check_partly_zero_variances<Eigen::MatrixXcd>(seed);
}

TEST_CASE("covariance: a coefficient that depends only on rows of leverage 1 has no robust variance") {
  MatrixXd A = make_gaussian_matrix(100, 40, 1);
  A.topRows(2).setZero();
  A.leftCols(2).setZero();
  A.topLeftCorner(2, 2) << 1, 2, 3, 4;
  const VectorXd b = make_gaussian_vector(100, 2);
  const LeastSquaresSolver<MatrixXd> solver(A);
  CHECK(find_finite_variances(solver.covariance(b)).size() == 40);
  CHECK(find_finite_variances(solver.covariance(b, {.robust = true})).size() == 38);
  CHECK(find_finite_variances(solver.covariance(b, {.robust = true, .columns = {1, 2}})) == Indices{1});
}

TEST_CASE("covariance: a small variance keeps its value") {
  using Complex = std::complex<double>;
  // An effect is mean(b) − mean(x)·slope over its cluster, so its clustered variance is |mean(x)|² that of the slope.
  const std::vector<std::int64_t> clusters = make_clusters(80, 4);
  Eigen::MatrixXcd A(80, 21);
  A << make_gaussian_vector<Complex>(80, 1), MatrixXd(make_indicators(clusters)).cast<Complex>();
  const double mean = std::ldexp(1.0, -33);
  A.col(0).head(4) << 1 + mean, -1 + mean, 2 + mean, -2 + mean;
  const double tolerance = GENERATE(1e-16, 1e-6);
  const Eigen::MatrixXcd C = LeastSquaresSolver<Eigen::MatrixXcd>(A, {.tolerance = tolerance})
                                 .covariance(make_gaussian_vector<Complex>(80, 2), {.clusters = clusters});
  CHECK(std::real(C(1, 1) / C(0, 0)) / (mean * mean) == Approx(1).epsilon(1e-3));

  const MatrixXd real = A.real();
  CHECK(LeastSquaresSolver<MatrixXd>(real).covariance(VectorXd::Zero(80), {.clusters = clusters}).isZero(0));
}

TEST_CASE("covariance and standard errors: a spectrum without a gap at the cutoff leaves coefficients undetermined") {
  // Each of 60 flat Gaussians is a combination of the others to rounding level. Column 0 is independent of them.
  constexpr Index m = 300;
  const double width = GENERATE(0.08, 0.13, 0.3);
  const bool intercept = GENERATE(false, true);
  CAPTURE(width, intercept);
  MatrixXd A(m, 61);
  A.col(0) = make_gaussian_vector(m, 1);
  for (Index j = 0; j < 60; ++j)
    A.col(j + 1) = (-((Eigen::ArrayXd::LinSpaced(m, 0, 1) - static_cast<double>(j) / 59) / width).square()).exp();
  const VectorXd b = make_gaussian_vector(m, 2);
  const LeastSquaresSolver<MatrixXd> solver(A, {.intercept = intercept});
  REQUIRE(solver.rank() < 61);
  CHECK(find_finite_variances(solver.covariance(b, {.intercept = intercept})) == Indices{0});
  CHECK(find_finite_variances(solver.covariance(b, {.robust = true})) == Indices{0});
  CHECK(find_finite_variances(solver.covariance(b, {.columns = {0, 1, 30}})) == Indices{0});
  const auto fit = sketchls::lstsq(A, b, {.intercept = intercept, .standard_errors = true});
  CHECK(fit.standard_errors.tail(60).array().isNaN().all());
  CHECK(fit.standard_errors[0] == Approx(1 / std::sqrt(m - fit.rank)).epsilon(0.2));
}

TEST_CASE("standard errors: ill-conditioned coefficients stay determined beside dependent columns") {
  constexpr Index m = 200;
  constexpr Index degree = 14;  // a condition number of 1e10
  MatrixXd A(m, degree + 5);
  for (Index j = 0; j < degree; ++j) A.col(j) = Eigen::ArrayXd::LinSpaced(m, 0, 1).pow(static_cast<double>(j + 1));
  A.rightCols(5) = MatrixXd::Identity(5, 5).replicate(m / 5, 1);
  const VectorXd b = make_gaussian_vector(m, 1);
  const VectorXd dependent = sketchls::lstsq(A, b, {.intercept = true, .standard_errors = true}).standard_errors;
  const VectorXd full_rank = sketchls::lstsq(A, b, {.standard_errors = true}).standard_errors;
  CHECK((dependent.cwiseQuotient(full_rank).head(degree).array() - 1).matrix().norm() <= 1e-4);
  CHECK(dependent.tail(5).array().isNaN().all());
}

TEST_CASE("covariance: a known dispersion replaces the estimate") {
  const MatrixXd A{{1, 0}, {1, 1}, {1, 2}};
  const VectorXd b{{1, 2, 3}};
  const MatrixXd expected{{5.0 / 6, -0.5}, {-0.5, 0.5}};
  const LeastSquaresSolver<MatrixXd> solver(A);
  for (const double scale : {1.0, 0.0, 1e-200, 1e200})
    CHECK(solver.covariance(scale * b, {.dispersion = 1.0}).isApprox(expected, 1e-14));

  const MatrixXd slope = A.rightCols(1);
  const LeastSquaresSolver<MatrixXd> weighted(slope, {.intercept = true, .weights = {4, 4, 4}});
  CHECK(weighted.covariance(b, {.intercept = true, .dispersion = 12}).isApprox(3 * expected.reverse(), 1e-14));

  // m = k leaves no residual, and the row count does not matter.
  const MatrixXd square = A.topRows(2);
  CHECK(LeastSquaresSolver<MatrixXd>(square)
            .covariance(b.head(2), {.dispersion = 1})
            .isApprox(MatrixXd{{1, -1}, {-1, 2}}, 1e-14));
  const MatrixXd wide{{2, 0, 0}, {0, 1, 1}};
  const MatrixXd C = LeastSquaresSolver<MatrixXd>(wide).covariance(b.head(2), {.dispersion = 1});
  CHECK(find_finite_variances(C) == Indices{0});
  CHECK(C(0, 0) == Approx(0.25));
  const Sparse singletons = 2 * make_indicators(make_clusters(7000, 1));
  CHECK(LeastSquaresSolver<Sparse>(singletons)
            .covariance(make_gaussian_vector(7000, 1), {.columns = {5, 6}, .dispersion = 8})
            .isApprox(2 * MatrixXd::Identity(2, 2), 1e-12));
}

TEST_CASE("covariance: an invalid dispersion is rejected, and a failed solve reports its reason") {
  const MatrixXd A = make_gaussian_matrix(4, 2, 1);
  const VectorXd b = make_gaussian_vector(4, 2);
  const LeastSquaresSolver<MatrixXd> solver(A);
  using Limits = std::numeric_limits<double>;
  for (const double dispersion : {0.0, -0.5, Limits::infinity(), Limits::quiet_NaN()})
    CHECK_THROWS_WITH(solver.covariance(b, {.dispersion = dispersion}), ContainsSubstring("dispersion must be"));
  CHECK_THROWS_WITH(solver.covariance(b, {.robust = true, .dispersion = 2}),
                    ContainsSubstring("dispersion = 2 cannot be combined with robust"));
  CHECK_THROWS_WITH(solver.covariance(b, {.clusters = {1, 1, 2, 2}, .dispersion = 2}),
                    ContainsSubstring("dispersion = 2 cannot be combined with clusters"));

  const MatrixXd tall = make_gaussian_matrix(400, 40, 1);
  const VectorXd response = make_gaussian_vector(400, 2);
  const LeastSquaresSolver<MatrixXd> limited(tall, {.method = sketchls::Method::SketchQR, .max_iterations = 1});
  const auto fit = limited.fit(response);
  REQUIRE(fit.status == sketchls::Status::IterationLimit);
  CHECK_THROWS_AS(limited.covariance(response, {.columns = {0}}), std::runtime_error);
  CHECK_THROWS_WITH(limited.covariance(response, {.columns = {0}}),
                    ContainsSubstring(to_string(fit.status) + "): " + fit.reason));
}

}  // namespace degenerate_covariance_tests
