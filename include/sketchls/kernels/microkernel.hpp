#pragma once

#include <algorithm>
#include <cstdint>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/block_prefetcher.hpp>
#include <sketchls/kernels/int16_pairs.hpp>
#include <sketchls/kernels/simd.hpp>

namespace sketchls::detail {

// A tile of C is held in registers: 3×8 of AVX-512's 32, 3×4 of AVX2's 16, and 2×4 on narrower targets.
template <Target Isa>
inline constexpr Index tile_vector_count = Isa::bytes >= 32 ? 3 : 2;
template <Target Isa>
inline constexpr Index tile_cols = Isa::registers / 4;

/// The size of a tile, in entries. `rows` is a multiple of `lanes` and of `cols`.
struct TileShape {
  Index lanes;
  Index rows;
  Index cols;
};

/// The tile shape of this thread's target.
template <RealScalar T>
TileShape get_tile_shape() {
  return visit_best_target(
      []<Target Isa>(Isa) { return TileShape{lanes<T, Isa>, tile_vector_count<Isa> * lanes<T, Isa>, tile_cols<Isa>}; });
}

/// The format of the operands: floating point, or pairs of 16-bit integers multiplied without or with VNNI.
enum class OperandFormat : std::uint8_t { FloatingPoint, Int16Pairs, VnniInt16Pairs };

/// The arguments of `multiply_tile`, for a C whose height is a multiple of the SIMD width and that has `tile_cols`
/// columns.
template <RealScalar T>
struct TileJob {
  const T* a;
  const View<const T>* B;
  T alpha;
  bool overwrite;
  T* c;
  Index c_stride;
  BlockPrefetcher* prefetcher;
};

template <RealScalar T, Target Isa, Index Vectors, OperandFormat format>
SKETCHLS_INLINE void multiply_full_tile(const TileJob<T>& job) {
  using V = Simd<T, Isa>;
  constexpr Index L = lanes<T, Isa>;
  constexpr Index cols = tile_cols<Isa>;
  // Without VNNI the products need a temporary register. If none is free, the last vector of a is read from memory.
  constexpr bool is_register_limited = format == OperandFormat::Int16Pairs && (cols + 1) * Vectors + 2 > Isa::registers;
  const View<const T>& B = *job.B;
  Index offset[cols];
  V sum[cols][Vectors];
  SKETCHLS_UNROLL
  for (Index j = 0; j < cols; ++j) {
    offset[j] = std::min(j, B.cols - 1) * B.col_stride;
    SKETCHLS_UNROLL
    for (Index v = 0; v < Vectors; ++v) {
      sum[j][v] = V::zero();
      prefetch(job.c, j * job.c_stride + v * L);
    }
  }
  constexpr Index step = tile_vector_count<Isa> * L;
  const T* a = job.a;
  const T* b = B.data;
  const Index b_stride = B.row_stride;
  const Index burst_length = job.prefetcher != nullptr ? 16 : B.rows;
  for (Index remaining = B.rows; remaining > 0; remaining -= burst_length) {
    if (job.prefetcher != nullptr) job.prefetcher->advance(burst_length * Vectors / 2);
    const T* end = a + std::min(remaining, burst_length) * step;
    do {
      V column[Vectors];
      SKETCHLS_UNROLL
      for (Index v = 0; v < Vectors; ++v) column[v] = V::load(a + v * L);
      SKETCHLS_UNROLL
      for (Index j = 0; j < cols; ++j) {
        const auto factor = V::broadcast(b[offset[j]]);
        SKETCHLS_UNROLL
        for (Index v = 0; v < Vectors; ++v) {
          if constexpr (format == OperandFormat::FloatingPoint) {
            sum[j][v].add_product(column[v], factor);
          } else if (is_register_limited && v == Vectors - 1) {
            add_pair_products(sum[j][v], a + v * L, factor);
          } else {
            add_pair_products<format == OperandFormat::VnniInt16Pairs>(sum[j][v], column[v], factor);
          }
          if constexpr (requires { Isa::load_after(b, factor.v); }) Isa::load_after(b, sum[j][v].v);
        }
      }
      b = hide_from_optimizer(b + b_stride);
    } while ((a += step) != end);
  }
  const T alpha = job.alpha;
  // Reading zeros in place of C takes less code than a branch for each register.
  alignas(64) static constexpr T zeros[Vectors * L] = {};
  const T* old_c = job.overwrite ? zeros : job.c;
  const Index old_c_stride = job.overwrite ? 0 : job.c_stride;
  const Index c_stride = job.c_stride;
  T* c = job.c;
  SKETCHLS_UNROLL
  for (Index j = 0; j < cols; ++j, c += c_stride, old_c += old_c_stride) {
    const auto scale = V::broadcast(format == OperandFormat::FloatingPoint ? alpha : alpha * b[offset[j]]);
    SKETCHLS_UNROLL
    for (Index v = 0; v < Vectors; ++v) {
      auto value = V::load(old_c + v * L);
      if constexpr (format != OperandFormat::FloatingPoint)
        sum[j][v] = convert_int32_sums(sum[j][v]) * V::load(a + v * L);
      value.add_product(scale, sum[j][v]);
      value.store(c + v * L);
    }
  }
}

template <RealScalar T, Target Isa, OperandFormat format, Index Vectors = tile_vector_count<Isa>>
SKETCHLS_INLINE void dispatch_tile_height(Index vector_count, const TileJob<T>& job) {
  if constexpr (Vectors > 1) {
    if (vector_count < Vectors) return dispatch_tile_height<T, Isa, format, Vectors - 1>(vector_count, job);
  }
  Isa::run([&job](Isa) SKETCHLS_KERNEL { multiply_full_tile<T, Isa, Vectors, format>(job); });
}

/// C += alpha·a·B, or C = alpha·a·B if `overwrite`, for one tile. C has contiguous columns and is no larger than
/// `get_tile_shape()`, and `a` holds B.rows packed columns of the tile height. Results do not depend on the tile
/// boundaries.
/// With `UseInt16`, the operands have the layout of `round_to_int16_pairs`, with their scale factors in row B.rows.
template <RealScalar T, bool UseInt16 = false>
void multiply_tile(const T* a, const ConstView<T>& B, T alpha, bool overwrite, const View<T>& C,
                   BlockPrefetcher* prefetcher = nullptr) {
  const TileShape tile = get_tile_shape<T>();
  TileJob<T> job{a, &B, alpha, overwrite, C.data, C.col_stride, prefetcher};
  alignas(64) T padded_tile[tile_cols<Avx512> * tile_vector_count<Avx512> * lanes<T, Avx512>];
  const bool is_padded = (C.rows & (tile.lanes - 1)) != 0 || C.cols != tile.cols;
  if (is_padded) {
    job.c = padded_tile;
    job.c_stride = tile.rows;
    if (!overwrite) std::fill_n(padded_tile, tile.rows * tile.cols, T{0});
    for (Index j = 0; j < C.cols && !overwrite; ++j) std::copy_n(C.at(0, j), C.rows, padded_tile + j * tile.rows);
  }
  visit_best_target([&]<Target Isa>(Isa) {
    using enum OperandFormat;
    const Index vector_count = ceil_div(C.rows, lanes<T, Isa>);
    if constexpr (UseInt16 && !std::same_as<Isa, Baseline>) {
      if (is_vnni_enabled()) return dispatch_tile_height<T, Isa, VnniInt16Pairs>(vector_count, job);
    }
    dispatch_tile_height<T, Isa, UseInt16 ? Int16Pairs : FloatingPoint>(vector_count, job);
  });
  for (Index j = 0; j < C.cols && is_padded; ++j) std::copy_n(padded_tile + j * tile.rows, C.rows, C.at(0, j));
}

}  // namespace sketchls::detail
