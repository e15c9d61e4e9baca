#pragma once

#include <array>
#include <cstddef>

namespace bench {

struct Shape {
  std::ptrdiff_t rows, cols;
};

/// The eight standard dense problems are all combinations of these shapes and condition numbers.
inline constexpr std::array standard_shapes{Shape{1000000, 50}, Shape{500000, 200}, Shape{100000, 1000},
                                            Shape{50000, 2000}};
inline constexpr std::array standard_conditions{1e2, 1e10};

}  // namespace bench
