#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include <Eigen/IterativeLinearSolvers>

#include <sketchls/core/concepts.hpp>
#include <sketchls/least_squares/solver.hpp>
#include <sketchls/operators/as_operator.hpp>

namespace sketchls {

/// A preconditioner for `Eigen::LeastSquaresConjugateGradient`: the cheapest one that is adequate for A, as in `lstsq`.
///
/// Eigen's own iteration does not detect stagnation, so with a strong preconditioner it would continue past the
/// solution and diverge. With this preconditioner, that class refines as `lstsq` does: its tolerance and `error()` are
/// backward errors.
///
/// \code
/// Eigen::LeastSquaresConjugateGradient<Eigen::SparseMatrix<double>, SketchPreconditioner<double>> cg(A);
/// Eigen::VectorXd x = cg.solve(b);
/// \endcode
template <FloatingScalar T = double>
class SketchPreconditioner {
 public:
  /// Constructs an empty preconditioner; call `compute` before `solve`.
  SketchPreconditioner() = default;

  /// Calls `compute`.
  template <MatrixLike Mat>
  explicit SketchPreconditioner(const Mat& A) {
    compute(A);
  }

  /// Does nothing; Eigen's solvers call it.
  template <MatrixLike Mat>
  SketchPreconditioner& analyzePattern(const Mat& /*A*/) {  // NOLINT(*-identifier-naming)
    return *this;
  }

  /// Builds the factor.
  /// \throws std::invalid_argument if A is not finite.
  template <MatrixLike Mat>
  SketchPreconditioner& factorize(const Mat& A) {
    constexpr Index expected_solves = 4;
    auto solver = std::make_shared<detail::LeastSquares<T>>(
        detail::Problem<T>(detail::as_solver_operator(A), {}),
        detail::Workload{.solve_count = expected_solves, .needs_exact_factor = A.rows() < A.cols()});
    solver->prepare();
    solver_ = std::move(solver);
    return *this;
  }

  /// The same as `factorize`.
  template <MatrixLike Mat>
  SketchPreconditioner& compute(const Mat& A) {
    return factorize(A);
  }

  /// R⁻¹R⁻ᴴ times the gradient, where RᴴR is close to AᴴA. It does not read A.
  /// \throws std::invalid_argument before `compute`, or if the gradient does not have a row for each column of A.
  template <DenseMatrixLike Rhs>
  [[nodiscard]] Eigen::Matrix<T, Eigen::Dynamic, Rhs::ColsAtCompileTime> solve(const Rhs& gradient) const {
    detail::require_size("the preconditioned vector", gradient.rows(), "rows", get_solver().problem().cols(),
                         "one for each column of A");
    return solver_->apply_factor(solver_->apply_factor_adjoint(gradient));
  }

  /// Always `Success`: a preconditioner can be built for any finite A.
  [[nodiscard]] Eigen::ComputationInfo info() const { return Eigen::Success; }

 private:
  template <class MatrixType, class Preconditioner>
  friend class Eigen::LeastSquaresConjugateGradient;

  [[nodiscard]] const detail::LeastSquares<T>& get_solver() const {
    detail::require(solver_ != nullptr, "the preconditioner has no A; call compute first");
    return *solver_;
  }

  std::shared_ptr<const detail::LeastSquares<T>> solver_;
};

}  // namespace sketchls

/// \cond
template <class Mat, sketchls::FloatingScalar T>
class Eigen::LeastSquaresConjugateGradient<Mat, sketchls::SketchPreconditioner<T>>
    : public Eigen::IterativeSolverBase<LeastSquaresConjugateGradient<Mat, sketchls::SketchPreconditioner<T>>> {
  using Base = Eigen::IterativeSolverBase<LeastSquaresConjugateGradient>;

 public:
  using MatrixType = Mat;
  using Scalar = T;
  using RealScalar = sketchls::RealOf<T>;
  using Preconditioner = sketchls::SketchPreconditioner<T>;

  LeastSquaresConjugateGradient() = default;

  template <sketchls::MatrixLike Derived>
  explicit LeastSquaresConjugateGradient(const Eigen::EigenBase<Derived>& A) : Base(A.derived()) {}

  template <sketchls::DenseMatrixLike Rhs, sketchls::DenseMatrixLike Dest>
  void _solve_vector_with_guess_impl(const Rhs& b, Dest& x) const {
    sketchls::RefinementOptions<T> options{.tolerance = this->m_tolerance};
    if (!x.isZero(0)) options.guess = x;
    if (this->m_maxIterations >= 0)
      options.max_iterations =
          static_cast<int>(std::min<sketchls::Index>(this->m_maxIterations, std::numeric_limits<int>::max()));
    const sketchls::detail::DenseArgument<T> B(b);
    sketchls::detail::LeastSquares<T> solver_copy = this->m_preconditioner.get_solver();
    solver_copy.problem().set_response(*B);
    const sketchls::Result<T> fit = solver_copy.solve(options).column(0);
    x = fit.x;
    this->m_iterations = fit.iterations;
    this->m_error = fit.backward_error;
    this->m_info = fit.converged() ? Eigen::Success : Eigen::NoConvergence;
  }
};
/// \endcond
