#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/copies.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

/// Helmert's orthonormal basis U of the vectors of K entries that sum to zero. Column c is (1, …, 1, −(c + 1), 0, …),
/// normalised. A product takes O(K) operations.
template <RealScalar T>
class HelmertBasis {
 public:
  explicit HelmertBasis(Index class_count) {
    for (Index c = 1; c < class_count; ++c)
      scale_.push_back(static_cast<T>(1 / std::sqrt(static_cast<double>(c * (c + 1)))));
  }

  [[nodiscard]] Index get_class_count() const { return cols() + 1; }
  [[nodiscard]] Index cols() const { return std::ssize(scale_); }

  /// values = U·contrasts, where the entries of `contrasts` are `stride` apart.
  void expand(const T* contrasts, Index stride, T* values) const {
    T sum = 0;
    for (Index c = cols() - 1; c >= 0; --c) {
      const T term = scale_[c] * contrasts[c * stride];
      values[c + 1] = sum - static_cast<T>(c + 1) * term;
      sum += term;
    }
    values[0] = sum;
  }

  /// contrasts = Uᵀ·values.
  void contract(const T* values, T* contrasts, Index stride) const {
    T sum = 0;
    for (Index c = 0; c < cols(); ++c) {
      sum += values[c];
      contrasts[c * stride] = scale_[c] * (sum - static_cast<T>(c + 1) * values[c + 1]);
    }
  }

  /// contrasts = Uᵀ(eₖ − q), for probabilities q, or zeros if that is null. No term cancels, so a contrast that is
  /// equal on the classes of positive probability gives an exact zero, and not a column of rounding errors.
  void contract_difference(Index k, const T* q, T* contrasts) const {
    T later_sum = q != nullptr ? 0 : 1;
    for (Index c = cols() - 1; c >= 0; --c) {
      contrasts[c] = later_sum;  // of the classes after c + 1
      later_sum += q != nullptr ? q[c + 1] : 0;
    }
    T earlier_sum = 0;
    for (Index c = 0; c < cols(); ++c) {
      earlier_sum += q != nullptr ? q[c] : 0;
      const T last_entry = -static_cast<T>(c + 1);
      const T entry = k <= c ? 1 : k == c + 1 ? last_entry : 0;
      contrasts[c] = scale_[c] * (earlier_sum * (entry - 1) + (q != nullptr ? q[c + 1] : 0) * (entry - last_entry) +
                                  contrasts[c] * entry);
    }
  }

  /// Z·Uᵀ, which has a column for each class.
  [[nodiscard]] MatrixX<T> expand_columns(View<const T> Z) const {
    MatrixX<T> transposed(get_class_count(), Z.rows);
    for (Index j = 0; j < Z.rows; ++j) expand(Z.data + j * Z.row_stride, Z.col_stride, &transposed(0, j));
    return copy_to_matrix<T>(view(transposed).transposed());
  }

  /// X·U, which has a column for each contrast.
  [[nodiscard]] MatrixX<T> contract_columns(View<const T> X) const {
    const MatrixX<T> transposed = copy_to_matrix<T>(X.transposed());
    MatrixX<T> Z(X.rows, cols());
    for (Index j = 0; j < X.rows && cols() > 0; ++j) contract(&transposed(0, j), &Z(j, 0), X.rows);
    return Z;
  }

 private:
  std::vector<T> scale_;
};

/// The linear predictors of a multinomial model, as an operator on the vectorised (n + 1)×(K − 1) matrix Z of
/// contrasts, whose last row is that of the intercept. With η = [A 1]·Z·Uᵀ, row i·K + k is ηᵢₖ − Σₗ qᵢₗηᵢₗ. For the
/// class probabilities as q, its Gram matrix under those weights is the Hessian.
template <RealScalar T>
class ClassContrasts final : public Operator<T> {
 public:
  /// `reference` holds q in the order of the rows; null means zeros. Without `has_intercept`, the ones are zeros.
  ClassContrasts(OperatorPtr<T> A, Index class_count, bool has_intercept, std::shared_ptr<const VectorX<T>> reference)
      : Operator<T>(make_shape(A->shape(), class_count)),
        A_(std::move(A)),
        basis_(class_count),
        constant_(has_intercept ? 1 : 0),
        reference_(std::move(reference)) {}

  void read(Indices rows, Indices cols, View<T> out) const override {
    const Index K = basis_.get_class_count();
    const Index n = A_->cols();
    std::vector<T> entries(n + 1, constant_);
    std::vector<T> contrasts(K);
    for (Index r = 0; r < out.rows; ++r) {
      const Index i = rows[r] / K;
      if (n > 0 && (r == 0 || i != rows[r - 1] / K)) A_->read({i}, {}, {entries.data(), 1, n, n, 1});
      basis_.contract_difference(rows[r] % K, reference_ ? reference_->data() + i * K : nullptr, contrasts.data());
      for (Index c = 0; c < out.cols; ++c) out(r, c) = contrasts[cols[c] / (n + 1)] * entries[cols[c] % (n + 1)];
    }
  }

  /// A panel always holds all the classes of its rows.
  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    const Index n = A_->cols();
    const Index K = basis_.get_class_count();
    const Index width = request.X.cols * basis_.cols();
    const bool has_input = request.X.data != nullptr;
    const MatrixX<T> input =
        has_input ? copy_to_matrix<T>(request.X) : make_zero_matrix<T>(this->cols(), request.X.cols);
    const View<const T> Z{input.data(), n + 1, width, 1, n + 1};
    const auto visit = [&](Index first, View<T> Y, T* sums) {
      const Buffer<T> buffer(Y.rows * K * request.X.cols);
      const View<T> panel{buffer.data(), Y.rows * K, request.X.cols, 1, Y.rows * K};
      for (Index c = 0; c < width; ++c) {
        for (Index i = 0; i < Y.rows; ++i) Y(i, c) += constant_ * Z(n, c);
      }
      for (Index c = 0; c < panel.cols; ++c) {
        for (Index i = 0; i < Y.rows; ++i) {
          basis_.expand(Y.at(i, c * basis_.cols()), Y.col_stride, panel.at(i * K, c));
          subtract_reference(first + i, panel.at(i * K, c));
        }
      }
      request.visit(first * K, panel, sums + width);
      for (Index c = 0; c < panel.cols && request.adjoint; ++c) {
        for (Index i = 0; i < Y.rows; ++i) {
          subtract_reference_adjoint(first + i, panel.at(i * K, c));
          basis_.contract(panel.at(i * K, c), Y.at(i, c * basis_.cols()), Y.col_stride);
        }
      }
      for (Index c = 0; c < width; ++c) sums[c] += constant_ * std::accumulate(Y.at(0, c), Y.at(0, c) + Y.rows, T{0});
    };
    const SweepTotals<T> inner = A_->local_sweep(
        {{has_input ? Z.data : nullptr, n, width, 1, n + 1}, request.adjoint, width + request.sums, visit});
    SweepTotals<T> totals{MatrixX<T>(request.adjoint ? this->cols() : 0, request.X.cols),
                          copy_to_vector(inner.sums.data() + width, request.sums)};
    for (Index c = 0; c < width && request.adjoint; ++c)
      *std::copy_n(inner.G.data() + c * n, n, totals.G.data() + c * (n + 1)) = inner.sums[c];
    return totals;
  }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    return make_owning_operator(copy_local_rows(*this))->transposed();
  }

 private:
  /// The rows are not offered if a dense factor of them would be too large.
  static Shape make_shape(const Shape& A, Index class_count) {
    const Index cols = (A.cols + 1) * (class_count - 1);
    Shape shape = Shape::dense(A.rows * class_count, cols,
                               A.has_rows() && cols <= dense_factor_limit ? Storage::RowMajor : Storage::MatrixFree);
    shape.team = A.team;
    return shape;
  }

  /// η ← η − 1·qᵀη, for the classes of row i.
  void subtract_reference(Index i, T* eta) const {
    if (!reference_) return;
    const Index K = basis_.get_class_count();
    const T* const q = reference_->data() + i * K;
    const T origin = eta[std::max_element(q, q + K) - q];  // so that equal predictors cancel exactly
    for (Index k = 0; k < K; ++k) eta[k] -= origin;
    const T mean = std::inner_product(eta, eta + K, q, T{0});
    for (Index k = 0; k < K; ++k) eta[k] -= mean;
  }

  /// y ← y − q·1ᵀy.
  void subtract_reference_adjoint(Index i, T* y) const {
    if (!reference_) return;
    const Index K = basis_.get_class_count();
    const T sum = std::accumulate(y, y + K, T{0});
    for (Index k = 0; k < K; ++k) y[k] -= sum * (*reference_)[i * K + k];
  }

  OperatorPtr<T> A_;
  HelmertBasis<T> basis_;
  T constant_;
  std::shared_ptr<const VectorX<T>> reference_;
};

}  // namespace sketchls::detail
