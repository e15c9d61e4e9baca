#pragma once

#include <cstdint>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/team.hpp>

namespace sketchls {

/// How an operator's entries can be accessed.
enum class Storage : std::uint8_t {
  /// Dense, and stored by columns.
  ColumnMajor,
  /// Dense, and stored by rows.
  RowMajor,
  /// Sparse, and read as compressed rows.
  Sparse,
  SparseLessRankOne,  ///< `read` gives the entries; `read_sparse` gives the sparse part alone.
  /// Defined only by its products, so that it supports only sweeps.
  MatrixFree,
};

/// An operator's dimensions, storage kind and operation counts.
struct Shape {
  /// The number of rows that this process holds. `entries` and `pairs` also count only those.
  Index rows = 0;
  /// The number of columns.
  Index cols = 0;
  /// How the entries can be accessed.
  Storage storage = Storage::ColumnMajor;
  Index entries = 0;           ///< Stored entries.
  double pairs = 0;            ///< Multiplications in AᴴA: Σ k(k + 1)/2 over rows of k entries.
  const Team* team = nullptr;  ///< The processes that hold the other rows, if any.

  /// Returns the shape of a matrix with rows·cols entries.
  static Shape dense(Index rows, Index cols, Storage storage) {
    return {rows, cols, storage, rows * cols, 0.5 * static_cast<double>(rows * cols) * static_cast<double>(cols + 1)};
  }

  /// Whether it is dense, in either order.
  [[nodiscard]] bool is_dense() const { return storage == Storage::ColumnMajor || storage == Storage::RowMajor; }
  /// Whether `Operator::read` works.
  [[nodiscard]] bool has_rows() const { return storage != Storage::MatrixFree; }
  /// Whether `Operator::read_sparse` works.
  [[nodiscard]] bool has_sparse_rows() const {
    return storage == Storage::Sparse || storage == Storage::SparseLessRankOne;
  }

  /// The global shape, summed over the team. Collective.
  [[nodiscard]] Shape whole() const {
    double totals[] = {static_cast<double>(rows), static_cast<double>(entries), pairs};
    detail::sum_across(team, totals, 3);
    return {static_cast<Index>(totals[0]), cols, storage, static_cast<Index>(totals[1]), totals[2], team};
  }
};

namespace detail {

/// Up to this column count, a dense n×n factor (290 MB in `double`) is assumed to fit in memory.
inline constexpr Index dense_factor_limit = 6000;

}  // namespace detail

}  // namespace sketchls
