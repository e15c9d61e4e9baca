#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/sketches/row_sampling.hpp>
#include <sketchls/solvers/gradient/row_stream.hpp>
#include <sketchls/solvers/gradient/run.hpp>

namespace sketchls {

/// How `sgd` handles the variance of the sampled gradients, which vanishes at the solution only if the residual does.
enum class SgdVariant : std::uint8_t {
  VarianceReduced,  ///< SVRG (Johnson and Zhang, 2013): rows correct the epoch's full gradient. It converges linearly.
  Averaged,         ///< Returns a mean of the iterates, weighted towards later ones. The error falls as 1/√steps.
  Plain,            ///< Stalls at a noise floor. With the other defaults, it is randomized Kaczmarz.
};

/// The options of `sgd`. A step is x ← x + (γ/pᵢ)(bᵢ − aᵢx)aᵢᴴ, averaged over a batch of rows aᵢ drawn with
/// probabilities pᵢ. An iteration is an epoch of such steps, and one pass over A.
template <FloatingScalar T>
struct SgdOptions {
  double ridge = 0;                   ///< Adds ridge·‖x‖² to the objective.
  bool intercept = false;             ///< Whether to fit a constant term, which is never penalised.
  VectorOption<RealOf<T>> weights{};  ///< The weights of the squared residuals, one for each row; empty for ones.
  SgdVariant variant = SgdVariant::VarianceReduced;  ///< How the gradient variance is handled.
  /// What pᵢ is proportional to. With a sketch, the rows are those of AR⁻¹, whose squared norms are the leverages.
  Sampling sampling = Sampling::RowNorms;
  double step = 0;        ///< The step length γ; 0 derives it from `relaxation`.
  double relaxation = 0;  ///< γ·max(‖aᵢ‖²/pᵢ) for single rows. 0 means 1 for the plain variant and ½ for the others.
  Index batch_size = 1;   ///< The rows in a step. At most m are used.
  Index epoch_rows = 0;   ///< The rows drawn in an epoch. 0 means m, or with a sketch at most 64n; and at least 1024.
  /// Disables the much faster reading of a large column-major A in runs of consecutive rows.
  bool independent_draws = false;
  Seed seed = default_seed;  ///< Seeds the sampling.
  bool relative = true;      ///< Whether the tolerance is on ‖Aᴴ(b − Ax)‖/‖Aᴴb‖ or on ‖Aᴴ(b − Ax)‖.
  VectorX<T> guess{};  ///< The initial iterate; empty for zero, or for the sketched solution if there is a sketch.
  /// The gradient norm at which it stops: 1e-10, or 1e-5 in `float`.
  double tolerance = detail::gradient_tolerance<T>;
  int max_iterations = 1000;  ///< The limit on the number of epochs.
  Callback<T> callback{};     ///< Called with the iterate after each epoch; can stop the solver.
  SKETCHLS_OPTIONS(ridge, intercept, weights, variant, sampling, step, relaxation, batch_size, epoch_rows,
                   independent_draws, seed, relative, guess, tolerance, max_iterations, callback)
};

namespace detail {

/// The probabilities of the rows, and the step length γ.
struct SgdSchedule {
  Eigen::VectorXd p;
  double step = 0;
};

/// ‖AM‖₂², or ‖A‖₂² without a sketch, by the power method. That underestimates, so it is multiplied by `margin`.
template <FloatingScalar T>
double estimate_squared_spectral_norm(const GradientRun<T>& run, Index unknown_count, Seed seed) {
  constexpr int power_iterations = 8;
  constexpr double margin = 1.25;
  MatrixX<T> y = make_random_matrix<T>(unknown_count, 1, seed);
  for (int step = 0; step < power_iterations; ++step) {
    y /= static_cast<RealOf<T>>(compute_norm(y));
    const MatrixX<T> x = run.is_preconditioned() ? run.apply_preconditioner(y) : y;
    y = normal_product<T>(run.A(), view(x)).G;
    if (run.is_preconditioned()) y = run.M().solve_adjoint(std::move(y));
  }
  return margin * compute_norm(y);
}

/// The default γ is a fraction of 1/L, with L the expected smoothness of a batch (Gower and others, 2019).
template <FloatingScalar T>
SgdSchedule make_sgd_schedule(const GradientRun<T>& run, Index unknown_count, Index batch_size,
                              const SgdOptions<T>& options) {
  constexpr Index probe_count = 16;
  const Eigen::VectorXd norms =
      run.is_preconditioned()
          ? compute_squared_row_norms(run.A(),
                                      run.M().solve(make_probe_matrix<T>(unknown_count, probe_count, options.seed)))
          : compute_squared_row_norms(run.A());
  Eigen::VectorXd p = options.sampling == Sampling::Leverage && !run.is_preconditioned()
                          ? compute_row_probabilities(run.A(), options.sampling, options.seed)
                          : convert_to_probabilities(norms, options.sampling);
  if (options.step > 0) return {std::move(p), run.to_working_step(options.step)};
  double L = 0;
  for (Index i = 0; i < p.size(); ++i) L = std::max(L, p[i] > 0 ? norms[i] / p[i] : 0);
  const auto k = static_cast<double>(batch_size);
  if (batch_size > 1)
    L = (L + (k - 1) * std::min(norms.sum(), estimate_squared_spectral_norm(run, unknown_count, options.seed))) / k;
  const double default_relaxation = options.variant == SgdVariant::Plain ? 1 : 0.5;
  return {std::move(p), (options.relaxation > 0 ? options.relaxation : default_relaxation) / L};
}

/// Runs the epochs of `sgd`. They update an offset d from the current x: in y coordinates (x = My) with a sketch, and
/// in x coordinates without.
template <FloatingScalar T>
class SgdEpochRunner {
 public:
  SgdEpochRunner(GradientRun<T>& run, const SgdOptions<T>& options)
      : run_(run),
        state_(run.state()),
        options_(options),
        unknown_count_(compute_full_gradient().size()),
        batch_size_(std::min(options.batch_size, run.A().rows())),
        epoch_rows_(round_up(choose_epoch_rows(), batch_size_)),
        divergence_threshold_(1e12 * std::max(state_.squared_residual, run.b_norm() * run.b_norm())),
        schedule_(make_sgd_schedule(run, unknown_count_, batch_size_, options)),
        row_stream_(run.A(), run.is_preconditioned() ? &run.M() : nullptr, std::move(schedule_.p), batch_size_,
                    options.independent_draws, options.seed),
        stepper_(unknown_count_, batch_size_, row_stream_.get_centring_vector()) {
    if (options.variant == SgdVariant::VarianceReduced) return;
    residual_.resize(run.A().rows());
    state_.recompute_gradient(view(residual_));
  }

  /// Returns false if the epoch diverged.
  bool run_epoch() {
    return options_.variant == SgdVariant::VarianceReduced ? run_variance_reduced_epoch()
                                                           : run_plain_or_averaged_epoch();
  }

 private:
  /// d ← d + γ(g − aᵢᴴaᵢd/pᵢ) from d = 0, and then x += the mean of the later d.
  bool run_variance_reduced_epoch() {
    stepper_.iterate().setZero();
    stepper_.start_epoch(schedule_.step * backoff_, compute_full_gradient(), epoch_rows_, epoch_rows_ * 3 / 4);
    row_stream_.draw_and_step(stepper_, epoch_rows_, nullptr);
    MatrixX<T> p = to_x_coordinates(stepper_.compute_mean_iterate());
    return options_.step > 0 || options_.relaxation > 0 ? apply_update(p) : run_line_search(std::move(p));
  }

  /// d ← d + γ(rᵢ − aᵢd)aᵢᴴ/pᵢ. When averaging, x is the mean in which epoch k has weight k(k + 1), and d carries over
  /// to the next epoch.
  bool run_plain_or_averaged_epoch() {
    const bool is_averaged = options_.variant == SgdVariant::Averaged;
    const Index averaged_rows = epoch_count_ == 0 ? epoch_rows_ / 2 : epoch_rows_;
    stepper_.start_epoch(schedule_.step, {}, epoch_rows_, is_averaged ? averaged_rows : 0);
    row_stream_.draw_and_step(stepper_, epoch_rows_, residual_.data());
    const VectorX<T> d =
        stepper_.compute_mean_iterate() * (is_averaged ? 3 / static_cast<RealOf<T>>(epoch_count_++ + 3) : 1);
    stepper_.iterate() -= d;
    return apply_update(to_x_coordinates(d));
  }

  /// Safeguards an automatic step length by an exact line search, using the pass that the next gradient needs anyway.
  /// The residual then never increases, and the optimal length shows whether the steps overshot.
  bool run_line_search(MatrixX<T> p) {
    const SearchDirection<T> line = state_.make_direction(std::move(p));
    const double length = line.curvature > 0 ? state_.compute_optimal_step(line) : 0;
    if (!is_finite(static_cast<RealOf<T>>(length)) || !all_finite(line.normal_product)) return false;
    backoff_ = length < 0.6 ? backoff_ / 4 : std::min(1.0, backoff_ * (length > 1.1 ? 2 : 1));
    state_.take_step(line, length);
    return true;
  }

  /// Sets x += p. If the residual would exceed `divergence_threshold_`, leaves x unchanged and returns false.
  bool apply_update(const MatrixX<T>& p) {
    const DescentState<T> previous_state = state_;
    state_.x += p;
    state_.recompute_gradient(view(residual_).middle_cols(0, residual_.size() > 0 ? 1 : 0));
    if (state_.squared_residual <= divergence_threshold_) return true;
    state_ = previous_state;
    return false;
  }

  [[nodiscard]] VectorX<T> compute_full_gradient() const {
    return run_.is_preconditioned() ? run_.M().solve_adjoint(state_.g) : state_.g;
  }
  [[nodiscard]] MatrixX<T> to_x_coordinates(MatrixX<T> y) const {
    return run_.is_preconditioned() ? run_.apply_preconditioner(std::move(y)) : y;
  }

  /// With a sketch, a step costs O(n²), and O(n) steps suffice for an epoch.
  [[nodiscard]] Index choose_epoch_rows() const {
    if (options_.epoch_rows > 0) return options_.epoch_rows;
    const Index m = run_.A().rows();
    return std::max<Index>(run_.is_preconditioned() ? std::min(m, 64 * unknown_count_) : m, 1024);
  }

  GradientRun<T>& run_;
  DescentState<T>& state_;
  const SgdOptions<T>& options_;
  Index unknown_count_;
  Index batch_size_;
  Index epoch_rows_;
  double divergence_threshold_;  ///< A squared residual above this indicates divergence.
  SgdSchedule schedule_;
  double backoff_ = 1;  ///< The fraction of the automatic step length in use.
  Index epoch_count_ = 0;
  VectorX<T> residual_;
  RowStream<T> row_stream_;
  SgdStepper<T> stepper_;
};

template <FloatingScalar T>
Result<T> solve_sgd(const OperatorPtr<T>& A, View<const T> b, const ErasedSketch<T>& sketch,
                    const SgdOptions<T>& options) {
  require_rows(A->shape(), "sgd");
  require_range(options.variant <= SgdVariant::Plain, "variant", "one of the values of SgdVariant",
                static_cast<int>(options.variant));
  require_range(options.step >= 0 && is_finite(options.step), "step", "finite and non-negative", options.step);
  require_range(options.relaxation >= 0 && is_finite(options.relaxation), "relaxation", "finite and non-negative",
                options.relaxation);
  require(options.step == 0 || options.relaxation == 0, "step and relaxation cannot both be given");
  require_range(options.batch_size >= 1, "batch_size", "at least 1", options.batch_size);
  require_range(options.epoch_rows >= 0 && options.epoch_rows <= Index{1} << 48, "epoch_rows", "from 0 to 2^48",
                options.epoch_rows);

  GradientRun<T> run(A, b, sketch, options, Method::StochasticGradient);
  std::optional<Status> status = run.check_termination();
  if (status) return run.make_result(*status);
  SgdEpochRunner<T> runner(run, options);
  while (!status) status = runner.run_epoch() ? run.record_iteration() : Status::Diverged;
  return run.make_result(*status);
}
SKETCHLS_COMPILED(solve_sgd);

}  // namespace detail

/// Minimises ‖Ax − b‖ by steps along the gradients of single rows, drawn at random and reweighted to be unbiased
/// (Needell, Srebro and Ward, 2016). From zero it converges to the minimum-norm solution.
///
/// A step's cost is proportional to the entries of its row. With sampling by row norms, about ‖A‖_F²/σ_min² rows reduce
/// the error by a constant factor.
///
/// \param A An m×n Eigen matrix or expression, dense or sparse.
/// \param b A dense vector of m entries.
/// \param options The ridge, intercept, weights, variant and limits.
/// \throws std::invalid_argument if the sizes do not match, an entry is not finite, or an option is out of range.
///
/// \code
/// auto fit = sketchls::sgd(A, b, {.batch_size = 16, .tolerance = 1e-6});
/// \endcode
template <MatrixLike Mat, VectorFor<Mat> Vec>
[[nodiscard]] Result<ScalarOf<Mat>> sgd(const Mat& A, const Vec& b, const SgdOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_sgd<T>(as_operator(A), *detail::DenseArgument<T>(b), {}, options);
}

/// `sgd` on AR⁻¹, with R the triangular factor of SA, starting from the sketched solution (Yang, Chow, Ré and Mahoney,
/// 2016). Rows are drawn by leverage, and O(n) of them reduce the error by a constant factor whatever the condition of
/// A.
template <MatrixLike Mat, VectorFor<Mat> Vec, SketchFor<Mat> Sketch>
[[nodiscard]] Result<ScalarOf<Mat>> sgd(const Mat& A, const Vec& b, const Sketch& S,
                                        const SgdOptions<ScalarOf<Mat>>& options = {}) {
  using T = ScalarOf<Mat>;
  return detail::solve_sgd<T>(detail::as_solver_operator(A), *detail::DenseArgument<T>(b), detail::erase_sketch<T>(S),
                              options);
}

}  // namespace sketchls
