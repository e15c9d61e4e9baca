#pragma once

#include <concepts>
#include <type_traits>

namespace sketchls::detail {

template <class Signature>
class FunctionRef;

/// A non-owning reference to a callable. A function that takes one is compiled once, not once per lambda type.
template <class Return, class... Args>
class FunctionRef<Return(Args...)> {
 public:
  template <std::invocable<Args...> F>
    requires(!std::same_as<F, FunctionRef>)
  FunctionRef(const F& f)  // NOLINT(*-explicit-*)
      : callable_(&f), call_([](const void* callable, Args... args) -> Return {
          return (*static_cast<const F*>(callable))(args...);
        }) {}

  Return operator()(Args... args) const { return call_(callable_, args...); }

 private:
  const void* callable_;
  Return (*call_)(const void*, Args...);
};

/// Called periodically during a long computation, on the thread that started it. Returns whether to stop; once it has
/// returned true, it must keep doing so. A function that stops may leave a partial result, so its caller polls again
/// before using the result.
using Poll = FunctionRef<bool()>;

/// The `Poll` of a computation that cannot be cancelled.
inline constexpr auto no_cancellation = [] { return false; };

}  // namespace sketchls::detail
