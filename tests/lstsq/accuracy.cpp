#include <cmath>

#include "lstsq/checks.hpp"

namespace lstsq_accuracy {

using namespace lstsq_checks;

template <MatrixLike Mat>
void check_parameter_grid(Index rows, Index cols, std::initializer_list<double> conditions,
                          std::initializer_list<double> residuals) {
  std::uint64_t seed = 0;
  for (const double condition : conditions) {
    for (const double residual : residuals) {
      const DenseSpec spec{.rows = rows, .cols = cols, .condition = condition, .residual = residual, .seed = ++seed};
      INFO(describe(spec));
      check_every_method(make_dense_problem<Mat>(spec));
    }
  }
}

TEST_CASE("lstsq is backward stable at every condition and residual, by every method", "[lstsq]") {
  check_parameter_grid<MatrixXd>(3000, 25, {1, 1e2, 1e3, 1e4, 1e6, 1e7, 1e8, 1e10, 1e12, 1e14},
                                 {0, 1e-14, 1e-10, 1e-6, 1e-3, 0.1, 100});
  check_parameter_grid<RowMajor<double>>(6001, 130, {1e2, 1e7, 1e14}, {0, 1e-8, 100});
  check_parameter_grid<MatrixXd>(200000, 3, {1, 1e7, 1e14}, {0, 1e-8, 100});
}

TEST_CASE("lstsq is backward stable in float", "[lstsq]") {
  check_parameter_grid<MatrixXf>(3000, 25, {1, 1e1, 1e2, 1e3, 1e4, 1e5}, {0, 1e-5, 1e-2, 1, 100});
  check_parameter_grid<RowMajor<float>>(300000, 5, {1, 1e4}, {0, 100});
}

TEST_CASE("lstsq is backward stable for complex scalars", "[lstsq]") {
  check_parameter_grid<MatrixXcd>(2000, 19, {1, 1e2, 1e6, 1e10, 1e14}, {0, 1e-8, 0.1, 100});
  check_parameter_grid<RowMajor<Complex>>(3000, 70, {1e2, 1e10}, {1e-8});
}

TEST_CASE("lstsq is backward stable on many seeds of the sketch", "[lstsq]") {
  for (const bool coherent : {false, true}) {
    const auto p =
        make_dense_problem({.rows = 2000, .cols = 20, .condition = 1e11, .residual = 1e-7, .coherent = coherent});
    for (Seed seed = 0; seed < 100; ++seed) {
      CAPTURE(coherent, seed);
      check_solved(p, lstsq(p.A, p.b, {.method = Method::SketchQR, .seed = seed}));
    }
  }
}

TEST_CASE("lstsq solves coherent and badly scaled problems", "[lstsq]") {
  for (const double condition : {1.0, 1e5, 1e10}) {
    for (const double residual : {0.0, 1e-6, 1.0}) {
      for (const bool coherent : {true, false}) {
        const DenseSpec spec{4000, 40, condition, residual, -1, coherent, coherent ? 1 : 1e24};
        INFO(describe(spec));
        const auto p = make_dense_problem(spec);
        // Small columns are negligible in ‖A‖_F, so also check the backward error with unit-norm columns.
        const VectorXd norms = p.A.colwise().norm();
        const Problem<MatrixXd> equilibrated{p.A * norms.cwiseInverse().asDiagonal(), p.b, {}};
        check_every_method(p, [&](const auto& fit) {
          CHECK(fit.rank == 40);
          check_stable(equilibrated, fit.x.cwiseProduct(norms));
        });
      }
    }
  }
}

TEST_CASE("lstsq solves problems whose row norms differ by a factor of 1e9", "[lstsq]") {
  auto p = make_dense_problem({.rows = 3000, .cols = 30, .condition = 1e2});
  p.A.middleRows(1000, 10) *= 1e9;
  p.b.segment(1000, 10) *= 1e9;
  check_every_method(p, [](const auto& fit) { CHECK(fit.rank == 30); });
}

TEST_CASE("lstsq's forward error is that of a backward stable method", "[lstsq]") {
  for (const double condition : {1e2, 1e5, 1e8, 1e11}) {
    for (const double residual : {0.0, 1e-10, 1e-5, 0.1}) {
      const DenseSpec spec{.rows = 3000, .cols = 25, .condition = condition, .residual = residual};
      INFO(describe(spec));
      const auto p = make_dense_problem(spec);
      const double wedin_bound = epsilon<double> * condition * (1 + condition * residual);
      check_every_method(p, [&](const auto& fit) { check_close(fit.x, p.x, 5 * wedin_bound); });
    }
  }
}

TEST_CASE("lstsq is backward stable on sparse matrices", "[lstsq]") {
  for (const double condition : {1.0, 1e2, 1e6, 1e10, 1e13}) {
    for (const double residual : {0.0, 1e-7, 10.0}) {
      CAPTURE(condition, residual * 1e7);
      const SparseSpec spec{4000, 41, 6, condition, residual, residual > 1 ? 5 : 0};
      check_every_method(make_sparse_problem(spec));
      check_every_method(make_sparse_problem<SparseRowMajor<double>>(spec));
    }
  }
  check_every_method(make_sparse_problem<Eigen::SparseMatrix<float>>({.rows = 4000, .cols = 40, .condition = 1e3}));
  check_every_method(make_sparse_problem<SparseRowMajor<Complex>>({.rows = 2000, .cols = 30, .condition = 1e9}));
}

TEST_CASE("a forced method is the reported method when it is applicable", "[lstsq]") {
  const auto p = make_sparse_problem({.rows = 5000, .cols = 40, .nonzeros_per_row = 4, .condition = 3});
  for (const Method method : all_methods) {
    INFO("forced " << to_string(method));
    const auto fit = lstsq(p.A, p.b, {.method = method});
    check_solved(p, fit);
    CHECK(fit.method != Method::Automatic);
    if (method != Method::Automatic) CHECK(to_string(fit.method) == to_string(method));
  }
}

TEST_CASE("a forced method that fails falls back to another method", "[lstsq]") {
  const auto p =
      make_sparse_problem({.rows = 3000, .cols = 60, .nonzeros_per_row = 6, .condition = 1e12, .residual = 1e-9});
  for (const Method method :
       {Method::GramShort, Method::GramFloat, Method::Gram, Method::SparseCholesky, Method::ColumnScaling}) {
    INFO("forced " << to_string(method));
    check_solved(p, lstsq(p.A, p.b, {.method = method}));
  }
  for (const Index rows : {60, 61, 90}) {
    CAPTURE(rows);
    check_solved(p, lstsq(p.A, p.b, {.method = Method::SketchQR, .sketch_rows = rows}));
  }
}

TEST_CASE("the reported backward error is between 1/3 and 10 times the true one", "[lstsq]") {
  const auto p = make_dense_problem({.rows = 5000, .cols = 40, .condition = 1e8, .residual = 1e-3});
  for (const double tolerance : {1e-6, 1e-9, 1e-12}) {
    const auto fit = lstsq(p.A, p.b, {.method = Method::SketchQR, .tolerance = tolerance});
    const double error = estimate_backward_error(p.A, p.b, fit.x);
    CHECK(fit.converged());
    check_at_most(fit.backward_error, tolerance, "the estimate");
    check_at_most(error, 3 * fit.backward_error, "the backward error");
    check_at_most(fit.backward_error, 10 * error, "the estimate");
  }
}

}  // namespace lstsq_accuracy
