#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include <Eigen/SparseCore>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/matrix_free_methods.hpp>
#include <sketchls/operators/sparse.hpp>

namespace sketchls {
namespace detail {

template <FloatingScalar T>
StorageMethodsPtr<T> get_storage_methods(Storage storage) {
  if (storage == Storage::MatrixFree) return get_storage_methods<T, MatrixFreeMethods<T>>();
  if (storage == Storage::ColumnMajor || storage == Storage::RowMajor) return get_storage_methods<T, DenseMethods<T>>();
  return get_storage_methods<T, SparseMethods<T>>();
}

/// A view of Eigen's compressed storage. An outer vector is a row if the matrix is row-major, and otherwise a column.
template <FloatingScalar T, std::integral StorageIndex>
struct CompressedStorage {
  Index outer_size;
  Index inner_size;
  const StorageIndex* start;
  const StorageIndex* count;  ///< The entry count of each outer vector; null in compressed mode.
  const StorageIndex* index;
  const T* value;

  [[nodiscard]] Index get_end(Index l) const { return count != nullptr ? start[l] + count[l] : start[l + 1]; }

  /// The number of outer vectors per parallel task.
  [[nodiscard]] Index compute_grain() const {
    return compute_grain_size(outer_size > 0 ? (get_end(outer_size - 1) - start[0]) / outer_size + 1 : 1);
  }

  /// Returns whether the indices of every outer vector are strictly increasing. Throws if one is out of range, as can
  /// happen in a `Map`.
  [[nodiscard]] bool validate_indices_sorted() const {
    std::atomic<bool> are_all_sorted = true;
    parallel_ranges(outer_size, compute_grain(), [&](Index first, Index size) {
      for (Index l = first; l < first + size; ++l) {
        const StorageIndex* begin = index + start[l];
        const StorageIndex* stop = index + get_end(l);
        if (begin > stop)
          reject(format_message("A has a negative entry count, {}, in outer vector {}", stop - begin, l));
        if (begin == stop) continue;
        const bool is_increasing = std::adjacent_find(begin, stop, std::greater_equal<>()) == stop;
        if (!is_increasing) are_all_sorted = false;
        const auto [low, high] = is_increasing ? std::pair(begin, stop - 1) : std::minmax_element(begin, stop);
        if (*low < 0 || *high >= inner_size) {
          reject(format_message("A has the inner index {} in outer vector {}, outside [0, {})", *low < 0 ? *low : *high,
                                l, inner_size));
        }
      }
    });
    return are_all_sorted;
  }

  /// The outer vectors as compressed rows. References the arrays if they already have that form, and otherwise copies
  /// them, summing duplicates.
  [[nodiscard]] std::shared_ptr<OwnedRows<T>> as_rows() const {
    auto result = std::make_shared<OwnedRows<T>>();
    Index* starts = result->arrays.start.reserve(outer_size + 1);
    const bool is_ordered = validate_indices_sorted();
    if constexpr (std::same_as<StorageIndex, int>) {
      if (is_ordered && count == nullptr) {
        parallel_ranges(outer_size + 1, compute_grain_size(1),
                        [&](Index l, Index size) { std::copy_n(start + l, size, starts + l); });
        result->rows = {outer_size, starts, index, value};
        return result;
      }
    }
    const auto order_entries = [&](Index l, std::vector<Index>& order) {
      order.clear();
      for (Index p = start[l]; p < get_end(l); ++p) order.push_back(p);
      if (!is_ordered) std::ranges::sort(order, {}, [&](Index p) { return std::pair(index[p], p); });
    };
    const auto is_duplicate = [&](const std::vector<Index>& order, Index k) {
      return k > 0 && index[order[k - 1]] == index[order[k]];
    };
    // Two passes: each range of outer vectors counts its entries, then copies them to its offset.
    std::vector<Index> offsets(ceil_div(outer_size, compute_grain()) + 1);
    parallel_ranges(outer_size, compute_grain(), [&](Index first, Index size) {
      std::vector<Index> order;
      Index unique_count = 0;
      for (Index l = first; l < first + size; ++l) {
        unique_count += get_end(l) - start[l];
        if (!is_ordered) order_entries(l, order);
        for (Index k = 0; k < std::ssize(order); ++k) unique_count -= is_duplicate(order, k) ? 1 : 0;
      }
      offsets[first / compute_grain() + 1] = unique_count;
    });
    std::inclusive_scan(offsets.begin(), offsets.end(), offsets.begin());
    int* columns = result->arrays.column.reserve(offsets.back());
    T* values = result->arrays.value.reserve(offsets.back());
    starts[0] = 0;
    parallel_ranges(outer_size, compute_grain(), [&](Index first, Index size) {
      std::vector<Index> order;
      for (Index l = first, destination = offsets[first / compute_grain()]; l < first + size;
           starts[++l] = destination) {
        order_entries(l, order);
        for (Index k = 0; k < std::ssize(order); ++k) {
          if (is_duplicate(order, k)) {
            values[destination - 1] += value[order[k]];
          } else {
            columns[destination] = static_cast<int>(index[order[k]]);
            values[destination++] = value[order[k]];
          }
        }
      }
    });
    result->rows = {outer_size, starts, columns, values};
    return result;
  }
};

/// Whether a sparse expression consists of complete outer vectors of compressed storage. As with dense expressions,
/// Eigen's flag is unreliable.
template <class M>
inline constexpr bool has_compressed_storage = false;
template <class M>
inline constexpr bool has_compressed_storage<const M> = has_compressed_storage<M>;
template <class T, int Order, class StorageIndex>
inline constexpr bool has_compressed_storage<Eigen::SparseMatrix<T, Order, StorageIndex>> = true;
template <class M, int Options, class Stride>
inline constexpr bool has_compressed_storage<Eigen::Map<M, Options, Stride>> = has_compressed_storage<M>;
template <class M, int Options, class Stride>
inline constexpr bool has_compressed_storage<Eigen::Ref<M, Options, Stride>> = has_compressed_storage<M>;
template <class M>
inline constexpr bool has_compressed_storage<Eigen::Transpose<M>> = has_compressed_storage<M>;
template <class M, int Rows, int Cols>
inline constexpr bool has_compressed_storage<Eigen::Block<M, Rows, Cols, true>> = has_compressed_storage<M>;

/// A sparse Eigen object that is read in place.
template <class M>
concept CompressedMatrix = SparseMatrixLike<M> && has_compressed_storage<DerivedOf<M>>;

/// The arrays of `matrix`, without a copy.
template <CompressedMatrix M>
CompressedStorage<ScalarOf<M>, typename M::StorageIndex> get_compressed_storage(const M& matrix) {
  const auto& A = matrix.derived();
  if constexpr (requires { A.startRow(); }) {
    auto block = get_compressed_storage(A.nestedExpression());
    const Index first = M::IsRowMajor ? A.startRow() : A.startCol();
    block.outer_size = M::IsRowMajor ? A.rows() : A.cols();
    block.start += first;
    if (block.count != nullptr) block.count += first;
    return block;
  } else if constexpr (requires { A.nestedExpression(); }) {
    return get_compressed_storage(A.nestedExpression());
  } else {
    return {A.outerSize(), A.innerSize(), A.outerIndexPtr(), A.innerNonZeroPtr(), A.innerIndexPtr(), A.valuePtr()};
  }
}

template <FloatingScalar T, std::integral StorageIndex = int>
OperatorPtr<T> make_sparse_operator(const CompressedStorage<T, StorageIndex>& A, bool row_major, const Team* team,
                                    const std::shared_ptr<const void>& owner) {
  const Index max_size = std::max(A.outer_size, A.inner_size);
  require_range(max_size <= std::numeric_limits<int>::max(), "each dimension of a sparse A", "at most 2147483647",
                max_size);
  const auto compressed = A.as_rows();
  compressed->owner = owner;
  if (row_major) return std::make_shared<SparseOperator<T>>(compressed, A.inner_size, nullptr, team);
  return SparseOperator<T>::from_columns(compressed, A.inner_size, team);
}
SKETCHLS_COMPILED(make_sparse_operator);

template <FloatingScalar T>
OperatorPtr<T> make_dense_operator(View<const T> A, const Team* team, const std::shared_ptr<const void>& owner) {
  return std::make_shared<DenseOperator<T>>(A, team, owner);
}
SKETCHLS_COMPILED(make_dense_operator);

/// A view of a dense argument. An expression without storage is evaluated into a temporary that this object owns.
template <FloatingScalar T>
class DenseArgument {
 public:
  template <DenseMatrixLike M>
  explicit DenseArgument(const M& matrix) {
    if constexpr (StoredMatrix<const M>) {
      view_ = view(matrix);
    } else if constexpr ((M::Flags & Eigen::DirectAccessBit) != 0) {
      // A plain copy would call `data()`, which the flag implies but the expression may lack.
      take_ownership(std::make_shared<MatrixX<T>>(matrix.unaryExpr([](T entry) { return entry; })));
    } else {
      take_ownership(std::make_shared<MatrixX<T>>(matrix.derived()));
    }
  }

  View<const T> operator*() const { return view_; }
  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  void take_ownership(const std::shared_ptr<MatrixX<T>>& evaluated) {
    view_ = view(*evaluated);
    owner_ = evaluated;
  }

  View<const T> view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace detail

/// Any A as an operator. It refers to A's storage, so A must outlive it; an expression without storage is evaluated.
/// With a `team`, A holds this process's rows.
template <MatrixLike M>
OperatorPtr<ScalarOf<M>> as_operator(const M& A, [[maybe_unused]] const Team* team = nullptr) {
  using T = ScalarOf<M>;
  if constexpr (OperatorLike<M>) {
    return OperatorPtr<T>(OperatorPtr<T>(), &A);
  } else if constexpr (DenseMatrixLike<M>) {
    const detail::DenseArgument<T> dense(A);
    return detail::make_dense_operator<T>(*dense, team, dense.owner());
  } else if constexpr (detail::CompressedMatrix<M>) {
    return detail::make_sparse_operator(detail::get_compressed_storage(A), M::IsRowMajor, team, nullptr);
  } else {
    using Plain = Eigen::SparseMatrix<T, M::IsRowMajor ? Eigen::RowMajor : Eigen::ColMajor, typename M::StorageIndex>;
    const auto evaluated = std::make_shared<Plain>();
    *evaluated = A.derived();  // Eigen's converting constructor leaks if an allocation fails
    return detail::make_sparse_operator(detail::get_compressed_storage(*evaluated), M::IsRowMajor, team, evaluated);
  }
}

}  // namespace sketchls
