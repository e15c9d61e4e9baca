#include "differential/run.hpp"

#include <algorithm>
#include <chrono>
#include <exception>
#include <iomanip>
#include <mutex>
#include <ostream>
#include <sstream>
#include <utility>

#include "differential/verifier.hpp"

namespace differential {
namespace execution {

bool is_selected(const std::vector<std::string>& names, std::string_view name) {
  return names.empty() || std::ranges::contains(names, name);
}

/// The stream is seeded by the solver's name, so its draws do not depend on the other registered solvers.
Random make_generator(const Solver& solver, Index number) {
  std::uint64_t stream = 0;
  for (const char letter : solver.name) stream = 131 * stream + letter;
  return {static_cast<std::uint64_t>(number), stream};
}

std::string describe_call(const Case& problem, const Oracle& oracle, const Answer& answer, bool dump) {
  std::ostringstream text;
  text.precision(3);
  const Index rank = oracle.count_singular_values_above(oracle.cutoff);
  const auto get_sigma_over_epsilon = [&](Index i) {
    return i >= 0 && i < oracle.sigma.size() ? oracle.sigma[i] / problem.epsilon() : 0;
  };
  text << describe_case(problem) << "; rank " << rank << " (sigma/eps " << get_sigma_over_epsilon(rank - 1) << " | "
       << get_sigma_over_epsilon(rank) << "); ";
  if (answer.penalty.lambda > 0) text << "lambda " << answer.penalty.lambda << ' ';
  if (!answer.call_description.empty()) text << answer.call_description << ": ";
  text << answer.summary << ", rank " << answer.rank;
  if (dump) {
    text << std::setprecision(17) << "\nA\n" << problem.A << "\nb\n" << problem.b.transpose() << "\nweights\n";
    text << problem.weights.transpose() << "\nx\n" << answer.x.transpose() << "\nintercept " << answer.intercept;
    text << "\nresidual_norm " << answer.residual_norm << "\nsigma\n" << oracle.sigma.transpose() << '\n';
  }
  return text.str();
}

VerificationResult verify_call(const Case& problem, const Oracle& oracle, const Answer& answer) {
  if (!answer.fault.empty() || answer.is_verified) return {answer.fault, answer.evidence, false};
  if (!answer.ridge) return verify_answer(problem, oracle, answer);
  Case with_ridge = problem;
  with_ridge.ridge = *answer.ridge;
  return verify_answer(with_ridge, Oracle(with_ridge), answer);
}

void run_case(Index number, const Selection& selection, Statistics& statistics, std::mutex& mutex) {
  if (!is_selected(selection.families, get_family(number).name)) return;
  current_case = number;
  const Case problem = make_case(number);
  for (const std::string& keyword : selection.keywords) {
    if (!describe_case(problem).contains(keyword)) return;
  }
  const Oracle oracle(problem);
  for (const Solver& solver : get_solvers()) {
    Random random = make_generator(solver, number);
    const bool is_sampled = random.bernoulli(solver.case_fraction);
    if (selection.solvers.empty() ? !is_sampled : !is_selected(selection.solvers, solver.name)) continue;
    Answer answer;
    VerificationResult result;
    const auto start = std::chrono::steady_clock::now();
    try {
      solver.call(problem, random, answer);
    } catch (const std::exception& error) {
      result = {"threw", error.what(), false};
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (result.fault.empty()) result = verify_call(problem, oracle, answer);

    const std::scoped_lock lock(mutex);
    Statistics::SolverStatistics& solver_statistics = statistics.solvers[std::string(solver.name)];
    ++solver_statistics.calls;
    ++solver_statistics.methods[answer.method];
    solver_statistics.ambiguous_count += result.is_rank_ambiguous ? 1 : 0;
    solver_statistics.seconds += elapsed.count();
    const auto format_line = [&] { return describe_call(problem, oracle, answer, selection.dump); };
    if (!result.fault.empty()) {
      solver_statistics.faults[std::string(result.fault)].emplace(number, format_line() + "; " + result.evidence);
    } else if (answer.termination == Termination::Unconverged) {
      solver_statistics.unconverged.emplace(number, format_line());
    } else if (selection.count == 1) {
      solver_statistics.passed.emplace(number, format_line());
    }
  }
  const std::scoped_lock lock(mutex);
  ++statistics.cases;
}

Index count_solver_faults(const Statistics::SolverStatistics& solver) {
  Index total = 0;
  for (const auto& [kind, calls] : solver.faults) total += static_cast<Index>(calls.size());
  return total;
}

void print_calls(std::ostream& out, const std::string& title, const CallDescriptions& calls, Index max_listed_calls) {
  if (calls.empty()) return;
  std::map<std::string_view, Index> by_family;
  for (const auto& [number, line] : calls) ++by_family[get_family(number).name];
  out << '\n' << title << ": " << calls.size() << " (";
  for (const char* separator = ""; const auto& [family, count] : by_family)
    out << std::exchange(separator, ", ") << family << ' ' << count;
  out << ")\n";
  for (auto call = calls.begin(); call != calls.end() && max_listed_calls-- > 0; ++call)
    out << "  " << call->second << '\n';
}

}  // namespace execution

Index Statistics::count_faults() const {
  Index total = 0;
  for (const auto& [name, solver] : solvers) total += execution::count_solver_faults(solver);
  return total;
}

std::string Statistics::format_report(Index max_listed_calls) const {
  std::ostringstream out;
  const auto print_row = [&](const auto& name, const auto&... cells) {
    std::print(out, "{:<18}", name);
    (std::print(out, "{:>13}", cells), ...);
    out << '\n';
  };
  std::println(out, "{} cases, {} faults", cases, count_faults());
  print_row("solver", "calls", "faults", "unconverged", "near cutoff", "seconds");
  for (const auto& [name, solver] : solvers)
    print_row(name, solver.calls, execution::count_solver_faults(solver), solver.unconverged.size(),
              solver.ambiguous_count, std::lround(solver.seconds));
  for (const auto& [name, solver] : solvers) {
    if (name == "lstsq" || name == "forced_method") {
      out << '\n' << name << " final methods:";
      for (const auto& [method, count] : solver.methods) out << ' ' << method << ' ' << count << ';';
      out << '\n';
    }
    for (const auto& [kind, calls] : solver.faults)
      execution::print_calls(out, name + ", FAULT, " + kind, calls, max_listed_calls);
    execution::print_calls(out, name + ", not converged", solver.unconverged, max_listed_calls);
    execution::print_calls(out, name + ", passed", solver.passed, max_listed_calls);
  }
  return out.str();
}

Statistics run_cases(const Selection& selection) {
  Statistics statistics;
  std::mutex mutex;
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic) if (selection.count > 1)
#endif
  for (Index k = 0; k < selection.count; ++k) execution::run_case(selection.first + k, selection, statistics, mutex);
  return statistics;
}

}  // namespace differential
