#pragma once

#include <cmath>
#include <new>
#include <optional>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/solvers/stream/stream_factor.hpp>
#include <sketchls/solvers/stream/unweighted_rows.hpp>

namespace sketchls {

/// The options of `StreamingLeastSquares`.
struct StreamingOptions {
  double ridge = 0;           ///< Adds ridge·‖x‖².
  bool intercept = false;     ///< Fits a constant term, which is never penalised.
  double rank_tolerance = 0;  ///< As in `lstsq`, but the default, 0, selects a cutoff four times as large.
  /// Whether `solve` returns standard errors, as `lstsq` does. It requires `ridge` = 0 and no sketch.
  bool standard_errors = false;
  SKETCHLS_OPTIONS(ridge, intercept, rank_tolerance, standard_errors)
};

namespace detail {

/// The state of a `StreamingLeastSquares`, whose members of the same names document these. They validate their
/// arguments before they change anything.
template <FloatingScalar T>
class StreamState {
 public:
  SKETCHLS_NOINLINE StreamState(Index n, const StreamingOptions& stream_options, const StreamSketch<T>& sketch)
      : options(stream_options),
        is_sketched(sketch.apply != nullptr),
        factor(validate_column_count(n), options.intercept, sketch) {
    check_terms<T>({.ridge = options.ridge, .rank_tolerance = options.rank_tolerance}, n);
    require_range(!options.standard_errors || options.ridge == 0, "ridge",
                  "0 with standard_errors, because it biases the coefficients", options.ridge);
    if (!is_sketched) return;
    const Index unknown_count = n + (options.intercept ? 1 : 0);
    require_range(sketch.rows > unknown_count, "S.rows()",
                  format_message("greater than the {} unknowns of the stream", unknown_count), sketch.rows);
    require(!options.standard_errors, "standard_errors requires an exact stream, without a sketch");
  }

  SKETCHLS_NOINLINE void add_rows(const OperatorPtr<T>& A, View<const T> b, const VectorX<RealOf<T>>& weights) {
    require_size("A", A->cols(), "columns", factor.cols(), "those of the stream");
    require(A->shape().has_rows(), "A is matrix-free, and a stream needs its rows");
    require_matching_rows(*A, b);
    const RowBlock<T> block(A, b, compute_root_weights<RealOf<T>>(view(weights), A->rows()));
    run_update([&] {
      if (factor.is_graded_with(block.weights)) start_unweighted_rows();
      if (unweighted_rows) unweighted_rows->add_block(block);
      factor.add_block(block);
    });
    row_count += A->rows();
    entry_count += A->shape().entries;
    effective_row_count += static_cast<double>(block.weights.row_count);
  }

  SKETCHLS_NOINLINE void forget(double weight_factor) {
    require_range(weight_factor >= 0 && weight_factor <= 1, "the factor of forget", "from 0 to 1", weight_factor);
    run_update([&] { factor.scale_roots(std::sqrt(weight_factor)); });
    effective_row_count *= weight_factor;
    if (weight_factor == 0) unweighted_rows.reset();
  }

  SKETCHLS_NOINLINE void merge(const StreamState& other) {
    require_size("the other stream", other.factor.cols(), "columns", factor.cols(), "those of this one");
    if (other.options.intercept != options.intercept || other.options.ridge != options.ridge) {
      reject(format_message("the other stream must have the same ridge and intercept, {} and {}, but has {} and {}",
                            options.ridge, options.intercept, other.options.ridge, other.options.intercept));
    }
    require(!(options.standard_errors && other.is_sketched),
            "standard_errors requires the other stream to be exact, but it has a sketch");
    other.require_intact();
    run_update([&] {
      if (factor.is_graded_with(other.factor.get_stored_weights(), other.factor.get_root_scale()) ||
          other.unweighted_rows)
        start_unweighted_rows();
      if (unweighted_rows)
        unweighted_rows->merge(other.unweighted_rows.value_or(UnweightedRows<T>(other.factor, options.rank_tolerance)));
      factor.merge(other.factor);
    });
    row_count += other.row_count;
    entry_count += other.entry_count;
    effective_row_count += other.effective_row_count;
    is_sketched = is_sketched || other.is_sketched;
  }

  void require_intact() const {
    require(is_intact, "the stream is invalid, because std::bad_alloc interrupted add_rows, forget or merge");
  }

  StreamingOptions options;
  bool is_sketched;
  bool is_intact = true;
  Index row_count = 0;
  Index entry_count = 0;  ///< The stored entries of A.
  /// The rows of positive weight, each times the factors of all later `forget` calls.
  double effective_row_count = 0;
  StreamFactor<T> factor;
  std::optional<UnweightedRows<T>> unweighted_rows;  ///< Kept from the time that the weights become graded.

 private:
  static Index validate_column_count(Index n) {
    constexpr Index max_columns = 50000;  // one factor then takes 20 GB
    require_range(n >= 0 && n <= max_columns, "a stream's n", "from 0 to 50000", n);
    return n;
  }

  /// An update in place cannot be undone, so one that runs out of memory invalidates the stream.
  void run_update(FunctionRef<void()> update) {
    require_intact();
    try {
      update();
    } catch (const std::bad_alloc&) {
      is_intact = false;
      throw;
    }
  }

  void start_unweighted_rows() {
    if (!unweighted_rows) unweighted_rows.emplace(factor, options.rank_tolerance);
  }
};
SKETCHLS_COMPILED_CLASS(StreamState);

}  // namespace detail
}  // namespace sketchls
