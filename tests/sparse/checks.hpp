#pragma once

#include <complex>

#include <Eigen/QR>
#include <Eigen/SparseCore>

#include <sketchls/lstsq.hpp>

#include "support/catch.hpp"
#include "support/sparse_families.hpp"

namespace sparse_tests {

using namespace sketchls;
using namespace support;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double>;

/// For x = Aᴴy and b = Ax, the minimum-norm solution is x. A negative `rank` is not checked.
template <AnyScalar T>
Result<T> check_minimum_norm_solution(const Eigen::SparseMatrix<T>& A, Index rank, double tolerance,
                                      const LstsqOptions<T>& options = {}) {
  const Eigen::VectorX<T> x = A.adjoint() * make_gaussian_vector<T>(A.rows(), 7);
  Result<T> fit = lstsq(A, Eigen::VectorX<T>(A * x), options);
  INFO(A.rows() << "x" << A.cols() << " by " << to_string(fit.method) << " in " << fit.iterations << " iterations");
  CHECK(fit.converged());
  CHECK(compute_relative_error(fit.x, x) < tolerance);
  if (rank >= 0) CHECK(fit.rank == rank);
  return fit;
}

inline Index get_expected_rank(const SparseCase& problem) {
  return problem.nullity >= 0 ? problem.A.cols() - problem.nullity : -1;
}

/// ‖Aᵀr‖/(‖A‖_F·‖r‖), which bounds the backward error.
inline double compute_optimality_error(const Sparse& A, const VectorXd& b, const VectorXd& x) {
  const VectorXd r = b - A * x;
  return (A.transpose() * r).norm() / (A.norm() * r.norm());
}

/// The rows of `top`, and then those of `bottom`.
inline Sparse stack_vertically(const Sparse& top, const Sparse& bottom) {
  SparseRowMajor<double> result(top.rows() + bottom.rows(), top.cols());
  result.topRows(top.rows()) = top;
  result.bottomRows(bottom.rows()) = bottom;
  return result;
}

inline Sparse stack_horizontally(const Sparse& left, const Sparse& right) {
  return stack_vertically(left.transpose(), right.transpose()).transpose();
}

}  // namespace sparse_tests
