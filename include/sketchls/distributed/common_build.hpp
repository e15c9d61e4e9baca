#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string_view>

#include <Eigen/Core>

#include <sketchls/core/errors.hpp>
#include <sketchls/core/instruction_set.hpp>
#include <sketchls/core/scheduler.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/distributed/agreement.hpp>

// Every member repeats the small computations and the decisions based on them, so all must round identically.

namespace sketchls::detail {

/// The build settings that affect rounding outside the kernels: the compiler, the Eigen version, and the enabled SIMD
/// and FMA instructions.
inline constexpr std::string_view build_signature = EIGEN_MAKESTRING(
    EIGEN_WORLD_VERSION EIGEN_MAJOR_VERSION EIGEN_MINOR_VERSION EIGEN_IDEAL_MAX_ALIGN_BYTES EIGEN_DEFAULT_ALIGN_BYTES
        __VERSION__ _MSC_FULL_VER __OPTIMIZE__ __x86_64__ __aarch64__ __SSE3__ __AVX__ __AVX2__ __FMA__ __AVX512DQ__);

/// The fastest instruction set that every member supports and that does not exceed any member's selection, and the
/// minimum of the assumed core counts. All members throw if their builds differ, or if one has selected an unsupported
/// instruction set.
inline MachineSetting negotiate_machine_setting(const Team& team, int rank, std::string_view build = build_signature) {
  struct Capabilities {
    unsigned sets = 0;
    int cores = 0;
  } capabilities;
  run_collectively(team, rank, [&] {
    capabilities.cores = get_assumed_cores();
    for (std::size_t i = 0; i < instruction_sets.size(); ++i)
      capabilities.sets |= instruction_sets[i] <= instruction_set() && is_supported(instruction_sets[i]) ? 1U << i : 0U;
  });
  require_equal_across(
      team, {{"the program's compiler, Eigen version and flags such as -march", build.data(), std::ssize(build)}});
  team.reduce(&capabilities, sizeof(capabilities), [](void* local, const void* remote) {
    const Capabilities other = *static_cast<const Capabilities*>(remote);
    Capabilities& merged = *static_cast<Capabilities*>(local);
    merged = {merged.sets & other.sets, std::min(merged.cores, other.cores)};
  });
  return {instruction_sets[std::bit_width(capabilities.sets) - 1], capabilities.cores};
}

}  // namespace sketchls::detail
