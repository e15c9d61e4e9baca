#include <cmath>
#include <vector>

#include <Eigen/SVD>

#include "lstsq/checks.hpp"

namespace gradient_descent_tests {

using namespace lstsq_checks;
using Options = GradientDescentOptions<double>;

struct Spectrum {
  double max_eigenvalue;  ///< Of AᵀA.
  double kappa;           ///< The condition number of A.
};

Spectrum compute_spectrum(const MatrixXd& A) {
  const VectorXd sigma = Eigen::JacobiSVD<MatrixXd>(A).singularValues();
  return {sigma[0] * sigma[0], sigma[0] / sigma[sigma.size() - 1]};
}

std::vector<VectorXd> collect_iterates(const Problem<MatrixXd>& p, Options options, int iteration_count) {
  std::vector<VectorXd> iterates{VectorXd::Zero(p.A.cols())};
  options.max_iterations = iteration_count;
  options.callback = [&](const Progress<double>& progress) {
    iterates.push_back(progress.x);
    return true;
  };
  CHECK(gradient_descent(p.A, p.b, options).status == Status::IterationLimit);
  return iterates;
}

TEST_CASE("the three step rules and momentum follow the textbook recurrences", "[solvers][gradient_descent]") {
  const auto p = make_dense_problem({.rows = 300, .cols = 6, .condition = 10});
  const double base_step = 1 / compute_spectrum(p.A).max_eigenvalue;
  const std::vector trials{0.1 * base_step, base_step, 3 * base_step, 30 * base_step};
  const auto check = [&](const Options& options,
                         const std::function<double(const VectorXd&, const VectorXd&)>& choose_step) {
    const auto x = collect_iterates(p, options, 12);
    for (std::size_t k = 0; k < 12; ++k) {
      const VectorXd g = p.A.transpose() * (p.A * x[k] - p.b);
      const VectorXd momentum_term = options.momentum.value_or(0) * (x[k] - x[k > 0 ? k - 1 : 0]);
      check_close(x[k + 1], x[k] - choose_step(x[k], g) * g + momentum_term, 1e-12);
    }
  };
  check({.step = base_step}, [&](const auto&, const auto&) { return base_step; });
  check({.step = base_step, .momentum = 0.7}, [&](const auto&, const auto&) { return base_step; });
  check({.momentum = 0}, [&](const auto&, const auto& g) { return g.squaredNorm() / (p.A * g).squaredNorm(); });
  check({.trial_steps = trials}, [&](const auto& x, const auto& g) {
    return std::ranges::min(trials, {}, [&](double step) { return (p.A * (x - step * g) - p.b).norm(); });
  });
}

TEST_CASE("gradient descent converges at the rates that the condition number gives", "[solvers][gradient_descent]") {
  for (const double condition : {5.0, 10.0, 20.0}) {
    CAPTURE(condition);
    const auto p = make_dense_problem({.rows = 2000, .cols = 60, .condition = condition});
    const auto [max_eigenvalue, kappa] = compute_spectrum(p.A);
    const auto compute_error = [&](const VectorXd& x) { return (p.A * (x - p.x)).norm(); };
    const int steps = static_cast<int>(4 * kappa * kappa);
    const double rate = (kappa * kappa - 1) / (kappa * kappa + 1);
    for (const Options& options :
         {Options{.step = 2 / (max_eigenvalue + max_eigenvalue / kappa / kappa)}, Options{.momentum = 0}}) {
      const auto x = collect_iterates(p, options, steps);
      double max_error_ratio = 0;
      for (int k = 0; k < steps; ++k)
        max_error_ratio = std::max(max_error_ratio, compute_error(x[k + 1]) / compute_error(x[k]));
      CHECK(max_error_ratio <= rate + 1e-9);
      CHECK(1 - compute_error(x[steps]) / compute_error(x[steps - 1]) < 1.2 * (1 - rate));  // and the bound is tight
    }
    const double accelerated_rate = (kappa - 1) / (kappa + 1);
    const auto x = collect_iterates(p, {}, 25);
    for (int k = 0; k <= 25; ++k) CHECK(compute_error(x[k]) <= 2 * std::pow(accelerated_rate, k) * compute_error(x[0]));

    const auto heavy_ball_fit = gradient_descent(
        p.A, p.b,
        {.step = std::pow(1 + accelerated_rate, 2) / max_eigenvalue, .momentum = accelerated_rate * accelerated_rate});
    check_converged_solution(heavy_ball_fit, p.x, 1e-7);
    CHECK(heavy_ball_fit.iterations < 1.4 * std::log(1e-10) / std::log(accelerated_rate));
  }
}

TEST_CASE("with a sketch, the iteration count of gradient descent is independent of the condition number",
          "[solvers][gradient_descent]") {
  for (const double condition : {1.0, 1e4, 1e8}) {
    const auto p = make_dense_problem({.rows = 3000, .cols = 20, .condition = condition});
    const SJLT<double> S(400, 1);
    for (const Options& options : {Options{}, Options{.momentum = 0}, Options{.step = 0.8}}) {
      const auto fit = gradient_descent(p.A, p.b, S, options);
      CHECK(fit.converged());
      CHECK(fit.iterations <= 40);
      check_at_most((p.A * (fit.x - p.x)).norm() / p.b.norm(), 1e-8, "the error in Ax");
    }
  }
}

TEST_CASE("a gradient step that is too large is reported, with a finite x", "[solvers][gradient_descent]") {
  const auto p = make_dense_problem({.rows = 300, .cols = 6, .condition = 3});
  const double max_stable_step = 2 / compute_spectrum(p.A).max_eigenvalue;
  for (const Options& options :
       {Options{.step = 1.01 * max_stable_step}, Options{.step = 1e300},
        Options{.step = 1.6 * max_stable_step, .momentum = 0.5}, Options{.trial_steps = {1e3, 1e4}}}) {
    const auto fit = gradient_descent(p.A, p.b, options);
    CHECK(fit.status == Status::Diverged);
    CHECK(fit.residual_norm == Catch::Approx((p.b - p.A * fit.x).norm()));
  }
  check_converged_solution(gradient_descent(p.A, p.b, {.step = 0.99 * max_stable_step}), p.x, 1e-8);
  check_converged_solution(gradient_descent(p.A, p.b, {.step = 1.4 * max_stable_step, .momentum = 0.5}), p.x, 1e-8);
}

TEST_CASE("gradient descent stops on the true gradient, relative or absolute", "[solvers][gradient_descent]") {
  for (const double scale : {1.0, 1e60}) {
    auto p = make_dense_problem({.rows = 300, .cols = 6, .condition = 5});
    p.A *= scale;
    p.b *= scale;
    const auto compute_gradient_norm = [&](const Result<double>& fit) {
      CHECK(fit.converged());
      return (p.A.transpose() * (p.A * fit.x - p.b)).norm();
    };
    const double absolute_tolerance = 1e-3 * scale * scale;
    const double step = 1 / compute_spectrum(p.A).max_eigenvalue;
    const double absolute = compute_gradient_norm(
        gradient_descent(p.A, p.b, {.step = step, .relative = false, .tolerance = absolute_tolerance}));
    CHECK((absolute <= absolute_tolerance && absolute > 0.9 * absolute_tolerance));
    const double relative = compute_gradient_norm(gradient_descent(p.A, p.b, {.step = step, .tolerance = 1e-4}));
    CHECK(relative / (p.A.transpose() * p.b).norm() == Catch::Approx(0.6e-4).margin(0.4e-4));
  }
}

TEST_CASE("gradient descent does not report false convergence", "[solvers][gradient_descent][cases]") {
  MatrixXd powers(200, 8);
  for (Index j = 0; j < 8; ++j) powers.col(j) = Eigen::ArrayXd::LinSpaced(200, 0, 1).pow(static_cast<double>(j));
  CHECK(gradient_descent(powers, powers.rowwise().sum(), {.max_iterations = 2}).status == Status::IterationLimit);

  // A column of small norm contributes negligibly to the gradient.
  for (const double scale : {1e-12, 1e-170}) {
    auto line = make_line_fit_problem();
    line.A.col(1) *= scale;
    const auto fit = gradient_descent(line.A, line.b, {.max_iterations = 100});
    CHECK(fit.x.allFinite());
    CHECK((!fit.converged() || std::abs(fit.x[1] * scale - 1.1) < 1e-8));
  }

  // An unattainable tolerance gives Stalled and an accurate x before max_iterations.
  const auto p = make_dense_problem({.rows = 300, .cols = 12, .condition = 10, .residual = 10, .rank = 7});
  const auto fit = gradient_descent(p.A, p.b, {.tolerance = 0});
  CHECK(fit.status == Status::Stalled);
  check_close(fit.x, p.x, 1e-11);
}

TEST_CASE("gradient descent rejects options out of range", "[solvers][gradient_descent]") {
  const auto p = make_line_fit_problem();
  const auto check = [&](const char* name, const Options& options) {
    check_rejected(name, [&] { (void)gradient_descent(p.A, p.b, options); });
  };
  check("step", {.step = -1});
  check("step", {.step = 1, .trial_steps = {1}});
  check("trial_steps", {.trial_steps = {1, 0}});
  check("momentum", {.momentum = 1});
  check("tolerance", {.tolerance = -1});
}

}  // namespace gradient_descent_tests
