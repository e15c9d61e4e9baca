#pragma once

// Newton's method in `long double`, which verifies the fit of a generalized linear model.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "differential/case.hpp"

namespace differential {

enum class GlmKind : std::uint8_t { Binomial, Multinomial, Poisson, Gamma, Tweedie, Huber };

/// A case whose b holds the responses of a family.
struct GlmCase : Case {
  GlmKind kind = GlmKind::Binomial;
  double parameter = 0;    ///< The power of Tweedie, or the threshold of Huber.
  Eigen::VectorXd offset;  ///< Empty for zeros.
};

struct GlmAnswer {
  Eigen::MatrixXd x;  ///< With a column for each class of a multinomial model.
  Eigen::VectorXd intercept;
  double deviance = 0;
  bool is_unbounded = false;
  std::vector<Index> separated_rows;
  double lambda = 0;  ///< The ℓ₁ penalty.
};

struct GlmFault {
  std::string_view kind{};  ///< Empty if there is none.
  std::string evidence{};
};

GlmCase make_glm_case(const Case& problem, Random& random, bool allows_multinomial);
/// For an answer that is converged or unbounded.
GlmFault verify_glm_answer(const GlmCase& problem, const GlmAnswer& answer);

}  // namespace differential
