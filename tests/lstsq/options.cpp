// Input validation and iteration options.
#include <vector>

#include "lstsq/checks.hpp"

namespace lstsq_options {

using namespace lstsq_checks;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// Checks that each solver throws for this A and b, and that the message names `argument`.
template <MatrixLike Mat>
void check_all_reject(const std::string& argument, const Mat& A, const VectorXd& b) {
  for (const Method method : all_methods) {
    INFO("forced " << to_string(method));
    check_rejected(argument, [&] { (void)lstsq(A, b, {.method = method}); });
  }
  check_rejected(argument, [&] { (void)lstsq(A, b, {.ridge = 1, .intercept = true}); });
  check_rejected(argument, [&] { (void)lstsq(A, b, {.weights = VectorXd::Unit(A.rows(), 0)}); });
  if (A.rows() < A.cols()) return;
  check_rejected(argument, [&] { (void)sketch_and_solve(A, b, CountSketch<double>(64, 1)); });
  check_rejected(argument, [&] { (void)preconditioned_ls(A, b, SJLT<double>(64, 1)); });
}

TEST_CASE("a NaN or an infinity in A or b is rejected, and the message names the argument", "[lstsq][input]") {
  for (const auto& shape : {std::pair{4, 2}, {3001, 9}, {9, 301}}) {
    const auto p = make_dense_problem({.rows = shape.first, .cols = shape.second});
    for (const double invalid_value : {nan, infinity, -infinity}) {
      for (const Index i : {Index{1}, p.A.rows() - 1}) {
        CAPTURE(shape.first, invalid_value, i);
        MatrixXd A = p.A;
        A(i, i == 1 ? 0 : A.cols() - 1) = invalid_value;
        VectorXd b = p.b;
        b(i) = invalid_value;
        for_each_storage_format(A, [&](const auto& stored) {
          check_all_reject("A", stored, p.b);
          check_rejected("A", [&] { (void)lstsq(stored, VectorXd::Zero(A.rows())); });
        });
        for_each_storage_format(p.A, [&](const auto& stored) { check_all_reject("b", stored, b); });
      }
    }
  }
}

TEST_CASE("a right-hand side of the wrong size is rejected", "[lstsq][input]") {
  for_each_storage_format(make_line_fit_problem().A, [](const auto& A) {
    for (const Index rows : {0, 3, 5}) check_all_reject("b", A, VectorXd::Ones(rows));
    check_rejected("b", [&] { (void)lstsq(A, MatrixXd::Ones(3, 2)); });
  });
}

TEST_CASE("an out-of-range column index of a result is rejected", "[lstsq][input]") {
  const auto fit = lstsq(make_gaussian_matrix(9, 2, 1), make_gaussian_matrix(9, 3, 2));
  for (const Index j : {-1, 3}) check_rejected("j", [&] { static_cast<void>(fit.column(j)); });
}

TEST_CASE("an option out of range is rejected, and the message names it", "[lstsq][input]") {
  for (const Index copies : {1, 1000}) {
    const auto p = make_line_fit_problem(copies);
    const auto check = [&](const std::string& name, const LstsqOptions<double>& options) {
      check_rejected(name, [&] { (void)lstsq(p.A, p.b, options); });
    };
    for (const double invalid_value : {-1.0, nan, infinity}) {
      CAPTURE(copies, invalid_value);
      check("ridge", {.ridge = invalid_value});
      check("tolerance", {.tolerance = invalid_value});
      VectorXd weights = VectorXd::Ones(p.b.size());
      weights(3) = invalid_value;
      check("weights", {.weights = weights});
    }
    check("weights", {.weights = VectorXd::Ones(3)});
    check("guess", {.guess = VectorXd::Ones(3)});
    check("guess", {.guess = VectorXd::Constant(2, nan)});
    check("max_iterations", {.max_iterations = -1});
    check("sketch_rows", {.sketch_rows = -1});
    check("method", {.method = Method::GradientDescent});
    check_rejected("guess",
                   [&] { (void)preconditioned_ls(p.A, p.b, SJLT<double>(16, 1), {.guess = VectorXd::Ones(3)}); });
  }
}

TEST_CASE("lstsq does not modify A or b", "[lstsq][input]") {
  const auto p = make_dense_problem({.rows = 3000, .cols = 20, .condition = 1e9, .scale_ratio = 1e6});
  for_each_storage_format(p.A, [&](auto A) {
    VectorXd b = p.b;
    for (const Method method : factor_methods) {
      CHECK(lstsq(A, b, {.method = method}).converged());
      CHECK(lstsq(A, b, {.ridge = 1, .intercept = true, .weights = make_random_weights(3000, 1), .method = method})
                .converged());
    }
    CHECK((MatrixXd(A) == p.A));
    CHECK((b == p.b));
  });
}

/// Calls `test(p, solve)` for `lstsq` and `preconditioned_ls`, where `solve` takes the options that they share.
template <std::copy_constructible Test>
void for_each_iterative_solver(const Test& test) {
  struct SharedOptions {
    VectorXd guess{};
    int max_iterations = 200;
    Callback<double> callback{};
  };
  const auto p = make_dense_problem({.rows = 5000, .cols = 40, .condition = 1e8, .residual = 1e-2});
  test(p, [&](const SharedOptions& c) {
    return lstsq(p.A, p.b,
                 {.method = Method::SketchQR,
                  .sketch_rows = 200,
                  .guess = c.guess,
                  .max_iterations = c.max_iterations,
                  .callback = c.callback});
  });
  test(p, [&](const SharedOptions& c) {
    return preconditioned_ls(p.A, p.b, SJLT<double>(200, 1),
                             {.guess = c.guess, .max_iterations = c.max_iterations, .callback = c.callback});
  });
}

TEST_CASE("reaching max_iterations gives the status IterationLimit", "[lstsq][input]") {
  for_each_iterative_solver([](const auto& p, const auto& solve) {
    for (const int limit : {0, 1, 3}) {
      const auto fit = solve({.max_iterations = limit});
      INFO(describe(fit));
      CHECK(fit.status == Status::IterationLimit);
      CHECK(fit.iterations == limit);
      CHECK(fit.residual_norm == Catch::Approx((p.b - p.A * fit.x).norm()).epsilon(1e-6));
      CHECK(fit.backward_error > 1e-15);
    }
  });
}

TEST_CASE("the callback receives each iterate, does not change the result, and can stop the solver", "[lstsq][input]") {
  for_each_iterative_solver([](const auto& p, const auto& solve) {
    std::vector<VectorXd> iterates;
    const auto monitored = solve({.callback = [&](const Progress<double>& progress) {
      iterates.push_back(progress.x);
      CHECK(progress.iteration == std::ssize(iterates));
      CHECK(std::isfinite(progress.error));
      return true;
    }});
    REQUIRE(monitored.iterations == std::ssize(iterates));
    REQUIRE(monitored.iterations > 5);
    CHECK((monitored.x == solve({}).x));
    CHECK((p.A * (iterates.back() - p.x)).norm() < 1e-4 * (p.A * (iterates.front() - p.x)).norm());

    const auto stopped = solve({.callback = [](const Progress<double>& progress) { return progress.iteration < 3; }});
    CHECK(stopped.status == Status::Stopped);
    CHECK(stopped.iterations == 3);
    check_close(stopped.x, iterates[2], 1e-9);

    CHECK_THROWS_AS(
        solve({.callback = [](const Progress<double>&) -> bool { throw std::range_error("user exception"); }}),
        std::range_error);
  });
}

TEST_CASE("an accurate guess saves iterations, and a huge guess does not reduce accuracy", "[lstsq][input]") {
  for_each_iterative_solver([](const auto& p, const auto& solve) {
    const auto cold = solve({});
    const auto warm = solve({.guess = cold.x});
    check_solved(p, warm);
    CHECK(warm.iterations < cold.iterations / 2);
    check_solved(p, solve({.guess = 1e30 * make_gaussian_vector(40, 1)}));
  });
}

}  // namespace lstsq_options
