#pragma once

// Problems whose singular values decay without a gap: dense feature matrices, and sparse bands and trends.

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "support/sparse_families.hpp"

namespace support {

/// Features of random points in [−1, 1]ᵈ: ridge functions f(wᵀx + c) with normal w, or radial functions f(‖x − c‖²).
struct FeatureFamily {
  std::string_view name;
  Index dimension;
  double weight_deviation;  ///< 0 for a radial function.
  double (*function)(double);
};

inline constexpr std::array<FeatureFamily, 5> feature_families{
    {{"tanh", 2, 1.5, [](double t) { return std::tanh(t); }},
     {"sine", 2, 5, [](double t) { return std::sin(t); }},
     {"sigmoid", 3, 0.5, [](double t) { return 1 / (1 + std::exp(-t)); }},
     {"gaussian", 2, 0, [](double t) { return std::exp(-t / 0.32); }},
     {"multiquadric", 2, 0, [](double t) { return std::sqrt(t + 1); }}}};

/// b is a smooth function of the points, plus normal noise of deviation `noise`. If m < n, A is the transpose of the
/// n×m matrix, and b is its product with that function, plus the noise. The result has no planted x.
inline Problem<Eigen::MatrixXd> make_feature_problem(const FeatureFamily& family, Index m, Index n, double noise,
                                                     std::uint64_t seed = 1) {
  if (m < n) {
    const Problem<Eigen::MatrixXd> tall = make_feature_problem(family, n, m, 0, seed);
    const Eigen::VectorXd b = tall.A.transpose() * tall.b / static_cast<double>(n);
    return {tall.A.transpose(), b + noise * make_gaussian_vector<double>(m, seed + 1), {}};
  }
  sketchls::RandomStream rng(seed, 4);
  const bool is_radial = family.weight_deviation == 0;
  Eigen::MatrixXd points(family.dimension, m);
  Eigen::MatrixXd parameters(family.dimension + 1, n);
  for (double& coordinate : points.reshaped()) coordinate = 2 * rng.uniform() - 1;
  for (Index j = 0; j < n; ++j) {
    for (Index k = 0; k <= family.dimension; ++k)
      parameters(k, j) =
          is_radial || k == family.dimension ? 2 * rng.uniform() - 1 : family.weight_deviation * rng.normal();
  }
  Problem<Eigen::MatrixXd> problem{Eigen::MatrixXd(m, n), noise * make_gaussian_vector<double>(m, seed + 1), {}};
  for_each_range(n, 1, [&](Index j, Index) {
    for (Index i = 0; i < m; ++i) {
      double argument = is_radial ? 0 : parameters(family.dimension, j);
      for (Index k = 0; k < family.dimension; ++k) {
        const double difference = points(k, i) - parameters(k, j);
        argument += is_radial ? difference * difference : points(k, i) * parameters(k, j);
      }
      problem.A(i, j) = family.function(argument);
    }
  });
  for (Index i = 0; i < m; ++i) problem.b[i] += std::sin(2 * points(0, i)) * std::cos(3 * points(1, i));
  return problem;
}

/// [I; weight·D], with D the third difference, so κ ≈ 8·weight. b is a noisy signal followed by zeros.
inline SparseCase make_smoother(Index n, double weight) {
  RowWriter rows;
  for (Index j = 0; j < n; ++j, rows.end_row()) rows.add(j, 1);
  for (Index j = 0; j + 3 < n; ++j, rows.end_row()) {
    for (Index k = 0; const double coefficient : {-1, 3, -3, 1}) rows.add(j + k++, weight * coefficient);
  }
  SparseCase problem = rows.finish(n, 0, 1);
  problem.b.setZero();
  problem.b.head(n) = 0.1 * make_gaussian_vector<double>(n, 2);
  for (Index j = 0; j < n; ++j) problem.b[j] += std::sin(static_cast<double>(j) / 1000);
  return problem;
}

/// The full convolution of a `height`×`width` image with a Gaussian that is cut off at `radius`. A height of 1 gives a
/// signal and a kernel in one dimension.
inline SparseCase make_gaussian_blur(Index height, Index width, double deviation, Index radius) {
  const Index vertical_radius = height > 1 ? radius : 0;
  RowWriter rows;
  for (Index i = -vertical_radius; i < height + vertical_radius; ++i) {
    for (Index j = -radius; j < width + radius; ++j, rows.end_row()) {
      for (Index y = std::max<Index>(i - vertical_radius, 0); y <= std::min(i + vertical_radius, height - 1); ++y) {
        for (Index x = std::max<Index>(j - radius, 0); x <= std::min(j + radius, width - 1); ++x) {
          const auto squared_distance = static_cast<double>((y - i) * (y - i) + (x - j) * (x - j));
          rows.add(y * width + x, std::exp(-squared_distance / (2 * deviation * deviation)));
        }
      }
    }
  }
  return rows.finish(height * width, 0, 1);
}

/// Each unit has the powers 0 to `degree` of t = `origin` + 0…9, and the ten periods have indicators, which `degree` +
/// 1 combinations of the powers repeat. The rows have lognormal weights.
inline SparseCase make_unit_trends(Index unit_count, Index degree, double origin) {
  constexpr Index period_count = 10;
  sketchls::RandomStream rng(5);
  RowWriter rows;
  for (Index unit = 0; unit < unit_count; ++unit) {
    for (Index period = 0; period < period_count; ++period, rows.end_row()) {
      const double root_weight = std::exp2(std::round(rng.normal()));
      double power = root_weight;
      for (Index k = 0; k <= degree; ++k, power *= origin + static_cast<double>(period))
        rows.add(unit * (degree + 1) + k, power);
      rows.add(unit_count * (degree + 1) + period, root_weight);
    }
  }
  SparseCase problem = rows.finish(unit_count * (degree + 1) + period_count, degree + 1, 1);
  problem.b = make_gaussian_vector<double>(problem.A.rows(), 2);
  return problem;
}

/// Three sets of indicators whose levels follow Zipf's law, with three rows for each column. Many levels are empty or
/// occur once, so the nullity is large.
inline SparseCase make_zipf_factors(Index n) {
  const Index level_count = n / 3;
  sketchls::RandomStream rng(6);
  RowWriter rows;
  for (Index i = 0; i < 3 * n; ++i, rows.end_row()) {
    for (Index k = 0; k < 3; ++k)
      rows.add(k * level_count + static_cast<Index>(std::pow(static_cast<double>(level_count + 1), rng.uniform())) - 1,
               1);
  }
  return rows.finish(3 * level_count, -1, 1);
}

}  // namespace support
