#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <Eigen/QR>

#include "lstsq/checks.hpp"
#include "support/bounded.hpp"
#include "support/threads.hpp"

namespace bounded_solves {

using namespace lstsq_checks;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::array bounded_methods{Method::Automatic, Method::GramShort, Method::GramFloat,
                                     Method::Gram,      Method::TallQR,    Method::ProjectedNewton};

/// Solves by Householder QR for the entries of x that are not at a bound, with the others fixed.
VectorXd refit_free_columns(const MatrixXd& A, const VectorXd& b, VectorXd x, const VectorXd& lower,
                            const VectorXd& upper) {
  std::vector<Index> free_indices;
  for (Index j = 0; j < x.size(); ++j) {
    if (x[j] != lower[j] && x[j] != upper[j]) free_indices.push_back(j);
  }
  if (free_indices.empty()) return x;
  MatrixXd free_columns(A.rows(), free_indices.size());
  for (Index p = 0; p < free_columns.cols(); ++p) {
    free_columns.col(p) = A.col(free_indices[p]);
    x[free_indices[p]] = 0;
  }
  const VectorXd y = free_columns.completeOrthogonalDecomposition().solve(VectorXd(b - A * x));
  for (Index p = 0; p < free_columns.cols(); ++p) x[free_indices[p]] = y[p];
  return x;
}

/// The minimum residual among the minimisers on all 3ⁿ faces of the box that are feasible.
double find_min_residual_by_enumeration(const MatrixXd& A, const VectorXd& b, const VectorXd& lower,
                                        const VectorXd& upper) {
  double min_residual = infinity;
  for (int face = 0; face < std::pow(3, A.cols()); ++face) {
    VectorXd x(A.cols());
    for (int j = 0, digits = face; j < x.size(); ++j, digits /= 3)
      x[j] = digits % 3 == 0 ? lower[j] : digits % 3 == 1 ? upper[j] : 1e-9;
    if (!x.allFinite()) continue;
    x = refit_free_columns(A, b, x, lower, upper);
    if ((x.array() >= lower.array() && x.array() <= upper.array()).all())
      min_residual = std::min(min_residual, (b - A * x).norm());
  }
  return min_residual;
}

template <AnyMatrix Mat>
void check_optimal(const Mat& A, const VectorXd& b, const Result<double>& fit, double lower = 0,
                   double upper = infinity) {
  INFO(describe(fit));
  CHECK(fit.converged());
  check_at_most(fit.backward_error, 8 * epsilon<double>, "the backward error");
  check_at_most(compute_bound_kkt_violation(A, b, fit.x, lower, upper), 2e-14, "the violation of optimality");
  check_at_most(std::abs(fit.residual_norm - (b - A * fit.x).norm()), 1e-14 * (b.norm() + A.norm() * fit.x.norm()),
                "the error in residual_norm");
}

TEST_CASE("bounded_lstsq: finds the best of all faces, in any shape, rank and storage") {
  for (Seed seed = 0; seed < 120; ++seed) {
    RandomStream rng(seed);
    const Index n = 1 + rng.below(5);
    MatrixXd A = make_gaussian_matrix(1 + rng.below(9), n, seed);
    if (seed % 3 == 0) A = A.array().round();
    if (seed % 4 == 0) A.col(0) = -A.col(n - 1).eval();
    const VectorXd b = 3 * make_gaussian_vector(A.rows(), seed + 1000);
    VectorXd lower = make_gaussian_vector(n, seed + 2000);
    VectorXd upper = lower + make_gaussian_vector(n, seed + 3000).cwiseMax(0);
    for (Index j = 0; j < n; ++j) {
      if (rng.below(3) == 0) lower[j] = -infinity;
      if (rng.below(3) == 0) upper[j] = infinity;
    }
    const double min_residual = find_min_residual_by_enumeration(A, b, lower, upper);
    const LstsqOptions<double> options{.method = bounded_methods[seed % bounded_methods.size()]};
    const auto check = [&](const auto& stored) {
      const auto fit = bounded_lstsq(stored, b, Bounds(lower, upper), options);
      INFO("seed " << seed << ": " << describe(fit));
      CHECK(fit.converged());
      CHECK((fit.x.array() >= lower.array() && fit.x.array() <= upper.array()).all());
      check_at_most(std::abs((b - A * fit.x).norm() - min_residual), 1e-13 * (b.norm() + fit.x.norm()),
                    "the excess residual");
    };
    for_each_storage_format(A, check);
    check(make_matrix_free_operator(A));
  }
}

TEST_CASE("nnls: is as accurate as QR on the free columns, at any conditioning") {
  for (const double condition : {1e1, 1e4, 1e7, 1e10, 1e13}) {
    for (const double residual : {0., 1e-9, 0.1}) {
      auto p = make_dense_problem(
          {.rows = 400, .cols = 40, .condition = condition, .residual = residual, .scale_ratio = 1e3});
      const VectorXd planted = p.x.cwiseMax(0);
      p.b += p.A * (planted - p.x);
      const double rounding_error_bound = 50 * epsilon<double> * (p.b.norm() + p.A.colwise().norm().dot(planted));
      for (const Method method : {Method::Automatic, Method::GramShort, Method::TallQR}) {
        CAPTURE(condition, residual, to_string(method));
        const auto fit = nnls(p.A, p.b, {.method = method});
        check_optimal(p.A, p.b, fit);
        check_at_most(fit.residual_norm, (p.b - p.A * planted).norm() + rounding_error_bound, "the residual");
        if (condition > 1e7 || residual > 0) continue;
        check_close(fit.x, planted, 1e3 * condition * epsilon<double>);
      }
    }
  }
}

TEST_CASE("bounded_lstsq: agrees with QR on the face that it found") {
  const auto p = make_dense_problem({.rows = 3000, .cols = 120, .condition = 30});
  for (const Method method : bounded_methods) {
    const auto fit = bounded_lstsq(p.A, p.b, Bounds(-0.3, 0.7), {.method = method});
    check_optimal(p.A, p.b, fit, -0.3, 0.7);
    CHECK((fit.x.array() == -0.3).count() > 20);
    CHECK(fit.attempts.size() == 1);
    check_close(fit.x, refit_free_columns(p.A, p.b, fit.x, VectorXd::Constant(120, -0.3), VectorXd::Constant(120, 0.7)),
                5e-14);
  }
}

TEST_CASE("bounded_lstsq: columns that share a large constant offset") {
  MatrixXd A = make_gaussian_matrix(300, 10, 1);
  A.leftCols(5).array() += 1e9;
  const VectorXd b = make_gaussian_vector(300, 2);
  check_converged_solution(bounded_lstsq(A, b, Bounds(-1, 1)), lstsq(A, b).x, 1e-4);
}

TEST_CASE("nnls: many right-hand sides give the answers of single ones, on any number of threads") {
  for (const auto& [materials, noise] : {std::pair(4, 0.01), std::pair(90, 0.01), std::pair(90, 0.)}) {
    CAPTURE(materials, noise);
    const Scene scene = make_spectral_scene(60, materials, 300, noise);
    const auto solve_with_threads = [&](int thread_count) {
      const ScopedThreadCount threads(thread_count);
      return nnls(scene.A, scene.B);
    };
    const auto joint_fit = solve_with_threads(1);
    CHECK((solve_with_threads(2).x == joint_fit.x && solve_with_threads(7).x == joint_fit.x));
    for (Index c = 0; c < scene.B.cols(); c += 13) {
      const VectorXd b = scene.B.col(c);
      check_optimal(scene.A, b, joint_fit.column(c));
      check_at_most(std::abs(nnls(scene.A, b).residual_norm - joint_fit.residual_norm[c]), 1e-14 * b.norm(),
                    "the difference");
    }
  }
}

TEST_CASE("nnls: weights, ridge and intercept are those of the explicit problem") {
  const int bits = GENERATE(range(1, 8));
  const Method method = GENERATE(Method::Automatic, Method::ColumnScaling);
  for (const auto& [m, n] : {std::pair(200, 15), std::pair(12, 30)}) {
    const MatrixXd A = make_gaussian_matrix(m, n, 1).cwiseMax(0);
    const VectorXd b = make_gaussian_vector(m, 2).array() - 5;
    const RegressionSpec terms{(bits & 1) != 0 ? 0.5 : 0, (bits & 2) != 0,
                               (bits & 4) != 0 ? make_random_weights(m, 3) : VectorXd()};
    const auto explicit_problem = make_explicit_problem(A, VectorXd(b + A.rowwise().sum()), terms);
    VectorXd lower = VectorXd::Constant(explicit_problem.A.cols(), -infinity);
    lower.head(n).setZero();
    const double min_residual =
        bounded_lstsq(explicit_problem.A, explicit_problem.b, Bounds(lower, infinity)).residual_norm;
    const auto check = [&](const auto& stored) {
      const auto fit = nnls(stored, VectorXd(b + A.rowwise().sum()), make_options<double>(terms, method));
      INFO(describe_terms(terms) << ", " << m << " rows: " << describe(fit));
      CHECK((fit.converged() && fit.x.minCoeff() >= 0));
      const VectorXd r = explicit_problem.b - explicit_problem.A * concatenate_unknowns(fit, terms);
      check_at_most(std::abs(r.norm() - min_residual), 1e-12 * explicit_problem.b.norm(), "the excess residual");
      check_at_most(std::abs(r.head(m).norm() - fit.residual_norm), 1e-12 * explicit_problem.b.norm(),
                    "the error in residual_norm");
    };
    for_each_storage_format(A, check);
    check(make_matrix_free_operator(A));
  }
}

TEST_CASE("nnls: sparse problems with too many columns for a dense factor") {
  const auto well_conditioned = make_sparse_problem({.rows = 100000, .cols = 40000, .nonzeros_per_row = 4});
  check_optimal(well_conditioned.A, well_conditioned.b, nnls(well_conditioned.A, well_conditioned.b));
  const auto blurred = make_deblurring_problem(6500, 1.5);
  check_optimal(blurred.A, blurred.b, nnls(blurred.A, blurred.b));
}

TEST_CASE("nnls: a wide matrix with a ridge takes no n×n factor") {
  const auto p = make_dense_problem({.rows = 15, .cols = 30000, .condition = 100});
  for (const double ridge : {1e-2, 1e-7}) {
    const auto fit = nnls(p.A, p.b, {.ridge = ridge, .max_iterations = 20});
    INFO(ridge << ": " << describe(fit));
    CHECK(fit.converged());
    const VectorXd g = p.A.transpose() * (p.b - p.A * fit.x);
    check_at_most((g.cwiseMax(0) - ridge * fit.x).norm(), 1e-14 * p.A.norm() * p.b.norm(),
                  "the violation of optimality");
  }
}

TEST_CASE("bounded_lstsq: the method for large problems agrees with the dense one on deblurring") {
  for (const double upper : {0.4, infinity}) {
    const auto p = make_deblurring_problem(300, 3);
    const auto fit = bounded_lstsq(p.A, p.b, Bounds(0, upper), {.method = Method::ColumnScaling});
    CHECK(fit.method == Method::ProjectedNewton);
    check_converged_solution(fit, bounded_lstsq(MatrixXd(p.A), p.b, Bounds(0, upper)).x, 1e-9);
  }
}

TEST_CASE("nnls: float") {
  for (const double condition : {10., 1e3, 1e5}) {
    const auto p = make_dense_problem({.rows = 500, .cols = 30, .condition = condition});
    const double min_residual = nnls(p.A, p.b).residual_norm;
    for (const Method method : bounded_methods) {
      const auto fit = nnls(MatrixXf(p.A.cast<float>()), Eigen::VectorXf(p.b.cast<float>()), {.method = method});
      INFO(condition << ": " << describe(fit));
      CHECK((fit.converged() && fit.x.minCoeff() >= 0));
      CHECK((p.b - p.A * fit.x.cast<double>()).norm() == Catch::Approx(min_residual).epsilon(1e-4));
    }
  }
  const auto line = make_line_fit_problem<MatrixXf>();
  CHECK(bounded_lstsq(line.A, line.b, Bounds(-1e300, 0.1)).x == Eigen::Vector2f(0.1F, 0.1F));
}

TEST_CASE("bounded_lstsq: known answers, empty problems and extreme scales") {
  const auto p = make_line_fit_problem();
  check_converged_solution(nnls(p.A, p.b), p.x, 1e-15);
  check_converged_solution(nnls(p.A, VectorXd(-p.b)), VectorXd::Zero(2), 0);
  check_converged_solution(nnls(p.A, VectorXd::Zero(4), {.guess = VectorXd{{1, 1}}}), VectorXd::Zero(2), 0);
  check_converged_solution(bounded_lstsq(p.A, p.b, Bounds(std::vector{2., -infinity}, VectorXd{{2, 9}})),
                           VectorXd{{2, 5. / 7}}, 1e-15);
  check_converged_solution(nnls(p.A, p.b, {.ridge = 1}), VectorXd{{11. / 13, 44. / 39}}, 1e-15);
  check_converged_solution(bounded_lstsq(MatrixXd(0, 2), VectorXd(), Bounds(1, 2)), VectorXd::Ones(2), 0);
  check_converged_solution(bounded_lstsq(Sparse(4, 2), p.b, Bounds(-3, -1)), -VectorXd::Ones(2), 0);
  CHECK(nnls(MatrixXd(4, 0), p.b, {.intercept = true}).intercept == 2.75);
  CHECK(nnls(p.A, MatrixXd(4, 0)).converged());
  const auto shifted = nnls(p.A, VectorXd(p.b.array() - 9), {.intercept = true});
  check_converged_solution(shifted, VectorXd{{0, 1.1}}, 1e-14);
  CHECK(shifted.intercept == Catch::Approx(-7.9));
  for (const double s : {1e-6, 1e-170, 1e170}) {
    CAPTURE(s);
    check_converged_solution(bounded_lstsq(MatrixXd(s * p.A), VectorXd(s * p.b), Bounds(0, VectorXd{{0.5, 9}})),
                             VectorXd{{0.5, 19. / 14}}, 1e-15);
    const auto zero_rhs_fit = bounded_lstsq(MatrixXd(s * p.A), VectorXd::Zero(4), Bounds(VectorXd{{1, -9}}, 9));
    check_converged_solution(zero_rhs_fit, VectorXd{{1, -3. / 7}}, 1e-15);
    CHECK(zero_rhs_fit.residual_norm / s == Catch::Approx(std::sqrt(10. / 7)));
  }
  const auto overflowing = nnls(MatrixXd(1e-200 * p.A), VectorXd(1e200 * p.b));
  CHECK((overflowing.status == Status::Diverged && overflowing.x.isZero(0)));
}

TEST_CASE("bounded_lstsq: guess, callback and iteration limit") {
  const auto p = make_dense_problem({.rows = 500, .cols = 30, .condition = 100});
  const Bounds box(0.1, 2);
  const VectorXd min_norm_feasible_x = VectorXd::Constant(30, 0.1);
  for (const Method method : bounded_methods) {
    CAPTURE(to_string(method));
    int call_count = 0;
    const auto fit =
        bounded_lstsq(p.A, p.b, box, {.method = method, .callback = [&](const Progress<double>& progress) {
                                        return ++call_count == progress.iteration && progress.x.minCoeff() >= 0.1;
                                      }});
    CHECK((fit.converged() && call_count == fit.iterations));
    CHECK(bounded_lstsq(p.A, p.b, box, {.method = method, .guess = fit.x}).iterations <= 1);
    for (const double guess_scale : {1., 1e300}) {
      const VectorXd guess = guess_scale * make_gaussian_vector(30, 5);
      check_converged_solution(bounded_lstsq(p.A, p.b, box, {.method = method, .guess = guess}), fit.x, 1e-12);
      const auto initial_fit = bounded_lstsq(p.A, p.b, box, {.method = method, .guess = guess, .max_iterations = 0});
      CHECK((initial_fit.status == Status::IterationLimit && initial_fit.iterations == 0));
      CHECK(initial_fit.residual_norm == Catch::Approx((p.b - p.A * initial_fit.x).norm()));
      CHECK(initial_fit.residual_norm <= (p.b - p.A * min_norm_feasible_x).norm() * (1 + 1e-14));
    }
  }
  const auto stopped = nnls(p.A, p.b, {.method = Method::GramFloat, .callback = [](const auto&) { return false; }});
  CHECK((stopped.status == Status::Stopped && stopped.iterations == 1));
}

TEST_CASE("bounded_lstsq: invalid arguments are rejected, and the message names them") {
  const auto p = make_line_fit_problem();
  const auto check_throws = [&](const char* name, const Bounds& box, const LstsqOptions<double>& options = {}) {
    check_rejected(name, [&] { (void)bounded_lstsq(p.A, p.b, box, options); });
  };
  check_throws("feasible", Bounds(2, 1));
  check_throws("lower", Bounds(VectorXd::Zero(3), 1));
  check_throws("upper", Bounds(0, std::nan("")));
  check_throws("standard_errors", NonNegative(), {.standard_errors = true});
  check_throws("guess", NonNegative(), {.guess = VectorXd::Zero(3)});
  check_throws("ridge", NonNegative(), {.ridge = -1});
  check_throws("method", NonNegative(), {.method = Method::GradientDescent});
  check_throws("sketch_rows", NonNegative(), {.sketch_rows = -1});
  check_rejected("method", [&] { (void)lstsq(p.A, p.b, {.method = Method::ProjectedNewton}); });
  check_rejected("b", [&] { (void)nnls(p.A, VectorXd::Ones(3)); });
  check_rejected("b", [&] { (void)nnls(p.A, VectorXd{{1, infinity, 2, 3}}); });
  MatrixXd A = p.A;
  A(2, 1) = std::nan("");
  for (const Method method : bounded_methods) {
    for_each_storage_format(
        A, [&](const auto& stored) { check_rejected("A", [&] { (void)nnls(stored, p.b, {.method = method}); }); });
  }
}

}  // namespace bounded_solves
