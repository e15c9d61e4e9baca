#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/glm/objective.hpp>

// A model has no finite minimiser if and only if it has a recession direction v: one that is not penalised, moves some
// responses at an end of their range towards an exact fit, and leaves the predictors of all the others unchanged
// (Albert and Anderson, 1984; Geyer, 2009). The margin of an observation is its boundary sign times that movement.
namespace sketchls::detail {

template <RealScalar T>
struct Recession {
  VectorX<T> direction;
  std::vector<Index> observations{};  ///< Those of this process that it separates.
  std::vector<double> margins{};      ///< Of each of them.
  double max_step = infinite_cost;    ///< Beyond this, its rounding errors would change the other predictors.
};

/// Whether the penalty and the responses rule out a recession direction. It is collective.
template <RealScalar T>
bool is_separation_impossible(const GlmObjective<T>& objective) {
  const Index K = objective.get_class_count();
  // For each class, the observations that resist a decrease and an increase of its intercept; and those at a boundary.
  std::vector<Index> counts(2 * K + 1);
  for (Index first = 0; first < objective.size(); first += K) {
    for (Index k = 0; k < K; ++k) {
      const int sign = objective.get_boundary_sign(first + k);
      const bool is_included = objective.weights()[first + k] > 0;
      counts[2 * k] += is_included && sign >= 0 ? 1 : 0;
      counts[2 * k + 1] += is_included && sign <= 0 ? 1 : 0;
      counts[2 * K] += sign != 0 ? 1 : 0;
    }
  }
  sum_across(objective.design().get_team(), counts.data(), 2 * K + 1);
  const GlmDesign<T>& design = objective.row_design();
  return counts[2 * K] == 0 ||
         (design.count_unpenalised_columns() == 0 && (!design.intercept || !std::ranges::contains(counts, 0)));
}

/// Searches for a recession direction among the projections of a few trial directions on the null space of the
/// observations that are not candidates. What it returns has been verified on every observation.
template <RealScalar T>
class RecessionSearch {
 public:
  /// Z has a trial direction in each column.
  RecessionSearch(const GlmObjective<T>& objective, MatrixX<T> Z)
      : objective_(objective), design_(objective.make_margin_design()), Z_(std::move(Z)) {
    if (design_.ridge > 0) {
      VectorX<T> is_unpenalised(design_.cols());
      for (Index j = 0; j < design_.cols(); ++j) is_unpenalised[j] = design_.get_penalty(j) == 0 ? 1 : 0;
      scale_rows(view(Z_).middle_rows(0, design_.cols()), is_unpenalised.data(), {});
      design_.A = scale_columns(design_.A, is_unpenalised);
      design_.ridge = 0;
    }
    predictors_ = design_.multiply_parameters(view(Z_));
  }

  /// The margin of observation i along trial direction c.
  [[nodiscard]] double get_trial_margin(Index i, Index c) const {
    return objective_.get_boundary_sign(i) * predictors_(i, c);
  }

  /// Adds the trial direction in which the sum of the candidates' margins grows fastest.
  void add_steepest_direction(const std::vector<bool>& is_candidate) {
    MatrixX<T> signs(objective_.size(), 1);
    for (Index i = 0; i < signs.rows(); ++i)
      signs(i, 0) = static_cast<T>(is_candidate[i] ? objective_.get_boundary_sign(i) : 0);
    T sign_sum = design_.intercept ? signs.sum() : 0;
    sum_across(design_.get_team(), &sign_sum, 1);
    MatrixX<T> Z(Z_.rows(), Z_.cols() + 1);
    copy_block<T>(view(Z_), view(Z).middle_cols(0, Z_.cols()));
    const MatrixX<T> gradient = multiply_adjoint<T>(*design_.A, view(signs));
    *std::copy_n(gradient.data(), gradient.size(), &Z(0, Z_.cols())) = sign_sum;
    Z.col(Z_.cols()) /= static_cast<T>(std::max(std::pow(find_max_abs_part(gradient), 2), 1.0));
    Z_ = std::move(Z);
    predictors_ = design_.multiply_parameters(view(Z_));
  }

  /// Each round takes one least-squares solve, and drops the candidates that the best direction moves backwards, or
  /// else those that it does not move. So the rank policy decides whether the margins of all the other rows are zero.
  std::optional<Recession<T>> run(std::vector<bool> is_candidate, int max_rounds) {
    for (int round = 0; round < max_rounds; ++round) {
      VectorX<T> weights(objective_.size());
      Index counts[] = {0, 0};  // of the candidates and of the constraints
      for (Index i = 0; i < weights.size(); ++i) {
        const bool is_reference = objective_.is_multinomial() && objective_.y()[i] > 0;  // its margin is always 0
        weights[i] = objective_.weights()[i] > 0 && !is_candidate[i] && !is_reference ? 1 : 0;
        counts[0] += is_candidate[i] ? 1 : 0;
        counts[1] += weights[i] > 0 ? 1 : 0;
      }
      sum_across(design_.get_team(), counts, 2);
      if (counts[0] == 0) break;
      MatrixX<T> V = Z_;
      if (counts[1] > 0) {
        const auto [fitted, fit] = design_.fit_least_squares(weights, view(predictors_));
        if (fit.rank == design_.cols()) break;
        axpy(-1, fitted, V);
      }
      const MatrixX<T> changes = design_.multiply_parameters(view(V));
      std::optional<Verdict> best;
      for (Index c = 0; c < V.cols(); ++c) {
        Verdict verdict = examine_direction(V, changes, c, is_candidate, weights);
        if (verdict.separated_count > 0 && (!best || verdict.get_rank() < best->get_rank())) best = std::move(verdict);
      }
      if (!best) break;
      if (best->violated_count + best->unmoved_count == 0) return std::move(best->recession);
      for (const Index i : best->violated_count > 0 ? best->violated : best->unmoved) is_candidate[i] = false;
    }
    return std::nullopt;
  }

 private:
  struct Verdict {
    Recession<T> recession;
    std::vector<Index> violated{};
    std::vector<Index> unmoved{};
    Index separated_count = 0;  ///< Over all the processes, as are the next two.
    Index violated_count = 0;
    Index unmoved_count = 0;

    [[nodiscard]] std::pair<Index, Index> get_rank() const { return {violated_count, -separated_count}; }
  };

  /// A margin counts as zero up to the errors that the constraints show, and the rounding errors of the projection.
  [[nodiscard]] Verdict examine_direction(const MatrixX<T>& V, const MatrixX<T>& changes, Index c,
                                          const std::vector<bool>& is_candidate, const VectorX<T>& weights) const {
    constexpr double error_margin = 8;
    double constraint_error = 0;
    double magnitude = 0;
    double max_margin = 0;
    for (Index i = 0; i < weights.size(); ++i) {
      if (weights[i] > 0) constraint_error = std::max<double>(constraint_error, std::abs(changes(i, c)));
      if (is_candidate[i]) max_margin = std::max<double>(max_margin, objective_.get_boundary_sign(i) * changes(i, c));
      if (objective_.weights()[i] > 0) magnitude = std::max<double>(magnitude, std::abs(predictors_(i, c)));
    }
    for (double* value : {&constraint_error, &magnitude, &max_margin})
      *value = find_max_across(design_.get_team(), *value);
    const double tolerance = std::max(error_margin * constraint_error, std::pow(epsilon<T>, 0.75) * magnitude);
    Verdict verdict{Recession<T>{V.col(c)}};
    if (!(max_margin > error_margin * tolerance)) return verdict;
    for (Index i = 0; i < weights.size(); ++i) {
      if (!is_candidate[i]) continue;
      const double margin = objective_.get_boundary_sign(i) * changes(i, c);
      if (margin <= tolerance) {
        (margin < -tolerance ? verdict.violated : verdict.unmoved).push_back(i);
        continue;
      }
      verdict.recession.observations.push_back(i);
      verdict.recession.margins.push_back(margin);
    }
    Index counts[] = {std::ssize(verdict.recession.observations), std::ssize(verdict.violated),
                      std::ssize(verdict.unmoved)};
    sum_across(design_.get_team(), counts, 3);
    verdict.separated_count = counts[0];
    verdict.violated_count = counts[1];
    verdict.unmoved_count = counts[2];
    verdict.recession.max_step = std::cbrt(epsilon<T>) / find_max_across(design_.get_team(), constraint_error);
    return verdict;
  }

  const GlmObjective<T>& objective_;
  GlmDesign<T> design_;
  MatrixX<T> Z_;
  MatrixX<T> predictors_;  ///< Of the trial directions.
};

/// Moves z along each direction until the means of its observations are within about √ε of their responses. A later
/// direction ignores the observations of an earlier one, so it is applied first.
template <RealScalar T>
void follow_recessions(const GlmObjective<T>& objective, const std::vector<Recession<T>>& recessions, VectorX<T>& z) {
  const double min_margin = -std::log(epsilon<T>) / 2;
  for (auto recession = recessions.rbegin(); recession != recessions.rend(); ++recession) {
    MatrixX<T> predictors = objective.make_margin_design().multiply_parameters(view(z));
    if (objective.offset().size() > 0) axpy(1, objective.offset(), predictors);
    double step = 0;
    for (std::size_t k = 0; k < recession->observations.size(); ++k) {
      const Index i = recession->observations[k];
      const double margin = objective.family().get_boundary_sign(objective.y()[i]) * predictors(i, 0);
      step = std::max(step, (min_margin + std::max(-margin, 0.0)) / recession->margins[k]);
    }
    axpy(static_cast<T>(std::min(find_max_across(objective.design().get_team(), step), recession->max_step)),
         recession->direction, z);
  }
}

}  // namespace sketchls::detail
