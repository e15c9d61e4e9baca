// A tall least-squares problem, solved by Eigen's QR and by sketchls::lstsq.

#include <chrono>
#include <print>

#include <Eigen/QR>

#include <sketchls/sketchls.hpp>

namespace {

/// Prints the time and the error of `solve`, and returns the time.
double time_solver(const char* name, const Eigen::VectorXd& x_exact, const auto& solve) {
  const auto start = std::chrono::steady_clock::now();
  const Eigen::VectorXd x = solve();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::println("{:<28} {:7.3f} s   relative error {:.1e}", name, seconds, (x - x_exact).norm() / x_exact.norm());
  return seconds;
}

}  // namespace

int main() {
  constexpr Eigen::Index m = 200000;
  constexpr Eigen::Index n = 200;
  sketchls::RandomStream random(1);
  const auto uniform = [&] { return 2 * random.uniform() - 1; };

  // Adjacent columns are highly correlated, as is common in measured data.
  Eigen::MatrixXd A = Eigen::MatrixXd::NullaryExpr(m, n, uniform);
  for (Eigen::Index j = 1; j < n; ++j) A.col(j) = A.col(j - 1) + 0.1 * A.col(j);

  // Every row occurs twice, with opposite noise, so the residual is large but the exact solution is known.
  A.bottomRows(m / 2) = A.topRows(m / 2);
  const Eigen::VectorXd x_exact = Eigen::VectorXd::NullaryExpr(n, uniform);
  const Eigen::VectorXd noise = Eigen::VectorXd::NullaryExpr(m / 2, uniform);
  Eigen::VectorXd b = A * x_exact;
  b.head(m / 2) += noise;
  b.tail(m / 2) -= noise;

  std::println("Minimising |Ax - b| for a {} x {} matrix, with {} thread(s) available\n", m, n, Eigen::nbThreads());
  const double qr_seconds =
      time_solver("A.householderQr().solve(b)", x_exact, [&] { return A.householderQr().solve(b).eval(); });
  sketchls::Result<double> fit;
  const double lstsq_seconds = time_solver("sketchls::lstsq(A, b)", x_exact, [&] {
    fit = sketchls::lstsq(A, b);
    return fit.x;
  });

  std::println("\nlstsq was {:.1f} times as fast. Method: {}; {} after {} iterations, backward error {:.1e}.",
               qr_seconds / lstsq_seconds, to_string(fit.method), to_string(fit.status), fit.iterations,
               fit.backward_error);
  return fit.converged() ? 0 : 1;
}
