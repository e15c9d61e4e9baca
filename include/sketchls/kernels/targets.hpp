#pragma once

#include <concepts>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/instruction_set.hpp>

// A kernel is written once, as a template over the target instruction set. It is inlined into an entry function that is
// compiled for that target, regardless of the build's compiler flags:
//
//   run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL { … Simd<T, Isa> … });
//
// Every function that handles a `Simd` must be SKETCHLS_INLINE or SKETCHLS_KERNEL, or it would be compiled for the
// baseline. No kernel code may depend on `-march`, which can differ between the translation units of a program.

#if defined(__GNUC__) || defined(__clang__)
#define SKETCHLS_INLINE __attribute__((always_inline)) inline
#define SKETCHLS_KERNEL __attribute__((always_inline))
#define SKETCHLS_ENTRY __attribute__((noinline, flatten))
#else
#define SKETCHLS_INLINE inline
#define SKETCHLS_KERNEL
#define SKETCHLS_ENTRY
#endif

// Fully unrolls a loop with a constant trip count of at most 16, so that its arrays stay in registers.
#if defined(__clang__)
#define SKETCHLS_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define SKETCHLS_UNROLL _Pragma("GCC unroll 16")
#else
#define SKETCHLS_UNROLL
#endif

#ifndef SKETCHLS_X86_TARGETS
#define SKETCHLS_AVX2
#define SKETCHLS_AVX512
#else
#define SKETCHLS_AVX2 __attribute__((target("avx2,fma")))
#ifdef __clang__
#define SKETCHLS_AVX512 __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"), min_vector_width(512)))
#else
#define SKETCHLS_AVX512 __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")))
#endif
#endif

// Uses compiler builtins, since <immintrin.h> would add half a second to every translation unit.
#ifdef __clang__
#define SKETCHLS_FMA(builtin_call) __builtin_elementwise_fma(a, b, sum)
#else
#define SKETCHLS_FMA(builtin_call) (builtin_call)
#endif

namespace sketchls::detail {

// A target defines its register size and count, the kernel entry function `run`, and the operations that need
// target-specific instructions. These take references, because the ABI for wide vectors differs between targets.

struct Baseline {
  static constexpr int bytes = 16;
  static constexpr int registers = 16;

  template <std::copy_constructible Kernel>
  SKETCHLS_ENTRY static auto run(const Kernel& kernel) {
    return Kernel(kernel)(Baseline{});  // a local copy, so the kernel's stores cannot alias its captures
  }

#if defined(__GNUC__) && defined(__aarch64__) && defined(EIGEN_VECTORIZE_NEON)
  static void add_product(float64x2_t& sum, const float64x2_t& a, const float64x2_t& b) { sum = vfmaq_f64(sum, a, b); }
  static void add_product(float32x4_t& sum, const float32x4_t& a, const float32x4_t& b) { sum = vfmaq_f32(sum, a, b); }
#endif
};

struct Avx2 {
  static constexpr int bytes = 32;
  static constexpr int registers = 16;

  template <std::copy_constructible Kernel>
  SKETCHLS_AVX2 SKETCHLS_ENTRY static auto run(const Kernel& kernel) {
    return Kernel(kernel)(Avx2{});
  }

#ifdef SKETCHLS_X86_TARGETS
  using Doubles [[gnu::vector_size(bytes)]] = double;
  using Floats [[gnu::vector_size(bytes)]] = float;

  SKETCHLS_AVX2 static void add_product(Doubles& sum, const Doubles& a, const Doubles& b) {
    sum = SKETCHLS_FMA(__builtin_ia32_vfmaddpd256(a, b, sum));
  }
  SKETCHLS_AVX2 static void add_product(Floats& sum, const Floats& a, const Floats& b) {
    sum = SKETCHLS_FMA(__builtin_ia32_vfmaddps256(a, b, sum));
  }
  SKETCHLS_AVX2 static void broadcast(Doubles& destination, double x) { destination = x - Doubles{}; }
  SKETCHLS_AVX2 static void broadcast(Floats& destination, float x) { destination = x - Floats{}; }

#ifdef __clang__
  /// Keeps Clang from loading through `pointer` before `value` is computed, which spills an accumulator if no register
  /// is free.
  template <RealScalar T, class Register>
    requires(sizeof(Register) == bytes)
  SKETCHLS_AVX2 static void load_after(const T*& pointer, const Register& value) {
    asm("" : "+r"(pointer) : "x"(value));
  }
#endif
#endif
};

struct Avx512 {
  static constexpr int bytes = 64;
  static constexpr int registers = 32;

  template <std::copy_constructible Kernel>
  SKETCHLS_AVX512 SKETCHLS_ENTRY static auto run(const Kernel& kernel) {
    return Kernel(kernel)(Avx512{});
  }

#ifdef SKETCHLS_X86_TARGETS
  using Doubles [[gnu::vector_size(bytes)]] = double;
  using Floats [[gnu::vector_size(bytes)]] = float;

  static constexpr int current_rounding = 4;

  SKETCHLS_AVX512 static void add_product(Doubles& sum, const Doubles& a, const Doubles& b) {
    sum = SKETCHLS_FMA(__builtin_ia32_vfmaddpd512_mask(a, b, sum, -1, current_rounding));
  }
  SKETCHLS_AVX512 static void add_product(Floats& sum, const Floats& a, const Floats& b) {
    sum = SKETCHLS_FMA(__builtin_ia32_vfmaddps512_mask(a, b, sum, -1, current_rounding));
  }
  SKETCHLS_AVX512 static void broadcast(Doubles& destination, double x) { destination = x - Doubles{}; }
  SKETCHLS_AVX512 static void broadcast(Floats& destination, float x) { destination = x - Floats{}; }
#endif
};

#undef SKETCHLS_FMA

template <class Isa>
concept Target = std::same_as<Isa, Baseline> || std::same_as<Isa, Avx2> || std::same_as<Isa, Avx512>;

/// Calls `visitor` with the target of this thread's instruction set. The visitor is not compiled for that target.
template <std::copy_constructible Visitor>
SKETCHLS_INLINE auto visit_best_target(const Visitor& visitor) {
#if defined(SKETCHLS_X86_TARGETS) || defined(SKETCHLS_EMULATE_WIDE_VECTORS)
  const InstructionSet set = instruction_set();
  if (set >= InstructionSet::Avx512) return visitor(Avx512{});
  if (set >= InstructionSet::Avx2) return visitor(Avx2{});
#endif
  return visitor(Baseline{});
}

/// Runs a kernel on the target of this thread's instruction set. The dispatch costs about one function call.
template <std::copy_constructible Kernel>
SKETCHLS_INLINE auto run_on_best_target(const Kernel& kernel) {
  return visit_best_target([&]<Target Isa>(Isa) SKETCHLS_KERNEL { return Isa::run(kernel); });
}

/// Entries of T in a register of a target.
template <FloatingScalar T, Target Isa = Baseline>
inline constexpr Index lanes = Isa::bytes / sizeof(T);

/// `lanes` for this thread's target.
template <FloatingScalar T>
Index get_simd_lanes() {
  return visit_best_target([]<Target Isa>(Isa) { return lanes<T, Isa>; });
}

}  // namespace sketchls::detail
