#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <memory>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/sparse/graph.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/sparse_rows.hpp>

namespace sketchls::detail {

/// The input of a sparse factorisation: a matrix A = S − uvᵀ with a sparse S.
template <FloatingScalar T>
struct SparseSystem {
  SparseRows<T> rows;                 ///< The rows of S, or of [S u] in an augmented system.
  Index unknown_count = 0;            ///< The number of columns of A.
  Array<double> inverse_error_scale;  ///< For each column, 1/(the scale of its rounding errors), or 0.
  Array<double> column_scale;         ///< The unscaled x is column_scale∘x.
  double cutoff = 0;                  ///< With scaled columns, a unit x with ‖Ax‖ at most this is a null vector.
  std::vector<T> u, v;                ///< Empty if A = S. A short u is implicitly padded with zeros.
  SparseScratch<T> storage;
  std::shared_ptr<const void> owner;  ///< Keeps `rows` alive if `storage` does not own them.

  [[nodiscard]] Index cols() const { return std::ssize(inverse_error_scale); }
  [[nodiscard]] View<const T> view_u() const { return {u.data(), std::ssize(u), 1}; }
  [[nodiscard]] SparsityPattern pattern() const { return {rows.rows, cols(), rows.start, rows.column}; }

  [[nodiscard]] VectorX<double> copy_column_scale() const {
    return copy_to_vector(column_scale.data(), std::ssize(column_scale));
  }

  /// The norm, in the unscaled variables, of a unit coefficient of each scaled column in `order`.
  [[nodiscard]] Array<double> compute_unscaled_norms(const Array<int>& order) const {
    Array<double> norms(order.size());
    double min_norm = 1e300;
    for (Index k = 0; k < std::ssize(order); ++k) {
      const int j = order[k];
      if (j < unknown_count && inverse_error_scale[j] > 0)
        min_norm = std::min(min_norm, norms[k] = (column_scale.empty() ? 1 : column_scale[j]) * inverse_error_scale[j]);
    }
    // The unknown of a rank-one term is not part of x, so its weight in a norm must be negligible.
    std::ranges::replace(norms, 0.0, 0x1p-48 * min_norm);
    return norms;
  }

  /// Replaces the rank-one term by an unknown t, with the column u/‖u‖ and a last row for the equation t = −‖u‖·vᵀx.
  /// The minimum residual over t is then between ‖Ax‖/√2 and ‖Ax‖. If A is S centred, it is ‖Ax‖ without that row.
  [[nodiscard]] SparseSystem make_augmented() const {
    const double u_norm = std::sqrt(squared_norm(view_u()));
    const bool is_constrained = !is_centred();
    SparseSystem augmented{{}, unknown_count, inverse_error_scale, column_scale, cutoff, {}, {}, SparseScratch<T>{},
                           {}};
    const Index capacity = rows.nonzeros() + std::ssize(u) + unknown_count + 1;
    Index* const start = augmented.storage.start.reserve(rows.rows + 2);
    int* const column = augmented.storage.column.reserve(capacity);
    T* const value = augmented.storage.value.reserve(capacity);
    Index size = start[0] = 0;
    const auto append_entry = [&](Index j, T entry) {
      column[size] = static_cast<int>(j);
      value[size++] = entry;
    };
    for (Index i = 0; i < rows.rows; start[++i] = size) {
      for (Index p = rows.start[i]; p < rows.start[i + 1]; ++p) append_entry(rows.column[p], rows.value[p]);
      if (i < std::ssize(u)) append_entry(unknown_count, u[i] / u_norm);
    }
    for (Index j = 0; j <= unknown_count && is_constrained; ++j)
      append_entry(j, j < unknown_count ? u_norm * v[j] : 1.0);
    start[rows.rows + 1] = size;
    augmented.rows = {rows.rows + (is_constrained ? 1 : 0), start, column, value};
    augmented.inverse_error_scale.push_back(1);
    return augmented;
  }

  /// Whether uᴴA = 0, up to the rounding error of v.
  [[nodiscard]] bool is_centred() const {
    const double u_squared = squared_norm(view_u());
    std::vector<T> product(unknown_count);
    add_sparse_adjoint_product(rows.middle_rows(0, std::ssize(u)), u.data(), product.data());
    const double tolerance = std::max(1e-9, 8 * cutoff);
    for (Index j = 0; j < unknown_count; ++j) {
      if (std::abs(product[j] - u_squared * conjugate(v[j])) * inverse_error_scale[j] >
          tolerance * std::sqrt(u_squared))
        return false;
    }
    return true;
  }
};

}  // namespace sketchls::detail
