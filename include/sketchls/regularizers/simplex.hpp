#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/regularizers/regularizer.hpp>

namespace sketchls {

/// The constraint x ≥ 0, Σxⱼ = total for `ihs`, as for the proportions of a mixture.
struct Simplex {
  double total = 1;  ///< The sum of the coefficients.

  /// \throws std::invalid_argument if no x is feasible.
  void check(Index unknowns) const {
    detail::require_range(total >= 0 && detail::is_finite(total), "total", "finite and non-negative", total);
    if (unknowns <= 0 && total != 0)
      detail::reject(detail::format_message("no x is feasible: A has no columns, and total is {}", total));
  }

  /// The projection xⱼ = max(vⱼ − μtⱼ, 0), with μ found by sorting (Held, Wolfe and Crowder, 1974).
  [[nodiscard]] Eigen::VectorXd prox(const Eigen::VectorXd& v, const Eigen::VectorXd& t) const {
    Eigen::VectorXd x = detail::make_constant_vector(v.size(), 0.0);
    if (total == 0) return x;
    std::vector<std::pair<double, Index>> breakpoints;  // the μ at which each xⱼ becomes zero
    for (Index j = 0; j < v.size(); ++j) breakpoints.emplace_back(detail::is_nan(v[j] / t[j]) ? 0 : v[j] / t[j], j);
    std::sort(breakpoints.begin(), breakpoints.end(), std::greater<>());
    double sum = 0;  // Σxⱼ at μ = breakpoints[count − 1]
    double step_sum = t[breakpoints[0].second];
    std::size_t count = 1;
    for (; count < breakpoints.size(); ++count) {
      const double next_sum = sum + step_sum * (breakpoints[count - 1].first - breakpoints[count].first);
      if (!(next_sum < total)) break;
      sum = next_sum;
      step_sum += t[breakpoints[count].second];
    }
    // Only positive terms are added, so that Σxⱼ = total is accurate however large v is.
    for (std::size_t k = 0; k < count; ++k) {
      const auto [breakpoint, j] = breakpoints[k];
      x[j] = t[j] * (breakpoint - breakpoints[count - 1].first) + t[j] / step_sum * (total - sum);
    }
    return x;
  }

  /// The face on which x keeps its zeros.
  [[nodiscard]] Face face(const Eigen::VectorXd& x) const {
    Face face = detail::make_orthant_face(x);
    face.normal = detail::make_constant_vector(x.size(), 1.0);
    return face;
  }

  /// The largest gᵀ(y − x) over y in the simplex.
  [[nodiscard]] double gap(const Eigen::VectorXd& x, const Eigen::VectorXd& g) const {
    return (x.array() * (g.maxCoeff() - g.array())).sum();
  }
};

}  // namespace sketchls
