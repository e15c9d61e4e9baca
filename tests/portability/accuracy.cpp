// A short test of accuracy that needs nothing but the library, so that it builds for any system and runs in an
// emulator. Each problem has a known solution. An argument names the instruction set that should be the default.

#include <cmath>
#include <complex>
#include <exception>
#include <print>
#include <string>

#include <Eigen/SparseCore>

#include <sketchls/sketchls.hpp>

namespace {

using namespace sketchls;

int failure_count = 0;

void check_error(const std::string& name, double error, double limit) {
  if (error <= limit) return;
  std::println("{} on {}: error {:g}", name, to_string(instruction_set()), error);
  ++failure_count;
}

/// A pair of equal rows has residuals of opposite sign, so x is the least-squares solution.
template <FloatingScalar T>
struct PlantedProblem {
  Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> A;  // in the build's default order
  VectorX<T> x;
  VectorX<T> b;

  PlantedProblem(int pair_count, int n) : A(2 * pair_count, n), x(n), b(2 * pair_count) {
    RandomStream random(1);
    const auto draw_integer = [&] { return static_cast<RealOf<T>>(random.below(17) - 8); };
    const auto draw_entry = [&] {
      if constexpr (ComplexScalar<T>) return T{draw_integer(), draw_integer()};
      return T{draw_integer()};
    };
    for (int j = 0; j < n; ++j) x[j] = draw_entry();
    for (int i = 0; i < pair_count; ++i) {
      T product = 0;
      for (int j = 0; j < n; ++j) product += (A(i, j) = A(pair_count + i, j) = draw_entry()) * x[j];
      b[i] = product + T{1};
      b[pair_count + i] = product - T{1};
    }
  }

  template <class Fit>
  void check_fit(const std::string& name, const Fit& fit, double limit = 200 * epsilon<T>) const {
    check_error(name, fit.converged() ? (fit.x - x).norm() / x.norm() : INFINITY, limit);
  }
};

template <FloatingScalar T>
void check_methods() {
  const PlantedProblem<T> p(331, 53);
  for (const Method method : {Method::Automatic, Method::GramShort, Method::GramFloat, Method::Gram, Method::SketchQR,
                              Method::CholeskyQR, Method::TallQR}) {
    const auto fit = lstsq(p.A, p.b, {.method = method});
    p.check_fit(to_string(method), fit);
    // A faulty kernel would be hidden by the method that takes over, or by more iterations.
    check_error(to_string(method) + " as the method", method == Method::Automatic || fit.method == method ? 0 : 1, 0);
    check_error(to_string(method) + " iterations", fit.iterations,
                method == Method::SketchQR || method == Method::Automatic ? 80 : 12);
  }
}

void check_other_solvers() {
  const PlantedProblem<double> p(200, 11);
  const Eigen::SparseMatrix<double> sparse = p.A.sparseView();
  const PlantedProblem<double> small_problem(10, 3);
  small_problem.check_fit("a small problem", lstsq(small_problem.A, small_problem.b));
  p.check_fit("sparse", lstsq(sparse, p.b));
  p.check_fit("the solver object", LeastSquaresSolver<decltype(p.A)>(p.A).fit(p.b));
  p.check_fit("a Gaussian sketch", preconditioned_ls(p.A, p.b, GaussianSketch<double>(60)));
  p.check_fit("an SRHT", preconditioned_ls(p.A, p.b, SRHT<double>(60)));
  p.check_fit("lasso", lasso(p.A, p.b, 1e-6), 1e-6);
  p.check_fit("a LASSO path", lasso_path(p.A, p.b, {.lambdas = {100, 1, 1e-6}}).fits.back(), 1e-6);
  p.check_fit("a ridge path", ridge_path(p.A, p.b, {.ridges = {1, 1e-6}}).fits.back(), 1e-6);
  p.check_fit("bounds", bounded_lstsq(p.A, p.b, Bounds(-9.0, 9.0)), 1e-12);
  p.check_fit("ihs", ihs(p.A, p.b, SJLT<double>(100)), 1e-9);
  p.check_fit("an intercept", lstsq(p.A, p.b, {.intercept = true}));

  StreamingLeastSquares<double> stream(p.A.cols());
  stream.add_rows(p.A.topRows(150), p.b.head(150));
  stream.add_rows(p.A.bottomRows(250), p.b.tail(250));
  p.check_fit("a stream", stream.solve());

  const Eigen::MatrixXd B = p.b * Eigen::RowVector3d(1, 2, 3);
  check_error("three right-hand sides", (lstsq(p.A, B).x - p.x * Eigen::RowVector3d(1, 2, 3)).norm() / p.x.norm(),
              1e-12);
  const Eigen::VectorXd in_row_space = p.A * p.x;
  const Eigen::VectorXd minimum_norm_x = lstsq(p.A.transpose(), p.A.transpose() * in_row_space).x;
  check_error("a wide problem", (minimum_norm_x - in_row_space).norm() / in_row_space.norm(), 1e-12);
  const auto repeated = lstsq(p.A.replicate(1, 2), p.b);
  check_error("repeated columns", (2 * repeated.x - p.x.replicate(2, 1)).norm() / p.x.norm(), 1e-12);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1)
    check_error(std::string("the default of ") + argv[1], to_string(instruction_set()) == argv[1] ? 0 : 1, 0);
  std::println("The default is {}.", to_string(instruction_set()));
  for (const InstructionSet set : instruction_sets) {
    if (!is_supported(set)) continue;
    const PinnedInstructionSet pinned(set);
    check_methods<double>();
    check_other_solvers();
#ifndef ONLY_DOUBLE
    check_methods<float>();
    check_methods<std::complex<double>>();
#endif
  }
  return failure_count == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::println("{}", error.what());
  return 1;
}
