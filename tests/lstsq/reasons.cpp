// `Summary::reason` is empty on convergence, and otherwise names the cause with its values.

#include "lstsq/checks.hpp"

namespace lstsq_checks::reasons {

void check_reason(const Summary& fit, Status expected, std::initializer_list<std::string_view> phrases) {
  INFO(describe(fit) << ": " << fit.reason);
  CHECK(fit.status == expected);
  CHECK(fit.reason.empty() == fit.converged());
  for (const std::string_view phrase : phrases) CHECK(fit.reason.contains(phrase));
}

TEST_CASE("Every iterative solver gives the reason why it stopped early") {
  const MatrixXd A = make_gaussian_matrix(400, 40, 1);
  const VectorXd b = make_gaussian_vector(400, 2);
  const SJLT<double> S(120);
  const auto check_solver = [](const auto& solve) {
    check_reason(solve(10000, nullptr), Status::Converged, {});
    check_reason(solve(1, nullptr), Status::IterationLimit, {"max_iterations", "after 1 iteration", "tolerance is"});
    check_reason(solve(10000, [](const Progress<double>&) { return false; }), Status::Stopped, {"callback"});
  };
  using CallbackRef = const Callback<double>&;
  constexpr Method slow_method = Method::ColumnScaling;
  const MatrixXd wide = A.transpose();
  check_solver([&](int limit, CallbackRef on_iteration) {
    return lstsq(A, b, {.method = slow_method, .max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return lstsq(wide, b.head(40), {.method = slow_method, .max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return nnls(A, b, {.method = slow_method, .max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return preconditioned_ls(A, b, S, {.max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return ihs(A, b, S, {.max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return ihs(A, b, S, L1Ball{0.5}, {.max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return gradient_descent(A, b, {.max_iterations = limit, .callback = on_iteration});
  });
  check_solver([&](int limit, CallbackRef on_iteration) {
    return sgd(A, b, {.max_iterations = limit, .callback = on_iteration});
  });
}

TEST_CASE("A one-shot method says which problem it solved") {
  const MatrixXd A = make_gaussian_matrix(2000, 5, 1);
  const VectorXd b = make_gaussian_vector(2000, 2);
  check_reason(sketch_and_solve(A, b, SJLT<double>(100)), Status::Approximate, {"sketched problem"});
  check_reason(row_sampling_ls(A, b, {.rows = 300}), Status::Approximate, {"300 of the 2000 rows"});
}

TEST_CASE("The reason states the ranks that stiff weights separate, and the range that a solution exceeds") {
  const MatrixXd A = make_gaussian_matrix(30, 4, 1);
  const VectorXd b = make_gaussian_vector(30, 2);
  VectorXd weights = VectorXd::Ones(30);
  weights[0] = 1e40;
  check_reason(lstsq(A, b, {.weights = weights}), Status::Stalled, {"has rank 1", "has rank 4", "1e+40"});
  check_reason(lstsq(MatrixXd(1e-200 * A), VectorXd(1e200 * b)), Status::Diverged, {"outside the range", "e+308"});
}

}  // namespace lstsq_checks::reasons
