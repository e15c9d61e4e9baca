#pragma once

#include <concepts>
#include <limits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/exponential.hpp>

namespace sketchls {

/// The values of 32 rows. A family is evaluated on such blocks, so that its formulas are vectorised.
using GlmBlock = Eigen::Array<double, 32, 1, Eigen::DontAlign>;

/// `GlmBlock`, as a constraint. A function that is a template on it is compiled only if it is called.
template <class Block>
concept GlmBlockType = std::same_as<Block, GlmBlock>;

/// The loss of each row of a block, and its derivatives with respect to the linear predictor η.
struct GlmTerms {
  GlmBlock loss;       ///< Half the unit deviance. It is convex in η, and its infimum is 0.
  GlmBlock score;      ///< −∂loss/∂η.
  GlmBlock curvature;  ///< ∂²loss/∂η².
};

/// The responses that a family accepts. The loss of a response at a finite end of the range approaches 0 only as η
/// tends to −∞ at `lower`, or to +∞ at `upper`.
struct ResponseRange {
  double lower = -std::numeric_limits<double>::infinity();  ///< The infimum.
  double upper = std::numeric_limits<double>::infinity();   ///< The supremum, which is included if it is finite.
  bool includes_lower = true;                               ///< Whether a response may equal a finite `lower`.

  /// Whether y is finite and in the range.
  [[nodiscard]] bool contains(double y) const {
    return detail::is_finite(y) && y <= upper && (includes_lower ? y >= lower : y > lower);
  }
};

/// A response distribution with its link function.
///
/// - `evaluate(y, eta)` returns the terms of the loss. It is called from several threads.
/// - `compute_mean(eta)` is the inverse link, and `compute_predictor(mean)` the link.
/// - `range` holds the valid responses.
/// - `has_dispersion` says whether the dispersion is estimated from the residuals. Otherwise it is 1.
template <class Family>
concept GlmFamily = std::copy_constructible<Family> && requires(const Family& family, const GlmBlock& block, double x) {
  { family.evaluate(block, block) } -> std::same_as<GlmTerms>;
  { family.compute_mean(x) } -> std::convertible_to<double>;
  { family.compute_predictor(x) } -> std::convertible_to<double>;
  { family.range } -> std::convertible_to<ResponseRange>;
  { family.has_dispersion } -> std::convertible_to<bool>;
};

/// The exponential of each entry, in the instruction set that is selected at run time. Entries are first clamped to
/// ±700, so the result is finite and positive.
template <GlmBlockType Block = GlmBlock>
[[nodiscard]] Block compute_exp(const std::type_identity_t<Block>& x) {
  constexpr double max_argument = 700;
  Block result = x.max(-max_argument).min(max_argument);
  detail::apply_exp_or_log<false, Block::SizeAtCompileTime>(result.data());
  return result;
}

/// The logarithm of each entry, likewise. Entries are first raised to the smallest normal number, so 0·log 0 is 0.
template <GlmBlockType Block = GlmBlock>
[[nodiscard]] Block compute_log(const std::type_identity_t<Block>& x) {
  Block result = x.max(std::numeric_limits<double>::min());
  detail::apply_exp_or_log<true, Block::SizeAtCompileTime>(result.data());
  return result;
}

}  // namespace sketchls
