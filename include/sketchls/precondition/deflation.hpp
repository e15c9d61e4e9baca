#pragma once

#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/factor/null_space.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
using PreconditionerPtr = std::shared_ptr<const Preconditioner<T>>;

/// Wraps a preconditioner with what iteration has established: additional null vectors, or that it is spectral.
template <FloatingScalar T>
class DeflatedPreconditioner final : public Preconditioner<T> {
 public:
  /// The unscaled x is column_scale∘x. The columns of N and the null vectors of M must be linearly independent.
  static PreconditionerPtr<T> make(PreconditionerPtr<T> M, MatrixX<T> N, const VectorX<RealOf<T>>& column_scale) {
    if (N.cols() == 0) return M;
    M->project_out_null_space(N);
    return std::make_shared<DeflatedPreconditioner>(std::move(M), NullSpace<T>(std::move(N), column_scale));
  }

  DeflatedPreconditioner(PreconditionerPtr<T> M, NullSpace<T> null_space, bool is_spectral_model = false)
      : Preconditioner<T>(M->column_norms()),
        M_(std::move(M)),
        null_space_(std::move(null_space)),
        is_spectral_(is_spectral_model) {}

  [[nodiscard]] bool is_spectral() const override { return is_spectral_; }
  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<RealOf<T>>& damping,
                                            double target_norm) const override {
    return M_->estimate_damped_norm(g, damping, target_norm);
  }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override { return M_->solve(std::move(Y)); }
  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override { return M_->solve_adjoint(std::move(G)); }

  void project_out_null_space(MatrixX<T>& X) const override {
    M_->project_out_null_space(X);
    null_space_.project_out(X, false);
  }

  void project_gradient_onto_row_space(MatrixX<T>& G) const override {
    M_->project_gradient_onto_row_space(G);
    null_space_.project_out(G, true);
  }

 private:
  PreconditionerPtr<T> M_;
  NullSpace<T> null_space_;
  bool is_spectral_;
};

/// A preconditioner, and the dimension of the null space that it projects out.
template <FloatingScalar T>
struct KnownNullSpace {
  PreconditionerPtr<T> M;
  Index nullity = 0;         ///< Excludes zero columns.
  bool is_complete = false;  ///< M projects out the entire null space.

  [[nodiscard]] Index rank() const { return count_positive(M->column_norms()) - nullity; }

  void add_null_vectors(MatrixX<T> N, const VectorX<RealOf<T>>& column_scale) {
    nullity += N.cols();
    M = DeflatedPreconditioner<T>::make(std::move(M), std::move(N), column_scale);
  }
};

}  // namespace sketchls::detail
