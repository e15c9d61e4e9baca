#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/kernels/simd.hpp>
#include <sketchls/kernels/vectors.hpp>

namespace sketchls::detail {

/// A sampled row a, which adds weight·(target − a·d)·aᴴ to the iterate d.
template <FloatingScalar T>
struct SampledRow {
  const T* value = nullptr;     ///< Conjugated, if the row is dense.
  const int* column = nullptr;  ///< Null if the row is dense.
  Index size = 0;
  RealOf<T> weight = 0;
  T target = 0;
  T u = 0;  ///< A centred sparse row is its stored entries minus u·vᵀ.
};

/// The inner loop of stochastic gradient descent: d ← d + step·(full_gradient + the terms of a batch of rows).
/// The dense terms, in `full_gradient` and v, are deferred and added to d only once in n rows, when the running mean is
/// updated too. A step therefore costs time proportional to the stored entries of its rows.
template <FloatingScalar T>
class SgdStepper {
 public:
  using Real = RealOf<T>;

  /// v is empty unless the rows are sparse and centred.
  SgdStepper(Index n, Index batch_size, const VectorX<T>& v)
      : batch_size_(batch_size),
        d_(VectorX<T>::Zero(n)),
        iterate_sum_(d_),
        coefficients_(batch_size),
        v_bar_(v.conjugate()),
        v_squared_norm_(v.squaredNorm()),
        v_dot_rows_(batch_size) {}

  [[nodiscard]] VectorX<T>& iterate() { return d_; }

  /// Starts an epoch of `row_count` rows, of which the last `averaged_rows` count towards the mean. `full_gradient` may
  /// be empty.
  void start_epoch(double step, const VectorX<T>& full_gradient, Index row_count, Index averaged_rows) {
    step_ = static_cast<Real>(step);
    gradient_step_ = full_gradient * step_;
    remaining_rows_ = row_count;
    averaged_rows_ = averaged_rows;
    iterate_sum_.setZero();
    summed_iterate_count_ = 0;
    v_dot_gradient_step_ = gradient_step_.size() > 0 ? dot_with_v(gradient_step_) : T{0};
    v_dot_d_ = dot_with_v(d_);
  }

  /// The mean of the iterates, at the end of the epoch.
  [[nodiscard]] VectorX<T> compute_mean_iterate() const {
    return iterate_sum_ / static_cast<Real>(summed_iterate_count_);
  }

  /// `rows.size()` is a multiple of the batch size.
  void process_rows(std::span<const SampledRow<T>> rows) {
    const Index period = round_up(std::max<Index>(d_.size(), 16), batch_size_);
    for (Index first = 0; first < std::ssize(rows);) {
      const Index count = std::min(std::ssize(rows) - first, period - deferred_rows_);
      const bool is_sparse = rows[first].column != nullptr;
      (this->*(is_sparse ? &SgdStepper::take_steps<true> : &SgdStepper::take_steps<false>))(rows.subspan(first), count);
      first += count;
      remaining_rows_ -= count;
      if ((deferred_rows_ += count) == period || remaining_rows_ == 0) apply_deferred_terms();
    }
  }

 private:
  [[nodiscard]] T dot_with_v(const VectorX<T>& x) const { return dot(v_bar_.data(), x.data(), v_bar_.size()); }

  void apply_deferred_terms() {
    const Index batch_count = std::exchange(deferred_rows_, 0) / batch_size_;
    add_multiple(d_.data(), T{static_cast<Real>(batch_count)}, gradient_step_.data(), gradient_step_.size());
    add_multiple(d_.data(), std::exchange(deferred_v_coefficient_, T{0}), v_bar_.data(), v_bar_.size());
    v_dot_d_ = dot_with_v(d_);
    if (remaining_rows_ >= averaged_rows_ && remaining_rows_ > 0) return;
    add_multiple(iterate_sum_.data(), T{1}, d_.data(), d_.size());
    ++summed_iterate_count_;
  }

  template <bool Sparse>
  static SKETCHLS_INLINE T dot_with_row(const SampledRow<T>& row, const T* x) {
    if constexpr (!Sparse) return dot(row.value, x, row.size);
    T sum = 0;
    for (Index p = 0; p < row.size; ++p) sum += multiply_scalars(row.value[p], x[row.column[p]]);
    return sum;
  }

  template <bool Sparse>
  void take_steps(std::span<const SampledRow<T>> rows, Index count) {
    constexpr Index prefetch_distance = Sparse ? 12 : 2;
    constexpr Index entries_per_cache_line = 64 / sizeof(T);
    const bool is_centred = Sparse && v_bar_.size() > 0;
    T* d = d_.data();
    Index deferred_batches = deferred_rows_ / batch_size_;
    for (Index first = 0; first < count; first += batch_size_, ++deferred_batches) {
      for (Index k = 0; k < batch_size_; ++k) {
        const SampledRow<T>& upcoming_row = rows[std::min(first + k + prefetch_distance, std::ssize(rows) - 1)];
        const Index prefetch_size = std::min(upcoming_row.size, 32 * entries_per_cache_line);
        for (Index p = 0; p < prefetch_size + entries_per_cache_line; p += entries_per_cache_line)
          prefetch(upcoming_row.value, std::min(p, prefetch_size));
        for (Index p = 0; Sparse && p < prefetch_size + 16; p += 16)
          prefetch(upcoming_row.column, std::min(p, prefetch_size));

        const SampledRow<T>& row = rows[first + k];
        T target = row.target;
        if (gradient_step_.size() > 0)
          target -= static_cast<Real>(deferred_batches) * dot_with_row<Sparse>(row, gradient_step_.data());
        if (is_centred) {
          const T row_dot_v = dot_with_row<Sparse>(row, v_bar_.data());
          target -= multiply_scalars(deferred_v_coefficient_, row_dot_v) -
                    multiply_scalars(row.u, v_dot_d_ + static_cast<Real>(deferred_batches) * v_dot_gradient_step_);
          v_dot_rows_[k] = conjugate(row_dot_v - row.u * v_squared_norm_);
        }
        coefficients_[k] = (target - dot_with_row<Sparse>(row, d)) * (step_ * row.weight);
      }
      for (Index k = 0; k < batch_size_; ++k) {
        const SampledRow<T> row = rows[first + k];
        const T coefficient = coefficients_[k];
        if (is_centred) {
          deferred_v_coefficient_ -= multiply_scalars(coefficient, conjugate(row.u));
          v_dot_d_ += multiply_scalars(coefficient, v_dot_rows_[k]);
        }
        if constexpr (!Sparse) add_multiple(d, coefficient, row.value, row.size);
        for (Index p = 0; Sparse && p < row.size; ++p)
          d[row.column[p]] += multiply_scalars(coefficient, conjugate(row.value[p]));
      }
    }
  }

  Index batch_size_;
  VectorX<T> d_;
  VectorX<T> iterate_sum_;
  VectorX<T> gradient_step_;
  std::vector<T> coefficients_;
  Real step_ = 0;
  Index remaining_rows_ = 0;
  Index averaged_rows_ = 0;
  Index deferred_rows_ = 0;
  Index summed_iterate_count_ = 0;

  VectorX<T> v_bar_;
  Real v_squared_norm_;
  std::vector<T> v_dot_rows_;     ///< vᵀaᴴ for the rows of a batch.
  T deferred_v_coefficient_ = 0;  ///< The multiple of v̄ that is yet to be added to d_.
  T v_dot_d_ = 0;                 ///< vᵀd, excluding the deferred gradient steps.
  T v_dot_gradient_step_ = 0;
};

}  // namespace sketchls::detail
