#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/factor/row_sample.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

/// The typical smallest singular value of AR₁⁻¹ with unit columns, where R₁ is the factor of a sample of rows.
inline constexpr double typical_preconditioned_sigma_min = 0.2;

/// Whether the sample is a large enough fraction of `rows` to form the Gram matrix from the unsampled rows alone.
/// Skipping rows disrupts prefetching.
inline bool should_skip_sample(Index rows, Index n) { return rows < 16 * choose_sample_size(n); }

/// The triangular factor R₁ of a sample of A's rows, with Qᴴ also applied to the `b_cols` appended columns of B.
template <FloatingScalar T>
TriangularPreconditioner<T> factor_sample(const Operator<T>& A, const RowSampleReader<T>& sample, Index b_cols) {
  MatrixX<T> R = compute_tall_qr<T>(sample, sample.rows(), A.cols() + b_cols);
  merge_across(A.shape().team, R);
  VectorX<RealOf<T>> norms = compute_triangle_norms(R, A.cols());
  return {std::move(R), std::move(norms)};
}

/// The first n rows of the Gram matrix of [AR₁⁻¹, B·diag(b_scales)]. In the sample's rows, AR₁⁻¹ is orthonormal.
template <FloatingScalar T>
MatrixX<T> compute_preconditioned_gram(const Operator<T>& A, ConstView<T> B, const VectorX<RealOf<T>>& b_scales,
                                       const RowSampleReader<T>& sample, const TriangularPreconditioner<T>& R1,
                                       Precision precision) {
  const Index n = A.cols();
  MatrixX<T> M = make_zero_matrix<T>(n + B.cols, n + B.cols);
  invert_triangular<T>(R1.triangle(), view(M).block(0, 0, n, n));
  for (Index c = 0; c < B.cols; ++c) M(n + c, n + c) = b_scales[c];
  const TriangularFactorStrips<T> strips(view(M));
  M = MatrixX<T>();
  if (!should_skip_sample(A.shape().whole().rows, n)) return A.gram_of_product(B, strips, precision);

  MatrixX<T> G = compute_dense_gram<T>([&](Index i, Index j, View<T> out) { sample.read_unsampled(i, j, out); },
                                       A.rows() - sample.rows(), n + B.cols, precision, {}, &strips);
  sum_across(A.shape().team, G.data(), G.size());
  for (Index j = 0; j < n; ++j) G(j, j) += 1;
  for (Index c = 0; c < B.cols; ++c) axpy(b_scales[c], R1.factor_rows().col(n + c), view(G).col(n + c));
  return G;
}

/// ‖AR₁⁻¹z‖ for a random z, divided by its expected value if all rows were distributed like the sample's. Takes one
/// pass, and detects rows of high leverage that the sample missed.
template <FloatingScalar T>
double estimate_unsampled_norm_ratio(const Operator<T>& A, const TriangularPreconditioner<T>& R1) {
  const Index n = A.cols();
  const MatrixX<T> z = make_random_matrix<T>(n, 1);
  const MatrixX<T> x = R1.solve(z);
  const double expected_squared_ratio =
      static_cast<double>(A.shape().whole().rows) / static_cast<double>(choose_sample_size(n) - n);
  return residual_norms<T>(A, view(x))[0] / (std::sqrt(expected_squared_ratio) * compute_norm(z));
}

/// The first n rows of the triangular factor of [A B], by randomized Cholesky QR. With R₁ from a sample of rows, AR₁⁻¹
/// is conditioned well enough for the Cholesky factor C of its Gram matrix, even in a low `precision`, and R = CR₁.
/// This takes as many flops as Householder QR, but all in large products, and half of them in that precision.
/// Returns nullopt if the sample with unit columns has a singular value below `min_singular_value`, or if AR₁⁻¹ is too
/// ill conditioned.
template <FloatingScalar T>
std::optional<MatrixX<T>> cholesky_qr(const Operator<T>& A, ConstView<T> B, Precision precision,
                                      double min_singular_value) {
  const Index n = A.cols();
  const RowSampleReader<T> sample(A, A.shape().whole().rows, choose_sample_size(n), B);
  const TriangularPreconditioner<T> R1 = factor_sample(A, sample, B.cols);
  if (!(estimate_factor_sigma_min(R1) > min_singular_value)) return std::nullopt;

  if (precision != Precision::Full) {
    const double sigma_min = typical_preconditioned_sigma_min / estimate_unsampled_norm_ratio(A, R1);
    if (!(sigma_min > compute_gram_rank_threshold<T>(n, Precision::Full))) return std::nullopt;
    if (sigma_min < compute_gram_rank_threshold<T>(n, precision)) precision = Precision::Full;
  }

  // B is scaled to unit columns, which keeps it within the range of `float`.
  const VectorX<RealOf<T>> b_norms = compute_operator_column_norms(DenseOperator<T>(B, A.shape().team));
  const double rounding_threshold = compute_gram_rank_threshold<T>(n, precision);
  const auto C = factor_gram_matrix(
      compute_preconditioned_gram(A, B, compute_reciprocals(b_norms), sample, R1, precision), n, rounding_threshold);
  if (!C || !(estimate_factor_sigma_min(*C->M) > rounding_threshold)) return std::nullopt;
  MatrixX<T> R = make_zero_matrix<T>(n, n + B.cols);
  add_triangle_product<T>(C->M->triangle(), R1.triangle(), view(R).middle_cols(0, n));
  add_product<T>(C->M->triangle(), view(C->X), 1, view(R).middle_cols(n, B.cols));
  scale_rows(view(R).middle_cols(n, B.cols).transposed(), b_norms.data(), {});
  return R;
}

}  // namespace sketchls::detail
