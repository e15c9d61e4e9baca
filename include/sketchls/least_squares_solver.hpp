#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include <Eigen/SparseCore>

#include <sketchls/lstsq.hpp>
#include <sketchls/solvers/prepared_solver.hpp>

namespace sketchls {

/// Factors A once and solves for many right-hand sides, with the interface of Eigen's solvers. Every solve is refined
/// against A, so A must stay alive and unchanged; a temporary is rejected. The `const` members may run on several
/// threads.
///
/// \code
/// sketchls::LeastSquaresSolver<Eigen::SparseMatrix<double>> solver;
/// solver.analyzePattern(J);
/// while (!done) {
///   x -= solver.factorize(J).solve(r);  // J has new values, and the same pattern
///   done = linearise(x, J, r);
/// }
/// \endcode
template <MatrixLike MatrixType>
class LeastSquaresSolver {
 public:
  using Scalar = ScalarOf<MatrixType>;  ///< The type of the entries of A, b and x.

  /// A solver without a matrix. Call `compute` or `factorize` before solving.
  LeastSquaresSolver() = default;

  /// A solver without a matrix, whose later solves all use these options of `lstsq`.
  explicit LeastSquaresSolver(LstsqOptions<Scalar> options) : options_(std::move(options)) {}

  /// Calls `compute`.
  /// \param A The matrix, which must outlive the solver.
  /// \param options Those of `lstsq`, which hold for every solve. An intercept is in the result of `fit`.
  template <MatrixLike Mat>
  explicit LeastSquaresSolver(const Mat& A, LstsqOptions<Scalar> options = {}) : options_(std::move(options)) {
    compute(A);
  }

  /// A temporary matrix is rejected, because the solver would outlive it.
  template <MatrixLike Mat>
  explicit LeastSquaresSolver(const Mat&& temporary, LstsqOptions<Scalar> options = {}) = delete;

  /// Builds a preconditioner for A. That is most of the cost of one call of `lstsq`.
  /// \param A The matrix, which must outlive the solves.
  /// \returns This solver.
  /// \throws std::invalid_argument if an entry is not finite or an option is out of range. The solver is then
  /// unchanged.
  template <MatrixLike Mat>
  LeastSquaresSolver& compute(const Mat& A) {
    return factor_matrix(A, std::make_shared<detail::AnalysisCache>());
  }

  /// A temporary matrix is rejected.
  template <MatrixLike Mat>
  LeastSquaresSolver& compute(const Mat&& temporary) = delete;

  /// Finds the ordering and the symbolic factorisation of a sparse A, for later calls of `factorize`. With a ridge or
  /// an intercept, the first of those calls does it. Any earlier factor is dropped.
  /// \param A A matrix with the pattern to come. Its values are not used, and it is not kept.
  /// \returns This solver.
  template <MatrixLike Mat>
  LeastSquaresSolver& analyzePattern(const Mat& A) {  // NOLINT(*-identifier-naming)
    auto cache = std::make_shared<detail::AnalysisCache>();
    if constexpr (SparseMatrixLike<Mat>) {
      if (options_.ridge == 0 && !options_.intercept) detail::precompute_analysis<Scalar>(*as_operator(A), *cache);
    }
    return set_matrix(A.rows(), A.cols(), std::move(cache), nullptr);
  }

  /// The same as `compute`, but it reuses the analysis of an earlier call if A has the same pattern. Another pattern is
  /// analysed again.
  /// \param A The matrix, which must outlive the solves.
  /// \returns This solver.
  /// \throws std::invalid_argument as `compute` does.
  template <MatrixLike Mat>
  LeastSquaresSolver& factorize(const Mat& A) {
    return cache_ ? factor_matrix(A, cache_) : compute(A);
  }

  /// A temporary matrix is rejected.
  template <MatrixLike Mat>
  LeastSquaresSolver& factorize(const Mat&& temporary) = delete;

  /// Solves for b, in a few passes over A if the preconditioner is a factor.
  /// \param b A dense vector, or a matrix with a column for each right-hand side.
  /// \returns The solution with its status and errors, as `lstsq` returns them.
  /// \throws std::invalid_argument if there is no matrix, or b has the wrong size or is not finite.
  template <RightHandSideFor<MatrixType> Rhs>
  [[nodiscard]] auto fit(const Rhs& b) const {
    return detail::convert_result_for_rhs<Rhs>(solve_dense(*detail::DenseArgument<Scalar>(b), options_.guess));
  }

  /// The x of `fit`.
  template <RightHandSideFor<MatrixType> Rhs>
  [[nodiscard]] auto solve(const Rhs& b) const {
    return fit(b).x;
  }

  /// The same for sparse right-hand sides, which are made dense a few at a time. The result is sparse, as in Eigen.
  template <SparseMatrixLike Rhs>
    requires std::same_as<typename Rhs::Scalar, Scalar>
  [[nodiscard]] Eigen::SparseMatrix<Scalar> solve(const Rhs& b) const {
    Eigen::SparseMatrix<Scalar> B;
    B = b;  // Eigen's converting constructor leaks if an allocation fails
    return get_prepared().solve_sparse(B, options_, last_outcome_);
  }

  /// The same as `solve`, starting from a guess with a column for each right-hand side.
  template <RightHandSideFor<MatrixType> Rhs, RightHandSideFor<MatrixType> Guess>
  [[nodiscard]] auto solveWithGuess(const Rhs& b, const Guess& guess) const {  // NOLINT(*-identifier-naming)
    return detail::convert_result_for_rhs<Rhs>(solve_dense(*detail::DenseArgument<Scalar>(b), guess)).x;
  }

  /// The covariance matrix of the coefficients fitted to b: σ²(AᴴA)⁻¹, or a robust or clustered estimate. The row and
  /// column of a coefficient are NaN if it is not determined, or if its robust or clustered variance is zero for every
  /// b. The full matrix takes a dense factor of A, and 4mn² more flops unless it is the classical one. With `columns`,
  /// each coefficient takes about one solve, for any n.
  /// \param b A dense vector.
  /// \param options The kind of estimate, and the selected coefficients.
  /// \throws std::invalid_argument as `fit` does, if there is a ridge, if an option is invalid for A, or if the full
  /// matrix would have more than 6000 columns.
  /// \throws std::runtime_error if a solve does not converge. The message includes the `reason` of that solve.
  /// \code
  /// const auto C = solver.covariance(b, {.clusters = firm_of_row, .columns = {0, 1}});
  /// std::cout << C.diagonal().cwiseSqrt() << '\n';
  /// \endcode
  template <VectorFor<MatrixType> Vec>
  [[nodiscard]] MatrixX<Scalar> covariance(const Vec& b, const CovarianceOptions& options = {}) const {
    return get_prepared().compute_covariance(*detail::DenseArgument<Scalar>(b), options, options_);
  }

  /// `NoConvergence` if the latest solve did not converge or the callback stopped the factorisation, and `InvalidInput`
  /// before there is a matrix. Threads that share a solver should read the status from `fit`.
  [[nodiscard]] Eigen::ComputationInfo info() const { return last_outcome_.get().info; }

  /// The iterations of the latest solve.
  [[nodiscard]] Index iterations() const { return last_outcome_.get().iterations; }

  /// The backward error of the latest solve, the largest if it had several right-hand sides.
  [[nodiscard]] RealOf<Scalar> error() const { return static_cast<RealOf<Scalar>>(last_outcome_.get().error); }

  /// The rank of A. If the solves of a large sparse A do not need it, the first call computes it, which can take as
  /// long as a factorisation. It is −1 if the rank cannot be determined.
  [[nodiscard]] Index rank() const { return get_prepared().get_solver_with_rank(options_).rank(); }

  /// The number of rows of A.
  [[nodiscard]] Index rows() const { return rows_; }
  /// The number of columns of A.
  [[nodiscard]] Index cols() const { return cols_; }

  /// Sets the backward error at which later solves stop.
  LeastSquaresSolver& setTolerance(double tolerance) {  // NOLINT(*-identifier-naming)
    detail::require_valid_limits(tolerance, 0);
    options_.tolerance = tolerance;
    return *this;
  }

  /// Sets the maximum number of iterations of each later solve.
  LeastSquaresSolver& setMaxIterations(Index max_iterations) {  // NOLINT(*-identifier-naming)
    detail::require_valid_limits(0, max_iterations);
    options_.max_iterations = static_cast<int>(std::min<Index>(max_iterations, std::numeric_limits<int>::max()));
    return *this;
  }

 private:
  using Prepared = detail::PreparedSolver<Scalar>;

  template <MatrixLike Mat>
  LeastSquaresSolver& factor_matrix(const Mat& A, std::shared_ptr<detail::AnalysisCache> cache) {
    const auto op = as_operator(A);
    const auto matrix = detail::add_factories_for<Mat>(op, {.needs_rank = options_.find_rank, .cache = cache});
    const auto matrix_for_rank = detail::add_factories_for<Mat>(op, {.needs_rank = true, .cache = cache});
    return set_matrix(A.rows(), A.cols(), std::move(cache),
                      std::make_shared<Prepared>(matrix, matrix_for_rank, options_));
  }

  LeastSquaresSolver& set_matrix(Index m, Index n, std::shared_ptr<detail::AnalysisCache> cache,
                                 std::shared_ptr<const Prepared> prepared) {
    rows_ = m;
    cols_ = n;
    cache_ = std::move(cache);
    prepared_ = std::move(prepared);
    last_outcome_.set({prepared_ && prepared_->is_interrupted() ? Eigen::NoConvergence : Eigen::Success});
    return *this;
  }

  [[nodiscard]] const Prepared& get_prepared() const {
    detail::require(prepared_ != nullptr, "the solver has no A; call compute first");
    return *prepared_;
  }

  [[nodiscard]] MatrixResult<Scalar> solve_dense(View<const Scalar> B, const MatrixX<Scalar>& guess) const {
    return get_prepared().solve(B, guess, options_, last_outcome_);
  }

  LstsqOptions<Scalar> options_;
  std::shared_ptr<detail::AnalysisCache> cache_;
  std::shared_ptr<const Prepared> prepared_;
  Index rows_ = 0;
  Index cols_ = 0;
  mutable detail::SynchronizedOutcome last_outcome_;
};

}  // namespace sketchls
