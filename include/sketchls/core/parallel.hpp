#pragma once

#include <algorithm>
#include <concepts>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/scheduler.hpp>

// Results have the same bits on any number of threads because every sum is split into tasks by the shape of the
// problem alone, and the tasks' results are combined in a fixed order.

namespace sketchls::detail {

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// The thread count of a loop started here: 1 inside another loop.
inline int get_available_threads() { return scheduler != nullptr ? scheduler->get_thread_count() : 1; }

/// One `Item` of scratch space for each thread of a loop started here. A `std::vector` takes longer to compile.
template <std::destructible Item>
class PerThread {
 public:
  SKETCHLS_NOINLINE PerThread() : items_(new Item[get_available_threads()]) {}
  PerThread(const PerThread&) = delete;
  PerThread& operator=(const PerThread&) = delete;
  SKETCHLS_NOINLINE ~PerThread() { delete[] items_; }

  Item& operator[](int thread) { return items_[thread]; }

 private:
  Item* items_;
};

/// Runs `body(task, thread)` for each task, with thread < get_available_threads(). Earlier tasks start earlier.
/// A single task runs in the caller, so loops inside it get the threads. An exception reaches the caller.
SKETCHLS_NOINLINE inline void parallel_for(Index tasks, FunctionRef<void(Index, int)> body) {
  const auto run_task = [&](Index task, int thread) {
    call_interrupt_hook();
    body(task, thread);
  };
  if (const int threads = tasks > 1 ? get_available_threads() : 1; threads > 1)
    return scheduler->run(tasks, threads, run_task);
  for (Index task = 0; task < tasks; ++task) run_task(task, 0);
}

/// Runs `body(first, count)` on consecutive ranges of `grain` items.
SKETCHLS_NOINLINE inline void parallel_ranges(Index size, Index grain, FunctionRef<void(Index, Index)> body) {
  parallel_for(ceil_div(size, grain),
               [&](Index task, int) { body(task * grain, std::min(grain, size - task * grain)); });
}

/// Runs a few large tasks in parallel if their load is nearly balanced among the threads. Otherwise, if `can_split`,
/// runs them sequentially, so that the loops inside them get the threads.
SKETCHLS_NOINLINE inline void run_large_tasks(Index tasks, bool can_split, FunctionRef<void(Index, int)> body) {
  const Index threads = get_available_threads();
  if (!can_split || 5 * tasks >= 4 * round_up(tasks, threads)) return parallel_for(tasks, body);
  for (Index task = 0; task < tasks; ++task) body(task, 0);
}

/// Items per task, a multiple of `unit`, that amortise the task overhead at `cost` operations per item.
inline Index compute_grain_size(Index cost, Index unit = 1) {
  constexpr Index task_operations = Index{1} << 16;  // some tens of microseconds of memory traffic
  return round_up(ceil_div(task_operations, std::max<Index>(cost, 1)), unit);
}

/// The block size for a result whose bits do not depend on the partition: `max_side`, halved down to at least
/// `min_side` while `tasks(side)` is too small to balance the threads.
inline Index choose_block_size(Index max_side, Index min_side, FunctionRef<Index(Index)> tasks) {
  const Index threads = get_available_threads();
  const Index tasks_per_thread = std::min<Index>(threads, 5);
  while (threads > 1 && max_side >= 2 * min_side && tasks(max_side) < tasks_per_thread * threads) max_side /= 2;
  return max_side;
}

/// A partition of the rows into at most `max_count` nearly equal chunks, each starting at a multiple of `unit`.
class Chunks {
 public:
  Chunks(Index rows, Index max_count, Index unit) : rows_(rows), unit_(unit), units_(ceil_div(rows, unit)) {
    const Index target_count = std::max<Index>(std::min(max_count, units_), 1);
    while (2 * count_ <= target_count) count_ *= 2;  // a power of two divides evenly among the usual thread counts
  }

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index first(Index chunk) const { return std::min(rows_, chunk * units_ / count_ * unit_); }
  [[nodiscard]] Index size(Index chunk) const { return first(chunk + 1) - first(chunk); }

 private:
  Index rows_;
  Index unit_;
  Index units_;
  Index count_ = 1;
};

}  // namespace sketchls::detail
