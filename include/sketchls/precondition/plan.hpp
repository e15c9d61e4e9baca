#pragma once

#include <algorithm>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/precondition/cholesky_qr.hpp>
#include <sketchls/precondition/column_scaling.hpp>
#include <sketchls/precondition/factory.hpp>
#include <sketchls/precondition/gram.hpp>
#include <sketchls/precondition/nystrom.hpp>
#include <sketchls/precondition/sketch.hpp>
#include <sketchls/precondition/tall_qr.hpp>

namespace sketchls::detail {

/// Estimates the smallest singular value of A with unit columns from its first `cols` columns. It is 0 for
/// dependent columns with a gap in the spectrum.
using ConditionProbe = FunctionRef<double(Index cols)>;

/// Orders the preconditioner factories by cost. It accesses A only through the probe.
template <FloatingScalar T>
class Planner {
 public:
  Planner(const CostModel<T>& model, ConditionProbe probe)
      : model_(model), shape_(model.shape()), workload_(model.workload()), probe_(probe) {}

  /// The factories to try, cheapest first. The last succeeds for any matrix.
  [[nodiscard]] Plan<T> make_plan() && {
    const bool has_dense_factor = shape_.is_dense() || shape_.cols <= dense_factor_limit;
    const PreconditionerFactory<T> qr(TallQrFactory<T>{}, model_);
    if (shape_.rows < shape_.cols && has_dense_factor) return {qr};  // any other factor would be n×n
    if (!workload_.needs_exact_factor) add_requested_method();
    if (!has_dense_factor) return finish_with_iteration();

    // These work at any condition number, and all but Cholesky QR at any rank.
    const PreconditionerFactory<T> sketch =
        workload_.needs_exact_factor ? PreconditionerFactory<T>() : choose_sketch_qr();
    const PreconditionerFactory<T> sampled_qr =
        workload_.needs_exact_factor ? PreconditionerFactory<T>() : choose_cholesky_qr();
    const double robust_cost = std::min(qr.cost, sketch.cost);
    const double fallback_cost = std::min(robust_cost, sampled_qr.cost);
    const bool is_automatic = plan_.empty();
    if (!workload_.needs_exact_factor)
      model_.storage().add_factories(plan_, model_, std::min(choose_gram(typical_sigma_min).cost, fallback_cost));
    if (is_automatic) add_gram_matrices(fallback_cost);
    if (is_ill_posed_) {
      const PreconditionerFactory<T> small_sketch(SketchFactory<T>::make_cheapest(model_, {}, true), model_);
      if (small_sketch.cost < qr.cost) plan_.push_back(small_sketch);
    } else {
      if (sampled_qr.cost < robust_cost && workload_.first_method != Method::CholeskyQR) plan_.push_back(sampled_qr);
      if (sketch.cost < qr.cost) plan_.push_back(sketch);
    }
    if (!shape_.has_rows() && shape_.entries > max_materialised_entries && !workload_.needs_exact_factor)
      return finish_with_iteration();
    const bool should_pivot_copy = is_ill_posed_ && shape_.team == nullptr && shape_.rows <= 4 * shape_.cols;
    plan_.emplace_back(TallQrFactory<T>{should_pivot_copy}, model_);
    if (is_automatic) prepend_nystrom();
    return std::move(plan_);
  }

 private:
  static constexpr Precision precisions[] = {Precision::Full, Precision::Float, Precision::Short};
  static constexpr double max_cost_fraction = 0.8;  // of the fallback's cost, for a method that may fail
  static constexpr Index max_materialised_entries = Index{1} << 28;

  static void keep_cheaper(PreconditionerFactory<T>& best, PreconditionerFactory<T> candidate) {
    if (candidate.cost < best.cost) best = std::move(candidate);
  }

  [[nodiscard]] PreconditionerFactory<T> make_sketch_factory(Method factorization_method, Precision precision) const {
    return {SketchFactory<T>::make_cheapest(model_, {factorization_method, precision}), model_};
  }

  [[nodiscard]] PreconditionerFactory<T> choose_sketch_qr() const {
    PreconditionerFactory<T> best = make_sketch_factory(Method::TallQR, Precision::Full);
    keep_cheaper(best, make_sketch_factory(Method::CholeskyQR,
                                           model_.machine().int16_speedup > 1 ? Precision::Short : Precision::Float));
    return best;
  }

  [[nodiscard]] PreconditionerFactory<T> choose_cholesky_qr() const {
    PreconditionerFactory<T> best(CholeskyQrFactory<T>{}, infinite_cost);
    for (const Precision precision : precisions) keep_cheaper(best, {CholeskyQrFactory<T>{precision}, model_});
    return best;
  }

  /// The cheapest Gram matrix, of A or of a sketch, that resolves `sigma_min`.
  [[nodiscard]] PreconditionerFactory<T> choose_gram(double sigma_min, bool should_probe = false) const {
    PreconditionerFactory<T> best(GramFactory<T>::make_cheapest(model_, sigma_min, should_probe), model_);
    for (const Precision precision : precisions) {
      if (workload_.needs_exact_factor || (precision != Precision::Full && !shape_.is_dense())) break;
      if (model_.is_precision_usable(precision, sigma_min / 2))
        keep_cheaper(best, make_sketch_factory(Method::Gram, precision));
    }
    return best;
  }

  void add_requested_method() {
    if (workload_.first_method == Method::Automatic) return;
    for (const PreconditionerFactory<T>& factory :
         {PreconditionerFactory<T>(GramFactory<T>{Precision::Short}),
          PreconditionerFactory<T>(GramFactory<T>{Precision::Float}), PreconditionerFactory<T>(GramFactory<T>{}),
          make_sketch_factory(Method::Gram, Precision::Full), choose_sketch_qr(), choose_cholesky_qr(),
          PreconditionerFactory<T>(TallQrFactory<T>{}), PreconditionerFactory<T>(NystromFactory<T>{model_}),
          PreconditionerFactory<T>(ColumnScalingFactory<T>{})}) {
      if (factory.method == workload_.first_method) plan_.push_back(factory);
    }
  }

  /// Adds the Gram factories that are cheaper than `fallback_cost`. They require a well-conditioned A.
  void add_gram_matrices(double fallback_cost) {
    PreconditionerFactory<T> best = choose_gram(typical_sigma_min);
    if (best.cost > max_cost_fraction * fallback_cost) return;
    const Index n = shape_.cols;
    const double sigma_below_float = 0.9 * compute_gram_threshold<T>(n, Precision::Float);
    const PreconditionerFactory<T> full_precision = choose_gram(sigma_below_float);
    const Index probe_cols = choose_probe_cols(best.cost);
    // Probe if the probe's relative overhead on success is below that of a failed Gram matrix on failure.
    bool is_uncertain = false;
    if (shape_.is_dense() && model_.estimate_probe_cost(probe_cols) / best.cost < best.cost / fallback_cost) {
      const double sigma_min = probe_(probe_cols);
      const double sigma_threshold = compute_gram_threshold<T>(n, Precision::Full);
      is_ill_posed_ = !workload_.needs_exact_factor && sigma_min > 0 && sigma_min < compute_default_null_cutoff<T>(n);
      best = choose_gram(sigma_min > sigma_threshold / 4 ? std::max(sigma_min, sigma_threshold)
                                                         : 0);  // try it if within a factor of 4
      is_uncertain = probe_cols < n && best.cost < full_precision.cost && sigma_min > sigma_below_float;
    } else if (full_precision.cost < fallback_cost) {
      best = full_precision;
    }
    if (best.cost > fallback_cost) return;
    plan_.push_back(best);
    if (is_uncertain && best.method != full_precision.method && full_precision.cost < max_cost_fraction * fallback_cost)
      plan_.push_back(choose_gram(sigma_below_float, model_.estimate_probe_cost(n) < 0.3 * full_precision.cost));
  }

  /// The Nyström factory checks cheaply whether it is faster than the first factory, so it can precede it.
  void prepend_nystrom() {
    if (!workload_.has_ridge || workload_.needs_exact_factor || !shape_.is_dense() || shape_.team != nullptr) return;
    const double cost_limit = max_cost_fraction * plan_.front().cost;
    PreconditionerFactory<T> factory(NystromFactory<T>{model_, cost_limit}, model_);
    if (factory.cost < max_cost_fraction * cost_limit) plan_.insert(plan_.begin(), std::move(factory));
  }

  /// Half of the columns detect most ill-conditioned matrices at an eighth of the cost, and a third still detect many.
  /// A distributed solve probes all columns, so that its messages do not depend on the row count.
  [[nodiscard]] Index choose_probe_cols(double solve_cost) const {
    const Index n = shape_.cols;
    if (n < 32 || shape_.team != nullptr || model_.estimate_probe_cost(n) < 0.04 * solve_cost) return n;
    return n < 60 || model_.estimate_probe_cost(n / 2) < 0.06 * solve_cost ? n / 2 : n / 3;
  }

  [[nodiscard]] Plan<T> finish_with_iteration() {
    const std::size_t previous_size = plan_.size();
    model_.storage().add_factories(plan_, model_, infinite_cost);
    const bool has_own_factories = plan_.size() > previous_size;
    if (!has_own_factories) plan_.emplace_back(ColumnScalingFactory<T>{});
    plan_.emplace_back(ColumnScalingFactory<T>{.is_scaled = false});
    if (!has_own_factories && shape_.rows >= shape_.cols) add_dense_factor_within_memory();
    return std::move(plan_);
  }

  /// Iteration that stalls has already cost thousands of passes, so only memory limits the factor that follows it.
  void add_dense_factor_within_memory() {
    constexpr double memory_fraction = 0.6;
    constexpr double triangle_count = 4;  // the factor, and the copies for pivoting
    const double max_rows =
        memory_fraction * model_.machine().memory_bytes / sizeof(T) / model_.cols() - triangle_count * model_.cols();
    const SketchFactory<T> sketch{2 * shape_.cols};
    if (shape_.rows > 2 * sketch.rows && static_cast<double>(sketch.rows) <= max_rows) {
      plan_.emplace_back(sketch);
    } else if (model_.rows() <= max_rows) {
      plan_.emplace_back(TallQrFactory<T>{});
    }
  }

  const CostModel<T>& model_;
  const Shape& shape_;
  const Workload& workload_;
  ConditionProbe probe_;
  Plan<T> plan_;
  bool is_ill_posed_ = false;  ///< The probe predicts that the singular values decay through the rank cutoff.
};

}  // namespace sketchls::detail
