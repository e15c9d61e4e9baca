#include "baselines/eigen.hpp"

#include <Eigen/Cholesky>
#include <Eigen/IterativeLinearSolvers>
#include <Eigen/QR>

namespace baselines {

using Eigen::MatrixXd;
using Eigen::VectorXd;

VectorXd solve_eigen_qr(MatrixXd& A, const VectorXd& b) {
  return Eigen::HouseholderQR<Eigen::Ref<MatrixXd>>(A).solve(b);
}

VectorXd solve_eigen_pivoted_qr(const MatrixXd& A, const VectorXd& b) { return A.colPivHouseholderQr().solve(b); }

VectorXd solve_eigen_cod(const MatrixXd& A, const VectorXd& b) { return A.completeOrthogonalDecomposition().solve(b); }

VectorXd solve_eigen_lscg(const Eigen::SparseMatrix<double, Eigen::RowMajor>& A, const VectorXd& b,
                          int max_iterations) {
  Eigen::LeastSquaresConjugateGradient<Eigen::SparseMatrix<double, Eigen::RowMajor>> solver(A);
  return solver.setMaxIterations(max_iterations).setTolerance(1e-15).solve(b);
}

VectorXd solve_eigen_normal_equations(const Eigen::SparseMatrix<double>& A, const VectorXd& b) {
  MatrixXd gram = A.transpose() * A;
  return Eigen::LLT<Eigen::Ref<MatrixXd>>(gram).solve(A.transpose() * b);
}

void multiply_with_eigen(const MatrixXd& A, const MatrixXd& B, MatrixXd& C) { C.noalias() = A * B; }

}  // namespace baselines
