#pragma once

#include <sketchls/families/family.hpp>
#include <sketchls/families/log_link.hpp>

namespace sketchls {

/// Poisson regression, with the variance μ = exp(η). Responses need not be integers.
struct Poisson : LogLink {
  static constexpr ResponseRange range{.lower = 0};  ///< Responses are non-negative.
  static constexpr bool has_dispersion = false;      ///< The dispersion is 1.

  /// The loss y·log(y/μ) − (y − μ).
  template <GlmBlockType Block>
  static GlmTerms evaluate(const Block& y, const Block& eta) {
    const Block mean = compute_exp<Block>(eta);
    return {y * (compute_log<Block>(y) - eta) - (y - mean), y - mean, mean};
  }
};

}  // namespace sketchls
