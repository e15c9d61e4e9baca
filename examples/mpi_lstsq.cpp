// Least squares on rows distributed over MPI ranks. To build and launch it yourself:
//
//   mpicxx -std=c++23 -O3 -march=native -Iinclude -I/usr/include/eigen3 examples/mpi_lstsq.cpp -o mpi_lstsq
//   mpiexec -n 4 ./mpi_lstsq

#include <print>

#include <sketchls/mpi.hpp>

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  int rank_count = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

  // Each rank generates its own rows. The row counts may differ between ranks.
  constexpr Eigen::Index n = 100;
  const Eigen::Index local_rows = 50000 + 10000 * (rank % 3);
  sketchls::RandomStream random(1, rank);
  const auto normal = [&] { return random.normal(); };
  const Eigen::VectorXd x_true = Eigen::VectorXd::LinSpaced(n, -1, 1);
  const Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(local_rows, n, normal);
  const Eigen::VectorXd b = A * x_true + Eigen::VectorXd::NullaryExpr(local_rows, normal);

  const auto fit = sketchls::mpi::lstsq(MPI_COMM_WORLD, A, b);  // the same on every rank

  if (rank == 0) {
    std::println("{} rank(s): {} by {}, backward error {:.1e}, {:.4f} from the true coefficients", rank_count,
                 to_string(fit.status), to_string(fit.method), fit.backward_error, (fit.x - x_true).norm());
  }
  MPI_Finalize();
  return fit.converged() ? 0 : 1;
}
