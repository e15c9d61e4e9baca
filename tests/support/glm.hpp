#pragma once

// Responses that are drawn from generalized linear models.

#include <cmath>
#include <cstdint>

#include "support/basics.hpp"

namespace support {

/// A·x for a random x, scaled to the deviation `signal`, plus `level`.
template <AnyMatrix Mat>
Eigen::VectorXd make_predictors(const Mat& A, double signal, double level, std::uint64_t seed) {
  Eigen::VectorXd eta = A * make_gaussian_vector(A.cols(), seed);
  eta.array() -= eta.mean();
  return (eta * (signal * std::sqrt(static_cast<double>(eta.size())) / eta.norm())).array() + level;
}

inline Eigen::VectorXd draw_binary_responses(Eigen::VectorXd eta, std::uint64_t seed) {
  sketchls::RandomStream random(seed);
  for (double& value : eta) value = random.uniform() * (1 + std::exp(-value)) < 1 ? 1 : 0;
  return eta;
}

/// Counts the events of a Poisson process, so the means must be moderate.
inline Eigen::VectorXd draw_counts(Eigen::VectorXd eta, std::uint64_t seed) {
  sketchls::RandomStream random(seed);
  for (double& value : eta) {
    double time = std::exp(value);
    for (value = 0; (time += std::log(1 - random.uniform())) > 0;) ++value;
  }
  return eta;
}

/// The class with the largest predictor after Gumbel noise has the probabilities of the multinomial model.
template <AnyMatrix Mat>
Eigen::VectorXd draw_classes(const Mat& A, Index class_count, double signal, std::uint64_t seed) {
  sketchls::RandomStream random(seed);
  Eigen::VectorXd classes = Eigen::VectorXd::Zero(A.rows());
  Eigen::VectorXd max_values = Eigen::VectorXd::Constant(A.rows(), -INFINITY);
  for (Index k = 0; k < class_count; ++k) {
    const Eigen::VectorXd eta = make_predictors(A, signal, 0, seed + 1 + k);
    for (Index i = 0; i < A.rows(); ++i) {
      const double value = eta[i] - std::log(-std::log(1 - random.uniform()));
      if (value > max_values[i]) classes[i] = static_cast<double>(k);
      max_values[i] = std::max(max_values[i], value);
    }
  }
  return classes;
}

}  // namespace support
