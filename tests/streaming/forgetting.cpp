// Streams whose weights differ by many orders of magnitude, through `forget` or as given.

#include <cmath>
#include <complex>
#include <vector>

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/streaming.hpp>

#include "support/basics.hpp"
#include "support/catch.hpp"

namespace forgetting_tests {

using Catch::Matchers::ContainsSubstring;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using sketchls::RealScalar;
using sketchls::Status;
using sketchls::StreamingLeastSquares;

/// Rows whose weights decay by `factor` with each later row.
struct Rows {
  MatrixXd A;
  VectorXd b;
  double factor;

  [[nodiscard]] long double get_weight(Index i) const {
    return std::pow(static_cast<long double>(factor), A.rows() - 1 - i);
  }
};

enum class Route { Forget, Weights, Merge };

template <RealScalar T>
sketchls::Result<T> solve_rows(StreamingLeastSquares<T> stream, const Rows& rows, Route route = Route::Forget) {
  const Index m = rows.A.rows();
  const sketchls::MatrixX<T> A = rows.A.cast<T>();
  const Eigen::VectorX<T> b = rows.b.cast<T>();
  if (route == Route::Weights) {
    Eigen::VectorX<T> weights(m);
    for (Index i = 0; i < m; ++i) weights[i] = static_cast<T>(rows.get_weight(i));
    stream.add_rows(A, b, weights);
    return stream.solve();
  }
  StreamingLeastSquares<T> other = stream;
  for (Index i = 0; i < m; ++i) {
    stream.forget(rows.factor);
    other.forget(rows.factor);
    (route == Route::Merge && i % 3 == 1 ? other : stream).add_rows(A.middleRows(i, 1), b.segment(i, 1));
  }
  stream.merge(other);
  return stream.solve();
}

/// The normal equations in `long double`, by Gauss–Jordan elimination. Their entries have small relative errors, so
/// they keep the digits of a column that is nonzero only in rows of small weight.
VectorXd solve_normal_equations(const Rows& rows, double ridge = 0) {
  const Index n = rows.A.cols();
  std::vector G(n, std::vector<long double>(n + 1));
  for (Index i = 0; i < rows.A.rows(); ++i) {
    const long double weight = rows.get_weight(i);
    for (Index j = 0; j < n; ++j) {
      for (Index k = 0; k <= n; ++k) G[j][k] += weight * rows.A(i, j) * (k < n ? rows.A(i, k) : rows.b[i]);
    }
  }
  for (Index j = 0; j < n; ++j) G[j][j] += ridge;
  for (Index pivot = 0; pivot < n; ++pivot) {
    for (Index j = 0; j < n; ++j) {
      const long double multiplier = j == pivot ? 0 : G[j][pivot] / G[pivot][pivot];
      for (Index k = 0; k <= n; ++k) G[j][k] -= multiplier * G[pivot][k];
    }
  }
  VectorXd x(n);
  for (Index j = 0; j < n; ++j) x[j] = static_cast<double>(G[j][n] / G[j][j]);
  return x;
}

template <RealScalar T>
void check_converged(const sketchls::Result<T>& fit, const VectorXd& expected) {
  INFO(fit.reason << " x = " << fit.x.transpose() << ", expected " << expected.transpose());
  CHECK(fit.converged());
  CHECK(fit.reason.empty());
  CHECK((fit.x.template cast<double>() - expected).norm() <= 200 * sketchls::epsilon<T> * expected.norm());
}

/// (1, 0) → 3 and (0, 1) → −1, followed by `count` rows (1, 0) whose b alternates between 1.25 and 0.75.
Rows make_decayed_column(Index count, double factor) {
  Rows rows{MatrixXd::Zero(count + 2, 2), VectorXd(count + 2), factor};
  for (Index i = 0; i < count + 2; ++i) {
    rows.A(i, i == 1 ? 1 : 0) = 1;
    rows.b[i] = i == 0 ? 3 : i == 1 ? -1 : i % 2 == 0 ? 1.25 : 0.75;
  }
  return rows;
}

/// b = 5 + u + 4v, where u = sin i, and v alternates between 0 and 1 for 100 rows and is 1 afterwards.
Rows make_decayed_direction(Index count) {
  Rows rows{MatrixXd(count, 2), VectorXd(count), 0.99};
  for (Index i = 0; i < count; ++i) {
    rows.A(i, 0) = std::sin(i);
    rows.A(i, 1) = i < 100 && i % 2 == 0 ? 0 : 1;
    rows.b[i] = 5 + rows.A(i, 0) + 4 * rows.A(i, 1);
  }
  return rows;
}

/// Entries that are exact in `float`. Columns from `first_decayed` on are zero after row `active_rows`.
Rows make_random_rows(Index m, Index n, double factor, Index first_decayed, Index active_rows, std::uint64_t seed) {
  const MatrixXd data = (256 * support::make_gaussian_matrix(m, n + 1, seed)).array().round() / 256;
  Rows rows{data.leftCols(n), {}, factor};
  rows.A.bottomRightCorner(m - active_rows, n - first_decayed).setZero();
  rows.b = rows.A.rowwise().sum() + data.col(n) / 4;
  return rows;
}

TEST_CASE("A column that is nonzero only in decayed rows keeps its coefficient") {
  const Route route = GENERATE(Route::Forget, Route::Weights, Route::Merge);
  for (const Index count : {20, 241, 900}) {
    const Rows rows = make_decayed_column(count, 0.5);
    check_converged(solve_rows(StreamingLeastSquares<double>(2), rows, route), solve_normal_equations(rows));
  }
  for (const Index count : {200, 500, 700}) {
    const Rows rows = make_decayed_column(count, 0.9);
    check_converged(solve_rows(StreamingLeastSquares<float>(2), rows, route), solve_normal_equations(rows));
  }
}

TEMPLATE_TEST_CASE("Decayed columns keep their coefficients in any order and at any scale", "", float, double) {
  const double min_weight = sizeof(TestType) == 4 ? 1e-25 : 1e-250;
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    const Index m = seed % 4 == 0 ? 2500 : 900;
    const double factor = std::pow(min_weight, static_cast<double>(seed + 1) / 36 / static_cast<double>(m));
    Rows rows = make_random_rows(m, 5, std::max(factor, 0.7), 3, 40, seed);
    if (seed % 2 == 0) rows.A.rowwise().reverseInPlace();
    const double ridge = seed % 5 == 0 ? static_cast<double>(rows.get_weight(40)) : 0;
    const VectorXd expected = solve_normal_equations(rows, ridge);
    const VectorXd scale = ridge > 0 ? VectorXd::Ones(5) : VectorXd{{0x1p20, 0x1p-10, 1, 0x1p30, 0x1p-20}};
    rows.A *= scale.asDiagonal();
    auto fit = solve_rows(StreamingLeastSquares<TestType>(5, {.ridge = ridge}), rows, static_cast<Route>(seed % 3));
    fit.x.array() *= scale.cast<TestType>().array();
    check_converged(fit, expected);
  }
}

TEST_CASE("A decayed column keeps its coefficient among hundreds of columns") {
  constexpr Index n = 410;
  const Rows rows = make_random_rows(2 * n, n, 1, n, 0, 1);
  MatrixXd A = rows.A;
  A.col(7).setZero();
  StreamingLeastSquares<double> heavy(n);
  heavy.add_rows(A, rows.b);
  StreamingLeastSquares<double> merged = heavy;
  StreamingLeastSquares<double> light(n);
  light.add_rows(MatrixXd::Ones(1, n), VectorXd::Constant(1, 3), {1e-80});
  merged.merge(light);
  heavy.add_rows(MatrixXd::Ones(1, n), VectorXd::Constant(1, 3), {1e-80});
  for (const auto& fit : {heavy.solve(), merged.solve()}) {
    CHECK(fit.converged());
    CHECK(fit.x.sum() == Catch::Approx(3).epsilon(1e-10));
  }
}

TEST_CASE("Rows that were scaled before they were added keep their coefficient") {
  Rows rows = make_decayed_column(241, 1);
  rows.A.topRows(2) *= 1e-40;
  rows.b.head(2) *= 1e-40;
  check_converged(solve_rows(StreamingLeastSquares<double>(2), rows), solve_normal_equations(rows));
}

TEMPLATE_TEST_CASE("A column that has become constant keeps its coefficient with an intercept", "", float, double) {
  const Route route = GENERATE(Route::Forget, Route::Weights, Route::Merge);
  const Index count = GENERATE(3000, 6500);
  const auto fit =
      solve_rows(StreamingLeastSquares<TestType>(2, {.intercept = true}), make_decayed_direction(count), route);
  check_converged(fit, VectorXd{{1, 4}});
  CHECK(fit.rank == 2);
  CHECK(fit.intercept == Catch::Approx(5).epsilon(200 * sketchls::epsilon<TestType>));
}

TEST_CASE("A direction that is lost to cancellation gives Stalled with a reason") {
  for (const Index count : {4500, 6500, 9000}) {
    Rows rows = make_decayed_direction(count);
    rows.A.conservativeResize(Eigen::NoChange, 3);
    rows.A.col(2).setOnes();
    rows.b += 0.1 * support::make_gaussian_vector(count, 1);
    const auto fit = solve_rows(StreamingLeastSquares<double>(3), rows);
    CHECK(fit.status == Status::Stalled);
    CHECK_THAT(fit.reason, ContainsSubstring(count == 4500 ? "estimated relative error"
                                                           : "rank 2 but the unweighted A has rank 3"));
  }
}

TEMPLATE_TEST_CASE("A stream is accurate or stalled at every stage of underflow", "", float, double) {
  const bool intercept = GENERATE(false, true);
  const bool has_zero_column = GENERATE(false, true);
  const Index step = sizeof(TestType) == 4 ? 3 : 24;
  for (Index count = step; count <= 60 * step; count += count < 30 * step ? step : 6 * step) {
    CAPTURE(intercept, has_zero_column, count);
    // The only row with the second column is fitted exactly, so x₀ + x₁ + intercept = −1.
    Rows rows = make_decayed_column(count, 0.25);
    rows.A.conservativeResize(Eigen::NoChange, has_zero_column ? 3 : 2);
    if (has_zero_column) rows.A.col(2).setZero();
    rows.A.col(0).array() += (64 * support::make_gaussian_vector(count + 2, 1)).array().round() / 64;
    rows.A(1, 0) = 1;
    const auto fit = solve_rows(StreamingLeastSquares<TestType>(rows.A.cols(), {.intercept = intercept}), rows);
    REQUIRE(fit.x.allFinite());
    if (fit.converged()) CHECK(fit.x.sum() + fit.intercept == Catch::Approx(-1).margin(3e-3));
    if (!fit.converged()) CHECK_THAT(fit.reason, ContainsSubstring("min(weights)/max(weights)"));
    if (!has_zero_column && count <= 15 * step) CHECK(fit.converged());
  }
}

TEST_CASE("A sketched stream stalls if the sketch mixes a decayed column with rows of large weight") {
  const StreamingLeastSquares<double> stream(2, sketchls::SJLT<double>(60, 1));
  for (const Route route : {Route::Forget, Route::Weights, Route::Merge}) {
    const auto decayed = solve_rows(stream, make_decayed_column(241, 0.5), route);
    CHECK(decayed.status == Status::Stalled);
    CHECK_THAT(decayed.reason, ContainsSubstring("rows of small weight"));
    const auto excited = solve_rows(stream, make_random_rows(3000, 2, 0.99, 2, 0, 1), route);
    CHECK(excited.status == Status::Approximate);
    CHECK_THAT(excited.reason, ContainsSubstring("sketch of the 3000 rows"));
    CHECK((excited.x - VectorXd::Ones(2)).norm() < 0.2);
  }
}

TEMPLATE_TEST_CASE("Recursive least squares converges after its first rows have underflowed", "", float, double) {
  const Rows rows = make_random_rows(7000, 4, 0.8, 4, 0, 1);
  check_converged(solve_rows(StreamingLeastSquares<TestType>(4), rows), solve_normal_equations(rows));
  check_converged(solve_rows(StreamingLeastSquares<TestType>(4, {.ridge = 0.5}), rows),
                  solve_normal_equations(rows, 0.5));
}

TEMPLATE_TEST_CASE("A stream that is rank deficient throughout converges while it forgets", "", float, double) {
  const double factor = GENERATE(0.9, 0.99995);
  Rows rows = make_random_rows(20000, 3, factor, 3, 0, 1);
  const VectorXd basic = solve_normal_equations(rows);
  rows.A.conservativeResize(Eigen::NoChange, 4);
  rows.A.col(3) = rows.A.col(0) + rows.A.col(1);
  const double third = (basic[0] + basic[1]) / 3;
  const auto fit = solve_rows(StreamingLeastSquares<TestType>(4), rows);
  check_converged(fit, VectorXd{{basic[0] - third, basic[1] - third, basic[2], third}});
  CHECK(fit.rank == 3);
}

TEST_CASE("An outlier in the first row does not reduce the rank of a stream with an intercept") {
  // The smallest singular value is hundreds of ε, but a few ε relative to the columns less their first row.
  constexpr Index m = 20000;
  const MatrixXd noise = (256 * support::make_gaussian_matrix(m, 2, 1)).array().round() / 256;
  Eigen::MatrixXf A(m, 2);
  A << noise.col(0).cast<float>(), (noise.col(0) + noise.col(1) / 16384).cast<float>();
  A.row(0).setConstant(100);
  const Eigen::VectorXf b = A.col(1) - A.col(0);
  for (const Index block_size : {Index{1}, Index{100}, m}) {
    StreamingLeastSquares<float> stream(2, {.intercept = true});
    for (Index i = 0; i < m; i += block_size) stream.add_rows(A.middleRows(i, block_size), b.segment(i, block_size));
    const auto fit = stream.solve();
    CHECK((fit.converged() && fit.rank == 2));
    CHECK((fit.x - Eigen::Vector2f(-1, 1)).norm() < 0.01);
  }
}

TEST_CASE("Forgetting without new rows does not change x") {
  const Rows rows = make_random_rows(50, 3, 1, 3, 0, 1);
  StreamingLeastSquares<double> stream(3, {.intercept = true});
  stream.add_rows(rows.A, rows.b);
  const auto expected = stream.solve();
  stream.forget(0.25);
  CHECK(stream.solve().residual_norm == expected.residual_norm / 2);
  for (int step = 0; step < 5; ++step) {
    stream.forget(1e-300);
    stream.merge(StreamingLeastSquares<double>(3, {.intercept = true}));
    check_converged(stream.solve(), expected.x);
  }
}

TEST_CASE("A complex stream keeps the coefficient of a decayed column") {
  using Complex = std::complex<double>;
  const Rows rows = make_decayed_column(241, 0.5);
  const Eigen::MatrixXcd A = rows.A * Complex(0, 1);
  const Eigen::VectorXcd b = rows.b;
  StreamingLeastSquares<Complex> stream(2);
  for (Index i = 0; i < A.rows(); ++i) {
    stream.forget(rows.factor);
    stream.add_rows(A.middleRows(i, 1), b.segment(i, 1));
  }
  CHECK(stream.solve().converged());
  CHECK(std::abs(stream.solve().x[1] - Complex(0, 1)) < 1e-14);
}

/// The rows of the 1D Laplacian, or with `first_differences` the n − 1 rows xᵢ − xᵢ₋₁, whose rank is n − 1.
Eigen::SparseMatrix<float> make_differences(Index n, bool first_differences) {
  std::vector<Eigen::Triplet<float>> entries;
  for (int i = first_differences ? 1 : 0; i < n; ++i) {
    entries.emplace_back(i, i, first_differences ? 1.0F : 2.0F);
    if (i > 0) entries.emplace_back(i, i - 1, -1.0F);
    if (i + 1 < n && !first_differences) entries.emplace_back(i, i + 1, -1.0F);
  }
  Eigen::SparseMatrix<float> A(n, n);
  A.setFromTriplets(entries.begin(), entries.end());
  return A;
}

TEST_CASE("A stream of short sparse rows does not silently drop a singular value that lstsq keeps") {
  constexpr Index n = 800;
  const Eigen::VectorXf b = Eigen::VectorXf::Ones(n);
  StreamingLeastSquares<float> laplacian(n);
  laplacian.add_rows(make_differences(n, false), b);
  const auto fit = laplacian.solve();
  CHECK(fit.status == Status::Stalled);
  CHECK_THAT(fit.reason, ContainsSubstring("rank 799") && ContainsSubstring("rank 800"));

  StreamingLeastSquares<float> chain(n);
  chain.add_rows(make_differences(n, true), b);
  const auto singular = chain.solve();
  CHECK((singular.converged() && singular.rank == n - 1));
}

}  // namespace forgetting_tests
