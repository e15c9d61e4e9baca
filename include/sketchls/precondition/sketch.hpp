#pragma once

#include <cmath>
#include <functional>
#include <utility>
#include <variant>

#include <sketchls/core/concepts.hpp>
#include <sketchls/precondition/cholesky_qr.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/gram.hpp>
#include <sketchls/precondition/tall_qr.hpp>
#include <sketchls/sketches/sjlt.hpp>

namespace sketchls::detail {

/// How a sketch is factored: by `Gram` or `CholeskyQR` if it is conditioned well enough, and otherwise by `TallQR`.
struct SketchFactorization {
  Method method = Method::TallQR;
  Precision precision = Precision::Full;
};

/// Builds a preconditioner from `sketched` = S·[A B].
template <FloatingScalar T>
FactorizationResult<T> factor_sketch(const FactorizationRequest<T>& request, const MatrixX<T>& sketched,
                                     SketchFactorization factorization, PreconditionerQuality quality,
                                     QrSettings<T> settings) {
  const Index n = request.A->cols();
  const DenseOperator<T> SA(view(sketched).middle_cols(0, n));
  const View<const T> SB = view(sketched).middle_cols(n, sketched.cols() - n);
  if (factorization.method != Method::TallQR && SA.rows() >= n) {
    const bool use_gram = factorization.method == Method::Gram;
    FactorizationResult<T> result = use_gram ? factor_by_gram(request, SA, SB, factorization.precision,
                                                              compute_gram_threshold<T>(n, factorization.precision))
                                             : factor_by_cholesky_qr(request, SA, SB, factorization.precision);
    if (!std::holds_alternative<Rejected>(result))
      return label_result(std::move(result), use_gram ? Method::SketchGram : Method::SketchQR, quality);
  }
  return label_result(factor_by_qr(request, SA, SB, std::move(settings)), Method::SketchQR, quality);
}

/// The factor of an SJLT of A. It suits a very tall A of any conditioning or rank.
template <FloatingScalar T>
struct SketchFactory {
  Index rows = 0;
  SketchFactorization factorization{};
  bool is_ill_posed = false;  ///< The singular values probably decay through the rank cutoff.

  /// Chooses the cheapest row count, up to m/4 so that the sketch uses well under half the memory of A. Pivoting
  /// needs copies, so an ill-posed problem gets up to m/10 rows, but may always have 2n.
  static SketchFactory make_cheapest(const CostModel<T>& model, SketchFactorization factorization,
                                     bool is_ill_posed = false) {
    if (model.workload().sketch_rows > 0) return {model.workload().sketch_rows, factorization, is_ill_posed};
    SketchFactory best{(is_ill_posed ? 2 : 4) * model.shape().cols + 16, factorization, is_ill_posed};
    for (double d = 3 * model.cols() + 16; d <= model.rows() / (is_ill_posed ? 10 : 4); d *= 1.25) {
      const SketchFactory candidate{static_cast<Index>(d), factorization, is_ill_posed};
      if (candidate.estimate_cost(model) < best.estimate_cost(model)) best = candidate;
    }
    return best;
  }

  [[nodiscard]] Method method() const {
    return factorization.method == Method::Gram ? Method::SketchGram : Method::SketchQR;
  }

  /// One nonzero per column suffices if n rows with leverage near 1 are unlikely to collide in the sketch.
  [[nodiscard]] Index choose_nonzero_count(Index n) const { return n * n <= 2 * rows ? 1 : 4; }

  /// Each pass reduces the error by a factor of √(d/n).
  [[nodiscard]] double estimate_cost(const CostModel<T>& model) const {
    const auto d = static_cast<double>(rows);
    if (d > model.rows() / (is_ill_posed ? 1.5 : 4) || d <= model.cols()) return infinite_cost;
    const double factor_cost =
        factorization.method == Method::Gram
            ? model.estimate_dense_gram_cost(d, factorization.precision) + model.estimate_cholesky_cost()
        : factorization.method == Method::CholeskyQR ? model.estimate_cholesky_qr_cost(d, factorization.precision)
                                                     : model.estimate_qr_cost(d);
    // The sketched solution supplies the other digits. In an ill-posed problem either b is fitted to rounding level
    // already, or x is so large that the backward error of that solution is small.
    const double digit_fraction = is_ill_posed ? 0.1 : 0.88;
    const double pass_count = -2 * digit_fraction * std::log(epsilon<T>) / std::log(d / model.cols()) + 3;
    return model.estimate_sketch_cost(d, static_cast<double>(choose_nonzero_count(model.shape().cols))) + factor_cost +
           pass_count * model.estimate_pass_cost();
  }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const Index n = request.A->cols();
    const SJLT<T> S(rows, request.seed, choose_nonzero_count(n));
    const Index term_count = choose_nonzero_count(n) * request.A->shape().whole().rows / rows;
    const MatrixX<T> sketched = apply_sketch(S, *request.A, request.B);
    // With several nonzeros in a column of S, a column of A does not cancel, so the sketch's norms save a pass.
    const VectorX<RealOf<T>> norms =
        is_ill_posed && choose_nonzero_count(n) > 1
            ? compute_operator_column_norms(DenseOperator<T>(view(sketched).middle_cols(0, n)))
            : VectorX<RealOf<T>>();
    return factor_sketch<T>(request, sketched, factorization, PreconditionerQuality::Embedding,
                            {.norms = norms,
                             .errors = estimate_sketch_qr_errors<T>(term_count, n),
                             .ill_posed_rows = is_ill_posed ? view(sketched) : View<const T>{}});
  }
};

/// A type-erased user sketch: returns S·[A B].
template <FloatingScalar T>
using ErasedSketch = std::function<MatrixX<T>(const Operator<T>&, View<const T>)>;

/// S must outlive the result.
template <FloatingScalar T, SketchOf<T> Sketch>
ErasedSketch<T> erase_sketch(const Sketch& S) {
  return [&S](const Operator<T>& A, View<const T> B) { return apply_sketch(S, A, B); };
}

/// Scales S·[A B] so that it preserves the column norms of A on average. `norms` includes `damping`, if any.
template <FloatingScalar T>
void normalise_sketch(MatrixX<T>& sketched, const VectorX<RealOf<T>>& norms, const VectorX<RealOf<T>>& damping) {
  const VectorX<RealOf<T>> inverse_norms = compute_reciprocals(norms);
  const VectorX<RealOf<T>> magnitudes = compute_checked_magnitudes(DenseOperator<T>(view(sketched)), "the sketch");
  multiply_entries(sketched, compute_scale_factor(compute_max_product(magnitudes, inverse_norms)));
  const VectorX<RealOf<T>> sketch_norms =
      compute_operator_column_norms(DenseOperator<T>(view(sketched).middle_cols(0, norms.size())));
  const auto sum_scaled_squares = [&](const VectorX<RealOf<T>>& x) {
    return std::pow(compute_norm(x, inverse_norms.data()), 2);
  };
  if (sum_scaled_squares(sketch_norms) == 0) return;
  const double factor = std::sqrt(std::max(sum_scaled_squares(norms) - sum_scaled_squares(damping), 0.0) /
                                  sum_scaled_squares(sketch_norms));
  multiply_entries(sketched, static_cast<RealOf<T>>(factor));
}

/// The ridge rows are known exactly, so they are appended to the sketch of the data instead of being sketched.
template <FloatingScalar T>
void append_ridge_rows(MatrixX<T>& sketched, const VectorX<RealOf<T>>& damping) {
  if (damping.size() == 0) return;
  MatrixX<T> stacked = make_zero_matrix<T>(sketched.rows() + damping.size(), sketched.cols());
  parallel_copy<T>(view(sketched), view(stacked).middle_rows(0, sketched.rows()));
  for (Index j = 0; j < damping.size(); ++j) stacked(sketched.rows() + j, j) = damping[j];
  sketched = std::move(stacked);
}

/// The factor of a user's sketch, which may skip rows and have any scale.
template <FloatingScalar T>
struct UserSketchFactory {
  ErasedSketch<T> sketch;

  [[nodiscard]] Method method() const { return Method::SketchQR; }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const WorkingMatrix<T>& A = request.A;
    const VectorX<RealOf<T>> norms = compute_operator_column_norms(*A);
    if (auto column_scale = A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
    MatrixX<T> sketched = sketch(*A.data(), request.B.middle_rows(0, A.data()->rows()));
    normalise_sketch(sketched, norms, A.damping());
    append_ridge_rows(sketched, A.damping());
    return factor_sketch<T>(request, sketched, {}, PreconditionerQuality::Unknown, {.norms = norms});
  }
};

}  // namespace sketchls::detail
