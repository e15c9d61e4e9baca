#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/quasi_newton.hpp>
#include <sketchls/krylov/stop_criteria.hpp>
#include <sketchls/operators/submatrix_cost.hpp>
#include <sketchls/solvers/glm/objective.hpp>
#include <sketchls/solvers/glm/weighted_factor.hpp>
#include <sketchls/solvers/ihs/sketch_sequence.hpp>

namespace sketchls::detail {

template <RealScalar T>
struct NewtonStep {
  VectorX<DoubleFor<T>> direction;
  double decrement = 0;       ///< √(gᵀH⁺g), whose square is about twice the distance of the objective from its minimum.
  bool is_certified = false;  ///< Whether `decrement` is reliable for the Hessian of all the rows at this point.
};

/// Computes approximate Newton steps, by the cheapest of three strategies.
template <RealScalar T>
class NewtonSystem {
 public:
  using Vector = VectorX<DoubleFor<T>>;

  /// `sketch` may be null. The arguments must outlive this.
  NewtonSystem(const GlmObjective<T>& objective, const UserSketch<T>* sketch)
      : objective_(objective), sketch_(sketch), global_shape_(objective.design().A->shape().whole()) {
    constexpr double max_sparse_factor_passes = 60;
    constexpr double max_multinomial_factor_passes = 20;
    const GlmDesign<T>& design = objective.row_design();
    const SubmatrixCost<T> cost(design.A->shape(), get_machine_model());
    const Shape& shape = cost.global_shape();
    const auto n = static_cast<double>(shape.cols);
    // Two passes prepare the weights. The last term, in entries of A, is the overhead of the plan.
    const double gram_passes = cost.estimate_gram_cost(shape.cols, Precision::Float);
    factor_passes_ =
        2 + gram_passes + (n * n * n / 100 + 1e4) / static_cast<double>(shape.entries + 8 * shape.rows + 1000);
    can_factor_rows_ = shape.rows >= shape.cols && (shape.is_dense() || factor_passes_ <= max_sparse_factor_passes);
    strategy_ = can_factor_rows_ || (sketch != nullptr && shape.rows >= shape.cols) ? Strategy::Factor
                : shape.is_dense()                                                  ? Strategy::LeastSquares
                                                                                    : Strategy::ConjugateGradients;
    if (!objective.is_multinomial()) return;
    const auto K = static_cast<double>(objective.get_class_count());
    const double density =
        static_cast<double>(shape.entries + shape.rows) / (static_cast<double>(shape.rows) * (n + 1) + 1);
    full_hessian_passes_ =
        global_shape_.has_rows() ? K * K * (1 + (n + 1) / 64) / std::max(density, 1e-9) : infinite_cost;
    if (sketch == nullptr && full_hessian_passes_ > max_multinomial_factor_passes)
      strategy_ = Strategy::ConjugateGradients;
    if (strategy_ == Strategy::Factor && global_shape_.rows < global_shape_.cols) strategy_ = Strategy::LeastSquares;
  }

  /// The step at `point`, which must be the last that the objective evaluated. `target` is the decrement that ends the
  /// fit. A certificate is sought only for a decrement below it.
  SKETCHLS_NOINLINE NewtonStep<T> compute_step(const GlmPoint<T>& point, double target) {
    is_step_minimum_norm_ = false;
    NewtonStep<T> step = strategy_ == Strategy::Factor               ? solve_by_factor(point, target)
                         : strategy_ == Strategy::ConjugateGradients ? solve_by_conjugate_gradients(point, target)
                                                                     : solve_by_least_squares(point);
    last_decrement_ = step.decrement;
    return step;
  }

  void record_step(const GlmPoint<T>& from, const GlmPoint<T>& to) {
    if (strategy_ == Strategy::Factor) memory_.add_pair(to.z - from.z, from.g - to.g);
    ++steps_since_factor_;
    if (!summary_.attempts.empty()) ++summary_.attempts.back().iterations;
  }

  /// Makes the next step use the Hessian of its own point, for example because the objective has changed.
  void discard_factor() {
    is_factor_current_ = false;
    last_decrement_ = infinite_cost;
  }

  /// Makes the next step as accurate as memory allows.
  void require_exact_step() {
    is_exact_step_required_ = true;
    discard_factor();
    if (strategy_ == Strategy::ConjugateGradients ? can_solve_exactly() : sketch_ != nullptr)
      strategy_ = Strategy::LeastSquares;
  }

  /// Whether the last step used the Hessian of its own point.
  [[nodiscard]] bool is_step_fresh() const { return strategy_ != Strategy::Factor || steps_since_factor_ == 0; }
  /// The weights of the Hessian that the last step used.
  [[nodiscard]] const VectorX<T>& get_hessian_weights() const { return weights_; }
  /// The method, the rank and the attempts so far.
  [[nodiscard]] const Summary& summary() const { return summary_; }

  /// The norm of the terms of √h·[A 1]·z, to which the rounding errors of the predictors are proportional.
  [[nodiscard]] double compute_term_norm(const Vector& z) const {
    double sum = 0;
    for (Index j = 0; j + 1 < z.size() && column_magnitudes_.size() > 0; ++j)
      sum += std::pow(z[j] * column_magnitudes_[j % (column_magnitudes_.size() - (is_kronecker_ ? 0 : 1))], 2);
    return std::sqrt(sum);
  }

  /// The parameters of minimum norm that are equivalent to those of `point`, whose last step was `step`. Conjugate
  /// gradients know no null space, and leave them as they are.
  [[nodiscard]] Vector compute_minimum_norm_parameters(const GlmPoint<T>& point, const NewtonStep<T>& step) const {
    if (is_step_minimum_norm_)
      return summary_.rank == objective_.design().cols() ? point.z : Vector(point.z + step.direction);
    VectorX<T> z = point.z.template cast<T>();
    if (strategy_ == Strategy::Factor) factor_->project_parameters(view(z));
    return z.template cast<double>();
  }

 private:
  enum class Strategy : std::uint8_t {
    Factor,              ///< A factor of the Hessian at an earlier point, with L-BFGS corrections.
    ConjugateGradients,  ///< Truncated Newton, with column scaling or a Kronecker product as the preconditioner.
    LeastSquares,        ///< Iteratively reweighted least squares, for any shape and conditioning.
  };

  [[nodiscard]] bool can_solve_exactly() const { return !objective_.is_multinomial() || global_shape_.has_rows(); }

  [[nodiscard]] ErasedSketch<T> draw_sketch() {
    if (sketch_ == nullptr) return {};
    return [this, draw = draw_count_++](const Operator<T>& A, View<const T> B) { return sketch_->apply(A, B, draw); };
  }

  /// Consecutive attempts with one method are merged.
  void record_summary(const Summary& latest, int pass_count = 0) {
    summary_.method = latest.method;
    summary_.rank = latest.rank;
    summary_.sketch_replaced = summary_.sketch_replaced || latest.sketch_replaced;
    if (summary_.attempts.empty() || summary_.attempts.back().method != latest.method) {
      if (!summary_.attempts.empty()) summary_.attempts.back().reason = "Another method suited the new weights.";
      summary_.attempts.push_back({latest.method, {}});
    }
    for (const Attempt& attempt : latest.attempts) pass_count += attempt.passes;
    summary_.attempts.back().passes += pass_count;
  }

  void build_factor(const GlmDesign<T>& design, const VectorX<T>& weights, bool should_factor) {
    Workload workload{.seed = design.seed};
    // The Gram matrices that failed would fail again.
    if (summary_.method == Method::SketchQR || summary_.method == Method::TallQR)
      workload.first_method = summary_.method;
    factor_.reset();
    factor_.emplace(design, weights);
    should_factor ? factor_->factor_matrix(workload, draw_sketch()) : factor_->scale_columns_only();
    record_summary(factor_->summary());
    column_magnitudes_ = factor_->compute_column_magnitudes();
    is_kronecker_ = design.cols() != objective_.design().cols();
    is_factor_current_ = true;
    steps_since_factor_ = 0;
  }

  void factor_hessian(const GlmPoint<T>& point) {
    weights_ = objective_.compute_hessian_weights(point);
    build_factor(objective_.make_hessian_design(weights_), weights_, true);
    if (sketch_ == nullptr) memory_.clear();
    min_weight_ratio_ = 1;
  }

  [[nodiscard]] MatrixX<T> apply_root_adjoint(const Vector& g) const {
    const VectorX<T> rounded = g.template cast<T>();
    return factor_->apply_root_adjoint(view(rounded));
  }

  /// If every weight is at least ρ times that of the factor, the decrement is at most 1/√ρ times the factor's.
  NewtonStep<T> solve_by_factor(const GlmPoint<T>& point, double target) {
    constexpr double embedding_distortion = 2;
    if (!is_factor_current_ || (sketch_ != nullptr && steps_since_factor_ > 0)) factor_hessian(point);
    if (factor_->quality() == PreconditionerQuality::Unknown && sketch_ == nullptr) {
      strategy_ = Strategy::LeastSquares;
      return solve_by_least_squares(point);
    }
    double decrement = compute_norm(apply_root_adjoint(point.g));
    if (steps_since_factor_ > 0 && should_factor_again(point, decrement, target)) {
      discard_factor();
      return solve_by_factor(point, target);
    }
    if (factor_->quality() == PreconditionerQuality::Unknown && decrement <= target)
      return solve_by_least_squares(point);
    decrement *= factor_->quality() == PreconditionerQuality::Embedding ? embedding_distortion : 1;
    const auto apply_inverse = [&](const Vector& g) -> Vector {
      const MatrixX<T> Y = apply_root_adjoint(g);
      return factor_->apply_root(view(Y)).col(0).template cast<double>();
    };
    const bool is_bound = decrement <= target || (steps_since_factor_ == 0 && is_exact_step_required_);
    return {memory_.apply_inverse(point.g, apply_inverse), decrement / std::sqrt(min_weight_ratio_),
            is_bound && factor_->quality() != PreconditionerQuality::Unknown && !factor_->has_lost_rank()};
  }

  /// A new factor pays if the present rate predicts more passes than it costs, and the weights have changed.
  bool should_factor_again(const GlmPoint<T>& point, double decrement, double target) {
    constexpr double steps_after_factor = 3;
    constexpr double min_weight_change = 1.1;
    const double distortion = factor_->quality() == PreconditionerQuality::Embedding ? 2 : 1;
    const double bound = distortion * decrement / std::sqrt(min_weight_ratio_);
    const double log_rate = std::log(last_decrement_ / bound);
    const double cost = objective_.is_multinomial() ? std::max(full_hessian_passes_, factor_passes_) : factor_passes_;
    const bool is_slow = 2 * steps_since_factor_ >= cost && bound > target &&
                         !(std::log(bound / target) < log_rate * (cost + steps_after_factor));
    if (!is_slow && distortion * decrement > target) return false;
    const auto [min_ratio, max_ratio] = objective_.compare_hessian_weights(point, weights_);
    min_weight_ratio_ = min_ratio;
    return min_ratio < std::sqrt(epsilon<T>) || (is_slow && max_ratio > min_weight_change * min_ratio);
  }

  /// The relative accuracy of the solve follows the convergence, which makes that superlinear.
  NewtonStep<T> solve_by_conjugate_gradients(const GlmPoint<T>& point, double target) {
    constexpr double max_forcing = 0.1;
    constexpr double min_forcing = 1e-3;
    constexpr int max_scaled_steps = 200;
    constexpr int max_steps = 2000;
    const bool is_certifiable = objective_.is_multinomial() && (can_factor_rows_ || !can_solve_exactly());
    if (!is_certifiable && last_decrement_ * forcing_ <= target) return solve_by_least_squares(point);
    const double relative_decrement = last_decrement_ / std::sqrt(2 * point.objective);
    forcing_ = relative_decrement < max_forcing ? std::max(std::sqrt(relative_decrement), min_forcing) : max_forcing;
    forcing_ = std::min(forcing_, max_forcing);
    const double remaining_passes = std::min<double>(full_hessian_passes_ - cg_step_count_ / 4.0, max_steps);
    const int step_limit =
        objective_.is_multinomial() ? static_cast<int>(std::max(remaining_passes, 10.0)) : max_scaled_steps;

    weights_ = objective_.compute_hessian_weights(point);
    const VectorX<T> g = point.g.template cast<T>();
    NewtonStep<T> step;
    const auto run = [&](const Operator<T>& A, const Preconditioner<T>& M, MatrixX<T> G, double level) {
      ConjugateGradient<T> cg(A, M, std::move(G));
      cg.run(ResidualReduction{forcing_}, StepLimit{step_limit});
      step.decrement = std::sqrt(cg.get_squared_product_norm(0) + level * level);
      step.is_certified = !cg.is_running();
      cg_step_count_ += cg.step_count();
      summary_.attempts.back().passes += cg.step_count();
      return cg.solution();
    };
    if (objective_.is_multinomial()) {
      const KroneckerPreconditioner<T> M = make_kronecker_preconditioner();
      const Problem<T> hessian = objective_.make_hessian_design(weights_).make_problem(weights_);
      step.direction = Vector::Zero(g.size());
      step.direction.head(M.cols()) = run(hessian.A(), M, g.head(M.cols()), 0).col(0).template cast<double>();
    } else {
      build_factor(objective_.design(), weights_, false);
      const T level = factor_->normalise_level(g[g.size() - 1]);
      MatrixX<T> X = run(factor_->problem().A(), factor_->preconditioner(), factor_->reduce_gradient(view(g)), level);
      step.direction = factor_->expand_solution(std::move(X), {&level, 1, 1}).col(0).template cast<double>();
    }
    if (!step.is_certified && can_solve_exactly())
      strategy_ = objective_.is_multinomial() && global_shape_.rows >= global_shape_.cols ? Strategy::Factor
                                                                                          : Strategy::LeastSquares;
    if (strategy_ != Strategy::ConjugateGradients) discard_factor();
    step.is_certified = step.is_certified && is_certifiable;
    return step;
  }

  /// A row's weight is the trace of its class covariance over K − 1. The factor is renewed once conjugate gradients
  /// have cost several times as much.
  KroneckerPreconditioner<T> make_kronecker_preconditioner() {
    const Index K = objective_.get_class_count();
    VectorX<T> row_weights(weights_.size() / K);
    std::vector<double> class_sums(K + 1);  // and their total
    for (Index i = 0; i < row_weights.size(); ++i) {
      const T* const h = weights_.data() + i * K;
      const double sum = std::accumulate(h, h + K, 0.0);
      double trace = 0;
      for (Index k = 0; k < K && sum > 0; ++k) {
        const double variance = h[k] * std::max(1 - h[k] / sum, double{epsilon<T>});
        class_sums[k] += variance;
        trace += variance;
      }
      class_sums[K] += trace;
      row_weights[i] = static_cast<T>(trace / static_cast<double>(K - 1));
    }
    sum_across(objective_.design().get_team(), class_sums.data(), K + 1);
    if (!is_factor_current_ || !can_factor_rows_ || cg_step_count_ - factored_step_count_ > 2 * factor_passes_) {
      build_factor(objective_.row_design(), row_weights, can_factor_rows_);
      factored_step_count_ = cg_step_count_;
    }
    VectorX<T> class_scale(K);
    for (Index k = 0; k < K; ++k)
      class_scale[k] =
          class_sums[k] > 0 ? static_cast<T>(std::sqrt(class_sums[K] / static_cast<double>(K) / class_sums[k])) : 0;
    return {*factor_, std::move(class_scale)};
  }

  /// Fits the working response η + score/weight, which gives the minimum-norm end of the step.
  NewtonStep<T> solve_by_least_squares(const GlmPoint<T>& point) {
    weights_ = objective_.compute_hessian_weights(point);
    const GlmDesign<T> design = objective_.make_hessian_design(weights_);
    if (column_magnitudes_.size() == 0) build_factor(design, weights_, false);
    const VectorX<T> z = point.z.template cast<T>();
    MatrixX<T> response = design.multiply_parameters(view(z));
    for (Index i = 0; i < weights_.size(); ++i)
      response(i, 0) += weights_[i] > 0 ? objective_.scores()[i] / weights_[i] : 0;
    auto [Z, fit] = design.fit_least_squares(weights_, view(response), true, draw_sketch());
    record_summary(fit, 2);
    is_step_minimum_norm_ = true;
    axpy(-1, z, Z);
    const MatrixX<T> change = design.multiply_parameters(view(Z));
    double squares = 0;
    for (Index i = 0; i < weights_.size(); ++i) squares += weights_[i] * std::pow(double{change(i, 0)}, 2);
    sum_across(design.get_team(), &squares, 1);
    for (Index j = 0; j < design.cols(); ++j) squares += design.get_penalty(j) * std::pow(double{Z(j, 0)}, 2);
    return {Z.col(0).template cast<double>(), std::sqrt(squares), fit.converged()};
  }

  const GlmObjective<T>& objective_;
  const UserSketch<T>* sketch_;
  Shape global_shape_;
  Strategy strategy_;
  bool can_factor_rows_;
  double factor_passes_;            ///< The cost of a factor of the weighted A.
  double full_hessian_passes_ = 0;  ///< That of a factor of a multinomial Hessian.
  std::optional<WeightedFactor<T>> factor_;
  bool is_factor_current_ = false;
  bool is_kronecker_ = false;
  bool is_exact_step_required_ = false;
  bool is_step_minimum_norm_ = false;
  VectorX<T> weights_;
  VectorX<T> column_magnitudes_;
  QuasiNewtonMemory<DoubleFor<T>> memory_;
  Summary summary_;
  double last_decrement_ = infinite_cost;
  double min_weight_ratio_ = 1;  ///< When it was last measured.
  double forcing_ = 1;
  int steps_since_factor_ = 0;
  int cg_step_count_ = 0;
  int factored_step_count_ = 0;
  Seed draw_count_ = 0;
};

}  // namespace sketchls::detail
