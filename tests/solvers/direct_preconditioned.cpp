#include <Eigen/QR>
#include <Eigen/SVD>

#include "lstsq/checks.hpp"

namespace direct_preconditioned_tests {

using namespace lstsq_checks;

double compute_condition_number(const MatrixXd& A) {
  const VectorXd sigma = Eigen::JacobiSVD<MatrixXd>(A).singularValues();
  return sigma[0] / sigma[sigma.size() - 1];
}

MatrixXd form_dense_matrix(const RandomizedPreconditioner<double>& M) {
  return M.apply(MatrixXd::Identity(M.rank(), M.rank()));
}

TEST_CASE("a Gaussian sketch of n + 4 rows leaves a condition number under 10(n + 4)", "[solvers][direct]") {
  // The probability of exceeding t(n + 4) falls as 1/t⁵, to under 1e-4 at t = 10.
  for (const Index n : {1, 5, 40}) {
    for (Seed seed = 0; seed < 12; ++seed) {
      CAPTURE(n, seed);
      const auto p =
          make_dense_problem({.rows = 500, .cols = n, .condition = 1e9, .coherent = seed % 2 == 0, .seed = seed});
      const RandomizedPreconditioner M(p.A, GaussianSketch<double>(n + 4, seed));
      const double condition = compute_condition_number(p.A * form_dense_matrix(M));
      CHECK(condition < 10.0 * static_cast<double>(n + 4));
      CHECK(M.condition_estimate(p.A) == Catch::Approx(condition).epsilon(0.05));
    }
  }
}

TEST_CASE("the preconditioner and its adjoint apply to the unscaled A, at any rank", "[solvers][direct]") {
  for (const double scale : {1.0, 1e-100}) {
    for (const Index rank : {12, 7}) {
      auto p = make_dense_problem({.rows = 800, .cols = 12, .condition = 100, .rank = rank});
      p.A *= scale;
      const Sparse sparse = p.A.sparseView(0, 0);
      const RandomizedPreconditioner M(sparse, SJLT<double>(200));
      REQUIRE(M.rank() == rank);
      const MatrixXd AM = p.A * form_dense_matrix(M);
      CHECK(compute_condition_number(AM) < 2);
      CHECK(M.condition_estimate(make_matrix_free_operator(p.A)) ==
            Catch::Approx(compute_condition_number(AM)).epsilon(0.05));
      CHECK(compute_relative_error(M.apply_adjoint(MatrixXd::Identity(12, 12)), form_dense_matrix(M).transpose()) <
            1e-12);
      check_close<double>(M.apply(AM.householderQr().solve(p.b)) * scale, p.x, 1e-10);
    }
  }
  const MatrixXd A = make_gaussian_matrix(50, 3, 1);
  const RandomizedPreconditioner M(A);
  check_rejected("Y", [&] { (void)M.apply(VectorXd::Ones(4)); });
  check_rejected("G", [&] { (void)M.apply_adjoint(VectorXd::Ones(4)); });
  check_rejected("A", [&] { (void)M.condition_estimate(MatrixXd::Ones(50, 4)); });
}

TEST_CASE("the direct solve is backward stable after a few refinement steps", "[solvers][direct]") {
  for (const double condition : {1.0, 1e6, 1e10, 1e14}) {
    for (const double residual : {0.0, 1e-6, 10.0}) {
      const DenseSpec spec{.rows = 2000, .cols = 40, .condition = condition, .residual = residual};
      INFO(describe(spec));
      const auto p = make_dense_problem(spec);
      const auto fit = preconditioned_ls(p.A, p.b, {.direct = true});
      check_solved(p, fit);
      if (condition > 1e10) continue;
      CHECK(fit.method == Method::DirectPreconditioned);
      CHECK(fit.iterations <= 8);
    }
  }
}

TEST_CASE("without refinement the direct solve is already accurate", "[solvers][direct]") {
  const auto p = make_dense_problem({.rows = 2000, .cols = 40, .condition = 1e6, .residual = 1e-6});
  const auto fit = preconditioned_ls(p.A, p.b, {.direct = true, .max_iterations = 0});
  CHECK(fit.iterations == 0);
  check_close(fit.x, p.x, 1e-8);
  check_solved(p, preconditioned_ls(p.A, p.b));
}

}  // namespace direct_preconditioned_tests
