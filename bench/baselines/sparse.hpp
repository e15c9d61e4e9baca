#pragma once

#include <memory>

#include <Eigen/Core>
#include <Eigen/SparseCore>

// Third-party solvers for large sparse problems. None guarantees the minimum-norm solution.

namespace baselines {

/// CHOLMOD on the normal equations, with columns scaled to unit norm, a shift of 1e-13·I, and three refinement steps.
Eigen::VectorXd solve_cholmod(const Eigen::SparseMatrix<double>& A, const Eigen::VectorXd& b);

/// Eigen's `LeastSquaresConjugateGradient` with a tolerance of 1e-12. Stores the iteration count in `iterations`.
Eigen::VectorXd solve_eigen_lscg_column_major(const Eigen::SparseMatrix<double>& A, const Eigen::VectorXd& b,
                                              long max_iterations, long& iterations);

/// Eigen's `SimplicialLDLT` on AᴴA + 1e-13·diag(AᴴA). Reuses the symbolic analysis for matrices with the same pattern.
class EigenLdltSolver {
 public:
  explicit EigenLdltSolver(const Eigen::SparseMatrix<double>& A);
  Eigen::VectorXd factorize_and_solve(const Eigen::SparseMatrix<double>& A, const Eigen::VectorXd& b);

 private:
  struct Solver;
  std::shared_ptr<Solver> solver_;
};

}  // namespace baselines
