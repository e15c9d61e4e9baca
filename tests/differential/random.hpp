#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

#include <Eigen/Core>

namespace differential {

using Eigen::Index;

/// SplitMix64. It is independent of the library's generator, so that no change to the library alters the cases. Make at
/// most one draw in an expression, because compilers differ in the order in which they evaluate operands.
class Random {
 public:
  Random(std::uint64_t number, std::uint64_t stream) : state_(mix(mix(number + 1) + stream)) {}

  std::uint64_t bits() { return mix(state_ += 0x9e3779b97f4a7c15U); }
  /// In [0, 1).
  double uniform() { return std::ldexp(static_cast<double>(bits() >> 11U), -53); }
  /// In [−1, 1).
  double signed_uniform() { return 2 * uniform() - 1; }
  bool bernoulli(double probability) { return uniform() < probability; }
  /// In [`low`, `high`].
  Index between(Index low, Index high) { return low + static_cast<Index>(bits() % (high - low + 1)); }
  Index below(Index count) { return between(0, count - 1); }
  double integer_as_double(Index low, Index high) { return static_cast<double>(between(low, high)); }
  double power_of_ten(Index low, Index high) { return std::pow(10.0, integer_as_double(low, high)); }

  template <std::copyable T>
  T choose(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<Index>(choices.size()))];
  }

 private:
  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace differential
