#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/minimum_norm.hpp>
#include <sketchls/factor/rank.hpp>
#include <sketchls/kernels/jacobi.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/pivoted_qr.hpp>
#include <sketchls/kernels/symmetric_eigen.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/precondition/rank_detection.hpp>

// The singular value decomposition A = U·diag(s)·Vᵀ, without U and the null space. `scale` is the magnitude that
// each column's rounding errors are relative to, which is more than its norm if it has been centred.

namespace sketchls::detail {

template <RealScalar T>
struct Spectrum {
  VectorX<T> s;
  MatrixX<T> V;
  MatrixX<T> C;  ///< UᵀB.
  /// The rounding error of A·V.col(k) is about ε·error_scales[k]; if `is_from_gram`, that of its squared norm is
  /// ε·error_scales[k]².
  VectorX<T> error_scales{};
  bool is_from_gram = false;
  /// An upper bound on the rank for unit columns. `rank()` is lower if singular values were rounding error, or if
  /// columns of large norm cancel.
  Index max_rank = 0;

  [[nodiscard]] Index rank() const { return s.size(); }

  /// V·diag(s)⁻¹, which A maps to U.
  [[nodiscard]] MatrixX<T> compute_whitening() const {
    MatrixX<T> W = V;
    for (Index k = 0; k < rank(); ++k) divide_entries(view(W).col(k), s[k]);
    return W;
  }

  /// The singular triplets with these indices.
  [[nodiscard]] Spectrum select_values(const std::vector<Index>& indices) const {
    const Index count = std::ssize(indices);
    Spectrum subset{
        VectorX<T>(count), MatrixX<T>(V.rows(), count), MatrixX<T>(count, C.cols()), VectorX<T>(count), is_from_gram,
        max_rank};
    for (Index k = 0; k < count; ++k) {
      subset.s[k] = s[indices[k]];
      subset.error_scales[k] = error_scales[indices[k]];
      copy_block<T>(view(V), {}, {indices[k]}, view(subset.V).middle_cols(k, 1));
      copy_block<T>(view(C), {indices[k]}, {}, view(subset.C).middle_rows(k, 1));
    }
    return subset;
  }

  void set_error_scales(const VectorX<T>& scale) {
    error_scales.resize(rank());
    for (Index k = 0; k < rank(); ++k) error_scales[k] = static_cast<T>(compute_norm(view(V).col(k), scale.data()));
  }
};

/// Whether each column of Z is a null vector of A, after projecting out the columns of W, which rounding mixes into it.
/// A·W is orthonormal. Before that projection, a column may exceed the cutoff by `max_initial_ratio`. Takes two passes.
template <RealScalar T>
std::vector<bool> are_null_vectors(const Operator<T>& A, MatrixX<T> Z, ConstView<T> W, const VectorX<T>& scale,
                                   double max_initial_ratio = std::numeric_limits<double>::infinity()) {
  const auto initial = compute_split_normal_product(A, Z);
  const MatrixX<T> coefficients = compute_adjoint_product<T>(W, view(initial.G));
  add_product<T>(W, view(coefficients), -1, view(Z));
  const VectorX<T> product_norms = compute_square_roots(compute_split_normal_product(A, Z).squared_norms);
  std::vector<bool> is_null(Z.cols());
  for (Index c = 0; c < Z.cols(); ++c) {
    const double cutoff = compute_default_null_cutoff<T>(Z.rows()) * compute_norm(view(Z).col(c), scale.data());
    is_null[c] = product_norms[c] <= cutoff && !(std::sqrt(initial.squared_norms[c]) > max_initial_ratio * cutoff);
  }
  return is_null;
}

/// Tests on A the singular values that could be rounding errors of its QR factorisation, and drops those that are.
template <RealScalar T>
Spectrum<T> drop_spurious_values(const Operator<T>& A, Spectrum<T> spectrum, const VectorX<T>& scale) {
  const double error_bound = estimate_qr_error<T>(A.rows(), A.cols());
  std::vector<Index> retained;
  std::vector<Index> ambiguous;
  for (Index k = 0; k < spectrum.rank(); ++k)
    (spectrum.s[k] > error_bound * spectrum.error_scales[k] ? retained : ambiguous).push_back(k);
  if (ambiguous.empty()) return spectrum;
  const MatrixX<T> W = spectrum.select_values(retained).compute_whitening();
  const std::vector<bool> is_null = are_null_vectors<T>(A, spectrum.select_values(ambiguous).V, view(W), scale);
  for (std::size_t c = 0; c < ambiguous.size(); ++c) {
    if (!is_null[c]) retained.push_back(ambiguous[c]);
  }
  std::ranges::sort(retained);
  return spectrum.select_values(retained);
}

/// From [A B] itself or its triangular factor, by QR with pivoting and Jacobi's method. The rank is decided on unit
/// columns, whose errors are up to `cutoff`. Jacobi's method then needs the pivot order of the unscaled columns.
template <RealScalar T>
Spectrum<T> compute_spectrum_from_rows(ConstView<T> AB, const VectorX<T>& scale, double cutoff) {
  constexpr T max_norm_ratio = 16;
  const Index n = scale.size();
  const T max_norm = find_max_abs_part(scale.data(), n);
  MatrixX<T> X = copy_to_matrix<T>(AB);
  for (Index j = 0; j < n; ++j) {
    if (scale[j] > 0) divide_entries(view(X).col(j), scale[j]);
  }
  std::vector<Index> order = factor_pivoted_qr(view(X), n, static_cast<T>(cutoff));
  Index rank = 0;
  while (rank < std::min(n, AB.rows) && X(rank, rank) != 0) ++rank;
  const Index max_rank = rank;
  X = copy_to_matrix<T>(view(X).middle_rows(0, rank));
  std::vector<double> weights(n);
  for (Index j = 0; j < n; ++j) {
    if (j >= rank && compute_norm(view(X).col(j)) <= cutoff) set_zero(view(X).col(j));
    weights[j] = scale[order[j]];
  }
  if (rank > 0 && *std::min_element(weights.begin(), weights.begin() + rank) * max_norm_ratio < max_norm) {
    const std::vector<Index> first_order = order;
    const std::vector<Index> permutation = pivot_by_norms<T>(X, rank, weights, rank < n ? static_cast<T>(cutoff) : 0);
    for (Index j = 0; j < std::ssize(permutation); ++j) order[j] = first_order[permutation[j]];
  }
  for (Index j = 0; j < n; ++j) multiply_entries(view(X).block(0, j, rank, 1), scale[order[j]] / max_norm);
  X = copy_to_matrix<T>(view(X).transposed());
  JacobiRotations<T>(view(X), n).run();

  std::vector<std::pair<double, Index>> row_norms;
  for (Index k = 0; k < rank; ++k) {
    const double row_norm = compute_norm(view(X).block(0, k, n, 1));
    if (row_norm > 0) row_norms.emplace_back(row_norm, k);
  }
  std::ranges::sort(row_norms, std::greater{});
  rank = std::ssize(row_norms);
  Spectrum<T> spectrum{VectorX<T>(rank), MatrixX<T>(n, rank), MatrixX<T>(rank, AB.cols - n)};
  for (Index k = 0; k < rank; ++k) {
    const auto row_norm = static_cast<T>(row_norms[k].first);
    const Index source = row_norms[k].second;
    spectrum.s[k] = row_norm * max_norm;
    for (Index j = 0; j < n; ++j) spectrum.V(order[j], k) = X(j, source) / row_norm;
    for (Index c = n; c < AB.cols; ++c) spectrum.C(k, c - n) = X(c, source);
  }
  spectrum.set_error_scales(scale);
  spectrum.max_rank = max_rank;
  return spectrum;
}

/// From the eigenvalues of AᵀA, if all are either so large that rounding leaves two thirds of their digits, or null.
template <RealScalar T>
std::optional<Spectrum<T>> compute_spectrum_from_gram(const Operator<T>& A, ConstView<T> B, const VectorX<T>& norms,
                                                      const VectorX<T>& scale) {
  // Columns whose norms differ by more are scaled for the eigenvalues, and then need Jacobi's method.
  constexpr T graded_ratio = 16;
  const Index n = A.cols();
  VectorX<T> divisors = norms;
  const T max_norm = find_max_abs_part(norms.data(), n);
  bool is_graded = false;
  for (Index j = 0; j < n; ++j) {
    if (norms[j] <= compute_default_null_cutoff<T>(n) * scale[j]) divisors[j] = 0;
    is_graded |= divisors[j] > 0 && divisors[j] * graded_ratio < max_norm;
  }
  for (Index j = 0; j < n && !is_graded; ++j) divisors[j] = divisors[j] > 0 ? max_norm : 0;
  const VectorX<T> inverse = compute_reciprocals(divisors);

  MatrixX<T> G = A.gram(B);
  const MatrixX<T> AtB = copy_to_matrix<T>(view(G).block(0, n, n, B.cols));
  G = copy_to_matrix<T>(view(G).block(0, 0, n, n));
  scale_rows(view(G), inverse.data(), {});
  scale_rows(view(G).transposed(), inverse.data(), {});
  SymmetricEigen<T> eigen(std::move(G));
  Index rank = 0;
  while (rank < n && eigen.values[rank] > std::cbrt(epsilon<T>) * eigen.values[0]) ++rank;
  constexpr T max_squared_condition = 4096;  // with a null space, whose eigenvectors have an error of this times ε
  if (rank == 0 ||
      (rank < count_positive(divisors) && eigen.values[0] > max_squared_condition * eigen.values[rank - 1]))
    return std::nullopt;

  Spectrum<T> spectrum{compute_square_roots<T>(eigen.values.head(rank)),
                       copy_to_matrix<T>(view(eigen.vectors).middle_cols(0, rank)),
                       {}};
  const T norm = spectrum.s[0];
  MatrixX<T> W = spectrum.compute_whitening();
  scale_rows(view(W), inverse.data(), {});
  const View<T> ambiguous = view(eigen.vectors).middle_cols(rank, n - rank);
  scale_rows(ambiguous, inverse.data(), {});
  const MatrixX<T> random_weights = make_random_matrix<T>(n - rank, 1);  // One random combination tests them all.
  // x is orthogonal to the eigenvectors as computed, so their own error must be near the cutoff for the minimum norm.
  // Relative to `scale`, a column with a dominant mean would hide the other vectors in the combination.
  constexpr double max_initial_ratio = 4;
  if (rank < n && !are_null_vectors<T>(A, compute_product<T>(ambiguous, view(random_weights)), view(W), norms,
                                       max_initial_ratio)[0])
    return std::nullopt;

  spectrum.C = compute_adjoint_product<T>(view(W), view(AtB));
  if (is_graded) {
    MatrixX<T> rows(rank, n + B.cols);
    copy_block<T>(view(spectrum.V).transposed(), view(rows).middle_cols(0, n));
    scale_rows(view(rows).middle_cols(0, n), spectrum.s.data(), {});
    scale_rows(view(rows).middle_cols(0, n).transposed(), divisors.data(), {});
    copy_block<T>(view(spectrum.C), view(rows).middle_cols(n, B.cols));
    spectrum = compute_spectrum_from_rows<T>(
        view(rows), divisors, compute_default_null_cutoff<T>(n) * eigen.values[0] / eigen.values[rank - 1]);
    W = spectrum.compute_whitening();
  } else {
    spectrum.s *= max_norm;
    for (Index j = 0; j < n; ++j) {
      if (divisors[j] == 0) set_zero(view(spectrum.V).middle_rows(j, 1));
    }
    spectrum.set_error_scales(divisors);
  }
  spectrum.error_scales *= norm;
  spectrum.is_from_gram = true;
  spectrum.max_rank = rank;
  if (B.cols > 0) {  // One step of refinement keeps a small residual accurate.
    const MatrixX<T> X = compute_product<T>(view(W), view(spectrum.C));
    const MatrixX<T> gradients = gradient<T>(A, view(X), B).G;
    add_product<T>(view(W).transposed(), view(gradients), 1, view(spectrum.C));
  }
  return spectrum;
}

/// For a tall A: mn² flops if it is well conditioned on its rank, and 3mn² if not.
template <RealScalar T>
Spectrum<T> compute_spectrum(const Operator<T>& A, ConstView<T> B, const VectorX<T>& norms, const VectorX<T>& scale) {
  if (auto spectrum = compute_spectrum_from_gram<T>(A, B, norms, scale)) return std::move(*spectrum);
  const MatrixX<T> R = A.triangular_factor(B);
  return drop_spurious_values(
      A,
      compute_spectrum_from_rows<T>(view(R).middle_rows(0, A.cols()), scale, compute_default_null_cutoff<T>(A.cols())),
      scale);
}

}  // namespace sketchls::detail
