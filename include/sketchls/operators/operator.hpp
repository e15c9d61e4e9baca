#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/copy.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/kernels/sweep.hpp>
#include <sketchls/kernels/tall_qr.hpp>
#include <sketchls/operators/pass_counter.hpp>
#include <sketchls/operators/shape.hpp>
#include <sketchls/operators/storage_methods.hpp>

namespace sketchls {

namespace detail {

/// Reads the block of [A B] that starts at (i, j).
template <FloatingScalar T>
struct AugmentedReader {
  const Operator<T>& A;
  View<const T> B{};

  void operator()(Index i, Index j, View<T> out) const {
    const Index width = std::clamp<Index>(A.cols() - j, 0, out.cols);
    if (width > 0) A.read({i}, {j}, out.middle_cols(0, width));
    if (width < out.cols) copy_block<T>(B, {i}, {j + width - A.cols()}, out.middle_cols(width, out.cols - width));
  }
};

/// Replaces each member's triangular factor by that of the rows of the whole team.
template <FloatingScalar T>
void merge_across(const Team* team, MatrixX<T>& R) {
  if (team == nullptr) return;
  team->reduce(
      R.data(), sizeof(T) * static_cast<std::size_t>(R.size()), [n = R.cols()](void* local, const void* remote) {
        QrUpdater<T>().merge_factor({static_cast<T*>(local), n, n, 1, n}, {static_cast<const T*>(remote), n, n, 1, n});
      });
}

}  // namespace detail

template <FloatingScalar T>
class LessRankOne;
template <FloatingScalar T>
class Ridge;

/// The solvers' interface to A. Virtual calls occur once per pass or per tile, so that views compose at run time and
/// each solver is compiled once per scalar type. A new operator must implement `local_sweep`, `transposed` and, if its
/// rows are accessible, `read`.
///
/// B is a block of right-hand sides, possibly empty, that is treated as extra columns of A. The `local_` functions
/// cover the rows of this process; the others reduce their results over the team.
template <FloatingScalar T>
class Operator {
 public:
  /// The type of the entries.
  using Scalar = T;
  /// The type of their absolute values.
  using Real = RealOf<T>;

  /// Constructs an operator of this shape.
  explicit Operator(const Shape& shape) : Operator(shape, detail::get_storage_methods<T>(shape.storage)) {}
  /// Constructs a view of this shape, which takes its `methods()` from the operator that it wraps.
  Operator(const Shape& shape, detail::StorageMethodsPtr<T> methods) : shape_(shape), methods_(std::move(methods)) {}
  /// Copies the shape.
  Operator(const Operator&) = default;
  /// Copies the shape.
  Operator& operator=(const Operator&) = default;
  virtual ~Operator() = default;

  /// Returns the number of rows that this process holds.
  [[nodiscard]] Index rows() const { return shape_.rows; }
  /// Returns the number of columns.
  [[nodiscard]] Index cols() const { return shape_.cols; }
  /// Returns the size, the storage and the team.
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// Returns the algorithms, costs and preconditioners that suit its storage.
  [[nodiscard]] const detail::StorageMethodsPtr<T>& methods() const { return methods_; }

  /// Makes one pass over A, as the request describes, and returns the totals of the whole team.
  SweepTotals<T> sweep(const Sweep<T>& request) const {  // NOLINT(*-nodiscard): may be called only for its visitor
    detail::PassCounter::record_pass(this);
    SweepTotals<T> totals = local_sweep(request);
    if (shape_.team == nullptr) return totals;
    VectorX<T> message(totals.G.size() + totals.sums.size());  // one message instead of two
    std::copy_n(totals.sums.data(), totals.sums.size(), std::copy_n(totals.G.data(), totals.G.size(), message.data()));
    detail::sum_across(shape_.team, message.data(), message.size());
    std::copy_n(message.data(), totals.G.size(), totals.G.data());
    std::copy_n(message.data() + totals.G.size(), totals.sums.size(), totals.sums.data());
    return totals;
  }

  /// The upper triangle of [A B]ᴴ[A B], with zeros below.
  [[nodiscard]] MatrixX<T> gram(View<const T> B = {}, Precision precision = Precision::Full) const {
    return sum_over_team(local_gram(B, precision));
  }

  /// The same for [A B]·M, with M upper triangular, for an A that has rows.
  [[nodiscard]] MatrixX<T> gram_of_product(View<const T> B, const detail::TriangularFactorStrips<T>& M,
                                           Precision precision) const {
    return sum_over_team(detail::compute_dense_gram<T>(detail::AugmentedReader<T>{*this, B}, rows(), cols() + B.cols,
                                                       precision, storage(), &M));
  }

  /// S·[A B]. Local row i is multiplied by column `team->first_row()` + i of S.
  [[nodiscard]] MatrixX<T> sketch(const SketchColumns<Real>& S, View<const T> B = {}) const {
    const Index offset = shape_.team != nullptr ? shape_.team->first_row() : 0;
    const auto generate = [&](Index first, Index count, int* row, Real* value) {
      S.generate(offset + first, count, row, value);
    };
    return sum_over_team(local_sketch({S.rows, S.nonzeros, generate}, B));
  }

  /// R of the QR factorisation of [A B].
  [[nodiscard]] MatrixX<T> triangular_factor(View<const T> B = {}) const {
    detail::PassCounter::record_pass(this);
    MatrixX<T> R = methods_->compute_triangular_factor(*this, B);
    detail::merge_across(shape_.team, R);
    return R;
  }

  /// Returns the size of each column by this measure, in one pass.
  [[nodiscard]] VectorX<Real> column_sizes(ColumnSize measure) const {
    detail::PassCounter::record_pass(this);
    VectorX<Real> sizes = local_column_sizes(measure);
    detail::sum_across(shape_.team, sizes.data(), sizes.size());
    return sizes;
  }

  /// out = A(rows, cols), for a row- or column-major `out`. A list of columns must be increasing. Thread-safe.
  virtual void read(Indices /*rows*/, Indices /*cols*/, View<T> /*out*/) const {
    detail::reject("A is matrix-free, and this method needs its rows");
  }

  /// Compressed rows, if `shape().has_sparse_rows()`; valid until `scratch` is used again.
  virtual SparseRows<T> read_sparse(Index /*first*/, Index /*count*/, SparseScratch<T>& /*scratch*/) const {
    detail::reject("A is not sparse");
  }

  /// The dense storage underlying `read`, if any. Unless `is_as_stored()`, kernels use it only for prefetching.
  [[nodiscard]] virtual View<const T> storage() const { return {}; }
  /// Whether the entries are those of `storage()`, unchanged.
  [[nodiscard]] virtual bool is_as_stored() const { return false; }

  /// The operator as A − uvᵀ, if it has that form; otherwise null.
  [[nodiscard]] virtual const LessRankOne<T>* as_less_rank_one() const { return nullptr; }

  /// The operator as a matrix stacked on a diagonal, if it has that form; otherwise null.
  [[nodiscard]] virtual const Ridge<T>* as_ridge() const { return nullptr; }

  /// A with shift[j] subtracted from the entries of column j before any product; null if unsupported. If that would
  /// cause fill in a sparse column, in a row whose `weights` entry is nonzero (null means all ones), the column is
  /// unchanged and shift[j] is set to zero.
  [[nodiscard]] virtual OperatorPtr<T> shifted(VectorX<T>& /*shift*/, const RealOf<T>* /*weights*/) const {
    return nullptr;
  }

  /// Aᵀ, not conjugated.
  [[nodiscard]] virtual OperatorPtr<T> transposed() const = 0;

  /// Computes `sweep` on the rows of this process.
  [[nodiscard]] virtual SweepTotals<T> local_sweep(const Sweep<T>& request) const = 0;

  /// Computes `gram` on the rows of this process.
  [[nodiscard]] virtual MatrixX<T> local_gram(View<const T> B, Precision precision) const {
    return methods_->compute_gram(*this, B, precision);
  }

  /// Computes `sketch` on the rows of this process.
  [[nodiscard]] virtual MatrixX<T> local_sketch(const SketchColumns<Real>& S, View<const T> B) const {
    return methods_->compute_sketch(*this, S, B);
  }

  /// Computes `column_sizes` on the rows of this process.
  [[nodiscard]] virtual VectorX<Real> local_column_sizes(ColumnSize measure) const {
    return methods_->compute_column_sizes(*this, measure);
  }

 private:
  [[nodiscard]] MatrixX<T> sum_over_team(MatrixX<T> local) const {
    detail::PassCounter::record_pass(this);
    detail::sum_across(shape_.team, local.data(), local.size());
    return local;
  }

  Shape shape_;
  detail::StorageMethodsPtr<T> methods_;
};

namespace detail {

/// The 2-norms of the columns of A, in one pass.
template <FloatingScalar T>
SKETCHLS_NOINLINE VectorX<RealOf<T>> compute_operator_column_norms(const Operator<T>& A) {
  return compute_square_roots(A.column_sizes(ColumnSize::SquaredNorm));
}

}  // namespace detail

}  // namespace sketchls
