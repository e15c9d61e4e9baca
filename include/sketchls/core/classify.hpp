#pragma once

#include <complex>
#include <concepts>

// Replacements for std::isfinite and its relatives. Those are inline functions with external linkage, so the
// linker may take them from another translation unit, where -ffast-math has reduced them to constants. These are
// always inlined, so they follow the flags that strict_arithmetic.hpp checks.

namespace sketchls::detail {

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_finite(Real value) {
  return __builtin_isfinite(value);
}

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_finite(const std::complex<Real>& value) {
  return is_finite(value.real()) && is_finite(value.imag());
}

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_nan(Real value) {
  return __builtin_isnan(value);
}

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_infinite(Real value) {
  return __builtin_isinf(value);
}

template <std::floating_point Real>
[[gnu::always_inline]] inline bool is_normal(Real value) {
  return __builtin_isnormal(value);
}

}  // namespace sketchls::detail
