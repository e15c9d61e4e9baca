#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <sketchls/factor/sparse/analysis.hpp>

namespace sketchls::detail {

/// Caches a symbolic analysis together with its sparsity pattern. A lookup with any other pattern misses. Thread-safe.
class AnalysisCache {
 public:
  struct Entry {
    std::shared_ptr<const SparseAnalysis> analysis{};
    bool was_used = false;  ///< Whether a numerical factor was computed from it.
  };

  [[nodiscard]] Entry find(const SparsityPattern& A) const {
    const std::scoped_lock lock(mutex_);
    const bool is_same_pattern = entry_.analysis && entry_.analysis->cols() == A.cols &&
                                 std::ssize(start_) == A.rows + 1 &&
                                 std::equal(start_.begin(), start_.end(), A.start) &&
                                 std::equal(column_.begin(), column_.end(), A.column + A.start[0]);
    return is_same_pattern ? entry_ : Entry{};
  }

  void store(const SparsityPattern& A, Entry entry) {
    const std::scoped_lock lock(mutex_);
    if (entry.analysis != entry_.analysis) {
      entry_ = {};
      start_.assign(A.start, A.start + A.rows + 1);
      column_.assign(A.column + A.start[0], A.column + A.start[A.rows]);
    }
    entry_ = std::move(entry);
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Index> start_;
  std::vector<int> column_;
  Entry entry_;
};

}  // namespace sketchls::detail
