#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/updated_factor.hpp>
#include <sketchls/kernels/cholesky.hpp>

namespace sketchls::detail {

/// The Cholesky factor of H + diag(shift) on the support of x, updated as indices enter and leave the support. Pivots
/// are bounded below, so a solve with dependent columns gives a large step along their null vector.
template <RealScalar T>
class SupportFactor : public UpdatedFactor<T> {
 public:
  using UpdatedFactor<T>::active_indices;
  using UpdatedFactor<T>::size;

  /// The cost of `update_support`, in multiplications at the speed of a matrix-vector product.
  [[nodiscard]] double estimate_update_cost(const VectorX<T>& x) const {
    return std::min(estimate_incremental_cost(x), estimate_refactor_cost(x));
  }

  /// Makes the active indices those with xⱼ ≠ 0. The entries of H and `shift` at indices that are already active must
  /// not have changed.
  void update_support(View<const T> H, const VectorX<T>& shift, const VectorX<T>& x) {
    if (estimate_refactor_cost(x) < estimate_incremental_cost(x) && refactor(H, shift, x)) return;
    std::vector<bool> is_active(x.size());
    for (Index p = size() - 1; p >= 0; --p) {
      is_active[active_indices()[p]] = true;
      if (x[active_indices()[p]] == 0) this->remove(p);
    }
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] != 0 && !is_active[j]) add_column(H, shift[j], j);
    }
  }

 private:
  static constexpr T min_relative_pivot = 64 * epsilon<T>;

  static double estimate_refactor_cost(const VectorX<T>& x) {
    constexpr double blocked_speedup = 6;
    constexpr double gather_cost = 8;  // per entry of the factor
    const auto k = static_cast<double>((x.array() != 0).count());
    return k * k * (k / (6 * blocked_speedup) + gather_cost);
  }

  [[nodiscard]] double estimate_incremental_cost(const VectorX<T>& x) const {
    const auto k = static_cast<double>((x.array() != 0).count());
    double cost = 0.5 * k * k * k;
    for (Index p = 0; p < size(); ++p)
      cost += x[active_indices()[p]] == 0 ? 2 * static_cast<double>((size() - p) * size()) : -0.5 * k * k;
    return cost;
  }

  /// Orders large coefficients first: they rarely leave the support, and removing a late column is cheap. Returns
  /// false, with an empty factor, on failure.
  bool refactor(View<const T> H, const VectorX<T>& shift, const VectorX<T>& x) {
    std::vector<Index> support;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] != 0) support.push_back(j);
    }
    std::ranges::sort(support, {}, [&](Index j) { return std::pair(-x[j] * x[j] * H(j, j), j); });
    this->truncate(0);
    const View<T> R = this->append(support, x.size());
    for (Index p = 0; p < size(); ++p) {
      for (Index i = 0; i < size(); ++i) R(i, p) = i <= p ? H(support[i], support[p]) : 0;
      R(p, p) = (R(p, p) + shift[support[p]]) * (1 + min_relative_pivot);
    }
    if (!factor_cholesky<T>(R, min_relative_pivot / 2)) this->truncate(0);
    return size() > 0;
  }

  void add_column(View<const T> H, T shift, Index j) {
    const T diagonal = H(j, j) + shift;
    this->append_cholesky_column(
        H, j, [&](T sum) { return std::max(std::abs(diagonal - sum), min_relative_pivot * diagonal); });
  }
};

}  // namespace sketchls::detail
