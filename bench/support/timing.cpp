#include "support/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include <Eigen/Core>
#include <benchmark/benchmark.h>

#include <sketchls/kernels/simd.hpp>

#include "support/basics.hpp"
#include "support/threads.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace bench {
namespace {

/// Idle OpenMP and BLAS threads spin before they sleep, and would compete for cores with the next benchmark.
void wait_for_idle_threads() {
  using namespace std::chrono_literals;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(10ms);
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

double read_peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return 1024 * std::stod(line.substr(6));
  }
  return 0;
}

/// Returns free heap memory to the system, so that its reuse is measured, and resets the peak to the current size.
double reset_peak_resident_bytes() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  std::ofstream("/proc/self/clear_refs") << 5;
  return read_peak_resident_bytes();
}

/// Reads each chunk as `StreamCount` interleaved sequences. The best count depends on the processor's prefetcher.
template <int StreamCount>
void read_once(std::span<const std::byte> bytes) {
  using namespace sketchls::detail;
  constexpr Eigen::Index floats_per_line = 64 / sizeof(float);
  const Eigen::Index line_count = std::ssize(bytes) / 64;
  const Eigen::Index chunk_count = Eigen::Index{128} * support::get_max_thread_count();
  support::for_each_range(line_count, line_count / chunk_count + 1, [&](Eigen::Index first, Eigen::Index count) {
    const float* start = reinterpret_cast<const float*>(bytes.data()) + first * floats_per_line;
    // Uses the processor's widest SIMD registers, regardless of the compiler flags.
    auto result = run_on_best_target([=]<sketchls::detail::Target Isa>(Isa) SKETCHLS_KERNEL {
      using Bits = RegisterOf<std::int32_t, lanes<float, Isa>>;
      typename Bits::Type accumulator{};
      const auto read_line = [&](Eigen::Index i) SKETCHLS_KERNEL {
        typename Bits::Type bits;
        SKETCHLS_UNROLL
        for (Eigen::Index e = 0; e < floats_per_line; e += lanes<float, Isa>) {
          Bits::reinterpret(bits, Simd<float, Isa>::load(start + i * floats_per_line + e).v);
          accumulator = accumulator | bits;
        }
      };
      const Eigen::Index lines_per_stream = count / StreamCount;
      for (Eigen::Index i = 0; i < lines_per_stream; ++i) {
        SKETCHLS_UNROLL
        for (int stream = 0; stream < StreamCount; ++stream) read_line(stream * lines_per_stream + i);
      }
      for (Eigen::Index i = lines_per_stream * StreamCount; i < count; ++i) read_line(i);
      std::int32_t combined = 0;
      for (int l = 0; l < lanes<float, Isa>; ++l) combined |= accumulator[l];
      return combined;
    });
    benchmark::DoNotOptimize(result);
  });
}

}  // namespace

Timing measure_best_time(const std::function<void()>& run, const std::function<void()>& prepare,
                         double budget_seconds) {
  using Clock = std::chrono::steady_clock;
  Timing best{.seconds = std::numeric_limits<double>::infinity()};
  wait_for_idle_threads();
  double total_seconds = 0;
  for (int run_index = 0; run_index == 0 || (total_seconds < budget_seconds && (run_index < 3 || total_seconds < 0.1));
       ++run_index) {
    if (prepare) prepare();
    const double initial_bytes = run_index == 0 ? reset_peak_resident_bytes() : 0;
    const auto start = Clock::now();
    run();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (run_index == 0) best.extra_bytes = std::max(read_peak_resident_bytes() - initial_bytes, 0.0);
    best.seconds = std::min(best.seconds, seconds);
    total_seconds += seconds;
  }
  return best;
}

double measure_pass_seconds(std::span<const std::byte> bytes) {
  double min_seconds = std::numeric_limits<double>::infinity();
  for (const auto read : {read_once<1>, read_once<2>, read_once<4>, read_once<8>}) {
    min_seconds = std::min(min_seconds, measure_best_time([&] { read(bytes); }, {}, 1).seconds);
  }
  return min_seconds;
}

}  // namespace bench
