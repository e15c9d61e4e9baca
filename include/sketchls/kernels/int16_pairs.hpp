#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/simd.hpp>

#if defined(__GNUC__) && defined(__x86_64__)
#include <emmintrin.h>
#endif

// Products of 16-bit integers, for which many processors have twice the throughput of `float`. A pair of them, or a
// 32-bit sum, is stored in the bits of one `float`, so they share the packed layouts and the microkernel of `float`.

namespace sketchls::detail {

/// sum += a₀b₀ + a₁b₁ in each lane, in one instruction if the processor has `Vnni`. This is the portable version.
template <bool Vnni, Target Isa>
SKETCHLS_INLINE void add_pair_products(Simd<float, Isa>& sum, const Simd<float, Isa>& a, const Simd<float, Isa>& b) {
  std::uint32_t sums[lanes<float, Isa>];  // unsigned, since the integers that result from a NaN may overflow
  std::int16_t left[2 * lanes<float, Isa>];
  std::int16_t right[2 * lanes<float, Isa>];
  std::memcpy(sums, &sum.v, sizeof(sum));
  std::memcpy(left, &a.v, sizeof(a));
  std::memcpy(right, &b.v, sizeof(b));
  for (Index l = 0; l < 2 * lanes<float, Isa>; ++l) sums[l / 2] += static_cast<std::uint32_t>(left[l] * right[l]);
  std::memcpy(&sum.v, sums, sizeof(sum));
}

/// Overload with a in memory, which saves a register.
template <Target Isa>
SKETCHLS_INLINE void add_pair_products(Simd<float, Isa>& sum, const float* a, const Simd<float, Isa>& b) {
  add_pair_products<false>(sum, Simd<float, Isa>::load(a), b);
}

#if defined(SKETCHLS_VECTOR_TYPES) && defined(__GNUC__) && defined(__x86_64__)
inline constexpr bool baseline_has_int16_products = true;

template <bool Vnni>
SKETCHLS_INLINE void add_pair_products(Simd<float>& sum, const Simd<float>& a, const Simd<float>& b) {
  sum.v = _mm_castsi128_ps(
      _mm_add_epi32(_mm_castps_si128(sum.v), _mm_madd_epi16(_mm_castps_si128(a.v), _mm_castps_si128(b.v))));
}
#else
inline constexpr bool baseline_has_int16_products = false;
#endif

#if defined(SKETCHLS_VECTOR_TYPES) && defined(SKETCHLS_X86_TARGETS)

// Inline assembly, because GCC 12 spills the accumulators if they are cast for the intrinsics. Each target needs its
// own function and register constraints.
#define SKETCHLS_ADD_PAIRS "vpmaddwd {%3, %2, %1|%1, %2, %3}\n\tvpaddd {%1, %0, %0|%0, %0, %1}"

template <bool Vnni>
SKETCHLS_AVX2 inline void add_pair_products(Simd<float, Avx2>& sum, const Simd<float, Avx2>& a,
                                            const Simd<float, Avx2>& b) {
  Avx2::Floats bits = sum.v;
  if constexpr (Vnni) {
    asm("%{vex%} vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+x"(bits) : "x"(a.v), "x"(b.v));
  } else {
    Avx2::Floats products;
    asm(SKETCHLS_ADD_PAIRS : "+x"(bits), "=&x"(products) : "x"(a.v), "x"(b.v));
  }
  sum.v = bits;
}

SKETCHLS_AVX2 inline void add_pair_products(Simd<float, Avx2>& sum, const float* a, const Simd<float, Avx2>& b) {
  Avx2::Floats bits = sum.v;
  Avx2::Floats products;
  asm(SKETCHLS_ADD_PAIRS : "+x"(bits), "=&x"(products) : "x"(b.v), "m"(*reinterpret_cast<const float (*)[8]>(a)));
  sum.v = bits;
}

template <bool Vnni>
SKETCHLS_AVX512 inline void add_pair_products(Simd<float, Avx512>& sum, const Simd<float, Avx512>& a,
                                              const Simd<float, Avx512>& b) {
  Avx512::Floats bits = sum.v;
  if constexpr (Vnni) {
    asm("vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+v"(bits) : "v"(a.v), "v"(b.v));
  } else {
    Avx512::Floats products;
    asm(SKETCHLS_ADD_PAIRS : "+v"(bits), "=&v"(products) : "v"(a.v), "v"(b.v));
  }
  sum.v = bits;
}

#undef SKETCHLS_ADD_PAIRS
#endif

inline bool is_vnni_enabled() {
  return instruction_set() == InstructionSet::Avx2Vnni || instruction_set() == InstructionSet::Avx512Vnni;
}

/// Converts the 32-bit integer in each lane to `float`.
template <Target Isa>
SKETCHLS_INLINE Simd<float, Isa> convert_int32_sums(const Simd<float, Isa>& sum) {
  using Integers = RegisterOf<std::int32_t, lanes<float, Isa>>;
  typename Integers::Type integers;
  Integers::reinterpret(integers, sum.v);
  Simd<float, Isa> values;
  Simd<float, Isa>::Register::convert(values.v, integers);
  return values;
}

/// The number of rows that share a scale factor when rounded to 16 bits, and the typical rounding error in a column of
/// norm 1.
inline constexpr Index int16_block_rows = 512;
inline constexpr double int16_rounding_error = 2e-4;

/// Rounds an even number of rows, at most `int16_block_rows`, each as wide as `Vectors` registers of `float`. Writes
/// rows/2 rows of 16-bit pairs, then one row with the scale factor of each column. Columns are scaled to a 2-norm under
/// 2¹⁵, so no sum of products can overflow.
template <Target Isa, Index Vectors, RealScalar Real>
SKETCHLS_INLINE void round_to_int16_pairs(const Real* source, Index rows, float* destination) {
  using Reals = Simd<Real, Isa>;
  using Floats = Simd<float, Isa>;
  using Bits = RegisterOf<std::uint32_t, Floats::size>;
  constexpr Index width = Vectors * Floats::size;
  constexpr Index accumulator_count = width / Reals::size;
  Reals squares[accumulator_count];
  SKETCHLS_UNROLL
  for (Index v = 0; v < accumulator_count; ++v)
    squares[v] = Reals::broadcast(0x1p-100);  // keeps the scale of a zero column positive
  for (Index i = 0; i < rows; ++i) {
    SKETCHLS_UNROLL
    for (Index v = 0; v < accumulator_count; ++v) {
      const auto entries = Reals::load(source + i * width + v * Reals::size);
      squares[v].add_product(entries, entries);
    }
  }
  Real totals[width];
  SKETCHLS_UNROLL
  for (Index v = 0; v < accumulator_count; ++v) squares[v].store(totals + v * Reals::size);
  float* column_scale = destination + rows / 2 * width;
  for (Index j = 0; j < width; ++j) column_scale[j] = static_cast<float>(std::sqrt(totals[j]) / 32700);
  Floats inverse_scale[Vectors];
  SKETCHLS_UNROLL
  for (Index v = 0; v < Vectors; ++v)
    inverse_scale[v] = Floats::broadcast(1) / Floats::load(column_scale + v * Floats::size);

  for (Index i = 0; i < rows; i += 2, source += 2 * width, destination += width) {
    SKETCHLS_UNROLL
    for (Index v = 0; v < Vectors; ++v) {
      typename Bits::Type halves[2];
      SKETCHLS_UNROLL
      for (Index half = 0; half < 2; ++half) {
        auto rounded = Floats::broadcast(0x1.8p23F);  // adding this rounds a float to an integer, left in its low bits
        rounded.add_product(Floats::load_converted(source + half * width + v * Floats::size), inverse_scale[v]);
        Bits::reinterpret(halves[half], rounded.v);
      }
      halves[0] = (halves[0] & 0xffffU) | halves[1] << 16U;
      Floats pairs;
      Floats::Register::reinterpret(pairs.v, halves[0]);
      pairs.store(destination + v * Floats::size);
    }
  }
}

}  // namespace sketchls::detail
