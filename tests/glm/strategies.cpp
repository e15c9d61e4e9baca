// Each way of approximating the Hessian, on problems that are large enough to choose it.

#include <sketchls/learn/learn_sketch.hpp>
#include <sketchls/operators/matrix_free.hpp>
#include <sketchls/sketches/count_sketch.hpp>
#include <sketchls/sketches/sjlt.hpp>

#include "glm/checks.hpp"
#include "support/problems.hpp"
#include "support/sparse_problems.hpp"
#include "support/threads.hpp"

namespace glm_strategies {

using namespace glm_checks;

TEST_CASE(
    "glm: a tall fit starts from a sample that misses a rare indicator, and has the same bits on any thread count") {
  MatrixXd A = make_dense_problem({.rows = 40000, .cols = 30, .condition = 1e3}).A;
  VectorXd y = draw_binary_responses(make_predictors(A, 2, -1, 1), 2);
  A.col(7).setZero();
  for (const Index i : {0, 1, 20017, 30019}) {
    A(i, 7) = 1;
    y[i] = i < 2 ? 0 : 1;  // the sampled rows of this indicator are separated
  }
  const auto fit = glm(A, y, Binomial{}, {.intercept = true});
  check_status(fit);
  check_stationary(A, y - fit.predict(A), fit.x);
  const ScopedThreadCount threads(3);
  CHECK(glm(A, y, Binomial{}, {.intercept = true}).x == fit.x);
  const auto single =
      glm(Eigen::MatrixXf(A.cast<float>()), Eigen::VectorXf(y.cast<float>()), Binomial{}, {.intercept = true});
  check_status(single);
  check_near(A * single.x.cast<double>(), A * fit.x, 1e-4);
}

TEST_CASE("glm: the Newton sketch gives the same fit with any sketch") {
  const MatrixXd A = make_dense_problem({.rows = 2000, .cols = 10, .condition = 1e4}).A;
  const VectorXd y = draw_counts(make_predictors(A, 1, 0, 1), 2);
  const Options options{.intercept = true};
  const VectorXd expected = glm(A, y, Poisson{}, options).x;
  const auto learned = learn_sketch(std::vector{A}, 80, {.steps = 5});
  for (const auto& fit : {glm(A, y, Poisson{}, SJLT<double>(100), options), glm(A, y, Poisson{}, learned, options),
                          glm(A, y, Poisson{}, CountSketch<double>(12), options),
                          glm(A, y, Poisson{}, CountSketch<double>(3), options)}) {
    check_status(fit);
    check_near(A * fit.x, A * expected, 1e-8);
  }
  CHECK(glm(A, y, Poisson{}, SJLT<double>(100), options).attempts.front().method == Method::SketchQR);
}

TEST_CASE("glm: wide, sparse and matrix-free matrices are fitted with a ridge") {
  for (const Index m : {40, 1500}) {
    const Sparse S = make_sparse_problem<Sparse>({.rows = m, .cols = 600, .nonzeros_per_row = 6}).A;
    const MatrixXd A = S;
    const VectorXd y = draw_binary_responses(make_predictors(A, 2, 0, 1), 2);
    const Options options{.ridge = 0.01, .intercept = true};
    const auto products = matrix_free<double>(
        m, 600, [&](const VectorXd& x) -> VectorXd { return S * x; },
        [&](const VectorXd& r) -> VectorXd { return S.transpose() * r; });
    for (const auto& fit :
         {glm(A, y, Binomial{}, options), glm(S, y, Binomial{}, options), glm(products, y, Binomial{}, options)}) {
      check_status(fit);
      check_stationary(A, y - fit.predict(A), fit.x, options.ridge);
    }
  }
}

TEST_CASE("glm: a multinomial model of many coefficients is stationary") {
  const MatrixXd A = make_dense_problem({.rows = 3000, .cols = 40, .condition = 100}).A;
  const VectorXd y = draw_classes(A, 7, 1, 1);
  for (const double ridge : {0.0, 1e-3}) {
    const auto fit = glm(A, y, Multinomial{}, {.ridge = ridge, .intercept = true});
    check_status(fit);
    const MatrixXd probabilities = fit.predict(A);
    for (Index k = 0; k < 7; ++k)
      check_stationary(A, (y.array() == static_cast<double>(k)).cast<double>().matrix() - probabilities.col(k),
                       fit.x.col(k), ridge);
  }
}

TEST_CASE("glm: the callback and max_iterations end a fit") {
  const MatrixXd A = make_gaussian_matrix(200, 4, 1);
  const VectorXd y = draw_counts(make_predictors(A, 1, 0, 1), 2);
  check_status(glm(A, y, Poisson{}, {.max_iterations = 1}), Status::IterationLimit);
  VectorXd last_x;
  const auto stop_at_second = [&](const Progress<double>& progress) {
    last_x = progress.x;
    return progress.iteration < 2;
  };
  const auto fit = glm(A, y, Poisson{}, {.callback = stop_at_second});
  check_status(fit, Status::Stopped);
  CHECK(fit.x == last_x);
}

}  // namespace glm_strategies
