#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <variant>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/reduce.hpp>
#include <sketchls/operators/rows.hpp>
#include <sketchls/precondition/gram.hpp>
#include <sketchls/precondition/tall_qr.hpp>

namespace sketchls::detail {

/// A sketch in training: column i has values[i] in row positions[i]. Single precision is sufficient for the values.
struct Buckets {
  Index count = 0;
  std::vector<std::int32_t> positions;
  Eigen::VectorXf values;
};

/// One training matrix, as an orthonormal basis U of its range, with the normalised residual of b appended if there is
/// a b. Both losses depend on the sketch only through B = SU.
///
/// For a dense A, U is stored row-major in `float`. For a sparse A it would be dense, and is represented as U = [A
/// b]·P.
template <RealScalar T>
class TrainingMatrix {
 public:
  using Float = FloatFor<T>;

  /// b may be empty. Throws if A or b is not finite.
  TrainingMatrix(const OperatorPtr<T>& A, View<const T> b) : A_({A}), b_(make_scaled_rhs(b, b.rows, nullptr)) {
    const Index n = A->cols();
    // The Gram matrix is used if its rounding errors distort the basis by less than this; otherwise QR.
    constexpr double max_distortion = 1e-3;
    const double threshold = std::sqrt(estimate_gram_error<T>(n, Precision::Full) / max_distortion);
    A_.equilibrate();
    FactorizationResult<T> factorisation = factor_by_gram<T>({A_}, *A_, b_.B, Precision::Full, threshold);
    if (!std::holds_alternative<Factor<T>>(factorisation)) factorisation = factor_by_qr<T>({A_}, *A_, b_.B);
    const Factor<T>& factor = std::get<Factor<T>>(factorisation);
    rank_ = factor.rank;
    width_ = rank_ + b.cols;
    P_.setZero(n + b.cols, width_);
    P_.topLeftCorner(n, rank_) = factor.M->solve(MatrixX<T>::Identity(rank_, rank_));
    if (b.cols > 0) {
      const T residual = residual_norms<T>(*A_, view(factor.X), b_.B)[0];
      const T scale = residual > 1024 * epsilon<T> * b_.norms[0] ? 1 / residual : 0;  // 0 for an exact fit
      P_.col(rank_) << -scale * factor.X, scale;
    }
    if (!is_sparse()) store_basis();
  }

  [[nodiscard]] Index rank() const { return rank_; }

  /// Adds the leverage ‖uᵢ‖² of each row to `sums`, excluding the residual column.
  void add_leverage(VectorX<Float>& sums) const {
    if (is_sparse()) {
      sums += compute_squared_row_norms<T>(*A_, P_.topLeftCorner(A_->cols(), rank_)).template cast<Float>();
      return;
    }
    parallel_ranges(A_->rows(), compute_grain_size(width_), [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) sums[i] += squared_norm(view(Ut_).block(0, i, rank_, 1));
    });
  }

  /// Bᵀ = (SU)ᵀ, with one column for each bucket.
  [[nodiscard]] MatrixX<Float> sketch_basis(const Buckets& S) const {
    if (is_sparse()) {
      const auto generate = [&](Index first, Index count, int* position, T* value) {
        std::copy_n(S.positions.data() + first, count, position);
        std::copy_n(S.values.data() + first, count, value);
      };
      const MatrixX<T> SA = A_->sketch({S.count, 1, generate}, b_.B);
      return compute_adjoint_product<T>(view(P_), view(SA).transposed()).template cast<float>();
    }
    const Chunks chunks = make_reduction_chunks(A_->rows(), A_->rows() * width_, S.count * width_, false);
    return sum_over_chunks<Float>(chunks, width_, S.count, [&](Index first, Index count, View<Float> Bt, int) {
      for (Index i = first; i < first + count; ++i) axpy(S.values[i], view(Ut_).col(i), Bt.col(S.positions[i]));
    });
  }

  /// ∂L/∂vᵢ = Z[pᵢ, :]·uᵢ, given the transpose of Z = ∂L/∂B.
  void compute_value_gradient(const Buckets& S, const MatrixX<Float>& Zt, VectorX<Float>& gradient) const {
    gradient.resize(A_->rows());
    if (!is_sparse()) {
      parallel_ranges(A_->rows(), compute_grain_size(width_), [&](Index first, Index count) {
        for (Index i = first; i < first + count; ++i) gradient[i] = dot(view(Zt).col(S.positions[i]), view(Ut_).col(i));
      });
      return;
    }
    const MatrixX<T> converted = Zt.template cast<T>();
    const MatrixX<T> Y = compute_product<T>(view(P_), view(converted));
    const Index grain = compute_grain_size(A_->shape().entries / A_->rows() + 1);
    parallel_ranges(A_->rows(), grain, [&](Index first, Index count) {
      SparseScratch<T> scratch;
      const SparseRows<T> A = A_->read_sparse(first, count, scratch);
      for (Index i = 0; i < A.rows; ++i) {
        const T* y = &Y(0, S.positions[first + i]);
        T sum = b_.B.cols > 0 ? y[A_->cols()] * b_.B(first + i, 0) : 0;
        for (Index p = A.start[i]; p < A.start[i + 1]; ++p) sum += A.value[p] * y[A.column[p]];
        gradient[first + i] = static_cast<float>(sum);
      }
    });
  }

 private:
  [[nodiscard]] bool is_sparse() const { return A_->shape().storage == Storage::Sparse; }

  /// Forms U = [A b]·P in one pass, and frees P.
  void store_basis() {
    const Index n = A_->cols();
    Ut_ = make_uninitialised_matrix<Float>(width_, A_->rows());
    const auto store_panel = [&](Index first, View<T> Y, T*) {
      for (Index i = 0; i < Y.rows; ++i) {
        if (b_.B.cols > 0) Y(i, rank_) += P_(n, rank_) * b_.B(first + i, 0);
        for (Index j = 0; j < width_; ++j) Ut_(j, first + i) = static_cast<Float>(Y(i, j));
      }
    };
    const MatrixX<T> X = P_.topRows(n);
    if (width_ > 0) A_->sweep({view(X), false, 0, store_panel});
    P_ = {};
  }

  WorkingMatrix<T> A_;
  ScaledRhs<T> b_;
  Index rank_ = 0;
  Index width_ = 0;
  MatrixX<T> P_;
  MatrixX<Float> Ut_;  ///< Uᵀ; empty for a sparse A.
};

}  // namespace sketchls::detail
