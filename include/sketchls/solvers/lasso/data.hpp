#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/proximal_gradient.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/operators/submatrix.hpp>
#include <sketchls/operators/submatrix_cost.hpp>
#include <sketchls/regularizers/duality_gap.hpp>

namespace sketchls::detail {

/// The least-squares term of a LASSO problem, in working units, given by its operator, its Gram matrix, or both.
/// Whatever T is, everything of size n is held in `double`, and is the same on each process of a team.
template <RealScalar T>
struct LassoData {
  using Vector = VectorX<double>;
  using Point = Iterate<DoubleFor<T>>;

  OperatorPtr<T> A;
  View<const T> b;
  SubmatrixCost<T> cost;
  MatrixX<double> gram;  ///< Of [A b], in full precision; or empty.
  Vector norms;          ///< Of the columns. Zero for a column that is only rounding error.
  Vector error_scale;    ///< The magnitude that each column's rounding errors are relative to.
  double squared_b = 0;
  double total_weight = 0;
  double null_cutoff = 0;  ///< That of `WorkingMatrix`.

  /// The global row count, over all processes.
  [[nodiscard]] Index rows() const { return cost.global_shape().rows; }
  [[nodiscard]] Index cols() const { return norms.size(); }
  /// Whether the columns may outnumber the rows, or the training rows of a fold.
  [[nodiscard]] bool is_wide() const { return rows() < 2 * cols(); }
  [[nodiscard]] bool has_gram() const { return gram.size() > 0; }

  /// The magnitude of the terms that cancel in b − Ax.
  [[nodiscard]] double compute_term_magnitude(const Vector& x) const {
    return std::sqrt(squared_b) + x.cwiseProduct(error_scale).norm();
  }

  /// The typical rounding error in the gradient at x, for a unit column.
  [[nodiscard]] double estimate_gradient_error(const Vector& x) const {
    return 0.5 * epsilon<T> * compute_term_magnitude(x);
  }

  /// The iterate at x rounded to T. It comes from the Gram matrix if the rounding errors of that are far below
  /// `tolerance`·‖b‖² and ‖r‖², and otherwise from a pass.
  [[nodiscard]] Point evaluate_at(Vector x, double tolerance) const {
    constexpr double gap_fraction = 0.01;
    constexpr double residual_fraction = 1e-7;
    VectorX<T> rounded(cols());
    for (Index j = 0; j < cols(); ++j) x[j] = rounded[j] = norms[j] > 0 ? static_cast<T>(x[j]) : 0;
    const bool is_zero = x.isZero(0);
    if (has_gram()) {
      Vector g = gram.col(cols());
      add_combination(-1, view(gram), x, g);
      const double squares = g[cols()] - x.dot(g.head(cols()));
      const double error = epsilon<double> * std::pow(compute_term_magnitude(x), 2);
      if (!A || is_zero || error < std::min(gap_fraction * tolerance * squared_b, residual_fraction * squares)) {
        return {std::move(x), g.head(cols()), std::max(squares, 0.0)};
      }
    }
    if (is_zero) return {std::move(x), multiply_adjoint<T>(*A, b).col(0).template cast<double>(), squared_b};
    const Fused<T> fused = gradient<T>(*A, view(rounded), b);
    return {std::move(x), fused.G.col(0).template cast<double>(), fused.squared_norms[0]};
  }

  /// `indices` is in ascending order.
  [[nodiscard]] Submatrix<T> select_columns(const std::vector<Index>& indices) const {
    return {*A, Selection::all(A->rows()), Selection::from_list(indices)};
  }

  /// Whether `norm`² neither overflows nor underflows in `float`.
  static bool is_safe_in_float(double norm) { return norm == 0 || (norm > 0x1p-36 && norm < 0x1p48); }
  [[nodiscard]] bool are_columns_safe_in_float() const {
    return std::all_of(norms.begin(), norms.end(), is_safe_in_float);
  }
};

}  // namespace sketchls::detail
