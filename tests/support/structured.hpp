#pragma once

// Rank-deficient problems on which rounding errors accumulate, with their exact solutions.

#include <array>
#include <cstdlib>
#include <format>

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "support/basics.hpp"

namespace support {

struct ReferenceFit {
  Eigen::MatrixXd A;
  Eigen::VectorXd b;
  bool intercept = false;
  Index rank = 0;
  Eigen::VectorXd x{};         ///< The minimum-norm solution.
  double intercept_value = 0;  ///< The intercept of that solution.
};

/// Independent entries, uniform in (−1, 1).
inline Eigen::MatrixXd make_uniform_matrix(Index rows, Index cols, std::uint64_t seed) {
  sketchls::RandomStream rng(seed);
  Eigen::MatrixXd A(rows, cols);
  for (double& entry : A.reshaped()) entry = 2 * rng.uniform() - 1;
  return A;
}

/// The means of consecutive groups of equal size.
inline Eigen::VectorXd compute_group_means(const Eigen::VectorXd& b, Index group_count) {
  return b.reshaped(b.size() / group_count, group_count).colwise().mean().transpose();
}

/// One indicator column for each group, with sorted rows and an intercept. The minimum-norm x is the group means minus
/// their mean.
inline ReferenceFit make_sorted_indicator_fit(Index rows, Index group_count) {
  ReferenceFit reference{Eigen::MatrixXd::Zero(rows, group_count), make_uniform_matrix(rows, 1, 1), true,
                         group_count - 1};
  for (Index i = 0; i < rows; ++i) reference.A(i, i / (rows / group_count)) = 1;
  reference.intercept_value = reference.b.mean();
  reference.x = compute_group_means(reference.b, group_count).array() - reference.intercept_value;
  return reference;
}

/// Three rows C of small integers, each repeated. The minimum-norm x is Cᵀ(CCᵀ)⁻¹ times the group means.
inline ReferenceFit make_repeated_row_fit(Index copy_count, Index cols, std::uint64_t seed) {
  const Eigen::MatrixXd C = (4 * make_uniform_matrix(3, cols, seed)).array().round();
  ReferenceFit reference{Eigen::MatrixXd(3 * copy_count, cols), make_uniform_matrix(3 * copy_count, 1, seed + 100),
                         false, 3};
  for (Index i = 0; i < 3 * copy_count; ++i) reference.A.row(i) = C.row(i / copy_count);
  const Eigen::Matrix3d gram = C.lazyProduct(C.transpose());
  reference.x = C.transpose() * gram.llt().solve(Eigen::Vector3d(compute_group_means(reference.b, 3)));
  return reference;
}

/// a₃ = 0.1a₁ + 0.7a₂, and then every entry is printed with 15 digits and read back.
inline ReferenceFit make_fifteen_digit_fit(std::uint64_t seed) {
  const Eigen::MatrixXd basis = make_uniform_matrix(200, 2, seed);
  const Eigen::Matrix<double, 2, 3> C{{1, 0, 0.1}, {0, 1, 0.7}};
  ReferenceFit reference{basis.lazyProduct(C), make_uniform_matrix(200, 1, seed + 100), false, 2};
  const Eigen::Matrix2d gram = basis.transpose().lazyProduct(basis);
  const Eigen::Vector2d basis_coefficients = gram.llt().solve(Eigen::Vector2d(basis.transpose() * reference.b));
  reference.x = C.transpose() * Eigen::Matrix2d(C * C.transpose()).llt().solve(basis_coefficients);
  for (double& entry : reference.A.reshaped()) entry = std::strtod(std::format("{:.15}", entry).c_str(), nullptr);
  return reference;
}

}  // namespace support
