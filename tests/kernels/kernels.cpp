// Compares each kernel with Eigen, on sizes that straddle vector, tile and panel boundaries.
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/level1.hpp>

#include "lstsq/checks.hpp"
#include "support/instruction_sets.hpp"
#include "support/threads.hpp"

namespace kernel_tests {

using namespace lstsq_checks;

/// Checks every primitive of the operator A, which represents the matrix `expected`, with k right-hand sides.
template <FloatingScalar T>
void check_primitives(const Operator<T>& A, const MatrixX<T>& expected, Index k) {
  const double tolerance = 200 * epsilon<T>;
  const Index n = A.cols();
  const auto B = make_gaussian_matrix<MatrixX<T>>(A.rows(), k, 2);
  const auto X = make_gaussian_matrix<MatrixX<T>>(n, k, 3);
  MatrixX<T> augmented(A.rows(), n + k);
  augmented << expected, B;
  const MatrixX<T> gram = augmented.adjoint() * augmented;
  const MatrixX<T> upper = gram.template triangularView<Eigen::Upper>();
  const MatrixX<T> residual = B - expected * X;

  const Fused<T> fused = gradient(A, X, B);
  CHECK(compute_relative_error(fused.G, MatrixX<T>(expected.adjoint() * residual)) < tolerance);
  CHECK(compute_relative_error(fused.squared_norms, residual.colwise().squaredNorm().transpose()) < tolerance);
  CHECK(compute_relative_error(multiply_adjoint<T>(A, view(B)), gram.topRightCorner(n, k)) < 20 * tolerance);
  CHECK(compute_relative_error(A.gram(view(B)), upper) < tolerance);
  CHECK(compute_relative_error(A.gram(view(B), Precision::Float), upper) < 1e-5);
  CHECK(compute_relative_error(A.gram(view(B), Precision::Short), upper) < detail::int16_rounding_error);
  CHECK(compute_relative_error(A.column_sizes(ColumnSize::SquaredNorm), gram.diagonal().head(n).real()) < tolerance);
  if (A.shape().is_dense()) {
    const MatrixX<T> M = make_gaussian_matrix<MatrixX<T>>(n + k, n + k, 4).template triangularView<Eigen::Upper>();
    const MatrixX<T> transformed =
        MatrixX<T>(M.adjoint() * MatrixX<T>(gram * M)).template triangularView<Eigen::Upper>();
    const detail::TriangularFactorStrips<T> strips(view(M));
    CHECK(compute_relative_error(A.gram_of_product(view(B), strips, Precision::Full), transformed) < tolerance);
    CHECK(compute_relative_error(A.gram_of_product(view(B), strips, Precision::Float), transformed) < 1e-5);
    CHECK(compute_relative_error(A.gram_of_product(view(B), strips, Precision::Short), transformed) <
          detail::int16_rounding_error);
  }
  const MatrixX<T> R = A.triangular_factor(view(B));
  CHECK(R.isUpperTriangular(0));
  CHECK(compute_relative_error(MatrixX<T>(R.adjoint() * R), gram) < tolerance);
  const SJLT<T> S(37, 5, 3);
  CHECK(compute_relative_error(
            apply_sketch(S, A, view(B)),
            MatrixX<T>(MatrixX<T>(form_sketch_columns(S, A.rows()).template cast<T>()) * augmented)) < tolerance);
}

template <FloatingScalar T>
void check_kernels(int trial_count) {
  RandomStream rng(1);
  for (int trial = 0; trial < trial_count; ++trial) {
    const Index m = 1 + rng.below(trial % 3 == 0 ? 40 : 2500);
    const Index n = 1 + rng.below(trial % 2 == 0 ? 20 : 110);
    const Index k = 1 + rng.below(7);
    INFO(m << " x " << n << " with " << k << " right-hand sides");
    const auto A = make_gaussian_matrix<MatrixX<T>>(m, n, trial);
    const auto weights = make_random_weights(m, 4).cast<RealOf<T>>().eval();
    const VectorX<T> w = weights.template cast<T>();
    const MatrixX<T> centred = w.cwiseSqrt().asDiagonal() * (A.rowwise() - w.transpose() * A / w.sum());
    MatrixX<T> damped = MatrixX<T>::Identity(m + n, n).colwise().reverse().rowwise().reverse() * T(2);
    damped.topRows(m) = centred;
    const auto check = [&](const OperatorPtr<T>& stored) {
      check_primitives(*stored, A, k);
      if (m < 3) return;
      const detail::Regression<T> regression(stored, detail::compute_root_weights<RealOf<T>>(view(weights), m), true);
      check_primitives(Ridge<T>(regression.matrix(), VectorX<RealOf<T>>::Constant(n, 2)), damped, k);
      if (m < 100) check_primitives<T>(*regression.matrix()->transposed(), centred.transpose(), k);
    };
    for_each_storage_format(A, [&](const auto& stored) { check(as_operator(stored)); });
    check(as_operator(make_matrix_free_operator(A)));
    MatrixX<T> interleaved = MatrixX<T>::Constant(2 * m, n, std::numeric_limits<RealOf<T>>::quiet_NaN());
    Eigen::Map<MatrixX<T>, 0, Eigen::Stride<Eigen::Dynamic, 2>> strided(interleaved.data(), m, n, {2 * m, 2});
    strided = A;
    check(as_operator(strided));
  }
}

TEST_CASE("Operators and their views match the equivalent dense matrices") {
  ON_EVERY_INSTRUCTION_SET();
  check_kernels<double>(12);
  check_kernels<float>(6);
  check_kernels<Complex>(4);
}

TEST_CASE("Level-1 kernels process the entries in full registers and in the remainder") {
  ON_EVERY_INSTRUCTION_SET();
  for (const Index size : {1, 7, 8, 19}) {
    CAPTURE(size);
    const VectorXd x = VectorXd::LinSpaced(size, 1, static_cast<double>(size));
    VectorXd y = x;
    detail::axpy(3, x, y);
    detail::divide_entries(y, 2);
    detail::subtract_from(x, y);
    CHECK(y == -x);
    CHECK(detail::find_max_abs_part(y.data(), size) == x[size - 1]);
    CHECK(detail::find_min_positive(x) == 1);
    for (Index i = 0; i < size; ++i) {
      y = x;
      y[i] = std::numeric_limits<double>::quiet_NaN();
      CHECK(detail::find_max_abs_part(y.data(), size) == std::numeric_limits<double>::infinity());
    }
  }
}

TEST_CASE("Blocked factorisations reconstruct a matrix with many columns") {
  ON_EVERY_INSTRUCTION_SET();
  const MatrixXd A = make_gaussian_matrix(1100, 531, 1);
  check_primitives(*as_operator(A), A, 1);
  const MatrixXd expected_gram = as_operator(A)->gram();
  {
    const ScopedThreadCount threads(7);
    CHECK(as_operator(A)->gram() == expected_gram);
  }
  const MatrixXd gram = A.transpose() * A;
  MatrixXd G = gram;
  REQUIRE(detail::factor_cholesky(view(G)));
  const MatrixXd R = G.triangularView<Eigen::Upper>();
  CHECK(compute_relative_error(MatrixXd(R.transpose() * R), gram) < 1e-14);
  MatrixXd inverse = MatrixXd::Zero(531, 531);
  MatrixXd identity = inverse;
  detail::invert_triangular<double>(view(R), view(inverse));
  detail::add_triangle_product<double>(view(inverse), view(R), view(identity));
  CHECK(MatrixXd(inverse * R).isIdentity(1e-13));
  CHECK(identity.isIdentity(1e-13));
  for (const auto& [adjoint, columns] : {std::pair(false, 1), {true, 2}, {false, 9}, {true, 9}}) {
    const MatrixXd X = make_gaussian_matrix(531, columns, 2);
    MatrixXd Y = (adjoint ? MatrixXd(R.transpose()) : R) * X;
    detail::solve_triangular<double>(view(R), view(Y), adjoint);
    CHECK(compute_relative_error(Y, X) < 1e-13);
  }
  G = gram;
  G(400, 400) = 0;
  CHECK_FALSE(detail::factor_cholesky(view(G)));
}

TEST_CASE("Factorisations are bitwise identical for any thread count") {
  for (const Index n : {251, 679}) {
    const MatrixXd A = make_gaussian_matrix(2400, n, 1);
    const auto compute_results = [&](int thread_count) {
      const ScopedThreadCount threads(thread_count);
      const auto op = as_operator(A);
      const MatrixXd R = op->triangular_factor();
      MatrixXd merged = R;
      detail::QrUpdater<double>().merge_factor(view(merged), view(R));
      MatrixXd G = op->gram();
      REQUIRE(detail::factor_cholesky(view(G)));
      MatrixXd inverse = MatrixXd::Zero(n, n);
      MatrixXd identity = inverse;
      detail::invert_triangular<double>(view(R), view(inverse));
      detail::add_triangle_product<double>(view(inverse), view(R), view(identity));
      MatrixXd x = A.topLeftCorner(n, 2);
      for (const bool adjoint : {true, false}) detail::solve_triangular<double>(view(R), view(x), adjoint);
      const detail::TriangularFactorStrips<double> strips(view(inverse));
      const MatrixXd orthogonal = op->gram_of_product({}, strips, Precision::Short);
      CHECK(identity.isIdentity(1e-13));
      CHECK(compute_relative_error(orthogonal, MatrixXd::Identity(n, n).eval()) < 10 * detail::int16_rounding_error);
      CHECK(compute_relative_error(MatrixXd(G.cwiseAbs()), MatrixXd(R.cwiseAbs())) < 1e-13);
      CHECK(compute_relative_error(MatrixXd(merged.cwiseAbs()), MatrixXd(std::sqrt(2.0) * R.cwiseAbs())) < 1e-13);
      return std::vector{R,        merged, G,          inverse,
                         identity, x,      orthogonal, detail::compute_product<double>(view(A), view(R))};
    };
    const auto serial_results = compute_results(1);
    for (const int thread_count : {5, 40}) {
      const auto parallel_results = compute_results(thread_count);
      for (std::size_t i = 0; i < serial_results.size(); ++i) {
        CAPTURE(n, thread_count, i);
        CHECK((parallel_results[i] == serial_results[i]));
      }
    }
  }
}

TEST_CASE("Products are correct for long rows and columns that are not SIMD-aligned") {
  ON_EVERY_INSTRUCTION_SET();
  const MatrixXd A = make_gaussian_matrix(701, 139, 1);
  check_primitives(*as_operator(A), A, 1);
  const RowMajor<double> row_major = A.leftCols(132);
  check_primitives<double>(*as_operator(row_major), row_major, 2);
}

TEST_CASE("The fused product is bitwise identical for any thread count") {
  ON_EVERY_INSTRUCTION_SET();
  for (const Index n : {5, 67, 133, 2051}) {
    const MatrixXd A = make_gaussian_matrix(1200001 / n | 1, n, 1);
    const MatrixXd x = make_gaussian_matrix(n, 1, 2);
    const MatrixXd b = make_gaussian_matrix(A.rows(), 1, 3);
    const auto check = [&](const auto& stored) {
      const auto compute_gradient = [&](int thread_count) {
        const ScopedThreadCount threads(thread_count);
        return gradient(*as_operator(stored), x, b).G;
      };
      CAPTURE(n);
      CHECK((compute_gradient(1) == compute_gradient(3)));
    };
    check(A);
    check(RowMajor<double>(A));
  }
}

TEST_CASE("Blocked sketching and transposition are correct for a tall sparse matrix") {
  ON_EVERY_INSTRUCTION_SET();
  const auto p = make_sparse_problem({.rows = 70001, .cols = 12, .nonzeros_per_row = 3});
  const MatrixXd dense = p.A;
  CHECK(to_dense(*as_operator(p.A)) == dense);
  const SJLT<double> S(203, 1, 9);
  MatrixXd expected = MatrixXd::Zero(S.rows(), dense.cols());
  for (Index i = 0; i < dense.rows(); ++i) {
    for (Index k = 0; k < S.nonzeros(); ++k) expected.row(S.entry(i, k).row) += S.entry(i, k).value * dense.row(i);
  }
  CHECK(compute_relative_error(S * p.A, expected) < 1e-13);
  CHECK(compute_relative_error(S * dense, expected) < 1e-13);
  CHECK(compute_relative_error(S * RowMajor<double>(dense), expected) < 1e-13);
}

TEST_CASE("Sparse input may be uncompressed or have unsorted and duplicate indices, but none out of range") {
  std::vector<int> start{0, 3, 5};
  std::vector<int> index{2, 0, 2, 1, 0};
  const std::vector<double> value{1, 2, 3, 4, 5};
  const Eigen::Map<const Sparse> A(3, 2, 5, start.data(), index.data(), value.data());
  CHECK(to_dense(*as_operator(A)) == MatrixXd{{2, 5}, {0, 4}, {4, 0}});
  index[3] = 3;
  check_rejected("A", [&] { as_operator(A); });

  Eigen::SparseMatrix<double, Eigen::RowMajor, std::int64_t> uncompressed(3, 2);
  uncompressed.reserve(Eigen::VectorXi::Constant(3, 2));
  uncompressed.insert(2, 1) = 7;
  uncompressed.insert(0, 0) = 1;
  CHECK(to_dense(*as_operator(uncompressed)) == MatrixXd(uncompressed));
}

}  // namespace kernel_tests
