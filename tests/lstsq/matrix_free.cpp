#include <functional>
#include <stdexcept>

#include "lstsq/checks.hpp"

namespace lstsq_matrix_free {

using namespace lstsq_checks;

TEST_CASE("lstsq solves a matrix-free problem of any shape", "[lstsq][interfaces]") {
  for (const double condition : {1e1, 1e6, 1e12}) {
    const auto p = make_dense_problem({.rows = 2000, .cols = 20, .condition = condition, .residual = 1e-6});
    for (const Method method : factor_methods) {
      INFO("condition " << condition << ", forced " << to_string(method));
      check_solved(p, lstsq(make_matrix_free_operator(p.A), p.b, {.method = method}));
    }
    check_solved(p, preconditioned_ls(make_matrix_free_operator(p.A), p.b, SJLT<double>(160, 1)));
  }
  for (const DenseSpec& spec : {DenseSpec{.rows = 15, .cols = 300}, DenseSpec{.rows = 900, .cols = 15, .rank = 9}}) {
    const auto p = make_dense_problem(spec);
    check_converged_solution(lstsq(make_matrix_free_operator(p.A), p.b), p.x, 1e-12);
  }
  const auto z = make_dense_problem<MatrixXcd>({.rows = 900, .cols = 10, .condition = 1e8});
  check_solved(z, lstsq(make_matrix_free_operator(z.A), z.b));
}

TEST_CASE("a matrix-free problem takes a sketch and the terms of a regression", "[lstsq][interfaces]") {
  const auto p = make_dense_problem({.rows = 1500, .cols = 12, .condition = 1e3});
  const SJLT<double> S(100, 1);
  check_close(sketch_and_solve(make_matrix_free_operator(p.A), p.b, S).x, sketch_and_solve(p.A, p.b, S).x, 1e-10);
  const RegressionSpec terms{0.01, true, make_random_weights(1500, 1)};
  const auto fit =
      lstsq(make_matrix_free_operator(p.A), p.b, {.ridge = terms.ridge, .intercept = true, .weights = terms.weights});
  check_stable(make_explicit_problem(p.A, p.b, terms), concatenate_unknowns(fit, terms));
}

TEST_CASE("a matrix-free problem with 100000 columns takes few products", "[lstsq][interfaces]") {
  // A is the identity above a cyclic shift, so AᵀA = 2I.
  constexpr Index n = 100000;
  int product_count = 0;
  const auto apply = [&](const VectorXd& x) {
    if (++product_count > 1000) throw std::runtime_error("A is being formed column by column");
    return (VectorXd(2 * n) << x, x.tail(n - 1), x(0)).finished();
  };
  const auto apply_adjoint = [&](const VectorXd& y) -> VectorXd {
    return y.head(n) + (VectorXd(n) << y(2 * n - 1), y.segment(n, n - 1)).finished();
  };
  const VectorXd b = make_gaussian_vector(2 * n, 1);
  check_converged_solution(lstsq(matrix_free<double>(2 * n, n, apply, apply_adjoint), b), apply_adjoint(b) / 2, 1e-12);
}

TEST_CASE("a matrix-free A that takes blocks is sketched in few calls", "[lstsq][interfaces]") {
  int call_count = 0;
  const auto make_block_operator = [&](const MatrixXd& A, Index missing_columns = 0) {
    const auto apply = [&, missing_columns](const MatrixXd& X) -> MatrixXd {
      ++call_count;
      return MatrixXd(A * X).leftCols(X.cols() - missing_columns);
    };
    return matrix_free_blocks<double>(A.rows(), A.cols(), apply,
                                      [&](const MatrixXd& Y) -> MatrixXd { return A.transpose() * Y; });
  };
  const auto tall = make_dense_problem({.rows = 3000, .cols = 130, .condition = 1e8});
  const auto fit = lstsq(make_block_operator(tall.A), tall.b, {.method = Method::SketchQR});
  check_solved(tall, fit);
  CHECK(call_count <= fit.iterations + 20);
  const auto wide = make_dense_problem({.rows = 15, .cols = 300});
  check_converged_solution(lstsq(make_block_operator(wide.A), wide.b), wide.x, 1e-12);
  CHECK_THROWS_AS(lstsq(make_block_operator(tall.A, 1), tall.b), std::invalid_argument);
}

TEST_CASE("invalid products and exceptions of a matrix-free A are reported", "[lstsq][interfaces]") {
  const auto p = make_line_fit_problem(100);
  const auto solve_with = [&](const std::function<VectorXd(const VectorXd&)>& apply) {
    const auto adjoint = [&](const VectorXd& y) -> VectorXd { return p.A.transpose() * y; };
    return lstsq(matrix_free<double>(400, 2, apply, adjoint), p.b);
  };
  CHECK_THROWS_AS(solve_with([](const VectorXd&) { return VectorXd::Ones(399); }), std::invalid_argument);
  CHECK_THROWS_AS(solve_with([](const VectorXd&) { return VectorXd::Constant(400, std::nan("")); }),
                  std::invalid_argument);
  CHECK_THROWS_AS(solve_with([](const VectorXd&) -> VectorXd { throw std::range_error("user exception"); }),
                  std::range_error);
}

}  // namespace lstsq_matrix_free
