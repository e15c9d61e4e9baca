#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/machine_model.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/solvers/lasso/data.hpp>
#include <sketchls/solvers/lasso/options.hpp>

namespace sketchls::detail {

/// A LASSO problem prepared for the solver: weighted and centred by views, and in working units. Standardising
/// changes the penalty, not the data.
template <RealScalar T>
class LassoProblem {
 public:
  using Vector = VectorX<double>;

  /// The options have been checked, and must outlive this.
  LassoProblem(OperatorPtr<T> A, View<const T> b, const LassoOptions<T>& options)
      : options_(options),
        prepared_({std::move(A)}, b, {.intercept = options.intercept, .weights = view(options.weights)}) {
    // Exact norms of a matrix-free A take n products. Random estimates suffice unless they enter the penalty.
    const VectorX<T> norms = prepared_.equilibrate(!options.standardise);
    data_.A = prepared_.matrix().data();
    data_.b = prepared_.b();
    data_.cost = {data_.A->shape(), get_machine_model()};
    data_.squared_b = std::pow(double{prepared_.b_norms()[0]}, 2);
    data_.total_weight =
        options.weights.size() > 0 ? options.weights.template cast<double>().sum() : static_cast<double>(b.rows);
    sum_across(data_.A->shape().team, &data_.total_weight, 1);
    data_.null_cutoff = prepared_.matrix().null_cutoff();
    set_norms(norms);
  }

  [[nodiscard]] LassoData<T>& data() { return data_; }
  [[nodiscard]] const LassoData<T>& data() const { return data_; }
  [[nodiscard]] const LassoOptions<T>& options() const { return options_; }
  [[nodiscard]] const Problem<T>& prepared() const { return prepared_; }
  [[nodiscard]] double b_scale() const { return prepared_.get_rhs_scale(); }

  /// The difference between two sums of squared errors, in working units, that the solver's tolerance can cause.
  [[nodiscard]] double get_error_resolution() const { return options_.tolerance * data_.squared_b; }

  [[nodiscard]] Vector to_working_units(View<const T> x) const {
    return prepared_.scale_solution(x).template cast<double>();
  }

  /// The penalty for `data`, which has all or some of this problem's rows, with λ and the ridge times
  /// `weight_fraction`. An infinite λ holds every penalised coefficient at zero.
  [[nodiscard]] PenaltyWeights<double> make_penalty(const LassoData<T>& data, double lambda,
                                                    double weight_fraction = 1) const {
    const Index n = data.cols();
    PenaltyWeights<double> result{Vector::Zero(n), Vector::Zero(n), options_.positive};
    const double ridge = options_.ridge + (options_.l1_ratio < 1 ? lambda * (1 - options_.l1_ratio) : 0);
    for (Index j = 0; j < n; ++j) {
      const double factor = weight_fraction * get_penalty_factor(j);
      const double scale = get_penalty_scale(data, j);
      if (factor > 0) {
        result.l1[j] = multiply_by_scales(lambda * options_.l1_ratio * factor, scale, b_scale());
        result.l2[j] = multiply_by_scales(ridge * factor, scale, scale);
      }
      if (data.norms[j] > 0 && result.l1[j] < infinite_penalty && result.l2[j] < infinite_penalty * infinite_penalty)
        continue;
      result.l1[j] = infinite_penalty;
      result.l2[j] = 0;
    }
    return result;
  }

  /// The smallest λ at which every penalised coefficient is zero, given the gradient g there.
  [[nodiscard]] double compute_lambda_max(const Vector& g) const {
    double lambda_max = 0;
    for (Index j = 0; j < g.size(); ++j) {
      const double rounding = 4 * epsilon<T> * data_.error_scale[j] * std::sqrt(data_.squared_b);
      const double gradient_magnitude = options_.positive ? g[j] : std::abs(g[j]);
      if (get_penalty_factor(j) == 0 || data_.norms[j] == 0 || gradient_magnitude <= rounding) continue;
      const double scaled_lambda = gradient_magnitude / (options_.l1_ratio * get_penalty_factor(j));
      const double lambda = multiply_by_scales(scaled_lambda, 1 / get_penalty_scale(data_, j), 1 / b_scale());
      lambda_max = std::max({lambda_max, lambda, std::numeric_limits<double>::denorm_min()});
    }
    return lambda_max;
  }

  /// The λ below which neither term of the penalty dominates any column. For the ℓ₁ term it is the smallest
  /// Cauchy–Schwarz bound on the λ at which a coefficient leaves zero.
  [[nodiscard]] double compute_min_column_lambda() const {
    double lambda = std::numeric_limits<double>::max();
    for (Index j = 0; j < data_.cols(); ++j) {
      if (get_penalty_factor(j) == 0 || data_.norms[j] == 0) continue;
      const double norm = data_.norms[j] / get_penalty_scale(data_, j);
      lambda = std::min(lambda,
                        norm / (options_.l1_ratio * get_penalty_factor(j)) * (std::sqrt(data_.squared_b) / b_scale()));
      if (options_.l1_ratio < 1)
        lambda = std::min(lambda, norm * norm / ((1 - options_.l1_ratio) * get_penalty_factor(j)));
    }
    return lambda;
  }

  /// A positive λ below which the penalty is less than the rounding error of every column.
  [[nodiscard]] double get_min_lambda() const {
    return std::max(compute_min_column_lambda() * epsilon<T> * epsilon<T>, std::numeric_limits<double>::min());
  }

 private:
  /// value·first·second, even if a partial product would overflow or underflow.
  static double multiply_by_scales(double value, double first, double second) {
    if (is_normal(first * second)) return value * (first * second);
    return value * first * second;
  }

  [[nodiscard]] double get_penalty_factor(Index j) const {
    return options_.penalty_factors.size() > 0 ? options_.penalty_factors[j] : 1;
  }

  /// The scale of coefficient j in the penalty, excluding the scale of b.
  [[nodiscard]] double get_penalty_scale(const LassoData<T>& data, Index j) const {
    return options_.standardise ? data.norms[j] / std::sqrt(data.total_weight) : prepared_.get_column_scale(j);
  }

  /// A column that centring reduced to rounding error is constant. A mean that is subtracted after the products, as a
  /// rank-one term, adds to their errors.
  void set_norms(const VectorX<T>& norms) {
    // A user-defined product may sum its m terms sequentially.
    const double summation_error =
        std::min<double>(epsilon<T> * static_cast<double>(16 + data_.rows()), std::sqrt(epsilon<T>));
    const double zero_threshold = data_.A->shape().has_rows() ? 0.25 * epsilon<T> : summation_error;
    Vector squared_rank_one_norms = Vector::Zero(norms.size());
    if (const auto* centred = data_.A->as_less_rank_one()) {
      squared_rank_one_norms =
          centred->v().template cast<double>().cwiseAbs2() * centred->u().template cast<double>().squaredNorm();
    }
    if (options_.intercept)
      sum_across(data_.A->shape().team, squared_rank_one_norms.data(), squared_rank_one_norms.size());
    data_.norms = data_.error_scale = Vector::Zero(norms.size());
    for (Index j = 0; j < norms.size(); ++j) {
      data_.error_scale[j] = std::sqrt(double{norms[j]} * norms[j] + squared_rank_one_norms[j]);
      if (norms[j] > zero_threshold * prepared_.matrix().compute_offset_norm(j)) data_.norms[j] = norms[j];
    }
  }

  const LassoOptions<T>& options_;
  Problem<T> prepared_;
  LassoData<T> data_;
};

}  // namespace sketchls::detail
