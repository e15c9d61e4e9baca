#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>

#include <sketchls/core/concepts.hpp>

namespace sketchls::detail {

/// The default tolerance for the duality gap, relative to ½‖b‖².
template <RealScalar T>
inline constexpr double default_gap_tolerance = std::same_as<T, float> ? 1e-5 : 1e-10;

/// The optimality certificate ignores an error in gⱼ = aⱼᵀr of up to this multiple of ε‖aⱼ‖‖r‖, which corresponds to a
/// rounding-level perturbation of A.
inline constexpr double gradient_error_epsilons = 16;

/// An l1 weight that is large enough to fix a coefficient at zero, and whose square is finite.
inline constexpr double infinite_penalty = 1e150;

/// The penalty Σ l1ⱼ|xⱼ| + ½ Σ l2ⱼxⱼ². Both vectors have one entry per unknown, none negative.
template <RealScalar T>
struct PenaltyWeights {
  VectorX<T> l1;
  VectorX<T> l2;
  bool positive = false;  ///< Whether it also requires x ≥ 0.

  /// penalty(to) − penalty(from), without cancellation.
  [[nodiscard]] double compute_change(const VectorX<T>& from, const VectorX<T>& to) const {
    return l1.dot(to.cwiseAbs() - from.cwiseAbs()) + l2.cwiseProduct(to - from).dot(to + from) / 2;
  }

  /// The component of g that can move a coefficient from zero: |g|, or max(g, 0) under the constraint x ≥ 0.
  [[nodiscard]] T get_feasible_magnitude(T g) const { return positive ? std::max<T>(g, 0) : std::abs(g); }
  [[nodiscard]] bool has_kink(Index j) const { return l1[j] > 0 || positive; }

  /// The xⱼ that minimises ½·curvature·xⱼ² − linear_term·xⱼ + penalty: soft thresholding.
  [[nodiscard]] T minimise_coordinate(Index j, T linear_term, T curvature) const {
    const T excess = get_feasible_magnitude(linear_term) - l1[j];
    return excess > 0 && curvature + l2[j] > 0 ? std::copysign(excess, linear_term) / (curvature + l2[j]) : 0;
  }

  /// The proximal operator, with one step for each coordinate.
  [[nodiscard]] VectorX<T> prox(VectorX<T> v, const VectorX<T>& t) const {
    for (Index j = 0; j < v.size(); ++j) v[j] = minimise_coordinate(j, v[j] / t[j], 1 / t[j]);
    return v;
  }

  /// The distance of g, the negative gradient of the smooth part, from the penalty's subdifferential at xⱼ.
  [[nodiscard]] T compute_violation(Index j, T x, T g) const {
    return x == 0 ? std::max<T>(get_feasible_magnitude(g) - l1[j], 0)
                  : std::abs(g - l2[j] * x - std::copysign(l1[j], x));
  }
};

/// A bound on how far ½‖b − Ax‖² + penalty(x) is above its minimum, from ‖r‖² and g = Aᵀr, where r = b − Ax.
///
/// The dual point is a multiple of r, and the gap is a sum of non-negative Fenchel–Young terms, so there is no
/// cancellation. An l2 term enters through its conjugate or as extra rows of A, whichever gives the smaller gap.
///
/// If an unpenalised gⱼ is nonzero, the only dual feasible multiple of r is zero, and a tiny l1ⱼ is nearly as
/// restrictive. So gⱼ may exceed l1ⱼ by `rounding_error[j]`, the caller's bound on its error; empty means zeros.
template <RealScalar T>
double compute_duality_gap(double squared_residual, const VectorX<T>& g, const VectorX<T>& x,
                           const PenaltyWeights<T>& penalty, const VectorX<T>& rounding_error = {}) {
  const auto compute_gap = [&](bool l2_as_rows) {
    const auto get_gradient = [&](Index j) {
      const double exact = g[j] - (l2_as_rows ? double{penalty.l2[j]} * x[j] : 0);
      const double magnitude = std::abs(exact);
      if (penalty.positive && exact < 0) return exact;
      const double reduced_magnitude = magnitude - (rounding_error.size() > 0 ? rounding_error[j] : 0);
      return std::copysign(std::max(reduced_magnitude, std::min<double>(magnitude, penalty.l1[j])), exact);
    };
    double scale = 1;
    double sum_of_squares = squared_residual;
    for (Index j = 0; j < x.size(); ++j) {
      if (l2_as_rows && x[j] != 0) sum_of_squares += double{penalty.l2[j]} * x[j] * x[j];
      const double magnitude = penalty.get_feasible_magnitude(get_gradient(j));
      if ((l2_as_rows || penalty.l2[j] == 0) && scale * magnitude > penalty.l1[j]) scale = penalty.l1[j] / magnitude;
    }
    double total = 0.5 * (1 - scale) * (1 - scale) * sum_of_squares;
    for (Index j = 0; j < x.size(); ++j) {
      const double v = scale * get_gradient(j);
      const double clamped = std::clamp<double>(v, penalty.positive ? -std::abs(v) : -penalty.l1[j], penalty.l1[j]);
      if (x[j] != 0) total += x[j] * (std::copysign(double{penalty.l1[j]}, double{x[j]}) - clamped);
      if (l2_as_rows || penalty.l2[j] == 0) continue;
      const double excess = v - clamped - (x[j] != 0 ? double{penalty.l2[j]} * x[j] : 0);
      total += 0.5 * excess * excess / penalty.l2[j];
    }
    return total;
  };
  return penalty.l2.isZero(0) ? compute_gap(false) : std::min(compute_gap(false), compute_gap(true));
}

}  // namespace sketchls::detail
