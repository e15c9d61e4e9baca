#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <functional>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <sketchls/sketchls.hpp>

#include "support/backward_error.hpp"
#include "support/catch.hpp"
#include "support/regression.hpp"
#include "support/sparse_problems.hpp"

namespace lstsq_checks {

using namespace sketchls;
using namespace support;
using Eigen::MatrixXcd;
using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Eigen::VectorXd;
using Complex = std::complex<double>;
using Sparse = Eigen::SparseMatrix<double>;

inline constexpr std::array all_methods{Method::Automatic,  Method::GramShort,      Method::GramFloat,
                                        Method::Gram,       Method::SketchGram,     Method::SketchQR,
                                        Method::TallQR,     Method::SparseCholesky, Method::ColumnScaling,
                                        Method::CholeskyQR, Method::SparseQR};
inline constexpr std::array factor_methods{Method::Automatic,  Method::GramShort, Method::GramFloat,  Method::Gram,
                                           Method::SketchGram, Method::SketchQR,  Method::CholeskyQR, Method::TallQR};

inline std::string describe(const DenseSpec& s) {
  return std::format(
      "{{.rows = {}, .cols = {}, .condition = {}, .residual = {}, .rank = {}, .coherent = {}, .scale_ratio = {}, .seed "
      "= "
      "{}}}",
      s.rows, s.cols, s.condition, s.residual, s.rank, s.coherent, s.scale_ratio, s.seed);
}

inline std::string describe(const Summary& fit) {
  return to_string(fit.status) + " by " + to_string(fit.method) + " in " + std::to_string(fit.iterations) +
         " iterations, rank " + std::to_string(fit.rank);
}

/// Checks value ≤ upper_bound. Prints both itself, because Catch2 2 would print small values as 0.0.
inline void check_at_most(double value, double upper_bound, const std::string& description) {
  INFO(description << " is " << value << ", and must be at most " << upper_bound);
  CHECK(value <= upper_bound);
}

template <FloatingScalar T>
void check_close(const VectorX<T>& x, const std::type_identity_t<VectorX<T>>& expected, double tolerance) {
  REQUIRE(x.size() == expected.size());
  check_at_most(compute_relative_error(x, expected), tolerance, "the error in x");
}

/// Checks convergence and x. Also checks the rank, unless `rank` is negative.
template <FloatingScalar T>
void check_converged_solution(const Result<T>& fit, const std::type_identity_t<VectorX<T>>& expected, double tolerance,
                              Index rank = -1) {
  INFO(describe(fit));
  CHECK(fit.converged());
  if (rank >= 0) CHECK(fit.rank == rank);
  check_close(fit.x, expected, tolerance);
}

template <MatrixLike Mat>
void check_stable(const Problem<Mat>& p, const VectorX<typename Mat::Scalar>& x) {
  check_at_most(estimate_backward_error(p.A, p.b, x), backward_error_limit<typename Mat::Scalar>, "the backward error");
}

/// Checks convergence, backward stability and `residual_norm` for a problem without regression terms.
template <MatrixLike Mat, FloatingScalar T>
void check_solved(const Problem<Mat>& p, const Result<T>& fit) {
  INFO(describe(fit));
  CHECK(fit.converged());
  REQUIRE(fit.x.size() == p.A.cols());
  check_stable(p, fit.x);
  const auto residual_norm =
      static_cast<double>(impl::compute_exact_norm<WithPrecision<T, long double>>(VectorX<T>(p.b - p.A * fit.x)));
  const double rounding_error_bound = 100 * epsilon<T> * (p.b.norm() + p.A.norm() * fit.x.norm());
  check_at_most(std::abs(fit.residual_norm - residual_norm), rounding_error_bound, "the error in residual_norm");
}

template <FloatingScalar T>
LstsqOptions<T> make_options(const RegressionSpec& terms, Method method = Method::Automatic) {
  return {.ridge = static_cast<RealOf<T>>(terms.ridge),
          .intercept = terms.intercept,
          .weights = terms.weights.cast<RealOf<T>>(),
          .method = method};
}

inline std::string describe_terms(const RegressionSpec& terms) {
  return std::string("with") + (terms.ridge > 0 ? " ridge" : "") + (terms.intercept ? " intercept" : "") +
         (terms.weights.size() > 0 ? " weights" : "");
}

/// Checks convergence, backward stability and `residual_norm` against the explicit form of the regression.
template <FloatingScalar T>
void check_fit(const MatrixX<T>& A, const VectorX<T>& b, const RegressionSpec& terms, const Result<T>& fit) {
  INFO(describe_terms(terms) << ": " << describe(fit));
  CHECK(fit.converged());
  REQUIRE(fit.x.size() == A.cols());
  const auto explicit_problem = make_explicit_problem(A, b, terms);
  const VectorX<T> x = concatenate_unknowns(fit, terms);
  check_stable(explicit_problem, x);
  const double rounding_error_bound =
      100 * epsilon<T> * (explicit_problem.b.norm() + explicit_problem.A.norm() * x.norm());
  const double residual = (explicit_problem.b - explicit_problem.A * x).head(A.rows()).norm();
  check_at_most(std::abs(fit.residual_norm - residual), rounding_error_bound, "the error in residual_norm");
}

/// Solves `p` with each of `factor_methods`, and passes each result to `check_result`.
template <MatrixLike Mat, std::copy_constructible CheckResult>
void check_every_method(const Problem<Mat>& p, const CheckResult& check_result) {
  for (const Method method : factor_methods) {
    INFO("forced " << to_string(method));
    const auto fit = lstsq(p.A, p.b, {.method = method});
    check_solved(p, fit);
    check_result(fit);
  }
}

template <MatrixLike Mat>
void check_every_method(const Problem<Mat>& p) {
  check_every_method(p, [](const auto&) {});
}

/// Calls `test` with A in both dense and both sparse storage orders.
template <FloatingScalar T, std::copy_constructible Test>
void for_each_storage_format(const MatrixX<T>& A, const Test& test) {
  const auto run = [&](const auto& stored, const char* name) {
    INFO(name);
    test(stored);
  };
  run(A, "dense by columns");
  run(RowMajor<T>(A), "dense by rows");
  const Eigen::SparseMatrix<T> sparse = A.sparseView(T(0), 0);
  run(sparse, "sparse by columns");
  run(SparseRowMajor<T>(sparse), "sparse by rows");
}

/// Columns first, …, first + count − 1 of a sketch, formed without the library's kernels.
template <HasRows Sketch>
MatrixXd form_sketch_columns(const Sketch& S, Index count, Index first = 0) {
  MatrixXd columns = MatrixXd::Zero(S.rows(), count);
  for (Index i = 0; i < count; ++i) {
    if constexpr (SparseSketch<Sketch>) {
      for (Index k = 0; k < S.nonzeros(); ++k) columns(S.entry(first + i, k).row, i) += S.entry(first + i, k).value;
    } else {
      using Real = std::conditional_t<DenseSketchOf<Sketch, double>, double, float>;
      VectorX<Real> column(S.rows());
      S.column(first + i, std::span(column.data(), column.size()));
      columns.col(i) = column.template cast<double>();
    }
  }
  return columns;
}

/// A matrix-free operator for A, which must outlive the result.
template <FloatingScalar T>
auto make_matrix_free_operator(const MatrixX<T>& A) {
  return matrix_free<T>(
      A.rows(), A.cols(), [&A](const VectorX<T>& x) -> VectorX<T> { return A * x; },
      [&A](const VectorX<T>& y) -> VectorX<T> { return A.adjoint() * y; });
}

/// Checks that `call` throws std::invalid_argument, with `argument` as a word of its message.
inline void check_rejected(const std::string& argument, const std::function<void()>& call) {
  std::string message = "(nothing was thrown)";
  try {
    call();
  } catch (const std::invalid_argument& error) {
    message = error.what();
  }
  INFO("the message should name " << argument << ": " << message);
  std::ranges::replace_if(message, [](char c) { return std::string_view(",.:'()").contains(c); }, ' ');
  CHECK((" " + message + " ").contains(" " + argument + " "));
}

}  // namespace lstsq_checks
