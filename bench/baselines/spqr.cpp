#include "baselines/spqr.hpp"

#include <stdexcept>

#include <Eigen/CholmodSupport>
#include <SuiteSparseQR.hpp>

namespace baselines {

Eigen::VectorXd solve_spqr(const SpqrMatrix& A, const Eigen::VectorXd& b, bool is_full_rank) {
  cholmod_common common;
  cholmod_l_start(&common);
  cholmod_sparse matrix = Eigen::viewAsCholmod(A);
  cholmod_dense rhs = Eigen::viewAsCholmod(const_cast<Eigen::VectorXd&>(b));
  const double tolerance = is_full_rank ? SPQR_NO_TOL : SPQR_DEFAULT_TOL;
  cholmod_dense* solution = SuiteSparseQR_min2norm<double>(SPQR_ORDERING_DEFAULT, tolerance, &matrix, &rhs, &common);
  const bool is_solved = solution != nullptr;
  Eigen::VectorXd x;
  if (is_solved) x = Eigen::VectorXd::Map(static_cast<const double*>(solution->x), A.cols());
  cholmod_l_free_dense(&solution, &common);
  cholmod_l_finish(&common);
  if (!is_solved) throw std::runtime_error("SuiteSparseQR failed");
  return x;
}

std::string get_suitesparse_version() {
  return std::to_string(SUITESPARSE_MAIN_VERSION) + "." + std::to_string(SUITESPARSE_SUB_VERSION) + "." +
         std::to_string(SUITESPARSE_SUBSUB_VERSION);
}

}  // namespace baselines
