// If A is too large to decompose, `ridge_cv` fits the limit of a vanishing ridge on a sample of its folds.

#include <sketchls/ridge_cv.hpp>

#include "lstsq/checks.hpp"

namespace ridge_sampled_limit {

using namespace lstsq_checks;

TEST_CASE("ridge_cv: finds a small singular value that only some folds depend on") {
  // Each column is the indicator of 10 rows. Columns 0 and 1 differ by 1e-6 in two rows, which are in folds 3 and 4.
  constexpr Index n = 1001;
  constexpr Index m = 10 * n;
  Eigen::SparseMatrix<double> A(m, n);
  A.reserve(Eigen::VectorXi::Constant(n, 20));
  RidgeOptions<double> options;
  for (Index i = 0; i < m; ++i) {
    A.insert(i, i < 20 ? 0 : i / 10) = 1;
    if (i < 20) A.insert(i, 1) = i == 3 || i == 4 ? 1 + 1e-6 : 1;
    options.fold_of_row.push_back(static_cast<int>(i % 5));
  }
  A.makeCompressed();
  VectorXd b = A * make_gaussian_vector(n, 1) + 0.1 * make_gaussian_vector(m, 2);
  b.segment(3, 2).array() += 10;
  const auto cv = ridge_cv(A, b, options);
  INFO(cv.reason);
  CHECK(cv.converged());
  CHECK(cv.mean_error[cv.best] < 0.013);  // 0.03 without that direction
}

}  // namespace ridge_sampled_limit
