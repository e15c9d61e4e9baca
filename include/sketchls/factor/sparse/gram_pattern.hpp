#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include <sketchls/core/random.hpp>
#include <sketchls/factor/sparse/graph.hpp>

namespace sketchls::detail {

/// Columns in groups, numbered in the order of their first columns.
struct ColumnGroups {
  Array<int> group_index;
  int count = 0;
  int dense_group = -1;  ///< The group that is treated as having an entry in every row, or −1.
};

/// The few columns with far more nonzeros than the others, such as covariates and year indicators. Treating them as
/// fully dense adds little fill, and leaves a far smaller graph.
inline Array<int> find_dense_columns(const Array<int>& length, const SparsityPattern& A) {
  constexpr Index max_count = 40;
  Array<int> columns;
  for (const Index divisor : {64, 16, 2}) {
    columns.clear();
    const Index min_length = std::max(A.rows / divisor, 30 * A.nonzeros() / A.cols);
    for (int j = 0; j < A.cols; ++j) {
      if (length[j] > min_length) columns.push_back(j);
    }
    if (std::ssize(columns) <= max_count) break;
  }
  return columns;
}

/// Groups the columns that have entries in the same rows, at most `max_group_size` to a group. Rows of one entry, such
/// as those of a ridge, and rows of more than `max_row_length` are ignored. Patterns are compared by a 64-bit hash; a
/// collision only costs time, because a group is always given the union of its patterns.
/// `should_group_dense` puts the dense columns in one group.
inline ColumnGroups group_columns_by_pattern(const SparsityPattern& A, Index max_row_length, Index max_group_size,
                                             bool should_group_dense) {
  const RandomStream random(default_seed);
  Array<std::uint64_t> hash(A.cols);
  Array<int> length(A.cols);
  CompressedLists candidates;  // columns with equal patterns first appear in the same row
  for (Index i = 0; i < A.rows; ++i) {
    if (A.length(i) < 2 || A.length(i) > max_row_length) continue;
    const std::uint64_t row_hash = random.at(i);
    for (const int j : A[i]) {
      if (length[j]++ == 0) candidates.items.push_back(j);
      hash[j] += row_hash;
    }
    if (std::ssize(candidates.items) - candidates.start.back() > 1) candidates.end_list();
    candidates.items.resize(candidates.start.back());
  }
  ColumnGroups groups{Array<int>(A.cols)};
  Array<int>& representative = groups.group_index;
  std::ranges::iota(representative, 0);
  for (int list = 0; list < candidates.size(); ++list) {
    int* const begin = candidates.items.data() + candidates.start[list];
    int* const end = begin + candidates.length(list);
    std::sort(begin, end, [&](int a, int b) { return hash[a] != hash[b] ? hash[a] < hash[b] : a < b; });
    for (const int *first = begin, *j = begin; j != end; ++j) {
      if (hash[*j] != hash[*first] || j - first == max_group_size) first = j;
      representative[*j] = *first;
    }
  }
  const Array<int> dense = should_group_dense ? find_dense_columns(length, A) : Array<int>();
  for (const int j : dense) representative[j] = dense[0];
  for (int j = 0; j < A.cols; ++j)
    groups.group_index[j] = representative[j] == j ? groups.count++ : groups.group_index[representative[j]];
  if (!dense.empty()) groups.dense_group = groups.group_index[dense[0]];
  return groups;
}

/// The start of each run of consecutive columns that share no row, followed by the number of columns. The indicator
/// columns of one categorical variable are such a run.
inline Array<int> find_disjoint_runs(const SparsityPattern& A) {
  Array<int> last_overlapping_column(A.cols, -1);  // the last earlier column that shares a row
  for (Index i = 0; i < A.rows; ++i) {
    for (Index p = A.start[i] + 1; p < A.start[i + 1]; ++p)
      last_overlapping_column[A.column[p]] = std::max(last_overlapping_column[A.column[p]], A.column[p - 1]);
  }
  Array<int> starts{0};
  for (int j = 1; j <= A.cols; ++j) {
    if (j == A.cols || last_overlapping_column[j] >= starts.back()) starts.push_back(j);
  }
  return starts;
}

/// The pattern of AᴴA on groups of columns, ignoring rows of more than `max_row_length` entries.
class GramPattern {
 public:
  GramPattern(const SparsityPattern& A, const ColumnGroups& groups, Index max_row_length)
      : weight_(groups.count), dense_group_(groups.dense_group), rows_(A) {
    for (const int group : groups.group_index) ++weight_[group];
    bool is_unmerged = groups.count == A.cols && dense_group_ < 0 && A.nonzeros() <= 4 * A.rows;
    for (Index i = 0; i < A.rows && is_unmerged; ++i) is_unmerged = A.length(i) <= max_row_length;
    if (!is_unmerged) merge_rows(A, groups, max_row_length);
    columns_ = transpose_pattern(rows_);
    for (Index i = 0; i < rows_.rows; ++i) work_ += static_cast<double>(rows_.length(i) * rows_.length(i));
  }
  GramPattern(const GramPattern&) = delete;
  GramPattern& operator=(const GramPattern&) = delete;

  /// The operation count of `build_graph`.
  [[nodiscard]] double work() const { return work_; }

  /// The number of columns adjacent to each of a few random groups, in ascending order.
  [[nodiscard]] Array<Index> sample_degrees() const {
    constexpr int sample_count = 15;
    RandomStream random(default_seed);
    Array<Index> degrees;
    Array<int> seen(weight_.size(), -1);
    for (int sample = 0; sample < sample_count; ++sample) {
      Array<int> neighbours;
      add_neighbours(static_cast<int>(random.below(std::ssize(weight_))), sample, neighbours, seen.data());
      degrees.push_back(0);
      for (const int node : neighbours) degrees.back() += weight_[node];
    }
    std::sort(degrees.begin(), degrees.end());
    return degrees;
  }

  /// Estimates the column count of the largest separator from the levels of a breadth-first search. Uses the smaller of
  /// two consecutive levels, since the other may be the large side of a bipartite graph.
  [[nodiscard]] Index estimate_separator_size() const {
    constexpr int max_start_count = 4;
    RandomStream random(default_seed);
    Array<char> seen(weight_.size());
    Array<char> is_row_visited(rows_.rows);
    Index separator_size = 0;
    Index reached_count = 0;
    for (int start = 0; start < max_start_count && 2 * reached_count < rows_.cols; ++start) {
      Array<int> level{static_cast<int>(random.below(rows_.cols))};
      for (Index previous_size = 0; !level.empty();) {
        Array<int> next;
        for (const int node : level) {
          for (const int i : columns_[node]) {
            if (std::exchange(is_row_visited[i], 1) != 0) continue;
            for (const int neighbour : rows_[i]) {
              if (std::exchange(seen[neighbour], 1) == 0) next.push_back(neighbour);
            }
          }
        }
        Index size = 0;
        for (const int node : next) size += weight_[node];
        separator_size = std::max(separator_size, std::min(size, previous_size));
        previous_size = size;
        reached_count += std::ssize(next);
        level = std::move(next);
      }
    }
    return separator_size;
  }

  [[nodiscard]] Graph build_graph(Poll should_stop) const {
    const auto fill_list = [&](int node, Array<int>& out, int* seen) { add_neighbours(node, node, out, seen); };
    return {build_lists(rows_.cols, rows_.cols, work_, should_stop, fill_list), weight_};
  }

 private:
  /// Rewrites the rows in terms of groups. Skips a row that equals the last one with the same first group.
  void merge_rows(const SparsityPattern& A, const ColumnGroups& groups, Index max_row_length) {
    merged_.items.reserve(A.nonzeros());
    merged_.start.reserve(A.rows + 1);
    Array<int> last_row(groups.count, -1);
    Array<int> row(std::min(max_row_length, A.cols) + 1);
    for (int i = 0; i < A.rows; ++i) {
      if (A.length(i) > max_row_length) continue;
      std::size_t size = 0;
      for (int previous_group = dense_group_; const int j : A[i]) {
        const int group = row[size] = groups.group_index[j];
        size += std::exchange(previous_group, group) != group && group != dense_group_ ? 1 : 0;
      }
      const std::span<const int> merged(row.data(), size);
      if (size < 2 || (last_row[row[0]] >= 0 && std::ranges::equal(merged, merged_[last_row[row[0]]]))) continue;
      last_row[row[0]] = merged_.size();
      for (const int group : merged) merged_.items.push_back(group);
      merged_.end_list();
    }
    rows_ = {merged_.size(), groups.count, merged_.start.data(), merged_.items.data()};
  }

  void add_neighbours(int node, int mark, Array<int>& out, int* seen) const {
    for (int neighbour = 0; node == dense_group_ && neighbour < rows_.cols; ++neighbour) {
      if (neighbour != dense_group_) out.push_back(neighbour);
    }
    if (dense_group_ >= 0 && node != dense_group_) out.push_back(dense_group_);
    seen[node] = mark;
    for (const int i : columns_[node]) {
      for (const int neighbour : rows_[i]) {
        if (seen[neighbour] == mark) continue;
        seen[neighbour] = mark;
        out.push_back(neighbour);
      }
    }
  }

  Array<int> weight_;
  int dense_group_;
  CompressedLists merged_;
  SparsityPattern rows_;
  CompressedLists columns_;
  double work_ = 0;
};

}  // namespace sketchls::detail
