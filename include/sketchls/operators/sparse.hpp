#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/kernels/sparse_sweep.hpp>
#include <sketchls/kernels/sparse_transpose.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/sparse_methods.hpp>

namespace sketchls {

/// Compressed rows with ownership of their storage.
template <FloatingScalar T>
struct OwnedRows {
  /// The compressed rows.
  SparseRows<T> rows;
  /// The arrays that `rows` points to, for those that had to be allocated.
  SparseScratch<T> arrays;
  /// Keeps the caller's matrix alive, if it was a temporary.
  std::shared_ptr<const void> owner;
};

/// A sparse matrix. Every kernel works on compressed rows, so compressed columns are transposed once.
template <FloatingScalar T>
class SparseOperator final : public Operator<T> {
 public:
  /// Compressed rows that several operators can share.
  using Rows = std::shared_ptr<const OwnedRows<T>>;

  /// `transpose` holds the rows of Aᵀ if they are available, and is otherwise null.
  SparseOperator(Rows rows, Index cols, Rows transpose, const Team* team)
      : Operator<T>(make_shape(rows->rows, cols, team), detail::get_storage_methods<T, detail::SparseMethods<T>>()),
        rows_(std::move(rows)),
        transpose_(std::move(transpose)),
        sweeper_(std::make_shared<detail::SparseSweeper<T>>(rows_->rows, cols)) {}

  /// The matrix whose columns are the given rows.
  static std::shared_ptr<SparseOperator> from_columns(const Rows& columns, Index rows, const Team* team) {
    auto result = std::make_shared<OwnedRows<T>>();
    result->rows = detail::transpose_rows(columns->rows, rows, result->arrays);
    return std::make_shared<SparseOperator>(result, columns->rows.rows, columns, team);
  }

  void read(Indices rows, Indices cols, View<T> out) const override {
    detail::scatter_block(rows_->rows, rows, cols, out);
  }

  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& /*scratch*/) const override {
    return rows_->rows.middle_rows(first, count);
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override { return (*sweeper_)(request); }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    if (transpose_) return std::make_shared<SparseOperator>(transpose_, this->rows(), rows_, nullptr);
    return from_columns(rows_, this->cols(), nullptr);
  }

  /// Returns A with shift[j] subtracted from each column j in which this causes no fill. Other shifts are set to zero.
  [[nodiscard]] OperatorPtr<T> shifted(VectorX<T>& shift, const RealOf<T>* weights) const override {
    const SparseRows<T>& A = rows_->rows;
    const Index n = this->cols();
    // counts[j] is the number of rows of nonzero weight that store column j, and counts[n] that of all such rows.
    const auto count_entries = [&](Index first, Index size, View<double> counts, int) {
      for (Index i = first; i < first + size; ++i) {
        if (weights != nullptr && weights[i] == 0) continue;
        ++counts.data[n];
        for (Index p = A.start[i]; p < A.start[i + 1]; ++p) ++counts.data[A.column[p]];
      }
    };
    const Index rows = shift.isZero(0) ? 0 : A.rows;
    const MatrixX<double> entry_counts = detail::sum_over_chunks<double>(
        detail::make_reduction_chunks(rows, A.nonzeros(), n, false), n + 1, 1, count_entries);
    for (Index j = 0; j < n; ++j) {
      if (entry_counts(j, 0) < entry_counts(n, 0)) shift[j] = 0;
    }
    if (shift.isZero(0)) return std::make_shared<SparseOperator>(*this);
    auto result = std::make_shared<OwnedRows<T>>();
    T* value = result->arrays.value.reserve(A.start[A.rows]);
    detail::parallel_ranges(A.nonzeros(), detail::compute_grain_size(1), [&](Index first, Index size) {
      for (Index p = A.start[0] + first; p < A.start[0] + first + size; ++p) value[p] = A.value[p] - shift[A.column[p]];
    });
    result->rows = {A.rows, A.start, A.column, value};
    result->owner = rows_;
    return std::make_shared<SparseOperator>(result, this->cols(), nullptr, this->shape().team);
  }

 private:
  static Shape make_shape(const SparseRows<T>& A, Index cols, const Team* team) {
    std::atomic<Index> twice_pairs = 0;
    detail::parallel_ranges(A.rows, detail::compute_grain_size(1), [&](Index first, Index count) {
      Index sum = 0;
      for (Index i = first; i < first + count; ++i)
        sum += (A.start[i + 1] - A.start[i]) * (A.start[i + 1] - A.start[i] + 1);
      twice_pairs += sum;
    });
    return {A.rows, cols, Storage::Sparse, A.nonzeros(), 0.5 * static_cast<double>(twice_pairs), team};
  }

  Rows rows_;
  Rows transpose_;
  std::shared_ptr<const detail::SparseSweeper<T>> sweeper_;
};

}  // namespace sketchls
