#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <sketchls/core/concepts.hpp>

namespace sketchls {

/// A scalar type of the library, which may be `const`.
template <class T>
concept ViewScalar = FloatingScalar<std::remove_const_t<T>>;

/// A non-owning view of dense storage with any strides. Eigen's many expression types convert to it, so kernels are
/// compiled once.
template <ViewScalar T>
struct View {
  /// The address of entry (0, 0).
  T* data = nullptr;
  /// The number of rows.
  Index rows = 0;
  /// The number of columns.
  Index cols = 0;
  /// The distance from one row to the next, in entries.
  Index row_stride = 1;
  /// The distance from one column to the next, in entries.
  Index col_stride = 0;

  /// Returns entry (i, j).
  T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  /// Returns the address of entry (i, j).
  [[nodiscard]] T* at(Index i, Index j) const { return data + (i * row_stride + j * col_stride); }
  /// Whether it has no entries.
  [[nodiscard]] bool empty() const { return rows == 0 || cols == 0; }

  /// Returns the block of this size whose first entry is (i, j).
  [[nodiscard]] View block(Index i, Index j, Index height, Index width) const {
    return {height > 0 && width > 0 ? at(i, j) : data, height, width, row_stride, col_stride};
  }
  /// Returns `height` rows starting at row i.
  [[nodiscard]] View middle_rows(Index i, Index height) const { return block(i, 0, height, cols); }
  /// Returns `width` columns starting at column j.
  [[nodiscard]] View middle_cols(Index j, Index width) const { return block(0, j, rows, width); }
  /// Returns column j.
  [[nodiscard]] View col(Index j) const { return middle_cols(j, 1); }
  /// Returns the transpose, on the same storage and not conjugated.
  [[nodiscard]] View transposed() const { return {data, cols, rows, col_stride, row_stride}; }

  /// A view converts to a read-only one.
  operator View<const T>() const  // NOLINT(*-explicit-*)
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, row_stride, col_stride};
  }
};

/// As a parameter, this accepts a `View<T>` too and takes no part in deducing T.
template <FloatingScalar T>
using ConstView = std::type_identity_t<View<const T>>;

namespace detail {

/// The expression behind a reference to one of its Eigen base classes.
template <class M>
using DerivedOf = std::remove_cvref_t<decltype(std::declval<const M&>().derived())>;

/// Whether `data()` and the strides of an expression describe its entries. Eigen's `DirectAccessBit` does not imply
/// this: it is also set on slices and diagonals whose strides are wrong, and on wrappers without `data()`.
template <class M>
inline constexpr bool has_valid_strides = std::derived_from<M, Eigen::PlainObjectBase<M>>;
template <class M>
inline constexpr bool has_valid_strides<const M> = has_valid_strides<M>;
template <class M, int Options, class Stride>
inline constexpr bool has_valid_strides<Eigen::Map<M, Options, Stride>> = true;
template <class M, int Options, class Stride>
inline constexpr bool has_valid_strides<Eigen::Ref<M, Options, Stride>> = true;
template <class M, int Rows, int Cols, bool InnerPanel>
inline constexpr bool has_valid_strides<Eigen::Block<M, Rows, Cols, InnerPanel>> = has_valid_strides<M>;
template <class M>
inline constexpr bool has_valid_strides<Eigen::Transpose<M>> = has_valid_strides<M>;
template <class M>
inline constexpr bool has_valid_strides<Eigen::ArrayWrapper<M>> = has_valid_strides<M>;
template <class M>
inline constexpr bool has_valid_strides<Eigen::MatrixWrapper<M>> = has_valid_strides<M>;
template <class M, int Rows, int Cols, int Order>
inline constexpr bool has_valid_strides<Eigen::Reshaped<M, Rows, Cols, Order>> =
    has_valid_strides<M> && M::InnerStrideAtCompileTime == 1 &&
    (Eigen::Reshaped<M, Rows, Cols, Order>::Flags & Eigen::DirectAccessBit) != 0;

}  // namespace detail

/// A dense Eigen object that is read in place: a matrix, an array, a `Map` or a `Ref`, or a block, a transpose or a
/// contiguous reshaping of one. Solvers evaluate any other expression first.
template <class M>
concept StoredMatrix = DenseMatrixLike<std::remove_const_t<M>> && detail::has_valid_strides<detail::DerivedOf<M>>;

/// Returns a `View` of the entries of `matrix`, valid until its storage is reallocated or freed.
template <StoredMatrix M>
auto view(M& matrix) {
  auto& stored = matrix.derived();
  return View<std::remove_pointer_t<decltype(stored.data())>>{stored.data(), stored.rows(), stored.cols(),
                                                              stored.rowStride(), stored.colStride()};
}

/// Row or column indices: consecutive from `first`, or those in `list`.
struct Indices {
  /// The first of consecutive indices.
  Index first = 0;
  /// The indices, or null if they are consecutive.
  const Index* list = nullptr;

  /// Returns the i-th index.
  Index operator[](Index i) const { return list != nullptr ? list[i] : first + i; }
  /// Returns the indices without the first i.
  [[nodiscard]] Indices from(Index i) const { return list != nullptr ? Indices{0, list + i} : Indices{first + i}; }
};

/// A view in compressed sparse row format: row i has `value[p]` in column `column[p]` for start[i] ≤ p < start[i + 1],
/// in increasing column order.
template <FloatingScalar T>
struct SparseRows {
  /// The number of rows.
  Index rows = 0;
  /// The offset of each row's first entry, followed by the end offset of the last row.
  const Index* start = nullptr;
  /// The column of each entry.
  const int* column = nullptr;
  /// The value of each entry.
  const T* value = nullptr;

  /// Returns the number of stored entries.
  [[nodiscard]] Index nonzeros() const { return start[rows] - start[0]; }
  /// Returns `height` rows starting at row i.
  [[nodiscard]] SparseRows middle_rows(Index i, Index height) const { return {height, start + i, column, value}; }
};

}  // namespace sketchls
