#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/iterate/coordinate_descent.hpp>
#include <sketchls/solvers/lasso/data.hpp>
#include <sketchls/solvers/local_model.hpp>

namespace sketchls::detail {

/// Proximal Newton steps for the LASSO on a subset of the columns, whose Gram entries are computed once and cached.
/// The gradient always comes from the data, so the precision of the entries sets the rate, not the accuracy.
template <RealScalar T>
class WorkingSet {
 public:
  using Double = DoubleFor<T>;
  using Vector = VectorX<Double>;
  using Point = typename LassoData<T>::Point;

  explicit WorkingSet(const LassoData<T>& data) : data_(data) {}

  [[nodiscard]] Index size() const { return std::ssize(active_indices_); }
  [[nodiscard]] bool is_reduced_precision() const { return precision_ != Precision::Full; }

  /// The Gram entries of the active columns.
  [[nodiscard]] CachedGram<Double> get_gram_entries() const {
    constexpr double distortion = 2;
    const double resolution = std::max(compute_gram_rank_threshold<Double>(data_.cols(), precision_),
                                       16 * std::sqrt(data_.cost.entry_error()));
    if (data_.has_gram()) return {view(data_.gram), {}, resolution, distortion};
    return {view(H_), compute_local_indices(), resolution, distortion};
  }

  /// Adds the support of x, and the columns nearest to entering it. Returns whether there were any.
  bool add_violators(const Point& point, const PenaltyWeights<double>& penalty) {
    const Index n = data_.cols();
    if (size() == n) return false;
    if (data_.has_gram()) {
      add_all_columns();
      return true;
    }
    const auto compute_excess = [&](Index j) {
      return (penalty.get_feasible_magnitude(point.g[j]) - penalty.l1[j]) / data_.norms[j];
    };
    const std::vector<Index> local_indices = compute_local_indices();
    std::vector<Index> entering_indices;
    std::vector<Index> candidates;
    Index violator_count = 0;
    for (Index j = 0; j < n; ++j) {
      if (local_indices[j] >= 0 || data_.norms[j] == 0) continue;
      if (point.x[j] != 0) {
        entering_indices.push_back(j);
      } else if (penalty.get_feasible_magnitude(point.g[j]) > candidate_ratio * penalty.l1[j]) {
        candidates.push_back(j);
        violator_count += compute_excess(j) > 0 ? 1 : 0;
      }
    }
    if (entering_indices.empty() && violator_count == 0) return false;

    const Index support_size = (point.x.array() != 0).count();
    const Index max_added_count =
        std::min(std::max(support_size, estimate_batch_size()), data_.cost.max_gram_columns() - support_size);
    const Index count = std::min({std::ssize(candidates), 2 * violator_count + extra_column_count, max_added_count});
    std::ranges::sort(candidates, {}, [&](Index j) { return std::pair(-compute_excess(j), j); });
    entering_indices.insert(entering_indices.end(), candidates.begin(), candidates.begin() + count);
    if (size() + std::ssize(entering_indices) >
        std::min(data_.cost.max_gram_columns(), std::max(data_.rows(), 2 * support_size))) {
      remove_zero_columns(point.x);
    }
    add_columns(std::move(entering_indices));
    return true;
  }

  /// Adds columns that are not in the set.
  void add_columns(std::vector<Index> entering_indices) {
    std::ranges::sort(entering_indices);
    const Index old_size = size();
    active_indices_.insert(active_indices_.end(), entering_indices.begin(), entering_indices.end());
    if (!data_.cost.is_extension_cheaper(size() - old_size, size(), precision_)) return recompute_gram();

    reserve(old_size);
    const std::vector<Index> local_indices = compute_local_indices();
    std::vector<Index> sorted_indices = active_indices_;
    std::ranges::sort(sorted_indices);
    const MatrixX<Double> C =
        data_.select_columns(sorted_indices).compute_inner_products(Selection::from_list(entering_indices));
    for (Index c = 0; c < C.cols(); ++c) {
      for (Index i = 0; i < C.rows(); ++i)
        H_(local_indices[sorted_indices[i]], old_size + c) = H_(old_size + c, local_indices[sorted_indices[i]]) =
            C(i, c);
    }
  }

  /// Disables `float` permanently. Returns whether that changed the entries.
  bool use_full_precision() {
    if (!is_reduced_precision()) return false;
    float_allowed_ = false;
    recompute_gram();
    return true;
  }

  void increase_damping() { extra_damping_ *= damping_growth; }

  /// The minimiser over the active columns, which must cover the support. `gradient_error` is for a unit column.
  [[nodiscard]] Vector compute_step(const Point& point, const PenaltyWeights<double>& penalty, double gradient_error) {
    Vector x(size());
    Vector g(size());
    PenaltyWeights<double> damped{Vector(size()), Vector(size()), penalty.positive};
    for (Index p = 0; p < size(); ++p) {
      const Index j = active_indices_[p];
      const double proximal = compute_damping() * data_.error_scale[j] * data_.error_scale[j];
      x[p] = point.x[j];
      g[p] = point.g[j] + proximal * x[p];
      damped.l1[p] = penalty.l1[j];
      damped.l2[p] = penalty.l2[j] + proximal;
    }
    const MatrixX<Double>& H = data_.has_gram() ? data_.gram : H_;
    descent_.minimise(view(H).block(0, 0, size(), size()), damped, x, g, gradient_error);
    Vector next = point.x;
    for (Index p = 0; p < size(); ++p) next[active_indices_[p]] = x[p];
    return next;
  }

 private:
  /// A column whose gradient exceeds this fraction of its penalty may be added with the violators.
  static constexpr double candidate_ratio = 0.8;
  static constexpr Index extra_column_count = 8;  // candidates allowed beyond twice the violators

  static constexpr double damping_growth = 32;  // after a rejected step

  /// A proximal term, relative to the diagonal, that dominates the rounding errors in the entries and the gradient.
  /// Without it, dependent columns would make the model unbounded.
  [[nodiscard]] double compute_damping() const {
    return extra_damping_ *
           std::max<double>(is_reduced_precision() ? 8 * epsilon<float> : data_.cost.entry_error(), epsilon<T>);
  }

  /// The number of columns whose Gram matrix costs about as much as the pass of another iteration.
  [[nodiscard]] Index estimate_batch_size() const {
    const double budget = data_.cost.estimate_gram_cost(0) + 2;
    const Index max_count = std::min(data_.cols(), data_.rows() / 4);
    Index count = 16;
    while (count < max_count && data_.cost.estimate_gram_cost(count) < budget) count += count / 4;
    return count;
  }

  void add_all_columns() {
    active_indices_.resize(data_.cols());
    std::ranges::iota(active_indices_, 0);
  }

  /// Each column's index in `active_indices_`, or −1.
  [[nodiscard]] std::vector<Index> compute_local_indices() const {
    std::vector<Index> local_indices(data_.cols(), -1);
    for (Index p = 0; p < size(); ++p) local_indices[active_indices_[p]] = p;
    return local_indices;
  }

  void reserve(Index filled_size) {
    if (size() <= H_.cols()) return;
    const Index capacity =
        std::max(size(), std::min({size() + size() / 4, data_.cols(), data_.cost.max_gram_columns()}));
    MatrixX<Double> larger = make_uninitialised_matrix<double>(capacity, capacity);
    copy_block<double>(view(H_), view(larger).block(0, 0, filled_size, filled_size));
    H_ = std::move(larger);
  }

  void remove_zero_columns(const Vector& x) {
    std::vector<Index> retained;
    for (Index p = 0; p < size(); ++p) {
      if (x[active_indices_[p]] != 0) retained.push_back(p);
    }
    for (Index c = 0; c < std::ssize(retained); ++c) {
      for (Index i = 0; i < std::ssize(retained); ++i) H_(i, c) = H_(retained[i], retained[c]);
      active_indices_[c] = active_indices_[retained[c]];
    }
    active_indices_.resize(retained.size());
    descent_.reset_factor();
  }

  /// In `float` if that saves more than the extra pass that it may cost, and A is too tall to be near singular.
  void recompute_gram() {
    const double saving =
        data_.cost.estimate_gram_cost(size()) - data_.cost.estimate_gram_cost(size(), Precision::Float);
    const bool use_float =
        float_allowed_ && saving > 1 && data_.rows() > 4 * size() && data_.are_columns_safe_in_float();
    precision_ = use_float ? Precision::Float : Precision::Full;
    std::ranges::sort(active_indices_);
    const Index n = data_.cols();
    if (10 * size() > 9 * n && n <= data_.cost.max_gram_columns()) add_all_columns();  // faster to read, and final
    H_.resize(0, 0);
    H_ = data_.select_columns(active_indices_).compute_gram({}, precision_);
    descent_.reset_factor();
  }

  const LassoData<T>& data_;
  std::vector<Index> active_indices_;
  MatrixX<Double> H_;
  CoordinateDescent<Double> descent_;
  Precision precision_ = Precision::Full;
  bool float_allowed_ = true;
  double extra_damping_ = 1;
};

}  // namespace sketchls::detail
