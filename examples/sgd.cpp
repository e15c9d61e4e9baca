// Stochastic gradient descent: the row sampling rules, and the variants that reduce the noise from a nonzero residual.

#include <cmath>
#include <print>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

using namespace sketchls;

int main() {
  constexpr Index m = 5000;
  constexpr Index n = 40;
  RandomStream random(1);
  const auto normal = [&] { return random.normal(); };
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, normal);
  for (Index i = 0; i < m; ++i) A.row(i) *= std::exp(0.7 * normal());  // rows with varying norms
  Eigen::VectorXd b = A * Eigen::VectorXd(Eigen::VectorXd::NullaryExpr(n, normal));

  const auto run_solver = [&](plot::Panel& panel, const char* name, SgdOptions<double> options, const auto&... S) {
    const Eigen::VectorXd x_exact = lstsq(A, b).x;
    const auto compute_error = [&](const Eigen::VectorXd& x) { return (x - x_exact).norm() / x_exact.norm(); };
    options.max_iterations = 30;
    options.callback = [&](const Progress<double>& progress) {
      panel.add_point(name, progress.iteration * static_cast<double>(options.epoch_rows), compute_error(progress.x),
                      plot::Style::Lines);
      return true;
    };
    const auto fit = sgd(A, b, S..., options);
    std::println("  {:<28} {:<16} {:10} {:9.1e}", name, to_string(fit.status), fit.iterations * options.epoch_rows,
                 compute_error(fit.x));
  };
  const auto start_panel = [](const char* title) {
    std::println("{:<30} {:<16} {:>10} {:>9}", title, "status", "rows drawn", "error");
    return plot::Panel{.title = title, .x_label = "rows drawn", .y_label = "relative error in x", .log_y = true};
  };

  using enum SgdVariant;
  plot::Panel sampling_panel = start_panel("No residual: plain steps");
  run_solver(sampling_panel, "uniform", {.variant = Plain, .sampling = Sampling::Uniform, .epoch_rows = 100});
  run_solver(sampling_panel, "partially biased",
             {.variant = Plain, .sampling = Sampling::PartiallyBiased, .epoch_rows = 100});
  run_solver(sampling_panel, "row norms (Kaczmarz)", {.variant = Plain, .epoch_rows = 100});

  b += Eigen::VectorXd::NullaryExpr(m, normal);
  plot::Panel variant_panel = start_panel("With a residual");
  run_solver(variant_panel, "plain", {.variant = Plain, .epoch_rows = 2000});
  run_solver(variant_panel, "averaged", {.variant = Averaged, .epoch_rows = 2000});
  run_solver(variant_panel, "variance reduced (default)", {.epoch_rows = 2000});
  run_solver(variant_panel, "default with a sketch", {.epoch_rows = 2000}, SJLT<double>(8 * n));

  std::println("\nWrote {}", plot::save_figure("plots/sgd", {sampling_panel, variant_panel}));
}
