#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "differential/run.hpp"
#include "differential/solver.hpp"

namespace {

using namespace differential;

constexpr const char* usage = R"(usage: sweep [FIRST [COUNT]] [OPTIONS]
Runs COUNT cases from number FIRST: by default 100000 from 0, and with FIRST alone, that case.
  --solver A,B   run these solvers on every case, instead of each solver on its fraction of the cases
  --family A,B   keep the cases of these families
  --only A,B     keep the cases whose description has all these words, such as sparse,float
  --show N       list N calls for each kind of fault (3)
  --dump         print the data and x of each listed call
)";

std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

template <std::ranges::range Named>
std::vector<std::string> parse_names(const Named& entries, const std::string& list) {
  std::string valid_names;
  for (const auto& entry : entries) valid_names.append(" ").append(entry.name);
  for (const std::string& name : split_list(list)) {
    if (std::ranges::none_of(entries, [&](const auto& entry) { return entry.name == name; }))
      throw std::invalid_argument(name + " is not one of:" + valid_names);
  }
  return split_list(list);
}

Index parse_integer(const std::string& text) {
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != std::string::npos)
    throw std::invalid_argument(text + " is neither an option nor a non-negative integer below 1e9");
  return std::stol(text);
}

void report_crash(int signal) {
  std::fprintf(stderr, "crashed in case %ld\n", static_cast<long>(current_case));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

int main(int argc, char** argv) try {
  Selection selection{.count = 100000};
  Index max_listed_calls = 3;
  for (int i = 1, positional_count = 0; i < argc; ++i) {
    const std::string argument = argv[i];
    const auto read_value = [&]() -> std::string {
      if (++i == argc) throw std::invalid_argument(argument + " needs a value");
      return argv[i];
    };
    if (argument == "--help") {
      std::cout << usage;
      return 0;
    }
    if (argument == "--solver") {
      selection.solvers = parse_names(get_solvers(), read_value());
    } else if (argument == "--family") {
      selection.families = parse_names(get_families(), read_value());
    } else if (argument == "--only") {
      selection.keywords = split_list(read_value());
    } else if (argument == "--show") {
      max_listed_calls = parse_integer(read_value());
    } else if (argument == "--dump") {
      selection.dump = true;
    } else if (positional_count++ == 0) {
      selection.first = parse_integer(argument);
      selection.count = 1;
    } else {
      selection.count = parse_integer(argument);
    }
  }
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGTERM}) std::signal(signal, report_crash);
  const Statistics statistics = run_cases(selection);
  std::cout << statistics.format_report(max_listed_calls);
  return statistics.count_faults() == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n' << usage;
  return 2;
}
