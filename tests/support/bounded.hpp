#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <Eigen/SparseCore>

#include "support/problems.hpp"

namespace support {

/// Spectral unmixing data: each column of A is a material's spectrum, and each column of B is a pixel that mixes them.
struct Scene {
  Eigen::MatrixXd A;
  Eigen::MatrixXd B;
};

/// Each spectrum is a linear baseline plus eight broad Gaussian peaks, so the columns are smooth and correlated. Each
/// pixel mixes three spectra, and has noise of norm `noise` relative to its own.
inline Scene make_spectral_scene(Index band_count, Index material_count, Index pixel_count, double noise = 0.01,
                                 std::uint64_t seed = 1) {
  sketchls::RandomStream rng(seed, 11);
  const Eigen::ArrayXd t = Eigen::ArrayXd::LinSpaced(band_count, 0, 1);
  Scene scene{Eigen::MatrixXd(band_count, material_count), make_gaussian_matrix(band_count, pixel_count, seed)};
  for (Index j = 0; j < material_count; ++j) {
    Eigen::ArrayXd spectrum = 0.1 + 0.3 * rng.uniform() * t;
    for (int peak = 0; peak < 8; ++peak) {
      const double height = 0.3 * rng.uniform();
      const double centre = rng.uniform();
      const double width = 0.02 + 0.2 * rng.uniform();
      spectrum += height * (-((t - centre) / width).square()).exp();
    }
    scene.A.col(j) = spectrum;
  }
  for (Index c = 0; c < pixel_count; ++c) {
    Eigen::VectorXd pixel = Eigen::VectorXd::Zero(band_count);
    for (int component = 0; component < 3; ++component) {
      const double abundance = rng.uniform();
      pixel += abundance * scene.A.col(rng.below(material_count));
    }
    scene.B.col(c) = pixel + noise * pixel.norm() * scene.B.col(c).normalized();
  }
  return scene;
}

/// Deblurring: A convolves with a Gaussian of standard deviation `width`, truncated at 3·`width`. Each entry of x is
/// nonzero with probability 1/20. `noise` is relative to ‖Ax‖.
inline Problem<Eigen::SparseMatrix<double>> make_deblurring_problem(Index n, double width, double noise = 0.01,
                                                                    std::uint64_t seed = 1) {
  const auto radius = static_cast<Index>(std::ceil(3 * width));
  sketchls::RandomStream rng(seed, 12);
  Problem<Eigen::SparseMatrix<double>> p{{n + 2 * radius, n}, {}, Eigen::VectorXd::Zero(n)};
  p.A.reserve(n * (2 * radius + 1));
  for (Index j = 0; j < n; ++j) {
    p.A.startVec(j);
    for (Index d = -radius; d <= radius; ++d)
      p.A.insertBack(j + radius + d, j) = std::exp(-0.5 * std::pow(static_cast<double>(d) / width, 2));
    if (rng.below(20) == 0) p.x[j] = rng.uniform();
  }
  p.A.finalize();
  p.b = p.A * p.x;
  p.b += noise * p.b.norm() * make_gaussian_vector(p.A.rows(), seed).normalized();
  return p;
}

/// The maximum violation of the KKT conditions for lower ≤ x ≤ upper, with unit columns and relative to the norm of the
/// terms in b − Ax. Infinite if x is infeasible.
template <AnyMatrix Mat>
double compute_bound_kkt_violation(const Mat& A, const Eigen::VectorXd& b, const Eigen::VectorXd& x, double lower,
                                   double upper) {
  if (!(x.array() >= lower && x.array() <= upper).all()) return std::numeric_limits<double>::infinity();
  const Eigen::VectorXd g = A.transpose() * (b - A * x);
  double max_violation = 0;
  double squared_term_norm = 0;
  for (Index j = 0; j < x.size(); ++j) {
    const double norm = A.col(j).norm();
    squared_term_norm += std::pow(norm * x[j], 2);
    if (g[j] > 0 ? x[j] < upper : g[j] < 0 && x[j] > lower)
      max_violation = std::max(max_violation, std::abs(g[j]) / norm);
  }
  return max_violation > 0 ? max_violation / (b.norm() + std::sqrt(squared_term_norm)) : 0;
}

}  // namespace support
