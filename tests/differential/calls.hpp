#pragma once

// Converts a `Case` to the library's arguments, and the library's result to an `Answer`.

#include <concepts>
#include <string>

#include <Eigen/SparseCore>

#include <sketchls/core/result.hpp>

#include "differential/solver.hpp"

namespace differential {

template <std::floating_point T, std::copy_constructible Call>
void call_with_scalar_type(const Case& problem, const Call& call) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
  const Dense A = problem.A.cast<T>();
  const Eigen::VectorX<T> b = problem.b.cast<T>();
  const Eigen::VectorX<T> w = problem.weights.cast<T>();
  switch (problem.layout) {
    case Layout::DenseColumns:
      return call(A, b, w);
    case Layout::DenseRows:
      return call(Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>(A), b, w);
    case Layout::SparseColumns:
      return call(Eigen::SparseMatrix<T, Eigen::ColMajor>(A.sparseView(0, 0)), b, w);
    case Layout::SparseRows:
      return call(Eigen::SparseMatrix<T, Eigen::RowMajor>(A.sparseView(0, 0)), b, w);
  }
}

/// Runs call(A, b, weights) in the scalar type and the layout of the case.
template <std::copy_constructible Call>
void call_with_arguments(const Case& problem, const Call& call) {
  if (problem.is_single_precision) return call_with_scalar_type<float>(problem, call);
  call_with_scalar_type<double>(problem, call);
}

template <std::floating_point T>
void record_result(const sketchls::Result<T>& fit, Answer& answer) {
  answer.method = to_string(fit.method);
  answer.summary = to_string(fit.status) + " by " + answer.method + " in " + std::to_string(fit.iterations);
  answer.termination = fit.converged() ? Termination::Converged : Termination::Unconverged;
  if (fit.status == sketchls::Status::Approximate) answer.termination = Termination::Approximate;
  answer.x = fit.x.template cast<double>();
  answer.intercept = fit.intercept;
  answer.rank = fit.rank;
  answer.residual_norm = fit.residual_norm;
}

/// The row count at which a Gaussian sketch or an SJLT gives, with high probability, less than twice the minimum
/// residual norm.
inline Index choose_sketch_rows(const Case& problem) { return 8 * problem.A.cols() + 50; }
inline constexpr double max_sketch_residual_ratio = 2;

}  // namespace differential
