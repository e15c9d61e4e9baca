#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <sketchls/factor/null_space_projector.hpp>
#include <sketchls/factor/rank_policy.hpp>
#include <sketchls/factor/sparse/bordered_factor.hpp>
#include <sketchls/factor/sparse/cgls.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

/// A null space whose explicit basis would be far larger than the factor, represented as N = (I − MMᴴAᴴA)ᵗ·W. W holds
/// the vectors of the dropped pivots and is applied by one triangular solve; t steps of refinement make them null. Each
/// projection is an iterative solve.
template <FloatingScalar T>
class ImplicitNullSpace final : public NullSpaceProjector<T> {
 public:
  ImplicitNullSpace(BorderedFactor<T>& factor, const Array<int>& order)
      : NullSpaceProjector<T>({order.begin(), order.end()}, factor.system().copy_column_scale()),
        factor_(factor),
        root_(factor.analysis().root()),
        unscaled_norms_(factor.system().compute_unscaled_norms(order)) {
    for (const auto& pivot : factor.sparse_factor().get_dropped_pivots(root_)) {
      if (factor.system().inverse_error_scale[order[pivot.column]] > 0) columns_.push_back(pivot.column);
    }
  }

  [[nodiscard]] Index get_nullity() const override { return std::ssize(columns_); }

  /// Whether a random combination of the vectors is null, and so short that it cannot hide one that is not.
  bool is_clearly_null(Poll should_stop) {
    const double max_norm = 2 * std::sqrt(static_cast<double>(factor_.cols()));
    constexpr double max_norm_ratio = 8;  // a longer one shows that the other columns are ill conditioned
    const MatrixX<T> z = multiply_basis(make_random_signs<T>(get_nullity(), 1));
    return compute_norm(z) <= max_norm_ratio * max_norm && test_combination(default_seed, max_norm, should_stop).first;
  }

  /// Tests all the vectors at once by a random combination. While that is not null, the vector with the largest
  /// contribution moves to the border. Returns false if more than `max_ambiguous_count` move, or if a test projection
  /// does not converge.
  bool determine_rank(Index max_ambiguous_count, Poll should_stop) {
    for (Index moved_count = 0;; ++moved_count) {
      auto [is_null, normal_product] =
          test_combination(moved_count, std::numeric_limits<double>::infinity(), should_stop);
      if (should_stop()) return false;
      if (is_null) {
        MatrixX<T> x = make_random_matrix<T>(factor_.cols(), 1);
        return project_iteratively(x, should_stop);
      }
      if (moved_count == max_ambiguous_count) return false;
      refinement_count_ = 0;
      const MatrixX<T> contributions = multiply_basis_adjoint(std::move(normal_product));
      Index max_index = 0;
      for (Index k = 1; k < get_nullity(); ++k) {
        if (std::norm(contributions(k, 0)) > std::norm(contributions(max_index, 0))) max_index = k;
      }
      MatrixX<T> unit_vector = make_zero_matrix<T>(get_nullity(), 1);
      unit_vector(max_index, 0) = 1;
      if (factor_.extract_null_vectors(multiply_basis(unit_vector), should_stop).cols() > 0) return false;
      columns_.erase(columns_.begin() + max_index);
    }
  }

 private:
  /// Raises `refinement_count_` until a random combination z of the vectors is null, with ‖z‖ counted as at most
  /// `max_norm`. Returns whether it is, and AᴴAz.
  std::pair<bool, MatrixX<T>> test_combination(Seed seed, double max_norm, Poll should_stop) {
    constexpr int max_refinements = 4;
    const MatrixX<T> weights = make_random_matrix<T>(get_nullity(), 1, seed);
    refinement_count_ = 0;
    for (MatrixX<T> z = multiply_basis(weights);; ++refinement_count_) {
      auto [norms, G] = factor_.multiply(view(z));
      const bool is_null = norms[0] <= rank_band_lower * factor_.system().cutoff * std::min(compute_norm(z), max_norm);
      if (is_null || refinement_count_ == max_refinements || should_stop()) return {is_null, std::move(G)};
      factor_.apply_inverse_gram(G);
      axpy(-1, G, z);
    }
  }

  void project_unscaled(View<T> Y, bool /*is_gradient*/) const override {
    for (Index c = 0; c < Y.cols; ++c) {
      MatrixX<T> x = copy_to_matrix<T>(Y.col(c));
      project_iteratively(x, no_cancellation);
      copy_block<T>(view(x), Y.col(c));
    }
  }

  /// `project_unscaled` for one column. Returns whether the iteration converged or was stopped.
  bool project_iteratively(MatrixX<T>& x, Poll should_stop) const {
    constexpr int max_steps = 3000;
    constexpr double relative_tolerance = 1e-12;
    // With this scaling N contains an identity block, so the gradient norm bounds the remaining null component.
    const auto scale_coefficients = [&](MatrixX<T> c) {
      for (Index k = 0; k < c.rows(); ++k) c(k, 0) /= unscaled_norms_[columns_[k]];
      return c;
    };
    const auto apply = [&](MatrixX<T> c) {
      MatrixX<T> z = multiply_basis(scale_coefficients(std::move(c)));
      scale_rows(view(z), unscaled_norms_.data(), {});
      return z;
    };
    const auto apply_adjoint = [&](MatrixX<T> r) {
      scale_rows(view(r), unscaled_norms_.data(), {});
      return scale_coefficients(multiply_basis_adjoint(std::move(r)));
    };
    const double absolute_tolerance = epsilon<T> * compute_norm(x);
    return run_cgls<T>(x, apply, apply_adjoint, max_steps, [&](double norm, double gradient_norm) {
      return should_stop() || gradient_norm <= relative_tolerance * norm + absolute_tolerance;
    });
  }

  /// N·c.
  [[nodiscard]] MatrixX<T> multiply_basis(const MatrixX<T>& c) const {
    MatrixX<T> z = make_zero_matrix<T>(factor_.cols(), 1);
    for (Index k = 0; k < get_nullity(); ++k) z(columns_[k], 0) = c(k, 0);
    factor_.sparse_factor().solve_backward(root_, view(z));
    for (int step = 0; step < refinement_count_; ++step) factor_.apply_refinement_step(z);
    return z;
  }

  /// Nᴴ·g.
  [[nodiscard]] MatrixX<T> multiply_basis_adjoint(MatrixX<T> g) const {
    for (int step = 0; step < refinement_count_; ++step) {
      MatrixX<T> z = g;
      factor_.apply_inverse_gram(z);
      axpy(-1, factor_.multiply(view(z)).G, g);
    }
    factor_.sparse_factor().solve_forward(root_, view(g));
    MatrixX<T> c(get_nullity(), 1);
    for (Index k = 0; k < get_nullity(); ++k) c(k, 0) = g(columns_[k], 0);
    return c;
  }

  BorderedFactor<T>& factor_;
  int root_;
  Array<double> unscaled_norms_;
  Array<int> columns_;
  int refinement_count_ = 0;
};

}  // namespace sketchls::detail
