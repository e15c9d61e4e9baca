#pragma once

#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/cholesky_qr.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/rank_detection.hpp>

namespace sketchls::detail {

/// Builds a preconditioner from the randomized Cholesky QR of [rows B], where `rows` is A or a sketch of A. Requires
/// full column rank.
template <FloatingScalar T>
FactorizationResult<T> factor_by_cholesky_qr(const FactorizationRequest<T>& request, const Operator<T>& rows,
                                             ConstView<T> B, Precision precision) {
  constexpr double min_sampled_sigma = 256 * epsilon<T>;
  const WorkingMatrix<T>& A = request.A;
  const Index n = A->cols();
  if (!rows.shape().has_rows()) return Rejected{"A is matrix-free, and Cholesky QR needs its rows."};
  std::optional<MatrixX<T>> R =
      cholesky_qr(rows, B, precision, std::max(min_sampled_sigma, 2 * rank_band_upper * A.null_cutoff()));
  if (!R) return Rejected{"The row sample is rank-deficient, or omits rows of high leverage."};
  const VectorX<RealOf<T>> norms = compute_triangle_norms(*R, n);
  if (auto column_scale = A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
  FactoredProblem<T> factored = make_full_rank_factor<T>(std::move(*R), norms);
  if (!has_verified_full_rank(request, *A, *factored.M, estimate_qr_error<T>(choose_sample_size(n), n)))
    return Rejected{"A may be rank-deficient, and Cholesky QR cannot determine the rank."};
  return Factor<T>::from_factored(std::move(factored), Method::CholeskyQR, PreconditionerQuality::Exact);
}

/// Cholesky QR, preconditioned by a sample of rows. It suits a dense, ill-conditioned A of full rank.
template <FloatingScalar T>
struct CholeskyQrFactory {
  Precision precision = Precision::Full;

  [[nodiscard]] Method method() const { return Method::CholeskyQR; }

  [[nodiscard]] double estimate_cost(const CostModel<T>& model) const {
    const bool is_tall = model.rows() >= 4 * model.cols() + 500;
    if (!model.shape().is_dense() || !is_tall || !model.is_precision_usable(precision, 1)) return infinite_cost;
    const double sample_check_passes = precision == Precision::Full ? 0.3 : 1;
    const double pass_count =
        model.estimate_refinement_passes(precision, typical_preconditioned_sigma_min) + model.count_initial_passes();
    return model.estimate_cholesky_qr_cost(model.rows(), precision) +
           (pass_count + sample_check_passes) * model.estimate_pass_cost();
  }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    return factor_by_cholesky_qr(request, *request.A, request.B, precision);
  }
};

}  // namespace sketchls::detail
