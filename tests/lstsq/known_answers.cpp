// Inputs that commonly break least-squares solvers, with closed-form solutions. Each is also tested with its rows
// replicated, which preserves the solution, until it is tall enough to be sketched.
#include "lstsq/checks.hpp"

namespace lstsq_known_answers {

using namespace lstsq_checks;

struct Case {
  MatrixXd A;
  VectorXd b;
  VectorXd x;
  Index rank = -1;
  double intercept = 0;
  LstsqOptions<double> options{};
  double tolerance = 1e-13;
};

/// Checks every storage format and method, and `preconditioned_ls` unless the case has a ridge or an intercept.
void check_case(const Case& c) {
  for (const Index copies : {Index{1}, 4000 / c.A.rows()}) {
    CAPTURE(copies);
    const VectorXd b = replicate_rows(c.b, copies);
    LstsqOptions<double> options = c.options;
    options.ridge *= static_cast<double>(copies);
    options.weights = replicate_rows(VectorXd(c.options.weights), copies);
    for_each_storage_format(replicate_rows(c.A, copies), [&](const auto& A) {
      for (const Method method : factor_methods) {
        INFO("forced " << to_string(method));
        options.method = method;
        const auto fit = lstsq(A, b, options);
        check_converged_solution(fit, c.x, c.tolerance, c.rank);
        check_at_most(std::abs(fit.intercept - c.intercept), 10 * c.tolerance, "the error in the intercept");
        CHECK(std::isfinite(fit.residual_norm));
        CHECK(std::isfinite(fit.backward_error));
      }
      if (options.ridge > 0 || options.intercept) return;
      INFO("preconditioned_ls");
      check_converged_solution(preconditioned_ls(A, b, SJLT<double>(64, 1), {.guess = options.guess.reshaped()}), c.x,
                               c.tolerance);
    });
  }
}

const Problem<MatrixXd> line = make_line_fit_problem();

TEST_CASE("a right-hand side that is zero or orthogonal to the range gives x = 0 from any guess", "[lstsq][cases]") {
  for (const VectorXd& b : {VectorXd{{0, 0, 0, 0}}, VectorXd{{1, -1, -1, 1}}}) {
    for (const VectorXd& guess : {VectorXd(), VectorXd{{0, 0}}, VectorXd{{1, 1}}}) {
      CAPTURE(b(0), guess.size(), guess.sum());
      check_case({.A = line.A, .b = b, .x = VectorXd::Zero(2), .rank = 2, .options = {.guess = guess}});
    }
  }
}

TEST_CASE("an exact initial iterate produces no NaN", "[lstsq][cases]") {
  check_case({MatrixXd::Identity(5, 3), VectorXd{{2, 0, 0, 0, 0}}, VectorXd{{2, 0, 0}}, 3});
  check_case({.A = line.A, .b = line.b, .x = line.x, .options = {.guess = line.x}});
}

TEST_CASE("the guess does not change a ridge problem", "[lstsq][cases]") {
  for (const VectorXd& guess : {VectorXd{{0, 0}}, VectorXd{{10, -10}}}) {
    check_case(
        {.A = line.A, .b = line.b, .x = VectorXd{{11.0 / 13, 44.0 / 39}}, .options = {.ridge = 1, .guess = guess}});
  }
}

TEST_CASE("a polynomial fit keeps full rank and full accuracy", "[lstsq][cases]") {
  MatrixXd A(200, 8);
  for (int j = 0; j < 8; ++j) A.col(j) = Eigen::ArrayXd::LinSpaced(200, 0, 1).pow(j);
  check_case({.A = A, .b = A.rowwise().sum(), .x = VectorXd::Ones(8), .rank = 8, .tolerance = 1e-10});
}

TEST_CASE("collinear columns give the minimum-norm solution", "[lstsq][cases]") {
  const Eigen::ArrayXd u = Eigen::ArrayXd::LinSpaced(1000, 0, 999) / 1000;
  MatrixXd A(1000, 3);
  A << VectorXd::Ones(1000), u, u + 2;
  const VectorXd b = 1 + 4 * u;
  check_case({A, b, VectorXd{{-1, 3, 1}}, 2});
  check_case({.A = A.rightCols(2), .b = b, .x = VectorXd{{2, 2}}, .intercept = -3, .options = {.intercept = true}});
}

TEST_CASE("a timestamp column with a large offset is fitted accurately", "[lstsq][cases]") {
  const Eigen::ArrayXd i = Eigen::ArrayXd::LinSpaced(100, 0, 99);
  MatrixXd A(100, 2);
  A << VectorXd::Ones(100), 4e9 + 200 * i;
  // With unit-norm columns, the condition number is 1.4e6.
  check_case({.A = A, .b = 7 + 100 * i, .x = VectorXd{{-1999999993, 0.5}}, .rank = 2, .tolerance = 1e-9});
}

TEST_CASE("lstsq's rank cutoff is independent of the row count", "[lstsq][cases]") {
  const MatrixXf A =
      replicate_rows(MatrixXf{{1, 1.0F / 64}, {-1, 1.0F / 64}, {1, -1.0F / 64}, {-1, -1.0F / 64}}, 1 << 18);
  const Eigen::VectorXf b = replicate_rows(Eigen::VectorXf{{2, 0, 0, -2}}, 1 << 18);
  for_each_storage_format(A, [&](const auto& stored) {
    for (const Method method : factor_methods) {
      check_converged_solution(lstsq(stored, b, {.method = method}), Eigen::VectorXf{{1, 64}}, 1e-6, 2);
    }
  });
}

TEST_CASE("sparse and dense agree on an intercept and weights", "[lstsq][cases]") {
  const MatrixXd A = VectorXd{{0, 0, 1, 2, 0}};
  const VectorXd b{{5, 7, 8, 12, 6}};
  check_case({A, b, VectorXd::Constant(1, 23.0 / 8), -1, 47.0 / 8, {.intercept = true}});
  const VectorXd weights{{1, 2, 1, 3, 1}};
  check_case({A, b, VectorXd::Constant(1, 157.0 / 55), -1, 337.0 / 55, {.intercept = true, .weights = weights}});
}

TEST_CASE("a zero column and a zero matrix get zero coefficients", "[lstsq][cases]") {
  MatrixXd A(4, 3);
  A << line.A.col(0), VectorXd::Zero(4), line.A.col(1);
  check_case({A, line.b, VectorXd{{1.1, 0, 1.1}}, 2});
  check_case({.A = MatrixXd::Zero(6, 2), .b = VectorXd::Ones(6), .x = VectorXd::Zero(2), .rank = 0, .tolerance = 0});
}

TEST_CASE("the solution is invariant under scaling of A and b", "[lstsq][cases]") {
  for (const double s : {1e-6, 1e-170, 1e170}) {
    INFO("scale " << s);
    check_case({s * line.A, s * line.b, line.x, 2});
    check_close(sketch_and_solve(s * line.A, s * line.A * line.x, GaussianSketch<double>(8, 1)).x, line.x, 1e-13);
  }
  const auto p = make_line_fit_problem(1000);
  for (const Method method : factor_methods) {
    INFO("forced " << to_string(method));
    const VectorXd column_scale{{1e-150, 1e150}};
    const auto fit = lstsq(p.A * column_scale.asDiagonal(), p.b, {.method = method});
    check_close<double>(fit.x.cwiseProduct(column_scale), p.x, 1e-13);
    check_close<double>(1e-200 * lstsq(p.A, 1e200 * p.b, {.method = method}).x, p.x, 1e-13);
    const auto single = make_line_fit_problem<MatrixXf>(1000);
    for (const float s : {1e-30F, 1e30F})
      check_converged_solution(lstsq(s * single.A, s * single.b, {.method = method}), single.x, 1e-6);
  }
}

TEST_CASE("the solution is correct when the sketch is rank-deficient", "[lstsq][cases]") {
  // 50 rows hash into 200 buckets without a collision for one seed in 800.
  const VectorXd x = VectorXd::LinSpaced(50, 1, 50);
  VectorXd b = VectorXd::Ones(5000);
  b.head(50) = x;
  for_each_storage_format<double>(MatrixXd::Identity(5000, 50), [&](const auto& A) {
    for (Seed seed = 0; seed < 25; ++seed) {
      CAPTURE(seed);
      check_converged_solution(preconditioned_ls(A, b, CountSketch<double>(200, seed)), x, 1e-13, 50);
      check_converged_solution(lstsq(A, b, {.method = Method::SketchQR, .sketch_rows = 50, .seed = seed}), x, 1e-13,
                               50);
    }
  });
}

}  // namespace lstsq_known_answers
