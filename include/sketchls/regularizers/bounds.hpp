#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/regularizers/regularizer.hpp>

namespace sketchls {

/// The constraint lower ≤ x ≤ upper, for `bounded_lstsq` and `ihs`. A bound may be infinite, and equal bounds fix a
/// coefficient. With a matrix of `float`, each bound is rounded to the nearest `float`.
///
/// \code
/// Bounds shares(0, 1);
/// Bounds capped(0, capacities);
/// \endcode
class Bounds {
 public:
  /// The lower or the upper bounds: one number for all coefficients, or a `std::vector` or an Eigen vector with an
  /// entry for each.
  class Side {
   public:
    /// The same bound for every coefficient.
    Side(double value) : scalar_(value) {}  // NOLINT(*-explicit-*)

    /// A bound for each coefficient.
    template <std::convertible_to<VectorOption<double>> Values>
    Side(const Values& values) : values_(VectorOption<double>(values)), is_vector_(true) {}  // NOLINT(*-explicit-*)

   private:
    friend class Bounds;

    double operator[](Index j) const { return is_vector_ ? values_[j] : scalar_; }

    double scalar_ = 0;
    VectorX<double> values_;
    bool is_vector_ = false;
  };

  /// \param lower The lower bound of each coefficient.
  /// \param upper The upper bound of each coefficient.
  Bounds(Side lower, Side upper) : lower_(std::move(lower)), upper_(std::move(upper)) {}

  /// The lower bound of coefficient j.
  [[nodiscard]] double lower(Index j) const { return lower_[j]; }
  /// The upper bound of coefficient j.
  [[nodiscard]] double upper(Index j) const { return upper_[j]; }

  /// \throws std::invalid_argument if a vector has the wrong size, a bound is NaN, or no x is feasible.
  void check(Index unknowns) const {
    if (lower_.is_vector_)
      detail::require_size("lower", lower_.values_.size(), "entries", unknowns, "one for each column of A");
    if (upper_.is_vector_)
      detail::require_size("upper", upper_.values_.size(), "entries", unknowns, "one for each column of A");
    for (Index j = 0; j < (lower_.is_vector_ || upper_.is_vector_ ? unknowns : 1); ++j) {
      if (detail::is_nan(lower(j)) || detail::is_nan(upper(j)))
        detail::reject(detail::format_message("lower or upper contains a NaN at index {}", j));
      if (lower(j) > upper(j) || lower(j) >= detail::unbounded || upper(j) <= -detail::unbounded) {
        detail::reject(detail::format_message("no x is feasible: at index {}, lower is {} and upper is {}", j, lower(j),
                                              upper(j)));
      }
    }
  }

  /// The projection of v on the box, which is the same in any diagonal metric.
  [[nodiscard]] Eigen::VectorXd prox(Eigen::VectorXd v, const Eigen::VectorXd& /*t*/) const {
    for (Index j = 0; j < v.size(); ++j) v[j] = std::clamp(v[j], lower(j), upper(j));
    return v;
  }

  /// The face on which the coefficients of x that are at a bound are fixed.
  [[nodiscard]] Face face(const Eigen::VectorXd& x) const {
    Face face{x, x};
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] == lower(j) || x[j] == upper(j)) continue;
      face.lower[j] = lower(j);
      face.upper[j] = upper(j);
    }
    return face;
  }

  /// The largest gᵀ(y − x) over y in the box, or NaN if a bound is infinite.
  [[nodiscard]] double gap(const Eigen::VectorXd& x, const Eigen::VectorXd& g) const {
    double total = 0;
    for (Index j = 0; j < x.size(); ++j) {
      if (detail::is_infinite(lower(j)) || detail::is_infinite(upper(j)))
        return std::numeric_limits<double>::quiet_NaN();
      total += g[j] * ((g[j] > 0 ? upper(j) : lower(j)) - x[j]);
    }
    return total;
  }

 private:
  Side lower_;
  Side upper_;
};

/// The constraint x ≥ 0.
struct NonNegative : Bounds {
  NonNegative() : Bounds(0, detail::unbounded) {}
};

namespace detail {

/// Validates the bounds of n coefficients and rounds them to T. A bound outside the range of T becomes infinite.
template <RealScalar T>
std::pair<VectorX<double>, VectorX<double>> round_bounds(const Bounds& bounds, Index n) {
  bounds.check(n);
  const auto round_bound = [](double bound) -> double {
    return std::abs(bound) <= std::numeric_limits<T>::max() ? static_cast<T>(bound) : std::copysign(unbounded, bound);
  };
  std::pair<VectorX<double>, VectorX<double>> box{VectorX<double>(n), VectorX<double>(n)};
  for (Index j = 0; j < n; ++j) {
    box.first[j] = round_bound(bounds.lower(j));
    box.second[j] = round_bound(bounds.upper(j));
    if (box.first[j] >= unbounded || box.second[j] <= -unbounded) {
      reject(format_message(
          "no x is feasible: at index {}, [lower, upper] = [{}, {}] is outside the range of the scalar type", j,
          bounds.lower(j), bounds.upper(j)));
    }
  }
  return box;
}

}  // namespace detail
}  // namespace sketchls
