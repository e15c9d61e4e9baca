#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/message.hpp>
#include <sketchls/operators/centring.hpp>
#include <sketchls/solvers/stream/factor_solver.hpp>
#include <sketchls/solvers/stream/stream_state.hpp>

namespace sketchls::detail {

/// Each column's |mean| over its standard deviation. Under stiff weights these are taken from the unweighted rows, as
/// in `lstsq`: a column that is constant in the rows of large weight still varies by more than rounding error.
template <FloatingScalar T>
VectorX<RealOf<T>> compute_mean_ratios(const CentredFactor<T>& factor) {
  using Real = RealOf<T>;
  VectorX<Real> ratios = make_constant_vector<Real>(factor.cols(), std::numeric_limits<Real>::max());
  for (Index j = 0; j + 1 < factor.means.size(); ++j) {
    const double deviation = factor.compute_column_norm(j) / factor.ones_norm;
    if (deviation > 0)
      ratios[j] = static_cast<Real>(
          std::clamp<double>(std::abs(factor.means[j]) / deviation, mean_dominance_threshold, ratios[j]));
  }
  return ratios;
}

/// Estimates the relative error that stiff weights cause in the fitted values of the unweighted rows. An error e in the
/// factor's right-hand side changes x by R⁺e, so a few random e show how much more it changes those rows than the
/// weighted ones. Returns 0 if that amplification is small, as it is whenever rows of large weight determine all of x.
template <FloatingScalar T>
double estimate_unweighted_error(const CentredFactor<T>& weighted, const FactorSolver<T>& solver,
                                 const CentredFactor<T>& unweighted, bool is_sketched) {
  constexpr Index probe_count = 4;
  constexpr double max_ignored_amplification = 64;
  const Index n = weighted.cols();
  const Index rank = solver.get_rank();
  const double b_norm = weighted.compute_column_norm(n);
  if (rank == 0 || b_norm == 0) return 0;

  const MatrixX<T> E = make_random_matrix<T>(rank, probe_count);
  const MatrixX<T> X = solver.apply_inverse(E);
  const MatrixX<T> fitted = compute_product<T>(unweighted.A(), view(X));
  const double probe_norm = compute_norm(E.reshaped());
  VectorX<RealOf<T>> column_norms(n);
  for (Index j = 0; j < n; ++j)
    column_norms[j] = static_cast<RealOf<T>>(std::hypot(weighted.compute_column_norm(j), weighted.shift_norms[j]));
  double condition = 0;  // of the weighted A with unit columns
  double underflow_error = 0;
  for (Index c = 0; c < probe_count; ++c) {
    condition = std::hypot(condition, compute_column_norm(X, c, column_norms.data()) / probe_norm);
    underflow_error =
        std::hypot(underflow_error, compute_column_norm(X, c, weighted.underflow_norms.data()) / probe_norm);
  }
  // The unweighted rows may be only the first of the stream, so b is taken as no smaller than its weighted mean square.
  const double b_ratio =
      std::min(b_norm / unweighted.compute_column_norm(n), weighted.root_weight / unweighted.root_weight);
  const double amplification = compute_norm(fitted.reshaped()) / probe_norm * b_ratio;
  if (amplification <= max_ignored_amplification) return 0;

  const double relative_residual = solver.get_residual_norm() / b_norm;
  const double rounding_error = epsilon<T> * (1 + condition * relative_residual) * std::sqrt(rank);
  if (is_sketched) return amplification * (relative_residual + rounding_error + underflow_error);
  // Without pivoting, a column that is zero in the rows of large weight never receives their rounding errors.
  const double rounding_amplification = rank == n ? std::min(amplification, condition) : amplification;
  return (rounding_amplification > max_ignored_amplification ? rounding_amplification * rounding_error : 0) +
         amplification * underflow_error;
}

/// ‖Dx‖/‖b‖, where D holds the column norms: how far the terms of Ax cancel.
template <FloatingScalar T>
double compute_cancellation_ratio(const CentredFactor<T>& factor, const VectorX<T>& x) {
  double term_norm = 0;
  for (Index j = 0; j < x.size(); ++j)
    term_norm = std::hypot(term_norm, factor.compute_column_norm(j) * std::abs(x[j]));
  return term_norm / factor.compute_column_norm(factor.cols());
}

/// Returns why the solution is not that of `lstsq` under graded weights, or an empty string. It replaces `solver` if
/// the unweighted rows show that the rank is higher.
template <FloatingScalar T>
std::string verify_graded_solution(const StreamState<T>& stream, const CentredFactor<T>& weighted,
                                   typename FactorSolver<T>::Options& options, FactorSolver<T>& solver) {
  const Index n = weighted.cols();
  const WeightSummary& weights = stream.factor.get_stored_weights();
  const std::string cause = format_message("min(weights)/max(weights) = {}, including forget",
                                           std::pow(weights.min_root / weights.max_root, 2));
  const CentredFactor<T> unweighted(stream.unweighted_rows->get_factor(), false);
  if (solver.get_rank() < n) {
    const Index unweighted_rank =
        FactorSolver<T>(unweighted, {.rank_tolerance = options.rank_tolerance, .row_length = n}).get_rank();
    const bool is_rank_hidden = solver.get_rank() < unweighted_rank;
    if (is_rank_hidden && weighted.means.size() > 0) {
      options.max_mean_ratios = compute_mean_ratios(unweighted);
      solver = {weighted, options};
    }
    if (is_rank_hidden && solver.get_rank() != unweighted_rank) {
      return format_message("The weighted A has rank {} but the unweighted A has rank {}: {}.", solver.get_rank(),
                            unweighted_rank, cause);
    }
  }
  // The factor's rounding errors are relative to the terms of the rows of large weight. If those cancel, the errors
  // turn the null space, and x need not have the minimum norm.
  if (solver.get_rank() < n && !stream.is_sketched) {
    const VectorX<T> x = solver.get_result().x;
    const double ratio = compute_cancellation_ratio(weighted, x);
    if (ratio * std::sqrt(epsilon<T>) > std::max(compute_cancellation_ratio(unweighted, x), 1.0)) {
      return format_message("The minimum-norm x is uncertain, because the weighted terms of A*x are {} times b: {}.",
                            ratio, cause);
    }
  }
  const double tolerance = stream.is_sketched ? 1 : 1e-3;
  const double error = estimate_unweighted_error(weighted, solver, unweighted, stream.is_sketched);
  if (error <= tolerance) return {};
  return format_message(
      "Part of x is determined only by rows of small weight, whose fitted values have an estimated relative error of "
      "{}, above {}: {}.",
      error, tolerance, cause);
}

/// `lstsq` has a lower rank cutoff for short sparse rows, but their factor is dense and may have the rounding errors of
/// dense rows. Returns why the rank is uncertain if a singular value lies between the two cutoffs, or an empty string.
template <FloatingScalar T>
std::string verify_sparse_rank(const CentredFactor<T>& factor, typename FactorSolver<T>::Options options,
                               const FactorSolver<T>& solver, Index mean_row_length) {
  if (solver.get_rank() == factor.cols() || options.rank_tolerance > 0 ||
      compute_default_null_cutoff<T>(mean_row_length) == compute_default_null_cutoff<T>(options.row_length))
    return {};
  options.row_length = mean_row_length;
  const FactorSolver<T> sparse_solver(factor, options);
  if (sparse_solver.get_rank() <= solver.get_rank()) return {};
  return format_message(
      "A has rank {} at the cutoff {}, which bounds the rounding errors of the stream, but rank {} at the cutoff {} "
      "for rows of {} entries. Set rank_tolerance to choose one.",
      solver.get_rank(), solver.get_cutoff(), sparse_solver.get_rank(), sparse_solver.get_cutoff(), mean_row_length);
}

template <FloatingScalar T>
Result<T> solve_stream(const StreamState<T>& stream) {
  stream.require_intact();
  const CentredFactor<T> factor(stream.factor, stream.options.ridge > 0);
  typename FactorSolver<T>::Options options{stream.options.ridge, stream.options.rank_tolerance, factor.cols()};
  FactorSolver<T> solver(factor, options);
  std::string failure;
  if (stream.unweighted_rows && stream.factor.get_stored_weights().is_graded())
    failure = verify_graded_solution(stream, factor, options, solver);
  if (failure.empty() && stream.row_count > 0)
    failure = verify_sparse_rank(factor, options, solver, ceil_div(stream.entry_count, stream.row_count));
  if (stream.options.standard_errors) {
    const Index parameter_count = solver.get_rank() + (stream.factor.has_intercept() ? 1 : 0);
    solver.add_standard_errors(stream.effective_row_count - static_cast<double>(parameter_count));
  }

  Result<T> result = solver.get_result();
  if (!failure.empty()) {
    result.status = Status::Stalled;
    result.reason = std::move(failure);
  }
  if (!stream.is_sketched) return result;
  result.method = Method::SketchAndSolve;
  result.backward_error = not_computed<T>;
  if (result.converged()) {
    result.status = Status::Approximate;
    result.reason = format_message("x minimises the residual of a sketch of the {} rows of positive weight.",
                                   stream.factor.get_stored_weights().row_count);
  }
  return result;
}
SKETCHLS_COMPILED(solve_stream);

}  // namespace sketchls::detail
