#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include <sketchls/core/random.hpp>

namespace support {

using Eigen::Index;

// Unlike the library's concepts, these accept `long double`, which reference computations use.
template <class T>
concept AnyScalar = std::floating_point<typename Eigen::NumTraits<T>::Real>;

template <class M>
concept AnyDense = std::same_as<typename std::remove_cvref_t<M>::StorageKind, Eigen::Dense>;

template <class M>
concept AnySparse = std::same_as<typename std::remove_cvref_t<M>::StorageKind, Eigen::Sparse>;

template <class M>
concept AnyMatrix = AnyDense<M> || AnySparse<M>;

template <AnyScalar T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <AnyScalar T>
inline constexpr bool is_complex = Eigen::NumTraits<T>::IsComplex;

/// `Real` if T is real, and `std::complex<Real>` if T is complex.
template <AnyScalar T, std::floating_point Real>
using WithPrecision = std::conditional_t<is_complex<T>, std::complex<Real>, Real>;

/// T in double precision.
template <AnyScalar T>
using Wide = WithPrecision<T, double>;

/// Calls body(first, count) on consecutive ranges that cover [0, size), on all threads.
template <std::invocable<Index, Index> Body>
void for_each_range(Index size, Index step, const Body& body) {
#ifdef _OPENMP
#pragma omp parallel for schedule(static) if (size > 64 * step)
#endif
  for (Index first = 0; first < size; first += step) body(first, std::min(step, size - first));
}

/// A standard normal number, real or complex.
template <AnyScalar T>
T draw_normal(sketchls::RandomStream& rng) {
  if constexpr (is_complex<T>) {
    const double real = rng.normal();
    return static_cast<T>(std::complex<double>(real, rng.normal()) * std::sqrt(0.5));
  } else {
    return static_cast<T>(rng.normal());
  }
}

/// Independent standard normal entries; the same matrix in either storage order.
template <AnyMatrix Mat = Eigen::MatrixXd>
Mat make_gaussian_matrix(Index rows, Index cols, std::uint64_t seed) {
  Mat A(rows, cols);
  for_each_range(rows, 32, [&](Index first, Index count) {
    sketchls::RandomStream rng(seed, static_cast<std::uint64_t>(first));
    for (Index j = 0; j < cols; ++j) {
      for (Index i = first; i < first + count; ++i) A(i, j) = draw_normal<typename Mat::Scalar>(rng);
    }
  });
  return A;
}

template <AnyScalar T = double>
Eigen::VectorX<T> make_gaussian_vector(Index size, std::uint64_t seed) {
  return make_gaussian_matrix<Eigen::VectorX<T>>(size, 1, seed);
}

/// Term i of the geometric sequence of `count` terms from 1 to 1/ratio.
inline double compute_geometric_term(Index i, Index count, double ratio) {
  return count > 1 ? std::pow(ratio, -static_cast<double>(i) / static_cast<double>(count - 1)) : 1.0;
}

/// ‖x − reference‖/‖reference‖, or ‖x‖ when the reference is zero.
template <AnyMatrix X, AnyMatrix Y>
double compute_relative_error(const X& x, const Y& reference) {
  const double reference_norm = reference.norm();
  return static_cast<double>((x - reference).norm()) / (reference_norm > 0 ? reference_norm : 1.0);
}

}  // namespace support
