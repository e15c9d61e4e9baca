#pragma once

#include <complex>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

/// A direction p, with the results of one fused product, which determine ‖Ax − b‖² along p.
template <FloatingScalar T>
struct SearchDirection {
  MatrixX<T> p;
  MatrixX<T> normal_product;  ///< AᴴAp
  double curvature = 0;       ///< ‖Ap‖²

  /// The β for which p + β·previous.p is conjugate to previous.p.
  [[nodiscard]] T compute_conjugate_beta(const SearchDirection& previous) const {
    return -dot(previous.p, normal_product) / static_cast<RealOf<T>>(previous.curvature);
  }

  /// p += β·previous.p, without a product with A. Skipped if the curvature would suffer cancellation.
  void add_momentum(T beta, const SearchDirection& previous) {
    constexpr double max_cancellation = 1024;
    const double new_curvature = curvature + 2 * std::real(conjugate(beta) * dot(previous.p, normal_product)) +
                                 std::norm(beta) * previous.curvature;
    if (!(new_curvature > curvature / max_cancellation)) return;
    p += beta * previous.p;
    normal_product += beta * previous.normal_product;
    curvature = new_curvature;
  }
};

/// An iterate of min ‖Ax − b‖ with its gradient. The objective is quadratic, so the product AᴴAp gives its value at
/// every step length along p, and the next gradient. `recompute_gradient` removes that recurrence's rounding errors.
template <FloatingScalar T>
struct DescentState {
  const Operator<T>* A = nullptr;
  View<const T> b;
  MatrixX<T> x{};
  MatrixX<T> g{};  ///< Aᴴ(b − Ax)
  double squared_residual = 0;
  bool is_recomputed = false;  ///< Whether g and the residual were computed from x, not by recurrence.

  /// One pass. Writes b − Ax to `residual` unless that is empty.
  void recompute_gradient(View<T> residual = {}) {
    Fused<T> fused = gradient<T>(*A, view(x), b, residual);
    g = std::move(fused.G);
    squared_residual = fused.squared_norms[0];
    is_recomputed = true;
  }

  /// One pass.
  [[nodiscard]] SearchDirection<T> make_direction(MatrixX<T> p) const {
    Fused<T> product = normal_product<T>(*A, view(p));
    return {std::move(p), std::move(product.G), product.squared_norms[0]};
  }

  [[nodiscard]] double compute_optimal_step(const SearchDirection<T>& direction) const {
    return std::real(dot(direction.p, g)) / direction.curvature;
  }

  /// The decrease in ‖Ax − b‖² for a step of length `step`.
  [[nodiscard]] double compute_objective_decrease(const SearchDirection<T>& direction, double step) const {
    return step * (2 * std::real(dot(direction.p, g)) - step * direction.curvature);
  }

  void take_step(const SearchDirection<T>& direction, double step) {
    squared_residual -= compute_objective_decrease(direction, step);
    x += static_cast<RealOf<T>>(step) * direction.p;
    g -= static_cast<RealOf<T>>(step) * direction.normal_product;
    is_recomputed = false;
  }
};

}  // namespace sketchls::detail
