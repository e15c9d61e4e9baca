#pragma once

// Large sparse systems in `float` on a grid. Their entries are small integers, so they are stored without rounding, and
// their rank and smallest singular value are known in closed form.

#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include <Eigen/SparseCore>

namespace support {

struct GridSystem {
  Eigen::SparseMatrix<float> A;
  Eigen::Index rank = 0;
  double min_singular_value = 0;  ///< A lower bound on the smallest nonzero singular value of A with unit columns.
};

enum class GridOperator : std::uint8_t {
  AnchoredDifferences,  ///< Differences between neighbours, and a row for node 0.
  Differences,          ///< The same without that row. Constants are its null space.
  DirichletLaplacian,   ///< The 5-point stencil with zero boundary values.
  NeumannLaplacian,     ///< The graph Laplacian. Constants are its null space.
  ConstrainedNeumann,   ///< The same with a full row of ones.
};

/// The operator on a grid of `height`×`width` nodes, where `height` ≤ `width`.
inline GridSystem make_grid_system(GridOperator kind, int height, int width) {
  const int node_count = height * width;
  const bool is_laplacian = kind >= GridOperator::DirichletLaplacian;
  std::vector<Eigen::Triplet<float>> entries;
  int row_count = is_laplacian ? node_count : 0;
  if (kind == GridOperator::AnchoredDifferences) entries.emplace_back(row_count++, 0, 1.0F);
  const auto add_edge = [&](int from, int to) {
    const int row = is_laplacian ? to : row_count++;
    entries.emplace_back(row, from, -1.0F);
    if (kind != GridOperator::DirichletLaplacian) entries.emplace_back(row, to, 1.0F);
  };
  for (int node = 0; node < node_count; ++node) {
    if (kind == GridOperator::DirichletLaplacian) entries.emplace_back(node, node, 4.0F);
    if (kind == GridOperator::ConstrainedNeumann) entries.emplace_back(node_count, node, 1.0F);
    for (const int previous : {node % width > 0 ? node - 1 : -1, node - width}) {
      if (previous >= 0) add_edge(previous, node);
      if (previous >= 0 && is_laplacian) add_edge(node, previous);
    }
  }
  GridSystem system;
  system.A.resize(row_count + (kind == GridOperator::ConstrainedNeumann ? 1 : 0), node_count);
  system.A.setFromTriplets(entries.begin(), entries.end());
  const bool is_singular = kind == GridOperator::Differences || kind == GridOperator::NeumannLaplacian;
  system.rank = node_count - (is_singular ? 1 : 0);

  // The smallest nonzero eigenvalue of the Laplacian of a path of `length` nodes.
  const auto compute_eigenvalue = [](int length) { return std::pow(2 * std::sin(std::numbers::pi / 2 / length), 2); };
  if (kind == GridOperator::AnchoredDifferences) {
    // The diagonal of (AᵀA)⁻¹ holds the effective resistances to ground, and its trace bounds its norm.
    system.min_singular_value = 1 / std::sqrt(2.0 * node_count * (height + width));
  } else if (kind == GridOperator::Differences) {
    system.min_singular_value = std::sqrt(compute_eigenvalue(width) / 4);
  } else if (kind == GridOperator::DirichletLaplacian) {
    system.min_singular_value = (compute_eigenvalue(height + 1) + compute_eigenvalue(width + 1)) / std::sqrt(20.0);
  } else {
    system.min_singular_value = compute_eigenvalue(width) / std::sqrt(21.0);
  }
  return system;
}

}  // namespace support
