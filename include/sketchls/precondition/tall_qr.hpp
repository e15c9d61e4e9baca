#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/rank_detection.hpp>

namespace sketchls::detail {

/// A copy of [rows B].
template <FloatingScalar T>
MatrixX<T> copy_augmented_rows(const Operator<T>& rows, ConstView<T> B) {
  MatrixX<T> R = copy_local_rows(rows);
  R.conservativeResize(Eigen::NoChange, rows.cols() + B.cols);
  copy_block<T>(B, view(R).block(0, rows.cols(), R.rows(), B.cols));
  return R;
}

/// What is known before the QR factorisation of A or of a sketch.
template <FloatingScalar T>
struct QrSettings {
  VectorX<RealOf<T>> norms{};  ///< The column norms of A; empty if unknown.
  FactorErrors errors{};       ///< The default selects those of arbitrary rows.
  /// The stored [rows B], if a rank loss is so likely that it should be pivoted without a QR factorisation first.
  View<const T> ill_posed_rows{};
};

/// Builds a preconditioner from the Householder QR of [rows B], where `rows` is A or a sketch of A, for any rank.
/// Returns `Rejected` only if a sketch has lower rank than A.
template <FloatingScalar T>
FactorizationResult<T> factor_by_qr(const FactorizationRequest<T>& request, const Operator<T>& rows, ConstView<T> B,
                                    QrSettings<T> settings = {}) {
  const WorkingMatrix<T>& A = request.A;
  VectorX<RealOf<T>>& norms = settings.norms;
  const Index n = A->cols();
  const bool is_exact = &rows == &*A;
  const bool has_exact_norms = is_exact || norms.size() > 0;
  View<const T> reduced = settings.ill_posed_rows;
  const bool is_triangular = reduced.empty() && (rows.rows() >= n || rows.shape().team != nullptr);
  MatrixX<T> R = is_triangular     ? rows.triangular_factor(B)
                 : reduced.empty() ? copy_augmented_rows(rows, B)
                                   : MatrixX<T>();
  if (reduced.empty()) reduced = view(R);
  if (norms.size() == 0) norms = compute_operator_column_norms(DenseOperator<T>(reduced.middle_cols(0, n)));
  if (auto column_scale = A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
  if (settings.errors.bound == 0) settings.errors.bound = estimate_qr_error<T>(rows.shape().whole().rows, n);
  FactoredProblem<T> full_rank;
  if (is_triangular) {
    full_rank = make_full_rank_factor<T>(std::move(R), norms);
    if (has_verified_full_rank(request, *A, *full_rank.M, settings.errors.bound))
      return Factor<T>::from_factored(std::move(full_rank), Method::TallQR, PreconditionerQuality::Exact);
    reduced = full_rank.M->factor_rows();
  }
  if (!has_exact_norms) norms = compute_operator_column_norms(*A);  // a column can cancel in a sketch
  auto factored = determine_rank(request, reduced, norms, settings.errors, is_exact);
  if (!factored) return Rejected{"The sketch has lower rank than A."};
  return Factor<T>::from_factored(std::move(*factored), Method::TallQR, PreconditionerQuality::Exact);
}

/// Householder QR of A, without Q. It succeeds for any A, and is the final fallback.
template <FloatingScalar T>
struct TallQrFactory {
  bool is_ill_posed =
      false;  ///< Pivot a copy of A, which stops at the rank, instead of pivoting its triangular factor.

  [[nodiscard]] Method method() const { return Method::TallQR; }

  [[nodiscard]] double estimate_cost(const CostModel<T>& model) const {
    return model.estimate_qr_cost(model.rows()) + (1.1 + 2 * model.count_initial_passes()) * model.estimate_pass_cost();
  }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const MatrixX<T> rows = is_ill_posed ? copy_augmented_rows(*request.A, request.B) : MatrixX<T>();
    return factor_by_qr<T>(request, *request.A, request.B, {.ill_posed_rows = view(rows)});
  }
};

}  // namespace sketchls::detail
