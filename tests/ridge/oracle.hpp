#pragma once

// Ridge regression by Householder QR in long double, and cross-validation by refitting.

#include <vector>

#include <Eigen/QR>

#include "support/regression.hpp"

namespace ridge_tests {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using LongMatrix = Eigen::MatrixX<long double>;
using LongVector = Eigen::VectorX<long double>;

/// The coefficients, then any intercept. The ridge is positive, or A has full rank.
inline LongVector solve_reference_ridge(const MatrixXd& A, const VectorXd& b, const support::RegressionSpec& terms) {
  const auto plain =
      support::make_explicit_problem(LongMatrix(A.cast<long double>()), LongVector(b.cast<long double>()), terms);
  return plain.A.householderQr().solve(plain.b);
}

/// The weighted mean of the squared errors when each fold is predicted from the others.
inline double compute_refitted_error(const MatrixXd& A, const VectorXd& b, support::RegressionSpec terms,
                                     const std::vector<int>& fold_of_row) {
  const VectorXd weights = terms.weights.size() > 0 ? terms.weights : VectorXd::Ones(b.size());
  long double sum = 0;
  for (int fold = 0; fold <= std::ranges::max(fold_of_row); ++fold) {
    terms.weights = weights;
    for (Index i = 0; i < b.size(); ++i) terms.weights[i] *= fold_of_row[i] == fold ? 0 : 1;
    const LongVector x = solve_reference_ridge(A, b, terms);
    for (Index i = 0; i < b.size(); ++i) {
      if (fold_of_row[i] != fold) continue;
      long double error = b[i] - (terms.intercept ? x[A.cols()] : 0);
      for (Index j = 0; j < A.cols(); ++j) error -= A(i, j) * x[j];
      sum += weights[i] * error * error;
    }
  }
  return static_cast<double>(sum / weights.sum());
}

}  // namespace ridge_tests
