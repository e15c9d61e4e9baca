#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

/// The default target for the backward error, and the largest value accepted once rounding errors prevent progress.
template <FloatingScalar T>
inline constexpr double target_error = epsilon<T>;
template <FloatingScalar T>
inline constexpr double accepted_error = 3 * epsilon<T>;

/// The norms of A, b, x, r = b − Ax and g = Aᴴr.
struct ErrorNorms {
  double a;
  double b;
  double x;
  double r;
  double g;

  [[nodiscard]] double compute_xi() const { return std::sqrt(x * x + b * b / (a * a)); }

  /// The smaller of the estimate's limits for large and small λ. `projected_norm` is the norm of the projection of r
  /// onto the range of A.
  [[nodiscard]] double compute_bound(double projected_norm) const {
    return r == 0 ? 0 : std::min({g * compute_xi() / r, projected_norm, r}) / (compute_xi() * a);
  }
};

/// The Karlson–Waldén estimate ‖(AᴴA + λ²I)^(−1/2)·g‖/(ξ‖A‖_F), where g = Aᴴr, ξ² = ‖x‖² + ‖b‖²/‖A‖_F² and λ = ‖r‖/ξ,
/// with the preconditioner's approximation in place of AᴴA. It is evaluated both for the unscaled A and for A with unit
/// columns (equilibrated), which keeps the coefficients of columns of small norm accurate.
template <FloatingScalar T>
class BackwardError {
 public:
  using Real = RealOf<T>;

  /// An iterate, with its gradient and norms.
  struct Point {
    View<const T> x;
    View<const T> g;
    double projected_norm;  ///< An estimate of the norm of r's projection on the range of A.
    double residual_norm;
    double b_norm;
  };

  struct Estimate {
    double unscaled = 0;
    double equilibrated = 0;

    [[nodiscard]] double max_error() const {
      return is_nan(unscaled + equilibrated) ? std::numeric_limits<double>::infinity()
                                             : std::max(unscaled, equilibrated);
    }
  };

  /// `max_norm` is `WorkingMatrix::max_reference_norm`. If A has been rescaled, the unscaled x is column_scale∘x.
  BackwardError(const Preconditioner<T>& M, double max_norm, const VectorX<Real>& column_scale = {})
      : M_(M),
        column_scale_(normalise_scale(column_scale, M.column_norms())),
        inverse_scale_(compute_reciprocals(column_scale_)),
        norm_(compute_norm(M.column_norms(), inverse_scale_.data())),
        equilibrated_norm_(std::min(max_norm, compute_norm(M.column_norms(), M.inverse_norms().data()))) {}

  /// A bound in O(n).
  [[nodiscard]] Estimate compute_bound(const Point& point) const {
    return {evaluate_error(point, false), evaluate_error(point, true)};
  }

  /// A tighter bound in O(n²) for each part of `estimate` above `tolerance`. If that also exceeds it and
  /// `allow_exact_estimate`, the estimate itself in O(n³). The preconditioner may overestimate ‖Ax‖ by `distortion`.
  [[nodiscard]] Estimate tighten_bound(const Point& point, Estimate estimate, double tolerance, double distortion,
                                       bool allow_exact_estimate) const {
    const double target = allow_exact_estimate ? tolerance / distortion : std::numeric_limits<double>::infinity();
    if (estimate.equilibrated > tolerance)
      estimate.equilibrated = std::min(estimate.equilibrated, distortion * evaluate_error(point, true, target));
    // A relative perturbation of the equilibrated A is at most `norm_ratio` times larger for the unscaled A.
    const double max_column_norm = column_scale_.size() > 0 ? compute_max_product(M_.column_norms(), inverse_scale_)
                                                            : find_max_abs_part(M_.column_norms());
    const double norm_ratio = equilibrated_norm_ * max_column_norm / norm_;
    estimate.unscaled = std::min(estimate.unscaled, norm_ratio * estimate.equilibrated);
    if (estimate.equilibrated <= accepted_error<T> && estimate.unscaled > tolerance) {
      estimate.unscaled = std::min(estimate.unscaled, distortion * evaluate_error(point, false, target));
    }
    return estimate;
  }

 private:
  /// Maps the scale into [1, 1/ε] to prevent overflow. Overestimating a column norm only makes the test stricter.
  static VectorX<Real> normalise_scale(const VectorX<Real>& column_scale, const VectorX<Real>& norms) {
    VectorX<Real> relative(column_scale.size());
    Real min_scale = std::numeric_limits<Real>::max();
    for (Index j = 0; j < column_scale.size(); ++j)
      min_scale = norms[j] > 0 ? std::min(min_scale, column_scale[j]) : min_scale;
    for (Index j = 0; j < column_scale.size(); ++j)
      relative[j] = column_scale[j] > min_scale ? std::min<Real>(column_scale[j] / min_scale, 1 / epsilon<T>) : 1;
    return relative;
  }

  [[nodiscard]] SKETCHLS_NOINLINE double evaluate_error(const Point& point, bool is_equilibrated,
                                                        std::optional<double> target = {}) const {
    if (point.residual_norm == 0 || norm_ == 0) return 0;
    const Index n = M_.cols();
    const VectorX<Real>& scale = is_equilibrated ? M_.column_norms() : column_scale_;
    const VectorX<Real>& inverse = is_equilibrated ? M_.inverse_norms() : inverse_scale_;
    const ErrorNorms norms{is_equilibrated ? equilibrated_norm_ : norm_, point.b_norm,
                           compute_norm(point.x, scale.data()), point.residual_norm,
                           compute_norm(point.g, inverse.data())};
    if (!target) return norms.compute_bound(point.projected_norm);
    VectorX<Real> damping = scale.size() > 0 ? scale : make_constant_vector<Real>(n, 1);
    multiply_entries(damping, static_cast<Real>(norms.r / norms.compute_xi()));
    const double denominator = norms.compute_xi() * norms.a;
    return M_.estimate_damped_norm(copy_to_vector(point.g.data, n), damping, *target * denominator) / denominator;
  }

  const Preconditioner<T>& M_;
  VectorX<Real> column_scale_;  ///< Empty for ones
  VectorX<Real> inverse_scale_;
  double norm_;
  double equilibrated_norm_;
};

}  // namespace sketchls::detail
