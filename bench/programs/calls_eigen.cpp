// Input of the compile-time benchmark; never run.
#include <Eigen/Dense>

Eigen::VectorXd solve(const Eigen::MatrixXd& A, const Eigen::VectorXd& b) {
  return A.completeOrthogonalDecomposition().solve(b);
}
