#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/instruction_set.hpp>
#include <sketchls/core/scheduler.hpp>
#include <sketchls/kernels/int16_pairs.hpp>
#include <sketchls/kernels/targets.hpp>

namespace sketchls::detail {

/// The processor properties that the layers above the kernels may use. Pinning the instruction set fixes all of them.
struct ProcessorInfo {
  int vector_bytes;          ///< The width of the registers that the kernels use.
  double short_speed;        ///< Speed of a Gram matrix in 16-bit integers, relative to `float`.
  int cores = pinned_cores;  ///< Cores that share the memory bandwidth, independent of the thread count.
};

inline ProcessorInfo get_processor_info() {
  // Without VNNI an integer multiply-add takes two instructions, for which AVX-512 has two execution ports and AVX2
  // three or four. SSE2 needs two instructions in `float` too.
  const int cores = get_assumed_cores();
  switch (instruction_set()) {
    case InstructionSet::Avx512Vnni:
      return {Avx512::bytes, 2, cores};
    case InstructionSet::Avx512:
      return {Avx512::bytes, 1, cores};
    case InstructionSet::Avx2Vnni:
      return {Avx2::bytes, 2, cores};
    case InstructionSet::Avx2:
      return {Avx2::bytes, 1.6, cores};
    default:
      return {Baseline::bytes, baseline_has_int16_products ? 1.8 : 0.1, cores};
  }
}

/// Entries of T in the widest register of any target. Kernels are fastest on sizes that are multiples of this.
template <FloatingScalar T>
inline constexpr Index max_simd_lanes = lanes<T, Avx512>;

}  // namespace sketchls::detail
