#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/augmented.hpp>
#include <sketchls/problem/scaling.hpp>
#include <sketchls/solvers/stream/row_accumulator.hpp>
#include <sketchls/solvers/stream/row_block.hpp>
#include <sketchls/solvers/stream/weight_summary.hpp>

namespace sketchls::detail {

/// The triangular factor of diag(√w)·[1, A − shift, b − shift], accumulated block by block. The column of ones and the
/// shift are present only with an intercept.
///
/// The stored rows are those divided by `get_root_scale()`, with column j multiplied by `get_column_scale()[j]`. They
/// are only ever multiplied by powers of two, so forgetting adds no rounding error however often it is applied.
template <FloatingScalar T>
class StreamFactor {
 public:
  using Real = RealOf<T>;

  StreamFactor(Index n, bool intercept, const StreamSketch<T>& sketch)
      : intercept_(intercept),
        magnitudes_(make_constant_vector<Real>(n + (intercept ? 2 : 1), 0)),
        column_scale_(make_constant_vector<Real>(magnitudes_.size(), 1)),
        accumulator_(magnitudes_.size(), sketch) {}

  /// The number of columns of A.
  [[nodiscard]] Index cols() const { return magnitudes_.size() - (intercept_ ? 2 : 1); }
  [[nodiscard]] bool has_intercept() const { return intercept_; }
  [[nodiscard]] double get_root_scale() const { return root_scale_; }
  [[nodiscard]] const VectorX<Real>& get_column_scale() const { return column_scale_; }
  /// Has an entry for each column of the factor, or none before the first row.
  [[nodiscard]] const VectorX<T>& get_shift() const { return shift_; }
  /// The weights of the stored rows.
  [[nodiscard]] const WeightSummary& get_stored_weights() const { return weights_; }

  /// Whether the weights would be graded together with those of `other`, whose roots are multiplied by `other_scale`.
  [[nodiscard]] bool is_graded_with(const WeightSummary& other, double other_scale = 1) const {
    const double max_scale = std::max(root_scale_, other_scale);
    return weights_.scale_roots(root_scale_ / max_scale)
        .combine_with(other.scale_roots(other_scale / max_scale))
        .is_graded();
  }

  /// The factor of the stored rows, without the column scale.
  [[nodiscard]] MatrixX<T> compute_factor() const {
    MatrixX<T> R = accumulator_.compute_factor();
    for (Index j = 0; j < R.cols(); ++j) R.col(j) /= column_scale_[j];
    return R;
  }

  /// Multiplies the roots of all weights by `factor` ≤ 1.
  void scale_roots(double factor) {
    root_scale_ = std::max(root_scale_ * factor, std::numeric_limits<double>::min());
    if (factor > 0) return;
    update_scales(0, {}, make_constant_vector<Real>(magnitudes_.size(), 0));
    weights_ = {};
    shift_.resize(0);
  }

  /// Multiplies all weights by the factor that makes the largest 1.
  void normalize_weights() { root_scale_ = weights_.row_count > 0 ? 1 / weights_.max_root : 1; }

  void add_block(const RowBlock<T>& block) {
    if (block.weights.row_count == 0) return accumulator_.skip_rows(block.A->rows());
    const double power = extract_power_of_two(1);
    const double root_factor = 1 / root_scale_;
    VectorX<Real> scaled_roots = root_factor != 1 ? block.copy_roots() : VectorX<Real>();
    multiply_entries(scaled_roots, static_cast<Real>(root_factor));
    const Real* const roots = root_factor != 1 ? scaled_roots.data() : block.roots ? block.roots->data() : nullptr;
    const WeightSummary weights = block.weights.scale_roots(root_factor);

    VectorX<Real> magnitudes = make_constant_vector<Real>(magnitudes_.size(), static_cast<Real>(weights.max_root));
    magnitudes.tail(cols() + 1) = block.magnitudes;
    const bool updates_shift = should_update_shift(weights, power);
    const VectorX<T> shift =
        updates_shift ? choose_shift(block.compute_mean(), block.read_max_weight_row(), weights, magnitudes, power)
                      : shift_;
    if (intercept_ && weights_.scale_roots(power).combine_with(weights).is_graded()) {
      // The shift can cancel a column in all rows of large weight, and leave it far smaller than it was.
      const VectorX<Real> ones = make_constant_vector<Real>(magnitudes_.size(), 1);
      magnitudes = Augmented<T>(*block.A, block.b, roots, shift, ones, nullptr).column_sizes(ColumnSize::Magnitude);
    }
    update_scales(power, weights, include_shift_change(std::move(magnitudes), shift_, shift, power));
    if (updates_shift) update_shift(shift);

    const RowOffset offset(accumulator_.get_next_row());
    const Team* const team = accumulator_.is_additive() ? &offset : nullptr;
    accumulator_.add_block(Augmented<T>(*block.A, block.b, roots, shift_, column_scale_, team), roots);
  }

  /// `other` may be this object.
  void merge(const StreamFactor& other) {
    if (other.weights_.row_count == 0) return;
    MatrixX<T> R = other.accumulator_.compute_factor();
    const VectorX<Real> other_column_scale = other.column_scale_;
    const double power = extract_power_of_two(std::max(weights_.row_count > 0 ? root_scale_ : 0, other.root_scale_));
    const double root_factor = other.root_scale_ / root_scale_;
    const WeightSummary weights = other.weights_.scale_roots(root_factor);
    const VectorX<T> other_shift = other.shift_;
    const bool updates_shift = should_update_shift(weights, power);
    const VectorX<Real> other_magnitudes = scale_magnitudes(other.magnitudes_, root_factor);
    const VectorX<T> shift =
        updates_shift ? choose_shift(other_shift, other_shift, weights, other_magnitudes, power) : shift_;
    const VectorX<Real> magnitudes = include_shift_change(other_magnitudes, other_shift, shift, power);
    update_scales(power, weights, include_shift_change(magnitudes, shift_, shift, power));
    if (updates_shift) update_shift(shift);
    for (Index j = 0; j < R.cols(); ++j) {
      R.col(j) *=
          other_magnitudes[j] > 0 ? static_cast<Real>(root_factor * column_scale_[j] / other_column_scale[j]) : 0;
      if (intercept_) R(0, j) += R(0, 0) * get_shift_multiple(j, other_shift[j] - shift_[j]);
    }
    accumulator_.add_factor(R);
  }

 private:
  /// Under graded weights, columns are stored with at least `min_graded_magnitude`. The factor couples a column of
  /// relative weight w to the others through entries of relative size √w, whose squares must not underflow.
  static constexpr Real min_graded_magnitude = 0x1p16;
  static constexpr Real graded_magnitude = 0x1p22;

  static VectorX<Real> scale_magnitudes(VectorX<Real> magnitudes, double factor) {
    for (Real& magnitude : magnitudes)
      magnitude = static_cast<Real>(std::min<double>(magnitude * factor, std::numeric_limits<Real>::max()));
    return magnitudes;
  }

  /// Brings `root_scale_` into [target, 2·target), and returns the factor that the stored rows need in exchange.
  double extract_power_of_two(double target) {
    if (weights_.row_count == 0) root_scale_ = target;
    const double power = std::ldexp(1.0, std::ilogb(root_scale_ / target));
    root_scale_ /= power;
    return power;
  }

  /// Rounding errors are relative to the shifted columns. The shift is moved close to the mean whenever new rows
  /// with these `weights` double the total weight, so that no shifted column is much larger than the unshifted one.
  [[nodiscard]] bool should_update_shift(const WeightSummary& weights, double power) const {
    return intercept_ &&
           std::hypot(weights_.root_norm * power, weights.root_norm) > std::numbers::sqrt2 * shift_root_norm_ * power;
  }

  /// The mean of the stored rows, multiplied by `power`, together with rows of this `mean` and these `weights`.
  [[nodiscard]] VectorX<T> compute_joint_mean(VectorX<T> mean, const WeightSummary& weights, double power) {
    if (shift_.size() == 0) return mean;
    const VectorX<T> products = accumulator_.compute_first_column_products();
    VectorX<T> stored_mean = shift_;
    for (Index j = 1; j < mean.size() && std::real(products[0]) > 0; ++j)
      stored_mean[j] += products[j] / std::real(products[0]) * column_scale_[0] / column_scale_[j];
    // Starting from the mean of larger weight keeps it exact where the other weight is negligible.
    const double stored_root_norm = weights_.root_norm * power;
    if (stored_root_norm > weights.root_norm) mean.swap(stored_mean);
    const double fraction =
        std::pow(std::min(stored_root_norm, weights.root_norm) / std::hypot(stored_root_norm, weights.root_norm), 2);
    for (Index j = 1; j < mean.size(); ++j) mean[j] += (stored_mean[j] - mean[j]) * static_cast<Real>(fraction);
    return mean;
  }

  /// The shift after adding rows with this `mean`, these `weights` and these `magnitudes`, of which `row` has the
  /// largest weight. An entry of `row` is preferred to the joint mean if the two are close: it cancels exactly in a
  /// column that is constant in all rows of large weight, where the mean would leave a pivot of pure rounding error.
  [[nodiscard]] VectorX<T> choose_shift(const VectorX<T>& mean, const VectorX<T>& row, const WeightSummary& weights,
                                        const VectorX<Real>& magnitudes, double power) {
    const WeightSummary joint_weights = weights_.scale_roots(power).combine_with(weights);
    const VectorX<T>& preferred = weights.max_root * graded_root_ratio < joint_weights.max_root ? shift_ : row;
    VectorX<T> shift = compute_joint_mean(mean, weights, power);
    for (Index j = 1; j < shift.size(); ++j) {
      const double magnitude = std::max<double>(magnitudes[j], magnitudes_[j] * power);
      if (std::abs(preferred[j] - shift[j]) * joint_weights.root_norm <= magnitude) shift[j] = preferred[j];
    }
    return shift;
  }

  /// Raises `magnitudes` to cover rows whose shift changes from `old_shift`, which may be empty, to `new_shift`.
  [[nodiscard]] VectorX<Real> include_shift_change(VectorX<Real> magnitudes, const VectorX<T>& old_shift,
                                                   const VectorX<T>& new_shift, double power) const {
    const auto max_root = static_cast<Real>(std::max<double>(magnitudes[0], magnitudes_[0] * power));
    for (Index j = 0; j < old_shift.size(); ++j)
      magnitudes[j] = std::max(magnitudes[j], std::abs(new_shift[j] - old_shift[j]) * max_root);
    return scale_magnitudes(std::move(magnitudes), 1);
  }

  /// The multiple of the stored column of ones that adds `difference` to column j.
  [[nodiscard]] T get_shift_multiple(Index j, T difference) const {
    return difference * column_scale_[j] / column_scale_[0];
  }

  void update_shift(const VectorX<T>& shift) {
    VectorX<T> multiples(shift_.size());
    for (Index j = 0; j < multiples.size(); ++j) multiples[j] = get_shift_multiple(j, shift_[j] - shift[j]);
    if (multiples.size() > 0) accumulator_.add_first_column(multiples);
    shift_ = shift;
    shift_root_norm_ = weights_.root_norm;
  }

  /// Multiplies the stored rows by `power`, and prepares for new rows with these `weights` and column `magnitudes`:
  /// each column gets a scale at which squares neither overflow nor underflow.
  void update_scales(double power, const WeightSummary& weights, const VectorX<Real>& magnitudes) {
    weights_ = weights_.scale_roots(power).combine_with(weights);
    shift_root_norm_ *= power;
    const bool is_graded = weights_.is_graded();
    VectorX<Real> factors = scale_magnitudes(magnitudes_, power);
    bool has_changed = power != 1;
    for (Index j = 0; j < factors.size(); ++j) {
      const Real old_scale = column_scale_[j];
      magnitudes_[j] = std::max(factors[j], magnitudes[j]);
      const Real stored = magnitudes_[j] * old_scale;
      if (magnitudes_[j] > 0 && !(is_in_safe_range(stored) && (!is_graded || stored >= min_graded_magnitude))) {
        const Real divisor = is_graded ? graded_magnitude : 1;
        column_scale_[j] = compute_scale_factor(std::max(magnitudes_[j] / divisor, std::numeric_limits<Real>::min()));
      }
      has_changed = has_changed || column_scale_[j] != old_scale;
      if (factors[j] > 0) factors[j] = static_cast<Real>(power * column_scale_[j] / old_scale);
    }
    if (has_changed) accumulator_.scale_columns(factors, power, compute_norm_scale());
  }

  /// The column factors that undo `column_scale_` up to a common factor, which prevents overflow.
  [[nodiscard]] SharedReals<T> compute_norm_scale() const {
    const Real common_scale = compute_scale_factor(find_max_abs_part(magnitudes_));
    auto norm_scale = std::make_shared<VectorX<Real>>(magnitudes_.size());
    for (Index j = 0; j < magnitudes_.size(); ++j)
      (*norm_scale)[j] = magnitudes_[j] > 0 ? common_scale / column_scale_[j] : 0;
    return norm_scale;
  }

  bool intercept_;
  double root_scale_ = 1;
  WeightSummary weights_;
  VectorX<Real> magnitudes_;  ///< Bounds on the entries in each column of the stored rows, without the column scale.
  VectorX<Real> column_scale_;
  VectorX<T> shift_;
  double shift_root_norm_ = 0;  ///< √Σwᵢ over the stored rows for which `shift_` was chosen.
  RowAccumulator<T> accumulator_;
};

}  // namespace sketchls::detail
