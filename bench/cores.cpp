// Parallel scaling on simulated cores, and performance when other processes compete for the real cores.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <span>
#include <stdexcept>

#include <sys/wait.h>
#include <unistd.h>

#include <sketchls/lasso_path.hpp>

#include "support/lasso.hpp"
#include "support/simulated_cores.hpp"
#include "support/sketchls_solver.hpp"
#include "support/standard_problems.hpp"
#include "support/threads.hpp"

namespace cores_bench {

using namespace bench;
using sketchls::Method;

constexpr double gap_tolerance = 1e-8;

const Target scaling_16_target{.title = "Simulated: speedup on 16 cores, ignoring memory bandwidth", .min_value = 11};
const Target scaling_64_target{.title = "Simulated: speedup on 64 cores, ignoring memory bandwidth", .min_mean = 25};
const Target method_choice_target{
    .title = "Simulated: 16 cores with shared bandwidth, time of the automatic method over the fastest forced one",
    .max_value = 1.3};
const Target contention_target{.title = "Small solves under CPU contention: time on all threads over time on one",
                               .max_value = 1.3};

/// Records the minimum simulated time of two runs of `solve`, and returns the last result.
auto time_simulated(Measurement& measurement, const SimulatedCores& cores, const auto& solve) {
  const auto run_timed = [&] {
    const double start = cores.now();
    auto result = solve();
    const double seconds = cores.now() - start;
    double& min_seconds = measurement.metrics.try_emplace("seconds", seconds).first->second;
    min_seconds = std::min(min_seconds, seconds);
    return result;
  };
  run_timed();
  return run_timed();
}

void time_simulated_lstsq(auto& p, Measurement& measurement, const SimulatedCores& cores, const auto& A,
                          Method method = Method::Automatic) {
  const auto fit = time_simulated(measurement, cores, [&] { return sketchls::lstsq(A, p.b, {.method = method}); });
  p.verify_solution(measurement, fit.x);
  record_summary(measurement, fit);
}

/// Adds benchmarks of `run(problem, measurement, cores)` on 1, 16 and 64 simulated cores, all with the same plan.
void add_scaling(auto& comparison, const std::string& name, auto run) {
  for (const int core_count : {1, 16, 64}) {
    comparison.add(name + "_on_" + std::to_string(core_count),
                   [=](auto& p, Measurement& measurement) { run(p, measurement, SimulatedCores(core_count)); });
  }
  comparison.add_speedup(scaling_16_target, name + "_on_16", {name + "_on_1"});
  comparison.add_speedup(scaling_64_target, name + "_on_64", {name + "_on_1"});
}

void add_lstsq_scaling(auto comparison) {
  add_scaling(comparison, "lstsq", [](auto& p, Measurement& measurement, const SimulatedCores& cores) {
    time_simulated_lstsq(p, measurement, cores, p.A);
  });
}

void declare_lasso(Shape shape) {
  const support::LassoSpec spec{.rows = shrink_size(shape.rows), .cols = shrink_size(shape.cols)};
  Comparison comparison("cores/lasso/" + format_shape(shape.rows, shape.cols),
                        [spec] { return support::make_lasso_problem(spec); });
  add_scaling(comparison, "lasso", [](auto& p, Measurement& measurement, const SimulatedCores& cores) {
    const double lambda = 1e-2 * support::compute_lambda_max(p);
    const auto fit = time_simulated(measurement, cores,
                                    [&] { return sketchls::lasso(p.A, p.b, lambda, {.tolerance = gap_tolerance}); });
    measurement.record_error(support::compute_lasso_gap(p, lambda, fit.x), gap_tolerance);
  });
  add_scaling(comparison, "path", [](auto& p, Measurement& measurement, const SimulatedCores& cores) {
    const auto path = time_simulated(measurement, cores,
                                     [&] { return sketchls::lasso_path(p.A, p.b, {.tolerance = gap_tolerance}); });
    measurement.record_error(support::compute_lasso_gap(p, path.fits.back().lambda, path.fits.back().x), gap_tolerance);
  });
}

/// Wraps a dense operator, and reports the bytes that each operation reads to the simulation.
class MeteredOperator final : public sketchls::Operator<double> {
 public:
  using ConstView = sketchls::View<const double>;

  explicit MeteredOperator(const sketchls::OperatorPtr<double>& A) : Operator(A->shape()), A_(A) {}

  void read(sketchls::Indices rows, sketchls::Indices cols, sketchls::View<double> out) const override {
    record_entries(out.rows * out.cols);
    A_->read(rows, cols, out);
  }
  [[nodiscard]] sketchls::SweepTotals<double> local_sweep(const sketchls::Sweep<double>& request) const override {
    record_entries(rows() * cols());
    return A_->local_sweep(request);
  }
  [[nodiscard]] sketchls::MatrixX<double> local_sketch(const sketchls::SketchColumns<double>& S,
                                                       ConstView B) const override {
    record_entries(rows() * cols());
    return A_->local_sketch(S, B);
  }
  [[nodiscard]] ConstView storage() const override { return A_->storage(); }
  [[nodiscard]] sketchls::OperatorPtr<double> transposed() const override { return A_->transposed(); }

 private:
  static void record_entries(Eigen::Index entry_count) {
    SimulatedCores::record_read(sizeof(double) * static_cast<double>(entry_count));
  }

  sketchls::OperatorPtr<double> A_;
};

/// Models a 16-core desktop, whose memory bandwidth is only slightly more than two cores can use.
void declare_shared_bandwidth(const support::DenseSpec& spec) {
  constexpr int core_count = 16;
  constexpr double bandwidth_factor = 1.25;
  auto comparison = make_dense_comparison("shared_bandwidth", spec);
  comparison.add("pass", [](auto& p, Measurement& measurement) {
    const support::ScopedThreadCount threads(2);
    measurement.metrics["seconds"] = measure_pass_seconds(std::as_bytes(std::span(p.A.data(), p.A.size())));
  });
  const auto add_method = [&](Method method) {
    std::string name = to_string(method);
    std::ranges::replace(name, ' ', '_');
    comparison.add(name, [method, pass_name = comparison.name() + "/pass"](auto& p, Measurement& measurement) {
      if (find_measurement(pass_name) == nullptr)
        throw std::runtime_error("this benchmark requires the result of " + pass_name);
      const double bandwidth =
          sizeof(double) * static_cast<double>(p.A.size()) / find_measurement(pass_name)->metrics.at("seconds");
      const sketchls::PinnedInstructionSet pinned(sketchls::instruction_set(), core_count);
      time_simulated_lstsq(p, measurement, SimulatedCores(core_count, bandwidth_factor * bandwidth),
                           MeteredOperator(sketchls::as_operator(p.A)), method);
    });
    return name;
  };
  const std::string automatic = add_method(Method::Automatic);
  // Omits the methods that cannot succeed, or that cost more than another in every respect.
  const bool is_well_conditioned = spec.condition == standard_conditions.front();
  comparison.add_cost_ratio(
      method_choice_target, automatic,
      is_well_conditioned
          ? std::vector{add_method(Method::GramShort), add_method(Method::GramFloat), add_method(Method::Gram),
                        add_method(Method::SketchGram)}
          : std::vector{add_method(Method::SketchQR), add_method(Method::CholeskyQR), add_method(Method::TallQR)});
}

/// Child processes that busy-wait until this object is destroyed or the parent exits.
class BusyProcesses {
 public:
  explicit BusyProcesses(int process_count) {
    for (const pid_t parent = getpid(); std::ssize(children_) < process_count;
         children_.push_back(spawn_busy_process(parent))) {
    }
  }
  BusyProcesses(const BusyProcesses&) = delete;
  BusyProcesses& operator=(const BusyProcesses&) = delete;
  ~BusyProcesses() {
    for (const pid_t child : children_) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
  }

 private:
  static pid_t spawn_busy_process(pid_t parent) {
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("fork failed");
    if (child > 0) return child;
    while (getppid() == parent) {
    }
    _exit(0);
  }

  std::vector<pid_t> children_;
};

/// Measures the mean solve time, since the minimum would exclude scheduling delays. Intervals on one thread and on all
/// threads alternate, because the operating system migrates processes between cores infrequently.
void declare_contention(Shape shape) {
  auto comparison = make_dense_comparison("contention", {.rows = shape.rows, .cols = shape.cols, .condition = 1e2});
  const int max_threads = support::get_max_thread_count();
  for (const int busy_count : {max_threads - 1, max_threads}) {
    const std::string name = "busy_processes_" + std::to_string(busy_count);
    comparison.add(name, [=](auto& p, Measurement& measurement) {
      using namespace std::chrono_literals;
      const BusyProcesses busy_processes(busy_count);
      double solve_counts[2] = {};
      constexpr int interval_count = 4;
      for (int interval = 0; interval < 2 * interval_count; ++interval) {
        const support::ScopedThreadCount threads(interval % 2 == 0 ? 1 : max_threads);
        for (const auto end = std::chrono::steady_clock::now() + 500ms; std::chrono::steady_clock::now() < end;
             ++solve_counts[interval % 2])
          record_summary(measurement, sketchls::lstsq(p.A, p.b));
      }
      measurement.metrics["seconds"] = 0.5 * interval_count / solve_counts[1];
      measurement.metrics["time/serial_time"] = solve_counts[0] / solve_counts[1];
    });
    comparison.add_metric(contention_target, name, "time/serial_time");
  }
}

const Group group([] {
  for (const auto& [rows, cols] : standard_shapes) {
    for (const double condition : standard_conditions)
      add_lstsq_scaling(make_dense_comparison("cores/dense", {.rows = rows, .cols = cols, .condition = condition}));
  }
  for (const Shape shape : {Shape{500000, 200}, {100000, 1000}}) declare_lasso(shape);
  for (const double condition : standard_conditions) {
    add_lstsq_scaling(make_sparse_comparison(
        "cores/sparse", {.rows = 500000, .cols = 500, .nonzeros_per_row = 10, .condition = condition}));
    add_lstsq_scaling(make_sparse_comparison(
        "cores/sparse", {.rows = 200000, .cols = 2000, .nonzeros_per_row = 40, .condition = condition}));
  }
  for (const auto& [rows, cols] : standard_shapes) {
    for (const double condition : standard_conditions)
      declare_shared_bandwidth({.rows = rows, .cols = cols, .condition = condition});
  }
  for (const Shape shape : {Shape{3000, 30}, {5000, 100}, {20000, 200}}) declare_contention(shape);
});

}  // namespace cores_bench
