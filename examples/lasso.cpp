// The LASSO path on correlated columns, and the penalty that cross-validation chooses.

#include <cmath>
#include <print>
#include <string>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

using namespace sketchls;

int main() {
  constexpr Index m = 400;
  constexpr Index n = 120;
  RandomStream random(1);
  const auto normal = [&] { return random.normal(); };
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, normal);
  for (Index j = 1; j < n; ++j) A.col(j) = 0.6 * A.col(j - 1) + 0.8 * A.col(j);
  Eigen::VectorXd x_true = Eigen::VectorXd::Zero(n);
  x_true(Eigen::seqN(10, 5, 20)) << 3, -2, 1.5, -1, 0.75;
  const Eigen::VectorXd b = (A * x_true + 2 * Eigen::VectorXd::NullaryExpr(m, normal)).array() + 10;

  const auto cv = lasso_cv(A, b, {.intercept = true, .standardise = true, .folds = 10});
  const auto& sparsest_fit = cv.path.fits[cv.sparsest];

  const auto print_fit = [&](const char* name, const LassoResult<double>& fit) {
    std::println("{:<26} {:8.1f} {:9} {:10.2f} {:11.2f} {:9.0e}", name, fit.lambda, (fit.x.array() != 0).count(),
                 fit.intercept, (fit.x - x_true).norm(), fit.relative_gap);
  };
  std::println("{:<26} {:>8} {:>9} {:>10} {:>11} {:>9}", "", "lambda", "nonzeros", "intercept", "error in x", "gap");
  print_fit("within one standard error", sparsest_fit);
  print_fit("minimum held-out error", cv);
  print_fit("no penalty", lasso(A, b, 0, {.intercept = true}));

  plot::Panel path_panel{.title = "The path", .x_label = "penalty", .y_label = "coefficient", .log_x = true};
  for (Index j = 0; j < n; ++j) {
    if (x_true[j] == 0) continue;
    const std::string name = "x" + std::to_string(j);
    for (const auto& fit : cv.path.fits) path_panel.add_point(name, fit.lambda, fit.x[j], plot::Style::Lines);
  }
  plot::Panel error_panel{.title = "Ten-fold cross-validation",
                          .x_label = "penalty",
                          .y_label = "held-out mean squared error",
                          .log_x = true};
  for (Index l = 0; l < cv.mean_error.size(); ++l) {
    const auto& fit = cv.path.fits[l];
    const double max_spurious_coefficient = (x_true.array() == 0).select(fit.x.array().abs(), 0).maxCoeff();
    path_panel.add_point("others", fit.lambda, max_spurious_coefficient, plot::Style::Dashed);
    error_panel.add_point("mean", fit.lambda, cv.mean_error[l], plot::Style::Lines);
    error_panel.add_point("plus one standard error", fit.lambda, cv.mean_error[l] + cv.standard_error[l],
                          plot::Style::Dashed);
  }
  error_panel.add_point("minimum", cv.lambda, cv.mean_error[cv.best], plot::Style::Points);
  error_panel.add_point("sparsest within one", sparsest_fit.lambda, cv.mean_error[cv.sparsest], plot::Style::Points);
  std::println("\nWrote {}", plot::save_figure("plots/lasso", {path_panel, error_panel}));
  return cv.converged() ? 0 : 1;
}
