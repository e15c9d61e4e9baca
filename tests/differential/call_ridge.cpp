#include <vector>

#include <sketchls/ridge_path.hpp>

#include "differential/calls.hpp"

namespace differential::ridge_calls {

/// The ridge of the case, which may be zero, is the last of a path.
void call_ridge_path(const Case& problem, Random& /*random*/, Answer& answer) {
  answer.is_ridge_path = true;
  call_with_arguments(problem, [&](const auto& A, const auto& b, const auto& w) {
    const std::vector ridges{problem.ridge + 1000, problem.ridge + 1, problem.ridge};
    record_result(
        sketchls::ridge_path(A, b, {.ridges = ridges, .intercept = problem.intercept, .weights = w}).fits.back(),
        answer);
  });
}

const Registration registration{{"ridge_path", 0.15, call_ridge_path}};

}  // namespace differential::ridge_calls
