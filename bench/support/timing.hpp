#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace bench {

struct Timing {
  double seconds = 0;      ///< Time of the fastest run.
  double extra_bytes = 0;  ///< Increase of the peak resident set size in the first run; 0 if unavailable.
};

/// Times `run` at least three times and for at least 0.1 s, but does not repeat it once the total reaches
/// `budget_seconds`. `prepare`, if not empty, is called before each run and is not timed.
Timing measure_best_time(const std::function<void()>& run, const std::function<void()>& prepare, double budget_seconds);

/// The minimum time for all threads together to read `bytes` once: one pass, the unit of memory-bound work.
double measure_pass_seconds(std::span<const std::byte> bytes);

}  // namespace bench
