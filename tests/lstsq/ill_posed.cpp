// Dense problems whose singular values decay through the rank cutoff.
#include "support/ill_posed.hpp"

#include "differential/oracle.hpp"
#include "lstsq/checks.hpp"
#include "support/threads.hpp"

namespace dense_ill_posed_tests {

using namespace lstsq_checks;

/// Checks the rank and the residual against the singular value decomposition in `long double`.
void check_against_svd(const MatrixXd& A, const VectorXd& b, const Result<double>& fit) {
  differential::Case problem;
  problem.A = A;
  problem.b = b;
  const differential::Oracle oracle(problem);
  INFO(describe(fit));
  CHECK(fit.converged());
  const Index min_rank = oracle.count_singular_values_above(8 * oracle.cutoff);
  CHECK(fit.rank >= min_rank);
  CHECK(fit.rank <= oracle.count_singular_values_above(oracle.cutoff / 2));
  const auto truncated_residual =
      static_cast<double>(std::sqrt(oracle.b.squaredNorm() - oracle.beta.head(min_rank).squaredNorm()));
  check_at_most((b - A * fit.x).norm(), 1.002 * truncated_residual, "the residual");
}

TEST_CASE("a spectrum without a gap is cut within the band around the cutoff, in few passes", "[lstsq]") {
  for (const auto& [m, n] : {std::pair<Index, Index>{3300, 330}, {660, 330}}) {
    const auto p = make_feature_problem(feature_families[3], m, n, 0.01);
    const auto fit = lstsq(p.A, p.b);
    check_against_svd(p.A, p.b, fit);
    CHECK(fit.attempts.back().passes > fit.iterations);
    CHECK(fit.attempts.back().passes <= 30);
  }
}

TEST_CASE("every family of features is fitted at least as well as by a truncated pivoted QR", "[lstsq]") {
  for (const FeatureFamily& family : feature_families) {
    for (const auto& [m, n] : {std::pair<Index, Index>{2000, 400}, {400, 1200}}) {
      CAPTURE(family.name, m, n);
      const auto p = make_feature_problem(family, m, n, 0.01);
      Eigen::CompleteOrthogonalDecomposition<MatrixXd> decomposition;
      const VectorXd reference = decomposition.setThreshold(1e-11).compute(p.A).solve(p.b);
      const auto fit = lstsq(p.A, p.b);
      CHECK(fit.converged());
      CHECK((p.b - p.A * fit.x).norm() <= 1.002 * (p.b - p.A * reference).norm());
    }
  }
}

TEST_CASE("an ill-posed solve has the same bits on any number of threads", "[lstsq][threads]") {
  const auto p = make_feature_problem(feature_families[1], 3000, 500, 0.01);
  const auto solve_with_threads = [&](int thread_count) {
    const ScopedThreadCount threads(thread_count);
    return lstsq(p.A, p.b).x;
  };
  CHECK(solve_with_threads(1) == solve_with_threads(5));
}

TEST_CASE("attempts count the passes to factor and to verify", "[lstsq]") {
  const auto p = make_dense_problem({.rows = 2000, .cols = 50, .condition = 10});
  const auto fit = lstsq(p.A, p.b, {.method = Method::TallQR});
  CHECK(fit.attempts.back().passes == 2 + fit.iterations);
}

TEST_CASE("a stopped rank test makes no further pass", "[lstsq]") {
  const auto p = make_feature_problem(feature_families[3], 900, 300, 0);
  const auto A = as_operator(p.A);
  const VectorXd norms = p.A.colwise().norm();
  const detail::PivotedFactor<double> factor(view(p.A), norms, norms, 1e-14, {});
  const auto count_passes = [&](bool is_stopped) {
    const auto poll = [=] { return is_stopped; };
    const detail::PassCounter passes(A.get(), nullptr);
    static_cast<void>(detail::RankTest<double>(*A, norms, 1e-14, poll).is_rank_confirmed(factor, 100, 1e-10));
    return passes.get_count();
  };
  CHECK(count_passes(false) > 0);
  CHECK(count_passes(true) == 0);
}

TEST_CASE("the condition probe detects the decay of hundreds of nearly parallel columns", "[lstsq]") {
  const MatrixXd A = make_feature_problem(feature_families[2], 2500, 2000, 0).A;
  const double sigma_min = detail::estimate_sampled_sigma_min<double>(*as_operator(A), A.rows(), A.cols() / 3);
  CHECK(sigma_min > 0);  // 0 stands for a gap
  CHECK(sigma_min < epsilon<double>);
}

TEST_CASE("a small float problem is solved in double", "[lstsq]") {
  const MatrixXf A{{1, 2}, {3, 4}};
  const Eigen::VectorXf b{{2, 1}};
  CHECK(lstsq(A, b).x == Eigen::Vector2f(-3, 2.5F));
}

TEST_CASE("a small problem with weights, a ridge or an intercept is solved directly", "[lstsq]") {
  const auto p = make_dense_problem({.rows = 11, .cols = 4, .condition = 100});
  const VectorXd weights = make_gaussian_vector<double>(11, 3).cwiseAbs();
  for (int mask = 1; mask < 8; ++mask) {
    RegressionSpec terms;
    terms.ridge = mask % 2 * 0.1;
    terms.intercept = mask / 2 % 2 == 1;
    if (mask >= 4) terms.weights = weights;
    const auto fit = lstsq(p.A, p.b, make_options<double>(terms));
    check_fit(p.A, p.b, terms, fit);
    CHECK(fit.attempts.back().passes == 0);
  }
}

}  // namespace dense_ill_posed_tests
