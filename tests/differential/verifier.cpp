// The notation is that of oracle.hpp. A backward stable solver is exact for B + E with ‖E‖ ≤ η, and for b + f with ‖f‖
// ≤ η‖b‖. Then the residual r has |uᵢᵀr| ≤ η(‖y‖ + ‖b‖ + ‖r‖/σᵢ) for each singular vector (Wedin, 1973). A wrong y of
// large norm would loosen its own bound, so ‖y‖ is capped at the norm of the true solution plus its perturbation bound.

#include "differential/verifier.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>

namespace differential {
namespace verification {

/// η/(ε‖B‖_F). A stream has no iterative refinement, so it has the error of a plain Householder QR.
constexpr Long error_factor = 8;
constexpr Long stream_error_factor = 24;
/// A singular value between these multiples of the cutoff may be kept or dropped.
constexpr Long drop_threshold = 0.5;
constexpr Long float_drop_threshold = 0.25;  // the `float` cutoff is close to the error of verifying a null vector on A
constexpr Long keep_threshold = 4;
constexpr Long stream_keep_threshold = 16;

/// The factor by which the band is wider at each end if the singular values decay through it without a gap.
Long get_band_factor(const Case& problem) { return problem.number >= first_ill_posed_case ? 4 : 1; }

bool drops_without_pivoting(const Answer& answer) {
  return answer.method == "sparse QR" || (answer.method == "sparse Cholesky" && !answer.has_minimum_norm);
}

/// The maximum acceptable rank. A direction that only rows of small weight determine counts, however small its weighted
/// singular value.
Index compute_max_rank(const Case& problem, const Oracle& oracle) {
  const Long threshold =
      oracle.cutoff * (problem.is_single_precision ? float_drop_threshold : drop_threshold) / get_band_factor(problem);
  return std::max<Index>(oracle.count_singular_values_above(threshold),
                         (oracle.unweighted_sigma.array() > threshold).count());
}

/// The multiple of the cutoff above which a singular value must be kept. A sparse QR, and the search for any minimiser,
/// drop columns without pivoting and test their null vectors one by one, so a combination can reach √n times as far.
Long choose_keep_threshold(const Case& problem, const Answer& answer) {
  if (answer.is_single_pass) return stream_keep_threshold * get_band_factor(problem);
  return keep_threshold * get_band_factor(problem) *
         (drops_without_pivoting(answer) ? std::sqrt(static_cast<Long>(problem.A.cols())) : 1);
}

class Verifier {
 public:
  Verifier(const Case& problem, const Oracle& oracle, const Answer& answer)
      : problem_(problem),
        oracle_(oracle),
        answer_(answer),
        n_(problem.A.cols()),
        min_rank_(oracle.count_singular_values_above(oracle.cutoff * choose_keep_threshold(problem, answer))),
        max_rank_(compute_max_rank(problem, oracle)),
        sigma_(oracle.sigma.head(min_rank_)),
        V_(oracle.V.leftCols(min_rank_)),
        x_(answer.x.cast<Long>()),
        y_(x_.cwiseProduct(oracle.column_norms)),
        r_(oracle.b - oracle.A * x_),
        mean_residual_(std::sqrt(oracle.total_weight) * (oracle.b_mean - answer.intercept - oracle.means.dot(x_))),
        residual_norm_(std::sqrt(r_.squaredNorm() + problem.ridge * x_.squaredNorm())),
        rounding_error_((answer.is_single_pass ? stream_error_factor : error_factor) * problem.epsilon() *
                        std::sqrt(n_)),
        // Dropping singular values changes B too, and no solver has to drop them in the best way.
        eta_(rounding_error_ + 4 * oracle.sigma.tail(oracle.sigma.size() - min_rank_).norm()) {
    result_.is_rank_ambiguous = min_rank_ != max_rank_;
    if (drops_without_pivoting(answer) && min_rank_ < n_) eta_ += oracle.cutoff * std::sqrt(static_cast<Long>(n_));
    // A ridge path drops singular values below the cutoff of the uncentred columns, whatever the ridge.
    if (get_band_factor(problem) > 1 && answer.is_ridge_path && problem.intercept)
      eta_ += oracle.cutoff * std::sqrt(oracle.total_weight) *
              oracle.means.cwiseProduct(oracle.inverse_column_norms).norm();
    // Without a sketch, a gradient method decides no rank. After centring, it can resolve a value below the cutoff.
    if (answer.guarantee == Guarantee::SmallGradient && answer.rank < 0 && 0 < min_rank_ &&
        min_rank_ < oracle.sigma.size())
      result_.is_rank_ambiguous =
          result_.is_rank_ambiguous || oracle.sigma[min_rank_] > oracle.cutoff * oracle.sigma[0];
    if (problem.ridge > 0 || answer.penalty.on_sphere)
      mean_term_norm_ = std::sqrt(oracle.total_weight) * oracle.means.cwiseProduct(x_).norm();
  }

  VerificationResult run_checks() {
    check_residual_norm();
    if (answer_.termination != Termination::Approximate && !answer_.penalty.on_sphere) check_against_zero();
    if (answer_.guarantee == Guarantee::SmallGap) {
      check_penalised();
    } else if (answer_.termination != Termination::Unconverged) {
      check_rank();
      check_least_squares();
    }
    return result_;
  }

 private:
  /// Records `fault` if `value` exceeds `limit`. Only the first fault is kept.
  void require_at_most(Long value, Long limit, std::string_view fault) {
    if (value <= limit || !result_.fault.empty()) return;
    result_.fault = fault;
    result_.evidence = std::format("{:.3} exceeds the limit {:.3}", value, limit);
  }

  [[nodiscard]] Long compute_intercept_norm() const {
    return std::sqrt(oracle_.total_weight) * std::abs(answer_.intercept);
  }

  void check_residual_norm() {
    if (answer_.is_single_pass && answer_.guarantee == Guarantee::SmallResidual) return;  // the sketched residual
    // A relative error of √ε is accepted: a path has that error when it computes residuals from a Gram matrix.
    const Long exact = std::hypot(r_.norm(), mean_residual_);
    require_at_most(
        std::abs(answer_.residual_norm - exact),
        rounding_error_ * (y_.norm() + mean_term_norm_ + oracle_.b_norm) + std::sqrt(problem_.epsilon()) * exact,
        "residual_norm is not that of x");
  }

  /// The objective must not exceed that of x = 0, up to the rounding errors of b and of the intercept.
  void check_against_zero() {
    const Long penalty = 2 * answer_.penalty.lambda * x_.lpNorm<1>();
    const Long bound = oracle_.b.norm() + rounding_error_ * (oracle_.b_norm + compute_intercept_norm());
    // A stable solution of a problem near the cutoff has errors of η‖y‖ in its residual.
    const Long stability_margin = answer_.termination == Termination::Converged ? eta_ * y_.norm() : 0;
    require_at_most(std::sqrt(residual_norm_ * residual_norm_ + penalty), bound + std::min(stability_margin, bound),
                    "objective exceeds its value at x = 0");
  }

  void check_rank() {
    if (answer_.rank < 0 || (problem_.ridge > 0 && answer_.rank == n_)) return;
    require_at_most(answer_.rank, max_rank_, "rank too high");
    require_at_most(min_rank_, answer_.rank, "rank too low");
    if (answer_.termination != Termination::Converged || problem_.ridge > 0) return;
    require_at_most((oracle_.unweighted_sigma.array() > stream_keep_threshold * oracle_.cutoff).count(), answer_.rank,
                    "rank below that of the unweighted A");
  }

  void check_penalised() {
    const Penalty& penalty = answer_.penalty;
    if (penalty.lower.size() > 0)
      require_at_most(std::max((penalty.lower - answer_.x).maxCoeff(), (answer_.x - penalty.upper).maxCoeff()), 0,
                      "infeasible");
    const Long radius_excess = x_.lpNorm<1>() - penalty.radius;
    if (penalty.radius > 0)
      require_at_most(penalty.on_sphere ? std::abs(radius_excess) : radius_excess, rounding_error_ * penalty.radius,
                      "infeasible");
    if (!result_.fault.empty()) return;
    require_at_most(std::abs(mean_residual_), eta_ * (y_.norm() + mean_term_norm_ + oracle_.b_norm), "wrong intercept");
    const Long excess =
        compute_suboptimality_bound(oracle_, penalty, x_, rounding_error_ + keep_threshold * oracle_.cutoff);
    const Long scale = std::max(oracle_.b.squaredNorm(), residual_norm_ * residual_norm_) / 2;
    if (answer_.termination == Termination::Converged)
      require_at_most(excess, answer_.tolerance * scale, "objective above the minimum");
    if (!std::isnan(answer_.duality_gap))
      require_at_most(excess, answer_.duality_gap + 2 * rounding_error_ * scale,
                      "duality_gap is below the suboptimality");
  }

  /// The bound on each |uᵢᵀr| for a solution with ‖y‖ = `y_norm`.
  [[nodiscard]] LongVector compute_residual_bounds(Long y_norm) const {
    return eta_ * (y_norm + oracle_.b_norm + residual_norm_ / sigma_.array());
  }

  void check_least_squares() {
    const LongVector projected = oracle_.beta.head(min_rank_) - sigma_.cwiseProduct(V_.transpose() * y_);  // Uᵀr
    const LongVector scaled_solution = V_ * oracle_.beta.head(min_rank_).cwiseQuotient(sigma_);            // B⁺b̂
    LongVector fit_error = compute_residual_bounds(scaled_solution.norm());
    if (answer_.guarantee != Guarantee::BackwardStable) fit_error += projected.cwiseAbs();
    const LongVector y_error = fit_error.cwiseQuotient(sigma_);
    Long y_limit = scaled_solution.norm() + y_error.norm();
    if (result_.is_rank_ambiguous || (!answer_.has_minimum_norm && min_rank_ < n_)) {
      y_limit = y_.norm();
    } else if (min_rank_ < n_) {
      y_limit += check_minimum_norm(scaled_solution, y_error);
    }

    const Long y_norm = std::min(y_.norm(), y_limit);
    const LongVector bound = compute_residual_bounds(y_norm);
    const Long mean_bound =
        eta_ * (y_norm + mean_term_norm_ + oracle_.b_norm) + problem_.epsilon() * compute_intercept_norm();
    if (answer_.guarantee == Guarantee::SmallResidual) {
      const Long min_residual_norm =
          std::sqrt(std::max(residual_norm_ * residual_norm_ - projected.squaredNorm(), Long{0}));
      const Long excess = (projected.cwiseAbs() - bound).cwiseMax(0).norm();
      const Long mean_excess = std::max(std::abs(mean_residual_) - mean_bound, Long{0});
      const Long unrefined_error = std::sqrt(problem_.epsilon()) * oracle_.b.norm();
      return require_at_most(std::hypot(min_residual_norm, excess, mean_excess),
                             answer_.tolerance * min_residual_norm + unrefined_error, "residual too large");
    }
    require_at_most(std::abs(mean_residual_), mean_bound, "wrong intercept");
    if (answer_.guarantee == Guarantee::SmallGradient) return check_gradient(y_norm);
    for (Index i = 0; i < min_rank_; ++i) require_at_most(std::abs(projected[i]), bound[i], "residual too large");
  }

  /// With unit columns, each entry of Âᵀr is at most the tolerance times ‖Âᵀb̂‖.
  void check_gradient(Long y_norm) {
    const LongVector centred_norms = (oracle_.A.colwise().squaredNorm().transpose().array() + problem_.ridge).sqrt();
    const LongVector g = oracle_.A.transpose() * r_ - problem_.ridge * x_;
    const LongVector initial_gradient = oracle_.A.transpose() * oracle_.b;
    const Long initial_gradient_norm =
        (centred_norms.array() > 0).select(initial_gradient.cwiseQuotient(centred_norms), 0).norm();
    for (Index j = 0; j < n_; ++j) {
      const Long rounding_error_bound =
          eta_ * (centred_norms[j] * (y_norm + oracle_.b_norm) + oracle_.column_norms[j] * residual_norm_);
      require_at_most(std::abs(g[j]),
                      answer_.tolerance * initial_gradient_norm * centred_norms[j] + rounding_error_bound,
                      "gradient too large");
    }
  }

  /// The minimum-norm x is DBᵀμ for some μ, so E moves it out of the row space by at most ‖(I − P)D‖·η‖μ‖, where P
  /// projects onto that space. Returns the amount by which ‖y‖ may therefore exceed ‖B⁺b̂‖.
  Long check_minimum_norm(const LongVector& scaled_solution, const LongVector& y_error) {
    const Subspace row_space(oracle_.column_norms.asDiagonal() * V_);
    LongVector null_components = (1 - row_space.compute_leverages().array()).max(0).sqrt();
    for (Index j = 0; j < n_; ++j) {
      if (null_components[j] < 1e-3) null_components[j] = row_space.compute_distance(LongVector::Unit(n_, j));
    }
    const Long null_projection_norm = null_components.cwiseProduct(oracle_.column_norms).norm();
    Long inverse_norm = 0;         // ‖Â⁺‖
    Long scaled_inverse_norm = 0;  // ‖DÂ⁺‖
    for (Index i = 0; i < min_rank_; ++i) {
      const LongVector column = row_space.solve_minimum_norm(LongVector::Unit(min_rank_, i)) / sigma_[i];
      inverse_norm = std::hypot(inverse_norm, column.norm());
      scaled_inverse_norm = std::hypot(scaled_inverse_norm, column.cwiseProduct(oracle_.column_norms).norm());
    }

    // For any null space, the residual must have a relative accuracy of √ε, and ‖x‖ must be at most twice the norm of
    // the solution D⁻¹B⁺b̂.
    const Long max_growth = (scaled_solution.norm() + y_error.norm()) / std::sqrt(problem_.epsilon());
    const LongVector x_error = V_.cwiseAbs() * y_error;
    const Long reference_norm =
        (scaled_solution.cwiseAbs() + x_error).cwiseProduct(oracle_.inverse_column_norms).norm();
    require_at_most(x_.norm(), 2 * reference_norm, "norm of x too large");
    const Long null_space_error = eta_ * std::max(null_projection_norm * inverse_norm, scaled_inverse_norm);
    if (null_space_error > 0.1) {
      // The exact minimum-norm solution must pass too. An x that equals it, as far as the oracle resolves it and to at
      // least 3 digits, is allowed the rounding error of the terms of Ax, up to the documented ‖b‖/1000.
      const Long oracle_error = null_space_error * std::numeric_limits<Long>::epsilon() / problem_.epsilon();
      const bool is_minimum_norm = row_space.compute_distance(x_) <= std::min(oracle_error, 1e-3L) * x_.norm();
      const Long term_error = std::min(error_factor * problem_.epsilon() * y_.norm(), oracle_.b.norm() / 1000);
      return std::max(max_growth, is_minimum_norm ? term_error / eta_ : 0);
    }

    const Long null_perturbation =
        null_projection_norm * eta_ * row_space.compute_coefficients(x_).cwiseQuotient(sigma_).norm();
    const Long rounding_error_bound = eta_ * (x_.norm() + eta_ * inverse_norm * oracle_.b_norm);
    // A gradient method accumulates these errors over its steps, and guarantees only its tolerance.
    const Long step_factor =
        answer_.guarantee == Guarantee::SmallGradient ? std::max<Long>(10, answer_.tolerance / eta_) : 1;
    require_at_most(row_space.compute_distance(x_),
                    null_space_margin * step_factor * (null_perturbation + rounding_error_bound),
                    "x is not the minimum-norm solution");
    const LongVector minimum_norm_solution = row_space.solve_minimum_norm(V_.transpose() * y_);
    return minimum_norm_solution.cwiseProduct(oracle_.column_norms).norm() +
           std::min(null_projection_norm * null_perturbation, max_growth);
  }

  /// Iterative refinement does not correct null-space components, so their errors are those of a few unrefined solves.
  static constexpr Long null_space_margin = 10;

  const Case& problem_;
  const Oracle& oracle_;
  const Answer& answer_;
  Index n_;
  Index min_rank_;  ///< The minimum acceptable rank.
  Index max_rank_;
  LongVector sigma_;
  LongMatrix V_;
  LongVector x_;
  LongVector y_;
  LongVector r_;  ///< Centred, and without the rows of the ridge.
  Long mean_residual_;
  Long residual_norm_;  ///< Centred, and including the rows of the ridge.
  Long rounding_error_;
  Long eta_;
  /// The norm of the terms meanⱼ·xⱼ that the intercept cancels, where y omits the column means.
  Long mean_term_norm_ = 0;
  VerificationResult result_;
};

}  // namespace verification

VerificationResult verify_answer(const Case& problem, const Oracle& oracle, const Answer& answer) {
  if (answer.x.size() != problem.A.cols()) return {"x has the wrong size", "", false};
  if (!answer.x.allFinite() || !std::isfinite(answer.intercept)) return {"x is not finite", "", false};
  return verification::Verifier(problem, oracle, answer).run_checks();
}

}  // namespace differential
