#pragma once

#include <map>
#include <string>
#include <vector>

#include "differential/case.hpp"

namespace differential {

/// Selects the calls to make. An empty list applies no filter.
struct Selection {
  Index first = 0;
  Index count = 0;
  std::vector<std::string> solvers{};  ///< These run on every case, regardless of `case_fraction`.
  std::vector<std::string> families{};
  std::vector<std::string> keywords{};  ///< The description of a case must contain all of these.
  bool dump = false;                    ///< Adds the data and x to each line of the report.
};

/// Descriptions of calls, keyed by case number.
using CallDescriptions = std::multimap<Index, std::string>;

struct Statistics {
  struct SolverStatistics {
    Index calls = 0;
    Index ambiguous_count = 0;
    double seconds = 0;
    std::map<std::string, Index> methods;
    CallDescriptions unconverged;
    CallDescriptions passed;                         ///< Kept only if one case was selected.
    std::map<std::string, CallDescriptions> faults;  ///< By kind.
  };

  Index cases = 0;
  std::map<std::string, SolverStatistics> solvers;

  [[nodiscard]] Index count_faults() const;
  /// A table of the solvers, then the first `max_listed_calls` calls for each kind of fault.
  [[nodiscard]] std::string format_report(Index max_listed_calls) const;
};

/// Makes the selected calls and verifies their answers, on all threads.
Statistics run_cases(const Selection& selection);

/// The number of the case that this thread is running, for the crash report.
inline thread_local Index current_case = -1;

}  // namespace differential
