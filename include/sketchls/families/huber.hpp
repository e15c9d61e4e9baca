#pragma once

#include <sketchls/core/errors.hpp>
#include <sketchls/families/family.hpp>

namespace sketchls {

/// Robust regression. The loss of a residual r = y − η is r²/2 up to a threshold δ, and grows linearly beyond it.
class Huber {
 public:
  /// δ is 1.345 times the robust scale of the fit's own residuals, median|r|/0.6745.
  Huber() = default;

  /// \param delta The threshold δ, in the units of y.
  /// \throws std::invalid_argument unless it is finite and positive.
  explicit Huber(double delta) : delta_(delta) {
    detail::require_range(delta > 0 && detail::is_finite(delta), "the delta of Huber", "finite and positive", delta);
  }

  static constexpr ResponseRange range{};       ///< Any finite response is valid.
  static constexpr bool has_dispersion = true;  ///< The dispersion is the square of the robust scale.

  /// δ, or 0 if it follows the robust scale.
  [[nodiscard]] double get_delta() const { return delta_; }

  /// The identity.
  static double compute_mean(double eta) { return eta; }
  /// The identity.
  static double compute_predictor(double mean) { return mean; }

  /// The loss ψ·(r − ψ/2), where ψ is r clamped to ±δ.
  template <GlmBlockType Block>
  [[nodiscard]] GlmTerms evaluate(const Block& y, const Block& eta) const {
    const Block residual = y - eta;
    const Block clamped = residual.max(-delta_).min(delta_);
    return {clamped * (residual - 0.5 * clamped), clamped, (clamped == residual).template cast<double>()};
  }

 private:
  double delta_ = 0;
};

}  // namespace sketchls
