// Least squares from a sample of the rows: the excess over the optimal residual, by sampling rule and sample size.

#include <algorithm>
#include <print>
#include <utility>
#include <vector>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

using namespace sketchls;

namespace {

/// The median over 9 seeds of residual_norm/`optimal_residual` − 1.
double compute_median_excess(const Eigen::MatrixXd& A, const Eigen::VectorXd& b, double optimal_residual,
                             RowSamplingOptions options) {
  std::vector<double> excess;
  for (options.seed = 0; options.seed < 9; ++options.seed)
    excess.push_back(row_sampling_ls(A, b, options).residual_norm / optimal_residual - 1);
  std::ranges::sort(excess);
  return excess[4];
}

plot::Panel compare_rules(const char* title, const Eigen::MatrixXd& A, const Eigen::VectorXd& b) {
  plot::Panel panel{.title = title,
                    .x_label = "rows sampled",
                    .y_label = "residual / optimal residual − 1",
                    .log_x = true,
                    .log_y = true};
  const double optimal_residual = lstsq(A, b).residual_norm;
  std::println("\n{:<28} {:>12} {:>12} {:>12}", title, "100 rows", "6400 rows", "default size");
  for (const auto& [name, rule] : {std::pair{"uniform", Sampling::Uniform}, std::pair{"row norms", Sampling::RowNorms},
                                   std::pair{"leverage (default)", Sampling::Leverage}}) {
    for (int rows = 100; rows <= 6400; rows *= 2)
      panel.add_point(name, rows, compute_median_excess(A, b, optimal_residual, {.sampling = rule, .rows = rows}));
    const std::vector<double>& excess = panel.series.back().y;
    std::println("  {:<26} {:12.2g} {:12.2g} {:12.2g}", name, excess.front(), excess.back(),
                 compute_median_excess(A, b, optimal_residual, {.sampling = rule}));
  }
  return panel;
}

}  // namespace

int main() {
  constexpr Index m = 50000;
  constexpr Index n = 20;
  RandomStream random(1);
  const auto uniform = [&] { return random.uniform(); };
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, uniform);
  const Eigen::VectorXd b = Eigen::VectorXd::NullaryExpr(m, uniform);

  std::println("Residual / optimal residual - 1, for {} x {} matrices (median of 9 seeds)", m, n);
  const plot::Panel incoherent = compare_rules("Similar leverage scores", A, b);

  // One row has leverage near 1, although its norm is typical: it holds the only large entry of the last column.
  A.col(n - 1) *= 1e-6;
  A(m / 2, n - 1) = 1;
  const plot::Panel coherent = compare_rules("One row with leverage near 1", A, b);

  std::println("\nWrote {}", plot::save_figure("plots/sampling", {incoherent, coherent}));
}
