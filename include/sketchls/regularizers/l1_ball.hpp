#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/regularizers/regularizer.hpp>
#include <sketchls/regularizers/simplex.hpp>

namespace sketchls {

/// The constraint ‖x‖₁ ≤ radius for `ihs`, which gives the LASSO in its constrained form.
struct L1Ball {
  double radius = 1;  ///< The largest ℓ₁ norm that x may have.

  /// \throws std::invalid_argument if the radius is negative or not finite.
  void check(Index /*unknowns*/) const {
    detail::require_range(radius >= 0 && detail::is_finite(radius), "radius", "finite and non-negative", radius);
  }

  /// The point of the ball that minimises Σ (xⱼ − vⱼ)²/tⱼ, in O(n log n).
  [[nodiscard]] Eigen::VectorXd prox(const Eigen::VectorXd& v, const Eigen::VectorXd& t) const {
    if (v.lpNorm<1>() <= radius) return v;
    return Simplex{radius}.prox(v.cwiseAbs(), t).binaryExpr(v, [](double magnitude, double value) {
      return magnitude > 0 ? std::copysign(magnitude, value) : 0;
    });
  }

  /// The face on which x keeps its signs and its zeros.
  [[nodiscard]] Face face(const Eigen::VectorXd& x) const {
    Face face = detail::make_orthant_face(x);
    face.normal = x.cwiseSign();
    const double slack = radius - x.lpNorm<1>();
    if (slack > static_cast<double>(x.size() + 8) * epsilon<double> * radius) face.slack = slack;
    return face;
  }

  /// The largest gᵀ(y − x) over y in the ball.
  [[nodiscard]] double gap(const Eigen::VectorXd& x, const Eigen::VectorXd& g) const {
    return std::max(radius * g.lpNorm<Eigen::Infinity>() - g.dot(x), 0.0);
  }
};

}  // namespace sketchls
