#pragma once

#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls {

/// A shared vector of real scale factors. Null means all ones.
template <FloatingScalar T>
using SharedReals = std::shared_ptr<const VectorX<RealOf<T>>>;

/// diag(row_scale)·A·diag(col_scale), for row weights and column scaling. A null scale is the identity.
template <FloatingScalar T>
class Scaled final : public Operator<T> {
 public:
  /// Takes A and the factors of its rows and of its columns.
  Scaled(OperatorPtr<T> A, SharedReals<T> row_scale, SharedReals<T> col_scale)
      : Operator<T>(A->shape(), A->methods()),
        A_(std::move(A)),
        row_scale_(std::move(row_scale)),
        col_scale_(std::move(col_scale)) {}

  void read(Indices rows, Indices cols, View<T> out) const override {
    A_->read(rows, cols, out);
    if (row_scale_) detail::scale_rows(out, row_scale_->data(), rows);
    if (col_scale_) detail::scale_rows(out.transposed(), col_scale_->data(), cols);
  }

  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& scratch) const override {
    const SparseRows<T> A = A_->read_sparse(first, count, scratch);
    const Index offset = A.start[0];  // zero if A is already in `scratch`, which is then updated in place
    Index* start = scratch.start.reserve(count + 1);
    T* value = scratch.value.reserve(A.nonzeros());
    for (Index i = 0; i < count; ++i) {
      const RealOf<T> scale = row_scale_ ? (*row_scale_)[first + i] : 1;
      for (Index p = A.start[i], end = A.start[i + 1]; p < end; ++p) value[p - offset] = A.value[p] * scale;
    }
    for (Index i = 0; i <= count; ++i) start[i] = A.start[i] - offset;
    for (Index p = 0; col_scale_ && p < start[count]; ++p) value[p] *= (*col_scale_)[A.column[offset + p]];
    return {count, start, A.column + offset, value};
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    const auto visit = [&](Index first, View<T> Y, T* sums) {
      if (row_scale_) detail::scale_rows(Y, row_scale_->data(), {first});
      request.visit(first, Y, sums);
      if (row_scale_ && request.adjoint) detail::scale_rows(Y, row_scale_->data(), {first});
    };
    Sweep<T> inner{request.X, request.adjoint, request.sums, visit};
    MatrixX<T> X;
    if (col_scale_ && request.X.data != nullptr) {
      X = detail::copy_to_matrix<T>(request.X);
      detail::scale_rows(view(X), col_scale_->data(), {});
      inner.X = view(X);
    }
    SweepTotals<T> totals = A_->local_sweep(inner);
    if (col_scale_) detail::scale_rows(view(totals.G), col_scale_->data(), {});
    return totals;
  }

  [[nodiscard]] View<const T> storage() const override { return A_->storage(); }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return std::make_shared<Scaled>(A_->transposed(), col_scale_, row_scale_);
  }

 private:
  OperatorPtr<T> A_;
  SharedReals<T> row_scale_;
  SharedReals<T> col_scale_;
};

}  // namespace sketchls
