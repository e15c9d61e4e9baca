// A subset of the differential test, and tests of its verifier. `./run sweep` runs many more cases.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "differential/run.hpp"
#include "differential/verifier.hpp"
#include "support/catch.hpp"

namespace differential::tests {

// The sanitizers make the oracle several times slower.
#if defined(__SANITIZE_ADDRESS__)
#define DIFFERENTIAL_CASE_COUNT 300
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define DIFFERENTIAL_CASE_COUNT 300
#endif
#endif
#ifndef DIFFERENTIAL_CASE_COUNT
#define DIFFERENTIAL_CASE_COUNT 2000
#endif

TEST_CASE("Every solver meets its guarantee on the first differential test cases") {
  const Statistics statistics = run_cases({.count = DIFFERENTIAL_CASE_COUNT});
  INFO(statistics.format_report(3));
  CHECK(statistics.count_faults() == 0);
  for (const Solver& solver : get_solvers()) {
    if (solver.name != "large_sparse_float") CHECK(statistics.solvers.contains(std::string(solver.name)));
  }
  // `Stalled` is the expected status if stiff weights lower the numerical rank. In other families it must be rare.
  const auto is_unexpected = [](const auto& call) { return get_family(call.first).name != "stiff_weights"; };
  CHECK(std::ranges::count_if(statistics.solvers.at("lstsq").unconverged, is_unexpected) <= 2);
}

TEST_CASE("Every solver meets its guarantee on the first cases without a gap in their spectrum") {
  const Statistics statistics = run_cases({.first = first_ill_posed_case, .count = DIFFERENTIAL_CASE_COUNT / 4});
  INFO(statistics.format_report(3));
  CHECK(statistics.count_faults() == 0);
  CHECK(statistics.solvers.at("lstsq").unconverged.size() <= 1);
}

TEST_CASE("lstsq recovers the known solutions of large sparse grid systems in float") {
  const Statistics statistics = run_cases({.count = DIFFERENTIAL_CASE_COUNT / 300, .solvers = {"large_sparse_float"}});
  INFO(statistics.format_report(3));
  CHECK(statistics.count_faults() == 0);
  CHECK(statistics.solvers.at("large_sparse_float").calls > 0);
}

TEST_CASE("Every solver meets its guarantee on selected difficult differential test cases") {
  for (const Index number :
       {6926,   11920,  12162,   13434,  14260,  16064,  20209,  29746,  30026,  33064,  33300,  34152,  34182,  35764,
        40495,  47652,  53376,   55322,  58861,  65868,  66073,  66256,  67250,  69602,  69828,  72556,  75286,  80202,
        84358,  92394,  94858,   119637, 135261, 137602, 162058, 166022, 175988, 205066, 221180, 223964, 236536, 276786,
        281840, 284070, 293158,  293856, 315076, 325392, 330704, 331036, 356994, 363014, 387736, 59357,  72110,  92697,
        126548, 159354, 1020942, 37878,  91302,  208594, 276776, 292986, 311466, 320790, 109986, 257845, 278692, 352088,
        375908, 378806, 380821,  8674,   5476,   41436,  64721,  88742,  88865,  93724,  232552}) {
    const Statistics statistics = run_cases({.first = number, .count = 1});
    INFO(statistics.format_report(3));
    CHECK(statistics.count_faults() == 0);
  }
}

/// Four sorted groups of 50 rows with an intercept. The group means are 1, 3, 2 and 6, and each residual is ±1.
Case make_grouped_case() {
  Case problem;
  problem.intercept = true;
  problem.A.setZero(200, 4);
  problem.b.resize(200);
  for (Index i = 0; i < 200; ++i) {
    problem.A(i, i / 50) = 1;
    problem.b[i] = Eigen::Vector4d(1, 3, 2, 6)[i / 50] + (i % 2 == 0 ? 1 : -1);
  }
  return problem;
}

/// A converged answer whose `residual_norm` is computed from `x` and `intercept`.
Answer make_answer(const Case& problem, const Eigen::VectorXd& x, double intercept, Index rank) {
  Answer answer;
  answer.termination = Termination::Converged;
  answer.x = x;
  answer.intercept = intercept;
  answer.rank = rank;
  answer.residual_norm = ((problem.b - problem.A * x).array() - intercept).matrix().norm();
  return answer;
}

std::string get_fault(const Case& problem, const Answer& answer) {
  return std::string(verify_answer(problem, Oracle(problem), answer).fault);
}

TEST_CASE("The oracle computes the singular values of a cycle graph, with or without zero columns") {
  // The incidence matrix of a cycle of n nodes, with unit columns, has the singular values √2·sin(πk/n).
  constexpr Index n = 9;
  Case problem;
  for (const Index zero_columns : {0, 5}) {
    problem.A.setZero(n, n + zero_columns);
    for (Index i = 0; i < n; ++i) {
      problem.A(i, i) = std::pow(1e3, i);
      problem.A((i + 1) % n, i) = -problem.A(i, i);
    }
    problem.b.setOnes(n);
    const Oracle oracle(problem);
    REQUIRE(oracle.count_singular_values_above(oracle.cutoff) == n - 1);
    for (Index i = 0, k = 4; i < n - 1; k -= i++ % 2)
      CHECK(std::abs(oracle.sigma[i] - std::sqrt(2.0L) * std::sin(std::acos(-1.0L) * k / n)) <
            100 * std::numeric_limits<Long>::epsilon());
  }
}

TEST_CASE("The verifier accepts a correct least-squares solution and reports each kind of fault") {
  const Case problem = make_grouped_case();
  const Eigen::Vector4d x(-2, 0, -1, 3);
  const auto make_shifted_answer = [&](double shift) { return make_answer(problem, x.array() + shift, 3 - shift, 3); };
  CHECK(get_fault(problem, make_answer(problem, x, 3, 3)).empty());
  CHECK(get_fault(problem, make_answer(problem, x, 3, 4)) == "rank too high");
  CHECK(get_fault(problem, make_answer(problem, x, 3, 2)) == "rank too low");
  CHECK(get_fault(problem, make_answer(problem, x * (1 + 1e-12), 3, 3)) == "residual too large");
  CHECK(get_fault(problem, make_answer(problem, x, 3 + 1e-12, 3)) == "wrong intercept");
  CHECK(get_fault(problem, make_shifted_answer(1e-11)) == "x is not the minimum-norm solution");
  CHECK(get_fault(problem, make_shifted_answer(1e15)) == "norm of x too large");

  Answer answer = make_answer(problem, x, 3, 3);
  answer.residual_norm *= 1 + 1e-6;
  CHECK(get_fault(problem, answer) == "residual_norm is not that of x");
  answer = make_answer(problem, -0.01 * x, 3, 3);
  answer.termination = Termination::Unconverged;
  CHECK(get_fault(problem, answer) == "objective exceeds its value at x = 0");
}

TEST_CASE("The exact minimum-norm solution of a wide problem with a weight of 1e24 is accepted") {
  // The rows are independent, so the weights do not change the solution.
  const Case problem = make_case(330704);
  const LongVector exact = Subspace(problem.A.transpose().cast<Long>()).solve_minimum_norm(problem.b.cast<Long>());
  const auto find_fault = [&](const Eigen::VectorXd& x) {
    Answer answer = make_answer(problem, x, 0, problem.A.rows());
    const Oracle oracle(problem);
    answer.residual_norm = static_cast<double>((oracle.b - oracle.A * x.cast<Long>()).norm());
    return get_fault(problem, answer);
  };
  CHECK(find_fault(exact.cast<double>()).empty());
  CHECK(find_fault(exact.cast<double>().array() + 1e-13) == "residual too large");
}

TEST_CASE("The verifier rejects a suboptimal or infeasible penalised solution") {
  Case problem = make_grouped_case();
  problem.intercept = false;
  const auto get_penalised_fault = [&](const Penalty& penalty, const Eigen::Vector4d& x) {
    Answer answer = make_answer(problem, x, 0, -1);
    answer.guarantee = Guarantee::SmallGap;
    answer.tolerance = 1e-10;
    answer.penalty = penalty;
    return get_fault(problem, answer);
  };
  const std::string suboptimal = "objective above the minimum";
  CHECK(get_penalised_fault({.lambda = 75}, {0, 1.5, 0.5, 4.5}).empty());
  CHECK(get_penalised_fault({.lambda = 75}, {0, 1.5, 0, 4.5}) == suboptimal);
  CHECK(get_penalised_fault({.lambda = 75}, {1e-7, 1.5, 0.5, 4.5}) == suboptimal);
  CHECK(get_penalised_fault({.radius = 6.5}, {0, 1.5, 0.5, 4.5}).empty());
  CHECK(get_penalised_fault({.radius = 6.5}, {0, 1.75, 0, 4.75}) == suboptimal);
  const Penalty box{.lower = Eigen::Vector4d::Zero(), .upper = Eigen::Vector4d::Constant(2.5)};
  CHECK(get_penalised_fault(box, {1, 2.5, 2, 2.5}).empty());
  CHECK(get_penalised_fault(box, {1, 2.5, 2.5, 2.5}) == suboptimal);
  CHECK(get_penalised_fault(box, {1, 3, 2, 2.5}) == "infeasible");
}

}  // namespace differential::tests
