#pragma once

// Large sparse problems from applications: nearly square, and most with a null space.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include <Eigen/Geometry>
#include <Eigen/SparseCore>

#include "support/sparse_problems.hpp"

namespace support {

struct SparseCase {
  Eigen::SparseMatrix<double> A;
  Eigen::VectorXd b;
  Index nullity = -1;  ///< The dimension of the null space, from the construction; −1 if unknown.
};

/// Builds a sparse matrix row by row.
class RowWriter {
 public:
  void add(Index column, double value) { entries_.emplace_back(rows_, static_cast<int>(column), value); }
  void end_row() { ++rows_; }

  /// Returns the matrix, with b = Ax + noise of norm 0.1‖Ax‖ for a random x.
  [[nodiscard]] SparseCase finish(Index cols, Index nullity, std::uint64_t seed) const {
    SparseCase result{Eigen::SparseMatrix<double>(rows_, cols), {}, nullity};
    result.A.setFromTriplets(entries_.begin(), entries_.end());
    result.b = result.A * make_gaussian_vector<double>(cols, seed + 1);
    result.b += 0.1 * result.b.norm() * make_gaussian_vector<double>(rows_, seed + 2).normalized();
    return result;
  }

 private:
  std::vector<Eigen::Triplet<double>> entries_;
  int rows_ = 0;
};

/// Counts the connected components of a graph by union-find as edges are added.
class ComponentCounter {
 public:
  explicit ComponentCounter(Index size) : parent_(size), count_(size) { std::ranges::iota(parent_, 0); }

  void add_edge(Index a, Index b) {
    count_ -= find_root(a) != find_root(b) ? 1 : 0;
    parent_[find_root(a)] = find_root(b);
  }

  [[nodiscard]] Index count() const { return count_; }

 private:
  Index find_root(Index a) {
    for (; parent_[a] != a; a = parent_[a]) parent_[a] = parent_[parent_[a]];
    return a;
  }

  std::vector<Index> parent_;
  Index count_;
};

/// Indicators of workers, firms and ten years, and three covariates. Each worker is observed for six years, and changes
/// firm with probability 0.2 a year: to any firm if `max_move_distance` is 0, and otherwise to one within that
/// distance.
inline SparseCase make_panel_problem(Index cols, Index max_move_distance = 0, std::uint64_t seed = 1) {
  constexpr Index years = 10;
  constexpr Index observed_years = 6;
  constexpr Index covariates = 3;
  const Index firms = cols / 10;
  const Index workers = cols - firms - years - covariates;
  sketchls::RandomStream random(seed, 20);
  RowWriter rows;
  ComponentCounter components(workers + firms);
  for (Index worker = 0; worker < workers; ++worker) {
    Index firm = random.below(firms);
    for (Index year = random.below(years - observed_years + 1), end = year + observed_years; year < end; ++year) {
      components.add_edge(worker, workers + firm);
      for (const Index column : {worker, workers + firm, workers + firms + year}) rows.add(column, 1);
      for (Index k = 0; k < covariates; ++k) rows.add(cols - covariates + k, static_cast<double>(k) + random.normal());
      rows.end_row();
      if (random.uniform() >= 0.2) continue;
      firm = max_move_distance == 0
                 ? random.below(firms)
                 : std::clamp<Index>(firm + random.below(2 * max_move_distance + 1) - max_move_distance, 0, firms - 1);
    }
  }
  return rows.finish(cols, components.count() + 1, seed);
}

/// Differences between adjacent nodes of a grid with `dimensions` axes. The weights span `decades` orders of magnitude.
inline SparseCase make_difference_problem(Index cols, int dimensions, double decades = 2, std::uint64_t seed = 1) {
  const Index side = std::lround(std::pow(static_cast<double>(cols), 1.0 / dimensions));
  cols = std::lround(std::pow(static_cast<double>(side), dimensions));
  sketchls::RandomStream random(seed, 21);
  RowWriter rows;
  for (Index j = 0; j < cols; ++j) {
    for (Index stride = 1; stride < cols; stride *= side) {
      if (j / stride % side == side - 1) continue;
      const double weight = std::pow(10.0, decades * (random.uniform() - 0.5));
      rows.add(j, -weight);
      rows.add(j + stride, weight);
      rows.end_row();
    }
  }
  return rows.finish(cols, 1, seed);
}

/// A bicubic B-spline surface on a square, through `density` scattered points for each coefficient.
inline SparseCase make_spline_surface_problem(Index cols, double density = 6, std::uint64_t seed = 1) {
  const Index side = std::lround(std::sqrt(static_cast<double>(cols)));
  sketchls::RandomStream random(seed, 22);
  const auto draw_basis_values = [&] {
    const Index cell = random.below(side - 3);
    const double t = random.uniform();
    const double s = 1 - t;
    return std::pair(
        cell, std::array{s * s * s / 6, 2.0 / 3 - t * t * (1 - t / 2), 2.0 / 3 - s * s * (1 - s / 2), t * t * t / 6});
  };
  RowWriter rows;
  for (Index point = std::lround(density * static_cast<double>(side * side)); point > 0; --point) {
    const auto [i, row_basis] = draw_basis_values();
    const auto [j, column_basis] = draw_basis_values();
    for (Index k = 0; k < 16; ++k) rows.add((i + k / 4) * side + j + k % 4, row_basis[k / 4] * column_basis[k % 4]);
    rows.end_row();
  }
  return rows.finish(side * side, -1, seed);
}

/// Parallel rays through a square of pixels, three for each pixel. An entry is the length of a ray within a pixel.
inline SparseCase make_tomography_problem(Index cols, std::uint64_t seed = 1) {
  const Index side = std::lround(std::sqrt(static_cast<double>(cols)));
  const Index angles = 2 * side;
  const Index rays = 3 * side / 2;
  const double half_side = static_cast<double>(side) / 2;
  RowWriter rows;
  for (Index k = 0; k < angles * rays; ++k) {
    const Index view = k / rays;
    const double angle = std::numbers::pi * (static_cast<double>(view) + 0.5) / static_cast<double>(angles);
    const Eigen::Vector2d direction(std::cos(angle), std::sin(angle));
    const double offset =
        half_side * direction.lpNorm<1>() * ((2 * static_cast<double>(k % rays) + 1) / static_cast<double>(rays) - 1);
    const Eigen::Vector2d origin(half_side - offset * direction.y(), half_side + offset * direction.x());
    std::vector<double> crossings;
    for (Index grid_index = 0; grid_index <= side; ++grid_index) {
      for (const int axis : {0, 1})
        crossings.push_back((static_cast<double>(grid_index) - origin[axis]) / direction[axis]);
    }
    std::ranges::sort(crossings);
    for (std::size_t c = 1; c < crossings.size(); ++c) {
      const Eigen::Vector2d middle = origin + direction * (crossings[c - 1] + crossings[c]) / 2;
      if (middle.minCoeff() <= 0 || middle.maxCoeff() >= 2 * half_side || crossings[c] - crossings[c - 1] < 1e-9)
        continue;
      rows.add(static_cast<Index>(middle.x()) * side + static_cast<Index>(middle.y()), crossings[c] - crossings[c - 1]);
    }
    rows.end_row();
  }
  return rows.finish(side * side, -1, seed);
}

/// The Jacobian of a bundle adjustment whose gauge is not fixed. The cameras form a square grid and point down; each
/// point is observed by three to six nearby cameras.
inline SparseCase make_bundle_adjustment_problem(Index cols, std::uint64_t seed = 1) {
  const Index side = std::max<Index>(std::lround(std::sqrt(static_cast<double>(cols) / 300)), 3);
  const Index cameras = side * side;
  const Index points = (cols - 6 * cameras) / 3;
  sketchls::RandomStream random(seed, 23);
  const auto draw_offset = [&] { return Eigen::Vector3d{random.normal(), random.normal(), random.normal()}; };
  std::vector<std::pair<Eigen::Vector3d, Eigen::Matrix3d>> poses;
  for (Index c = 0; c < cameras; ++c) {
    const Index grid_index = c / side;
    const Eigen::Vector3d position(static_cast<double>(grid_index), static_cast<double>(c % side), 0);
    poses.push_back({position + 0.1 * draw_offset(), Eigen::AngleAxisd(0.2, draw_offset().normalized()).matrix()});
  }
  RowWriter rows;
  for (Index point = 0; point < points; ++point) {
    const Index centre = (1 + random.below(side - 2)) * side + 1;
    const Index middle = centre + random.below(side - 2);
    const Eigen::Vector3d position = poses[middle].first + Eigen::Vector3d(0, 0, 5) + 0.5 * draw_offset();
    for (Index k = 0, remaining_views = 3 + random.below(4); k < 9; ++k) {
      if (random.below(9 - k) >= remaining_views) continue;
      --remaining_views;
      const Index c = middle + (k / 3 - 1) * side + k % 3 - 1;
      const Eigen::Vector3d camera_point = poses[c].second * (position - poses[c].first);
      for (const int axis : {0, 1}) {
        const Eigen::Vector3d projection_gradient =
            (Eigen::Vector3d::Unit(axis) - camera_point[axis] / camera_point.z() * Eigen::Vector3d::UnitZ()) /
            camera_point.z();
        const Eigen::Vector3d translation_gradient = poses[c].second.transpose() * projection_gradient;
        const Eigen::Vector3d rotation_gradient = camera_point.cross(projection_gradient);
        for (Index l = 0; l < 3; ++l) {
          rows.add(6 * c + l, rotation_gradient[l]);
          rows.add(6 * c + 3 + l, -translation_gradient[l]);
          rows.add(6 * cameras + 3 * point + l, translation_gradient[l]);
        }
        rows.end_row();
      }
    }
  }
  return rows.finish(6 * cameras + 3 * points, 7, seed);
}

/// A random pattern whose columns come in pairs, the closest of which differ by 1/condition.
inline SparseCase make_paired_column_problem(Index cols, double condition = 1e4, std::uint64_t seed = 1) {
  auto problem = make_sparse_problem(
      {.rows = 4 * cols, .cols = cols / 2 * 2, .nonzeros_per_row = 8, .condition = condition, .seed = seed});
  return {problem.A, std::move(problem.b), 0};
}

/// One set of indicators for each of `levels`, drawn independently. Every level is used.
inline SparseCase make_indicator_set_problem(Index count, const std::vector<Index>& levels, std::uint64_t seed = 1) {
  sketchls::RandomStream random(seed, 24);
  RowWriter rows;
  for (Index i = 0; i < count; ++i, rows.end_row()) {
    for (Index first = 0; const Index size : levels) {
      rows.add(first + (i < size ? i : random.below(size)), 1);
      first += size;
    }
  }
  return rows.finish(std::accumulate(levels.begin(), levels.end(), Index{0}), std::ssize(levels) - 1, seed);
}

struct SparseFamily {
  std::string_view name;
  SparseCase (*make)(Index cols);
};

inline constexpr std::array<SparseFamily, 8> sparse_families{{
    {"mixed_panel", [](Index cols) { return make_panel_problem(cols); }},
    {"local_panel", [](Index cols) { return make_panel_problem(cols, 3); }},
    {"differences_2d", [](Index cols) { return make_difference_problem(cols, 2); }},
    {"differences_3d", [](Index cols) { return make_difference_problem(cols, 3); }},
    {"spline", [](Index cols) { return make_spline_surface_problem(cols); }},
    {"tomography", [](Index cols) { return make_tomography_problem(cols); }},
    {"bundle", [](Index cols) { return make_bundle_adjustment_problem(cols); }},
    {"pairs", [](Index cols) { return make_paired_column_problem(cols); }},
}};

}  // namespace support
