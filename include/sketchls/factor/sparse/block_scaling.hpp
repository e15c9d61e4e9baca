#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/factor/sparse/gram_pattern.hpp>
#include <sketchls/factor/sparse/system.hpp>
#include <sketchls/kernels/level1.hpp>

namespace sketchls::detail {

/// Null vectors supported on `columns`, as coefficients of the scaled columns.
template <FloatingScalar T>
struct LocalNullVectors {
  Array<int> columns;
  MatrixX<T> X;
};

/// Block Jacobi preconditioning: orthonormalises each group of columns that share a pattern, by Gram–Schmidt. Such
/// groups, for example covariates or the coordinates of one point, are the most common source of near dependence.
template <FloatingScalar T>
class BlockScaling {
 public:
  BlockScaling() = default;

  /// Skips the columns marked in `is_excluded`. Null vectors within a group are appended to `null_vectors`.
  BlockScaling(const SparseSystem<T>& system, const Array<char>& is_excluded,
               std::vector<LocalNullVectors<T>>& null_vectors) {
    ColumnGroups groups =
        group_columns_by_pattern(system.pattern(), std::numeric_limits<Index>::max(), max_group_size, false);
    if (groups.count == system.cols()) return;
    Array<int> size(groups.count);
    const auto is_eligible = [&](int j) {
      return system.inverse_error_scale[j] > 0 && (is_excluded.empty() || is_excluded[j] == 0);
    };
    for (int j = 0; j < system.cols(); ++j) size[groups.group_index[j]] += is_eligible(j) ? 1 : 0;
    int count = 0;
    for (int& group_number : size) group_number = group_number > 1 ? count++ : -1;
    for (int j = 0; j < system.cols(); ++j) groups.group_index[j] = is_eligible(j) ? size[groups.group_index[j]] : -1;
    groups_ = group_by_key(groups.group_index, count);
    if (count > 0) factor_groups(system, groups.group_index, null_vectors);
  }

  [[nodiscard]] const Array<int>& columns() const { return groups_.items; }
  [[nodiscard]] Index entry_count() const { return std::ssize(inverses_); }

  /// x ← R⁻¹x or R⁻ᴴx on each group, where R is the triangular factor of its scaled columns.
  void apply(T* x, bool adjoint) const {
    parallel_ranges(groups_.size(), compute_grain_size(16), [&](Index first, Index count) {
      for (Index g = first; g < first + count; ++g) {
        const int* const column = groups_[g].data();
        const Index k = groups_.length(g);
        const T* const inverse = inverses_.data() + start_[g];
        for (Index step = 0; step < k; ++step) {
          const Index j = adjoint ? k - 1 - step : step;
          T sum = 0;
          for (Index i = 0; adjoint && i <= j; ++i)
            sum += multiply_scalars(conjugate(inverse[i + j * k]), x[column[i]]);
          for (Index i = j; !adjoint && i < k; ++i) sum += multiply_scalars(inverse[j + i * k], x[column[i]]);
          x[column[j]] = sum;
        }
      }
    });
  }

  /// Transforms y = R⁻ᴴg into a vector with the norm of (RᴴR + Λ²)^(−1/2)·g on each group, where Λ = damping∘scale.
  /// With B = R⁻¹, that is L⁻¹y for LLᴴ = I + BᴴΛ²B.
  void apply_damping(T* y, const double* damping, const T* scale) const {
    parallel_ranges(groups_.size(), compute_grain_size(64), [&](Index first, Index count) {
      std::vector<T> L;
      for (Index g = first; g < first + count; ++g) {
        const int* const column = groups_[g].data();
        const Index k = groups_.length(g);
        const T* const B = inverses_.data() + start_[g];
        L.assign(k * k, T{0});
        for (Index j = 0; j < k; ++j) {
          for (Index i = j; i < k; ++i) {
            T sum = i == j ? 1 : 0;
            for (Index l = 0; l <= j; ++l) {
              sum += std::norm(damping[column[l]] * scale[column[l]]) * conjugate(B[l + i * k]) * B[l + j * k];
            }
            for (Index l = 0; l < j; ++l) sum -= L[i + l * k] * conjugate(L[j + l * k]);
            L[i + j * k] = i == j ? T{std::sqrt(std::max(std::real(sum), 1.0))} : sum / L[j + j * k];
          }
          for (Index l = 0; l < j; ++l) y[column[j]] -= L[j + l * k] * y[column[l]];
          y[column[j]] /= L[j + j * k];
        }
      }
    });
  }

 private:
  static constexpr Index max_group_size = 32;

  void factor_groups(const SparseSystem<T>& system, const Array<int>& group_index,
                     std::vector<LocalNullVectors<T>>& null_vectors) {
    struct Block {
      Index start = 0;
      Index height = 0;
      Index filled_rows = 0;
      Index row = -1;  // the last row visited
    };
    const SparseRows<T> A = system.rows;
    std::vector<Block> blocks(groups_.size());
    for (Index i = 0; i < A.rows; ++i) {
      for (Index p = A.start[i]; p < A.start[i + 1]; ++p) {
        const int g = group_index[A.column[p]];
        if (g >= 0 && std::exchange(blocks[g].row, i) != i) ++blocks[g].height;
      }
    }
    Array<Index> column_offset(system.cols());  // in `dense`
    Index entry_count = 0;
    start_.assign(1, 0);
    for (int g = 0; g < groups_.size(); ++g) {
      blocks[g].start = entry_count;
      blocks[g].row = -1;
      for (const int j : groups_[g]) column_offset[j] = std::exchange(entry_count, entry_count + blocks[g].height);
      start_.push_back(start_.back() + groups_.length(g) * groups_.length(g));
    }
    MatrixX<T> dense = make_zero_matrix<T>(entry_count, 1);
    for (Index i = 0; i < A.rows; ++i) {
      for (Index p = A.start[i]; p < A.start[i + 1]; ++p) {
        const int j = A.column[p];
        if (group_index[j] < 0) continue;
        Block& block = blocks[group_index[j]];
        if (std::exchange(block.row, i) != i) ++block.filled_rows;
        dense.data()[column_offset[j] + block.filled_rows - 1] = A.value[p] * system.inverse_error_scale[j];
      }
    }
    inverses_.resize(start_.back());
    std::vector<unsigned> dependent_mask(groups_.size());
    const auto get_inverse = [&](Index g) {
      return View<T>{inverses_.data() + start_[g], groups_.length(g), groups_.length(g), 1, groups_.length(g)};
    };
    const Index grain = compute_grain_size(8 * entry_count / groups_.size());
    parallel_ranges(groups_.size(), grain, [&](Index first, Index count) {
      for (Index g = first; g < first + count; ++g) {
        const View<T> Q{dense.data() + blocks[g].start, blocks[g].height, groups_.length(g), 1, blocks[g].height};
        dependent_mask[g] = orthonormalise_block(Q, get_inverse(g), system.cutoff);
      }
    });
    for (int g = 0; g < groups_.size(); ++g) {
      if (dependent_mask[g] == 0) continue;
      const Index k = groups_.length(g);
      MatrixX<T> X(k, std::popcount(dependent_mask[g]));
      for (Index j = 0, c = 0; j < k; ++j) {
        if (((dependent_mask[g] >> j) & 1U) != 0) copy_block<T>(get_inverse(g).col(j), view(X).col(c++));
      }
      null_vectors.push_back({{groups_[g].begin(), groups_[g].end()}, std::move(X)});
    }
  }

  /// Writes R⁻¹ to `inverse`. A dependent column j gets its unit null vector instead, and bit j of the result.
  static unsigned orthonormalise_block(View<T> Q, View<T> inverse, double cutoff) {
    unsigned dependent_mask = 0;
    for (Index j = 0; j < Q.cols; ++j) {
      const View<T> z = inverse.block(0, j, j + 1, 1);
      z(j, 0) = 1;
      double norm = 1;
      for (double previous_norm = 10; norm < previous_norm / 4 && norm > cutoff;) {
        T coefficients[max_group_size] = {};
        project_out_span<T>(Q.middle_cols(0, j), Q.col(j), 1, {coefficients, j, 1});
        for (Index i = 0; i < j; ++i) {
          for (Index l = 0; l <= i; ++l) z(l, 0) -= coefficients[i] * inverse(l, i);
        }
        previous_norm = std::exchange(norm, std::sqrt(squared_norm(Q.col(j))));
      }
      const double z_norm = std::sqrt(squared_norm(z));
      const bool is_null = norm <= cutoff * z_norm;
      dependent_mask |= is_null ? 1U << j : 0;
      multiply_entries(Q.col(j), is_null ? 0 : 1 / norm);
      multiply_entries(z, 1 / (is_null ? z_norm : norm));
    }
    return dependent_mask;
  }

  CompressedLists groups_;
  Array<Index> start_;
  std::vector<T> inverses_;
};

}  // namespace sketchls::detail
