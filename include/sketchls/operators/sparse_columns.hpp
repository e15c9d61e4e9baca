#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/sparse_columns.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/operators/sparse.hpp>
#include <sketchls/operators/with_methods.hpp>

namespace sketchls::detail {

/// An operator on compressed columns without a copy, for a solver that needs only a few sweeps and a few columns, so
/// that a transposition would dominate its cost. The row-major copy is built on first use.
template <RealScalar T>
class SparseColumns final : public Operator<T> {
 public:
  using Rows = typename SparseOperator<T>::Rows;

  SparseColumns(Rows columns, Index rows)
      : Operator<T>(make_shape(columns->rows, rows), get_storage_methods<T, SparseMethods<T>>()),
        columns_(std::move(columns)),
        state_(std::make_shared<State>(columns_->rows, rows)) {}

  [[nodiscard]] const ColumnBands<T>& bands() const { return state_->bands; }

  void read(Indices rows, Indices cols, View<T> out) const override {
    const Index* end = rows.list != nullptr ? rows.list + out.rows : nullptr;
    if (std::adjacent_find(rows.list, end, std::greater_equal<>()) != end) return get_row_major().read(rows, cols, out);
    scatter_block(columns_->rows, cols, rows, out.transposed());
  }

  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& scratch) const override {
    return get_row_major().read_sparse(first, count, scratch);
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    return request.X.cols == 1 ? bands().sweep(request) : get_row_major().local_sweep(request);
  }

  [[nodiscard]] VectorX<T> local_column_sizes(ColumnSize measure) const override {
    const SparseRows<T>& At = columns_->rows;
    VectorX<T> sizes = VectorX<T>::Zero(At.rows);
    parallel_ranges(At.rows, compute_grain_size(At.nonzeros() / (At.rows + 1) + 4), [&](Index first, Index count) {
      for (Index j = first; j < first + count; ++j) {
        accumulate_column_size(sizes[j], At.value + At.start[j], At.start[j + 1] - At.start[j], measure);
      }
    });
    return sizes;
  }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return std::make_shared<SparseOperator<T>>(columns_, this->rows(), nullptr, nullptr);
  }

  [[nodiscard]] OperatorPtr<T> shifted(VectorX<T>& shift, const T* weights) const override {
    if (shift.isZero(0)) return std::make_shared<SparseColumns>(*this);
    return get_row_major().shifted(shift, weights);
  }

 private:
  /// Shared by copies.
  struct State {
    State(const SparseRows<T>& columns, Index rows) : bands(columns, rows) {}

    ColumnBands<T> bands;
    std::mutex mutex;
    std::shared_ptr<const SparseOperator<T>> row_major;
  };

  /// `Shape::pairs` is estimated by assuming that all rows have the same number of entries.
  static Shape make_shape(const SparseRows<T>& At, Index rows) {
    const auto entries = static_cast<double>(At.nonzeros());
    return {rows, At.rows, Storage::Sparse, At.nonzeros(),
            entries * (1 + 0.5 * entries / static_cast<double>(rows + 1))};
  }

  [[nodiscard]] const SparseOperator<T>& get_row_major() const {
    const std::scoped_lock lock(state_->mutex);
    if (!state_->row_major) state_->row_major = SparseOperator<T>::from_columns(columns_, this->rows(), nullptr);
    return *state_->row_major;
  }

  Rows columns_;
  std::shared_ptr<State> state_;
};

/// Returns A if it reads compressed columns, and otherwise null.
template <RealScalar T>
const SparseColumns<T>* as_sparse_columns(const Operator<T>& A) {
  const auto* wrapper = dynamic_cast<const WithMethods<T>*>(&A);
  return wrapper != nullptr ? as_sparse_columns(wrapper->inner()) : dynamic_cast<const SparseColumns<T>*>(&A);
}

/// Like `as_operator`, but does not transpose a column-major `SparseMatrix` or a `Map` of one.
template <MatrixLike M>
OperatorPtr<ScalarOf<M>> as_column_operator(const M& A) {
  if constexpr (CompressedMatrix<M>) {
    if (!M::IsRowMajor && std::max<Index>(A.rows(), A.cols()) <= std::numeric_limits<int>::max())
      return std::make_shared<SparseColumns<ScalarOf<M>>>(get_compressed_storage(A).as_rows(), A.rows());
  }
  return as_operator(A);
}

}  // namespace sketchls::detail
