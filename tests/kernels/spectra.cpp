// Checks the defining residuals of the symmetric eigensolver and of the Jacobi method.

#include <sketchls/kernels/jacobi.hpp>
#include <sketchls/kernels/symmetric_eigen.hpp>

#include "support/basics.hpp"
#include "support/catch.hpp"
#include "support/instruction_sets.hpp"

namespace spectra_tests {

using Eigen::Index;
using Eigen::MatrixXd;

TEST_CASE("SymmetricEigen: orthonormal eigenvectors, also for repeated and zero eigenvalues") {
  ON_EVERY_INSTRUCTION_SET();
  for (const Index n : {1, 2, 3, 33, 130}) {
    const MatrixXd F = support::make_gaussian_matrix(n, (n + 1) / 2, 1).normalized();
    const MatrixXd blocks = MatrixXd::NullaryExpr(n, n, [](Index i, Index j) { return i / 4 == j / 4 ? 1.0 : 0.0; });
    const MatrixXd low_rank = F * F.transpose();
    for (const MatrixXd& G : {low_rank, blocks, MatrixXd::Identity(n, n).eval(), MatrixXd::Zero(n, n).eval()}) {
      CAPTURE(n);
      const sketchls::detail::SymmetricEigen<double> eigen(G.triangularView<Eigen::Upper>());
      const MatrixXd V = eigen.vectors;
      CHECK((G * V - V * eigen.values.asDiagonal()).norm() <= 1e-14 * G.norm());
      CHECK((V.transpose() * V - MatrixXd::Identity(n, n)).norm() <= 1e-15 * n);
      CHECK(std::is_sorted(eigen.values.begin(), eigen.values.end(), std::greater{}));
    }
  }
}

TEST_CASE("JacobiRotations: the columns become orthogonal, even if their norms differ by a factor of 1e40") {
  ON_EVERY_INSTRUCTION_SET();
  const Index rows = 77;
  const Index n = 70;
  MatrixXd X(rows + n, n);
  X << support::make_gaussian_matrix(rows, n, 2), MatrixXd::Identity(n, n);
  for (Index j = 0; j < n; ++j) X.col(j).head(rows) *= support::compute_geometric_term(j, n, 1e40);
  const MatrixXd original = X.topRows(rows);
  sketchls::detail::JacobiRotations<double>(sketchls::view(X), rows).run();
  const MatrixXd J = X.bottomRows(n);
  const MatrixXd U = X.topRows(rows).colwise().normalized();
  CHECK((U.transpose() * U - MatrixXd::Identity(n, n)).norm() <= 1e-13);
  CHECK((J.transpose() * J - MatrixXd::Identity(n, n)).norm() <= 1e-13);
  CHECK(((original * J).colwise().normalized() - U).norm() <= 1e-12);
}

}  // namespace spectra_tests
