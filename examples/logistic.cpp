// Logistic regression with standard errors, and what happens if a column separates the classes.

#include <cmath>
#include <print>

#include <sketchls/sketchls.hpp>

using namespace sketchls;

int main() {
  constexpr Index m = 200000;
  constexpr Index n = 50;
  RandomStream random(1);
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, [&] { return random.normal(); });
  const Eigen::VectorXd x_true = Eigen::VectorXd::LinSpaced(n, -0.5, 0.5);
  Eigen::VectorXd y = A * x_true;
  for (double& value : y) value = random.uniform() < Binomial::compute_mean(value - 1) ? 1 : 0;

  const auto fit = glm(A, y, Binomial{}, {.intercept = true, .standard_errors = true});
  if (!fit.converged()) return 1;
  std::println("deviance {:.1f}, from {:.1f} without the columns", fit.deviance, fit.null_deviance);
  std::println("{:>9} {:>8} {:>9} {:>8}", "column", "true", "estimate", "error");
  std::println("{:>9} {:8.4f} {:9.4f} {:8.4f}", "intercept", -1.0, fit.intercept, fit.intercept_standard_error);
  for (Index j = 0; j < n; j += 12)
    std::println("{:9} {:8.4f} {:9.4f} {:8.4f}", j, x_true[j], fit.x[j], fit.standard_errors[j]);

  // An indicator that is set in three rows, all of them successes, has no finite coefficient.
  A.col(n / 2).setZero();
  for (const Index i : {10, 20, 30}) A(i, n / 2) = y[i] = 1;
  const auto separated = glm(A, y, Binomial{}, {.intercept = true});
  std::println("\n{}: {}\nseparated rows: {}", to_string(separated.status), separated.reason, separated.separated_rows);
  return separated.status == Status::Unbounded ? 0 : 1;
}
