#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/simd.hpp>

namespace sketchls::detail {

/// The Box–Muller transform on vectors of `float`, with an absolute error of about 1e-6.
template <Target Isa>
class BoxMuller {
 public:
  static constexpr Index size = lanes<float, Isa>;

  /// Maps `size` integers `high` in [0, 2³¹) and `size` integers `low` in [−2³¹, 2³¹) to 2·size standard normal
  /// variates.
  static SKETCHLS_INLINE void transform(const std::int32_t* high, const std::int32_t* low, float* first,
                                        float* second) {
    const V radius = compute_square_root(
        compute_minus_twice_log((load_as_float(high) + V::broadcast(0.5F)) * V::broadcast(0x1p-31F)));
    const V half_angle = load_as_float(low) * V::broadcast(std::numbers::pi_v<float> * 0x1p-32F);
    const V square = half_angle * half_angle;
    const V sine = half_angle * evaluate_polynomial(square, sine_series);
    const V cosine = evaluate_polynomial(square, cosine_series);
    (radius * (cosine - sine) * (cosine + sine)).store(first);
    (radius * (sine + sine) * cosine).store(second);
  }

 private:
  using V = Simd<float, Isa>;
  using Integers = RegisterOf<std::int32_t, size>;

  // Taylor coefficients in the square of the argument, highest power first.
  static constexpr std::array sine_series{-1.0F / 39916800, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F};
  static constexpr std::array cosine_series{1.0F / 479001600, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720,
                                            1.0F / 24,        -0.5F,           1.0F};
  static constexpr std::array atanh_series{1.0F / 9, 1.0F / 7, 1.0F / 5, 1.0F / 3, 1.0F};

  static SKETCHLS_INLINE V load_as_float(const std::int32_t* from) {
    typename Integers::Type integers;
    Integers::load(integers, from);
    V values;
    V::Register::convert(values.v, integers);
    return values;
  }

  /// For 0 < u ≤ 1. With u = m·2ᵉ and m within √2 of 1, log u = e·log 2 + 2·atanh((m − 1)/(m + 1)).
  static SKETCHLS_INLINE V compute_minus_twice_log(const V& u) {
    constexpr std::int32_t sqrt_half_bits = 0x3f3504f3;
    typename Integers::Type bits;
    Integers::reinterpret(bits, u.v);
    bits = bits - sqrt_half_bits;
    V exponent;
    V m;
    V::Register::convert(exponent.v, bits >> 23);
    V::Register::reinterpret(m.v, (bits & 0x7fffff) + sqrt_half_bits);
    const V ratio = (m - V::broadcast(1)) / (m + V::broadcast(1));
    V result = V::zero() - exponent * V::broadcast(2 * std::numbers::ln2_v<float>);
    result.add_product(ratio * V::broadcast(-4), evaluate_polynomial(ratio * ratio, atanh_series));
    return result;
  }

  /// For x ≥ +0, by Newton's method for 1/√x from an initial guess that halves the exponent.
  static SKETCHLS_INLINE V compute_square_root(const V& x) {
    typename Integers::Type bits;
    Integers::reinterpret(bits, x.v);
    V inverse;
    V::Register::reinterpret(inverse.v, (bits >> 1) * -1 + 0x5f375a86);
    SKETCHLS_UNROLL
    for (int step = 0; step < 3; ++step) {
      V correction = V::broadcast(1.5F);
      correction.add_product(x * V::broadcast(-0.5F) * inverse, inverse);
      inverse = inverse * correction;
    }
    return x * inverse;
  }
};

/// Fills `out` with normal variates of mean 0, using one 64-bit draw for each pair.
template <RealScalar Real>
void fill_gaussian(const RandomStream& stream, Real standard_deviation, Real* out, Index size) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<Real, Isa>;
    constexpr Index pair_count = 32;
    for (Index first = 0; first < size; first += 2 * pair_count) {
      std::int32_t high[pair_count];
      std::int32_t low[pair_count];
      for (Index i = 0; i < pair_count; ++i) {
        const std::uint64_t bits = stream.at(static_cast<std::uint64_t>(first + i));
        high[i] = static_cast<std::int32_t>(bits >> 33U);
        low[i] = static_cast<std::int32_t>(bits);
      }
      float normal[2 * pair_count];
      for (Index i = 0; i < pair_count; i += BoxMuller<Isa>::size)
        BoxMuller<Isa>::transform(high + i, low + i, normal + i, normal + pair_count + i);
      const Index count = std::min(2 * pair_count, size - first);
      const Index vectorized_size = count - count % V::size;
      for (Index i = 0; i < vectorized_size; i += V::size)
        (V::load_converted(normal + i) * V::broadcast(standard_deviation)).store(out + first + i);
      for (Index i = vectorized_size; i < count; ++i)
        out[first + i] = static_cast<Real>(normal[i]) * standard_deviation;
    }
  });
}

}  // namespace sketchls::detail
