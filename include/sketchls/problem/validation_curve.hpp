#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/problem/folds.hpp>

namespace sketchls::detail {

/// The errors of one penalty for one right-hand side: weighted sums of squares, with b in working units.
struct ValidationError {
  double squares = 0;                ///< Of the errors in predicting the held-out rows.
  double distance = 0;               ///< Of the change in those predictions from the previous penalty; 0 for the first.
  double training_squares = 0;       ///< Of the residuals on the training rows. Only `lasso_cv` sets this and the rest.
  double standard_error = 0;         ///< That of the mean held-out error, from its variance over the folds.
  std::vector<double> fold_means{};  ///< The mean held-out error of each fold.
};

struct PenaltyScore {
  double penalty;
  std::vector<ValidationError> errors;  ///< For each right-hand side.
};

/// The validation errors of a descending list of penalties.
struct ValidationCurve {
  std::vector<PenaltyScore> scores;
  FoldFailure failure;

  ValidationCurve(const std::vector<double>& penalties, Index rhs_count) {
    for (const double penalty : penalties) scores.push_back({penalty, std::vector<ValidationError>(rhs_count)});
  }

  [[nodiscard]] Index size() const { return std::ssize(scores); }

  /// The errors of the penalty with index l, for right-hand side c.
  [[nodiscard]] auto& at(this auto& self, Index l, Index c = 0) { return self.scores[l].errors[c]; }

  /// The index of the largest penalty with the minimum error for right-hand side c.
  [[nodiscard]] Index find_best(Index c = 0) const {
    const auto get_error = [c](const PenaltyScore& score) { return score.errors[c].squares; };
    return std::ranges::min_element(scores, {}, get_error) - scores.begin();
  }

  /// Adds `sums` from `accumulate_errors` to right-hand side c, for the penalties from the index `first` on.
  template <RealScalar T>
  void add_sums(const VectorX<T>& sums, Index c = 0, Index first = 0) {
    for (Index l = 0; l < sums.size() / 2; ++l) {
      at(first + l, c).squares += sums[2 * l];
      at(first + l, c).distance += sums[2 * l + 1];
    }
  }

  /// Records `fit` if it has not converged and its penalty, with index l, is finite and the largest such so far. Its
  /// reason starts with the penalty, as in "at ridge = 0.1: ".
  void record_failure(const Summary& fit, int fold_label, Index l) {
    if (fit.converged() || l >= failure.index || !is_finite(scores[l].penalty)) return;
    failure = {l, fit.status, format_message("the fit without fold {} did not converge {}", fold_label, fit.reason)};
  }
};

/// The sum of `get_error(fold)`. Its variance is that of the folds' own mean errors, each weighted by its fold's
/// weight.
inline ValidationError combine_folds(const Folds& folds, FunctionRef<ValidationError(Index)> get_error) {
  ValidationError sum;
  for (Index f = 0; f < folds.count(); ++f) {
    const ValidationError error = get_error(f);
    sum.squares += error.squares;
    sum.distance += error.distance;
    sum.training_squares += error.training_squares;
    sum.fold_means.push_back(error.squares / folds.weight[f]);
  }
  double variance = 0;
  for (Index f = 0; f < folds.count(); ++f) {
    const double deviation = sum.fold_means[f] - sum.squares / folds.total_weight;
    variance += folds.weight[f] / folds.total_weight * deviation * deviation;
  }
  sum.standard_error = std::sqrt(variance / static_cast<double>(folds.count() - 1));
  return sum;
}

/// For weighted errors E with a column for each penalty l, adds their `squares` to sums[2l] and their `distance` to
/// sums[2l + 1]. Overwrites E.
template <RealScalar T>
void accumulate_errors(View<T> E, T* sums) {
  for (Index l = 0; l < E.cols; ++l) {
    sums[2 * l] += squared_norm(E.col(l));
    if (l == 0) continue;
    axpy(-1, E.col(l), E.col(l - 1));
    sums[2 * l + 1] += squared_norm(E.col(l - 1));
  }
}

/// Leaves out the rows of one fold by giving them a weight of zero, so that A is not copied.
template <RealScalar T>
struct FoldSplit {
  VectorX<T> training_weights;
  VectorX<T> held_out_roots;  ///< √wᵢ on the held-out rows, and 0 on the others.

  /// `weights` has m entries, or is empty for ones.
  FoldSplit(const std::vector<Index>& held_out_rows, const VectorX<T>& weights, Index m)
      : training_weights(weights.size() > 0 ? weights : make_constant_vector<T>(m, 1)),
        held_out_roots(make_constant_vector<T>(m, 0)) {
    for (const Index i : held_out_rows) held_out_roots[i] = std::sqrt(std::exchange(training_weights[i], 0));
  }

  /// The sums of `accumulate_errors` on the held-out rows, in one pass over A. X has a column for each of the
  /// `intercepts`. `b_scale` converts b to working units.
  [[nodiscard]] VectorX<T> sum_errors(const Operator<T>& A, View<const T> b, View<const T> X,
                                      const std::vector<T>& intercepts, T b_scale) const {
    const auto add_panel = [&](Index first, View<T> Y, T* sums) {
      for (Index l = 0; l < Y.cols; ++l) {
        for (Index i = 0; i < Y.rows; ++i)
          Y(i, l) = (b(first + i, 0) - intercepts[l] - Y(i, l)) * held_out_roots[first + i] * b_scale;
      }
      accumulate_errors(Y, sums);
    };
    return A.sweep({X, false, 2 * X.cols, add_panel}).sums;
  }
};

}  // namespace sketchls::detail
