#pragma once

// The interface between the solver calls and the verifier. It includes no header of the library.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "differential/case.hpp"

namespace differential {

/// The documented guarantee for an answer whose status is `Converged` or `Approximate`.
enum class Guarantee : std::uint8_t {
  BackwardStable,  ///< The minimum-norm solution of a problem within rounding errors of the case.
  SmallGradient,   ///< The gradient is at most `tolerance` times that at zero.
  SmallResidual,   ///< The residual norm is at most `tolerance` times the minimum.
  SmallGap,        ///< With `penalty`, the objective is within `tolerance`·½‖b‖² of its minimum.
};

enum class Termination : std::uint8_t { Converged, Approximate, Unconverged };

struct Answer {
  std::string call_description;  ///< The options that were drawn, for the report.
  Guarantee guarantee = Guarantee::BackwardStable;
  double tolerance = 0;
  Penalty penalty;
  bool is_single_pass = false;  ///< A stream can neither refine x nor verify a null vector against A.
  bool has_minimum_norm = true;
  bool is_ridge_path = false;

  std::string summary;  ///< The status, the method and the iterations.
  std::string method;
  Termination termination = Termination::Unconverged;
  Eigen::VectorXd x;
  double intercept = 0;
  Index rank = -1;
  double residual_norm = 0;
  double duality_gap = std::numeric_limits<double>::quiet_NaN();

  /// A call that checks more than `guarantee` reports a fault here: its kind, as a string literal, and the values.
  std::string_view fault;
  std::string evidence;
  bool is_verified = false;  ///< The call generated its own problem, and has verified the answer itself.
  /// If set, x is verified for this ridge, which the call chose, instead of `Case::ridge`.
  std::optional<double> ridge;
};

struct Solver {
  std::string_view name;
  double case_fraction;  ///< The fraction of the cases on which it runs, unless it is selected by name.
  void (*call)(const Case&, Random&, Answer&);
};

inline std::vector<Solver>& get_solvers() {
  static std::vector<Solver> registry;
  return registry;
}

/// Each call_*.cpp registers its solvers during static initialization, so a program has those that it links.
struct Registration {
  Registration(std::initializer_list<Solver> new_solvers) { get_solvers().insert(get_solvers().end(), new_solvers); }
};

}  // namespace differential
