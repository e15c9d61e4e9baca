#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>

#include <sketchls/core/concepts.hpp>

// The rank contract, which "Rank" in docs/reference.md states for users. With unit columns and the cutoff τ:
//  - a vector v with ‖Av‖ ≤ τ‖v‖ is a null vector;
//  - a singular value above `rank_band_upper`·τ is kept, and one below `rank_band_lower`·τ is dropped;
//  - in between either is right, so no solver spends work on the difference.
// A factor only proposes a rank. Where its rounding errors reach the band, products with A decide.
namespace sketchls::detail {

inline constexpr double rank_band_lower = 0.5;
inline constexpr double rank_band_upper = 4;

/// The default τ. Rounding the data changes Ax by about ε for any shape, and computing Ax adds the error of a sum of
/// `row_length` terms. Decimal files store 15 digits of a `double`, which perturbs an exact dependence by up to 14ε;
/// they store a `float` exactly.
template <FloatingScalar T>
double compute_default_null_cutoff(Index row_length) {
  return epsilon<T> *
         std::max(std::same_as<RealOf<T>, double> ? 32.0 : 4.0, std::sqrt(static_cast<double>(row_length)));
}

/// A bound on the rounding error in a singular value of an m×n matrix with unit columns, after Householder QR. If rows
/// repeat, the errors of a sum have the same sign, so they grow linearly with the panel height instead of with its
/// square root; across panels the terms differ.
template <FloatingScalar T>
double estimate_qr_error(Index m, Index n) {
  constexpr double max_sum_length = 4096;
  const auto rows = static_cast<double>(m);
  return epsilon<T> * std::sqrt(static_cast<double>(n)) * (16 + std::min(rows, max_sum_length) / 4 + std::sqrt(rows));
}

/// The rounding errors of a factor with unit columns.
struct FactorErrors {
  double bound = 0;  ///< On the error in a singular value.
  /// On the error in one column, if the errors are independent. Below the band, they cannot appear as rank.
  double column_bound = std::numeric_limits<double>::infinity();
};

/// For the QR of a sketch with random signs, whose entries are sums of `term_count` terms. Its rows do not repeat.
template <FloatingScalar T>
FactorErrors estimate_sketch_qr_errors(Index term_count, Index n) {
  constexpr double margin = 8;
  const double column_bound = epsilon<T> * (4 + std::sqrt(static_cast<double>(term_count)) / 4);
  return {margin * std::sqrt(static_cast<double>(n)) * column_bound, column_bound};
}

}  // namespace sketchls::detail
