#pragma once

#include <memory>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/operators/dense.hpp>

namespace sketchls {

template <FloatingScalar T>
struct OwnedRows;
template <FloatingScalar T>
class SparseOperator;

namespace detail {

/// The methods of an operator with sparse rows. With a rank-one term those rows are not the entries, so a view of such
/// an operator uses the dense algorithms.
template <FloatingScalar T>
class SparseMethods : public DenseMethods<T> {
 public:
  [[nodiscard]] MatrixX<T> compute_gram(const Operator<T>& A, View<const T> B, Precision precision) const override {
    if (A.shape().storage != Storage::Sparse) return DenseMethods<T>::compute_gram(A, B, precision);
    return compute_sparse_gram<T>(RowReader{A}, A.rows(), A.cols(), A.shape().entries, B);
  }

  [[nodiscard]] MatrixX<T> compute_sketch(const Operator<T>& A, const SketchColumns<RealOf<T>>& S,
                                          View<const T> B) const override {
    if (A.shape().storage != Storage::Sparse) return DenseMethods<T>::compute_sketch(A, S, B);
    return sketch_sparse_matrix<T>(S, RowReader{A}, A.rows(), A.cols(), A.shape().entries, B);
  }

  [[nodiscard]] VectorX<RealOf<T>> compute_column_sizes(const Operator<T>& A, ColumnSize measure) const override {
    if (A.shape().storage != Storage::Sparse) return DenseMethods<T>::compute_column_sizes(A, measure);
    return compute_sparse_column_sizes<T>(RowReader{A}, A.rows(), A.cols(), A.shape().entries, measure);
  }

  [[nodiscard]] OperatorPtr<T> make_copy(const OperatorPtr<T>& A,
                                         const std::vector<Index>& dense_columns) const override {
    SparseScratch<T> scratch;
    const SparseRows<T> source = A->read_sparse(0, A->rows(), scratch);
    const auto copy = std::make_shared<OwnedRows<T>>();
    const Index max_entry_count = source.nonzeros() + source.rows * std::ssize(dense_columns);
    Index* start = copy->arrays.start.reserve(source.rows + 1);
    int* column = copy->arrays.column.reserve(max_entry_count);
    T* value = copy->arrays.value.reserve(max_entry_count);
    start[0] = 0;
    for (Index i = 0, size = 0; i < source.rows; start[++i] = size) {
      auto next = dense_columns.begin();
      for (Index p = source.start[i], end = source.start[i + 1]; p < end || next != dense_columns.end(); ++size) {
        const bool is_stored = p < end && (next == dense_columns.end() || source.column[p] <= *next);
        column[size] = is_stored ? source.column[p] : static_cast<int>(*next);
        value[size] = is_stored ? source.value[p++] : T{0};
        if (next != dense_columns.end() && *next == column[size]) ++next;
      }
    }
    copy->rows = {source.rows, start, column, value};
    return std::make_shared<SparseOperator<T>>(copy, A->cols(), nullptr, A->shape().team);
  }

  [[nodiscard]] double estimate_product_cost(const Shape& A, const MachineModel& machine, double k) const override {
    return k * machine.sparse_entry * (static_cast<double>(A.entries) + 2.2 * static_cast<double>(A.rows));
  }

  [[nodiscard]] double estimate_gram_cost(const Shape& A, const MachineModel& machine, double /*cols*/,
                                          Precision /*precision*/) const override {
    constexpr Index max_cached_columns = 700;
    return machine.sparse_pair *
           (A.pairs * (A.cols < max_cached_columns ? 1 : 2) + static_cast<double>(5 * A.entries + 7 * A.rows));
  }

  [[nodiscard]] double estimate_sketch_cost(const Shape& A, const MachineModel& machine, double /*cols*/, double d,
                                            double s) const override {
    constexpr double max_cached_entries = 2e6;
    const double cache_penalty = d * static_cast<double>(A.cols) > max_cached_entries ? 2.1 : 1;
    return s * machine.sparse_sketch_entry *
           (static_cast<double>(A.entries) * cache_penalty + 4.3 * static_cast<double>(A.rows));
  }

 private:
  struct RowReader {
    const Operator<T>& A;

    SparseRows<T> operator()(Index first, Index count, SparseScratch<T>& scratch) const {
      return A.read_sparse(first, count, scratch);
    }
  };
};

}  // namespace detail

}  // namespace sketchls
