#pragma once

#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/operators/sparse.hpp>

// Copies of A, for the few cases in which a view is insufficient.
namespace sketchls::detail {

/// The local rows of A as a dense matrix. A matrix-free A costs one adjoint product per row.
template <FloatingScalar T>
MatrixX<T> copy_local_rows(const Operator<T>& A) {
  if (A.shape().has_rows()) return to_dense(A);
  MatrixX<T> rows(A.rows(), A.cols());
  for (Index i = 0; i < A.rows(); ++i) {
    MatrixX<T> unit = make_zero_matrix<T>(A.rows(), 1);
    unit(i, 0) = 1;
    const MatrixX<T> row = multiply_adjoint<T>(A, view(unit));
    for (Index j = 0; j < A.cols(); ++j) rows(i, j) = conjugate(row(j, 0));
  }
  return rows;
}

/// All-gather: returns the `total_rows` rows of the whole team on each member.
template <FloatingScalar T>
MatrixX<T> gather_team_rows(ConstView<T> local_rows, Index total_rows, const Team* team) {
  MatrixX<T> all_rows = make_zero_matrix<T>(total_rows, local_rows.cols);
  copy_block<T>(local_rows, view(all_rows).middle_rows(team != nullptr ? team->first_row() : 0, local_rows.rows));
  sum_across(team, all_rows.data(), all_rows.size());
  return all_rows;
}

/// Evaluates a view into an operator that owns its entries. A matrix-free A is returned unchanged.
template <FloatingScalar T>
OperatorPtr<T> make_stored_copy(const OperatorPtr<T>& A) {
  if (const LessRankOne<T>* centred = A->as_less_rank_one())
    return std::make_shared<LessRankOne<T>>(make_stored_copy(centred->inner()), centred->u(), centred->v());
  return A->methods()->make_copy(A, {});
}

}  // namespace sketchls::detail
