#pragma once

#include <array>
#include <cmath>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// Replaces R + compensation by the triangular factor of [R + compensation; U], where U is triangular and is
/// overwritten. R starts as zero.
///
/// The Householder reflections have the sign that keeps R's diagonal positive, so that a small U changes R little. The
/// increment is computed without cancellation and added by Kahan summation, with its rounding error in `compensation`.
template <FloatingScalar T>
void merge_compensated(View<T> R, View<T> compensation, View<T> U) {
  using Real = RealOf<T>;
  const auto add_compensated = [&](Index i, Index j, T increment) {
    compensation(i, j) += increment;
    flush_compensated(R.at(i, j), compensation.at(i, j), 1);
  };
  for (Index j = 0; j < R.cols; ++j) {
    const View<T> tail = U.block(0, j, j + 1, 1);
    const Real tail_squared_norm = squared_norm(tail);
    if (tail_squared_norm < std::numeric_limits<Real>::min() / epsilon<T>) continue;
    const Real diagonal = std::real(R(j, j));
    const Real norm = std::sqrt(diagonal * diagonal + tail_squared_norm);
    const Real diagonal_increase = tail_squared_norm / (norm + diagonal);  // norm − diagonal
    add_compensated(j, j, diagonal_increase);
    parallel_ranges(R.cols - j - 1, compute_grain_size(j + 1), [&](Index first, Index count) {
      for (Index c = j + 1 + first; c < j + 1 + first + count; ++c) {
        const T increment = (dot(tail, U.col(c)) - diagonal_increase * R(j, c)) / norm;
        axpy(-(Real{2} * R(j, c) + increment) / (norm + diagonal), tail, U.col(c));
        add_compensated(j, c, increment);
      }
    });
  }
}

/// The triangular factor of any number of blocks of rows, in four n×n matrices and with a rounding error that does not
/// grow with their number. Factors are merged eight at a time on two levels, and then into a compensated root. That
/// merge is not blocked, so the levels keep it infrequent.
template <FloatingScalar T>
class FactorTree {
 public:
  /// Each level copies into persistent storage, because retaining the incoming factors would fragment the heap.
  void push(const MatrixX<T>& R) {
    const MatrixX<T>* carry = &R;
    for (Level& level : levels_) {
      if (level.count == 0) {
        level.R = *carry;
      } else {
        QrUpdater<T>().merge_factor(view(level.R), view(*carry));
      }
      level.count = (level.count + 1) % radix;
      if (level.count > 0) return;
      carry = &level.R;
    }
    if (root_.size() == 0) compensation_ = root_.setZero(R.rows(), R.cols());
    merge_compensated(view(root_), view(compensation_), view(levels_.back().R));
  }

  /// Merges all stored factors into R.
  void merge_into(MatrixX<T>& R) const {
    for (const Level& level : levels_) {
      if (level.count > 0) QrUpdater<T>().merge_factor(view(R), view(level.R));
    }
    if (root_.size() > 0) QrUpdater<T>().merge_factor(view(R), view(root_));
  }

  /// Applies a linear operation on columns to every stored factor.
  void transform(FunctionRef<void(View<T>)> operation) {
    for (Level& level : levels_) {
      if (level.count > 0) operation(view(level.R));
    }
    operation(view(root_));
    operation(view(compensation_));
  }

 private:
  struct Level {
    MatrixX<T> R;
    Index count = 0;
  };

  static constexpr Index radix = 8;
  std::array<Level, 2> levels_;
  MatrixX<T> root_;
  MatrixX<T> compensation_;
};

}  // namespace sketchls::detail
