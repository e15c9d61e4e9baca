#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/support_factor.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/regularizers/duality_gap.hpp>

namespace sketchls::detail {

/// One cycle of coordinate descent on ½sᵀHs − gᵀs + penalty(x + s) (Friedman, Hastie and Tibshirani, 2010):
///   xⱼ ← soft(gⱼ + Hⱼⱼxⱼ, l1ⱼ)/(Hⱼⱼ + l2ⱼ),   g ← g − Δxⱼ·Hⱼ.
/// Skips a coordinate whose violation of optimality is within `threshold`·`norms[j]`. Returns the number updated.
template <RealScalar T>
Index run_coordinate_cycle(ConstView<T> H, const PenaltyWeights<T>& penalty, const VectorX<T>& norms, T threshold,
                           VectorX<T>& x, VectorX<T>& g) {
  Index updated_count = 0;
  for (Index j = 0; j < x.size(); ++j) {
    if (!(penalty.compute_violation(j, x[j], g[j]) > threshold * norms[j])) continue;
    const T next = penalty.minimise_coordinate(j, g[j] + H(j, j) * x[j], H(j, j));
    if (next == x[j]) continue;
    axpy(x[j] - next, H.col(j), g);
    x[j] = next;
    ++updated_count;
  }
  return updated_count;
}

/// Minimises ½sᵀHs − gᵀs + penalty(x + s) over the step s, for a positive semidefinite H.
///
/// Coordinate descent finds the signs. Once its cost reaches that of a factorisation, Newton steps on the support
/// follow, so the time hardly depends on the conditioning, and the solution is usually exact to rounding.
/// The factor is cached between calls: call `reset_factor` when entries of H change. H may gain rows and columns.
template <RealScalar T>
class CoordinateDescent {
 public:
  using Vector = VectorX<T>;

  void reset_factor() { factor_.truncate(0); }

  /// H holds both triangles, in contiguous columns. On return x has become x + s, with exact zeros, and g is g − Hs.
  /// It stops when no coordinate's violation of optimality exceeds `tolerance`·√(Hⱼⱼ + l2ⱼ) or rounding error.
  /// With H = AᵀA, the tolerance has the units of the residual.
  void minimise(ConstView<T> H, const PenaltyWeights<T>& penalty, Vector& x, Vector& g, double tolerance = 0) {
    constexpr int max_rounds = 200;
    constexpr int max_stalled_rounds = 8;  // that leave x unchanged, after which the gradient is rounding error
    constexpr Index cycle_overhead = 16;   // the tests of a cycle, in updates of g
    const Index n = x.size();
    norms_ = Vector(n);  // if resize or a copy assignment throws, Eigen frees the old storage twice
    for (Index j = 0; j < n; ++j) norms_[j] = std::sqrt(H(j, j) + penalty.l2[j]);
    if (factored_l2_.size() > n || factored_l2_ != penalty.l2.head(factored_l2_.size())) reset_factor();
    factored_l2_ = Vector(penalty.l2);

    const Vector start = x;
    const T gradient_norm = (norms_.array() > 0).select(g.array() / norms_.array(), 0).matrix().norm();
    double spent_flops = 0;
    for (int round = 0, stalled_rounds = 0; round < max_rounds && stalled_rounds < max_stalled_rounds;) {
      // The initial error of g, the errors of its updates, which grow with the step, and one ulp of x.
      const T rounding =
          2 * epsilon<T> * (gradient_norm + (x.cwiseAbs() + (x - start).cwiseAbs()).cwiseProduct(norms_).norm());
      const Index updated_count =
          run_coordinate_cycle(H, penalty, norms_, std::max(static_cast<T>(tolerance), rounding), x, g);
      if (updated_count == 0) return;
      spent_flops += static_cast<double>((updated_count + cycle_overhead) * n);
      if (spent_flops < factor_.estimate_update_cost(x)) continue;
      const Vector previous_x = x;
      while (take_newton_step(H, penalty, x, g, rounding)) {
      }
      stalled_rounds = x == previous_x ? stalled_rounds + 1 : 0;
      spent_flops = 0;
      ++round;
    }
  }

 private:
  /// Follows the Newton direction d for the current signs to the first minimum along it, fixing each coefficient that
  /// reaches zero. Returns whether any did.
  bool take_newton_step(View<const T> H, const PenaltyWeights<T>& penalty, Vector& x, Vector& g, T rounding) {
    factor_.update_support(H, penalty.l2, x);
    const std::vector<Index>& support = factor_.active_indices();
    const Index k = std::ssize(support);
    const auto compute_negative_gradient = [&](Index j) {
      return g[j] - penalty.l2[j] * x[j] - std::copysign(penalty.l1[j], x[j]);
    };
    Vector d(k);
    for (Index p = 0; p < k; ++p) d[p] = compute_negative_gradient(support[p]);
    factor_.solve(d.data());
    if (!all_finite(d)) return false;

    Vector Hd = Vector::Zero(x.size());
    std::vector<std::pair<T, Index>> crossings{{std::numeric_limits<T>::infinity(), -1}};
    T squared_step_norm = 0;
    for (Index p = 0; p < k; ++p) {
      const Index j = support[p];
      axpy(d[p], H.col(j), Hd);
      squared_step_norm += std::pow(d[p] * norms_[j], T{2});
      if (penalty.has_kink(j) && d[p] != 0 && (d[p] < 0) != (x[j] < 0)) crossings.emplace_back(-x[j] / d[p], p);
    }
    std::ranges::sort(crossings);

    // Updates of Hd cancel, so its error stays that of the whole direction.
    const T min_derivative = rounding * std::sqrt(squared_step_norm) / 2;
    const T min_curvature = 16 * epsilon<T> * squared_step_norm;
    T total_step = 0;
    bool dropped = false;
    for (const auto& [distance, leaving] : crossings) {
      T derivative = 0;
      T curvature = 0;
      for (Index p = 0; p < k; ++p) {
        derivative += d[p] * compute_negative_gradient(support[p]);
        curvature += d[p] * (Hd[support[p]] + penalty.l2[support[p]] * d[p]);
      }
      if (!(derivative > min_derivative && min_curvature > 0)) break;
      if (leaving < 0 && curvature < min_curvature) break;  // only rounding makes it unbounded
      const T optimal_step = derivative / std::max(curvature, min_curvature);
      const T step_length = std::min(optimal_step, distance - total_step);
      for (Index p = 0; p < k; ++p) x[support[p]] += step_length * d[p];
      if (penalty.positive) x = x.cwiseMax(0);  // rounding may carry a coefficient past a crossing that ties
      g -= step_length * Hd;
      if (optimal_step < distance - total_step || leaving < 0) break;
      total_step = distance;
      dropped = true;
      x[support[leaving]] = 0;
      axpy(-std::exchange(d[leaving], 0), H.col(support[leaving]), Hd);
    }
    return dropped;
  }

  SupportFactor<T> factor_;
  Vector factored_l2_;
  Vector norms_;  ///< √(Hⱼⱼ + l2ⱼ)
};

}  // namespace sketchls::detail
