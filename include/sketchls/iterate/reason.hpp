#pragma once

#include <string>
#include <string_view>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/message.hpp>
#include <sketchls/core/result.hpp>

namespace sketchls::detail {

/// The state of an iteration when it ended.
struct Termination {
  std::string_view measure;  ///< What the tolerance applies to, such as "backward error".
  double error;              ///< Its last value.
  double tolerance;
  int iterations;
};

/// `Summary::reason` for an iteration that ended with `status`; empty if it converged.
SKETCHLS_NOINLINE inline std::string format_reason(Status status, const Termination& end) {
  if (status == Status::Converged) return {};
  const std::string_view cause = status == Status::IterationLimit ? "max_iterations was reached"
                                 : status == Status::Stopped      ? "The callback returned false"
                                 : status == Status::Diverged     ? "The iteration diverged"
                                                                  : "The error stopped decreasing";
  return format_message("{} after {} iterations: the {} is {}, and the tolerance is {}.", cause, end.iterations,
                        end.measure, end.error, end.tolerance);
}

/// Sets the status and the reason of an iteration that `monitor` controlled.
template <FloatingScalar T>
void set_status(Summary& summary, Status status, const Monitor<T>& monitor, double error,
                std::string_view measure = "backward error") {
  summary.status = status;
  summary.reason = format_reason(status, {measure, error, monitor.tolerance(), monitor.iterations()});
}

}  // namespace sketchls::detail
