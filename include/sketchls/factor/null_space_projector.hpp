#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/level1.hpp>

namespace sketchls::detail {

/// Orthogonal projection, in the unscaled variables, onto the complement of a null space of A. This class permutes and
/// rescales the variables. A subclass represents the basis: `NullSpace` by dense vectors, `MinimumNormProjector` by a
/// pivoted triangular factor, `NestedNullSpace` by vectors on nested ranges, and `ImplicitNullSpace` by a sparse
/// factor.
template <FloatingScalar T>
class NullSpaceProjector {
 public:
  using Real = RealOf<T>;

  virtual ~NullSpaceProjector() = default;

  /// The dimension of the null space.
  [[nodiscard]] virtual Index get_nullity() const = 0;

  /// Projects the null space out of each column of X, which is in the column order and scaling of A. If `is_gradient`,
  /// the columns are vectors such as Aᴴy, which scale inversely to x.
  SKETCHLS_NOINLINE void project_out(MatrixX<T>& X, bool is_gradient) const {
    if (get_nullity() == 0) return;
    if (order_.empty() && column_scale_.size() == 0) return project_unscaled(view(X), is_gradient);
    const Index n = order_.empty() ? X.rows() : std::ssize(order_);
    const Indices order{0, order_.empty() ? nullptr : order_.data()};
    MatrixX<T> Y = make_uninitialised_matrix<T>(n, X.cols());
    const auto for_each_entry = [&](const auto& visit) {
      parallel_ranges(n, compute_grain_size(2 * X.cols()), [&](Index first, Index count) {
        for (Index c = 0; c < X.cols(); ++c) {
          for (Index k = first; k < first + count; ++k) visit(Y(k, c), order[k], c);
        }
      });
    };
    for_each_entry([&](T& y, Index j, Index c) { y = j < X.rows() ? rescale_entry(X(j, c), j, is_gradient) : T{0}; });
    project_unscaled(view(Y), is_gradient);
    for_each_entry([&](T y, Index j, Index c) {
      if (j < X.rows()) X(j, c) = rescale_entry(y, j, !is_gradient);
    });
  }

 protected:
  NullSpaceProjector() = default;
  NullSpaceProjector(const NullSpaceProjector&) = default;
  NullSpaceProjector(NullSpaceProjector&&) noexcept = default;
  NullSpaceProjector& operator=(const NullSpaceProjector&) = default;
  NullSpaceProjector& operator=(NullSpaceProjector&&) noexcept = default;

  /// The unscaled x is `column_scale`∘x; an empty `column_scale` means ones. Only its ratios matter, so its range is
  /// centred on 1 by a power of two.
  NullSpaceProjector(std::vector<Index> order, VectorX<Real> column_scale)
      : order_(std::move(order)), column_scale_(std::move(column_scale)) {
    if (column_scale_.size() == 0) return;
    const auto [min_scale, max_scale] = std::ranges::minmax(std::span(column_scale_.data(), column_scale_.size()));
    multiply_entries(column_scale_, std::ldexp(Real{1}, -(std::ilogb(min_scale) + std::ilogb(max_scale)) / 2));
  }

  /// Projects the null space out of Y, which is in `order_` and in the unscaled variables.
  virtual void project_unscaled(View<T> Y, bool is_gradient) const = 0;

  [[nodiscard]] Real get_column_scale(Index j) const { return column_scale_.size() > 0 ? column_scale_[j] : 1; }

  /// The column of A for each row of the basis; empty for the identity. The basis is zero in the columns that it omits.
  /// An index past the last column is an auxiliary unknown, which is zero before the projection and ignored after it.
  std::vector<Index> order_;

 private:
  [[nodiscard]] T rescale_entry(T entry, Index j, bool should_divide) const {
    if (column_scale_.size() == 0) return entry;
    return should_divide ? entry / column_scale_[j] : entry * column_scale_[j];
  }

  VectorX<Real> column_scale_;
};

}  // namespace sketchls::detail
