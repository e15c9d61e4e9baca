#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/scaled.hpp>

namespace sketchls::detail {

/// diag(√w)·[1, A − 1·shiftᵀ, b − shift]·diag(column_scale): a block of a stream in the form that is accumulated. If
/// `shift` is empty, the column of ones and the shift are omitted. `shift` and `column_scale` have an entry for every
/// column.
template <FloatingScalar T>
class Augmented final : public Operator<T> {
 public:
  using Real = RealOf<T>;

  /// The arguments must outlive the view. `team` gives the block's first row in the stream.
  Augmented(const Operator<T>& A, View<const T> b, const Real* root_weights, const VectorX<T>& shift,
            const VectorX<Real>& column_scale, const Team* team)
      : Operator<T>(make_shape(A, column_scale.size(), team), get_storage_methods<T, DenseMethods<T>>()),
        A_(&A),
        b_(b),
        root_weights_(root_weights),
        shift_(shift.size() > 0 ? shift.data() : nullptr),
        column_scale_(column_scale.isOnes(0) ? nullptr : column_scale.data()) {}

  void read(Indices rows, Indices cols, View<T> out) const override {
    const Index intercept_columns = shift_ != nullptr ? 1 : 0;
    for (Index j = 0; j < out.cols;) {
      const Index source_column = cols[j] - intercept_columns;
      const bool is_in_A = source_column >= 0 && source_column < A_->cols();
      const View<T> block =
          out.middle_cols(j, is_in_A && cols.list == nullptr ? std::min(out.cols - j, A_->cols() - source_column) : 1);
      if (is_in_A) A_->read(rows, {source_column}, block);
      for (Index i = 0; i < out.rows && !is_in_A; ++i) block(i, 0) = source_column < 0 ? T{1} : b_(rows[i], 0);
      j += block.cols;
    }
    if (shift_ != nullptr) subtract_outer_product<T>(out, nullptr, {}, shift_, cols);
    if (root_weights_ != nullptr) scale_rows(out, root_weights_, rows);
    if (column_scale_ != nullptr) scale_rows(out.transposed(), column_scale_, cols);
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    const auto step = [&](Panel<T> next, Panel<T> previous, View<T> G, int) {
      Multiplier<T> multiplier;
      MatrixX<T> rows(previous.Y.rows, this->cols());
      read({previous.first}, {}, view(rows));
      if (!previous.Y.empty()) multiplier.add_adjoint_product(view(rows), previous.Y, 1, G);
      rows = MatrixX<T>(next.Y.rows, this->cols());
      read({next.first}, {}, view(rows));
      if (!next.Y.empty()) multiplier.add_product(view(rows), request.X, 1, next.Y);
    };
    return run_sweep<T>(request, this->rows(), this->cols(), this->shape().entries, 256, step);
  }

  [[nodiscard]] OperatorPtr<T> transposed() const override { reject("a block of a stream has no transpose"); }

 private:
  static Shape make_shape(const Operator<T>& A, Index cols, const Team* team) {
    Shape shape = Shape::dense(A.rows(), cols,
                               A.shape().storage == Storage::ColumnMajor ? Storage::ColumnMajor : Storage::RowMajor);
    shape.team = team;
    return shape;
  }

  const Operator<T>* A_;
  View<const T> b_;
  const Real* root_weights_;
  const T* shift_;
  const Real* column_scale_;
};

}  // namespace sketchls::detail
