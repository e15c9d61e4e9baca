#include "lstsq/checks.hpp"

namespace streaming_tests {

using namespace lstsq_checks;

/// Adds rows [first, end) in blocks of random sizes up to `max_block_size`, some of them sparse.
template <FloatingScalar T>
void add_in_blocks(StreamingLeastSquares<T>& stream, const Problem<MatrixX<T>>& p, const VectorX<RealOf<T>>& weights,
                   Index first, Index end, Index max_block_size) {
  RandomStream rng(first + max_block_size);
  for (Index i = first, count = 0; i < end; i += count) {
    count = std::min(end - i, rng.below(max_block_size + 1));
    const VectorX<RealOf<T>> w = weights.size() > 0 ? weights.segment(i, count).eval() : weights;
    if (rng.below(4) == 0) {
      stream.add_rows(Eigen::SparseMatrix<T>(p.A.middleRows(i, count).sparseView(T(0), 0)), p.b.segment(i, count), w);
    } else {
      stream.add_rows(p.A.middleRows(i, count), p.b.segment(i, count), w);
    }
  }
}

template <FloatingScalar T>
void check_stream(const DenseSpec& spec, Index max_block_size) {
  INFO(describe(spec) << " in blocks of up to " << max_block_size);
  const auto p = make_dense_problem<MatrixX<T>>(spec);
  StreamingLeastSquares<T> stream(spec.cols);
  add_in_blocks(stream, p, {}, 0, spec.rows, max_block_size);
  CHECK(stream.rows() == spec.rows);
  const auto fit = stream.solve();
  check_solved(p, fit);
  CHECK(fit.rank == (spec.rank < 0 ? std::min(spec.rows, spec.cols) : spec.rank));
  if (spec.rank >= 0) check_close(fit.x, p.x, 1e4 * epsilon<T>);
}

TEST_CASE("A stream is as accurate as QR, for blocks of any size") {
  for (const Index max_block_size : {1, 7, 300, 5000}) {
    for (const double condition : {1.0, 1e6, 1e12})
      check_stream<double>({.rows = 12000, .cols = 23, .condition = condition}, max_block_size);
    check_stream<double>({.rows = 12000, .cols = 9, .rank = 5}, max_block_size);
    check_stream<double>({.rows = 5, .cols = 9}, max_block_size);
  }
  check_stream<double>({.rows = 600000, .cols = 4, .rank = 3}, 900);
  check_stream<float>({.rows = 9000, .cols = 17, .condition = 100}, 1000);
  check_stream<Complex>({.rows = 3000, .cols = 11, .condition = 1e8}, 1000);
}

TEMPLATE_TEST_CASE("The factor of a stream has an error that does not grow with the number of blocks", "", float,
                   Complex) {
  using T = TestType;
  constexpr Index blocks = 1 << 18;
  MatrixX<T> A = make_gaussian_matrix<MatrixX<T>>(20, 4, 1);
  A.col(1).setZero();
  const MatrixX<T> block = as_operator(A)->triangular_factor();
  detail::FactorTree<T> tree;
  for (Index k = 0; k < blocks; ++k) tree.push(block);
  tree.transform([](View<T> factor) {
    for (Index j = 0; j < factor.cols; ++j) detail::assign_multiple(factor.at(0, j), T{0.5}, factor.at(0, j), j + 1);
  });
  for (Index k = 0; k < 3 * blocks / 4; ++k) tree.push(block);
  MatrixX<T> R = MatrixX<T>::Zero(4, 4);
  tree.merge_into(R);
  const MatrixX<T> expected = block.adjoint() * block * T{blocks};
  check_at_most(compute_relative_error(MatrixX<T>(R.adjoint() * R), expected), 8 * epsilon<T>,
                "the error in the Gram matrix");
}

TEST_CASE("Merged streams fit ridge, weights and an intercept, and can be solved at any time") {
  auto p = make_dense_problem({.rows = 4000, .cols = 12, .condition = 1e3});
  p.A.rowwise() += Eigen::RowVectorXd::LinSpaced(12, -1, 2);
  for (const double ridge : {0.0, 3.0}) {
    for (const bool intercept : {false, true}) {
      const RegressionSpec terms{ridge, intercept, make_random_weights(4000, 2)};
      StreamingLeastSquares<double> merged(12, {.ridge = ridge, .intercept = intercept});
      const auto empty = merged;
      for (const Index first : {0, 1000, 2000, 3000}) {
        auto part = empty;
        add_in_blocks(part, p, terms.weights, first, first + 1000, 400);
        merged.merge(part);
        merged.merge(empty);
        const RegressionSpec prefix_terms{ridge, intercept, terms.weights.head(first + 1000)};
        const auto fit = merged.solve();
        CHECK(fit.converged());
        check_stable(make_explicit_problem(MatrixXd(p.A.topRows(first + 1000)), p.b.head(first + 1000), prefix_terms),
                     concatenate_unknowns(fit, prefix_terms));
        const VectorXd r = ((p.b - p.A * fit.x).array() - fit.intercept).head(first + 1000);
        CHECK(fit.residual_norm == Catch::Approx(std::sqrt(prefix_terms.weights.dot(r.cwiseAbs2()))).epsilon(1e-10));
      }
    }
  }
}

TEST_CASE("A stream is accurate with a mean of 1e12 and at scales of 1e-170 and 1e170") {
  auto p = make_line_fit_problem(500);
  StreamingLeastSquares<double> shifted(1, {.intercept = true});
  shifted.add_rows((p.A.col(1).array() + 1e12).matrix(), p.b);
  shifted.merge(shifted);
  CHECK(shifted.solve().x[0] == Catch::Approx(1.1).epsilon(1e-13));
  CHECK(shifted.rows() == 4000);

  for (const double scale : {1e-170, 1e170}) {
    StreamingLeastSquares<double> stream(2);
    stream.add_rows(p.A * (scale * 1e-100), p.b * (scale * 1e-100));
    auto other = stream;
    stream.add_rows(p.A * scale, p.b * scale);
    stream.merge(other);
    check_converged_solution(stream.solve(), p.x, 1e-14, 2);
  }
}

TEST_CASE("A stream without rows of positive weight returns zero") {
  StreamingLeastSquares<double> stream(2, {.intercept = true});
  check_converged_solution(stream.solve(), VectorXd::Zero(2), 0, 0);
  const auto p = make_line_fit_problem();
  stream.add_rows(p.A, p.b, VectorXd::Zero(4));
  check_converged_solution(stream.solve(), VectorXd::Zero(2), 0, 0);
  CHECK(stream.solve().intercept == 0);
}

TEST_CASE("A rejected block leaves a stream unchanged") {
  const auto p = make_line_fit_problem(300);
  StreamingLeastSquares<double> stream(2, {.intercept = true});
  stream.add_rows(p.A, p.b);
  const auto before = stream.solve();
  MatrixXd A = 1e200 * p.A;
  A(1199, 1) = std::nan("");
  VectorXd b = p.b;
  b[1199] = HUGE_VAL;
  check_rejected("A", [&] { stream.add_rows(A, p.b); });
  check_rejected("b", [&] { stream.add_rows(p.A, b); });
  check_rejected("b", [&] { stream.add_rows(p.A, p.b.head(3)); });
  check_rejected("A", [&] { stream.add_rows(p.A.leftCols(1), p.b); });
  check_rejected("weights", [&] { stream.add_rows(p.A, p.b, -p.b); });
  check_rejected("stream", [&] { stream.merge(StreamingLeastSquares<double>(3, {.intercept = true})); });
  check_rejected("intercept", [&] { stream.merge(StreamingLeastSquares<double>(2)); });
  check_rejected("n", [] { StreamingLeastSquares<double>(-1); });
  check_rejected("ridge", [] { StreamingLeastSquares<double>(1, {.ridge = -1}); });
  CHECK(stream.rows() == 1200);
  CHECK(stream.solve().x == before.x);
  CHECK(stream.solve().intercept == before.intercept);
}

TEST_CASE("A sketched stream is nearly optimal, even merged with one of the same seed") {
  auto p = make_dense_problem({.rows = 24000, .cols = 10, .condition = 1e6, .residual = 1});
  p.b.array() += 5;
  const double min_residual = lstsq(p.A, p.b, {.intercept = true}).residual_norm;
  const auto check_sketch = [&](const auto& S) {
    for (const Index max_block_size : {50, 4000}) {
      StreamingLeastSquares<double> stream(10, S, {.intercept = true});
      auto other = stream;
      add_in_blocks(stream, p, {}, 0, 12000, max_block_size);
      add_in_blocks(other, p, {}, 12000, 24000, max_block_size);
      stream.merge(other);
      const auto fit = stream.solve();
      CHECK(fit.status == Status::Approximate);
      const double residual = ((p.b - p.A * fit.x).array() - fit.intercept).matrix().norm();
      CHECK(residual > min_residual * (1 + 1e-6));
      CHECK(residual < min_residual * 1.05);
    }
  };
  check_sketch(CountSketch<double>(400, 1));
  check_sketch(SJLT<double>(400, 2));
  check_sketch(GaussianSketch<double>(400, 3));
  check_sketch(SRHT<double>(400, 4));
  check_sketch(RowSampling<double>(400, 5));
  check_sketch(learn_sketch(std::vector<MatrixXd>(3, p.A.topRows(12000)), 400, {.steps = 3}));
}

TEST_CASE("Row i of a stream is multiplied by column i of its sketch, for any block sizes") {
  const auto p = make_dense_problem({.rows = 3000, .cols = 6, .residual = 1});
  VectorXd weights = VectorXd::Ones(3000);
  weights.segment(1010, 20).setZero();
  const SJLT<double> S(60, 1);
  StreamingLeastSquares<double> stream(6, S);
  Index first = 0;
  for (const Index count : {3, 1000, 7, 20, 200, 200, 200, 1370}) {
    stream.add_rows(p.A.middleRows(first, count), p.b.segment(first, count), weights.segment(first, count));
    first += count;
  }
  const MatrixXd SA = S * MatrixXd(weights.asDiagonal() * p.A);
  const VectorXd Sb = S * VectorXd(weights.cwiseProduct(p.b));
  check_close(stream.solve().x, lstsq(SA, Sb).x, 1e-12);
}

}  // namespace streaming_tests
