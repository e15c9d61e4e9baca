#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <span>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/kernels/sketch_columns.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/operators/ridge.hpp>

// A sketch is a d×m matrix S for any m. It has `rows()` and one of three interfaces: sparse, dense or self-applying.
// The first two generate real entries by column, from several threads at once, for the library's kernels.

namespace sketchls {

/// One nonzero entry in a column of a sparse sketch.
struct SketchEntry {
  /// Its row, from 0 to d − 1.
  Index row;
  /// Its value.
  double value;
};

/// A type whose `rows()` returns d, the number of rows of a sketch.
template <class S>
concept HasRows = requires(const S& sketch) {
  { sketch.rows() } -> std::convertible_to<Index>;
};

/// A sketch whose `entry(i, k)` returns the k-th of the `nonzeros()` entries of column i.
/// Several threads may call it at once.
template <class S>
concept SparseSketch = HasRows<S> && requires(const S& sketch, Index i) {
  { sketch.nonzeros() } -> std::convertible_to<Index>;
  { sketch.entry(i, i) } -> std::same_as<SketchEntry>;
};

/// A sketch whose `column(i, out)` writes the d entries of column i to a span of `Real`.
/// Several threads may call it at once.
template <class S, class Real>
concept DenseSketchOf =
    HasRows<S> && requires(const S& sketch, Index i, std::span<Real> out) { sketch.column(i, out); };

/// A sketch whose `apply(A, B)` returns S·[A B] by an algorithm of its own. B may have no columns.
template <class S, class T>
concept SelfApplyingSketch = HasRows<S> && requires(const S& sketch, const Operator<T>& A, View<const T> B) {
  { sketch.apply(A, B) } -> std::same_as<MatrixX<T>>;
};

/// A sketch for matrices of scalar type T: a sparse, a dense or a self-applying one.
/// It stands for a d×m matrix S, for any m. A solver assumes nothing about its scale or its quality.
template <class S, class T>
concept SketchOf =
    SelfApplyingSketch<S, T> || SparseSketch<S> || DenseSketchOf<S, RealOf<T>> || DenseSketchOf<S, double>;

/// A sketch for the scalar type of the matrix type M.
template <class S, class M>
concept SketchFor = SketchOf<S, typename M::Scalar>;

/// Bounds on ‖SAx‖²/‖Ax‖² over all x, which measure how much a sketch S distorts norms in the range of A.
struct Distortion {
  /// The minimum ratio.
  double low = 1;
  /// The maximum ratio.
  double high = 1;
};

/// A sketch that was built for one family of matrices, and states its `distortion()` on them.
/// `ihs` switches to a random sketch if A violates those bounds.
template <class S>
concept HasDistortion = requires(const S& sketch) {
  { sketch.distortion() } -> std::convertible_to<Distortion>;
};

/// A sketch that was built for matrices of `cols()` rows, and is rejected for any others.
/// The rows that a ridge adds are not counted, and are multiplied by the columns from `cols()` on.
template <class S>
concept HasCols = requires(const S& sketch) {
  { sketch.cols() } -> std::convertible_to<Index>;
};

namespace detail {

template <FloatingScalar T>
void require_sketched_rows(const Operator<T>& A, Index expected_rows) {
  const Index ridge_rows = A.as_ridge() != nullptr ? A.cols() : 0;
  require_size("A", A.shape().whole().rows - ridge_rows, "rows", expected_rows,
               "the number that the sketch was made for");
}

inline Index validate_sketch_rows(Index rows) {
  require_range(rows >= 1 && rows <= std::numeric_limits<int>::max(), "a sketch's rows", "from 1 to 2147483647", rows);
  return rows;
}

/// S·[A B] on the kernel for sparse sketches.
template <FloatingScalar T, SparseSketch Sketch>
MatrixX<T> apply_by_entries(const Sketch& S, const Operator<T>& A, ConstView<T> B) {
  const Index d = validate_sketch_rows(S.rows());
  const Index nonzeros = S.nonzeros();
  require_range(nonzeros >= 1, "a sketch's nonzeros", "at least 1", nonzeros);
  const auto generate = [&](Index first, Index count, int* row, RealOf<T>* value) {
    require(detail::draw_entries(S, d, nonzeros, first, count, row, value), "the sketch has an entry outside its rows");
  };
  return A.sketch({d, nonzeros, generate}, B);
}

/// S·[A B] on the kernel for dense sketches.
template <FloatingScalar T, HasRows Sketch>
MatrixX<T> apply_by_columns(const Sketch& S, const Operator<T>& A, ConstView<T> B) {
  using Real = RealOf<T>;
  const Index d = validate_sketch_rows(S.rows());
  const auto generate = [&](Index first, Index count, int*, Real* value) {
    if constexpr (DenseSketchOf<Sketch, Real>) {
      for (Index i = 0; i < count; ++i) S.column(first + i, std::span<Real>(value + i * d, d));
    } else {
      std::vector<double> column(d);
      for (Index i = 0; i < count; ++i) {
        S.column(first + i, std::span<double>(column));
        std::ranges::transform(column, value + i * d, [](double entry) { return static_cast<Real>(entry); });
      }
    }
  };
  return A.sketch({d, 0, generate}, B);
}

/// S·[A B] without the row count check, for an A that may be a subset of the rows that S was built for.
template <FloatingScalar T, SketchOf<T> Sketch>
MatrixX<T> apply_to_rows(const Sketch& S, const Operator<T>& A, ConstView<T> B) {
  if constexpr (SelfApplyingSketch<Sketch, T>) {
    MatrixX<T> SA = S.apply(A, B);
    require_size("the sketch's result", SA.cols(), "columns", A.cols() + B.cols, "those of A and b");
    return SA;
  } else if constexpr (SparseSketch<Sketch>) {
    return apply_by_entries<T>(S, A, B);
  } else {
    return apply_by_columns<T>(S, A, B);
  }
}

}  // namespace detail

/// Returns S·[A B] for an operator A, in one pass. This is the form that a solver calls.
/// \param S A sketch of d rows.
/// \param A An m×n operator, as `as_operator` returns it.
/// \param B A view of m rows, which may have no columns.
/// \throws std::invalid_argument if S was made for another m, or has an entry outside its rows.
template <FloatingScalar T, SketchOf<T> Sketch>
MatrixX<T> apply_sketch(const Sketch& S, const Operator<T>& A, ConstView<T> B = {}) {
  if constexpr (HasCols<Sketch>) detail::require_sketched_rows(A, S.cols());
  return detail::apply_to_rows(S, A, B);
}

/// Returns the dense d×n product of a sketch and a matrix, without forming the sketch.
/// \param S A sketch of d rows. Its class documents the cost.
/// \param A An m×n matrix: dense, sparse or matrix-free.
/// \throws std::invalid_argument if S was made for another m, or has an entry outside its rows.
/// \code
/// Eigen::MatrixXd SA = sketchls::SJLT<double>(4 * A.cols()) * A;
/// \endcode
template <MatrixLike Mat, SketchFor<Mat> Sketch>
[[nodiscard]] MatrixX<ScalarOf<Mat>> operator*(const Sketch& S, const Mat& A) {
  return apply_sketch(S, *as_operator(A));
}

}  // namespace sketchls
