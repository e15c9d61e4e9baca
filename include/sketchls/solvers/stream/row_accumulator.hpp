#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/factor/factor_tree.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/precondition/sketch.hpp>
#include <sketchls/solvers/stream/block_factor.hpp>

namespace sketchls::detail {

/// A single-process `Team` that gives a block the index of its first row in the stream.
class RowOffset final : public Team {
 public:
  explicit RowOffset(Index first_row) : first_row_(first_row) {}

  [[nodiscard]] Index first_row() const override { return first_row_; }
  [[nodiscard]] bool is_last() const override { return true; }
  void reduce(void* /*data*/, std::size_t /*bytes*/, Combine /*combine*/) const override {}

 private:
  Index first_row_;
};

/// A stream's sketch, with its type erased. The default is no sketch.
template <FloatingScalar T>
struct StreamSketch {
  ErasedSketch<T> apply{};
  Index rows = 0;
  bool is_additive = false;  ///< It can start at any column. The blocks' sketches are then summed, not stacked.
};

/// The result holds a copy of S.
template <FloatingScalar T, SketchOf<T> Sketch>
StreamSketch<T> make_stream_sketch(const Sketch& S) {
  const auto apply = [S](const Operator<T>& A, View<const T> B) { return apply_to_rows(S, A, B); };
  return {apply, static_cast<Index>(S.rows()), !SelfApplyingSketch<Sketch, T>};
}

/// Reduces blocks of rows to a matrix of bounded size with the same Gram matrix: exactly by QR, or approximately by a
/// sketch.
template <FloatingScalar T>
class RowAccumulator {
 public:
  RowAccumulator(Index cols, const StreamSketch<T>& sketch)
      : cols_(cols), capacity_(std::max({2 * cols, Index{512}, 2 * sketch.rows})), sketch_(sketch) {}

  [[nodiscard]] bool is_additive() const { return sketch_.is_additive; }

  /// The column of an additive sketch that the next row is multiplied by.
  [[nodiscard]] Index get_next_row() const { return next_row_; }

  /// Blocks of under `capacity_`/2 rows are buffered. Others may be reduced before the buffer, unless the sketch is
  /// additive: a learned sketch depends on the order of the rows.
  /// `roots` are the square roots of the weights that the rows have been multiplied by; null for ones.
  void add_block(const Operator<T>& block, const RealOf<T>* roots) {
    const bool fits_in_buffer = std::ssize(buffered_roots_) + block.rows() <= capacity_;
    const bool is_large = !fits_in_buffer && 2 * block.rows() >= capacity_;
    if (!fits_in_buffer && (is_additive() || !is_large)) flush_buffer();
    if (is_large) {
      reduce_block(block, roots);
    } else {
      buffer_.resize(capacity_, cols_);
      block.read({}, {}, view(buffer_).middle_rows(std::ssize(buffered_roots_), block.rows()));
      for (Index i = 0; i < block.rows(); ++i) buffered_roots_.push_back(roots != nullptr ? roots[i] : 1);
    }
    next_row_ += block.rows();
  }

  /// Adds rows of zeros.
  void skip_rows(Index rows) {
    if (is_additive() && rows > 0) flush_buffer();
    next_row_ += rows;
  }

  void add_factor(const MatrixX<T>& R) { tree_.push(R); }

  [[nodiscard]] MatrixX<T> compute_factor() const {
    const WeightClasses classes(buffered_roots_.data(), std::ssize(buffered_roots_));
    MatrixX<T> R = compute_block_factor<T>(DenseOperator<T>(get_buffered_rows()), classes, norm_scale_);
    if (sketch_sum_.size() > 0) {
      const MatrixX<T> sketched = compute_block_factor<T>(DenseOperator<T>(view(sketch_sum_)), {}, norm_scale_);
      QrUpdater<T>().merge_factor(view(R), view(sketched));
    }
    tree_.merge_into(R);
    return R;
  }

  /// Multiplies column j of all stored rows by `factors[j]`, which includes a factor `root_factor` on the weights'
  /// roots. `norm_scale` is as in `compute_block_factor`.
  void scale_columns(const VectorX<RealOf<T>>& factors, double root_factor, SharedReals<T> norm_scale) {
    for (double& root : buffered_roots_) root *= root_factor;
    norm_scale_ = std::move(norm_scale);
    transform_rows([&](View<T> rows) { scale_rows(rows.transposed(), factors.data(), {}); });
  }

  /// Adds `multiples[j]` times column 0 to each column j > 0 of the stored rows.
  void add_first_column(const VectorX<T>& multiples) {
    transform_rows([&](View<T> rows) {
      for (Index j = 1; j < rows.cols; ++j) axpy(multiples[j], rows.col(0), rows.col(j));
    });
  }

  /// The inner products of the first column with each column.
  [[nodiscard]] VectorX<T> compute_first_column_products() {
    VectorX<T> products = make_constant_vector<T>(cols_, 0);
    transform_rows([&](View<T> rows) {
      for (Index j = 0; j < rows.cols && !rows.empty(); ++j) products[j] += dot(rows.col(0), rows.col(j));
    });
    return products;
  }

 private:
  void transform_rows(FunctionRef<void(View<T>)> operation) {
    tree_.transform(operation);
    operation(view(sketch_sum_));
    operation(view(buffer_).middle_rows(0, std::ssize(buffered_roots_)));
  }

  [[nodiscard]] View<const T> get_buffered_rows() const {
    return {buffer_.data(), std::ssize(buffered_roots_), cols_, 1, capacity_};
  }

  void flush_buffer() {
    if (buffered_roots_.empty()) return;
    const RowOffset offset(next_row_ - std::ssize(buffered_roots_));
    reduce_block(DenseOperator<T>(get_buffered_rows(), is_additive() ? &offset : nullptr), buffered_roots_.data());
    buffered_roots_.clear();
  }

  template <RealScalar Real>
  void reduce_block(const Operator<T>& block, const Real* roots) {
    if (!sketch_.apply) return tree_.push(compute_block_factor<T>(block, {roots, block.rows()}, norm_scale_));
    MatrixX<T> sketched = sketch_.apply(block, {});
    if (!is_additive()) {
      tree_.push(compute_block_factor<T>(DenseOperator<T>(view(sketched)), {}, norm_scale_));
    } else if (sketch_sum_.size() == 0) {
      sketch_sum_ = std::move(sketched);
    } else {
      sketch_sum_ += sketched;
    }
  }

  Index cols_;
  Index capacity_;
  StreamSketch<T> sketch_;
  FactorTree<T> tree_;
  MatrixX<T> sketch_sum_;
  MatrixX<T> buffer_;
  std::vector<double> buffered_roots_;  ///< One for each row in `buffer_`.
  SharedReals<T> norm_scale_;
  Index next_row_ = 0;
};

}  // namespace sketchls::detail
