#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/sparse.hpp>

// Row access for the methods that sample rows.

namespace sketchls::detail {

inline void require_rows(const Shape& shape, std::string_view method) {
  if (shape.storage == Storage::MatrixFree)
    reject(std::string("A is matrix-free, but ").append(method) + " needs its rows");
  if (shape.team != nullptr) reject(std::string("A is distributed, but ").append(method) + " needs all its rows");
}

/// ‖s − uv‖², where s is sparse row i and `v_squared` is ‖v‖². Costs O(nnz(s)).
template <FloatingScalar T>
double compute_centred_squared_norm(const SparseRows<T>& rows, Index i, T u, const T* v, double v_squared) {
  double stored_sum = 0;
  for (Index p = rows.start[i]; p < rows.start[i + 1]; ++p) {
    stored_sum += std::norm(rows.value[p] - multiply_scalars(u, v[rows.column[p]]));
    v_squared -= std::norm(v[rows.column[p]]);
  }
  return stored_sum + std::norm(u) * std::max(v_squared, 0.0);
}

template <FloatingScalar T>
Eigen::VectorXd compute_squared_row_norms(const Operator<T>& A) {
  const Index n = A.cols();
  Eigen::VectorXd norms(A.rows());
  const LessRankOne<T>* centred = as_centred_sparse(A);
  if (A.shape().storage == Storage::Sparse || centred != nullptr) {
    const double v_squared = centred != nullptr ? centred->v().cwiseAbs2().template cast<double>().sum() : 0;
    parallel_ranges(A.rows(), estimate_rows_for_entries(Index{1} << 16, A.rows(), A.shape().entries),
                    [&](Index first, Index count) {
                      SparseScratch<T> scratch;
                      const SparseRows<T> rows = A.read_sparse(first, count, scratch);
                      for (Index i = 0; i < count; ++i) {
                        norms[first + i] =
                            centred != nullptr
                                ? compute_centred_squared_norm(rows, i, centred->u()[first + i], centred->v().data(),
                                                               v_squared)
                                : squared_norm(rows.value + rows.start[i], rows.start[i + 1] - rows.start[i]);
                      }
                    });
    return norms;
  }
  const bool by_column = A.shape().storage == Storage::ColumnMajor;
  const Index width = std::min<Index>(n, by_column ? 8 : 4096);
  const Index height = 4096 / std::max<Index>(width, 8);
  parallel_ranges(A.rows(), compute_grain_size(n, height), [&](Index first, Index count) {
    const Buffer<T> tile(height * width);
    norms.segment(first, count).setZero();
    for (Index j = 0; j < n; j += width) {
      for (Index i = first; i < first + count; i += height) {
        const Index tile_rows = std::min(height, first + count - i);
        const View<T> rows{tile.data(), tile_rows, std::min(width, n - j), by_column ? 1 : width,
                           by_column ? height : 1};
        A.read({i}, {j}, rows);
        add_squared_row_norms<T>(rows, norms.data() + i);
      }
    }
  });
  return norms;
}

/// The squared norms of the rows of AW, in one sweep.
template <FloatingScalar T>
Eigen::VectorXd compute_squared_row_norms(const Operator<T>& A, const MatrixX<T>& W) {
  if (W.size() == 0) return Eigen::VectorXd::Zero(A.rows());
  Eigen::VectorXd norms(A.rows());
  const auto accumulate_norms = [&](Index first, View<T> Y, T*) {
    norms.segment(first, Y.rows).setZero();
    for (Index c = 0; c < Y.cols; ++c) {
      norms.segment(first, Y.rows) += Eigen::Map<VectorX<T>>(Y.at(0, c), Y.rows).cwiseAbs2().template cast<double>();
    }
  };
  static_cast<void>(A.local_sweep({view(W), false, 0, accumulate_norms}));
  return norms;
}

/// A sample of row indices, each with a scale factor.
template <FloatingScalar T>
struct RowSample {
  std::vector<Index> rows;
  std::vector<RealOf<T>> scale;

  [[nodiscard]] Index size() const { return std::ssize(rows); }

  /// Writes the scaled rows to the first `size()` rows of `out`.
  void gather_rows(const Operator<T>& A, View<T> out) const {
    parallel_ranges(size(), compute_grain_size(4 * A.cols(), 16), [&](Index first, Index count) {
      A.read({0, rows.data() + first}, {}, out.middle_rows(first, count));
      scale_rows(out.middle_rows(first, count), scale.data(), {first});
    });
  }

  /// An operator that owns a copy of the scaled rows, sparse if A is.
  [[nodiscard]] OperatorPtr<T> make_operator(const Operator<T>& A) const {
    if (const LessRankOne<T>* centred = as_centred_sparse(A)) {
      VectorX<T> u(size());
      gather_rows(DenseOperator<T>(view(centred->u())), view(u));
      return std::make_shared<LessRankOne<T>>(make_operator(*centred->inner()), std::move(u), centred->v());
    }
    if (A.shape().storage != Storage::Sparse) {
      MatrixX<T> dense = make_uninitialised_matrix<T>(size(), A.cols());
      gather_rows(A, view(dense));
      return make_owning_operator(std::move(dense));
    }
    const auto sampled = std::make_shared<OwnedRows<T>>();
    SparseScratch<T> scratch;
    Index* start = sampled->arrays.start.reserve(size() + 1);
    start[0] = 0;
    for (Index i = 0; i < size(); ++i) start[i + 1] = start[i] + A.read_sparse(rows[i], 1, scratch).nonzeros();
    int* column = sampled->arrays.column.reserve(start[size()]);
    T* value = sampled->arrays.value.reserve(start[size()]);
    for (Index i = 0; i < size(); ++i) {
      const SparseRows<T> row = A.read_sparse(rows[i], 1, scratch);
      std::copy_n(row.column + row.start[0], row.nonzeros(), column + start[i]);
      assign_multiple(value + start[i], T{scale[i]}, row.value + row.start[0], row.nonzeros());
    }
    sampled->rows = {size(), start, column, value};
    return std::make_shared<SparseOperator<T>>(sampled, A.cols(), nullptr, nullptr);
  }
};

}  // namespace sketchls::detail
