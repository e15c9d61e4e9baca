#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/triangular_preconditioner.hpp>
#include <sketchls/iterate/active_set.hpp>
#include <sketchls/solvers/bounded/method.hpp>

namespace sketchls::detail {

/// Iterative refinement with bounds: the step s minimises ½sᵀHs − gᵀs over the box, where g is computed from the data
/// and H approximates AᵀA. The precision of H determines the convergence rate, not the final accuracy. The step also
/// certifies the point: it reveals the objective decrease from freeing a column even where that column's gradient entry
/// is below rounding level.
template <RealScalar Real>
class ModelStep final : public BoxMethod<Real> {
 public:
  /// `precision` is the ε of the data. `scales` must outlive this object.
  ModelStep(std::unique_ptr<QuadraticModel<Real>> model, const ColumnScales<Real>& scales, double precision)
      : scales_(scales), precision_(precision), solver_(std::move(model), scales.norms.size()) {}

  BoxStep step(Index /*column*/, BoxPoint<Real>& point, const BoxError& error, double tolerance,
               bool tighten_bound) override {
    const auto result = solver_.step(point, scales_, precision_ * error.r / 2);
    const double remaining_error = error.bound_from_gradient(result.gradient_norm);
    const double decrement = result.decrement / error.denominator;
    double bound = decrement + remaining_error;
    if (bound > tolerance && remaining_error <= std::max(tolerance, accepted_error_epsilons * precision_) &&
        error.g <= std::max(tolerance, small_gradient_epsilons * precision_) * error.denominator) {
      bound = std::min(
          bound, estimate_damped_error(error, tighten_bound ? tolerance : std::numeric_limits<double>::infinity()) +
                     remaining_error);
    }
    return {bound, decrement <= accepted_error_epsilons * precision_};
  }

 private:
  /// Karlson and Waldén's estimate on the columns that the step changed. An O(k²) upper bound is returned instead if it
  /// is at most `sufficient_bound`.
  double estimate_damped_error(const BoxError& error, double sufficient_bound) {
    const UpdatedFactor<Real>& factor = solver_.model().factor();
    VectorX<Real> remainder = solver_.last_step();
    for (const Index j : factor.active_indices()) remainder[j] = 0;
    std::vector<Index> moved_indices;
    for (Index j = 0; j < remainder.size(); ++j) {
      if (remainder[j] == 0) continue;
      moved_indices.push_back(j);
      remainder[j] = solver_.gradient()[j];
    }
    solver_.model().add_columns(moved_indices);
    const Index k = factor.size();
    VectorX<Real> g(k);
    for (Index p = 0; p < k; ++p) {
      g[p] = solver_.gradient()[factor.active_indices()[p]];
      remainder[factor.active_indices()[p]] = 0;
    }
    const TriangularPreconditioner<Real> M(copy_to_matrix<Real>(factor.triangle()), VectorX<Real>::Ones(k));
    const double norm = k > 0 ? M.estimate_damped_norm(g, VectorX<Real>::Constant(k, error.lambda),
                                                       sufficient_bound * error.denominator)
                              : 0;
    return norm / error.denominator + error.bound_from_gradient(remainder.norm());
  }

  const ColumnScales<Real>& scales_;
  double precision_;
  ActiveSet<Real> solver_;
};

}  // namespace sketchls::detail
