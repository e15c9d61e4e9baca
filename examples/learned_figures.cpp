// Reproduces the three figures of Chen, Ji, Sun and Chen, "Apply Learned Sketch to Iterative Hessian Sketch", with
// their unit step and with the default step. The optional argument is the output directory for the SVG and CSV files.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <print>
#include <string>
#include <vector>

#include <sketchls/sketchls.hpp>

#include "support/plot.hpp"

namespace {

using namespace sketchls;
using Eigen::VectorXd;

constexpr Index m = 20000;
constexpr Index n = 50;

struct Problem {
  Eigen::MatrixXd A;
  VectorXd b;
};

/// The error of each iterate from x = 0, against the iteration or, with a penalty, the elapsed milliseconds (minimum of
/// 5 runs). With the unit step, a random sketch is redrawn in every iteration, as in the paper.
template <SketchOf<double> Sketch, Regularizer... Penalty>
plot::Series trace_errors(const std::string& name, const Problem& p, const VectorXd& x_exact, const Sketch& S,
                          StepRule step, const Penalty&... penalty) {
  constexpr bool is_timed = sizeof...(penalty) > 0;
  std::vector<VectorXd> iterates{VectorXd::Zero(n)};
  plot::Series series{.name = name, .x = {0}};
  for (int run = 0; run < (is_timed ? 5 : 1); ++run) {
    const auto start = std::chrono::steady_clock::now();
    const auto record_iterate = [&](const Progress<double>& progress) {
      const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
      if (run == 0) {
        iterates.push_back(progress.x);
        series.x.push_back(is_timed ? elapsed.count() : progress.iteration);
      }
      if (is_timed) series.x[progress.iteration] = std::min(series.x[progress.iteration], elapsed.count());
      return true;
    };
    const bool use_fresh_sketch = step == StepRule::Unit && !HasDistortion<Sketch>;
    static_cast<void>(ihs(p.A, p.b, S, penalty...,
                          {.step = step,
                           .fresh_sketch = use_fresh_sketch,
                           .guess = iterates[0],
                           .max_iterations = 20,
                           .callback = record_iterate}));
  }
  for (const VectorXd& x : iterates) series.y.push_back((p.A * (x - x_exact)).norm() / (p.A * x_exact).norm());
  return series;
}

plot::Panel make_panel(const std::string& title, const std::string& x_label) {
  return {.title = title, .x_label = x_label, .y_label = "prediction error", .log_y = true};
}

}  // namespace

int main(int argc, char** argv) try {
  // Each matrix is a common base plus noise, multiplied by its own random n × n matrix.
  auto draw_gaussian = [random = RandomStream(1)](Index rows, Index cols) mutable {
    Eigen::MatrixXd G(rows, cols);
    for (double& entry : G.reshaped()) entry = random.normal();
    return G;
  };
  const Eigen::MatrixXd base = draw_gaussian(m, n);
  std::vector<Eigen::MatrixXd> training(25);
  for (Eigen::MatrixXd& A : training) {
    A = base + 0.1 * draw_gaussian(m, n);
    A *= draw_gaussian(n, n);
  }
  Problem p{training.back(), draw_gaussian(m, 1)};
  training.pop_back();
  p.b += p.A.leftCols(n / 2) * draw_gaussian(n / 2, 1) / 3;

  std::vector<LearnedSketch<double>> learned;
  for (const Index multiple : {5, 10, 15}) learned.push_back(learn_sketch(training, multiple * n));

  const L1Penalty penalty{0.01 * (p.A.transpose() * p.b).cwiseAbs().maxCoeff()};
  const VectorXd x_exact = lstsq(p.A, p.b).x;
  const VectorXd x_lasso = lasso(p.A, p.b, penalty.lambda, {.tolerance = 1e-15}).x;

  std::vector<plot::Panel> least_squares_panels;
  std::vector<plot::Panel> learned_panels;
  std::vector<plot::Panel> lasso_panels;
  for (const StepRule step : {StepRule::Unit, StepRule::Conjugate}) {
    const std::string rule_label = step == StepRule::Unit ? "Unit step" : "Default step";
    learned_panels.push_back(make_panel(rule_label + ", learned sketches", "iteration"));
    for (const LearnedSketch<double>& L : learned) {
      const Index d = L.rows();
      const std::string size_label = "d = " + std::to_string(d / n) + "n";
      const auto compare_sketches = [&](plot::Panel panel, const VectorXd& reference, const auto&... h) {
        panel.series = {trace_errors("Gaussian", p, reference, GaussianSketch<double>(d), step, h...),
                        trace_errors("CountSketch", p, reference, CountSketch<double>(d), step, h...),
                        trace_errors("SJLT", p, reference, SJLT<double>(d), step, h...),
                        trace_errors("learned", p, reference, L, step, h...)};
        return panel;
      };
      least_squares_panels.push_back(
          compare_sketches(make_panel(rule_label + ", " + size_label, "iteration"), x_exact));
      learned_panels.back().series.push_back(trace_errors(size_label, p, x_exact, L, step));
      if (d != 10 * n) continue;
      lasso_panels.push_back(
          compare_sketches(make_panel(rule_label + ", LASSO, " + size_label, "milliseconds"), x_lasso, penalty));
      lasso_panels.back().log_x = true;
    }
  }

  const std::filesystem::path output_directory = argc > 1 ? argv[1] : "plots";
  std::puts(plot::save_figure(output_directory / "learned_least_squares", least_squares_panels, 3).c_str());
  std::puts(plot::save_figure(output_directory / "learned_close_up", learned_panels).c_str());
  std::puts(plot::save_figure(output_directory / "learned_lasso", lasso_panels).c_str());
} catch (const std::exception& error) {
  std::println(stderr, "{}", error.what());
  return 1;
}
