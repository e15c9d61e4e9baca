// Randomized preconditioning: a small sketch bounds the condition number of AM for any A, in a direct or iterative
// solve.

#include <cmath>
#include <print>
#include <string>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

using namespace sketchls;

int main() {
  constexpr Index m = 10000;
  constexpr Index n = 50;
  RandomStream random(1);
  const auto normal = [&] { return random.normal(); };
  const Eigen::MatrixXd G = Eigen::MatrixXd::NullaryExpr(m, n, normal);
  const Eigen::VectorXd b = Eigen::VectorXd::NullaryExpr(m, normal);
  const Eigen::VectorXd v = Eigen::VectorXd::NullaryExpr(n, normal).normalized();

  // Singular values from 1 to about 1/κ, and a reflection so that scaling the columns does not help.
  const auto make_matrix = [&](double kappa) {
    Eigen::MatrixXd A = G;
    for (Index j = 0; j < n; ++j) A.col(j) *= std::pow(kappa, -static_cast<double>(j) / (n - 1));
    return Eigen::MatrixXd(A - 2 * (A * v) * v.transpose());
  };

  plot::Panel condition_panel{.title = "A Gaussian sketch of n + 4 rows",
                              .x_label = "condition number of A",
                              .y_label = "condition number of AM",
                              .log_x = true,
                              .log_y = true};
  std::println("A is {} x {}; the bound 10(n + 4) is {}.\n", m, n, 10 * (n + 4));
  std::println("{:>8} {:>9} {:>30}", "cond(A)", "cond(AM)", "direct solve's backward error");
  for (int power = 0; power <= 10; power += 2) {
    const double kappa = std::pow(10, power);
    const Eigen::MatrixXd A = make_matrix(kappa);
    for (int trial = 0; trial < 8; ++trial) {
      const RandomizedPreconditioner M(A, GaussianSketch<double>(n + 4, random.bits()));
      condition_panel.add_point("one sketch", kappa, M.condition_estimate(A), plot::Style::Points);
    }
    condition_panel.add_point("10(n + 4)", kappa, 10 * (n + 4), plot::Style::Dashed);
    std::println("{:8.0e} {:9.1f} {:30.1e}", kappa, condition_panel.series[0].y.back(),
                 preconditioned_ls(A, b, {.direct = true}).backward_error);
  }

  plot::Panel convergence_panel{
      .title = "Iterating at condition number 1e8", .x_label = "iteration", .y_label = "backward error", .log_y = true};
  const Eigen::MatrixXd A = make_matrix(1e8);
  std::println("\n{:>11} {:>11}", "sketch rows", "iterations");
  for (const Index d : {n + 4, 2 * n, 4 * n, 16 * n}) {
    const auto record_progress = [&](const Progress<double>& progress) {
      convergence_panel.add_point(std::to_string(d) + " rows", progress.iteration, progress.error, plot::Style::Lines);
      return true;
    };
    std::println("{:11} {:11}", d,
                 preconditioned_ls(A, b, GaussianSketch<double>(d), {.callback = record_progress}).iterations);
  }
  std::println("\nWrote {}", plot::save_figure("plots/preconditioning", {condition_panel, convergence_panel}));
}
