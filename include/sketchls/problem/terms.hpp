#pragma once

#include <cmath>
#include <memory>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/scaled.hpp>

namespace sketchls::detail {

/// The terms that options add to min ‖Ax − b‖, giving min Σ wᵢ|bᵢ − c − aᵢᵀx|² + ridge·Σ fⱼ|xⱼ|². `weights` (w) and
/// `penalty_factors` (f) view the caller's storage; empty means all ones.
template <FloatingScalar T>
struct RegressionTerms {
  double ridge = 0;
  bool intercept = false;
  View<const RealOf<T>> weights{};
  View<const RealOf<T>> penalty_factors{};
  double rank_tolerance = 0;                                      ///< 0 for the default.
  std::shared_ptr<const VectorX<RealOf<T>>> converted_weights{};  ///< Set if the weights have another scalar type.
};

/// Options that define a regression. Every solver's options satisfy this.
template <class Options>
concept RegressionOptions = requires(const Options& options) {
  { options.ridge } -> std::convertible_to<double>;
  { options.intercept } -> std::convertible_to<bool>;
  options.weights.size();
};

template <FloatingScalar T, RegressionOptions Options>
RegressionTerms<T> extract_terms(const Options& options) {
  const auto as_view = [](const VectorX<RealOf<T>>& values) { return view(values); };
  RegressionTerms<T> terms{options.ridge, options.intercept};
  if constexpr (std::derived_from<decltype(options.weights), VectorX<RealOf<T>>>) {
    terms.weights = as_view(options.weights);
  } else {
    terms.converted_weights = std::make_shared<VectorX<RealOf<T>>>(options.weights.template cast<RealOf<T>>());
    terms.weights = as_view(*terms.converted_weights);
  }
  if constexpr (requires { options.penalty_factors; }) terms.penalty_factors = as_view(options.penalty_factors);
  if constexpr (requires { options.rank_tolerance; }) terms.rank_tolerance = options.rank_tolerance;
  return terms;
}

/// Validates the weights of m rows and returns √w, or null if `weights` is empty.
template <RealScalar Real>
SharedReals<Real> compute_root_weights(ConstView<Real> weights, Index m) {
  if (weights.empty()) return nullptr;
  require_size("weights", weights.rows, "entries", m, "one for each row of A");
  auto roots = std::make_shared<VectorX<Real>>(m);
  prefer_huge_pages(roots->data(), sizeof(Real) * static_cast<std::size_t>(m));
  parallel_ranges(m, compute_grain_size(2, 64), [&](Index first, Index count) {
    require_finite(is_finite(find_max_abs_part(weights.middle_rows(first, count))), "weights");
    for (Index i = first; i < first + count; ++i) {
      if (!(weights.data[i] >= 0))
        reject(format_message("weights must be non-negative, but weights[{}] is {}", i, weights.data[i]));
      (*roots)[i] = std::sqrt(weights.data[i]);
    }
  });
  return roots;
}

/// Validates everything except the weights, which `compute_root_weights` validates as it reads them.
template <FloatingScalar T>
void check_terms(const RegressionTerms<T>& terms, Index n) {
  require_range(terms.ridge >= 0 && is_finite(terms.ridge), "ridge", "finite and non-negative", terms.ridge);
  require_range(terms.rank_tolerance >= 0 && terms.rank_tolerance < 1, "rank_tolerance", "at least 0 and below 1",
                terms.rank_tolerance);
  if (terms.penalty_factors.empty()) return;
  require_size("penalty_factors", terms.penalty_factors.rows, "entries", n, "one for each column of A");
  for (Index j = 0; j < n; ++j) {
    const RealOf<T> factor = terms.penalty_factors(j, 0);
    if (!(factor >= 0 && is_finite(factor)))
      reject(
          format_message("penalty_factors must be finite and non-negative, but penalty_factors[{}] is {}", j, factor));
  }
}

}  // namespace sketchls::detail
