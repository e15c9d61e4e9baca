#include <vector>

#include "lstsq/checks.hpp"

namespace lstsq_shapes {

using namespace lstsq_checks;

TEST_CASE("lstsq solves every small shape, in every storage", "[lstsq]") {
  for (const Index m : {1, 2, 3, 8, 17, 65}) {
    for (const Index n : {1, 2, 3, 7, 16, 17, 33}) {
      CAPTURE(m, n);
      const auto p = make_dense_problem({.rows = m, .cols = n, .condition = 10});
      for_each_storage_format(p.A, [&](const auto& A) {
        const auto fit = lstsq(A, p.b);
        check_solved(p, fit);
        check_converged_solution(fit, p.x, 1e-10, std::min(m, n));
      });
    }
  }
}

TEST_CASE("lstsq solves empty problems", "[lstsq]") {
  for (const auto& shape : {std::pair{0, 0}, {0, 3}, {5, 0}}) {
    CAPTURE(shape.first, shape.second);
    const VectorXd b = VectorXd::Ones(shape.first);
    for_each_storage_format(MatrixXd(shape.first, shape.second), [&](const auto& A) {
      const auto fit = lstsq(A, b);
      check_converged_solution(fit, VectorXd::Zero(shape.second), 0, 0);
      CHECK(fit.residual_norm == Catch::Approx(b.norm()));
    });
  }
  CHECK(lstsq(MatrixXd(4, 0), VectorXd{{1, 2, 3, 6}}, {.intercept = true}).intercept == Catch::Approx(3));
}

template <MatrixLike Mat>
void check_minimum_norm(const DenseSpec& spec, double tolerance) {
  INFO(describe(spec));
  const auto p = make_dense_problem<Mat>(spec);
  const Index rank = spec.rank < 0 ? std::min(spec.rows, spec.cols) : spec.rank;
  check_every_method(p, [&](const auto& fit) { check_converged_solution(fit, p.x, tolerance, rank); });
}

TEST_CASE("lstsq solves square and wide problems, with the x of minimum norm", "[lstsq]") {
  check_minimum_norm<MatrixXd>({.rows = 150, .cols = 150, .condition = 1e3}, 1e-9);
  check_minimum_norm<MatrixXd>({.rows = 140, .cols = 150, .condition = 1e3}, 1e-10);
  check_minimum_norm<MatrixXd>({.rows = 15, .cols = 400, .condition = 1e9}, 1e-6);
  check_minimum_norm<RowMajor<double>>({.rows = 15, .cols = 400, .scale_ratio = 1e9}, 1e-6);
  check_minimum_norm<MatrixXcd>({.rows = 10, .cols = 200, .condition = 1e4}, 1e-11);
  check_minimum_norm<MatrixXf>({.rows = 10, .cols = 300, .condition = 10}, 1e-5);

  const auto p = make_dense_problem({.rows = 30, .cols = 50000, .condition = 1e6});
  for_each_storage_format(p.A, [&](const auto& A) { check_converged_solution(lstsq(A, p.b), p.x, 1e-9, 30); });
}

TEST_CASE("lstsq finds the rank and the x of minimum norm", "[lstsq]") {
  for (const Index rank : {1, 4, 15, 29}) {
    for (const bool coherent : {false, true}) {
      check_minimum_norm<MatrixXd>({.rows = 3000, .cols = 30, .condition = 1e2, .rank = rank, .coherent = coherent},
                                   1e-11);
    }
    check_minimum_norm<MatrixXd>({.rows = 3000, .cols = 30, .condition = 1e9, .residual = 0, .rank = rank}, 1e-6);
    check_minimum_norm<MatrixXd>({.rows = 30, .cols = 30, .rank = rank}, 1e-11);
    check_minimum_norm<MatrixXd>({.rows = 30, .cols = 200, .condition = 1e2, .rank = rank}, 1e-11);
  }
  check_minimum_norm<MatrixXd>({.rows = 300000, .cols = 6, .rank = 4}, 1e-12);
  check_minimum_norm<RowMajor<double>>({.rows = 4000, .cols = 150, .condition = 1e3, .rank = 100}, 1e-10);
  check_minimum_norm<MatrixXf>({.rows = 3000, .cols = 30, .condition = 10, .rank = 20}, 1e-4);
  check_minimum_norm<MatrixXcd>({.rows = 2000, .cols = 20, .condition = 1e2, .rank = 11}, 1e-11);
}

TEST_CASE("lstsq minimises the norm of the unscaled x", "[lstsq]") {
  // Each column is duplicated and scaled by s. The minimum-norm solution of x + sy = c is c(1, s)/(1 + s²).
  const auto base = make_dense_problem({.rows = 3000, .cols = 4, .condition = 10});
  const VectorXd s{{1, -4, 1024, 1.0 / 1024}};
  Problem<MatrixXd> p{MatrixXd(3000, 8), base.b, VectorXd(8)};
  p.A << base.A, base.A * s.asDiagonal();
  const VectorXd minimum_norm_head = base.x.array() / (1 + s.array().square());
  p.x << minimum_norm_head, minimum_norm_head.cwiseProduct(s);
  check_every_method(p, [&](const auto& fit) { check_converged_solution(fit, p.x, 1e-9, 4); });
}

TEST_CASE("lstsq finds the rank of sparse indicator columns", "[lstsq]") {
  // Three groups of indicators each sum to one, and one level occurs once.
  constexpr Index m = 20000;
  constexpr Index levels = 15;
  RandomStream rng(5);
  MatrixXd A = MatrixXd::Zero(m, 3 * levels);
  for (Index i = 0; i < m; ++i) {
    for (Index group = 0; group < 3; ++group) A(i, group * levels + 1 + rng.below(levels - 1)) = 1;
  }
  for (Index group = 0; group < 3; ++group)
    A.row(77 * group).segment(group * levels, levels) = VectorXd::Unit(levels, 0);
  const Problem<Sparse> p{A.sparseView(), make_gaussian_vector(m, 6), {}};
  check_every_method(p, [&](const auto& fit) {
    CHECK(fit.rank == 3 * levels - 2);
    // x is orthogonal to the null space when the groups' sums are equal.
    const VectorXd sums = fit.x.reshaped(levels, 3).colwise().sum();
    check_at_most(sums.maxCoeff() - sums.minCoeff(), 1e-10, "the range of the group sums");
  });
}

TEST_CASE("lstsq takes maps, blocks, transposes and expressions", "[lstsq]") {
  const auto p = make_dense_problem({.rows = 3001, .cols = 21, .condition = 1e4, .residual = 1e-4});
  const Index m = p.A.rows();
  const Index n = p.A.cols();
  const auto check = [&](const auto& A, const auto& b) {
    for (const Method method : {Method::Automatic, Method::Gram, Method::SketchQR, Method::TallQR}) {
      check_converged_solution(lstsq(A, b, {.method = method}), p.x, 1e-10, n);
    }
  };
  // NaN padding detects reads outside the matrix.
  const double nan = std::numeric_limits<double>::quiet_NaN();
  MatrixXd padded = MatrixXd::Constant(m + 7, n + 3, nan);
  padded.block(3, 1, m, n) = p.A;
  const RowMajor<double> padded_row_major = padded;
  MatrixXd strided_buffer = MatrixXd::Constant(2 * m, n + 1, nan);
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  Eigen::Map<MatrixXd, 0, Strides> strided(strided_buffer.data(), m, n + 1, Strides(2 * m, 2));
  strided << p.A, p.b;
  const MatrixXd transposed = p.A.transpose();

  check(Eigen::Map<const MatrixXd>(p.A.data(), m, n), Eigen::Map<const VectorXd>(p.b.data(), m));
  check(padded.block(3, 1, m, n), p.b);
  check(padded_row_major.block(3, 1, m, n), p.b);
  check(strided.leftCols(n), strided.col(n));
  check(transposed.transpose(), p.b);
  check(Eigen::Ref<const MatrixXd>(p.A), p.b);
  check(2 * p.A, 2 * p.b);

  const Eigen::Matrix<double, 4, 2> fixed = make_line_fit_problem().A;
  check_converged_solution(lstsq(fixed, Eigen::Vector4d(1, 3, 2, 5)), make_line_fit_problem().x, 1e-14, 2);

  const auto z = make_dense_problem<MatrixXcd>({.rows = 500, .cols = 9});
  const MatrixXcd adjoint = z.A.adjoint();
  check_converged_solution(lstsq(adjoint.adjoint(), z.b), z.x, 1e-13, 9);
}

TEST_CASE("lstsq takes sparse matrices that are uncompressed, mapped, sliced or have 64-bit indices", "[lstsq]") {
  const auto p = make_sparse_problem({.rows = 3000, .cols = 20, .nonzeros_per_row = 4, .condition = 1e3});
  const auto check = [&](const auto& A) {
    for (const Method method : all_methods) check_converged_solution(lstsq(A, p.b, {.method = method}), p.x, 1e-9);
  };
  Sparse uncompressed = p.A;
  uncompressed.reserve(Eigen::VectorXi::Constant(20, 5));
  REQUIRE(!uncompressed.isCompressed());
  Sparse wider(3000, 23);
  wider.middleCols(2, 20) = p.A;
  wider.coeffRef(5, 0) = wider.coeffRef(6, 22) = 1;
  const Sparse transposed = p.A.transpose();

  check(uncompressed);
  check(Eigen::Map<const Sparse>(3000, 20, p.A.nonZeros(), p.A.outerIndexPtr(), p.A.innerIndexPtr(), p.A.valuePtr()));
  check(wider.middleCols(2, 20));
  check(transposed.transpose());
  check(Eigen::SparseMatrix<double, Eigen::RowMajor, std::int64_t>(p.A));
}

/// An upper bound on the backward error that needs no factor; nearly exact when the residual is large.
double compute_backward_error_bound(const Problem<Sparse>& p, const VectorXd& x) {
  const auto d = compute_backward_error_terms(p.A, p.b, x);
  return std::min(d.damping, d.gradient.norm() / d.damping);
}

// A dense 100000 × 100000 factor would take 80 GB.
constexpr Index large_column_count = 100000;

TEST_CASE("lstsq solves a random sparse problem with 100000 columns", "[lstsq]") {
  const auto p = make_sparse_problem(
      {.rows = 4 * large_column_count, .cols = large_column_count, .nonzeros_per_row = 4, .residual = 3});
  const auto fit = lstsq(p.A, p.b);
  check_converged_solution(fit, p.x, 1e-10);
  check_at_most(compute_backward_error_bound(p, fit.x), 1e-15, "the backward error");

  const Sparse wide = p.A.transpose();
  const VectorXd minimum_norm_x = p.A * p.x;
  check_converged_solution(lstsq(wide, wide * minimum_norm_x), minimum_norm_x, 1e-10);
}

TEST_CASE("lstsq solves an ill-conditioned banded problem with 100000 columns", "[lstsq]") {
  // First differences, with condition number 6e4. The vector of ones is orthogonal to the range.
  std::vector<Eigen::Triplet<double>> entries;
  for (int j = 0; j < large_column_count; ++j) entries.insert(entries.end(), {{j, j, 1}, {j + 1, j, -1}});
  Problem<Sparse> p{
      Sparse(large_column_count + 1, large_column_count), {}, make_gaussian_vector(large_column_count, 1)};
  p.A.setFromTriplets(entries.begin(), entries.end());
  p.b = (p.A * p.x).array() + 1e-3;
  check_converged_solution(lstsq(p.A, p.b), p.x, 1e-8);
}

TEST_CASE("lstsq reports convergence on an ill-conditioned problem with 100000 columns only if x is accurate",
          "[lstsq]") {
  const auto p = make_sparse_problem({.rows = 2 * large_column_count,
                                      .cols = large_column_count,
                                      .nonzeros_per_row = 6,
                                      .condition = 1e10,
                                      .residual = 3});
  const auto fit = lstsq(p.A, p.b, {.max_iterations = 50});
  INFO(describe(fit));
  CHECK(fit.x.allFinite());
  CHECK(fit.converged() == (compute_backward_error_bound(p, fit.x) <= 1e-15));
}

}  // namespace lstsq_shapes
