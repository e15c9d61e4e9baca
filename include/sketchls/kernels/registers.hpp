#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/targets.hpp>

// Registers are GCC and Clang vector types or, for other compilers, arrays with the same operators. Functions take them
// by reference and never return them, because the ABI for wide vectors differs between targets.

#if (defined(__GNUC__) || defined(__clang__)) && !defined(SKETCHLS_PLAIN_VECTORS)
#define SKETCHLS_VECTOR_TYPES
#endif

namespace sketchls::detail {

template <class T>
concept Lane = std::is_arithmetic_v<T>;

#ifdef SKETCHLS_VECTOR_TYPES

template <Lane T, int Size>
struct RegisterOf {
  typedef T Type __attribute__((vector_size(Size * sizeof(T))));
  typedef T Unaligned __attribute__((vector_size(Size * sizeof(T)), aligned(alignof(T))));

  static SKETCHLS_INLINE void load(Type& destination, const T* source) {
    destination = *reinterpret_cast<const Unaligned*>(source);
  }
  static SKETCHLS_INLINE void store(T* destination, const Type& source) {
    *reinterpret_cast<Unaligned*>(destination) = source;
  }

  /// Lane l of the result is lane SourceLane[l] of the concatenation of a and b.
  template <int... SourceLane>
  static SKETCHLS_INLINE void shuffle(Type& destination, const Type& a, const Type& b) {
    destination = __builtin_shufflevector(a, b, SourceLane...);
  }

  /// Converts the value in each lane.
  template <class From>
    requires Lane<std::remove_cvref_t<decltype(From{}[0])>>
  static SKETCHLS_INLINE void convert(Type& destination, const From& source) {
    destination = __builtin_convertvector(source, Type);
  }

  /// Bit cast.
  template <class From>
    requires(sizeof(From) == sizeof(Type))
  static SKETCHLS_INLINE void reinterpret(Type& destination, const From& source) {
    destination = reinterpret_cast<Type>(source);
  }
};

#else

template <Lane T, int Size>
struct RegisterOf {
  struct Type : std::array<T, Size> {
#define SKETCHLS_BY_LANES(op)                           \
  friend Type operator op(Type a, const Type& b) {      \
    for (int l = 0; l < Size; ++l) a[l] = a[l] op b[l]; \
    return a;                                           \
  }                                                     \
  friend Type operator op(Type a, T b) {                \
    for (int l = 0; l < Size; ++l) a[l] = a[l] op b;    \
    return a;                                           \
  }
    // clang-format off
    SKETCHLS_BY_LANES(+) SKETCHLS_BY_LANES(-) SKETCHLS_BY_LANES(*) SKETCHLS_BY_LANES(/)
    SKETCHLS_BY_LANES(&) SKETCHLS_BY_LANES(|) SKETCHLS_BY_LANES(^) SKETCHLS_BY_LANES(<<) SKETCHLS_BY_LANES(>>)
    // clang-format on
#undef SKETCHLS_BY_LANES
  };

  static void load(Type& destination, const T* source) { std::memcpy(destination.data(), source, sizeof(destination)); }
  static void store(T* destination, const Type& source) { std::memcpy(destination, source.data(), sizeof(source)); }

  template <int... SourceLane>
  static void shuffle(Type& destination, const Type& a, const Type& b) {
    destination = Type{(SourceLane < Size ? a : b)[SourceLane % Size]...};
  }

  template <Lane From>
  static void convert(Type& destination, const std::array<From, std::size_t{Size}>& source) {
    for (int l = 0; l < Size; ++l) destination[l] = static_cast<T>(source[l]);
  }

  template <class From>
    requires(sizeof(From) == sizeof(Type))
  static void reinterpret(Type& destination, const From& source) {
    destination = std::bit_cast<Type>(source);
  }
};

#endif

}  // namespace sketchls::detail
