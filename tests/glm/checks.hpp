#pragma once

#include <cmath>
#include <vector>

#include <sketchls/glm_lasso.hpp>

#include "support/catch.hpp"
#include "support/glm.hpp"

namespace glm_checks {

using namespace sketchls;
using namespace support;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double>;
using Options = GlmOptions<double>;
using Rows = std::vector<Index>;

/// Each entry must agree to `tolerance`, relative to its own size. A function, since macros are slow to compile.
inline void check_entries(const VectorXd& actual, const std::vector<double>& expected, double tolerance = 1e-8) {
  CAPTURE(actual, expected);
  REQUIRE(actual.size() == std::ssize(expected));
  for (Index i = 0; i < actual.size(); ++i)
    CHECK(std::abs(actual[i] - expected[i]) <= tolerance * std::abs(expected[i]));
}

inline void check_status(const Summary& fit, Status expected = Status::Converged) {
  CAPTURE(fit.reason, fit.iterations);
  CHECK(to_string(fit.status) == to_string(expected));
}

inline VectorXd append_entry(const VectorXd& x, double last) {
  VectorXd result = x;
  result.conservativeResize(x.size() + 1);
  result[x.size()] = last;
  return result;
}

/// `expected` lists x and then the intercept.
inline void check_parameters(const GlmResult<double>& fit, const std::vector<double>& expected,
                             double tolerance = 1e-8) {
  check_status(fit);
  check_entries(append_entry(fit.x, fit.intercept), expected, tolerance);
}

inline void check_near(const VectorXd& actual, const VectorXd& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  CHECK(compute_relative_error(actual, expected) <= tolerance);
}

/// The gradient of a canonical link, [A 1]ᵀ(y − μ) − ridge·x, must vanish.
inline void check_stationary(const MatrixXd& A, const VectorXd& residual, const VectorXd& x, double ridge = 0) {
  CHECK((A.transpose() * residual - ridge * x).norm() <= 1e-9 * A.norm() * std::sqrt(A.rows()));
  CHECK(std::abs(residual.sum()) <= 1e-9 * static_cast<double>(A.rows()));
}

}  // namespace glm_checks
