#include <cmath>

#include <sketchls/lstsq.hpp>
#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/streaming.hpp>

#include "support/catch.hpp"
#include "support/regression.hpp"

namespace stream_inference_tests {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Stream = sketchls::StreamingLeastSquares<double>;

TEST_CASE("A stream that forgets matches lstsq with the decayed weights and row count") {
  const bool intercept = GENERATE(false, true);
  const Index block = GENERATE(1, 700);
  const Index m = 4200;
  MatrixXd A = support::make_gaussian_matrix(m, 6, 1).array() + 100;
  A.col(5) = A.col(4);
  const VectorXd b = A.rowwise().sum() + support::make_gaussian_vector(m, 2);
  VectorXd w = support::make_random_weights(m, 3);
  const double factor = GENERATE(false, true) ? std::pow(0.999, block) : 1;
  double row_count = 0;
  Stream stream(6, {.intercept = intercept, .standard_errors = true});
  Stream other = stream;
  for (Index i = 0; i < m; i += block) {
    stream.forget(factor);
    other.forget(factor);
    w.head(i) *= factor;
    row_count = factor * row_count + w.segment(i, block).cwiseSign().sum();
    (i < m / 2 ? stream : other).add_rows(A.middleRows(i, block), b.segment(i, block), w.segment(i, block));
  }
  stream.merge(other);
  const auto fit = stream.solve();
  const auto expected = sketchls::lstsq(A, b, {.intercept = intercept, .weights = w, .standard_errors = true});
  CHECK((fit.converged() && fit.rank == 5));
  CHECK(fit.x.isApprox(expected.x, 1e-10));
  CHECK(fit.r_squared == Approx(expected.r_squared).epsilon(1e-10));
  const double parameter_count = intercept ? 6 : 5;
  const double ratio =
      std::sqrt((w.cwiseSign().sum() - parameter_count) / (row_count - parameter_count));  // 1 without forgetting
  CHECK(fit.standard_errors.head(4).isApprox(ratio * expected.standard_errors.head(4), 1e-10));
  CHECK(fit.standard_errors.tail(2).array().isNaN().all());
  CHECK(fit.intercept_standard_error == Approx(ratio * expected.intercept_standard_error).epsilon(1e-10));
}

TEST_CASE("The row count of the standard errors decays with forget") {
  // With weights 0.99^k and b = ±1, Σw = 100 and the weighted mean is 1/199.
  Stream stream(1, {.standard_errors = true});
  for (Index i = 0; i < 10000; ++i) {
    stream.forget(0.99);
    stream.add_rows(MatrixXd::Ones(1, 1), VectorXd::Constant(1, i % 2 == 0 ? -1 : 1));
  }
  CHECK(stream.solve().standard_errors[0] == Approx(std::sqrt((1 - std::pow(199, -2)) / 99)).epsilon(1e-10));
  stream.forget(0.005);
  CHECK(std::isnan(stream.solve().standard_errors[0]));
}

TEST_CASE("A stream discards old rows through forget(0) or through underflow") {
  const auto p = support::make_line_fit_problem<MatrixXd>();
  const MatrixXd A = p.A.col(1);
  const double factor = GENERATE(0.0, 1e-3, 1e-300);
  Stream stream(1, {.intercept = true, .standard_errors = true});
  stream.add_rows(A, VectorXd(-7 * p.b));
  for (int step = 0; step < 400; ++step) {
    stream.forget(factor);
    REQUIRE(stream.solve().x.allFinite());
  }
  stream.add_rows(A, p.b);
  const auto fit = stream.solve();
  CHECK(fit.x[0] == Approx(1.1));
  CHECK(fit.intercept == Approx(1.1));
  CHECK(fit.standard_errors[0] == Approx(std::sqrt(2.7 / 2 / 5)));
}

TEST_CASE("A stream with one huge weight is accurate or not converged") {
  const auto p = support::make_line_fit_problem<MatrixXd>();
  const MatrixXd A = p.A.col(1);
  const VectorXd w{{1, 1e32, 1, 1}};
  Stream single_block(1, {.intercept = true});
  single_block.add_rows(A, p.b, w);
  CHECK(single_block.solve().converged());
  CHECK(single_block.solve().x[0] == Approx(5.0 / 6));
  Stream row_by_row(1, {.intercept = true});
  for (Index i = 0; i < 4; ++i) row_by_row.add_rows(A.row(i), p.b.segment(i, 1), {w[i]});
  CHECK((!row_by_row.solve().converged() || row_by_row.solve().x[0] == Approx(5.0 / 6)));
}

TEST_CASE("A stream rejects an invalid factor, and standard errors with a ridge or a sketch") {
  Stream stream(2, {.standard_errors = true});
  for (const double factor : {-0.1, 1.1, std::nan("")})
    CHECK_THROWS_WITH(stream.forget(factor), ContainsSubstring("from 0 to 1"));
  CHECK(stream.solve().standard_errors.array().isNaN().all());
  const sketchls::SJLT<double> S(20, 1);
  CHECK_THROWS_WITH(stream.merge(Stream(2, S)), ContainsSubstring("exact"));
  CHECK_THROWS_WITH(Stream(2, S, {.standard_errors = true}), ContainsSubstring("without a sketch"));
  CHECK_THROWS_WITH(Stream(2, {.ridge = 1, .standard_errors = true}), ContainsSubstring("ridge"));
}

}  // namespace stream_inference_tests
