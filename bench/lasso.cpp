// The LASSO, its path and its cross-validation. The "error" metric is the duality gap, recomputed here.
#include "support/lasso.hpp"

#include <memory>

#include <sketchls/lasso_cv.hpp>

#include "baselines/gram_descent.hpp"
#include "baselines/scikit_learn.hpp"
#include "support/comparison.hpp"

namespace lasso_bench {

using namespace bench;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double gap_tolerance = 1e-8;
constexpr int path_length = 100;
constexpr int fold_count = 5;

const Target fastest_baseline_target{.title = "Tall LASSO: speedup over the fastest baseline", .min_value = 2};
const Target sklearn_default_target{.title = "Tall LASSO: speedup over scikit-learn's default", .min_value = 10};
const Target full_gram_target{
    .title = "Tall LASSO at a small penalty, paths and cross-validation: speedup over the fastest baseline",
    .min_value = 1};
const Target sparse_target{.title = "Sparse LASSO: speedup over scikit-learn", .min_value = 2};
const Target wide_target{.title = "Wide LASSO: speedup over scikit-learn", .min_value = 2};
const Target elastic_net_target{
    .title = "Wide elastic-net path: speedup over scikit-learn at its own, looser tolerance", .min_value = 2};
const Target memory_target{.title = "LASSO: extra memory as a fraction of A", .max_value = 0.5};

double count_megabytes(const MatrixXd& A) { return 8e-6 * static_cast<double>(A.size()); }
double count_megabytes(const Eigen::SparseMatrix<double>& A) { return 12e-6 * static_cast<double>(A.nonZeros()); }

template <support::AnyMatrix Mat>
struct LassoProblem : support::Problem<Mat> {
  explicit LassoProblem(support::Problem<Mat> p)
      : support::Problem<Mat>(std::move(p)), max_lambda(support::compute_lambda_max(*this)) {}

  const baselines::ScikitLearn& get_sklearn() {
    if (!sklearn_problem) sklearn_problem = std::make_unique<baselines::ScikitLearn>(this->A, this->b);
    return *sklearn_problem;
  }

  /// Appends the default grid of `lasso_path` to `values`.
  [[nodiscard]] std::vector<double> make_lambda_grid(std::vector<double> values = {}) const {
    for (int l = 0; l < path_length; ++l)
      values.push_back(max_lambda * support::compute_geometric_term(l, path_length, 1e3));
    return values;
  }

  void verify_solution(Measurement& measurement, double lambda, const VectorXd& solution) const {
    measurement.record_error(support::compute_lasso_gap(*this, lambda, solution), gap_tolerance);
    measurement.metrics["nonzeros"] = static_cast<double>((solution.array() != 0).count());
    measurement.metrics["extra/A"] = measurement.metrics["extra_MB"] / count_megabytes(this->A);
  }

  /// Verifies every ninth fit, which includes the last.
  void verify_path(Measurement& measurement, const MatrixXd& X) const {
    for (int l = 0; l < path_length; l += 9) verify_solution(measurement, make_lambda_grid()[l], X.col(l));
  }

  double max_lambda;
  std::unique_ptr<baselines::ScikitLearn> sklearn_problem;
};

template <support::AnyMatrix Mat>
void run_lasso(const auto& p, Measurement& measurement, const Mat& A, double lambda_fraction) {
  const auto fit = measurement.time_call(
      [&] { return sketchls::lasso(A, p.b, lambda_fraction * p.max_lambda, {.tolerance = gap_tolerance}); });
  p.verify_solution(measurement, fit.lambda, fit.x);
  measurement.note = std::to_string(fit.iterations) + " iterations";
}

/// Adds benchmarks of `lasso` and of the script's `sklearn_solvers` at λ = `lambda_fraction`·λ_max. Their names start
/// with `prefix`.
void add_single_lambda(auto& comparison, const std::string& prefix, double lambda_fraction,
                       const std::vector<std::string>& sklearn_solvers) {
  comparison.add(prefix + "lasso", [lambda_fraction](auto& p, Measurement& measurement) {
    run_lasso(p, measurement, p.A, lambda_fraction);
  });
  for (const std::string& solver : sklearn_solvers) {
    comparison.add_baseline(prefix + "sklearn_" + solver, [lambda_fraction, solver](auto& p, Measurement& measurement) {
      p.verify_solution(
          measurement, lambda_fraction * p.max_lambda,
          p.get_sklearn().run_solver(measurement, solver, {gap_tolerance, lambda_fraction * p.max_lambda}));
    });
  }
}

void add_gram_descent(auto& comparison, const std::string& prefix, double lambda_fraction) {
  comparison.add_baseline(prefix + "gram_descent", [lambda_fraction](auto& p, Measurement& measurement) {
    const double lambda = lambda_fraction * p.max_lambda;
    p.verify_solution(measurement, lambda, measurement.time_call([&] {
      return baselines::solve_lasso_path(baselines::compute_moments(p.A, p.b), {lambda}, gap_tolerance);
    }));
  });
}

void add_path(auto& comparison) {
  comparison.add("path_lasso", [](auto& p, Measurement& measurement) {
    const auto path =
        measurement.time_call([&] { return sketchls::lasso_path(p.A, p.b, {.tolerance = gap_tolerance}); });
    MatrixXd X(p.A.cols(), path_length);
    for (int l = 0; l < path_length; ++l) X.col(l) = path.fits[l].x;
    p.verify_path(measurement, X);
  });
  comparison.add_baseline("path_gram_descent", [](auto& p, Measurement& measurement) {
    p.verify_path(measurement, measurement.time_call([&] {
      return baselines::solve_lasso_path(baselines::compute_moments(p.A, p.b), p.make_lambda_grid(), gap_tolerance);
    }));
  });
  comparison.add_baseline("path_sklearn_lasso_path", [](auto& p, Measurement& measurement) {
    p.verify_path(measurement, p.get_sklearn()
                                   .run_solver(measurement, "lasso_path", p.make_lambda_grid({gap_tolerance}))
                                   .reshaped(p.A.cols(), path_length));
  });
  comparison.add_speedup(full_gram_target, "path_lasso", {"path_gram_descent", "path_sklearn_lasso_path"});
}

void add_cross_validation(auto& comparison) {
  comparison.add("cv_lasso", [](auto& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] {
      return sketchls::lasso_cv(p.A, p.b, {.path_ratio = 1e-3, .folds = fold_count, .tolerance = gap_tolerance});
    });
    p.verify_solution(measurement, fit.lambda, fit.x);
  });
  comparison.add_baseline("cv_gram_descent", [](auto& p, Measurement& measurement) {
    const auto fit = measurement.time_call(
        [&] { return baselines::cross_validate_lasso(p.A, p.b, p.make_lambda_grid(), fold_count, gap_tolerance); });
    p.verify_solution(measurement, fit.lambda, fit.x);
  });
  comparison.add_baseline("cv_sklearn_lasso_cv", [](auto& p, Measurement& measurement) {
    const VectorXd result = p.get_sklearn().run_solver(measurement, "lasso_cv", p.make_lambda_grid({gap_tolerance}));
    p.verify_solution(measurement, result(p.A.cols()), result.head(p.A.cols()));
  });
  comparison.add_speedup(full_gram_target, "cv_lasso", {"cv_gram_descent", "cv_sklearn_lasso_cv"});
}

auto make_lasso_comparison(Index rows, Index cols, Index nonzero_stride) {
  const support::LassoSpec spec{
      .rows = shrink_size(rows), .cols = shrink_size(cols), .nonzero_interval = nonzero_stride};
  return Comparison("lasso/" + format_shape(rows, cols),
                    [spec] { return LassoProblem(support::make_lasso_problem(spec)); });
}

void declare_tall(Index rows, Index cols) {
  auto comparison = make_lasso_comparison(rows, cols, 10);
  add_single_lambda(comparison, "", 1e-2, {"lasso", "lasso_precompute"});
  add_gram_descent(comparison, "", 1e-2);
  comparison.add("lasso_row_major", [](auto& p, Measurement& measurement) {
    run_lasso(p, measurement, support::RowMajor<double>(p.A), 1e-2);
  });
  for (const std::string subject : {"lasso", "lasso_row_major"}) {
    comparison.add_speedup(fastest_baseline_target, subject, {"gram_descent", "sklearn_lasso_precompute"});
    comparison.add_speedup(sklearn_default_target, subject, {"sklearn_lasso"});
  }
  add_single_lambda(comparison, "small_lambda_", 1e-4, {"lasso_precompute"});
  add_gram_descent(comparison, "small_lambda_", 1e-4);
  comparison.add_speedup(full_gram_target, "small_lambda_lasso",
                         {"small_lambda_gram_descent", "small_lambda_sklearn_lasso_precompute"});
  add_path(comparison);
  add_cross_validation(comparison);
  for (const std::string subject : {"lasso", "small_lambda_lasso", "path_lasso", "cv_lasso"})
    comparison.add_metric(memory_target, subject, "extra/A");
}

void declare_sparse() {
  const support::SparseSpec spec{.rows = shrink_size(500000), .cols = shrink_size(2000), .nonzeros_per_row = 20};
  Comparison comparison("lasso/sparse_500000x2000", [spec] {
    auto p = support::make_sparse_problem(spec);
    support::plant_sparse_solution(p, 10, 0.1, spec.seed);
    return LassoProblem(std::move(p));
  });
  add_single_lambda(comparison, "", 1e-2, {"lasso", "lasso_in_place"});
  comparison.add("lasso_row_major", [](auto& p, Measurement& measurement) {
    run_lasso(p, measurement, support::SparseRowMajor<double>(p.A), 1e-2);
  });
  for (const std::string subject : {"lasso", "lasso_row_major"}) {
    comparison.add_speedup(sparse_target, subject, {"sklearn_lasso", "sklearn_lasso_in_place"});
    comparison.add_metric(memory_target, subject, "extra/A");
  }
}

void declare_wide() {
  auto comparison = make_lasso_comparison(1000, 10000, 100);
  for (const auto& [prefix, lambda_fraction] : {std::pair<std::string, double>("", 1e-2), {"large_lambda_", 0.3}}) {
    add_single_lambda(comparison, prefix, lambda_fraction, {"lasso", "lasso_in_place"});
    comparison.add_speedup(wide_target, prefix + "lasso",
                           {prefix + "sklearn_lasso", prefix + "sklearn_lasso_in_place"});
  }
}

void declare_elastic_net() {
  constexpr double l1_ratio = 0.1;
  const support::LassoSpec spec{.rows = 100, .cols = shrink_size(2000), .correlation = 0.99};
  Comparison comparison("lasso/elastic_net_100x2000",
                        [spec] { return LassoProblem(support::make_lasso_problem(spec)); });
  comparison.add("path_lasso", [](auto& p, Measurement& measurement) {
    const auto path = measurement.time_call(
        [&] { return sketchls::lasso_path(p.A, p.b, {.l1_ratio = l1_ratio, .tolerance = gap_tolerance}); });
    for (const auto& fit : path.fits) {
      // The elastic net is a LASSO with the rows √ridge·I appended to A, which gives its residual and gradient.
      const double l1 = l1_ratio * fit.lambda;
      const VectorXd r = p.b - p.A * fit.x;
      const double squared_residual = r.squaredNorm() + (fit.lambda - l1) * fit.x.squaredNorm();
      const double dual_scale =
          std::min(1.0, l1 / VectorXd(p.A.transpose() * r - (fit.lambda - l1) * fit.x).cwiseAbs().maxCoeff());
      measurement.record_error(((1 + dual_scale * dual_scale) * squared_residual + 2 * l1 * fit.x.cwiseAbs().sum() -
                                2 * dual_scale * r.dot(p.b)) /
                                   p.b.squaredNorm(),
                               gap_tolerance);
    }
  });
  comparison.add_baseline("sklearn_defaults", [](auto& p, Measurement& measurement) {
    static_cast<void>(p.get_sklearn().run_solver(measurement, "enet_path", {l1_ratio}));
  });
  comparison.add_speedup(elastic_net_target, "path_lasso", {"sklearn_defaults"});
}

const Group group([] {
  declare_tall(500000, 200);
  declare_tall(100000, 1000);
  declare_sparse();
  declare_wide();
  declare_elastic_net();
});

}  // namespace lasso_bench
