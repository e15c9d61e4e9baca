#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <utility>

#include <nanobind/nanobind.h>

#include <sketchls/core/scheduler.hpp>

namespace sketchls::python {

/// Releases the GIL, and lets the library's `interrupt_hook` take it back briefly on this thread to handle signals.
class InterruptibleScope {
 public:
  InterruptibleScope() : outer_deadline_(std::exchange(deadline, Clock::now() + interval)) {}
  InterruptibleScope(const InterruptibleScope&) = delete;
  InterruptibleScope& operator=(const InterruptibleScope&) = delete;
  ~InterruptibleScope() { deadline = outer_deadline_; }

  static void install_hooks() {
    detail::interrupt_hook = check_signals;
    if (detail::scheduler == nullptr) return;
    static const detail::Scheduler inner = *detail::scheduler;
    static const detail::Scheduler outer{
        inner.get_processor_count, inner.get_thread_count, [](Index tasks, int threads, Body body) {
          std::atomic<bool> has_failed = false;
          inner.run(tasks, threads, [&](Index task, int thread) { run_task(body, task, thread, has_failed); });
        }};
    detail::scheduler = &outer;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Body = detail::FunctionRef<void(Index, int)>;
  struct LoopFailed {};

  /// Runs Python's signal handlers, and throws any exception that they raise.
  static void check_signals() {
    if (loop_has_failed != nullptr && *loop_has_failed) throw LoopFailed();
    if (deadline == Clock::time_point::max() || Clock::now() < deadline) return;
    const nanobind::gil_scoped_acquire gil;
    deadline = Clock::now() + interval;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }

  /// Once one task of a loop has thrown, the others end at their next check, since they may be long.
  static void run_task(Body body, Index task, int thread, std::atomic<bool>& has_failed) {
    const std::atomic<bool>* const outer_flag = std::exchange(loop_has_failed, &has_failed);
    try {
      body(task, thread);
    } catch (...) {
      loop_has_failed = outer_flag;
      if (!has_failed.exchange(true)) throw;
    }
    loop_has_failed = outer_flag;
  }

  static constexpr std::chrono::milliseconds interval{200};  // a busy Python thread delays each check by 5 ms
  static inline thread_local Clock::time_point deadline = Clock::time_point::max();
  static inline thread_local const std::atomic<bool>* loop_has_failed = nullptr;

  Clock::time_point outer_deadline_;
  nanobind::gil_scoped_release release_;
};

template <std::invocable Function>
auto run_interruptibly(const Function& function) {
  const InterruptibleScope scope;
  return function();
}

}  // namespace sketchls::python
