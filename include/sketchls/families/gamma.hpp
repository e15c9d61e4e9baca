#pragma once

#include <sketchls/families/family.hpp>
#include <sketchls/families/log_link.hpp>

namespace sketchls {

/// Gamma regression, with the mean μ = exp(η) and a variance in proportion to μ².
struct Gamma : LogLink {
  static constexpr ResponseRange range{.lower = 0, .includes_lower = false};  ///< Responses are positive.
  static constexpr bool has_dispersion = true;                                ///< The dispersion is estimated.

  /// The loss y/μ − 1 − log(y/μ).
  template <GlmBlockType Block>
  static GlmTerms evaluate(const Block& y, const Block& eta) {
    const Block log_ratio = compute_log<Block>(y) - eta;
    const Block ratio = compute_exp<Block>(log_ratio);
    return {ratio - 1 - log_ratio, ratio - 1, ratio};
  }
};

}  // namespace sketchls
