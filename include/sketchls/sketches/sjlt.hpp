#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls {

/// The sparse Johnson–Lindenstrauss transform (Kane and Nelson, 2014), which is the usual choice of sketch.
///
/// Its d rows form s bands whose heights differ by at most one, and each column has one entry of ±1/√s in each band.
/// It costs s additions for each entry of A, and 4n rows embed a matrix of n columns well.
/// \code
/// const sketchls::SJLT<double> S(4 * A.cols());
/// Eigen::MatrixXd SA = S * A;
/// \endcode
template <FloatingScalar T = double>
class SJLT {
 public:
  /// The scalar type of the matrices that it is meant for.
  using Scalar = T;
  /// The value of s unless another is given.
  static constexpr Index default_nonzeros = 8;

  /// Describes a sketch of d rows and any number of columns, without storing it.
  /// \param rows The number of rows d, from 1 to 2147483647.
  /// \param seed The seed of its random choices.
  /// \param nonzeros The number of entries s in each column. It is reduced to d if it is larger.
  /// \throws std::invalid_argument if `rows` is out of range or `nonzeros` is less than 1.
  explicit SJLT(Index rows, Seed seed = default_seed, Index nonzeros = default_nonzeros)
      : rows_(detail::validate_sketch_rows(rows)), nonzeros_(std::min(nonzeros, rows)), seed_(seed), stream_(seed) {
    detail::require_range(nonzeros >= 1, "nonzeros", "at least 1", nonzeros);
    band_height_ = rows_ / nonzeros_;
    taller_band_count_ = rows_ % nonzeros_;
    magnitude_ = 1 / std::sqrt(static_cast<double>(nonzeros_));
  }

  /// Returns d, the number of rows of the sketch.
  [[nodiscard]] Index rows() const { return rows_; }
  /// Returns s, the number of entries in each column.
  [[nodiscard]] Index nonzeros() const { return nonzeros_; }
  /// Returns the seed of its random choices.
  [[nodiscard]] Seed seed() const { return seed_; }
  /// Returns an independent sketch of the same kind and size, drawn from another seed.
  [[nodiscard]] SJLT reseeded(Seed seed) const { return SJLT(rows_, seed, nonzeros_); }

  /// Returns the entry of a column in band `k`, which is from 0 to s − 1.
  [[nodiscard]] SketchEntry entry(Index column, Index k) const {
    const std::uint64_t bits = stream_.at(static_cast<std::uint64_t>(column * nonzeros_ + k));
    const auto height = static_cast<std::uint64_t>(band_height_ + (k < taller_band_count_ ? 1 : 0));
    const auto offset = static_cast<Index>((bits >> 32U) * height >> 32U);
    const double value = (bits & 2U) != 0 ? magnitude_ : -magnitude_;
    return {k * band_height_ + std::min(k, taller_band_count_) + offset, value};
  }

 private:
  Index rows_;
  Index nonzeros_;
  Seed seed_;
  RandomStream stream_;
  Index band_height_ = 0;
  Index taller_band_count_ = 0;
  double magnitude_ = 0;
};

}  // namespace sketchls
