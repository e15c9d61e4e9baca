#pragma once

// The command line and output format of the programs in this directory, which processes.cpp starts.

#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <print>
#include <sstream>
#include <stdexcept>
#include <string>

#include "support/comparison.hpp"
#include "support/problems.hpp"

namespace bench {

struct Request {
  support::DenseSpec spec;
  double budget_seconds;
};

inline Request parse_request(int argc, char** argv) {
  if (argc != 5) {
    std::println(stderr, "usage: {} ROWS COLUMNS CONDITION BUDGET_SECONDS", argv[0]);
    std::exit(2);
  }
  return {{.rows = std::atol(argv[1]), .cols = std::atol(argv[2]), .condition = std::atof(argv[3])},
          std::atof(argv[4])};
}

/// Writes one line: "NAME IS_ACCURATE METRIC VALUE METRIC VALUE ... | NOTE", where IS_ACCURATE is 0 or 1.
inline void write_measurement(std::ostream& out, const std::string& name, const Measurement& measurement) {
  out.precision(9);
  out << name << ' ' << measurement.is_accurate;
  for (const auto& [metric, value] : measurement.metrics) out << ' ' << metric << ' ' << value;
  out << " | " << measurement.note << '\n';
}

/// Parses the line of `output` that starts with `name` into `measurement`.
inline void read_measurement(const std::string& output, const std::string& name, Measurement& measurement) {
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream fields(line.substr(name.size()));
    fields >> measurement.is_accurate;
    for (std::string metric, value; fields >> metric && metric != "|" && fields >> value;) {
      measurement.metrics[metric] = std::strtod(value.c_str(), nullptr);  // Unlike >>, it reads "inf" and "nan".
    }
    std::getline(fields >> std::ws, measurement.note);
    return;
  }
  throw std::runtime_error("the program's output has no measurement named " + name);
}

}  // namespace bench
