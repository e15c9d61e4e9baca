#pragma once

#include <sketchls/core/function_ref.hpp>

namespace allocation {

/// What happened in one call under fault injection.
struct Trial {
  bool was_injected = false;  ///< False if the call made too few allocations to reach the failing one.
  bool threw_bad_alloc = false;
  int double_free_count = 0;
  int leak_count = 0;
};

/// Runs `call`, and fails its allocation number `failing_index`, counted from 0 over all threads. Both operator new
/// and the malloc family, which Eigen uses, are intercepted. Exceptions other than std::bad_alloc propagate.
Trial run_with_failure(long failing_index, sketchls::detail::FunctionRef<void()> call);

}  // namespace allocation
