#pragma once

#include <cmath>
#include <limits>
#include <memory>
#include <string_view>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/scaled.hpp>

namespace sketchls::detail {

/// A power of two that scales finite entries so that a sum of any number of them does not overflow.
template <FloatingScalar T>
inline constexpr RealOf<T> overflow_guard_scale = 0x1p-48;

/// The column magnitudes of A, in one pass. Throws an error with the argument's `name` if an entry is not finite.
template <FloatingScalar T>
VectorX<RealOf<T>> compute_checked_magnitudes(const Operator<T>& A, std::string_view name = "A") {
  using Real = RealOf<T>;
  VectorX<Real> magnitudes = A.column_sizes(ColumnSize::Magnitude);
  if (all_finite(magnitudes)) return magnitudes;
  // A magnitude is a sum over chunks of rows, so it can overflow though no entry does.
  const Scaled<T> scaled(
      OperatorPtr<T>(OperatorPtr<T>(), &A), nullptr,
      std::make_shared<VectorX<Real>>(make_constant_vector<Real>(A.cols(), overflow_guard_scale<T>)));
  const LessRankOne<T>* centred = A.as_less_rank_one();
  if (centred != nullptr) compute_checked_magnitudes(*centred->inner(), name);
  if (centred == nullptr) require_finite(all_finite(scaled.column_sizes(ColumnSize::Magnitude)), name);
  for (Index j = 0; j < magnitudes.size(); ++j) {
    if (!is_finite(magnitudes[j])) magnitudes[j] = std::numeric_limits<Real>::max();
  }
  return magnitudes;
}

template <FloatingScalar T>
void require_matching_rows(const Operator<T>& A, ConstView<T> B) {
  require_size("b", B.rows, "rows", A.rows(), "one for each row of A");
}

/// Rejects an A whose n×n factor would be much larger than A itself and take hundreds of megabytes.
inline void require_dense_factor_fits(const Shape& shape) {
  if (shape.cols <= dense_factor_limit || (shape.is_dense() && shape.whole().rows >= shape.cols)) return;
  reject(
      format_message("this method needs an n×n factor, so a sparse, matrix-free or wide A is limited to {} columns, "
                     "but A has {}",
                     dense_factor_limit, shape.cols));
}

}  // namespace sketchls::detail
