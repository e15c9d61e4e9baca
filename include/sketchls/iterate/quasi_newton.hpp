#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>

namespace sketchls::detail {

/// The limited-memory BFGS correction of an approximate inverse Hessian (Nocedal, 1980).
template <RealScalar T>
class QuasiNewtonMemory {
 public:
  using Vector = VectorX<T>;

  void clear() { pairs_.clear(); }

  /// Records a step and the resulting increase of the gradient, unless rounding has hidden the curvature.
  void add_pair(Vector step, Vector gradient_change) {
    const T curvature = step.dot(gradient_change);
    if (!(curvature > 0 && is_finite(1 / curvature))) return;
    if (pairs_.size() == max_pair_count) pairs_.erase(pairs_.begin());
    pairs_.push_back(Pair{std::move(step), std::move(gradient_change), curvature});
  }

  /// The corrected inverse Hessian times g, by the two-loop recursion.
  [[nodiscard]] Vector apply_inverse(Vector g, FunctionRef<Vector(const Vector&)> apply_initial_inverse) const {
    std::vector<T> coefficients(pairs_.size());
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      coefficients[k] = pairs_[k].step.dot(g) / pairs_[k].curvature;
      g -= coefficients[k] * pairs_[k].gradient_change;
    }
    Vector direction = apply_initial_inverse(g);
    for (std::size_t k = 0; k < pairs_.size(); ++k) {
      const Pair& pair = pairs_[k];
      direction += (coefficients[k] - pair.gradient_change.dot(direction) / pair.curvature) * pair.step;
    }
    return direction;
  }

 private:
  static constexpr std::size_t max_pair_count = 16;

  struct Pair {
    Vector step;
    Vector gradient_change;
    T curvature;
  };

  std::vector<Pair> pairs_;
};

}  // namespace sketchls::detail
