#include "fit/report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <optional>
#include <span>
#include <sstream>
#include <vector>

#include <nlohmann/json.hpp>

#include "fit/read/text.hpp"

namespace fit {
namespace {

std::vector<double> to_std_vector(const Eigen::VectorXd& v) { return {v.data(), v.data() + v.size()}; }

const char* get_covariance_name(CovarianceType type) {
  return type == CovarianceType::Clustered ? "clustered" : type == CovarianceType::Robust ? "robust" : "classical";
}

/// The fit of each class of a multinomial model, and otherwise the one fit.
std::span<const sketchls::Result<double>> list_fits(const Solution& solution) {
  if (solution.glm && !solution.glm->class_fits.empty()) return solution.glm->class_fits;
  return {static_cast<const sketchls::Result<double>*>(&solution), 1};
}

/// Empty unless the model is multinomial.
std::vector<std::string> list_class_names(const Solution& solution) {
  return solution.glm ? solution.glm->class_names : std::vector<std::string>();
}

std::vector<std::size_t> list_row_numbers(const Dataset& data, const std::vector<Eigen::Index>& rows) {
  std::vector<std::size_t> numbers;
  for (const Eigen::Index i : rows) numbers.push_back(data.get_row_number(i));
  return numbers;
}

}  // namespace

std::string Report::format_text() const {
  const bool has_standard_errors = settings.covariance_type != CovarianceType::None;
  std::size_t width = 14;
  for (const std::string& name : data.names) width = std::clamp<std::size_t>(get_display_width(name), width, 48);

  std::ostringstream out;
  out.precision(10);
  const auto write_label = [&](const std::string& name) -> std::ostream& {
    return out << make_printable(name) << std::string(width - std::min(width, get_display_width(name)) + 2, ' ');
  };
  const auto write_row = [&](const std::string& name, const auto& value, const auto& error) {
    write_label(name) << std::setw(17) << value;
    if (has_standard_errors) out << std::setw(19) << error;
    out << '\n';
  };
  const std::vector<std::string> class_names = list_class_names(solution);
  for (std::size_t k = 0; const sketchls::Result<double>& fit : list_fits(solution)) {
    if (!class_names.empty()) write_label("class") << make_printable(class_names[k++]) << '\n';
    write_row("column", "coefficient", "standard error");
    if (settings.intercept) write_row("(intercept)", fit.intercept, fit.intercept_standard_error);
    for (Eigen::Index j = 0; j < fit.x.size(); ++j)
      write_row(data.get_column_name(j), fit.x[j], has_standard_errors ? fit.standard_errors[j] : 0);
    out << '\n';
  }

  write_label("rows") << data.b.size();
  if (!data.excluded_rows.empty()) out << " (" << data.excluded_rows.size() << " more left out for a missing cell)";
  out << '\n';
  if (solution.rank >= 0) write_label("rank") << solution.rank << " of " << data.cols() << " columns\n";
  if (const std::optional<GlmDetails>& glm = solution.glm) {
    constexpr std::size_t max_listed_rows = 10;
    write_label("deviance") << glm->deviance << '\n';
    write_label("null deviance") << glm->null_deviance << '\n';
    if (glm->dispersion) write_label("dispersion") << *glm->dispersion << '\n';
    if (const auto numbers = list_row_numbers(data, glm->separated_rows); !numbers.empty()) {
      write_label("separated") << "data rows";
      for (std::size_t k = 0; k < std::min(numbers.size(), max_listed_rows); ++k) out << ' ' << numbers[k];
      out << (numbers.size() > max_listed_rows ? " and more\n" : "\n");
    }
  } else {
    write_label("residual norm") << solution.residual_norm << '\n';
    if (!std::isnan(solution.r_squared)) write_label("R²") << solution.r_squared << '\n';
  }
  if (has_standard_errors) write_label("errors") << get_covariance_name(settings.covariance_type) << '\n';
  if (solution.ridge) write_label("ridge") << *solution.ridge << " (cross-validated)\n";
  if (solution.cv_error)
    write_label("held-out error") << *solution.cv_error << (solution.glm ? " (mean deviance)\n" : " (mean square)\n");
  if (solution.lambda) {
    write_label("lambda") << *solution.lambda << (settings.cross_validate_lambda ? " (cross-validated)\n" : "\n");
    write_label("nonzeros") << (solution.x.array() != 0).count() << " of " << data.cols() << '\n';
  }
  out.precision(3);
  if (solution.duality_gap) write_label("duality gap") << *solution.duality_gap << '\n';
  write_label("method") << to_string(solution.method) << '\n';
  write_label("status") << to_string(solution.status) << " after " << solution.iterations
                        << (solution.iterations == 1 ? " iteration\n" : " iterations\n");
  if (!solution.reason.empty()) write_label("reason") << solution.reason << '\n';
  write_label("time") << solution.seconds << " s\n";
  for (const std::string& note : data.notes) write_label("note") << note << '\n';
  return out.str();
}

std::string Report::format_json() const {
  nlohmann::ordered_json out;
  out["status"] = to_string(solution.status);
  out["converged"] = solution.converged();
  out["reason"] = solution.reason;
  out["method"] = to_string(solution.method);
  out["iterations"] = solution.iterations;
  out["seconds"] = solution.seconds;
  out["rows"] = data.b.size();
  out["rows_left_out"] = data.excluded_rows.size();
  out["columns"] = data.cols();
  out["rank"] = nullptr;
  if (solution.rank >= 0) out["rank"] = solution.rank;
  if (const std::optional<GlmDetails>& glm = solution.glm) {
    out["deviance"] = glm->deviance;
    out["null_deviance"] = glm->null_deviance;
    if (glm->dispersion) out["dispersion"] = *glm->dispersion;
    out["separated_rows"] = list_row_numbers(data, glm->separated_rows);
  } else {
    out["residual_norm"] = solution.residual_norm;
    out["r_squared"] = solution.r_squared;
    out["backward_error"] = solution.backward_error;
  }
  if (solution.ridge) out["ridge"] = *solution.ridge;
  if (solution.cv_error) out["cv_error"] = *solution.cv_error;
  if (solution.lambda) out["lambda"] = *solution.lambda;
  if (solution.duality_gap) out["duality_gap"] = *solution.duality_gap;
  // A multinomial model has an array with the value for each class.
  const std::vector<std::string> class_names = list_class_names(solution);
  const auto write_fits = [&](const char* key, const auto& get_value) {
    for (const sketchls::Result<double>& fit : list_fits(solution)) out[key].push_back(get_value(fit));
    if (class_names.empty()) out[key] = nlohmann::ordered_json(out[key][0]);
  };
  if (!class_names.empty()) out["classes"] = class_names;
  write_fits("intercept", [](const auto& fit) { return fit.intercept; });
  auto& names = out["names"] = nlohmann::ordered_json::array();
  for (Eigen::Index j = 0; j < data.cols(); ++j) names.push_back(data.get_column_name(j));
  write_fits("coefficients", [](const auto& fit) { return to_std_vector(fit.x); });
  if (settings.covariance_type != CovarianceType::None) {
    out["covariance"] = get_covariance_name(settings.covariance_type);
    write_fits("standard_errors", [](const auto& fit) { return to_std_vector(fit.standard_errors); });
    if (settings.intercept)
      write_fits("intercept_standard_error", [](const auto& fit) { return fit.intercept_standard_error; });
  }
  out["notes"] = data.notes;
  return out.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

std::string Report::format_matrix_market() const {
  std::ostringstream out;
  out.precision(std::numeric_limits<double>::max_digits10);
  out << "%%MatrixMarket matrix array real general\n% status " << to_string(solution.status) << '\n';
  const std::vector<std::string> class_names = list_class_names(solution);
  for (std::size_t k = 0; const sketchls::Result<double>& fit : list_fits(solution)) {
    if (!class_names.empty()) out << "% class " << make_printable(class_names[k++]) << '\n';
    if (settings.intercept) out << "% intercept " << fit.intercept << '\n';
  }
  for (std::size_t j = 0; j < data.names.size(); ++j)
    out << "% " << j + 1 << ' ' << make_printable(data.names[j]) << '\n';
  out << data.cols() << ' ' << list_fits(solution).size() << '\n';
  for (const sketchls::Result<double>& fit : list_fits(solution)) {
    for (const double value : fit.x) out << value << '\n';
  }
  return out.str();
}

}  // namespace fit
