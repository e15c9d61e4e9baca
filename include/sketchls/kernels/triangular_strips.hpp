#pragma once

#include <algorithm>
#include <complex>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/product.hpp>

namespace sketchls::detail {

/// An upper triangular M, packed for the Gram matrix of A·M. It is stored in strips of columns that omit the zero
/// blocks, as the real matrix that acts on interleaved real and imaginary parts.
template <FloatingScalar T>
class TriangularFactorStrips {
 public:
  using Real = RealOf<T>;

  explicit TriangularFactorStrips(ConstView<T> M)
      : size_(reals_per_scalar<T> * M.cols), strips_(ceil_div(size_, tile_.rows)) {
    parallel_for(std::ssize(strips_), [&](Index s, int) {
      const Index first = s * tile_.rows;
      const Index end = std::min(size_, first + tile_.rows);
      MatrixX<Real> strip = make_zero_matrix<Real>(round_up(end - first, tile_.lanes), end);
      for (Index j = first; j < end; ++j) {
        for (Index i = 0; i < end; ++i) {
          const T entry = M(i / reals_per_scalar<T>, j / reals_per_scalar<T>);
          const Index imaginary_sign = j % reals_per_scalar<T> - i % reals_per_scalar<T>;
          strip(j - first, i) =
              imaginary_sign == 0 ? std::real(entry) : static_cast<Real>(imaginary_sign) * std::imag(entry);
        }
      }
      strips_[s].pack(view(strip));
    });
  }

  /// Writes columns [j, j + cols) of `rows`·M to `out`, row-major with row stride `stride`. j is a multiple of the tile
  /// height.
  void multiply(View<const Real> rows, Index j, Index cols, Real* out, Index stride) const {
    for (Index first = j; first < j + cols; first += tile_.rows) {
      const Index end = std::min(size_, first + tile_.rows);
      strips_[first / tile_.rows].multiply(
          rows.middle_cols(0, end).transposed(), 1,
          {out + (first - j), round_up(end - first, tile_.lanes), rows.rows, 1, stride}, true);
    }
  }

 private:
  TileShape tile_ = get_tile_shape<Real>();
  Index size_;
  std::vector<PackedMatrix<Real>> strips_;
};

}  // namespace sketchls::detail
