#include "mpi/row_partition.hpp"

namespace mpi_tests {

/// Bytes that this rank has sent or broadcast, counted through MPI's profiling interface.
long sent_bytes = 0;

}  // namespace mpi_tests

extern "C" int MPI_Send(const void* data, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm) {
  mpi_tests::sent_bytes += count;
  return PMPI_Send(data, count, type, destination, tag, comm);
}

extern "C" int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  mpi_tests::sent_bytes += count;
  return PMPI_Bcast(data, count, type, root, comm);
}

namespace mpi_tests {

TEST_CASE("Every rank gets the same answer, as accurate as one process's") {
  for (const DenseSpec& spec : {DenseSpec{.rows = 9000, .cols = 40, .condition = 100},
                                DenseSpec{.rows = 9000, .cols = 40, .condition = 1e11, .coherent = true},
                                DenseSpec{.rows = 3000, .cols = 20, .rank = 12}, DenseSpec{.rows = 6, .cols = 15}}) {
    const auto p = make_dense_problem(spec);
    for (const Method method : factor_methods) {
      INFO(describe(spec) << ", forced " << to_string(method));
      const auto dense =
          mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), {.method = method});
      const auto sparse = mpi::lstsq(MPI_COMM_WORLD, Sparse(extract_local_rows(p.A).sparseView(0, 0)),
                                     extract_local_rows(p.b), {.method = method});
      for (const auto& fit : {dense, sparse}) {
        check_solved(p, fit);
        check_same_on_every_rank(fit.x);
        CHECK(fit.rank == (spec.rank < 0 ? std::min(spec.rows, spec.cols) : spec.rank));
        if (fit.rank < spec.cols) check_close(fit.x, p.x, 1e-12);
      }
    }
  }
}

TEST_CASE("Ridge, weights, an intercept and standard errors work across ranks") {
  auto p = make_dense_problem({.rows = 5000, .cols = 12, .condition = 1e3});
  p.A.col(3).array() += 1e6;
  const VectorXd w = make_random_weights(5000, 1);
  for (const double ridge : {0.0, 2.0}) {
    for (const Method method : factor_methods) {
      LstsqOptions<double> options{
          .ridge = ridge, .intercept = true, .weights = w, .standard_errors = ridge == 0, .method = method};
      const auto serial = lstsq(p.A, p.b, options);
      options.weights = extract_local_rows(w);
      const auto dense = mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), options);
      const auto sparse = mpi::lstsq(MPI_COMM_WORLD, Sparse(extract_local_rows(p.A).sparseView(0, 0)),
                                     extract_local_rows(p.b), options);
      for (const auto& fit : {dense, sparse}) {
        check_converged_solution(fit, serial.x, 1e-10, 12);
        check_same_on_every_rank(fit.x);
        check_close(fit.standard_errors, serial.standard_errors, 1e-10);
        CHECK(fit.intercept == Catch::Approx(serial.intercept).epsilon(1e-9));
        CHECK(fit.residual_norm == Catch::Approx(serial.residual_norm).epsilon(1e-10));
      }
    }
  }
}

TEST_CASE("Extreme scales, zero rows and 7000 sparse columns work across ranks") {
  const auto p = make_line_fit_problem(50);
  check_converged_solution(mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(1e170 * p.A), extract_local_rows(1e170 * p.b)),
                           p.x, 1e-14, 2);
  check_converged_solution(mpi::lstsq(MPI_COMM_WORLD, MatrixXd(0, 2), VectorXd(0)), VectorXd::Zero(2), 0, 0);

  const auto large = make_sparse_problem<SparseRowMajor<double>>({.rows = 40000, .cols = 7000, .nonzeros_per_row = 4});
  const Index first = 40000 * get_process_rank() / get_process_count();
  const Index count = 40000 * (get_process_rank() + 1) / get_process_count() - first;
  check_converged_solution(mpi::lstsq(MPI_COMM_WORLD, large.A.middleRows(first, count), large.b.segment(first, count)),
                           large.x, 1e-12, 7000);
}

TEST_CASE("LASSO gives every rank the answer of one process") {
  for (const DenseSpec& spec :
       {DenseSpec{.rows = 30000, .cols = 150, .condition = 30}, DenseSpec{.rows = 40, .cols = 90}}) {
    const auto p = make_dense_problem(spec);
    const double lambda = 0.1 * (p.A.transpose() * p.b).cwiseAbs().maxCoeff();
    for (const bool has_regression_terms : {false, true}) {
      LassoOptions<double> options{.intercept = has_regression_terms,
                                   .weights = make_random_weights(has_regression_terms ? spec.rows : 0, 1),
                                   .standardise = has_regression_terms,
                                   .tolerance = 1e-13};
      const double penalty = has_regression_terms && spec.rows > spec.cols ? 3 * lambda : lambda;
      const auto serial = lasso(p.A, p.b, penalty, options);
      options.weights = extract_local_rows(options.weights);
      for (const auto& fit :
           {mpi::lasso(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), penalty, options),
            mpi::lasso(MPI_COMM_WORLD, Sparse(extract_local_rows(p.A).sparseView(0, 0)), extract_local_rows(p.b),
                       penalty, options)}) {
        check_converged_solution<double>(fit, serial.x, 1e-6);
        check_same_on_every_rank(fit.x);
        CHECK(((fit.x.array() == 0) == (serial.x.array() == 0)).all());
      }
    }
    check_rejected("lambda", [&] {
      static_cast<void>(
          mpi::lasso(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), is_last_process() ? -1 : 1));
    });
  }
}

TEST_CASE("Invalid input on one rank throws on all ranks") {
  const auto p = make_line_fit_problem(500);
  const MatrixXd A = extract_local_rows(p.A);
  const VectorXd b = extract_local_rows(p.b);
  const auto inject_nan = [](auto values) {
    if (is_last_process()) values(5, 0) = std::nan("");
    return values;
  };
  const auto make_solve_call = [](const MatrixXd& rows, const VectorXd& rhs, const LstsqOptions<double>& options) {
    return [=] { static_cast<void>(mpi::lstsq(MPI_COMM_WORLD, rows, rhs, options)); };
  };
  check_rejected("A", make_solve_call(inject_nan(A), b, {}));
  check_rejected("A", make_solve_call(inject_nan(A), b, {.intercept = true}));
  check_rejected("b", make_solve_call(A, inject_nan(b), {}));
  check_rejected("b", make_solve_call(A, b.head(b.size() - (is_last_process() ? 1 : 0)), {}));
  check_rejected("weights", make_solve_call(A, b, {.weights = is_last_process() ? VectorXd(-b) : b}));
  check_rejected("ridge", make_solve_call(A, b, {.ridge = is_last_process() ? -1.0 : 1.0}));
  check_rejected("tolerance", make_solve_call(A, b, {.tolerance = is_last_process() ? -1.0 : 1e-9}));
  if (get_process_count() > 1) {
    check_rejected("columns", make_solve_call(A.leftCols(is_last_process() ? 1 : 2), b, {}));
    check_rejected("seed", make_solve_call(A, b, {.seed = is_last_process() ? 1U : 2U}));
    check_rejected("guess", make_solve_call(A, b, {.guess = VectorXd::Constant(2, get_process_rank())}));
  }
  check_converged_solution(mpi::lstsq(MPI_COMM_WORLD, A, b), p.x, 1e-14, 2);
}

TEST_CASE("A callback that stops or throws on one rank does so on all ranks") {
  const auto p = make_dense_problem({.rows = 4000, .cols = 30, .condition = 1e8});
  LstsqOptions<double> options{.method = Method::SketchQR};
  if (is_last_process()) options.callback = [](const Progress<double>& progress) { return progress.iteration < 2; };
  const auto fit = mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), options);
  CHECK(fit.status == Status::Stopped);
  CHECK(fit.iterations == 2);
  if (is_last_process())
    options.callback = [](const Progress<double>&) -> bool { throw std::runtime_error("user exception"); };
  CHECK_THROWS_AS(mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b), options),
                  std::runtime_error);
}

TEST_CASE("Communication volume does not grow with the row count") {
  const auto measure_sent_bytes = [](Index rows, double condition) {
    const auto p = make_dense_problem({.rows = rows, .cols = 60, .condition = condition});
    sent_bytes = 0;
    CHECK(mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b)).converged());
    return sent_bytes;
  };
  for (const double condition : {1e2, 1e10})
    CHECK(measure_sent_bytes(100000, condition) <= 3 * measure_sent_bytes(10000, condition) / 2);
}

TEST_CASE("A message above the maximum MPI count is sent in chunks") {
  const mpi::Communicator team(MPI_COMM_WORLD, 10 + get_process_rank(), 100);
  CHECK(team.first_row() == 10 * get_process_rank() + get_process_rank() * (get_process_rank() - 1) / 2);
  VectorXd values = VectorXd::LinSpaced(1001, 0, 1000) * (get_process_rank() + 1);
  detail::sum_across(&team, values.data(), values.size());
  CHECK(values == VectorXd::LinSpaced(1001, 0, 1000) * (get_process_count() * (get_process_count() + 1) * 0.5));
}

}  // namespace mpi_tests
