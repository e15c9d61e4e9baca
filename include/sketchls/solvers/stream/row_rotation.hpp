#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>

namespace sketchls::detail {

/// Rotates row k of `upper` with row k of `lower`, by a random angle that depends only on `first_row` + k. The columns
/// are contiguous.
template <FloatingScalar T>
void rotate_randomly(View<T> upper, View<T> lower, Index first_row) {
  const Buffer<T> cosines(2 * upper.rows);
  T* const sines = cosines.data() + upper.rows;
  const RandomStream random(default_seed);
  for (Index k = 0; k < upper.rows; ++k) {
    const double t = random.uniform_at(first_row + k);  // the tangent of half the angle
    const double scale = 1 / (1 + t * t);
    cosines[k] = static_cast<RealOf<T>>((1 - t * t) * scale);
    sines[k] = static_cast<RealOf<T>>(2 * t * scale);
  }
  run_on_best_target([=, c = cosines.data(), s = sines]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<T, Isa>;
    const Index vectorized_size = upper.rows - upper.rows % lanes<T, Isa>;
    for (Index j = 0; j < upper.cols; ++j) {
      T* const x = upper.at(0, j);
      T* const y = lower.at(0, j);
      for (Index k = 0; k < vectorized_size; k += lanes<T, Isa>) {
        const V a = V::load(x + k);
        const V b = V::load(y + k);
        (a * V::load(c + k) + b * V::load(s + k)).store(x + k);
        (b * V::load(c + k) - a * V::load(s + k)).store(y + k);
      }
      for (Index k = vectorized_size; k < upper.rows; ++k) {
        const T a = x[k];
        x[k] = std::real(c[k]) * a + std::real(s[k]) * y[k];
        y[k] = std::real(c[k]) * y[k] - std::real(s[k]) * a;
      }
    }
  });
}

/// Rotates the rows of `panel` in pairs, by random angles that depend only on `first_row`, and may permute them. Only
/// rows of similar norm are paired, so that a small row is not lost in the rounding error of a large one.
template <FloatingScalar T>
void rotate_row_pairs(View<T> panel, Index first_row, const double* squared_norms) {
  const double max_ratio = 1 / std::sqrt(epsilon<T>);
  const auto are_similar = [&](double smaller, double larger) { return larger <= max_ratio * smaller; };
  double min_squared_norm = squared_norms[0];
  double max_squared_norm = squared_norms[0];
  for (Index i = 1; i < panel.rows; ++i) {
    min_squared_norm = std::min(min_squared_norm, squared_norms[i]);
    max_squared_norm = std::max(max_squared_norm, squared_norms[i]);
  }
  Index pair_count = panel.rows / 2;
  if (!are_similar(min_squared_norm, max_squared_norm)) {
    std::vector<Index> sorted(panel.rows);
    std::ranges::iota(sorted, 0);
    std::ranges::sort(sorted, {}, [&](Index i) { return std::pair(squared_norms[i], i); });
    std::vector<Index> order;  // the upper rows of the pairs, then their lower rows, then the unpaired rows
    std::vector<Index> lower_rows;
    std::vector<Index> unpaired_rows;
    for (Index k = 0; k < panel.rows; ++k) {
      const bool is_paired = k + 1 < panel.rows && are_similar(squared_norms[sorted[k]], squared_norms[sorted[k + 1]]);
      (is_paired ? order : unpaired_rows).push_back(sorted[k]);
      if (is_paired) lower_rows.push_back(sorted[++k]);
    }
    pair_count = std::ssize(lower_rows);
    order.append_range(lower_rows);
    order.append_range(unpaired_rows);
    const MatrixX<T> original = copy_to_matrix<T>(panel);
    copy_block<T>(view(original), {0, order.data()}, {}, panel);
  }
  if (pair_count > 0)
    rotate_randomly(panel.middle_rows(0, pair_count), panel.middle_rows(pair_count, pair_count), first_row);
}

}  // namespace sketchls::detail
