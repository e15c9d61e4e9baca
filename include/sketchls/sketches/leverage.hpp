#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/gaussian.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/operators/rows.hpp>
#include <sketchls/sketches/sjlt.hpp>

namespace sketchls {

/// The options of `leverage_scores`.
struct LeverageOptions {
  /// The number of random directions. They add a relative error of √(2/probes) to each score; n or more add none.
  Index probes = 32;
  /// The seed of the sketch and of the directions.
  Seed seed = default_seed;
};

namespace detail {

/// An n×k matrix G, k ≤ n, with E[GGᴴ] = I: Gaussian, or the identity if there are enough probes.
template <FloatingScalar T>
MatrixX<T> make_probe_matrix(Index n, Index probes, Seed seed) {
  if (probes >= n) return MatrixX<T>::Identity(n, n);
  MatrixX<T> G(n, probes);
  const RealOf<T> deviation = 1 / std::sqrt(static_cast<RealOf<T>>(reals_per_scalar<T> * probes));
  fill_gaussian(RandomStream(seed, ~Seed{1}), deviation, as_reals(G.data()), reals_per_scalar<T> * G.size());
  return G;
}

/// Scale factors that bring the largest entry of each column (`by_column`), or of all of A, near 1. Throws if A is not
/// finite.
template <FloatingScalar T>
VectorX<RealOf<T>> compute_reciprocal_magnitudes(const Operator<T>& A, bool by_column) {
  VectorX<RealOf<T>> magnitudes = compute_checked_magnitudes(A);
  if (!by_column) magnitudes.setConstant(magnitudes.maxCoeff());
  for (auto& magnitude : magnitudes)
    magnitude = magnitude > 0 ? 1 / std::max(magnitude, std::numeric_limits<RealOf<T>>::min()) : 1;
  return magnitudes;
}

/// The squared row norms of AR⁻¹, where R is the triangular factor of `source`: A itself or a sketch of it.
/// R is damped at rounding level, so that a null vector of A contributes nothing, and the rows that determine a
/// direction missing from the sketch get the score 1.
template <FloatingScalar T>
Eigen::VectorXd compute_leverage_scores(const Operator<T>& A, const Operator<T>& source,
                                        const LeverageOptions& options) {
  require_range(options.probes >= 1, "probes", "at least 1", options.probes);
  const Index n = A.cols();
  if (n == 0) return Eigen::VectorXd::Zero(A.rows());
  const VectorX<RealOf<T>> scale = compute_reciprocal_magnitudes(source, true);
  MatrixX<T> R = scale_columns(as_operator(source), scale)->triangular_factor();
  MatrixX<T> damping = MatrixX<T>::Zero(n, n);
  for (Index j = 0; j < n; ++j) {
    const RealOf<T> norm = std::sqrt(squared_norm(view(R).block(0, j, j + 1, 1)));
    damping(j, j) = 64 * epsilon<T> * (norm > 0 ? norm : 1);
  }
  QrUpdater<T>().merge_factor(view(R), view(damping));
  MatrixX<T> W = make_probe_matrix<T>(n, options.probes, options.seed);
  solve_triangular<T>(view(R), view(W));
  scale_rows(view(W), scale.data(), {});

  // The inverse of a sketched Gram matrix is too large by d/(d − n) on average.
  const double bias_correction =
      &source == &A ? 1 : std::max(1 - static_cast<double>(n) / static_cast<double>(source.rows()), 0.1);
  Eigen::VectorXd scores = compute_squared_row_norms(A, W);
  std::atomic<bool> are_scores_finite = true;
  parallel_ranges(scores.size(), compute_grain_size(2, 64), [&](Index first, Index count) {
    auto segment = scores.segment(first, count);
    if (!all_finite(segment)) are_scores_finite = false;
    for (double& score : segment) score = bias_correction * score < 1 ? bias_correction * score : 1;
  });
  if (!are_scores_finite) compute_checked_magnitudes(A);
  return scores;
}
SKETCHLS_COMPILED(compute_leverage_scores);

template <FloatingScalar T, SketchOf<T> Sketch>
Eigen::VectorXd compute_sketched_leverage(const Operator<T>& A, const Sketch& S, const LeverageOptions& options) {
  require_dense_factor_fits(A.shape());
  const MatrixX<T> SA = apply_sketch(S, A);
  return compute_leverage_scores(A, DenseOperator<T>(view(SA)), options);
}

/// Uses an SJLT of d = `oversampling`·(n + 16) rows, or A itself if it has at most 2d rows.
template <FloatingScalar T>
Eigen::VectorXd estimate_leverage(const Operator<T>& A, Index oversampling, const LeverageOptions& options) {
  const Index d = oversampling * (A.cols() + 16);
  require_dense_factor_fits(A.shape());
  if (A.shape().whole().rows <= 2 * d) return compute_leverage_scores(A, A, options);
  return compute_sketched_leverage(A, SJLT<T>(d, ~options.seed, 4), options);
}

}  // namespace detail

/// Estimates the leverage score of each row of A (Drineas, Magdon-Ismail, Mahoney and Woodruff, 2012).
///
/// The scores are the diagonal of AA⁺. They lie in [0, 1] and sum to the rank, and a row whose score is near 1 alone
/// determines some coefficient. The cost is an SJLT of about 8n rows, its QR factorisation, and one product of A with
/// `probes` vectors.
/// \param A An m×n matrix, dense or sparse.
/// \param options The number of probes and the seed.
/// \return The m scores.
/// \throws std::invalid_argument if A is not finite, if `probes` is less than 1, or if A is sparse or wide and has too
///         many columns for an n×n factor.
/// \code
/// Eigen::Index most_influential;
/// sketchls::leverage_scores(A).maxCoeff(&most_influential);
/// \endcode
template <MatrixLike Mat>
[[nodiscard]] VectorX<RealOf<ScalarOf<Mat>>> leverage_scores(const Mat& A, const LeverageOptions& options = {}) {
  return detail::estimate_leverage(*as_operator(A), 8, options).template cast<RealOf<ScalarOf<Mat>>>();
}

/// Estimates the leverage scores as the overload without a sketch does, but through the sketch `S`.
/// The sketch must preserve norms in expectation, as all those of this library do.
template <MatrixLike Mat, SketchFor<Mat> Sketch>
[[nodiscard]] VectorX<RealOf<ScalarOf<Mat>>> leverage_scores(const Mat& A, const Sketch& S,
                                                             const LeverageOptions& options = {}) {
  return detail::compute_sketched_leverage(*as_operator(A), S, options).template cast<RealOf<ScalarOf<Mat>>>();
}

}  // namespace sketchls
