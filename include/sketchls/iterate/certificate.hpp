#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// How accurately a preconditioner approximates A.
enum class PreconditionerQuality : std::uint8_t {
  Unknown,    ///< Column scaling, or a user's sketch. Its distortion is known only from iterating.
  Embedding,  ///< A sketch whose size the plan chose.
  Exact,      ///< A factor of A itself.
  Gram,       ///< The same, for an A so well conditioned that a correction never increases the error.
};

/// Below this backward error, another round of refinement is not worth its cost.
template <FloatingScalar T>
inline constexpr double sufficient_error = accepted_error<T> * 2 / 3;

/// Evaluates the backward error of iterates of min ‖AX − B‖, in one pass over A.
template <FloatingScalar T>
class Certificate {
 public:
  /// An iterate, with its gradient and errors computed from A.
  struct EvaluatedIterate : Solution<T> {
    MatrixX<T> G;                  ///< Aᴴ(B − AX)
    MatrixX<T> S;                  ///< MᴴG
    std::vector<double> errors;    ///< Of each column: `Estimate::max_error`
    double equilibrated_norm = 0;  ///< ‖x‖ on unit columns, for the column with the largest error
  };

  /// `is_warm_start`: the initial iterate is a guess that may already be converged.
  Certificate(const WorkingMatrix<T>& A, View<const T> B, const VectorX<RealOf<T>>& b_norms, const Preconditioner<T>& M,
              PreconditionerQuality quality, bool is_warm_start)
      : A_(*A),
        B_(B),
        b_norms_(b_norms),
        M_(M),
        error_(M, A.max_reference_norm(), A.column_scale()),
        is_exact_(quality >= PreconditionerQuality::Exact),
        is_warm_start_(is_warm_start && quality != PreconditionerQuality::Unknown && M.is_spectral()),
        has_predicted_convergence_(is_warm_start_) {}

  /// Records the distortion that a conjugate gradient run observed, and whether its recurrence predicted convergence.
  void record_run(double inverse_eigenvalue_bound, bool has_predicted_convergence) {
    inverse_eigenvalue_bound_ = std::max(inverse_eigenvalue_bound_, inverse_eigenvalue_bound);
    has_predicted_convergence_ = has_predicted_convergence;
  }

  /// The error that counts as converged without a further round.
  [[nodiscard]] double get_sufficient_error(double tolerance) const {
    return std::max(tolerance, has_predicted_convergence_ || is_exact_ ? sufficient_error<T> : 0);
  }

  [[nodiscard]] EvaluatedIterate evaluate_iterate(const MatrixX<T>& X, double tolerance) {
    Fused<T> fused = gradient<T>(A_, view(X), B_);
    M_.clear_zero_columns(fused.G);  // a centred constant column is only rounding error
    EvaluatedIterate current;
    current.X = X;
    current.S = M_.solve_adjoint(fused.G);
    current.G = std::move(fused.G);
    current.residual_norms = compute_square_roots(fused.squared_norms);
    current.backward_errors.resize(X.cols());
    current.error = 0;
    for (Index c = 0; c < X.cols(); ++c) {
      const auto estimate = estimate_column_error(current, c, get_sufficient_error(tolerance));
      current.backward_errors[c] = static_cast<RealOf<T>>(estimate.unscaled);
      current.errors.push_back(estimate.max_error());
      if (estimate.max_error() >= current.error) current.equilibrated_norm = compute_equilibrated_norm(X, c);
      current.error = std::max(current.error, estimate.max_error());
    }
    last_error_ = current.error;
    last_residuals_ = current.residual_norms;
    return current;
  }

  /// An error bound for column c of X, from the recurrence's gradient G and `preconditioned_norm` = ‖Mᴴg‖, without a
  /// pass.
  [[nodiscard]] double predict_error(const MatrixX<T>& X, const MatrixX<T>& G, Index c,
                                     double preconditioned_norm) const {
    return error_
        .compute_bound({view(X).col(c), view(G).col(c), estimate_projected_norm(preconditioned_norm, false),
                        last_residuals_[c], b_norms_[c]})
        .max_error();
  }

  [[nodiscard]] double compute_equilibrated_norm(const MatrixX<T>& X, Index c) const {
    return compute_column_norm(X, c, M_.column_norms().data());
  }

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  /// The norm of the residual's projection onto the range of A, or infinity if unknown. The estimate from a sketch is
  /// used only after conjugate gradients have measured the distortion. Column scaling can miss a singular vector for
  /// any number of steps, so its estimate is used only if `is_confirmed` by a round that met the bounds that do not
  /// need it.
  [[nodiscard]] double estimate_projected_norm(double preconditioned_norm, bool is_confirmed) const {
    constexpr double embedding_distortion = 1.5;
    if (!M_.is_spectral()) return is_confirmed ? preconditioned_norm : infinity;
    if (inverse_eigenvalue_bound_ == 0 && !is_exact_)
      return is_warm_start_ ? embedding_distortion * preconditioned_norm : infinity;
    return preconditioned_norm * std::sqrt(std::max(inverse_eigenvalue_bound_, 1.0));
  }

  [[nodiscard]] typename BackwardError<T>::Estimate estimate_column_error(const EvaluatedIterate& current, Index c,
                                                                          double tolerance) const {
    const bool is_confirmed =
        has_predicted_convergence_ && last_residuals_.size() > 0 && 2 * current.residual_norms[c] > last_residuals_[c];
    const typename BackwardError<T>::Point point{
        view(current.X).col(c), view(current.G).col(c),
        estimate_projected_norm(compute_column_norm(current.S, c), is_confirmed), current.residual_norms[c],
        b_norms_[c]};
    const auto bound = error_.compute_bound(point);
    if (bound.max_error() <= tolerance || !is_finite(point.projected_norm)) return bound;
    // The exact estimate costs about n³ flops. Use it if another round would be unnecessary or more expensive.
    const auto n = static_cast<double>(A_.cols());
    const bool is_cheap = n * n * n < 4 * static_cast<double>(A_.shape().entries) && A_.shape().team == nullptr;
    const bool has_stagnated = bound.max_error() > last_error_ / 2;
    return error_.tighten_bound(point, bound, tolerance, estimate_projected_norm(1, true),
                                has_predicted_convergence_ || has_stagnated || is_cheap);
  }

  const Operator<T>& A_;
  View<const T> B_;
  const VectorX<RealOf<T>>& b_norms_;
  const Preconditioner<T>& M_;
  BackwardError<T> error_;
  bool is_exact_;
  bool is_warm_start_;
  bool has_predicted_convergence_;
  double inverse_eigenvalue_bound_ = 0;
  double last_error_ = infinity;
  VectorX<RealOf<T>> last_residuals_;
};

}  // namespace sketchls::detail
