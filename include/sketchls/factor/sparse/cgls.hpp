#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/krylov/stop_criteria.hpp>
#include <sketchls/operators/matrix_free.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
using LinearMap = FunctionRef<MatrixX<T>(MatrixX<T>)>;

/// Applies `test(‖r‖, ‖Bᴴr‖)` to the residual r and the gradient of the recurrence.
template <FloatingScalar T>
struct ResidualCriterion {
  const MatrixX<T>& r;
  FunctionRef<bool(double, double)> test;

  [[nodiscard]] bool should_stop(const ConjugateGradient<T>& cg) const {
    return test(compute_norm(r), compute_norm(cg.residual()));
  }
};

/// Conjugate gradients on min ‖r − Bc‖, overwriting r with the residual. Restarts until `should_stop(‖r‖, ‖Bᴴr‖)` holds
/// for a recomputed gradient, for at most `max_steps` in total. Returns whether it converged.
template <FloatingScalar T>
bool run_cgls(MatrixX<T>& r, LinearMap<T> B, LinearMap<T> B_adjoint, int max_steps,
              FunctionRef<bool(double, double)> should_stop) {
  for (;;) {
    MatrixX<T> g = B_adjoint(r);
    const double gradient_norm = compute_norm(g);
    if (gradient_norm == 0 || should_stop(compute_norm(r), gradient_norm)) return true;
    if (max_steps <= 0 || !is_finite(gradient_norm)) return false;
    const MatrixFree<T> map({r.rows(), g.rows()}, B, B_adjoint);
    const Preconditioner<T> identity(make_constant_vector<RealOf<T>>(g.rows(), 1));
    multiply_entries(g, -1);
    ConjugateGradient<T> cg(map, identity, std::move(g), {.product = &r});
    cg.run(ResidualCriterion<T>{r, should_stop}, StepLimit{max_steps});
    max_steps -= std::max(cg.step_count(), 1);
  }
}

}  // namespace sketchls::detail
