#include "baselines/sparse.hpp"

#include <stdexcept>

#include <Eigen/CholmodSupport>
#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCholesky>

namespace baselines {

using Sparse = Eigen::SparseMatrix<double>;

Eigen::VectorXd solve_cholmod(const Sparse& A, const Eigen::VectorXd& b) {
  Eigen::VectorXd scale(A.cols());
  for (Eigen::Index j = 0; j < A.cols(); ++j) scale[j] = A.col(j).nonZeros() > 0 ? 1 / A.col(j).norm() : 0;
  // Given an unsymmetric M, CHOLMOD factors MMᵀ, which is faster than forming the product first.
  Sparse transposed = A.transpose();
  for (Eigen::Index p = 0; p < transposed.nonZeros(); ++p)
    transposed.valuePtr()[p] *= scale[transposed.innerIndexPtr()[p]];
  cholmod_common common;
  cholmod_start(&common);
  common.print = 0;
  cholmod_sparse matrix = Eigen::viewAsCholmod(Eigen::Ref<Sparse>(transposed));
  cholmod_factor* factor = cholmod_analyze(&matrix, &common);
  double shift[] = {1e-13, 0};
  const bool is_factored = factor != nullptr && cholmod_factorize_p(&matrix, shift, nullptr, 0, factor, &common) != 0 &&
                           factor->minor == factor->n;
  Eigen::VectorXd x = Eigen::VectorXd::Zero(A.cols());
  for (int step = 0; step < 4 && is_factored; ++step) {
    Eigen::VectorXd gradient = scale.cwiseProduct(A.transpose() * (step > 0 ? Eigen::VectorXd(b - A * x) : b));
    cholmod_dense rhs = Eigen::viewAsCholmod(gradient);
    cholmod_dense* correction = cholmod_solve(CHOLMOD_A, factor, &rhs, &common);
    x += scale.cwiseProduct(Eigen::VectorXd::Map(static_cast<const double*>(correction->x), A.cols()));
    cholmod_free_dense(&correction, &common);
  }
  cholmod_free_factor(&factor, &common);
  cholmod_finish(&common);
  if (!is_factored) throw std::runtime_error("CHOLMOD failed");
  return x;
}

Eigen::VectorXd solve_eigen_lscg_column_major(const Sparse& A, const Eigen::VectorXd& b, long max_iterations,
                                              long& iterations) {
  Eigen::LeastSquaresConjugateGradient<Sparse> solver(A);
  Eigen::VectorXd x = solver.setMaxIterations(max_iterations).setTolerance(1e-12).solve(b);
  iterations = static_cast<long>(solver.iterations());
  return x;
}

struct EigenLdltSolver::Solver : Eigen::SimplicialLDLT<Sparse> {};

EigenLdltSolver::EigenLdltSolver(const Sparse& A) : solver_(std::make_shared<Solver>()) {
  solver_->setShift(0, 1 + 1e-13).analyzePattern(A.transpose() * A);
}

Eigen::VectorXd EigenLdltSolver::factorize_and_solve(const Sparse& A, const Eigen::VectorXd& b) {
  solver_->factorize(A.transpose() * A);
  return solver_->solve(A.transpose() * b);
}

}  // namespace baselines
