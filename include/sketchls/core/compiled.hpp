#pragma once

#include <complex>
#include <cstddef>

#include <Eigen/Core>

// The CMake target sketchls::compiled holds the instantiations that these macros list, and defines
// SKETCHLS_PRECOMPILED so that no other file repeats them. Without it they do nothing. Each follows the definition of a
// template whose only parameter is the scalar type:
//
//   SKETCHLS_COMPILED(least_squares);       // a function that is not inline or overloaded, and does not return `auto`
//   SKETCHLS_COMPILED_REAL(solve_lasso);    // the same, for `float` and `double` alone
//   SKETCHLS_COMPILED_CLASS(RowFolder);     // a class, whose large members should be SKETCHLS_NOINLINE

#ifdef SKETCHLS_PRECOMPILED

// SKETCHLS_OMIT_<TYPE> marks a scalar type that the target does not hold, which is instantiated from the headers.
// The source of the target for one type defines its SKETCHLS_EXTERN_<TYPE> as empty.
#if defined(SKETCHLS_OMIT_FLOAT)
#define SKETCHLS_INSTANTIATE_FLOAT(...) static_assert(true)
#elif defined(SKETCHLS_EXTERN_FLOAT)
#define SKETCHLS_INSTANTIATE_FLOAT(...) template __VA_ARGS__
#else
#define SKETCHLS_INSTANTIATE_FLOAT(...) extern template __VA_ARGS__
#endif

#if defined(SKETCHLS_OMIT_DOUBLE)
#define SKETCHLS_INSTANTIATE_DOUBLE(...) static_assert(true)
#elif defined(SKETCHLS_EXTERN_DOUBLE)
#define SKETCHLS_INSTANTIATE_DOUBLE(...) template __VA_ARGS__
#else
#define SKETCHLS_INSTANTIATE_DOUBLE(...) extern template __VA_ARGS__
#endif

#if defined(SKETCHLS_OMIT_COMPLEX_FLOAT)
#define SKETCHLS_INSTANTIATE_COMPLEX_FLOAT(...) static_assert(true)
#elif defined(SKETCHLS_EXTERN_COMPLEX_FLOAT)
#define SKETCHLS_INSTANTIATE_COMPLEX_FLOAT(...) template __VA_ARGS__
#else
#define SKETCHLS_INSTANTIATE_COMPLEX_FLOAT(...) extern template __VA_ARGS__
#endif

#if defined(SKETCHLS_OMIT_COMPLEX_DOUBLE)
#define SKETCHLS_INSTANTIATE_COMPLEX_DOUBLE(...) static_assert(true)
#elif defined(SKETCHLS_EXTERN_COMPLEX_DOUBLE)
#define SKETCHLS_INSTANTIATE_COMPLEX_DOUBLE(...) template __VA_ARGS__
#else
#define SKETCHLS_INSTANTIATE_COMPLEX_DOUBLE(...) extern template __VA_ARGS__
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKETCHLS_COMPILED_REAL(function)                                 \
  SKETCHLS_INSTANTIATE_FLOAT(decltype(function<float>) function<float>); \
  SKETCHLS_INSTANTIATE_DOUBLE(decltype(function<double>) function<double>)

#define SKETCHLS_COMPILED(function)                                                                          \
  SKETCHLS_COMPILED_REAL(function);                                                                          \
  SKETCHLS_INSTANTIATE_COMPLEX_FLOAT(decltype(function<std::complex<float>>) function<std::complex<float>>); \
  SKETCHLS_INSTANTIATE_COMPLEX_DOUBLE(decltype(function<std::complex<double>>) function<std::complex<double>>)

#define SKETCHLS_COMPILED_CLASS(Class)                                  \
  SKETCHLS_INSTANTIATE_FLOAT(class Class<float>);                       \
  SKETCHLS_INSTANTIATE_DOUBLE(class Class<double>);                     \
  SKETCHLS_INSTANTIATE_COMPLEX_FLOAT(class Class<std::complex<float>>); \
  SKETCHLS_INSTANTIATE_COMPLEX_DOUBLE(class Class<std::complex<double>>)
// NOLINTEND(bugprone-macro-parentheses)

namespace sketchls::detail {

/// Eigen's allocator follows `-march`, and memory that one file allocates another frees. Only the target defines this,
/// so a file whose settings differ from the target's fails to link, where it would otherwise corrupt the heap.
template <int AlignBytes, std::size_t IndexBytes>
bool compiled_target_needs_the_same_march_and_eigen_macros();

inline const bool compiled_target_matches =
    compiled_target_needs_the_same_march_and_eigen_macros<EIGEN_DEFAULT_ALIGN_BYTES, sizeof(Eigen::Index)>();

#ifdef SKETCHLS_DEFINE_SETTINGS
template <int AlignBytes, std::size_t IndexBytes>
bool compiled_target_needs_the_same_march_and_eigen_macros() {
  return true;
}
template bool compiled_target_needs_the_same_march_and_eigen_macros<EIGEN_DEFAULT_ALIGN_BYTES, sizeof(Eigen::Index)>();
#endif

}  // namespace sketchls::detail

#else

#define SKETCHLS_COMPILED_REAL(function) static_assert(true)
#define SKETCHLS_COMPILED(function) static_assert(true)
#define SKETCHLS_COMPILED_CLASS(Class) static_assert(true)

#endif
