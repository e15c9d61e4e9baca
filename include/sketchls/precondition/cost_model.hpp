#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/factor/cholesky_qr.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/factor/row_sample.hpp>
#include <sketchls/operators/machine_model.hpp>
#include <sketchls/operators/storage_methods.hpp>

namespace sketchls::detail {

/// How the preconditioner will be used.
struct Workload {
  Index appended_rhs_count = 0;  ///< Right-hand sides that are factored with A, as extra columns.
  Index rhs_count = 1;           ///< Right-hand sides that are refined together.
  Index solve_count = 1;         ///< Number of solves, each with `rhs_count` columns.
  Method first_method = Method::Automatic;
  Index sketch_rows = 0;
  bool needs_exact_factor = false;  ///< The factor must be of A itself, to nearly full accuracy.
  bool needs_minimum_norm = true;   ///< Otherwise a factory need not determine the null space.
  Seed seed = default_seed;
  bool has_ridge = false;
};

inline bool is_exact_sparse_method(Method method) {
  return method == Method::SparseCholesky || method == Method::SparseQR;
}

inline constexpr double infinite_cost = std::numeric_limits<double>::infinity();

/// Estimated times, in nanoseconds, of the operations that preconditioner factories use, for one shape and machine.
template <FloatingScalar T>
class CostModel {
 public:
  CostModel(const Shape& global_shape, StorageMethodsPtr<T> storage, const Workload& workload,
            const MachineModel& machine)
      : shape_(global_shape),
        storage_(std::move(storage)),
        workload_(workload),
        machine_(machine),
        m_(static_cast<double>(global_shape.rows)),
        n_(static_cast<double>(global_shape.cols)),
        augmented_cols_(static_cast<double>(global_shape.cols + workload.appended_rhs_count)),
        entry_count_(static_cast<double>(global_shape.entries)),
        flop_rate_(machine.get_flop_rate<T>()) {}

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const StorageMethods<T>& storage() const { return *storage_; }
  [[nodiscard]] const Workload& workload() const { return workload_; }
  [[nodiscard]] const MachineModel& machine() const { return machine_; }
  [[nodiscard]] double rows() const { return m_; }
  [[nodiscard]] double cols() const { return n_; }

  /// One step of refinement in every solve: a fused product and two triangular solves.
  [[nodiscard]] double estimate_pass_cost() const {
    constexpr double blocked_speedup = 6;  // applies to four or more vectors
    constexpr double min_threaded_entries = 5e4;
    const auto k = static_cast<double>(workload_.rhs_count);
    const double substitution_cost =
        n_ * n_ * sizeof(T) / machine_.substitution_bandwidth / (k < 4 ? 1 : blocked_speedup);
    const double startup_cost = machine_.call_overhead * (entry_count_ < min_threaded_entries ? 1.5 : 4);
    return static_cast<double>(workload_.solve_count) *
           (estimate_normal_product_cost(k) + k * (machine_.row_overhead * m_ + substitution_cost) + startup_cost);
  }

  /// AᴴAX for k columns.
  [[nodiscard]] double estimate_normal_product_cost(double k) const {
    return storage_->estimate_product_cost(shape_, machine_, k);
  }

  /// AᴴY for many columns.
  [[nodiscard]] double estimate_adjoint_product_cost(double k) const {
    return estimate_read_cost(entry_count_) + 2 * entry_count_ * k / (machine_.qr_efficiency * flop_rate_);
  }

  /// 1 if the right-hand sides were not factored with A, so that the initial solution takes a pass; otherwise 0.
  [[nodiscard]] double count_initial_passes() const {
    return workload_.appended_rhs_count < workload_.rhs_count ? 1 : 0;
  }

  /// Passes of Richardson iteration with a Gram factor, where `sigma_min` is the smallest singular value of A with unit
  /// columns. The errors of 16-bit rounding are random, so they average out over the rows.
  [[nodiscard]] double estimate_refinement_passes(Precision precision, double sigma_min) const {
    constexpr double error_bound_ratio = 64;
    double contraction = estimate_gram_error<T>(shape_.cols, precision) / (error_bound_ratio * sigma_min * sigma_min);
    if (precision == Precision::Short) contraction += 0.5 * int16_rounding_error * std::sqrt(n_ / m_) / sigma_min;
    return std::max(std::ceil(std::log(epsilon<T>) / std::log(contraction) - 0.2), 1.2) + count_initial_passes();
  }

  /// Whether a Gram matrix in `precision` resolves `sigma_min`, and is faster than one in the next higher precision.
  [[nodiscard]] bool is_precision_usable(Precision precision, double sigma_min) const {
    const bool is_faster = precision == Precision::Short ? machine_.int16_speedup > 1 : std::same_as<RealOf<T>, double>;
    return sigma_min >= compute_gram_threshold<T>(shape_.cols, precision) &&
           (precision == Precision::Full || is_faster);
  }

  /// AᴴA.
  [[nodiscard]] double estimate_gram_cost(Precision precision) const {
    return storage_->estimate_gram_cost(shape_, machine_, augmented_cols_, precision);
  }

  /// SA, for an SJLT of d rows and s nonzeros in a column.
  [[nodiscard]] double estimate_sketch_cost(double d, double s) const {
    constexpr double write_slowdown = 8;  // relative to reading, because of page faults
    return write_slowdown * estimate_read_cost(d * n_) +
           storage_->estimate_sketch_cost(shape_, machine_, augmented_cols_, d, s);
  }

  /// Householder QR of a dense matrix with `rows` rows. Panel factorisation adds overhead for the first 80 columns.
  [[nodiscard]] double estimate_qr_cost(double rows) const {
    const double flops = 2 * rows * augmented_cols_ * (augmented_cols_ + std::min(2 * augmented_cols_, 80.0));
    return flops / (machine_.qr_efficiency * flop_rate_) + estimate_read_cost(rows * augmented_cols_) +
           (100 + 4 * augmented_cols_) * augmented_cols_;
  }

  [[nodiscard]] double estimate_dense_gram_cost(double rows, Precision precision) const {
    return machine_.estimate_dense_gram_cost<T>(rows, augmented_cols_, precision);
  }

  [[nodiscard]] double estimate_cholesky_cost() const { return estimate_cholesky_cost(n_); }

  /// QR of a row sample, the product with its inverse factor, the Gram matrix of that, and five steps of n³/3 flops.
  [[nodiscard]] double estimate_cholesky_qr_cost(double rows, Precision precision) const {
    const auto sample_rows = static_cast<double>(choose_sample_size(shape_.cols));
    if (should_skip_sample(static_cast<Index>(rows), shape_.cols)) rows = std::max(rows - sample_rows, 0.0);
    const double product_cost = rows * augmented_cols_ * (augmented_cols_ + 2 * MachineModel::tile_overhead_columns) /
                                (machine_.gram_efficiency * flop_rate_);
    constexpr double panel_rows = 512;
    const double page_fault_cost = (3 * n_ + panel_rows) * n_ * sizeof(T) / machine_.first_touch_bandwidth;
    return estimate_qr_cost(sample_rows) + product_cost + estimate_dense_gram_cost(rows, precision) +
           5 * estimate_cholesky_cost() + page_fault_cost;
  }

  /// `estimate_sampled_sigma_min` on `cols` columns.
  [[nodiscard]] double estimate_probe_cost(Index cols) const {
    const auto k = static_cast<double>(cols);
    const auto rows = static_cast<double>(choose_estimate_sample_size(shape_.rows, cols));
    return machine_.estimate_dense_gram_cost<T>(rows, k, Precision::Full) + estimate_cholesky_cost(k) +
           machine_.call_overhead;
  }

 private:
  [[nodiscard]] double estimate_read_cost(double entries) const { return machine_.estimate_read_cost<T>(entries); }

  [[nodiscard]] double estimate_cholesky_cost(double n) const {
    return n * n * (n / (3 * machine_.cholesky_efficiency * flop_rate_) + machine_.pivot_overhead);
  }

  Shape shape_;
  StorageMethodsPtr<T> storage_;
  Workload workload_;
  MachineModel machine_;
  double m_;
  double n_;
  double augmented_cols_;
  double entry_count_;
  double flop_rate_;  ///< Operations on T per nanosecond.
};

}  // namespace sketchls::detail
