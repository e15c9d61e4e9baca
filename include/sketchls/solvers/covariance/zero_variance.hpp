#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/covariance/estimates.hpp>
#include <sketchls/solvers/covariance/sandwich.hpp>

// The robust or clustered variance of an estimate is Σ|rᴴy_g|², where y_g is its influence y on the rows of group g.
// If every y_g is in the range of A, that is zero for every b and estimates nothing. Examples are an effect whose level
// is a cluster, and a coefficient that depends only on rows of leverage 1. A variance that is merely small, because b
// is fitted well, can be as near to zero. So the test is made on the residuals of random responses.
namespace sketchls::detail {

/// The indices of the determined estimates whose variance in `sandwich` may be all rounding error, in increasing order.
/// Z holds z = (AᴴA)⁺ℓ for each estimate, and x was fitted to `tolerance`. The bound is loose, since a false candidate
/// costs only time.
template <FloatingScalar T>
std::vector<Index> find_zero_variance_candidates(const Problem<T>& problem, const Sandwich<T>& sandwich,
                                                 const MatrixX<T>& Z, const MatrixX<T>& x,
                                                 const VectorX<RealOf<T>>& column_scale, double tolerance) {
  const double residual_error = std::sqrt(std::max<double>(tolerance, epsilon<T>)) *
                                (problem.b_norms()[0] + compute_column_norm(x, 0, column_scale.data()));
  std::vector<Index> candidates;
  for (Index e = 0; e < Z.cols(); ++e) {
    if (is_nan(sandwich.influence_norms[e])) continue;
    const double influence_size = sandwich.influence_norms[e] + compute_column_norm(Z, e, column_scale.data());
    if (std::sqrt(std::real(sandwich.product(e, e))) <= residual_error * influence_size) candidates.push_back(e);
  }
  return candidates;
}

/// Right-hand sides whose entries, once weighted, are independent and uniform on [−1, 1).
template <FloatingScalar T>
MatrixX<T> make_random_responses(const Regression<T>& regression) {
  constexpr Index response_count = 4;
  MatrixX<T> B = make_random_matrix<T>(regression.matrix()->rows(), response_count, ~default_seed);
  if (regression.root_weights()) scale_rows(view(B), compute_reciprocals(*regression.root_weights()).data(), {});
  return B;
}

/// Sets to NaN the influence norm of each of the `candidates` whose variance is zero for every b. `problem` holds the
/// random responses B, and X is their solution in working units.
///
/// The scores are compared with their own rounding errors, which are measured: in exact arithmetic yᴴr = 0 and
/// yᴴb = ℓᴴx. Forming y = Az adds ε‖Dz‖, where D is the `column_scale`.
template <FloatingScalar T>
void mark_zero_variances(const Problem<T>& problem, const Estimates<T>& estimates, const ErrorModel<T>& error_model,
                         const MatrixX<T>& Z, const MatrixX<T>& X, const VectorX<RealOf<T>>& column_scale,
                         const std::vector<Index>& candidates, VectorX<RealOf<T>>& influence_norms) {
  // The ratio of two equal errors, each estimated from 4 responses, exceeds this with probability 3e-6.
  constexpr double error_margin = 32;
  // An ordinary estimate has scores of about ‖y‖, and keeps its variance however ill conditioned A is.
  constexpr double max_relative_score = 1.0 / 16;
  const MatrixX<T> B = copy_to_matrix<T>(problem.b());
  const MatrixX<T> R = compute_residuals(problem, X);
  const auto is_zero_variance = [&](Index e, View<const T> y) {
    double score_norm = 0;
    double error = epsilon<T> * (influence_norms[e] + compute_column_norm(Z, e, column_scale.data()));
    for (Index c = 0; c < R.cols(); ++c) {
      score_norm = std::hypot(score_norm, compute_norm(error_model.compute_scores(view(R).col(c), y)));
      error = std::hypot(error, std::abs(dot(y, view(R).col(c))));
      error = std::hypot(error, std::abs(dot(y, view(B).col(c)) - estimates.apply_functional(e, X, c)));
    }
    return score_norm <= std::min(error_margin * error, max_relative_score * influence_norms[e]);
  };

  const Index block_width = get_influence_block_width(R.rows());
  for (Index first = 0; first < std::ssize(candidates); first += block_width) {
    const Index count = std::min(block_width, std::ssize(candidates) - first);
    const Index* indices = candidates.data() + first;
    MatrixX<T> Z_block = make_uninitialised_matrix<T>(Z.rows(), count);
    copy_block<T>(view(Z), {}, {0, indices}, view(Z_block));
    const MatrixX<T> Y = compute_influence_block<T>(problem, view(Z_block), estimates.is_intercept(indices[count - 1]));
    parallel_ranges(count, compute_grain_size(R.size()), [&](Index from, Index size) {
      for (Index c = from; c < from + size; ++c) {
        if (is_zero_variance(indices[c], view(Y).col(c))) influence_norms[indices[c]] = not_computed<T>;
      }
    });
  }
}

}  // namespace sketchls::detail
