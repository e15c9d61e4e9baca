#include "differential/case.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>
#include <utility>

namespace differential {
namespace case_generation {

using Eigen::VectorXd;

struct SizeClass {
  double fraction;
  Index min_cols, max_cols, max_rows;
};

/// Most cases are small, since the oracle is slow. The others are large enough for every method to be chosen.
constexpr std::array<SizeClass, 6> size_classes{{{0.7200, 1, 12, 200},
                                                 {0.2470, 6, 28, 600},
                                                 {0.0300, 10, 56, 4000},
                                                 {0.0020, 57, 120, 7000},
                                                 {0.0009, 2, 24, 80000},
                                                 {0.0001, 190, 230, 9000}}};

/// With a ridge, the oracle computes an n×n SVD regardless of the row count.
constexpr Index max_wide_cols_with_ridge = 80;

MatrixSpec draw_matrix_spec(Random& random) {
  double quantile = random.uniform();
  const auto* size = size_classes.begin();
  while (size + 1 != size_classes.end() && (quantile -= size->fraction) >= 0) ++size;
  const bool is_single_precision = random.bernoulli(0.35);
  const Index n = random.between(size->min_cols, size->max_cols);
  const double shape = random.uniform();
  if (shape < 0.1) return {std::max<Index>(1, n + random.between(-2, 3)), n, is_single_precision};
  if (shape < 0.3) {
    const Index ratio = random.choose({2, 4, 10});
    return {n, random.between(n + 1, ratio * n), is_single_precision};
  }
  return {random.between(std::max(n + 1, size->max_rows / (n > 12 ? 6 : 40)), size->max_rows), n, is_single_precision};
}

VectorXd draw_weights(const Case& problem, Random& random) {
  const Index m = problem.A.rows();
  VectorXd w = VectorXd::Ones(m);
  if (problem.family == "stiff_weights") {
    const Index decades = random.between(2, problem.is_single_precision ? 14 : 32);
    if (random.bernoulli(0.3)) {
      for (double& weight : w) weight = random.power_of_ten(-decades / 2, decades / 2);
    } else {
      for (Index k = random.between(1, 3); k > 0; --k) w[random.below(m)] = std::pow(10.0, decades);
    }
    return w;
  }
  if (random.bernoulli(0.7)) return {};
  const bool use_counts = random.bernoulli(0.5);
  for (Index i = 1; i < m; ++i)
    w[i] = use_counts ? random.integer_as_double(0, 4) : std::pow(10.0, random.signed_uniform());
  return w;
}

/// Draws b: noise, counts, a constant, or a combination of the columns plus noise of amplitude 0 to 1.
VectorXd draw_response(const Case& problem, Random& random) {
  const auto& A = problem.A;
  VectorXd b = VectorXd::Zero(A.rows());
  const double kind = random.uniform();
  if (kind < 0.02) return VectorXd::Constant(A.rows(), random.choose({0.0, 0.3}));
  if (kind < 0.15) {
    for (double& entry : b) entry = random.integer_as_double(0, 3);
    return b;
  }
  if (kind < 0.7) {
    for (Index j = 0; j < A.cols(); ++j) {
      const double max_abs = A.col(j).cwiseAbs().maxCoeff();
      if (max_abs > 0) b += A.col(j) * (random.signed_uniform() / max_abs);
    }
  }
  const double noise = kind < 0.7 ? random.choose({0.0, 1e-6, 1e-2, 1.0}) : 1;
  for (double& entry : b) entry += noise * random.signed_uniform();
  if (random.bernoulli(0.1)) b.array() += problem.is_single_precision ? 1e2 : 1e6;
  if (random.bernoulli(0.1)) b *= random.power_of_ten(-6, 6);
  return b;
}

double round_to_precision(const Case& problem, double value) {
  return problem.is_single_precision ? static_cast<float>(value) : value;
}

VectorXd get_weights_or_ones(const Case& problem) {
  return problem.weights.size() > 0 ? problem.weights : VectorXd::Ones(problem.A.rows());
}

}  // namespace case_generation

const Family& get_family(Index number) {
  constexpr std::size_t structured_count = 14;
  const auto families =
      number < first_ill_posed_case ? get_families().first(structured_count) : get_families().subspan(structured_count);
  return families[number % families.size()];
}

Case make_case(Index number) {
  Random random(number, 0);
  const MatrixSpec spec = case_generation::draw_matrix_spec(random);
  Case problem;
  problem.number = number;
  problem.family = get_family(number).name;
  problem.is_single_precision = spec.is_single_precision;
  problem.layout = random.choose(
      {Layout::DenseColumns, Layout::DenseColumns, Layout::DenseRows, Layout::SparseColumns, Layout::SparseRows});
  problem.intercept = random.bernoulli(0.5);
  problem.A = get_family(number).make_matrix(spec, random);
  problem.weights = case_generation::draw_weights(problem, random);
  problem.b = case_generation::draw_response(problem, random);
  if (random.bernoulli(0.2) &&
      problem.A.cols() <= std::max(problem.A.rows(), case_generation::max_wide_cols_with_ridge))
    problem.ridge = case_generation::round_to_precision(problem, random.choose({1e-8, 1e-3, 1.0, 1.0, 100.0}));
  const auto round_entry = [&](double value) { return case_generation::round_to_precision(problem, value); };
  problem.A = problem.A.unaryExpr(round_entry);
  problem.b = problem.b.unaryExpr(round_entry);
  problem.weights = problem.weights.unaryExpr(round_entry);
  return problem;
}

std::string describe_case(const Case& problem) {
  constexpr std::array layouts{"dense by columns", "dense by rows", "sparse by columns", "sparse by rows"};
  std::ostringstream text;
  text << "case " << problem.number << ": " << problem.family << ' ' << problem.A.rows() << "x" << problem.A.cols()
       << (problem.is_single_precision ? " float " : " double ")
       << layouts.at(static_cast<std::size_t>(problem.layout));
  if (problem.ridge > 0) text << ", ridge " << problem.ridge;
  if (problem.intercept) text << ", intercept";
  if (problem.weights.size() > 0) text << ", weights to " << problem.weights.maxCoeff();
  return text.str();
}

Penalty draw_l1_penalty(const Case& problem, Random& random) {
  const Eigen::VectorXd w = case_generation::get_weights_or_ones(problem);
  const Eigen::VectorXd b = problem.b.array() - (problem.intercept ? w.dot(problem.b) / w.sum() : 0);
  double max_abs = 0;
  for (Index j = 0; j < problem.A.cols(); ++j) {
    const double mean = problem.intercept ? w.dot(problem.A.col(j)) / w.sum() : 0;
    max_abs = std::max(max_abs, std::abs(((problem.A.col(j).array() - mean) * w.array() * b.array()).sum()));
  }
  return {.lambda = (max_abs > 0 ? max_abs : 1) * random.choose({1.01, 0.5, 0.1, 0.1, 1e-2, 1e-2, 1e-3, 1e-4, 1e-6})};
}

Penalty make_non_negative_bounds(const Case& problem) {
  const Index n = problem.A.cols();
  return {.lower = Eigen::VectorXd::Zero(n), .upper = Eigen::VectorXd::Constant(n, INFINITY)};
}

Penalty draw_bounds(const Case& problem, Random& random) {
  const double radius = random.choose({0.125, 1.0, 1.0, 1024.0});
  const Index n = problem.A.cols();
  Penalty box{.lower = Eigen::VectorXd::Constant(n, -radius), .upper = Eigen::VectorXd::Constant(n, radius)};
  if (random.bernoulli(0.6)) return box;
  for (Index j = 0; j < n; ++j) {
    box.lower[j] *= random.choose<double>({0, 1, 1, INFINITY});
    box.upper[j] *= random.choose<double>({0, 1, 1, INFINITY});
  }
  return box;
}

}  // namespace differential
