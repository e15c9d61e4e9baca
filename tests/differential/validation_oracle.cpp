#include "differential/validation_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>

namespace differential {

Eigen::VectorXd get_weights(const Case& problem) {
  return problem.weights.size() > 0 ? problem.weights : Eigen::VectorXd::Ones(problem.A.rows());
}

namespace validation_oracle {

constexpr Long undetermined = std::numeric_limits<Long>::quiet_NaN();

/// The training problem, reduced to ‖β − Rx‖ with R = ΣVᵀD.
struct Training {
  explicit Training(const Case& problem)
      : oracle(problem), R(oracle.sigma.asDiagonal() * oracle.V.transpose() * oracle.column_norms.asDiagonal()) {}

  Oracle oracle;
  LongMatrix R;
};

/// The QR factorization of [R; diag(damping)].
PivotedQr factor_damped(const LongMatrix& R, const LongVector& damping) {
  LongMatrix stacked = LongMatrix::Zero(R.rows() + R.cols(), R.cols());
  stacked.topRows(R.rows()) = R;
  stacked.bottomRows(R.cols()).diagonal() = damping;
  return PivotedQr(std::move(stacked));
}

PivotedQr factor_with_ridge(const Training& training, double ridge) {
  return factor_damped(training.R, LongVector::Constant(training.R.cols(), std::sqrt(Long{ridge})));
}

LongVector solve_ridge(const Training& training, const PivotedQr& qr) {
  LongVector rhs = LongVector::Zero(training.R.rows() + training.R.cols());
  rhs.head(training.R.rows()) = training.oracle.beta;
  return qr.solve(qr.apply_q_transposed(rhs).head(training.R.cols()));
}

/// Moves x to the minimizer for the given signs of its `support`, or as far as the first coefficient that reaches
/// zero. Returns whether it reached the minimizer. The damping turns a null vector into a long step.
bool take_newton_step(const Training& training, const std::vector<Index>& support, const LongVector& signs, Long lambda,
                      LongVector& x) {
  const LongMatrix columns = training.R(Eigen::seqN(0, training.R.rows()), support);
  const PivotedQr qr = factor_damped(columns, 1e-16L * training.oracle.column_norms(support));
  const LongVector gradient = columns.transpose() * (training.oracle.beta - training.R * x) - lambda * signs(support);
  const LongVector step = qr.solve(qr.solve_transposed(gradient));
  Long step_length = 1;
  Index leaving = -1;
  for (Index k = 0; k < step.size(); ++k) {
    if (step[k] * signs[support[k]] >= 0 || -x[support[k]] / step[k] > step_length) continue;
    step_length = -x[support[k]] / step[k];
    leaving = support[k];
  }
  for (Index k = 0; k < step.size(); ++k) x[support[k]] += step_length * step[k];
  if (leaving >= 0) x[leaving] = 0;
  return leaving < 0;
}

/// An active-set method, from the given x. Returns whether x is optimal with strict complementarity, and so unique.
bool solve_lasso(const Training& training, Long lambda, LongVector& x) {
  constexpr Long margin = 1e-4;
  bool is_stationary = x.isZero(0);
  for (Index iteration = 0; iteration < 8 * x.size() + 8; ++iteration) {
    const LongVector slopes = training.R.transpose() * (training.oracle.beta - training.R * x) / lambda;
    LongVector signs = x.cwiseSign();
    if (is_stationary) {
      Index entering = 0;
      const Long max_slope = (x.array() == 0).select(slopes.cwiseAbs(), 0).maxCoeff(&entering);
      if (max_slope <= 1 + margin)
        return max_slope < 1 - margin && (x.array() == 0 || (slopes - signs).array().abs() < margin / 4).all();
      signs[entering] = slopes[entering] > 0 ? 1 : -1;
    }
    std::vector<Index> support;
    for (Index j = 0; j < x.size(); ++j) {
      if (signs[j] != 0) support.push_back(j);
    }
    is_stationary = support.empty() || take_newton_step(training, support, signs, lambda, x);
  }
  return false;
}

/// `fit(training, penalty, weight_fraction, x)` updates x, and returns whether it is determined.
std::vector<Long> compute_fold_errors(const Case& problem, const std::vector<int>& fold_of_row,
                                      const std::vector<double>& penalties,
                                      const std::predicate<const Training&, double, Long, LongVector&> auto& fit) {
  const Eigen::VectorXd weights = get_weights(problem);
  const Long total_weight = weights.cast<Long>().sum();
  std::vector<Long> errors(penalties.size());
  for (int fold = 0; fold <= std::ranges::max(fold_of_row); ++fold) {
    Case training_problem = problem;
    training_problem.weights = weights;
    std::vector<Index> held_out;
    for (Index i = 0; i < weights.size(); ++i) {
      if (fold_of_row[i] == fold && std::exchange(training_problem.weights[i], 0) > 0) held_out.push_back(i);
    }
    if (held_out.empty()) continue;
    const Training training(training_problem);
    const Long weight_fraction = training_problem.weights.cast<Long>().sum() / total_weight;
    const LongMatrix A = problem.A(held_out, Eigen::seqN(0, problem.A.cols())).cast<Long>().rowwise() -
                         training.oracle.means.transpose();
    const LongVector b = problem.b(held_out).cast<Long>().array() - training.oracle.b_mean;
    const LongVector relative_weights = weights(held_out).cast<Long>() / total_weight;
    LongVector x = LongVector::Zero(A.cols());
    for (std::size_t l = 0; l < penalties.size(); ++l) {
      const bool is_determined = fit(training, penalties[l], weight_fraction, x);
      errors[l] += is_determined ? relative_weights.dot((b - A * x).cwiseAbs2()) : undetermined;
    }
  }
  return errors;
}

}  // namespace validation_oracle

std::vector<Long> compute_leave_one_out_errors(const Case& problem, const std::vector<double>& ridges) {
  using namespace validation_oracle;
  constexpr Long min_leverage_gap = 1e-12;
  const Training training(problem);
  const LongMatrix& A = training.oracle.A;
  const LongVector relative_weights = get_weights(problem).cast<Long>() / get_weights(problem).cast<Long>().sum();
  std::vector<Long> errors;
  for (const double ridge : ridges) {
    const PivotedQr qr = factor_with_ridge(training, ridge);
    const LongVector residual = training.oracle.b - A * solve_ridge(training, qr);
    Long squares = 0;
    for (Index i = 0; i < A.rows() && !std::isnan(squares); ++i) {
      const Long leverage =
          qr.solve_transposed(A.row(i).transpose()).squaredNorm() + (problem.intercept ? relative_weights[i] : 0);
      squares += 1 - leverage > min_leverage_gap ? std::pow(residual[i] / (1 - leverage), 2) : undetermined;
    }
    errors.push_back(squares / get_weights(problem).cast<Long>().sum());
  }
  return errors;
}

std::vector<Long> compute_ridge_fold_errors(const Case& problem, const std::vector<int>& fold_of_row,
                                            const std::vector<double>& ridges) {
  using namespace validation_oracle;
  return compute_fold_errors(problem, fold_of_row, ridges,
                             [](const Training& training, double ridge, Long /*weight_fraction*/, LongVector& x) {
                               x = solve_ridge(training, factor_with_ridge(training, ridge));
                               return true;
                             });
}

std::vector<Long> compute_lasso_fold_errors(const Case& problem, const std::vector<int>& fold_of_row,
                                            const std::vector<double>& lambdas) {
  using namespace validation_oracle;
  return compute_fold_errors(problem, fold_of_row, lambdas,
                             [](const Training& training, double lambda, Long weight_fraction, LongVector& x) {
                               return solve_lasso(training, weight_fraction * lambda, x);
                             });
}

}  // namespace differential
