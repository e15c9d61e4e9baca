#pragma once

#include <algorithm>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/microkernel.hpp>

// Matrix products. Eigen's are not used, because their rounding depends on the thread count.

namespace sketchls::detail {

/// The left operand of a product, packed once for the microkernel and reusable with any number of right operands.
/// A complex column a is stored as the real columns a and i·a, which reduces a complex product to a real one.
template <FloatingScalar T>
class PackedMatrix {
 public:
  using Real = RealOf<T>;

  SKETCHLS_NOINLINE void pack(ConstView<T> A, bool conjugated = false) {
    const TileShape tile = get_tile_shape<Real>();
    const Index height = tile.rows / reals_per_scalar<T>;
    depth_ = reals_per_scalar<T> * A.cols;
    Real* strip = buffer_.reserve(ceil_div(A.rows, height) * tile.rows * depth_);
    for (Index i = 0; i < A.rows; i += height, strip += tile.rows * depth_) {
      const Index count = std::min(height, A.rows - i);
      if (count * reals_per_scalar<T> % tile.lanes != 0) std::fill_n(strip, tile.rows * depth_, Real{0});
      const View<T> destination{as_scalars<T>(strip), count, A.cols, 1, tile.rows};
      copy_block<T>(A, {i}, {}, destination);
      if constexpr (ComplexScalar<T>) {
        run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
          using V = Simd<T, Isa>;
          for (Index k = 0; k < destination.cols; ++k) {
            for (T* a = destination.at(0, k); a < destination.at(count, k); a += lanes<T, Isa>) {
              const V entries = conjugated ? V::load(a).conjugate() : V::load(a);
              entries.store(a);
              entries.multiply_by_i().store(a + height);
            }
          }
        });
      }
    }
  }

  /// C += alpha·A·B, or C = alpha·A·B if `overwrite`. The columns of C are contiguous, and so are those of a complex B.
  SKETCHLS_NOINLINE void multiply(ConstView<T> B, Real alpha, View<T> C, bool overwrite = false) const {
    const TileShape tile = get_tile_shape<Real>();
    const View<const Real> right{as_reals(B.data), depth_, B.cols, B.row_stride, reals_per_scalar<T> * B.col_stride};
    const View<Real> result{as_reals(C.data), reals_per_scalar<T> * C.rows, C.cols, 1,
                            reals_per_scalar<T> * C.col_stride};
    for (Index j = 0; j < result.cols; j += tile.cols) {
      const Index width = std::min(tile.cols, result.cols - j);
      for (Index i = 0; i < result.rows; i += tile.rows) {
        multiply_tile(buffer_.data() + i * depth_, right.middle_cols(j, width), alpha, overwrite,
                      result.block(i, j, std::min(tile.rows, result.rows - i), width));
      }
    }
  }

 private:
  Buffer<Real> buffer_;
  Index depth_ = 0;
};
SKETCHLS_COMPILED_CLASS(PackedMatrix);

/// Serial products of any size, with their scratch space.
template <FloatingScalar T>
class Multiplier {
 public:
  static constexpr Index block_depth = 256 / reals_per_scalar<T>;  // the part of B that a tile reads stays in L1
  static constexpr Index block_rows = 1536 / sizeof(T);            // a packed block of A stays in L2

  /// C += alpha·A·B, with Ā in place of A if `conjugated`. The columns of C are contiguous.
  SKETCHLS_NOINLINE void add_product(ConstView<T> A, ConstView<T> B, RealOf<T> alpha, View<T> C,
                                     bool conjugated = false) {
    if (C.empty()) return;
    for (Index k = 0; k < A.cols; k += block_depth) {
      const Index depth = std::min(block_depth, A.cols - k);
      View<const T> right = B.middle_rows(k, depth);
      if (right.row_stride != 1) {
        const View<T> copy{right_.reserve(depth * B.cols), depth, B.cols, 1, depth};
        copy_block<T>(right, copy);
        right = copy;
      }
      for (Index i = 0; i < C.rows; i += block_rows) {
        const Index height = std::min(block_rows, C.rows - i);
        left_.pack(A.block(i, k, height, depth), conjugated);
        left_.multiply(right, alpha, C.middle_rows(i, height));
      }
    }
  }

  /// C += alpha·Aᴴ·B.
  void add_adjoint_product(ConstView<T> A, ConstView<T> B, RealOf<T> alpha, View<T> C) {
    add_product(A.transposed(), B, alpha, C, true);
  }

 private:
  PackedMatrix<T> left_;
  Buffer<T> right_;
};
SKETCHLS_COMPILED_CLASS(Multiplier);

/// C += alpha·A·B on all threads, with Ā in place of A if `conjugated`. The columns of C are contiguous.
template <FloatingScalar T>
SKETCHLS_NOINLINE void add_product(ConstView<T> A, ConstView<T> B, RealOf<T> alpha, View<T> C,
                                   bool conjugated = false) {
  constexpr Index max_rows = Multiplier<T>::block_rows;
  const Index width =
      choose_block_size(512, 128, [&](Index side) { return ceil_div(C.rows, max_rows) * ceil_div(C.cols, side); });
  const Index height =
      choose_block_size(max_rows, 48, [&](Index side) { return ceil_div(C.rows, side) * ceil_div(C.cols, width); });
  const Index row_block_count = ceil_div(C.rows, height);
  PerThread<Multiplier<T>> multipliers;
  parallel_for(row_block_count * ceil_div(C.cols, width), [&](Index task, int thread) {
    const Index i = task % row_block_count * height;
    const Index j = task / row_block_count * width;
    const auto block = C.block(i, j, std::min(height, C.rows - i), std::min(width, C.cols - j));
    multipliers[thread].add_product(A.middle_rows(i, block.rows), B.middle_cols(j, block.cols), alpha, block,
                                    conjugated);
  });
}
SKETCHLS_COMPILED(add_product);

/// A·B.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> compute_product(ConstView<T> A, ConstView<T> B) {
  MatrixX<T> C = make_zero_matrix<T>(A.rows, B.cols);
  add_product<T>(A, B, 1, view(C));
  return C;
}

/// Aᴴ·B.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> compute_adjoint_product(ConstView<T> A, ConstView<T> B) {
  MatrixX<T> C = make_zero_matrix<T>(A.cols, B.cols);
  add_product<T>(A.transposed(), B, 1, view(C), true);
  return C;
}

}  // namespace sketchls::detail
