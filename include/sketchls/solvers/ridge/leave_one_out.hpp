#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/problem/validation_curve.hpp>
#include <sketchls/solvers/ridge/decomposition.hpp>

namespace sketchls::detail {

/// The exact errors of predicting each row from all the others, for many ridges: 2mn² flops, and 4mn more for each
/// ridge.
///
/// The error of row i is rᵢ/(1 − hᵢ), with residual r and leverage h (Golub, Heath and Wahba 1979). Numerator and
/// denominator are each a part orthogonal to range(A), independent of the ridge, plus a sum over the row of U with
/// weights φₖ = ridge/(sₖ² + ridge). Only the orthogonal part can cancel, so it is recomputed to second order for rows
/// of high leverage.
template <RealScalar T>
class LeaveOneOut {
 public:
  /// `constant` is the weighted column of ones with norm 1, or empty without an intercept. `dampings` is descending.
  LeaveOneOut(const RidgeDecomposition<T>& svd, VectorX<T> constant, const std::vector<double>& dampings)
      : svd_(svd),
        B_(svd.b()),
        constant_(std::move(constant)),
        dampings_(dampings),
        ridge_count_(std::ssize(dampings)),
        filters_(svd.spectrum().rank(), ridge_count_ + 1),
        filter_scales_(ridge_count_) {
    std::tie(left_, right_) = svd.get_left_vectors();
    // Each column of φ is scaled to a largest entry of 1, which keeps its shape as the ridge goes to 0.
    const Index rank = filters_.rows();
    for (Index l = 0; l < ridge_count_ && rank > 0; ++l) {
      const double min_value = svd.compute_damped_value(rank - 1, dampings[l]);
      filter_scales_[l] = static_cast<T>(std::pow(dampings[l] / min_value, 2));
      for (Index k = 0; k < rank; ++k)
        filters_(k, l) = static_cast<T>(std::pow(min_value / svd.compute_damped_value(k, dampings[l]), 2));
    }
    filters_.col(ridge_count_).setOnes();
  }

  /// `ridges` are the user's values of the dampings.
  [[nodiscard]] ValidationCurve compute_errors(const std::vector<double>& ridges) {
    ols_residuals_ = make_uninitialised_matrix<T>(B_.rows, B_.cols);
    high_leverage_rows_.assign(B_.rows, {});
    const auto visit = [this](Index first, View<T> U, T* sums) { add_panel(first, U, sums); };
    const VectorX<T> sums = left_->sweep({view(right_), false, 2 * ridge_count_ * B_.cols, visit}).sums;
    ValidationCurve total(ridges, B_.cols);
    for (Index c = 0; c < B_.cols; ++c) total.add_sums<T>(sums.segment(2 * ridge_count_ * c, 2 * ridge_count_), c);

    constexpr Index batch = 256;
    std::vector<Index> rows;
    for (Index i = 0; i < B_.rows; ++i) {
      if (!high_leverage_rows_[i].empty()) rows.push_back(i);
      if (rows.empty() || (std::ssize(rows) < batch && i + 1 < B_.rows)) continue;
      add_high_leverage_rows(rows, total);
      rows.clear();
    }
    return total;
  }

 private:
  /// A row has high leverage if its 1 − hᵢ without a ridge is below this. There are at most about n such rows.
  static constexpr T min_complement = T{1} / 64;

  /// rᵢ and 1 − hᵢ.
  struct Quotient {
    double residual = 0;
    double complement = 0;
  };

  [[nodiscard]] T get_constant_entry(Index i) const { return constant_.size() > 0 ? constant_[i] : 0; }

  /// The sums over each row of U for 1 − hᵢ, for each ridge and then for φ = 1.
  void sum_leverages(View<const T> U, MatrixX<T>& sums, Multiplier<T>& multiplier) const {
    MatrixX<T> squares = copy_to_matrix<T>(U);
    squares = squares.cwiseAbs2();
    sums.setZero(U.rows, ridge_count_ + 1);
    multiplier.add_product(view(squares), view(filters_), 1, view(sums));
  }

  /// The same for the residuals of right-hand side c.
  void sum_residuals(View<const T> U, Index c, MatrixX<T>& sums, Multiplier<T>& multiplier) const {
    MatrixX<T> weights = filters_;
    scale_rows(view(weights), view(svd_.spectrum().C).at(0, c), {});
    sums.setZero(U.rows, ridge_count_ + 1);
    multiplier.add_product(U, view(weights), 1, view(sums));
  }

  void add_panel(Index first, View<const T> U, T* sums) {
    Multiplier<T> multiplier;
    MatrixX<T> leverages;
    MatrixX<T> residuals;
    sum_leverages(U, leverages, multiplier);
    VectorX<T> complements(U.rows);
    VectorX<T> row_mask = make_constant_vector<T>(U.rows, 1);
    for (Index i = 0; i < U.rows; ++i) {
      complements[i] = 1 - get_constant_entry(first + i) * get_constant_entry(first + i) - leverages(i, ridge_count_);
      if (complements[i] >= min_complement) continue;
      std::vector<T>& row = high_leverage_rows_[first + i];
      for (Index k = 0; k < U.cols; ++k) row.push_back(U(i, k));
      row.push_back(std::exchange(complements[i], 1));
      row_mask[i] = 0;
    }
    for (Index c = 0; c < B_.cols; ++c) {
      sum_residuals(U, c, residuals, multiplier);
      const auto orthogonal = ols_residuals_.col(c).segment(first, U.rows).array();
      for (Index i = 0; i < U.rows; ++i) ols_residuals_(first + i, c) = B_(first + i, c) - residuals(i, ridge_count_);
      for (Index l = 0; l < ridge_count_; ++l) {
        const auto residual = orthogonal + filter_scales_[l] * residuals.col(l).array();
        const auto complement = complements.array() + filter_scales_[l] * leverages.col(l).array();
        residuals.col(l) = row_mask.array() * residual / complement;
      }
      accumulate_errors(view(residuals).middle_cols(0, ridge_count_), sums + 2 * ridge_count_ * c);
    }
  }

  /// With p the component of a row's unit vector orthogonal to range(A), its orthogonal parts are ‖p‖² and
  /// pᵀ(B − UUᵀB). Returns those of each row in a column, and adds Uᵀp to the rows of U, as a step of refinement.
  [[nodiscard]] MatrixX<T> compute_orthogonal_parts(const std::vector<Index>& rows, View<T> U) const {
    const Index width = B_.cols + 1;
    const auto visit = [&](Index first, View<T> P, T* sums) {
      for (Index j = 0; j < P.cols; ++j) {
        const View<T> minus_p = P.col(j);
        if (constant_.size() > 0) axpy(constant_[rows[j]], view(constant_).middle_rows(first, P.rows), minus_p);
        if (rows[j] >= first && rows[j] < first + P.rows) minus_p(rows[j] - first, 0) -= 1;
        sums[j * width] += squared_norm(minus_p);
        for (Index c = 0; c < B_.cols; ++c)
          sums[j * width + c + 1] -= dot(minus_p, view(ols_residuals_).block(first, c, P.rows, 1));
      }
    };
    const MatrixX<T> X = compute_product<T>(view(right_), U.transposed());
    const SweepTotals<T> totals = left_->sweep({view(X), true, width * U.rows, visit});
    add_product<T>(view(totals.G).transposed(), view(right_), -1, U);
    return copy_to_matrix<T>({totals.sums.data(), width, U.rows, 1, width});
  }

  /// The refined terms are used if they agree with the unrefined ones to within the rounding error of those. They
  /// differ if a ridge is so large that the errors of U for small singular values cancel in the unrefined sums.
  void add_high_leverage_rows(const std::vector<Index>& rows, ValidationCurve& total) const {
    const Index rank = filters_.rows();
    const Index count = std::ssize(rows);
    MatrixX<T> U(2 * count, rank);  // the refined rows above the unrefined ones
    for (Index j = 0; j < count; ++j) {
      for (Index k = 0; k < rank; ++k) U(j, k) = U(count + j, k) = high_leverage_rows_[rows[j]][k];
    }
    const MatrixX<T> parts = compute_orthogonal_parts(rows, view(U).middle_rows(0, count));
    const double zero_threshold = svd_.bound_leverage_error(0);
    Multiplier<T> multiplier;
    MatrixX<T> leverages;
    MatrixX<T> residuals;
    sum_leverages(view(U), leverages, multiplier);
    MatrixX<double> errors(count, ridge_count_);
    for (Index c = 0; c < B_.cols; ++c) {
      sum_residuals(view(U), c, residuals, multiplier);
      const double b_norm =
          std::hypot(compute_norm(view(svd_.spectrum().C).col(c)), compute_norm(view(ols_residuals_).col(c)));
      for (Index l = 0; l < ridge_count_; ++l) {
        const double error_bound = svd_.bound_leverage_error(dampings_[l]);
        const auto add_ridge_terms = [&](Index j, Quotient orthogonal) {
          return Quotient{orthogonal.residual + filter_scales_[l] * residuals(j, l),
                          orthogonal.complement + filter_scales_[l] * leverages(j, l)};
        };
        for (Index j = 0; j < count; ++j) {
          Quotient error =
              add_ridge_terms(count + j, {ols_residuals_(rows[j], c), high_leverage_rows_[rows[j]].back()});
          const auto is_within_rounding = [&](Quotient other) {
            return std::abs(other.complement - error.complement) <= error_bound &&
                   std::abs(other.residual - error.residual) <= error_bound * b_norm;
          };
          if (std::sqrt(parts(0, j)) <= zero_threshold && leverages(j, l) > 0 &&
              is_within_rounding(add_ridge_terms(j, {}))) {
            error = {residuals(j, l), leverages(j, l)};  // No orthogonal part, so the filter scale cancels, even at 0.
          } else if (const Quotient refined = add_ridge_terms(j, {parts(c + 1, j), parts(0, j)});
                     is_within_rounding(refined)) {
            error = refined;
          }
          errors(j, l) = error.complement > 0 ? error.residual / error.complement : 0;
        }
      }
      VectorX<double> sums = VectorX<double>::Zero(2 * ridge_count_);
      accumulate_errors(view(errors), sums.data());
      total.add_sums(sums, c);
    }
  }

  const RidgeDecomposition<T>& svd_;
  View<const T> B_;
  VectorX<T> constant_;
  std::vector<double> dampings_;
  Index ridge_count_;
  MatrixX<T> filters_;
  std::vector<T> filter_scales_;  ///< The largest φₖ for each ridge.
  OperatorPtr<T> left_;           ///< U = left·right.
  MatrixX<T> right_;
  MatrixX<T> ols_residuals_;                        ///< B − UUᵀB.
  std::vector<std::vector<T>> high_leverage_rows_;  ///< For such a row, its row of U and then its 1 − hᵢ.
};

}  // namespace sketchls::detail
