// Structured inputs on which a small backward error is not enough.

#include "support/structured.hpp"

#include <Eigen/IterativeLinearSolvers>

#include "lstsq/checks.hpp"

namespace structured_tests {

using namespace lstsq_checks;

void check_expected_fit(const ReferenceFit& expected, const Result<double>& fit) {
  check_converged_solution(fit, expected.x, 1e-11, expected.rank);
  check_at_most(std::abs(fit.intercept - expected.intercept_value), 1e-12, "the error in the intercept");
  const double min_residual =
      ((expected.b - expected.A * expected.x).array() - expected.intercept_value).matrix().norm();
  check_at_most(std::abs(fit.residual_norm - min_residual), 1e-12 * expected.b.norm(), "the error in residual_norm");
}

void check_all_solvers(const ReferenceFit& expected) {
  for_each_storage_format(expected.A, [&](const auto& A) {
    check_expected_fit(expected, lstsq(A, expected.b, {.intercept = expected.intercept}));
  });
  for (const Method method : factor_methods) {
    INFO("forced " << to_string(method));
    check_expected_fit(expected, lstsq(expected.A, expected.b, {.intercept = expected.intercept, .method = method}));
  }
  for (const Index block_rows : {Index{50}, Index{expected.A.rows()}}) {
    INFO("a stream, in blocks of " << block_rows);
    StreamingLeastSquares<double> stream(expected.A.cols(), {.intercept = expected.intercept});
    for (Index first = 0; first < expected.A.rows(); first += block_rows)
      stream.add_rows(MatrixXd(expected.A.middleRows(first, block_rows)),
                      VectorXd(expected.b.segment(first, block_rows)));
    check_expected_fit(expected, stream.solve());
  }
}

TEST_CASE("Sorted indicators with an intercept give the group means") {
  check_all_solvers(make_sorted_indicator_fit(5000, 100));
}

TEST_CASE("Rounding errors on repeated rows do not increase the rank") {
  for (const std::uint64_t seed : {1, 2, 3}) check_all_solvers(make_repeated_row_fit(100, 100, seed));
}

TEST_CASE("Dependent columns rounded to 15 digits are detected as dependent") {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) check_all_solvers(make_fifteen_digit_fit(seed));
}

/// The system is consistent, so each equation holds to within the rounding of its own terms.
template <RealScalar T>
void check_interpolates(const MatrixX<T>& A, const VectorX<T>& b, bool intercept) {
  for_each_storage_format(A, [&](const auto& stored) {
    const auto fit = lstsq(stored, b, {.intercept = intercept});
    INFO(describe(fit));
    CHECK(fit.converged());
    CHECK(fit.rank == A.rows() - (intercept ? 1 : 0));
    const VectorXd fitted = A.template cast<double>() * fit.x.template cast<double>();
    const double residual = ((b.template cast<double>() - fitted).array() - fit.intercept).matrix().norm();
    check_at_most(residual, 100 * epsilon<T> * b.norm(), "the residual");
    check_at_most(fit.residual_norm, 100 * epsilon<T> * b.norm(), "residual_norm");
  });
}

TEST_CASE("A wide matrix with one column of large norm keeps full row rank") {
  MatrixXd A = make_uniform_matrix(50, 100, 1);
  const VectorXd b = make_uniform_matrix(50, 1, 2);
  const VectorXd relative_variation = 1 + 1e-3 * A.col(0).array();
  for (const double magnitude : {1e14, 1.7e18}) {
    INFO("a column near " << magnitude);
    A.col(0) = magnitude * relative_variation;
    check_interpolates<double>(A, b, false);
  }
  A.col(0).setConstant(1.7e18);
  check_interpolates<double>(A, b, true);
  A.col(0) = 1e6 * relative_variation;
  check_interpolates<float>(A.cast<float>(), b.cast<float>(), false);
}

/// For x = Aᵀy and b = Ax + r with Aᵀr = 0, the minimum-norm solution is x.
void check_wide_rank_deficient(const MatrixXd& A, const VectorXd& r, Index rank) {
  const VectorXd x = (A.transpose() * make_uniform_matrix(A.rows(), 1, 7).col(0)).normalized();
  const auto fit = lstsq(A, VectorXd(A * x + r));
  check_converged_solution(fit, x, 1e-10, rank);
  CHECK(fit.residual_norm == Catch::Approx(r.norm()).epsilon(1e-9));
}

TEST_CASE("A very wide rank-deficient matrix gets its minimum-norm solution") {
  MatrixXd walks = make_uniform_matrix(10, 6000, 1);
  for (Index j = 1; j < walks.cols(); ++j) walks.col(j) += walks.col(j - 1);
  walks.row(9) = walks.row(0);
  check_wide_rank_deficient(walks, VectorXd::Unit(10, 0) - VectorXd::Unit(10, 9), 9);

  MatrixXd left_factor = make_uniform_matrix(49, 2, 2);
  left_factor.row(48) = left_factor.row(0);
  check_wide_rank_deficient(left_factor.lazyProduct(make_uniform_matrix(2, 8000, 3)),
                            VectorXd::Unit(49, 0) - VectorXd::Unit(49, 48), 2);
}

// The row of large weight constrains the line to pass through (1, 3). The other three rows give the slope 5/6.
TEST_CASE("One huge weight gives the correct slope, or a status other than Converged") {
  const VectorXd t{{0, 1, 2, 3}};
  const VectorXd p{{1, 3, 2, 5}};
  for (const auto& [copies, weight] : {std::pair{1, 1e32}, std::pair{1, 1e30}, std::pair{5000, 1e30}}) {
    const VectorXd b = p.replicate(copies, 1);
    const VectorXd w = VectorXd{{1, weight, 1, 1}}.replicate(copies, 1);
    INFO(copies << " copies, and a weight of " << weight);
    for_each_storage_format(MatrixXd(t.replicate(copies, 1)), [&](const auto& A) {
      const auto fit = lstsq(A, b, {.intercept = true, .weights = w});
      INFO(describe(fit) << ", slope " << fit.x[0]);
      CHECK((!fit.converged() || std::abs(fit.x[0] - 5.0 / 6) < 1e-9));
    });
  }
}

// The timestamps are multiples of 256, so they are exact. b is 1e-9 times the duration minus the last column.
TEST_CASE("The coefficient goes to a duration column, not to the start and end timestamps that cancel") {
  MatrixXd A(60, 4);
  A.rightCols(2) = make_uniform_matrix(60, 2, 1);
  for (Index i = 0; i < A.rows(); ++i) {
    A(i, 2) = 256 * std::round(4e6 * (1 + A(i, 2)));
    A(i, 0) = 1.7e18 + 2.56e7 * static_cast<double>(i);
    A(i, 1) = A(i, 0) + A(i, 2);
  }
  const VectorXd b = 1e-9 * A.col(2) - A.col(3);
  const auto check = [&](const Result<double>& fit) {
    INFO(describe(fit));
    // A sparse factor's null vector is too inaccurate to verify that x has minimum norm.
    CHECK((fit.status != Status::Stalled || fit.method == Method::SparseCholesky));
    CHECK(fit.rank == 3);
    check_close(fit.x, VectorXd{{0, 0, 1e-9, -1}}, 1e-9);
    check_at_most((b - A * fit.x).norm(), 1e-8 * b.norm(), "the residual");
  };
  for_each_storage_format(A, [&](const auto& stored) { check(lstsq(stored, b)); });
  check(lstsq(Sparse(A.sparseView()), b, {.method = Method::SparseCholesky}));
  check(sketch_and_solve(A, b, SJLT<double>(40)));
  check(ridge_path(A, b, {.ridges = {0.0}}).fits[0]);
}

TEST_CASE("A column whose mean underflows does not add rank") {
  MatrixXf A = MatrixXf::Identity(5, 6);
  A(2, 5) = std::numeric_limits<float>::denorm_min();
  const Eigen::VectorXf b{{1, 2, 3, 4, 5}};
  const Eigen::VectorXf x{{-2, -1, 0, 1, 2, 0}};
  for_each_storage_format(
      A, [&](const auto& stored) { check_converged_solution(lstsq(stored, b, {.intercept = true}), x, 1e-5, 4); });
  StreamingLeastSquares<float> stream(6, {.intercept = true});
  stream.add_rows(A, b);
  check_converged_solution(stream.solve(), x, 1e-5, 4);
}

// The high-weight rows fix the intercept 1 and the first coefficient 2. They are zero in the second column, so the
// low-weight rows determine its coefficient, 3.
TEST_CASE("A stream retains low-weight rows that precede high-weight rows") {
  MatrixXd low_weight_rows = make_uniform_matrix(30, 2, 1);
  low_weight_rows.col(1).array() += 2;
  const MatrixXd high_weight_rows{{0.3, 0}, {0.7, 0}};
  const VectorXd x{{2, 3}};
  for (const bool merged : {false, true}) {
    INFO((merged ? "merged" : "sequential"));
    StreamingLeastSquares<double> stream(2, {.intercept = true});
    StreamingLeastSquares<double> other(2, {.intercept = true});
    stream.add_rows(low_weight_rows, VectorXd((low_weight_rows * x).array() + 1));
    (merged ? other : stream)
        .add_rows(high_weight_rows, VectorXd((high_weight_rows * x).array() + 1), VectorXd::Constant(2, 1e26).eval());
    stream.merge(other);
    check_converged_solution(stream.solve(), x, 1e-12, 2);
  }
}

TEST_CASE("Eigen's iteration with SketchPreconditioner and its default tolerance converges to the solution") {
  for (const std::uint64_t seed : {1, 2, 3}) {
    MatrixXd A = make_uniform_matrix(2000, 100, seed);
    for (Index j = 1; j < A.cols(); ++j) A.col(j) = 0.9 * A.col(j - 1) + std::sqrt(1 - 0.9 * 0.9) * A.col(j);
    const Sparse sparse = A.sparseView();
    const VectorXd b = make_uniform_matrix(2000, 1, seed + 100);
    const Eigen::LeastSquaresConjugateGradient<Sparse, SketchPreconditioner<double>> cg(sparse);
    check_close<double>(cg.solve(b), lstsq(A, b).x, 1e-11);
    CHECK(cg.info() == Eigen::Success);
  }
}

TEST_CASE("A ridge gives a wide matrix full column rank") {
  const VectorXd u = make_uniform_matrix(10, 1, 1);
  const VectorXd v = make_uniform_matrix(50, 1, 2);
  const VectorXd b = make_uniform_matrix(10, 1, 3);
  const VectorXd x = v * (u.dot(b) / (u.squaredNorm() * v.squaredNorm() + 1));
  for_each_storage_format(MatrixXd(u * v.transpose()),
                          [&](const auto& A) { check_converged_solution(lstsq(A, b, {.ridge = 1}), x, 1e-13, 50); });
}

TEST_CASE("The rank is found without any right-hand side") {
  const auto fit = lstsq(MatrixXd{{1, 0}, {1, 1}, {1, 2}, {1, 3}}, MatrixXd(4, 0));
  CHECK(fit.converged());
  CHECK(fit.rank == 2);
}

TEST_CASE("Finite entries near the largest double are solved") {
  const MatrixXd A = 2 + make_uniform_matrix(300, 3, 1).array();
  const VectorXd x{{1, -2, 1.5}};
  for (const bool intercept : {false, true}) {
    INFO((intercept ? "with" : "without") << " an intercept");
    for_each_storage_format(MatrixXd(1e307 * A), [&](const auto& scaled_matrix) {
      check_converged_solution(lstsq(scaled_matrix, VectorXd(1e307 * (A * x).eval()), {.intercept = intercept}), x,
                               1e-13, 3);
    });
  }
}

}  // namespace structured_tests
