#pragma once

// The reference singular value decomposition of a case, in `long double`.

#include <vector>

#include <Eigen/Core>

#include "differential/case.hpp"

namespace differential {

using Long = long double;
using LongVector = Eigen::VectorX<Long>;
using LongMatrix = Eigen::Matrix<Long, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;

/// Householder QR of X with column pivoting. Rows of R whose pivot is at most `pivot_tolerance` are omitted.
class PivotedQr {
 public:
  PivotedQr() = default;
  explicit PivotedQr(LongMatrix X, Long pivot_tolerance = 0);

  [[nodiscard]] Index rank() const { return rank_; }
  /// R with its columns permuted back to the order of X.
  [[nodiscard]] LongMatrix extract_factor() const;
  [[nodiscard]] LongVector apply_q(LongVector v) const;
  [[nodiscard]] LongVector apply_q_transposed(LongVector v) const;
  /// For X of full column rank, R⁻¹v in the order of X's columns, and the transposed map.
  [[nodiscard]] LongVector solve(LongVector v) const;
  [[nodiscard]] LongVector solve_transposed(const LongVector& v) const;

 private:
  void apply_reflector(Index k, Long* v) const;

  LongMatrix reflectors_;  ///< Unit vectors on and below the diagonal, and R above it.
  LongVector diagonal_;
  std::vector<Index> pivots_;
  Index rank_ = 0;
};

/// The column space of a basis whose rows may differ in scale by many orders of magnitude.
class Subspace {
 public:
  Subspace() = default;
  explicit Subspace(const LongMatrix& basis);

  /// The norm of the component of x orthogonal to the subspace.
  [[nodiscard]] Long compute_distance(const LongVector& x) const;
  /// The c for which basis·c is nearest to x.
  [[nodiscard]] LongVector compute_coefficients(const LongVector& x) const;
  /// The minimum-norm x with basisᵀx = c.
  [[nodiscard]] LongVector solve_minimum_norm(const LongVector& c) const;
  /// The squared norm of each coordinate vector's projection onto the subspace.
  [[nodiscard]] LongVector compute_leverages() const;

 private:
  [[nodiscard]] LongVector to_coordinates(const LongVector& x) const;
  [[nodiscard]] LongVector from_coordinates(const LongVector& c) const;

  std::vector<Index> order_;
  PivotedQr qr_;
};

/// Â is A weighted and centred, with √ridge·I below it, and b̂ is b likewise. D holds the column norms, which are taken
/// before centring unless there is a ridge. Then B = ÂD⁻¹ = UΣVᵀ, and y = Dx is the solution for B.
struct Oracle {
  explicit Oracle(const Case& problem);

  LongMatrix A;  ///< Â without the rows of the ridge.
  LongVector b;
  LongVector means;
  Long b_mean = 0;
  Long total_weight = 0;
  Long ridge = 0;
  Long b_norm = 0;                  ///< The weighted norm of b before centring.
  LongVector column_norms;          ///< D; zero where a column of Â is zero.
  LongVector inverse_column_norms;  ///< D⁺.

  LongVector sigma;  ///< Descending, without those that are zero in `long double`.
  LongMatrix V;
  LongVector beta;  ///< Uᵀb̂.
  Long cutoff = 0;  ///< The documented rank cutoff: smaller singular values do not count.
  /// If the positive weights span a ratio above 1e3, the singular values with each of them set to 1; otherwise empty.
  LongVector unweighted_sigma;

  [[nodiscard]] Index count_singular_values_above(Long threshold) const { return (sigma.array() > threshold).count(); }
};

}  // namespace differential
