#pragma once

#include <algorithm>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/products.hpp>

namespace sketchls::detail {

template <FloatingScalar T>
OperatorPtr<T> make_owning_operator(MatrixX<T> entries, const Team* team = nullptr);

/// The methods of an operator whose entries are read in dense blocks.
template <FloatingScalar T>
class DenseMethods : public StorageMethods<T> {
 public:
  [[nodiscard]] MatrixX<T> compute_gram(const Operator<T>& A, View<const T> B, Precision precision) const override {
    return compute_dense_gram<T>(AugmentedReader<T>{A, B}, A.rows(), A.cols() + B.cols, precision, A.storage());
  }

  [[nodiscard]] MatrixX<T> compute_sketch(const Operator<T>& A, const SketchColumns<RealOf<T>>& S,
                                          View<const T> B) const override {
    return sketch_dense_matrix<T>(S, AugmentedReader<T>{A, B}, A.rows(), A.cols() + B.cols,
                                  A.shape().storage != Storage::ColumnMajor, A.storage(), A.is_as_stored());
  }

  [[nodiscard]] MatrixX<T> compute_triangular_factor(const Operator<T>& A, View<const T> B) const override {
    return compute_tall_qr<T>(AugmentedReader<T>{A, B}, A.rows(), A.cols() + B.cols);
  }

  [[nodiscard]] VectorX<RealOf<T>> compute_column_sizes(const Operator<T>& A, ColumnSize measure) const override {
    return compute_dense_column_sizes<T>(AugmentedReader<T>{A}, A.rows(), A.cols(), measure,
                                         A.is_as_stored() ? A.storage() : View<const T>{});
  }

  [[nodiscard]] OperatorPtr<T> make_copy(const OperatorPtr<T>& A,
                                         const std::vector<Index>& /*dense_columns*/) const override {
    return make_owning_operator(to_dense(*A), A->shape().team);
  }

  [[nodiscard]] double estimate_product_cost(const Shape& A, const MachineModel& machine, double k) const override {
    constexpr double max_cached_row_bytes = 12000;  // above this, a column panel is read from memory twice
    const auto entries = static_cast<double>(A.entries);
    const bool is_read_twice = A.storage == Storage::ColumnMajor && entries * sizeof(T) > shared_cache_bytes &&
                               static_cast<double>(A.cols) * sizeof(T) > max_cached_row_bytes;
    const double memory_cost = estimate_memory_cost(A, machine);
    if (k < 5) return memory_cost * ((is_read_twice ? 1.7 : 1.1) + machine.vector_cost_ratio * k);
    return memory_cost +
           4 * entries * std::max(k, 8.0) / (machine.thin_product_efficiency * machine.get_flop_rate<T>());
  }

  [[nodiscard]] double estimate_gram_cost(const Shape& A, const MachineModel& machine, double cols,
                                          Precision precision) const override {
    return machine.estimate_dense_gram_cost<T>(static_cast<double>(A.rows), cols, precision);
  }

  [[nodiscard]] double estimate_sketch_cost(const Shape& A, const MachineModel& machine, double cols, double d,
                                            double s) const override {
    constexpr double max_cached_rows = 16000;
    const auto m = static_cast<double>(A.rows);
    return (1.3 + s * (d > max_cached_rows ? 0.8 : 0.5)) * machine.estimate_read_cost<T>(m * cols) + s * m / 2;
  }

  /// Reading A once, which is faster if it fits in the shared cache.
  static double estimate_memory_cost(const Shape& A, const MachineModel& machine) {
    const auto entries = static_cast<double>(A.entries);
    const bool fits_shared_cache = entries * sizeof(T) > 1e6 && entries * sizeof(T) < shared_cache_bytes;
    return machine.estimate_read_cost<T>(entries) * (fits_shared_cache ? 0.6 : 1);
  }

 private:
  static constexpr double shared_cache_bytes = 2e7;
};

}  // namespace sketchls::detail
