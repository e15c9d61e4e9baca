#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <sketchls/core/errors.hpp>

// Kernels for wide vectors need GCC's or Clang's `target` attribute. GCC for Windows does not align the stack for them.
// A test of the library defines SKETCHLS_EMULATE_WIDE_VECTORS to run their logic on any processor.
#if defined(__GNUC__) && defined(__x86_64__) && (defined(__clang__) || !(defined(_WIN32) || defined(__CYGWIN__))) && \
    !defined(SKETCHLS_EMULATE_WIDE_VECTORS)
#define SKETCHLS_X86_TARGETS
#endif

namespace sketchls {

/// A set of vector instructions for which the kernels are compiled. Rounding errors depend on it, and so does the
/// choice of method.
enum class InstructionSet : std::uint8_t {
  Baseline = 1,  ///< Vectors of 16 bytes: SSE2 on x86-64, NEON on AArch64. Every processor has it.
  Avx2,          ///< AVX2 and FMA.
  Avx2Vnni,      ///< The same with AVX-VNNI, for Gram matrices of 16-bit integers.
  Avx512,        ///< AVX-512 F, DQ, BW and VL.
  Avx512Vnni,    ///< The same with AVX-512 VNNI.
};

/// Every instruction set, from the slowest to the fastest.
inline constexpr std::array instruction_sets{InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx2Vnni,
                                             InstructionSet::Avx512, InstructionSet::Avx512Vnni};

/// The name that the environment variable `SKETCHLS_INSTRUCTION_SET` takes, such as "avx2".
inline std::string to_string(InstructionSet set) {
  constexpr std::array names{"baseline", "avx2", "avx2-vnni", "avx512", "avx512-vnni"};
  return names.at(std::to_underlying(set) - 1);
}

/// Whether this program can run the kernels of `set` on this processor.
SKETCHLS_NOINLINE inline bool is_supported(InstructionSet set) {
#if defined(SKETCHLS_X86_TARGETS)
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  if (set == InstructionSet::Avx2) return avx2;
  if (set == InstructionSet::Avx2Vnni) return avx2 && __builtin_cpu_supports("avxvnni");
  if (set == InstructionSet::Avx512) return avx512;
  if (set == InstructionSet::Avx512Vnni) return avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(SKETCHLS_EMULATE_WIDE_VECTORS)
  if (set > InstructionSet::Baseline) return true;
#endif
  return set == InstructionSet::Baseline;
}

namespace detail {

/// The properties of the processor that the results depend on.
struct MachineSetting {
  InstructionSet set{};
  int cores = 0;  ///< The core count that the choice of method assumes; 0 to detect it.
};

inline constexpr int pinned_cores = 2;

inline MachineSetting make_checked_setting(InstructionSet set, int cores) {
  if (!is_supported(set))
    reject(format_message("the instruction set {} is not available on this machine", to_string(set)));
  require_range(cores >= 1, "the cores of a pinned instruction set", "at least 1", cores);
  return {set, cores};
}

/// Parses "avx2" or "avx2:16". An empty `text` gives the fastest set, with `cores` = 0.
SKETCHLS_COLD inline MachineSetting parse_machine_setting(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  int cores = pinned_cores;
  const char* end = text.data() + text.size();
  const auto parsed =
      name == text ? std::from_chars_result{end, {}} : std::from_chars(text.data() + name.size() + 1, end, cores);
  MachineSetting fastest;
  for (const InstructionSet set : instruction_sets) {
    if (name == to_string(set) && parsed.ptr == end && parsed.ec == std::errc{})
      return make_checked_setting(set, cores);
    if (is_supported(set)) fastest.set = set;
  }
  if (!text.empty()) {
    reject(format_message(
        "SKETCHLS_INSTRUCTION_SET must be baseline, avx2, avx2-vnni, avx512 or avx512-vnni, and may end in a "
        "number of cores, as in avx2:16, but is \"{}\"",
        text));
  }
  return fastest;
}

SKETCHLS_COLD inline MachineSetting get_default_setting() {
  static const MachineSetting setting = [] {
    const char* text = std::getenv("SKETCHLS_INSTRUCTION_SET");
    return parse_machine_setting(text != nullptr ? text : "");
  }();
  return setting;
}

/// Empty until the thread's first query. A parallel loop copies its caller's setting to the other threads.
inline constinit thread_local MachineSetting this_thread_setting{};

inline MachineSetting get_machine_setting() {
  if (this_thread_setting.set == InstructionSet{}) [[unlikely]]
    this_thread_setting = get_default_setting();
  return this_thread_setting;
}

}  // namespace detail

/// The instruction set that a solver called from this thread uses: the fastest that the processor has, unless the
/// environment variable `SKETCHLS_INSTRUCTION_SET`, which is read once, or a `PinnedInstructionSet` names another.
/// \throws std::invalid_argument if the variable names no set that is available. So does every solver.
inline InstructionSet instruction_set() { return detail::get_machine_setting().set; }

/// During its lifetime, solvers called from this thread use the given instruction set on all their threads,
/// and choose their methods as for a fixed machine. One program and input then give the same bits on any processor,
/// if the C math library, the floating-point environment and, for a sparse A, the memory limit are the same too.
/// \code
/// const sketchls::PinnedInstructionSet pin(sketchls::InstructionSet::Avx2);
/// const auto fit = sketchls::lstsq(A, b);  // the same bits on every processor that has AVX2
/// \endcode
class PinnedInstructionSet {
 public:
  /// \param set The instruction set to use.
  /// \param cores The number of cores that the choice of method assumes. It does not limit the threads.
  /// \throws std::invalid_argument unless `is_supported(set)` and `cores` is positive.
  explicit PinnedInstructionSet(InstructionSet set, int cores = detail::pinned_cores)
      : previous_setting_(std::exchange(detail::this_thread_setting, detail::make_checked_setting(set, cores))) {}
  PinnedInstructionSet(const PinnedInstructionSet&) = delete;
  PinnedInstructionSet& operator=(const PinnedInstructionSet&) = delete;
  /// Restores the set that was in use before.
  ~PinnedInstructionSet() { detail::this_thread_setting = previous_setting_; }

 private:
  detail::MachineSetting previous_setting_;
};

}  // namespace sketchls
