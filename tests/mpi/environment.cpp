// Initialises MPI before Catch2's main, and finalises it afterwards. A main of our own would have to compile Catch2.

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include <mpi.h>

#include <sketchls/mpi.hpp>

namespace mpi_tests {

/// Exits with a failure unless `mpi::lstsq` throws. Test cases run while MPI is initialised, so cannot check this.
void require_rejection_without_mpi(const char* phase) {
  const Eigen::MatrixXd A = Eigen::MatrixXd::Identity(2, 2);
  const Eigen::VectorXd b = Eigen::VectorXd::Ones(2);
  try {
    static_cast<void>(sketchls::mpi::lstsq(MPI_COMM_WORLD, A, b));
  } catch (const std::invalid_argument&) {
    return;
  }
  std::fprintf(stderr, "mpi::lstsq did not throw std::invalid_argument %s\n", phase);
  std::_Exit(EXIT_FAILURE);
}

class MpiEnvironment {
 public:
  MpiEnvironment() {
    require_rejection_without_mpi("before MPI_Init");
    int provided_thread_level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided_thread_level);
  }
  MpiEnvironment(const MpiEnvironment&) = delete;
  MpiEnvironment& operator=(const MpiEnvironment&) = delete;
  ~MpiEnvironment() {
    MPI_Finalize();
    require_rejection_without_mpi("after MPI_Finalize");
  }
};

const MpiEnvironment environment;

}  // namespace mpi_tests
