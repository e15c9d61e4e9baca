#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/regularizers/bounds.hpp>
#include <sketchls/solvers/bounded/model_step.hpp>
#include <sketchls/solvers/bounded/plan.hpp>
#include <sketchls/solvers/bounded/projected_newton.hpp>
#include <sketchls/solvers/bounded/refinement.hpp>
#include <sketchls/solvers/lstsq.hpp>

namespace sketchls::detail {

/// Minimises ‖Ax − b‖ within bounds. It runs the planned methods in order until every right-hand side has converged,
/// each starting from the previous one's iterate.
template <RealScalar T>
class BoundedSolver {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;

  BoundedSolver(Problem<T>& problem, const LstsqOptions<T>& options)
      : problem_(problem),
        options_(options),
        plan_(plan_bounded<T>({problem.A().shape(),
                               problem.A().methods(),
                               {.rhs_count = problem.b().cols, .first_method = options.method},
                               get_machine_model()},
                              problem.data().rows())) {}

  /// `lower` and `upper` are in the user's scaling.
  Solution<T> solve(Vector lower, Vector upper) {
    Monitor<T> monitor = problem_.make_monitor(options_, epsilon<T>);
    compute_column_scales();
    for (Index j = 0; j < lower.size(); ++j) {
      lower[j] /= problem_.get_column_scale(j);
      upper[j] /= problem_.get_column_scale(j);
    }
    problem_.rescale_rhs_for_norm(lower.cwiseMax(-upper).cwiseMax(0).cwiseProduct(scales_.norms).stableNorm());
    BoundedRefinement<T> refinement(problem_, scales_, std::move(lower), std::move(upper), options_.guess, monitor);
    std::vector<Attempt> attempts;
    for (const Method method : plan_) {
      if (!attempts.empty() && refinement.is_finished()) break;
      if (!attempts.empty()) attempts.back().reason = "The method did not reach the tolerance.";
      const int previous_iterations = monitor.iterations();
      if (method == Method::ProjectedNewton) {
        run_projected_newton(refinement, method == plan_.back());
      } else if (method == Method::TallQR) {
        run_qr_model(refinement);
      } else {
        run_gram_model(refinement, get_precision(method));
      }
      attempts.push_back({method, {}, monitor.iterations() - previous_iterations});
    }
    Solution<T> solution = std::move(refinement).take_solution();
    solution.method = attempts.back().method;
    solution.attempts = std::move(attempts);
    return solution;
  }

 private:
  using Limits = typename BoundedRefinement<T>::Limits;

  static Precision get_precision(Method method) {
    return method == Method::GramShort   ? Precision::Short
           : method == Method::GramFloat ? Precision::Float
                                         : Precision::Full;
  }

  /// Also computes AᵀB, unless B has so many columns that BᵀB would cost more than a pass.
  void form_gram(Precision precision) {
    constexpr Index max_appended_rhs = 16;
    gram_ = problem_.A().gram(problem_.b().cols <= max_appended_rhs ? problem_.b() : View<const T>{}, precision);
  }

  /// Determines the column scaling. If the first method needs a Gram matrix, its diagonal usually saves a pass.
  void compute_column_scales() {
    VectorX<T> norms;
    if (plan_[0] != Method::ProjectedNewton && plan_[0] != Method::TallQR) {
      form_gram(get_precision(plan_[0]));
      norms = extract_column_norms(gram_, problem_.cols());
    }
    if (norms.size() > 0 && are_in_safe_range(norms.template cast<float>().eval().data(), norms.size())) {
      problem_.matrix().freeze_scale();
    } else {
      norms = problem_.equilibrate(plan_[0] == Method::ProjectedNewton);
      if (problem_.matrix().is_rescaled()) gram_.resize(0, 0);
    }
    scales_ = make_column_scales(problem_.matrix(), norms);
  }

  [[nodiscard]] bool are_squares_in_float_range() const {
    const auto is_in_range = [](Real norm) { return norm == 0 || (norm > 0x1p-40 && norm < 0x1p60); };
    return std::all_of(scales_.norms.begin(), scales_.norms.end(), is_in_range);
  }

  void run_gram_model(BoundedRefinement<T>& refinement, Precision precision) {
    constexpr Limits limits{.max_iterations = 10, .max_stalled_iterations = 1, .is_parallel = true};
    const Index n = problem_.cols();
    if (gram_.size() == 0) form_gram(precision);
    if (precision != Precision::Full && !are_squares_in_float_range()) return gram_.resize(0, 0);
    const MatrixX<T> gradient_at_zero = copy_to_matrix<T>(view(gram_).block(0, n, n, gram_.cols() - n));
    const MatrixX<Real> H = normalise_gram<Real>(std::exchange(gram_, {}).template cast<Real>(), scales_.inverse_norms);
    const double resolution = compute_gram_rank_threshold<T>(n, precision);
    const Vector cutoffs = scales_.cutoffs.cwiseMax(resolution);
    const bool decides_rank = problem_.matrix().null_cutoff() >= resolution;
    const auto make_method = [&] {
      return make_model_step(std::make_unique<GramModel<Real>>(view(H), cutoffs, decides_rank));
    };
    refinement.run(make_method, limits, all_finite(gradient_at_zero) ? view(gradient_at_zero) : View<const T>{});
  }

  void run_qr_model(BoundedRefinement<T>& refinement) {
    constexpr Limits limits{.max_iterations = 50, .max_stalled_iterations = 5, .is_parallel = true};
    const Operator<T>& A = problem_.A();
    const bool is_wide = A.rows() < A.cols();
    MatrixX<Real> C = (is_wide ? copy_local_rows(A) : A.triangular_factor()).template cast<Real>();
    scale_rows(view(C).transposed(), scales_.inverse_norms.data(), {});
    refinement.run([&] { return make_model_step(std::make_unique<QrModel<Real>>(view(C), scales_.cutoffs)); }, limits);
  }

  void run_projected_newton(BoundedRefinement<T>& refinement, bool is_last_method) {
    constexpr Limits trial_limits{.max_iterations = 30, .max_stalled_iterations = 5};
    constexpr Limits final_limits{.max_iterations = std::numeric_limits<int>::max(), .max_stalled_iterations = 20};
    const Workload workload{.appended_rhs_count = 1, .sketch_rows = options_.sketch_rows, .seed = options_.seed};
    refinement.run([&] { return std::make_unique<ProjectedNewton<T>>(problem_, scales_, workload); },
                   is_last_method ? final_limits : trial_limits);
  }

  [[nodiscard]] std::unique_ptr<BoxMethod<Real>> make_model_step(std::unique_ptr<QuadraticModel<Real>> model) const {
    return std::make_unique<ModelStep<Real>>(std::move(model), scales_, epsilon<T>);
  }

  Problem<T>& problem_;
  const LstsqOptions<T>& options_;
  std::vector<Method> plan_;
  ColumnScales<Real> scales_;
  MatrixX<T> gram_;  ///< Cached for the next method; empty if not yet formed.
};

template <RealScalar T>
MatrixResult<T> solve_bounded_least_squares(const OperatorPtr<T>& A, View<const T> B, const Bounds& bounds,
                                            const LstsqOptions<T>& options) {
  require_range(is_lstsq_method(options.method) || options.method == Method::ProjectedNewton, "method",
                "ProjectedNewton or one of the choices of lstsq", static_cast<int>(options.method));
  require_range(options.sketch_rows >= 0, "sketch_rows", "non-negative", options.sketch_rows);
  require(!options.standard_errors, "standard_errors cannot be combined with bounds, which bias the coefficients");
  const auto [lower, upper] = round_bounds<T>(bounds, A->cols());
  Problem<T> problem(A, B, extract_terms<T>(options));
  MatrixResult<T> result = problem.make_result(BoundedSolver<T>(problem, options).solve(lower, upper));
  // An x that overflows T has been replaced by zero, which may be infeasible.
  for (auto x : result.x.colwise()) x = x.cwiseMax(lower.template cast<T>()).cwiseMin(upper.template cast<T>());
  return result;
}
SKETCHLS_COMPILED_REAL(solve_bounded_least_squares);

}  // namespace sketchls::detail
