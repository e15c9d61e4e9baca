#pragma once

#include <cmath>
#include <concepts>
#include <vector>

#include <Eigen/SparseCore>

#include <sketchls/core/result.hpp>

#include "support/problems.hpp"

namespace support {

/// The terms that a regression adds to min ‖Ax − b‖.
struct RegressionSpec {
  double ridge = 0;
  bool intercept = false;
  Eigen::VectorXd weights{};
};

/// Uniform on [0.5, 1.5], except that every seventh is zero.
inline Eigen::VectorXd make_random_weights(Index rows, std::uint64_t seed) {
  sketchls::RandomStream rng(seed);
  Eigen::VectorXd weights(rows);
  for (Index i = 0; i < rows; ++i) weights(i) = i % 7 == 3 ? 0 : 0.5 + rng.uniform();
  return weights;
}

/// The equivalent ordinary least-squares problem, with the matrix [√W·A, √W·1; √ridge·I, 0]. Its x is left empty.
template <AnyMatrix Mat>
Problem<Mat> make_explicit_problem(const Mat& A, const Eigen::VectorX<typename Mat::Scalar>& b,
                                   const RegressionSpec& terms) {
  using T = typename Mat::Scalar;
  const Index m = A.rows();
  const Index n = A.cols();
  Eigen::VectorX<T> root_weights = Eigen::VectorX<T>::Ones(m);
  if (terms.weights.size() > 0) root_weights = terms.weights.cwiseSqrt().cast<T>();
  const auto damping = static_cast<T>(std::sqrt(terms.ridge));

  Problem<Mat> problem{Mat(terms.ridge > 0 ? m + n : m, terms.intercept ? n + 1 : n), {}, {}};
  problem.b.setZero(problem.A.rows());
  problem.b.head(m) = root_weights.cwiseProduct(b);
  if constexpr (AnyDense<Mat>) {
    problem.A.setZero();
    problem.A.topLeftCorner(m, n) = root_weights.asDiagonal() * A;
    if (terms.intercept) problem.A.col(n).head(m) = root_weights;
    for (Index i = m; i < problem.A.rows(); ++i) problem.A(i, i - m) = damping;
  } else {
    std::vector<Eigen::Triplet<T, Index>> entries;
    for (Index k = 0; k < A.outerSize(); ++k) {
      for (typename Mat::InnerIterator it(A, k); it; ++it) {
        entries.emplace_back(it.row(), it.col(), root_weights(it.row()) * it.value());
      }
    }
    for (Index i = 0; terms.intercept && i < m; ++i) entries.emplace_back(i, n, root_weights(i));
    for (Index i = m; i < problem.A.rows(); ++i) entries.emplace_back(i, i - m, damping);
    problem.A.setFromTriplets(entries.begin(), entries.end());
  }
  return problem;
}

/// The fit's x followed by its intercept, if any: the column order of `make_explicit_problem`.
template <std::derived_from<sketchls::Summary> Fit>
auto concatenate_unknowns(const Fit& fit, const RegressionSpec& terms) {
  auto x = fit.x;
  if (terms.intercept) {
    x.conservativeResize(x.size() + 1);
    x(x.size() - 1) = fit.intercept;
  }
  return x;
}

}  // namespace support
