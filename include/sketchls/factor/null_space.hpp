#pragma once

#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/factor/null_space_projector.hpp>
#include <sketchls/kernels/triangular.hpp>

namespace sketchls::detail {

/// The span of some dense null vectors N, with their QR factorisation.
template <FloatingScalar T>
class NullSpace final : public NullSpaceProjector<T> {
 public:
  NullSpace() = default;

  NullSpace(MatrixX<T> basis, VectorX<RealOf<T>> column_scale)
      : NullSpaceProjector<T>({}, std::move(column_scale)),
        N_(std::move(basis)),
        R_(make_zero_matrix<T>(N_.cols(), N_.cols())) {
    for (Index c = 0; c < N_.cols(); ++c) {
      for (Index j = 0; j < N_.rows(); ++j) N_(j, c) *= this->get_column_scale(j);
      divide_entries(view(N_).col(c), find_max_abs_part(view(N_).col(c)));
    }
    Q_ = N_;
    run_gram_schmidt(view(Q_), 4 * epsilon<T>, pass_count, view(R_));
  }

  [[nodiscard]] Index get_nullity() const override { return N_.cols(); }

 private:
  static constexpr int pass_count = 2;

  /// Y ← Y − N·R⁻¹QᴴY. Subtracting a combination of N, not of Q, preserves AY to working accuracy however the columns
  /// of A are scaled.
  void project_unscaled(View<T> Y, bool /*is_gradient*/) const override {
    parallel_ranges(Y.cols, compute_grain_size(N_.size(), 64), [&](Index first, Index count) {
      const View<T> block = Y.middle_cols(first, count);
      Multiplier<T> multiplier;
      for (int pass = 0; pass < pass_count; ++pass) {
        MatrixX<T> C = make_zero_matrix<T>(N_.cols(), count);
        subtract_product<T>(view(Q_), block, view(C), true, multiplier);
        solve_triangular<T>(view(R_), view(C));
        multiply_entries(C, -1);
        subtract_product<T>(view(N_), view(C), block, false, multiplier);
      }
    });
  }

  MatrixX<T> N_;
  MatrixX<T> Q_;
  MatrixX<T> R_;
};

}  // namespace sketchls::detail
