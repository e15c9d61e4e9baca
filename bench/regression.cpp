// The cost of a ridge, weights, an intercept, multiple right-hand sides and other scalar types.
#include "support/regression.hpp"

#include <complex>
#include <span>

#include "support/sketchls_solver.hpp"
#include "support/standard_problems.hpp"

namespace regression_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;

const Target terms_target{.title = "Ridge, weights or an intercept, as a multiple of the plain solve",
                          .max_value = 1.25};
const Target multiple_rhs_target{.title = "Multiple right-hand sides: speedup over the faster of dgels and dgeqrt",
                                 .min_value = 2};
const Target float_target{.title = "float as a fraction of double", .max_value = 0.65};
const Target complex_target{.title = "Complex: speedup over the faster of zgels and zgeqrt", .min_value = 2};

/// The ridge is far below the largest singular values, so that it does not make the problem well conditioned.
void add_terms(auto comparison, double condition) {
  add_lstsq(comparison);
  for (const std::string name : {"ridge", "weights", "intercept"}) {
    comparison.add(name, [=](auto& p, Measurement& measurement) {
      support::RegressionSpec terms{.intercept = name == "intercept"};
      if (name == "ridge") terms.ridge = p.A.squaredNorm() / static_cast<double>(p.A.cols()) / (condition * condition);
      if (name == "weights") terms.weights = support::make_random_weights(p.A.rows(), 2);
      const sketchls::LstsqOptions<double> solver_options{
          .ridge = terms.ridge, .intercept = terms.intercept, .weights = terms.weights};
      const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.b, solver_options); });
      VerifiableProblem(support::make_explicit_problem(p.A, p.b, terms))
          .verify_solution(measurement, support::concatenate_unknowns(fit, terms));
      record_summary(measurement, fit);
    });
    comparison.add_cost_ratio(terms_target, name, {"lstsq"});
  }
}

/// Each column of B has its own solution, and a multiple of the generated problem's residual.
struct MultipleRhsProblem : VerifiableProblem<MatrixXd> {
  Index rhs_count;
  MatrixXd B = A * support::make_gaussian_matrix(A.cols(), rhs_count, 3) +
               (b - A * x) * support::make_gaussian_matrix(1, rhs_count, 4);

  MultipleRhsProblem(support::Problem<MatrixXd> problem, Index column_count)
      : VerifiableProblem(std::move(problem)), rhs_count(column_count) {}

  /// Verifies only three columns, because verifying a column takes longer than solving for it.
  void verify_columns(Measurement& measurement, const MatrixXd& X) {
    for (const Index j : {Index{0}, rhs_count / 2, rhs_count - 1}) {
      measurement.record_error(verifier(B.col(j), X.col(j)), support::backward_error_limit<double>);
    }
  }
};

void declare_multiple_rhs(const support::DenseSpec& spec, Index rhs_count) {
  Comparison comparison(format_problem_name("multiple_rhs", spec) + "," + std::to_string(rhs_count), [=] {
    return MultipleRhsProblem(support::make_dense_problem(shrink_spec(spec)), shrink_size(rhs_count));
  });
  comparison.add("lstsq", [](MultipleRhsProblem& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.B); });
    p.verify_columns(measurement, fit.x);
    record_summary(measurement, fit);
  });
  using Lapack = baselines::Lapack<double>;
  for (const auto& baseline : {std::pair{"dgels", &Lapack::gels}, std::pair{"dgeqrt", &Lapack::geqrt}}) {
    comparison.add_baseline(baseline.first, [baseline](MultipleRhsProblem& p, Measurement& measurement) {
      p.verify_columns(measurement, time_lapack(measurement, baseline.second, p.A, p.B));
    });
  }
  comparison.add_speedup(multiple_rhs_target, "lstsq", {"dgels", "dgeqrt"});
}

void declare_float(const support::DenseSpec& spec) {
  auto comparison = make_dense_comparison("float", spec);
  add_lstsq(comparison, "double");
  comparison.add("float", [](auto& p, Measurement& measurement) {
    VerifiableProblem<Eigen::MatrixXf> rounded({p.A.template cast<float>(), p.b.template cast<float>(), {}});
    time_fit(measurement, rounded, [&] { return sketchls::lstsq(rounded.A, rounded.b); });
  });
  comparison.add_cost_ratio(float_target, "float", {"double"});
}

void declare_complex(const support::DenseSpec& spec) {
  auto comparison = make_dense_comparison<std::complex<double>>("complex", spec);
  const auto subjects = add_lstsq_in_both_orders(comparison);
  const auto lapack_names = add_lapack_qr(comparison);
  for (const std::string& name : subjects) comparison.add_speedup(complex_target, name, lapack_names);
}

const Group group([] {
  for (const double condition : standard_conditions) {
    add_terms(make_dense_comparison("terms", {.rows = 200000, .cols = 200, .condition = condition}), condition);
    add_terms(make_sparse_comparison("terms/sparse", {.rows = 500000, .cols = 500, .condition = condition}), condition);
    declare_multiple_rhs({.rows = 500000, .cols = 200, .condition = condition}, 32);
    declare_multiple_rhs({.rows = 20000, .cols = 300, .condition = condition}, 2000);
    declare_multiple_rhs({.rows = 200, .cols = 12, .condition = condition}, 100000);
    declare_complex({.rows = 100000, .cols = 200, .condition = condition});
  }
  for (const auto& [rows, cols] : std::span(standard_shapes).first(3)) {
    declare_float({.rows = rows, .cols = cols, .condition = 1e2});
  }
});

}  // namespace regression_bench
