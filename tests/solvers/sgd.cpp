// The seeds are fixed, and each statistical check has a margin of at least five standard deviations.
#include <cmath>

#include <Eigen/SVD>

#include "lstsq/checks.hpp"

namespace sgd_tests {

using namespace lstsq_checks;
using Options = SgdOptions<double>;
using enum SgdVariant;

/// A consistent problem in which every fiftieth row is scaled by 30.
Problem<MatrixXd> make_uneven_row_norm_problem() {
  auto p = make_dense_problem({.rows = 1000, .cols = 8, .residual = 0});
  for (Index i = 0; i < 1000; i += 50) p.A.row(i) *= 30;
  p.b = p.A * p.x;
  return p;
}

/// The mean of ‖x − x*‖²/‖x*‖² over seeds, after one epoch.
double compute_mean_squared_error(const Problem<MatrixXd>& p, Options options, int seed_count) {
  double sum = 0;
  options.max_iterations = 1;
  for (int seed = 0; seed < seed_count; ++seed) {
    options.seed = seed;
    sum += std::pow(compute_relative_error(sgd(p.A, p.b, options).x, p.x), 2);
  }
  return sum / seed_count;
}

TEST_CASE("the alias table draws with the given weights", "[solvers][sgd]") {
  Eigen::ArrayXd weights = make_gaussian_vector(203, 1).array().square();
  weights.segment(64, 70).setZero();
  weights[202] = 100;
  const sketchls::detail::AliasTable table(weights, 64);
  constexpr int draw_count = 400000;
  Eigen::ArrayXd counts = Eigen::ArrayXd::Zero(203);
  RandomStream random(1);
  for (int k = 0; k < draw_count; ++k) {
    const Index run = table.draw_run(random.bits());
    counts[64 * run + table.draw_within_run(run, random.bits())] += 1;
  }
  const Eigen::ArrayXd expected = weights * draw_count / weights.sum();
  CHECK(((counts - expected).abs() <= 6 * expected.sqrt() + 3).all());
  CHECK(counts.segment(64, 70).sum() == 0);
}

TEST_CASE("a stochastic step is an unbiased gradient step under every rule", "[solvers][sgd]") {
  const MatrixXd A{{1, 0}, {1, 1}, {2, -1}, {0, 3}, {0.5, 0.5}};
  const VectorXd b{{1, 3, 2, 5, -4}};
  for (const Sampling rule : {Sampling::Uniform, Sampling::RowNorms, Sampling::PartiallyBiased, Sampling::Leverage}) {
    for (const Index batch : {1, 3}) {
      constexpr int seed_count = 2000;
      MatrixXd steps(2, seed_count);
      for (int seed = 0; seed < seed_count; ++seed) {
        // Read the step in the callback, because the result is x = 0 if that has a smaller residual.
        const auto record_step = [&](const Progress<double>& progress) {
          steps.col(seed) = progress.x;
          return false;
        };
        static_cast<void>(sgd(A, b,
                              {.variant = Plain,
                               .sampling = rule,
                               .step = 0.01,
                               .batch_size = batch,
                               .epoch_rows = batch,
                               .seed = static_cast<Seed>(seed),
                               .callback = record_step}));
      }
      const MatrixXd errors = steps.colwise() - 0.01 * A.transpose() * b;
      CHECK((errors.rowwise().sum().array().abs() < 5 * errors.rowwise().norm().array()).all());
    }
  }
}

TEST_CASE("plain steps are Kaczmarz's projections, and shrink the error at the expected rate", "[solvers][sgd]") {
  const auto p = make_dense_problem({.rows = 400, .cols = 10, .condition = 4, .residual = 0});
  const VectorXd first_iterate = sgd(p.A, p.b, {.variant = Plain, .epoch_rows = 1, .max_iterations = 1}).x;
  const VectorXd step_sizes = p.b.cwiseQuotient(p.A.rowwise().squaredNorm());
  CHECK(((step_sizes.asDiagonal() * p.A).rowwise() - first_iterate.transpose()).rowwise().norm().minCoeff() < 1e-13);

  // E[eeᵀ] evolves linearly, which gives the expected error exactly; Strohmer and Vershynin's rate bounds it.
  const double rate = 1 - std::pow(Eigen::JacobiSVD<MatrixXd>(p.A).singularValues()[9] / p.A.norm(), 2);
  const MatrixXd H = p.A.transpose() * p.A / p.A.squaredNorm();
  MatrixXd E = p.x * p.x.transpose() / p.x.squaredNorm();
  for (Index k = 1; k <= 60; ++k) {
    const VectorXd row_variances =
        (p.A * E).cwiseProduct(p.A).rowwise().sum().cwiseQuotient(p.A.rowwise().squaredNorm());
    E += (p.A.transpose() * row_variances.asDiagonal() * p.A / p.A.squaredNorm() - H * E - E * H).eval();
    if (k % 20 != 0) continue;
    const double measured = compute_mean_squared_error(p, {.variant = Plain, .epoch_rows = k}, 400);
    CHECK(measured == Catch::Approx(E.trace()).epsilon(0.15));
    CHECK(measured < std::pow(rate, k));
  }
}

TEST_CASE("weighted sampling converges faster than uniform sampling when row norms differ", "[solvers][sgd]") {
  const auto p = make_uneven_row_norm_problem();
  const auto compute_error = [&](Sampling rule) {
    return compute_mean_squared_error(p, {.variant = Plain, .sampling = rule, .epoch_rows = 300}, 20);
  };
  const double uniform = compute_error(Sampling::Uniform);
  CHECK(compute_error(Sampling::RowNorms) < 1e-3 * uniform);
  CHECK(compute_error(Sampling::PartiallyBiased) < 1e-2 * uniform);
}

TEST_CASE("with a residual, plain steps stall, averaging keeps reducing the error and the default converges",
          "[solvers][sgd]") {
  const auto p = make_dense_problem({.rows = 2000, .cols = 30, .condition = 2, .residual = 1});
  const auto compute_error = [&](SgdVariant variant, int epochs) {
    const auto fit = sgd(p.A, p.b, {.variant = variant, .max_iterations = epochs});
    CHECK(fit.status == Status::IterationLimit);
    return compute_relative_error(fit.x, p.x);
  };
  CHECK(compute_error(Plain, 200) > 0.3 * compute_error(Plain, 2));
  CHECK(compute_error(Averaged, 200) < 0.3 * compute_error(Averaged, 2));
  CHECK(compute_error(Averaged, 200) < 0.05 * compute_error(Plain, 200));
  const auto fit = sgd(p.A, p.b);
  check_converged_solution(fit, p.x, 1e-9);
  CHECK(fit.iterations < 25);
}

TEST_CASE("sgd converges with every variant, rule and batch size, dense and sparse", "[solvers][sgd]") {
  const auto p = make_sparse_problem({.rows = 600, .cols = 20, .nonzeros_per_row = 5, .residual = 0});
  const MatrixXd dense = p.A;
  for (const SgdVariant variant : {VarianceReduced, Averaged, Plain}) {
    for (const Sampling rule : {Sampling::Uniform, Sampling::RowNorms, Sampling::PartiallyBiased, Sampling::Leverage}) {
      for (const Index batch : {1, 7, 100000}) {
        CAPTURE(variant, rule, batch);
        const Options options{.variant = variant, .sampling = rule, .batch_size = batch, .tolerance = 1e-5};
        check_converged_solution(sgd(p.A, p.b, options), p.x, 1e-4);
        check_converged_solution(sgd(dense, p.b, options), p.x, 1e-4);
        Options from_zero = options;
        from_zero.guess.setZero(20);
        check_converged_solution(sgd(dense, p.b, SJLT<double>(200), from_zero), p.x, 1e-4);
      }
    }
  }
}

TEST_CASE("sgd takes the same steps on an implicitly centred sparse matrix as on its dense copy", "[solvers][sgd]") {
  auto p = make_sparse_problem<SparseRowMajor<Complex>>({.rows = 500, .cols = 30, .nonzeros_per_row = 4});
  p.A.coeffs() += Complex(1, 2);
  const LessRankOne<Complex> A(as_operator(p.A), make_gaussian_vector<Complex>(500, 1),
                               make_gaussian_vector<Complex>(30, 2));
  const MatrixXcd dense = MatrixXcd(p.A) - A.u() * A.v().transpose();
  for (const SgdVariant variant : {VarianceReduced, Averaged, Plain}) {
    for (const Index batch : {1, 4}) {
      const SgdOptions<Complex> options{.variant = variant, .batch_size = batch, .max_iterations = 3};
      check_close(sgd(A, p.b, options).x, sgd(dense, p.b, options).x, 1e-10);
    }
  }
}

TEST_CASE("sgd converges with runs of consecutive rows when a large column-major A is sorted", "[solvers][sgd]") {
  constexpr Index m = 20011;
  constexpr Index group_count = 150;
  MatrixXd A = MatrixXd::Zero(m, group_count);
  for (Index i = 0; i < m; ++i) A(i, i * group_count / m) = 1;
  const VectorXd b = make_gaussian_vector(m, 1);
  const VectorXd means = (A.transpose() * b).cwiseQuotient(A.colwise().sum().transpose());
  check_converged_solution(sgd(A, b, {.max_iterations = 100}), means, 1e-9);
  check_converged_solution(sgd(A, b, {.batch_size = 5, .max_iterations = 100}), means, 1e-9);
  const Options independent{.variant = Plain, .independent_draws = true, .max_iterations = 1};
  check_close(sgd(A, b, independent).x, sgd(RowMajor<double>(A), b, independent).x, 1e-12);
}

TEST_CASE("a stochastic step that is too large is reported, with a finite x", "[solvers][sgd][cases]") {
  const auto p = make_dense_problem({.rows = 500, .cols = 10, .condition = 2});
  for (const SgdVariant variant : {VarianceReduced, Averaged, Plain}) {
    for (const Options& options :
         {Options{.variant = variant, .step = 1e300}, Options{.variant = variant, .relaxation = 2.2}}) {
      const auto fit = sgd(p.A, p.b, options);
      CHECK(fit.status == Status::Diverged);
      CHECK(fit.residual_norm == Catch::Approx((p.b - p.A * fit.x).norm()));
    }
  }
  check_converged_solution(sgd(p.A, p.b, {.step = 0.3 / p.A.squaredNorm()}), p.x, 1e-9);

  auto line = make_line_fit_problem();
  line.A.col(1) *= 1000;
  const VectorXd x{{1.1, 0.0011}};
  const auto fit = sgd(line.A, line.b);
  CHECK(fit.x.allFinite());
  CHECK((!fit.converged() || compute_relative_error(fit.x, x) < 1e-8));
  check_converged_solution(sgd(line.A, line.b, SJLT<double>(16)), x, 1e-8);
}

TEST_CASE("sgd rejects options out of range", "[solvers][sgd]") {
  const auto p = make_line_fit_problem();
  const auto check = [&](const char* name, const Options& options) {
    check_rejected(name, [&] { (void)sgd(p.A, p.b, options); });
  };
  check("step", {.step = -1});
  check("relaxation", {.relaxation = -1});
  check("relaxation", {.step = 1, .relaxation = 1});
  check("batch_size", {.batch_size = 0});
  check("epoch_rows", {.epoch_rows = -1});
}

}  // namespace sgd_tests
