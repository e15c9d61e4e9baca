#pragma once

#include <algorithm>
#include <cstddef>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>

namespace sketchls {

/// A group of processes (members) over which the rows of a problem are distributed. All calls are collective: every
/// member makes the same calls in the same order.
class Team {
 public:
  /// Merges another member's data into this member's.
  using Combine = detail::FunctionRef<void(void* local, const void* remote)>;

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  /// The number of rows held by the members before this one.
  [[nodiscard]] virtual Index first_row() const = 0;

  /// True on exactly one member, whose rows come last.
  [[nodiscard]] virtual bool is_last() const = 0;

  /// Reduces the members' data in a fixed order. Every member receives a bitwise identical result.
  virtual void reduce(void* data, std::size_t bytes, Combine combine) const = 0;
};

namespace detail {

template <class T>
concept Summable = requires(T a) { a += a; };

/// Sums `values` over the team in place. Does nothing if `team` is null.
template <Summable T>
SKETCHLS_NOINLINE void sum_across(const Team* team, T* values, Index count) {
  if (team == nullptr) return;
  team->reduce(values, sizeof(T) * static_cast<std::size_t>(count), [&](void* local, const void* remote) {
    for (Index i = 0; i < count; ++i) static_cast<T*>(local)[i] += static_cast<const T*>(remote)[i];
  });
}

/// The maximum of `value` over the team, which may be null.
inline double find_max_across(const Team* team, double value) {
  if (team == nullptr) return value;
  team->reduce(&value, sizeof(value), [](void* local, const void* remote) {
    *static_cast<double*>(local) = std::max(*static_cast<double*>(local), *static_cast<const double*>(remote));
  });
  return value;
}

}  // namespace detail
}  // namespace sketchls
