#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls {

/// A stacked on diag(damping), which adds ‖damping∘x‖² to the objective when b is padded with zeros to `rows()`.
/// In a team, one member holds the extra rows.
template <FloatingScalar T>
class Ridge final : public Operator<T> {
 public:
  /// The type of the entries' absolute values.
  using Real = RealOf<T>;

  /// Stacks A on the diagonal matrix of `damping`, which has an entry for each column.
  Ridge(OperatorPtr<T> A, VectorX<Real> damping)
      : Operator<T>(make_shape(*A), A->methods()),
        A_(std::move(A)),
        m_(A_->rows()),
        damping_row_count_(this->rows() - m_),
        damping_(std::move(damping)) {}

  [[nodiscard]] const Ridge* as_ridge() const override { return this; }
  /// The matrix A, without the damping rows.
  [[nodiscard]] const Operator<T>& data() const { return *A_; }
  /// The entries of the diagonal.
  [[nodiscard]] const VectorX<Real>& damping() const { return damping_; }

  void read(Indices rows, Indices cols, View<T> out) const override {
    for (Index i = 0; i < out.rows;) {
      Index end = rows.list == nullptr ? std::clamp(m_ - rows.first, i, out.rows) : i;
      while (end < out.rows && rows[end] < m_) ++end;
      if (end > i) A_->read(rows.from(i), cols, out.middle_rows(i, end - i));
      for (i = end; i < out.rows && rows[i] >= m_; ++i) {
        for (Index j = 0; j < out.cols; ++j) out(i, j) = cols[j] == rows[i] - m_ ? damping_[cols[j]] : 0;
      }
    }
  }

  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& scratch) const override {
    if (first + count <= m_) return A_->read_sparse(first, count, scratch);
    SparseScratch<T> inner_scratch;
    const SparseRows<T> A = A_->read_sparse(std::min(first, m_), std::max<Index>(m_ - first, 0), inner_scratch);
    Index size = A.nonzeros();
    Index* start = scratch.start.reserve(count + 1);
    int* column = scratch.column.reserve(size + count);
    T* value = scratch.value.reserve(size + count);
    for (Index i = 0; i <= A.rows; ++i) start[i] = A.start[i] - A.start[0];
    std::copy_n(A.column + A.start[0], size, column);
    std::copy_n(A.value + A.start[0], size, value);
    for (Index i = A.rows; i < count; start[++i] = ++size) {
      column[size] = static_cast<int>(first + i - m_);
      value[size] = damping_[column[size]];
    }
    return {count, start, column, value};
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    SweepTotals<T> totals = A_->local_sweep(request);
    if (damping_row_count_ == 0) return totals;
    MatrixX<T> Y = detail::make_zero_matrix<T>(damping_row_count_, request.X.cols);
    if (request.X.data != nullptr) detail::copy_block<T>(request.X, view(Y));
    detail::scale_rows(view(Y), damping_.data(), {});
    request.visit(m_, view(Y), totals.sums.data());
    detail::scale_rows(view(Y), damping_.data(), {});
    if (request.adjoint) detail::axpy(1, Y, totals.G);
    return totals;
  }

  [[nodiscard]] MatrixX<T> local_gram(View<const T> B, Precision precision) const override {
    MatrixX<T> G = A_->local_gram(B.middle_rows(0, m_), precision);
    const Index n = this->cols();
    for (Index j = 0; j < damping_row_count_; ++j) {
      G(j, j) += damping_[j] * damping_[j];
      for (Index c = 0; c < B.cols; ++c) {
        G(j, n + c) += damping_[j] * B(m_ + j, c);
        for (Index l = 0; l <= c; ++l) G(n + l, n + c) += detail::conjugate(B(m_ + j, l)) * B(m_ + j, c);
      }
    }
    return G;
  }

  [[nodiscard]] MatrixX<T> local_sketch(const SketchColumns<Real>& S, View<const T> B) const override {
    MatrixX<T> SA = A_->local_sketch(S, B.middle_rows(0, m_));
    detail::SketchColumnBuffer<Real> column;
    for (Index j = 0; j < damping_row_count_; ++j) {
      column.generate(S, m_ + j, 1);
      for (Index k = 0; k < (S.nonzeros > 0 ? S.nonzeros : S.rows); ++k) {
        const Index row = S.nonzeros > 0 ? column.row[k] : k;
        SA(row, j) += column.value[k] * damping_[j];
        for (Index c = 0; c < B.cols; ++c) SA(row, this->cols() + c) += column.value[k] * B(m_ + j, c);
      }
    }
    return SA;
  }

  [[nodiscard]] VectorX<Real> local_column_sizes(ColumnSize measure) const override {
    VectorX<Real> sizes = A_->local_column_sizes(measure);
    for (Index j = 0; j < damping_row_count_; ++j) detail::accumulate_column_size(sizes[j], &damping_[j], 1, measure);
    return sizes;
  }

  [[nodiscard]] View<const T> storage() const override { return A_->storage(); }

  [[nodiscard]] OperatorPtr<T> transposed() const override { detail::reject("a ridge view has no transpose"); }

 private:
  static Shape make_shape(const Operator<T>& A) {
    Shape shape = A.shape();
    const Index damping_row_count = shape.team == nullptr || shape.team->is_last() ? shape.cols : 0;
    shape.rows += damping_row_count;
    shape.entries += damping_row_count;
    shape.pairs += static_cast<double>(damping_row_count);
    return shape;
  }

  OperatorPtr<T> A_;
  Index m_;
  Index damping_row_count_;
  VectorX<Real> damping_;
};

}  // namespace sketchls
