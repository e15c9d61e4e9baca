#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <Eigen/Core>
#include <Eigen/QR>

#include "support/basics.hpp"

// Karlson and Waldén's estimate, within a factor √2, of the smallest change to A and b that makes x a least-squares
// solution, relative to ‖A‖_F. With r = b − Ax and t = ‖A‖_F/√(‖b‖² + ‖A‖_F²‖x‖²), it is
//   t‖(AᴴA + t²‖r‖²I)^(−1/2) Aᴴr‖/‖A‖_F.
// It is computed independently of the library's kernels.

namespace support {

/// The backward error allowed in T: 1e-15 in double, and the same multiple of epsilon in float.
template <AnyScalar T>
inline constexpr double backward_error_limit =
    1e-15 * std::numeric_limits<typename Eigen::NumTraits<T>::Real>::epsilon() / std::numeric_limits<double>::epsilon();

/// The terms of the backward error that depend on x, for A scaled to unit Frobenius norm.
template <AnyScalar W>
struct BackwardErrorTerms {
  double norm_A = 0;
  double damping = 0;          ///< t‖r‖/‖A‖_F: an upper bound on the backward error.
  Eigen::VectorX<W> gradient;  ///< tAᴴr/‖A‖_F²

  /// The backward error, given an upper triangular R with RᴴR = AᴴA/‖A‖_F² + damping²·I.
  [[nodiscard]] double compute_error(const Eigen::MatrixX<W>& R) const {
    Eigen::VectorX<W> y = gradient;
    for (Index j = 0; j < y.size(); ++j) y(j) = (y(j) - R.col(j).head(j).dot(y.head(j))) / Eigen::numext::conj(R(j, j));
    return std::min(y.norm(), damping);
  }
};

namespace impl {

/// r = b − Ax, Aᴴr and ‖A‖_F² in long double.
template <AnyScalar L>
struct ExactProducts {
  std::vector<L> r, gradient;
  long double squared_norm = 0;

  template <AnyDense Dense, AnyDense Vec>
  void accumulate(const Dense& A, const Vec& x) {
    constexpr Index tile_size = 32;
    std::vector<long double> squared_column_norms(gradient.size());
    // Tiling keeps the strided accesses in cache, for either storage order.
    const auto for_each_tile = [](Index outer, Index inner, const auto& body) {
      for_each_range(outer, tile_size, [&](Index first, Index count) {
        for (Index begin = 0; begin < inner; begin += 4 * tile_size) {
          for (Index k = first; k < first + count; ++k) body(k, begin, std::min(inner, begin + 4 * tile_size));
        }
      });
    };
    for_each_tile(A.rows(), A.cols(), [&](Index i, Index begin, Index end) {
      L sum = 0;
      for (Index j = begin; j < end; ++j) sum += L(A(i, j)) * L(x(j));
      r[i] -= sum;
    });
    for_each_tile(A.cols(), A.rows(), [&](Index j, Index begin, Index end) {
      L sum = 0;
      long double partial_squared_norm = 0;
      for (Index i = begin; i < end; ++i) {
        sum += Eigen::numext::conj(L(A(i, j))) * r[i];
        partial_squared_norm += Eigen::numext::abs2(L(A(i, j)));
      }
      gradient[j] += sum;
      squared_column_norms[j] += partial_squared_norm;
    });
    for (const long double partial_squared_norm : squared_column_norms) squared_norm += partial_squared_norm;
  }

  template <AnySparse Sparse, AnyDense Vec>
  void accumulate(const Sparse& A, const Vec& x) {
    const auto for_each_entry = [&](const auto& visit) {
      for (Index k = 0; k < A.outerSize(); ++k) {
        for (typename Sparse::InnerIterator it(A, k); it; ++it) visit(it.row(), it.col(), L(it.value()));
      }
    };
    for_each_entry([&](Index i, Index j, L a) { r[i] -= a * L(x(j)); });
    for_each_entry([&](Index i, Index j, L a) {
      gradient[j] += Eigen::numext::conj(a) * r[i];
      squared_norm += Eigen::numext::abs2(a);
    });
  }
};

template <class V>
concept Indexable = requires(const V& v) { v[v.size()]; };

template <AnyScalar L, Indexable Vec>
long double compute_exact_norm(const Vec& v) {
  long double sum = 0;
  for (Index i = 0; i < static_cast<Index>(v.size()); ++i) sum += Eigen::numext::abs2(L(v[i]));
  return std::sqrt(sum);
}

}  // namespace impl

/// Costs two passes over a dense or sparse A.
template <AnyMatrix Mat, AnyScalar T = typename Mat::Scalar>
BackwardErrorTerms<Wide<T>> compute_backward_error_terms(const Mat& A, const Eigen::VectorX<typename Mat::Scalar>& b,
                                                         const Eigen::VectorX<typename Mat::Scalar>& x) {
  using L = WithPrecision<T, long double>;
  BackwardErrorTerms<Wide<T>> result{.gradient = Eigen::VectorX<Wide<T>>::Zero(A.cols())};
  if (x.size() != A.cols() || !x.allFinite()) {
    result.damping = std::numeric_limits<double>::infinity();
    return result;
  }
  impl::ExactProducts<L> exact{std::vector<L>(b.begin(), b.end()), std::vector<L>(A.cols())};
  exact.accumulate(A, x);
  const long double norm_A = std::sqrt(exact.squared_norm);
  const long double scale = std::hypot(impl::compute_exact_norm<L>(b), norm_A * impl::compute_exact_norm<L>(x));
  if (norm_A == 0 || scale == 0) return result;
  result.norm_A = static_cast<double>(norm_A);
  result.damping = static_cast<double>(impl::compute_exact_norm<L>(exact.r) / scale);
  for (Index j = 0; j < A.cols(); ++j) result.gradient(j) = static_cast<Wide<T>>(exact.gradient[j] / (norm_A * scale));
  return result;
}

/// Infinite if x is not finite. Costs a dense QR of A.
template <AnyMatrix Mat>
double estimate_backward_error(const Mat& A, const Eigen::VectorX<typename Mat::Scalar>& b,
                               const Eigen::VectorX<typename Mat::Scalar>& x) {
  using W = Wide<typename Mat::Scalar>;
  const BackwardErrorTerms<W> terms = compute_backward_error_terms(A, b, x);
  if (terms.damping == 0 || std::isinf(terms.damping)) return terms.damping;
  Eigen::MatrixX<W> damped = Eigen::MatrixX<W>::Zero(A.rows() + A.cols(), A.cols());
  damped.topRows(A.rows()) = A.template cast<W>() * (1 / terms.norm_A);
  damped.bottomRows(A.cols()).diagonal().setConstant(terms.damping);
  return terms.compute_error(Eigen::HouseholderQR<Eigen::MatrixX<W>>(damped).matrixQR());
}

}  // namespace support
