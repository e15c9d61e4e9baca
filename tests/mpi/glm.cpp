#include "support/glm.hpp"

#include "mpi/row_partition.hpp"

namespace mpi_tests {

extern long sent_bytes;

TEST_CASE("A generalized linear model on distributed rows equals the serial one") {
  const MatrixXd A = make_dense_problem({.rows = 1200, .cols = 8, .condition = 100, .rank = 7}).A;
  const VectorXd eta = support::make_predictors(A, 1, 0, 1);
  const VectorXd offset = make_gaussian_vector(1200, 2);
  const VectorXd counts = support::draw_counts(eta + offset, 3);
  const auto compare_fits = [&](const auto& family, const VectorXd& y, GlmOptions<double> options) {
    const auto serial = glm(A, y, family, options);
    if (options.offset.size() > 0) options.offset = extract_local_rows(offset);
    const auto fit = mpi::glm(MPI_COMM_WORLD, extract_local_rows(A), extract_local_rows(y), family, options);
    CHECK(fit.converged());
    check_close(VectorXd(fit.x.reshaped()), VectorXd(serial.x.reshaped()), 1e-8);
    check_same_on_every_rank(VectorXd(fit.x.reshaped()));
    CHECK(fit.null_deviance == Catch::Approx(serial.null_deviance).epsilon(1e-8));
  };
  compare_fits(Poisson{}, counts, {.intercept = true, .offset = offset, .standard_errors = true});
  compare_fits(Huber{}, counts, {.intercept = true});
  compare_fits(Multinomial{}, counts.cwiseMin(5), {.intercept = true});

  // Only the last rank has the separated row.
  MatrixXd separated = A;
  separated.col(0) = VectorXd::Unit(1200, 1199);
  VectorXd y = counts;
  y[1199] = 0;
  const auto fit =
      mpi::glm(MPI_COMM_WORLD, extract_local_rows(separated), extract_local_rows(y), Poisson{}, {.intercept = true});
  CHECK(fit.status == Status::Unbounded);
  CHECK(std::ssize(fit.separated_rows) == (is_last_process() ? 1 : 0));
  y[1199] = -1;
  CHECK_THROWS_AS(mpi::glm(MPI_COMM_WORLD, extract_local_rows(A), extract_local_rows(y), Poisson{}),
                  std::invalid_argument);
}

TEST_CASE("The messages of a generalized linear model do not grow with the rows") {
  const auto count_bytes = [](Index m) {
    const MatrixXd A = make_gaussian_matrix(m, 28, 1);
    const VectorXd y = support::draw_binary_responses(support::make_predictors(A, 1, 0, 2), 3);
    const long initial_bytes = sent_bytes;
    CHECK(mpi::glm(MPI_COMM_WORLD, extract_local_rows(A), extract_local_rows(y), Binomial{}).converged());
    return sent_bytes - initial_bytes;
  };
  CHECK(count_bytes(50000) <= 3 * count_bytes(1000));
}

}  // namespace mpi_tests
