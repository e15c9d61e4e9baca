// Dense problems whose singular values decay through the rank cutoff, compared with LAPACK's rank-revealing route.
#include "support/ill_posed.hpp"

#include <limits>
#include <string>

#include "support/sketchls_solver.hpp"

namespace ill_posed_bench {

using namespace bench;
using Eigen::Index;

const Target tall_target{
    .title = "Ill-posed dense, from 10 rows a column: speedup over dgeqrt and dgelsy", .min_value = 2, .min_mean = 3};
const Target other_target{.title = "Ill-posed dense, with fewer rows or wide: speedup over dgeqrt and dgelsy",
                          .min_value = 1.2};
const Target memory_target{.title = "Ill-posed dense, from 20 rows a column: extra memory as a fraction of A",
                           .max_value = 0.5};

struct Spec {
  std::size_t family_index;
  Index rows;
  Index cols;
  double noise = 0.01;
  bool has_terms = false;  ///< Weights and an intercept.
};

template <sketchls::RealScalar T>
struct FeatureCase {
  Eigen::MatrixX<T> A;
  Eigen::VectorX<T> b;
  sketchls::LstsqOptions<T> options;
  Eigen::MatrixX<T> prepared;  ///< [A b], weighted and centred for LAPACK outside the timed region.
  double baseline_residual_norm = std::numeric_limits<double>::infinity();

  explicit FeatureCase(const Spec& spec) {
    const auto problem = support::make_feature_problem(support::feature_families.at(spec.family_index),
                                                       shrink_size(spec.rows), shrink_size(spec.cols), spec.noise);
    A = problem.A.cast<T>();
    b = problem.b.cast<T>();
    prepared.resize(A.rows(), A.cols() + 1);
    prepared << A, b;
    if (!spec.has_terms) return;
    const Eigen::VectorX<T> weights = Eigen::VectorX<T>::LinSpaced(A.rows(), 1, 10);
    options = {.intercept = true, .weights = weights};
    for (auto column : prepared.colwise())
      column = (column.array() - weights.dot(column) / weights.sum()) * weights.array().sqrt();
  }

  [[nodiscard]] double compute_residual_norm(const Eigen::VectorX<T>& x) const {
    Eigen::VectorXd r = prepared.col(A.cols()).template cast<double>();
    for (Index j = 0; j < A.cols(); ++j) r -= double{x[j]} * prepared.col(j).template cast<double>();
    return r.norm();
  }
};

template <sketchls::RealScalar T = double>
void declare_problem(const Spec& spec) {
  const std::string name = "ill_posed/" + std::string(support::feature_families.at(spec.family_index).name) + "/" +
                           format_shape(spec.rows, spec.cols) + (spec.noise == 0 ? ",exact" : "") +
                           (spec.has_terms ? ",terms" : "") + (std::is_same_v<T, float> ? ",float" : "");
  const bool is_tall = spec.rows >= 10 * spec.cols;
  Comparison comparison(name, [spec] { return FeatureCase<T>(spec); });
  comparison.add_baseline("lapack", [](FeatureCase<T>& p, Measurement& measurement) {
    baselines::Lapack<T> lapack;
    p.baseline_residual_norm = p.compute_residual_norm(
        measurement.time_call([&] { return lapack.geqrt_gelsy(); },
                              [&] { lapack.load(p.prepared.leftCols(p.A.cols()), p.prepared.rightCols(1)); }));
  });
  // With few rows, each unit of rank is a larger part of the residual, so the cutoffs of the two solvers matter more.
  comparison.add("lstsq", [max_ratio = is_tall ? 1.002 : 1.05, is_exact = spec.noise == 0](FeatureCase<T>& p,
                                                                                           Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.b, p.options); });
    const double residual_norm = p.compute_residual_norm(fit.x);
    measurement.metrics["residual_ratio"] = residual_norm / p.baseline_residual_norm;
    measurement.metrics["extra/A"] = 1e6 * measurement.metrics["extra_MB"] / (1.0 * sizeof(T) * p.A.size());
    const double rounding_level = is_exact ? 4 * sketchls::epsilon<T> * p.A.norm() * fit.x.norm() : 0;
    measurement.is_accurate = residual_norm <= std::max(max_ratio * p.baseline_residual_norm, rounding_level);
    record_summary(measurement, fit);
  });
  comparison.add_speedup(is_tall ? tall_target : other_target, "lstsq", {"lapack"});
  if (spec.rows >= 20 * spec.cols) comparison.add_metric(memory_target, "lstsq", "extra/A");
}

const Group group([] {
  for (Spec spec : {Spec{0, 30000, 1500}, {1, 10000, 1000}, {2, 20000, 2000}, {3, 50000, 800}, {4, 5000, 500}}) {
    declare_problem(spec);
    spec.noise = 0;
    declare_problem(spec);
  }
  declare_problem({4, 30000, 3000});
  declare_problem<float>({0, 20000, 1000});
  declare_problem({.family_index = 3, .rows = 20000, .cols = 1000, .has_terms = true});
  for (const Spec& spec : {Spec{0, 5000, 1500}, {1, 2000, 1000}, {2, 4000, 2000}, {3, 4000, 800}, {4, 3000, 500}}) {
    declare_problem(spec);
    declare_problem({spec.family_index, spec.cols, spec.rows});
  }
});

}  // namespace ill_posed_bench
