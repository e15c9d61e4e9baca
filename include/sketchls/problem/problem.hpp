#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/iteration.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/regression.hpp>
#include <sketchls/problem/scaling.hpp>
#include <sketchls/problem/terms.hpp>
#include <sketchls/problem/working_matrix.hpp>

namespace sketchls::detail {

/// A solver's result for the scaled problem.
template <FloatingScalar T>
struct Solution : Summary {
  MatrixX<T> X{};
  VectorX<RealOf<T>> residual_norms{};                     ///< Including ridge rows. Computed later if left empty.
  VectorX<RealOf<T>> backward_errors{};                    ///< Empty if the method has none.
  double error = std::numeric_limits<double>::infinity();  ///< What the solver compared with its tolerance.
  bool has_discarded_column = false;
};

template <StoredMatrix Guess>
void check_guess(const Guess& guess, Index n, Index rhs_count) {
  if (guess.size() == 0) return;
  require_size("guess", guess.rows(), "rows", n, "one for each column of A");
  require_size("guess", guess.cols(), "columns", rhs_count, "one for each right-hand side");
}

/// The user's problem reduced to min ‖AX − B‖: validated, weighted, centred, augmented with ridge rows and scaled into
/// a safe range. It also converts solutions back to the user's problem. Copies share the large arrays.
template <FloatingScalar T>
class Problem {
 public:
  using Real = RealOf<T>;

  /// Throws if a term is out of range. A is checked for finiteness later, by the pass that fixes its column scale.
  SKETCHLS_NOINLINE Problem(const OperatorPtr<T>& A, const RegressionTerms<T>& terms)
      : regression_(validate_terms(A, terms), compute_root_weights<Real>(terms.weights, A->rows()), terms.intercept),
        A_(regression_.matrix(),
           {compute_damping(terms, A->cols()), compute_offsets(regression_), terms.rank_tolerance}) {}

  Problem(const OperatorPtr<T>& A, View<const T> B, const RegressionTerms<T>& terms)
      : Problem(validate_rows(A, B), terms) {
    set_response(B);
  }

  /// For data that has been weighted and centred elsewhere.
  Problem(OperatorPtr<T> data, View<const T> B, const RegressionTerms<T>& terms, ColumnOffsets<Real> offsets)
      : regression_(validate_terms(data, terms), nullptr, false),
        A_(data, {compute_damping(terms, data->cols()), std::move(offsets), terms.rank_tolerance}) {
    set_response(B);
  }

  /// Throws if B has the wrong number of rows or is not finite. B must outlive its use.
  SKETCHLS_NOINLINE void set_response(View<const T> B) {
    response_ = regression_.make_response(B);
    b_ = make_scaled_rhs(response_.B, A_->rows(), A_->shape().team);
  }

  /// Rescales B if necessary, so that ‖Ax‖ = `product_norm`, which constraints can force, is also in the safe range.
  void rescale_rhs_for_norm(double product_norm) {
    VectorX<Real> factors = make_constant_vector<Real>(b().cols, 1);
    for (Index c = 0; c < factors.size() && product_norm > 0; ++c) {
      const auto scaled_product_norm = static_cast<Real>(
          std::clamp<double>(product_norm * get_rhs_scale(c), b_.norms[c], std::numeric_limits<Real>::max()));
      if (!is_in_safe_range(scaled_product_norm)) factors[c] = compute_scale_factor(scaled_product_norm);
    }
    if (std::all_of(factors.begin(), factors.end(), [](Real factor) { return factor == 1; })) return;
    const auto storage = std::make_shared<MatrixX<T>>(copy_to_matrix<T>(b()));
    scale_rows(view(*storage).transposed(), factors.data(), {});
    b_ = {view(*storage), b_.scales.cwiseProduct(factors), b_.norms.cwiseProduct(factors), storage};
  }

  [[nodiscard]] const Regression<T>& regression() const { return regression_; }
  /// Its column scale can change until `equilibrate` or building a preconditioner fixes it.
  [[nodiscard]] WorkingMatrix<T>& matrix() { return A_; }
  [[nodiscard]] const WorkingMatrix<T>& matrix() const { return A_; }
  VectorX<Real> equilibrate(bool allow_estimate = false) { return A_.equilibrate(allow_estimate); }

  /// Includes any ridge rows, for which `b` has zeros.
  [[nodiscard]] const Operator<T>& A() const { return *A_; }
  [[nodiscard]] const Operator<T>& data() const { return *A_.data(); }
  [[nodiscard]] View<const T> b() const { return b_.B; }
  [[nodiscard]] const VectorX<Real>& b_norms() const { return b_.norms; }
  [[nodiscard]] Index cols() const { return A_->cols(); }
  [[nodiscard]] bool empty() const { return cols() == 0 || (A_->rows() == 0 && A_->shape().team == nullptr); }

  /// The powers of two that column j of A, and column c of B, have been multiplied by.
  [[nodiscard]] Real get_column_scale(Index j) const { return A_.get_column_scale(j); }
  [[nodiscard]] VectorX<Real> get_column_scales() const {
    return A_.is_rescaled() ? A_.column_scale() : make_constant_vector<Real>(cols(), 1);
  }
  [[nodiscard]] Real get_rhs_scale(Index c = 0) const { return b_.scales[c]; }

  [[nodiscard]] MatrixX<T> unscale_solution(View<const T> X) const { return convert_solution(X, 1); }
  [[nodiscard]] MatrixX<T> scale_solution(View<const T> X) const { return convert_solution(X, -1); }

  /// A monitor whose callback receives the unscaled x, and whose tolerance is at least `min_tolerance`. This problem
  /// and `options` must outlive it.
  template <IterationOptions<T> Options>
  [[nodiscard]] Monitor<T> make_monitor(const Options& options, double min_tolerance = 0) const {
    require_valid_limits(options.tolerance, options.max_iterations);
    const Index k = b().cols;
    check_guess(options.guess, cols(), k);
    RefinementOptions<T> scaled_options{options.guess, std::max(options.tolerance, min_tolerance),
                                        options.max_iterations};
    if (options.callback) {
      scaled_options.callback = [this, &options, k](const Progress<T>& progress) {
        const MatrixX<T> X = unscale_solution({progress.x.data(), cols(), k, 1, progress.x.size() / k});
        return options.callback({progress.iteration, progress.error, copy_to_vector(X.data(), X.size())});
      };
    }
    return {scaled_options, cols() * k};
  }

  /// The result for a solution of min ‖AX − B‖. A column whose residual exceeds ‖b‖ is replaced by zero.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixResult<T> make_checked_result(Solution<T> solution) const {
    // A converged residual can slightly exceed ‖b‖ if b is nearly orthogonal to the range of an ill-conditioned A.
    const Real relative_tolerance = solution.converged() ? Real{0.01} : 4 * epsilon<T>;
    fill_missing_norms(solution);
    for (Index c = 0; c < b().cols; ++c) {
      if (solution.residual_norms[c] <= b_.norms[c] * (1 + relative_tolerance)) continue;
      discard_column(solution, c, solution.converged() ? Status::Stalled : solution.status,
                     format_message("The residual was {} times the norm of b, so x was replaced by zero.",
                                    solution.residual_norms[c] / b_.norms[c]));
    }
    return make_result(std::move(solution));
  }

  /// The result for any solution, such as that of a constrained problem.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixResult<T> make_result(Solution<T> solution) const {
    fill_missing_norms(solution);
    MatrixResult<T> result;
    result.x = unscale_solution(view(solution.X));
    discard_unrepresentable(solution, result.x);
    if (solution.converged() && !regression_.is_accurate()) {
      solution.status = Status::Stalled;
      solution.reason = format_message(
          "The weighted mean of a sparse column of A is over {} times its spread, so centring it loses its digits.",
          1 / epsilon<T> / 16);
    }
    const VectorX<Real> residuals = compute_data_residuals(solution);
    result.residual_norm = compute_quotients(residuals, b_.scales);
    result.backward_error = std::move(solution.backward_errors);
    result.intercept.resize(b().cols);
    result.r_squared = compute_quotients(residuals, b_.norms);
    for (Index c = 0; c < b().cols; ++c) {
      result.intercept[c] = regression_.compute_intercept(view(result.x).at(0, c), response_.mean[c]);
      result.r_squared[c] = 1 - result.r_squared[c] * result.r_squared[c];
    }
    static_cast<Summary&>(result) = std::move(static_cast<Summary&>(solution));
    return result;
  }

  /// The offsets that centring subtracts from the columns of `regression`.
  static ColumnOffsets<Real> compute_offsets(const Regression<T>& regression) {
    if (!regression.has_intercept()) return {};
    ColumnOffsets<Real> offsets{regression.column_means().cwiseAbs(), std::sqrt(regression.total_weight())};
    for (Real& mean : offsets.means) mean = ColumnOffsets<Real>::clamp_mean_magnitude(mean);
    if (!regression.has_stiff_weights()) return offsets;
    const Regression<T> unweighted = regression.make_unweighted();
    WorkingMatrix<T> A(unweighted.matrix(), {.offsets = compute_offsets(unweighted)});
    offsets.max_mean_ratio = A.equilibrate(true);
    for (Index j = 0; j < A->cols(); ++j) {
      const Real centred_norm = offsets.max_mean_ratio[j];
      offsets.max_mean_ratio[j] =
          centred_norm > 0 ? std::max<Real>(A.compute_offset_norm(j) / centred_norm, mean_dominance_threshold)
                           : std::numeric_limits<Real>::max();
    }
    return offsets;
  }

 private:
  static const OperatorPtr<T>& validate_rows(const OperatorPtr<T>& A, View<const T> B) {
    require_matching_rows(*A, B);
    return A;
  }

  static OperatorPtr<T> validate_terms(OperatorPtr<T> A, const RegressionTerms<T>& terms) {
    check_terms(terms, A->cols());
    return A;
  }

  static VectorX<Real> compute_damping(const RegressionTerms<T>& terms, Index n) {
    VectorX<Real> damping =
        make_constant_vector<Real>(terms.ridge > 0 ? n : 0, static_cast<Real>(std::sqrt(terms.ridge)));
    for (Index j = 0; j < damping.size() && !terms.penalty_factors.empty(); ++j)
      damping[j] *= std::sqrt(terms.penalty_factors(j, 0));
    require_range(all_finite(damping), "ridge", "small enough for the scalar type of A", terms.ridge);
    return find_max_abs_part(damping) > 0 ? damping : VectorX<Real>();
  }

  /// X times (column scale/rhs scale)^power, for power = ±1. The quotient may overflow, so it is applied as an
  /// exponent.
  [[nodiscard]] SKETCHLS_NOINLINE MatrixX<T> convert_solution(View<const T> from, int power) const {
    MatrixX<T> X = copy_to_matrix<T>(from);
    for (Index c = 0; c < X.cols(); ++c) {
      if (!A_.is_rescaled() && get_rhs_scale(c) == 1) continue;
      RealOf<T>* x = as_reals(view(X).at(0, c));
      for (Index i = 0; i < reals_per_scalar<T> * X.rows(); ++i)
        x[i] = std::ldexp(
            x[i], power * (std::ilogb(get_column_scale(i / reals_per_scalar<T>)) - std::ilogb(get_rhs_scale(c))));
    }
    return X;
  }

  void fill_missing_norms(Solution<T>& solution) const {
    if (solution.residual_norms.size() == 0)
      solution.residual_norms = empty() || b().cols == 0 ? b_.norms : residual_norms<T>(A(), view(solution.X), b());
    if (solution.backward_errors.size() == 0)
      solution.backward_errors = make_constant_vector<Real>(b().cols, not_computed<T>);
  }

  /// Replaces column c by zero. The reason is appended for the first such column.
  void discard_column(Solution<T>& solution, Index c, Status status, const std::string& reason) const {
    set_zero(view(solution.X).col(c));
    solution.residual_norms[c] = b_.norms[c];
    solution.backward_errors[c] = not_computed<T>;
    solution.status = status;
    if (!std::exchange(solution.has_discarded_column, true))
      solution.reason.append(solution.reason.empty() ? "" : " ").append(reason);
  }

  /// Discards columns that overflow when unscaled, or whose underflow increases the residual by more than √ε‖b‖.
  void discard_unrepresentable(Solution<T>& solution, MatrixX<T>& x) const {
    const auto is_unscaled = [](Real scale) { return scale == 1; };
    if (all_finite(x) && !A_.is_rescaled() && std::all_of(b_.scales.data(), b_.scales.data() + x.cols(), is_unscaled))
      return;
    MatrixX<T> round_trip = scale_solution(view(x));
    if (std::equal(round_trip.data(), round_trip.data() + round_trip.size(), solution.X.data()) && all_finite(x))
      return;
    const VectorX<Real> previous_norms =
        std::exchange(solution.residual_norms, residual_norms<T>(A(), view(round_trip), b()));
    solution.X = std::move(round_trip);
    for (Index c = 0; c < x.cols(); ++c) {
      if (solution.residual_norms[c] <= previous_norms[c] + std::sqrt(epsilon<T>) * b_.norms[c]) continue;
      discard_column(
          solution, c, Status::Diverged,
          format_message("The solution is outside the range {} to {} of the scalar type, so x was replaced by zero.",
                         std::numeric_limits<Real>::min(), std::numeric_limits<Real>::max()));
      set_zero(view(x).col(c));
    }
  }

  /// The residual norms without the ridge rows. If those are under 90% of the squared norm, subtraction saves a pass.
  [[nodiscard]] VectorX<Real> compute_data_residuals(const Solution<T>& solution) const {
    VectorX<Real> norms = solution.residual_norms;
    for (Index c = 0; c < norms.size() && A_.has_ridge(); ++c) {
      const double ridge_fraction = std::pow(compute_column_norm(solution.X, c, A_.damping().data()) / norms[c], 2);
      if (!(ridge_fraction < 0.9)) return residual_norms<T>(data(), view(solution.X), b());
      norms[c] *= static_cast<Real>(std::sqrt(1 - ridge_fraction));
    }
    return norms;
  }

  Regression<T> regression_;
  WorkingMatrix<T> A_;
  Response<T> response_;
  ScaledRhs<T> b_;
};
SKETCHLS_COMPILED_CLASS(Problem);

}  // namespace sketchls::detail
