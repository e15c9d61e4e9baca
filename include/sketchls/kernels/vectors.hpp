#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <functional>
#include <limits>
#include <numeric>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/packet.hpp>
#include <sketchls/kernels/simd.hpp>

// Functions that take a target as their first argument are for use inside other kernels.

namespace sketchls::detail {

/// aᴴb.
template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE T dot(Isa /*target*/, const T* a, const T* b, Index size) {
  using V = Simd<T, Isa>;
  constexpr Index L = lanes<T, Isa>;
  constexpr Index accumulator_count = 4;  // independent sums hide the latency of an addition
  if (size < L) {
    T total = 0;
    for (Index i = 0; i < size; ++i) total += multiply_scalars(conjugate(a[i]), b[i]);
    return total;
  }
  V sum[accumulator_count] = {V::zero(), V::zero(), V::zero(), V::zero()};
  if (const Index remainder = size % L; remainder > 0) {  // a masked load that overlaps the previous one
    sum[1].add_product(V::load(a + size - L).conjugate() * make_trailing_mask<T, Isa>(remainder),
                       V::load(b + size - L));
  }
  Index i = 0;
  for (; i + accumulator_count * L <= size; i += accumulator_count * L) {
    SKETCHLS_UNROLL
    for (Index w = 0; w < accumulator_count; ++w)
      sum[w].add_product(V::load(a + i + w * L).conjugate(), V::load(b + i + w * L));
  }
  for (; i + L <= size; i += L) sum[0].add_product(V::load(a + i).conjugate(), V::load(b + i));
  return ((sum[0] + sum[1]) + (sum[2] + sum[3])).sum();
}

template <FloatingScalar T>
SKETCHLS_NOINLINE T dot(const T* a, const T* b, Index size) {
  return run_on_best_target([=](auto isa) SKETCHLS_KERNEL { return dot(isa, a, b, size); });
}
SKETCHLS_COMPILED(dot);

template <FloatingScalar T>
RealOf<T> squared_norm(const T* a, Index size) {
  if (size == 1) return Eigen::numext::abs2(*a);
  return dot(as_reals(a), as_reals(a), reals_per_scalar<T> * size);
}

/// yᵢ = operation(yᵢ, xᵢ, alpha); y may be x. The operands are `Simd` registers, and for the last entries, which do not
/// fill one, `ScalarRegister`s.
template <Target Isa, FloatingScalar T, std::copy_constructible Operation>
SKETCHLS_INLINE void transform_entries(Isa /*target*/, T* y, const T* x, T alpha, Index size, Operation operation) {
  using V = Simd<T, Isa>;
  using S = ScalarRegister<T>;
  const V constant = V::broadcast(alpha);
  const Index vectorized_size = size - size % lanes<T, Isa>;
  for (Index i = 0; i < vectorized_size; i += lanes<T, Isa>)
    operation(V::load(y + i), V::load(x + i), constant).store(y + i);
  for (Index i = vectorized_size; i < size; ++i) operation(S{y[i]}, S{x[i]}, S{alpha}).store(y + i);
}

template <FloatingScalar T, std::copy_constructible Operation>
SKETCHLS_INLINE void transform_entries(T* y, const T* x, T alpha, Index size, Operation operation) {
  run_on_best_target([=](auto isa) SKETCHLS_KERNEL { transform_entries(isa, y, x, alpha, size, operation); });
}

/// y += alpha·x.
template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE void add_multiple(Isa isa, T* y, T alpha, const T* x, Index size) {
  transform_entries(isa, y, x, alpha, size, [](auto&& yi, auto&& xi, auto&& a) SKETCHLS_KERNEL {
    yi.add_product(xi, a);
    return yi;
  });
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void add_multiple(T* y, T alpha, const T* x, Index size) {
  run_on_best_target([=](auto isa) SKETCHLS_KERNEL { add_multiple(isa, y, alpha, x, size); });
}
SKETCHLS_COMPILED(add_multiple);

/// y = alpha·x; y may be x.
template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE void assign_multiple(Isa isa, T* y, T alpha, const T* x, Index size) {
  transform_entries(isa, y, x, alpha, size, [](auto&&, auto&& xi, auto&& a) SKETCHLS_KERNEL { return xi * a; });
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void assign_multiple(T* y, T alpha, const T* x, Index size) {
  run_on_best_target([=](auto isa) SKETCHLS_KERNEL { assign_multiple(isa, y, alpha, x, size); });
}
SKETCHLS_COMPILED(assign_multiple);

/// y *= factor.
template <FloatingScalar T>
void multiply_entries(T* y, RealOf<T> factor, Index size) {
  assign_multiple(as_reals(y), factor, as_reals(y), reals_per_scalar<T> * size);
}

/// y /= divisor.
template <FloatingScalar T>
SKETCHLS_NOINLINE void divide_entries(T* y, RealOf<T> divisor, Index size) {
  transform_entries(as_reals(y), as_reals(y), divisor, reals_per_scalar<T> * size,
                    [](auto&& yi, auto&&, auto&& a) SKETCHLS_KERNEL { return yi / a; });
}
SKETCHLS_COMPILED(divide_entries);

/// y = x − y.
template <FloatingScalar T>
SKETCHLS_NOINLINE void subtract_from(T* y, const T* x, Index size) {
  transform_entries(y, x, T{0}, size, [](auto&& yi, auto&& xi, auto&&) SKETCHLS_KERNEL { return xi - yi; });
}
SKETCHLS_COMPILED(subtract_from);

/// yᵢ *= scaleᵢ.
template <FloatingScalar T>
SKETCHLS_NOINLINE void scale_entries(T* y, const RealOf<T>* scale, Index size) {
  if constexpr (RealScalar<T>) {
    transform_entries(y, scale, T{0}, size, [](auto&& yi, auto&& xi, auto&&) SKETCHLS_KERNEL { return yi * xi; });
  } else {
    for (Index i = 0; i < size; ++i) y[i] *= scale[i];
  }
}
SKETCHLS_COMPILED(scale_entries);

/// yᵢ += value.
template <Target Isa, FloatingScalar T>
SKETCHLS_INLINE void add_constant(Isa isa, T* y, T value, Index size) {
  transform_entries(isa, y, y, value, size, [](auto&& yi, auto&&, auto&& a) SKETCHLS_KERNEL { return yi + a; });
}

/// y = x, or y += x if `Add`, with conversion between precisions.
template <bool Add, RealScalar To, RealScalar From>
void convert_entries(To* y, const From* x, Index size) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<To, Isa>;
    const Index vectorized_size = size - size % V::size;
    for (Index i = 0; i < vectorized_size; i += V::size)
      (Add ? V::load(y + i) + V::load_converted(x + i) : V::load_converted(x + i)).store(y + i);
    for (Index i = vectorized_size; i < size; ++i) y[i] = Add ? y[i] + static_cast<To>(x[i]) : static_cast<To>(x[i]);
  });
}

/// `add_with_compensation` on each entry.
template <FloatingScalar T>
SKETCHLS_NOINLINE void flush_compensated(T* total, T* pending, Index size) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    const Index vectorized_size = size - size % lanes<T, Isa>;
    for (Index i = 0; i < vectorized_size; i += lanes<T, Isa>) {
      auto sum = Simd<T, Isa>::load(total + i);
      auto term = Simd<T, Isa>::load(pending + i);
      add_with_compensation(sum, term);
      sum.store(total + i);
      term.store(pending + i);
    }
    for (Index i = vectorized_size; i < size; ++i) add_with_compensation(total[i], pending[i]);
  });
}
SKETCHLS_COMPILED(flush_compensated);

/// Reduces term(0), …, term(count − 1) and `initial` by `combine`, in 8 independent accumulators, which the compiler
/// vectorises. `combine(initial, initial)` must equal `initial`.
template <RealScalar Real, std::invocable<Real, Real> Combine, std::invocable<Index> Term>
SKETCHLS_INLINE Real reduce_terms(Index count, Real initial, Combine combine, Term term) {
  constexpr Index accumulator_count = 8;
  Real partial[accumulator_count];
  std::fill_n(partial, accumulator_count, initial);
  Index i = 0;
  for (; i + accumulator_count <= count; i += accumulator_count) {
    SKETCHLS_UNROLL
    for (Index w = 0; w < accumulator_count; ++w) partial[w] = combine(partial[w], term(i + w));
  }
  for (; i < count; ++i) partial[0] = combine(partial[0], term(i));
  return std::accumulate(partial, partial + accumulator_count, initial, combine);
}

/// ‖scale∘x‖, accumulated in `double`. A null `scale` means all ones.
template <FloatingScalar T>
SKETCHLS_NOINLINE double compute_scaled_norm(const T* x, Index size, const RealOf<T>* scale = nullptr) {
  const auto compute_norm = [size](const auto& term) {
    return std::sqrt(
        reduce_terms(reals_per_scalar<T> * size, 0.0, std::plus{}, [&](Index i) { return term(i) * term(i); }));
  };
  const RealOf<T>* const entry = as_reals(x);
  if (scale == nullptr) return compute_norm([entry](Index i) { return double{entry[i]}; });
  return compute_norm([entry, scale](Index i) { return double{entry[i]} * scale[i / reals_per_scalar<T>]; });
}
SKETCHLS_COMPILED(compute_scaled_norm);

/// ‖scale∘X(:, c)‖.
template <FloatingScalar T>
double compute_column_norm(const MatrixX<T>& X, Index c = 0, const RealOf<T>* scale = nullptr) {
  return compute_scaled_norm(X.data() + c * X.rows(), X.rows(), scale);
}

/// The maximum of `lower_bound` and the absolute values of all real and imaginary parts; infinity if an entry is not
/// finite.
template <FloatingScalar T>
SKETCHLS_NOINLINE RealOf<T> find_max_abs_part(const T* a, Index size, RealOf<T> lower_bound = 0) {
  if (size == 0) return lower_bound;
  const Eigen::Map<const Eigen::Array<RealOf<T>, Eigen::Dynamic, 1>> values(as_reals(a), reals_per_scalar<T> * size);
  if (is_nan((values * RealOf<T>{0}).sum())) return std::numeric_limits<RealOf<T>>::infinity();
  return std::max(lower_bound, values.abs().maxCoeff());
}
SKETCHLS_COMPILED(find_max_abs_part);

/// The smallest positive entry, or the largest finite `Real` if there is none.
template <RealScalar Real>
SKETCHLS_NOINLINE Real find_min_positive(const VectorX<Real>& x) {
  static constexpr Real sentinel = std::numeric_limits<Real>::max();
  const auto get_positive = [entries = x.data()](Index i) { return entries[i] > 0 ? entries[i] : sentinel; };
  return reduce_terms(x.size(), sentinel, [](Real a, Real b) { return std::min(a, b); }, get_positive);
}

/// √xᵢ. Eigen's `float` square root starts from a hardware estimate that differs between processor vendors.
template <RealScalar Real>
SKETCHLS_NOINLINE VectorX<Real> compute_square_roots(VectorX<Real> x) {
  for (Index i = 0; i < x.size(); ++i) x[i] = std::sqrt(x[i]);
  return x;
}

/// xᵢ/yᵢ.
template <RealScalar Real>
SKETCHLS_NOINLINE VectorX<Real> compute_quotients(const VectorX<Real>& x, const VectorX<Real>& y) {
  VectorX<Real> result(x.size());
  for (Index i = 0; i < x.size(); ++i) result[i] = x[i] / y[i];
  return result;
}

}  // namespace sketchls::detail
