#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
class ConjugateGradient;

/// Decides when conjugate gradients end. It is evaluated before the first step and after each step, and may also stop
/// single columns.
template <class Criterion, class T>
concept StopCriterion = requires(Criterion& criterion, ConjugateGradient<T>& cg) {
  { criterion.should_stop(cg) } -> std::same_as<bool>;
};

/// Conjugate gradients (Hestenes and Stiefel, 1952) on AᴴA·D = G from D = 0, preconditioned by MMᴴ one factor at a
/// time. Each column has its own recurrence, and all share one fused product a step. Of A it uses only the sweep.
template <FloatingScalar T>
class ConjugateGradient {
 public:
  using Real = RealOf<T>;

  struct Options {
    /// Rounding gives G a null-space component, which no step can remove and which eventually makes the steps diverge.
    /// If this is set, that component is projected out once G is small.
    bool should_deflate = false;
    MatrixX<T>* product = nullptr;  ///< Unless null, A·D is added to it, from the same products that update G.
  };

  ConjugateGradient(const Operator<T>& A, const Preconditioner<T>& M, MatrixX<T> G, Options options = {})
      : A_(A),
        M_(M),
        options_(options),
        G_(std::move(G)),
        D_(make_zero_matrix<T>(G_.rows(), G_.cols())),
        P_(make_zero_matrix<T>(G_.rows(), G_.cols())),
        columns_(G_.cols()) {
    update_directions();
  }

  /// Takes steps until one of the criteria, which are evaluated in order, is met or every column has stopped. Another
  /// call continues the same recurrence.
  template <StopCriterion<T>... Criteria>
  void run(Criteria&&... criteria) {
    while (!(criteria.should_stop(*this) || ...) && is_running()) take_step();
  }

  [[nodiscard]] int step_count() const { return step_count_; }
  [[nodiscard]] Index cols() const { return G_.cols(); }
  [[nodiscard]] const MatrixX<T>& solution() const { return D_; }
  [[nodiscard]] const MatrixX<T>& direction() const { return P_; }
  /// G − AᴴA·D by recurrence, and the norm of Mᴴ times a column of it.
  [[nodiscard]] const MatrixX<T>& residual() const { return G_; }
  [[nodiscard]] double preconditioned_norm(Index c) const { return columns_[c].norm; }
  /// That norm relative to its initial value.
  [[nodiscard]] double reduction(Index c) const { return columns_[c].norm / columns_[c].initial_norm; }

  /// ‖Ad‖², which is the decrease in the squared residual norm.
  [[nodiscard]] double get_squared_product_norm(Index c) const {
    return columns_[c].objective_decrease * std::pow(columns_[c].initial_norm, 2);
  }

  /// A lower bound on 1/σ_min(AM)²: the square of the largest observed factor by which M overestimates ‖Ax‖.
  [[nodiscard]] double inverse_eigenvalue_bound() const { return inverse_eigenvalue_bound_; }

  [[nodiscard]] bool is_running(Index c) const { return columns_[c].running; }
  [[nodiscard]] SKETCHLS_NOINLINE bool is_running() const {
    return std::any_of(columns_.begin(), columns_.end(), [](const ColumnState& column) { return column.running; });
  }

  /// Excludes column c from further steps.
  SKETCHLS_NOINLINE void stop_column(Index c) {
    columns_[c].running = false;
    set_zero(view(P_).col(c));
  }

 private:
  static constexpr Index small_column_limit = 1000;  // below this, a single step may converge

  struct ColumnState {
    double norm = 0;  ///< ‖Mᴴg‖
    double initial_norm = 0;
    double objective_decrease = 0;  ///< ‖Ad‖²/initial_norm²
    bool running = true;
  };

  /// α = ‖Mᴴg‖²/‖Ap‖², d += αp, g −= αAᴴAp.
  SKETCHLS_NOINLINE void take_step() {
    ++step_count_;
    MatrixX<T>* const product = options_.product;
    if (product != nullptr && AP_.size() == 0) AP_ = make_uninitialised_matrix<T>(product->rows(), product->cols());
    const Fused<T> Q = normal_product<T>(A_, view(P_), view(AP_));
    for (Index c = 0; c < cols(); ++c) {
      ColumnState& column = columns_[c];
      const auto alpha = static_cast<Real>(column.norm * column.norm / Q.squared_norms[c]);
      if (!is_finite(alpha)) stop_column(c);
      if (!column.running) continue;
      D_.col(c) += alpha * P_.col(c);
      G_.col(c) -= alpha * Q.G.col(c);
      if (product != nullptr) product->col(c) += alpha * AP_.col(c);
      column.objective_decrease += alpha * std::pow(column.norm / column.initial_norm, 2);
      inverse_eigenvalue_bound_ = std::max({inverse_eigenvalue_bound_, double{alpha}, column.objective_decrease});
    }
    const auto is_small = [](const ColumnState& column) {
      return column.running && column.norm < 1e-3 * column.initial_norm;
    };
    if (options_.should_deflate && (G_.rows() < small_column_limit || std::ranges::any_of(columns_, is_small)))
      M_.project_gradient_onto_row_space(G_);
    update_directions();
  }

  /// β = ‖Mᴴg‖²/‖Mᴴg_previous‖², p ← MMᴴg + βp.
  void update_directions() {
    MatrixX<T> S = M_.solve_adjoint(G_);
    std::vector<double> norms(S.cols());
    for (Index c = 0; c < S.cols(); ++c) norms[c] = compute_column_norm(S, c);
    const MatrixX<T> Z = M_.solve(std::move(S));
    for (Index c = 0; c < Z.cols(); ++c) {
      ColumnState& column = columns_[c];
      if (!column.running) continue;
      const double previous_norm = std::exchange(column.norm, norms[c]);
      if (previous_norm == 0) column.initial_norm = column.norm;
      const auto beta = static_cast<Real>(previous_norm > 0 ? std::pow(column.norm / previous_norm, 2) : 0);
      P_.col(c) = Z.col(c) + beta * P_.col(c);
      if (!(column.norm > 0 && is_finite(column.norm))) stop_column(c);
    }
  }

  const Operator<T>& A_;
  const Preconditioner<T>& M_;
  Options options_;
  MatrixX<T> G_;
  MatrixX<T> D_;
  MatrixX<T> P_;
  MatrixX<T> AP_;
  std::vector<ColumnState> columns_;
  double inverse_eigenvalue_bound_ = 0;
  int step_count_ = 0;
};

}  // namespace sketchls::detail
