#pragma once

#include <concepts>
#include <memory>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/column_sizes.hpp>
#include <sketchls/kernels/gram.hpp>
#include <sketchls/kernels/sketching.hpp>
#include <sketchls/operators/machine_model.hpp>
#include <sketchls/operators/shape.hpp>

namespace sketchls {

/// A shared, immutable operator. It does not own a matrix that it reads in place.
template <FloatingScalar T>
using OperatorPtr = std::shared_ptr<const Operator<T>>;

namespace detail {

template <FloatingScalar T>
class CostModel;
template <FloatingScalar T>
struct PreconditionerFactory;

/// The algorithms, costs and preconditioners that depend on how an operator's entries are stored. Each operator
/// supplies them, and a view inherits those of the operator that it wraps. A program therefore compiles only the
/// methods of the storage kinds that it constructs. They cover the rows of this process, and B holds extra columns of
/// A.
template <FloatingScalar T>
class StorageMethods {
 public:
  using Real = RealOf<T>;

  [[nodiscard]] virtual MatrixX<T> compute_gram(const Operator<T>& A, View<const T> B, Precision precision) const = 0;
  [[nodiscard]] virtual MatrixX<T> compute_sketch(const Operator<T>& A, const SketchColumns<Real>& S,
                                                  View<const T> B) const = 0;
  [[nodiscard]] virtual MatrixX<T> compute_triangular_factor(const Operator<T>& A, View<const T> B) const = 0;
  [[nodiscard]] virtual VectorX<Real> compute_column_sizes(const Operator<T>& A, ColumnSize measure) const = 0;

  /// Evaluates a view without a rank-one term into an operator that owns its entries, if it has any. The
  /// `dense_columns`, in increasing order, get an entry in every row.
  [[nodiscard]] virtual OperatorPtr<T> make_copy(const OperatorPtr<T>& A,
                                                 const std::vector<Index>& dense_columns) const = 0;

  /// The nanoseconds that AᴴAX takes for k columns.
  [[nodiscard]] virtual double estimate_product_cost(const Shape& A, const MachineModel& machine, double k) const = 0;
  /// The same for the Gram matrix of [A B], which has `cols` columns.
  [[nodiscard]] virtual double estimate_gram_cost(const Shape& A, const MachineModel& machine, double cols,
                                                  Precision precision) const = 0;
  /// The same for applying an SJLT of d rows and s nonzeros in a column, apart from writing the result.
  [[nodiscard]] virtual double estimate_sketch_cost(const Shape& A, const MachineModel& machine, double cols, double d,
                                                    double s) const = 0;

  /// Appends the factories to try before a dense factor of cost `dense_cost`, which is infinite if there is none.
  virtual void add_factories(std::vector<PreconditionerFactory<T>>& /*plan*/, const CostModel<T>& /*model*/,
                             double /*dense_cost*/) const {}

 protected:
  ~StorageMethods() = default;  // trivial, so that a solve during static destruction can still use the constants
};

template <FloatingScalar T>
using StorageMethodsPtr = std::shared_ptr<const StorageMethods<T>>;

/// A pointer that does not own the one constant instance of `Methods`.
template <FloatingScalar T, std::derived_from<StorageMethods<T>> Methods>
StorageMethodsPtr<T> get_storage_methods() {
  static constexpr Methods methods{};
  return {StorageMethodsPtr<T>(), &methods};
}

/// The methods of any storage kind. It is defined in `as_operator.hpp`, since it needs all of them.
template <FloatingScalar T>
StorageMethodsPtr<T> get_storage_methods(Storage storage);

}  // namespace detail

}  // namespace sketchls
