#pragma once

#include <cmath>

#include <sketchls/families/family.hpp>

namespace sketchls {

/// Logistic regression: μ = 1/(1 + exp(−η)). A response is 0 or 1, or a proportion whose weight is the number of
/// trials.
struct Binomial {
  static constexpr ResponseRange range{0, 1};    ///< Responses are from 0 to 1.
  static constexpr bool has_dispersion = false;  ///< The dispersion is 1.

  /// The inverse logit.
  static double compute_mean(double eta) { return 1 / (1 + std::exp(-eta)); }
  /// The logit.
  static double compute_predictor(double mean) { return std::log(mean / (1 - mean)); }

  /// The loss y·log(y/μ) + (1 − y)·log((1 − y)/(1 − μ)). Both μ and 1 − μ keep their relative accuracy.
  template <GlmBlockType Block>
  static GlmTerms evaluate(const Block& y, const Block& eta) {
    const Block negative_part = eta.min(0);
    const Block positive_part = eta.max(0);
    const Block success = compute_exp<Block>(negative_part);
    const Block failure = compute_exp<Block>(-positive_part);
    const Block sum = success + failure;
    const Block inverse_sum = sum.inverse();
    const Block complement = 1 - y;
    // The second term is the rounding error of sum = 1 + exp(−|η|).
    const Block log_sum = compute_log<Block>(sum) + (success * failure - (sum - 1)) * inverse_sum;
    GlmTerms terms{log_sum - y * negative_part + complement * positive_part,
                   (y * failure - complement * success) * inverse_sum, success * failure * inverse_sum.square()};
    if (y.min(complement).sum() > 0)
      terms.loss += y * compute_log<Block>(y) + complement * compute_log<Block>(complement);
    return terms;
  }
};

}  // namespace sketchls
