#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// A plane rotation.
template <RealScalar T>
struct Givens {
  T cosine;
  T sine;

  void apply(T& first, T& second) const {
    const T rotated = cosine * first + sine * second;
    second = cosine * second - sine * first;
    first = rotated;
  }
};

/// The triangular factor R of the k active columns of a matrix. Adding or removing a column costs O(k²).
template <RealScalar T>
class UpdatedFactor {
 public:
  /// In the order of R's columns.
  [[nodiscard]] const std::vector<Index>& active_indices() const { return active_indices_; }
  [[nodiscard]] Index size() const { return std::ssize(active_indices_); }
  [[nodiscard]] View<const T> triangle() const { return view(R_).block(0, 0, size(), size()); }

  /// Removes all but the first `count` columns.
  void truncate(Index count) { active_indices_.resize(count); }

  /// v ← R⁻¹v, or R⁻ᵀv if `is_transposed`, with the leading `count`×`count` block of R.
  void solve_triangle(T* v, bool is_transposed, Index count) const {
    if (count > max_inline_size) {
      const View<const T> R = triangle().block(0, 0, count, count);
      const View<T> column{v, count, 1, 1, count};
      return count < min_blocked_size ? substitute_columns<T>(R, column, is_transposed)
                                      : solve_triangular<T>(R, column, is_transposed);
    }
    for (Index step = 0; step < count; ++step) {
      const Index j = is_transposed ? step : count - 1 - step;
      for (Index i = is_transposed ? 0 : j + 1; i < (is_transposed ? j : count); ++i)
        v[j] -= (is_transposed ? R_(i, j) : R_(j, i)) * v[i];
      v[j] /= R_(j, j);
    }
  }

  void solve_triangle(T* v, bool is_transposed) const { solve_triangle(v, is_transposed, size()); }

  /// v ← (RᵀR)⁻¹v.
  void solve(T* v) const {
    solve_triangle(v, true);
    solve_triangle(v, false);
  }

  /// Appends `columns` to the active indices, and returns their columns of R for the caller to fill. `max_size` bounds
  /// the number of active columns over the lifetime of the factor.
  View<T> append(std::span<const Index> columns, Index max_size) {
    const Index old_size = size();
    active_indices_.insert(active_indices_.end(), columns.begin(), columns.end());
    if (size() > R_.cols()) {
      const Index capacity = std::min(max_size, size() + size() / 2 + 16);
      MatrixX<T> resized(capacity, capacity);
      for (Index p = 0; p < old_size; ++p) std::copy_n(&R_(0, p), p + 1, &resized(0, p));
      R_ = std::move(resized);
    }
    return view(R_).block(0, old_size, size(), size() - old_size);
  }

  /// Appends column j to the Cholesky factor of H. `compute_pivot` receives the squared norm of the new column above
  /// the diagonal, and returns the square of its diagonal entry. Returns that entry.
  T append_cholesky_column(View<const T> H, Index j, FunctionRef<T(T)> compute_pivot) {
    const Index k = size();
    const View<T> column = append({&j, 1}, H.cols);
    for (Index p = 0; p < k; ++p) column(p, 0) = H(active_indices_[p], j);
    solve_triangle(column.data, true, k);
    return column(k, 0) = std::sqrt(compute_pivot(squared_norm(column.middle_rows(0, k))));
  }

  /// Removes the column at `position`, shifts the later columns left and eliminates the subdiagonal, `block_cols`
  /// columns at a time. Returns the rotations, of which the first acts on rows `position` and `position` + 1.
  std::span<const Givens<T>> remove(Index position) {
    constexpr Index block_cols = 8;
    active_indices_.erase(active_indices_.begin() + position);
    rotations_.clear();
    for (Index first = position; first < size(); first += block_cols) {
      const Index end = std::min(size(), first + block_cols);
      for (Index j = first; j < end; ++j) std::copy_n(&R_(0, j + 1), j + 2, &R_(0, j));
      for (Index i = position; i < end; ++i) {
        if (i >= first) {
          const T norm = std::hypot(R_(i, i), R_(i + 1, i));
          rotations_.push_back({R_(i, i) / norm, R_(i + 1, i) / norm});
        }
        const Givens<T> rotation = rotations_[i - position];
        for (Index j = std::max(i, first); j < end; ++j) rotation.apply(R_(i, j), R_(i + 1, j));
      }
    }
    return rotations_;
  }

 private:
  // Up to these sizes, calling a kernel and setting up a blocked solve take longer than the solve itself.
  static constexpr Index max_inline_size = 8;
  static constexpr Index min_blocked_size = 64;

  std::vector<Index> active_indices_;
  MatrixX<T> R_;
  std::vector<Givens<T>> rotations_;
};

}  // namespace sketchls::detail
