#pragma once

#include <cmath>

namespace sketchls {

/// The link η = log μ, as a base class for a family.
struct LogLink {
  /// exp(η).
  static double compute_mean(double eta) { return std::exp(eta); }
  /// log(μ).
  static double compute_predictor(double mean) { return std::log(mean); }
};

}  // namespace sketchls
