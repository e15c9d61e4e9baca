// The blocked pivoted QR, on matrices that are large enough for blocks.
#include <sketchls/kernels/pivoted_qr.hpp>

#include "lstsq/checks.hpp"

namespace pivoted_qr_tests {

using namespace lstsq_checks;

/// Checks that RᴴR is the Gram matrix of the permuted [A B], and that no pivot is far below a later residual. Returns
/// the number of pivots.
template <FloatingScalar T>
Index check_factorisation(const MatrixX<T>& original, Index n, double tolerance) {
  MatrixX<T> R = original;
  const std::vector<Index> permutation = detail::factor_pivoted_qr<T>(view(R), n, tolerance);
  MatrixX<T> permuted = original;
  for (Index j = 0; j < n; ++j) permuted.col(j) = original.col(permutation[j]);
  const MatrixX<T> X = make_gaussian_matrix<MatrixX<T>>(R.cols(), 1, 2);
  CHECK(compute_relative_error(MatrixX<T>(R.adjoint() * MatrixX<T>(R * X)),
                               MatrixX<T>(permuted.adjoint() * MatrixX<T>(permuted * X))) < 1e-11);
  Index rank = 0;
  while (rank < std::min(n, R.rows()) && R(rank, rank) != T{0}) ++rank;
  double max_ratio = 0;
  for (Index c = 0; c < n; ++c) {
    double squared_residual = 0;
    for (Index i = R.rows() - 1; i >= 0; --i) {
      squared_residual += std::norm(R(i, c));
      if (i > c || i >= rank) REQUIRE(squared_residual == 0);
      if (squared_residual > tolerance * tolerance)
        max_ratio = std::max(max_ratio, std::sqrt(squared_residual) / std::abs(R(i, i)));
    }
  }
  CHECK(max_ratio < 3.01);
  return rank;
}

TEST_CASE("The blocked pivoted QR reveals the rank of tall, wide and complex matrices") {
  CHECK(check_factorisation(make_dense_problem({.rows = 1301, .cols = 303, .condition = 1e8, .rank = 170}).A, 301,
                            1e-11) == 170);
  CHECK(check_factorisation(make_dense_problem({.rows = 250, .cols = 700, .condition = 1e6}).A, 700, 1e-11) == 250);
  CHECK(check_factorisation(make_dense_problem<MatrixXcd>({.rows = 300, .cols = 260, .rank = 101}).A, 260, 1e-11) ==
        101);
}

TEST_CASE("The blocked pivoted QR finds pivots that collide in its sketch") {
  MatrixXd A = 1e-6 * make_gaussian_matrix<MatrixXd>(640, 300, 1);
  for (Index k = 0; k < 10; ++k) A(64 * k, 29 * k) = 1;
  CHECK(check_factorisation(A, 300, 1e-11) == 300);
}

}  // namespace pivoted_qr_tests
