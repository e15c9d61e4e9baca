// Sparse problems with singular values below the accuracy of a Cholesky factor.
#include "support/ill_posed.hpp"

#include <sketchls/bounded_lstsq.hpp>

#include "sparse/checks.hpp"
#include "support/threads.hpp"

namespace sparse_tests {

TEST_CASE("sparse QR recovers a planted solution to κ·ε, with any number of columns", "[sparse]") {
  for (const auto& [problem, condition] : {std::pair(make_smoother(6000, 1e6), 8e6),
                                           {make_smoother(20000, 1e11), 8e11},
                                           {make_gaussian_blur(1, 6001, 2, 12), 1e9},
                                           {make_gaussian_blur(40, 40, 1.5, 6), 1e10}}) {
    CAPTURE(problem.A.cols(), condition);
    const VectorXd x = make_gaussian_vector<double>(problem.A.cols(), 3);
    const auto fit = lstsq(problem.A, VectorXd(problem.A * x));
    CHECK(fit.converged());
    CHECK(fit.rank == problem.A.cols());
    CHECK(compute_relative_error(fit.x, x) < 4 * condition * epsilon<double>);
    if (problem.A.cols() >= 6000) CHECK(fit.method == Method::SparseQR);
  }
}

TEST_CASE("sparse QR finds the null space of every well-posed family", "[sparse]") {
  for (const SparseFamily& family : sparse_families) {
    CAPTURE(family.name);
    const SparseCase problem = family.make(700);
    const auto fit =
        check_minimum_norm_solution(problem.A, get_expected_rank(problem), 1e-7, {.method = Method::SparseQR});
    CHECK(fit.method == Method::SparseQR);
  }
}

TEST_CASE("sparse QR solves complex, float, wide and repeated problems", "[sparse]") {
  using Complex = std::complex<double>;
  const Sparse A = make_difference_problem(3000, 3).A;
  Eigen::SparseMatrix<Complex> rotated = A.cast<Complex>();
  for (Index p = 0; p < rotated.nonZeros(); ++p) rotated.valuePtr()[p] *= std::polar(1.0, static_cast<double>(p));
  CHECK(check_minimum_norm_solution(rotated, A.cols(), 1e-11, {.method = Method::SparseQR}).iterations <= 1);
  check_minimum_norm_solution<float>(A.cast<float>(), A.cols() - 1, 1e-4, {.method = Method::SparseQR});
  check_minimum_norm_solution<double>(A.transpose(), A.cols() - 1, 1e-11, {.method = Method::SparseQR});
  check_minimum_norm_solution(stack_vertically(A, A), A.cols() - 1, 1e-11, {.method = Method::SparseQR});
}

TEST_CASE("trends in raw years or seconds have the residual of centred trends", "[sparse]") {
  for (const auto& [degree, origin] : {std::pair<Index, double>{2, 2010}, {1, 1.7e9}}) {
    CAPTURE(degree, origin);
    const SparseCase raw = make_unit_trends(6600 / (degree + 1), degree, origin);
    const SparseCase centred = make_unit_trends(6600 / (degree + 1), degree, -4.5);
    const auto fit = lstsq(raw.A, raw.b);
    CHECK(fit.converged());
    CHECK(fit.rank == get_expected_rank(raw));
    CHECK(std::abs(fit.residual_norm / lstsq(centred.A, centred.b).residual_norm - 1) < 1e-6);
  }
}

TEST_CASE("a sparse spectrum that decays through the cutoff gives a solution no longer than the planted one",
          "[sparse]") {
  // The transform of this kernel is below the cutoff at 36% of the frequencies.
  const Sparse A = make_gaussian_blur(1, 7000, 4, 36).A;
  const VectorXd x = make_gaussian_vector<double>(A.cols(), 3);
  const VectorXd b = A * x;
  const auto fit = lstsq(A, b);
  CHECK(fit.converged());
  CHECK((b - A * fit.x).norm() < 1e-13 * b.norm());
  CHECK(std::abs(fit.x.squaredNorm() / x.squaredNorm() - 0.64) < 0.03);
  CHECK(std::abs(static_cast<double>(fit.rank) / 7000 - 0.64) < 0.03);
}

TEST_CASE("sparse QR gives the same bits on 1, 2 and 7 threads", "[sparse][threads]") {
  for (const SparseCase& problem : {make_gaussian_blur(50, 50, 1.2, 3), make_unit_trends(3000, 2, 2010)}) {
    const auto solve_with_threads = [&](int thread_count) {
      const ScopedThreadCount threads(thread_count);
      return lstsq(problem.A, problem.b, {.method = Method::SparseQR}).x;
    };
    const VectorXd x = solve_with_threads(1);
    CHECK(solve_with_threads(2) == x);
    CHECK(solve_with_threads(7) == x);
  }
}

TEST_CASE("without minimum_norm the residual is still the least", "[sparse]") {
  for (const SparseCase& problem :
       {make_zipf_factors(7500), make_difference_problem(8000, 2), make_unit_trends(2200, 2, 2010)}) {
    const auto fit = lstsq(problem.A, problem.b, {.minimum_norm = false});
    const auto minimum_norm_fit = lstsq(problem.A, problem.b);
    CHECK(fit.converged());
    CHECK(std::abs(fit.residual_norm / minimum_norm_fit.residual_norm - 1) < 1e-9);
    CHECK(minimum_norm_fit.x.norm() <= fit.x.norm());
  }
}

TEST_CASE("nnls converges on a stiff smoother", "[sparse][bounded]") {
  const SparseCase problem = make_smoother(8000, 1e5);
  const auto fit = nnls(problem.A, problem.b);
  CHECK(fit.converged());
  CHECK(fit.x.minCoeff() >= 0);
  // At the minimum, no scaling of x lowers the residual, and the clipped signal is no better.
  const VectorXd fitted = problem.A * fit.x;
  CHECK(std::abs(fitted.dot(problem.b - fitted)) < 1e-5 * fitted.squaredNorm());
  CHECK(fit.residual_norm <= (problem.b - problem.A * lstsq(problem.A, problem.b).x.cwiseMax(0)).norm());
}

}  // namespace sparse_tests
