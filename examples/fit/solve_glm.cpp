#include "fit/solve_glm.hpp"

#include <algorithm>
#include <format>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "fit/read/text.hpp"
#include "fit/solver_arguments.hpp"

namespace fit {
namespace {

/// A target as class numbers from 0, in the order of its sorted levels or values.
struct Classes {
  Eigen::VectorXd indices;
  std::vector<std::string> names;
};

Classes encode_classes(const Dataset& data) {
  if (!data.class_names.empty()) return {data.b, data.class_names};
  const std::set distinct(data.b.begin(), data.b.end());
  const std::vector values(distinct.begin(), distinct.end());
  Classes classes{data.b, {}};
  for (const double value : values) classes.names.push_back(std::format("{}", value));
  for (double& value : classes.indices)
    value = static_cast<double>(std::ranges::lower_bound(values, value) - values.begin());
  return classes;
}

/// Proportions are kept. Two other values or levels, such as −1 and 1, become 0 and 1.
Eigen::VectorXd encode_binomial_target(const Dataset& data, std::vector<std::string>& notes) {
  if (data.class_names.empty() && (data.b.array() >= 0 && data.b.array() <= 1).all()) return data.b;
  Classes classes = encode_classes(data);
  if (classes.names.size() == 2) {
    notes.push_back("the model is for the probability of " + quote_for_message(classes.names[1]) + ", against " +
                    quote_for_message(classes.names[0]));
    return std::move(classes.indices);
  }
  if (data.class_names.empty()) return data.b;
  throw std::runtime_error(std::format("--family binomial needs a target with two levels, but it has {}{}",
                                       classes.names.size(),
                                       classes.names.size() > 2 ? "; use --family multinomial" : ""));
}

/// Names the row of the file, where the library would name that of A.
void check_target(const Dataset& data, const Eigen::VectorXd& y, const ResponseRange& range) {
  const auto invalid = std::ranges::find_if_not(y, [&](double value) { return range.contains(value); });
  if (invalid == y.end()) return;
  throw std::runtime_error(std::format("the target is {} in data row {}, but this --family needs values {}", *invalid,
                                       data.get_row_number(invalid - y.begin()),
                                       range.upper == 1       ? "from 0 to 1, or just two different ones"
                                       : range.includes_lower ? "of at least 0"
                                                              : "above 0"));
}

/// Runs `glm`, and fills in what does not depend on the family. `columns` receives those that get standard errors.
template <AnyGlmFamily GlmFamilyType>
auto run_glm(const Dataset& data, const Eigen::VectorXd& y, const Settings& settings, const GlmFamilyType& family,
             std::vector<Index>& columns, Solution& solution) {
  auto options = make_options<GlmOptions<double>>(data, settings);
  options.offset = data.offset;
  columns = select_covariance_columns(data, settings, solution.notes);
  if (settings.covariance_type != CovarianceType::None)
    options.covariance = {settings.covariance_type == CovarianceType::Robust, data.clusters, columns,
                          settings.intercept};
  const auto A = make_operator(data);
  const Index parameter_count = (A->cols() + 1) * (GlmFamily<GlmFamilyType> ? 1 : std::lround(y.maxCoeff()));
  auto fit =
      settings.sketch || settings.sketch_rows > 0
          ? visit_sketch(settings, parameter_count, [&](const auto& S) { return glm(*A, y, family, S, options); })
          : glm(*A, y, family, options);
  static_cast<Summary&>(solution) = fit;
  solution.glm = {fit.deviance, fit.null_deviance, {}, fit.separated_rows};
  return fit;
}

Solution fit_multinomial(const Dataset& data, const Settings& settings) {
  const Classes classes = encode_classes(data);
  const Index class_count = std::ssize(classes.names);
  if (class_count < 2 || (class_count > 50 && 2 * class_count > data.b.size())) {
    throw std::runtime_error(std::format(
        "--family multinomial needs classes that repeat, and at least two, but the target has {} in {} rows",
        class_count, data.b.size()));
  }
  Solution solution;
  std::vector<Index> columns;
  const auto fit = run_glm(data, classes.indices, settings, Multinomial{}, columns, solution);
  GlmDetails details{fit.deviance, fit.null_deviance, {}, fit.separated_rows, classes.names};
  for (Index k = 0, count = fit.covariance.rows() / class_count; k < class_count; ++k) {
    Result<double>& class_fit = details.class_fits.emplace_back();
    class_fit.x = fit.x.col(k);
    class_fit.intercept = fit.intercept[k];
    if (count > 0)
      set_standard_errors(fit.covariance.diagonal().segment(k * count, count), columns, settings.intercept, class_fit);
  }
  solution.glm = std::move(details);
  return solution;
}

template <GlmFamily GlmFamilyType>
Solution fit_glm_lasso(const Dataset& data, const Eigen::VectorXd& y, const Settings& settings,
                       const GlmFamilyType& family) {
  auto options = make_options<LassoOptions<double>>(data, settings);
  options.standardise = settings.standardise;
  options.positive = settings.non_negative;
  const auto convert_fit = [](const GlmLassoResult<double>& fit, std::optional<double> cv_error) {
    return Solution{fit,
                    fit.lambda,
                    fit.duality_gap,
                    {},
                    cv_error,
                    {},
                    0,
                    GlmDetails{fit.deviance, fit.null_deviance, {}, fit.separated_rows}};
  };
  const auto A = make_operator(data);
  if (settings.lambda) return convert_fit(glm_lasso(*A, y, family, *settings.lambda, options, data.offset), {});
  const auto cv = glm_lasso_cv(*A, y, family, options, data.offset);
  return convert_fit(cv, cv.mean_error[cv.best]);
}

template <GlmFamily GlmFamilyType>
Solution fit_family(const Dataset& data, const Eigen::VectorXd& y, const Settings& settings,
                    const GlmFamilyType& family) {
  check_target(data, y, family.range);
  if (is_lasso_requested(settings)) return fit_glm_lasso(data, y, settings, family);
  Solution solution;
  std::vector<Index> columns;
  const auto fit = run_glm(data, y, settings, family, columns, solution);
  solution.x = fit.x;
  solution.intercept = fit.intercept;
  if (family.has_dispersion) solution.glm = {fit.deviance, fit.null_deviance, fit.dispersion, fit.separated_rows};
  if (settings.covariance_type != CovarianceType::None)
    set_standard_errors(fit.covariance.diagonal(), columns, settings.intercept, solution);
  return solution;
}

}  // namespace

Solution fit_glm(const Dataset& data, const Settings& settings) {
  switch (settings.family) {
    case Family::Multinomial:
      return fit_multinomial(data, settings);
    case Family::Poisson:
      return fit_family(data, data.b, settings, Poisson{});
    case Family::Gamma:
      return fit_family(data, data.b, settings, Gamma{});
    case Family::Tweedie:
      return fit_family(data, data.b, settings, settings.power ? Tweedie{*settings.power} : Tweedie{});
    case Family::Huber:
      return fit_family(data, data.b, settings, Huber{});
    default:
      break;
  }
  std::vector<std::string> notes;
  Solution solution = fit_family(data, encode_binomial_target(data, notes), settings, Binomial{});
  solution.notes.append_range(notes);
  return solution;
}

}  // namespace fit
