#pragma once

#include <algorithm>

#include <sketchls/core/function_ref.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/factor/sparse/analysis.hpp>

namespace sketchls::detail {

/// Factors supernode s, including its small children, with the scratch space of a thread: `(s, thread, should_stop)`.
using FrontTask = FunctionRef<void(int, int, Poll)>;

/// Calls `factor_front` on each supernode that is not small, children first. The task subtrees run in parallel. Above
/// them, each level's small fronts run in parallel, and each large front gets all threads.
/// \param work_ratio The work of a front relative to that of the Cholesky factorisation.
inline void schedule_fronts(const SparseAnalysis& analysis, double work_ratio, FrontTask factor_front,
                            Poll should_stop) {
  const double min_parallel_front_work = 2e8 / work_ratio;
  const double work_per_poll = 8e9 * get_available_threads() / work_ratio;
  const Array<Supernode>& nodes = analysis.nodes;
  const auto factor_in_parallel = [&](const Array<int>& supernodes, bool include_subtrees) {
    for (auto first = supernodes.begin(), end = first; first != supernodes.end() && !should_stop(); first = end) {
      for (double work = 0; end != supernodes.end() && work < work_per_poll; ++end)
        work += include_subtrees ? nodes[*end].work : nodes[*end].get_front_work();
      parallel_for(end - first, [&](Index task, int thread) {
        for (int s = include_subtrees ? nodes[first[task]].first_descendant : first[task]; s <= first[task]; ++s) {
          if (!nodes[s].is_small) factor_front(s, thread, no_cancellation);
        }
      });
    }
  };
  factor_in_parallel(analysis.task_roots, true);
  Array<int> level(nodes.size(), -1);
  for (const int s : analysis.top_nodes) {
    if (nodes[s].is_small) continue;
    level[s] = std::max(level[s], 0);
    if (nodes[s].parent >= 0) level[nodes[s].parent] = std::max(level[nodes[s].parent], level[s] + 1);
  }
  const CompressedLists levels = group_by_key(level, level.back() + 1);
  Array<int> serial_fronts;
  for (int l = 0; l < levels.size(); ++l) {
    serial_fronts.clear();
    for (const int s : levels[l]) {
      if (nodes[s].get_front_work() < min_parallel_front_work) {
        serial_fronts.push_back(s);
      } else if (!should_stop()) {
        factor_front(s, 0, should_stop);
      }
    }
    factor_in_parallel(serial_fronts, false);
  }
}

}  // namespace sketchls::detail
