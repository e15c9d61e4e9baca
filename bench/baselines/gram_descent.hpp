#pragma once

// The LASSO by cyclic coordinate descent on a Gram matrix from BLAS, with warm starts and an active set, as in glmnet.

#include <algorithm>
#include <cmath>
#include <vector>

#include <Eigen/Core>

#include "baselines/lapack.hpp"

namespace baselines {

struct Moments {
  Eigen::MatrixXd H;  ///< AᵀA
  Eigen::VectorXd c;  ///< Aᵀb
  double b_squared_norm = 0;
};

inline Moments compute_moments(const Eigen::Ref<const Eigen::MatrixXd>& A, const Eigen::Ref<const Eigen::VectorXd>& b) {
  Moments result{{}, {}, b.squaredNorm()};
  form_normal_equations(A, b, result.H, result.c);
  result.H.triangularView<Eigen::StrictlyLower>() = result.H.transpose();
  return result;
}

/// Returns one column of coefficients for each of `lambdas`, each solved to a duality gap of `tolerance`·½‖b‖².
inline Eigen::MatrixXd solve_lasso_path(const Moments& data, const std::vector<double>& lambdas, double tolerance) {
  constexpr int active_sweeps = 4;  // between two sweeps over all the coordinates
  const auto& [H, c, b_squared_norm] = data;
  Eigen::MatrixXd X(c.size(), lambdas.size());
  Eigen::VectorXd x = Eigen::VectorXd::Zero(c.size());
  Eigen::VectorXd g = c;
  for (Eigen::Index l = 0; l < X.cols(); ++l) {
    const double lambda = lambdas[l];
    for (int sweep = 0;; ++sweep) {
      const double r_dot_b = b_squared_norm - c.dot(x);
      const double r_squared_norm = r_dot_b - g.dot(x);
      const double dual_scale = std::min(1.0, lambda / g.cwiseAbs().maxCoeff());
      if ((1 + dual_scale * dual_scale) * r_squared_norm + 2 * lambda * x.lpNorm<1>() - 2 * dual_scale * r_dot_b <=
          tolerance * b_squared_norm)
        break;
      for (Eigen::Index j = 0; j < x.size(); ++j) {
        if (x(j) == 0 && sweep % (active_sweeps + 1) != 0) continue;
        const double partial_correlation = g(j) + H(j, j) * x(j);
        const double updated =
            std::copysign(std::max(std::abs(partial_correlation) - lambda, 0.0), partial_correlation) / H(j, j);
        if (updated != x(j)) g -= (updated - x(j)) * H.col(j);
        x(j) = updated;
      }
    }
    X.col(l) = x;
  }
  return X;
}

struct CrossValidationResult {
  Eigen::VectorXd x;
  double lambda = 0;
};

/// Uses contiguous folds, whose Gram matrices together cost as much as AᵀA. The folds' paths are solved in parallel.
inline CrossValidationResult cross_validate_lasso(const Eigen::MatrixXd& A, const Eigen::VectorXd& b,
                                                  std::vector<double> lambdas, int fold_count, double tolerance) {
  std::vector<Moments> fold_moments;
  Moments total{Eigen::MatrixXd::Zero(A.cols(), A.cols()), Eigen::VectorXd::Zero(A.cols())};
  for (int f = 0; f < fold_count; ++f) {
    const Eigen::Index first = A.rows() * f / fold_count;
    const Eigen::Index count = A.rows() * (f + 1) / fold_count - first;
    const Moments& fold =
        fold_moments.emplace_back(compute_moments(A.middleRows(first, count), b.segment(first, count)));
    total.H += fold.H;
    total.c += fold.c;
    total.b_squared_norm += fold.b_squared_norm;
  }
  std::vector<double> fold_lambdas = lambdas;
  for (double& lambda : fold_lambdas) lambda *= 1 - 1.0 / fold_count;
  Eigen::MatrixXd errors(lambdas.size(), fold_count);
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
  for (int f = 0; f < fold_count; ++f) {
    const auto& [H, c, b_squared_norm] = fold_moments[f];
    const Eigen::MatrixXd X =
        solve_lasso_path({total.H - H, total.c - c, total.b_squared_norm - b_squared_norm}, fold_lambdas, tolerance);
    for (Eigen::Index l = 0; l < X.cols(); ++l) errors(l, f) = b_squared_norm + X.col(l).dot(H * X.col(l) - 2 * c);
  }
  Eigen::Index best_index = 0;
  errors.rowwise().sum().minCoeff(&best_index);
  lambdas.resize(best_index + 1);
  return {solve_lasso_path(total, lambdas, tolerance).col(best_index), lambdas[best_index]};
}

}  // namespace baselines
