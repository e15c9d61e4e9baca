#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/operator.hpp>

// The products that solvers need, each in one sweep. X must have contiguous columns.

namespace sketchls {

/// AᴴY and the squared column norms of Y, for a Y that is formed one panel at a time.
template <FloatingScalar T>
struct Fused {
  /// The product AᴴY.
  MatrixX<T> G;
  /// The squared norm of each column of Y.
  VectorX<RealOf<T>> squared_norms;
};

namespace detail {

template <FloatingScalar T>
bool has_only_zeros(View<const T> X) {
  for (Index c = 0; c < X.cols; ++c) {
    if (std::count(X.at(0, c), X.at(0, c) + X.rows, T{0}) < X.rows) return false;
  }
  return true;
}

/// Forms Y = B − AX, or AX if B is empty, and AᴴY if `adjoint`. Stores Y in `output` unless that is empty.
template <FloatingScalar T>
Fused<T> compute_fused_product(const Operator<T>& A, ConstView<T> X, ConstView<T> B, View<T> output, bool adjoint) {
  const auto visit = [&](Index first, View<T> Y, T* sums) {
    for (Index c = 0; c < Y.cols; ++c) {
      if (B.cols > 0 && B.row_stride == 1) {
        subtract_from(B.block(first, c, Y.rows, 1), Y.col(c));
        for (Index i = 0; i < Y.rows; i += 64 / sizeof(T))
          prefetch<true>(B.at(first, c), Y.rows + i);  // for the next panel
      } else if (B.cols > 0) {
        for (Index i = 0; i < Y.rows; ++i) Y(i, c) = B(first + i, c) - Y(i, c);
      }
      sums[c] += squared_norm(Y.col(c));
    }
    if (output.cols > 0) copy_block<T>(Y, output.middle_rows(first, Y.rows));
  };
  // Refinement often starts from X = 0, and for many columns that product would take half of the pass.
  if (B.cols > 4 && has_only_zeros<T>(X)) X.data = nullptr;
  SweepTotals<T> totals = A.sweep({X, adjoint, X.cols, visit});
  return {std::move(totals.G), totals.sums.real()};
}

}  // namespace detail

/// Aᴴ(B − AX) and ‖B − AX‖² in one pass over A. Stores the residual in `keep` unless that is empty.
template <FloatingScalar T>
Fused<T> gradient(const Operator<T>& A, ConstView<T> X, ConstView<T> B, View<T> keep = {}) {
  return detail::compute_fused_product<T>(A, X, B, keep, true);
}

/// Returns Aᴴ(b − Ax) and ‖b − Ax‖² for Eigen vectors or matrices, in one pass over A.
template <FloatingScalar T, StoredMatrix X, StoredMatrix B>
Fused<T> gradient(const Operator<T>& A, const X& x, const B& b) {
  return gradient<T>(A, view(x), view(b));
}

/// AᴴAZ and ‖AZ‖² in one pass over A. Stores AZ in `keep` unless that is empty.
template <FloatingScalar T>
Fused<T> normal_product(const Operator<T>& A, ConstView<T> Z, View<T> keep = {}) {
  return detail::compute_fused_product<T>(A, Z, {}, keep, true);
}

/// ‖B − AX‖ for each column, or ‖AX‖ if B is empty.
template <FloatingScalar T>
SKETCHLS_NOINLINE VectorX<RealOf<T>> residual_norms(const Operator<T>& A, ConstView<T> X, ConstView<T> B = {}) {
  return detail::compute_square_roots(detail::compute_fused_product<T>(A, X, B, {}, false).squared_norms);
}

/// The rows of AX that this process holds.
template <FloatingScalar T>
MatrixX<T> multiply(const Operator<T>& A, ConstView<T> X) {
  MatrixX<T> Y = detail::make_uninitialised_matrix<T>(A.rows(), X.cols);
  const auto store_panel = [&](Index first, View<T> panel, T*) {
    detail::copy_block<T>(panel, view(Y).middle_rows(first, panel.rows));
  };
  static_cast<void>(A.local_sweep({X, false, 0, store_panel}));
  return Y;
}

/// AᴴY.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> multiply_adjoint(const Operator<T>& A, ConstView<T> Y) {
  const auto load = [&](Index first, View<T> panel, T*) { detail::copy_block<T>(Y, {first}, {}, panel); };
  return A.sweep({{nullptr, A.cols(), Y.cols}, true, 0, load}).G;
}

/// The entries of a stored A, or of a view of one, as a matrix.
template <FloatingScalar T>
MatrixX<T> to_dense(const Operator<T>& A) {
  MatrixX<T> dense = detail::make_uninitialised_matrix<T>(A.rows(), A.cols());
  detail::parallel_ranges(A.rows(), detail::compute_grain_size(A.cols(), 64), [&](Index first, Index count) {
    A.read({first}, {}, view(dense).middle_rows(first, count));
  });
  return dense;
}

}  // namespace sketchls
