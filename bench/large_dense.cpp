// Dense problems with thousands of columns: square or nearly square, or with a ridge.
#include <cmath>
#include <numbers>

#include "support/sketchls_solver.hpp"

namespace large_dense_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;

const Target square_target{.title = "3000 columns and m ≤ 5n: speedup over dgeqrt", .min_value = 1};
const Target ridge_target{.title = "A ridge on random Fourier features: speedup over the BLAS normal equations",
                          .min_value = 2};

/// Random Fourier features √(2/n)·cos(ωᵀt + φ) of points t in 20 dimensions, for a Gaussian kernel whose bandwidth is
/// about the distance between points.
struct FourierFeatures {
  MatrixXd A;
  Eigen::VectorXd b;

  FourierFeatures(Index m, Index n) {
    constexpr Index dimensions = 20;
    const MatrixXd points = support::make_gaussian_matrix(m, dimensions, 1);
    baselines::multiply_matrices(points,
                                 support::make_gaussian_matrix(dimensions, n, 2) / std::sqrt(double{dimensions}), A);
    sketchls::RandomStream random(3);
    for (Index j = 0; j < n; ++j) {
      const double phase = 2 * std::numbers::pi * random.uniform();
      A.col(j) = std::sqrt(2 / static_cast<double>(n)) * (A.col(j).array() + phase).cos();
    }
    b = points.col(0).array().sin() * points.col(1).array() + 0.1 * support::make_gaussian_matrix(m, 1, 4).array();
  }

  /// ‖Aᵀ(b − Ax) − μx‖/(‖A‖_F(‖A‖_F‖x‖ + ‖b‖)). The factorisation for a backward error would take longer than the
  /// benchmarks.
  [[nodiscard]] double compute_error(const Eigen::VectorXd& x, double mu) const {
    const Eigen::VectorXd r = b - A * x;
    return (A.transpose() * r - mu * x).norm() / (A.norm() * (A.norm() * x.norm() + b.norm()));
  }
};

void declare_ridge(Index m, Index n) {
  Comparison comparison("fourier_ridge/" + format_shape(m, n),
                        [=] { return FourierFeatures(shrink_size(m), shrink_size(n)); });
  for (const double mu : {100.0, 1.0, 0.01}) {
    comparison.add("ridge_" + format_power_of_ten(mu), [mu](FourierFeatures& p, Measurement& measurement) {
      const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.b, {.ridge = mu}); });
      measurement.record_error(p.compute_error(fit.x, mu), support::backward_error_limit<double>);
      record_summary(measurement, fit);
    });
    comparison.add_speedup(ridge_target, "ridge_" + format_power_of_ten(mu), {"normal_equations"});
  }
  comparison.add_baseline("normal_equations", [](FourierFeatures& p, Measurement& measurement) {
    const Eigen::VectorXd x = measurement.time_call([&] {
      MatrixXd G;
      Eigen::VectorXd c;
      baselines::form_normal_equations(p.A, p.b, G, c);
      G.diagonal().array() += 1;
      baselines::factor_cholesky(G);
      const auto R = std::as_const(G).triangularView<Eigen::Upper>();
      return Eigen::VectorXd(R.solve(R.transpose().solve(c)));
    });
    measurement.metrics["error"] = p.compute_error(x, 1);
  });
}

const Group group([] {
  for (const Index rows : {3000, 6000, 15000}) {
    auto comparison = make_dense_comparison("square", {.rows = rows, .cols = 3000, .condition = 1e9});
    add_lstsq(comparison);
    comparison.add_speedup(square_target, "lstsq",
                           {add_lapack(comparison, "geqrt", &baselines::Lapack<double>::geqrt)});
  }
  declare_ridge(20000, 5000);
});

}  // namespace large_dense_bench
