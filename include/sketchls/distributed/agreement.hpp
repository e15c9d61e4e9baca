#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/errors.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/team.hpp>

// A member that throws or stops alone deadlocks the others. These functions make errors and cancellation collective.

namespace sketchls::detail {

/// Runs `work` on each member. If it throws on any, all throw `std::invalid_argument` with the message of the lowest
/// rank.
inline void run_collectively(const Team& team, int rank, FunctionRef<void()> work) {
  using Message = std::array<char, 256>;
  Message message{};
  try {
    work();
  } catch (const std::exception& error) {
    std::string_view text = error.what();
    if (text.starts_with(error_prefix)) text.remove_prefix(error_prefix.size());
    ("on rank " + std::to_string(rank) + ", ").append(text).copy(message.data(), message.size() - 1);
  }
  team.reduce(&message, sizeof(message), [](void* local, const void* remote) {
    if ((*static_cast<Message*>(local))[0] == 0) *static_cast<Message*>(local) = *static_cast<const Message*>(remote);
  });
  if (message[0] != 0) reject(message.data());
}

/// A hash of the bytes of an argument that must be identical on all members.
struct ArgumentHash {
  std::string_view name;
  std::uint64_t hash = 0xcbf29ce484222325;

  template <PlainData Value>
  ArgumentHash(std::string_view argument, const Value* values, Index count = 1) : name(argument) {
    const auto* bytes = static_cast<const unsigned char*>(static_cast<const void*>(values));
    for (std::size_t i = 0; i < sizeof(Value) * static_cast<std::size_t>(count); ++i)
      hash = (hash ^ bytes[i]) * 0x100000001b3;  // FNV-1a
  }
};

inline void require_equal_across(const Team& team, const std::vector<ArgumentHash>& arguments) {
  std::vector<std::uint64_t> bounds;  // the maximum hash, and the complement of the minimum
  for (const ArgumentHash& argument : arguments) bounds.insert(bounds.end(), {argument.hash, ~argument.hash});
  team.reduce(bounds.data(), bounds.size() * sizeof(std::uint64_t), [&](void* local, const void* remote) {
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      static_cast<std::uint64_t*>(local)[i] =
          std::max(static_cast<std::uint64_t*>(local)[i], static_cast<const std::uint64_t*>(remote)[i]);
    }
  });
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (bounds[2 * i] != ~bounds[2 * i + 1])
      reject(std::string(arguments[i].name).append(" must be the same on every rank"));
  }
}

/// A callback that stops every member if any `local_callback` returns false, and throws on all if any throws.
/// `local_callback` may be empty on some members.
template <FloatingScalar T>
Callback<T> make_collective_callback(const Team& team, Callback<T> local_callback) {
  int callback_count = local_callback ? 1 : 0;
  sum_across(&team, &callback_count, 1);
  if (callback_count == 0) return nullptr;
  return [&team, local_callback = std::move(local_callback)](const Progress<T>& progress) {
    std::exception_ptr failure;
    int stops_and_failures[] = {0, 0};
    try {
      stops_and_failures[0] = local_callback && !local_callback(progress) ? 1 : 0;
    } catch (...) {
      failure = std::current_exception();
      stops_and_failures[1] = 1;
    }
    sum_across(&team, stops_and_failures, 2);
    if (failure) std::rethrow_exception(failure);
    if (stops_and_failures[1] > 0) throw std::runtime_error("sketchls: the callback threw on another rank");
    return stops_and_failures[0] == 0;
  };
}

}  // namespace sketchls::detail
