#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/glm/objective.hpp>
#include <sketchls/solvers/lasso/problem.hpp>
#include <sketchls/solvers/lasso/solver.hpp>

namespace sketchls::detail {

/// The quadratic model of a loss, with its exact gradient and the Hessian of one point, as a LASSO problem. If it holds
/// the whole Gram matrix, later points reuse that, and their steps do not read A.
template <RealScalar T>
class QuadraticLassoModel {
 public:
  using Vector = VectorX<DoubleFor<T>>;
  using Penalty = PenaltyWeights<DoubleFor<T>>;

  struct Step {
    Vector direction;
    double decrease = 0;  ///< Of the model and the penalty.
    double gap = 0;       ///< The model's duality gap at the end of the step.
    bool is_converged = false;
  };

  /// `point` is the last that `objective` evaluated. Steps are solved to a duality gap of `max_gap`, and the deviance
  /// stays below `max_deviance`.
  QuadraticLassoModel(const GlmObjective<T>& objective, const GlmPoint<T>& point, bool use_gram, double max_gap,
                      double max_deviance)
      : options_{.intercept = objective.design().intercept, .weights = objective.compute_hessian_weights(point)},
        response_(use_gram ? make_constant_vector<T>(objective.size(), 0) : compute_working_response(objective, point)),
        problem_(objective.design().A, view(response_), options_),
        squared_residual_(4 * max_deviance) {
    LassoData<T>& data = problem_.data();
    if (use_gram) {
      data.gram = Submatrix<T>(*data.A, Selection::all(objective.size()), Selection::all(data.cols()))
                      .compute_gram(data.b, Precision::Full);
      data.A = nullptr;
      set_gradient(to_working_units(point.z), reduce_gradient(point.g));
    }
    const double scaled_gap = max_gap * std::pow(problem_.b_scale(), 2);
    solver_.emplace(data, std::clamp(data.squared_b > 0 ? scaled_gap / data.squared_b : 1, 4.0 * epsilon<T>, 1e-3));
  }

  QuadraticLassoModel(const QuadraticLassoModel&) = delete;
  QuadraticLassoModel& operator=(const QuadraticLassoModel&) = delete;
  ~QuadraticLassoModel() = default;

  [[nodiscard]] const VectorX<T>& get_weights() const { return options_.weights; }

  /// The norm of the terms of the weighted predictors, to which their rounding errors are proportional.
  [[nodiscard]] double compute_term_norm(const Vector& z) const {
    const Vector x = to_working_units(z);
    double sum = 0;
    for (Index j = 0; j < x.size(); ++j)
      sum +=
          std::pow(x[j] * std::hypot(problem_.data().norms[j], problem_.prepared().matrix().compute_offset_norm(j)), 2);
    return std::sqrt(sum) / problem_.b_scale();
  }

  /// Minimises the model at `point`, with a penalty on the parameters. Without the Gram matrix, `point` must be that of
  /// the constructor.
  Step compute_step(const GlmPoint<T>& point, const Penalty& penalty) {
    const LassoData<T>& data = problem_.data();
    const Index n = data.cols();
    const double b_scale = problem_.b_scale();
    Penalty scaled{Vector(n), Vector(n), penalty.positive};
    for (Index j = 0; j < n; ++j) {
      const double scale = problem_.prepared().get_column_scale(j);
      const bool is_fixed = data.norms[j] == 0 || penalty.l1[j] == infinite_penalty;
      scaled.l1[j] = is_fixed ? infinite_penalty : penalty.l1[j] * scale * b_scale;
      scaled.l2[j] = is_fixed ? 0 : penalty.l2[j] * scale * scale;
    }
    const Vector x = to_working_units(point.z);
    const Vector g = reduce_gradient(point.g);
    if (!data.A) set_gradient(x, g);
    solver_->start_at(x, scaled);
    Monitor<T> monitor(RefinementOptions<T>{}, 0);
    const auto outcome = solver_->solve(scaled, monitor);

    const auto& end = solver_->point();
    const double total_weight = problem_.prepared().regression().total_weight();
    Step step{Vector(n + 1), (end.x - x).dot(g + end.g) / 2 - scaled.compute_change(x, end.x),
              outcome.relative_gap * data.squared_b / 2 / b_scale / b_scale, outcome.status == Status::Converged};
    step.direction[n] = total_weight > 0 ? point.g[n] / total_weight : 0;
    step.decrease = step.decrease / b_scale / b_scale + point.g[n] * step.direction[n] / 2;
    for (Index j = 0; j < n; ++j) {
      step.direction[j] = end.x[j] * problem_.prepared().get_column_scale(j) / b_scale - point.z[j];
      step.direction[n] -= problem_.prepared().regression().column_means()[j] * step.direction[j];
    }
    return step;
  }

 private:
  [[nodiscard]] VectorX<T> compute_working_response(const GlmObjective<T>& objective, const GlmPoint<T>& point) const {
    const VectorX<T> z = point.z.template cast<T>();
    VectorX<T> response = objective.design().multiply_parameters(view(z));
    for (Index i = 0; i < response.size(); ++i)
      response[i] += options_.weights[i] > 0 ? objective.scores()[i] / options_.weights[i] : 0;
    return response;
  }

  [[nodiscard]] Vector to_working_units(const Vector& z) const {
    Vector x(z.size() - 1);
    for (Index j = 0; j < x.size(); ++j) x[j] = z[j] / problem_.prepared().get_column_scale(j) * problem_.b_scale();
    return x;
  }

  /// The gradient for the centred columns, in working units.
  [[nodiscard]] Vector reduce_gradient(const Vector& g) const {
    Vector reduced(g.size() - 1);
    for (Index j = 0; j < reduced.size(); ++j) {
      reduced[j] = (g[j] - problem_.prepared().regression().column_means()[j] * g[reduced.size()]) *
                   problem_.prepared().get_column_scale(j) * problem_.b_scale();
    }
    return reduced;
  }

  /// Fills in the Gram entries of a response whose gradient at x is g, and whose residual is long enough for any step.
  void set_gradient(const Vector& x, const Vector& g) {
    LassoData<T>& data = problem_.data();
    const Index n = data.cols();
    Vector products = g;
    add_combination(1, view(data.gram).block(0, 0, n, n), x, products);
    for (Index j = 0; j < n; ++j) data.gram(j, n) = data.gram(n, j) = products[j];
    data.gram(n, n) = data.squared_b =
        std::max(x.dot(products + g), 0.0) + squared_residual_ * std::pow(problem_.b_scale(), 2);
  }

  LassoOptions<T> options_;
  VectorX<T> response_;
  LassoProblem<T> problem_;
  double squared_residual_;
  std::optional<LassoSolver<T>> solver_;
};

}  // namespace sketchls::detail
