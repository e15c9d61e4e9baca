#include "support/threads.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

#include <sketchls/core/parallel.hpp>
#include <sketchls/kernels/processor.hpp>

#include "support/instruction_sets.hpp"

namespace thread_tests {

using namespace sketchls;

TEST_CASE("Parallel loops respect Eigen's number of threads") {
  const int cores = detail::get_processor_info().cores;
  const support::ScopedThreadCount threads(4);
  for (const int limit : {1, 3}) {
    Eigen::setNbThreads(limit);
    std::vector<int> thread_of_task(1000, -1);
    detail::parallel_for(std::ssize(thread_of_task), [&](Index task, int thread) { thread_of_task[task] = thread; });
    const int available = detail::get_available_threads();
    CHECK(detail::get_processor_info().cores == cores);
    Eigen::setNbThreads(0);
    CHECK(available == std::min(limit, support::get_max_thread_count()));
    CHECK(std::ranges::min(thread_of_task) >= 0);
    CHECK(std::ranges::max(thread_of_task) < available);
  }
}

TEST_CASE("A pinned instruction set reaches every thread, and ends with its scope") {
  const support::ScopedThreadCount threads(3);
  const InstructionSet default_set = instruction_set();
  for (const InstructionSet set : support::list_supported_instruction_sets()) {
    const PinnedInstructionSet pinned(set, 24);
    std::atomic<int> mismatch_count = 0;
    detail::parallel_for(100000, [&](Index, int) {
      mismatch_count += instruction_set() != set || detail::get_processor_info().cores != 24 ? 1 : 0;
    });
    CHECK(mismatch_count == 0);
    CHECK((detail::get_processor_info().vector_bytes == 16) == (set == InstructionSet::Baseline));
  }
  CHECK(instruction_set() == default_set);
}

TEST_CASE("An instruction set is found by its name, if the processor has it") {
  CHECK(detail::parse_machine_setting("").set == support::list_supported_instruction_sets().back());
  CHECK(detail::parse_machine_setting("baseline").cores == 2);
  CHECK(detail::parse_machine_setting("baseline:16").cores == 16);
  for (const char* text : {"AVX", ":4", "baseline:", "baseline:0", "baseline:4x", "baseline:99999999999"})
    CHECK_THROWS_AS(detail::parse_machine_setting(text), std::invalid_argument);
  for (const InstructionSet set : instruction_sets) {
    if (is_supported(set)) {
      CHECK(detail::parse_machine_setting(to_string(set)).set == set);
    } else {
      CHECK_THROWS_AS(detail::parse_machine_setting(to_string(set)), std::invalid_argument);
      CHECK_THROWS_AS(PinnedInstructionSet(set), std::invalid_argument);
    }
  }
}

TEST_CASE("Threads are suspended only while waiting for them costs more than they save") {
  // Loops of 100 µs of work take half of that on two threads, but one in `period` waits 4 ms for a core.
  const auto simulate_relative_time = [](int period) {
    constexpr double work = 1e-4;
    constexpr int loops = 100000;
    detail::ThreadBackoff account;
    double now = 0;
    for (int loop = 0, parallel_loop_count = 0; loop < loops; ++loop) {
      const double start = now;
      if (account.is_suspended(now)) {
        now += work;
      } else {
        now += work / 2 + (++parallel_loop_count % period == 0 ? 4e-3 : 0);
        account.record_loop(start, now, work);
      }
    }
    return now / (loops * work);
  };
  CHECK(simulate_relative_time(1000) < 0.55);
  CHECK(simulate_relative_time(10) < 1.05);
  CHECK(simulate_relative_time(1) < 1.05);
}

}  // namespace thread_tests
