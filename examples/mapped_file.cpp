// Solves a problem in a binary file through Eigen::Map, with allocated memory limited to a quarter of the file's size.
// The program creates the file in the temporary directory: rows of 100 entries of A and one of b, as native doubles.
// Usage: mapped_file [ROWS]

#include <cstdio>
#include <cstdlib>
#include <print>
#include <stdexcept>

#include <sys/mman.h>
#include <sys/resource.h>

#include <sketchls/lstsq.hpp>

int main(int argc, char** argv) try {
  constexpr Eigen::Index n = 100;
  const Eigen::Index m = argc > 1 ? std::atol(argv[1]) : 1000000;
  if (m < 100000) throw std::invalid_argument("ROWS must be a number, 100000 or more");
  const Eigen::VectorXd x_true = Eigen::VectorXd::LinSpaced(n, -1, 1);

  std::FILE* file = std::tmpfile();
  sketchls::RandomStream random(1);
  Eigen::VectorXd row(n + 1);
  for (Eigen::Index i = 0; i < m; ++i) {
    for (double& entry : row) entry = random.uniform() - 0.5;
    row[n] = row.head(n).dot(x_true);
    if (file == nullptr || std::fwrite(row.data(), sizeof(double), n + 1, file) != n + 1)
      throw std::runtime_error("cannot write the file");
  }
  const std::size_t bytes = sizeof(double) * m * (n + 1);
  const void* data = std::fflush(file) == 0 ? mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file), 0) : MAP_FAILED;
  if (data == MAP_FAILED) throw std::runtime_error("cannot map the file");

  // RLIMIT_DATA counts all private writable memory, including thread stacks, so use only two threads.
#ifdef _OPENMP
  omp_set_num_threads(2);
#endif
  const rlimit memory_limit{bytes / 4, bytes / 4};
  if (setrlimit(RLIMIT_DATA, &memory_limit) != 0) throw std::runtime_error("cannot set RLIMIT_DATA");
  void* volatile copy = std::malloc(bytes);
  std::println("File: {} MB. Memory limit: {} MB. A copy of the file would {}.", bytes >> 20U, bytes >> 22U,
               copy == nullptr ? "not fit" : "fit: this system ignores the limit");
  std::free(copy);

  using RowMajorMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Map<const RowMajorMatrix> table(static_cast<const double*>(data), m, n + 1);
  const auto fit = sketchls::lstsq(table.leftCols(n), table.col(n));

  const double error = (fit.x - x_true).norm() / x_true.norm();
  std::println("{} by {}; relative error {:.1e}", to_string(fit.status), to_string(fit.method), error);
  return fit.converged() && error < 1e-13 ? 0 : 1;
} catch (const std::exception& error) {
  std::println(stderr, "{}", error.what());
  return 1;
}
