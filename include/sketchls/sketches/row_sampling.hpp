#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/operators/rows.hpp>
#include <sketchls/sketches/leverage.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls {

/// The rule that determines the sampling probability of each row of A.
enum class Sampling : std::uint8_t {
  /// All rows have the same probability, so a row with leverage near 1 is likely to be missed.
  Uniform,
  /// Proportional to the squared row norm, so a row that determines a column of small norm may be missed.
  RowNorms,
  /// An equal mixture of `Uniform` and `RowNorms` (Needell, Srebro and Ward, 2016).
  PartiallyBiased,
  /// Proportional to the estimated leverage score, mixed with 10% of `Uniform` to allow for estimation errors.
  Leverage,
};

namespace detail {

template <RealScalar Real>
Real sum_in_parallel(const VectorX<Real>& values) {
  const auto sum_chunk = [&](Index first, Index count, View<Real> sum, int) {
    sum(0, 0) = values.segment(first, count).sum();
  };
  return sum_over_chunks<Real>(make_reduction_chunks(values.size(), values.size(), 1, false), 1, 1, sum_chunk)(0, 0);
}

/// The sampling probabilities of `rule`. `scores` are the squared row norms or the leverage scores, as the rule
/// requires.
template <RealScalar Real>
VectorX<Real> convert_to_probabilities(VectorX<Real> scores, Sampling rule) {
  require_range(rule <= Sampling::Leverage, "sampling", "an enumerator of Sampling", static_cast<int>(rule));
  const Index m = scores.size();
  const double total = sum_in_parallel(scores);
  double uniform_fraction = rule == Sampling::RowNorms ? 0 : rule == Sampling::PartiallyBiased ? 0.5 : 0.1;
  if (rule == Sampling::Uniform || total == 0) uniform_fraction = 1;
  parallel_ranges(m, compute_grain_size(2, 64), [&](Index first, Index count) {
    auto segment = scores.array().segment(first, count);
    segment = segment / (total > 0 ? total : 1) * (1 - uniform_fraction) + uniform_fraction / static_cast<double>(m);
  });
  return scores;
}

template <FloatingScalar T>
Eigen::VectorXd compute_row_probabilities(const Operator<T>& A, Sampling rule, Seed seed) {
  using Double = DoubleFor<T>;
  if (rule == Sampling::Uniform || A.cols() == 0 || A.rows() == 0)
    return convert_to_probabilities<Double>(VectorX<Double>::Zero(A.rows()), rule);
  if (rule == Sampling::Leverage) return convert_to_probabilities(estimate_leverage(A, 4, {12, seed}), rule);
  VectorX<Double> norms = compute_squared_row_norms(A);
  if (const double total = sum_in_parallel(norms); !(total > 1e-20 && is_finite(total))) {
    norms = compute_squared_row_norms(*scale_columns(as_operator(A), compute_reciprocal_magnitudes(A, false)));
  }
  return convert_to_probabilities(std::move(norms), rule);
}
SKETCHLS_COMPILED(compute_row_probabilities);

template <RealScalar Real>
struct RowPriority {
  Index row;
  Real priority;
};

/// The rows whose priority pᵢ/uᵢ exceeds `threshold`, in increasing order. uᵢ is uniform on (0, 1], and depends only on
/// (seed, i).
template <RealScalar Real>
std::vector<RowPriority<Real>> select_rows_above(const VectorX<Real>& p, double threshold, Seed seed) {
  const RandomStream random(seed, ~Seed{2});
  const Index grain = compute_grain_size(4);
  std::vector<std::vector<RowPriority<Real>>> selected(ceil_div(p.size(), grain));
  parallel_ranges(p.size(), grain, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const double u = 1 - random.uniform_at(static_cast<std::uint64_t>(i));
      if (const double priority = p[i] / u; priority > threshold) selected[first / grain].push_back({i, priority});
    }
  });
  std::vector<RowPriority<Real>> result;
  for (const auto& segment : selected) result.insert(result.end(), segment.begin(), segment.end());
  return result;
}

/// Keeps row i if its priority is above τ, so with probability πᵢ = min(1, pᵢ/τ), and scales it by 1/√πᵢ.
/// With `is_fixed_size`, τ is the (count + 1)-th largest priority, which gives E[SᴴS] = I (priority sampling: Duffield,
/// Lund and Thorup). Otherwise τ = 1/count, and the rows are sampled independently.
template <FloatingScalar T>
RowSample<T> sample_rows(const VectorX<DoubleFor<T>>& p, double count, bool is_fixed_size, Seed seed) {
  using Candidate = RowPriority<DoubleFor<T>>;
  const auto d = static_cast<Index>(count);
  // About 2·count rows exceed half the threshold, so the selection usually need not consider the others.
  std::vector<Candidate> candidates = select_rows_above(p, (is_fixed_size ? 0.5 : 1) / count, seed);
  if (is_fixed_size && std::ssize(candidates) <= d) candidates = select_rows_above(p, 0, seed);
  double threshold = is_fixed_size ? 0 : 1 / count;
  if (is_fixed_size && std::ssize(candidates) > d) {
    std::vector<Candidate> ranked = candidates;
    std::ranges::nth_element(ranked, ranked.begin() + d, std::greater<>(), &Candidate::priority);
    threshold = ranked[d].priority;
  }
  RowSample<T> sample;
  for (const auto& [i, priority] : candidates) {
    if (priority <= threshold) continue;
    sample.rows.push_back(i);
    sample.scale.push_back(static_cast<RealOf<T>>(std::sqrt(std::max(threshold / p[i], 1.0))));
  }
  return sample;
}
SKETCHLS_COMPILED(sample_rows);

}  // namespace detail

/// A sketch that samples d distinct rows of A, scaled to preserve norms in expectation.
///
/// Rows are drawn by priority sampling (Duffield, Lund and Thorup, 2007), and zero rows pad an A that has fewer than d.
/// With leverage sampling, n·ln n rows or more embed a matrix of n columns. Except under the uniform rule the sample
/// depends on A, so to sample the same rows of b, apply the sketch to [A b]. The solvers do this automatically.
/// \code
/// auto fit = sketchls::preconditioned_ls(A, b, sketchls::RowSampling<double>(8 * A.cols()));
/// \endcode
template <FloatingScalar T = double>
class RowSampling {
 public:
  /// The scalar type of the matrices that it is meant for.
  using Scalar = T;

  /// Describes the sample. Its rows are chosen when it is applied.
  /// \param rows The number of rows d, from 1 to 2147483647.
  /// \param seed The seed of its random choices.
  /// \param sampling The rule for the sampling probabilities.
  /// \throws std::invalid_argument if `rows` is out of range.
  explicit RowSampling(Index rows, Seed seed = default_seed, Sampling sampling = Sampling::Leverage)
      : rows_(detail::validate_sketch_rows(rows)), seed_(seed), sampling_(sampling) {}

  /// Returns d, the number of rows of the sketch.
  [[nodiscard]] Index rows() const { return rows_; }
  /// Returns the seed of its random choices.
  [[nodiscard]] Seed seed() const { return seed_; }
  /// Returns an independent sketch of the same kind and size, drawn from another seed.
  [[nodiscard]] RowSampling reseeded(Seed seed) const { return RowSampling(rows_, seed, sampling_); }

  /// Returns the sampled rows of [A B]. The probabilities depend on A only.
  /// \throws std::invalid_argument if A is matrix-free or distributed.
  template <FloatingScalar U>
  [[nodiscard]] MatrixX<U> apply(const Operator<U>& A, ConstView<U> B) const {
    detail::require_rows(A.shape(), "row sampling");
    const Eigen::VectorXd p = detail::compute_row_probabilities(A, sampling_, seed_);
    const auto sample = detail::sample_rows<U>(p, static_cast<double>(rows_), true, seed_);
    MatrixX<U> SA = MatrixX<U>::Zero(rows_, A.cols() + B.cols);
    sample.gather_rows(A, view(SA).middle_cols(0, A.cols()));
    if (B.cols > 0) sample.gather_rows(DenseOperator<U>(B), view(SA).middle_cols(A.cols(), B.cols));
    return SA;
  }

 private:
  Index rows_;
  Seed seed_;
  Sampling sampling_;
};

}  // namespace sketchls
