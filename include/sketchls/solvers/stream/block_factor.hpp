#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/operators/rows.hpp>
#include <sketchls/operators/scaled.hpp>
#include <sketchls/solvers/stream/row_rotation.hpp>
#include <sketchls/solvers/stream/weight_summary.hpp>

// A column can be nonzero in rows of small weight only. Its coefficient is then determined by entries of b that are far
// below ε‖b‖, so the factorisation must not add those rows to rows of large weight.

namespace sketchls::detail {

/// The rows of a block, sorted into classes within which the weights are not graded.
struct WeightClasses {
  std::vector<Index> row_order;  ///< Empty if there is only one class.
  /// Where each class starts in `row_order`, followed by an upper bound on the row count.
  std::vector<Index> class_offsets{0, std::numeric_limits<Index>::max()};

  WeightClasses() = default;

  /// `roots` are the square roots of the weights; null for ones.
  template <RealScalar Real>
  WeightClasses(const Real* roots, Index rows) {
    const WeightSummary weights = WeightSummary::from_roots(roots, rows);
    if (!weights.is_graded()) return;
    // A counting sort by the exponent of max_root/root, which keeps the order of the rows within a class.
    std::vector<int> classes(rows);
    const int zero_weight_class =
        std::ilogb(std::min(weights.max_root / weights.min_root, 1e300)) / graded_root_bits + 1;
    class_offsets.assign(zero_weight_class + 2, 0);
    for (Index i = 0; i < rows; ++i) {
      const double ratio = std::min(weights.max_root / roots[i], 1e300);
      classes[i] = roots[i] == 0               ? zero_weight_class
                   : ratio < graded_root_ratio ? 0
                                               : std::ilogb(ratio) / graded_root_bits;
      ++class_offsets[classes[i] + 1];
    }
    std::partial_sum(class_offsets.begin(), class_offsets.end(), class_offsets.begin());
    std::vector<Index> next_position = class_offsets;
    row_order.resize(rows);
    for (Index i = 0; i < rows; ++i) row_order[next_position[classes[i]]++] = i;
  }
};

/// A later merge would add a row of small weight to a nonzero row with a zero pivot. This refactors R if it has one.
template <FloatingScalar T>
MatrixX<T> clear_zero_pivot_rows(MatrixX<T> R) {
  for (Index i = 0; i < R.rows(); ++i) {
    for (Index j = i + 1; R(i, i) == T{0} && j < R.cols(); ++j) {
      if (R(i, j) == T{0}) continue;
      MatrixX<T> refactored = make_zero_matrix<T>(R.rows(), R.cols());
      QrUpdater<T>().merge_factor(view(refactored), view(R));
      return refactored;
    }
  }
  return R;
}

/// The triangular factor of `block`, with an error of a few ε even if its rows repeat: random rotations of pairs of
/// rows decorrelate the rounding errors. The two rows of a pair have similar weights and similar norms.
/// \param classes Those of the weights that the rows have been multiplied by.
/// \param norm_scale The column factors under which row norms are compared; null for ones.
template <FloatingScalar T>
MatrixX<T> compute_block_factor(const Operator<T>& block, const WeightClasses& classes,
                                const SharedReals<T>& norm_scale) {
  const Index m = block.rows();
  const Index n = block.cols();
  const bool is_graded = !classes.row_order.empty();
  const Indices rows{0, is_graded ? classes.row_order.data() : nullptr};
  Eigen::VectorXd squared_norms =
      norm_scale ? compute_squared_row_norms(Scaled<T>(OperatorPtr<T>(OperatorPtr<T>(), &block), nullptr, norm_scale))
                 : compute_squared_row_norms(block);
  const Eigen::VectorXd unsorted_norms = is_graded ? squared_norms : Eigen::VectorXd();
  for (Index k = 0; k < unsorted_norms.size(); ++k) squared_norms[k] = unsorted_norms[rows[k]];

  const auto read_rotated = [&](Index first, Index j, View<T> out) {
    block.read(rows.from(first), {j}, out);
    for (std::size_t c = 0; c + 1 < classes.class_offsets.size() && !out.empty(); ++c) {
      const Index begin = std::max(classes.class_offsets[c], first);
      const Index end = std::min(classes.class_offsets[c + 1], first + out.rows);
      if (begin < end) rotate_row_pairs(out.middle_rows(begin - first, end - begin), begin, &squared_norms[begin]);
    }
  };
  if (!is_graded || n <= PanelQr<T>::max_serial_columns)
    return clear_zero_pivot_rows(compute_tall_qr<T>(read_rotated, m, n));
  // With many columns `compute_tall_qr` takes rows of the block as pivot rows, whatever their weights.
  MatrixX<T> R = make_zero_matrix<T>(n, n);
  QrUpdater<T>().add_rows(view(R), read_rotated, 0, m);
  return R;
}
SKETCHLS_COMPILED(compute_block_factor);

}  // namespace sketchls::detail
