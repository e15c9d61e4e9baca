#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/message.hpp>
#include <sketchls/core/parallel.hpp>

namespace sketchls::detail {

/// Samples a discrete distribution in O(1) by Walker's alias method, with Vose's O(m) construction. It has two levels,
/// a run of consecutive items and an item within the run, so that several draws can share a run.
class AliasTable {
 public:
  /// The weights are non-negative, and not all zero.
  AliasTable(const Eigen::VectorXd& weights, Index run_length)
      : size_(weights.size()), run_length_(run_length), item_cells_(size_) {
    constexpr std::int64_t max_run_count = std::numeric_limits<std::uint32_t>::max();
    if (count_runs() > max_run_count)
      reject(format_message("A has {} rows, but at most {} can be sampled", size_, max_run_count * run_length));
    std::vector<double> totals(count_runs());
    parallel_ranges(count_runs(), compute_grain_size(4 * run_length), [&](Index first, Index count) {
      Scratch scratch;
      for (Index r = first; r < first + count; ++r)
        totals[r] =
            build_cells(weights.data() + r * run_length, run_size(r), item_cells_.data() + r * run_length, scratch);
    });
    Scratch scratch;
    run_cells_.resize(totals.size());
    build_cells(totals.data(), count_runs(), run_cells_.data(), scratch);
  }

  [[nodiscard]] Index run_size(Index r) const { return std::min(run_length_, size_ - r * run_length_); }

  /// Each draw consumes 64 random bits.
  [[nodiscard]] Index draw_run(std::uint64_t bits) const { return draw_index(run_cells_.data(), count_runs(), bits); }
  [[nodiscard]] Index draw_within_run(Index r, std::uint64_t bits) const {
    return draw_index(item_cells_.data() + r * run_length_, run_size(r), bits);
  }

 private:
  struct Cell {
    float keep_probability;
    std::uint32_t alias;
  };

  struct Scratch {
    std::vector<double> scaled_probability;
    std::vector<std::uint32_t> stacks;
  };

  [[nodiscard]] Index count_runs() const { return ceil_div(size_, run_length_); }

  static Index draw_index(const Cell* cells, Index count, std::uint64_t bits) {
    const double position =
        static_cast<double>(static_cast<std::int64_t>(bits >> 12U)) * 0x1p-52 * static_cast<double>(count);
    const auto i = static_cast<Index>(position);
    const Index is_kept = position - static_cast<double>(i) < cells[i].keep_probability ? 1 : 0;
    return cells[i].alias + is_kept * (i - cells[i].alias);  // a branch here would be mispredicted half the time
  }

  /// Returns the total weight. `stacks` holds the cells with scaled probability below 1 from the front, and the others
  /// from the back.
  static double build_cells(const double* weights, Index count, Cell* cells, Scratch& scratch) {
    const double total = std::accumulate(weights, weights + count, 0.0);
    auto& [scaled_probability, stacks] = scratch;
    scaled_probability.resize(count);
    stacks.resize(count);
    Index small_count = 0;
    Index large_begin = count;
    for (std::uint32_t i = 0; i < count; ++i) {
      scaled_probability[i] = total > 0 ? weights[i] / total * static_cast<double>(count) : 1;
      cells[i] = {1, i};
      stacks[scaled_probability[i] < 1 ? small_count++ : --large_begin] = i;
    }
    while (small_count > 0 && large_begin < count) {
      const std::uint32_t small_index = stacks[--small_count];
      const std::uint32_t large_index = stacks[large_begin];
      cells[small_index] = {static_cast<float>(scaled_probability[small_index]), large_index};
      if ((scaled_probability[large_index] -= 1 - scaled_probability[small_index]) < 1)
        stacks[small_count++] = stacks[large_begin++];
    }
    return total;
  }

  Index size_;
  Index run_length_;
  std::vector<Cell> item_cells_;
  std::vector<Cell> run_cells_;
};

}  // namespace sketchls::detail
