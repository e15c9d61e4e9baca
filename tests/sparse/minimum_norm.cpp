// The rank and the minimum-norm solution, by every sparse method.
#include <variant>

#include "fit/read/read.hpp"
#include "sparse/checks.hpp"
#include "support/data.hpp"

namespace sparse_tests {

constexpr Method sparse_methods[] = {Method::Automatic, Method::SparseCholesky, Method::ApproximateCholesky};

TEST_CASE("every sparse family gets its rank and its minimum-norm solution", "[sparse]") {
  for (const SparseFamily& family : sparse_families) {
    INFO(family.name);
    const SparseCase problem = family.make(family.name == "tomography" ? 900 : 7000);
    check_minimum_norm_solution(problem.A, get_expected_rank(problem), 1e-8);
    const auto fit = lstsq(problem.A, problem.b);
    CHECK(fit.converged());
    CHECK(compute_optimality_error(problem.A, problem.b, fit.x) < 1e-13);
  }
}

TEST_CASE("the transposes of the families are solved too", "[sparse]") {
  for (const SparseCase& problem : {make_difference_problem(8000, 3), make_difference_problem(7000, 2),
                                    make_panel_problem(3000), make_bundle_adjustment_problem(3000)}) {
    const Sparse wide = problem.A.transpose();
    check_minimum_norm_solution(wide, get_expected_rank(problem), 1e-8);
    const VectorXd b = make_gaussian_vector(wide.rows(), 3);  // not in the range
    const auto fit = lstsq(wide, b);
    CHECK(fit.converged());
    CHECK((wide.transpose() * (b - wide * fit.x)).norm() < 1e-14 * wide.squaredNorm() * fit.x.norm());
  }
}

TEST_CASE("thousands of null vectors are found, local or not", "[sparse]") {
  const SparseCase scattered = make_indicator_set_problem(14000, {12000, 3000});
  ComponentCounter components(15000);
  const SparseRowMajor<double> rows = scattered.A;
  for (Index i = 0; i < rows.rows(); ++i)
    components.add_edge(rows.innerIndexPtr()[2 * i], rows.innerIndexPtr()[2 * i + 1]);
  const Sparse tall = stack_vertically(scattered.A, scattered.A);
  REQUIRE(components.count() > 1000);
  for (const Method method : sparse_methods)
    check_minimum_norm_solution(tall, 15000 - components.count(), 1e-10, {.method = method});

  const Sparse grid = make_difference_problem(3600, 2).A;
  for (const Method method : sparse_methods)
    check_minimum_norm_solution(stack_horizontally(grid, 3 * grid.leftCols(3000)), 3599, 1e-9,
                                {.find_rank = true, .method = method});
}

TEST_CASE("a null space too large to store is projected out by iteration", "[sparse]") {
  const Sparse grid = make_difference_problem(900, 2, 0).A;
  const Sparse A = grid * Sparse(grid.transpose());  // the cycles of the grid are its null vectors
  const VectorXd x = A.transpose() * make_gaussian_vector(A.rows(), 1);
  const detail::WorkingMatrix<double> working(as_operator(A));
  detail::SparseStructure<double> structure(working, detail::compute_operator_column_norms(*working));
  const auto analysis = detail::SparseAnalysis::analyse_pattern(structure.get_augmented_system()->pattern(), 1e30,
                                                                detail::no_cancellation);
  const auto M =
      detail::make_exact_factor<double>(structure.get_augmented_system(), analysis, structure.norms(),
                                        {.available_entries = 1e4, .allows_qr = false}, detail::no_cancellation);
  REQUIRE(M != nullptr);
  CHECK(M->rank() == 899);
  MatrixXd X = M->solve(M->solve_adjoint(A.transpose() * (A * x)));
  REQUIRE(compute_relative_error(X, x) > 0.1);
  M->project_out_null_space(X);
  CHECK(compute_relative_error(X, x) < 1e-8);
}

TEST_CASE("several sets of indicators, with and without an intercept", "[sparse]") {
  const SparseCase five_sets = make_indicator_set_problem(60000, {5000, 2000, 700, 90, 12});
  for (const Method method : sparse_methods) {
    check_minimum_norm_solution(five_sets.A, get_expected_rank(five_sets), 1e-10, {.method = method});
    const auto fit = lstsq(five_sets.A, five_sets.b, {.intercept = true, .method = method});
    CHECK(fit.converged());
    CHECK(fit.rank == get_expected_rank(five_sets) - 1);
    CHECK(compute_optimality_error(five_sets.A, five_sets.b.array() - fit.intercept, fit.x) < 1e-13);
    for (const auto& [first, count] : {std::pair(0, 5000), std::pair(7790, 12)}) {
      CHECK(std::abs(fit.x.segment(first, count).sum()) < 1e-10 * fit.x.norm());
    }
  }
}

TEST_CASE("an edge of small weight is distinguished from a missing edge", "[sparse]") {
  const Sparse grid = make_difference_problem(3600, 2, 0).A;
  const Sparse empty(grid.rows(), grid.cols());
  const Sparse disconnected = stack_vertically(stack_horizontally(grid, empty), stack_horizontally(empty, grid));
  for (const double weight : {1e-3, 1e-6, 1e-9, 1e-17, 0.0}) {
    INFO(weight);
    Sparse link(1, 7200);
    link.insert(0, 17) = weight;
    link.insert(0, 5000) = -weight;
    for (const Method method : sparse_methods) {
      check_minimum_norm_solution(stack_vertically(disconnected, link), weight > 1e-12 ? 7199 : 7198,
                                  weight > 1e-12 ? 1e-12 / weight : 1e-10, {.method = method});
    }
  }
}

TEST_CASE("sparse lstsq handles weights over six decades, and a dependence with a coefficient of 1e-7", "[sparse]") {
  const SparseCase stiff = make_difference_problem(158 * 158, 2, 6);
  check_minimum_norm_solution(stiff.A, get_expected_rank(stiff), 1e-6);
  CHECK(lstsq(stiff.A, stiff.b).converged());

  const Sparse A = make_spline_surface_problem(900, 12).A;
  for (const Index other : {0, 450, 899}) {
    const Sparse mixed = A.col(300) + 1e-7 * A.col(other);
    check_minimum_norm_solution(stack_horizontally(A, mixed), 900, 1e-7, {.method = Method::SparseCholesky});
  }
}

TEST_CASE("dense rows are excluded from the sparse factor, and count towards the rank", "[sparse]") {
  const Sparse grid = make_difference_problem(3600, 2).A;
  const Sparse with_duplicate_columns = stack_horizontally(grid, grid.leftCols(40));
  for (const Index count : {1, 5, 60}) {
    const Sparse dense_rows = make_gaussian_matrix<MatrixXd>(count, with_duplicate_columns.cols(), 2).sparseView();
    const auto fit =
        check_minimum_norm_solution(stack_vertically(stack_vertically(with_duplicate_columns, dense_rows), dense_rows),
                                    3599 + std::min<Index>(count, 41), 1e-8, {.method = Method::SparseCholesky});
    CHECK(fit.method == Method::SparseCholesky);
  }
}

TEST_CASE("sparse methods minimise the norm of the unscaled x", "[sparse]") {
  const SparseCase problem = make_difference_problem(7000, 2);
  const VectorXd column_scale = (3 * make_gaussian_vector(problem.A.cols(), 4)).array().exp();
  for (const double uniform_scale : {1.0, 1e-160}) {
    const Sparse A = problem.A * (uniform_scale * column_scale).asDiagonal();
    for (const Method method : sparse_methods) {
      const auto fit = lstsq(A, VectorXd(uniform_scale * problem.b), {.method = method});
      CHECK(fit.converged());
      CHECK(fit.rank == get_expected_rank(problem));
      CHECK(std::abs(fit.x.dot(column_scale.cwiseInverse().normalized())) < 1e-10 * fit.x.norm());
      CHECK(compute_optimality_error(problem.A, problem.b, column_scale.cwiseProduct(fit.x)) < 1e-12);
    }
  }
}

TEST_CASE("sparse methods agree with a dense solve on ridge, weights and intercept", "[sparse]") {
  const SparseCase problem = make_panel_problem(250, 2);
  for (const Sparse& A : {problem.A, Sparse(problem.A.transpose())}) {
    const VectorXd b = make_gaussian_vector(A.rows(), 1);
    const VectorXd w = make_gaussian_vector(A.rows(), 2).array().exp();
    for (const double ridge : {0.0, 0.01}) {
      const auto dense =
          lstsq(MatrixXd(A), b, {.ridge = ridge, .intercept = true, .weights = w, .method = Method::TallQR});
      for (const Method method : {Method::SparseCholesky, Method::ApproximateCholesky}) {
        const auto fit = lstsq(A, b, {.ridge = ridge, .intercept = true, .weights = w, .method = method});
        INFO(A.rows() << " rows, ridge " << ridge << ", " << to_string(method));
        CHECK(fit.converged());
        CHECK(fit.rank == dense.rank);
        CHECK(compute_relative_error(fit.x, dense.x) < 1e-9);
        if (method == Method::SparseCholesky) CHECK(fit.method == method);
      }
    }
  }
}

TEST_CASE("a centred wide rank-deficient matrix gets its minimum-norm solution from the exact factor", "[sparse]") {
  for (const Index m : {3, 8, 12, 22}) {
    const auto dense = make_gaussian_matrix<MatrixXd>(m, m + 7, m);
    const VectorXd b = make_gaussian_vector(m, 1);
    const MatrixXd centred = dense.rowwise() - dense.colwise().mean();
    const VectorXd x =
        centred.topRows(m - 1).completeOrthogonalDecomposition().solve((b.array() - b.mean()).matrix().head(m - 1));
    for (const Method method : {Method::SparseCholesky, Method::ColumnScaling}) {
      const auto fit = lstsq(Sparse(dense.sparseView()), b, {.intercept = true, .method = method});
      CHECK(fit.converged());
      CHECK(compute_relative_error(fit.x, x) < 1e-11);
    }
  }
}

TEST_CASE("an iteration that converges exactly in two steps does not drift along the null space", "[sparse]") {
  for (std::uint64_t seed = 1; seed <= 200; ++seed) {
    const auto two_rows = make_gaussian_matrix<MatrixXd>(2, 7, seed).array().round().matrix().eval();
    const Sparse A = (make_gaussian_vector(80, seed).cwiseAbs().asDiagonal() * two_rows.replicate(40, 1)).sparseView();
    check_minimum_norm_solution(A, two_rows.fullPivHouseholderQr().rank(), 1e-11, {.method = Method::ColumnScaling});
  }
}

TEST_CASE("sparse factors in single precision and on complex numbers", "[sparse]") {
  using Complex = std::complex<double>;
  for (const SparseCase& problem :
       {make_difference_problem(8000, 3, 1), make_panel_problem(7000), make_paired_column_problem(1000, 10)}) {
    const Eigen::SparseMatrix<Complex> phase_rotated =
        make_gaussian_vector<Complex>(problem.A.rows(), 1).array().sign().matrix().asDiagonal() *
        problem.A.cast<Complex>() *
        make_gaussian_vector<Complex>(problem.A.cols(), 2).array().sign().matrix().asDiagonal();
    const Eigen::SparseMatrix<float> single = problem.A.cast<float>();
    for (const Method method : sparse_methods) {
      check_minimum_norm_solution(phase_rotated, get_expected_rank(problem), 1e-9,
                                  {.find_rank = true, .method = method});
      check_minimum_norm_solution(single, get_expected_rank(problem), 0.02, {.find_rank = true, .method = method});
    }
  }
}

TEST_CASE("the public sparse files have their known ranks", "[sparse][data]") {
  if (!find_data_file("sparse/ken_13.mtx")) SKIP("the public data is absent");
  for (const auto& [name, nullity] : {std::pair("sparse/ken_13", 169),
                                      {"sparse/pds_06", 11},
                                      {"sparse/dfl001", 13},
                                      {"sparse/ratings", 1},
                                      {"sparse/manhattan", 3},
                                      {"mtx/Maragal_2", 179},
                                      {"sparse/nug15", -1}}) {
    INFO(name);
    const Sparse A = std::get<fit::Sparse>(
        fit::read_matrix_market(fit::Text::read_file(find_data_file(std::string(name) + ".mtx")->string())));
    check_minimum_norm_solution(A, -1, 1e-8);
    if (nullity >= 0) check_minimum_norm_solution(A, A.cols() - nullity, 1e-8, {.find_rank = true});
  }
}

}  // namespace sparse_tests
