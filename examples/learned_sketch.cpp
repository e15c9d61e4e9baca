// Trains a sketch on past matrices, saves it, loads it, and solves a new problem with it.
// The optional argument is the path of the sketch file.

#include <cstdio>
#include <exception>
#include <filesystem>
#include <print>
#include <vector>

#include <sketchls/sketchls.hpp>

int main(int argc, char** argv) try {
  using namespace sketchls;
  constexpr Index m = 5000;
  constexpr Index n = 30;
  RandomStream random(1);
  const auto draw_gaussian = [&](Index rows, Index cols) -> Eigen::MatrixXd {
    return Eigen::MatrixXd::NullaryExpr(rows, cols, [&] { return random.normal(); });
  };

  // Row i is the same sensor in every daily matrix. The columns are different linear combinations each day.
  const Eigen::MatrixXd sensors = draw_gaussian(m, n);
  const auto draw_daily_matrix = [&]() -> Eigen::MatrixXd {
    return (sensors + 0.1 * draw_gaussian(m, n)) * draw_gaussian(n, n);
  };
  std::vector<Eigen::MatrixXd> training_set(20);
  for (Eigen::MatrixXd& A : training_set) A = draw_daily_matrix();

  const auto print_progress = [](const TrainingProgress& progress) {
    if (progress.step % 100 == 1)
      std::println("step {:3}: validation loss {:.3f}", progress.step, progress.validation_loss);
    return true;
  };
  const std::filesystem::path file = argc > 1 ? argv[1] : "sensors.sketch";
  save_sketch(learn_sketch(training_set, 5 * n, {.callback = print_progress}), file);
  const LearnedSketch<double> learned = load_sketch(file);
  std::println("Saved and loaded {}\n", file.string());

  const auto solve_and_print = [&](const char* name, const Eigen::MatrixXd& A, const auto& S) {
    const Eigen::VectorXd b = A.rowwise().sum() + draw_gaussian(m, 1);
    const auto fit = ihs(A, b, S, {.tolerance = 1e-10});
    std::println("{:<36} {} in {:2} iterations{}", name, to_string(fit.status), fit.iterations,
                 fit.sketch_replaced ? ", after changing to a random sketch" : "");
  };
  const Eigen::MatrixXd new_matrix = draw_daily_matrix();
  solve_and_print("A new matrix, random sketch:", new_matrix, SJLT<double>(5 * n));
  solve_and_print("A new matrix, learned sketch:", new_matrix, learned);
  solve_and_print("An unrelated matrix, learned sketch:", draw_gaussian(m, n), learned);
} catch (const std::exception& error) {
  std::println(stderr, "{}", error.what());
  return 1;
}
