#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <Eigen/SparseCore>

#include "support/problems.hpp"

namespace support {

template <AnyScalar T>
using SparseRowMajor = Eigen::SparseMatrix<T, Eigen::RowMajor>;

/// A tall random sparse problem; rows ≥ 2·cols.
struct SparseSpec {
  Index rows = 0;
  Index cols = 0;
  Index nonzeros_per_row = 10;  ///< With paired columns, the nonzero count is rounded to an even number.
  /// Above 1, the columns come in pairs (u, u + δw) on one pattern, with δ geometric from 1 to 1/condition, so that
  /// scaling the columns does not help.
  double condition = 1;
  double residual = 0.1;      ///< ‖b − Ax‖/‖Ax‖. The residual is orthogonal to range(A).
  Index dense_row_count = 0;  ///< The number of trailing rows that have no zeros.
  std::uint64_t seed = 1;
};

namespace impl {

/// Sorted indices of the column groups of row i. They include i mod `group_count`, so that no column is nearly empty.
inline std::vector<Index> draw_groups(Index i, Index group_count, Index count, sketchls::RandomStream& rng) {
  std::vector<Index> indices{i % group_count};
  for (Index k = 0; count >= group_count && k < group_count; ++k) indices.push_back(k);
  do {
    while (std::ssize(indices) < count) indices.push_back(rng.below(group_count));
    std::ranges::sort(indices);
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  } while (std::ssize(indices) < count);
  return indices;
}

/// Makes each column orthogonal to u without changing its pattern.
template <AnyScalar W>
void project_out(SparseRowMajor<W>& A, const Eigen::VectorX<W>& u) {
  const Eigen::VectorX<W> inner_products = A.transpose() * u.conjugate();
  Eigen::VectorXd squared_norms = Eigen::VectorXd::Zero(A.cols());
  for (Index i = 0; i < A.rows(); ++i) {
    for (typename SparseRowMajor<W>::InnerIterator it(A, i); it; ++it) squared_norms(it.col()) += std::norm(u(i));
  }
  for (Index i = 0; i < A.rows(); ++i) {
    for (typename SparseRowMajor<W>::InnerIterator it(A, i); it; ++it) {
      it.valueRef() -= u(i) * inner_products(it.col()) / squared_norms(it.col());
    }
  }
}

}  // namespace impl

/// A is the same matrix in either storage order.
template <AnyMatrix Mat = Eigen::SparseMatrix<double>>
Problem<Mat> make_sparse_problem(const SparseSpec& spec) {
  using T = typename Mat::Scalar;
  using W = Wide<T>;
  const Index group_size = spec.condition > 1 ? 2 : 1;
  const Index group_count = (spec.cols + group_size - 1) / group_size;
  Eigen::VectorXd delta(group_count);
  for (Index k = 0; k < group_count; ++k) delta(k) = compute_geometric_term(k, spec.cols / group_size, spec.condition);

  sketchls::RandomStream rng(spec.seed, 3);
  SparseRowMajor<W> A(spec.rows, spec.cols);
  A.reserve(spec.rows * spec.nonzeros_per_row + spec.dense_row_count * spec.cols);
  for (Index i = 0; i < spec.rows; ++i) {
    const Index count = i < spec.rows - spec.dense_row_count
                            ? std::clamp<Index>(spec.nonzeros_per_row / group_size, 1, group_count)
                            : group_count;
    A.startVec(i);
    for (const Index k : impl::draw_groups(i, group_count, count, rng)) {
      const W value = impl::draw_centred_uniform<W>(rng);
      A.insertBack(i, group_size * k) = value;
      if (group_size == 2 && 2 * k + 1 < spec.cols) {
        A.insertBack(i, 2 * k + 1) = value + delta(k) * impl::draw_centred_uniform<W>(rng);
      }
    }
  }
  A.finalize();

  const Eigen::VectorX<W> u = make_gaussian_vector<W>(spec.rows, rng.bits()).normalized();
  impl::project_out(A, u);
  Problem<Mat> problem{A.template cast<T>(), {}, make_gaussian_vector<T>(spec.cols, rng.bits())};
  impl::plant_rhs(problem, u, spec.residual);
  return problem;
}

}  // namespace support
