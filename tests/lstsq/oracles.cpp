// All other tests rely on the problem generators and the backward error, so these are checked against definitions.
#include <cmath>
#include <complex>

#include <Eigen/SVD>

#include "support/backward_error.hpp"
#include "support/catch.hpp"
#include "support/problems.hpp"
#include "support/sparse_problems.hpp"

namespace oracle_tests {

using namespace support;
using Eigen::MatrixXd;
using Eigen::VectorXd;

VectorXd compute_singular_values(const MatrixXd& A) { return Eigen::JacobiSVD<MatrixXd>(A).singularValues(); }

double compute_condition_number(const MatrixXd& A) {
  const VectorXd sigma = compute_singular_values(A);
  return sigma(0) / sigma(sigma.size() - 1);
}

template <sketchls::MatrixLike Mat>
void check_planted_solution(const Problem<Mat>& p, double residual) {
  const Eigen::VectorX<typename Mat::Scalar> r = p.b - p.A * p.x;
  CHECK(std::abs(r.norm() / (p.b - r).norm() - residual) < 1e-12);
  CHECK((p.A.adjoint() * r).norm() < 1e-14 * p.A.norm() * p.b.norm());
}

TEST_CASE("generated problems have the requested residual, orthogonal to the range", "[support]") {
  for (const DenseSpec& spec :
       {DenseSpec{.rows = 3000, .cols = 21, .condition = 1e10, .residual = 3},
        DenseSpec{.rows = 500, .cols = 20, .rank = 7}, DenseSpec{.rows = 500, .cols = 20, .coherent = true},
        DenseSpec{.rows = 500, .cols = 20, .scale_ratio = 1e12},
        DenseSpec{.rows = 20, .cols = 500, .rank = 7, .scale_ratio = 10}}) {
    check_planted_solution(make_dense_problem(spec), spec.residual);
    check_planted_solution(make_dense_problem<Eigen::MatrixXcd>(spec), spec.residual);
    CHECK(make_dense_problem<RowMajor<double>>(spec).A == make_dense_problem(spec).A);
  }
  const SparseSpec spec{.rows = 900, .cols = 31, .nonzeros_per_row = 6, .condition = 1e8, .dense_row_count = 2};
  check_planted_solution(make_sparse_problem(spec), spec.residual);
  check_planted_solution(make_sparse_problem<SparseRowMajor<std::complex<double>>>(spec), spec.residual);
}

TEST_CASE("generated problems have the requested condition number, rank and coherence", "[support]") {
  const MatrixXd dense = make_dense_problem({.rows = 2000, .cols = 30, .condition = 1e9}).A;
  CHECK(std::abs(std::log10(compute_condition_number(dense)) - 9) < 0.1);
  CHECK(compute_condition_number(dense.colwise().normalized()) > 5e8);

  const MatrixXd sparse = make_sparse_problem({.rows = 2000, .cols = 30, .nonzeros_per_row = 6, .condition = 1e9}).A;
  CHECK((sparse.array() != 0).count() == 2000 * 6);
  CHECK(std::abs(std::log10(compute_condition_number(sparse.colwise().normalized())) - 9) < 0.5);

  const VectorXd sigma = compute_singular_values(make_dense_problem({.rows = 400, .cols = 30, .rank = 11}).A);
  CHECK(sigma(10) > 0.5 * sigma(0));
  CHECK(sigma(11) < 1e-15 * sigma(0));

  const MatrixXd coherent = make_dense_problem({.rows = 400, .cols = 30, .coherent = true}).A;
  CHECK((coherent.rowwise().norm().array() > 1e-4 * coherent.norm()).count() == 30);
}

TEST_CASE("the backward error is within √2 of the optimal one", "[support]") {
  const auto p = make_dense_problem({.rows = 30, .cols = 5, .condition = 1e3});
  for (const double perturbation : {1e-1, 1e-4, 1e-8}) {
    const VectorXd x = p.x + perturbation * make_gaussian_vector(5, 2);
    // Waldén, Karlson and Sun: min(φ, σ_min[A, φ(I − rr⁺)]), with φ = t‖r‖.
    const VectorXd r = p.b - p.A * x;
    const double phi = r.norm() * p.A.norm() / std::hypot(p.b.norm(), p.A.norm() * x.norm());
    MatrixXd augmented(30, 35);
    augmented << p.A, phi * (MatrixXd::Identity(30, 30) - r * r.transpose() / r.squaredNorm());
    const double optimal = std::min(phi, compute_singular_values(augmented)(29)) / p.A.norm();

    const double estimate = estimate_backward_error(p.A, p.b, x);
    CHECK(estimate <= 1.001 * optimal);
    CHECK(estimate >= optimal / std::sqrt(2.0));
    CHECK(std::abs(estimate_backward_error(Eigen::SparseMatrix<double>(p.A.sparseView()), p.b, x) / estimate - 1) <
          1e-6);
  }
}

TEST_CASE("the backward error is small for QR and large for the normal equations", "[support]") {
  const auto p = make_dense_problem<Eigen::MatrixXcd>({.rows = 500, .cols = 20, .condition = 1e10, .residual = 1e-8});
  CHECK(estimate_backward_error(p.A, p.b, p.A.householderQr().solve(p.b)) < 5e-16);
  const Eigen::MatrixXcd gram = p.A.adjoint() * p.A;
  CHECK(estimate_backward_error(p.A, p.b, gram.householderQr().solve(p.A.adjoint() * p.b)) > 1e-13);
  CHECK(std::isinf(estimate_backward_error(p.A, p.b, Eigen::VectorXcd::Constant(20, std::nan("")))));
}

}  // namespace oracle_tests
