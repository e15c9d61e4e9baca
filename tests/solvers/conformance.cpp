// The contract of every solver, tested with every sketch on every matrix type.
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <Eigen/QR>

#include "lstsq/checks.hpp"
#include "support/threads.hpp"

namespace solver_conformance {

using namespace lstsq_checks;

/// A user-defined sketch with two entries of ±1000 per column, so far from unit scale.
struct TwoNonzeroSketch {
  Index d;
  [[nodiscard]] Index rows() const { return d; }
  [[nodiscard]] static Index nonzeros() { return 2; }
  [[nodiscard]] SketchEntry entry(Index i, Index k) const {
    RandomStream random(static_cast<Seed>(k), static_cast<std::uint64_t>(i));
    return {random.below(d), random.below(2) == 0 ? 1e3 : -1e3};
  }
};

/// The options that all iterative solvers share.
template <FloatingScalar T>
struct SharedOptions {
  VectorX<T> guess{};
  int max_iterations = 1000;
  Callback<T> callback{};
  RegressionSpec terms{};
};

template <FloatingScalar T>
struct Solver {
  std::string name;
  std::function<Result<T>(const SharedOptions<T>&)> run;
  bool is_iterative = true;
  bool needs_rows = false;
};

// Macros, because designated initialisers cannot be passed as arguments.
#define TERMS .ridge = c.terms.ridge, .intercept = c.terms.intercept, .weights = c.terms.weights
#define ITERATION_OPTIONS .guess = c.guess, .max_iterations = c.max_iterations, .callback = c.callback

template <MatrixLike Mat, HasRows Sketch, FloatingScalar T = ScalarOf<Mat>>
void add_sketched_solvers(std::vector<Solver<T>>& solvers, const Mat& A, const VectorX<T>& b, const Sketch& S,
                          const std::string& name, bool needs_rows = false) {
  using C = const SharedOptions<T>&;
  const auto add = [&](const char* solver, std::function<Result<T>(C)> run, bool is_iterative, bool is_row_based) {
    solvers.push_back({solver + (" with " + name), std::move(run), is_iterative, needs_rows || is_row_based});
  };
  add("sketch_and_solve", [&, S](C c) { return sketch_and_solve(A, b, S, {TERMS}); }, false, false);
  add("preconditioned_ls", [&, S](C c) { return preconditioned_ls(A, b, S, {TERMS, ITERATION_OPTIONS}); }, true, false);
  add(
      "direct", [&, S](C c) { return preconditioned_ls(A, b, S, {TERMS, .direct = true, ITERATION_OPTIONS}); }, true,
      false);
  add("gradient_descent", [&, S](C c) { return gradient_descent(A, b, S, {TERMS, ITERATION_OPTIONS}); }, true, false);
  add("ihs", [&, S](C c) -> Result<T> { return ihs(A, b, S, {TERMS, ITERATION_OPTIONS}); }, true, false);
  add("sgd", [&, S](C c) { return sgd(A, b, S, {TERMS, ITERATION_OPTIONS}); }, true, true);
}

enum class SolverSet : std::uint8_t { All, Preconditioned };

/// The solvers, bound to A and b. Only `double` gets every sketch, to keep the build short.
template <MatrixLike Mat, FloatingScalar T = ScalarOf<Mat>>
std::vector<Solver<T>> make_solvers(const Mat& A, const VectorX<T>& b, SolverSet solver_set = SolverSet::All) {
  using C = const SharedOptions<T>&;
  const Index d = 16 * A.cols() + 32;
  std::vector<Solver<T>> solvers{{"row_sampling_ls", [&](C c) { return row_sampling_ls(A, b, {TERMS}); }, false, true}};
  if (solver_set == SolverSet::All) {
    solvers.push_back({"gradient_descent", [&](C c) { return gradient_descent(A, b, {TERMS, ITERATION_OPTIONS}); }});
    solvers.push_back({"sgd", [&](C c) { return sgd(A, b, {TERMS, ITERATION_OPTIONS}); }, true, true});
  }
  add_sketched_solvers(solvers, A, b, SRHT<T>(d, 1), "SRHT");
  add_sketched_solvers(solvers, A, b, RowSampling<T>(d, 2), "RowSampling", true);
  if constexpr (std::same_as<T, double>) {
    add_sketched_solvers(solvers, A, b, GaussianSketch<T>(d, 3), "GaussianSketch");
    add_sketched_solvers(solvers, A, b, CountSketch<T>(d, 4), "CountSketch");
    add_sketched_solvers(solvers, A, b, SJLT<T>(d, 5), "SJLT");
    add_sketched_solvers(solvers, A, b, TwoNonzeroSketch{d}, "a user-defined sketch");
    if (A.rows() > d && A.cols() > 0) {  // trained briefly, and on other matrices than A
      const bool has_ridge = dynamic_cast<const Ridge<T>*>(as_operator(A).get()) != nullptr;
      const Index m = A.rows() - (has_ridge ? A.cols() : 0);
      const std::vector training{make_gaussian_matrix(m, 2, 1), make_gaussian_matrix(m, 2, 2)};
      add_sketched_solvers(solvers, A, b, learn_sketch(training, d, {.steps = 3, .heavy_rows = 0}), "LearnedSketch");
    }
  }
  return solvers;
}

#undef ITERATION_OPTIONS
#undef TERMS

/// Checks that iterative solvers find x within `tolerance`, and that one-shot solvers nearly minimise the residual.
template <MatrixLike Mat, std::copy_constructible Plain, FloatingScalar T = ScalarOf<Mat>>
void check_all_solvers(const Mat& A, const Problem<Plain>& p, double tolerance, SolverSet solver_set = SolverSet::All) {
  const double min_residual = (p.b - p.A * p.x).norm();
  const double rounding_error_bound = 100 * epsilon<T> * (p.b.norm() + (p.A.cwiseAbs() * p.x.cwiseAbs()).norm());
  for (const Solver<T>& solver : make_solvers(A, p.b, solver_set)) {
    INFO(solver.name);
    if (solver.needs_rows && as_operator(A)->shape().storage == Storage::MatrixFree) {
      check_rejected("matrix-free", [&] { solver.run({}); });
      continue;
    }
    const Result<T> fit = solver.run({});
    const double residual = (p.b - p.A * fit.x).norm();
    check_at_most(std::abs(fit.residual_norm - residual), rounding_error_bound, "the error in residual_norm");
    if (solver.is_iterative) {
      check_converged_solution(fit, p.x, tolerance);
    } else {
      CHECK(fit.status == Status::Approximate);
      check_at_most(residual, 1.2 * min_residual + 10 * rounding_error_bound, "the residual");
    }
  }
}

TEST_CASE("every solver works with every sketch, dense and sparse", "[solvers]") {
  const auto dense = make_dense_problem({.rows = 3000, .cols = 12, .condition = 5});
  check_all_solvers(dense.A, dense, 1e-8);
  const RowMajor<double> row_major = dense.A;
  check_all_solvers(*as_operator(row_major), dense, 1e-8);
  const auto sparse = make_sparse_problem({.rows = 4000, .cols = 70, .nonzeros_per_row = 6});
  check_all_solvers(sparse.A, sparse, 1e-8);
}

TEST_CASE("every solver works in float and with complex scalars", "[solvers]") {
  const auto single = make_dense_problem<MatrixXf>({.rows = 2000, .cols = 21, .condition = 3});
  check_all_solvers(*as_operator(single.A), single, 3e-4);
  const auto dense = make_dense_problem<MatrixXcd>({.rows = 2000, .cols = 21, .condition = 3});
  check_all_solvers(*as_operator(dense.A), dense, 1e-8);
  const auto sparse = make_sparse_problem<SparseRowMajor<Complex>>({.rows = 2000, .cols = 15, .nonzeros_per_row = 4});
  check_all_solvers(*as_operator(sparse.A), sparse, 1e-8);
}

TEST_CASE("a matrix-free A works in the solvers that need no rows, and the others reject it", "[solvers]") {
  for (const Index n : {5, 20}) {
    const auto p = make_dense_problem({.rows = 1000, .cols = n, .condition = 5});
    const auto A = make_matrix_free_operator(p.A);
    check_all_solvers(*as_operator(A), p, 1e-8);
  }
}

TEST_CASE("every solver works on weighted, centred and ridge views", "[solvers]") {
  auto p = make_sparse_problem({.rows = 1500, .cols = 10, .nonzeros_per_row = 4});
  p.A.coeffs() += 1;
  const MatrixXd dense = p.A;
  const VectorXd weights = make_random_weights(1500, 1);
  for (const bool intercept : {false, true}) {
    for (const double damping : {0.0, 9.0}) {
      Problem<MatrixXd> explicit_problem{MatrixXd::Zero(damping > 0 ? 1510 : 1500, 10), {}, {}};
      const Eigen::RowVectorXd mean = weights.transpose() * dense * (intercept ? 1 / weights.sum() : 0);
      explicit_problem.A.topRows(1500) = weights.cwiseSqrt().asDiagonal() * (dense.rowwise() - mean);
      if (damping > 0) explicit_problem.A.bottomRows(10).diagonal().setConstant(damping);
      explicit_problem.b = explicit_problem.A * p.x + make_gaussian_vector(explicit_problem.A.rows(), 2);
      explicit_problem.x = explicit_problem.A.householderQr().solve(explicit_problem.b);
      for (const OperatorPtr<double>& data : {as_operator(p.A), as_operator(dense)}) {
        CAPTURE(intercept, damping, data->shape().has_sparse_rows());
        OperatorPtr<double> A =
            sketchls::detail::Problem<double>({data}, {.intercept = intercept, .weights = view(weights)})
                .matrix()
                .data();
        if (damping > 0) A = std::make_shared<Ridge<double>>(A, VectorXd::Constant(10, damping));
        check_all_solvers(*A, explicit_problem, 1e-8);
      }
    }
  }
}

TEST_CASE("every solver takes a ridge, an intercept and weights", "[solvers]") {
  auto p = make_sparse_problem({.rows = 1500, .cols = 10, .nonzeros_per_row = 4});
  p.A.coeffs() += 1;
  p.b = p.A * p.x + make_gaussian_vector(1500, 2) + VectorXd::Constant(1500, 3);
  const MatrixXd dense = p.A;
  const VectorXd w = make_random_weights(1500, 1);
  for (const RegressionSpec& terms :
       {RegressionSpec{40}, RegressionSpec{0, true}, RegressionSpec{0, false, w}, RegressionSpec{40, true, w}}) {
    const auto explicit_problem = make_explicit_problem(dense, p.b, terms);
    const VectorXd expected = explicit_problem.A.householderQr().solve(explicit_problem.b);
    const auto check = [&](const Solver<double>& solver) {
      INFO(solver.name << " " << describe_terms(terms));
      const Result<double> fit = solver.run({.terms = terms});
      const VectorXd residual = explicit_problem.b - explicit_problem.A * concatenate_unknowns(fit, terms);
      check_at_most(std::abs(fit.residual_norm / residual.head(1500).norm() - 1), 1e-12, "the error in residual_norm");
      CHECK(fit.status == (solver.is_iterative ? Status::Converged : Status::Approximate));
      check_at_most(residual.norm(), 1.2 * (explicit_problem.b - explicit_problem.A * expected).norm(), "the residual");
      if (solver.is_iterative) check_close(concatenate_unknowns(fit, terms), expected, 1e-8);
    };
    for (const auto& solver : make_solvers(p.A, p.b)) check(solver);
    for (const auto& solver : make_solvers(dense, p.b)) check(solver);
  }
}

TEST_CASE("every solver that stops early has a residual of at most the norm of b", "[solvers]") {
  const auto p = make_dense_problem({.rows = 500, .cols = 6, .condition = 1e3});
  for (const auto& solver : make_solvers(p.A, p.b)) {
    if (!solver.is_iterative) continue;
    INFO(solver.name);
    const Result<double> fit = solver.run({.guess = VectorXd::Constant(6, 1e4), .max_iterations = 0});
    check_at_most((p.b - p.A * fit.x).norm(), p.b.norm() * (1 + 1e-14), "the residual");
    check_at_most(std::abs(fit.residual_norm - (p.b - p.A * fit.x).norm()), 1e-12 * p.b.norm(),
                  "the error in residual_norm");
  }
}

TEST_CASE("every solver finds the minimum-norm solution", "[solvers]") {
  const auto deficient = make_dense_problem({.rows = 2000, .cols = 12, .condition = 3, .rank = 8});
  check_all_solvers(deficient.A, deficient, 1e-8);
  const auto wide = make_dense_problem({.rows = 8, .cols = 30, .condition = 3});
  check_all_solvers(wide.A, wide, 1e-8);
}

TEST_CASE("preconditioned solvers converge on coherent, ill-conditioned and badly scaled matrices", "[solvers]") {
  const auto ill_conditioned =
      make_dense_problem({.rows = 2000, .cols = 8, .condition = 1e5, .residual = 1e-3, .coherent = true});
  check_all_solvers(ill_conditioned.A, ill_conditioned, 1e-3, SolverSet::Preconditioned);
  const auto scaled = make_dense_problem({.rows = 2000, .cols = 8, .condition = 3, .scale_ratio = 1e60});
  check_all_solvers(scaled.A, scaled, 1e-8, SolverSet::Preconditioned);
}

TEST_CASE("every iterative solver takes a guess, a limit and a callback", "[solvers]") {
  auto p = make_dense_problem({.rows = 2000, .cols = 12, .condition = 20});
  p.A *= 1e50;  // so that the solvers rescale A
  p.x /= 1e50;
  for (const auto& solver : make_solvers(p.A, p.b)) {
    INFO(solver.name);
    if (!solver.is_iterative) continue;
    check_converged_solution(solver.run({.guess = -3 * p.x}), p.x, 1e-7);
    check_rejected("guess", [&] { solver.run({.guess = VectorXd::Ones(3)}); });
    check_rejected("max_iterations", [&] { solver.run({.max_iterations = -1}); });
    if (solver.name.starts_with("direct")) continue;  // it converges without iterating
    check_close(solver.run({.guess = p.x, .max_iterations = 0}).x, p.x, 1e-12);

    const auto limited = solver.run({.max_iterations = 2});
    CHECK(limited.status == Status::IterationLimit);
    CHECK(limited.iterations == 2);
    VectorXd last_iterate;
    const auto stopped = solver.run({.callback = [&](const Progress<double>& progress) {
      last_iterate = progress.x;
      return progress.iteration < 2;
    }});
    CHECK(stopped.status == Status::Stopped);
    CHECK(stopped.iterations == 2);
    check_close(last_iterate, stopped.x, 1e-14);
  }
}

TEST_CASE("every solver rejects non-finite entries and mismatched sizes", "[solvers][cases]") {
  const auto p = make_line_fit_problem(500);
  const auto check = [](const MatrixXd& dense, const VectorXd& b, const std::string& argument) {
    const Sparse sparse = dense.sparseView(0, -1);
    for (const auto& solvers : {make_solvers(dense, b), make_solvers(sparse, b)}) {
      for (const auto& solver : solvers) {
        INFO(solver.name);
        check_rejected(argument, [&] { solver.run({}); });
      }
    }
  };
  MatrixXd A = p.A;
  A(1234, 1) = std::numeric_limits<double>::quiet_NaN();
  check(A, p.b, "A");
  VectorXd b = p.b;
  b[1234] = std::numeric_limits<double>::infinity();
  check(p.A, b, "b");
  check(p.A, p.b.head(7), "b");
}

/// Tests dense and sparse A, as given and replicated until it is sketched. One-shot solvers must find x only if
/// `is_consistent`.
void check_known_solution(const MatrixXd& A, const VectorXd& b, const VectorXd& x, bool is_consistent,
                          const VectorXd& guess = {}, SolverSet solver_set = SolverSet::All, double tolerance = 1e-8) {
  for (const Index copies : {Index{1}, std::max<Index>(1500 / std::max<Index>(A.rows(), 1), 2)}) {
    const MatrixXd dense = replicate_rows(A, copies);
    const Sparse sparse = dense.sparseView(0, 0);
    const VectorXd rhs = replicate_rows(b, copies);
    for (const auto& solvers : {make_solvers(dense, rhs, solver_set), make_solvers(sparse, rhs, solver_set)}) {
      for (const auto& solver : solvers) {
        CAPTURE(solver.name, copies);
        const auto fit = solver.run({.guess = guess});
        CHECK(fit.x.allFinite());
        CHECK(std::isfinite(fit.residual_norm));
        if (solver.is_iterative) check_converged_solution(fit, x, tolerance);
        if (!solver.is_iterative && is_consistent) check_close(fit.x, x, tolerance);
      }
    }
  }
}

TEST_CASE("every solver handles a zero solution and an exact initial iterate", "[solvers][cases]") {
  const auto line = make_line_fit_problem();
  for (const VectorXd& guess : {VectorXd(), VectorXd{{1, 1}}}) {
    check_known_solution(line.A, VectorXd::Zero(4), VectorXd::Zero(2), true, guess);
    check_known_solution(line.A, VectorXd{{1, -1, -1, 1}}, VectorXd::Zero(2), false, guess);
  }
  check_known_solution(MatrixXd::Identity(5, 3), VectorXd{{2, 0, 0, 0, 0}}, VectorXd{{2, 0, 0}}, true);
  check_known_solution(line.A, line.b, line.x, false, line.x);
}

TEST_CASE("every solver handles zero columns and empty matrices", "[solvers][cases]") {
  const auto line = make_line_fit_problem();
  check_known_solution(MatrixXd{{1, 0, 0}, {1, 0, 1}, {1, 0, 2}, {1, 0, 3}}, line.b, VectorXd{{1.1, 0, 1.1}}, false);
  check_known_solution(MatrixXd::Zero(6, 2), VectorXd::Ones(6), VectorXd::Zero(2), true);
  check_known_solution(MatrixXd(0, 2), VectorXd(0), VectorXd::Zero(2), true);
  check_known_solution(MatrixXd(4, 0), line.b, VectorXd(0), true);
}

TEST_CASE("every solver handles extreme scales and collinear columns", "[solvers][cases]") {
  const auto line = make_line_fit_problem();
  for (const double s : {1e-6, 1e-170, 1e170}) {
    CAPTURE(s);
    check_known_solution(s * line.A, s * line.b, line.x, false);
  }
  const Eigen::ArrayXd u = Eigen::ArrayXd::LinSpaced(1000, 0, 0.999);
  MatrixXd A(1000, 3);
  A << VectorXd::Ones(1000), u, u + 2;
  check_known_solution(A, 1 + 4 * u, VectorXd{{-1, 3, 1}}, true, {}, SolverSet::All, 1e-7);
}

TEST_CASE("with a sketch, a timestamp and a polynomial basis are solved", "[solvers][cases]") {
  const Eigen::ArrayXd i = Eigen::ArrayXd::LinSpaced(100, 0, 99);
  MatrixXd A(100, 2);
  A << VectorXd::Ones(100), 4e9 + 200 * i;
  check_known_solution(A, 7 + 100 * i, VectorXd{{-1999999993, 0.5}}, true, {}, SolverSet::Preconditioned);
  MatrixXd powers(200, 8);
  for (Index j = 0; j < 8; ++j) powers.col(j) = Eigen::ArrayXd::LinSpaced(200, 0, 1).pow(static_cast<double>(j));
  check_known_solution(powers, powers.rowwise().sum(), VectorXd::Ones(8), true, {}, SolverSet::Preconditioned);
}

TEST_CASE("every solver gives the same bits on any number of threads", "[solvers]") {
  const auto dense = make_dense_problem({.rows = 70000, .cols = 16, .condition = 5});
  const auto sparse = make_sparse_problem({.rows = 40000, .cols = 16, .nonzeros_per_row = 4});
  for (const auto& solvers : {make_solvers(dense.A, dense.b), make_solvers(sparse.A, sparse.b)}) {
    for (const auto& solver : solvers) {
      INFO(solver.name);
      if (solver.name.ends_with("Sketch")) continue;  // slow at this size, and tested with `lstsq`
      const auto solve_with_threads = [&](int thread_count) {
        const ScopedThreadCount threads(thread_count);
        return solver.run({.max_iterations = 2}).x;
      };
      CHECK((solve_with_threads(1) == solve_with_threads(3)));
    }
  }
}

}  // namespace solver_conformance
