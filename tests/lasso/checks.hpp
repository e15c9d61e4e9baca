#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "lstsq/checks.hpp"
#include "support/lasso.hpp"

namespace lasso_checks {

using namespace lstsq_checks;
using Options = LassoOptions<double>;

/// Checks the optimality conditions on the original problem, in `long double`. Each may be violated by
/// `tolerance` times the largest that its terms could be, ‖aⱼ‖·‖b‖.
template <FloatingScalar T>
void check_optimal(const MatrixX<T>& A, const VectorX<T>& b, const LassoResult<T>& fit,
                   const std::type_identity_t<LassoOptions<T>>& options = {}, double tolerance = 1e-8) {
  using Long = VectorX<long double>;
  INFO(describe(fit) << ", lambda " << fit.lambda);
  CHECK(fit.converged());
  CHECK(fit.relative_gap <= options.tolerance);
  REQUIRE(fit.x.size() == A.cols());
  if (options.positive) CHECK((fit.x.array() >= 0).all());
  const Long w = options.weights.size() > 0 ? Long(options.weights.template cast<long double>()) : Long::Ones(b.size());
  const auto centre = [&](const auto& column) -> Long {
    const Long v = column.template cast<long double>();
    return v.array() - (options.intercept ? w.dot(v) / w.sum() : 0);
  };
  const auto norm = [&](const Long& v) { return std::sqrt(w.dot(v.cwiseAbs2())); };
  Long r = b.template cast<long double>().array() - fit.intercept;
  for (Index j = 0; j < A.cols(); ++j) {
    if (fit.x(j) != 0) r -= A.col(j).template cast<long double>() * static_cast<long double>(fit.x(j));
  }
  const long double b_norm = norm(centre(b));
  long double max_violation = options.intercept ? std::abs(w.dot(r)) / std::sqrt(w.sum()) : std::abs(fit.intercept);
  for (Index j = 0; j < A.cols(); ++j) {
    const Long a = centre(A.col(j));
    const long double s = options.standardise ? norm(a) / std::sqrt(w.sum()) : 1;
    const long double f = options.penalty_factors.size() > 0 ? options.penalty_factors(j) : 1;
    const long double l1 = f * s * fit.lambda * options.l1_ratio;
    const long double l2 = f * s * s * (options.ridge + fit.lambda * (1 - options.l1_ratio));
    const long double g = w.dot(a.cwiseProduct(r)) - l2 * fit.x(j);
    const long double violation =
        fit.x(j) == 0 ? (options.positive ? g : std::abs(g)) - l1 : std::abs(g - (fit.x(j) > 0 ? l1 : -l1));
    if (norm(a) > 0) max_violation = std::max(max_violation, violation / norm(a));
  }
  check_at_most(static_cast<double>(max_violation / b_norm), tolerance, "the violation of optimality");
  check_at_most(static_cast<double>(std::abs(fit.residual_norm - norm(r)) / b_norm), tolerance, "the residual's error");
}

inline Index count_nonzero_entries(const VectorXd& x) { return (x.array() != 0).count(); }

/// Zeroes four entries in five, and adds 1 to the others.
inline MatrixXd sparsify(MatrixXd A) {
  RandomStream rng(5);
  for (double& entry : A.reshaped()) entry = rng.below(5) == 0 ? entry + 1 : 0;
  return A;
}

/// One of the 128 combinations of the options that change the problem.
inline Options make_option_combination(int bits, Index m, Index n) {
  Options options{.ridge = (bits & 1) != 0 ? 0.7 : 0,
                  .l1_ratio = (bits & 2) != 0 ? 0.6 : 1,
                  .intercept = (bits & 4) != 0,
                  .weights = (bits & 8) != 0 ? make_random_weights(m, 2) : VectorXd(),
                  .standardise = (bits & 16) != 0};
  options.positive = (bits & 64) != 0;
  if ((bits & 32) != 0) options.penalty_factors = make_random_weights(n, 3);
  return options;
}

}  // namespace lasso_checks
