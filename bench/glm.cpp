// Generalized linear models, compared with scikit-learn, glum, statsmodels, glmnet and fixest.
#include "support/glm.hpp"

#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <sketchls/glm_lasso.hpp>

#include "baselines/scikit_learn.hpp"
#include "support/sketchls_solver.hpp"
#include "support/sparse_families.hpp"

namespace glm_bench {

using namespace bench;
using namespace support;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double>;

const Target dense_target{.title = "Dense logistic and Poisson regression: speedup over scikit-learn and glum",
                          .min_value = 4,
                          .min_mean = 6};
const Target memory_target{.title = "Dense logistic and Poisson regression: extra memory as a fraction of A",
                           .max_value = 0.5};
const Target multinomial_target{.title = "Ten classes: speedup over scikit-learn's fastest solver", .min_value = 5};
const Target path_target{.title = "Logistic LASSO path: speedup over glmnet", .min_value = 2};
const Target huber_target{.title = "Huber regression: speedup over statsmodels' RLM", .min_value = 10};
const Target fixed_effects_target{.title = "Poisson regression with two sets of indicators: speedup over fixest",
                                  .min_value = 1};
const Target other_target{.title = "Other generalized linear models: speedup over scikit-learn and glum"};

enum class Model : std::uint8_t { Logistic, Poisson, Multinomial, Huber };

template <AnyMatrix Mat>
struct GlmCase {
  Mat A;
  VectorXd y;
  Model model;
  double ridge = 0;
  double threshold = 0;                                         ///< That of the Huber fit.
  double objective = std::numeric_limits<double>::quiet_NaN();  ///< That of sketchls, which runs first.
  std::unique_ptr<baselines::ScikitLearn> files{};

  const baselines::ScikitLearn& get_files() {
    if (!files) files = std::make_unique<baselines::ScikitLearn>(A, y);
    return *files;
  }

  /// The negative log-likelihood and half the ridge. `parameters` holds x and the intercept of each class in turn.
  [[nodiscard]] double compute_objective(const VectorXd& parameters) const {
    const Eigen::Map<const MatrixXd> Z(parameters.data(), A.cols() + 1, parameters.size() / (A.cols() + 1));
    const MatrixXd predictors = (A * Z.topRows(A.cols())).rowwise() + Z.row(A.cols());
    long double sum = ridge * Z.topRows(A.cols()).squaredNorm() / 2;
    for (Index i = 0; i < y.size(); ++i) {
      const double eta = predictors(i, model == Model::Multinomial ? std::lround(y[i]) : 0);
      const double clamped = std::min(std::abs(y[i] - eta), threshold);
      sum += model == Model::Logistic  ? std::log1p(std::exp(-std::abs(eta))) + std::max(eta, 0.0) - y[i] * eta
             : model == Model::Poisson ? std::exp(eta) - y[i] * eta
             : model == Model::Huber   ? clamped * (std::abs(y[i] - eta) - clamped / 2)
                                       : std::log((predictors.row(i).array() - eta).exp().sum());
    }
    return static_cast<double>(sum);
  }

  /// Throws if a baseline's objective is lower than ours. One that is clearly higher is marked inaccurate.
  void verify_baseline(Measurement& measurement, double value) const {
    const double excess = measurement.metrics["excess"] = (value - objective) / std::abs(objective);
    if (excess < -1e-12) throw std::runtime_error("a baseline has a lower objective than sketchls");
    measurement.is_accurate = !(excess > 1e-6);
  }
};

template <AnyMatrix Mat>
void time_glm(GlmCase<Mat>& p, Measurement& measurement) {
  const auto run = [&](const auto& family) {
    const auto fit =
        measurement.time_call([&] { return sketchls::glm(p.A, p.y, family, {.ridge = p.ridge, .intercept = true}); });
    MatrixXd Z(p.A.cols() + 1, fit.x.cols());
    Z.topRows(p.A.cols()) = fit.x;
    if constexpr (std::floating_point<decltype(fit.intercept)>) {
      Z(p.A.cols(), 0) = fit.intercept;
    } else {
      Z.bottomRows(1) = fit.intercept.transpose();
    }
    p.threshold = 1.345 * std::sqrt(fit.dispersion);
    p.objective = p.compute_objective(Z.reshaped());
    record_summary(measurement, fit);
    measurement.metrics["extra/A"] =
        1e6 * measurement.metrics["extra_MB"] / (8.0 * static_cast<double>(p.A.rows() * p.A.cols()));
  };
  if (p.model == Model::Logistic) run(sketchls::Binomial{});
  if (p.model == Model::Poisson) run(sketchls::Poisson{});
  if (p.model == Model::Multinomial) run(sketchls::Multinomial{});
  if (p.model == Model::Huber) run(sketchls::Huber{});
}

template <AnyMatrix Mat>
void declare_model(const std::string& name, const Target& target, const std::vector<std::string>& solvers,
                   const std::function<GlmCase<Mat>()>& make_problem) {
  Comparison comparison(name, make_problem);
  comparison.add("glm", time_glm<Mat>);
  for (const std::string& solver : solvers) {
    comparison.add_baseline(solver, [solver](GlmCase<Mat>& p, Measurement& measurement) {
      p.verify_baseline(measurement, p.compute_objective(p.get_files().run_solver(measurement, solver, {p.ridge})));
    });
  }
  comparison.add_speedup(target, "glm", solvers);
  if (&target == &dense_target) comparison.add_metric(memory_target, "glm", "extra/A");
}

/// Columns of unit variance on average, with the condition number 100.
MatrixXd make_matrix(Index rows, Index cols) {
  MatrixXd A = make_dense_problem({.rows = shrink_size(rows), .cols = shrink_size(cols), .condition = 100}).A;
  A *= std::sqrt(static_cast<double>(A.size())) / A.norm();
  return A;
}

/// The predictors have the deviation `signal` and the mean `level`.
void declare_dense(const std::string& name, const Target& target, Model model, Index rows, Index cols, double signal,
                   double level) {
  const std::string solver = model == Model::Poisson ? "poisson" : "logistic";
  declare_model<MatrixXd>(name + "/" + format_shape(rows, cols), target, {solver, "glum_" + solver}, [=] {
    MatrixXd A = make_matrix(rows, cols);
    VectorXd y =
        (model == Model::Poisson ? draw_counts : draw_binary_responses)(make_predictors(A, signal, level, 1), 2);
    return GlmCase<MatrixXd>{std::move(A), std::move(y), model};
  });
}

/// Two numeric columns, and then the level of each factor in `table`, and their indicators in the result.
Sparse make_factors(Index rows, const std::vector<Index>& level_counts, MatrixXd& table) {
  table = make_gaussian_matrix(rows, 2 + std::ssize(level_counts), 1);
  sketchls::RandomStream random(2);
  RowWriter writer;
  Index cols = 0;
  for (Index i = 0; i < rows; ++i, writer.end_row()) {
    for (cols = 0; cols < 2; ++cols) writer.add(cols, table(i, cols));
    for (Index k = 2; const Index count : level_counts) {
      table(i, k) = std::floor(std::pow(random.uniform(), 2) * static_cast<double>(count));
      writer.add(cols + std::lround(table(i, k++)), 1);
      cols += count;
    }
  }
  return writer.finish(cols, 2, 1).A;
}

void declare_fixed_effects(const std::string& name, Index rows, Index first_count, Index second_count, double level) {
  struct Panel {
    MatrixXd table;
    Sparse A;
    VectorXd y;
    double deviance = 0;
  };
  Comparison comparison("glm/" + name, [=] {
    Panel p;
    p.A = make_factors(shrink_size(rows), {shrink_size(first_count), shrink_size(second_count)}, p.table);
    p.y = draw_counts(make_predictors(p.A, 1, level, 3), 4);
    return p;
  });
  comparison.add("glm", [](Panel& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::glm(p.A, p.y, sketchls::Poisson{}); });
    record_summary(measurement, fit);
    measurement.is_accurate = fit.converged() || fit.status == sketchls::Status::Unbounded;
    p.deviance = fit.deviance;
  });
  comparison.add_baseline("fixest", [](Panel& p, Measurement& measurement) {
    const double deviance = baselines::ScikitLearn(p.table, p.y).run_r_solver(measurement, "fixest")[0];
    if (deviance < p.deviance * (1 - 1e-10)) throw std::runtime_error("fixest has a lower deviance than sketchls");
  });
  comparison.add_speedup(fixed_effects_target, "glm", {"fixest"});
}

/// glmnet runs first, at its default tolerance, and chooses the penalties.
void declare_path(Index rows, Index cols) {
  struct PathCase : GlmCase<MatrixXd> {
    std::vector<double> lambdas{};

    [[nodiscard]] double compute_last_objective(const VectorXd& z) const {
      return compute_objective(z) + lambdas.back() * z.head(A.cols()).lpNorm<1>();
    }
  };
  Comparison comparison("glm/path/" + format_shape(rows, cols), [=] {
    MatrixXd A = make_matrix(rows, cols);
    VectorXd y = draw_binary_responses(make_predictors(MatrixXd(A.leftCols(A.cols() / 5 + 1)), 2, 0, 1), 2);
    return PathCase{GlmCase<MatrixXd>{std::move(A), std::move(y), Model::Logistic}};
  });
  comparison.add_baseline("glmnet", [](PathCase& p, Measurement& measurement) {
    const VectorXd output = p.get_files().run_r_solver(measurement, "glmnet");
    p.lambdas.assign(output.data() + 1, output.data() + 1 + std::lround(output[0]));
    p.objective = p.compute_last_objective(output.tail(p.A.cols() + 1));
  });
  comparison.add("glm", [](PathCase& p, Measurement& measurement) {
    const auto path = measurement.time_call([&] {
      return sketchls::glm_lasso_path(p.A, p.y, sketchls::Binomial{}, {.intercept = true, .lambdas = p.lambdas});
    });
    record_summary(measurement, path.fits.back());
    VectorXd z(p.A.cols() + 1);
    z << path.fits.back().x, path.fits.back().intercept;
    measurement.is_accurate =
        path.converged() && (p.lambdas.empty() || p.compute_last_objective(z) <= p.objective * (1 + 1e-12));
  });
  comparison.add_speedup(path_target, "glm", {"glmnet"});
}

const Group group([] {
  for (const auto& [rows, cols] : {std::pair(1000000, 50), {300000, 200}, {60000, 1000}}) {
    declare_dense("glm/logistic", dense_target, Model::Logistic, rows, cols, 2, -0.5);
    declare_dense("glm/poisson", dense_target, Model::Poisson, rows, cols, 0.7, 0.5);
  }
  declare_model<MatrixXd>("glm/multinomial/60000x300", multinomial_target, {"logistic_lbfgs", "logistic_newton_cg"},
                          [] {
                            MatrixXd A = make_matrix(60000, 300);
                            VectorXd y = draw_classes(A, 10, 1.5, 1);
                            return GlmCase<MatrixXd>{std::move(A), std::move(y), Model::Multinomial, 1};
                          });
  declare_path(100000, 200);
  declare_model<MatrixXd>("glm/huber/500000x100", huber_target, {"statsmodels_rlm"}, [] {
    MatrixXd A = make_matrix(500000, 100);
    VectorXd y = make_predictors(A, 2, 1, 1) +
                 make_gaussian_vector(A.rows(), 2).cwiseQuotient(make_gaussian_vector(A.rows(), 3));
    return GlmCase<MatrixXd>{std::move(A), std::move(y), Model::Huber};
  });
  declare_fixed_effects("fixed_effects", 500000, 5000, 2000, 1);
  declare_fixed_effects("fixed_effects_separated", 200000, 20000, 2000, -1);

  declare_dense("glm/rare_events", other_target, Model::Logistic, 500000, 50, 1, -7.4);
  declare_dense("glm/nearly_separated", other_target, Model::Logistic, 100000, 50, 200, 0);
  declare_dense("glm/small", other_target, Model::Logistic, 300, 10, 2, 0);
  declare_model<Sparse>("glm/categorical", other_target, {"poisson", "glum_poisson"}, [] {
    MatrixXd table;
    const Sparse A = make_factors(shrink_size(500000), {100, 50, 30, 20, 12, 10, 7, 5}, table);
    VectorXd y = draw_counts(make_predictors(A, 0.7, -1, 3), 4);
    return GlmCase<Sparse>{A, std::move(y), Model::Poisson, 1};
  });
});

}  // namespace glm_bench
