#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/solvers/covariance/estimates.hpp>

// The data determine ℓᴴx if and only if ℓ is orthogonal to the null space of A. That is tested on random null vectors.
// Below, D is the diagonal matrix of `column_scale`, the `error_scale` of the columns.
namespace sketchls::detail {

/// Random vectors v with the entries of Dv in [−1, 1). Their projections on the null space are generic null vectors.
template <FloatingScalar T>
MatrixX<T> make_null_space_probes(const VectorX<RealOf<T>>& column_scale) {
  constexpr Index probe_count = 4;  // with one, an entry of the null vector is too often small by chance
  MatrixX<T> V = make_random_matrix<T>(column_scale.size(), probe_count);
  for (Index c = 0; c < V.cols(); ++c) {
    for (Index j = 0; j < V.rows(); ++j) V(j, c) /= column_scale[j] > 0 ? column_scale[j] : 1;
  }
  return V;
}

/// The projections of those probes, for a preconditioner that stores the null space.
template <FloatingScalar T>
MatrixX<T> make_null_vectors(const Preconditioner<T>& M, const VectorX<RealOf<T>>& column_scale) {
  const MatrixX<T> V = make_null_space_probes<T>(column_scale);
  MatrixX<T> N = V;
  M.project_out_null_space(N);
  subtract_from(V, N);
  return N;
}

/// Sets to NaN the influence norm ‖y‖ of each estimate that changes along a column d of the null vectors N. Z holds
/// z = (AᴴA)⁺ℓ for each estimate.
///
/// For a determined estimate ℓᴴd = yᴴAd, so the sensitivity |ℓᴴd|/‖y‖ is at most ‖Ad‖ plus the effect of perturbing A
/// by the cutoff. That bound suffices if the spectrum has a gap at the cutoff. Without a gap, ‖y‖ nears 1/cutoff and
/// the bound holds for any ℓ. The sensitivity of an undetermined estimate is then about σ = ‖y‖/‖Dz‖, the singular
/// value that dominates its variance. So it must also be well below the geometric mean of ‖Ad‖ and σ.
template <FloatingScalar T>
void mark_undetermined(const Problem<T>& problem, const Estimates<T>& estimates, const MatrixX<T>& Z,
                       const MatrixX<T>& N, const VectorX<RealOf<T>>& column_scale,
                       VectorX<RealOf<T>>& influence_norms) {
  constexpr double gap_margin = 6;  // fitted to Gaussian bases of 45 to 1000 rows, beside one determined column
  const VectorX<RealOf<T>> product_norms =
      problem.empty() ? make_constant_vector<RealOf<T>>(N.cols(), 0) : residual_norms<T>(problem.A(), view(N));
  for (Index c = 0; c < N.cols(); ++c) {
    const double cutoff_bound =
        rank_band_upper *
        (product_norms[c] + problem.matrix().null_cutoff() * compute_column_norm(N, c, column_scale.data()));
    double max_entry = 1;  // of Dd or of its probe
    for (Index j = 0; j < N.rows(); ++j) max_entry = std::max<double>(max_entry, std::abs(N(j, c)) * column_scale[j]);
    const double product_norm = std::max<double>(product_norms[c], epsilon<T> * max_entry);
    for (Index e = 0; e < estimates.count(); ++e) {
      if (is_nan(influence_norms[e])) continue;
      const double z_norm = compute_column_norm(Z, e, column_scale.data());
      const double sigma = z_norm > 0 ? influence_norms[e] / z_norm : 1;
      const double bound = std::min(cutoff_bound, std::sqrt(product_norm * sigma * max_entry) / gap_margin);
      if (std::abs(estimates.apply_functional(e, N, c)) > bound * influence_norms[e])
        influence_norms[e] = not_computed<T>;
    }
  }
}

}  // namespace sketchls::detail
