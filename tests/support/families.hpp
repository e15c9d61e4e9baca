#pragma once

// Families of problems with the same shape, on which to train and test sketches.

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include <Eigen/Core>

#include "support/basics.hpp"
#include "support/lasso.hpp"
#include "support/problems.hpp"

namespace support {

enum class FamilyKind : std::uint8_t {
  SharedBase,        ///< A shared Gaussian matrix + 0.1·noise, times an independent Gaussian n×n matrix.
  HighLeverageRows,  ///< Independent Gaussian, with the same n rows scaled by 30.
  Independent,       ///< Independent Gaussian.
};

class Family {
 public:
  Family(FamilyKind kind, Index rows, Index cols, std::uint64_t seed = 1)
      : kind_(kind), seed_(seed), base_(make_gaussian_matrix(rows, cols, seed << 32U)) {}

  /// Matrix `index` of the family, before its columns are mixed.
  [[nodiscard]] Eigen::MatrixXd make_unmixed_matrix(Index index) const {
    Eigen::MatrixXd A = make_gaussian_matrix(base_.rows(), base_.cols(), derive_seed(index, 1));
    if (kind_ == FamilyKind::SharedBase) A = base_ + 0.1 * A;
    for (Index j = 0; kind_ == FamilyKind::HighLeverageRows && j < A.cols(); ++j) {
      A.row((j * (A.rows() / A.cols()) + static_cast<Index>(seed_)) % A.rows()) *= 30;
    }
    return A;
  }

  [[nodiscard]] Eigen::MatrixXd make_matrix(Index index) const {
    if (kind_ != FamilyKind::SharedBase) return make_unmixed_matrix(index);
    return make_unmixed_matrix(index) * make_gaussian_matrix(base_.cols(), base_.cols(), derive_seed(index, 2));
  }

  /// Matrices 0 to count − 1.
  [[nodiscard]] std::vector<Eigen::MatrixXd> make_training_matrices(Index count) const {
    std::vector<Eigen::MatrixXd> training_matrices;
    for (Index index = 0; index < count; ++index) training_matrices.push_back(make_matrix(index));
    return training_matrices;
  }

  /// A problem whose matrix `make_training_matrices` never returns.
  [[nodiscard]] Problem<Eigen::MatrixXd> make_test_problem(Index k) const {
    return make_planted_problem(make_matrix(first_test_index + k), k);
  }

  /// b = Ax + noise of norm 0.1‖Ax‖, where the odd-indexed coefficients of x are zero.
  [[nodiscard]] Problem<Eigen::MatrixXd> make_planted_problem(Eigen::MatrixXd A, Index k) const {
    Problem<Eigen::MatrixXd> problem{std::move(A), {}, make_gaussian_vector(base_.cols(), derive_seed(k, 3))};
    for (Index j = 1; j < problem.x.size(); j += 2) problem.x[j] = 0;
    problem.b = problem.A * problem.x;
    problem.b += 0.1 * problem.b.norm() * make_gaussian_vector(base_.rows(), derive_seed(k, 4)).normalized();
    return problem;
  }

  static constexpr Index first_test_index = 1000000;

 private:
  [[nodiscard]] std::uint64_t derive_seed(Index index, std::uint64_t stream) const {
    return (seed_ << 32U) + 8 * static_cast<std::uint64_t>(index) + stream;
  }

  FamilyKind kind_;
  std::uint64_t seed_;
  Eigen::MatrixXd base_;
};

/// 0.01 times the smallest λ at which the LASSO solution is zero.
inline double choose_small_lambda(const Problem<Eigen::MatrixXd>& problem) {
  return 0.01 * compute_lambda_max(problem);
}

/// ‖A(x − reference)‖/‖A·reference‖.
inline double compute_prediction_error(const Eigen::MatrixXd& A, const Eigen::VectorXd& x,
                                       const Eigen::VectorXd& reference) {
  return (A * (x - reference)).norm() / (A * reference).norm();
}

}  // namespace support
