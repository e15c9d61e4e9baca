#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/active_set.hpp>
#include <sketchls/operators/submatrix.hpp>
#include <sketchls/regularizers/duality_gap.hpp>
#include <sketchls/regularizers/regularizer.hpp>

namespace sketchls::detail {

/// Gram matrix entries that a solver has already computed, of A or of a sketch of A.
template <RealScalar Real>
struct CachedGram {
  View<const Real> H;
  std::vector<Index> index_of_column;  ///< The index in H of each column of A, or −1; empty for the identity.
  double resolution;                   ///< The smallest singular value, for unit columns, that H resolves.
  double distortion;                   ///< The largest factor by which H may overestimate a squared norm.
};

/// The problem ½‖b − Ax‖² + penalty(x) within bounds, near a point whose gradient is down to rounding error.
///
/// That error is ε‖A‖‖x‖, and where columns nearly cancel it can mask a large gap. But it lies almost entirely in the
/// range of Aᵀ, where it is equivalent to a small perturbation of b. So the exact step from the computed gradient
/// decreases the objective negligibly if x is a minimiser, and otherwise finds a descent direction. An l1 term becomes
/// linear by splitting x into x⁺ and x⁻.
template <RealScalar T>
class LocalModel {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;

  struct Step {
    Vector x;
    double objective_decrease;  ///< A lower bound on the objective decrease from the step to x.
    double gap;                 ///< `objective_decrease` if x is the minimiser; otherwise infinite.
  };

  /// A column at a bound is excluded if no step that decreases the objective by `gap_tolerance` could change its
  /// gradient enough to free it. `term_magnitude` is the magnitude of the terms that cancel in b − Ax.
  LocalModel(const Iterate<Real>& point, const PenaltyWeights<Real>& penalty, const Vector& lower, const Vector& upper,
             const ColumnScales<Real>& scales, double gap_tolerance, double term_magnitude)
      : x_(point.x),
        l2_(penalty.l2),
        residual_norm_(std::sqrt(point.squared_residual)),
        term_magnitude_(term_magnitude) {
    std::vector<Part> parts;
    for (Index j = 0; j < x_.size(); ++j) {
      const double norm = std::hypot(scales.norms[j], std::sqrt(l2_[j]));
      const double margin =
          (std::sqrt(2 * gap_tolerance) + gradient_error_epsilons * epsilon<T> * term_magnitude) * norm;
      const auto add_part = [&](double value, double gradient_entry, double min_value, double max_value) {
        if (norm == 0 || min_value == max_value || (value == min_value && gradient_entry < -margin) ||
            (value == max_value && gradient_entry > margin))
          return;
        if (columns_.empty() || columns_.back() != j) columns_.push_back(j);
        parts.push_back({value, gradient_entry, min_value, max_value, norm,
                         scales.cutoffs[j] * scales.norms[j] + epsilon<Real> * norm});
        column_of_.push_back(std::ssize(columns_) - 1);
      };
      const double gradient_entry = point.g[j] - l2_[j] * x_[j];
      if (penalty.l1[j] == 0) add_part(x_[j], gradient_entry, lower[j], upper[j]);
      if (penalty.l1[j] > 0) add_part(std::max(x_[j], 0.0), gradient_entry - penalty.l1[j], 0, upper[j]);
      if (penalty.l1[j] > 0) add_part(std::min(x_[j], 0.0), gradient_entry + penalty.l1[j], lower[j], 0);
    }
    const auto gather_member = [&](double Part::* member) {
      Vector values(parts.size());
      std::ranges::transform(parts, values.data(), member);
      return values;
    };
    start_ = {Iterate<Real>{gather_member(&Part::value), gather_member(&Part::gradient_entry)},
              gather_member(&Part::lower), gather_member(&Part::upper)};
    scales_ = {gather_member(&Part::norm), gather_member(&Part::null_norm), 1};
  }

  /// An upper bound on the gap from `cached_gram`, in O(k³) for k active columns; infinite if its entries do not
  /// suffice.
  [[nodiscard]] double compute_gap_bound(const CachedGram<Real>& cached_gram) const {
    const Index k = std::ssize(column_of_);
    std::vector<Index> indices(k);
    for (Index p = 0; p < k; ++p)
      indices[p] = cached_gram.index_of_column.empty() ? get_column(p) : cached_gram.index_of_column[get_column(p)];
    if (std::ranges::count(indices, -1) > 0) return unbounded;
    MatrixX<Real> H(k, k);
    for (Index q = 0; q < k; ++q) {
      for (Index p = 0; p <= q; ++p)
        H(p, q) = cached_gram.H(indices[p], indices[q]) + (indices[p] == indices[q] ? l2_[get_column(p)] : 0);
    }
    H = normalise_gram(std::move(H), scales_.inverse_norms);
    const Vector cutoffs = scales_.cutoffs.cwiseMax(cached_gram.resolution);
    return cached_gram.distortion * solve_by_active_set(std::make_unique<GramModel<Real>>(view(H), cutoffs, false)).gap;
  }

  /// The exact step, from a QR factorisation of the active columns; or by passes over A if they exceed `max_columns`.
  [[nodiscard]] Step step(const Operator<T>& A, Index max_columns) const {
    const Index k = std::ssize(columns_);
    if (k == 0) return {x_, 0, 0};
    if (k > max_columns) return solve_by_projected_gradient(A);
    const MatrixX<T> R =
        Submatrix<T>(A, Selection::all(A.rows()), Selection::from_list(columns_)).compute_triangular_factor();
    MatrixX<Real> C = make_zero_matrix<Real>(l2_.isZero(0) ? k : 2 * k, std::ssize(column_of_));
    for (Index p = 0; p < C.cols(); ++p) {
      C.col(p).head(k) = R.col(column_of_[p]).template cast<Real>() * scales_.inverse_norms[p];
      if (C.rows() > k) C(k + column_of_[p], p) = std::sqrt(l2_[get_column(p)]) * scales_.inverse_norms[p];
    }
    return solve_by_active_set(std::make_unique<QrModel<Real>>(view(C), scales_.cutoffs));
  }

 private:
  /// A coefficient, or its positive or negative part.
  struct Part {
    double value, gradient_entry, lower, upper, norm, null_norm;
  };

  [[nodiscard]] Index get_column(Index part) const { return columns_[column_of_[part]]; }

  /// Adds each part's change to its coefficient, so that one that ends on a bound does so exactly.
  [[nodiscard]] Vector combine_parts(Vector x, const Vector& from, const Vector& to) const {
    for (Index p = 0; p < from.size(); ++p) x[get_column(p)] -= from[p];
    for (Index p = 0; p < from.size(); ++p) x[get_column(p)] += to[p];
    return x;
  }

  /// The gradient norm that is attributable to a rounding-level backward error in A.
  [[nodiscard]] double compute_gradient_tolerance(double decrease) const {
    return gradient_error_epsilons * epsilon<T> * (residual_norm_ + std::sqrt(decrease)) * std::sqrt(column_of_.size());
  }

  [[nodiscard]] Step solve_by_active_set(std::unique_ptr<QuadraticModel<Real>> model) const {
    BoxPoint<Real> point = start_;
    const auto result =
        ActiveSet<Real>(std::move(model), point.x.size()).step(point, scales_, epsilon<T> * residual_norm_);
    const double decrease = result.decrement * result.decrement;
    // Along a null vector only the penalty changes, and the step cannot much exceed the norm of x.
    const double null_space_decrease =
        std::max(result.dependent_gradient_norm - compute_gradient_tolerance(decrease), 0.0) * term_magnitude_;
    return {combine_parts(x_, start_.x, point.x), decrease,
            result.gradient_norm <= compute_gradient_tolerance(decrease) ? decrease + null_space_decrease : unbounded};
  }

  /// Projected gradient iteration on the step s itself, whose gradient has an error of only ε‖A‖‖s‖.
  [[nodiscard]] Step solve_by_projected_gradient(const Operator<T>& A) const {
    constexpr int max_passes = 1000;
    const Vector zero = Vector::Zero(start_.x.size());
    BoxPoint<Real> s{Iterate<Real>{zero, start_.g}, start_.lower - start_.x, start_.upper - start_.x};
    const auto project = [&](const Vector& v, const Vector&) { return s.project(v); };
    const auto evaluate = [&](const Vector& trial, const Iterate<Real>&) {
      const VectorX<T> full_step = combine_parts(Vector::Zero(x_.size()), zero, trial).template cast<T>();
      const MatrixX<T> G = normal_product<T>(A, view(full_step)).G;
      Iterate<Real> next{trial, start_.g};
      for (Index p = 0; p < trial.size(); ++p)
        next.g[p] -= G(get_column(p), 0) + l2_[get_column(p)] * full_step[get_column(p)];
      return next;
    };
    ProximalGradient<Real> method(scales_.norms.cwiseAbs2());
    double decrease = 0;
    bool has_converged = false;
    for (int pass = 0; pass < max_passes && !has_converged; ++pass) {
      method.step(s, project, evaluate, epsilon<T> * (residual_norm_ + s.x.cwiseProduct(scales_.norms).norm()));
      decrease = std::abs(s.x.dot(start_.g));
      has_converged = compute_error_norms(s, scales_, 0).g <= compute_gradient_tolerance(decrease);
    }
    return {combine_parts(x_, start_.x, start_.project(start_.x + s.x)), decrease,
            has_converged ? decrease : unbounded};
  }

  Vector x_;
  Vector l2_;
  double residual_norm_;
  double term_magnitude_;
  std::vector<Index> columns_;    ///< The active columns, in increasing order.
  std::vector<Index> column_of_;  ///< Each part's index in `columns_`.
  BoxPoint<Real> start_;
  ColumnScales<Real> scales_;
};

}  // namespace sketchls::detail
