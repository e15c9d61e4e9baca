// Fits a linear or generalized linear model to a CSV, LIBSVM or Matrix Market file. See docs/fit.md.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <concepts>
#include <csignal>
#include <filesystem>
#include <format>
#include <iostream>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>

#include "fit/output_file.hpp"
#include "fit/read/number.hpp"
#include "fit/read/read.hpp"
#include "fit/report.hpp"
#include "fit/solve.hpp"
#include "fit/status_line.hpp"

namespace fit {
namespace {

enum ExitCode { Converged = 0, NotConverged = 1, Rejected = 2 };

struct CommandLine {
  std::string path;
  Selection selection;
  Settings settings;
  bool json = false;
  std::string output;
};

bool parse_non_negative(const std::string& text, double& value) {
  return parse_number(text, value) && std::isfinite(value) && value >= 0;
}

std::string validate_non_negative(const std::string& text) {
  double value = 0;
  return parse_non_negative(text, value) ? "" : quote_for_message(text) + " is not a finite non-negative number";
}

/// Adds an option that sets `target` to one of `choices`. Matching ignores letter case and treats _ as -.
template <std::copyable Value>
CLI::Option* add_choice(CLI::App& app, const std::string& option, auto& target,
                        const std::vector<std::pair<std::string, Value>>& choices) {
  std::string choice_names;
  for (const auto& choice : choices) choice_names += (choice_names.empty() ? "" : ", ") + choice.first;
  const auto set_choice = [=, &target](const std::string& argument) {
    std::string normalized = to_lowercase(argument);
    std::ranges::replace(normalized, '_', '-');
    const auto match = std::ranges::find(choices, normalized, &std::pair<std::string, Value>::first);
    if (match == choices.end())
      throw CLI::ValidationError(option, quote_for_message(argument) + " is not one of " + choice_names);
    target = match->second;
  };
  return app.add_option_function<std::string>(option, set_choice, choice_names)->type_name("NAME");
}

/// Adds an option that sets `penalty` to a number, or sets `cross_validate` if its argument is "cv".
void add_penalty(CLI::App& app, const std::string& option, const std::string& symbol, const std::string& help,
                 auto& penalty, bool& cross_validate) {
  const auto parse_penalty = [option, &penalty, &cross_validate](const std::string& text) {
    cross_validate = to_lowercase(text) == "cv";
    if (cross_validate) return;
    double value = 0;
    if (!parse_non_negative(text, value))
      throw CLI::ValidationError(option, quote_for_message(text) + " is neither cv nor a finite non-negative number");
    penalty = value;
  };
  app.add_option_function<std::string>(option, parse_penalty, help + "; cv cross-validates " + symbol)
      ->type_name(symbol + "|cv");
}

void declare_options(CLI::App& app, CommandLine& command_line) {
  const CLI::Validator non_negative_validator(validate_non_negative, "");
  Selection& input = command_line.selection;
  Settings& settings = command_line.settings;
  app.get_formatter()->column_width(34);
  app.add_option("file", command_line.path, "A CSV or TSV table, a LIBSVM file, or a Matrix Market matrix")->required();

  app.option_defaults()->group("Input");
  app.add_option("--target", input.target, "The table's column to predict")->type_name("NAME");
  app.add_option("--rhs", input.rhs, "The right-hand side of a Matrix Market matrix")->type_name("FILE");
  app.add_option("--weights", input.weights, "Row weights: a table's column, or a Matrix Market file")
      ->type_name("NAME|FILE");
  app.add_option("--drop", input.drop, "Columns to exclude")->type_name("NAME,NAME")->allow_extra_args(false);
  app.add_option("--categorical", input.categorical, "Columns whose every value is a category")
      ->type_name("NAME,NAME")
      ->allow_extra_args(false);
  app.add_flag("--decimal-comma", input.decimal_comma, "Read 1,234 as 1.234");
  using enum ThousandsSeparator;
  add_choice<ThousandsSeparator>(
      app, "--thousands", input.thousands,
      {{"comma", Comma}, {"point", Point}, {"space", Space}, {"apostrophe", Apostrophe}, {"none", None}})
      ->transform(
          CLI::Transformer({{",", "comma"}, {".", "point"}, {" ", "space"}, {"'", "apostrophe"}}).description(""));
  app.add_option("--missing", input.missing, "A cell that marks a missing value, as in --missing=-999; repeatable")
      ->type_name("TEXT")
      ->allow_extra_args(false);
  app.add_flag_callback(
      "--no-header", [&] { input.header = false; }, "The first row is data; number the columns from 1");
  app.add_flag_callback(
         "--header", [&] { input.header = true; }, "The header's names are numbers, such as years")
      ->excludes("--no-header");

  app.option_defaults()->group("Model");
  add_choice<Family>(app, "--family", settings.family,
                     {{"gaussian", Family::Gaussian},
                      {"binomial", Family::Binomial},
                      {"multinomial", Family::Multinomial},
                      {"poisson", Family::Poisson},
                      {"gamma", Family::Gamma},
                      {"tweedie", Family::Tweedie},
                      {"huber", Family::Huber}});
  app.add_option("--power", settings.power, "The variance power of tweedie, from 1 to 2 (1.5)")
      ->type_name("P")
      ->check(CLI::Range(1.0, 2.0));
  app.add_option("--offset", input.offset, "A term of the linear predictor, such as the log of an exposure")
      ->type_name("NAME|FILE");
  app.add_flag_callback(
      "--intercept", [&] { input.intercept = true; }, "Fit an intercept (default for tables and LIBSVM)");
  app.add_flag_callback(
         "--no-intercept", [&] { input.intercept = false; }, "Fit no intercept (default for Matrix Market)")
      ->excludes("--intercept");
  add_penalty(app, "--ridge", "MU", "Minimise |Ax - b|^2 + MU |x|^2", settings.ridge, settings.cross_validate_ridge);
  add_penalty(app, "--lasso", "LAMBDA", "Minimise |Ax - b|^2 / 2 + LAMBDA |x|_1", settings.lambda,
              settings.cross_validate_lambda);
  app.add_flag("--non-negative", settings.non_negative, "Constrain the coefficients to be non-negative");
  app.add_flag("--standardise,--standardize", settings.standardise, "Penalise as if each column had unit variance");

  app.option_defaults()->group("Standard errors");
  const auto request_covariance = [&](CovarianceType kind) {
    settings.covariance_type = std::max(settings.covariance_type, kind);
  };
  app.add_flag_callback(
      "--standard-errors", [=] { request_covariance(CovarianceType::Classical); }, "Report classical standard errors");
  app.add_flag_callback(
      "--robust", [=] { request_covariance(CovarianceType::Robust); }, "Let each row have its own variance (HC1)");
  app.add_option("--cluster", input.cluster, "Let rows that share a value of this column be correlated")
      ->type_name("NAME|FILE")
      ->each([=](const std::string& name) {
        if (name.empty()) throw CLI::ValidationError("the name is empty");
        request_covariance(CovarianceType::Clustered);
      });

  app.option_defaults()->group("Method");
  add_choice<Solver>(app, "--solver", settings.solver,
                     {{"auto", Solver::Automatic},
                      {"qr", Solver::QR},
                      {"preconditioned", Solver::Preconditioned},
                      {"sketch-and-solve", Solver::SketchAndSolve},
                      {"row-sampling", Solver::RowSampling},
                      {"gradient-descent", Solver::GradientDescent},
                      {"sgd", Solver::SGD},
                      {"ihs", Solver::IHS}});
  add_choice<Sketch>(
      app, "--sketch", settings.sketch,
      {{"sjlt", Sketch::SJLT}, {"countsketch", Sketch::Count}, {"gaussian", Sketch::Gaussian}, {"srht", Sketch::SRHT}});
  app.add_option("--sketch-rows", settings.sketch_rows, "Rows of the sketch")
      ->type_name("D")
      ->check(non_negative_validator);
  app.add_option("--seed", settings.seed, "Seed of all random choices")->type_name("N")->check(non_negative_validator);
  app.add_option("--tolerance", settings.tolerance, "The convergence tolerance")
      ->type_name("E")
      ->check(non_negative_validator);
  app.add_option("--max-iterations", settings.max_iterations, "The maximum number of iterations")
      ->type_name("N")
      ->check(non_negative_validator);

  app.option_defaults()->group("Output");
  app.add_flag("--json", command_line.json, "Print the result as JSON");
  app.add_option("--output", command_line.output, "Also write the coefficients as a Matrix Market vector")
      ->type_name("FILE");
}

ExitCode run_fit(CommandLine& command_line) {
  const Family family = command_line.settings.family;
  command_line.selection.allows_text_target = family == Family::Binomial || family == Family::Multinomial;
  command_line.settings.has_offset = !command_line.selection.offset.empty();
  validate_settings(command_line.settings);
  std::optional<OutputFile> output;
  if (!command_line.output.empty()) {
    for (const std::string& input : {command_line.path, command_line.selection.rhs, command_line.selection.weights,
                                     command_line.selection.cluster, command_line.selection.offset}) {
      std::error_code ignored_error;
      if (std::filesystem::equivalent(input, command_line.output, ignored_error))
        throw std::runtime_error("--output would overwrite the input " + make_printable(input));
    }
    output.emplace(command_line.output);
  }

  std::optional<StatusLine> status(std::in_place, "reading");
  Dataset data = read_dataset(command_line.path, command_line.selection);

  status->set_activity("solving");
  command_line.settings.intercept = command_line.selection.intercept.value_or(data.default_intercept);
  command_line.settings.on_progress = [&](int iteration, double error) {
    status->set_activity(std::format("solving: iteration {}, error {:.2}", iteration, error));
  };
  const auto start = std::chrono::steady_clock::now();
  Solution solution = fit_model(data, command_line.settings);
  solution.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  status.reset();
  data.notes.insert(data.notes.end(), solution.notes.begin(), solution.notes.end());

  const Report report{data, command_line.settings, solution};
  if (!(std::cout << (command_line.json ? report.format_json() : report.format_text()) << std::flush)) {
    throw std::runtime_error("cannot write to standard output");
  }
  if (output) output->write_text(report.format_matrix_market());
  if (solution.converged()) return Converged;
  std::cerr << "fit: did not converge: " << to_string(solution.status) << (solution.reason.empty() ? "" : ": ")
            << solution.reason << '\n';
  return NotConverged;
}

}  // namespace
}  // namespace fit

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding RLIMIT_FSIZE then fails with EFBIG, which is reported.
  CLI::App app("Fits a linear model by least squares or LASSO, or a generalized linear model.", "./run fit");
  fit::CommandLine command_line;
  fit::declare_options(app, command_line);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : fit::Rejected;
  }
  return fit::run_fit(command_line);
} catch (const std::bad_alloc&) {
  std::cerr << "fit: out of memory\n";
  return fit::Rejected;
} catch (const std::exception& error) {
  std::cerr << "fit: " << error.what() << '\n';
  return fit::Rejected;
}
