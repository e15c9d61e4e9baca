// The default grid of `ridge_cv` contains the minimum of the validation error.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include <sketchls/ridge_cv.hpp>

#include "lstsq/checks.hpp"
#include "ridge/oracle.hpp"

namespace ridge_default_grid {

using namespace lstsq_checks;
using Catch::Matchers::ContainsSubstring;

std::vector<int> make_cyclic_folds(Index row_count, int fold_count) {
  std::vector<int> folds(row_count);
  for (Index i = 0; i < row_count; ++i) folds[i] = static_cast<int>(i % fold_count);
  return folds;
}

/// Each unit has 20 rows, an indicator and a trend from 2000 to 2019. The noise in b has the variance 0.01.
Problem<Eigen::SparseMatrix<double>> make_panel(Index unit_count) {
  constexpr Index period_count = 20;
  const VectorXd slopes = make_gaussian_vector(unit_count, 1);
  Problem<Eigen::SparseMatrix<double>> panel;
  panel.A.resize(unit_count * period_count, 2 * unit_count);
  panel.A.reserve(Eigen::VectorXi::Constant(2 * unit_count, period_count));
  panel.b = 0.1 * make_gaussian_vector(panel.A.rows(), 2);
  for (Index i = 0; i < panel.A.rows(); ++i) {
    const Index unit = i / period_count;
    const auto period = static_cast<double>(i % period_count);
    panel.A.insert(i, 2 * unit) = 1;
    panel.A.insert(i, 2 * unit + 1) = 2000 + period;
    panel.b[i] += slopes[unit] * (period - 10);
  }
  panel.A.makeCompressed();
  return panel;
}

TEST_CASE("ridge_cv: finds the minimum beyond a plateau of a sparse panel") {
  // With more than 1000 columns, folds have no decomposition.
  const auto panel = make_panel(501);
  const auto cv = ridge_cv(panel.A, panel.b, {.folds = 5});
  INFO(cv.reason);
  CHECK(cv.converged());
  CHECK(cv.mean_error[cv.best] == Catch::Approx(0.0115).epsilon(0.05));
  CHECK(cv.r_squared > 0.9996);
}

TEST_CASE("ridge_cv: finds the minimum for a sum of exponentials") {
  const VectorXd t = VectorXd::LinSpaced(10000, 0, 10);
  MatrixXd A(t.size(), 100);
  for (Index j = 0; j < A.cols(); ++j) A.col(j) = (-100 * compute_geometric_term(99 - j, 100, 1e3) * t).array().exp();
  const VectorXd b = t.array().sin().matrix() + 0.01 * make_gaussian_vector(t.size(), 1);
  const auto cv = ridge_cv(A, b);
  INFO(cv.reason);
  CHECK(cv.converged());
  CHECK(cv.mean_error[cv.best] == Catch::Approx(1e-4).epsilon(0.05));
}

TEST_CASE("ridge_cv: no ridge of a dense grid is better, whatever the column scales and the noise") {
  // In the last case the squares of the column norms share no range, so there is no decomposition.
  const auto [scale_ratio, noise] = GENERATE(std::pair(1.0, 1e-10), std::pair(1e40, 0.1), std::pair(1e145, 0.1));
  CAPTURE(scale_ratio, noise);
  MatrixXd A = make_gaussian_matrix(24, 4, 1);
  MatrixXd B(24, 3);
  B << A.col(3) + noise * make_gaussian_vector(24, 2), A.col(0) + noise * make_gaussian_vector(24, 3),
      make_gaussian_vector(24, 4);
  A.leftCols(2) *= scale_ratio;
  const std::vector<int> folds = make_cyclic_folds(24, 3);
  const auto cv = ridge_cv(A, B, {.intercept = true, .fold_of_row = folds});
  CHECK(cv.converged());
  CHECK(std::ranges::is_sorted(cv.ridges, std::greater{}));
  for (Index c = 0; c < B.cols(); ++c) {
    const auto compute_error = [&](double ridge) {
      return ridge_tests::compute_refitted_error(A, B.col(c), {.ridge = ridge, .intercept = true}, folds);
    };
    double min_error = compute_error(0);
    for (int decade = -20; decade < 2 * std::log10(scale_ratio) + 12; ++decade)
      min_error = std::min(min_error, compute_error(std::pow(10.0, decade)));
    CAPTURE(c);
    CHECK(compute_error(cv.ridge[c]) <= 1.03 * min_error);
  }
}

TEST_CASE("ridge_cv: a grid is not extended if it is given, or if its minimum is interior") {
  const MatrixXd A = make_gaussian_matrix(200, 30, 1);
  const VectorXd signal = A * make_gaussian_vector(30, 2);
  const VectorXd b = signal + 3 * make_gaussian_vector(200, 3);
  for (const int folds : {0, 5}) CHECK(ridge_cv(A, b, {.folds = folds}).ridges == ridge_path(A, b).ridges);
  CHECK(ridge_cv(A, signal, {.ridges = {1, 10}}).ridges == std::vector<double>{10, 1});

  const std::vector<double> initial = ridge_path(A, signal, {.path_length = 6}).ridges;
  const auto cv = ridge_cv(A, signal, {.path_length = 6});
  CHECK(std::ranges::mismatch(initial, cv.ridges).in1 == initial.end());
  CHECK(cv.mean_error[cv.best] < 1e-26);
}

TEST_CASE("ridge_cv: extends its grid upward for pure noise") {
  const MatrixXd A = make_gaussian_matrix(20, 3, 1);
  VectorXd b = make_gaussian_vector(20, 2);
  b -= A * lstsq(A, b).x;
  const auto cv = ridge_cv(A, b);
  CHECK(cv.ridge > ridge_path(A, b).ridges.front());
  CHECK(cv.mean_error[cv.best] == Catch::Approx(b.squaredNorm() / 20).epsilon(1e-6));
}

TEST_CASE("ridge_cv: the reason names the fold and the ridge") {
  // Without fold 5, only rows of negligible weight tell the two columns apart.
  const MatrixXd A{{1, 1}, {1, 2}, {2, 1}, {1, 0}, {0, 1}, {1, 1}};
  const VectorXd b{{2, 3, 3, 1, 1, 2}};
  const VectorXd weights{{1e40, 1, 1, 1e40, 1e40, 1e40}};
  const auto cv = ridge_cv(A, b, {.ridges = {0}, .weights = weights, .fold_of_row = {0, 0, 0, 5, 5, 0}});
  CHECK(cv.status == Status::Stalled);
  CHECK_THAT(cv.reason, ContainsSubstring("without fold 5") && ContainsSubstring("at ridge = 0: "));
  CHECK(ridge_cv(A, b).reason.empty());
}

}  // namespace ridge_default_grid
