#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/sketches/sjlt.hpp>

namespace sketchls {

/// A sketch with one entry of ±1 in each column, in a random row (Clarkson and Woodruff, 2013).
///
/// It is the cheapest sketch, at one addition for each entry of A. With 4n rows it embeds a matrix of n columns well,
/// unless A has rows with leverage near 1. Two such rows collide with probability 1/d, and then SA loses rank, so such
/// a matrix needs about n² rows.
/// \code
/// auto fit = sketchls::preconditioned_ls(A, b, sketchls::CountSketch<double>(8 * A.cols()));
/// \endcode
template <FloatingScalar T = double>
class CountSketch : public SJLT<T> {
 public:
  /// Describes a sketch of d rows and any number of columns, without storing it.
  /// \param rows The number of rows d, from 1 to 2147483647.
  /// \param seed The seed of its random choices.
  /// \throws std::invalid_argument if `rows` is out of range.
  explicit CountSketch(Index rows, Seed seed = default_seed) : SJLT<T>(rows, seed, 1) {}

  /// Returns an independent sketch of the same kind and size, drawn from another seed.
  [[nodiscard]] CountSketch reseeded(Seed seed) const { return CountSketch(this->rows(), seed); }
};

}  // namespace sketchls
