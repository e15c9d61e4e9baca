#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/vectors.hpp>

// The operations of level-1 BLAS on views and stored Eigen objects whose columns are contiguous. Unlike Eigen's
// expressions, they use the instruction set that is selected at run time, and are compiled once per scalar type. The
// shape is that of x; y may have more rows.

namespace sketchls::detail {

template <ViewScalar T>
View<T> as_view(View<T> x) {
  return x;
}

template <StoredMatrix M>
auto as_view(M& x) {
  return view(x);
}

template <class X>
concept Viewable = requires(X& x) { as_view(x); };

template <Viewable X>
using EntryOf = std::remove_cvref_t<decltype(*as_view(std::declval<X&>()).data)>;

/// Calls `kernel(x_entries, y_entries, size)` on each column, or once if the columns are adjacent in both.
template <ViewScalar X, ViewScalar Y, std::invocable<X*, Y*, Index> Kernel>
void for_each_segment(View<X> x, View<Y> y, const Kernel& kernel) {
  const bool is_contiguous = x.col_stride == x.rows && y.col_stride == x.rows;
  const Index size = is_contiguous ? x.rows * x.cols : x.rows;
  const Index segment_count = x.empty() ? 0 : is_contiguous ? 1 : x.cols;
  for (Index j = 0; j < segment_count; ++j) kernel(x.at(0, j), y.at(0, j), size);
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void axpy_views(T alpha, View<const T> x, View<T> y) {
  for_each_segment(x, y, [=](const T* source, T* target, Index size) { add_multiple(target, alpha, source, size); });
}

/// y += alpha·x.
template <Viewable X, Viewable Y>
void axpy(EntryOf<Y> alpha, const X& x, Y&& y) {
  // A single column is usually known at compile time, and skipping the loop matters if it is short.
  if (as_view(x).cols == 1) return add_multiple<EntryOf<Y>>(as_view(y).data, alpha, as_view(x).data, as_view(x).rows);
  axpy_views<EntryOf<Y>>(alpha, as_view(x), as_view(y));
}

template <FloatingScalar T>
SKETCHLS_NOINLINE void assign_scaled_views(T alpha, View<const T> x, View<T> y) {
  for_each_segment(x, y, [=](const T* source, T* target, Index size) { assign_multiple(target, alpha, source, size); });
}

/// y = alpha·x; y may be x.
template <Viewable X, Viewable Y>
void assign_scaled(EntryOf<Y> alpha, const X& x, Y&& y) {
  assign_scaled_views<EntryOf<Y>>(alpha, as_view(x), as_view(y));
}

/// y = x − y.
template <Viewable X, Viewable Y, FloatingScalar T = EntryOf<Y>>
void subtract_from(const X& x, Y&& y) {
  for_each_segment<const T, T>(as_view(x), as_view(y),
                               [](const T* source, T* target, Index size) { subtract_from(target, source, size); });
}

/// y *= factor.
template <Viewable Y, FloatingScalar T = EntryOf<Y>>
void multiply_entries(Y&& y, RealOf<T> factor) {
  for_each_segment(as_view(y), as_view(y), [=](T*, T* target, Index size) { multiply_entries(target, factor, size); });
}

/// y /= divisor.
template <Viewable Y, FloatingScalar T = EntryOf<Y>>
void divide_entries(Y&& y, RealOf<T> divisor) {
  for_each_segment(as_view(y), as_view(y), [=](T*, T* target, Index size) { divide_entries(target, divisor, size); });
}

/// xᴴy for single columns.
template <Viewable X, Viewable Y>
EntryOf<X> dot(const X& x, const Y& y) {
  return dot<EntryOf<X>>(as_view(x).data, as_view(y).data, as_view(x).rows);
}

/// ‖x‖², in the precision of x. For several columns it is the squared Frobenius norm.
template <Viewable X, FloatingScalar T = EntryOf<X>>
RealOf<T> squared_norm(const X& x) {
  RealOf<T> sum = 0;
  for_each_segment<const T, const T>(
      as_view(x), as_view(x), [&](const T* entries, const T*, Index size) { sum += squared_norm(entries, size); });
  return sum;
}

/// ‖scale∘x‖ for a single column, accumulated in `double`. A null `scale` means all ones.
template <Viewable X>
double compute_norm(const X& x, const RealOf<EntryOf<X>>* scale = nullptr) {
  return compute_scaled_norm<EntryOf<X>>(as_view(x).data, as_view(x).rows, scale);
}

/// The largest absolute value of a real or imaginary part of x, whose entries are contiguous; infinity if one is not
/// finite.
template <Viewable X>
RealOf<EntryOf<X>> find_max_abs_part(const X& x) {
  return find_max_abs_part<EntryOf<X>>(as_view(x).data, as_view(x).rows * as_view(x).cols);
}

/// y += alpha·Xv, skipping the zeros of v.
template <FloatingScalar T>
void add_combination(std::type_identity_t<T> alpha, ConstView<T> X, const std::type_identity_t<VectorX<T>>& v,
                     VectorX<T>& y) {
  for (Index j = 0; j < v.size(); ++j) {
    if (v[j] != T{0}) axpy(alpha * v[j], X.col(j), y);
  }
}

/// Xv, skipping the zeros of v.
template <FloatingScalar T>
VectorX<T> combine_columns(const MatrixX<T>& X, const std::type_identity_t<VectorX<T>>& v) {
  VectorX<T> y = make_constant_vector<T>(X.rows(), 0);
  add_combination(1, view(X), v, y);
  return y;
}

}  // namespace sketchls::detail
