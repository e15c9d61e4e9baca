#include <atomic>
#include <functional>

#include <sys/wait.h>
#include <unistd.h>

#include <sketchls/lstsq.hpp>

#include "support/basics.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace fork_tests {

/// Whether `check` returns true in a child process. SIGALRM ends a child that hangs.
bool run_in_child(const std::function<bool()>& check) {
  constexpr unsigned timeout_seconds = 60;
  const pid_t child = fork();
  if (child == 0) {
    alarm(timeout_seconds);
    _exit([&]() noexcept { return check() ? 0 : 1; }());
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/// Runs a parallel region, as the calling program might, and returns its number of threads.
int count_region_threads() {
  std::atomic<int> count = 0;
#ifdef _OPENMP
#pragma omp parallel
#endif
  ++count;
  return count;
}

TEST_CASE("After fork, the child, its own child and the parent all compute the same x") {
  const support::ScopedThreadCount threads(3);
  const auto A = support::make_gaussian_matrix<Eigen::MatrixXd>(20000, 100, 1);
  const auto b = support::make_gaussian_vector<double>(A.rows(), 2);
  const auto expected = sketchls::lstsq(A, b);
  REQUIRE(expected.converged());
  const auto check_solve = [&] { return sketchls::lstsq(A, b).x == expected.x; };
  CHECK(run_in_child([&] { return check_solve() && run_in_child(check_solve); }));
  CHECK(check_solve());
}

TEST_CASE("After fork, the child has its threads even if the program itself started the thread pool") {
  const support::ScopedThreadCount threads(3);
  const int expected_count = support::get_max_thread_count();
  REQUIRE(count_region_threads() == expected_count);
  CHECK(run_in_child([&] {
    std::atomic<int> task_count = 0;
    sketchls::detail::parallel_for(100, [&](sketchls::Index, int) { ++task_count; });
    return task_count == 100 && sketchls::detail::get_available_threads() == expected_count &&
           count_region_threads() == expected_count;
  }));
}

}  // namespace fork_tests
