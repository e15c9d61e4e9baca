#pragma once

#include <concepts>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/kernels/vectors.hpp>

// The rank cutoff of a sparse A follows its mean row length. Its few long sums, a full row or the rank-one term of an
// intercept, are therefore taken pairwise, so that their rounding errors do not grow with their length.

namespace sketchls::detail {

/// The number of terms up to which the error of a plain sum stays below the lowest rank cutoff.
template <FloatingScalar T>
inline constexpr Index max_plain_terms = std::same_as<RealOf<T>, float> ? 64 : 4096;

/// The sum over [first, first + count), where `sum_block(first, count)` sums up to `block_size` terms.
template <FloatingScalar T>
SKETCHLS_NOINLINE T sum_pairwise(Index first, Index count, Index block_size, FunctionRef<T(Index, Index)> sum_block) {
  if (count <= block_size) return sum_block(first, count);
  const Index half = count / 2;
  return sum_pairwise(first, half, block_size, sum_block) +
         sum_pairwise(first + half, count - half, block_size, sum_block);
}

/// aᴴb.
template <FloatingScalar T>
T dot_pairwise(const T* a, const T* b, Index size) {
  constexpr Index min_accumulators = 8;  // of `dot`
  return sum_pairwise<T>(0, size, min_accumulators * max_plain_terms<T>,
                         [&](Index first, Index count) { return dot(a + first, b + first, count); });
}

/// Σₚ value[p]·x[stride·index[p]] for p < size.
template <FloatingScalar T>
SKETCHLS_NOINLINE T sparse_dot_pairwise(const T* value, const int* index, Index size, const T* x, Index stride = 1) {
  return sum_pairwise<T>(0, size, max_plain_terms<T>, [&](Index first, Index count) {
    const auto compute_term = [&](Index p) { return multiply_scalars(value[p], x[stride * index[p]]); };
    T even = count % 2 == 1 ? compute_term(first + count - 1) : T{0};
    T odd = 0;
    for (Index p = first; p + 1 < first + count; p += 2) {
      even += compute_term(p);
      odd += compute_term(p + 1);
    }
    return even + odd;
  });
}

}  // namespace sketchls::detail
