// Code paths for hundreds of right-hand sides, nearly square matrices and large ridges.
#include "lstsq/checks.hpp"
#include "support/threads.hpp"

namespace lstsq_extreme_shapes {

using namespace lstsq_checks;

/// The right-hand sides have relative residuals from 0 to 2 and widely different norms, and one is zero.
template <AnyDense Mat, FloatingScalar T = typename Mat::Scalar>
void check_multiple_rhs(const DenseSpec& spec, Index rhs_count) {
  INFO(describe(spec) << " with " << rhs_count << " right-hand sides");
  const auto p = make_dense_problem<Mat>(spec);
  MatrixX<T> B = p.A * make_gaussian_matrix<MatrixX<T>>(spec.cols, rhs_count, 3);
  const MatrixX<T> noise = make_gaussian_matrix<MatrixX<T>>(spec.rows, rhs_count, 4);
  for (Index c = 0; c < rhs_count; ++c) {
    const auto relative_residual = static_cast<RealOf<T>>(c % 5 == 0 ? 0 : c % 5 == 1 ? 1e-5 : 2);
    B.col(c) = (B.col(c) + relative_residual * B.col(c).norm() / noise.col(c).norm() * noise.col(c)) *
               static_cast<RealOf<T>>(1 << c % 11);
  }
  B.col(7).setZero();
  const auto fit = lstsq(p.A, B);
  CHECK(fit.rank == (spec.rank >= 0 ? spec.rank : spec.cols));
  for (Index c = 0; c < rhs_count; c += c < 10 ? 1 : 41) {
    check_solved<Mat>({p.A, B.col(c), {}}, fit.column(c));
    if (spec.rank >= 0 && c != 7) check_close(fit.column(c).x, lstsq(p.A, VectorX<T>(B.col(c))).x, 1e-9);
  }
}

TEST_CASE("each of hundreds of right-hand sides is solved as accurately as a single one", "[lstsq]") {
  check_multiple_rhs<MatrixXd>({.rows = 200, .cols = 12, .condition = 1e2}, 1100);
  check_multiple_rhs<MatrixXd>({.rows = 900, .cols = 40, .condition = 1e11}, 300);
  check_multiple_rhs<MatrixXd>({.rows = 600, .cols = 30, .condition = 1e2, .rank = 21}, 300);
  check_multiple_rhs<MatrixXf>({.rows = 500, .cols = 20, .condition = 30}, 300);
  check_multiple_rhs<MatrixXcd>({.rows = 300, .cols = 15, .condition = 1e6}, 300);
}

TEST_CASE("a large matrix that is nearly square is solved by Householder's QR", "[lstsq]") {
  for (const Index m : {430, 431, 700}) {
    const auto p = make_dense_problem({.rows = m, .cols = 430, .condition = 1e9});
    const auto fit = lstsq(p.A, p.b, {.method = Method::TallQR});
    check_solved(p, fit);
    CHECK(fit.iterations <= 1);
  }
  const auto p = make_dense_problem<MatrixXcd>({.rows = 420, .cols = 410, .condition = 1e3, .rank = 300});
  check_converged_solution(lstsq(p.A, p.b), p.x, 1e-9, 300);
}

/// Twenty singular values of about 30, and the rest under 0.3.
template <FloatingScalar T>
MatrixX<T> make_nearly_low_rank_matrix(Index m, Index n) {
  const auto compute_sqrt = [](Index size) { return std::sqrt(static_cast<RealOf<T>>(size)); };
  const MatrixX<T> low_rank_part =
      make_gaussian_matrix<MatrixX<T>>(m, 20, 1).lazyProduct(make_gaussian_matrix<MatrixX<T>>(20, n, 2));
  return low_rank_part * (30 / compute_sqrt(m * n)) +
         make_gaussian_matrix<MatrixX<T>>(m, n, 3) / (10 * compute_sqrt(m));
}

TEMPLATE_TEST_CASE("a low-rank factor solves a ridge problem in few iterations", "[lstsq]", double, float, Complex) {
  const MatrixX<TestType> A = make_nearly_low_rank_matrix<TestType>(300, 130);
  const VectorX<TestType> b = make_gaussian_matrix<MatrixX<TestType>>(300, 1, 4);
  for (const RegressionSpec& terms :
       {RegressionSpec{.ridge = 1}, RegressionSpec{1, true, make_random_weights(300, 5)}}) {
    const auto fit = lstsq(A, b, make_options<TestType>(terms, Method::Nystrom));
    check_fit(A, b, terms, fit);
    CHECK(fit.method == Method::Nystrom);
    CHECK(fit.rank == 130);
    CHECK(fit.iterations <= 25);
  }
}

TEST_CASE("a low-rank factor applies penalty_factors, and is rejected if a column is unpenalised", "[lstsq]") {
  const MatrixXd A = make_nearly_low_rank_matrix<double>(300, 130);
  const VectorXd b = make_gaussian_matrix(300, 1, 4);
  VectorXd factors = VectorXd::LinSpaced(130, 0.1, 10);
  for (const bool has_unpenalised_column : {false, true}) {
    factors[3] = has_unpenalised_column ? 0 : 1;
    const auto fit = lstsq(A, b, {.ridge = 1, .penalty_factors = factors, .method = Method::Nystrom});
    const MatrixXd H = A.transpose() * A + MatrixXd(factors.asDiagonal());
    check_converged_solution(fit, H.llt().solve(A.transpose() * b), 1e-10, 130);
    CHECK((fit.method == Method::Nystrom) == !has_unpenalised_column);
  }
}

TEST_CASE("a sample determines whether a low-rank factor is cheaper", "[lstsq]") {
  const MatrixXd A = make_nearly_low_rank_matrix<double>(800, 400);
  const detail::CostModel<double> model(Shape::dense(1200, 400, Storage::ColumnMajor), as_operator(A)->methods(), {},
                                        {});
  const auto is_accepted = [&](double ridge) {
    const detail::WorkingMatrix<double> damped_matrix(as_operator(A),
                                                      {.damping = VectorXd::Constant(400, std::sqrt(ridge))});
    detail::NystromFactory<double> factory{model};
    factory.cost_limit = 2 * factory.estimate_cost(model);
    return std::holds_alternative<detail::Factor<double>>(factory.build({damped_matrix}));
  };
  CHECK(is_accepted(1));
  CHECK_FALSE(is_accepted(1e-5));
}

}  // namespace lstsq_extreme_shapes
