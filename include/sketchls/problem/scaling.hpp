#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>

// Columns whose squares could overflow or underflow are rescaled by powers of two, which is exact.

namespace sketchls::detail {

/// Whether a column of this magnitude needs no rescaling.
template <RealScalar Real>
bool is_in_safe_range(Real magnitude) {
  return std::same_as<Real, float> ? magnitude >= 0x1p-16 && magnitude <= 0x1p24
                                   : magnitude >= 0x1p-120 && magnitude <= 0x1p120;
}

template <RealScalar Real>
bool are_in_safe_range(const Real* magnitudes, Index count) {
  return std::all_of(magnitudes, magnitudes + count, [](Real magnitude) { return is_in_safe_range(magnitude); });
}

/// The power of two that scales `magnitude` to about 1; 1 for zero.
template <RealScalar Real>
Real compute_scale_factor(Real magnitude) {
  constexpr int exponent_limit = std::numeric_limits<Real>::max_exponent - 4;
  return magnitude > 0 ? std::ldexp(Real{1}, std::clamp(-std::ilogb(magnitude), -exponent_limit, exponent_limit)) : 1;
}

template <RealScalar Real>
VectorX<Real> compute_scale_factors(VectorX<Real> magnitudes) {
  for (Index j = 0; j < magnitudes.size(); ++j) magnitudes[j] = compute_scale_factor(magnitudes[j]);
  return magnitudes;
}

inline constexpr Index norm_probe_count = 32;

/// Estimates the column norms to about 12% from products of Aᴴ with random vectors. For a matrix-free A, the exact
/// norms take n products.
template <FloatingScalar T>
VectorX<RealOf<T>> estimate_column_norms(const Operator<T>& A) {
  VectorX<RealOf<T>> norms = make_constant_vector<RealOf<T>>(A.cols(), 0);
  for (Index probe = 0; probe < norm_probe_count; ++probe) {
    const MatrixX<T> y = make_random_matrix<T>(A.rows(), 1, probe);
    const MatrixX<T> g = multiply_adjoint<T>(A, view(y));
    for (Index j = 0; j < norms.size(); ++j) norms[j] = std::hypot(norms[j], std::abs(g(j, 0)));
  }
  multiply_entries(norms, std::sqrt(RealOf<T>{3} / norm_probe_count));
  return norms;
}

/// Right-hand sides times `scales`, padded with zero rows, and their norms.
template <FloatingScalar T>
struct ScaledRhs {
  View<const T> B;
  VectorX<RealOf<T>> scales;
  VectorX<RealOf<T>> norms;
  std::shared_ptr<const MatrixX<T>> storage;  ///< Null if B is the original.
};

/// Scales B into the safe range and pads it to `rows` rows. Throws if B is not finite.
template <FloatingScalar T>
ScaledRhs<T> make_scaled_rhs(View<const T> B, Index rows, const Team* team) {
  const auto compute_norms = [&](View<const T> M) { return compute_operator_column_norms(DenseOperator<T>(M, team)); };
  ScaledRhs<T> scaled{B, make_constant_vector<RealOf<T>>(B.cols, 1), compute_norms(B), nullptr};
  const bool is_in_range = are_in_safe_range(scaled.norms.data(), B.cols);
  if (is_in_range && rows == B.rows) return scaled;

  const auto storage = std::make_shared<MatrixX<T>>(make_uninitialised_matrix<T>(rows, B.cols));
  parallel_ranges(B.rows, compute_grain_size(B.cols),
                  [&](Index i, Index count) { copy_block<T>(B, {i}, {}, view(*storage).middle_rows(i, count)); });
  set_zero(view(*storage).middle_rows(B.rows, rows - B.rows));
  scaled.storage = storage;
  scaled.B = view(*storage);
  if (is_in_range) return scaled;
  scaled.scales = compute_scale_factors(compute_checked_magnitudes(DenseOperator<T>(B, team), "b"));
  scale_rows(view(*storage).transposed(), scaled.scales.data(), {});
  scaled.norms = compute_norms(scaled.B);
  return scaled;
}

}  // namespace sketchls::detail
