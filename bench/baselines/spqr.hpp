#pragma once

#include <cstdint>
#include <string>

#include <Eigen/Core>
#include <Eigen/SparseCore>

namespace baselines {

/// SuiteSparseQR's native format. Callers convert to it outside the timed region.
using SpqrMatrix = Eigen::SparseMatrix<double, Eigen::ColMajor, std::int64_t>;

/// SuiteSparseQR's backslash, which never stores Q, or its minimum-norm solve if A is wide. `is_full_rank` disables
/// rank detection, whose default tolerance would drop columns at a condition number of 1e10.
Eigen::VectorXd solve_spqr(const SpqrMatrix& A, const Eigen::VectorXd& b, bool is_full_rank);

/// For example, "5.12.0".
std::string get_suitesparse_version();

}  // namespace baselines
