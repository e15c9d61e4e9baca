#pragma once

#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// A linear map from the parameters z = (x, c) to predictors c + Ax, and the penalty on x. The last entry of z is
/// always c, and stays zero without an intercept.
template <RealScalar T>
struct GlmDesign {
  OperatorPtr<T> A;
  bool intercept = false;
  double ridge = 0;
  VectorX<T> penalty_factors{};  ///< Empty for ones.
  double rank_tolerance = 0;
  Seed seed = default_seed;

  [[nodiscard]] Index cols() const { return A->cols(); }
  [[nodiscard]] const Team* get_team() const { return A->shape().team; }

  /// The ridge of coefficient j.
  [[nodiscard]] double get_penalty(Index j) const {
    return ridge * (penalty_factors.size() > 0 ? penalty_factors[j] : 1);
  }

  [[nodiscard]] Index count_unpenalised_columns() const {
    return ridge == 0 ? cols() : penalty_factors.size() - count_positive(penalty_factors);
  }

  /// The least-squares problem with these weights, which it copies.
  [[nodiscard]] Problem<T> make_problem(const VectorX<T>& weights) const {
    return {A, RegressionTerms<T>{ridge, intercept, view(weights), view(penalty_factors), rank_tolerance}};
  }

  /// The predictors for each column of Z, in one pass.
  [[nodiscard]] MatrixX<T> multiply_parameters(View<const T> Z) const {
    MatrixX<T> predictors = multiply<T>(*A, Z.middle_rows(0, cols()));
    for (Index c = 0; c < Z.cols; ++c) predictors.col(c).array() += Z(cols(), c);
    return predictors;
  }

  /// The parameters of the weighted least-squares fits to the columns of B, and the summary of that solve.
  [[nodiscard]] std::pair<MatrixX<T>, Summary> fit_least_squares(const VectorX<T>& weights, View<const T> B,
                                                                 bool needs_minimum_norm = true,
                                                                 ErasedSketch<T> sketch = {}) const {
    LeastSquares<T> solver(
        make_problem(weights),
        {.appended_rhs_count = B.cols, .rhs_count = B.cols, .needs_minimum_norm = needs_minimum_norm, .seed = seed},
        std::move(sketch));
    solver.problem().set_response(B);
    const MatrixResult<T> fit = solver.solve({});
    MatrixX<T> Z(cols() + 1, B.cols);
    copy_block<T>(view(fit.x), view(Z).middle_rows(0, cols()));
    for (Index c = 0; c < B.cols; ++c) Z(cols(), c) = fit.intercept[c];
    return {std::move(Z), static_cast<const Summary&>(fit)};
  }
};

}  // namespace sketchls::detail
