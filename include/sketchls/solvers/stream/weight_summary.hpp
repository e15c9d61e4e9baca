#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Weights whose square roots differ by more than `graded_root_ratio` are called graded.
inline constexpr int graded_root_bits = 4;
inline constexpr double graded_root_ratio = 1U << unsigned{graded_root_bits};

/// Statistics of the square roots of a stream's positive weights.
struct WeightSummary {
  Index row_count = 0;
  double min_root = 0;
  double max_root = 0;
  double root_norm = 0;  ///< √Σwᵢ.

  /// Null `roots` are ones.
  template <RealScalar Real>
  static WeightSummary from_roots(const Real* roots, Index rows) {
    if (rows == 0) return {};
    if (roots == nullptr) return {rows, 1, 1, std::sqrt(static_cast<double>(rows))};
    const double max_root = find_max_abs_part(roots, rows);
    WeightSummary summary{.min_root = max_root, .max_root = max_root};
    double relative_sum = 0;
    for (Index i = 0; i < rows; ++i) {
      if (roots[i] == 0) continue;
      ++summary.row_count;
      summary.min_root = std::min<double>(summary.min_root, roots[i]);
      const double relative_root = roots[i] / max_root;
      relative_sum += relative_root * relative_root;
    }
    summary.root_norm = max_root * std::sqrt(relative_sum);
    return summary;
  }

  [[nodiscard]] WeightSummary scale_roots(double factor) const {
    return {row_count, min_root * factor, max_root * factor, root_norm * factor};
  }

  [[nodiscard]] WeightSummary combine_with(const WeightSummary& other) const {
    if (row_count == 0 || other.row_count == 0) return row_count == 0 ? other : *this;
    return {row_count + other.row_count, std::min(min_root, other.min_root), std::max(max_root, other.max_root),
            std::hypot(root_norm, other.root_norm)};
  }

  [[nodiscard]] bool is_graded() const { return min_root * graded_root_ratio < max_root; }
};

}  // namespace sketchls::detail
