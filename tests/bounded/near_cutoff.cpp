// Bounded problems in `float` whose smallest singular value is near the rank cutoff.

#include <cmath>

#include <sketchls/bounded_lstsq.hpp>

#include "support/basics.hpp"
#include "support/catch.hpp"

namespace bounded_near_cutoff {

using Eigen::Index;

Eigen::MatrixXf make_kahan_matrix(Index n, double angle) {
  Eigen::MatrixXf A = Eigen::MatrixXf::Zero(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i <= j; ++i)
      A(i, j) = static_cast<float>(std::pow(std::sin(angle), i) * (i == j ? 1 : -std::cos(angle)));
  }
  return A;
}

TEST_CASE("nnls on a Kahan matrix in float has the residual of the rounded minimiser") {
  // The smallest singular values with unit-norm columns are 2, 11 and 260 times ε.
  for (const double angle : {1.05, 1.1, 1.2}) {
    const Eigen::MatrixXf A = make_kahan_matrix(30, angle);
    const Eigen::VectorXf b = support::make_gaussian_vector<float>(30, 3).cwiseAbs();
    // A⁻¹ has no negative entry, so back substitution gives the minimiser.
    const Eigen::MatrixXd exact_A = A.cast<double>();
    const Eigen::VectorXd minimiser = exact_A.triangularView<Eigen::Upper>().solve(b.cast<double>());
    const auto compute_residual = [&](const Eigen::VectorXf& x) {
      return (exact_A * x.cast<double>() - b.cast<double>()).norm();
    };
    const auto fit = sketchls::nnls(A, b);
    INFO("angle " << angle << ". " << fit.reason);
    CHECK(fit.converged());
    CHECK(compute_residual(fit.x) <= 1.2 * compute_residual(minimiser.cast<float>()));
    CHECK(fit.residual_norm == Catch::Approx(compute_residual(fit.x)).epsilon(1e-4));
  }
}

}  // namespace bounded_near_cutoff
