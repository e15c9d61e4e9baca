#pragma once

// Converts the data and the settings to the arguments of the library's solvers.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <sketchls/sketchls.hpp>

#include "fit/solve.hpp"

namespace fit {

using namespace sketchls;

/// Builds a solver's options from `settings`. The seed, tolerance, iteration limit and callback are set only if
/// `Options` has them.
template <std::default_initializable Options>
Options make_options(const Dataset& data, const Settings& settings) {
  Options options;
  options.ridge = settings.ridge;
  options.intercept = settings.intercept;
  options.weights = data.weights;
  if constexpr (requires { options.seed; }) options.seed = settings.seed;
  if constexpr (IterationOptions<Options, double>) {
    if (settings.tolerance) options.tolerance = *settings.tolerance;
    if (settings.max_iterations) options.max_iterations = *settings.max_iterations;
    if (!settings.on_progress) return options;
    options.callback = [&](const Progress<double>& progress) {
      settings.on_progress(progress.iteration, progress.error);
      return true;
    };
  }
  return options;
}

inline OperatorPtr<double> make_operator(const Dataset& data) {
  return std::visit([](const auto& A) { return as_operator(A); }, data.A);
}

/// Calls `visitor` with the sketch that `settings` selects, sized for n columns.
auto visit_sketch(const Settings& settings, Index n, const auto& visitor) {
  const Index d = settings.sketch_rows > 0 ? settings.sketch_rows : std::max<Index>(8 * n, 64);
  if (settings.sketch == Sketch::Gaussian) return visitor(GaussianSketch<double>(d, settings.seed));
  if (settings.sketch == Sketch::Count) return visitor(CountSketch<double>(d, settings.seed));
  if (settings.sketch == Sketch::SRHT) return visitor(SRHT<double>(d, settings.seed));
  return visitor(SJLT<double>(d, settings.seed));
}

inline bool is_lasso_requested(const Settings& settings) { return settings.lambda || settings.cross_validate_lambda; }

/// The columns that get standard errors; empty for all. Among many, the variances of the indicators would cost far more
/// than the fit, and a note says that they are left out.
inline std::vector<Index> select_covariance_columns(const Dataset& data, const Settings& settings,
                                                    std::vector<std::string>& notes) {
  const Index max_columns = settings.covariance_type == CovarianceType::Classical ? 6000 : 1000;
  if (settings.covariance_type == CovarianceType::None || data.cols() <= max_columns || data.numeric_columns.empty() ||
      std::ssize(data.numeric_columns) == data.cols())
    return {};
  notes.push_back("among more than " + std::to_string(max_columns) + " columns, indicators get no standard errors");
  return data.numeric_columns;
}

/// `variances` are those of `columns`, or of all the columns if it is empty, and then that of any intercept. The other
/// standard errors become NaN.
inline void set_standard_errors(const Eigen::VectorXd& variances, const std::vector<Index>& columns, bool intercept,
                                Result<double>& fit) {
  fit.standard_errors.setConstant(fit.x.size(), std::numeric_limits<double>::quiet_NaN());
  const Index count = variances.size() - (intercept ? 1 : 0);
  for (Index e = 0; e < count; ++e) fit.standard_errors[columns.empty() ? e : columns[e]] = std::sqrt(variances[e]);
  if (intercept) fit.intercept_standard_error = std::sqrt(variances[count]);
}

}  // namespace fit
