#pragma once

#if __cplusplus <= 202002L && !defined(_MSVC_LANG)
#error "sketchls needs C++23: compile this file with -std=c++23"
#endif

#include <complex>
#include <concepts>
#include <cstddef>
#include <limits>
#include <type_traits>

#include <Eigen/Core>

#include <sketchls/core/classify.hpp>
#include <sketchls/core/compiled.hpp>
#include <sketchls/core/strict_arithmetic.hpp>

// SKETCHLS_NOINLINE marks a function that has many callers and costs far more than a call, so that inlining it would
// only add compile time. SKETCHLS_COLD also optimises it for size, which compiles faster. The compiler does the same to
// every path that calls it, so neither the function nor such a path may contain a loop whose speed matters.
#if defined(__GNUC__)
#define SKETCHLS_NOINLINE __attribute__((noinline))
#define SKETCHLS_COLD __attribute__((noinline, cold))
#else
#define SKETCHLS_NOINLINE
#define SKETCHLS_COLD
#endif

namespace sketchls {

/// The type of sizes and indices. It equals `Eigen::Index`, unless the program has configured a narrower one.
using Index = std::ptrdiff_t;

#ifdef EIGEN_DEFAULT_TO_ROW_MAJOR
/// A column-major matrix, whatever Eigen's default order is.
template <class T>
using MatrixX = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
#else
using Eigen::MatrixX;  // a second template would be ambiguous in a program that uses both namespaces
#endif
using Eigen::VectorX;

/// `float` or `double`.
template <class T>
concept RealScalar = std::same_as<T, float> || std::same_as<T, double>;

/// `std::complex<float>` or `std::complex<double>`.
template <class T>
concept ComplexScalar = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

/// Any scalar type that the library solves in.
template <class T>
concept FloatingScalar = RealScalar<T> || ComplexScalar<T>;

/// The type of the real part of T.
template <FloatingScalar T>
using RealOf = typename Eigen::NumTraits<T>::Real;

/// The machine epsilon of T: the distance from 1 to the next larger number.
template <FloatingScalar T>
inline constexpr RealOf<T> epsilon = std::numeric_limits<RealOf<T>>::epsilon();

template <FloatingScalar T>
class Operator;

/// A dense Eigen matrix or expression of `float`, `double` or their complex types.
template <class M>
concept DenseMatrixLike = FloatingScalar<typename M::Scalar> && std::same_as<typename M::StorageKind, Eigen::Dense>;

/// A sparse Eigen matrix or expression.
template <class M>
concept SparseMatrixLike = FloatingScalar<typename M::Scalar> && std::same_as<typename M::StorageKind, Eigen::Sparse>;

/// A matrix-free A, or a view of any A.
template <class M>
concept OperatorLike = FloatingScalar<typename M::Scalar> && std::derived_from<M, Operator<typename M::Scalar>>;

/// Anything that a solver takes as A: a dense or sparse Eigen expression, or an `Operator`.
template <class M>
concept MatrixLike = DenseMatrixLike<M> || SparseMatrixLike<M> || OperatorLike<M>;

/// A matrix of `float` or `double`.
template <class M>
concept RealMatrixLike = MatrixLike<M> && RealScalar<typename M::Scalar>;

namespace detail {

/// `double` and `float` for every T, real or complex, but as dependent types. Eigen expressions on them are then
/// instantiated only where the enclosing template is used, and not wherever its header is included.
template <FloatingScalar T>
using DoubleFor = std::conditional_t<FloatingScalar<T>, double, void>;
template <FloatingScalar T>
using FloatFor = std::conditional_t<FloatingScalar<T>, float, void>;

/// The double-precision counterpart of T: `double` if T is real, and `std::complex<double>` if it is complex.
template <FloatingScalar T>
using DoubleOf = std::conditional_t<ComplexScalar<T>, std::complex<double>, double>;

template <MatrixLike M>
typename M::Scalar scalar_of(const M*);
double scalar_of(...);  // so that an invalid argument type is diagnosed by the concept that it fails

}  // namespace detail

/// The scalar type of a `MatrixLike` M.
template <class M>
using ScalarOf = decltype(detail::scalar_of(static_cast<const M*>(nullptr)));

/// One or more dense right-hand sides with the scalar type of `M`.
template <class B, class M>
concept RightHandSideFor = DenseMatrixLike<B> && std::same_as<typename B::Scalar, typename M::Scalar>;

/// One dense right-hand side with the scalar type of `M`.
template <class V, class M>
concept VectorFor = RightHandSideFor<V, M> && (V::ColsAtCompileTime == 1);

}  // namespace sketchls
