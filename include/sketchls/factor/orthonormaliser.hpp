#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

/// The Cholesky factor of (AM)ᴴAM for an M of `rank` columns, or nullopt if it is not numerically positive definite. AM
/// is never stored. Takes 4·rank flops per entry of A.
template <FloatingScalar T>
std::optional<MatrixX<T>> compute_preconditioned_cholesky(const Operator<T>& A, const Preconditioner<T>& M,
                                                          Index rank) {
  const Index block_cols = A.shape().storage == Storage::MatrixFree || A.shape().has_sparse_rows() ? 16 : 256;
  MatrixX<T> G = MatrixX<T>::Identity(rank, rank);
  for (Index j = 0; j < rank; j += block_cols) {
    auto columns = G.middleCols(j, std::min(block_cols, rank - j));
    const MatrixX<T> Z = M.solve(columns);
    columns = M.solve_adjoint(normal_product<T>(A, view(Z)).G);
  }
  keep_upper_triangle(view(G));
  if (!factor_cholesky(view(G), 4 * epsilon<T>)) return std::nullopt;
  return G;
}

/// M·C⁻¹, with C from `compute_preconditioned_cholesky`. A·M·C⁻¹ has orthonormal columns.
template <FloatingScalar T>
class Orthonormaliser final : public Preconditioner<T> {
 public:
  Orthonormaliser(std::shared_ptr<const Preconditioner<T>> M, MatrixX<T> C)
      : Preconditioner<T>(M->column_norms()), M_(std::move(M)), C_(std::move(C)) {}

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    solve_triangular<T>(view(C_), view(Y));
    return M_->solve(std::move(Y));
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    MatrixX<T> Y = M_->solve_adjoint(std::move(G));
    solve_triangular<T>(view(C_), view(Y), true);
    return Y;
  }

  void project_out_null_space(MatrixX<T>& X) const override { M_->project_out_null_space(X); }
  void project_gradient_onto_row_space(MatrixX<T>& G) const override { M_->project_gradient_onto_row_space(G); }
  [[nodiscard]] bool is_spectral() const override { return true; }

  /// In the coordinates of M, the damped matrix is [C; diag(damping)·M].
  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<RealOf<T>>& damping,
                                            double /*tolerance*/) const override {
    MatrixX<T> damping_rows = M_->solve(MatrixX<T>::Identity(C_.rows(), C_.cols()));
    scale_rows(view(damping_rows), damping.data(), {});
    MatrixX<T> R = C_;
    const auto read = [&](Index i, Index j, View<T> out) { copy_block<T>(view(damping_rows), {i}, {j}, out); };
    QrUpdater<T>().add_rows(view(R), read, 0, damping_rows.rows());
    MatrixX<T> y = M_->solve_adjoint(g);
    solve_triangular<T>(view(R), view(y), true);
    return compute_norm(y) * std::sqrt(static_cast<double>(g.size()) / static_cast<double>(y.size()));
  }

 private:
  std::shared_ptr<const Preconditioner<T>> M_;
  MatrixX<T> C_;
};

/// A lower bound on the condition number of a nonsingular upper triangular C, by power iteration on CᴴC and (CᴴC)⁻¹.
template <FloatingScalar T>
double estimate_triangular_condition(const MatrixX<T>& C) {
  constexpr int step_count = 60;  // within a few percent, however the singular values cluster
  const auto run_power_iteration = [&](FunctionRef<void(MatrixX<T>&)> apply) {
    MatrixX<T> x = make_random_matrix<T>(C.cols(), 1);
    for (int step = 0; step < step_count; ++step) {
      divide_entries(x, static_cast<RealOf<T>>(compute_norm(x)));
      apply(x);
    }
    return std::sqrt(compute_norm(x));
  };
  const DenseOperator<T> C_operator(view(C));
  const double norm = run_power_iteration([&](MatrixX<T>& x) { x = normal_product<T>(C_operator, view(x)).G; });
  const double inverse_norm = run_power_iteration([&](MatrixX<T>& x) {
    for (const bool adjoint : {true, false}) solve_triangular<T>(view(C), view(x), adjoint);
  });
  return norm * inverse_norm;
}

}  // namespace sketchls::detail
