#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/reduce.hpp>

namespace sketchls::detail {

/// Entry (row, column) of Sylvester's Hadamard matrix, which does not depend on the matrix size.
constexpr int compute_hadamard_entry(std::uint64_t row, Index column) {
  return 1 - 2 * (std::popcount(row & static_cast<std::uint64_t>(column)) & 1);
}

constexpr int draw_random_sign(const RandomStream& stream, Index i) {
  return static_cast<int>(stream.at(static_cast<std::uint64_t>(i)) & 2U) - 1;
}

/// The unnormalised Walsh–Hadamard transform of `count` contiguous rows of `width` reals. `count` is a power of two and
/// `width` a multiple of the SIMD width. Recursion keeps the early stages in L1.
template <RealScalar Real>
void apply_walsh_hadamard(Real* rows, Index count, Index width) {
  const Index radix = std::min<Index>(count, 4);
  const Index stride = count / radix * width;
  for (Index part = 0; count > 4 && part < 4; ++part) apply_walsh_hadamard(rows + part * stride, count / 4, width);
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<Real, Isa>;
    for (Real* p = rows; radix > 1 && p < rows + stride; p += V::size) {
      const V sum = V::load(p) + V::load(p + stride);
      const V difference = V::load(p) - V::load(p + stride);
      if (radix == 2) {
        sum.store(p);
        difference.store(p + stride);
        continue;
      }
      const V second_sum = V::load(p + 2 * stride) + V::load(p + 3 * stride);
      const V second_difference = V::load(p + 2 * stride) - V::load(p + 3 * stride);
      (sum + second_sum).store(p);
      (difference + second_difference).store(p + stride);
      (sum - second_sum).store(p + 2 * stride);
      (difference - second_difference).store(p + 3 * stride);
    }
  });
}

/// out = scale·H(sampled_rows, :)·diag(signs)·A for an A of m rows, in O(mn log d). H is a Kronecker product, so each
/// block of about d rows is transformed separately, and its sampled rows are added with the signs of the outer factor.
template <FloatingScalar T>
void apply_sampled_hadamard(std::span<const std::uint64_t> sampled_rows, const RandomStream& signs, RealOf<T> scale,
                            BlockReader<T> read, Index m, View<T> out) {
  using Real = RealOf<T>;
  constexpr Index width = lanes<Real, Avx512>;
  constexpr Index strip_width = width / reals_per_scalar<T>;
  const Index d = out.rows;
  const auto height = static_cast<Index>(std::bit_ceil(std::max<std::size_t>(sampled_rows.size(), 256)));
  const Index strip_count = ceil_div(out.cols, strip_width);
  if (strip_count == 0) return;
  // A task is a strip of columns in a chunk of rows, so that a narrow A keeps the threads busy too.
  constexpr Index target_task_count = 128;
  constexpr Index min_blocks_per_chunk = 16;  // amortises clearing and reducing the chunk's partial sum
  const Chunks chunks(m, std::min(ceil_div(target_task_count, strip_count), m / (min_blocks_per_chunk * height)),
                      height);
  PartialSums<T> partials(chunks, d, out.cols);
  PerThread<Buffer<Real>> scratch;
  parallel_for(chunks.count() * strip_count, [&](Index task, int thread) {
    const Index chunk = task / strip_count;
    const Index j = task % strip_count * strip_width;
    const View<T> result{partials[chunk] + j * d, d, std::min(strip_width, out.cols - j), 1, d};
    Real* sums = scratch[thread].reserve((d + height) * width);
    Real* tile = sums + d * width;
    std::fill_n(sums, (d + height) * width, Real{0});
    for (Index first = chunks.first(chunk); first < chunks.first(chunk + 1); first += height) {
      const Index rows = std::min(height, m - first);
      read(first, j, view_as_rows<T>(tile, rows, result.cols, width));
      std::fill(tile + rows * width, tile + height * width, Real{0});
      run_on_best_target([=](auto isa) SKETCHLS_KERNEL {
        for (Index i = 0; i < rows; ++i) {
          Real* row = tile + i * width;
          assign_multiple(isa, row, scale * static_cast<Real>(draw_random_sign(signs, first + i)), row, width);
        }
      });
      apply_walsh_hadamard(tile, height, width);
      run_on_best_target([=](auto isa) SKETCHLS_KERNEL {
        for (Index r = 0; r < d; ++r) {
          const Real* row = tile + (sampled_rows[r] & static_cast<std::uint64_t>(height - 1)) * width;
          add_multiple(isa, sums + r * width, static_cast<Real>(compute_hadamard_entry(sampled_rows[r], first)), row,
                       width);
        }
      });
    }
    copy_block<T>(view_as_rows<T>(sums, d, result.cols, width), result);
  });
  const MatrixX<T> total = std::move(partials).reduce();
  parallel_copy<T>(view(total), out);
}
SKETCHLS_COMPILED(apply_sampled_hadamard);

}  // namespace sketchls::detail
