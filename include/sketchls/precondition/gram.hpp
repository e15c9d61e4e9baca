#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/factor/row_sample.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/rank_detection.hpp>

namespace sketchls::detail {

/// Builds a preconditioner from the Cholesky factor of the Gram matrix of [rows B], where `rows` is A or a sketch of A.
/// Returns `Rejected` if `rows`, with unit columns, has a singular value below `sigma_threshold`.
template <FloatingScalar T>
FactorizationResult<T> factor_by_gram(const FactorizationRequest<T>& request, const Operator<T>& rows, ConstView<T> B,
                                      Precision precision, double sigma_threshold) {
  const WorkingMatrix<T>& A = request.A;
  const Index n = A->cols();
  MatrixX<T> G = rows.gram(B, precision);
  const VectorX<RealOf<T>> norms = extract_column_norms(G, n);
  if (precision != Precision::Full) {
    constexpr double min_column_norm = 0x1p-40;
    if (!(*std::min_element(norms.data(), norms.data() + n) > min_column_norm &&
          all_finite(extract_column_norms(G, G.cols()))))
      return Rejected{"A column is zero, or outside the range of float."};
  }
  if (auto column_scale = A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
  auto factored = factor_gram_matrix(std::move(G), n, sigma_threshold);
  double rounding_error_bound = compute_gram_rank_threshold<T>(n, precision);
  if (factored && rows.shape().has_sparse_rows()) {  // summed sequentially, and before centring
    constexpr double sparse_error_bound = 3.2e-4;
    rounding_error_bound =
        std::max(rounding_error_bound,
                 sparse_error_bound * compute_max_product(A.compute_error_scale(norms), factored->M->inverse_norms()));
  }
  if (!factored || !has_verified_full_rank(request, rows, *factored->M, rounding_error_bound, sigma_threshold))
    return Rejected{"A is too ill-conditioned for a Gram matrix in this precision, or is rank-deficient."};
  return Factor<T>::from_factored(std::move(*factored), Method::Gram, PreconditionerQuality::Gram);
}

/// The smallest singular value that a plan assumes for A with unit columns, unless it has an estimate.
inline constexpr double typical_sigma_min = 0.05;

/// The Cholesky factor of AᴴA, formed in `precision`. It suits a well-conditioned A.
template <FloatingScalar T>
struct GramFactory {
  Precision precision = Precision::Full;
  double sigma_min = 1;             ///< The plan's estimate, for A with unit columns.
  bool needs_exact_factor = false;  ///< The factor itself must have nearly full accuracy.
  bool should_probe = false;        ///< Check the conditioning of a row sample before forming AᴴA.

  /// The cheapest precision that resolves `sigma_min`. Only a dense A can be rounded.
  static GramFactory make_cheapest(const CostModel<T>& model, double sigma_min, bool should_probe = false) {
    GramFactory best{Precision::Full, sigma_min, model.workload().needs_exact_factor, should_probe};
    if (best.needs_exact_factor || !model.shape().is_dense()) return best;
    for (const Precision precision : {Precision::Float, Precision::Short}) {
      const GramFactory candidate{precision, sigma_min, false, should_probe};
      if (candidate.estimate_cost(model) < best.estimate_cost(model)) best = candidate;
    }
    return best;
  }

  [[nodiscard]] Method method() const {
    return precision == Precision::Full    ? Method::Gram
           : precision == Precision::Float ? Method::GramFloat
                                           : Method::GramShort;
  }

  [[nodiscard]] double estimate_cost(const CostModel<T>& model) const {
    if (!model.is_precision_usable(precision, sigma_min)) return infinite_cost;
    return model.estimate_gram_cost(precision) + model.estimate_cholesky_cost() +
           model.estimate_refinement_passes(precision, sigma_min) * model.estimate_pass_cost();
  }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const Operator<T>& A = *request.A;
    // The inverse factor has a relative error of about ε/σ². Standard errors must keep two thirds of their digits.
    const double sigma_threshold =
        needs_exact_factor ? 2 * std::pow(epsilon<T>, 1.0 / 6) : compute_gram_threshold<T>(A.cols(), precision);
    if (should_probe && estimate_sampled_sigma_min(A, A.shape().whole().rows, A.cols()) < sigma_threshold)
      return Rejected{"A sample of rows is too ill-conditioned for a Gram matrix."};
    return label_result(factor_by_gram(request, A, request.B, precision, sigma_threshold), method(),
                        PreconditionerQuality::Gram);
  }
};

}  // namespace sketchls::detail
