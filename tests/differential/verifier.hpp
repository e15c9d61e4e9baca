#pragma once

#include <string>
#include <string_view>

#include "differential/oracle.hpp"
#include "differential/solver.hpp"

namespace differential {

struct VerificationResult {
  std::string_view fault;  ///< The kind of fault; empty if the answer meets its guarantee.
  std::string evidence;
  bool is_rank_ambiguous = false;  ///< A singular value is so near the cutoff that several ranks are acceptable.
};

/// Checks `answer` against its guarantee, with tolerances from first-order perturbation theory.
VerificationResult verify_answer(const Case& problem, const Oracle& oracle, const Answer& answer);

/// A lower bound on the suboptimality of x: the decrease of the penalised objective at some feasible point, minus what
/// a perturbation of `eta` to each unit column and to b could explain. Any feasible point gives a valid bound, so the
/// search need not converge.
Long compute_suboptimality_bound(const Oracle& oracle, const Penalty& penalty, const LongVector& x, Long eta);

}  // namespace differential
