#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/augmented.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/solvers/stream/weight_summary.hpp>

namespace sketchls::detail {

/// Rows of [A b] with their weights. The constructor throws if an entry is not finite.
template <FloatingScalar T>
struct RowBlock {
  using Real = RealOf<T>;

  RowBlock(OperatorPtr<T> matrix, View<const T> rhs, SharedReals<T> root_weights)
      : A(std::move(matrix)),
        b(rhs),
        roots(std::move(root_weights)),
        weights(WeightSummary::from_roots(roots ? roots->data() : nullptr, A->rows())),
        magnitudes(A->cols() + 1) {
    magnitudes.head(A->cols()) = compute_checked_magnitudes(*apply_row_weights(A, roots));
    magnitudes.tail(1) =
        compute_checked_magnitudes(*apply_row_weights<T>(std::make_shared<DenseOperator<T>>(b), roots), "b");
  }

  /// The row of [0 A b] with the largest weight.
  [[nodiscard]] VectorX<T> read_max_weight_row() const {
    const Index n = A->cols();
    const Index index = roots ? std::max_element(roots->data(), roots->data() + roots->size()) - roots->data() : 0;
    VectorX<T> row = make_constant_vector<T>(n + 2, 0);
    A->read({index}, {}, view(row).middle_rows(1, n).transposed());
    row[n + 1] = b(index, 0);
    return row;
  }

  /// The weighted mean of the rows of [0 A b]. It is computed relative to one row, so that it is exact for a constant
  /// column.
  [[nodiscard]] VectorX<T> compute_mean() const {
    VectorX<T> mean = read_max_weight_row();
    if (weights.row_count == 1) return mean;
    VectorX<Real> unit_roots = copy_roots();
    divide_entries(unit_roots, static_cast<Real>(weights.root_norm));
    const VectorX<T>& y = unit_roots.template cast<T>();  // a copy only if T is complex
    const VectorX<Real> ones = make_constant_vector<Real>(mean.size(), 1);
    const MatrixX<T> correction =
        multiply_adjoint<T>(Augmented<T>(*A, b, unit_roots.data(), mean, ones, nullptr), view(y));
    for (Index j = 1; j < mean.size(); ++j) mean[j] += conjugate(correction(j, 0));
    return mean;
  }

  [[nodiscard]] VectorX<Real> copy_roots() const { return roots ? *roots : make_constant_vector<Real>(A->rows(), 1); }

  OperatorPtr<T> A;
  View<const T> b;
  SharedReals<T> roots;  ///< The square roots of the weights; null for ones.
  WeightSummary weights;
  VectorX<Real> magnitudes;  ///< Bounds on the entries in each column of the weighted [A b].
};

}  // namespace sketchls::detail
