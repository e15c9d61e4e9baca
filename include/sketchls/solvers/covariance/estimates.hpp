#pragma once

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/problem/problem.hpp>

namespace sketchls::detail {

/// The number of rows of positive weight, over all processes.
template <FloatingScalar T>
Index count_observations(const Regression<T>& regression) {
  Index rows = regression.root_weights() ? count_positive(*regression.root_weights()) : regression.matrix()->rows();
  sum_across(regression.matrix()->shape().team, &rows, 1);
  return rows;
}

/// Selected coefficients, optionally followed by the intercept. In working units each is ℓᴴx, plus the mean of b
/// for the intercept. It depends on b through its influence y = A(AᴴA)⁺ℓ, to which the mean adds a part outside the
/// range of A.
template <FloatingScalar T>
class Estimates {
 public:
  using Real = RealOf<T>;

  /// Empty `columns` selects all coefficients, and `root_weight` is the norm of the weighted column of ones.
  /// Without the intercept, `root_weight` is 0 and `means` is empty.
  Estimates(const Problem<T>& problem, std::vector<Index> columns, VectorX<T> means, Real root_weight)
      : problem_(problem),
        columns_(std::move(columns)),
        intercept_functional_(std::move(means)),
        has_intercept_(root_weight > 0),
        mean_influence_(has_intercept_ ? 1 / root_weight : 0) {
    if (columns_.empty()) {
      columns_.resize(problem.cols());
      std::ranges::iota(columns_, 0);
    }
    for (Index j = 0; j < intercept_functional_.size(); ++j)
      intercept_functional_[j] = -conjugate(intercept_functional_[j]) * problem.get_column_scale(j);
  }

  Estimates(const Problem<T>& problem, std::vector<Index> columns, bool intercept)
      : Estimates(problem, std::move(columns), intercept ? problem.regression().column_means() : VectorX<T>(),
                  intercept ? std::sqrt(problem.regression().total_weight()) : 0) {}

  [[nodiscard]] Index count() const { return std::ssize(columns_) + (has_intercept_ ? 1 : 0); }
  [[nodiscard]] bool is_intercept(Index e) const { return e == std::ssize(columns_); }
  /// The norm of the part of an influence that comes from the mean of b.
  [[nodiscard]] Real get_mean_influence(Index e) const { return is_intercept(e) ? mean_influence_ : 0; }

  /// A standard error of estimate e in the user's units, for a response that was multiplied by `b_unit`.
  [[nodiscard]] Real to_user_units(Real error, Index e, Real b_unit) const {
    return std::ldexp(error,
                      (is_intercept(e) ? 0 : std::ilogb(problem_.get_column_scale(columns_[e]))) - std::ilogb(b_unit));
  }

  /// ℓᴴx for estimate e and column c of X.
  [[nodiscard]] T apply_functional(Index e, const MatrixX<T>& X, Index c) const {
    return is_intercept(e) ? dot(intercept_functional_, view(X).col(c)) : X(columns_[e], c);
  }

  /// The matrix whose column e is the functional ℓ of estimate e.
  [[nodiscard]] MatrixX<T> make_functionals() const {
    MatrixX<T> L = make_zero_matrix<T>(problem_.cols(), count());
    for (Index e = 0; e < std::ssize(columns_); ++e) L(columns_[e], e) = 1;
    if (has_intercept_) copy_block<T>(view(intercept_functional_), view(L).col(count() - 1));
    return L;
  }

 private:
  const Problem<T>& problem_;
  std::vector<Index> columns_;
  VectorX<T> intercept_functional_;
  bool has_intercept_;
  Real mean_influence_;
};

}  // namespace sketchls::detail
