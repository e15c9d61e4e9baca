#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/packet.hpp>
#include <sketchls/kernels/simd.hpp>

// Matrix-vector products. As in Eigen, an inner vector is a column of a column-major matrix or a row of a row-major
// one, and the outer index selects it. In either storage order, one of Ax and Aᵀy takes a dot product with each inner
// vector and the other is a linear combination of them, so one loop serves both orders.

namespace sketchls::detail {

/// Two blocks of the same shape, processed in one loop so that arithmetic on the cached block overlaps the loading of
/// the other. Either block may be null.
template <FloatingScalar T>
struct VectorKernelJob {
  Index outer_size = 0;
  Index inner_size = 0;
  Index outer_stride = 0;

  /// One block. A shift, indexed by the outer or by the inner index, is subtracted from each entry as it is loaded.
  struct Block {
    const T* data = nullptr;
    const T* outer_shift = nullptr;
    const T* inner_shift = nullptr;
    const T* in = nullptr;
    T* out = nullptr;
  };
  Block dot_block;   ///< out[l] += Σₑ vₗ[e]·in[e], where vₗ is inner vector l.
  Block axpy_block;  ///< out[e] += Σₗ vₗ[e]·in[l].

  /// The uncached block, if its inner vectors are so short that reading several at once defeats the hardware
  /// prefetcher. It is then prefetched in address order, `prefetch_distance` entries ahead. That would slow down long
  /// inner vectors.
  const T* sequential_prefetch_base = nullptr;
  Index prefetch_distance = 0;

  /// The uncached block, if its inner vectors are at most a page long. The hardware prefetcher then starts too late, so
  /// each group of inner vectors prefetches the next group.
  const T* group_prefetch_base = nullptr;

  [[nodiscard]] bool has_long_inner_vectors(Index lanes) const {
    return inner_size >= 16 * lanes && sequential_prefetch_base == nullptr;
  }
};

enum class Shift : std::uint8_t { None, ByOuterIndex, ByInnerIndex };

template <Shift shift, Target Isa, FloatingScalar T>
SKETCHLS_INLINE Simd<T, Isa> load_shifted(const typename VectorKernelJob<T>::Block& block, const T* address,
                                          Index outer_index, Index inner_index) {
  if constexpr (shift == Shift::ByOuterIndex)
    return Simd<T, Isa>::load(address) - Simd<T, Isa>::broadcast(block.outer_shift[outer_index]);
  if constexpr (shift == Shift::ByInnerIndex)
    return Simd<T, Isa>::load(address) - Simd<T, Isa>::load(block.inner_shift + inner_index);
  return Simd<T, Isa>::load(address);
}

/// The inner vectors first, first + step, … that are processed together. Their aligned SIMD loads start at entry
/// `alignment_offset`.
struct InnerVectorGroup {
  Index first;
  Index step;
  Index count;
  Index alignment_offset;
};

/// Adds `sum` to `total` with Kahan compensation once in 16 registers. Equal terms, as in sorted or repeated data, have
/// rounding errors of one sign, so uncompensated sums must be short.
template <Index Count, FloatingScalar T, Target Isa>
SKETCHLS_INLINE void flush_periodically(Index processed_count, Simd<T, Isa>* sum, Simd<T, Isa>* total) {
  if (processed_count % (16 * lanes<T, Isa>) >= lanes<T, Isa>) [[likely]]
    return;
  SKETCHLS_UNROLL
  for (Index l = 0; l < Count; ++l) add_with_compensation(total[l], sum[l]);
}

/// out[l·step] += the sum of the lanes of sum[l], for l < count.
template <Index Count, FloatingScalar T, Target Isa>
SKETCHLS_INLINE void add_lane_sums(const Simd<T, Isa>* sum, Index count, Index step, T* out) {
  if constexpr (RealScalar<T> && Count == lanes<T, Isa>) {
    if (step == 1 && count == Count) return (Simd<T, Isa>::load(out) + compute_lane_sums(sum)).store(out);
  }
  SKETCHLS_UNROLL
  for (Index l = 0; l < Count; ++l) {
    if (l < count) out[l * step] += sum[l].sum();
  }
}

/// The fast path, which takes most of the time of a pass: the full registers of `Count` long inner vectors, with no
/// shift. The out-of-order window holds a fixed number of instructions, so each instruction in this loop costs memory
/// bandwidth. It is compiled as a separate function so that it can use all the registers.
template <Target Isa, bool Dot, bool Axpy, Index Count, FloatingScalar T>
SKETCHLS_INLINE void process_full_registers(const VectorKernelJob<T>& job, const InnerVectorGroup& group) {
  const Index origin = group.first * job.outer_stride + group.alignment_offset;
  const Index stride = group.step * job.outer_stride;
  const Index vectorized_size = (job.inner_size - group.alignment_offset) / lanes<T, Isa> * lanes<T, Isa>;
  const T* dot_data = (Dot ? job.dot_block : job.axpy_block).data + origin;
  const T* axpy_data = (Axpy ? job.axpy_block : job.dot_block).data + origin;
  const T* in = Dot ? job.dot_block.in + group.alignment_offset : nullptr;
  T* out = Axpy ? job.axpy_block.out + group.alignment_offset : nullptr;
  Simd<T, Isa> sum[Count];
  Simd<T, Isa> total[Count];
  Simd<T, Isa> factor[Count];
  SKETCHLS_UNROLL
  for (Index l = 0; l < Count; ++l) {
    sum[l] = total[l] = Simd<T, Isa>::zero();
    factor[l] = Simd<T, Isa>::broadcast(Axpy ? job.axpy_block.in[group.first + l * group.step] : T{0});
  }
  const T* next = job.group_prefetch_base != nullptr ? job.group_prefetch_base + origin : nullptr;
  for (Index e = 0; e < vectorized_size; e += lanes<T, Isa>, dot_data += lanes<T, Isa>, axpy_data += lanes<T, Isa>) {
    if (next != nullptr && (e * sizeof(T)) % 64 == 0) {
      SKETCHLS_UNROLL
      for (Index l = 0; l < Count; ++l) prefetch(hide_from_optimizer(next + e), (Count + l) * stride);
    }
    auto term = Simd<T, Isa>::zero();
    const auto weight = Dot ? Simd<T, Isa>::load(in + e) : term;
    SKETCHLS_UNROLL
    for (Index l = 0; l < Count; ++l) {
      if constexpr (Axpy) term.add_product(Simd<T, Isa>::load(axpy_data + l * stride), factor[l]);
      if constexpr (Dot) sum[l].add_product(Simd<T, Isa>::load(dot_data + l * stride), weight);
    }
    if constexpr (Axpy) (Simd<T, Isa>::load(out + e) + term).store(out + e);
    if constexpr (Dot) flush_periodically<Count>(e + lanes<T, Isa>, sum, total);
  }
  SKETCHLS_UNROLL
  for (Index l = 0; l < Count; ++l) sum[l] = sum[l] + total[l];
  if constexpr (Dot) add_lane_sums<Count>(sum, Count, group.step, job.dot_block.out + group.first);
}

/// Processes up to `Count` inner vectors; a smaller group repeats its last one. The entries before and after the full
/// registers use masked, overlapping loads. The axpy terms of the trailing entries accumulate in `tail`, since a load
/// that overlaps an earlier store would stall.
template <Shift shift, bool Dot, bool Axpy, Index Count, FloatingScalar T, Target Isa>
SKETCHLS_INLINE void process_group(const VectorKernelJob<T>& job, InnerVectorGroup group, Simd<T, Isa>& tail) {
  constexpr Index L = lanes<T, Isa>;
  Index e = group.alignment_offset;
  // Whether the two products are fused depends on the thread count, so it must not change any summation order.
  if constexpr (shift == Shift::None && Count >= 4) {
    if (job.has_long_inner_vectors(L) && group.count == Count) {
      Isa::run([&job, group](Isa) SKETCHLS_KERNEL { process_full_registers<Isa, Dot, Axpy, Count>(job, group); });
      if (e == 0 && job.inner_size % L == 0) return;
      e += (job.inner_size - e) / L * L;
    }
  }
  const auto get_outer_index = [&](Index l) { return group.first + std::min(l, group.count - 1) * group.step; };
  Simd<T, Isa> sum[Count];
  Simd<T, Isa> total[Count];
  Simd<T, Isa> factor[Count];
  Index offset[Count];
  SKETCHLS_UNROLL
  for (Index l = 0; l < Count; ++l) {
    sum[l] = total[l] = Simd<T, Isa>::zero();
    offset[l] = (get_outer_index(l) - group.first) * job.outer_stride;
    factor[l] = Simd<T, Isa>::broadcast(Axpy && l < group.count ? job.axpy_block.in[get_outer_index(l)] : T{0});
  }
  const Index origin = group.first * job.outer_stride;
  const auto process_register = [&](Index inner_index, const Simd<T, Isa>* mask) SKETCHLS_KERNEL {
    const T* dot_data = Dot ? hide_from_optimizer(job.dot_block.data + origin + inner_index) : nullptr;
    const T* axpy_data = Axpy ? hide_from_optimizer(job.axpy_block.data + origin + inner_index) : nullptr;
    if (job.sequential_prefetch_base != nullptr) {
      SKETCHLS_UNROLL
      for (Index l = 0; l < Count; ++l)
        prefetch<true>(job.sequential_prefetch_base, origin + inner_index * Count + l * L + job.prefetch_distance);
    }
    auto term = Simd<T, Isa>::zero();
    auto in = Dot ? Simd<T, Isa>::load(job.dot_block.in + inner_index) : term;
    if (mask != nullptr) in = in * *mask;
    SKETCHLS_UNROLL
    for (Index l = 0; l < Count; ++l) {
      const Index outer_offset = offset[l];
      if constexpr (Dot)
        sum[l].add_product(
            load_shifted<shift, Isa>(job.dot_block, dot_data + outer_offset, get_outer_index(l), inner_index), in);
      if constexpr (Axpy)
        term.add_product(
            load_shifted<shift, Isa>(job.axpy_block, axpy_data + outer_offset, get_outer_index(l), inner_index),
            factor[l]);
    }
    return mask != nullptr ? term * *mask : term;
  };
  const auto add_to_output = [&](Index inner_index, const Simd<T, Isa>& term) SKETCHLS_KERNEL {
    if constexpr (Axpy)
      (Simd<T, Isa>::load(job.axpy_block.out + inner_index) + term).store(job.axpy_block.out + inner_index);
  };
  for (; e + L <= job.inner_size; e += L) {
    add_to_output(e, process_register(e, nullptr));
    if constexpr (Dot) flush_periodically<Count>(e + L, sum, total);
  }
  for (Index head = group.alignment_offset, remainder = job.inner_size - e; head + remainder > 0;
       (head > 0 ? head : remainder) = 0) {
    const auto mask = head > 0 ? make_leading_mask<T, Isa>(head) : make_trailing_mask<T, Isa>(remainder);
    const auto term = process_register(head > 0 ? 0 : job.inner_size - L, &mask);
    if (head > 0) {
      add_to_output(0, term);
    } else {
      tail = tail + term;
    }
  }
  if constexpr (Dot) {
    SKETCHLS_UNROLL
    for (Index l = 0; l < Count; ++l) sum[l] = sum[l] + total[l];
    add_lane_sums<Count>(sum, group.count, group.step, job.dot_block.out + group.first);
  }
}

/// A load that straddles two cache lines costs nearly two loads, so long inner vectors are grouped by their
/// misalignment relative to the first, which is aligned if Eigen allocated it. Addresses are not used, as they must not
/// affect results. `job` is passed by value so that the stores cannot alias it.
template <Target Isa, Shift shift, bool Dot, bool Axpy, FloatingScalar T>
SKETCHLS_INLINE void process_all_groups(const VectorKernelJob<T> job) {
  constexpr Index L = lanes<T, Isa>;
  // An accumulator and a factor for each inner vector of a group stay in registers.
  constexpr Index group_size = Isa::registers >= 32 && shift == Shift::None ? 8 : 4;
  const Index period = job.has_long_inner_vectors(L) ? L / std::gcd(L, job.outer_stride) : 1;
  const Index aligned_group_count = period > 1 ? job.outer_size / (group_size * period) * period : 0;
  auto tail = Simd<T, Isa>::zero();
  constexpr Index small_group_size = group_size == 8 ? 3 : 0;  // for a remainder of at most this many inner vectors
  Index g = 0;
  for (; g * group_size + small_group_size < job.outer_size; ++g) {
    InnerVectorGroup group{g * group_size, 1, std::min(group_size, job.outer_size - g * group_size), 0};
    if (g < aligned_group_count) {
      const Index first = g / period * period * group_size + g % period;
      group = {first, period, group_size, -first * job.outer_stride & (L - 1)};
    }
    process_group<shift, Dot, Axpy, group_size>(job, group, tail);
  }
  if constexpr (small_group_size > 0) {
    if (g * group_size < job.outer_size)
      process_group<shift, Dot, Axpy, small_group_size>(job, {g * group_size, 1, job.outer_size - g * group_size, 0},
                                                        tail);
  }
  if constexpr (Axpy) {
    T* end = job.axpy_block.out + job.inner_size - L;
    (Simd<T, Isa>::load(end) + tail).store(end);
  }
}

template <Target Isa, Shift shift, bool Dot, bool Axpy, FloatingScalar T>
void launch_vector_kernel(const VectorKernelJob<T>& job) {
  Isa::run([&](Isa) SKETCHLS_KERNEL { process_all_groups<Isa, shift, Dot, Axpy>(job); });
}

template <FloatingScalar T, Shift shift>
void dispatch_vector_kernel(const VectorKernelJob<T>& job) {
  visit_best_target([&]<Target Isa>(Isa) {
    // On 16-byte vectors a shifted product is compute-bound, so fusing the two products would gain little.
    if constexpr (shift == Shift::None || Isa::bytes > 16) {
      if (job.dot_block.data != nullptr && job.axpy_block.data != nullptr)
        return launch_vector_kernel<Isa, shift, true, true>(job);
    }
    if (job.dot_block.data != nullptr) launch_vector_kernel<Isa, shift, true, false>(job);
    if (job.axpy_block.data != nullptr) launch_vector_kernel<Isa, shift, false, true>(job);
  });
}

/// Requires contiguous inner vectors of at least the SIMD width.
template <FloatingScalar T>
void run_vector_kernel(const VectorKernelJob<T>& job) {
  const auto& block = job.dot_block.data != nullptr ? job.dot_block : job.axpy_block;
  if (block.outer_shift != nullptr) return dispatch_vector_kernel<T, Shift::ByOuterIndex>(job);
  if (block.inner_shift != nullptr) return dispatch_vector_kernel<T, Shift::ByInnerIndex>(job);
  dispatch_vector_kernel<T, Shift::None>(job);
}
SKETCHLS_COMPILED(run_vector_kernel);

}  // namespace sketchls::detail
