#pragma once

#include <algorithm>
#include <cmath>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/machine_model.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls::detail {

/// The cost of the Gram blocks of a `Submatrix`, in passes over A. All members of a team get the same estimates, even
/// if their storage differs.
template <RealScalar T>
class SubmatrixCost {
 public:
  SubmatrixCost() = default;

  SubmatrixCost(const Shape& local_shape, const MachineModel& machine)
      : global_shape_(local_shape.whole()),
        flops_per_entry_(pass_overhead * machine.flops * machine.estimate_read_cost<T>(1)) {
    if (local_shape.team == nullptr || !local_shape.has_rows()) return;
    Index sparse_count = local_shape.has_sparse_rows() ? 1 : 0;
    sum_across(local_shape.team, &sparse_count, 1);
    global_shape_.storage = sparse_count > 0 ? Storage::Sparse : Storage::ColumnMajor;
  }

  [[nodiscard]] const Shape& global_shape() const { return global_shape_; }

  /// The cost of the Gram matrix of k columns.
  [[nodiscard]] double estimate_gram_cost(Index k, Precision precision = Precision::Full) const {
    const auto size = static_cast<double>(k);
    if (!global_shape_.has_rows()) return size;
    const double fraction = size / static_cast<double>(std::max<Index>(global_shape_.cols, 1));
    const auto entries = static_cast<double>(global_shape_.entries + global_shape_.rows + 1);
    if (global_shape_.has_sparse_rows())
      return 1 + 2 * (global_shape_.pairs * fraction * fraction + 2 * size * size) / entries;
    return (global_shape_.storage == Storage::RowMajor ? 1 : fraction) +
           size * fraction / flops_per_entry_ / (precision == Precision::Float ? 2 : 1);
  }

  /// Whether AAᵀ can be formed and stored.
  [[nodiscard]] bool can_form_row_gram() const {
    return global_shape_.has_rows() && global_shape_.team == nullptr && global_shape_.rows <= max_gram_columns();
  }
  /// The cost of forming and factoring AAᵀ.
  [[nodiscard]] double estimate_row_gram_cost() const {
    const auto m = static_cast<double>(global_shape_.rows);
    return m * m * (m / 3 + (global_shape_.is_dense() ? static_cast<double>(global_shape_.cols) : 0)) /
           flops_per_entry_ / static_cast<double>(global_shape_.entries + 1);
  }

  /// Whether adding `added_count` columns to a Gram matrix in this precision is cheaper than recomputing it.
  [[nodiscard]] bool is_extension_cheaper(Index added_count, Index total_count, Precision precision) const {
    return !global_shape_.has_rows() ||
           (global_shape_.is_dense() && (precision == Precision::Float ? 4 : 2) * added_count < total_count);
  }

  /// The maximum column count of a stored Gram matrix, which may take as much memory as A, or 32 MB if that is more.
  [[nodiscard]] Index max_gram_columns() const {
    constexpr Index small_column_limit = 2048;
    constexpr Index max_matrix_free_columns = 512;  // each column costs a pass
    return global_shape_.has_rows() ? std::max(small_column_limit, static_cast<Index>(std::sqrt(global_shape_.entries)))
                                    : max_matrix_free_columns;
  }

  /// The relative error of a Gram entry in full precision.
  [[nodiscard]] double entry_error() const { return global_shape_.has_rows() ? 64 * epsilon<double> : 16 * epsilon<T>; }

 private:
  static constexpr double pass_overhead = 1.25;  // time of a fused product relative to reading its matrix

  Shape global_shape_;
  double flops_per_entry_ = 1;  ///< In the time that a pass takes for one entry.
};

}  // namespace sketchls::detail
