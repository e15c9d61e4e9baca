#pragma once

#include <cstdlib>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/dense_sweep.hpp>
#include <sketchls/operators/dense_methods.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls {

/// An operator on dense storage with any strides, which is not copied.
template <FloatingScalar T>
class DenseOperator final : public Operator<T> {
 public:
  /// `owner` keeps the storage alive, if the caller does not.
  explicit DenseOperator(View<const T> A, const Team* team = nullptr, std::shared_ptr<const void> owner = {})
      : DenseOperator(detail::ShiftedView<T>{A}, team, std::move(owner)) {}

  /// Reads the storage with a shift subtracted from each column, and keeps `owner` alive.
  DenseOperator(const detail::ShiftedView<T>& matrix, const Team* team, std::shared_ptr<const void> owner)
      : Operator<T>(make_shape(matrix.A, team), detail::get_storage_methods<T, detail::DenseMethods<T>>()),
        matrix_(matrix),
        owner_(std::move(owner)) {}

  void read(Indices rows, Indices cols, View<T> out) const override { matrix_.read(rows, cols, out); }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    return detail::run_dense_sweep(matrix_, request);
  }

  [[nodiscard]] View<const T> storage() const override { return matrix_.A; }
  [[nodiscard]] bool is_as_stored() const override { return !matrix_.is_shifted(); }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return std::make_shared<DenseOperator>(matrix_.transposed(), nullptr, owner_);
  }

  /// Returns A with shift[j] subtracted from column j as its entries are loaded.
  [[nodiscard]] OperatorPtr<T> shifted(VectorX<T>& shift, const RealOf<T>* /*weights*/) const override {
    if (matrix_.is_shifted()) {
      detail::set_zero(view(shift));
      return std::make_shared<DenseOperator>(*this);
    }
    const auto shift_and_owner = std::make_shared<std::pair<VectorX<T>, std::shared_ptr<const void>>>(shift, owner_);
    return std::make_shared<DenseOperator>(detail::ShiftedView<T>{matrix_.A, nullptr, shift_and_owner->first.data()},
                                           this->shape().team, shift_and_owner);
  }

 private:
  SKETCHLS_NOINLINE static Shape make_shape(View<const T> A, const Team* team) {
    const bool row_major = A.cols > 1 && std::abs(A.col_stride) < std::abs(A.row_stride);
    Shape shape = Shape::dense(A.rows, A.cols, row_major ? Storage::RowMajor : Storage::ColumnMajor);
    shape.team = team;
    return shape;
  }

  detail::ShiftedView<T> matrix_;
  std::shared_ptr<const void> owner_;
};

namespace detail {

/// An operator that owns its entries.
template <FloatingScalar T>
OperatorPtr<T> make_owning_operator(MatrixX<T> entries, const Team* team) {
  const auto storage = std::make_shared<MatrixX<T>>(std::move(entries));
  return std::make_shared<DenseOperator<T>>(view(*storage), team, storage);
}

}  // namespace detail

}  // namespace sketchls
