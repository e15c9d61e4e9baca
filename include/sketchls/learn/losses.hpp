#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls::detail {

/// The losses of a sketch S on one matrix with the orthonormal basis U, from B = SU and M = BᵀB.
///
/// Embedding: ‖M − I‖²_F.
/// Regression, if the column c = S·r/‖r‖ is appended to B, where r is the optimal residual:
/// ‖Ax_S − b‖²/‖r‖² − 1 = ‖e‖², e = M⁻¹Bᵀc.
template <RealScalar Real>
class SketchLoss {
 public:
  /// `sketched` is Bᵀ, or [B c]ᵀ.
  SketchLoss(MatrixX<Real> sketched, Index rank)
      : sketched_(std::move(sketched)),
        rank_(rank),
        gram_(compute_product<Real>(view(sketched_), view(sketched_).transposed())) {
    if (!is_regression()) return;
    constexpr Real jitter = 1e-5F;  // keeps the loss finite when the sketch loses rank
    if (!factor_shifted(1, jitter * static_cast<Real>(trace()) / static_cast<Real>(std::max<Index>(rank, 1)), R_))
      return;
    error_ = solve_gram(gram_.col(rank).head(rank));
  }

  [[nodiscard]] bool is_regression() const { return sketched_.rows() > rank_; }
  /// tr M and ‖M‖²_F.
  [[nodiscard]] double trace() const { return gram_.diagonal().head(rank_).template cast<double>().sum(); }
  [[nodiscard]] double squared_frobenius_norm() const {
    return gram_.topLeftCorner(rank_, rank_).template cast<double>().squaredNorm();
  }

  [[nodiscard]] double value() const {
    if (!is_regression()) return squared_frobenius_norm() - 2 * trace() + static_cast<double>(rank_);
    return error_.size() == rank_ ? error_.squaredNorm() : std::numeric_limits<double>::infinity();
  }

  /// The derivative with respect to `sketched`. For both losses it is W·sketched with a symmetric W.
  [[nodiscard]] MatrixX<Real> compute_derivative() const {
    MatrixX<Real> W = MatrixX<Real>::Zero(gram_.rows(), gram_.cols());
    if (!is_regression()) {
      W = 4 * gram_;
      W.diagonal().array() -= 4;
    } else if (error_.size() == rank_) {  // dL = 2λᵀ·d(Bᵀc − Me) with e held fixed, where λ = M⁻¹e
      VectorX<Real> multiplier(rank_ + 1);
      VectorX<Real> coefficients(rank_ + 1);
      multiplier << 2 * solve_gram(error_), 0;
      coefficients << -error_, 1;
      for (Index j = 0; j <= rank_; ++j) W.col(j) = multiplier * coefficients[j] + coefficients * multiplier[j];
    }
    return compute_product<Real>(view(W), view(sketched_));
  }

  /// Bounds on the eigenvalues of M, each accurate to 0.1% of their mean, by bisection with a Cholesky test of
  /// definiteness.
  [[nodiscard]] Distortion compute_distortion() const {
    const double mean = trace() / static_cast<double>(rank_);
    MatrixX<Real> R;
    const auto bisect = [&](double outside, Real sign) {
      for (double inside = mean; std::abs(outside - inside) > 1e-3 * mean;) {
        const double middle = (outside + inside) / 2;
        (factor_shifted(sign, -sign * static_cast<Real>(middle), R) ? outside : inside) = middle;
      }
      return outside;
    };
    return {bisect(0, 1), bisect(std::sqrt(squared_frobenius_norm()), -1)};
  }

 private:
  /// Sets R to the Cholesky factor of sign·M + shift·I. Returns whether that matrix is positive definite.
  bool factor_shifted(Real sign, Real shift, MatrixX<Real>& R) const {
    R = sign * gram_.topLeftCorner(rank_, rank_);
    R.diagonal().array() += shift;
    return factor_cholesky(view(R));
  }

  [[nodiscard]] VectorX<Real> solve_gram(VectorX<Real> v) const {
    for (const bool adjoint : {true, false}) solve_triangular<Real>(view(R_), view(v), adjoint);
    return v;
  }

  MatrixX<Real> sketched_;
  Index rank_;
  MatrixX<Real> gram_;
  MatrixX<Real> R_;
  VectorX<Real> error_;  ///< e; empty if M is singular
};

}  // namespace sketchls::detail
