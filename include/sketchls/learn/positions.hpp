#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/learn/training_matrix.hpp>

namespace sketchls::detail {

/// 0, …, size − 1 in random order.
inline std::vector<Index> make_random_permutation(Index size, RandomStream& random) {
  std::vector<Index> order(size);
  std::ranges::iota(order, Index{0});
  for (Index i = size; i > 1; --i) std::swap(order[i - 1], order[random.below(i)]);
  return order;
}

/// Assigns the rows of A to buckets (rows of the sketch). Training the values cannot correct a collision of two rows of
/// high leverage, so these heavy rows get their own buckets. The others are assigned in rounds of decreasing leverage,
/// which balances the total leverage of the shared buckets.
template <RealScalar Real>
class RowPlacement {
 public:
  RowPlacement(VectorX<Real> leverage, Index bucket_count)
      : leverage_(std::move(leverage)), bucket_count_(bucket_count), order_(leverage_.size()) {
    std::ranges::iota(order_, Index{0});
    std::ranges::sort(order_, {}, [&](Index i) { return std::pair(-leverage_[i], i); });
  }

  /// The number h ≤ `max_count` of heavy rows that minimises the expected embedding loss with random signs, which is
  /// about (the total leverage of the other rows)²/(d − h).
  [[nodiscard]] Index estimate_heavy_count(Index max_count) const {
    double remaining_leverage = leverage_.template cast<double>().sum();
    std::pair<double, Index> best{remaining_leverage * remaining_leverage / static_cast<double>(bucket_count_), 0};
    for (Index heavy_count = 1; heavy_count <= max_count; ++heavy_count) {
      remaining_leverage -= leverage_[order_[heavy_count - 1]];
      best = std::min(best, {remaining_leverage * remaining_leverage / static_cast<double>(bucket_count_ - heavy_count),
                             heavy_count});
    }
    return best.second;
  }

  /// A sketch with random signs, in which the `heavy_count` rows of highest leverage have their own buckets.
  [[nodiscard]] Buckets assign_buckets(Index heavy_count, RandomStream random) const {
    const Index m = leverage_.size();
    const Index shared_count = bucket_count_ - heavy_count;
    Buckets S{bucket_count_, std::vector<std::int32_t>(m), VectorX<Real>(m)};
    std::vector<Index> permutation;
    for (Index k = 0; k < m; ++k) {
      if (k >= heavy_count && (k - heavy_count) % shared_count == 0)
        permutation = make_random_permutation(shared_count, random);
      S.positions[order_[k]] =
          static_cast<std::int32_t>(k < heavy_count ? k : heavy_count + permutation[(k - heavy_count) % shared_count]);
      S.values[order_[k]] = random.below(2) == 0 ? 1 : -1;
    }
    return S;
  }

 private:
  VectorX<Real> leverage_;
  Index bucket_count_;
  std::vector<Index> order_;  ///< Row indices by decreasing leverage.
};

}  // namespace sketchls::detail
