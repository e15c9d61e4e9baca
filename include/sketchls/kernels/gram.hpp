#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/int16_pairs.hpp>
#include <sketchls/kernels/microkernel.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/kernels/triangular_strips.hpp>

namespace sketchls {

/// How the products in a Gram matrix are rounded.
enum class Precision : std::uint8_t {
  Full,   ///< In the scalar type of A.
  Float,  ///< In `float`.
  Short,  ///< From entries rounded to 16-bit integers.
};

namespace detail {

/// Accumulates the upper triangle of PᵀP in `Work` precision, where P is A with each complex column split into its real
/// and imaginary parts. A panel of rows is packed once, in strips whose width is the tile height, and serves as both
/// operands.
template <FloatingScalar T, RealScalar Work>
class GramAccumulator {
 public:
  using Real = RealOf<T>;

  /// Writes G, of order reals_per_scalar·n, for rows [first, first + count) of an n-column matrix.
  /// If `right_factor` is not null, P = A·right_factor. If `use_int16`, Work is `float` and P is rounded to 16 bits.
  void compute_gram(BlockReader<T> read, View<const T> storage, const TriangularFactorStrips<T>* right_factor,
                    bool use_int16, Index first, Index count, Index n, View<Real> G) {
    right_factor_ = right_factor;
    use_int16_ = use_int16;
    columns_ = reals_per_scalar<T> * n;
    padded_columns_ = round_up(columns_, std::max(tile_.lanes, tile_.cols));
    task_size_ = choose_block_size(max_block_size, min_block_size,
                                   [&](Index side) { return count_triangle_entries(ceil_div(padded_columns_, side)); });
    const bool is_split = task_size_ < max_block_size;
    // Threads that share a panel synchronise twice for each, so those panels are taller.
    const Index panel_rows = columns_ > 512 || is_split ? 4 * block_depth : get_kernel_depth();
    const Index max_accumulated_rows = 128 * block_depth;  // longer sums would lose digits in `float`
    strip_size_ = get_row_offset(round_up(std::min(panel_rows, count), 16)) + strip_width_;
    packed_.reserve(ceil_div(padded_columns_, strip_width_) * strip_size_);
    for (Index start = 0; start < count; start += max_accumulated_rows) {
      const Index end = std::min(count, start + max_accumulated_rows);
      // Accumulate directly in G: a short, wide chunk would spend much of its time in page faults on a second matrix.
      const bool is_direct = std::same_as<Real, Work> && start == 0 && columns_ > 512;
      View<Work> sums{sums_.reserve(is_direct ? 0 : padded_columns_ * padded_columns_), padded_columns_,
                      padded_columns_, 1, padded_columns_};
      if constexpr (std::same_as<Real, Work>) sums = is_direct ? G : sums;
      for (Index i = start; i < end; i += panel_rows) {
        const Index rows = std::min(panel_rows, end - i);
        pack_panel(read, first + i, rows);
        BlockPrefetcher prefetcher(storage, first + i + rows, 0, panel_rows, n);
        const bool is_serial =
            !is_split && padded_columns_ <= 512 && (padded_columns_ <= max_block_size || get_available_threads() == 1);
        multiply_panel(rows, i == start, sums,
                       is_serial && prefetcher.count_remaining_lines() > 0 ? &prefetcher : nullptr);
      }
      parallel_ranges(columns_, compute_grain_size(columns_), [&](Index j0, Index cols) {
        for (Index j = j0; j < j0 + cols; ++j) {
          Real* column = G.at(0, j);
          if (start == 0) std::fill(column + (is_direct ? j + 1 : 0), column + columns_, Real{0});
          if (!is_direct) convert_entries<true>(column, sums.at(0, j), j + 1);
        }
      });
    }
  }

 private:
  static constexpr Index block_depth = 256;
  // `block_depth` rows of a block stay in L2. The size is a multiple of the strip width on every target.
  static constexpr Index max_block_size = 1536 / sizeof(Work);

  static constexpr Index min_block_size = 48;

  static constexpr Index count_triangle_entries(Index count) { return count * (count + 1) / 2; }

  /// The number of rows in one microkernel call.
  [[nodiscard]] Index get_kernel_depth() const { return use_int16_ ? int16_block_rows : block_depth; }

  /// The offset of a panel row within its strip.
  [[nodiscard]] Index get_row_offset(Index row) const {
    return strip_width_ * (use_int16_ ? row / 2 + row / int16_block_rows : row);
  }

  void pack_panel(BlockReader<T> read, Index first, Index rows) {
    // The padding avoids cache-set conflicts between rows.
    const Index stride = padded_columns_ % 64 == 0 ? padded_columns_ + 16 : padded_columns_;
    if (right_factor_ != nullptr) {
      Real* input_rows = input_rows_.reserve(rows * stride);
      parallel_ranges(rows, task_size_ < max_block_size ? 32 : block_depth, [&](Index i, Index count) {
        read(first + i, 0, view_as_rows<T>(input_rows + i * stride, count, columns_ / reals_per_scalar<T>, stride));
      });
    }
    tiles_.resize(get_available_threads());
    // With a right factor the last columns are the most expensive, so they are scheduled first.
    const Index cols = task_size_ < max_block_size ? std::max(task_size_ / 4, min_block_size) : max_block_size;
    const Index column_block_count = ceil_div(padded_columns_, cols);
    const Index row_block_size = task_size_ < max_block_size ? get_kernel_depth() : rows;
    const Index row_block_count = ceil_div(rows, row_block_size);
    parallel_for(column_block_count * row_block_count, [&](Index task, int thread) {
      const Index j0 =
          (right_factor_ != nullptr ? column_block_count - 1 - task / row_block_count : task / row_block_count) * cols;
      const Index i0 = task % row_block_count * row_block_size;
      for (Index j = j0; j < std::min(padded_columns_, j0 + cols); j += strip_width_)
        pack_strip(read, first, i0, std::min(rows, i0 + row_block_size), j, stride, tiles_[thread]);
    });
  }

  /// Packs rows [begin, end) of the panel into the strip that starts at column j.
  void pack_strip(BlockReader<T> read, Index first, Index begin, Index end, Index j, Index input_stride,
                  Buffer<Real>& scratch) {
    const bool is_in_place = std::same_as<Real, Work> && !use_int16_;
    const Index height = is_in_place ? end - begin : use_int16_ || right_factor_ != nullptr ? get_kernel_depth() : 64;
    const Index valid_cols = std::clamp<Index>(columns_ - j, 0, strip_width_);
    for (Index i = begin; i < end; i += height) {
      const Index count = std::min(height, end - i);
      Work* strip = packed_.data() + j / strip_width_ * strip_size_ + get_row_offset(i);
      Real* tile = scratch.reserve(is_in_place ? 0 : height * strip_width_);
      if constexpr (std::same_as<Real, Work>) tile = is_in_place ? strip : tile;
      if (valid_cols < strip_width_) std::fill_n(tile, count * strip_width_, Real{0});
      if (right_factor_ != nullptr) {
        right_factor_->multiply({input_rows_.data() + i * input_stride, count, columns_, input_stride, 1}, j,
                                valid_cols, tile, strip_width_);
      } else {
        read(first + i, j / reals_per_scalar<T>,
             view_as_rows<T>(tile, count, valid_cols / reals_per_scalar<T>, strip_width_));
      }
      if (!is_in_place) convert_tile(tile, count, strip);
    }
  }

  void convert_tile(Real* tile, Index rows, Work* strip) const {
    if constexpr (std::same_as<Work, float>) {
      if (use_int16_) {
        std::fill_n(tile + rows * strip_width_, rows % 2 * strip_width_, Real{0});
        return run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
          round_to_int16_pairs<Isa, tile_vector_count<Isa>>(tile, rows + rows % 2, strip);
        });
      }
      convert_entries<false>(strip, tile, rows * strip_width_);
    }
  }

  void multiply_panel(Index rows, bool overwrite, View<Work> sums, BlockPrefetcher* prefetcher) {
    const auto tile_kernel = use_int16_ ? multiply_tile<Work, std::same_as<Work, float>> : multiply_tile<Work>;
    const Index block_count = ceil_div(padded_columns_, task_size_);
    const Index task_count = block_count * block_count;
    const auto multiply_block = [&](Index task, int) {
      const Index i0 = task / block_count * task_size_;
      const Index j0 = task % block_count * task_size_;
      for (Index k = 0; k < rows && i0 <= j0; k += get_kernel_depth()) {
        const Index count = std::min(get_kernel_depth(), rows - k);
        const Work* packed = packed_.data() + get_row_offset(k);
        for (Index j = j0; j < std::min(j0 + task_size_, columns_); j += tile_.cols) {
          const View<const Work> right{packed + j / strip_width_ * strip_size_ + j % strip_width_,
                                       use_int16_ ? ceil_div(count, 2) : count, tile_.cols, strip_width_, 1};
          const Index end = std::min({i0 + task_size_, round_up(j + tile_.cols, tile_.lanes), sums.rows});
          for (Index i = i0; i < end; i += strip_width_) {
            tile_kernel(packed + i / strip_width_ * strip_size_, right, 1, overwrite && k == 0,
                        sums.block(i, j, std::min(strip_width_, end - i), std::min(tile_.cols, sums.cols - j)),
                        prefetcher);
          }
        }
      }
    };
    if (prefetcher == nullptr) return parallel_for(task_count, multiply_block);
    for (Index task = 0; task < task_count; ++task) multiply_block(task, 0);
  }

  TileShape tile_ = get_tile_shape<Work>();
  Index strip_width_ = tile_.rows;
  const TriangularFactorStrips<T>* right_factor_ = nullptr;
  bool use_int16_ = false;
  Buffer<Real> input_rows_;
  std::vector<Buffer<Real>> tiles_;
  Buffer<Work> packed_;
  Buffer<Work> sums_;
  Index columns_ = 0;
  Index padded_columns_ = 0;
  Index strip_size_ = 0;
  /// The side of the block of sums that one task computes; smaller with many threads. It does not affect results.
  Index task_size_ = max_block_size;
};

/// The upper triangle of AᴴA for an m×n matrix, with zeros below it: mn² flops. Multiplying A by `right_factor` first
/// takes another mn² flops in full precision.
template <FloatingScalar T>
MatrixX<T> compute_dense_gram(BlockReader<T> read, Index m, Index n, Precision precision, ConstView<T> storage = {},
                              const TriangularFactorStrips<T>* right_factor = nullptr) {
  using Real = RealOf<T>;
  const Index size = reals_per_scalar<T> * n;
  struct Accumulators {
    GramAccumulator<T, Real> full;
    GramAccumulator<T, float> rounded;
  };
  PerThread<Accumulators> accumulators;
  const Chunks chunks = make_reduction_chunks(m, m * size, size * size / (size > 512 ? 3 : 1), size > 3000, 256);
  PartialSums<Real> partials(chunks, size, size);
  const auto add_chunk = [&](Index chunk, int thread) {
    const View<Real> sum{partials[chunk], size, size, 1, size};
    if (chunks.size(chunk) == 0) return set_zero(sum);
    const auto accumulate = [&](auto& accumulator) {
      accumulator.compute_gram(read, storage, right_factor, precision == Precision::Short, chunks.first(chunk),
                               chunks.size(chunk), n, sum);
    };
    precision == Precision::Full ? accumulate(accumulators[thread].full) : accumulate(accumulators[thread].rounded);
  };
  // Threads that share a chunk each take blocks of its Gram matrix, and a narrow matrix has few blocks.
  const Index useful_threads = std::min<Index>(size * size / 4096, get_available_threads());
  run_large_tasks(chunks.count(), size > 512 || useful_threads >= 2 * chunks.count(), add_chunk);
  MatrixX<Real> G = std::move(partials).reduce();
  if constexpr (RealScalar<T>) {
    return G;
  } else {
    MatrixX<T> H = MatrixX<T>::Zero(n, n);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i <= j; ++i) {
        H(i, j) = {G(2 * i, 2 * j) + G(2 * i + 1, 2 * j + 1), i < j ? G(2 * i, 2 * j + 1) - G(2 * i + 1, 2 * j) : 0};
      }
    }
    return H;
  }
}
SKETCHLS_COMPILED(compute_dense_gram);

}  // namespace detail
}  // namespace sketchls
