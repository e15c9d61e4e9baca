// The three random sketches. The seeds are fixed; each statistical check would fail a correct sketch on a fresh seed
// with a probability under 1e-6.
#include <algorithm>
#include <cmath>
#include <numbers>

#include <Eigen/SVD>

#include "lstsq/checks.hpp"

namespace random_sketch_tests {

using namespace lstsq_checks;

constexpr double six_sigma = 6;

/// Calls test(make_sketch) for each sketch type, where make_sketch(rows, seed) returns a sketch.
template <FloatingScalar T = double, std::copy_constructible Test>
void for_each_sketch_type(const Test& test) {
  const auto run = [&]<class Sketch>(std::type_identity<Sketch>, const char* name) {
    INFO(name);
    test([](Index rows, Seed seed) { return Sketch(rows, seed); });
  };
  run(std::type_identity<GaussianSketch<T>>{}, "Gaussian");
  run(std::type_identity<CountSketch<T>>{}, "CountSketch");
  run(std::type_identity<SJLT<T>>{}, "SJLT");
}

/// Pearson's statistic for equally likely cells, through Wilson and Hilferty's normal approximation.
void check_uniform(const Eigen::ArrayXd& counts) {
  const double degrees_of_freedom = static_cast<double>(counts.size()) - 1;
  const double pearson = (counts - counts.mean()).square().sum() / counts.mean();
  const double variance = 2 / (9 * degrees_of_freedom);
  CHECK(std::abs(std::cbrt(pearson / degrees_of_freedom) - 1 + variance) < six_sigma * std::sqrt(variance));
}

template <FloatingScalar T>
void check_products(Index m, Index n, Index d) {
  CAPTURE(m, n, d);
  MatrixX<T> A = make_gaussian_matrix<MatrixX<T>>(m, n, 1);
  A = (A.real().array() > 0).select(A, T(0));
  for_each_sketch_type<T>([&](const auto& make_sketch) {
    const auto S = make_sketch(d, 2);
    const MatrixX<T> expected = form_sketch_columns(S, m).template cast<T>() * A;
    for_each_storage_format(A, [&](const auto& stored) {
      const MatrixX<T> SA = S * stored;
      REQUIRE((SA.rows() == d && SA.cols() == n));
      check_at_most(compute_relative_error(SA, expected), 50 * epsilon<T>, "the error in SA");
    });
  });
}

TEST_CASE("S * A is the product with the sketch's columns", "[sketches]") {
  for (const Index n : {0, 1, 3, 8, 9, 17, 70}) check_products<double>(1031, n, 67);
  for (const Index m : {0, 1, 7, 256, 20011}) check_products<double>(m, 5, 24);
  for (const Index d : {1, 3, 9, 3001}) check_products<double>(300, 11, d);
  check_products<float>(1031, 35, 67);
  check_products<Complex>(1031, 11, 67);
}

TEST_CASE("a sketch applies to vectors and blocks, and its columns do not depend on m", "[sketches]") {
  const MatrixXd A = make_gaussian_matrix(2000, 9, 1);
  for_each_sketch_type([&](const auto& make_sketch) {
    const auto S = make_sketch(40, 1);
    MatrixXd padded = A.middleCols(2, 5);
    padded.bottomRows(699).setZero();
    const MatrixXd SA = S * padded;
    CHECK(compute_relative_error(S * A.block(0, 2, 1301, 5), SA) < 1e-14);
    check_close<double>(S * padded.col(3), SA.col(3), 1e-14);

    // Column indices above 32 bits do not wrap around.
    CHECK((form_sketch_columns(S, 8, Index{1} << 32) != form_sketch_columns(S, 8)));
  });
}

TEST_CASE("sparse sketches have unit-norm columns with the requested number of nonzeros", "[sketches]") {
  const auto check = [](const MatrixXd& S, Index nonzeros) {
    CAPTURE(S.rows(), nonzeros);
    CHECK(((S.array() != 0).colwise().count() == nonzeros).all());
    CHECK(S.cwiseAbs().maxCoeff() == Catch::Approx(1 / std::sqrt(nonzeros)));
    CHECK((S.colwise().norm().array() - 1).abs().maxCoeff() < 1e-14);
    CHECK((S.array() != 0).rowwise().any().all());
  };
  for (const Index d : {1, 8, 13, 100, 257}) {
    check(form_sketch_columns(CountSketch<double>(d, 1), 10000), 1);
    for (const int nonzeros : {1, 3, 8}) {
      if (nonzeros <= d) check(form_sketch_columns(SJLT<double>(d, 1, nonzeros), 10000), nonzeros);
    }
  }
}

TEST_CASE("sparse sketches draw positions and signs uniformly and independently", "[sketches]") {
  constexpr Index m = 60000;
  // A cell is a position with its sign; each block of `block_rows` rows holds one nonzero of each column.
  const auto check = [](const MatrixXd& S, Index block_rows) {
    const auto get_cell_index = [&](Index block_index, Index i) {
      Index row = 0;
      S.col(i).segment(block_index * block_rows, block_rows).cwiseAbs().maxCoeff(&row);
      return 2 * row + (S(block_index * block_rows + row, i) < 0 ? 1 : 0);
    };
    const auto check_pairs = [&](Index block_index, Index other, Index lag) {
      Eigen::ArrayXd counts = Eigen::ArrayXd::Zero(4 * block_rows * block_rows);
      for (Index i = 0; i + lag < m; i += 2)
        counts(2 * block_rows * get_cell_index(block_index, i) + get_cell_index(other, i + lag)) += 1;
      check_uniform(counts);
    };
    for (Index block_index = 0; block_index < S.rows() / block_rows; ++block_index) {
      for (const Index lag : {1, 257}) check_pairs(block_index, block_index, lag);
      for (Index other = 0; other < block_index; ++other) check_pairs(block_index, other, 0);
    }
  };
  check(form_sketch_columns(CountSketch<double>(13, 1), m), 13);
  check(form_sketch_columns(SJLT<double>(40, 1, 8), m), 5);
}

TEST_CASE("a Gaussian sketch has independent normal entries of variance 1/d", "[sketches]") {
  constexpr Index d = 50;
  constexpr Index m = 10000;
  const MatrixXd G = form_sketch_columns(GaussianSketch<double>(d, 1), m) * std::sqrt(d);
  const double entry_count = d * m;
  CHECK(std::abs(G.mean()) < six_sigma / std::sqrt(entry_count));
  CHECK(std::abs(G.array().square().mean() - 1) < six_sigma * std::sqrt(2 / entry_count));
  CHECK(std::abs(G.array().square().square().mean() - 3) < six_sigma * std::sqrt(96 / entry_count));
  CHECK(G.cwiseAbs().maxCoeff() > 4);

  Eigen::ArrayXd quantiles = Eigen::ArrayXd::Zero(200);
  for (const double g : G.reshaped())
    quantiles(std::min(199, static_cast<int>(100 * std::erfc(g / std::numbers::sqrt2)))) += 1;
  check_uniform(quantiles);

  const MatrixXd row_covariance_error = G * G.transpose() / m - MatrixXd::Identity(d, d);
  CHECK(row_covariance_error.cwiseAbs().maxCoeff() < 7 * std::sqrt(2.0 / m));
  const MatrixXd adjacent_column_covariance = G.leftCols(m - 1) * G.rightCols(m - 1).transpose() / m;
  CHECK(adjacent_column_covariance.cwiseAbs().maxCoeff() < 7 / std::sqrt(m));
}

TEST_CASE("a sketch preserves squared norms in expectation, with variance 2/d", "[sketches]") {
  constexpr Index d = 32;
  constexpr int seed_count = 2000;
  // A constant vector detects biased signs, and an alternating one detects signs correlated with the index.
  MatrixXd X(500, 3);
  X << VectorXd::Ones(500), replicate_rows(VectorXd{{1, -1}}, 250), make_gaussian_vector(500, 1);
  X.colwise().normalize();
  for_each_sketch_type([&](const auto& make_sketch) {
    Eigen::ArrayXXd errors(seed_count, 3);
    for (int seed = 0; seed < seed_count; ++seed)
      errors.row(seed) = MatrixXd(make_sketch(d, seed) * X).colwise().squaredNorm().array() - 1;
    CHECK(errors.colwise().mean().abs().maxCoeff() < six_sigma * std::sqrt(2.0 / d / seed_count));
    CHECK((errors.square().colwise().mean() * d / 2 - 1).abs().maxCoeff() < six_sigma * std::sqrt(2.5 / seed_count));
  });
}

TEST_CASE("a sketch distorts a subspace by about √(n/d)", "[sketches]") {
  constexpr Index m = 5000;
  constexpr Index n = 40;
  const auto compute_distortion = [](const MatrixXd& SU) {
    return (Eigen::JacobiSVD<MatrixXd>(SU).singularValues().array() - 1).abs().maxCoeff();
  };
  const MatrixXd coherent = MatrixXd::Identity(m, n);
  const MatrixXd incoherent = make_gaussian_matrix(m, n, 1).householderQr().householderQ() * coherent;
  for (const Index d : {4 * n, 16 * n}) {
    // Davidson and Szarek: a Gaussian sketch exceeds (√n + t)/√d with probability under 2 exp(−t²/2).
    const double bound = (std::sqrt(n) + 5.5) / std::sqrt(d);
    for (Seed seed = 0; seed < 4; ++seed) {
      CAPTURE(d, seed);
      for_each_sketch_type(
          [&](const auto& make_sketch) { CHECK(compute_distortion(make_sketch(d, seed) * incoherent) < bound); });
      // CountSketch needs n² rows for a coherent subspace.
      CHECK(compute_distortion(GaussianSketch<double>(d, seed) * coherent) < bound);
      CHECK(compute_distortion(SJLT<double>(d, seed) * coherent) < bound);
    }
  }
}

TEST_CASE("consecutive seeds give uncorrelated sketches", "[sketches]") {
  constexpr Index d = 16;
  constexpr Index m = 20000;
  for_each_sketch_type([&](const auto& make_sketch) {
    const MatrixXd S = form_sketch_columns(make_sketch(d, 7), m + 2);
    CHECK((S == form_sketch_columns(make_sketch(d, 7), m + 2)));
    for (const Seed seed : {Seed{6}, Seed{8}, Seed{9}, 7 + (Seed{1} << 32U)}) {
      const MatrixXd other = form_sketch_columns(make_sketch(d, seed), m + 2);
      for (const Index shift : {0, 1, 2}) {
        // The inner product of two independent columns has variance 1/d.
        const double inner_product = S.middleCols(1, m).cwiseProduct(other.middleCols(shift, m)).sum();
        CHECK(std::abs(inner_product) < six_sigma * std::sqrt(1.0 * m / d));
      }
    }
  });
}

TEST_CASE("a sketch with an invalid row or nonzero count is rejected", "[sketches]") {
  for_each_sketch_type([](const auto& make_sketch) {
    for (const Index rows : {0, -1}) check_rejected("rows", [&] { (void)make_sketch(rows, 1); });
  });
  check_rejected("nonzeros", [] { (void)SJLT<double>(16, 1, 0); });
}

}  // namespace random_sketch_tests
