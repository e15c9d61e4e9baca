#pragma once

#include <sketchls/core/errors.hpp>
#include <sketchls/families/family.hpp>
#include <sketchls/families/gamma.hpp>
#include <sketchls/families/log_link.hpp>
#include <sketchls/families/poisson.hpp>

namespace sketchls {

/// Tweedie regression, with the mean μ = exp(η) and a variance in proportion to μᵖ. For 1 < p < 2 it is the compound
/// Poisson–gamma distribution, whose responses are positive or exactly zero.
class Tweedie : public LogLink {
 public:
  /// \param power The exponent p.
  /// \throws std::invalid_argument unless 1 ≤ p ≤ 2. Outside that range the loss is not convex.
  explicit Tweedie(double power = 1.5) : range(power < 2 ? Poisson::range : Gamma::range), power_(power) {
    detail::require_range(power >= 1 && power <= 2, "the power of Tweedie", "from 1 to 2", power);
  }

  ResponseRange range;                          ///< Responses are non-negative, or positive if p = 2.
  static constexpr bool has_dispersion = true;  ///< The dispersion is estimated.

  /// The exponent p.
  [[nodiscard]] double get_power() const { return power_; }

  /// The loss y·(μ¹⁻ᵖ − y¹⁻ᵖ/(2 − p))/(p − 1) + μ²⁻ᵖ/(2 − p), or its limit.
  template <GlmBlockType Block>
  [[nodiscard]] GlmTerms evaluate(const Block& y, const Block& eta) const {
    if (power_ == 1) return Poisson::evaluate(y, eta);
    if (power_ == 2) return Gamma::evaluate(y, eta);
    const double a = power_ - 1;
    const double b = 2 - power_;
    const Block decreasing = y * compute_exp<Block>(-a * eta);
    const Block increasing = compute_exp<Block>(b * eta);
    const Block saturated = y * compute_exp<Block>(-a * compute_log<Block>(y));
    return {(decreasing - saturated) * (1 / a) + (increasing - saturated) * (1 / b), decreasing - increasing,
            a * decreasing + b * increasing};
  }

 private:
  double power_;
};

}  // namespace sketchls
