#include "differential/glm_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "differential/oracle.hpp"

namespace differential {
namespace glm_oracle {

/// Half the deviance of one row, its negative gradient and its Hessian, for the row's predictors.
struct RowTerms {
  Long loss = 0;
  std::vector<Long> score{};
  std::vector<Long> curvature{};
};

Long multiply_by_log(Long y, Long ratio) { return y > 0 ? y * std::log(ratio) : 0; }

RowTerms evaluate_classes(Long y, const Long* eta, Index K) {
  const Long max_eta = *std::max_element(eta, eta + K);
  std::vector<Long> p(K);
  Long sum = 0;
  for (Index k = 0; k < K; ++k) sum += p[k] = std::exp(eta[k] - max_eta);
  RowTerms terms{std::log(sum) + max_eta - eta[static_cast<Index>(y)], std::vector<Long>(K), std::vector<Long>(K * K)};
  for (Index k = 0; k < K; ++k) {
    for (Index l = 0; l < K; ++l) {
      if (l == k) continue;
      terms.curvature[k * K + k] -= terms.curvature[k * K + l] = -p[k] / sum * (p[l] / sum);
      terms.score[k] += ((y == k ? p[l] : 0) - (y == l ? p[k] : 0)) / sum;
    }
  }
  return terms;
}

RowTerms evaluate_row(const GlmCase& problem, Long y, const Long* predictors, Index K) {
  const Long eta = predictors[0];
  const Long mu = std::exp(eta);
  const Long a = problem.parameter - 1;
  const Long b = 2 - problem.parameter;
  switch (problem.kind) {
    case GlmKind::Multinomial:
      return evaluate_classes(y, predictors, K);
    case GlmKind::Binomial: {
      const Long p = 1 / (1 + std::exp(-eta));
      const Long q = 1 / (1 + mu);
      const Long loss = std::log1p(std::exp(-std::abs(eta))) + (eta > 0 ? 1 - y : y) * std::abs(eta);
      return {loss + multiply_by_log(y, y) + multiply_by_log(1 - y, 1 - y), {y * q - (1 - y) * p}, {p * q}};
    }
    case GlmKind::Poisson:
      return {multiply_by_log(y, y) - y * eta - y + mu, {y - mu}, {mu}};
    case GlmKind::Gamma:
      return {y / mu - 1 - std::log(y) + eta, {y / mu - 1}, {y / mu}};
    case GlmKind::Tweedie: {
      const Long down = y > 0 ? y * std::exp(-a * eta) : 0;
      const Long up = std::exp(b * eta);
      return {down / a + up / b - std::pow(y, b) / (a * b), {down - up}, {a * down + b * up}};
    }
    case GlmKind::Huber:
      break;
  }
  const Long psi = std::clamp<Long>(y - eta, -problem.parameter, problem.parameter);
  return {psi * (y - eta - psi / 2), {psi}, {psi == y - eta ? 1 : 1e-6L}};
}

/// Newton's method from an answer, in a basis of the resolved directions of [A 1].
class Newton {
 public:
  Newton(const GlmCase& problem, const Oracle& oracle, const GlmAnswer& answer, Index rank)
      : problem_(problem), K_(answer.x.cols()), x_(answer.x.cast<Long>()) {
    const Index m = problem.A.rows();
    const LongMatrix A = problem.A.cast<Long>();
    to_coefficients_ = LongMatrix::Zero(A.cols(), rank + (problem.intercept ? 1 : 0));
    basis_ = LongMatrix::Constant(m, to_coefficients_.cols(), 1 / std::sqrt(oracle.total_weight));
    const LongMatrix centred = A.rowwise() - oracle.means.transpose();
    for (Index c = 0; c < rank; ++c) {
      to_coefficients_.col(c) = oracle.V.col(c).cwiseProduct(oracle.inverse_column_norms) / oracle.sigma[c];
      basis_.col(c) = centred.lazyProduct(to_coefficients_.col(c));
    }
    predictors_ = x_.transpose().lazyProduct(A.transpose());
    term_sizes_ = A.cwiseAbs().lazyProduct(x_.cwiseAbs().rowwise().maxCoeff().eval()).array() +
                  answer.intercept.cwiseAbs().maxCoeff();
    for (Index i = 0; i < m; ++i) {
      const double offset = problem.offset.size() > 0 ? problem.offset[i] : 0;
      predictors_.col(i).array() += answer.intercept.array().cast<Long>() + offset;
      term_sizes_[i] += std::abs(offset) + (problem.kind == GlmKind::Huber ? 0 : 1);
    }
    evaluate_point();
  }

  Long loss = 0;
  Long objective = 0;
  Long term_norm = 0;   ///< Of the terms of the predictors, weighted by the curvatures.
  Long term_error = 0;  ///< The change of the loss for a relative change of 1 in those terms.
  Long decrement = 0;   ///< That of the last step, as is the next.
  Long max_step = 0;    ///< The largest change of a predictor.

  /// Returns false if the Hessian is singular in `long double`.
  bool take_step() {
    const Index r = basis_.cols();
    LongMatrix H = hessian_;
    for (Index i = 0; i < r * K_ && K_ > 1; ++i) {  // adding a constant to all the classes changes nothing
      for (Index j = i % r; j < r * K_; j += r) H(i, j) += 1;
    }
    const PivotedQr qr(H, 1e-16L * (r > 0 ? H.diagonal().maxCoeff() : 0));
    if (qr.rank() < H.cols()) return false;
    const LongVector step = qr.solve(qr.apply_q_transposed(gradient_));
    decrement = std::sqrt(std::max<Long>(step.dot(gradient_), 0));
    const Eigen::Map<const LongMatrix> U(step.data(), r, K_);
    const LongMatrix change = U.transpose().lazyProduct(basis_.transpose());
    max_step = 0;
    for (Index i = 0; i < change.cols(); ++i)
      max_step = std::max(max_step, get_weight(i) > 0 ? change.col(i).cwiseAbs().maxCoeff() : 0);
    const Long limit = objective + 1e-17L * (objective + term_error + term_norm);
    const LongMatrix x = x_;
    const LongMatrix predictors = predictors_;
    for (int halving_count = 0; halving_count < 60; ++halving_count) {
      predictors_ = predictors + std::ldexp(Long{1}, -halving_count) * change;
      x_ = x + std::ldexp(Long{1}, -halving_count) * to_coefficients_.lazyProduct(U);
      evaluate_point();
      if (objective <= limit) break;
    }
    return true;
  }

  /// Aᵀ times the scores, for a family with one predictor.
  [[nodiscard]] Long compute_gradient(const Eigen::VectorXd& column) const {
    Long sum = 0;
    for (Index i = 0; i < column.size(); ++i)
      sum += get_weight(i) > 0
                 ? get_weight(i) * column[i] * evaluate_row(problem_, problem_.b[i], &predictors_(0, i), 1).score[0]
                 : 0;
    return sum;
  }

 private:
  [[nodiscard]] Long get_weight(Index i) const { return problem_.weights.size() > 0 ? problem_.weights[i] : 1; }

  void evaluate_point() {
    const Index r = basis_.cols();
    loss = term_norm = term_error = 0;
    gradient_ = LongVector::Zero(r * K_);
    hessian_ = LongMatrix::Zero(r * K_, r * K_);
    for (Index k = 0; k < K_ && problem_.ridge > 0; ++k) {
      gradient_.segment(k * r, r) = -problem_.ridge * to_coefficients_.transpose().lazyProduct(x_.col(k));
      hessian_.block(k * r, k * r, r, r) = problem_.ridge * to_coefficients_.transpose().lazyProduct(to_coefficients_);
    }
    for (Index i = 0; i < basis_.rows(); ++i) {
      if (get_weight(i) == 0) continue;
      const RowTerms terms = evaluate_row(problem_, problem_.b[i], &predictors_(0, i), K_);
      loss += get_weight(i) * terms.loss;
      for (Index p = 0; p < r * K_; ++p) {
        const Long weighted = get_weight(i) * basis_(i, p % r);
        gradient_[p] += weighted * terms.score[p / r];
        for (Index l = 0; l < K_; ++l) {
          const Long factor = weighted * terms.curvature[p / r * K_ + l];
          for (Index j = 0; j < r; ++j) hessian_(l * r + j, p) += factor * basis_(i, j);
        }
      }
      for (Index k = 0; k < K_; ++k) {
        term_norm = std::hypot(
            term_norm, std::sqrt(get_weight(i) * (terms.curvature[k * K_ + k] + (K_ > 1 ? 1 : 0))) * term_sizes_[i]);
        term_error += get_weight(i) * std::abs(terms.score[k]) * term_sizes_[i];
      }
    }
    objective = loss + problem_.ridge * x_.squaredNorm() / 2;
  }

  const GlmCase& problem_;
  Index K_;
  LongMatrix x_;
  LongMatrix to_coefficients_;
  LongMatrix basis_;
  LongMatrix predictors_;  ///< With a column for each row of A.
  LongVector term_sizes_;
  LongVector gradient_;
  LongMatrix hessian_;
};

GlmFault make_fault(std::string_view kind, Long value, Long limit) {
  return value <= limit ? GlmFault{} : GlmFault{kind, std::format("{:.3} exceeds the limit {:.3}", value, limit)};
}

/// The optimality conditions of the ℓ₁ penalty, for each unit column.
GlmFault verify_lasso(const GlmCase& problem, const Oracle& oracle, const GlmAnswer& answer, Long eta) {
  const Newton newton(problem, oracle, answer, 0);
  GlmAnswer zero = answer;
  zero.x.setZero();
  zero.intercept.setZero();
  const Long scale = std::sqrt(2 * std::max(Newton(problem, oracle, zero, 0).loss, newton.loss) + oracle.total_weight);
  const Long curvature_bound = problem.kind == GlmKind::Huber ? 1 : std::sqrt(std::max(problem.b.maxCoeff(), 1.0));
  const Long tolerance = (problem.is_single_precision ? 1e-3 : 1e-6) * scale + eta * newton.term_norm;
  for (Index j = 0; j < problem.A.cols(); ++j) {
    const Long x = answer.x(j, 0);
    const Long g =
        newton.compute_gradient(problem.A.col(j).array() - static_cast<double>(oracle.means[j])) - problem.ridge * x;
    const Long violation = x == 0 ? std::abs(g) - answer.lambda : std::abs(g - std::copysign(answer.lambda, x));
    const Long norm = std::hypot(oracle.column_norms[j], eta / problem.epsilon() * std::sqrt(problem.ridge));
    if (GlmFault fault = make_fault("a coefficient is not stationary", violation, tolerance * curvature_bound * norm);
        !fault.kind.empty())
      return fault;
  }
  return {};
}

/// Requires the minimum of the objective, a finite minimiser, and the minimum norm.
GlmFault verify_minimiser(const GlmCase& problem, const GlmAnswer& answer, bool checks_norm) {
  const Oracle oracle(problem);
  if (oracle.total_weight == 0) return {};
  const Long eta = 64 * problem.epsilon() * std::sqrt(static_cast<Long>(problem.A.cols() + 1));
  if (answer.lambda > 0) return verify_lasso(problem, oracle, answer, eta);
  // The curvatures can move a singular value across the cutoff, so only those far above it must be resolved.
  const Index rank = oracle.count_singular_values_above(std::pow(problem.epsilon(), -0.25) * oracle.cutoff);
  const bool has_gap =
      rank == oracle.count_singular_values_above(oracle.cutoff / 16) && oracle.unweighted_sigma.size() == 0;
  Newton newton(problem, oracle, answer, rank);
  const Long initial_objective = newton.objective;
  const Long sigma_min = rank > 0 ? oracle.sigma[rank - 1] : 1;
  const Long tolerance = problem.is_single_precision ? 1e-5 : 1e-10;
  const Long root_deviance = std::sqrt(2 * std::abs(initial_objective));
  const Long distance = 4 * tolerance * root_deviance + eta * (newton.term_norm + root_deviance / sigma_min);
  const Long rounding_error = eta * (newton.term_error + initial_objective) +
                              1e-14L * (newton.term_norm * newton.term_norm) + distance * distance;
  if (GlmFault fault =
          make_fault("deviance is not that of x", std::abs(answer.deviance / 2 - newton.loss), rounding_error);
      !fault.kind.empty())
    return fault;
  if (!newton.take_step()) return {};
  const Long initial_decrement = newton.decrement;
  bool is_regular = true;
  for (int step = 0; step < 25 && is_regular && newton.max_step > 1e-3; ++step) is_regular = newton.take_step();
  if (GlmFault fault = make_fault("objective above the minimum", initial_objective - newton.objective, rounding_error);
      !fault.kind.empty())
    return fault;
  if (!has_gap || problem.kind == GlmKind::Huber) return {};
  // A curvature near zero magnifies the rounding errors of the gradient, up to this ratio.
  if (GlmFault fault = make_fault("Newton decrement too large", initial_decrement,
                                  std::max(100 * distance, std::sqrt(eta) * root_deviance / 100));
      !fault.kind.empty())
    return fault;
  if (is_regular && problem.ridge == 0 && sigma_min > 1e-3 && newton.max_step > 0.5 && initial_decrement > 1e-8)
    return {"separation was missed", std::format("the step is still {:.3}", newton.max_step)};
  const Long norm_ratio = rank > 0 ? oracle.column_norms.maxCoeff() * oracle.inverse_column_norms.maxCoeff() : 1;
  const Subspace row_space(oracle.column_norms.asDiagonal() * oracle.V.leftCols(rank));
  for (Index k = 0; k < answer.x.cols() && checks_norm && problem.ridge == 0; ++k) {
    const Long limit = std::sqrt(eta) * norm_ratio / sigma_min *
                       (answer.x.norm() + oracle.inverse_column_norms.maxCoeff() * newton.term_norm);
    if (GlmFault fault = make_fault("x is not the minimum-norm solution",
                                    row_space.compute_distance(answer.x.col(k).cast<Long>()), limit);
        !fault.kind.empty())
      return fault;
  }
  return {};
}

/// A uniform draw on the scale of a predictor: logistic, with the mean `eta`.
double draw_logistic(double eta, Random& random) { return eta + std::log(1 / (1 - random.uniform()) - 1); }

double draw_response(const GlmCase& problem, double eta, Index class_count, Random& random) {
  const double exponential = -std::log(1 - random.uniform()) + 1e-9;
  switch (problem.kind) {
    case GlmKind::Binomial:
      return problem.parameter > 0            ? std::round(4 / (1 + std::exp(-draw_logistic(eta, random)))) / 4
             : draw_logistic(eta, random) > 0 ? 1
                                              : 0;
    case GlmKind::Multinomial:
      return std::clamp(std::floor(draw_logistic(eta, random) / 2 + 0.5 * static_cast<double>(class_count)), 0.0,
                        static_cast<double>(class_count - 1));
    case GlmKind::Poisson:
      return std::floor(std::exp(eta) * exponential);
    case GlmKind::Gamma:
      return std::exp(eta) * exponential * exponential;
    case GlmKind::Tweedie:
      return std::exp(eta) * std::max(exponential - 0.5, 0.0);
    case GlmKind::Huber:
      break;
  }
  return eta + random.signed_uniform() / exponential;
}

}  // namespace glm_oracle

GlmCase make_glm_case(const Case& problem, Random& random, bool allows_multinomial) {
  using enum GlmKind;
  GlmCase model;
  static_cast<Case&>(model) = problem;
  model.kind = random.choose(
      {Binomial, Binomial, allows_multinomial ? Multinomial : Binomial, Poisson, Poisson, Gamma, Tweedie, Huber});
  model.parameter = model.kind == Tweedie ? random.choose({1.2, 1.5, 1.9}) : random.choose({0.0, 0.0, 1.0});
  if (model.kind == Huber) model.parameter = random.choose({0.25, 1.0, 8.0});
  const auto round_entry = [&](double value) {
    return problem.is_single_precision ? static_cast<float>(value) : value;
  };
  const Index class_count = random.between(2, 4);
  const double strength = random.choose({0.5, 2.0, 2.0, 6.0});
  const double level = random.choose({0.0, 0.0, -2.0, 3.0});
  if (model.kind != Multinomial && random.bernoulli(0.3)) model.offset.resize(problem.b.size());
  for (double& offset : model.offset) offset = round_entry(2 * random.signed_uniform());
  const Eigen::VectorXd signal = problem.b.array() - problem.b.mean();
  const double max_signal = std::max(signal.cwiseAbs().maxCoeff(), 1e-100);
  for (Index i = 0; i < signal.size(); ++i) {
    const double eta = level + strength * signal[i] / max_signal + (model.offset.size() > 0 ? model.offset[i] : 0);
    model.b[i] = round_entry(glm_oracle::draw_response(model, eta, class_count, random));
  }
  return model;
}

GlmFault verify_glm_answer(const GlmCase& problem, const GlmAnswer& answer) {
  if (!answer.x.allFinite() || !answer.intercept.allFinite()) return {"x is not finite"};
  if (answer.is_unbounded == answer.separated_rows.empty()) return {"separated_rows contradicts the status"};
  if (!answer.is_unbounded) return glm_oracle::verify_minimiser(problem, answer, true);
  const Oracle oracle(problem);
  const Index rank = oracle.count_singular_values_above(16 * oracle.cutoff);
  if (problem.kind == GlmKind::Multinomial) {
    glm_oracle::Newton newton(problem, oracle, answer, rank);
    for (int step = 0; step < 4 && newton.take_step();) ++step;
    return glm_oracle::make_fault(
        "deviance above its infimum", answer.deviance / 2 - newton.objective,
        std::sqrt(problem.epsilon()) * (newton.term_error + newton.objective + oracle.total_weight));
  }
  GlmCase remaining = problem;
  if (remaining.weights.size() == 0) remaining.weights.setOnes(problem.b.size());
  for (const Index i : answer.separated_rows) {
    if (problem.b[i] != 0 && !(problem.kind == GlmKind::Binomial && problem.b[i] == 1))
      return {"an interior response is separated"};
    remaining.weights[i] = 0;
  }
  if (remaining.weights.isZero(0)) return {};
  if (oracle.unweighted_sigma.size() == 0 &&
      Oracle(remaining).count_singular_values_above(16 * oracle.cutoff) == problem.A.cols())
    return {"the other rows determine x"};
  return glm_oracle::verify_minimiser(remaining, answer, false);
}

}  // namespace differential
