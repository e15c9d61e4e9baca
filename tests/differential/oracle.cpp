#include "differential/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace differential {
namespace decomposition {

constexpr Long epsilon = std::numeric_limits<Long>::epsilon();

Long dot(const Long* u, const Long* v, Index count) {
  Long even = 0;
  Long odd = count % 2 == 1 ? u[count - 1] * v[count - 1] : 0;
  for (Index i = 0; i + 1 < count; i += 2) {
    even += u[i] * v[i];
    odd += u[i + 1] * v[i + 1];
  }
  return even + odd;
}

std::vector<Index> argsort_descending(const LongVector& keys) {
  std::vector<Index> order(keys.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, [&](Index i, Index j) { return keys[i] != keys[j] ? keys[i] > keys[j] : i < j; });
  return order;
}

/// One-sided Jacobi: rotates pairs of columns of W until their first `rows` entries are orthogonal.
void orthogonalise_columns(LongMatrix& W, Index rows) {
  // Convergence is quadratic, so the last sweep ends far below this tolerance.
  constexpr Long convergence_tolerance = 1e3 * epsilon;
  LongVector squared_norms(W.cols());
  for (bool needs_sweep = true; std::exchange(needs_sweep, false);) {
    for (Index j = 0; j < W.cols(); ++j) squared_norms[j] = dot(&W(0, j), &W(0, j), rows);
    for (Index p = 0; p < W.cols(); ++p) {
      for (Index q = p + 1; q < W.cols(); ++q) {
        Long* const u = &W(0, p);
        Long* const v = &W(0, q);
        const Long product = dot(u, v, rows);
        const Long scale = std::sqrt(std::abs(squared_norms[p] * squared_norms[q]));
        if (std::abs(product) <= 4 * epsilon * scale) continue;
        needs_sweep = needs_sweep || std::abs(product) > convergence_tolerance * scale;
        const Long zeta = (squared_norms[q] - squared_norms[p]) / (2 * product);
        const Long tangent = std::copysign(1 / (std::abs(zeta) + std::sqrt(1 + zeta * zeta)), zeta);
        const Long cosine = 1 / std::sqrt(1 + tangent * tangent);
        const Long sine = cosine * tangent;
        for (Index i = 0, end = W.rows(); i < end; ++i) {
          const Long first = u[i];
          u[i] = cosine * first - sine * v[i];
          v[i] = sine * first + cosine * v[i];
        }
        squared_norms[p] -= tangent * product;
        squared_norms[q] += tangent * product;
      }
    }
  }
}

/// Pivoted QR of B or Bᵀ, whichever is tall, then Jacobi rotations J with RᵀJ = WΣ (Drmač and Veselić, 2008).
void compute_svd(LongMatrix B, const LongVector& b, Oracle& oracle) {
  const bool is_tall = B.rows() >= B.cols();
  const Index n = B.cols();
  const Index min_dimension = std::min(B.rows(), n);
  const PivotedQr qr(is_tall ? std::move(B) : LongMatrix(B.transpose()), 16 * epsilon);
  const Index k = qr.rank();
  // The rotations also apply to the rows below Rᵀ: Qᵀb becomes Uᵀb, or the identity becomes J.
  LongMatrix W(min_dimension + (is_tall ? 1 : k), k);
  W.topRows(min_dimension) = qr.extract_factor().transpose();
  if (is_tall) {
    W.row(min_dimension) = qr.apply_q_transposed(b).head(k).transpose();
  } else {
    W.bottomRows(k).setIdentity();
  }
  orthogonalise_columns(W, min_dimension);
  const LongVector norms = W.topRows(min_dimension).colwise().norm().transpose();
  oracle.sigma.resize(k);
  oracle.beta.resize(k);
  oracle.V.setZero(n, k);
  for (Index i = 0; const Index j : argsort_descending(norms)) {
    const LongVector w = W.col(j).head(min_dimension) / norms[j];
    oracle.sigma[i] = norms[j];
    oracle.beta[i] = is_tall ? W(min_dimension, j) : w.dot(b);
    if (!is_tall) oracle.V.col(i).head(k) = W.col(j).tail(k);
    oracle.V.col(i) = is_tall ? w : qr.apply_q(oracle.V.col(i));
    ++i;
  }
}

/// Subtracts the weighted mean, and returns it. Shifting first by the entry of maximum weight makes a constant v
/// exactly zero.
Long subtract_mean(LongVector& v, const LongVector& w, Index max_weight_index) {
  const Long shift = v[max_weight_index];
  v.array() -= shift;
  const Long remainder = w.dot(v) / w.sum();
  v.array() -= remainder;
  return shift + remainder;
}

}  // namespace decomposition

PivotedQr::PivotedQr(LongMatrix X, Long pivot_tolerance)
    : reflectors_(std::move(X)), diagonal_(reflectors_.cols()), pivots_(reflectors_.cols()) {
  using decomposition::dot;
  const Index m = reflectors_.rows();
  const Index n = reflectors_.cols();
  std::ranges::iota(pivots_, 0);
  LongVector squared_norms = reflectors_.colwise().squaredNorm().transpose();
  LongVector last_exact_squared_norms = squared_norms;
  for (Index k = 0; k < std::min(m, n); rank_ = ++k) {
    Index pivot_index = 0;
    squared_norms.tail(n - k).maxCoeff(&pivot_index);
    pivot_index += k;
    reflectors_.col(k).swap(reflectors_.col(pivot_index));
    std::swap(pivots_[k], pivots_[pivot_index]);
    std::swap(squared_norms[k], squared_norms[pivot_index]);
    std::swap(last_exact_squared_norms[k], last_exact_squared_norms[pivot_index]);

    auto u = reflectors_.col(k).tail(m - k);
    const Long norm = u.norm();
    if (norm <= pivot_tolerance) break;
    diagonal_[k] = -std::copysign(norm, u[0]);
    u[0] -= diagonal_[k];
    u /= u.norm();
    for (Index j = k + 1; j < n; ++j) {
      Long* const column = &reflectors_(0, j);
      apply_reflector(k, column);
      squared_norms[j] -= column[k] * column[k];
      if (squared_norms[j] < 1e-9L * last_exact_squared_norms[j])
        last_exact_squared_norms[j] = squared_norms[j] = dot(column + k + 1, column + k + 1, m - k - 1);
    }
  }
}

void PivotedQr::apply_reflector(Index k, Long* v) const {
  const Long* const u = &reflectors_(0, k);
  const Index m = reflectors_.rows();
  const Long coefficient = 2 * decomposition::dot(u + k, v + k, m - k);
  for (Index i = k; i < m; ++i) v[i] -= coefficient * u[i];
}

LongMatrix PivotedQr::extract_factor() const {
  LongMatrix R = LongMatrix::Zero(rank_, reflectors_.cols());
  for (Index j = 0; j < R.cols(); ++j) {
    for (Index i = 0; i < std::min(j + 1, rank_); ++i) R(i, pivots_[j]) = i == j ? diagonal_[i] : reflectors_(i, j);
  }
  return R;
}

LongVector PivotedQr::apply_q(LongVector v) const {
  for (Index k = rank_ - 1; k >= 0; --k) apply_reflector(k, v.data());
  return v;
}

LongVector PivotedQr::apply_q_transposed(LongVector v) const {
  for (Index k = 0; k < rank_; ++k) apply_reflector(k, v.data());
  return v;
}

LongVector PivotedQr::solve(LongVector v) const {
  LongVector x = LongVector::Zero(reflectors_.cols());
  for (Index j = rank_ - 1; j >= 0; --j) {
    x[pivots_[j]] = v[j] / diagonal_[j];
    v.head(j) -= x[pivots_[j]] * reflectors_.col(j).head(j);
  }
  return x;
}

LongVector PivotedQr::solve_transposed(const LongVector& v) const {
  LongVector z(rank_);
  for (Index j = 0; j < rank_; ++j)
    z[j] = (v[pivots_[j]] - decomposition::dot(&reflectors_(0, j), z.data(), j)) / diagonal_[j];
  return z;
}

// With rows sorted by norm, pivoted QR is row-wise backward stable (Cox and Higham, 1998).
Subspace::Subspace(const LongMatrix& basis) : order_(decomposition::argsort_descending(basis.rowwise().squaredNorm())) {
  LongMatrix sorted(basis.rows(), basis.cols());
  for (Index i = 0; i < basis.rows(); ++i) sorted.row(i) = basis.row(order_[i]);
  qr_ = PivotedQr(std::move(sorted));
}

LongVector Subspace::to_coordinates(const LongVector& x) const {
  LongVector sorted(x.size());
  for (Index i = 0; i < x.size(); ++i) sorted[i] = x[order_[i]];
  return qr_.apply_q_transposed(std::move(sorted));
}

LongVector Subspace::from_coordinates(const LongVector& c) const {
  LongVector padded = LongVector::Zero(static_cast<Index>(order_.size()));
  padded.head(c.size()) = c;
  const LongVector sorted = qr_.apply_q(std::move(padded));
  LongVector x(sorted.size());
  for (Index i = 0; i < x.size(); ++i) x[order_[i]] = sorted[i];
  return x;
}

Long Subspace::compute_distance(const LongVector& x) const {
  return to_coordinates(x).tail(x.size() - qr_.rank()).norm();
}
LongVector Subspace::compute_coefficients(const LongVector& x) const { return qr_.solve(to_coordinates(x)); }
LongVector Subspace::solve_minimum_norm(const LongVector& c) const { return from_coordinates(qr_.solve_transposed(c)); }

LongVector Subspace::compute_leverages() const {
  LongVector squared_norms = LongVector::Zero(static_cast<Index>(order_.size()));
  for (Index k = 0; k < qr_.rank(); ++k) squared_norms += from_coordinates(LongVector::Unit(qr_.rank(), k)).cwiseAbs2();
  return squared_norms;
}

Oracle::Oracle(const Case& problem) : ridge(problem.ridge) {
  const Index m = problem.A.rows();
  const Index n = problem.A.cols();
  const LongVector w = problem.weights.size() > 0 ? problem.weights.cast<Long>() : LongVector(LongVector::Ones(m));
  const LongVector root_weights = w.cwiseSqrt();
  Index max_weight_index = 0;
  w.maxCoeff(&max_weight_index);
  total_weight = w.sum();
  const auto centre_and_weight = [&](LongVector v, Long& norm, Long& mean) -> LongVector {
    norm = v.cwiseProduct(root_weights).norm();
    mean = problem.intercept ? decomposition::subtract_mean(v, w, max_weight_index) : 0;
    return v.cwiseProduct(root_weights);
  };

  b = centre_and_weight(problem.b.cast<Long>(), b_norm, b_mean);
  A.resize(m, n);
  means = column_norms = inverse_column_norms = LongVector::Zero(n);
  LongMatrix B = LongMatrix::Zero(problem.ridge > 0 ? m + n : m, n);
  for (Index j = 0; j < n; ++j) {
    A.col(j) = centre_and_weight(problem.A.col(j).cast<Long>(), column_norms[j], means[j]);
    const Long centred_squared_norm = A.col(j).squaredNorm();
    if (problem.ridge > 0 || centred_squared_norm == 0)
      column_norms[j] = std::sqrt(centred_squared_norm + problem.ridge);
    inverse_column_norms[j] = column_norms[j] > 0 ? 1 / column_norms[j] : 0;
    B.col(j).head(m) = A.col(j) * inverse_column_norms[j];
    if (problem.ridge > 0) B(m + j, j) = std::sqrt(Long{problem.ridge}) * inverse_column_norms[j];
  }
  LongVector padded = LongVector::Zero(B.rows());
  padded.head(m) = b;
  decomposition::compute_svd(std::move(B), padded, *this);
  const bool is_sparse = problem.layout == Layout::SparseColumns || problem.layout == Layout::SparseRows;
  const Index entries_per_row = is_sparse ? ((problem.A.array() != 0).count() + m - 1) / m : n;
  cutoff = std::max(problem.is_single_precision ? 4 : 32.0, std::sqrt(entries_per_row)) * problem.epsilon();

  constexpr Long stiff_weight_ratio = 1e3;
  if (w.maxCoeff() <= stiff_weight_ratio * (w.array() > 0).select(w, INFINITY).minCoeff()) return;
  Case unweighted = problem;
  unweighted.weights = problem.weights.cwiseSign();
  unweighted_sigma = Oracle(unweighted).sigma;
}

}  // namespace differential
