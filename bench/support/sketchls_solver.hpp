#pragma once

// Functions that add benchmarks of `sketchls::lstsq` to a comparison.

#include <string>
#include <type_traits>
#include <vector>

#include <sketchls/lstsq.hpp>

#include "support/problem_set.hpp"

namespace bench {

/// Records the method and iteration count. A fit that did not converge is marked inaccurate, regardless of its error.
inline void record_summary(Measurement& measurement, const sketchls::Summary& fit) {
  measurement.note = to_string(fit.method) + ", " + std::to_string(fit.iterations) + " iterations";
  if (fit.converged()) return;
  measurement.note += ", " + to_string(fit.status);
  measurement.is_accurate = false;
}

/// Times `solve()`, which returns a Result for `problem`, and verifies its solution.
template <support::AnyMatrix Mat, std::invocable Solve>
void time_fit(Measurement& measurement, VerifiableProblem<Mat>& problem, const Solve& solve) {
  const auto fit = measurement.time_call(solve);
  problem.verify_solution(measurement, fit.x);
  record_summary(measurement, fit);
}

/// Adds a benchmark of `lstsq` on A in the problem's storage order.
template <AnyComparison C>
void add_lstsq(C& comparison, const std::string& name = "lstsq",
               sketchls::Method method = sketchls::Method::Automatic) {
  comparison.add(name, [method](auto& p, Measurement& measurement) {
    time_fit(measurement, p, [&] { return sketchls::lstsq(p.A, p.b, {.method = method}); });
  });
}

/// Adds benchmarks of `lstsq` on column-major and row-major A, and returns their names.
template <AnyComparison C>
std::vector<std::string> add_lstsq_in_both_orders(C& comparison) {
  using T = typename C::Problem::T;
  constexpr bool is_sparse = support::AnySparse<decltype(C::Problem::A)>;
  std::vector<std::string> names{"lstsq_column_major", "lstsq_row_major"};
  const auto add_order = [&]<support::AnyMatrix Mat>(const std::string& name, std::type_identity<Mat>) {
    comparison.add(name, [](auto& p, Measurement& measurement) {
      const Mat& A = p.A;  // a temporary copy if the storage order differs
      time_fit(measurement, p, [&] { return sketchls::lstsq(A, p.b); });
      if (!is_sparse)
        measurement.metrics["extra/A"] = 1e6 * measurement.metrics["extra_MB"] / (1.0 * sizeof(T) * A.size());
    });
  };
  add_order(names[0], std::type_identity<std::conditional_t<is_sparse, Eigen::SparseMatrix<T>, Eigen::MatrixX<T>>>{});
  add_order(names[1], std::type_identity<std::conditional_t<is_sparse, SparseRows, support::RowMajor<T>>>{});
  return names;
}

}  // namespace bench
