#pragma once

#include <array>
#include <concepts>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/targets.hpp>

// Arithmetic that is written once for scalars and for `Simd` registers.

namespace sketchls::detail {

template <FloatingScalar T>
SKETCHLS_INLINE T conjugate(T value) {
  return Eigen::numext::conj(value);
}

/// a·b without the library call that `std::complex` makes to handle infinities.
template <FloatingScalar T>
SKETCHLS_INLINE T multiply_scalars(T a, T b) {
  if constexpr (ComplexScalar<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

/// One scalar with the interface of `Simd`, for the entries that do not fill a register.
template <FloatingScalar T>
struct ScalarRegister {
  T v;

  static SKETCHLS_INLINE ScalarRegister load(const T* source) { return {*source}; }
  static SKETCHLS_INLINE ScalarRegister broadcast(T value) { return {value}; }
  SKETCHLS_INLINE void store(T* destination) const { *destination = v; }
  SKETCHLS_INLINE void add_product(ScalarRegister a, ScalarRegister b) { v += multiply_scalars(b.v, a.v); }

  SKETCHLS_INLINE ScalarRegister operator+(ScalarRegister b) const { return {v + b.v}; }
  SKETCHLS_INLINE ScalarRegister operator-(ScalarRegister b) const { return {v - b.v}; }
  SKETCHLS_INLINE ScalarRegister operator*(ScalarRegister b) const { return {multiply_scalars(b.v, v)}; }
  SKETCHLS_INLINE ScalarRegister operator/(ScalarRegister b) const { return {v / b.v}; }
};

/// `Size` consecutive entries of T that are loaded, updated and stored together, in registers of type V, which is a
/// `Simd` or a `ScalarRegister`.
template <FloatingScalar T, Index Size, std::copyable V>
struct Packet {
  static constexpr Index step = sizeof(V) / sizeof(T);

  V v[Size / step];

  static SKETCHLS_INLINE Packet load(const T* source) {
    Packet result;
    SKETCHLS_UNROLL
    for (Index k = 0; k < Size / step; ++k) result.v[k] = V::load(source + k * step);
    return result;
  }
  static SKETCHLS_INLINE Packet make_zero() { return load(std::array<T, Size>{}.data()); }
  SKETCHLS_INLINE void store(T* destination) const {
    SKETCHLS_UNROLL
    for (Index k = 0; k < Size / step; ++k) v[k].store(destination + k * step);
  }
  /// this += factor·other.
  SKETCHLS_INLINE void add_multiple(T factor, const Packet& other) {
    SKETCHLS_UNROLL
    for (Index k = 0; k < Size / step; ++k) v[k].add_product(other.v[k], V::broadcast(factor));
  }
};

/// Adds `pending` to `total` and leaves the rounding error in `pending` (Kahan summation), for scalars or registers.
template <std::copyable Value>
SKETCHLS_INLINE void add_with_compensation(Value& total, Value& pending) {
  const Value new_total = total + pending;
  pending = pending - (new_total - total);
  total = new_total;
}

}  // namespace sketchls::detail
