#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/problem/folds.hpp>
#include <sketchls/solvers/lasso/problem.hpp>

namespace sketchls::detail {

/// The Gram matrix of [A b √w] on each fold. Their sums give every training problem and the full problem, and each
/// gives its own held-out error, so cross-validation reads A once.
template <RealScalar T>
class FoldGrams {
 public:
  using Double = DoubleFor<T>;
  using Vector = VectorX<Double>;

  /// A problem on the rows outside one fold, and the means that centre them.
  struct Training {
    LassoData<T> data;
    Vector mean;
  };

  FoldGrams(const LassoProblem<T>& problem, const Folds& folds)
      : full_data_(problem.data()), folds_(folds), intercept_(problem.options().intercept) {
    MatrixX<T> appended;
    if (intercept_) {
      const SharedReals<T>& roots = problem.prepared().regression().root_weights();
      appended = make_uninitialised_matrix<T>(full_data_.b.rows, 2);
      parallel_ranges(appended.rows(), compute_grain_size(2), [&](Index first, Index count) {
        copy_block<T>(full_data_.b, {first}, {}, view(appended).block(first, 0, count, 1));
        for (Index i = first; i < first + count; ++i) appended(i, 1) = roots ? (*roots)[i] : 1;
      });
    }
    grams_ =
        compute_row_set_grams<T>(*full_data_.A, intercept_ ? View<const T>(view(appended)) : full_data_.b, folds.rows);
  }

  /// The Gram matrix of [A b].
  [[nodiscard]] MatrixX<Double> compute_total() const { return sum_grams_except(-1, full_data_.cols() + 1); }

  [[nodiscard]] Training make_training_problem(Index fold) const {
    const Index n = full_data_.cols();
    Training result{LassoData<T>{}, Vector::Zero(n + 1)};
    LassoData<T>& data = result.data;
    data.gram = sum_grams_except(fold, grams_[0].cols());
    data.error_scale = data.gram.diagonal().head(n).cwiseSqrt();
    if (intercept_) {
      result.mean = data.gram.col(n + 1).head(n + 1) / data.gram(n + 1, n + 1);
      data.gram = compute_gram_less_rank_one<double>(data.gram, result.mean);
      mirror_upper_triangle(view(data.gram));
    }
    data.norms = Vector::Zero(n);
    for (Index j = 0; j < n; ++j) {
      // Centring the training rows cancels, so a column that is constant on them retains rounding error.
      const double zero_threshold = centring_error * std::pow(full_data_.error_scale[j], 2);
      const bool is_nonzero = full_data_.norms[j] > 0 && data.gram(j, j) > (intercept_ ? zero_threshold : 0);
      if (is_nonzero) data.norms[j] = std::sqrt(data.gram(j, j));
      data.gram(j, j) = data.norms[j] * data.norms[j];
      data.error_scale[j] = std::max(data.error_scale[j], intercept_ ? full_data_.error_scale[j] : 0);
    }
    const bool is_b_nonconstant = data.gram(n, n) > (intercept_ ? centring_error * full_data_.squared_b : 0);
    if (!is_b_nonconstant) data.gram.col(n).setZero();
    data.squared_b = data.gram(n, n);
    for (Index f = 0; f < folds_.count(); ++f) data.total_weight += f != fold ? folds_.weight[f] : 0;
    return result;
  }

  /// The sums of `accumulate_errors` on a fold, for each column of coefficients fitted without it.
  [[nodiscard]] Vector sum_errors(Index fold, const Training& training, View<const Double> X) const {
    const Index n = full_data_.cols();
    MatrixX<Double> Z(grams_[fold].cols(), X.cols);
    copy_block<Double>(X, view(Z).middle_rows(0, n));
    for (Index c = 0; c < X.cols; ++c) {
      Z(n, c) = -1;
      if (intercept_) Z(n + 1, c) = -Z.col(c).head(n + 1).dot(training.mean);
    }
    const MatrixX<Double> GZ = compute_product<double>(view(grams_[fold]), view(Z));
    Vector sums = Vector::Zero(2 * X.cols);
    for (Index c = 0; c < X.cols; ++c) {
      sums[2 * c] = Z.col(c).dot(GZ.col(c));
      if (c > 0) sums[2 * c + 1] = (Z.col(c) - Z.col(c - 1)).dot(GZ.col(c) - GZ.col(c - 1));
    }
    return sums.cwiseMax(0);
  }

 private:
  static constexpr double centring_error = 64 * epsilon<double>;  // relative, in a centred Gram matrix

  [[nodiscard]] MatrixX<Double> sum_grams_except(Index fold, Index size) const {
    MatrixX<Double> sum = make_uninitialised_matrix<double>(size, size);
    for (Index j = 0; j < size; ++j) {
      sum.col(j).setZero();
      for (Index f = 0; f < folds_.count(); ++f) {
        if (f != fold) sum.col(j) += grams_[f].col(j).head(size);
      }
    }
    return sum;
  }

  const LassoData<T>& full_data_;
  const Folds& folds_;
  bool intercept_;
  std::vector<MatrixX<Double>> grams_;
};

}  // namespace sketchls::detail
