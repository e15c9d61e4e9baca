// Reference values from statsmodels 0.14.6 (GLM, MNLogit and RLM, with tol=1e-14), fixest 0.14 and glmnet 5.0. Each
// list ends with the intercept.

#include <variant>

#include "fit/read/read.hpp"
#include "glm/checks.hpp"
#include "support/data.hpp"

namespace glm_public_data {

using namespace glm_checks;
using Values = std::vector<double>;

struct Reference {
  Values parameters;
  Values summary;  ///< The deviance, the null deviance and the dispersion.
  Values classical;
  Values robust{};  ///< HC0, which statsmodels also returns for HC1.
  Values clustered{};
};

void check_model(const fit::Dataset& data, const detail::ErasedFamily& family, const Reference& expected) {
  const auto fit_model = [&](const CovarianceOptions& covariance) {
    return detail::solve_glm<double>(as_operator(std::get<MatrixXd>(data.A)), view(data.b), family,
                                     {.intercept = true, .standard_errors = true, .covariance = covariance}, nullptr);
  };
  const auto fit = fit_model({.intercept = true});
  check_parameters(fit, expected.parameters, 1e-7);
  if (!expected.summary.empty())
    check_entries(VectorXd{{fit.deviance, fit.null_deviance, fit.dispersion}}, expected.summary);
  check_entries(append_entry(fit.standard_errors, fit.intercept_standard_error), expected.classical, 1e-7);
  check_entries(fit.covariance.diagonal().cwiseSqrt(), expected.classical, 1e-7);
  if (expected.robust.empty()) return;
  check_entries(fit_model({.robust = true, .intercept = true}).covariance.diagonal().cwiseSqrt(), expected.robust,
                1e-7);
  check_entries(fit_model({.clusters = data.clusters, .intercept = true}).covariance.diagonal().cwiseSqrt(),
                expected.clustered, 1e-7);
}

const std::vector<std::string> unused_health_columns{"hospvis", "edlevel",  "married",  "kids",     "educ",
                                                     "self",    "edlevel1", "edlevel2", "edlevel3", "edlevel4"};

fit::Dataset read_health_data(const std::string& path, fit::Selection selection) {
  selection.target = "docvis";
  selection.drop.append_range(unused_health_columns);
  return fit::read_dataset(path, selection);
}

TEST_CASE("glm: Poisson, Tweedie and multinomial models of doctor visits match statsmodels") {
  const auto file = find_data_file("glm/rwm5yr.csv");
  if (!file) SKIP("no rwm5yr data");
  const fit::Dataset data = read_health_data(file->string(), {.drop = {"year", "outwork"}, .cluster = "id"});
  check_model(data, detail::erase_family(Poisson{}),
              {{0.022046605583, 0.29432067473, -0.083902593545, 0.26623920343},
               {115458.20842, 122269.5517, 1},
               {0.00035916898852, 0.0081395896124, 0.00288918681, 0.020194524111},
               {0.0011289986269, 0.026499952934, 0.0091667828801, 0.064342736076},
               {0.001500879392, 0.036820600232, 0.011341336906, 0.080724156258}});
  check_model(data, detail::erase_family(Tweedie{1.5}),
              {{0.022202311805, 0.31642330962, -0.079916816183, 0.23464015846},
               {81374.88863, 85226.69818, 5.7689500716},
               {0.0011518605276, 0.026047591697, 0.0088400301995, 0.062165030656},
               {0.0011070561973, 0.026079342542, 0.0089127862346, 0.064121092581},
               {0.0014698496959, 0.035859901453, 0.01044467794, 0.079891381546}});

  // No visit, one, or more. MNLogit reports the differences from class 0.
  const MatrixXd A = std::get<MatrixXd>(data.A).leftCols(2);
  const VectorXd classes = data.b.cwiseMin(2);
  for (const bool robust : {false, true}) {
    const auto fit = glm(A, classes, Multinomial{},
                         {.intercept = true,
                          .standard_errors = true,
                          .covariance = CovarianceOptions{.robust = robust, .intercept = true}});
    check_status(fit);
    check_entries(append_entry(fit.x.col(2) - fit.x.col(0), fit.intercept[2] - fit.intercept[0]),
                  {0.031674292533, 0.64852953767, -1.4683836804});
    check_entries(VectorXd{{fit.deviance, fit.null_deviance}}, {37656.824379524776, 38673.414907298225});
    const MatrixXd& C = fit.covariance;
    VectorXd errors(3);
    for (Index e = 0; e < 3; ++e) errors[e] = std::sqrt(C(e, e) + C(6 + e, 6 + e) - 2 * C(e, 6 + e));
    check_entries(errors,
                  robust ? Values{0.0014257453589, 0.031814799192, 0.065502817129}
                         : Values{0.0014320629797, 0.03180650635, 0.065461862167},
                  1e-7);
    if (!robust) check_entries(fit.standard_errors.col(1), {std::sqrt(C(3, 3)), std::sqrt(C(4, 4))});
  }
}

TEST_CASE("glm: the persons who never see a doctor are separated by their fixed effects, as in fixest") {
  const auto file = find_data_file("glm/rwm5yr.csv");
  if (!file) SKIP("no rwm5yr data");
  const fit::Dataset data =
      read_health_data(file->string(), {.drop = {"age", "female"}, .categorical = {"id", "year"}});
  const auto fit = glm(std::get<fit::Sparse>(data.A), data.b, Poisson{}, {.intercept = true});
  check_status(fit, Status::Unbounded);
  CHECK(fit.separated_rows.size() == 2703);
  check_entries(append_entry(fit.x.tail(2), fit.deviance), {0.025031861941, -0.028472946290, 42390.7633479}, 1e-7);
}

TEST_CASE("glm: logistic models of spam match statsmodels and glmnet") {
  const auto file = find_data_file("glm/spam7.csv");
  if (!file) SKIP("no spam7 data");
  const fit::Dataset data = fit::read_dataset(file->string(), {.target = "yesno", .allows_text_target = true});
  // The deviance is summed from the coefficients of statsmodels, whose own value clips the probabilities.
  check_model(
      data, detail::erase_family(Binomial{}),
      {{0.00069169797251, 8.0125037371, 1.5718868683, 2.1417253926, 4.1486940985, 0.016977788176, -1.7002670288},
       {4085.4563414, 6170.1528391, 1},
       {9.7452270204e-05, 0.61747695829, 0.11151167776, 0.24176714536, 0.43708685685, 0.14342314349, 0.053607396997}});
  // The scales come from the user's weights, and not from the curvatures.
  const auto fit =
      glm_lasso(std::get<MatrixXd>(data.A), data.b, Binomial{}, 0.03 * 4601, {.intercept = true, .standardise = true});
  check_status(fit);
  check_entries(
      append_entry(fit.x, fit.intercept),
      {0.00038921110772, 3.72983775938487, 0.74241635801215, 0.81207535619509, 1.60586859223080, 0, -1.14319120690495},
      1e-7);
}

TEST_CASE("glm: a gamma model of insurance claims matches statsmodels") {
  const auto file = find_data_file("glm/AutoClaims.csv");
  if (!file) SKIP("no AutoClaims data");
  check_model(fit::read_dataset(file->string(), {.target = "PAID", .drop = {"CLASS"}, .cluster = "STATE"}),
              detail::erase_family(Gamma{}),
              {{-0.0089896761003, 0.00052788113235, 7.4964311837},
               {7706.8988976, 7707.258096, 2.0343837723},
               {0.035687019329, 0.0016244499686, 0.10768199456},
               {0.036233342969, 0.0017299543885, 0.11242254755},
               {0.032342694857, 0.0016603647173, 0.1057536629}});
}

TEST_CASE("glm: a robust model of stack loss matches RLM") {
  const auto file = find_data_file("glm/stackloss.csv");
  if (!file) SKIP("no stackloss data");
  const fit::Dataset data = fit::read_dataset(file->string(), {.target = "stack.loss"});
  check_model(data, detail::erase_family(Huber{}),
              {{0.8293843346, 0.9260659662, -0.12784672495, -41.026498352},
               {},
               {0.11100521335, 0.30293016311, 0.12864961494, 9.7918985413}});
  check_entries(VectorXd{{std::sqrt(glm(std::get<MatrixXd>(data.A), data.b, Huber{}, {.intercept = true}).dispersion)}},
                {2.440536091721011});
}

}  // namespace glm_public_data
