#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <ctime>
#include <exception>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/instruction_set.hpp>

#ifdef _OPENMP
#include <omp.h>
// LLVM's runtime, whose header defines KMP_VERSION_MAJOR, has fork handlers of its own.
#if (defined(__unix__) || defined(__APPLE__)) && !defined(KMP_VERSION_MAJOR)
#include <pthread.h>
#define SKETCHLS_FORK_HANDLER
#endif
#endif

namespace sketchls::detail {

/// The backend of the parallel loops. It is selected at run time, so that no other function depends on `-fopenmp`, and
/// a program may mix files that are built with and without it.
struct Scheduler {
  int (*get_processor_count)();  ///< The logical processors available to the process.
  int (*get_thread_count)();     ///< The thread count of a loop started here: 1 inside another loop.
  void (*run)(Index tasks, int threads, FunctionRef<void(Index task, int thread)> body);
};

/// Null if no file of the program has OpenMP. The benchmarks install a simulated scheduler.
inline constinit const Scheduler* scheduler = nullptr;

/// Null, or a function that every solver calls at short intervals: before each task of a loop, on whichever thread runs
/// it, within long tasks, and between steps. A binding to another language sets it to handle signals. An exception ends
/// the solve.
inline constinit void (*interrupt_hook)() = nullptr;

inline void call_interrupt_hook() {
  if (interrupt_hook != nullptr) interrupt_hook();
}

/// The core count that the choice of method assumes. It is independent of the thread count, so the results are too.
/// Unless pinned they are a power of two, and two logical processors of an x86 machine count as one.
inline int get_assumed_cores() {
  if (const int cores = get_machine_setting().cores; cores > 0) return cores;
  if (scheduler == nullptr) return pinned_cores;
  constexpr unsigned threads_per_core = EIGEN_ARCH_i386_OR_x86_64 ? 2 : 1;
  static const auto cores =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(scheduler->get_processor_count()) / threads_per_core));
  return std::max(cores, pinned_cores);
}

/// Tracks the seconds that threading has recently saved or lost. A loop ends only when all its threads have been
/// scheduled, which on a loaded machine can take a hundred times as long as the loop. Once the savings are negative,
/// short loops run serially for a time proportional to the loss.
class ThreadBackoff {
 public:
  /// Seconds after which a serial loop uses the other threads despite a suspension.
  static constexpr double max_serial_seconds = 32e-3;

  [[nodiscard]] bool is_suspended(double now) const { return now < suspended_until_; }

  /// Records a loop that ran from `start` to `end`, and whose threads worked for `work_seconds` in total.
  void record_loop(double start, double end, double work_seconds) {
    savings_ = std::min(savings_ + work_seconds - (end - start), max_savings);
    if (savings_ >= 0) return;
    suspended_until_ = end + std::min(backoff_factor * (initial_savings - savings_), max_backoff);
    savings_ = initial_savings;
  }

 private:
  static constexpr double max_savings = 20e-3;     // absorbs an occasional preemption on an idle machine
  static constexpr double initial_savings = 1e-3;  // covers the cost of waking the threads
  static constexpr double backoff_factor = 32;
  static constexpr double max_backoff = 0.5;

  double savings_ = max_savings;
  double suspended_until_ = 0;
};

#ifdef _OPENMP

inline int get_openmp_thread_count() {
  if (omp_in_parallel() != 0) return 1;
#if defined(EIGEN_DONT_PARALLELIZE) || (defined(EIGEN_USE_BLAS) && EIGEN_VERSION_AT_LEAST(3, 4, 90))
  return omp_get_max_threads();  // Eigen::nbThreads() is always 1 here. EIGEN_USE_MKL_ALL implies EIGEN_USE_BLAS.
#else
  return Eigen::nbThreads();  // OpenMP's own number, unless Eigen::setNbThreads has been called
#endif
}

/// The CPU time of this thread on Linux, and the wall-clock time elsewhere.
inline double get_thread_cpu_seconds() {
#ifdef __linux__
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
#else
  return omp_get_wtime();
#endif
}

/// Thread t starts on tasks t, t + threads, …, so that repeated loops find their data in the same cache, and then
/// steals tasks. An exception cancels the tasks that have not started, since they might use scratch space that
/// it left half updated, and is rethrown after the loop.
inline void run_on_openmp(Index tasks, int threads, FunctionRef<void(Index, int)> body) {
  static constinit thread_local ThreadBackoff account;
  double start = omp_get_wtime();
  Index first = 0;
  if (account.is_suspended(start)) {
    for (const double limit = start + ThreadBackoff::max_serial_seconds; start < limit || first + 1 == tasks;
         start = omp_get_wtime()) {
      body(first, 0);
      if (++first == tasks) return;
    }
  }

  struct alignas(128) Queue {
    std::atomic<Index> started_count = 0;
    double seconds = 0;
  };
  std::vector<Queue> queues(threads);
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  const MachineSetting setting = get_machine_setting();
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    const MachineSetting saved_setting = std::exchange(this_thread_setting, setting);
    const auto clock = thread == 0 ? omp_get_wtime : get_thread_cpu_seconds;  // a serial loop is preempted too
    const double start_time = clock();
    for (int offset = 0; offset < threads; ++offset) {
      const int owner = (thread + offset) % threads;
      const Index first_task = first + owner;
      for (Index task = first_task;
           task < tasks && (task = first_task + threads * queues[owner].started_count++) < tasks;) {
        try {
          body(task, thread);
        } catch (...) {
          for (Queue& queue : queues) queue.started_count = tasks;
          if (!has_failed.test_and_set()) failure = std::current_exception();
        }
      }
    }
    queues[thread].seconds = clock() - start_time;
    this_thread_setting = saved_setting;
  }
  double work_seconds = 0;
  for (const Queue& queue : queues) work_seconds += queue.seconds;
  account.record_loop(start, omp_get_wtime(), work_seconds);
  if (failure) std::rethrow_exception(failure);
}

inline constexpr Scheduler openmp_scheduler{omp_get_num_procs, get_openmp_thread_count, run_on_openmp};

/// Selects the OpenMP scheduler and makes it safe across `fork`. A child inherits libgomp's record of the thread pool
/// but not the threads, so its first parallel region would wait for them forever. The handler releases the pool of the
/// forking thread, whichever code started it, and each process starts a new one on demand.
inline bool install_openmp_scheduler() {
  scheduler = &openmp_scheduler;
#ifdef SKETCHLS_FORK_HANDLER
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  return true;
}

inline const bool openmp_is_installed = install_openmp_scheduler();

#endif

}  // namespace sketchls::detail
