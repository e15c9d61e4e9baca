// The solvers that take a sketch.
#include <algorithm>
#include <span>

#include "lstsq/checks.hpp"

namespace lstsq_sketched {

using namespace lstsq_checks;

/// A user-defined sketch: dense random signs.
struct RandomSignSketch {
  Index d;
  [[nodiscard]] Index rows() const { return d; }
  void column(Index i, std::span<double> out) const {
    RandomStream rng(3, static_cast<std::uint64_t>(i));
    for (double& entry : out) entry = (rng.below(2) == 0 ? 1 : -1) / std::sqrt(static_cast<double>(d));
  }
};

/// A user-defined sparse sketch, which adds up every d-th row.
struct ModuloSketch {
  Index d;
  [[nodiscard]] Index rows() const { return d; }
  [[nodiscard]] static Index nonzeros() { return 1; }
  [[nodiscard]] SketchEntry entry(Index i, Index /*k*/) const { return {i % d, 1}; }
};

/// A sketch whose entries are all zero.
struct ZeroSketch {
  [[nodiscard]] static Index rows() { return 100; }
  static void column(Index /*i*/, std::span<double> out) { std::ranges::fill(out, 0.0); }
};

template <std::copy_constructible Test>
void for_each_sketch(Index d, const Test& test) {
  const auto run = [&](const auto& S, const char* name) {
    INFO(name);
    test(S);
  };
  run(GaussianSketch<double>(d, 1), "Gaussian");
  run(CountSketch<double>(d, 2), "CountSketch");
  run(SJLT<double>(d, 3), "SJLT");
  run(RandomSignSketch{d}, "a user-defined dense sketch");
  run(ModuloSketch{d}, "a user-defined sparse sketch");
}

TEST_CASE("every solver reports whether it replaced the sketch", "[lstsq][sketched]") {
  const auto p = make_dense_problem({.rows = 2000, .cols = 10, .condition = 1e3});
  const auto wide = make_dense_problem({.rows = 10, .cols = 2000});
  const auto check = [&](const auto& S, bool is_replaced) {
    CHECK(sketch_and_solve(p.A, p.b, S).sketch_replaced == is_replaced);
    CHECK(preconditioned_ls(p.A, p.b, S).sketch_replaced == is_replaced);
    CHECK(preconditioned_ls(p.A, p.b, S, {.direct = true}).sketch_replaced == is_replaced);
    CHECK(preconditioned_ls(wide.A, wide.b, S).sketch_replaced == is_replaced);
    CHECK(gradient_descent(p.A, p.b, S).sketch_replaced == is_replaced);
    CHECK(sgd(p.A, p.b, S).sketch_replaced == is_replaced);
    CHECK(ihs(p.A, p.b, S).sketch_replaced == is_replaced);
    CHECK(RandomizedPreconditioner(p.A, S).sketch_replaced() == is_replaced);
  };
  check(SJLT<double>(100, 1), false);
  check(ZeroSketch{}, true);
  CHECK(!lstsq(p.A, p.b, {.method = Method::SketchQR}).sketch_replaced);
}

TEST_CASE("sketch_and_solve solves the sketched problem, and reports Approximate", "[lstsq][sketched]") {
  const auto p = make_dense_problem({.rows = 3000, .cols = 15, .condition = 1e6});
  for_each_sketch(150, [&](const auto& S) {
    const MatrixXd dense = form_sketch_columns(S, 3000);
    const MatrixXd SA = dense * p.A;
    const VectorXd expected = SA.householderQr().solve((dense * p.b).eval());
    for_each_storage_format(p.A, [&](const auto& A) {
      const auto fit = sketch_and_solve(A, p.b, S);
      check_close(fit.x, expected, 1e-7);
      CHECK(fit.status == Status::Approximate);
      CHECK(!fit.converged());
      CHECK(fit.method == Method::SketchAndSolve);
      CHECK(fit.residual_norm == Catch::Approx((p.b - p.A * fit.x).norm()).epsilon(1e-9));
    });
  });
}

TEST_CASE("sketch_and_solve's residual exceeds the minimum by the theoretical factor", "[lstsq][sketched]") {
  // For a Gaussian sketch the excess ‖r‖²/‖r*‖² − 1 has mean n/(d − n − 1) and a relative deviation under 0.5 here,
  // so the mean of 150 seeds is within 25% except with probability 1e-8.
  // The sparse sketches match it on incoherent data.
  const auto p = make_dense_problem({.rows = 2000, .cols = 10, .condition = 1e3});
  const double min_squared_residual = (p.b - p.A * p.x).squaredNorm();
  const auto compute_mean_excess = [&]<class Sketch>(std::type_identity<Sketch>) {
    double sum = 0;
    for (Seed seed = 0; seed < 150; ++seed)
      sum += std::pow(sketch_and_solve(p.A, p.b, Sketch(100, seed)).residual_norm, 2);
    return sum / 150 / min_squared_residual - 1;
  };
  const auto expected = Catch::Approx(10.0 / 89).epsilon(0.25);
  CHECK(compute_mean_excess(std::type_identity<GaussianSketch<double>>{}) == expected);
  CHECK(compute_mean_excess(std::type_identity<CountSketch<double>>{}) == expected);
  CHECK(compute_mean_excess(std::type_identity<SJLT<double>>{}) == expected);
}

TEST_CASE("sketch_and_solve is exact on a consistent problem of any rank or scalar", "[lstsq][sketched]") {
  const auto deficient = make_dense_problem({.rows = 2000, .cols = 12, .residual = 0, .rank = 8});
  const auto fit = sketch_and_solve(deficient.A, deficient.b, SJLT<double>(100, 1));
  check_close(fit.x, deficient.x, 1e-13);
  CHECK(fit.rank == 8);
  const auto z = make_dense_problem<MatrixXcd>({.rows = 1000, .cols = 12, .residual = 0});
  check_close(sketch_and_solve(z.A, z.b, SJLT<Complex>(100, 1)).x, z.x, 1e-13);
  const auto single = make_dense_problem<MatrixXf>({.rows = 1000, .cols = 12, .residual = 0});
  check_close(sketch_and_solve(single.A, single.b, GaussianSketch<float>(100, 1)).x, single.x, 1e-5);
}

TEST_CASE("preconditioned_ls is backward stable with any sketch, in few iterations", "[lstsq][sketched]") {
  for (const double condition : {1.0, 1e6, 1e10, 1e14}) {
    for (const double residual : {0.0, 1e-9, 1e-3, 100.0}) {
      const DenseSpec spec{.rows = 2500, .cols = 20, .condition = condition, .residual = residual};
      INFO(describe(spec));
      const auto p = make_dense_problem(spec);
      for_each_sketch(160, [&](const auto& S) {
        const auto fit = preconditioned_ls(p.A, p.b, S);
        check_solved(p, fit);
        CHECK(fit.iterations <= 70);  // two rounds at the rate √(n/d) = 0.35, for any condition number
      });
    }
  }
}

TEST_CASE("preconditioned_ls takes every storage, scalar and rank", "[lstsq][sketched]") {
  const auto p = make_dense_problem({.rows = 2500, .cols = 20, .condition = 1e8, .residual = 1e-6});
  for_each_storage_format(p.A,
                          [&](const auto& A) { check_solved(p, preconditioned_ls(A, p.b, SJLT<double>(100, 1))); });
  const auto z = make_dense_problem<MatrixXcd>({.rows = 1500, .cols = 12, .condition = 1e8, .residual = 1e-6});
  check_solved(z, preconditioned_ls(z.A, z.b, GaussianSketch<Complex>(100, 1)));
  const auto single = make_dense_problem<MatrixXf>({.rows = 1500, .cols = 12, .condition = 1e3, .residual = 1e-2});
  check_solved(single, preconditioned_ls(single.A, single.b, CountSketch<float>(100, 1)));
  const auto deficient = make_dense_problem({.rows = 2000, .cols = 12, .rank = 8});
  check_converged_solution(preconditioned_ls(deficient.A, deficient.b, SJLT<double>(100, 1)), deficient.x, 1e-12, 8);
}

TEST_CASE("preconditioned_ls reports convergence only for an accurate x, even with a poor sketch",
          "[lstsq][sketched]") {
  const auto check = [](const auto& p, const Result<double>& fit) {
    CHECK(fit.x.allFinite());
    if (fit.converged()) check_solved(p, fit);
  };
  for (const bool coherent : {false, true}) {
    const auto p =
        make_dense_problem({.rows = 2000, .cols = 30, .condition = 1e6, .residual = 1e-4, .coherent = coherent});
    check(p, preconditioned_ls(p.A, p.b, ZeroSketch{}));
    for (Seed seed = 0; seed < 20; ++seed) {
      CAPTURE(coherent, seed);
      check(p, preconditioned_ls(p.A, p.b, CountSketch<double>(30, seed)));
      check_solved(p, preconditioned_ls(p.A, p.b, CountSketch<double>(120, seed)));
    }
  }
}

}  // namespace lstsq_sketched
