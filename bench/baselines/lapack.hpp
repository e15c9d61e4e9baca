#pragma once

#include <string>

#include <Eigen/Core>

#include <sketchls/core/concepts.hpp>

// T is double or std::complex<double>; the class Lapack also takes float.

namespace baselines {

/// The name of the LAPACK library, with its kernel and thread count if it reports them.
std::string describe_lapack();

/// LAPACK's solvers of min ‖AX − B‖. They overwrite their input, so call `load` before each, outside the timed region.
template <sketchls::FloatingScalar T>
class Lapack {
 public:
  using Matrix = Eigen::MatrixX<T>;
  using Input = Eigen::Ref<const Matrix>;

  void load(const Input& A, const Input& B);

  Matrix gels();
  /// Recursive blocked QR of [A B], then a triangular solve. Requires m ≥ n.
  Matrix geqrt();
  /// With column pivoting, for any rank.
  Matrix gelsy();
  /// The fastest rank-revealing route: `geqrt` if A is tall, then `gelsy` with a relative cutoff of ε.
  Matrix geqrt_gelsy();

 private:
  void factor_by_geqrt();
  Matrix solve_by_gelsy(int rows, typename Matrix::RealScalar cutoff);

  Matrix augmented_;  ///< [A B]
  Matrix rhs_;        ///< B, padded to max(m, n) rows to hold X
  int m_ = 0, n_ = 0, k_ = 0;
};

/// upper(G) = AᵀA by syrk, and c = Aᵀb.
void form_normal_equations(const Eigen::Ref<const Eigen::MatrixXd>& A, const Eigen::Ref<const Eigen::VectorXd>& b,
                           Eigen::MatrixXd& G, Eigen::VectorXd& c);

/// Uses syrk and Cholesky. Returns NaN if the factorisation fails.
Eigen::VectorXd solve_normal_equations(const Eigen::MatrixXd& A, const Eigen::VectorXd& b);

/// upper(G) += AᴴA
template <sketchls::FloatingScalar T>
void add_gram(Eigen::MatrixX<T>& G, const Eigen::MatrixX<T>& A);

/// Overwrites upper(G) with its Cholesky factor. Returns false if G is not positive definite.
template <sketchls::FloatingScalar T>
bool factor_cholesky(Eigen::MatrixX<T>& G);

/// Replaces R by the triangular factor of the QR factorisation of [R; rows].
template <sketchls::FloatingScalar T>
void update_qr_factor(Eigen::MatrixX<T>& R, Eigen::MatrixX<T> rows);

/// C = AB
void multiply_matrices(const Eigen::MatrixXd& A, const Eigen::MatrixXd& B, Eigen::MatrixXd& C);

}  // namespace baselines
