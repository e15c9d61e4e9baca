#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/covariance/covariance.hpp>
#include <sketchls/solvers/glm/objective.hpp>
#include <sketchls/solvers/glm/robust_scale.hpp>

namespace sketchls::detail {

/// The dispersion and the covariances of a fitted model. Each covariance is that of a weighted least-squares problem.
/// Its weights are the expected information for the classical one, and the observed curvatures for a sandwich.
template <RealScalar T>
class GlmInference {
 public:
  /// `rank` is that of the centred A, or −1. It takes two passes, and `objective` must outlive this.
  GlmInference(GlmObjective<T>& objective, const VectorX<DoubleFor<T>>& z, Index rank) : objective_(objective) {
    // A sandwich divides the scores by the curvatures, which are therefore kept just above zero.
    objective.set_curvature_floor(std::pow(epsilon<T>, 2.0 / 3));
    const GlmPoint<T> point = objective.evaluate(z);
    curvatures_ = objective.compute_hessian_weights(point);
    information_ = curvatures_;
    const Index K = objective.get_class_count();
    for (Index first = 0; first < objective.size(); first += K)
      row_count_ += *std::max_element(&objective.weights()[first], &objective.weights()[first] + K) > 0 ? 1 : 0;
    sum_across(objective.design().get_team(), &row_count_, 1);
    parameter_count_ = static_cast<double>((rank < 0 ? objective.row_design().cols() : rank) +
                                           (objective.row_design().intercept ? 1 : 0)) *
                       static_cast<double>(std::max<Index>(K - 1, 1));
    if (!objective.is_multinomial()) compute_information(objective.compute_predictors(z));
  }

  [[nodiscard]] double get_dispersion() const { return dispersion_; }

  /// The standard errors of the parameters of the design. Unlike `compute_covariance`, it also runs on a team.
  [[nodiscard]] VectorX<T> compute_standard_errors() const {
    LeastSquares<T> solver(objective_.design().make_problem(information_), {.needs_exact_factor = true});
    solver.prepare();
    const Estimates<T> estimates(solver.problem(), {}, objective_.design().intercept);
    const VectorX<T> norms = compute_influences(solver, estimates).norms;
    VectorX<T> errors = make_constant_vector<T>(objective_.design().cols() + 1, 0);
    for (Index e = 0; e < estimates.count(); ++e)
      errors[e] = estimates.to_user_units(static_cast<T>(std::sqrt(variance_factor_) * norms[e]), e, 1);
    return errors;
  }

  /// `options` selects columns of the design. In a multinomial model, the observations of a row form one cluster.
  [[nodiscard]] MatrixX<T> compute_covariance(CovarianceOptions options) const {
    const bool is_clustered = !options.clusters.empty();
    const bool is_sandwich = options.robust || is_clustered;
    const VectorX<T>& weights = is_sandwich ? curvatures_ : information_;
    VectorX<T> response = make_constant_vector<T>(weights.size(), 0);
    for (Index i = 0; i < weights.size() && is_sandwich; ++i)
      response[i] = weights[i] > 0 ? objective_.scores()[i] / weights[i] : 0;
    if (is_sandwich && objective_.is_multinomial()) {
      List<std::int64_t> clusters(weights.size());
      for (Index i = 0; i < weights.size(); ++i) {
        const Index row = i / objective_.get_class_count();
        clusters[i] = is_clustered ? options.clusters[row] : row;
      }
      options.clusters = std::move(clusters);
    }
    double factor = is_sandwich ? 1 : options.dispersion.value_or(variance_factor_);
    if (!is_sandwich) options.dispersion = 1;
    const bool is_selection = !options.columns.empty();
    LeastSquares<T> solver(objective_.make_hessian_design(weights).make_problem(weights),
                           {.appended_rhs_count = 1, .needs_exact_factor = !is_selection});
    solver.problem().set_response(view(response));
    solver.prepare();
    MatrixX<T> C = Covariance<T>(solver, options, {})(view(response));
    if (is_sandwich) {
      // Replaces the small-sample factor of least squares. That of statsmodels' GLM is for clusters alone.
      const auto observation_count = static_cast<double>(count_positive(weights));
      factor = (observation_count - parameter_count_) / (observation_count - 1) *
               (is_clustered ? (row_count_ - 1) / (row_count_ - parameter_count_) : (row_count_ - 1) / row_count_);
    }
    multiply_entries(C, static_cast<T>(factor));
    return C;
  }

 private:
  /// The curvature is linear in y, so its expectation is its value at y = μ.
  void compute_information(VectorX<T> predictors) {
    constexpr Index block_size = GlmObjective<T>::block_size;
    const ErasedFamily& family = objective_.family();
    const VectorX<T>& weights = objective_.weights();
    double sums[] = {0, 0};  // Pearson's χ², and the weight of the rows in the quadratic part of Huber's loss
    for (Index first = 0; first < predictors.size(); first += block_size) {
      const Index count = std::min(block_size, predictors.size() - first);
      const GlmBlock eta = GlmObjective<T>::load_block(predictors.data() + first, count, 0);
      GlmBlock mean;
      for (Index i = 0; i < block_size; ++i) mean[i] = family.compute_mean(eta[i]);
      const GlmTerms terms = family.evaluate(mean, eta);
      for (Index i = first; i < first + count; ++i) {
        if (weights[i] == 0) continue;
        const auto information = static_cast<T>(weights[i] * terms.curvature[i - first]);
        if (objective_.get_boundary_sign(i) == 0 || information > information_[i] || family.has_dispersion)
          information_[i] = information;
        sums[0] += information > 0 ? std::pow(double{objective_.scores()[i]}, 2) / information : 0;
        sums[1] += curvatures_[i] == weights[i] ? weights[i] : 0;
      }
    }
    if (!family.has_dispersion) return;
    sum_across(objective_.design().get_team(), sums, 2);
    dispersion_ = row_count_ > parameter_count_ ? sums[0] / (row_count_ - parameter_count_) : not_computed<double>;
    variance_factor_ = dispersion_;
    if (!family.huber_delta) return;
    // Huber's (1981) formula, which statsmodels calls H1.
    const double fraction = sums[1] / objective_.get_total_weight();
    variance_factor_ *= std::pow((1 + parameter_count_ / row_count_ * (1 - fraction) / fraction) / fraction, 2);
    dispersion_ = std::pow(compute_robust_scale(objective_, std::move(predictors)), 2);
  }

  const GlmObjective<T>& objective_;
  VectorX<T> curvatures_;
  VectorX<T> information_;
  double row_count_ = 0;  ///< Of positive weight.
  double parameter_count_ = 0;
  double dispersion_ = 1;
  double variance_factor_ = 1;  ///< The classical covariance over the inverse of the information matrix.
};

}  // namespace sketchls::detail
