#pragma once

#ifdef _OPENMP
#include <omp.h>
#endif

namespace support {

/// The number of threads of an OpenMP parallel region; 1 without OpenMP.
inline int get_max_thread_count() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

/// Sets the OpenMP thread count. The destructor restores the previous count.
class ScopedThreadCount {
 public:
  explicit ScopedThreadCount(int count) { set_thread_count(count); }
  ScopedThreadCount(const ScopedThreadCount&) = delete;
  ScopedThreadCount& operator=(const ScopedThreadCount&) = delete;
  ~ScopedThreadCount() { set_thread_count(previous_count_); }

 private:
  static void set_thread_count([[maybe_unused]] int count) {
#ifdef _OPENMP
    omp_set_num_threads(count);
#endif
  }

  int previous_count_ = get_max_thread_count();
};

}  // namespace support
