// `lasso_cv` skips the limit λ → 0 of its folds if the columns outside the support explain only noise.

#include "lasso/checks.hpp"

namespace lasso_grid_shortcut {

using namespace lasso_checks;

TEST_CASE("lasso_cv: an interior minimum of a tall problem does not hide a better one") {
  enum class Signal { None, SmallColumn, SmallSingularValue };
  const Signal signal = GENERATE(Signal::None, Signal::SmallColumn, Signal::SmallSingularValue);
  CAPTURE(signal);
  auto p = make_lasso_problem({.rows = 600, .cols = 60, .correlation = 0, .noise = 0.5});
  const VectorXd column = make_gaussian_vector(600, 5);
  if (signal != Signal::None) p.b += 0.5 * (p.b - p.A * p.x).norm() * column.normalized();
  p.A.col(59) = 1e-2 * column + p.A.col(58);
  if (signal == Signal::SmallColumn) p.A.col(59) = 1e-6 * column;

  const auto cv = lasso_cv(p.A, p.b, {.path_length = 31});
  const auto expected = lasso_cv(p.A, p.b, {.path_length = 101, .path_ratio = 1e-10});
  CHECK(cv.converged());
  CHECK(cv.mean_error[cv.best] == Catch::Approx(expected.mean_error[expected.best]).epsilon(1e-3));
}

}  // namespace lasso_grid_shortcut
