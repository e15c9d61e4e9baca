#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/precondition/cancellation.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/solvers/ridge/spectrum.hpp>

namespace sketchls::detail {

/// One right-hand side with one ridge, whose square root in working units is `damping`.
struct RidgeCase {
  Index column;
  double damping;
};

/// The singular value decomposition of a problem's data, from which x = V·diag(s/(s² + ridge))·Uᵀb for any ridge.
/// It stores V for a tall A and U for a wide one, and applies the other through A.
template <RealScalar T>
class RidgeDecomposition {
 public:
  /// `problem` has no ridge, has one scale for all its columns, and must outlive this.
  RidgeDecomposition(const Problem<T>& problem, const VectorX<T>& norms)
      : A_(problem.matrix().data()),
        B_(problem.b()),
        b_norms_(problem.b_norms()),
        norms_(norms),
        scale_(problem.matrix().compute_error_scale(norms)),
        norm_(compute_norm(norms)) {
    if (norm_ == 0) {
      spectrum_ = {VectorX<T>(), MatrixX<T>(A_->cols(), 0), MatrixX<T>(0, B_.cols)};
    } else if (A_->rows() >= A_->cols()) {
      spectrum_ = compute_spectrum<T>(*A_, B_, norms, scale_);
    } else if (needs_stored_v(norms, scale_)) {
      MatrixX<T> AB = make_uninitialised_matrix<T>(A_->rows(), A_->cols() + B_.cols);
      A_->read({}, {}, view(AB).middle_cols(0, A_->cols()));
      copy_block<T>(B_, view(AB).middle_cols(A_->cols(), B_.cols));
      spectrum_ = drop_spurious_values(
          *A_, compute_spectrum_from_rows<T>(view(AB), scale_, compute_default_null_cutoff<T>(A_->rows())), scale_);
    } else {
      decompose_transpose(problem);
    }
    may_cancel_ = CancellationCorrector<T>::can_cancel(problem.matrix(), norms, spectrum_.rank());
  }

  [[nodiscard]] const Spectrum<T>& spectrum() const { return spectrum_; }
  [[nodiscard]] View<const T> b() const { return B_; }

  /// U as the product of an operator and a matrix.
  [[nodiscard]] std::pair<OperatorPtr<T>, MatrixX<T>> get_left_vectors() const {
    if (!stores_u_) return {A_, spectrum_.compute_whitening()};
    return {std::make_shared<DenseOperator<T>>(view(spectrum_.V)),
            MatrixX<T>::Identity(spectrum_.rank(), spectrum_.rank())};
  }

  /// A conservative bound on the rounding error in a leverage.
  [[nodiscard]] double bound_leverage_error(double damping) const {
    double growth = 1;
    for (Index k = 0; k < spectrum_.rank(); ++k)
      growth = std::max(growth, spectrum_.error_scales[k] / compute_damped_value(k, damping));
    return 16 * std::sqrt(1.0 + spectrum_.rank()) * epsilon<T> * (spectrum_.is_from_gram ? growth * growth : growth);
  }

  /// √(sₖ² + ridge).
  [[nodiscard]] double compute_damped_value(Index k, double damping) const {
    return std::hypot(spectrum_.s[k], damping);
  }

  /// The solutions without refinement.
  [[nodiscard]] MatrixX<T> solve_unrefined(const std::vector<RidgeCase>& cases) const {
    return multiply_by_v(compute_coordinates(cases));
  }

  /// The solutions, refined against A. Each iteration takes one or two passes for all the cases together.
  [[nodiscard]] Solution<T> solve(const std::vector<RidgeCase>& cases) const {
    constexpr int max_iterations = 4;
    MatrixX<T> Y = compute_coordinates(cases);
    Solution<T> solution;
    solution.method = spectrum_.is_from_gram ? Method::Gram : Method::TallQR;
    solution.X = multiply_by_v(Y);
    solution.backward_errors.resize(Y.cols());
    std::vector<double> column_norms(Y.rows(), norm_ / std::sqrt(static_cast<double>(norms_.size())));
    for (Index k = 0; k < Y.rows() && !stores_u_; ++k)
      column_norms[k] = compute_norm(view(spectrum_.V).col(k), norms_.data());
    for (double previous_error = std::numeric_limits<double>::infinity();; ++solution.iterations) {
      Gradients gradients = compute_gradients(solution.X, Y, cases);
      solution.residual_norms = compute_square_roots(gradients.squared_norms);
      for (Index c = 0; c < Y.cols(); ++c) {
        solution.backward_errors[c] =
            estimate_backward_error(gradients, c, view(solution.X).col(c), cases[c], column_norms);
        for (Index k = 0; k < Y.rows(); ++k) {  // Newton's step
          const double magnitude = compute_damped_value(k, cases[c].damping);
          gradients.G(k, c) = static_cast<T>(gradients.G(k, c) / magnitude / magnitude);
        }
      }
      solution.error = find_max_abs_part(solution.backward_errors.data(), Y.cols());
      if (solution.error <= target_error<T> || solution.error > previous_error / 2 ||
          solution.iterations == max_iterations)
        return solution;
      previous_error = solution.error;
      Y += gradients.G;
      solution.X += multiply_by_v(std::move(gradients.G));
    }
  }

 private:
  /// x = Aᵀ·(…) cancels on a column of far larger norm than most, so such a wide A is copied and factored by columns.
  [[nodiscard]] bool needs_stored_v(const VectorX<T>& norms, const VectorX<T>& scale) const {
    constexpr Index max_dense_entries = Index{1} << 26;
    const Shape& shape = A_->shape();
    if (!shape.has_rows() || shape.rows * shape.cols > std::max(shape.entries, max_dense_entries)) return false;
    std::vector<T> column_norms(norms.begin(), norms.end());
    std::erase(column_norms, 0);
    const auto reference_norm = column_norms.begin() + std::min<Index>(shape.rows, std::ssize(column_norms) - 1);
    std::ranges::nth_element(column_norms, reference_norm, std::greater{});
    return find_max_abs_part(scale) * std::sqrt(std::sqrt(epsilon<T>)) > *reference_norm;
  }

  void decompose_transpose(const Problem<T>& problem) {
    const OperatorPtr<T> transpose = A_->transposed();
    const VectorX<T> norms = compute_operator_column_norms(*transpose);
    const auto mean_norm = static_cast<T>(compute_norm(problem.matrix().settings().offsets.means));
    const SharedReals<T>& roots = problem.regression().root_weights();
    VectorX<T> scale = norms;
    for (Index i = 0; i < scale.size(); ++i)
      scale[i] = std::hypot(norms[i], roots ? mean_norm * (*roots)[i] : mean_norm);
    spectrum_ = compute_spectrum<T>(*transpose, {}, norms, scale);
    spectrum_.C = compute_adjoint_product<T>(view(spectrum_.V), B_);
    stores_u_ = true;
    has_dependent_rows_ = spectrum_.rank() < A_->rows() - (problem.regression().has_intercept() ? 1 : 0);
  }

  /// Vᵀx for each case.
  [[nodiscard]] MatrixX<T> compute_coordinates(const std::vector<RidgeCase>& cases) const {
    MatrixX<T> Y(spectrum_.rank(), std::ssize(cases));
    for (Index c = 0; c < Y.cols(); ++c) {
      for (Index k = 0; k < Y.rows(); ++k) {
        const double magnitude = compute_damped_value(k, cases[c].damping);
        Y(k, c) = static_cast<T>(spectrum_.s[k] / magnitude * spectrum_.C(k, cases[c].column) / magnitude);
      }
    }
    return Y;
  }

  /// V·Y.
  [[nodiscard]] MatrixX<T> multiply_by_v(MatrixX<T> Y) const {
    if (!stores_u_) return compute_product<T>(view(spectrum_.V), view(Y));
    scale_rows(view(Y), compute_reciprocals(spectrum_.s).data(), {});
    const MatrixX<T> dual = compute_product<T>(view(spectrum_.V), view(Y));
    return multiply_adjoint<T>(*A_, view(dual));
  }

  /// The gradients g = Aᵀ(b − Ax) − ridge·x at some points.
  struct Gradients {
    MatrixX<T> G;                  ///< Vᵀg
    VectorX<T> squared_norms;      ///< ‖b − Ax‖²
    MatrixX<T> orthogonal_part{};  ///< g − VVᵀg, if V is stored and does not span every x
  };

  /// Given X and VᵀX.
  [[nodiscard]] Gradients compute_gradients(const MatrixX<T>& X, const MatrixX<T>& coordinates,
                                            const std::vector<RidgeCase>& cases) const {
    MatrixX<T> residuals(stores_u_ ? A_->rows() : 0, X.cols());
    const auto subtract = [&](Index first, View<T> Y, T* sums) {
      for (Index c = 0; c < Y.cols; ++c) {
        for (Index i = 0; i < Y.rows; ++i) Y(i, c) = B_(first + i, cases[c].column) - Y(i, c);
        sums[c] += squared_norm(Y.col(c));
      }
      if (stores_u_) copy_block<T>(Y, view(residuals).middle_rows(first, Y.rows));
    };
    SweepTotals<T> totals = A_->sweep({view(X), !stores_u_ || has_dependent_rows_, X.cols(), subtract});
    const auto add_penalty = [&](MatrixX<T>& G, const MatrixX<T>& at) {
      for (Index c = 0; c < G.cols(); ++c) {
        for (Index i = 0; i < G.rows(); ++i)
          G(i, c) -= static_cast<T>(cases[c].damping * (cases[c].damping * at(i, c)));
      }
    };
    if (!stores_u_) {
      add_penalty(totals.G, X);
      Gradients at{compute_adjoint_product<T>(view(spectrum_.V), view(totals.G)), std::move(totals.sums)};
      if (spectrum_.rank() == X.rows()) return at;
      at.orthogonal_part = std::move(totals.G);
      add_product<T>(view(spectrum_.V), view(at.G), -1, view(at.orthogonal_part));
      return at;
    }
    // Vᵀg is s·Uᵀr, but the errors of U would let in the part of r outside its span. It is also Uᵀ(AAᵀr)/s.
    if (has_dependent_rows_) residuals = multiply<T>(*A_, view(totals.G));
    MatrixX<T> G = compute_adjoint_product<T>(view(spectrum_.V), view(residuals));
    scale_rows(view(G), (has_dependent_rows_ ? compute_reciprocals(spectrum_.s) : spectrum_.s).data(), {});
    add_penalty(G, coordinates);
    return {std::move(G), std::move(totals.sums)};
  }

  /// Karlson and Waldén's estimate for case c: the maximum of those for the unscaled A and for unit columns. The second
  /// approximates the column scaling by the diagonal `column_norms` in the basis V.
  [[nodiscard]] T estimate_backward_error(const Gradients& at, Index c, View<const T> x, RidgeCase ridge,
                                          const std::vector<double>& column_norms) const {
    const double data_residual = std::sqrt(at.squared_norms[c]);
    // Only `lstsq` can trade ‖x‖ against cancellation between columns of large norm.
    const double term_norm = compute_norm(x, (ridge.damping > 0 ? norms_ : scale_).data());
    if (may_cancel_ && term_norm > compute_term_norm_limit<T>(b_norms_[ridge.column]))
      return std::numeric_limits<T>::infinity();
    const double root_n = std::sqrt(static_cast<double>(norms_.size()));
    const double penalty = ridge.damping * compute_norm(x);
    const double residual = std::hypot(data_residual, penalty);
    const double norm = std::hypot(norm_, ridge.damping * root_n);
    const double x_norm = std::hypot(compute_norm(x), b_norms_[ridge.column] / norm);
    const double scaled_x_norm = std::hypot(compute_norm(x, norms_.data()), penalty, b_norms_[ridge.column] / root_n);
    double unscaled_error = 0;
    double scaled_error = 0;
    for (Index k = 0; k < spectrum_.rank(); ++k) {
      const T g = at.G(k, c);
      if (g == 0) continue;
      const double magnitude = compute_damped_value(k, ridge.damping);
      unscaled_error += std::pow(g / std::hypot(magnitude * x_norm, residual) / norm, 2);
      scaled_error += std::pow(
          g / std::hypot(magnitude * scaled_x_norm, residual * std::hypot(column_norms[k], ridge.damping)) / root_n, 2);
    }
    // Outside span(V) only the ridge constrains x. Errors of V leave a gradient there that no step in V can remove.
    for (Index j = 0; j < at.orthogonal_part.rows() && ridge.damping > 0; ++j) {
      const double size = std::hypot(ridge.damping * scaled_x_norm, residual * std::hypot(norms_[j], ridge.damping));
      if (at.orthogonal_part(j, c) != 0) scaled_error += std::pow(at.orthogonal_part(j, c) / size / root_n, 2);
    }
    return static_cast<T>(std::sqrt(std::max(unscaled_error, scaled_error)));
  }

  OperatorPtr<T> A_;
  View<const T> B_;
  VectorX<T> b_norms_;
  VectorX<T> norms_;
  VectorX<T> scale_;  ///< What each column's rounding errors are relative to.
  double norm_;
  Spectrum<T> spectrum_;  ///< That of Aᵀ if `stores_u_`, but with C = UᵀB in either case.
  bool may_cancel_ = false;
  bool stores_u_ = false;
  /// U is stored, and the rows are dependent, so that part of b lies outside its span.
  bool has_dependent_rows_ = false;
};

}  // namespace sketchls::detail
