#pragma once

#include <algorithm>
#include <concepts>
#include <limits>

#include <sketchls/core/concepts.hpp>

namespace sketchls {

/// `prox(v, t)` is the x that minimises h(x) + ‖x − v‖²/2t. For a constraint it is the projection of v.
template <class R>
concept HasUniformProx = requires(const R& h, const Eigen::VectorXd& v, double t) {
  { h.prox(v, t) } -> std::convertible_to<Eigen::VectorXd>;
};

/// `prox(v, t)` minimises h(x) + Σ (xⱼ − vⱼ)²/2tⱼ. This form makes a solver invariant to the scaling of A's columns.
template <class R>
concept HasDiagonalProx = requires(const R& h, const Eigen::VectorXd& v, const Eigen::VectorXd& t) {
  { h.prox(v, t) } -> std::convertible_to<Eigen::VectorXd>;
};

/// A convex function h that `ihs` adds to ½‖Ax − b‖². A constraint is one that is 0 on a set and infinite off it.
/// It works in `double`, whatever the scalar type of A, and needs only one of the two forms of `prox`.
template <class R>
concept Regularizer = HasUniformProx<R> || HasDiagonalProx<R>;

/// A face of a polyhedron, relative to a point in it: a box, optionally intersected with a hyperplane or a half-space.
struct Face {
  Eigen::VectorXd lower;     ///< The lower bound of each coordinate. It equals `upper` for a fixed coordinate.
  Eigen::VectorXd upper;     ///< The upper bound of each coordinate.
  Eigen::VectorXd normal{};  ///< The normal of the plane, or empty if there is none.
  double slack = 0;          ///< How much normalᵀx may grow. At zero, the face lies in the plane.

  /// Whether a step along the face must leave normalᵀx unchanged.
  [[nodiscard]] bool lies_in_plane() const { return normal.size() > 0 && slack == 0; }

  /// Whether the two faces have the same bounds, and both or neither lie in the plane.
  [[nodiscard]] bool same_as(const Face& other) const {
    const auto equal = [](const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
      return std::equal(a.data(), a.data() + a.size(), b.data(), b.data() + b.size());
    };
    return equal(lower, other.lower) && equal(upper, other.upper) && lies_in_plane() == other.lies_in_plane();
  }

  /// Adds `length`·`direction` to x, stopping exactly on the boundary of the face if it is reached first. Returns the
  /// step length taken.
  double advance(Eigen::VectorXd& x, const Eigen::VectorXd& direction, double length) const {
    const auto get_bound = [&](Index j) { return direction[j] > 0 ? upper[j] : lower[j]; };
    const double normal_component = slack > 0 ? normal.dot(direction) : 0;
    if (normal_component > 0) length = std::min(length, slack / normal_component);
    Index blocking_index = -1;
    for (Index j = 0; j < x.size(); ++j) {
      if (direction[j] == 0 || (get_bound(j) - x[j]) / direction[j] >= length) continue;
      length = (get_bound(j) - x[j]) / direction[j];
      blocking_index = j;
    }
    for (Index j = 0; j < x.size(); ++j) {
      x[j] = j == blocking_index ? get_bound(j) : std::clamp(x[j] + length * direction[j], lower[j], upper[j]);
    }
    return length;
  }
};

/// A constraint that provides the `face(x)` of a feasible x. It is solved by Newton steps, for any conditioning.
template <class R>
concept Polyhedron = Regularizer<R> && requires(const R& set, const Eigen::VectorXd& x) {
  { set.face(x) } -> std::same_as<Face>;
};

/// `gap(x, g)` is the largest gᵀ(y − x) over y in a constraint set, or NaN if the set is unbounded.
/// With g = Aᵀ(b − Ax) it is a duality gap (Frank and Wolfe, 1956).
template <class R>
concept HasGap = requires(const R& set, const Eigen::VectorXd& x) {
  { set.gap(x, x) } -> std::convertible_to<double>;
};

/// `check(n)` throws if the regularizer is invalid for n unknowns.
template <class R>
concept HasCheck = requires(const R& h, Index n) { h.check(n); };

namespace detail {

inline constexpr double unbounded = std::numeric_limits<double>::infinity();

/// The face on which x keeps its signs and its zeros.
inline Face make_orthant_face(const Eigen::VectorXd& x) {
  Face face{x, x};
  for (Index j = 0; j < x.size(); ++j) {
    face.lower[j] = x[j] < 0 ? -unbounded : 0;
    face.upper[j] = x[j] > 0 ? unbounded : 0;
  }
  return face;
}

}  // namespace detail
}  // namespace sketchls
