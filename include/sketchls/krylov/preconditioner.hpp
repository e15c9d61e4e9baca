#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/level1.hpp>

namespace sketchls::detail {

/// Entries uniform on [−1, 1), for probing an operator.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> make_random_matrix(Index rows, Index cols, Seed seed = default_seed) {
  RandomStream random(seed, ~Seed{0});
  MatrixX<T> X(rows, cols);
  for (Index i = 0; i < X.size(); ++i) X.data()[i] = static_cast<RealOf<T>>(2 * random.uniform() - 1);
  return X;
}

/// Entries of ±1.
template <FloatingScalar T>
MatrixX<T> make_random_signs(Index rows, Index cols) {
  MatrixX<T> X = make_random_matrix<T>(rows, cols);
  for (Index i = 0; i < X.size(); ++i) X.data()[i] = std::real(X.data()[i]) > 0 ? 1 : -1;
  return X;
}

/// 1/x, or 0 for 0.
template <RealScalar Real>
SKETCHLS_NOINLINE VectorX<Real> compute_reciprocals(const VectorX<Real>& x) {
  VectorX<Real> inverse(x.size());
  for (Index i = 0; i < x.size(); ++i) inverse[i] = x[i] > 0 ? 1 / x[i] : 0;
  return inverse;
}

/// The largest xᵢ·scaleᵢ, or 0 if none is positive. x may have more entries than `scale`.
template <RealScalar Real>
Real compute_max_product(const VectorX<Real>& x, const VectorX<Real>& scale) {
  Real maximum = 0;
  for (Index i = 0; i < scale.size(); ++i) maximum = std::max(maximum, x[i] * scale[i]);
  return maximum;
}

/// The number of entries above zero.
template <RealScalar Real>
Index count_positive(const VectorX<Real>& x) {
  return std::count_if(x.data(), x.data() + x.size(), [](Real entry) { return entry > 0; });
}

/// An n×r matrix M such that AM is well conditioned and has the range of A. The base class is column scaling.
template <FloatingScalar T>
class Preconditioner {
 public:
  using Real = RealOf<T>;

  explicit Preconditioner(VectorX<Real> column_norms)
      : norms_(std::move(column_norms)), inverse_norms_(compute_reciprocals(norms_)) {}
  Preconditioner(const Preconditioner&) = default;
  Preconditioner(Preconditioner&&) noexcept = default;
  Preconditioner& operator=(const Preconditioner&) = default;
  Preconditioner& operator=(Preconditioner&&) noexcept = default;
  virtual ~Preconditioner() = default;

  [[nodiscard]] Index cols() const { return norms_.size(); }

  /// The norms of A's columns, exact or estimated, and their reciprocals (0 for a zero column).
  [[nodiscard]] const VectorX<Real>& column_norms() const { return norms_; }
  [[nodiscard]] const VectorX<Real>& inverse_norms() const { return inverse_norms_; }

  /// M·Y, like R⁻¹Y.
  [[nodiscard]] virtual MatrixX<T> solve(MatrixX<T> Y) const {
    scale_rows(view(Y), inverse_norms_.data(), {});
    return Y;
  }

  /// Mᴴ·G, like R⁻ᴴG.
  [[nodiscard]] virtual MatrixX<T> solve_adjoint(MatrixX<T> G) const { return Preconditioner::solve(std::move(G)); }

  /// Zeroes the rows of X that belong to zero columns of A.
  SKETCHLS_NOINLINE void clear_zero_columns(MatrixX<T>& X) const {
    for (Index j = 0; j < cols(); ++j) {
      if (norms_[j] == 0) set_zero(view(X).middle_rows(j, 1));
    }
  }

  /// Projects the known null space of A out of each column of X.
  virtual void project_out_null_space(MatrixX<T>& X) const { clear_zero_columns(X); }

  /// Like `project_out_null_space`, for vectors such as AᴴY, which scale inversely to x.
  virtual void project_gradient_onto_row_space(MatrixX<T>& G) const { clear_zero_columns(G); }

  /// Whether ‖MᴴAᴴr‖ is within a small factor of the norm of r's projection on the range of A.
  [[nodiscard]] virtual bool is_spectral() const { return false; }

  /// An estimate of ‖(AᴴA + diag(damping)²)^(−1/2)·g‖, or infinity if there is none.
  /// A cheaper upper bound is returned instead if it is at most `tolerance`.
  [[nodiscard]] virtual double estimate_damped_norm(const VectorX<T>& /*g*/, const VectorX<Real>& /*damping*/,
                                                    double /*tolerance*/) const {
    return std::numeric_limits<double>::infinity();
  }

  /// Inverse iteration for the x with ‖scale∘x‖ = 1 that minimises ‖Ax‖, with (MMᴴ)⁻¹ in place of AᴴA. Returns that
  /// norm and x. The norm overestimates the smallest singular value, usually by less than a factor of 2.
  [[nodiscard]] SKETCHLS_NOINLINE std::pair<double, MatrixX<T>> estimate_smallest_singular_pair(
      const VectorX<Real>& scale) const {
    constexpr int step_count = 2;
    MatrixX<T> x = make_random_matrix<T>(cols(), 1);
    double sigma = 0;
    for (int step = 0; step < step_count; ++step) {
      scale_rows(view(x), scale.data(), {});
      MatrixX<T> y = solve_adjoint(std::move(x));
      divide_entries(y, static_cast<Real>(compute_norm(y)));
      x = solve(std::move(y));
      sigma = 1 / compute_norm(x, scale.data());
      multiply_entries(x, static_cast<Real>(sigma));
      if (step + 1 < step_count) scale_rows(view(x), scale.data(), {});
    }
    return {is_finite(sigma) ? sigma : 0, std::move(x)};
  }

 private:
  VectorX<Real> norms_;
  VectorX<Real> inverse_norms_;
};

/// M·Y with the null space projected out, and with its rows multiplied by `column_scale` unless that is empty.
template <FloatingScalar T>
MatrixX<T> apply_unscaled(const Preconditioner<T>& M, const VectorX<RealOf<T>>& column_scale, MatrixX<T> Y) {
  MatrixX<T> X = M.solve(std::move(Y));
  M.project_out_null_space(X);
  if (column_scale.size() > 0) scale_rows(view(X), column_scale.data(), {});
  return X;
}

/// The adjoint of `apply_unscaled`.
template <FloatingScalar T>
MatrixX<T> apply_adjoint_unscaled(const Preconditioner<T>& M, const VectorX<RealOf<T>>& column_scale, MatrixX<T> G) {
  if (column_scale.size() > 0) scale_rows(view(G), column_scale.data(), {});
  M.project_gradient_onto_row_space(G);
  return M.solve_adjoint(std::move(G));
}

}  // namespace sketchls::detail
