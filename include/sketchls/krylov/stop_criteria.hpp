#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/krylov/conjugate_gradient.hpp>

// The general stopping criteria. A criterion that belongs to one algorithm is defined with that algorithm.
namespace sketchls::detail {

struct StepLimit {
  int max_steps;

  template <FloatingScalar T>
  [[nodiscard]] bool should_stop(const ConjugateGradient<T>& cg) const {
    return cg.step_count() >= max_steps;
  }
};

struct Cancellation {
  Poll poll;

  template <FloatingScalar T>
  [[nodiscard]] bool should_stop(const ConjugateGradient<T>& /*cg*/) const {
    return poll();
  }
};

/// Stops each column once ‖Mᴴg‖ is at most `tolerance` times its initial value.
struct ResidualReduction {
  double tolerance;
  /// Whether to divide the tolerance by the observed distortion of M, so that it bounds the relative error of Ad.
  bool includes_distortion = false;

  template <FloatingScalar T>
  bool should_stop(ConjugateGradient<T>& cg) const {
    const double distortion = includes_distortion ? std::sqrt(std::max(cg.inverse_eigenvalue_bound(), 1.0)) : 1;
    for (Index c = 0; c < cg.cols(); ++c) {
      if (cg.reduction(c) * distortion <= tolerance) cg.stop_column(c);
    }
    return false;
  }
};

}  // namespace sketchls::detail
