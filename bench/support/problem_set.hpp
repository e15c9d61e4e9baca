#pragma once

// Comparisons on generated least-squares problems, and functions that add the baseline solvers to them.

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "baselines/eigen.hpp"
#include "baselines/lapack.hpp"
#include "baselines/mkl.hpp"
#include "baselines/spqr.hpp"
#include "support/comparison.hpp"
#include "support/sparse_problems.hpp"
#include "support/verifier.hpp"

namespace bench {

using SparseRows = support::SparseRowMajor<double>;

/// A problem together with the verifier that computes the backward errors of its solutions.
template <support::AnyMatrix Mat>
struct VerifiableProblem : support::Problem<Mat> {
  using T = typename Mat::Scalar;
  Verifier<Mat> verifier{this->A};

  explicit VerifiableProblem(support::Problem<Mat> problem) : support::Problem<Mat>(std::move(problem)) {}
  VerifiableProblem(const VerifiableProblem&) = delete;
  VerifiableProblem& operator=(const VerifiableProblem&) = delete;

  void verify_solution(Measurement& measurement, const Eigen::VectorX<T>& solution) {
    measurement.record_error(verifier(this->b, solution), support::backward_error_limit<T>);
  }
};

/// "GROUP/500x20/k1e10", followed by the other fields of `spec` that differ from their defaults.
inline std::string format_problem_name(const std::string& group, const support::DenseSpec& spec) {
  std::string name = group + "/" + format_shape(spec.rows, spec.cols) + "/k" + format_power_of_ten(spec.condition);
  if (spec.residual != support::DenseSpec{}.residual) name += ",r" + format_power_of_ten(spec.residual);
  if (spec.rank >= 0) name += ",rank" + std::to_string(spec.rank);
  if (spec.coherent) name += ",coherent";
  if (spec.scale_ratio > 1) name += ",scaled";
  return name;
}

inline support::DenseSpec shrink_spec(support::DenseSpec spec) {
  spec.rows = shrink_size(spec.rows);
  spec.cols = shrink_size(spec.cols);
  spec.rank = shrink_size(spec.rank);
  return spec;
}

template <support::AnyScalar T = double>
auto make_dense_comparison(const std::string& group, const support::DenseSpec& full_spec) {
  const support::DenseSpec spec = shrink_spec(full_spec);
  return Comparison(format_problem_name(group, full_spec),
                    [spec] { return VerifiableProblem(support::make_dense_problem<Eigen::MatrixX<T>>(spec)); });
}

inline auto make_sparse_comparison(const std::string& group, support::SparseSpec spec) {
  const std::string name = group + "/" + format_shape(spec.rows, spec.cols) + "/k" +
                           format_power_of_ten(spec.condition) + "," + std::to_string(spec.nonzeros_per_row) +
                           "_per_row" + (spec.dense_row_count > 0 ? ",dense_rows" : "");
  spec.cols = shrink_size(spec.cols);
  spec.rows = std::max(shrink_size(spec.rows), 2 * spec.cols);
  return Comparison(name, [spec] { return VerifiableProblem(support::make_sparse_problem<SparseRows>(spec)); });
}

/// `routine` with LAPACK's prefix for T, such as "dgels", "sgels" or "zgels".
template <support::AnyScalar T>
std::string get_lapack_name(const std::string& routine) {
  return (support::is_complex<T> ? "z" : (sizeof(T) == sizeof(float) ? "s" : "d")) + routine;
}

/// Times a LAPACK solver on a fresh column-major copy of A and B. The copying is not timed.
template <support::AnyScalar T, support::AnyDense Rhs>
Eigen::MatrixX<T> time_lapack(Measurement& measurement, Eigen::MatrixX<T> (baselines::Lapack<T>::*solve)(),
                              const Eigen::MatrixX<T>& A, const Rhs& B) {
  baselines::Lapack<T> lapack;
  return measurement.time_call([&] { return (lapack.*solve)(); }, [&] { lapack.load(A, B); });
}

/// Adds a benchmark of one LAPACK solver, and returns its name.
template <AnyComparison C, support::AnyScalar T>
std::string add_lapack(C& comparison, const std::string& routine, Eigen::MatrixX<T> (baselines::Lapack<T>::*solve)()) {
  comparison.add_baseline(get_lapack_name<T>(routine), [solve](auto& p, Measurement& measurement) {
    p.verify_solution(measurement, time_lapack(measurement, solve, p.A, p.b));
  });
  return get_lapack_name<T>(routine);
}

/// Adds benchmarks of gels, geqrt and, for `double`, MKL's dgetsls if it is available.
/// Returns their names.
template <AnyComparison C>
std::vector<std::string> add_lapack_qr(C& comparison) {
  using T = typename C::Problem::T;
  using Lapack = baselines::Lapack<T>;
  std::vector names{add_lapack(comparison, "gels", &Lapack::gels), add_lapack(comparison, "geqrt", &Lapack::geqrt)};
  if constexpr (std::is_same_v<T, double>) {
    if (!baselines::is_mkl_available()) return names;
    comparison.add_baseline(names.emplace_back("mkl_dgetsls"), [](auto& p, Measurement& measurement) {
      Eigen::MatrixXd A;
      Eigen::VectorXd b;
      const auto copy_problem = [&] {
        A = p.A;
        b = p.b;
      };
      p.verify_solution(measurement,
                        measurement.time_call([&] { return baselines::solve_mkl_getsls(A, b); }, copy_problem));
    });
  }
  return names;
}

/// Returns a benchmark that times `solve(A, b)` and verifies the x that it returns.
template <std::copy_constructible Solve>
auto make_solver_benchmark(Solve solve) {
  return [solve](auto& p, Measurement& measurement) {
    p.verify_solution(measurement, measurement.time_call([&] { return solve(p.A, p.b); }));
  };
}

template <AnyComparison C>
void add_spqr(C& comparison, bool is_full_rank = true) {
  comparison.add_baseline("spqr", [is_full_rank](auto& p, Measurement& measurement) {
    const baselines::SpqrMatrix A = p.A;
    p.verify_solution(measurement, measurement.time_call([&] { return baselines::solve_spqr(A, p.b, is_full_rank); }));
  });
}

}  // namespace bench
