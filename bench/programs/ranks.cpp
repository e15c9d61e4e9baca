// Times `mpi::lstsq` on equal blocks of rows, and counts its communication through MPI's profiling interface.
#include <algorithm>
#include <iostream>
#include <limits>

#include <mpi.h>

#include <sketchls/mpi.hpp>

#include "programs/protocol.hpp"
#include "support/sketchls_solver.hpp"

namespace {

struct Traffic {
  double bytes = 0;
  double message_count = 0;
} traffic;

void record_message(int count, MPI_Datatype type) {
  int size = 0;
  PMPI_Type_size(type, &size);
  traffic.bytes += static_cast<double>(count) * size;
  traffic.message_count += 1;
}

}  // namespace

// Each MPI communication function that the library calls needs a wrapper here. MPI_Comm_dup is not counted.
extern "C" {

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  record_message(count, type);
  return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Scan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  record_message(count, type);
  return PMPI_Scan(in, out, count, type, op, comm);
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  record_message(count, type);
  return PMPI_Bcast(data, count, type, root, comm);
}

int MPI_Send(const void* data, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm) {
  record_message(count, type);
  return PMPI_Send(data, count, type, destination, tag, comm);
}

int MPI_Recv(void* data, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status* status) {
  record_message(count, type);
  return PMPI_Recv(data, count, type, source, tag, comm, status);
}
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int rank_count = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  bench::VerifiableProblem global_problem(support::make_dense_problem(bench::parse_request(argc, argv).spec));
  const Eigen::Index first = global_problem.A.rows() * rank / rank_count;
  const Eigen::Index count = global_problem.A.rows() * (rank + 1) / rank_count - first;
  const Eigen::MatrixXd A = global_problem.A.middleRows(first, count);
  const Eigen::VectorXd b = global_problem.b.segment(first, count);

  // All ranks must run the same number of repetitions, so the count cannot depend on elapsed time.
  sketchls::Result<double> fit;
  double min_seconds = std::numeric_limits<double>::infinity();
  for (int run = 0; run < 4; ++run) {
    MPI_Barrier(MPI_COMM_WORLD);
    traffic = {};
    const double start = MPI_Wtime();
    fit = sketchls::mpi::lstsq(MPI_COMM_WORLD, A, b);
    MPI_Barrier(MPI_COMM_WORLD);
    min_seconds = std::min(min_seconds, MPI_Wtime() - start);
  }
  MPI_Finalize();
  if (rank != 0) return 0;

  bench::Measurement measurement{
      .metrics = {{"seconds", min_seconds}, {"bytes", traffic.bytes}, {"messages", traffic.message_count}}, .note = {}};
  global_problem.verify_solution(measurement, fit.x);
  bench::record_summary(measurement, fit);
  bench::write_measurement(std::cout, "lstsq", measurement);
}
