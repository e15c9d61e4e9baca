#pragma once

#include <cmath>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/working_matrix.hpp>

namespace sketchls::detail {

/// Solves the Newton systems of the methods for large bounded problems, each of which is a ridge regression.
template <RealScalar T>
class RidgeSubproblemSolver {
 public:
  /// `norms` are the column norms of A. `workload` has the options of the inner solves.
  RidgeSubproblemSolver(const WorkingMatrix<T>& A, const VectorX<DoubleFor<T>>& norms, const Workload& workload)
      : A_(A), norms_(norms), workload_(workload) {}

  /// Minimises ‖r − Cu‖² + ridge·‖u‖² for C = A·diag(scale), to a backward error of at most `tolerance`. A zero entry
  /// of `scale` excludes the column. `guess` may be empty.
  [[nodiscard]] VectorX<T> solve(const VectorX<T>& scale, const VectorX<T>& r, double ridge, double tolerance,
                                 const VectorX<T>& guess = {}) {
    const Operator<T>& data = *A_.data();
    if (A_.has_ridge() && (data.rows() < data.cols() || data.as_less_rank_one() != nullptr))
      return solve_with_merged_ridge(scale, r, ridge);
    // With an exact factor, testing a guess takes more solves than starting without it.
    const bool is_exact = workload_.first_method != Method::Automatic;
    return solve_ridge(scale_columns(A_.pointer(), scale), r, ridge, {is_exact ? VectorX<T>() : guess, tolerance});
  }

 private:
  [[nodiscard]] VectorX<T> solve_ridge(OperatorPtr<T> C, const VectorX<T>& r, double ridge,
                                       const RefinementOptions<T>& options) {
    Problem<T> problem(std::move(C), view(r), {.ridge = ridge});
    const MatrixResult<T> fit = LeastSquares<T>(std::move(problem), workload_).solve(options);
    // The systems share a sparsity pattern, so once a sparse factor has solved one it is tried first.
    if (is_exact_sparse_method(fit.method)) workload_.first_method = fit.method;
    return fit.x;
  }

  /// Stacking A's ridge rows would hide from the inner solver that the data is wide, or is centred by a rank-one term.
  /// So the two ridges are merged into one diagonal E, and (CᵀC + E)u = Cᵀρ + Ec is solved for u − c, on the data C
  /// alone. With ρ = 0 the errors are relative to the gradient, but that form divides by E, so for a tiny E, ρ is the
  /// residual. u − c can be far larger than u, so it is solved to rounding level whatever the caller's tolerance.
  [[nodiscard]] VectorX<T> solve_with_merged_ridge(const VectorX<T>& scale, const VectorX<T>& r, double ridge) {
    using Array = Eigen::ArrayX<DoubleFor<T>>;
    const Operator<T>& data = *A_.data();
    const Array s = scale.template cast<double>();
    const Array damping = s * A_.damping().array().template cast<double>();
    const Array E = damping.square() + ridge;
    Array rhs = damping * r.tail(s.size()).array().template cast<double>();
    VectorX<T> rho = r.head(data.rows());
    if ((s == 0 || E > std::pow(epsilon<T>, 0.75) * (s * norms_).square()).all()) {
      rhs += s * multiply_adjoint<T>(data, view(rho)).array().template cast<double>();
      rho.setZero();
    }
    const Array c = (s > 0).select(rhs / E, 0);
    const Array inverse_root = (s > 0).select(E.rsqrt(), 0);
    const VectorX<T> offset = (s * c).template cast<T>();
    rho -= multiply<T>(data, view(offset));
    const VectorX<T> v = solve_ridge(scale_columns<T>(A_.data(), (s * inverse_root).template cast<T>()), rho, 1, {});
    return (c + inverse_root * v.array().template cast<double>()).template cast<T>();
  }

  const WorkingMatrix<T>& A_;
  Eigen::ArrayX<DoubleFor<T>> norms_;
  Workload workload_;
};

}  // namespace sketchls::detail
