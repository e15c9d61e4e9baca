#pragma once

#include <string>

#include <Eigen/Core>

// Intel's MKL, loaded at run time from $SKETCHLS_MKL_LIBRARY (the path of libmkl_rt), so that it can be compared in one
// process with the LAPACK that is linked.

namespace baselines {

/// False if the variable is not set. Throws `std::runtime_error` if it is set and the library cannot be loaded.
bool is_mkl_available();

/// MKL's version and thread count.
std::string describe_mkl();

/// Solves by the tall-skinny QR of dgetsls, and overwrites A and b. Requires A.rows() ≥ A.cols(). Returns NaN if A is
/// singular.
Eigen::VectorXd solve_mkl_getsls(Eigen::MatrixXd& A, Eigen::VectorXd& b);

}  // namespace baselines
