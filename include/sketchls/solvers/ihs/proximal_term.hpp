#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/regularizers/duality_gap.hpp>
#include <sketchls/regularizers/elastic_net.hpp>
#include <sketchls/regularizers/l1_ball.hpp>
#include <sketchls/regularizers/l1_penalty.hpp>
#include <sketchls/regularizers/regularizer.hpp>

namespace sketchls::detail {

/// A type-erased regularizer in a solver's working scaling. It holds a reference to the regularizer.
template <RealScalar Real>
class ProximalTerm {
 public:
  using Vector = VectorX<Real>;

  template <Regularizer R>
  SKETCHLS_NOINLINE ProximalTerm(const R& h, Index unknown_count) : has_scalar_step_(!HasDiagonalProx<R>) {
    if constexpr (HasCheck<R>) h.check(unknown_count);
    prox_ = [&h](const Vector& v, const Vector& t) -> Vector {
      if constexpr (HasDiagonalProx<R>) {
        return h.prox(v, t);
      } else {
        return h.prox(v, t[0]);
      }
    };
    if constexpr (std::same_as<R, L1Penalty>) elastic_net_ = ElasticNet{h.lambda};
    if constexpr (std::same_as<R, ElasticNet>) elastic_net_ = h;
    if constexpr (std::derived_from<R, Bounds>) box_ = round_bounds<Real>(h, unknown_count);
    if constexpr (std::same_as<R, L1Ball>) constraint_ = LinearConstraint::Ball;
    if constexpr (std::same_as<R, Simplex>) constraint_ = LinearConstraint::Simplex;
    if constexpr (Polyhedron<R>) face_ = [&h](const Vector& x) { return h.face(x); };
    if constexpr (HasGap<R>) gap_ = [&h](const Vector& x, const Vector& g) -> double { return h.gap(x, g); };
  }

  /// The working problem has A·diag(column_scale) and b·b_scale. All the factors are powers of two.
  void set_scaling(const Vector& column_scale, double b_scale) {
    constexpr double max_weight = 1e290;  // effectively infinite, but sums do not overflow
    user_scale_ = column_scale / b_scale;
    // A projection needs only the ratios of the steps.
    step_scale_ = (face_ ? Vector(column_scale / column_scale.maxCoeff()) : column_scale).cwiseAbs2();
    if (elastic_net_) {
      weights_ = {(elastic_net_->l1 * column_scale * b_scale).cwiseMin(max_weight),
                  (elastic_net_->l2 * column_scale).cwiseProduct(column_scale).cwiseMin(max_weight)};
      return;
    }
    require(all_finite(user_scale_) && user_scale_.minCoeff() > 0 && all_finite(step_scale_) &&
                step_scale_.minCoeff() > 1 / max_weight,
            "the scales of b and of A's columns are too extreme for this regularizer");
  }

  /// The weights of an l1 or elastic-net penalty; null for anything else.
  [[nodiscard]] const PenaltyWeights<Real>* weights() const { return elastic_net_ ? &weights_ : nullptr; }

  /// Whether the regularizer is a sum of l1 and l2 terms and bounds on single coefficients.
  [[nodiscard]] bool is_separable() const { return elastic_net_ || box_; }

  /// Whether the regularizer is the l1 ball or the simplex, for which `make_minorant` is valid for any g.
  [[nodiscard]] bool has_multiplier() const { return constraint_ != LinearConstraint::None; }

  /// A separable lower bound on the regularizer that equals it at x: linear_termᵀx + penalty(x) within bounds.
  struct Minorant {
    PenaltyWeights<Real> penalty;
    Vector linear_term, lower, upper;
  };

  /// Returns the regularizer itself if it is separable, a Lagrangian for the ball and the simplex, and otherwise a
  /// tangent. `positive_norms` is `column_norms` with a positive substitute for each zero.
  [[nodiscard]] Minorant make_minorant(const Vector& x, const Vector& g, const Vector& column_norms,
                                       const Vector& positive_norms) const {
    const Vector zero = Vector::Zero(x.size());
    Minorant minorant{PenaltyWeights<Real>{zero, zero}, zero, zero.array() - unbounded, zero.array() + unbounded};
    if (elastic_net_) {
      minorant.penalty = weights_;
    } else if (box_) {
      minorant.lower = box_->first.cwiseQuotient(user_scale_);
      minorant.upper = box_->second.cwiseQuotient(user_scale_);
    } else if (constraint_ == LinearConstraint::Ball) {
      minorant.penalty.l1 =
          std::max(estimate_multiplier(x, g, column_norms), 0.0) * user_scale_ / user_scale_.maxCoeff();
    } else if (constraint_ == LinearConstraint::Simplex) {
      // The coefficient of a zero column does not affect the residual, so with one the multiplier is non-negative.
      minorant.linear_term =
          std::max(estimate_multiplier(x, g, column_norms), column_norms.minCoeff() > 0 ? -unbounded : 0) *
          user_scale_ / user_scale_.maxCoeff();
      minorant.lower = zero;
    } else {  // a proximal step cannot resolve changes below ε|x|, so an error of that size is added
      const Vector D = compute_metric(positive_norms.cwiseAbs2());
      const Vector rounding_perturbation = epsilon<Real> * x.cwiseProduct(make_random_matrix<Real>(x.size(), 1));
      minorant.linear_term =
          g - D.cwiseProduct(prox(x + g.cwiseQuotient(D), D.cwiseInverse()) - x + rounding_perturbation);
    }
    return minorant;
  }

  /// The feasible point nearest to zero in the user's scaling, if it minimises the regularizer.
  [[nodiscard]] std::optional<Vector> find_minimiser_nearest_zero() const {
    Vector zero = Vector::Zero(user_scale_.size());
    if (elastic_net_) return zero;
    const Vector steps = step_scale_.cwiseInverse();
    const Vector x = prox(zero, epsilon<Real> * steps);
    return face_ || prox(x, steps) == x ? std::optional(x) : std::nullopt;
  }

  /// The smallest diagonal ≥ `min_diagonal` whose reciprocals `prox` accepts as step lengths.
  [[nodiscard]] Vector compute_metric(const Vector& min_diagonal) const {
    return has_scalar_step_ ? Vector(step_scale_ * min_diagonal.cwiseQuotient(step_scale_).maxCoeff()) : min_diagonal;
  }

  [[nodiscard]] Vector prox(const Vector& v, const Vector& t) const {
    if (elastic_net_) return weights_.prox(v, t);
    const Vector x = prox_(v.cwiseProduct(user_scale_), t.cwiseProduct(step_scale_));
    require_size("the result of prox", x.size(), "entries", v.size(), "one for each column of A");
    require_finite(all_finite(x) || !all_finite(v), "the result of prox");
    return x.cwiseQuotient(user_scale_);
  }

  /// The face on which the regularizer is smooth around x, if the regularizer provides it.
  [[nodiscard]] std::optional<Face> find_face(const Vector& x) const {
    if (elastic_net_) return make_orthant_face(x);
    if (!face_) return std::nullopt;
    Face scaled_face = face_(x.cwiseProduct(user_scale_));
    require(scaled_face.lower.size() == x.size() && scaled_face.upper.size() == x.size() &&
                (scaled_face.normal.size() == x.size() || (scaled_face.normal.size() == 0 && scaled_face.slack == 0)),
            "a face needs one entry of lower, upper and any normal for each column of A");
    scaled_face.lower.array() /= user_scale_.array();
    scaled_face.upper.array() /= user_scale_.array();
    if (scaled_face.normal.size() == 0) return scaled_face;
    scaled_face.normal.array() *= user_scale_.array() / user_scale_.maxCoeff();
    scaled_face.slack /= user_scale_.maxCoeff();
    return scaled_face;
  }

  /// The duality gap at x, where g = Aᵀr has errors up to `gradient_error`; NaN if the regularizer provides none.
  [[nodiscard]] double compute_gap(const Vector& x, const Vector& g, double squared_residual,
                                   const Vector& gradient_error) const {
    if (elastic_net_) return compute_duality_gap(squared_residual, g, x, weights_, gradient_error);
    return gap_ ? gap_(x.cwiseProduct(user_scale_), g.cwiseQuotient(user_scale_))
                : std::numeric_limits<double>::quiet_NaN();
  }

  /// The norm of a proximal gradient step from x, for A scaled to unit columns. It is zero only at a minimiser. A
  /// `prox` with a scalar step is evaluated at several step lengths, since a small step cannot change the coefficient
  /// of a column of small norm.
  [[nodiscard]] double compute_stationarity(const Vector& x, const Vector& g, const Vector& positive_norms) const {
    constexpr double step_ratio = 16;  // between consecutive step lengths
    const Vector squared_norms = positive_norms.cwiseAbs2();
    Vector diagonal = compute_metric(squared_norms);
    double squared_length = 0;
    for (bool is_first = true; is_first || (diagonal.array() >= squared_norms.array()).any();
         diagonal /= step_ratio, is_first = false) {
      const Vector displacement = prox(x + g.cwiseQuotient(diagonal), diagonal.cwiseInverse()) - x;
      for (Index j = 0; j < x.size(); ++j) {
        const bool matches_column = diagonal[j] >= squared_norms[j] && diagonal[j] < step_ratio * squared_norms[j];
        if (is_first || matches_column) squared_length += displacement[j] * diagonal[j] * displacement[j];
      }
    }
    return std::sqrt(squared_length);
  }

 private:
  enum class LinearConstraint : std::uint8_t { None, Ball, Simplex };

  /// The ν that minimises ‖g − ν·normal‖ on the face of x, for unit columns.
  [[nodiscard]] double estimate_multiplier(const Vector& x, const Vector& g, const Vector& column_norms) const {
    const Face current_face = *find_face(x);
    const auto is_free = (x.array() != 0).eval();
    if (!current_face.lies_in_plane() || !is_free.any() || (is_free && column_norms.array() == 0).any()) return 0;
    const Vector normal = is_free.select(current_face.normal.cwiseQuotient(column_norms), 0);
    return normal.stableNormalized().dot(Vector(is_free.select(g.cwiseQuotient(column_norms), 0))) /
           normal.stableNorm();
  }

  LinearConstraint constraint_ = LinearConstraint::None;
  bool has_scalar_step_;
  std::function<Vector(const Vector&, const Vector&)> prox_;
  std::function<Face(const Vector&)> face_;
  std::function<double(const Vector&, const Vector&)> gap_;
  std::optional<ElasticNet> elastic_net_;
  std::optional<std::pair<Vector, Vector>> box_;
  PenaltyWeights<Real> weights_;
  Vector user_scale_;
  Vector step_scale_;
};

}  // namespace sketchls::detail
