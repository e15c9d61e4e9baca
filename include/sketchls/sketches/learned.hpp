#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/sketches/count_sketch.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls {

/// A CountSketch whose entries were trained on a family of matrices with m rows.
///
/// It is returned by `learn_sketch` or `load_sketch`, is accepted by every solver that takes a sketch, and costs one
/// multiplication and addition for each entry of A. A matrix with a different number of rows is rejected, except by a
/// stream. Column i has `values()[i]` in row `positions()[i]`.
template <FloatingScalar T = double>
class LearnedSketch {
 public:
  /// The scalar type of the matrices that it is meant for.
  using Scalar = T;

  /// Builds a sketch from its entries.
  /// \param rows The number of rows d.
  /// \param positions The row of the entry in each of the m columns, from 0 to d − 1.
  /// \param values The entry in each column.
  /// \param distortion The expected range of ‖SAx‖²/‖Ax‖² for matrices of the training family.
  /// \throws std::invalid_argument if the lengths differ, a position is out of range, a value is not finite, or the
  ///         distortion is not a finite range of non-negative numbers.
  LearnedSketch(Index rows, std::vector<std::int32_t> positions, std::vector<double> values, Distortion distortion)
      : extension_(rows), positions_(std::move(positions)), values_(std::move(values)), distortion_(distortion) {
    detail::require_size("values", std::ssize(values_), "entries", cols(), "one for each position");
    for (const Index row : positions_) {
      if (row < 0 || row >= rows)
        detail::reject(detail::format_message("positions must be in [0, {}), but contains {}", rows, row));
    }
    detail::require_finite(std::ranges::all_of(values_, [](double value) { return detail::is_finite(value); }),
                           "values");
    const bool is_valid =
        0 <= distortion.low && distortion.low <= distortion.high && detail::is_finite(distortion.high);
    if (!is_valid) {
      detail::reject(detail::format_message("distortion must be finite with 0 <= low <= high, but is [{}, {}]",
                                            distortion.low, distortion.high));
    }
  }

  /// Returns d, the number of rows of the sketch.
  [[nodiscard]] Index rows() const { return extension_.rows(); }
  /// Returns m, the number of rows that A must have.
  [[nodiscard]] Index cols() const { return std::ssize(positions_); }
  /// Returns the row of the entry in each column.
  [[nodiscard]] const std::vector<std::int32_t>& positions() const { return positions_; }
  /// Returns the entry in each column.
  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  /// Returns the range of ‖SAx‖²/‖Ax‖² on the validation matrices.
  [[nodiscard]] Distortion distortion() const { return distortion_; }

  /// Returns 1, the number of entries in each column.
  [[nodiscard]] static constexpr Index nonzeros() { return 1; }
  /// Returns the entry of a column. Columns from m on are those of a CountSketch.
  [[nodiscard]] SketchEntry entry(Index column, Index k) const {
    return column < cols() ? SketchEntry{positions_[column], values_[column]} : extension_.entry(column, k);
  }

  /// Two sketches are equal if their sizes, entries and distortions are.
  friend bool operator==(const LearnedSketch& a, const LearnedSketch& b) {
    return a.rows() == b.rows() && a.positions_ == b.positions_ && a.values_ == b.values_ &&
           a.distortion_.low == b.distortion_.low && a.distortion_.high == b.distortion_.high;
  }

 private:
  CountSketch<T> extension_;  ///< Supplies the columns from m on, for the rows that a ridge adds.
  std::vector<std::int32_t> positions_;
  std::vector<double> values_;
  Distortion distortion_;
};

}  // namespace sketchls
