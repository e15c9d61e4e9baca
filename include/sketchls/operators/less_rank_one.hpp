#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/kernels/pairwise_sum.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/scaled.hpp>

namespace sketchls {

namespace detail {

/// The upper triangle of the Gram matrix of M − uvᵀ, from that of [M u].
template <FloatingScalar T>
MatrixX<T> compute_gram_less_rank_one(const MatrixX<T>& G, const VectorX<T>& v) {
  const Index size = v.size();
  const VectorX<T> v_conjugate = v.conjugate();
  MatrixX<T> H = make_zero_matrix<T>(size, size);
  parallel_ranges(size, compute_grain_size(size), [&](Index first, Index count) {
    for (Index j = first; j < first + count; ++j) {
      const View<T> column = view(H).block(0, j, j + 1, 1);
      copy_block<T>(view(G), {}, {j}, column);
      axpy(-v[j], view(G).block(0, size, j + 1, 1), column);
      axpy(G(size, size) * v[j] - conjugate(G(j, size)), view(v_conjugate).middle_rows(0, j + 1), column);
    }
  });
  return H;
}

}  // namespace detail

/// A − uvᵀ: centring that preserves sparsity. Each primitive is that of A with a rank-one correction.
template <FloatingScalar T>
class LessRankOne final : public Operator<T> {
 public:
  /// The type of the entries' absolute values.
  using Real = RealOf<T>;

  /// Takes A, a vector u with an entry for each of its rows, and v with one for each column.
  LessRankOne(OperatorPtr<T> A, VectorX<T> u, VectorX<T> v)
      : Operator<T>(make_shape(*A), A->methods()), A_(std::move(A)), u_(std::move(u)), v_(std::move(v)) {}

  [[nodiscard]] const LessRankOne* as_less_rank_one() const override { return this; }
  /// Returns A.
  [[nodiscard]] const OperatorPtr<T>& inner() const { return A_; }
  /// Returns u.
  [[nodiscard]] const VectorX<T>& u() const { return u_; }
  /// Returns v.
  [[nodiscard]] const VectorX<T>& v() const { return v_; }

  void read(Indices rows, Indices cols, View<T> out) const override {
    A_->read(rows, cols, out);
    detail::subtract_outer_product(out, u_.data(), rows, v_.data(), cols);
  }

  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& scratch) const override {
    return A_->read_sparse(first, count, scratch);
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    const Index k = request.X.cols;
    const VectorX<T> v_conjugate = v_.conjugate();
    VectorX<T> coefficients = detail::make_constant_vector<T>(k, 0);
    for (Index c = 0; c < k && request.X.data != nullptr; ++c)
      coefficients[c] = detail::dot_pairwise(v_conjugate.data(), request.X.at(0, c), v_.size());
    const auto visit = [&](Index first, View<T> Y, T* sums) {
      detail::subtract_outer_product(Y, u_.data(), {first}, coefficients.data(), {});
      request.visit(first, Y, sums);
      for (Index c = 0; c < k; ++c)
        sums[request.sums + c] += detail::dot(view(u_).middle_rows(first, Y.rows), Y.col(c));
    };
    SweepTotals<T> totals = A_->local_sweep({request.X, request.adjoint, request.sums + k, visit});
    detail::subtract_outer_product(view(totals.G), v_conjugate.data(), {}, totals.sums.data() + request.sums, {});
    return {std::move(totals.G), detail::copy_to_vector(totals.sums.data(), request.sums)};
  }

  [[nodiscard]] MatrixX<T> local_gram(View<const T> B, Precision precision) const override {
    if (!this->shape().has_sparse_rows()) return Operator<T>::local_gram(B, precision);
    const MatrixX<T> appended_columns = append_u(B);
    VectorX<T> padded = detail::make_constant_vector<T>(this->cols() + B.cols, 0);
    detail::copy_block<T>(view(v_), view(padded).middle_rows(0, v_.size()));
    return detail::compute_gram_less_rank_one(A_->local_gram(view(appended_columns), precision), padded);
  }

  [[nodiscard]] MatrixX<T> local_sketch(const SketchColumns<Real>& S, View<const T> B) const override {
    if (!this->shape().has_sparse_rows()) return Operator<T>::local_sketch(S, B);
    const MatrixX<T> appended_columns = append_u(B);
    MatrixX<T> SA = A_->local_sketch(S, view(appended_columns));
    detail::subtract_outer_product(view(SA).middle_cols(0, v_.size()), &SA(0, SA.cols() - 1), {}, v_.data(), {});
    SA.conservativeResize(Eigen::NoChange, SA.cols() - 1);
    return SA;
  }

  [[nodiscard]] VectorX<Real> local_column_sizes(ColumnSize measure) const override {
    if (!this->shape().has_sparse_rows()) return Operator<T>::local_column_sizes(measure);
    VectorX<Real> sizes = A_->local_column_sizes(measure);
    if (measure == ColumnSize::Magnitude) {
      const Real max_abs_u = detail::find_max_abs_part(u_);
      for (Index j = 0; j < sizes.size(); ++j) sizes[j] += max_abs_u * std::abs(v_[j]);
      return sizes;
    }
    const auto load = [&](Index first, View<T> Y, T*) { detail::copy_block<T>(view(u_), {first}, {}, Y); };
    const MatrixX<T> adjoint_u = A_->local_sweep({{nullptr, v_.size(), 1}, true, 0, load}).G;
    const Real u_squared = detail::squared_norm(u_);
    for (Index j = 0; j < sizes.size(); ++j) {
      sizes[j] = std::max<Real>(sizes[j] - 2 * std::real(adjoint_u(j, 0) * v_[j]) + u_squared * std::norm(v_[j]), 0);
    }
    return sizes;
  }

  [[nodiscard]] View<const T> storage() const override { return A_->storage(); }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return std::make_shared<LessRankOne>(A_->transposed(), v_, u_);
  }

 private:
  static Shape make_shape(const Operator<T>& A) {
    Shape shape = A.shape();
    if (shape.has_sparse_rows()) shape.storage = Storage::SparseLessRankOne;
    return shape;
  }

  [[nodiscard]] MatrixX<T> append_u(View<const T> B) const {
    MatrixX<T> augmented = detail::make_uninitialised_matrix<T>(u_.size(), B.cols + 1);
    detail::parallel_ranges(u_.size(), detail::compute_grain_size(B.cols + 1), [&](Index first, Index count) {
      detail::copy_block<T>(B, {first}, {}, view(augmented).block(first, 0, count, B.cols));
      detail::copy_block<T>(view(u_), {first}, {}, view(augmented).block(first, B.cols, count, 1));
    });
    return augmented;
  }

  OperatorPtr<T> A_;
  VectorX<T> u_;
  VectorX<T> v_;
};

namespace detail {

/// Returns A as a `LessRankOne` if it is one with a sparse inner operator, and otherwise null.
template <FloatingScalar T>
const LessRankOne<T>* as_centred_sparse(const Operator<T>& A) {
  const auto* centred = A.as_less_rank_one();
  return centred != nullptr && centred->inner()->shape().storage == Storage::Sparse ? centred : nullptr;
}

}  // namespace detail

/// A·diag(scale). A rank-one term remains the outermost view, so that its specialised primitives still apply.
template <FloatingScalar T>
OperatorPtr<T> scale_columns(const OperatorPtr<T>& A, const VectorX<RealOf<T>>& scale) {
  if (const auto* centred = A->as_less_rank_one()) {
    VectorX<T> v = centred->v();
    detail::scale_rows(view(v), scale.data(), {});
    return std::make_shared<LessRankOne<T>>(scale_columns(centred->inner(), scale), centred->u(), std::move(v));
  }
  return std::make_shared<Scaled<T>>(A, nullptr, std::make_shared<VectorX<RealOf<T>>>(scale));
}

}  // namespace sketchls
