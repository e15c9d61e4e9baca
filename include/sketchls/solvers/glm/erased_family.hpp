#pragma once

#include <concepts>
#include <functional>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/families/family.hpp>
#include <sketchls/families/huber.hpp>
#include <sketchls/solvers/glm/options.hpp>

namespace sketchls::detail {

/// A family with its type erased, so that the solver is compiled once.
struct ErasedFamily {
  std::function<GlmTerms(const GlmBlock&, const GlmBlock&)> evaluate;
  InverseLink compute_mean;
  std::function<double(double)> compute_predictor;
  ResponseRange range;
  bool has_dispersion = false;
  std::optional<double> huber_delta{};  ///< Set for `Huber`; 0 if it follows the robust scale.

  /// A response without bounds has arbitrary units, and so has η. Otherwise η is dimensionless.
  [[nodiscard]] bool is_dimensionless() const { return is_finite(range.lower) || is_finite(range.upper); }

  /// The direction in which η must tend to infinity to fit y exactly, or 0 if a finite η does.
  [[nodiscard]] int get_boundary_sign(double y) const {
    return (y == range.upper ? 1 : 0) - (y == range.lower ? 1 : 0);
  }
};

template <GlmFamily Family>
ErasedFamily erase_family(const Family& family) {
  ErasedFamily erased{[family](const GlmBlock& y, const GlmBlock& eta) { return family.evaluate(y, eta); },
                      [family](double eta) { return family.compute_mean(eta); },
                      [family](double mean) { return family.compute_predictor(mean); }, family.range,
                      family.has_dispersion};
  if constexpr (std::same_as<Family, Huber>) erased.huber_delta = family.get_delta();
  return erased;
}

/// Throws unless every response is in `range`, whatever its weight.
template <RealScalar T>
void check_responses(View<const T> y, const ResponseRange& range) {
  for (Index i = 0; i < y.rows; ++i) {
    const T value = y(i, 0);
    if (range.contains(value)) continue;
    reject(format_message("y must be in {}{}, {}{} for this family, but row {} has {}",
                          range.includes_lower && is_finite(range.lower) ? "[" : "(", range.lower, range.upper,
                          is_finite(range.upper) ? "]" : ")", i, value));
  }
}

}  // namespace sketchls::detail
