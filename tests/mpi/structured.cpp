#include "support/structured.hpp"

#include "mpi/row_partition.hpp"

namespace mpi_tests {

TEST_CASE("Rounding errors do not increase the matrix rank for any process count") {
  for (const ReferenceFit& expected :
       {make_sorted_indicator_fit(5000, 100), make_repeated_row_fit(100, 100, 1), make_fifteen_digit_fit(1)}) {
    const MatrixXd A = extract_local_rows(expected.A);
    const VectorXd b = extract_local_rows(expected.b);
    for (const Method method : factor_methods) {
      INFO(expected.A.rows() << " rows, forced " << to_string(method));
      const LstsqOptions<double> options{.intercept = expected.intercept, .method = method};
      for (const auto& fit : {mpi::lstsq(MPI_COMM_WORLD, A, b, options),
                              mpi::lstsq(MPI_COMM_WORLD, Sparse(A.sparseView(0, 0)), b, options)}) {
        check_converged_solution(fit, expected.x, 1e-11, expected.rank);
        check_at_most(std::abs(fit.intercept - expected.intercept_value), 1e-12, "the error in the intercept");
        check_same_on_every_rank(fit.x);
      }
    }
  }
}

TEST_CASE("A distributed wide matrix with one column of large norm keeps full row rank") {
  MatrixXd A = make_uniform_matrix(50, 100, 1);
  A.col(0) = 1.7e18 * (1 + 1e-3 * A.col(0).array());
  const VectorXd b = make_uniform_matrix(50, 1, 2);
  const auto fit = mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(A), extract_local_rows(b));
  INFO(describe(fit));
  CHECK(fit.converged());
  CHECK(fit.rank == 50);
  check_at_most((b - A * fit.x).norm(), 100 * epsilon<double> * b.norm(), "the residual");
}

}  // namespace mpi_tests
