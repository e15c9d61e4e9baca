#pragma once

#include <algorithm>
#include <type_traits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/kernels/targets.hpp>

namespace sketchls {

/// The kernels' interface to a real d×m sketch: a generator for any range of its columns.
template <RealScalar Real>
struct SketchColumns {
  /// Writes columns [first, first + count) consecutively: `nonzeros` row indices and values each for a sparse sketch, d
  /// values each (and no row indices) for a dense one.
  using Generate = detail::FunctionRef<void(Index first, Index count, int* row, Real* value)>;

  /// The number of rows d.
  Index rows;
  /// The number of entries in each column, or 0 for a dense sketch.
  Index nonzeros;
  /// Writes the columns. Several threads may call it at once.
  Generate generate;
};

namespace detail {

/// Writes columns [first, first + count) of a sparse sketch of d rows, as `SketchColumns::generate` does. Returns false
/// if a row index is outside [0, d).
template <class Sketch, RealScalar Real>
  requires requires(const Sketch& S) { S.entry(Index{}, Index{}); }
bool draw_entries(const Sketch& S, Index d, Index nonzeros, Index first, Index count, int* row, Real* value) {
  return run_on_best_target([=, &S](auto /*target*/) SKETCHLS_KERNEL {
    const std::conditional_t<std::is_trivially_copyable_v<Sketch>, Sketch, const Sketch&> local = S;  // in registers
    constexpr Index block_size = 64;  // a loop with a constant trip count and contiguous outputs vectorises
    Index rows[block_size];
    Real values[block_size];
    Index range_check_bits = 0;
    for (Index start = 0; start < count; start += block_size) {
      const Index size = std::min(block_size, count - start);
      for (Index k = 0; k < nonzeros; ++k) {
        const auto draw_block = [&](Index draw_count) SKETCHLS_KERNEL {
          for (Index i = 0; i < draw_count; ++i) {
            const auto entry = local.entry(first + start + i, k);
            range_check_bits |= entry.row | (d - 1 - std::max<Index>(entry.row, 0));
            rows[i] = entry.row;
            values[i] = static_cast<Real>(entry.value);
          }
        };
        size == block_size ? draw_block(block_size) : draw_block(size);
        for (Index i = 0, position = start * nonzeros + k; i < size; ++i, position += nonzeros) {
          row[position] = static_cast<int>(rows[i]);
          value[position] = values[i];
        }
      }
    }
    return range_check_bits >= 0;
  });
}

/// A range of a sketch's columns, generated on all threads.
template <RealScalar Real>
struct SketchColumnBuffer {
  Buffer<int> row;
  Buffer<Real> value;

  void generate(const SketchColumns<Real>& S, Index first, Index count) {
    const Index entries_per_column = S.nonzeros > 0 ? S.nonzeros : S.rows;
    row.reserve(count * S.nonzeros);
    value.reserve(count * entries_per_column);
    parallel_ranges(count, compute_grain_size(4 * entries_per_column), [&](Index i, Index size) {
      S.generate(first + i, size, row.data() + i * S.nonzeros, value.data() + i * entries_per_column);
    });
  }
};

}  // namespace detail
}  // namespace sketchls
