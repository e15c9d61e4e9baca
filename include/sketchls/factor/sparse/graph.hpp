#pragma once

#include <algorithm>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>

namespace sketchls::detail {

/// Requests huge pages for large arrays. With small pages, the page faults take as long as the computation.
template <class Item>
struct LargeAllocator {
  using value_type = Item;  // NOLINT(*-identifier-naming)

  LargeAllocator() = default;
  template <class Other>
  LargeAllocator(const LargeAllocator<Other>& /*other*/) {}  // NOLINT(*-explicit-*)

  Item* allocate(std::size_t count) {
    Item* const items = std::allocator<Item>().allocate(count);
    prefer_huge_pages(items, count * sizeof(Item));
    return items;
  }
  void deallocate(Item* items, std::size_t count) { std::allocator<Item>().deallocate(items, count); }
  bool operator==(const LargeAllocator&) const = default;
};

/// A `std::vector` whose size may be proportional to the nonzeros of A.
template <class Item>
using Array = std::vector<Item, LargeAllocator<Item>>;

/// The sparsity pattern of a matrix in compressed row storage.
struct SparsityPattern {
  Index rows = 0;
  Index cols = 0;
  const Index* start = nullptr;
  const int* column = nullptr;

  [[nodiscard]] Index nonzeros() const { return start[rows] - start[0]; }
  [[nodiscard]] Index length(Index i) const { return start[i + 1] - start[i]; }
  std::span<const int> operator[](Index i) const { return {column + start[i], column + start[i + 1]}; }
};

/// Lists of integers, stored contiguously: list i is items[start[i]] to items[start[i + 1] − 1].
struct CompressedLists {
  Array<Index> start{0};
  Array<int> items;

  [[nodiscard]] int size() const { return static_cast<int>(start.size()) - 1; }
  [[nodiscard]] Index length(Index i) const { return start[i + 1] - start[i]; }
  std::span<const int> operator[](Index i) const { return {items.data() + start[i], items.data() + start[i + 1]}; }

  /// Ends the current list, which holds the items appended since the previous call.
  void end_list() { start.push_back(std::ssize(items)); }
};

/// List k holds the i with key[i] = k, in ascending order. Negative keys are omitted.
inline CompressedLists group_by_key(const Array<int>& key, Index key_count) {
  CompressedLists lists;
  lists.start.assign(key_count + 2, 0);
  for (const int k : key) lists.start[k + 2] += k >= 0 ? 1 : 0;
  std::partial_sum(lists.start.begin(), lists.start.end(), lists.start.begin());
  lists.items.resize(lists.start.back());
  for (int i = 0; i < std::ssize(key); ++i) {
    if (key[i] >= 0) lists.items[lists.start[key[i] + 1]++] = i;
  }
  lists.start.pop_back();
  return lists;
}

/// List j holds the rows with an entry in column j, in ascending order.
inline CompressedLists transpose_pattern(const SparsityPattern& A) {
  CompressedLists lists;
  lists.start.assign(A.cols + 2, 0);
  for (Index p = A.start[0]; p < A.start[A.rows]; ++p) ++lists.start[A.column[p] + 2];
  std::partial_sum(lists.start.begin(), lists.start.end(), lists.start.begin());
  lists.items.resize(A.nonzeros());
  for (int i = 0; i < A.rows; ++i) {
    for (const int j : A[i]) lists.items[lists.start[j + 1]++] = i;
  }
  lists.start.pop_back();
  return lists;
}

inline Array<int> invert_permutation(const Array<int>& order) {
  Array<int> position(order.size());
  for (int k = 0; k < std::ssize(order); ++k) position[order[k]] = k;
  return position;
}

/// Builds `count` lists in parallel: `fill_list(i, out, seen)` appends list i to `out`. `seen` has `mark_count`
/// entries, which start at −1 and persist between calls on the same thread. `work` estimates the total operation count.
/// Returns no lists if it is stopped.
inline CompressedLists build_lists(Index count, Index mark_count, double work, Poll should_stop,
                                   FunctionRef<void(int, Array<int>&, int*)> fill_list) {
  constexpr double work_per_chunk = 1e5;
  constexpr double work_per_poll = 2e8;
  const Index chunk_count =
      std::clamp<Index>(static_cast<Index>(std::min(work / work_per_chunk, 1024.0)), 1, count + 1);
  const Index batch_size = ceil_div(chunk_count, 1 + static_cast<Index>(std::min(work / work_per_poll, 63.0)));
  const auto get_chunk_start = [&](Index chunk) { return chunk * count / chunk_count; };
  CompressedLists lists;
  lists.start.resize(count + 1);
  std::vector<Array<int>> chunks(chunk_count);
  std::vector<Array<int>> seen(get_available_threads());
  for (Index first_chunk = 0; first_chunk < chunk_count; first_chunk += batch_size) {
    if (should_stop()) return {};
    parallel_for(std::min(batch_size, chunk_count - first_chunk), [&](Index task, int thread) {
      seen[thread].resize(mark_count, -1);
      Array<int> out;
      for (Index i = get_chunk_start(first_chunk + task), end = get_chunk_start(first_chunk + task + 1); i < end; ++i) {
        const Index old_size = std::ssize(out);
        fill_list(static_cast<int>(i), out, seen[thread].data());
        lists.start[i + 1] = std::ssize(out) - old_size;
      }
      chunks[first_chunk + task] = std::move(out);
    });
  }
  std::partial_sum(lists.start.begin(), lists.start.end(), lists.start.begin());
  lists.items.reserve(lists.start.back());
  for (Array<int>& chunk : chunks) {
    lists.items.insert(lists.items.end(), chunk.begin(), chunk.end());
    chunk = Array<int>();
  }
  return lists;
}

/// An undirected graph without self-loops. A node represents `weight` columns. Each edge is stored as two arcs.
struct Graph {
  CompressedLists neighbours;
  Array<int> weight;

  [[nodiscard]] int size() const { return neighbours.size(); }
  [[nodiscard]] Index degree(int node) const { return neighbours.length(node); }
  [[nodiscard]] double arc_count() const { return static_cast<double>(neighbours.items.size()); }
};

}  // namespace sketchls::detail
