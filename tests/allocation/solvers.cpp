// Fails each allocation of every public solver in turn.

#include <array>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <Eigen/SparseCore>

#include <sketchls/sketchls.hpp>

#include "allocation/fault_injector.hpp"
#include "support/basics.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace allocation {
namespace {

using namespace sketchls;
using Dense = Eigen::MatrixXd;
using Sparse = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;

/// Each failure must end in std::bad_alloc or, where a solver recovers from it, in the result of a run without one.
void check_each_failure(const std::string& name, detail::FunctionRef<Dense()> solve) {
  INFO(name);
  const Dense expected = solve();
  REQUIRE(expected.norm() > 0);
  long failing_index = 0;
  for (;; ++failing_index) {
    double error = 0;
    const Trial trial = run_with_failure(failing_index, [&] { error = (solve() - expected).norm(); });
    if (trial.double_free_count > 0 || trial.leak_count > 0 || !(error <= 1e-8 * expected.norm())) {
      FAIL_CHECK("allocation " << failing_index << ": " << trial.double_free_count << " double frees, "
                               << trial.leak_count << " leaks, error " << error);
    }
    if (trial.was_injected) continue;
    CHECK_FALSE(trial.threw_bad_alloc);
    break;
  }
  CHECK(failing_index > 0);
}

/// A macro, so that the call's text names it in a failure.
#define CHECK_EACH_FAILURE(...) check_each_failure(#__VA_ARGS__, [&] { return Dense(__VA_ARGS__); })

struct DenseProblem {
  Dense A;
  Dense B;
  Vector b = B.col(0);
  Vector w = b.cwiseAbs();

  DenseProblem(Index m, Index n, Index rhs_count = 3)
      : A(support::make_gaussian_matrix<Dense>(m, n, 1)), B(support::make_gaussian_matrix<Dense>(m, rhs_count, 2)) {}
};

/// The incidence matrix of a square grid graph, whose rank is one less than its number of columns.
Sparse make_grid_incidence(int side) {
  std::vector<Eigen::Triplet<double>> entries;
  int row = 0;
  for (int node = 0; node < side * side; ++node) {
    for (const int neighbour : {(node + 1) % side == 0 ? side * side : node + 1, node + side}) {
      if (neighbour >= side * side) continue;
      entries.emplace_back(row, node, 1);
      entries.emplace_back(row++, neighbour, -1);
    }
  }
  Sparse A(row, Index{side} * side);
  A.setFromTriplets(entries.begin(), entries.end());
  return A;
}

/// The solvers that accept both dense and sparse matrices, on a tall A of full rank.
template <MatrixLike Mat>
void check_common_solvers(const Mat& A, const DenseProblem& p) {
  const SJLT<double> S(8 * A.cols());
  CHECK_EACH_FAILURE(lstsq(A, p.b, {.intercept = true, .weights = p.w, .standard_errors = true}).standard_errors);
  CHECK_EACH_FAILURE(lstsq(A, p.B, {.ridge = 0.5}).x);
  CHECK_EACH_FAILURE(lstsq(A.transpose(), p.b.head(A.cols())).x);
  CHECK_EACH_FAILURE(nnls(A, p.b).x);
  CHECK_EACH_FAILURE(bounded_lstsq(A, p.B, Bounds(-0.02, 0.05), {.intercept = true}).x);
  CHECK_EACH_FAILURE(lasso(A, p.b, 2.0, {.intercept = true, .standardise = true}).x);
  CHECK_EACH_FAILURE(lasso_path(A, p.b, {.path_length = 4}).fits.back().x);
  CHECK_EACH_FAILURE(lasso_cv(A, p.b, {.intercept = true, .path_length = 3, .folds = 2}).mean_error);
  const Vector y = p.b.cwiseSign().cwiseMax(0);
  CHECK_EACH_FAILURE(glm(A, y, Binomial{}, {.intercept = true, .standard_errors = true, .tolerance = 1e-3}).x);
  CHECK_EACH_FAILURE(glm(A, y, Multinomial{}, {.intercept = true, .max_iterations = 2}).x);
  CHECK_EACH_FAILURE(glm_lasso(A, y, Poisson{}, 1.0, {.max_iterations = 2}).x);
  CHECK_EACH_FAILURE(ridge_path(A, p.b, {.ridges = {1, 0.1}, .intercept = true}).fits.back().x);
  CHECK_EACH_FAILURE(ridge_cv(A, p.b, {.intercept = true, .path_length = 4}).x);
  CHECK_EACH_FAILURE(ridge_cv(A, p.B, {.ridges = {10, 0.1}, .folds = 2}).x);
  CHECK_EACH_FAILURE(sketch_and_solve(A, p.b, S).x);
  CHECK_EACH_FAILURE(sketched_preconditioner(A, p.b, S).x);
  CHECK_EACH_FAILURE(preconditioned_ls(A, p.b, S).x);
  CHECK_EACH_FAILURE(row_sampling_ls(A, p.b).x);
  CHECK_EACH_FAILURE(ihs(A, p.b, S, {.max_iterations = 3}).x);
  CHECK_EACH_FAILURE(ihs(A, p.b, S, L1Ball{0.1}, {.max_iterations = 2}).x);
  CHECK_EACH_FAILURE(gradient_descent(A, p.b, {.max_iterations = 3}).x);
  CHECK_EACH_FAILURE(sgd(A, p.b, {.max_iterations = 2}).x);
  CHECK_EACH_FAILURE(sgd(A, p.b, S, {.max_iterations = 2}).x);
}

/// Calls `action`, and once more if it throws std::bad_alloc.
void retry_on_failure(detail::FunctionRef<void()> action) {
  try {
    action();
  } catch (const std::bad_alloc&) {
    action();
  }
}

/// Uses one solver object throughout, so that a failure which corrupts its state changes the result.
template <MatrixLike Mat>
Dense reuse_solver(const Mat& first, const Mat& A, const Vector& b, const CovarianceOptions& options) {
  LeastSquaresSolver<Mat> solver(first, {.intercept = true});
  Vector x;
  Dense covariance;
  retry_on_failure([&] { solver.compute(A); });
  retry_on_failure([&] { x = solver.fit(b).x; });
  retry_on_failure([&] { covariance = solver.covariance(b, options); });
  return x.norm() * covariance;
}

/// Repeats each call that fails. The stream must then either give the right result or report that it is invalid.
Vector solve_stream(StreamingLeastSquares<double> stream, const DenseProblem& p, const Sparse& A_sparse) try {
  const Vector graded_weights = p.w.array().pow(12);
  Vector x;
  retry_on_failure([&] { stream.add_rows(p.A, p.b); });
  StreamingLeastSquares<double> other = stream;
  retry_on_failure([&] { stream.forget(0.5); });
  retry_on_failure([&] { other.add_rows(A_sparse, p.b, graded_weights); });
  retry_on_failure([&] { stream.merge(other); });
  retry_on_failure([&] { x = stream.solve().x; });
  return x;
} catch (const std::invalid_argument& error) {
  if (std::string_view(error.what()).contains("the stream is invalid")) throw std::bad_alloc();
  throw;
}

}  // namespace

TEST_CASE("The fault injector detects leaks and double frees, in operator new and in Eigen") {
  void* volatile block = nullptr;
  CHECK(run_with_failure(0, [&] { block = operator new(8); }).threw_bad_alloc);
  CHECK(run_with_failure(0, [] { static_cast<void>(detail::make_constant_vector(8, 1.0)); }).threw_bad_alloc);
  CHECK(run_with_failure(1, [&] { block = operator new(8); }).leak_count == 1);
  operator delete(block);
  const auto free_twice = [&] {
    block = operator new(8);
    for (int count = 0; count < 2; ++count) operator delete(block);
  };
  CHECK(run_with_failure(1, free_twice).double_free_count == 1);
}

TEST_CASE("Every solver throws bad_alloc cleanly on a dense matrix") {
  const DenseProblem p(150, 6);
  check_common_solvers(p.A, p);
}

TEST_CASE("Every solver throws bad_alloc cleanly on a sparse matrix") {
  const DenseProblem p(150, 6);
  const Sparse A = p.A.sparseView(1, 0.8);
  check_common_solvers(A, p);
  CHECK_EACH_FAILURE(lstsq(2 * A, p.b).x);
  CHECK_EACH_FAILURE(LeastSquaresSolver<Sparse>(A).solve(A.leftCols(2)));
}

TEST_CASE("Each dense method of lstsq throws bad_alloc cleanly, with and without full rank") {
  DenseProblem p(600, 24, 20);
  for (const bool is_deficient : {false, true}) {
    if (is_deficient) p.A.col(3) = p.A.col(1) - p.A.col(2);
    for (const Method method : {Method::GramShort, Method::GramFloat, Method::Gram, Method::SketchGram,
                                Method::SketchQR, Method::CholeskyQR, Method::TallQR}) {
      CAPTURE(is_deficient, to_string(method));
      CHECK_EACH_FAILURE(lstsq(p.A, p.b, {.method = method}).x);
    }
    CHECK_EACH_FAILURE(lstsq(p.A, p.b, {.method = Method::ColumnScaling, .max_iterations = 3}).x);
    CHECK_EACH_FAILURE(lstsq(p.A, p.b, {.ridge = 10, .method = Method::Nystrom}).x);
    CHECK_EACH_FAILURE(lstsq(p.A, p.B).x);
    CHECK_EACH_FAILURE(lstsq(p.A.transpose(), p.B.topRows(24), {.intercept = true}).x);
  }
}

TEST_CASE("Each sparse method throws bad_alloc cleanly, or recovers") {
  const Sparse A = make_grid_incidence(8);
  const Vector b = support::make_gaussian_vector<double>(A.rows(), 1);
  for (const Method method :
       {Method::SparseCholesky, Method::SparseQR, Method::ApproximateCholesky, Method::ColumnScaling}) {
    CAPTURE(to_string(method));
    CHECK_EACH_FAILURE(lstsq(A, b, {.method = method}).x);
  }
  CHECK_EACH_FAILURE(lstsq(A, b, {.intercept = true, .find_rank = true, .method = Method::SparseCholesky}).x);
  CHECK_EACH_FAILURE(lstsq(A.transpose(), b.head(A.cols()), {.method = Method::SparseCholesky}).x);
}

TEST_CASE("Penalised and bounded solvers throw bad_alloc cleanly on a wide matrix") {
  const DenseProblem p(12, 40);
  CHECK_EACH_FAILURE(nnls(p.A, p.b).x);
  CHECK_EACH_FAILURE(lasso_path(p.A, p.b, {.path_length = 4}).fits.back().x);
  CHECK_EACH_FAILURE(ridge_cv(p.A, p.b, {.intercept = true, .path_length = 4}).x);
}

TEST_CASE("Sketches, matrix-free operators and regularizers throw bad_alloc cleanly") {
  const DenseProblem p(150, 6);
  const auto op = matrix_free<double>(
      150, 6, [&](const Vector& v) -> Vector { return p.A * v; },
      [&](const Vector& v) -> Vector { return p.A.transpose() * v; });
  const std::array training_matrices{p.A, Dense(p.A.reverse())};
  CHECK_EACH_FAILURE(lstsq(op, p.b).x);
  CHECK_EACH_FAILURE(sketch_and_solve(p.A, p.b, GaussianSketch<double>(30)).x);
  CHECK_EACH_FAILURE(sketch_and_solve(p.A, p.b, SRHT<double>(30)).x);
  CHECK_EACH_FAILURE(sketch_and_solve(p.A, p.b, learn_sketch(training_matrices, 30, {.steps = 2})).x);
  CHECK_EACH_FAILURE(preconditioned_ls(p.A, p.b, {.direct = true}).x);
  CHECK_EACH_FAILURE(SketchPreconditioner<double>().compute(p.A).solve(p.b.head(6)));
  CHECK_EACH_FAILURE(ihs(p.A, p.b, CountSketch<double>(60), Simplex{}, {.max_iterations = 2}).x);
  CHECK_EACH_FAILURE(ihs(p.A, p.b, CountSketch<double>(60), L1Penalty{2.0}, {.max_iterations = 2}).x);
  CHECK_EACH_FAILURE(ihs(p.A, p.b, CountSketch<double>(60), NonNegative(), {.max_iterations = 2}).x);
}

TEST_CASE("A solver object stays usable after bad_alloc") {
  const DenseProblem p(150, 6);
  const Dense first = p.A.leftCols(4);
  std::vector<int> clusters(150);
  for (int row = 0; row < 150; ++row) clusters[row] = row % 20;
  CHECK_EACH_FAILURE(reuse_solver(first, p.A, p.b, {.robust = true}));
  const Sparse first_sparse = first.sparseView(1, 0.8);
  const Sparse A_sparse = p.A.sparseView(1, 0.8);
  CHECK_EACH_FAILURE(reuse_solver(first_sparse, A_sparse, p.b, {.clusters = clusters}));
}

TEST_CASE("A sparse operator stays usable after bad_alloc in its first product") {
  // The products plan their chunks on first use if A has 1024 columns, and treat long columns separately.
  constexpr int n = 1024;
  Eigen::SparseMatrix<double, Eigen::RowMajor> A(n - 1, n);
  for (int row = 0; row < n - 1; ++row) {
    A.insert(row, 0) = 1;
    A.insert(row, row + 1) = 1;
  }
  A.makeCompressed();
  const Vector b = Vector::Ones(A.rows());
  check_each_failure("Aᵀb", [&] {
    const auto op = as_operator(A);
    Dense product;
    retry_on_failure([&] { product = multiply_adjoint<double>(*op, view(b)); });
    return product;
  });
}

TEST_CASE("After bad_alloc, a stream is either unchanged or reports that it is invalid") {
  const DenseProblem p(150, 6);
  const Sparse A_sparse = p.A.sparseView(1, 0.8);
  CHECK_EACH_FAILURE(
      solve_stream(StreamingLeastSquares<double>(6, {.intercept = true, .standard_errors = true}), p, A_sparse));
  CHECK_EACH_FAILURE(solve_stream(StreamingLeastSquares<double>(6, SJLT<double>(40)), p, A_sparse));
}

TEST_CASE("A failed allocation in a worker thread reaches the caller as bad_alloc") {
  const support::ScopedThreadCount threads(3);
  const DenseProblem p(2000, 100);
  CHECK_EACH_FAILURE(nnls(p.A, p.b).x);
  CHECK_EACH_FAILURE(lstsq(p.A, p.b, {.method = Method::TallQR}).x);
  check_each_failure("a loop whose tasks allocate", [] {
    Dense sums(64, 1);
    detail::parallel_for(64, [&](Index task, int) { sums(task) = detail::make_constant_vector(task, 1.0).sum(); });
    return sums;
  });
}

}  // namespace allocation
