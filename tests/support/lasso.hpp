#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "support/problems.hpp"
#include "support/sparse_problems.hpp"

namespace support {

/// Sets one random coefficient of x in each block of `nonzero_interval`, and b = Ax + noise of norm `noise`·‖Ax‖.
template <AnyMatrix Mat>
void plant_sparse_solution(Problem<Mat>& p, Index nonzero_interval, double noise, std::uint64_t seed) {
  using T = typename Mat::Scalar;
  sketchls::RandomStream rng(seed, 7);
  p.x.setZero(p.A.cols());
  for (Index j = 0; j < p.x.size(); j += nonzero_interval) {
    p.x(j + rng.below(std::min(nonzero_interval, p.x.size() - j))) = static_cast<T>(rng.normal());
  }
  p.b = p.A * p.x;
  p.b += static_cast<T>(noise * p.b.norm()) * make_gaussian_vector<T>(p.A.rows(), rng.bits()).normalized();
}

struct LassoSpec {
  Index rows = 0;
  Index cols = 0;
  double correlation = 0.9;     ///< Between adjacent columns.
  Index nonzero_interval = 10;  ///< Each block of this many coefficients has one nonzero.
  double noise = 0.1;
  std::uint64_t seed = 1;
};

inline Problem<Eigen::MatrixXd> make_lasso_problem(const LassoSpec& spec) {
  Problem<Eigen::MatrixXd> p{Eigen::MatrixXd(spec.rows, spec.cols), {}, {}};
  const double innovation_scale = std::sqrt(1 - spec.correlation * spec.correlation);
  for_each_range(spec.rows, 64, [&](Index first, Index count) {
    sketchls::RandomStream rng(spec.seed, static_cast<std::uint64_t>(first) + 8);
    for (Index j = 0; j < spec.cols; ++j) {
      for (Index i = first; i < first + count; ++i) {
        const auto innovation = impl::draw_centred_uniform<double>(rng);
        p.A(i, j) = j == 0 ? innovation : spec.correlation * p.A(i, j - 1) + innovation_scale * innovation;
      }
    }
  });
  plant_sparse_solution(p, spec.nonzero_interval, spec.noise, spec.seed);
  return p;
}

/// The smallest λ at which the plain LASSO solution is zero.
template <AnyMatrix Mat>
double compute_lambda_max(const Problem<Mat>& p) {
  return Eigen::VectorX<typename Mat::Scalar>(p.A.transpose() * p.b).cwiseAbs().maxCoeff();
}

/// The duality gap of the plain LASSO: (primal − dual)/(½‖b‖²).
template <AnyMatrix Mat>
double compute_lasso_gap(const Problem<Mat>& p, double lambda, const Eigen::VectorXd& x) {
  const Eigen::VectorXd r = p.b - p.A * x;
  const double scale = std::min(1.0, lambda / Eigen::VectorXd(p.A.transpose() * r).cwiseAbs().maxCoeff());
  const double primal = 0.5 * r.squaredNorm() + lambda * x.lpNorm<1>();
  const double dual = scale * r.dot(p.b) - 0.5 * scale * scale * r.squaredNorm();
  return (primal - dual) / (0.5 * p.b.squaredNorm());
}

}  // namespace support
