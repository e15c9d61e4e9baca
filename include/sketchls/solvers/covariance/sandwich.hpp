#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/solvers/covariance/estimates.hpp>
#include <sketchls/solvers/covariance/options.hpp>

namespace sketchls::detail {

/// The covariance Ω of the rows' errors, up to a factor. It is the identity, or has a block rrᴴ for the residuals r of
/// each row (White 1980) or of each cluster (Liang and Zeger 1986).
template <FloatingScalar T>
class ErrorModel {
 public:
  /// Throws unless `options.clusters` is empty, or has an entry for each row and at least 2 distinct values.
  ErrorModel(const Regression<T>& regression, const CovarianceOptions& options)
      : observation_count_(count_observations(regression)), group_count_(options.robust ? observation_count_ : 0) {
    if (options.clusters.empty()) return;
    const Index m = regression.matrix()->rows();
    require_size("clusters", std::ssize(options.clusters), "entries", m, "one for each row of A");
    std::unordered_map<std::int64_t, Index> index_of_label;
    cluster_of_row_.resize(m);  // A row of weight 0 has a zero residual, so its cluster is irrelevant.
    for (Index i = 0; i < m; ++i) {
      if (regression.root_weights() && (*regression.root_weights())[i] == 0) continue;
      cluster_of_row_[i] = index_of_label.try_emplace(options.clusters[i], std::ssize(index_of_label)).first->second;
    }
    group_count_ = std::ssize(index_of_label);
    if (group_count_ < 2)
      reject(format_message("clusters must have at least 2 clusters with rows of positive weight, but has {}",
                            group_count_));
  }

  [[nodiscard]] Index get_observation_count() const { return observation_count_; }
  [[nodiscard]] bool is_identity() const { return group_count_ == 0; }
  void set_residual(MatrixX<T> residual) { r_ = std::move(residual); }

  /// The factor on yᴴΩy that makes it a variance, for k parameters. With a group for each row it is m/(m − k).
  [[nodiscard]] double compute_variance_factor(Index k) const {
    const auto degrees_of_freedom = static_cast<double>(observation_count_ - k);
    if (is_identity()) return squared_norm(r_) / degrees_of_freedom;
    return static_cast<double>(group_count_) / static_cast<double>(group_count_ - 1) *
           static_cast<double>(observation_count_ - 1) / degrees_of_freedom;
  }

  /// The sum of conj(rᵢ)·yᵢ over each group of rows, for any residual r.
  [[nodiscard]] VectorX<T> compute_scores(View<const T> r, View<const T> y) const {
    VectorX<T> scores = make_constant_vector<T>(cluster_of_row_.empty() ? r.rows : group_count_, 0);
    for (Index i = 0; i < r.rows; ++i) scores[get_group(i)] += multiply_scalars(conjugate(r(i, 0)), y(i, 0));
    return scores;
  }

  /// Replaces the column y by Ωy, and returns yᴴΩy as a sum of squares.
  double apply(View<T> y) const {
    if (is_identity()) return std::pow(compute_norm(y), 2);
    const VectorX<T> scores = compute_scores(view(r_), y);
    for (Index i = 0; i < y.rows; ++i) y(i, 0) = multiply_scalars(r_(i, 0), scores[get_group(i)]);
    return std::pow(compute_norm(scores), 2);
  }

 private:
  [[nodiscard]] Index get_group(Index row) const { return cluster_of_row_.empty() ? row : cluster_of_row_[row]; }

  Index observation_count_;
  Index group_count_;
  std::vector<Index> cluster_of_row_;
  MatrixX<T> r_;
};

/// B − AX in working units, for the present right-hand sides B of `problem`.
template <FloatingScalar T>
MatrixX<T> compute_residuals(const Problem<T>& problem, const MatrixX<T>& X) {
  if (problem.empty()) return copy_to_matrix<T>(problem.b());
  MatrixX<T> R = make_uninitialised_matrix<T>(problem.b().rows, X.cols());
  static_cast<void>(compute_fused_product<T>(problem.A(), view(X), problem.b(), view(R), false));
  return R;
}

/// The number of influences, each of `row_count` entries, that are stored at a time.
inline Index get_influence_block_width(Index row_count) {
  constexpr Index max_block_entries = Index{1} << 24;
  return std::clamp<Index>(max_block_entries / std::max<Index>(row_count, 1), 1, 128);
}

/// The influences Y = AZ. If the last column of Z is that of the intercept, the influence of the mean of b is added.
template <FloatingScalar T>
MatrixX<T> compute_influence_block(const Problem<T>& problem, ConstView<T> Z, bool ends_with_intercept) {
  const Index m = problem.A().rows();
  MatrixX<T> Y = problem.empty() ? make_zero_matrix<T>(m, Z.cols) : multiply<T>(problem.A(), Z);
  if (!ends_with_intercept) return Y;
  const SharedReals<T>& root_weights = problem.regression().root_weights();
  const RealOf<T> inverse_weight = 1 / problem.regression().total_weight();
  for (Index i = 0; i < m; ++i) Y(i, Z.cols - 1) += inverse_weight * (root_weights ? (*root_weights)[i] : 1);
  return Y;
}

/// The upper triangle of YᴴΩY for the influences Y, and their norms.
template <FloatingScalar T>
struct Sandwich {
  MatrixX<T> product;
  VectorX<RealOf<T>> influence_norms;
};

/// Takes two passes for each block of estimates, and stores only that block of Y. The products go through A and not
/// through a Gram matrix, so their errors grow with the condition number and not with its square.
template <FloatingScalar T>
Sandwich<T> compute_sandwich(const Problem<T>& problem, const Estimates<T>& estimates, ConstView<T> Z,
                             const ErrorModel<T>& error_model) {
  using Real = RealOf<T>;
  const Operator<T>& A = problem.A();
  const Index m = A.rows();
  const Index p = Z.cols;
  Sandwich<T> result{make_zero_matrix<T>(p, p), VectorX<Real>(p)};
  const Index block_width = get_influence_block_width(m);
  std::vector<double> quadratic_forms(p);
  for (Index first = 0; first < p; first += block_width) {
    const Index count = std::min(block_width, p - first);
    MatrixX<T> Y =
        compute_influence_block<T>(problem, Z.middle_cols(first, count), estimates.is_intercept(first + count - 1));
    parallel_ranges(count, compute_grain_size(m), [&](Index from, Index size) {
      for (Index c = from; c < from + size; ++c) {
        result.influence_norms[first + c] = static_cast<Real>(compute_norm(view(Y).col(c)));
        quadratic_forms[first + c] = error_model.apply(view(Y).col(c));
      }
    });
    if (problem.empty() || p == 1) continue;
    const MatrixX<T> G = multiply_adjoint<T>(A, view(Y));
    add_product<T>(Z.middle_cols(0, first + count).transposed(), view(G), 1,
                   view(result.product).block(0, first, first + count, count), true);
  }
  for (Index e = 0; e < p; ++e) result.product(e, e) = static_cast<Real>(quadratic_forms[e]);
  return result;
}

}  // namespace sketchls::detail
