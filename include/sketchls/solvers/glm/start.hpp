#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/row_sample.hpp>
#include <sketchls/solvers/glm/newton_solver.hpp>

// The null model, and the initial iterate.
namespace sketchls::detail {

template <RealScalar T>
struct NullModel {
  VectorX<DoubleFor<T>> z;  ///< The parameters of the whole model, with x = 0.
  double loss = 0;
};

/// The intercepts that fit the weighted mean of each class. They are optimal for a family without an offset.
template <RealScalar T>
VectorX<DoubleFor<T>> estimate_intercepts(const GlmObjective<T>& objective) {
  const Index K = objective.get_class_count();
  std::vector<double> sums(K + 1);  // of the responses, and of the offset
  for (Index k = 0; k < K; ++k) {
    for (Index i = k; i < objective.size(); i += K) sums[k] += double{objective.weights()[i]} * objective.y()[i];
  }
  for (Index i = 0; i < objective.offset().size(); ++i)
    sums[K] += double{objective.weights()[i]} * objective.offset()[i];
  sum_across(objective.design().get_team(), sums.data(), K + 1);
  MatrixX<DoubleFor<T>> levels(1, K);
  for (Index k = 0; k < K; ++k) {
    const double weight = objective.get_total_weight() / static_cast<double>(K);
    const double level = objective.family().compute_predictor(sums[k] / weight) - sums[K] / weight;
    levels(0, k) = objective.row_design().intercept && is_finite(level) ? level : 0;
  }
  VectorX<DoubleFor<T>> z = VectorX<DoubleFor<T>>::Zero(objective.is_multinomial() ? K : 1);
  if (objective.is_multinomial()) HelmertBasis<DoubleFor<T>>(K).contract(levels.data(), z.data(), 1);
  if (!objective.is_multinomial()) z[0] = levels(0, 0);
  return z;
}

/// Fits the model whose only predictors are any intercept and `offset`. It does not read A.
template <RealScalar T>
NullModel<T> fit_null_model(const GlmObjective<T>& objective, VectorX<T> offset) {
  const GlmDesign<T>& design = objective.row_design();
  GlmObjective<T> null_objective(
      {make_owning_operator(MatrixX<T>(design.A->rows(), 0), design.get_team()), design.intercept},
      objective.get_class_count(), objective.family(), objective.y(), objective.weights(), std::move(offset));
  GlmPoint<T> point = null_objective.evaluate(estimate_intercepts(null_objective));
  // The loss is stationary there, so its error is the square of this tolerance.
  const double tolerance = std::sqrt(epsilon<T>);
  if (point.is_usable() && point.g.squaredNorm() > tolerance * tolerance * point.curvature_sum * point.loss) {
    NewtonSolver<T> solver(null_objective, std::move(point));
    Monitor<T> monitor(GlmOptions<T>{}, 0);
    solver.run(monitor, tolerance);
    point = GlmPoint<T>(solver.point());
  }
  NullModel<T> model{VectorX<DoubleFor<T>>::Zero(objective.design().cols() + 1), point.loss};
  const Index stride = design.cols() + 1;
  for (Index c = 0; c < std::max<Index>(objective.get_class_count() - 1, 1); ++c)
    model.z[(c + 1) * stride - 1] = point.z[c];
  return model;
}

/// Fits a sample of the rows of a tall dense A to within its own sampling error. Near that fit the Hessian hardly
/// changes, so one factor of it usually serves all the steps on the whole of A.
template <RealScalar T>
std::optional<VectorX<DoubleFor<T>>> fit_row_sample(const GlmObjective<T>& objective, const NullModel<T>& null_model) {
  constexpr Index min_entries = 1 << 20;
  constexpr Index rows_per_parameter = 15;
  constexpr int max_steps = 12;
  GlmDesign<T> design = objective.row_design();
  const Shape shape = SubmatrixCost<T>(design.A->shape(), get_machine_model()).global_shape();
  const Index sample_rows = std::max(shape.rows / 16, rows_per_parameter * (shape.cols + 1));
  if (!shape.is_dense() || shape.entries < min_entries || 4 * sample_rows > shape.rows) return std::nullopt;

  const Index K = objective.get_class_count();
  const RowSampleReader<T> reader(*design.A, shape.rows, sample_rows);
  MatrixX<T> sample = make_uninitialised_matrix<T>(reader.rows(), shape.cols);
  parallel_ranges(reader.rows(), compute_grain_size(shape.cols, 64),
                  [&](Index first, Index count) { reader(first, 0, view(sample).middle_rows(first, count)); });
  const auto sample_observations = [&](const VectorX<T>& values) {
    VectorX<T> sampled(values.size() > 0 ? reader.rows() * K : 0);
    const DenseOperator<T> rows(View<const T>{values.data(), design.A->rows(), K, K, 1});
    if (sampled.size() > 0)
      RowSampleReader<T>(rows, shape.rows, sample_rows)(0, 0, {sampled.data(), reader.rows(), K, K, 1});
    return sampled;
  };
  VectorX<T> y = sample_observations(objective.y());
  VectorX<T> weights = sample_observations(objective.weights());
  VectorX<T> offset = sample_observations(objective.offset());
  design.A = make_owning_operator(std::move(sample), design.get_team());
  design.ridge *= static_cast<double>(sample_rows) / static_cast<double>(shape.rows);
  GlmObjective<T> sampled(std::move(design), K, objective.family(), std::move(y), std::move(weights),
                          std::move(offset));
  GlmPoint<T> start = sampled.evaluate(null_model.z);
  if (!start.is_usable()) return std::nullopt;
  NewtonSolver<T> solver(sampled, std::move(start));
  Monitor<T> monitor(GlmOptions<T>{.max_iterations = max_steps}, 0);
  solver.run(monitor, std::sqrt(static_cast<double>(shape.cols + 1) / static_cast<double>(sample_rows)) / 2, false);
  return solver.point().z;
}

/// Evaluates `trial`, if there is one, and falls back to the null model if that has the smaller objective.
template <RealScalar T>
GlmPoint<T> choose_start(GlmObjective<T>& objective, const NullModel<T>& null_model,
                         const std::optional<VectorX<DoubleFor<T>>>& trial) {
  if (trial) {
    GlmPoint<T> point = objective.evaluate(*trial);
    if (point.is_usable() && point.objective <= null_model.loss) return point;
  }
  GlmPoint<T> point = objective.evaluate(null_model.z);
  if (!point.is_usable()) compute_checked_magnitudes(*objective.row_design().A);
  require(point.is_usable(),
          "the deviance or its gradient overflows at x = 0: rescale A, y, the weights or the offset");
  return point;
}

}  // namespace sketchls::detail
