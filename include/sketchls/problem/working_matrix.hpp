#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/factor/rank.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/operators/ridge.hpp>
#include <sketchls/problem/scaling.hpp>

namespace sketchls::detail {

/// What centring subtracted from the columns. A column's rounding errors are relative to its norm before centring.
template <RealScalar Real>
struct ColumnOffsets {
  VectorX<Real> means{};  ///< |mean| of each column; empty without centring.
  Real root_weight = 0;   ///< The norm of the column of ones.
  /// With stiff weights, the unweighted ratio of each column's offset norm to its centred norm. One row of large weight
  /// determines the weighted mean alone, without making the column closer to a constant.
  VectorX<Real> max_mean_ratio{};

  /// The error of a mean that underflows equals that of the smallest normal number.
  static Real clamp_mean_magnitude(double mean) {
    return static_cast<Real>(std::max<double>(mean, std::numeric_limits<Real>::min()));
  }
};

/// The matrix that solvers operate on: the scaled data, followed by any ridge rows. The unscaled x is column_scale∘x.
template <FloatingScalar T>
class WorkingMatrix {
 public:
  using Real = RealOf<T>;

  struct Settings {
    VectorX<Real> damping{};  ///< The diagonal of the ridge rows; empty for none.
    ColumnOffsets<Real> offsets{};
    double rank_tolerance = 0;
    VectorX<Real> column_scale{};  ///< Set only if the data has already been scaled.
  };

  explicit WorkingMatrix(OperatorPtr<T> data, Settings settings = {})
      : data_(std::move(data)),
        settings_(std::move(settings)),
        default_cutoff_(compute_default_null_cutoff<T>(compute_mean_row_length(data_->shape()))),
        is_scale_frozen_(is_rescaled()),
        A_(append_ridge()) {}

  const Operator<T>& operator*() const { return *A_; }
  const Operator<T>* operator->() const { return A_.get(); }
  [[nodiscard]] const OperatorPtr<T>& pointer() const { return A_; }

  /// A without the ridge rows.
  [[nodiscard]] const OperatorPtr<T>& data() const { return data_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const VectorX<Real>& damping() const { return settings_.damping; }
  [[nodiscard]] bool has_ridge() const { return damping().size() > 0; }

  /// Empty if A has not been rescaled.
  [[nodiscard]] const VectorX<Real>& column_scale() const { return settings_.column_scale; }
  [[nodiscard]] bool is_rescaled() const { return column_scale().size() > 0; }
  [[nodiscard]] Real get_column_scale(Index j) const { return is_rescaled() ? column_scale()[j] : 1; }

  /// With columns divided by their error scale, a unit x with ‖Ax‖ at most this is a null vector.
  [[nodiscard]] double null_cutoff() const {
    const double tolerance = settings_.rank_tolerance;
    return tolerance > 0 ? std::max<double>(tolerance, epsilon<T>) : default_cutoff_;
  }

  /// The value of `null_cutoff` without a `rank_tolerance`.
  [[nodiscard]] double default_cutoff() const { return default_cutoff_; }

  /// An upper limit on the norm of A with unit columns, where that is the denominator of a backward error. For a large
  /// sparse A in single precision, ε‖A‖_F exceeds singular values that count as rank, so an x with no correct digit
  /// would pass. In double precision ε‖A‖_F stays below 1e-11.
  [[nodiscard]] double max_reference_norm() const {
    return std::same_as<Real, float> ? default_cutoff_ / epsilon<T> : std::numeric_limits<double>::infinity();
  }

  /// The same matrix, with the minimum-norm solution defined by ‖metric∘x‖.
  [[nodiscard]] WorkingMatrix with_metric(VectorX<Real> metric) const {
    WorkingMatrix other = *this;
    other.settings_.column_scale = std::move(metric);
    other.freeze_scale();
    return other;
  }

  /// The norm of the offset that centring subtracted from column j.
  [[nodiscard]] Real compute_offset_norm(Index j) const {
    const ColumnOffsets<Real>& offsets = settings_.offsets;
    return offsets.means.size() > 0 ? offsets.means[j] * offsets.root_weight : 0;
  }

  /// The magnitude that each column's rounding errors are relative to. A ridge row is exact, and makes its column
  /// independent regardless of those errors.
  [[nodiscard]] SKETCHLS_NOINLINE VectorX<Real> compute_error_scale(const VectorX<Real>& norms) const {
    const ColumnOffsets<Real>& offsets = settings_.offsets;
    VectorX<Real> scale = norms;
    for (Index j = 0; j < offsets.means.size(); ++j) {
      if (has_ridge() && damping()[j] > 0) continue;
      const Real max_offset =
          offsets.max_mean_ratio.size() > 0 ? offsets.max_mean_ratio[j] * norms[j] : compute_offset_norm(j);
      scale[j] = std::hypot(norms[j], std::min(compute_offset_norm(j), max_offset));
    }
    return scale;
  }

  /// The largest error scale divided by the smallest norm, over the nonzero columns of the unscaled A.
  [[nodiscard]] SKETCHLS_NOINLINE double compute_norm_ratio(const VectorX<Real>& norms) const {
    const VectorX<Real> scale = compute_error_scale(norms);
    double min_norm = std::numeric_limits<double>::infinity();
    double max_scale = 0;
    for (Index j = 0; j < norms.size(); ++j) {
      if (norms[j] == 0) continue;
      min_norm = std::min(min_norm, static_cast<double>(norms[j]) / get_column_scale(j));
      max_scale = std::max(max_scale, static_cast<double>(scale[j]) / get_column_scale(j));
    }
    return max_scale / min_norm;
  }

  /// The column scale to apply, if any, given the `norms` that a factorisation computed. Norms that are zero, outside
  /// the safe range or not finite cost a pass, which throws if A is not finite.
  [[nodiscard]] std::optional<VectorX<Real>> compute_equilibration(const VectorX<Real>& norms) const {
    if (is_scale_frozen_ || are_in_safe_range(norms.data(), norms.size())) return std::nullopt;
    VectorX<Real> column_magnitudes = compute_magnitudes();
    for (Index j = 0; j < column_magnitudes.size(); ++j) {
      if (column_magnitudes[j] > 0 && !(is_in_safe_range(column_magnitudes[j]) && is_finite(norms[j])))
        return compute_scale_factors(std::move(column_magnitudes));
    }
    return std::nullopt;
  }

  /// Multiplies the columns by `factors`, which are powers of two, and freezes the scale.
  void rescale(VectorX<Real> factors) {
    // A view multiplies by the unscaled entries, which overflows or loses digits for extreme factors, so those need a
    // copy.
    const Real factor_limit = std::numeric_limits<Real>::max() * overflow_guard_scale<T> * epsilon<T>;
    const auto [min_factor, max_factor] = std::minmax_element(factors.data(), factors.data() + factors.size());
    data_ = scale_columns(data_, factors);
    if (*max_factor > factor_limit || *min_factor < 1 / factor_limit) data_ = make_stored_copy(data_);
    for (VectorX<Real>* scaled : {&settings_.damping, &settings_.offsets.means})
      scale_rows(view(*scaled), factors.data(), {});
    settings_.column_scale = std::move(factors);
    A_ = append_ridge();
    freeze_scale();
  }

  void freeze_scale() { is_scale_frozen_ = true; }

  /// Scales each column into the safe range, freezes the scale and returns the column norms. Throws if A is not finite.
  /// If `allow_estimate`, a matrix-free A takes `norm_probe_count` products instead of n.
  VectorX<Real> equilibrate(bool allow_estimate = false) {
    VectorX<Real> norms = measure_column_norms(allow_estimate);
    if (auto factors = is_scale_frozen_ || should_estimate_norms(allow_estimate) ? compute_scale_from_estimates(norms)
                                                                                 : compute_equilibration(norms)) {
      rescale(std::move(*factors));
      norms = measure_column_norms(allow_estimate);
    }
    freeze_scale();
    return norms;
  }

  /// Like `equilibrate` with one factor for all columns, which preserves the iterates of a gradient method. The norm of
  /// a column whose squares underflow is approximate.
  VectorX<Real> scale_uniformly() {
    VectorX<Real> norms = measure_column_norms(true);
    freeze_scale();
    if (are_in_safe_range(norms.data(), norms.size())) return norms;
    const VectorX<Real> column_magnitudes = should_estimate_norms(true) ? norms : compute_magnitudes();
    require_finite(all_finite(column_magnitudes), "A");
    if (const Real max_magnitude = find_max_abs_part(column_magnitudes); !is_in_safe_range(max_magnitude)) {
      rescale(make_constant_vector<Real>(column_magnitudes.size(), compute_scale_factor(max_magnitude)));
      norms = measure_column_norms(true);
    }
    for (Index j = 0; j < norms.size(); ++j) {
      if (!is_in_safe_range(norms[j])) norms[j] = std::max(norms[j], column_magnitudes[j] * get_column_scale(j));
    }
    return norms;
  }

  /// Throws if A is not finite.
  [[nodiscard]] VectorX<Real> compute_magnitudes() const {
    VectorX<Real> column_magnitudes = compute_checked_magnitudes(*data_);
    for (Index j = 0; j < damping().size(); ++j) column_magnitudes[j] = std::max(column_magnitudes[j], damping()[j]);
    return column_magnitudes;
  }

 private:
  /// The stored entries per row, over all processes.
  static Index compute_mean_row_length(const Shape& shape) {
    if (!shape.has_sparse_rows()) return shape.cols;
    const Shape global = shape.whole();
    return ceil_div(global.entries, std::max<Index>(global.rows, 1));
  }

  [[nodiscard]] OperatorPtr<T> append_ridge() const {
    return has_ridge() ? std::make_shared<Ridge<T>>(data_, damping()) : data_;
  }

  [[nodiscard]] bool should_estimate_norms(bool allow_estimate) const {
    return allow_estimate && !A_->shape().has_rows() && A_->cols() > norm_probe_count;
  }

  [[nodiscard]] VectorX<Real> measure_column_norms(bool allow_estimate) const {
    return should_estimate_norms(allow_estimate) ? estimate_column_norms(*A_) : compute_operator_column_norms(*A_);
  }

  /// Estimated norms are computed without squares, so they serve as magnitudes.
  [[nodiscard]] std::optional<VectorX<Real>> compute_scale_from_estimates(const VectorX<Real>& norms) const {
    require_finite(all_finite(norms), "A");
    const auto is_safe = [](Real norm) { return norm == 0 || is_in_safe_range(norm); };
    if (is_scale_frozen_ || std::all_of(norms.data(), norms.data() + norms.size(), is_safe)) return std::nullopt;
    return compute_scale_factors(norms);
  }

  OperatorPtr<T> data_;
  Settings settings_;
  double default_cutoff_;
  bool is_scale_frozen_;
  OperatorPtr<T> A_;
};

}  // namespace sketchls::detail
