// Sparse systems in `float` that are too large for the oracle. Each has an integer solution, so b = Ax is exact, and
// the rank and the minimum-norm solution follow from the construction.

#include <algorithm>
#include <cmath>
#include <format>

#include <sketchls/lstsq.hpp>

#include "differential/calls.hpp"
#include "support/grid_systems.hpp"

namespace differential::large_sparse_calls {

using support::GridOperator;

/// A smooth function, which lies along the smallest singular vectors, plus noise; rounded to integers.
Eigen::VectorXd draw_solution(int height, int width, Random& random) {
  const double amplitude = random.choose({0.0, 100.0, 2000.0});
  const double frequency = 6 * random.uniform() / width;
  const double noise = amplitude > 0 ? random.choose({0.0, 3.0}) : 3;
  Eigen::VectorXd x(height * width);
  for (Index j = 0; j < x.size(); ++j)
    x[j] =
        std::round(amplitude * std::cos(frequency * static_cast<double>(j % width)) + noise * random.signed_uniform());
  return x;
}

void solve_grid_system(const Case& /*problem*/, Random& random, Answer& answer) {
  const GridOperator kind =
      random.choose({GridOperator::AnchoredDifferences, GridOperator::Differences, GridOperator::DirichletLaplacian,
                     GridOperator::NeumannLaplacian, GridOperator::ConstrainedNeumann});
  const bool is_laplacian = kind >= GridOperator::DirichletLaplacian;
  const auto height = static_cast<int>(is_laplacian ? random.between(15, 100) : random.choose({1, 1, 3, 100}));
  const auto width = static_cast<int>(is_laplacian ? random.between(420, 500) : random.between(10000, 90000) / height);
  auto [A, rank, min_singular_value] = support::make_grid_system(kind, height, width);
  Eigen::VectorXd x = draw_solution(height, width, random);
  if (kind == GridOperator::ConstrainedNeumann) {  // a sum near zero is exact in `float`
    x.array() -= std::round(x.mean());
  }
  const Eigen::VectorXf b = (A.cast<double>() * x).cast<float>();
  if (rank < x.size()) x.array() -= x.mean();

  const auto fit = random.bernoulli(0.5) ? sketchls::lstsq(A, b, {.find_rank = true})
                                         : sketchls::lstsq(Eigen::SparseMatrix<float, Eigen::RowMajor>(A), b);
  record_result(fit, answer);
  answer.call_description = std::format("operator {} on {}x{} nodes", static_cast<int>(kind), height, width);
  answer.is_verified = true;
  // `lstsq` accepts a backward error of at most 12ε on unit columns. The relative error must also be at most 1%.
  const double max_error = std::min(24 * sketchls::epsilon<float> / min_singular_value, 0.01);
  const double error = (answer.x - x).norm() / x.norm();
  answer.evidence = std::format("rank {} of {}, relative error {:.3}, limit {:.3}", fit.rank, rank, error, max_error);
  if (!fit.converged()) {
    answer.fault = "not converged";
  } else if (fit.rank >= 0 && fit.rank != rank) {
    answer.fault = "wrong rank";
  } else if (!(error <= max_error)) {
    answer.fault = "x is inaccurate";
  }
}

const Registration registration{{"large_sparse_float", 0.0002, solve_grid_system}};

}  // namespace differential::large_sparse_calls
