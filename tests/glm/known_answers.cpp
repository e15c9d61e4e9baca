// Small models with exact answers, most of them from faults that were reported in other packages.

#include <numbers>

#include "glm/checks.hpp"

namespace glm_known_answers {

using namespace glm_checks;
using Catch::Matchers::ContainsSubstring;
using std::log;
using std::numbers::ln2;

const Options with_intercept{.intercept = true};

MatrixXd make_column(std::initializer_list<double> values) { return VectorXd::Map(values.begin(), std::ssize(values)); }

TEST_CASE("glm: complete separation is unbounded, and an overlap is not") {
  const MatrixXd A = make_column({1, 2, 3, 4, 5, 6});
  const VectorXd y{{0, 0, 0, 1, 1, 1}};
  const auto fit = glm(A, y, Binomial{}, with_intercept);
  check_status(fit, Status::Unbounded);
  CHECK(fit.separated_rows == Rows{0, 1, 2, 3, 4, 5});
  CHECK((fit.predict(A) - y).norm() < 1e-7);
  check_parameters(glm(A, VectorXd{{0, 0, 1, 0, 1, 1}}, Binomial{}, with_intercept), {1.21402759, -4.24909655});
  check_status(glm(A, y, Binomial{}, {.ridge = 1e-6, .intercept = true}));
  check_status(glm(A, VectorXd::Zero(6).eval(), Binomial{}, {.ridge = 1, .intercept = true}), Status::Unbounded);
}

TEST_CASE("glm: separation by an indicator leaves the other coefficients determined") {
  const MatrixXd A{{0, 0}, {0, 0}, {1, 0}, {1, 0}, {0, 1}, {1, 1}};
  const VectorXd y{{2, 4, 5, 7, 0, 0}};
  const Options options{.intercept = true, .standard_errors = true};
  for (const auto& fit : {glm(A, y, Poisson{}, options), glm(Sparse(A.sparseView()), y, Poisson{}, options)}) {
    check_status(fit, Status::Unbounded);
    CHECK(fit.separated_rows == Rows{4, 5});
    check_entries(VectorXd{{fit.x[0], fit.intercept, fit.standard_errors[0]}}, {ln2, log(3), 0.5});
    CHECK(std::isnan(fit.standard_errors[1]));
    CHECK(fit.predict(A).tail(2).norm() < 1e-7);
  }
  // A guess that already fits the separated rows to rounding level must not hide them.
  CHECK(glm(A, y, Poisson{}, {.intercept = true, .guess = VectorXd{{ln2, -800}}}).separated_rows == Rows{4, 5});
}

TEST_CASE("glm: an exact fit, large counts, an offset, tiny responses and weights as counts") {
  const auto exact = glm(make_column({0, 1}), VectorXd{{4, 12}}, Poisson{}, with_intercept);
  check_parameters(exact, {log(3), log(4)});
  CHECK(exact.deviance < 1e-13);

  const MatrixXd A = make_column({0, 0, 1, 1});
  const VectorXd counts{{900, 1100, 2500, 3500}};
  check_parameters(glm(A, counts, Poisson{}, {.intercept = true, .guess = MatrixXd::Zero(1, 1)}), {log(3), log(1000)});
  check_entries(glm(MatrixXd{{0, 1}, {0, 1}, {1, 1}, {1, 1}}, counts, Poisson{}).x, {log(3), log(1000)});

  const VectorXd offset{{log(1e5), log(3e5), log(200), log(600)}};
  const auto rates =
      glm(A, VectorXd{{2, 6, 3, 5}}, Poisson{}, {.intercept = true, .offset = offset, .standard_errors = true});
  check_parameters(rates, {6.21460810, -10.81977828});
  check_entries(
      VectorXd{{rates.standard_errors[0], rates.intercept_standard_error, rates.deviance, rates.null_deviance}},
      {0.5, 0.35355339, 0.60957508, 77.92653096});
  check_entries(rates.predict(A, offset), {2, 6, 2, 6});

  check_parameters(
      glm(make_column({0, 0, 0, 1, 1, 1}), VectorXd{{1e-30, 1e-9, 6, 1e-20, 3, 21}}, Gamma{}, with_intercept),
      {log(4), ln2});

  const auto trials = glm(MatrixXd(2, 0), VectorXd{{1, 0}}, Binomial{},
                          {.intercept = true, .weights = {600, 400}, .standard_errors = true});
  check_parameters(trials, {log(1.5)});
  check_entries(VectorXd{{trials.intercept_standard_error}}, {0.06454972}, 1e-7);
}

TEST_CASE("glm: gamma responses that span many decades converge") {
  const MatrixXd A = make_gaussian_matrix(60, 3, 1);
  const VectorXd y = (5 * make_gaussian_vector(60, 2)).array().exp();
  const auto fit = glm(A, y, Gamma{}, with_intercept);
  check_status(fit);
  check_stationary(A, y.cwiseQuotient(fit.predict(A)).array() - 1, fit.x);
}

TEST_CASE("glm: dependent columns give the solution of minimum norm") {
  const MatrixXd A{{0, 0}, {0, 0}, {1, 2}, {1, 2}};
  const VectorXd y{{1, 3, 5, 11}};
  check_parameters(glm(A, y, Poisson{}, {.intercept = true, .guess = VectorXd{{3, -1}}}),
                   {log(4) / 5, 2 * log(4) / 5, ln2});
  const auto classes = glm(A, VectorXd{{0, 1, 0, 1}}, Multinomial{}, {.intercept = true, .weights = {1, 1, 1, 4}});
  check_status(classes);
  CHECK(classes.rank == 1);
  check_entries(classes.x.col(1), {log(4) / 10, log(4) / 5});
}

TEST_CASE("glm: a class that one group lacks is separated") {
  const MatrixXd A = make_column({0, 0, 0, 0, 1, 1, 1});
  const auto fit = glm(A, VectorXd{{0, 1, 2, 2, 0, 1, 1}}, Multinomial{}, with_intercept);
  check_status(fit, Status::Unbounded);
  CHECK(fit.separated_rows == Rows{4, 5, 6});
  CHECK((fit.predict(make_column({0, 1})) - MatrixXd{{0.25, 0.25, 0.5}, {1.0 / 3, 2.0 / 3, 0}}).norm() < 1e-7);
}

TEST_CASE("glm: Huber with a fixed threshold, with most rows fitted exactly, and with weights as counts") {
  const VectorXd y{{0, 1, 2, 100}};
  check_parameters(glm(MatrixXd(4, 0), y, Huber{2}, with_intercept), {5.0 / 3});  // 3c − 3 = δ
  const auto exact =
      glm(make_column({0, 1, 2, 3, 4, 5, 6}), VectorXd{{1, 3, 5, 50, 9, 11, 13}}, Huber{}, with_intercept);
  check_parameters(exact, {2, 1});
  const auto weighted = glm(MatrixXd(4, 0), y, Huber{}, {.intercept = true, .weights = {2, 1, 2, 1}});
  check_parameters(weighted, {glm(MatrixXd(6, 0), VectorXd{{0, 0, 1, 2, 2, 100}}, Huber{}, with_intercept).intercept});
}

TEST_CASE("glm: invalid arguments throw, and name the cause") {
  const MatrixXd A = make_column({0, 1, 2});
  const VectorXd y{{1, 0, 2.5}};
  const auto check_message = [](detail::FunctionRef<void()> call, const char* text) {
    CHECK_THROWS_WITH(call(), ContainsSubstring(text));
  };
  check_message([&] { std::ignore = glm(A, y, Binomial{}); }, "y must be in [0, 1] for this family, but row 2 has 2.5");
  check_message([&] { std::ignore = glm(A, y, Gamma{}); }, "row 1 has 0");
  check_message([&] { std::ignore = glm(A, VectorXd(-y), Poisson{}); }, "row 0 has -1");
  check_message([&] { std::ignore = glm(A, y, Multinomial{}); }, "row 2 has 2.5");
  check_message([&] { std::ignore = glm(A, y, Tweedie{3}); }, "from 1 to 2, but is 3");
  check_message([&] { std::ignore = glm(A, y, Huber{-1}); }, "delta");
  check_message([&] { std::ignore = glm(A, y, Poisson{}, {.offset = {1, 2}}); }, "offset has 2 entries");
  check_message([&] { std::ignore = glm(A, y, Poisson{}, {.ridge = 1, .standard_errors = true}); }, "ridge");
  check_message([&] { std::ignore = glm(make_column({0, NAN, 2}), y, Poisson{}); }, "A contains a NaN");
  check_message([&] { std::ignore = glm_lasso(A, y, Binomial{}, 1); }, "row 2 has 2.5");
  check_status(glm(MatrixXd(0, 2), VectorXd(), Poisson{}, with_intercept));
}

TEST_CASE("glm: the vectorised exp and log are accurate to a few units in the last place") {
  double max_error = 0;
  for (int block = 0; block < 200; ++block) {
    const GlmBlock x = make_gaussian_vector(GlmBlock::SizeAtCompileTime, block).array() * (block % 2 == 0 ? 150 : 0.5);
    const GlmBlock exponentials = compute_exp(x);
    const GlmBlock logarithms = compute_log(exponentials);
    for (Index i = 0; i < x.size(); ++i)
      max_error = std::max({max_error, std::abs(exponentials[i] / std::exp(x[i]) - 1),
                            std::abs(logarithms[i] / log(exponentials[i]) - 1)});
  }
  CHECK(max_error <= 4 * epsilon<double>);
}

}  // namespace glm_known_answers
