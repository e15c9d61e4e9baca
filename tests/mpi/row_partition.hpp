#pragma once

#include <sketchls/mpi.hpp>

#include "lstsq/checks.hpp"

namespace mpi_tests {

using namespace lstsq_checks;

inline int get_process_rank() {
  int value = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &value);
  return value;
}

inline int get_process_count() {
  int value = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &value);
  return value;
}

inline bool is_last_process() { return get_process_rank() + 1 == get_process_count(); }

/// This rank's rows. The partition boundaries grow with the cube of the rank.
/// With three ranks or more, rank 1 has none.
template <DenseMatrixLike Dense>
typename Dense::PlainObject extract_local_rows(const Dense& global_matrix) {
  const auto compute_first_row = [&](Index r) {
    if (r == 2 && get_process_count() > 2) r = 1;
    return global_matrix.rows() * r * r * r / (Index{get_process_count()} * get_process_count() * get_process_count());
  };
  return global_matrix.middleRows(compute_first_row(get_process_rank()),
                                  compute_first_row(get_process_rank() + 1) - compute_first_row(get_process_rank()));
}

template <FloatingScalar T>
void check_same_on_every_rank(const VectorX<T>& x) {
  VectorX<T> root_x = x;
  MPI_Bcast(root_x.data(), static_cast<int>(sizeof(T) * root_x.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(x == root_x);
}

}  // namespace mpi_tests
