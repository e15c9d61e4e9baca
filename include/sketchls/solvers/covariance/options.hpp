#pragma once

#include <cstdint>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>

namespace sketchls {

/// The options of `LeastSquaresSolver::covariance`. Below, m counts the rows of positive weight, and k is the rank of A
/// together with any intercept.
struct CovarianceOptions {
  /// Lets each row have its own variance: White's estimate, scaled by m/(m − k), which is known as HC1.
  bool robust = false;
  /// Any integer for each row. Rows that share one may have correlated errors, and each row its own variance. The
  /// estimate is scaled by G/(G − 1)·(m − 1)/(m − k) for G clusters.
  List<std::int64_t> clusters{};
  /// The indices of the selected coefficients, in the order of the result's rows. Empty selects all.
  List<Index> columns{};
  /// Adds a last row and column for the intercept.
  bool intercept = false;
  /// A known σ² > 0, used instead of the estimate from the residual: row i of b has the variance σ²/wᵢ. It also applies
  /// if m = k. It cannot be combined with `robust` or `clusters`, which have no common σ².
  std::optional<double> dispersion{};
  SKETCHLS_OPTIONS(robust, clusters, columns, intercept, dispersion)
};

}  // namespace sketchls
