#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/gaussian.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls {

/// A sketch of d rows whose entries are independent normal numbers of variance 1/d.
///
/// It embeds every subspace equally well, and n + 4 rows already precondition any matrix of n columns. It costs 2d
/// flops for each entry of A. The entries are drawn in single precision, and their last bits depend on the instruction
/// set.
/// \code
/// Eigen::MatrixXd SA = sketchls::GaussianSketch<double>(2 * A.cols()) * A;
/// \endcode
template <FloatingScalar T = double>
class GaussianSketch {
 public:
  /// The scalar type of the matrices that it is meant for.
  using Scalar = T;

  /// Describes a sketch of d rows and any number of columns, without storing it.
  /// \param rows The number of rows d, from 1 to 2147483647.
  /// \param seed The seed of its random choices.
  /// \throws std::invalid_argument if `rows` is out of range.
  explicit GaussianSketch(Index rows, Seed seed = default_seed)
      : rows_(detail::validate_sketch_rows(rows)), seed_(seed) {}

  /// Returns d, the number of rows of the sketch.
  [[nodiscard]] Index rows() const { return rows_; }
  /// Returns the seed of its random choices.
  [[nodiscard]] Seed seed() const { return seed_; }
  /// Returns an independent sketch of the same kind and size, drawn from another seed.
  [[nodiscard]] GaussianSketch reseeded(Seed seed) const { return GaussianSketch(rows_, seed); }

  /// Writes the d entries of column `i` to `out`. They depend only on the seed and on `i`.
  template <RealScalar Real>
  void column(Index i, std::span<Real> out) const {
    const Real deviation = 1 / std::sqrt(static_cast<Real>(rows_));
    detail::fill_gaussian(RandomStream(seed_, static_cast<std::uint64_t>(i)), deviation, out.data(), rows_);
  }

 private:
  Index rows_;
  Seed seed_;
};

}  // namespace sketchls
