#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/product.hpp>

namespace sketchls::detail {

/// C = QᴴX. Unlike a matrix product, it has no setup cost, which suits few columns.
template <FloatingScalar T>
void compute_dot_products(ConstView<T> Q, ConstView<T> X, View<T> C) {
  for (Index k = 0; k < Q.cols; ++k) {
    for (Index c = 0; c < X.cols; ++c) C(k, c) = dot(Q.col(k), X.col(c));
  }
}

/// X += alpha·QC, likewise for few columns.
template <FloatingScalar T>
void add_column_combinations(RealOf<T> alpha, ConstView<T> Q, ConstView<T> C, View<T> X) {
  for (Index k = 0; k < Q.cols; ++k) {
    for (Index c = 0; c < X.cols; ++c) axpy(alpha * C(k, c), Q.col(k), X.col(c));
  }
}

/// X ← X − Q·QᴴX, `pass_count` times, for a Q whose columns are orthonormal or zero. Adds the projection coefficients
/// QᴴX to C, unless C is empty. Takes one column of Q at a time, as in modified Gram–Schmidt, unless both Q and X are
/// wide enough for matrix products.
template <FloatingScalar T>
void project_out_span(ConstView<T> Q, View<T> X, int pass_count = 1, View<T> C = {}) {
  for (int pass = 0; pass < pass_count; ++pass) {
    if (Q.cols >= 4 && X.cols >= 4) {
      const MatrixX<T> coefficients = compute_adjoint_product<T>(Q, X);
      add_product<T>(Q, view(coefficients), -1, X);
      if (!C.empty()) axpy(1, coefficients, C);
      continue;
    }
    for (Index k = 0; k < Q.cols; ++k) {
      for (Index c = 0; c < X.cols; ++c) {
        const T coefficient = dot(Q.col(k), X.col(c));
        axpy(-coefficient, Q.col(k), X.col(c));
        if (!C.empty()) C(k, c) += coefficient;
      }
    }
  }
}

/// Overwrites X with the Q of X = QR, by recursive block Gram–Schmidt with `pass_count` passes of each projection.
/// R must be zero on entry, or empty if it is not needed. A column whose norm after projection is at most
/// `drop_tolerance` is zeroed, and gets a diagonal entry of 1. Returns the smallest diagonal entry.
template <FloatingScalar T>
double run_gram_schmidt(View<T> X, double drop_tolerance, int pass_count = 1, View<T> R = {}) {
  constexpr Index max_unblocked_cols = 8;
  const auto get_r_block = [&](Index i, Index j, Index rows, Index cols) {
    return R.empty() ? R : R.block(i, j, rows, cols);
  };
  if (X.cols <= 1) {
    const RealOf<T> norm = std::sqrt(squared_norm(X));
    const bool is_independent = norm > drop_tolerance;
    multiply_entries(X, is_independent ? 1 / norm : 0);
    if (!R.empty()) R(0, 0) = is_independent ? norm : 1;
    return is_independent ? norm : 1;
  }
  const Index k = X.cols <= max_unblocked_cols ? X.cols - 1 : X.cols / 2;
  const View<T> left = X.middle_cols(0, k);
  const View<T> right = X.middle_cols(k, X.cols - k);
  const double min_norm = run_gram_schmidt(left, drop_tolerance, pass_count, get_r_block(0, 0, k, k));
  project_out_span<T>(left, right, pass_count, get_r_block(0, k, k, right.cols));
  return std::min(min_norm,
                  run_gram_schmidt(right, drop_tolerance, pass_count, get_r_block(k, k, right.cols, right.cols)));
}

/// Scales the nonzero columns of X to unit norm, without overflow.
template <FloatingScalar T>
void normalise_columns(View<T> X) {
  for (Index c = 0; c < X.cols; ++c) {
    const double max_abs = find_max_abs_part(X.col(c));
    if (max_abs == 0) continue;
    if (max_abs < 1e-100 || max_abs > 1e100) divide_entries(X.col(c), max_abs);
    multiply_entries(X.col(c), 1 / std::sqrt(squared_norm(X.col(c))));
  }
}

/// Columns that retain more than this fraction of their norm in Gram–Schmidt stay accurate and become orthogonal.
inline constexpr double cancellation_threshold = 1.0 / 16;

/// Makes the columns of X orthonormal, repeating Gram–Schmidt until a pass has no cancellation. Before each pass,
/// `project` removes any other subspace that they must be orthogonal to. Returns a lower bound on the fraction of its
/// norm that a column retained.
template <FloatingScalar T>
double orthonormalise_columns(View<T> X, double drop_tolerance = 0, FunctionRef<void()> project = [] {}) {
  constexpr int max_passes = 6;
  normalise_columns(X);
  double norm_fraction = 1;
  for (int pass = 0; pass < max_passes; ++pass) {
    project();
    const double min_norm = run_gram_schmidt(X, drop_tolerance);
    norm_fraction *= min_norm;
    if (min_norm > cancellation_threshold) break;
  }
  return norm_fraction;
}

/// Appends `count` zero columns to X, and returns them.
template <FloatingScalar T>
View<T> append_zero_columns(MatrixX<T>& X, Index count) {
  X.conservativeResize(Eigen::NoChange, X.cols() + count);
  const View<T> added = view(X).middle_cols(X.cols() - count, count);
  set_zero(added);
  return added;
}

/// X without its zero columns.
template <FloatingScalar T>
MatrixX<T> remove_zero_columns(MatrixX<T> X) {
  Index retained_count = 0;
  for (Index c = 0; c < X.cols(); ++c) {
    if (find_max_abs_part(view(X).col(c)) == 0) continue;
    if (retained_count++ < c) copy_block<T>(view(X).col(c), view(X).col(retained_count - 1));
  }
  X.conservativeResize(Eigen::NoChange, retained_count);
  return X;
}

}  // namespace sketchls::detail
