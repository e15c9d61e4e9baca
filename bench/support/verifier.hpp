#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "baselines/lapack.hpp"
#include "support/backward_error.hpp"

namespace bench {

/// Computes the backward errors of any number of solutions for one A, from one LAPACK factorisation of A.
/// A is column-major if dense and row-major if sparse, and must outlive the verifier.
template <support::AnyMatrix Mat>
class Verifier {
 public:
  using T = typename Mat::Scalar;

  explicit Verifier(const Mat& A) : A_(A) {}

  /// For a wide A, an upper bound that is tight when A has full rank.
  double operator()(const Eigen::VectorX<T>& b, const Eigen::VectorX<T>& x) {
    return compute_backward_error(support::compute_backward_error_terms(A_, b, x));
  }

  double compute_backward_error(const support::BackwardErrorTerms<support::Wide<T>>& terms) {
    if (terms.damping == 0 || std::isinf(terms.damping) || A_.rows() < A_.cols()) return terms.damping;
    // Damping above 1e-6 dominates the rounding errors of AᴴA, which is much cheaper to compute than a QR factor.
    if (terms.damping > 1e-6) {
      Matrix R = get_gram() / (terms.norm_A * terms.norm_A);
      R.diagonal().array() += terms.damping * terms.damping;
      if (baselines::factor_cholesky(R)) return terms.compute_error(R);
    }
    Matrix R = get_triangular_factor() / terms.norm_A;
    baselines::update_qr_factor<W>(R, terms.damping * Matrix::Identity(A_.cols(), A_.cols()));
    return terms.compute_error(R);
  }

 private:
  using W = support::Wide<T>;
  using Matrix = Eigen::MatrixX<W>;

  void for_each_panel(const std::invocable<Matrix> auto& visit) const {
    constexpr Eigen::Index panel_rows = 4096;
    for (Eigen::Index i = 0; i < A_.rows(); i += panel_rows) {
      visit(Matrix(A_.middleRows(i, std::min(panel_rows, A_.rows() - i)).template cast<W>()));
    }
  }

  const Matrix& get_gram() {
    if (gram_.size() > 0) return gram_;
    gram_.setZero(A_.cols(), A_.cols());
    if constexpr (support::AnySparse<Mat>) {
      for (Eigen::Index i = 0; i < A_.rows(); ++i) {
        for (typename Mat::InnerIterator right(A_, i); right; ++right) {
          for (typename Mat::InnerIterator left(A_, i); left && left.col() <= right.col(); ++left) {
            gram_(left.col(), right.col()) += Eigen::numext::conj(W(left.value())) * W(right.value());
          }
        }
      }
    } else {
      for_each_panel([&](const Matrix& rows) { baselines::add_gram(gram_, rows); });
    }
    return gram_;
  }

  const Matrix& get_triangular_factor() {
    if (triangular_factor_.size() > 0) return triangular_factor_;
    triangular_factor_.setZero(A_.cols(), A_.cols());
    for_each_panel([&](const Matrix& rows) { baselines::update_qr_factor(triangular_factor_, rows); });
    return triangular_factor_;
  }

  const Mat& A_;
  Matrix gram_, triangular_factor_;
};

}  // namespace bench
