#pragma once

// The violation of the optimality conditions of each regularized problem.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/sketchls.hpp>

#include "support/catch.hpp"
#include "support/problems.hpp"
#include "support/regression.hpp"
#include "support/sparse_problems.hpp"

namespace ihs_regularized {

using namespace sketchls;
using Catch::Matchers::ContainsSubstring;
using Eigen::MatrixXd;
using Eigen::Vector2d;
using Eigen::VectorXd;
using support::compute_relative_error;
using Problem = support::Problem<MatrixXd>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline VectorXd compute_negative_gradient(const Problem& p, const VectorXd& x) {
  return p.A.transpose() * (p.b - p.A * x);
}

/// The largest distance of gⱼ = aⱼᵀ(b − Ax) from `get_interval(j)`, relative to the scale of the rounding error.
template <std::copy_constructible GetInterval>
double compute_violation(const Problem& p, const VectorXd& x, const GetInterval& get_interval, double l2 = 0) {
  const VectorXd g = compute_negative_gradient(p, x);
  const VectorXd norms = (p.A.colwise().squaredNorm().array() + l2).sqrt();
  double max_violation = 0;
  for (Index j = 0; j < x.size(); ++j) {
    const std::pair<double, double> range = get_interval(j);
    max_violation = std::max(max_violation, std::max(range.first - g[j], g[j] - range.second) / norms[j]);
  }
  return max_violation / (p.b.norm() + x.cwiseProduct(norms).norm());
}

inline double compute_elastic_net_violation(const Problem& p, const VectorXd& x, double l1, double l2 = 0) {
  const auto get_interval = [&](Index j) {
    return std::pair((x[j] > 0 ? l1 : -l1) + l2 * x[j], (x[j] < 0 ? -l1 : l1) + l2 * x[j]);
  };
  return compute_violation(p, x, get_interval, l2);
}

inline double compute_bounds_violation(const Problem& p, const VectorXd& x, double lower, double upper) {
  if (x.minCoeff() < lower || x.maxCoeff() > upper) return infinity;
  return compute_violation(
      p, x, [&](Index j) { return std::pair(x[j] == lower ? -infinity : 0, x[j] == upper ? infinity : 0); });
}

/// The largest rate of decrease of the objective from moving weight out of a nonzero coefficient into any other, scaled
/// as in `compute_violation`. `entering_rate` is gⱼ for the simplex and |gⱼ| for the ball.
inline double compute_exchange_violation(const Problem& p, const VectorXd& x, const VectorXd& entering_rate) {
  const VectorXd leaving_rate = compute_negative_gradient(p, x).cwiseProduct(x.cwiseSign());
  const VectorXd norms = p.A.colwise().norm();
  double max_violation = 0;
  for (Index j = 0; j < x.size(); ++j) {
    if (x[j] != 0)
      max_violation =
          std::max(max_violation, ((entering_rate.array() - leaving_rate[j]) / (norms.array() + norms[j])).maxCoeff());
  }
  return max_violation / (p.b.norm() + x.cwiseProduct(norms).norm());
}

inline double compute_simplex_violation(const Problem& p, const VectorXd& x, double total) {
  if (x.minCoeff() < 0 || std::abs(x.sum() - total) > 1e-13 * total) return infinity;
  return compute_exchange_violation(p, x, compute_negative_gradient(p, x));
}

inline double compute_ball_violation(const Problem& p, const VectorXd& x, double radius) {
  const double excess = x.lpNorm<1>() / radius - 1;
  if (excess > 1e-13) return infinity;
  return excess < -1e-13 ? compute_elastic_net_violation(p, x, 0)
                         : compute_exchange_violation(p, x, compute_negative_gradient(p, x).cwiseAbs());
}

}  // namespace ihs_regularized
