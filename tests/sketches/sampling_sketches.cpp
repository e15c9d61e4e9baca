// SRHT, row sampling and leverage scores.
#include <cmath>
#include <limits>
#include <set>

#include <Eigen/QR>
#include <Eigen/SVD>

#include "lstsq/checks.hpp"

namespace sampling_sketch_tests {

using namespace lstsq_checks;

constexpr std::array sampling_rules{Sampling::Uniform, Sampling::RowNorms, Sampling::PartiallyBiased,
                                    Sampling::Leverage};

MatrixXd compute_orthonormal_basis(const MatrixXd& A) {
  return A.householderQr().householderQ() * MatrixXd::Identity(A.rows(), A.cols());
}

/// A matrix whose row norms span several orders of magnitude.
MatrixXd make_heavy_tailed_matrix(Index m, Index n) {
  return (1.5 * make_gaussian_vector(m, 2).array()).exp().matrix().asDiagonal() * make_gaussian_matrix(m, n, 1);
}

template <FloatingScalar T>
void check_transform(Index m, Index n, Index d) {
  CAPTURE(m, n, d);
  const auto A = make_gaussian_matrix<MatrixX<T>>(m, n, 1);
  const SRHT<T> S(d, 2);
  const MatrixX<T> expected = form_sketch_columns(S, m).template cast<T>() * A;
  const auto check = [&](const auto& stored) {
    check_at_most(compute_relative_error(S * stored, expected), 50 * epsilon<T>, "the error in SA");
  };
  for_each_storage_format(A, check);
  check(make_matrix_free_operator(A));
}

TEST_CASE("the fast Hadamard transform is the product with the sketch's columns", "[sketches][srht]") {
  for (const Index m : {0, 1, 255, 256, 2051}) check_transform<double>(m, 9, 37);
  for (const Index d : {1, 2, 256, 300, 1024}) check_transform<double>(1100, 3, d);
  check_transform<double>(20011, 9, 37);  // in several chunks of rows
  check_transform<float>(700, 19, 50);
  check_transform<Complex>(700, 7, 50);
}

TEST_CASE("an SRHT has orthogonal rows with entries of equal magnitude, and embeds coherent subspaces",
          "[sketches][srht]") {
  const MatrixXd S = form_sketch_columns(SRHT<double>(50, 1), 256);
  CHECK((S.cwiseAbs().array() - 1 / std::sqrt(50)).abs().maxCoeff() < 1e-15);
  CHECK(compute_relative_error(S * S.transpose(), MatrixXd::Identity(50, 50) * 256 / 50) < 1e-14);
  CHECK((form_sketch_columns(SRHT<double>(50, 7).reseeded(1), 256) == S));
  check_rejected("rows", [] { (void)SRHT<double>(0); });

  for (const bool coherent : {false, true}) {
    const MatrixXd U =
        compute_orthonormal_basis(make_dense_problem({.rows = 5000, .cols = 20, .coherent = coherent}).A);
    for (Seed seed = 0; seed < 5; ++seed) {
      for (const MatrixXd& SU : {SRHT<double>(600, seed) * U, RowSampling<double>(600, seed) * U})
        CHECK((Eigen::JacobiSVD<MatrixXd>(SU).singularValues().array() - 1).abs().maxCoeff() < 0.4);
    }
  }
}

TEST_CASE("row sampling selects d distinct rows, the same in every storage", "[sketches][row_sampling]") {
  MatrixXd A = make_heavy_tailed_matrix(900, 3);
  for (const Sampling rule : sampling_rules) {
    const RowSampling<double> S(40, 1, rule);
    const MatrixXd SA = S * A;
    REQUIRE(SA.rows() == 40);
    std::set<Index> sampled_indices;
    for (Index r = 0; r < 40; ++r) {
      Index i = 0;
      CHECK((A.rowwise().normalized().rowwise() - SA.row(r).normalized()).rowwise().norm().minCoeff(&i) < 1e-14);
      sampled_indices.insert(i);
    }
    CHECK(sampled_indices.size() == 40);
    for_each_storage_format(A, [&](const auto& stored) { CHECK(compute_relative_error(S * stored, SA) < 1e-10); });
    for (const double scale : {1e-170, 1e170}) CHECK(compute_relative_error(S * (scale * A) / scale, SA) < 1e-10);

    const MatrixXd padded = RowSampling<double>(1000, 1, rule) * A;
    CHECK((padded.topRows(900) == A && padded.bottomRows(100).isZero(0)));
  }
}

TEST_CASE("a sampled Gram matrix is unbiased", "[sketches][row_sampling]") {
  const MatrixXd A = make_heavy_tailed_matrix(30, 2);
  const MatrixXd G = A.transpose() * A;
  const auto check = [&](const auto& sketch) {
    Eigen::Array22d sum = Eigen::Array22d::Zero();
    Eigen::Array22d sum_of_squares = Eigen::Array22d::Zero();
    for (Seed seed = 0; seed < 3000; ++seed) {
      const MatrixXd SA = sketch.reseeded(seed) * A;
      const Eigen::Array22d error = SA.transpose() * SA - G;
      sum += error;
      sum_of_squares += error.square();
    }
    CHECK((sum.abs() < 5 * sum_of_squares.sqrt()).all());  // five standard deviations
  };
  for (const Sampling rule : sampling_rules) check(RowSampling<double>(6, 0, rule));
  check(SRHT<double>(6));
}

TEST_CASE("leverage scores match those of an orthonormal basis", "[sketches][leverage]") {
  const MatrixXd mixing_matrix = make_dense_problem({.rows = 60, .cols = 60, .condition = 1e5, .scale_ratio = 1e30}).A;
  const MatrixXd tall = make_heavy_tailed_matrix(4000, 60);
  const Eigen::ArrayXd exact = compute_orthonormal_basis(tall).rowwise().squaredNorm();
  const auto check = [&](const VectorXd& scores, double factor) {
    CHECK((scores.array() / exact).log().abs().maxCoeff() < std::log(factor));
    CHECK(scores.sum() == Catch::Approx(60).epsilon(0.12));
    CHECK(scores.maxCoeff() <= 1);
  };
  const MatrixXd A = tall * mixing_matrix;
  for_each_storage_format(A, [&](const auto& stored) { check(leverage_scores(stored), 5); });
  check(leverage_scores(make_matrix_free_operator(A), {.probes = 60}), 1.6);
  check(leverage_scores(A, SRHT<double>(2000), {.probes = 60}), 1.3);

  // With few rows and columns they are exact.
  const MatrixXd small = make_heavy_tailed_matrix(100, 6);
  const VectorXd expected = compute_orthonormal_basis(small).rowwise().squaredNorm();
  check_close(leverage_scores(small), expected, 1e-12);
  check_close(leverage_scores(MatrixXcd(small * make_gaussian_matrix<MatrixXcd>(6, 6, 1))), expected, 1e-12);
  check_close(leverage_scores(small * make_gaussian_matrix(6, 10, 1)), expected, 1e-2);  // of rank 6
  CHECK(leverage_scores(Sparse(6, 2)).isZero(0));
}

TEST_CASE("leverage scores and weighted sampling reject invalid input", "[sketches][leverage]") {
  MatrixXd A = make_gaussian_matrix(2000, 3, 1);
  check_rejected("probes", [&] { (void)leverage_scores(A, {.probes = 0}); });
  A(5, 1) = std::numeric_limits<double>::quiet_NaN();
  check_rejected("A", [&] { (void)leverage_scores(A); });
  check_rejected("A", [&] { (void)leverage_scores(A, RowSampling<double>(20, 1, Sampling::Uniform)); });
  check_rejected("A", [&] { (void)(RowSampling<double>(20, 1, Sampling::RowNorms) * A); });
}

}  // namespace sampling_sketch_tests
