#pragma once

#include <concepts>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/sketches/sketch.hpp>
#include <sketchls/solvers/stream/solve_stream.hpp>
#include <sketchls/solvers/stream/stream_state.hpp>

namespace sketchls {

/// Least squares in a single pass over the rows. It stores the triangular factor of [A b], which has the accuracy of QR
/// and takes O(n²) memory and 2n² flops per row. With a sketch it stores S·[A b], which is cheaper and approximate.
/// Concurrent calls on one stream are not thread-safe.
/// \code
/// StreamingLeastSquares<double> stream(n, {.intercept = true});
/// while (read_block(A, b)) stream.add_rows(A, b);
/// const auto fit = stream.solve();
/// \endcode
template <FloatingScalar T = double>
class StreamingLeastSquares {
 public:
  using Scalar = T;        ///< The type of the entries.
  using Real = RealOf<T>;  ///< The type of the weights.

  /// An exact stream without rows.
  /// \param n The number of columns of A, at most 50000.
  /// \param options The ridge, the intercept and what to report.
  /// \throws std::invalid_argument if n or an option is out of range.
  explicit StreamingLeastSquares(Index n, const StreamingOptions& options = {}) : state_(n, options, {}) {}

  /// A stream that sketches its rows, and whose results have the status `Approximate`.
  /// \param n The number of columns of A, at most 50000.
  /// \param S A sketch with more rows than there are unknowns.
  /// \param options The ridge and the intercept.
  /// \throws std::invalid_argument if n, the sketch or an option is out of range.
  template <SketchOf<T> Sketch>
  StreamingLeastSquares(Index n, const Sketch& S, const StreamingOptions& options = {})
      : state_(n, options, detail::make_stream_sketch<T>(S)) {}

  /// The number of rows added so far, whatever their weights.
  [[nodiscard]] Index rows() const { return state_.row_count; }
  /// The number of columns of A.
  [[nodiscard]] Index cols() const { return state_.factor.cols(); }

  /// Adds any number of rows, dense or sparse. An invalid block leaves the stream unchanged.
  /// \param A The new rows, which are not referenced after the call.
  /// \param b Their right-hand sides.
  /// \param weights Their weights; empty for ones.
  /// \throws std::invalid_argument if a size is wrong, an entry is not finite, or a weight is negative.
  template <MatrixLike Mat, VectorFor<Mat> Vec>
    requires std::same_as<ScalarOf<Mat>, T>
  void add_rows(const Mat& A, const Vec& b, const VectorOption<Real>& weights = {}) {
    state_.add_rows(as_operator(A), *detail::DenseArgument<T>(b), weights);
  }

  /// Multiplies the weights of all the rows so far, and the row count of the standard errors. Calling it before each
  /// block gives recursive least squares with exponential forgetting. The ridge is not changed.
  /// \param factor From 0, which drops the rows, to 1.
  /// \throws std::invalid_argument if the factor is outside that range.
  /// \code
  /// stream.forget(0.99);
  /// stream.add_rows(A, b);
  /// \endcode
  void forget(double factor) { state_.forget(factor); }

  /// Adds the rows of `other`, with their current weights, in O(n³).
  /// \throws std::invalid_argument if it has another n, ridge or intercept, or a sketch where this has standard errors.
  void merge(const StreamingLeastSquares& other) { state_.merge(other.state_); }

  /// The fit to the rows so far, in O(n³). More rows can be added afterwards.
  [[nodiscard]] Result<T> solve() const { return detail::solve_stream<T>(state_); }

 private:
  detail::StreamState<T> state_;
};

}  // namespace sketchls
