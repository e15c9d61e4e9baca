// Gradient descent with each step rule, with momentum, and with a sketch as preconditioner.

#include <cmath>
#include <print>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

using namespace sketchls;

int main() {
  constexpr Index m = 5000;
  constexpr Index n = 50;
  RandomStream random(1);
  const auto normal = [&] { return random.normal(); };
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, normal) / std::sqrt(m);
  for (Index j = 0; j < n; ++j) A.col(j) *= std::pow(8, -static_cast<double>(j) / (n - 1));  // ‖A‖ ≈ 1 and κ ≈ 8
  const Eigen::VectorXd b = Eigen::VectorXd::NullaryExpr(m, normal);
  const Eigen::VectorXd x_exact = lstsq(A, b).x;

  plot::Panel step_panel{.title = "Step rules", .x_label = "iteration", .y_label = "relative gradient", .log_y = true};
  plot::Panel momentum_panel = step_panel;
  momentum_panel.title = "Momentum and preconditioning";
  std::println("{:<32} {:<10} {:>10} {:>9}", "", "status", "iterations", "error");
  const auto run_solver = [&](plot::Panel& panel, const char* name, GradientDescentOptions<double> options,
                              const auto&... S) {
    options.callback = [&](const Progress<double>& progress) {
      panel.add_point(name, progress.iteration, progress.error, plot::Style::Lines);
      return true;
    };
    const auto fit = gradient_descent(A, b, S..., options);
    std::println("{:<32} {:<10} {:10} {:9.1e}", name, to_string(fit.status), fit.iterations,
                 (fit.x - x_exact).norm() / x_exact.norm());
  };

  run_solver(step_panel, "constant step 1", {.step = 1});
  run_solver(step_panel, "exact line search", {.momentum = 0});
  run_solver(step_panel, "best of 7 trial steps", {.trial_steps = {0.5, 1, 2, 4, 8, 16, 32}});
  run_solver(step_panel, "constant step 2.5", {.step = 2.5});
  run_solver(momentum_panel, "step 3, momentum 0.62", {.step = 3, .momentum = 0.62});
  run_solver(momentum_panel, "conjugate momentum (default)", {});
  run_solver(momentum_panel, "default with a sketch", {}, SJLT<double>(16 * n));

  std::println("\nWrote {}", plot::save_figure("plots/gradient_descent", {step_panel, momentum_panel}));
}
