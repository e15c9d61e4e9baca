#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include <sketchls/core/concepts.hpp>

namespace sketchls {

/// The seed of a random number stream. The same seed gives the same results on any number of threads.
using Seed = std::uint64_t;
/// The seed that is used unless another is given.
inline constexpr Seed default_seed = 0x5eed;

/// Counter-based random numbers: draw i is SplitMix64's output function of (key, i), the same on every platform.
/// The key hashes the seed and the stream number, so neighbouring seeds and streams are unrelated.
class RandomStream {
 public:
  /// Creates stream number `stream` of `seed`, positioned at draw 0.
  explicit constexpr RandomStream(Seed seed, std::uint64_t stream = 0)
      : key_(mix_bits(mix_bits(seed + golden_ratio) + mix_bits(~stream * golden_ratio))) {}

  /// Returns the 64 bits of draw number `i`, without advancing.
  [[nodiscard]] constexpr std::uint64_t at(std::uint64_t i) const { return mix_bits(key_ + i * golden_ratio); }

  /// Returns the next 64 bits.
  constexpr std::uint64_t bits() { return at(counter_++); }

  /// Returns draw number `i` as a uniform number in [0, 1), without advancing.
  [[nodiscard]] double uniform_at(std::uint64_t i) const { return static_cast<double>(at(i) >> 11U) * 0x1p-53; }
  /// Returns the next uniform number in [0, 1).
  double uniform() { return uniform_at(counter_++); }

  /// Returns the next uniform integer from 0 to n − 1.
  Index below(Index n) { return static_cast<Index>(uniform() * static_cast<double>(n)); }

  /// Returns the next standard normal number, by the Box–Muller transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  static constexpr std::uint64_t mix_bits(std::uint64_t z) {
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111eb;
    return z ^ (z >> 31U);
  }

  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

}  // namespace sketchls
