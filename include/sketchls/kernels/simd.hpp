#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/registers.hpp>
#include <sketchls/kernels/targets.hpp>

namespace sketchls::detail {

/// The number of reals in a scalar. Complex storage is read as interleaved real and imaginary parts.
template <FloatingScalar T>
inline constexpr Index reals_per_scalar = ComplexScalar<T> ? 2 : 1;

template <FloatingScalar T>
RealOf<T>* as_reals(T* data) {
  return reinterpret_cast<RealOf<T>*>(data);  // NOLINT(*-reinterpret-cast)
}

template <FloatingScalar T>
const RealOf<T>* as_reals(const T* data) {
  return reinterpret_cast<const RealOf<T>*>(data);  // NOLINT(*-reinterpret-cast)
}

template <FloatingScalar T>
T* as_scalars(RealOf<T>* data) {
  return reinterpret_cast<T*>(data);  // NOLINT(*-reinterpret-cast)
}

// Shuffle patterns: each returns the source lane of output lane l.
template <int Size>
constexpr int select_alternating_lane(int l) {
  return l + l % 2 * Size;
}
template <int Step>
constexpr int select_flipped_lane(int l) {
  return l ^ Step;
}
template <int Part>
constexpr int select_part_lane(int l) {
  return l / 2 * 2 + Part;
}

/// One vector register of T on a target.
template <FloatingScalar T, Target Isa = Baseline>
struct Simd {
  using Real = RealOf<T>;
  static constexpr int size = lanes<Real, Isa>;  ///< The number of real lanes.
  using Register = RegisterOf<Real, size>;

  typename Register::Type v;

  Simd() = default;
  Simd(const Simd&) = default;
  SKETCHLS_INLINE Simd(const typename Register::Type& value) : v(value) {}  // NOLINT(*-explicit-*)

  /// User-defined, because GCC's default would copy a wide struct in pieces of the baseline register size.
  SKETCHLS_INLINE Simd& operator=(const Simd& other) {
    v = other.v;
    return *this;
  }

  static SKETCHLS_INLINE Simd zero() { return {typename Register::Type{}}; }

  static SKETCHLS_INLINE Simd load(const T* source) {
    Simd result;
    Register::load(result.v, as_reals(source));
    return result;
  }

  /// Loads `size` entries of type From, and converts them to T.
  template <RealScalar From>
  static SKETCHLS_INLINE Simd load_converted(const From* source) {
    typename RegisterOf<From, size>::Type entries;
    RegisterOf<From, size>::load(entries, source);
    Simd result;
    Register::convert(result.v, entries);
    return result;
  }

  static SKETCHLS_INLINE Simd broadcast(T value) {
    Simd result;
    if constexpr (ComplexScalar<T>) {
      result = shuffle<select_alternating_lane<size>>(broadcast_real(value.real()), broadcast_real(value.imag()));
    } else if constexpr (requires { Isa::broadcast(result.v, value); }) {
      Isa::broadcast(result.v, value);
    } else {
      result = repeat_value(value, std::make_integer_sequence<int, size>{});
    }
    return result;
  }

  /// Real lane l of the result is lane `select_lane(l)` of the concatenation of a and b.
  template <int (*select_lane)(int)>
  static SKETCHLS_INLINE Simd shuffle(const Simd& a, const Simd& b) {
    return shuffle_lanes<select_lane>(a, b, std::make_integer_sequence<int, size>{});
  }

  SKETCHLS_INLINE void store(T* destination) const { Register::store(as_reals(destination), v); }

  /// The pairwise sum of the lanes.
  template <int Step = size / 2>
  [[nodiscard]] SKETCHLS_INLINE T sum() const {
    if constexpr (Step >= reals_per_scalar<T>) {
      return (*this + shuffle<select_flipped_lane<Step>>(*this, *this)).template sum<Step / 2>();
    } else if constexpr (ComplexScalar<T>) {
      return {v[0], v[1]};
    } else {
      return v[0];
    }
  }

  [[nodiscard]] SKETCHLS_INLINE Simd conjugate() const {
    if constexpr (ComplexScalar<T>) return {v * broadcast(T{1, -1}).v};
    return *this;
  }

  [[nodiscard]] SKETCHLS_INLINE Simd multiply_by_i() const
    requires ComplexScalar<T>
  {
    return {swap_parts().v * broadcast(T{-1, 1}).v};
  }

  friend SKETCHLS_INLINE Simd operator+(const Simd& a, const Simd& b) { return {a.v + b.v}; }
  friend SKETCHLS_INLINE Simd operator-(const Simd& a, const Simd& b) { return {a.v - b.v}; }

  friend SKETCHLS_INLINE Simd operator*(const Simd& a, const Simd& b) {
    if constexpr (ComplexScalar<T>) {
      Simd result{a.v * b.duplicate_real_parts().v};
      result.add_lanewise_product(a.swap_parts(), b.duplicate_signed_imaginary_parts());
      return result;
    }
    return {a.v * b.v};
  }

  friend SKETCHLS_INLINE Simd operator/(const Simd& a, const Simd& b)
    requires RealScalar<T>
  {
    return {a.v / b.v};
  }

  /// this += a·b, by FMA if the target has it. Pass a loop-invariant complex factor as b, which is cheaper.
  SKETCHLS_INLINE void add_product(const Simd& a, const Simd& b) {
    if constexpr (ComplexScalar<T>) {
      add_lanewise_product(a, b.duplicate_real_parts());
      add_lanewise_product(a.swap_parts(), b.duplicate_signed_imaginary_parts());
    } else {
      add_lanewise_product(a, b);
    }
  }

 private:
  template <int (*select_lane)(int), int... L>
  static SKETCHLS_INLINE Simd shuffle_lanes(const Simd& a, const Simd& b, std::integer_sequence<int, L...> /*all*/) {
    Simd result;
    Register::template shuffle<select_lane(L)...>(result.v, a.v, b.v);
    return result;
  }

  template <int... L>
  static SKETCHLS_INLINE Simd repeat_value(Real value, std::integer_sequence<int, L...> /*all*/) {
    return {typename Register::Type{(static_cast<void>(L), value)...}};
  }

  static SKETCHLS_INLINE Simd broadcast_real(Real value) { return {Simd<Real, Isa>::broadcast(value).v}; }

  SKETCHLS_INLINE void add_lanewise_product(const Simd& a, const Simd& b) {
    if constexpr (requires { Isa::add_product(v, a.v, b.v); }) {
      Isa::add_product(v, a.v, b.v);
    } else {
      v = v + a.v * b.v;
    }
  }

  // (a + bi)(c + di) = (a, b)·(c, c) + (b, a)·(−d, d)
  [[nodiscard]] SKETCHLS_INLINE Simd swap_parts() const { return shuffle<select_flipped_lane<1>>(*this, *this); }
  [[nodiscard]] SKETCHLS_INLINE Simd duplicate_real_parts() const { return shuffle<select_part_lane<0>>(*this, *this); }
  [[nodiscard]] SKETCHLS_INLINE Simd duplicate_signed_imaginary_parts() const {
    return {shuffle<select_part_lane<1>>(*this, *this).v * broadcast(T{-1, 1}).v};
  }
};

/// Horner's rule. The coefficient of the highest power comes first.
template <RealScalar T, Target Isa, std::size_t Terms>
SKETCHLS_INLINE Simd<T, Isa> evaluate_polynomial(const Simd<T, Isa>& x, const std::array<T, Terms>& coefficients) {
  Simd<T, Isa> sum = Simd<T, Isa>::broadcast(coefficients[0]);
  SKETCHLS_UNROLL
  for (std::size_t k = 1; k < Terms; ++k) {
    Simd<T, Isa> next = Simd<T, Isa>::broadcast(coefficients[k]);
    next.add_product(sum, x);
    sum = next;
  }
  return sum;
}

/// Three widest registers in a row: ones, zeros, ones. An unaligned load from this table gives a mask.
template <FloatingScalar T>
inline constexpr auto mask_table = [] {
  std::array<T, 3 * lanes<T, Avx512>> table{};
  std::fill_n(table.begin(), lanes<T, Avx512>, T{1});
  std::fill_n(table.rbegin(), lanes<T, Avx512>, T{1});
  return table;
}();

/// Ones in the first `count` lanes, and zeros in the others.
template <FloatingScalar T, Target Isa>
SKETCHLS_INLINE Simd<T, Isa> make_leading_mask(Index count) {
  return Simd<T, Isa>::load(mask_table<T>.data() + lanes<T, Avx512> - count);
}

/// Ones in the last `count` lanes, and zeros in the others.
template <FloatingScalar T, Target Isa>
SKETCHLS_INLINE Simd<T, Isa> make_trailing_mask(Index count) {
  return Simd<T, Isa>::load(mask_table<T>.data() + 2 * lanes<T, Avx512> - lanes<T, Isa> + count);
}

/// Prefetches the cache line of `base[offset]`. The address need not be valid.
template <bool ToL1 = false, class T>
  requires std::is_object_v<T>
SKETCHLS_INLINE void prefetch([[maybe_unused]] const T* base, [[maybe_unused]] Index offset) {
#if defined(__GNUC__)
  const auto address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset) * sizeof(T);  // NOLINT
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, ToL1 ? 3 : 2);                   // NOLINT
#endif
}

/// Returns `pointer` through an optimisation barrier. Addresses are then formed as offsets from it; otherwise the
/// compiler keeps an induction pointer for each address, and runs out of registers.
template <FloatingScalar T>
SKETCHLS_INLINE const T* hide_from_optimizer(const T* pointer) {
#if defined(__GNUC__)
  asm("" : "+r"(pointer));
#endif
  return pointer;
}

/// Shuffle pattern that takes block `Second` (0 or 1) of each pair of `Step`-lane blocks, alternating between two
/// registers.
template <int Size, int Step, int Second>
constexpr int select_block_lane(int l) {
  return ((l & Step) != 0 ? Size + l - Step : l) + Second * Step;
}

/// A size×size matrix with one row in each register, which can be transposed in place.
template <RealScalar T, Target Isa>
struct RegisterSquare {
  using V = Simd<T, Isa>;
  static constexpr int size = lanes<T, Isa>;

  V row[size];

  SKETCHLS_INLINE void transpose() { exchange_blocks<1>(); }

 private:
  /// Swaps the off-diagonal Step×Step blocks of each 2Step×2Step block. For `float` and Step = 1 it interleaves
  /// instead, which takes one instruction but leaves the middle two of every four rows swapped.
  template <int Step, int Second>
  static constexpr int select_source_lane(int l) {
    if (Step == 1 && sizeof(T) == 4) return l % 2 * size + l / 4 * 4 + 2 * Second + l % 4 / 2;
    return select_block_lane<size, Step, Second>(l);
  }

  template <int Step>
  SKETCHLS_INLINE void exchange_blocks() {
    SKETCHLS_UNROLL
    for (int pair = 0; pair < size / 2; ++pair) {
      const int i = pair / Step * 2 * Step + pair % Step;
      const V first = V::template shuffle<select_source_lane<Step, 0>>(row[i], row[i + Step]);
      row[i + Step] = V::template shuffle<select_source_lane<Step, 1>>(row[i], row[i + Step]);
      row[i] = first;
    }
    if constexpr (Step == 2 && sizeof(T) == 4) {
      SKETCHLS_UNROLL
      for (int i = 1; i < size; i += 4) {
        const V second = row[i + 1];
        row[i + 1] = row[i];
        row[i] = second;
      }
    }
    if constexpr (2 * Step < size) exchange_blocks<2 * Step>();
  }
};

/// Lane i is the sum of the lanes of vector i.
template <RealScalar T, Target Isa, int Step = 1>
SKETCHLS_INLINE Simd<T, Isa> compute_lane_sums(const Simd<T, Isa>* vectors) {
  using V = Simd<T, Isa>;
  if constexpr (Step == V::size) {
    return vectors[0];
  } else {
    V partial_sums[V::size / Step / 2];
    SKETCHLS_UNROLL
    for (int i = 0; i < V::size / Step / 2; ++i) {
      const V& a = vectors[2 * i];
      const V& b = vectors[2 * i + 1];
      partial_sums[i] = V::template shuffle<select_block_lane<V::size, Step, 0>>(a, b) +
                        V::template shuffle<select_block_lane<V::size, Step, 1>>(a, b);
    }
    return compute_lane_sums<T, Isa, 2 * Step>(partial_sums);
  }
}

}  // namespace sketchls::detail
