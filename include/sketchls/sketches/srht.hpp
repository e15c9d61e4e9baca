#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/hadamard.hpp>
#include <sketchls/sketches/sketch.hpp>

namespace sketchls {

/// The subsampled randomized Hadamard transform (Ailon and Chazelle, 2009).
///
/// Random signs and a Hadamard matrix mix the rows of A, which evens out their leverage, and d of the mixed rows are
/// sampled. For an m×n matrix that costs O(mn log d), even if it is sparse. Use 4n rows, or n·ln n if A has rows with
/// leverage near 1.
/// \code
/// auto fit = sketchls::preconditioned_ls(A, b, sketchls::SRHT<double>(4 * A.cols()));
/// \endcode
template <FloatingScalar T = double>
class SRHT {
 public:
  /// The scalar type of the matrices that it is meant for.
  using Scalar = T;

  /// Samples d rows of the Hadamard matrix, in O(d) time and memory. They are valid for any row count of A.
  /// \param rows The number of rows d, from 1 to 2147483647.
  /// \param seed The seed of its random choices.
  /// \throws std::invalid_argument if `rows` is out of range.
  explicit SRHT(Index rows, Seed seed = default_seed) : seed_(seed), signs_(seed) {
    // The row indices have 64 bits, to be valid for any m. Their low bits are distinct, so that no row is sampled
    // twice.
    sampled_rows_.resize(std::bit_ceil(static_cast<std::size_t>(detail::validate_sketch_rows(rows))));
    std::ranges::iota(sampled_rows_, std::uint64_t{0});
    RandomStream random(seed, 1);
    for (Index r = 0; r < rows; ++r) {
      std::swap(sampled_rows_[r], sampled_rows_[r + random.below(std::ssize(sampled_rows_) - r)]);
      sampled_rows_[r] += random.bits() * sampled_rows_.size();
    }
    sampled_rows_.resize(rows);
  }

  /// Returns d, the number of rows of the sketch.
  [[nodiscard]] Index rows() const { return std::ssize(sampled_rows_); }
  /// Returns the seed of its random choices.
  [[nodiscard]] Seed seed() const { return seed_; }
  /// Returns an independent sketch of the same kind and size, drawn from another seed.
  [[nodiscard]] SRHT reseeded(Seed seed) const { return SRHT(rows(), seed); }

  /// Writes the d entries of column `i` to `out`.
  template <RealScalar Real>
  void column(Index i, std::span<Real> out) const {
    const double value = detail::draw_random_sign(signs_, i) * get_scale();
    for (Index r = 0; r < rows(); ++r)
      out[r] = static_cast<Real>(value * detail::compute_hadamard_entry(sampled_rows_[r], i));
  }

  /// Returns S·[A B], by the fast transform if the rows of A are stored here, and otherwise by columns of S.
  template <FloatingScalar U>
  [[nodiscard]] MatrixX<U> apply(const Operator<U>& A, ConstView<U> B) const {
    if (!A.shape().has_rows() || A.shape().team != nullptr) return detail::apply_by_columns<U>(*this, A, B);
    MatrixX<U> SA(rows(), A.cols() + B.cols);
    const auto apply_transform = [&](detail::BlockReader<U> read, View<U> out) {
      detail::apply_sampled_hadamard<U>(sampled_rows_, signs_, static_cast<RealOf<U>>(get_scale()), read, A.rows(),
                                        out);
    };
    apply_transform([&](Index i, Index j, View<U> out) { A.read({i}, {j}, out); }, view(SA).middle_cols(0, A.cols()));
    apply_transform([&](Index i, Index j, View<U> out) { detail::copy_block<U>(B, {i}, {j}, out); },
                    view(SA).middle_cols(A.cols(), B.cols));
    return SA;
  }

 private:
  [[nodiscard]] double get_scale() const { return 1 / std::sqrt(static_cast<double>(rows())); }

  Seed seed_;
  RandomStream signs_;
  std::vector<std::uint64_t> sampled_rows_;
};

}  // namespace sketchls
