#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/support_factor.hpp>
#include <sketchls/iterate/coordinate_descent.hpp>
#include <sketchls/iterate/proximal_gradient.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/solvers/ihs/proximal_term.hpp>

namespace sketchls::detail {

/// Minimises ½zᵀHz − gᵀz + h(x + z) for a positive definite H: by coordinate descent for an l1 penalty, by projected
/// gradient and Newton steps for a polyhedron, and by an accelerated proximal gradient method for anything else.
template <RealScalar Real>
class Subproblem {
 public:
  using Vector = VectorX<Real>;

  explicit Subproblem(const ProximalTerm<Real>& h) : h_(h) {}

  /// Call when H has changed.
  void invalidate_cache() {
    descent_.reset_factor();
    factor_.truncate(0);
  }

  /// Returns x + z, once the norm of a proximal gradient step from there is about `tolerance`.
  Vector minimise(const MatrixX<Real>& H, Vector x, Vector g, double tolerance) {
    if (h_.weights() != nullptr) {
      descent_.minimise(view(H), *h_.weights(), x, g, tolerance / std::sqrt(static_cast<double>(x.size())));
      return x;
    }
    const bool is_polyhedral = h_.find_face(x).has_value();
    const int max_steps = is_polyhedral ? 200 : 2000;  // the next outer iteration continues from this point
    const Vector norms = H.diagonal().cwiseSqrt();
    const Vector metric = h_.compute_metric(H.diagonal());
    const auto prox = [&](const Vector& v, const Vector& t) { return h_.prox(v, t); };
    const auto evaluate = [&](const Vector& to, const Iterate<Real>& from) -> Iterate<Real> {
      return {to, from.g - combine_columns(H, to - from.x)};
    };
    ProximalGradient<Real> method(metric);
    Iterate<Real> point{std::move(x), std::move(g)};
    for (int step = 0; step < max_steps; ++step) {
      const double gradient_error = epsilon<Real> * point.g.cwiseQuotient(norms).norm();
      if (is_polyhedral) method.restart();
      if (!method.step(point, prox, evaluate, gradient_error)) continue;
      const double rounding_bound =
          epsilon<Real> * point.x.cwiseProduct(norms).norm() + gradient_error / method.lipschitz();
      while (is_polyhedral && take_newton_step(H, point.x, point.g)) {
      }
      const double length = method.last_step().cwiseProduct(metric).cwiseQuotient(norms).norm();
      if (!(length > std::max(tolerance / method.lipschitz(), rounding_bound))) break;
    }
    return point.x;
  }

 private:
  /// Moves towards the minimum on the face of x. Returns whether the step was truncated at the face's boundary.
  bool take_newton_step(const MatrixX<Real>& H, Vector& x, Vector& g) {
    const auto face = *h_.find_face(x);
    Vector free_mask(x.size());
    for (Index j = 0; j < x.size(); ++j) free_mask[j] = face.lower[j] < face.upper[j] ? 1 : 0;
    factor_.update_support(view(H), Vector::Zero(x.size()), free_mask);
    const auto solve = [&](const Vector& v) {
      const std::vector<Index>& active_indices = factor_.active_indices();
      Vector packed(std::ssize(active_indices));
      for (Index k = 0; k < packed.size(); ++k) packed[k] = v[active_indices[k]];
      factor_.solve(packed.data());
      Vector solution = Vector::Zero(v.size());
      for (Index k = 0; k < packed.size(); ++k) solution[active_indices[k]] = packed[k];
      return solution;
    };
    if (free_mask.sum() <= (face.lies_in_plane() ? 1 : 0)) return false;
    Vector reduced_gradient = g;
    Vector direction;
    if (face.lies_in_plane()) {  // subtract the multiplier term first: the remainder may be far smaller
      const Vector solved_normal = solve(face.normal);
      const double denominator = solved_normal.dot(face.normal);
      for (int pass = 0; pass < 2; ++pass)
        reduced_gradient -= face.normal * (solved_normal.dot(reduced_gradient) / denominator);
      direction = solve(reduced_gradient);
      for (int pass = 0; pass < 2; ++pass) direction -= solved_normal * (face.normal.dot(direction) / denominator);
    } else {
      direction = solve(reduced_gradient);
    }
    const Vector H_direction = combine_columns(H, direction);
    const double optimal_length = reduced_gradient.dot(direction) / H_direction.dot(direction);
    if (!(optimal_length > 0 && is_finite(optimal_length))) return false;
    const double length = face.advance(x, direction, optimal_length);
    g -= length * H_direction;
    return length < optimal_length && !h_.find_face(x)->same_as(face);
  }

  const ProximalTerm<Real>& h_;
  CoordinateDescent<Real> descent_;
  SupportFactor<Real> factor_;
};

}  // namespace sketchls::detail
