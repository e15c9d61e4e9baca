// Checks the table of thread counts in docs/building.md. It is built with each version of Eigen, with and without
// EIGEN_USE_BLAS.

#include <array>
#include <cstdio>

#include <omp.h>

#include <sketchls/core/parallel.hpp>

int main() {
  std::array<int, 4> counts{};
  omp_set_num_threads(3);
  counts[0] = sketchls::detail::get_available_threads();
  Eigen::setNbThreads(2);
  counts[1] = sketchls::detail::get_available_threads();
  Eigen::setNbThreads(5);
  counts[2] = sketchls::detail::get_available_threads();
  Eigen::setNbThreads(0);
  omp_set_num_threads(4);
  counts[3] = sketchls::detail::get_available_threads();

#if !EIGEN_VERSION_AT_LEAST(5, 0, 0)
  constexpr std::array expected{3, 2, 5, 4};
#elif defined(EIGEN_USE_BLAS)
  constexpr std::array expected{3, 3, 3, 4};
#else
  constexpr std::array expected{3, 2, 3, 3};
#endif
  if (counts == expected) return 0;
  std::printf("Unexpected thread counts: %d, %d, %d, %d\n", counts[0], counts[1], counts[2], counts[3]);
  return 1;
}
