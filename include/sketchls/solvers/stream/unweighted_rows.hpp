#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/solvers/stream/factor_solver.hpp>
#include <sketchls/solvers/stream/stream_factor.hpp>

namespace sketchls::detail {

/// A stream's rows with every positive weight set to about 1. They show which directions the rows determine, and so
/// whether stiff weights have hidden one. Once they have full rank no later row can add a direction, so updates stop.
template <FloatingScalar T>
class UnweightedRows {
 public:
  using Real = RealOf<T>;

  /// Starts from the rows of `factor`, whose weights must not be graded.
  UnweightedRows(StreamFactor<T> factor, double rank_tolerance)
      : factor_(std::move(factor)), rank_tolerance_(rank_tolerance) {
    factor_.normalize_weights();
  }

  [[nodiscard]] const StreamFactor<T>& get_factor() const { return factor_; }

  void add_block(const RowBlock<T>& block) {
    if (has_full_rank_) return;
    std::shared_ptr<VectorX<Real>> roots;
    if (block.weights.row_count < block.A->rows()) {
      roots = std::make_shared<VectorX<Real>>(*block.roots);
      for (Real& root : *roots) root = root > 0 ? 1 : 0;
    }
    factor_.add_block({block.A, block.b, std::move(roots)});
    update_rank();
  }

  void merge(const UnweightedRows& other) {
    factor_.merge(other.factor_);
    has_full_rank_ = has_full_rank_ || other.has_full_rank_;
  }

 private:
  /// Testing at each doubling of the row count keeps the O(n³) cost below that of the rows.
  void update_rank() {
    const Index n = factor_.cols();
    const Index row_count = factor_.get_stored_weights().row_count;
    if (row_count <= 2 * std::max(n, tested_row_count_)) return;
    tested_row_count_ = row_count;
    const CentredFactor<T> centred(factor_, false);
    has_full_rank_ = FactorSolver<T>(centred, {.rank_tolerance = rank_tolerance_, .row_length = n}).get_rank() == n;
  }

  StreamFactor<T> factor_;
  double rank_tolerance_;
  Index tested_row_count_ = 0;
  bool has_full_rank_ = false;
};

}  // namespace sketchls::detail
