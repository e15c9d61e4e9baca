// The choice of method, its limits, and reuse of the analysis.
#include <sketchls/least_squares_solver.hpp>

#include "sparse/checks.hpp"
#include "support/threads.hpp"

namespace sparse_tests {

TEST_CASE("lstsq selects the sparse method that suits the sparsity pattern", "[sparse]") {
  const auto get_selected_method = [](const SparseCase& problem) { return lstsq(problem.A, problem.b).method; };
  CHECK(get_selected_method(make_difference_problem(20000, 2)) == Method::SparseCholesky);
  CHECK(get_selected_method(make_bundle_adjustment_problem(9000)) == Method::SparseCholesky);
  CHECK(get_selected_method(make_difference_problem(100000, 3)) == Method::ApproximateCholesky);
  CHECK(get_selected_method(make_indicator_set_problem(100000, {10000, 2000})) == Method::ColumnScaling);

  const SparseCase pairs = make_paired_column_problem(20000, 1e10);
  const auto fit = lstsq(pairs.A, pairs.b);
  CHECK(fit.converged());
  CHECK(fit.rank == 20000);
  CHECK(fit.iterations < 200);
  int total_iterations = 0;
  for (const Attempt& attempt : fit.attempts) total_iterations += attempt.iterations;
  CHECK(total_iterations == fit.iterations);
  CHECK(!fit.attempts.front().reason.empty());
}

TEST_CASE("sparse methods give the same bits on 1, 2 and 7 threads", "[sparse][threads]") {
  for (const SparseCase& problem : {make_difference_problem(14000, 3), make_panel_problem(12000, 3),
                                    make_bundle_adjustment_problem(12000), make_tomography_problem(700)}) {
    for (const Method method : {Method::SparseCholesky, Method::ApproximateCholesky}) {
      const auto solve_with_threads = [&](int thread_count) {
        const ScopedThreadCount threads(thread_count);
        return lstsq(problem.A, problem.b, {.method = method}).x;
      };
      const VectorXd x = solve_with_threads(1);
      CHECK(solve_with_threads(2) == x);
      CHECK(solve_with_threads(7) == x);
    }
  }
}

TEST_CASE("max_iterations and the callback end a sparse solve before any expensive factorisation", "[sparse]") {
  const SparseCase problem = make_tomography_problem(6400);
  const auto limited = lstsq(problem.A, problem.b, {.max_iterations = 20});
  CHECK(limited.status == Status::IterationLimit);
  CHECK(limited.iterations == 20);
  CHECK(limited.method == Method::ColumnScaling);
  CHECK(limited.residual_norm < problem.b.norm() / 2);

  const auto stopped = lstsq(problem.A, problem.b,
                             {.callback = [](const Progress<double>& progress) { return progress.iteration < 3; }});
  CHECK(stopped.status == Status::Stopped);
  CHECK(stopped.iterations == 3);
}

TEST_CASE("a factorisation can be interrupted at any poll", "[sparse]") {
  const Sparse A = make_difference_problem(20000, 3).A;
  const detail::WorkingMatrix<double> working(as_operator(A));
  detail::SparseStructure<double> structure(working, detail::compute_operator_column_norms(*working));
  int poll_count = 0;
  const auto make_factor = [&](int interrupt_index) {
    poll_count = 0;
    const auto poll = [&] { return ++poll_count >= interrupt_index; };
    const auto& system = structure.get_augmented_system();
    const auto analysis = detail::SparseAnalysis::analyse_pattern(system->pattern(), 1e30, poll);
    return analysis ? detail::make_exact_factor<double>(system, analysis, structure.norms(), {.available_entries = 1e9},
                                                        poll)
                    : nullptr;
  };
  CHECK(make_factor(std::numeric_limits<int>::max())->rank() == A.cols() - 1);
  const int total_polls = poll_count;
  CHECK(total_polls > 20);
  for (const int interrupt_index : {1, total_polls / 2, total_polls - 4, total_polls})
    CHECK(make_factor(interrupt_index) == nullptr);
}

TEST_CASE("an interrupted solve reports convergence only for the minimum-norm solution", "[sparse]") {
  const SparseCase problem = make_indicator_set_problem(70000, {7000, 900});
  const VectorXd x = problem.A.transpose() * make_gaussian_vector(70000, 1);
  const VectorXd b = problem.A * x;
  const int required_iterations = lstsq(problem.A, b).iterations;
  for (int stop_iteration = required_iterations - 4; stop_iteration <= required_iterations; ++stop_iteration) {
    const auto fit =
        lstsq(problem.A, b,
              {.callback = [&](const Progress<double>& progress) { return progress.iteration < stop_iteration; }});
    CHECK((fit.status == Status::Stopped || compute_relative_error(fit.x, x) < 1e-10));
  }
}

TEST_CASE("the rank of a large matrix is found on request", "[sparse]") {
  // Columns of equal norm need no scaling, so iteration alone finds the minimum-norm solution.
  RowWriter rows;
  RandomStream random(1);
  for (Index i = 0; i < 70000; ++i, rows.end_row()) {
    for (Index k = 0; k < 3; ++k) rows.add((i + k * (1 + i / 7000 * 331)) % 7000, random.below(2) == 0 ? 1 : -1);
  }
  const Sparse base_matrix = rows.finish(7000, 0, 1).A;
  const Sparse A = stack_horizontally(base_matrix, base_matrix.leftCols(3));
  CHECK(check_minimum_norm_solution(A, -1, 1e-10).rank == -1);
  check_minimum_norm_solution(A, 7000, 1e-10, {.find_rank = true});
  CHECK(LeastSquaresSolver<Sparse>(A).rank() == 7000);
}

TEST_CASE("factorize reuses the analysis, and detects a changed pattern", "[sparse]") {
  LeastSquaresSolver<Sparse> solver;
  const Sparse pattern = make_difference_problem(7000, 2).A;
  solver.analyzePattern(pattern);
  CHECK_THROWS_AS(solver.solve(VectorXd::Zero(pattern.rows())), std::invalid_argument);
  for (const SparseCase& problem : {make_difference_problem(7000, 2, 2, 2), make_difference_problem(7000, 2, 4, 3),
                                    make_bundle_adjustment_problem(3000)}) {
    solver.factorize(problem.A);
    const VectorXd x = solver.solve(problem.b);
    CHECK(solver.info() == Eigen::Success);
    CHECK(solver.rank() == get_expected_rank(problem));
    CHECK(solver.iterations() >= 1);
    CHECK(solver.iterations() <= 4);
    CHECK(solver.error() <= 3 * epsilon<double>);
    CHECK(compute_relative_error(x, lstsq(problem.A, problem.b).x) < 1e-8);

    const Sparse B = problem.A.middleCols(5, 2);
    const Sparse X = solver.solve(B);
    CHECK(compute_relative_error(MatrixXd(X), solver.solve(MatrixXd(B))) < 1e-14);
  }
}

}  // namespace sparse_tests
