#pragma once

#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>

namespace sketchls {

/// The penalty l1·‖x‖₁ + ½·l2·‖x‖² for `ihs` (Zou and Hastie, 2005).
struct ElasticNet {
  double l1 = 0;  ///< The weight of the ℓ₁ term, which sets coefficients to zero.
  double l2 = 0;  ///< The weight of the ℓ₂ term, which shrinks them all.

  /// \throws std::invalid_argument if a weight is negative or not finite.
  void check(Index /*unknowns*/) const {
    detail::require_range(l1 >= 0 && detail::is_finite(l1), "l1", "finite and non-negative", l1);
    detail::require_range(l2 >= 0 && detail::is_finite(l2), "l2", "finite and non-negative", l2);
  }

  /// The proximal operator, with the step tⱼ for coordinate j.
  [[nodiscard]] Eigen::VectorXd prox(const Eigen::VectorXd& v, const Eigen::VectorXd& t) const {
    Eigen::VectorXd x(v.size());
    for (Index j = 0; j < v.size(); ++j) x[j] = shrink(v[j], t[j]);
    return x;
  }

  /// The proximal operator on one coordinate: soft thresholding, then scaling.
  [[nodiscard]] double shrink(double value, double step) const {
    const double excess = std::abs(value) - step * l1;
    return excess > 0 ? std::copysign(excess, value) / (1 + step * l2) : 0;
  }
};

}  // namespace sketchls
