#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#include <sketchls/kernels/gaussian.hpp>

#include "support/instruction_sets.hpp"

namespace gaussian_kernel_tests {

using namespace sketchls;

/// The Box–Muller pair, computed with the standard library.
std::pair<double, double> compute_reference_pair(std::int32_t high, std::int32_t low) {
  const double radius = std::sqrt(-2 * std::log(double{static_cast<float>(high) + 0.5F} * 0x1p-31));
  const double angle = low * std::numbers::pi * 0x1p-31;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

TEST_CASE("fill_gaussian matches a Box-Muller transform computed with the standard library") {
  ON_EVERY_INSTRUCTION_SET();
  const RandomStream stream(7);
  std::vector<double> normal(100003);
  detail::fill_gaussian(stream, 3.0, normal.data(), std::ssize(normal));
  Index mismatch_count = 0;
  for (Index i = 0; i < std::ssize(normal); ++i) {
    const std::uint64_t bits = stream.at(i / 64 * 64 + i % 32);
    const auto [first, second] =
        compute_reference_pair(static_cast<std::int32_t>(bits >> 33U), static_cast<std::int32_t>(bits));
    mismatch_count += std::abs(normal[i] / 3 - (i % 64 < 32 ? first : second)) < 3e-6 ? 0 : 1;
  }
  CHECK(mismatch_count == 0);
}

TEST_CASE("BoxMuller is accurate for extreme input integers") {
  constexpr std::int32_t int32_max = std::numeric_limits<std::int32_t>::max();
  const std::int32_t high[] = {0, int32_max, int32_max - 200, 1};
  const std::int32_t low[] = {int32_max, 0, -int32_max - 1, 1};
  float first[4];
  float second[4];
  detail::BoxMuller<detail::Baseline>::transform(high, low, first, second);
  for (int i = 0; i < 4; ++i) {
    CHECK(std::abs(first[i] - compute_reference_pair(high[i], low[i]).first) < 3e-6);
    CHECK(std::abs(second[i] - compute_reference_pair(high[i], low[i]).second) < 3e-6);
  }
}

}  // namespace gaussian_kernel_tests
