#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/rank.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls::detail {

/// The typical 2-norm of the rounding error in the Gram matrix of n unit columns.
template <FloatingScalar T>
SKETCHLS_NOINLINE double estimate_gram_error(Index n, Precision precision) {
  const double summation_error =
      (precision == Precision::Full ? epsilon<T> : epsilon<float>)*std::sqrt(static_cast<double>(n));
  return precision == Precision::Short ? summation_error + int16_rounding_error * int16_rounding_error
                                       : summation_error;
}

/// The smallest singular value, with unit columns, at which a Gram matrix still gives a good preconditioner.
template <FloatingScalar T>
double compute_gram_threshold(Index n, Precision precision) {
  return std::sqrt(8 * estimate_gram_error<T>(n, precision));
}

/// The smallest singular value, with unit columns, that cannot be rounding error. Errors in sums of equal terms have
/// the same sign, and far exceed `estimate_gram_error`.
template <FloatingScalar T>
double compute_gram_rank_threshold(Index n, Precision precision) {
  return 16 * std::sqrt(estimate_gram_error<T>(n, precision));
}

template <FloatingScalar T>
VectorX<RealOf<T>> extract_column_norms(const MatrixX<T>& G, Index n) {
  VectorX<RealOf<T>> norms(n);
  for (Index j = 0; j < n; ++j) norms[j] = std::sqrt(std::real(G(j, j)));
  return norms;
}

/// Factors the normal equations, given the Gram matrix G of [A B]. Returns nullopt if a pivot shows that A's n columns,
/// scaled to unit norm, have a singular value below `threshold`.
template <FloatingScalar T>
std::optional<FactoredProblem<T>> factor_gram_matrix(MatrixX<T> G, Index n, double threshold) {
  VectorX<RealOf<T>> norms = extract_column_norms(G, n);
  const View<T> R = view(G).block(0, 0, n, n);
  if (!factor_cholesky(R, static_cast<RealOf<T>>(threshold * threshold))) return std::nullopt;
  solve_triangular<T>(R, view(G).block(0, n, n, G.cols() - n), true);
  return make_full_rank_factor<T>(std::move(G), std::move(norms));
}

}  // namespace sketchls::detail
