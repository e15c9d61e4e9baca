#pragma once

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/core/scheduler.hpp>

namespace bench {

/// Replaces the library's scheduler, for the object's lifetime, by a simulation of `cores` threads. Parallel loops run
/// their tasks sequentially on the calling thread, and each task's measured time is added to the simulated thread with
/// the smallest total. A loop costs the largest total plus a fixed overhead. Serial code costs its measured time.
///
/// Memory contention is modelled only if `bandwidth` (bytes per second) is finite and reads are reported through
/// `record_read`. The choice of method is unaffected, unless a `PinnedInstructionSet` also sets the core count.
class SimulatedCores {
 public:
  explicit SimulatedCores(int cores, double bandwidth = std::numeric_limits<double>::infinity())
      : cores_(cores),
        bandwidth_(bandwidth),
        pinned_(sketchls::instruction_set(), sketchls::detail::get_assumed_cores()),
        previous_scheduler_(std::exchange(sketchls::detail::scheduler, &simulated_scheduler)) {
    current = this;
  }
  SimulatedCores(const SimulatedCores&) = delete;
  SimulatedCores& operator=(const SimulatedCores&) = delete;
  ~SimulatedCores() {
    sketchls::detail::scheduler = previous_scheduler_;
    current = nullptr;
  }

  /// The simulated time, in seconds from an arbitrary origin.
  [[nodiscard]] double now() const { return get_wall_seconds() - seconds_saved_; }

  /// Adds `bytes` to the traffic of the current loop, or else the next one. A loop takes at least traffic/bandwidth.
  static void record_read(double bytes) {
    if (current != nullptr) current->pending_bytes_ += bytes;
  }

 private:
  static constexpr double loop_overhead_seconds = 3e-6;

  static double get_wall_seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  static int get_processor_count() { return current->cores_; }
  static int get_thread_count() { return current->is_in_loop_ ? 1 : current->cores_; }

  static void run_tasks(sketchls::Index task_count, int thread_count,
                        sketchls::detail::FunctionRef<void(sketchls::Index, int)> body) {
    const double start = get_wall_seconds();
    std::vector<double> clocks(thread_count);
    current->is_in_loop_ = true;
    for (sketchls::Index task = 0; task < task_count; ++task) {
      const auto clock = std::ranges::min_element(clocks);
      const double task_start = get_wall_seconds();
      body(task, static_cast<int>(clock - clocks.begin()));
      *clock += get_wall_seconds() - task_start;
    }
    current->is_in_loop_ = false;
    const double loop_seconds =
        std::max(std::ranges::max(clocks), std::exchange(current->pending_bytes_, 0) / current->bandwidth_);
    current->seconds_saved_ += get_wall_seconds() - start - (loop_seconds + loop_overhead_seconds);
  }

  static constexpr sketchls::detail::Scheduler simulated_scheduler{get_processor_count, get_thread_count, run_tasks};
  static inline SimulatedCores* current = nullptr;

  int cores_;
  double bandwidth_;
  sketchls::PinnedInstructionSet pinned_;
  const sketchls::detail::Scheduler* previous_scheduler_;
  bool is_in_loop_ = false;
  double pending_bytes_ = 0;
  double seconds_saved_ = 0;
};

}  // namespace bench
