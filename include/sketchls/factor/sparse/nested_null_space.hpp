#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/view.hpp>
#include <sketchls/factor/gram_schmidt.hpp>
#include <sketchls/factor/null_space_projector.hpp>
#include <sketchls/factor/rank_policy.hpp>
#include <sketchls/factor/sparse/system.hpp>

namespace sketchls::detail {

/// Null vectors that are orthonormal in the unscaled variables. With the columns in `order`, each vector is zero
/// outside one range, and any two ranges are nested or disjoint, like subtrees. Gram–Schmidt from inner to outer ranges
/// preserves the ranges, so thousands of local null vectors take little memory.
/// Vectors are passed and returned as coefficients of the scaled columns, in `order`.
template <FloatingScalar T>
class NestedNullSpace final : public NullSpaceProjector<T> {
 public:
  NestedNullSpace() = default;

  NestedNullSpace(const SparseSystem<T>& system, const Array<int>& order)
      : NullSpaceProjector<T>({order.begin(), order.end()}, system.copy_column_scale()),
        unscaled_norms_(system.compute_unscaled_norms(order)),
        cutoff_(system.cutoff) {}

  [[nodiscard]] Index get_nullity() const override { return local_count_ - excluded_.cols() + global_.cols(); }

  /// Adds vectors on the range that starts at `first`, which must contain or follow each earlier range. If
  /// orthogonalisation causes cancellation, `recheck` is called to refine them, and may drop some.
  void add_local_vectors(Index first, MatrixX<T> X, FunctionRef<void(MatrixX<T>&)> recheck = [](MatrixX<T>&) {}) {
    constexpr int max_rechecks = 2;
    for (int round = 0; X.cols() > 0; ++round) {
      convert_to_unscaled(view(X), first);
      const double norm_fraction = orthonormalise_columns(view(X), 0, [&] {
        for (auto panel = panels_.rbegin(); panel != panels_.rend() && panel->first_row >= first; ++panel) {
          project_out_span<T>(view(panel->Q), view(X).middle_rows(panel->first_row - first, panel->Q.rows()));
        }
      });
      if (norm_fraction > cancellation_threshold || round == max_rechecks) break;
      convert_to_scaled(view(X), first);
      recheck(X);
    }
    if (X.cols() == 0) return;
    panels_.push_back({first, local_count_, std::move(X)});
    local_count_ += panels_.back().Q.cols();
  }

  /// Removes the few combinations of the local vectors that are not orthogonal to the columns of C, and returns them.
  MatrixX<T> exclude_nonorthogonal(MatrixX<T> C) {
    constexpr double dependence_tolerance = 1e-14;
    convert_to_scaled(view(C), 0);
    MatrixX<T> V = compute_local_coefficients(view(C));
    orthonormalise_columns(view(V), dependence_tolerance);
    excluded_ = V.rows() > 0 ? remove_zero_columns(std::move(V)) : MatrixX<T>();
    MatrixX<T> X = make_zero_matrix<T>(C.rows(), excluded_.cols());
    subtract_local_combinations(view(excluded_), view(X));
    convert_to_scaled(view(X), 0);
    return X;
  }

  /// Sets the vectors on all the columns. Must be called at most once, after every `add_local_vectors`.
  void set_global_vectors(MatrixX<T> X) {
    convert_to_unscaled(view(X), 0);
    orthonormalise_columns(view(X), 0, [&] { project_out_local_vectors(view(X)); });
    global_ = std::move(X);
  }

  /// The same space, with the projection that is orthogonal for unit columns. Null if that basis would be inaccurate.
  [[nodiscard]] std::unique_ptr<NestedNullSpace> make_equilibrated() const {
    if (excluded_.cols() > 0) return nullptr;
    auto other = std::make_unique<NestedNullSpace>();
    other->unscaled_norms_.assign(unscaled_norms_.size(), 1);
    bool is_accurate = true;
    const auto add_vectors = [&](Index first, MatrixX<T> X) {
      convert_to_scaled(view(X), first);
      other->add_local_vectors(first, std::move(X), [&](MatrixX<T>&) { is_accurate = false; });
    };
    for (const Panel& panel : panels_) add_vectors(panel.first_row, panel.Q);
    add_vectors(0, global_);
    return is_accurate ? std::move(other) : nullptr;
  }

  /// Projects the space out of Y, which is in `order` and in the variables of this basis.
  void project_ordered(View<T> Y) const { project_out_local_vectors(Y); }

 private:
  /// Local vectors with the same range.
  struct Panel {
    Index first_row;
    Index first_vector;
    MatrixX<T> Q;

    [[nodiscard]] View<T> get_range(View<T> X) const { return X.middle_rows(first_row, Q.rows()); }
    [[nodiscard]] View<T> get_coefficients(View<T> C) const { return C.middle_rows(first_vector, Q.cols()); }
  };

  void project_unscaled(View<T> Y, bool /*is_gradient*/) const override {
    for (int pass = 0; pass < 2; ++pass) {
      project_out_local_vectors(Y);
      project_out_span<T>(view(global_), Y);
    }
  }

  /// The rows of X start at position `first` of `order`. Entries at rounding level are set to zero first, unless they
  /// sum to more than the rank band: on a column of small norm they could dominate the unscaled vector.
  void convert_to_unscaled(View<T> X, Index first) const {
    for (Index c = 0; c < X.cols; ++c) {
      const std::span entries(X.at(0, c), X.rows);
      const double squared_cutoff = cutoff_ * cutoff_ * squared_norm(X.col(c));
      const auto is_negligible = [&](T x) {
        return std::norm(x) <= rank_band_lower * rank_band_lower * squared_cutoff;
      };
      double negligible_sum = 0;
      for (const T x : entries) negligible_sum += is_negligible(x) ? std::norm(x) : 0;
      if (negligible_sum <= rank_band_upper * rank_band_upper * squared_cutoff)
        std::ranges::replace_if(entries, is_negligible, T{0});
    }
    scale_rows(X, unscaled_norms_.data(), {first});
  }

  /// The inverse of `convert_to_unscaled`, followed by normalisation.
  void convert_to_scaled(View<T> X, Index first) const {
    for (Index c = 0; c < X.cols; ++c) {
      for (Index k = 0; k < X.rows; ++k) X(k, c) /= unscaled_norms_[first + k];
    }
    normalise_columns(X);
  }

  /// QᴴX, where Q holds all the local vectors.
  [[nodiscard]] MatrixX<T> compute_local_coefficients(View<T> X) const {
    MatrixX<T> C(local_count_, X.cols);
    for (const Panel& panel : panels_)
      compute_dot_products<T>(view(panel.Q), panel.get_range(X), panel.get_coefficients(view(C)));
    return C;
  }

  /// X −= QC.
  void subtract_local_combinations(View<T> C, View<T> X) const {
    for (const Panel& panel : panels_)
      add_column_combinations<T>(-1, view(panel.Q), panel.get_coefficients(C), panel.get_range(X));
  }

  void project_out_local_vectors(View<T> X) const {
    if (excluded_.cols() == 0) {
      for (const Panel& panel : panels_) project_out_span<T>(view(panel.Q), panel.get_range(X));
      return;
    }
    MatrixX<T> C = compute_local_coefficients(X);
    project_out_span<T>(view(excluded_), view(C));
    subtract_local_combinations(view(C), X);
  }

  Array<double> unscaled_norms_;
  double cutoff_ = 0;
  std::vector<Panel> panels_;
  Index local_count_ = 0;
  MatrixX<T> excluded_;  ///< Orthonormal combinations of the local vectors that are not null.
  MatrixX<T> global_;
};

}  // namespace sketchls::detail
