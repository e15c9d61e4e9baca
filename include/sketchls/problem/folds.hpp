#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/result.hpp>

namespace sketchls::detail {

/// The folds of a cross-validation.
struct Folds {
  std::vector<std::vector<Index>> rows;  ///< The rows that each fold holds out, in ascending order.
  std::vector<double> weight;            ///< The total weight of each fold.
  std::vector<int> label;                ///< The number of each fold in `fold_of_row`.
  double total_weight = 0;

  [[nodiscard]] Index count() const { return std::ssize(rows); }
};

/// A uniformly random partition of m rows into folds whose sizes differ by at most one (Fisher–Yates).
inline std::vector<int> make_random_folds(Index m, int folds, Seed seed) {
  require_range(folds >= 2 && folds <= m, "folds", format_message("from 2 to the number of rows, {}", m), folds);
  std::vector<int> fold_of_row(m);
  RandomStream random(seed, 1);
  for (Index i = 0; i < m; ++i) {
    fold_of_row[i] = static_cast<int>(i % folds);
    std::swap(fold_of_row[i], fold_of_row[random.below(i + 1)]);
  }
  return fold_of_row;
}

/// The folds given by `labels`, or `count` random ones if it is empty. `weights` is empty, or has been checked.
/// A fold of zero weight is omitted.
template <RealScalar Real>
Folds make_folds(Index m, int count, const std::vector<int>& labels, const VectorX<Real>& weights, Seed seed) {
  const std::vector<int> fold_of_row = labels.empty() ? make_random_folds(m, count, seed) : labels;
  require_size("fold_of_row", std::ssize(fold_of_row), "entries", m, "one for each row of A");
  const auto [min_label, max_label] = std::ranges::minmax(fold_of_row);
  require_range(min_label >= 0 && max_label < m, "each entry of fold_of_row", format_message("from 0 to {}", m - 1),
                min_label < 0 ? min_label : max_label);
  std::vector<std::vector<Index>> rows(max_label + 1);
  std::vector<double> weight(max_label + 1);
  for (auto& fold_rows : rows) fold_rows.reserve(m / (max_label + 1) + 1);
  for (Index i = 0; i < m; ++i) {
    rows[fold_of_row[i]].push_back(i);
    weight[fold_of_row[i]] += weights.size() > 0 ? weights[i] : 1;
  }
  Folds folds;
  for (int label = 0; label <= max_label; ++label) {
    if (weight[label] == 0) continue;
    folds.rows.push_back(std::move(rows[label]));
    folds.weight.push_back(weight[label]);
    folds.label.push_back(label);
    folds.total_weight += weight[label];
  }
  require_range(folds.count() >= 2, "the number of folds that hold rows of positive weight", "at least 2",
                folds.count());
  return folds;
}

/// The first penalty of a list at which the training fit of some fold did not converge.
struct FoldFailure {
  Index index = std::numeric_limits<Index>::max();  ///< Of that penalty in the list.
  Status status = Status::Converged;
  std::string reason{};

  explicit operator bool() const { return status != Status::Converged; }

  /// Gives the fit to all the rows the status and reason of this failure, unless it has failed itself.
  void report(Summary& result) const {
    if (!result.converged()) {
      result.reason = format_message("the fit to all the rows did not converge {}", result.reason);
    } else if (status != Status::Converged) {
      result.status = status;
      result.reason = reason;
    }
  }
};

}  // namespace sketchls::detail
