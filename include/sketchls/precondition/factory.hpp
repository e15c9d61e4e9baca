#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/factor/rank.hpp>
#include <sketchls/iterate/certificate.hpp>
#include <sketchls/precondition/cost_model.hpp>
#include <sketchls/problem/working_matrix.hpp>

// A preconditioner factory is a small type with `method()`, `estimate_cost(model)` and `build(request)`.
namespace sketchls::detail {

/// A preconditioner, and the initial iterate for refinement.
template <FloatingScalar T>
struct Factor {
  std::shared_ptr<const Preconditioner<T>> M;
  MatrixX<T> X;  ///< For the right-hand sides that were appended to A, if any.
  Index rank = -1;
  Method method = Method::Automatic;
  PreconditionerQuality quality = PreconditionerQuality::Unknown;
  std::vector<Attempt> earlier_attempts{};  ///< Methods that the factory tried and abandoned.
  int iterations = 0;                       ///< Iterations that the factory has run with M.
  bool is_provisional = false;  ///< The factory was interrupted, so M may not give the minimum-norm solution.

  static Factor from_factored(FactoredProblem<T> factored, Method method, PreconditionerQuality quality) {
    const Index rank = factored.M->rank();
    return {std::move(factored.M), std::move(factored.X), rank, method, quality};
  }
};

/// The factory cannot precondition A. `reason` is a string literal, reported in `Summary::attempts`.
struct Rejected {
  std::string_view reason;
  std::vector<Attempt> earlier_attempts{};
  int iterations = 0;
};

/// The squares of some columns overflow or underflow. The caller should apply `column_scale` and retry.
template <FloatingScalar T>
struct RescaleRequest {
  VectorX<RealOf<T>> column_scale;
};

template <FloatingScalar T>
using FactorizationResult = std::variant<Factor<T>, Rejected, RescaleRequest<T>>;

/// Sets the method and the quality of `result`, if it holds a `Factor`.
template <FloatingScalar T>
FactorizationResult<T> label_result(FactorizationResult<T> result, Method method, PreconditionerQuality quality) {
  if (auto* factor = std::get_if<Factor<T>>(&result)) {
    factor->method = method;
    factor->quality = quality;
  }
  return result;
}

/// Calls the callback if it is due, and returns whether it has stopped the solve. `monitor` may be null. The clocks of
/// distributed processes differ, so those call it only at iterations.
template <FloatingScalar T>
bool poll_callback(Monitor<T>* monitor, const Shape& shape) {
  if (monitor == nullptr) return false;
  if (shape.team == nullptr) monitor->pulse();
  return monitor->interruption() == Status::Stopped;
}

/// The inputs of a factory.
template <FloatingScalar T>
struct FactorizationRequest {
  const WorkingMatrix<T>& A;
  View<const T> B{};  ///< Right-hand sides to append to A; it may be empty.
  Seed seed = default_seed;
  Monitor<T>* monitor = nullptr;  ///< The monitor of the current solve, or null.
  bool needs_minimum_norm = true;

  [[nodiscard]] bool poll_callback() const { return detail::poll_callback(monitor, A->shape()); }

  [[nodiscard]] int count_remaining_iterations() const {
    return monitor != nullptr ? monitor->remaining() : RefinementOptions<T>().max_iterations;
  }
};

template <class S, class T>
concept FactoryFor = requires(const S& factory, const FactorizationRequest<T>& request) {
  { factory.method() } -> std::same_as<Method>;
  { factory.build(request) } -> std::same_as<FactorizationResult<T>>;
};

/// A type-erased factory, with its estimated cost in nanoseconds, including refinement.
template <FloatingScalar T>
struct PreconditionerFactory {
  Method method = Method::Automatic;
  double cost = infinite_cost;
  std::function<FactorizationResult<T>(const FactorizationRequest<T>&)> build{};

  PreconditionerFactory() = default;

  template <FactoryFor<T> S>
  explicit PreconditionerFactory(const S& factory, double nanoseconds = infinite_cost)
      : method(factory.method()),
        cost(nanoseconds),
        build([factory](const FactorizationRequest<T>& request) { return factory.build(request); }) {}

  template <FactoryFor<T> S>
  PreconditionerFactory(const S& factory, const CostModel<T>& model)
      : PreconditionerFactory(factory, factory.estimate_cost(model)) {}
};

/// Factories in the order in which they are tried.
template <FloatingScalar T>
using Plan = std::vector<PreconditionerFactory<T>>;

}  // namespace sketchls::detail
