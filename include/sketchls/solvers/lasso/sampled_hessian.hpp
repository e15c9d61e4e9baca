#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/iterate/coordinate_descent.hpp>
#include <sketchls/solvers/lasso/data.hpp>

namespace sketchls::detail {

/// The Gram matrix of a sample of the rows of a tall, dense A, which predicts the support of a LASSO solution.
/// An unrepresentative sample affects the time, but not the accuracy.
template <RealScalar T>
class SampledHessian {
 public:
  using Vector = VectorX<DoubleFor<T>>;
  using Penalty = PenaltyWeights<DoubleFor<T>>;

  struct Prediction {
    Vector x;
    std::vector<Index> columns;  ///< The support of x, and the columns close to entering it.
  };

  static bool should_sample(const LassoData<T>& data) {
    constexpr Index min_rows = 64 * block_rows;
    constexpr double min_passes = 3;  // the cost of the full Gram matrix
    return data.cost.global_shape().is_dense() && !data.has_gram() &&
           data.rows() >= std::max(min_stride * data.cols(), min_rows) &&
           data.cost.estimate_gram_cost(data.cols(), Precision::Float) > min_passes && data.are_columns_safe_in_float();
  }

  /// Stratified sampling: takes one random block of rows from each group of `stride` blocks.
  SampledHessian(const LassoData<T>& data, Seed seed) : data_(data) {
    const Index n = data.cols();
    const Index stride = std::max(min_stride, data.rows() / (rows_per_column * n));
    const Index offset = data.A->shape().team != nullptr ? data.A->shape().team->first_row() : 0;
    const RandomStream random(seed);
    std::vector<Index> rows;
    for (Index s = offset / (stride * block_rows); s * stride * block_rows < offset + data.A->rows(); ++s) {
      const Index first = (s * stride + static_cast<Index>(random.at(s) % stride)) * block_rows - offset;
      for (Index i = std::max<Index>(first, 0); i < std::min(first + block_rows, data.A->rows()); ++i)
        rows.push_back(i);
    }
    const Precision precision = data.is_safe_in_float(std::sqrt(data.squared_b)) ? Precision::Float : Precision::Full;
    H_ = Submatrix<T>(*data.A, Selection::from_list(rows), Selection::all(n)).compute_gram(data.b, precision);
    H_ *= static_cast<double>(stride);
    // The model stays bounded even where the sample misses a column's large entries.
    for (Index j = 0; j < n; ++j) H_(j, j) = std::max(H_(j, j) * (1 + accuracy), 0.5 * data.norms[j] * data.norms[j]);
  }

  /// The solution for the sample alone.
  [[nodiscard]] Vector solve_sample(const Penalty& penalty) {
    const Index n = data_.cols();
    return predict({Vector::Zero(n), H_.col(n).head(n), data_.squared_b}, penalty).x;
  }

  /// A step of the iterative Hessian sketch: the true gradient, with the sample's curvature.
  [[nodiscard]] Prediction predict(typename LassoData<T>::Point point, const Penalty& penalty) {
    constexpr double margin = 0.01;  // of a column's penalty, beyond half the change in its gradient
    const Index n = data_.cols();
    const Vector initial_gradient = point.g;
    descent_.minimise(view(H_).block(0, 0, n, n), penalty, point.x, point.g,
                      accuracy * std::sqrt(point.squared_residual / static_cast<double>(H_.cols())));
    std::vector<Index> columns;
    for (Index j = 0; j < n; ++j) {
      const double uncertainty = margin * penalty.l1[j] + 0.5 * std::abs(point.g[j] - initial_gradient[j]);
      if (point.x[j] != 0 || penalty.get_feasible_magnitude(point.g[j]) + uncertainty > penalty.l1[j])
        columns.push_back(j);
    }
    return {std::move(point.x), std::move(columns)};
  }

 private:
  static constexpr Index block_rows = 64;       // consecutive rows, so that whole cache lines are used
  static constexpr Index min_stride = 16;       // the sample has at most one row in this many
  static constexpr Index rows_per_column = 24;  // more would hardly improve the prediction
  static constexpr double accuracy = 1e-4;      // of the model's solution: far below the error of sampling

  const LassoData<T>& data_;
  MatrixX<DoubleFor<T>> H_;
  CoordinateDescent<DoubleFor<T>> descent_;
};

}  // namespace sketchls::detail
