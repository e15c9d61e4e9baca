#pragma once

#include <algorithm>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

/// The methods of an operator that has only products. They form its columns a block at a time, from columns of the
/// identity.
template <FloatingScalar T>
class MatrixFreeMethods final : public StorageMethods<T> {
 public:
  [[nodiscard]] MatrixX<T> compute_gram(const Operator<T>& A, View<const T> B, Precision /*precision*/) const override {
    const Index n = A.cols();
    MatrixX<T> G = make_zero_matrix<T>(n + B.cols, n + B.cols);
    for_each_column_block(A, B, [&](Index j, View<const T> block) {
      const auto load = [&](Index i, View<T> Y, T*) { copy_block<T>(block, {i}, {}, Y); };
      const MatrixX<T> block_result = A.local_sweep({{nullptr, n, block.cols}, true, 0, load}).G;
      copy_block<T>(view(block_result), view(G).block(0, j, n, block.cols));
    });
    add_product<T>(B.transposed(), B, 1, view(G).block(n, n, B.cols, B.cols), true);
    keep_upper_triangle(view(G));
    return G;
  }

  [[nodiscard]] MatrixX<T> compute_sketch(const Operator<T>& A, const SketchColumns<RealOf<T>>& S,
                                          View<const T> B) const override {
    MatrixX<T> SA(S.rows, A.cols() + B.cols);
    for_each_column_block(A, B, [&](Index j, View<const T> block) {
      const auto read_block = [&](Index i, Index c, View<T> out) { copy_block<T>(block, {i}, {c}, out); };
      const MatrixX<T> block_result = sketch_dense_matrix<T>(S, read_block, A.rows(), block.cols, false);
      copy_block<T>(view(block_result), view(SA).middle_cols(j, block.cols));
    });
    return SA;
  }

  [[nodiscard]] MatrixX<T> compute_triangular_factor(const Operator<T>& A, View<const T> B) const override {
    MatrixX<T> entries = make_uninitialised_matrix<T>(A.rows(), A.cols());
    for_each_column_block(A, {}, [&](Index j, View<const T> block) {
      parallel_copy<T>(block, view(entries).middle_cols(j, block.cols));
    });
    return DenseOperator<T>(view(entries)).triangular_factor(B);
  }

  [[nodiscard]] VectorX<RealOf<T>> compute_column_sizes(const Operator<T>& A, ColumnSize measure) const override {
    VectorX<RealOf<T>> sizes = make_constant_vector<RealOf<T>>(A.cols(), 0);
    for_each_column_block(A, {}, [&](Index j, View<const T> block) {
      for (Index c = 0; c < block.cols; ++c) accumulate_column_size(sizes[j + c], block.at(0, c), A.rows(), measure);
    });
    return sizes;
  }

  [[nodiscard]] OperatorPtr<T> make_copy(const OperatorPtr<T>& A,
                                         const std::vector<Index>& /*dense_columns*/) const override {
    return A;
  }

  [[nodiscard]] double estimate_product_cost(const Shape& A, const MachineModel& machine, double k) const override {
    return slowdown * k * DenseMethods<T>::estimate_memory_cost(A, machine);
  }

  [[nodiscard]] double estimate_gram_cost(const Shape& A, const MachineModel& machine, double /*cols*/,
                                          Precision /*precision*/) const override {
    return slowdown * estimate_all_columns_cost(A, machine);
  }

  [[nodiscard]] double estimate_sketch_cost(const Shape& A, const MachineModel& machine, double /*cols*/, double /*d*/,
                                            double /*s*/) const override {
    return estimate_all_columns_cost(A, machine);
  }

 private:
  static constexpr double slowdown = 4;  // the products are neither fused nor threaded

  static double estimate_all_columns_cost(const Shape& A, const MachineModel& machine) {
    return static_cast<double>(A.cols) * machine.estimate_read_cost<T>(static_cast<double>(A.entries));
  }

  /// Calls `body` with the index and the entries of each block of columns of [A B].
  static void for_each_column_block(const Operator<T>& A, View<const T> B,
                                    FunctionRef<void(Index, View<const T>)> body) {
    constexpr Index max_block_entries = Index{1} << 22;
    const Index width = std::clamp<Index>(max_block_entries / (A.rows() + 1) / 8 * 8, 8, 64);
    for (Index j = 0; j < A.cols(); j += width) {
      MatrixX<T> unit_vectors = make_zero_matrix<T>(A.cols(), std::min(width, A.cols() - j));
      for (Index c = 0; c < unit_vectors.cols(); ++c) unit_vectors(j + c, c) = 1;
      const MatrixX<T> block = multiply<T>(A, view(unit_vectors));
      body(j, view(block));
    }
    if (B.cols > 0) body(A.cols(), B);
  }
};

}  // namespace sketchls::detail
