#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>

// Wrappers of Eigen's solvers, so that they are compiled only once.

namespace baselines {

/// In-place HouseholderQR, which overwrites A.
Eigen::VectorXd solve_eigen_qr(Eigen::MatrixXd& A, const Eigen::VectorXd& b);

/// ColPivHouseholderQR.
Eigen::VectorXd solve_eigen_pivoted_qr(const Eigen::MatrixXd& A, const Eigen::VectorXd& b);

/// CompleteOrthogonalDecomposition with its default settings.
Eigen::VectorXd solve_eigen_cod(const Eigen::MatrixXd& A, const Eigen::VectorXd& b);

/// LeastSquaresConjugateGradient with its diagonal preconditioner, to a tolerance of 1e-15 or for `max_iterations`. A
/// is row-major because Eigen parallelises the product for that order.
Eigen::VectorXd solve_eigen_lscg(const Eigen::SparseMatrix<double, Eigen::RowMajor>& A, const Eigen::VectorXd& b,
                                 int max_iterations);

/// The sparse product AᵀA, then a dense Cholesky factorisation.
Eigen::VectorXd solve_eigen_normal_equations(const Eigen::SparseMatrix<double>& A, const Eigen::VectorXd& b);

/// C = AB
void multiply_with_eigen(const Eigen::MatrixXd& A, const Eigen::MatrixXd& B, Eigen::MatrixXd& C);

}  // namespace baselines
