#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/rank_policy.hpp>
#include <sketchls/factor/triangular_preconditioner.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/pivoted_qr.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// An estimate of the smallest singular value, with unit columns, of the matrix that M is the factor of.
template <FloatingScalar T>
double estimate_factor_sigma_min(const TriangularPreconditioner<T>& M) {
  return M.estimate_smallest_singular_pair(M.column_norms()).first;
}

/// A preconditioner, and the solution of the problem that was factored to get it.
template <FloatingScalar T>
struct FactoredProblem {
  std::shared_ptr<const TriangularPreconditioner<T>> M;
  MatrixX<T> X;
};

/// The norms of the first n columns of an upper triangle.
template <FloatingScalar T>
VectorX<RealOf<T>> compute_triangle_norms(const MatrixX<T>& R, Index n) {
  VectorX<RealOf<T>> norms(n);
  for (Index j = 0; j < n; ++j) norms[j] = std::sqrt(squared_norm(view(R).block(0, j, j + 1, 1)));
  return norms;
}

/// Builds the preconditioner and solution from the triangular factor of [A B], assuming full rank.
template <FloatingScalar T>
FactoredProblem<T> make_full_rank_factor(MatrixX<T> R, VectorX<RealOf<T>> norms) {
  const Index n = norms.size();
  MatrixX<T> Y = copy_to_matrix<T>(view(R).block(0, n, n, R.cols() - n));
  auto M = std::make_shared<const TriangularPreconditioner<T>>(std::move(R), std::move(norms));
  MatrixX<T> X = M->solve(std::move(Y));
  return {std::move(M), std::move(X)};
}

/// The pivoted QR of [A B], or of its triangular factor, with unit columns. It can be truncated to any rank.
template <FloatingScalar T>
class PivotedFactor {
 public:
  using Real = RealOf<T>;

  /// `scale` is the magnitude that each column's rounding errors are relative to. Pivoting stops at `cutoff`. The
  /// columns in `dependent` are known to be combinations of the others.
  PivotedFactor(View<const T> R, VectorX<Real> norms, VectorX<Real> scale, double cutoff,
                const std::vector<Index>& dependent)
      : n_(norms.size()),
        cutoff_(cutoff),
        R_(make_zero_matrix<T>(round_up(R.rows, max_simd_lanes<T>), R.cols)),
        norms_(std::move(norms)),
        scale_(std::move(scale)) {
    parallel_ranges(R.cols, compute_grain_size(R.rows), [&](Index first, Index count) {
      copy_block<T>(R, {}, {first}, view(R_).block(0, first, R.rows, count));
      for (Index j = first; j < std::min(first + count, n_); ++j) {
        if (scale_[j] == 0) scale_[j] = 1;
        divide_entries(view(R_).col(j), scale_[j]);
      }
    });
    std::vector<double> eligible(dependent.empty() ? 0 : n_, 1);
    for (const Index j : dependent) eligible[j] = 0;
    permutation_ =
        factor_pivoted_qr(view(R_), n_, static_cast<Real>(cutoff), dependent.empty() ? nullptr : eligible.data());
    Index pivot_count = 0;
    while (pivot_count < std::min<Index>(n_, R_.rows()) && R_(pivot_count, pivot_count) != T{0}) ++pivot_count;
    MatrixX<T> inverse = make_zero_matrix<T>(pivot_count, pivot_count);
    invert_triangular<T>(view(R_).block(0, 0, pivot_count, pivot_count), view(inverse));
    for (Index j = 0; j < pivot_count; ++j) sigmas_.push_back(1 / compute_norm(view(inverse).block(0, j, j + 1, 1)));
  }

  /// The number of pivots above the cutoff. Every later column is within the cutoff of their span.
  [[nodiscard]] Index get_max_rank() const { return std::ssize(sigmas_); }

  /// The number of leading columns whose singular values exceed `threshold`, estimated from the inverse triangle.
  [[nodiscard]] Index estimate_rank(double threshold) const {
    return std::ranges::find_if_not(sigmas_, [&](double sigma) { return sigma > threshold; }) - sigmas_.begin();
  }

  /// The null vectors [−R₁₁⁻¹R₁₂W; W] for W = `weights` and R₁₁ of order `rank`, unpermuted and unscaled.
  [[nodiscard]] MatrixX<T> compute_null_vectors(Index rank, const MatrixX<T>& weights) const {
    MatrixX<T> coefficients = compute_product<T>(view(R_).block(0, rank, rank, n_ - rank), view(weights));
    solve_triangular<T>(view(R_).block(0, 0, rank, rank), view(coefficients));
    MatrixX<T> N(n_, weights.cols());
    for (Index c = 0; c < N.cols(); ++c) {
      for (Index i = 0; i < n_; ++i)
        N(permutation_[i], c) = (i < rank ? -coefficients(i, c) : weights(i - rank, c)) / scale_[permutation_[i]];
    }
    return N;
  }

  /// The preconditioner of the first `rank` columns. Without `projector`, it does not project out the null space.
  [[nodiscard]] TriangularPreconditioner<T> make_leading_preconditioner(Index rank,
                                                                        MinimumNormProjector<T> projector = {}) const {
    MatrixX<T> R = copy_to_matrix<T>(view(R_).block(0, 0, rank, rank));
    for (Index j = 0; j < rank; ++j) multiply_entries(view(R).col(j), scale_[permutation_[j]]);
    // A dependent column that centring has reduced to rounding error is a zero column.
    VectorX<Real> norms = norms_;
    for (Index j = rank; j < n_; ++j) {
      if (norms[permutation_[j]] <= rank_band_upper * cutoff_ * scale_[permutation_[j]]) norms[permutation_[j]] = 0;
    }
    return {std::move(R), std::move(norms), {permutation_.begin(), permutation_.begin() + rank}, std::move(projector)};
  }

  /// The preconditioner for `rank`, and the solution that minimises ‖column_scale∘x‖. The factor's errors are at most
  /// `rounding_error_bound`.
  [[nodiscard]] FactoredProblem<T> truncate_to_rank(Index rank, const VectorX<Real>& column_scale,
                                                    double rounding_error_bound) const {
    // Drop rounding errors: in unscaled coordinates, those of a column of large norm could exceed a column of small
    // norm.
    constexpr double repeated_row_error = 1e-12;  // the bound for float is too large to ignore
    double drop_tolerance = std::max(rank_band_upper * cutoff_, std::min(rounding_error_bound, repeated_row_error));
    if (rank > 0) drop_tolerance = std::min<double>(drop_tolerance, std::abs(R_(rank - 1, rank - 1)) / rank_band_upper);
    MinimumNormProjector<T> projector;
    if (rank < n_)
      projector = {view(R_).block(0, 0, rank, n_), permutation_, scale_, column_scale,
                   static_cast<Real>(drop_tolerance)};
    auto M =
        std::make_shared<const TriangularPreconditioner<T>>(make_leading_preconditioner(rank, std::move(projector)));
    MatrixX<T> X = solve_minimum_norm(*M);
    return {std::move(M), std::move(X)};
  }

 private:
  /// The projection changes Ax by up to the drop tolerance times the terms of Ax, which can cancel. One step of
  /// refinement on the factor removes that error. A column keeps the step only if it halves the residual.
  [[nodiscard]] MatrixX<T> solve_minimum_norm(const TriangularPreconditioner<T>& M) const {
    const View<const T> rhs = view(R_).block(0, n_, M.rank(), R_.cols() - n_);
    MatrixX<T> X = apply_unscaled<T>(M, {}, copy_to_matrix<T>(rhs));
    if (M.rank() == n_ || rhs.empty()) return X;
    const auto compute_residual = [&](const MatrixX<T>& iterate) {
      MatrixX<T> terms(n_, rhs.cols);
      copy_block<T>(view(iterate), {0, permutation_.data()}, {}, view(terms));
      scale_rows(view(terms), scale_.data(), {0, permutation_.data()});
      MatrixX<T> residual = copy_to_matrix<T>(rhs);
      add_product<T>(view(R_).block(0, 0, rhs.rows, n_), view(terms), -1, view(residual));
      return residual;
    };
    const MatrixX<T> residual = compute_residual(X);
    MatrixX<T> refined = apply_unscaled<T>(M, {}, residual);
    axpy(1, X, refined);
    const MatrixX<T> refined_residual = compute_residual(refined);
    for (Index c = 0; c < X.cols(); ++c) {
      if (2 * compute_column_norm(refined_residual, c) < compute_column_norm(residual, c))
        copy_block<T>(view(refined).col(c), view(X).col(c));
    }
    return X;
  }

  Index n_;
  double cutoff_;
  MatrixX<T> R_;
  VectorX<Real> norms_;
  VectorX<Real> scale_;
  std::vector<Index> permutation_;
  std::vector<double> sigmas_;  ///< For each pivot, ‖Rv‖/‖v‖ for the v that gives its residual.
};

}  // namespace sketchls::detail
