#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/simd.hpp>

namespace sketchls::detail {

/// exp and log on vectors of `double`, with errors of about 2ε. Their bits do not depend on the C library.
template <Target Isa>
class ExponentialKernel {
 public:
  using V = Simd<double, Isa>;

  /// For |x| ≤ 708. With x = k·log 2 + r and |r| ≤ ½·log 2, exp x = 2ᵏ·exp r.
  static SKETCHLS_INLINE V compute_exp(const V& x) {
    V biased = V::broadcast(rounding_shift + exponent_bias);
    biased.add_product(x, V::broadcast(std::numbers::log2e));
    const V k = biased - V::broadcast(rounding_shift + exponent_bias);
    V r = x;
    r.add_product(k, V::broadcast(-log_2_high));
    r.add_product(k, V::broadcast(-log_2_low));
    Bits bits;
    Integers::reinterpret(bits, biased.v);
    V power;
    V::Register::reinterpret(power.v, bits << mantissa_bits);
    return evaluate_polynomial(r, exp_series) * power;
  }

  /// For a positive normal x. With x = m·2ᵏ and m within √2 of 1, log x = k·log 2 + 2·atanh((m − 1)/(m + 1)).
  static SKETCHLS_INLINE V compute_log(const V& x) {
    constexpr std::uint64_t one_bits = 0x3ff0000000000000;
    constexpr std::uint64_t sqrt_half_bits = 0x3fe6a09e667f3bcd;
    constexpr std::uint64_t rounding_shift_bits = 0x4338000000000000;
    Bits bits;
    Integers::reinterpret(bits, x.v);
    bits = bits + (one_bits - sqrt_half_bits);
    V k;
    V m;
    V::Register::reinterpret(k.v, (bits >> mantissa_bits) | rounding_shift_bits);
    V::Register::reinterpret(m.v, (bits & ((std::uint64_t{1} << mantissa_bits) - 1)) + sqrt_half_bits);
    const V ratio = (m - V::broadcast(1)) / (m + V::broadcast(1));
    V result = ratio * evaluate_polynomial(ratio * ratio, twice_atanh_series);
    result.add_product(k - V::broadcast(rounding_shift + exponent_bias), V::broadcast(std::numbers::ln2));
    return result;
  }

 private:
  using Integers = RegisterOf<std::uint64_t, V::size>;
  using Bits = typename Integers::Type;

  static constexpr std::uint64_t mantissa_bits = 52;
  static constexpr double exponent_bias = 1023;
  static constexpr double rounding_shift = 0x1.8p52;     // adding it leaves the nearest integer in the low bits
  static constexpr double log_2_high = 0x1.62e42feep-1;  // its product with k is exact
  static constexpr double log_2_low = 0x1.a39ef35793c76p-33;

  // Taylor coefficients, highest power first.
  static constexpr auto exp_series = [] {
    std::array<double, 14> series{};
    series.back() = 1;
    for (std::size_t k = 1; k < series.size(); ++k)
      series[series.size() - 1 - k] = series[series.size() - k] / static_cast<double>(k);
    return series;
  }();
  static constexpr std::array twice_atanh_series{2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11,
                                                 2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3,  2.0};
};

/// Replaces each of `Size` entries by its logarithm if `IsLog`, and otherwise by its exponential.
template <bool IsLog, Index Size>
  requires(Size % lanes<double, Avx512> == 0)
SKETCHLS_NOINLINE void apply_exp_or_log(double* entries) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using Kernel = ExponentialKernel<Isa>;
    for (Index i = 0; i < Size; i += lanes<double, Isa>) {
      if constexpr (IsLog) {
        Kernel::compute_log(Kernel::V::load(entries + i)).store(entries + i);
      } else {
        Kernel::compute_exp(Kernel::V::load(entries + i)).store(entries + i);
      }
    }
  });
}

}  // namespace sketchls::detail
