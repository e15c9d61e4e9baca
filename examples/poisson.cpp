// Insurance claims by Poisson regression. A policy's expected count is its exposure in years times its rate, so the
// logarithm of the exposure is an offset.

#include <array>
#include <cmath>
#include <print>

#include <sketchls/sketchls.hpp>

using namespace sketchls;

/// The number of events of a unit-rate Poisson process in a time of `mean`.
double draw_count(double mean, RandomStream& random) {
  int count = 0;
  while ((mean += std::log(1 - random.uniform())) > 0) ++count;
  return count;
}

int main() {
  constexpr Index policy_count = 500000;
  constexpr std::array names{"driver under 25", "urban", "engine power"};
  const Eigen::Vector3d x_true(std::log(1.8), std::log(1.3), 0.1);
  RandomStream random(1);
  Eigen::MatrixXd A(policy_count, 3);
  Eigen::VectorXd log_exposure(policy_count);
  Eigen::VectorXd claims(policy_count);
  for (Index i = 0; i < policy_count; ++i) {
    A(i, 0) = random.uniform() < 0.1 ? 1 : 0;
    A(i, 1) = random.uniform() < 0.5 ? 1 : 0;
    A(i, 2) = random.normal();
    log_exposure[i] = std::log(1 - random.uniform());
    claims[i] = draw_count(0.08 * std::exp(log_exposure[i] + A.row(i).dot(x_true)), random);
  }

  const auto fit = glm(A, claims, Poisson{}, {.intercept = true, .offset = log_exposure, .standard_errors = true});
  if (!fit.converged()) return 1;
  std::println("base rate {:.4f} claims a year", std::exp(fit.intercept));
  std::println("{:16} {:>6} {:>10}  {}", "factor", "true", "rate ratio", "95% interval");
  for (Index j = 0; j < A.cols(); ++j) {
    const double margin = 1.96 * fit.standard_errors[j];
    std::println("{:16} {:6.3f} {:10.3f}  {:.3f} to {:.3f}", names.at(j), std::exp(x_true[j]), std::exp(fit.x[j]),
                 std::exp(fit.x[j] - margin), std::exp(fit.x[j] + margin));
  }
  std::println("{:.0f} claims observed, {:.0f} expected", claims.sum(), fit.predict(A, log_exposure).sum());
  return 0;
}
