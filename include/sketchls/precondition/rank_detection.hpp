#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/rank.hpp>
#include <sketchls/iterate/stall.hpp>
#include <sketchls/krylov/stop_criteria.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/problem/working_matrix.hpp>

// A sketch can have lower rank than A, and the rounding errors of any factor can make its rank appear higher. So if a
// singular value of a factor is within the bound on those errors, its singular vector is tested against A itself.
namespace sketchls::detail {

/// AᴴAV and ‖AV‖², for a V that may be in the null space. If the products in a row are equal, the rounding errors of
/// their sum have the same sign and accumulate. So V is split exactly into two random parts, multiplied separately.
template <FloatingScalar T>
Fused<T> compute_split_normal_product(const Operator<T>& A, const MatrixX<T>& V) {
  const Index k = V.cols();
  MatrixX<T> split_v(V.rows(), 2 * k);
  RandomStream random(default_seed);
  for (Index i = 0; i < V.size(); ++i) {
    split_v.data()[i] = V.data()[i] * static_cast<RealOf<T>>(0.5 + 0.5 * random.uniform());
    split_v.data()[V.size() + i] = V.data()[i] - split_v.data()[i];
  }
  const auto add_parts = [&](Index, View<T> Y, T* sums) {
    for (Index c = 0; c < k; ++c) {
      axpy(1, Y.col(k + c), Y.col(c));
      sums[c] += squared_norm(Y.col(c));
    }
  };
  const SweepTotals<T> totals = A.sweep({view(split_v), true, k, add_parts});
  return {copy_to_matrix<T>(view(totals.G).middle_cols(0, k)), totals.sums.real()};
}

/// Tests the smallest singular vectors of a preconditioner against A. The norm of x is ‖scale∘x‖.
template <FloatingScalar T>
class RankTest {
 public:
  using Real = RealOf<T>;

  /// The result for a random vector z that is biased towards the smallest singular vectors.
  enum class ProbeResult : std::uint8_t {
    Resolved,        ///< Solving A·x = A·z recovered z, so the columns of M are independent.
    NullVector,      ///< The component of z that was not recovered is a null vector of A.
    Underestimated,  ///< ‖Az‖ is far larger than M predicts.
    Inconclusive,
  };

  /// Once `should_stop` returns true, every test passes without further products.
  RankTest(const Operator<T>& A, const VectorX<Real>& scale, double cutoff, Poll should_stop)
      : A_(A), scale_(scale), cutoff_(cutoff), polling_{should_stop} {}

  /// Whether `sigma_min`, the smallest singular value of M's factor, is a nonzero singular value of A, although the
  /// factor's errors may reach `rounding_error_bound`.
  [[nodiscard]] bool is_resolved(const Preconditioner<T>& M, double sigma_min, double rounding_error_bound) const {
    return run_probe(M, sigma_min / rounding_error_bound, 1).first == ProbeResult::Resolved;
  }

  /// A null vector that M misses would make up about `error_ratio`² of z, and no correction can remove it. If the
  /// rounding errors of Az are equally large they can cancel it by chance, so a second probe must also converge to
  /// zero.
  [[nodiscard]] std::pair<ProbeResult, MatrixX<T>> run_probe(const Preconditioner<T>& M, double error_ratio,
                                                             int round_count, bool is_second_probe = false) const {
    MatrixX<T> y = make_random_matrix<T>(A_.cols(), 1, ~default_seed - (is_second_probe ? 1 : 0));
    scale_rows(view(y), scale_.data(), {});
    y = M.solve_adjoint(std::move(y));
    divide_entries(y, static_cast<Real>(compute_norm(y) * (is_second_probe ? 1.3 : 1)));
    MatrixX<T> z = M.solve(std::move(y));
    const double reduction = std::max(error_ratio, 1.0 / 16) / 128;
    const double zero_tolerance = reduction * compute_weighted_norm(z);
    const bool is_conclusive = is_second_probe || epsilon<T> * compute_weighted_norm(z) < reduction;
    const auto confirm_resolved = [&] {
      return is_conclusive ? std::pair(ProbeResult::Resolved, MatrixX<T>())
                           : run_probe(M, error_ratio, round_count, true);
    };
    for (int round = 0; round < round_count; ++round) {
      if (polling_.poll()) return {ProbeResult::Resolved, {}};
      Fused<T> normal = round == 0 ? normal_product<T>(A_, view(z)) : compute_split_normal_product(A_, z);
      if (round == 0 && !(normal.squared_norms[0] * epsilon<T> < 1.0 / 16)) return {ProbeResult::Underestimated, {}};
      if (is_null(normal, z, 0)) return {ProbeResult::NullVector, std::move(z)};
      ConjugateGradient<T> cg(A_, M, std::move(normal.G));
      if (compute_weighted_norm(z - cg.direction()) <= zero_tolerance) return confirm_resolved();
      RecoveryCriterion recovery{*this, z, zero_tolerance};
      cg.run(recovery, StepLimit{max_steps}, ResidualReduction{reduction / 16}, polling_);
      if (recovery.is_recovered || polling_.poll()) return confirm_resolved();
      z -= cg.solution();
    }
    return {ProbeResult::Inconclusive, {}};
  }

  /// Whether the columns after the first `rank` depend on those, to `cutoff_ratio` times the cutoff. Tests two
  /// candidate null vectors: that of the next pivot, which is the most likely to fail, and a random one. Conjugate
  /// gradients remove from them the factor's error, which is at most `rounding_error_bound`.
  [[nodiscard]] bool is_rank_confirmed(const PivotedFactor<T>& factor, Index rank, double rounding_error_bound,
                                       double cutoff_ratio = 1) const {
    constexpr int steps_per_round = 3;
    if (rank == A_.cols()) return true;
    const TriangularPreconditioner<T> M = factor.make_leading_preconditioner(rank);
    MatrixX<T> weights = make_random_matrix<T>(A_.cols() - rank, 2);
    for (Index i = 0; i < weights.rows(); ++i) weights(i, 0) = i == 0 ? 1 : 0;
    MatrixX<T> V = factor.compute_null_vectors(rank, weights);
    for (StallDetector stall(0.7, 0); !polling_.poll();) {
      Fused<T> normal = compute_split_normal_product(A_, V);
      const double max_ratio = std::max(compute_norm_ratio(normal, V, 0), compute_norm_ratio(normal, V, 1));
      if (max_ratio <= cutoff_ratio * cutoff_) return true;
      if (!(max_ratio < 16 * rounding_error_bound) || !stall.record_error(max_ratio)) return false;
      ConjugateGradient<T> cg(A_, M, std::move(normal.G));
      cg.run(StepLimit{steps_per_round}, polling_);
      V -= cg.solution();
    }
    return true;
  }

 private:
  static constexpr int max_steps = 16;

  /// Stops once the solution of A·d = A·z is within `tolerance` of z.
  struct RecoveryCriterion {
    const RankTest& test;
    const MatrixX<T>& z;
    double tolerance;
    bool is_recovered = false;

    bool should_stop(const ConjugateGradient<T>& cg) {
      return is_recovered = cg.step_count() > 0 && test.compute_weighted_norm(z - cg.solution()) <= tolerance;
    }
  };

  [[nodiscard]] double compute_weighted_norm(const MatrixX<T>& X, Index c = 0) const {
    return compute_column_norm(X, c, scale_.data());
  }

  /// ‖Av‖/‖v‖, or 0 if Av = 0: a vector supported only on zero columns has a weighted norm of 0.
  [[nodiscard]] double compute_norm_ratio(const Fused<T>& normal, const MatrixX<T>& V, Index c) const {
    return normal.squared_norms[c] == 0 ? 0 : std::sqrt(normal.squared_norms[c]) / compute_weighted_norm(V, c);
  }

  [[nodiscard]] bool is_null(const Fused<T>& normal, const MatrixX<T>& V, Index c) const {
    return compute_norm_ratio(normal, V, c) <= cutoff_;
  }

  const Operator<T>& A_;
  const VectorX<Real>& scale_;
  double cutoff_;
  Cancellation polling_;
};

/// Whether M, a factor of all the columns, proves full column rank. Its errors on unit columns are at most
/// `rounding_error_bound`. It was computed from `factored_matrix`: A, or a sketch whose own errors are far smaller.
template <FloatingScalar T>
bool has_verified_full_rank(const FactorizationRequest<T>& request, const Operator<T>& factored_matrix,
                            const Preconditioner<T>& M, double rounding_error_bound, double sigma_threshold = 0) {
  const WorkingMatrix<T>& A = request.A;
  if (count_positive(M.column_norms()) < M.cols()) return false;
  const double sigma_min = M.estimate_smallest_singular_pair(M.column_norms()).first;
  if (!(sigma_min >= sigma_threshold)) return false;
  const VectorX<RealOf<T>> scale = A.compute_error_scale(M.column_norms());
  const double lower_bound = rank_band_upper * A.null_cutoff();  // inverse iteration overestimates a singular value
  const double max_error_scale_ratio = compute_max_product(scale, M.inverse_norms());
  if (sigma_min <= max_error_scale_ratio * lower_bound && M.estimate_smallest_singular_pair(scale).first <= lower_bound)
    return false;
  const auto should_stop = [&] { return request.poll_callback(); };
  return sigma_min > rounding_error_bound ||
         RankTest<T>(factored_matrix, M.column_norms(), A.null_cutoff(), should_stop)
             .is_resolved(M, sigma_min, rounding_error_bound);
}

/// The rank at which to cut `factor` if its singular values decay through the band around the cutoff without a gap, and
/// probes on A find neither lost nor false rank there. Any rank in the band is then right, so no search is needed.
template <FloatingScalar T>
std::optional<Index> certify_gapless_cut(const PivotedFactor<T>& factor, const RankTest<T>& test, double cutoff,
                                         FactorErrors errors) {
  constexpr Index min_band_count = 6;
  const bool is_accurate = errors.column_bound < rank_band_lower * cutoff;
  // The cutoff for `float` is only a few ε, so the errors of Householder QR fill the lower half of the band.
  const Index rank =
      factor.estimate_rank((is_accurate || std::same_as<RealOf<T>, double> ? rank_band_lower : 1) * cutoff);
  const Index rank_above_band = factor.estimate_rank(2 * rank_band_upper * cutoff);
  // Rounding errors can fill the band too. Then A has no singular value below their bound, or none in the band.
  const auto is_rounding_error = [&] {
    return test.is_rank_confirmed(factor, factor.estimate_rank(errors.bound), errors.bound) ||
           test.is_rank_confirmed(factor, rank_above_band, errors.bound);
  };
  const bool is_certified = rank - rank_above_band >= min_band_count &&
                            test.is_rank_confirmed(factor, rank, errors.bound, rank_band_upper / 2) &&
                            (is_accurate || !is_rounding_error());
  return is_certified ? std::optional(rank) : std::nullopt;
}

/// The preconditioner and minimum-norm solution at the numerical rank of A. R is [A B], a sketch of it, or the
/// triangular factor of either; `is_exact` is false for a sketch. Returns nullopt if the sketch has lower rank than A.
template <FloatingScalar T>
std::optional<FactoredProblem<T>> determine_rank(const FactorizationRequest<T>& request, ConstView<T> R,
                                                 const VectorX<RealOf<T>>& norms, FactorErrors errors, bool is_exact) {
  using ProbeResult = typename RankTest<T>::ProbeResult;
  const WorkingMatrix<T>& A = request.A;
  const double cutoff = A.null_cutoff();
  const double rounding_error_bound = errors.bound = std::max(errors.bound, rank_band_upper * cutoff);
  const VectorX<RealOf<T>> scale = A.compute_error_scale(norms);
  const auto should_stop = [&] { return request.poll_callback(); };
  const RankTest<T> test(*A, scale, cutoff, should_stop);
  for (std::vector<Index> dependent;;) {
    const PivotedFactor<T> factor(R, norms, scale, cutoff, dependent);
    if (const auto rank = certify_gapless_cut(factor, test, cutoff, errors))
      return factor.truncate_to_rank(*rank, A.column_scale(), rounding_error_bound);
    Index min_rank = factor.estimate_rank(rounding_error_bound);
    Index rank = factor.get_max_rank();
    if ((is_exact && min_rank == rank) || test.is_rank_confirmed(factor, min_rank, rounding_error_bound))
      return factor.truncate_to_rank(min_rank, A.column_scale(), rounding_error_bound);
    if (!is_exact && (min_rank == rank || !test.is_rank_confirmed(factor, rank, rounding_error_bound)))
      return std::nullopt;
    // Bisection, starting with the most likely case: every ambiguous pivot is nonzero.
    for (Index middle = rank - 1; rank - min_rank > 1; middle = (min_rank + rank) / 2)
      (test.is_rank_confirmed(factor, middle, rounding_error_bound) ? rank : min_rank) = middle;
    // A rounding error may have been pivoted ahead of a smaller but nonzero singular value.
    const auto [probe_result, z] = test.run_probe(factor.make_leading_preconditioner(rank), 0, 4);
    if (probe_result == ProbeResult::Underestimated && !is_exact) return std::nullopt;
    if (probe_result != ProbeResult::NullVector)
      return factor.truncate_to_rank(rank, A.column_scale(), rounding_error_bound);
    Index max_index = 0;
    for (Index j = 0; j < z.size(); ++j) {
      if (std::abs(z(j, 0)) * scale[j] > std::abs(z(max_index, 0)) * scale[max_index]) max_index = j;
    }
    dependent.push_back(max_index);
  }
}

}  // namespace sketchls::detail
