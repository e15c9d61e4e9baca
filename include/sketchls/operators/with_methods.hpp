#pragma once

#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
OperatorPtr<T> replace_methods(const OperatorPtr<T>& A, const StorageMethodsPtr<T>& methods);

/// A with other `methods()`, which its transpose, its shifted copies and its views inherit.
template <FloatingScalar T>
class WithMethods final : public Operator<T> {
 public:
  using Real = RealOf<T>;

  WithMethods(OperatorPtr<T> A, StorageMethodsPtr<T> methods)
      : Operator<T>(A->shape(), std::move(methods)), A_(std::move(A)) {}

  [[nodiscard]] const Operator<T>& inner() const { return *A_; }

  void read(Indices rows, Indices cols, View<T> out) const override { A_->read(rows, cols, out); }
  SparseRows<T> read_sparse(Index first, Index count, SparseScratch<T>& scratch) const override {
    return A_->read_sparse(first, count, scratch);
  }
  [[nodiscard]] const Ridge<T>* as_ridge() const override { return A_->as_ridge(); }

  [[nodiscard]] OperatorPtr<T> shifted(VectorX<T>& shift, const Real* weights) const override {
    const OperatorPtr<T> result = A_->shifted(shift, weights);
    return result ? replace_methods(result, this->methods()) : nullptr;
  }
  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return replace_methods(A_->transposed(), this->methods());
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override { return A_->local_sweep(request); }
  [[nodiscard]] MatrixX<T> local_gram(View<const T> B, Precision precision) const override {
    return A_->local_gram(B, precision);
  }
  [[nodiscard]] MatrixX<T> local_sketch(const SketchColumns<Real>& S, View<const T> B) const override {
    return A_->local_sketch(S, B);
  }
  [[nodiscard]] VectorX<Real> local_column_sizes(ColumnSize measure) const override {
    return A_->local_column_sizes(measure);
  }

 private:
  OperatorPtr<T> A_;
};

/// A rank-one term remains the outermost view, so that its specialised primitives still apply.
template <FloatingScalar T>
OperatorPtr<T> replace_methods(const OperatorPtr<T>& A, const StorageMethodsPtr<T>& methods) {
  if (const LessRankOne<T>* centred = A->as_less_rank_one())
    return std::make_shared<LessRankOne<T>>(replace_methods(centred->inner(), methods), centred->u(), centred->v());
  return std::make_shared<WithMethods<T>>(A, methods);
}

}  // namespace sketchls::detail
