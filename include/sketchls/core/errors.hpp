#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/message.hpp>

namespace sketchls::detail {

inline constexpr std::string_view error_prefix = "sketchls: ";

/// Throws `std::invalid_argument`. `message` must name the invalid argument.
[[noreturn]] SKETCHLS_COLD inline void reject(std::string_view message) {
  throw std::invalid_argument(std::string(error_prefix).append(message));
}

inline void require(bool condition, std::string_view message) {
  if (!condition) reject(message);
}

/// Rejects a value out of range: "ridge must be finite and non-negative, but is -0.5".
SKETCHLS_NOINLINE inline void require_range(bool is_valid, std::string_view name, std::string_view range,
                                            MessageArgument value) {
  if (!is_valid) reject(format_message("{} must be {}, but is {}", name, range, value));
}

/// Rejects a size mismatch: "b has 3 rows, but needs 4 (one for each row of A)".
SKETCHLS_NOINLINE inline void require_size(std::string_view name, Index size, std::string_view unit, Index expected,
                                           std::string_view explanation) {
  if (size != expected)
    reject(format_message("{} has {} {}, but needs {} ({})", name, size, unit, expected, explanation));
}

/// Replaces Eigen's `allFinite`, which takes far longer to compile, and which the linker may take from a translation
/// unit built with -ffast-math.
template <DenseMatrixLike Mat>
SKETCHLS_NOINLINE bool all_finite(const Mat& x) {
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) {
      if (!is_finite(x.coeff(i, j))) return false;
    }
  }
  return true;
}

SKETCHLS_NOINLINE inline void require_finite(bool finite, std::string_view name) {
  if (!finite) reject(format_message("{} contains a NaN or an infinity", name));
}

}  // namespace sketchls::detail
