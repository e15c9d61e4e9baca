#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>

namespace sketchls {

/// Why a solver stopped.
enum class Status : std::uint8_t {
  Converged,       ///< A convergence test on the original problem passed.
  Approximate,     ///< A one-shot method: the solution is that of a sketched problem.
  IterationLimit,  ///< `max_iterations` was reached.
  Stalled,         ///< The error stopped decreasing while above the tolerance.
  Diverged,        ///< The error grew, or the solution is outside the range of the scalar type.
  Stopped,         ///< The callback returned false.
  Unbounded,       ///< The objective of `glm` has no finite minimiser, because some rows are separated.
};

/// The algorithm that produced a solution. The values up to `ColumnScaling` and `SparseQR` are those of `lstsq`, and
/// are named after its preconditioner.
enum class Method : std::uint8_t {
  Automatic,               ///< Selected by the cost model.
  GramShort,               ///< Cholesky factor of AᴴA formed from entries rounded to 16 bits.
  GramFloat,               ///< Cholesky factor of AᴴA formed in `float`.
  Gram,                    ///< Cholesky factor of AᴴA.
  SketchGram,              ///< Cholesky factor of (SA)ᴴSA.
  SketchQR,                ///< QR of SA.
  CholeskyQR,              ///< Cholesky factor of the Gram matrix of A, preconditioned by a sample of its rows.
  TallQR,                  ///< Householder QR of A.
  Nystrom,                 ///< A low-rank approximation of AᴴA, for a ridge above most of its eigenvalues.
  SparseCholesky,          ///< Sparse Cholesky factor of AᴴA.
  ApproximateCholesky,     ///< Randomized approximate Cholesky factor, where AᴴA is mostly a graph Laplacian.
  ColumnScaling,           ///< The column norms alone, or orthonormal blocks of columns that share a pattern.
  SketchAndSolve,          ///< `sketch_and_solve`, or a stream with a sketch.
  RowSampling,             ///< `row_sampling_ls`.
  DirectPreconditioned,    ///< `preconditioned_ls` with `direct`.
  GradientDescent,         ///< `gradient_descent`, or the proximal gradient method of `lasso`.
  StochasticGradient,      ///< `sgd`.
  IterativeHessianSketch,  ///< `ihs`.
  CoordinateDescent,       ///< `lasso`.
  ProjectedNewton,         ///< The iterative method of `bounded_lstsq`, for an A too large for a dense factor.
  SparseQR,                ///< Multifrontal Householder QR of a sparse A. It is a method of `lstsq`.
};

/// The name of a status in lower case, such as "iteration limit".
inline std::string to_string(Status status) {
  static constexpr std::array names{"converged", "approximate", "iteration limit", "stalled",
                                    "diverged",  "stopped",     "unbounded"};
  static_assert(names.size() == std::to_underlying(Status::Unbounded) + 1);
  return std::to_underlying(status) < names.size() ? names[std::to_underlying(status)] : "unknown";
}

/// The name of a method, such as "sketch QR".
inline std::string to_string(Method method) {
  static constexpr std::array names{"automatic",
                                    "16-bit Gram",
                                    "float Gram",
                                    "Gram",
                                    "sketch Gram",
                                    "sketch QR",
                                    "Cholesky QR",
                                    "tall QR",
                                    "Nystrom",
                                    "sparse Cholesky",
                                    "approximate Cholesky",
                                    "column scaling",
                                    "sketch and solve",
                                    "row sampling",
                                    "direct preconditioned",
                                    "gradient descent",
                                    "stochastic gradient descent",
                                    "iterative Hessian sketch",
                                    "coordinate descent",
                                    "projected Newton",
                                    "sparse QR"};
  static_assert(names.size() == std::to_underlying(Method::SparseQR) + 1);
  return std::to_underlying(method) < names.size() ? names[std::to_underlying(method)] : "unknown";
}

/// One preconditioner that a solver tried.
struct Attempt {
  Method method = Method::Automatic;  ///< The kind of preconditioner.
  std::string_view reason;            ///< Why it was abandoned, in a sentence; empty if the solver finished with it.
  int iterations = 0;                 ///< The number of iterations run with it.
  /// The passes over A to build it, to verify its rank and to iterate. It is 0 for a small problem that was copied and
  /// factored directly, and does not count the work of a sparse factorisation on its own copy of A.
  int passes = 0;
};

/// Which method ran and why it stopped. The default value describes a failure.
struct Summary {
  Status status = Status::Stalled;    ///< Why the solver stopped.
  Method method = Method::Automatic;  ///< The algorithm that produced the solution.
  int iterations = 0;                 ///< The total number of iterations over all attempts.
  Index rank = -1;  ///< The rank of A with unit-norm columns, after centring and with any ridge; −1 if not computed.
  std::vector<Attempt> attempts{};  ///< The preconditioners that were tried, in order. They show why a solve was slow.
  /// Whether the caller's sketch failed to precondition A, so that the solver switched to its own preconditioner.
  bool sketch_replaced = false;
  std::string reason{};  ///< Why the status is not `Converged`, with the values involved. It is empty on convergence.

  /// Whether a convergence test on the original problem passed.
  [[nodiscard]] bool converged() const { return status == Status::Converged; }
};

namespace detail {

template <FloatingScalar T>
inline constexpr RealOf<T> not_computed = std::numeric_limits<RealOf<T>>::quiet_NaN();

/// A dense or sparse Eigen expression with entries of type T.
template <class M, class T>
concept RowsOf = (DenseMatrixLike<M> || SparseMatrixLike<M>) && std::same_as<typename M::Scalar, T>;

/// Wraps an Eigen array as a matrix, and returns any other expression unchanged.
template <MatrixLike M>
decltype(auto) as_matrix(const M& A) {
  if constexpr (DenseMatrixLike<M>) {
    return A.matrix();
  } else {
    return A;
  }
}

}  // namespace detail

/// The fit to one right-hand side. Its x is always finite.
template <FloatingScalar T>
struct Result : Summary {
  VectorX<T> x;                                       ///< The coefficients.
  T intercept = 0;                                    ///< The constant term, if one was fitted.
  RealOf<T> residual_norm = detail::not_computed<T>;  ///< ‖b − intercept − Ax‖, weighted and without any penalty.
  /// An estimate of the smallest perturbation of A and b, relative to ‖A‖_F, for which x is exact; NaN if the method
  /// has no estimate.
  RealOf<T> backward_error = detail::not_computed<T>;
  VectorX<RealOf<T>> standard_errors;      ///< One for each coefficient; empty unless they were requested.
  RealOf<T> intercept_standard_error = 0;  ///< The standard error of the intercept, if requested.
  /// 1 − ‖r‖²/‖b‖², where both are weighted and b is centred if there is an intercept. It is NaN if that b is zero.
  RealOf<T> r_squared = detail::not_computed<T>;

  /// The fitted values A·x + intercept.
  /// \param A New rows, dense or sparse, with the columns that were fitted.
  /// \throws std::invalid_argument if A has a different number of columns.
  template <detail::RowsOf<T> Mat>
  [[nodiscard]] VectorX<T> predict(const Mat& A) const {
    detail::require_size("A", A.cols(), "columns", x.size(), "one for each coefficient");
    VectorX<T> values = detail::make_constant_vector<T>(A.rows(), intercept);
    values.noalias() += detail::as_matrix(A) * x;
    return values;
  }
};

/// The fits to a matrix of right-hand sides. Each member of `Result` has a column or an entry for each.
template <FloatingScalar T>
struct MatrixResult : Summary {
  MatrixX<T> x;                                 ///< The coefficients.
  VectorX<T> intercept;                         ///< The constant terms.
  VectorX<RealOf<T>> residual_norm;             ///< Weighted, and without any penalty.
  VectorX<RealOf<T>> backward_error;            ///< Relative to ‖A‖_F.
  MatrixX<RealOf<T>> standard_errors;           ///< Empty unless they were requested.
  VectorX<RealOf<T>> intercept_standard_error;  ///< Empty unless they were requested.
  VectorX<RealOf<T>> r_squared;                 ///< The fraction of each right-hand side that the fit explains.

  /// The result for right-hand side `j` alone.
  /// \throws std::invalid_argument if there is no such right-hand side.
  [[nodiscard]] Result<T> column(Index j) const {
    detail::require_range(j >= 0 && j < x.cols(), "j", "the index of a right-hand side", j);
    const auto copy_column = [j](const auto& X) { return detail::copy_to_vector(X.data() + j * X.rows(), X.rows()); };
    Result<T> result{*this, copy_column(x), intercept[j], residual_norm[j], backward_error[j], {}, 0, r_squared[j]};
    if (standard_errors.cols() > 0) {
      result.standard_errors = copy_column(standard_errors);
      result.intercept_standard_error = intercept_standard_error[j];
    }
    return result;
  }

  /// The fitted values A·x + intercept, with a column for each right-hand side.
  /// \param A New rows, dense or sparse, with the columns that were fitted.
  /// \throws std::invalid_argument if A has a different number of columns.
  template <detail::RowsOf<T> Mat>
  [[nodiscard]] MatrixX<T> predict(const Mat& A) const {
    detail::require_size("A", A.cols(), "columns", x.rows(), "one for each coefficient");
    MatrixX<T> values = intercept.transpose().replicate(A.rows(), 1);
    values.noalias() += detail::as_matrix(A) * x;
    return values;
  }
};

}  // namespace sketchls
