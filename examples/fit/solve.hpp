#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <sketchls/core/random.hpp>
#include <sketchls/core/result.hpp>

#include "fit/dataset.hpp"

namespace fit {

enum class Solver { Automatic, QR, Preconditioned, SketchAndSolve, RowSampling, GradientDescent, SGD, IHS };
enum class CovarianceType { None, Classical, Robust, Clustered };
enum class Family { Gaussian, Binomial, Multinomial, Poisson, Gamma, Tweedie, Huber };
enum class Sketch { SJLT, Count, Gaussian, SRHT };

/// The model and the method that the command line specifies.
struct Settings {
  Family family = Family::Gaussian;
  std::optional<double> power;  ///< That of `Family::Tweedie`.
  bool has_offset = false;
  bool intercept = false;
  double ridge = 0;
  bool cross_validate_ridge = false;
  std::optional<double> lambda;  ///< The LASSO penalty.
  bool cross_validate_lambda = false;
  bool non_negative = false;
  bool standardise = false;
  CovarianceType covariance_type = CovarianceType::None;
  Solver solver = Solver::Automatic;
  std::optional<Sketch> sketch;
  Eigen::Index sketch_rows = 0;  ///< 0 selects the default.
  sketchls::Seed seed = sketchls::default_seed;
  std::optional<double> tolerance;
  std::optional<int> max_iterations;
  std::function<void(int iteration, double error)> on_progress;
};

/// What only a generalized linear model reports.
struct GlmDetails {
  double deviance = 0;
  double null_deviance = 0;
  std::optional<double> dispersion{};
  std::vector<Eigen::Index> separated_rows{};
  std::vector<std::string> class_names{};              ///< Those of a multinomial model.
  std::vector<sketchls::Result<double>> class_fits{};  ///< The coefficients and standard errors of each.
};

struct Solution : sketchls::Result<double> {
  std::optional<double> lambda{};
  std::optional<double> duality_gap{};
  std::optional<double> ridge{};     ///< The cross-validated ridge.
  std::optional<double> cv_error{};  ///< The mean squared validation error or deviance, for either penalty.
  std::vector<std::string> notes{};
  double seconds = 0;
  std::optional<GlmDetails> glm{};
};

/// Throws if the settings contradict one another, or if one would have no effect.
void validate_settings(const Settings& settings);

Solution fit_model(const Dataset& data, const Settings& settings);

}  // namespace fit
