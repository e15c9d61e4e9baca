#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/function_ref.hpp>

namespace sketchls::detail {

/// A primal-dual path-following method for min ½‖b − Ax‖² with lower ≤ x ≤ upper, where A has unit columns (Wright,
/// 1997). With slacks p = x − lower and q = upper − x, their multipliers z and w, and a target τ for pz and qw:
///   (AᵀA + z/p + w/q)·s = Aᵀ(b − Ax) + τ/p − τ/q,   Δz = (τ − z(p + s))/p,   Δw = (τ − w(q − s))/q.
/// The number of steps hardly depends on the conditioning, or on how many bounds are wrong at the start.
template <RealScalar Real>
class InteriorPoint {
 public:
  using Array = Eigen::ArrayX<Real>;

  /// Returns the s that minimises ‖b − A(x + s)‖² + Σ dⱼ(sⱼ − cⱼ)². An infinite dⱼ holds xⱼ fixed.
  using Solve = FunctionRef<Array(const Array& x, const Array& d, const Array& c)>;

  /// Starts from a feasible x with negative gradient g, moved inside its bounds by `margin`.
  InteriorPoint(const Array& x, const Array& g, const Array& lower, const Array& upper, double margin)
      : fixed_(lower == upper), initial_complementarity_(margin * margin) {
    const Array inset = ((upper - lower) / 2).min(margin);
    x_ = x.max(lower + inset).min(upper - inset);
    bounds_[0] = BoundSet(1, (x_ - lower).max(inset), (x == lower).select(-g, 0), fixed_, margin);
    bounds_[1] = BoundSet(-1, (upper - x_).max(inset), (x == upper).select(g, 0), fixed_, margin);
  }

  [[nodiscard]] const Array& x() const { return x_; }

  /// The mean of pz and qw, over the square of the margin.
  [[nodiscard]] double compute_relative_complementarity() const {
    return ((bounds_[0].slack * bounds_[0].multiplier).sum() + (bounds_[1].slack * bounds_[1].multiplier).sum()) /
           std::max(bounds_[0].is_present.sum() + bounds_[1].is_present.sum(), Real{1}) / initial_complementarity_;
  }

  /// Whether xⱼ is converging to its lower (0) or upper (1) bound: its slack is below its multiplier.
  [[nodiscard]] bool is_bound_active(int bound_index, Index j) const {
    return bounds_[bound_index].slack[j] < bounds_[bound_index].multiplier[j];
  }

  /// Returns the step length, which is 1 for a full step.
  double step(Solve solve) {
    const double tau = centring_ * compute_relative_complementarity() * initial_complementarity_;
    Array d = Array::Constant(x_.size(),
                              std::max<double>(epsilon<Real>, proximal_weight * compute_relative_complementarity()));
    Array barrier_gradient = Array::Zero(x_.size());
    for (const BoundSet& bound : bounds_) {
      d += bound.multiplier / bound.slack;
      barrier_gradient += bound.sign * tau * bound.is_present / bound.slack;
    }
    const Array s = solve(x_, fixed_.select(std::numeric_limits<Real>::infinity(), d), barrier_gradient / d);

    Array multiplier_steps[2];
    double max_relative_decrease = boundary_fraction;  // of a slack or multiplier, in a full step
    for (int k = 0; k < 2; ++k) {
      const auto& [sign, is_present, slack, multiplier] = bounds_[k];
      multiplier_steps[k] = (tau * is_present - multiplier * (slack + sign * s)) / slack;
      max_relative_decrease = std::max({max_relative_decrease, (-sign * is_present * s / slack).maxCoeff(),
                                        (is_present > 0).select(-multiplier_steps[k] / multiplier, 0).maxCoeff()});
    }
    const double step_length = boundary_fraction / max_relative_decrease;
    if (!(step_length > 0 && all_finite(s))) return 0;
    x_ += step_length * s;
    for (int k = 0; k < 2; ++k) {
      bounds_[k].slack += step_length * bounds_[k].sign * bounds_[k].is_present * s;
      bounds_[k].multiplier += step_length * multiplier_steps[k];
    }
    centring_ = std::clamp(std::pow(1 - step_length, 2), min_centring, max_centring);
    return step_length;
  }

 private:
  static constexpr double boundary_fraction = 0.95;  // of the distance to the boundary that a step may cover
  static constexpr double min_centring = 0.05;       // τ/complementarity after a full step
  static constexpr double max_centring = 0.5;        // τ/complementarity after a short step

  // Weights a proximal term that decays with the complementarity, and keeps x from drifting along feasible null
  // vectors.
  static constexpr double proximal_weight = 0.01;

  /// The lower or the upper bounds. One that is infinite has a slack of 1 and no multiplier.
  struct BoundSet {
    Real sign = 0;
    Array is_present;
    Array slack;
    Array multiplier;

    BoundSet() = default;
    BoundSet(Real direction, const Array& distance, const Array& outward_gradient, const Eigen::ArrayX<bool>& fixed,
             double margin)
        : sign(direction),
          is_present((distance.abs() <= std::numeric_limits<Real>::max() && !fixed).template cast<Real>()),
          slack((is_present > 0).select(distance, 1)),
          multiplier(is_present * (margin * margin / slack + outward_gradient.max(0))) {}
  };

  Eigen::ArrayX<bool> fixed_;
  double initial_complementarity_;
  Array x_;
  BoundSet bounds_[2];
  double centring_ = 0.1;
};

}  // namespace sketchls::detail
