#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/probed_iteration.hpp>

namespace sketchls::detail {

/// A multiple of the identity for the unscaled A. From x = 0, conjugate gradients then stay in the range of Aᴴ and
/// converge to the minimum-norm solution.
template <FloatingScalar T>
class IdentityPreconditioner final : public Preconditioner<T> {
 public:
  IdentityPreconditioner(VectorX<RealOf<T>> norms, const VectorX<RealOf<T>>& column_scale)
      : Preconditioner<T>(std::move(norms)), scale_(compute_reciprocals(column_scale)) {
    if (column_scale.size() == 0) scale_ = make_constant_vector<RealOf<T>>(this->cols(), 1);
    const RealOf<T> max_norm = compute_max_product(scale_, this->column_norms());
    if (max_norm > 0) divide_entries(scale_, max_norm);
  }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    scale_rows(view(Y), scale_.data(), {});
    return Y;
  }
  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override { return solve(std::move(G)); }

 private:
  VectorX<RealOf<T>> scale_;
};

/// Diagonal preconditioning by the column norms, for an A that is too large to factor.
template <FloatingScalar T>
struct ColumnScalingFactory {
  bool is_scaled = true;

  [[nodiscard]] Method method() const { return Method::ColumnScaling; }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const WorkingMatrix<T>& A = request.A;
    const bool use_estimate = !A->shape().has_rows() && A->cols() > dense_factor_limit;
    const VectorX<RealOf<T>> norms = use_estimate ? estimate_column_norms(*A) : compute_operator_column_norms(*A);
    if (auto column_scale = use_estimate ? std::nullopt : A.compute_equilibration(norms))
      return RescaleRequest<T>{std::move(*column_scale)};
    require_finite(all_finite(norms), "A");
    if (!is_scaled)
      return Factor<T>{std::make_shared<IdentityPreconditioner<T>>(norms, A.column_scale()), {}, -1, method()};
    return solve_iteratively(request, std::make_shared<Preconditioner<T>>(norms));
  }

 private:
  /// Uses about half of the remaining iterations at most, leaving the others to later factories.
  [[nodiscard]] FactorizationResult<T> solve_iteratively(const FactorizationRequest<T>& request,
                                                         const PreconditionerPtr<T>& M) const {
    constexpr Index max_nullity = 63;
    constexpr Index min_step_limit = 300;
    const Index max_steps =
        std::max(min_step_limit, std::min<Index>(request.count_remaining_iterations() / 2, 10 * M->cols()));
    ProbedIteration<T> iteration(request, request.B, M->column_norms());
    KnownNullSpace<T> null_space{M};
    iteration.start(M, max_nullity);
    const auto outcome = iteration.resume(&null_space, [&](double) { return iteration.step_count() >= max_steps; });
    if (outcome == ProbedIteration<T>::Outcome::Done)
      return iteration.make_factor(null_space.M, null_space.rank(), method());
    if (iteration.is_interrupted()) return iteration.make_provisional_factor(M, method());
    return Rejected{"The iteration converges too slowly, or the nullity is too large.", {}, iteration.finish()};
  }
};

}  // namespace sketchls::detail
