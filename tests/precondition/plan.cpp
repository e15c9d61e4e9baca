// Tests the order of the preconditioner factories in the plan, for fixed machine models.
#include <sketchls/precondition/plan.hpp>
#include <sketchls/precondition/sparse_plan.hpp>

#include "support/catch.hpp"

namespace plan_tests {

using namespace sketchls;
using detail::MachineModel;

const MachineModel two_cores = MachineModel::from_processor({64, 2, 2});
const MachineModel without_vnni = MachineModel::from_processor({64, 1, 2});
const MachineModel desktop = MachineModel::from_processor({64, 2, 16});

std::vector<Method> list_planned_methods(const detail::CostModel<double>& model, double sigma_min) {
  std::vector<Method> methods;
  const auto estimate_sigma_min = [&](Index) { return sigma_min; };
  for (const auto& factory : detail::Planner<double>(model, estimate_sigma_min).make_plan())
    methods.push_back(factory.method);
  return methods;
}

std::vector<Method> list_planned_methods(Index m, Index n, double sigma_min, const MachineModel& machine,
                                         detail::Workload workload = {1, 1}) {
  const auto methods = detail::get_storage_methods<double>(Storage::ColumnMajor);
  return list_planned_methods({Shape::dense(m, n, Storage::ColumnMajor), methods, workload, machine}, sigma_min);
}

detail::CostModel<double> make_sparse_model(Index m, Index n, Index row_length) {
  const Shape shape{m, n, Storage::Sparse, m * row_length,
                    0.5 * static_cast<double>(m * row_length * (row_length + 1))};
  return {shape, std::make_shared<detail::SparseSolverMethods<double>>(detail::SparseOptions{}), {1, 1}, two_cores};
}

TEST_CASE("the plan starts with the cheapest factory that suits the shape, the condition and the machine", "[plan]") {
  struct PlanCase {
    Index m, n;
    double sigma_min;
    const MachineModel* machine;
    Method first;
  };
  for (const PlanCase& plan_case :
       std::initializer_list<PlanCase>{{1000000, 50, 3e-2, &two_cores, Method::Gram},
                                       {500000, 200, 3e-2, &two_cores, Method::GramShort},
                                       {100000, 1000, 3e-2, &two_cores, Method::GramShort},
                                       {100000, 1000, 3e-2, &without_vnni, Method::GramFloat},
                                       {20000, 1000, 1e-5, &two_cores, Method::Gram},
                                       {2000000, 2000, 1e-5, &two_cores, Method::SketchGram},
                                       {500000, 200, 0, &two_cores, Method::CholeskyQR},
                                       {100000, 1000, 0, &two_cores, Method::SketchQR},
                                       {100000, 1000, 0, &desktop, Method::CholeskyQR},
                                       {10000, 1000, 1e-30, &two_cores, Method::SketchQR},
                                       {2000, 1000, 1e-30, &two_cores, Method::TallQR},
                                       {3000, 3000, 0, &two_cores, Method::TallQR},
                                       {50, 8000, 1, &two_cores, Method::TallQR}}) {
    CAPTURE(plan_case.m, plan_case.n, plan_case.sigma_min, plan_case.machine->flops, plan_case.machine->int16_speedup);
    CHECK(to_string(list_planned_methods(plan_case.m, plan_case.n, plan_case.sigma_min, *plan_case.machine).front()) ==
          to_string(plan_case.first));
  }
}

TEST_CASE("every dense plan ends with Householder QR, and starts with the requested method", "[plan]") {
  for (const Index n : {1, 7, 300, 4000}) {
    for (const Index m : {n, 5 * n, 1000 * n}) {
      for (const double sigma_min : {1.0, 1e-4, 0.0})
        CHECK(list_planned_methods(m, n, sigma_min, desktop).back() == Method::TallQR);
      for (const Method first : {Method::GramShort, Method::SketchGram, Method::SketchQR, Method::CholeskyQR})
        CHECK(list_planned_methods(m, n, 1, two_cores, {.first_method = first}).front() == first);
    }
  }
}

TEST_CASE("a ridge on thousands of columns puts the low-rank factor first", "[plan]") {
  CHECK(list_planned_methods(20000, 8000, 1e-2, two_cores, {.has_ridge = true}).front() == Method::Nystrom);
  CHECK(list_planned_methods(20000, 8000, 1e-2, two_cores).front() != Method::Nystrom);
  CHECK(list_planned_methods(20000, 200, 1e-2, two_cores, {.has_ridge = true}).front() != Method::Nystrom);
}

TEST_CASE("standard errors never use a sketch or a rounded Gram matrix", "[plan]") {
  for (const double sigma_min : {1.0, 1e-4, 0.0}) {
    for (const Method method : list_planned_methods(1000000, 1000, sigma_min, two_cores, {.needs_exact_factor = true}))
      CHECK((method == Method::Gram || method == Method::TallQR));
  }
}

TEST_CASE("a sparse operator adds its factories, unless a dense factor is cheaper than any of them", "[plan]") {
  using enum Method;
  CHECK(list_planned_methods(make_sparse_model(500000, 500, 10), 1).front() == Gram);
  const std::vector<Method> medium = list_planned_methods(make_sparse_model(20000, 5000, 3), 1);
  CHECK(medium.front() == ColumnScaling);
  CHECK(medium.back() == TallQR);
  CHECK(list_planned_methods(make_sparse_model(300000, 100000, 2), 1) ==
        std::vector{ColumnScaling, SparseCholesky, ColumnScaling});
}

TEST_CASE("a matrix-free A of many columns gets a dense factor after iteration, if memory allows", "[plan]") {
  using enum Method;
  const auto list_methods = [](Index m, double memory_bytes) {
    MachineModel machine = two_cores;
    machine.memory_bytes = memory_bytes;
    const auto methods = detail::get_storage_methods<double>(Storage::ColumnMajor);
    return list_planned_methods({Shape::dense(m, 7000, Storage::MatrixFree), methods, {1, 1}, machine}, 0);
  };
  CHECK(list_methods(100000, 1e9) == std::vector{ColumnScaling, ColumnScaling});
  CHECK(list_methods(100000, 8e9) == std::vector{ColumnScaling, ColumnScaling, SketchQR});
  CHECK(list_methods(14000, 8e9) == std::vector{ColumnScaling, ColumnScaling, TallQR});
}

TEST_CASE("the next sparse action follows from the forecast, the costs and the state", "[plan]") {
  using detail::infinite_cost;
  using detail::SparseState;
  using enum detail::SparseAction::Kind;
  // A graph: a step takes about 1 ms, the analysis 43 ms, the cheapest exact factor 21 ms and an incomplete one 200 ms.
  const detail::SparseCosts costs(make_sparse_model(300000, 100000, 2));
  const double incomplete_cost = costs.estimate_approximate_cholesky_cost();
  struct ActionCase {
    const char* description;
    double expected_steps;
    SparseState state;
    detail::SparseAction::Kind expected;
  };
  for (const ActionCase& action_case : std::initializer_list<ActionCase>{
           {"start", 0, {}, Iterate},
           {"too few iterations to measure", 0, {.can_iterate = false}, BuildExactFactor},
           {"cached analysis", 0, {.exact_cost = 1e9, .was_analysis_used = true}, BuildExactFactor},
           {"requested exact factor", 0, {.first_method = Method::SparseCholesky}, BuildExactFactor},
           {"which failed", 0, {.first_method = Method::SparseCholesky, .failed_exact_budget = infinite_cost}, Reject},
           {"requested incomplete factor", 0, {.first_method = Method::ApproximateCholesky}, BuildIncompleteFactor},
           {"fast convergence", 10, {.has_iterated = true}, Iterate},
           {"slow convergence", 1000, {.has_iterated = true}, ClassifyPattern},
           {"faster than an analysis", 40, {.has_iterated = true, .incomplete_cost = incomplete_cost}, Iterate},
           {"slower than an analysis", 1000, {.has_iterated = true, .incomplete_cost = incomplete_cost}, Analyse},
           {"little fill-in",
            1000,
            {.has_iterated = true, .incomplete_cost = incomplete_cost, .exact_cost = 5e7},
            BuildExactFactor},
           {"much fill-in",
            1000,
            {.has_iterated = true, .incomplete_cost = incomplete_cost, .exact_cost = 5e9},
            BuildIncompleteFactor},
           {"much estimated fill-in",
            1000,
            {.has_iterated = true, .incomplete_cost = incomplete_cost, .estimated_flops = 1e13},
            BuildIncompleteFactor},
           {"no incomplete factor left",
            1000,
            {.has_iterated = true, .incomplete_cost = infinite_cost, .estimated_flops = 1e13},
            Analyse},
           {"recent analysis",
            1000,
            {.has_iterated = true, .incomplete_cost = infinite_cost, .analysis_target_cost = 5e8},
            Iterate},
           {"slower than a dense factor",
            1000,
            {.dense_cost_limit = 5e8, .factor_cost_limit = 5e8, .has_iterated = true},
            BuildExactFactor},
           {"as is the exact one",
            1000,
            {.dense_cost_limit = 5e8, .factor_cost_limit = 5e8, .has_iterated = true, .failed_exact_budget = 5e8},
            Reject},
           {"unknown null space", 100, {.has_iterated = true, .is_undetermined = true}, BuildExactFactor},
           {"and no exact factor",
            100,
            {.has_iterated = true, .is_undetermined = true, .failed_exact_budget = infinite_cost},
            RefineUnscaled},
           {"and a required rank",
            100,
            {.needs_rank = true, .has_iterated = true, .is_undetermined = true, .failed_exact_budget = infinite_cost},
            Reject}}) {
    CAPTURE(action_case.description);
    CHECK(detail::choose_next_action(action_case.expected_steps, costs, action_case.state).kind ==
          action_case.expected);
  }
}

TEST_CASE("a sparse problem of few columns starts with the exact factor", "[plan]") {
  const detail::SparseCosts costs(make_sparse_model(20000, 800, 4));
  CHECK(detail::choose_next_action(0, costs, {}).kind == detail::SparseAction::Kind::BuildExactFactor);
}

}  // namespace plan_tests
