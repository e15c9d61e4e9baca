#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/scaled.hpp>

namespace sketchls::detail {

/// diag(√w)·(A − 1·meanᵀ), and the weighted means of A's columns.
template <FloatingScalar T>
struct CentredOperator {
  OperatorPtr<T> A;
  VectorX<T> mean;
  RealOf<T> total_weight = 0;
  VectorX<T> mean_error{};  ///< The rounding error of `mean`, which was subtracted too; may be empty.
  bool is_accurate = true;  ///< False if the rank-one term cancels more than half the digits of a product.
};

template <FloatingScalar T>
OperatorPtr<T> apply_row_weights(OperatorPtr<T> A, const SharedReals<T>& root_weights) {
  return root_weights ? std::make_shared<Scaled<T>>(std::move(A), root_weights, nullptr) : A;
}

/// The column means of an already weighted A, and the total weight. The sums are multiplied by `scale` to avoid
/// overflow.
template <FloatingScalar T>
std::pair<VectorX<T>, RealOf<T>> compute_column_means(const Operator<T>& A, const SharedReals<T>& root_weights,
                                                      RealOf<T> scale = 1) {
  // Rounding errors on equal terms are correlated, and in single precision their sum would reach the rank cutoff. So in
  // `float` each row's weight is split exactly into two pseudo-random parts, which are summed separately.
  constexpr Index split_count = std::same_as<RealOf<T>, float> ? 2 : 1;
  // Rows of small weight would be lost to rounding in a sum with a large weight, so they are summed separately too.
  const RealOf<T> small_weight_threshold =
      root_weights ? find_max_abs_part(*root_weights) * std::sqrt(std::sqrt(epsilon<T>)) : 0;
  const auto is_small_weight = [&](RealOf<T> root_weight) {
    return root_weight > 0 && root_weight < small_weight_threshold;
  };
  const bool has_small_weights = root_weights && is_small_weight(find_min_positive(*root_weights));
  const Index weight_class_count = has_small_weights || A.shape().team != nullptr ? 2 : 1;
  const auto load_weights = [&](Index first, View<T> Y, T* sums) {
    std::fill_n(Y.data, Y.rows, T{1});
    if (root_weights) scale_rows(Y.col(0), root_weights->data(), {first});
    for (Index i = 0; i < Y.rows && has_small_weights; ++i) {
      if (is_small_weight(std::real(Y(i, 0)))) Y(i, 1) = std::exchange(Y(i, 0), T{0});
    }
    for (Index c = 0; c < weight_class_count; ++c) {
      sums[c] += squared_norm(Y.col(c));
      for (Index i = 0; i < Y.rows && split_count == 2; ++i) {
        const auto hash = static_cast<std::uint32_t>(first + i) * 2654435769U;
        const T unsplit = Y(i, c);
        Y(i, c) *= 0.5F + static_cast<float>(hash >> 9U) * 0x1p-24F;
        Y(i, weight_class_count + c) = unsplit - Y(i, c);
      }
    }
    if (scale != 1) multiply_entries(Y, scale);
  };
  SweepTotals<T> totals =
      A.sweep({{nullptr, A.cols(), split_count * weight_class_count}, true, weight_class_count, load_weights});
  for (Index c = 1; c < totals.G.cols(); ++c) axpy(1, view(totals.G).col(c), totals.G);
  const RealOf<T> weight = std::real(totals.sums[0] + (weight_class_count == 2 ? totals.sums[1] : T{0}));
  VectorX<T> mean(A.cols());
  for (Index j = 0; j < mean.size(); ++j) mean[j] = conjugate(totals.G(j, 0)) / (weight > 0 ? weight : 1) / scale;
  if (scale == 1 && !all_finite(mean)) {
    const VectorX<T> scaled_mean = compute_column_means(A, root_weights, overflow_guard_scale<T>).first;
    for (Index j = 0; j < mean.size(); ++j) mean[j] = is_finite(mean[j]) ? mean[j] : scaled_mean[j];
  }
  return {std::move(mean), weight};
}

/// The column means, from the products A·eⱼ. The adjoint product of a matrix-free A can have an error of many ε, which
/// would leave a constant column numerically nonzero after centring.
template <FloatingScalar T>
VectorX<T> compute_means_by_columns(const Operator<T>& A, const RealOf<T>* root_weights, RealOf<T> total_weight) {
  const auto generate = [&](Index first, Index count, int*, RealOf<T>* value) {
    for (Index i = 0; i < count; ++i) value[i] = root_weights != nullptr ? root_weights[first + i] : 1;
  };
  const MatrixX<T> sums = A.sketch({1, 0, generate});
  VectorX<T> mean(A.cols());
  for (Index j = 0; j < mean.size(); ++j) mean[j] = sums(0, j) / (total_weight > 0 ? total_weight : 1);
  return mean;
}

/// Up to 9 rows of A, sampled at equal intervals of the cumulative weight.
template <FloatingScalar T>
MatrixX<T> sample_rows_by_weight(const Operator<T>& A, const RealOf<T>* root_weights) {
  constexpr Index sample_count = 9;
  std::vector<Index> rows;
  if (root_weights == nullptr) {
    for (Index i = 0; i < A.rows(); i += A.rows() / sample_count + 1) rows.push_back(i);
  } else {
    const View<const RealOf<T>> roots{root_weights, A.rows(), 1};
    const double interval = std::pow(compute_norm(roots), 2) / sample_count;
    double remaining_weight = interval / 2;  // until the next sampled row
    constexpr Index block_size = 64;
    for (Index first = 0; first < A.rows(); first += block_size) {
      const Index end = std::min(first + block_size, A.rows());
      if (const double weight = std::pow(compute_norm(roots.middle_rows(first, end - first)), 2);
          weight <= remaining_weight) {
        remaining_weight -= weight;
        continue;
      }
      for (Index i = first; i < end; ++i) {
        remaining_weight -= static_cast<double>(root_weights[i]) * root_weights[i];
        for (; remaining_weight < 0 && std::ssize(rows) < sample_count; remaining_weight += interval) rows.push_back(i);
      }
    }
  }
  MatrixX<T> sample(std::ssize(rows), A.cols());
  A.read({0, rows.data()}, {}, view(sample));
  return sample;
}

/// The columns whose mean exceeds `ratio` times their median absolute deviation in `sample`.
template <FloatingScalar T>
std::vector<Index> find_mean_dominated_columns(const MatrixX<T>& sample, const VectorX<T>& mean, RealOf<T> ratio) {
  std::vector<Index> columns;
  for (Index j = 0; j < mean.size(); ++j) {
    Index near_mean_count = 0;
    for (Index i = 0; i < sample.rows(); ++i)
      near_mean_count += std::abs(sample(i, j) - mean[j]) < std::abs(mean[j]) / ratio;
    if (2 * near_mean_count > sample.rows()) columns.push_back(j);
  }
  return columns;
}

/// A mean up to this many times the column's deviation may be subtracted after the products.
inline constexpr float mean_dominance_threshold = 16;

/// A − 1·shiftᵀ, where `shift` holds the means that would cause cancellation if subtracted after the products.
template <FloatingScalar T>
struct ShiftedOperator {
  OperatorPtr<T> A;
  VectorX<T> shift;
  bool has_dominant_mean = true;  ///< Some mean may far exceed its column's deviation, so its rounding error matters.
  bool is_accurate = true;
};

template <FloatingScalar T>
ShiftedOperator<T> subtract_dominant_means(OperatorPtr<T> A, const VectorX<T>& mean, const RealOf<T>* root_weights) {
  constexpr Index small_column_limit = 16;  // up to here, the rank-one term's extra column is a significant cost
  constexpr float mean_error_epsilons = 16;
  const Index n = A->cols();
  ShiftedOperator<T> result{A, make_constant_vector<T>(n, 0)};
  if (!A->shape().has_rows()) return result;
  const MatrixX<T> sample = sample_rows_by_weight(*A, root_weights);
  const std::vector<Index> dominated = find_mean_dominated_columns<T>(sample, mean, mean_dominance_threshold / 2);
  result.has_dominant_mean = !dominated.empty();
  for (const Index j : dominated) result.shift[j] = mean[j];
  if (A->shape().is_dense() && (result.has_dominant_mean || n <= small_column_limit)) result.shift = mean;
  // The mean of a constant column has a rounding error, which would not cancel exactly after the products.
  for (const Index j : dominated) {
    const T entry = sample(sample.rows() / 2, j);
    if (std::abs(entry - mean[j]) <= mean_error_epsilons * epsilon<T> * std::abs(mean[j])) result.shift[j] = entry;
  }
  if (find_max_abs_part(result.shift) == 0) return result;
  result.A = A->shifted(result.shift, root_weights);
  if (!result.A) return {A, make_constant_vector<T>(n, 0)};

  // Under stiff weights, the mean of a sparse column can dominate too. Such a column is made dense, within a memory
  // limit.
  const auto find_unshifted_columns = [&](RealOf<T> ratio) {
    std::vector<Index> columns = find_mean_dominated_columns<T>(sample, mean, ratio);
    std::erase_if(columns, [&](Index j) { return result.shift[j] != T{0}; });
    return columns;
  };
  const std::vector<Index> unshifted =
      find_unshifted_columns(root_weights != nullptr ? mean_dominance_threshold : 64 * mean_dominance_threshold);
  if (unshifted.empty() || !A->shape().has_sparse_rows()) return result;
  if (A->rows() * std::ssize(unshifted) > 8 * A->shape().entries + (Index{1} << 24)) {
    result.is_accurate = find_unshifted_columns(1 / epsilon<T> / 16).empty();
    return result;
  }
  for (const Index j : unshifted) result.shift[j] = mean[j];
  result.A = A->methods()->make_copy(A, unshifted)->shifted(result.shift, root_weights);
  return result;
}

/// Centres A by a rank-one term, which preserves sparsity. A mean that far exceeds its column's deviation is subtracted
/// from the entries as they are loaded, and refined by a second pass. `name` is the argument name for error messages.
template <FloatingScalar T>
CentredOperator<T> centre_columns(const OperatorPtr<T>& A, const SharedReals<T>& root_weights, std::string_view name) {
  const RealOf<T>* weights = root_weights ? root_weights->data() : nullptr;
  auto [mean, total_weight] = compute_column_means(*apply_row_weights(A, root_weights), root_weights);
  require(is_finite(total_weight), "the sum of the weights overflows; divide them by a constant");
  require_finite(all_finite(mean), name);
  const ShiftedOperator<T> preshifted = subtract_dominant_means(A, mean, weights);
  OperatorPtr<T> shifted = apply_row_weights(preshifted.A, root_weights);
  const auto subtract_rank_one = [&](const VectorX<T>& remainder) -> OperatorPtr<T> {
    if (find_max_abs_part(remainder) == 0) return shifted;
    VectorX<T> u(A->rows());
    parallel_ranges(u.size(), compute_grain_size(1), [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) u[i] = weights != nullptr ? weights[i] : 1;
    });
    return std::make_shared<LessRankOne<T>>(shifted, std::move(u), remainder);
  };
  VectorX<T> remainder = mean - preshifted.shift;
  VectorX<T> mean_error;
  Index dominated_and_inaccurate[] = {preshifted.has_dominant_mean, !preshifted.is_accurate};
  sum_across(A->shape().team, dominated_and_inaccurate, 2);
  if (dominated_and_inaccurate[0] > 0) {
    const bool by_columns = !A->shape().has_rows() && A->cols() <= dense_factor_limit;
    const VectorX<T> error = by_columns ? compute_means_by_columns(*subtract_rank_one(remainder), weights, total_weight)
                                        : compute_column_means(*subtract_rank_one(remainder), root_weights).first;
    remainder += error;
    for (Index j = 0; j < remainder.size(); ++j) {
      if (std::abs(remainder[j]) <= 16 * epsilon<T> * std::abs(error[j]))
        remainder[j] = 0;  // the shift was the exact mean
    }
    mean_error = mean;
    mean += error;
    mean_error = (mean_error - mean) + error;
  }
  return {subtract_rank_one(remainder), std::move(mean), total_weight, std::move(mean_error),
          dominated_and_inaccurate[1] == 0};
}

}  // namespace sketchls::detail
