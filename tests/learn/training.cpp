#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include <sketchls/sketchls.hpp>

#include "support/catch.hpp"
#include "support/families.hpp"
#include "support/threads.hpp"

namespace learn_training {

using namespace sketchls;
using Catch::Matchers::ContainsSubstring;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using support::compute_relative_error;
using support::Family;
using support::FamilyKind;
using Sparse = Eigen::SparseMatrix<double>;

constexpr Index m = 600;
constexpr Index n = 12;
constexpr Index d = 5 * n;

MatrixXd form_dense_sketch(Index rows, const std::vector<std::int32_t>& positions, const auto& values) {
  MatrixXd S = MatrixXd::Zero(rows, std::ssize(positions));
  for (Index i = 0; i < S.cols(); ++i) S(positions[i], i) = values[i];
  return S;
}

MatrixXd form_dense_sketch(const LearnedSketch<double>& S) {
  return form_dense_sketch(S.rows(), S.positions(), S.values());
}

/// (SU)ᵀSU for an orthonormal basis U of A, by Eigen.
MatrixXd compute_sketched_gram(const MatrixXd& S, const MatrixXd& A) {
  const MatrixXd B = S * (A.householderQr().householderQ() * MatrixXd::Identity(A.rows(), A.cols()));
  return B.transpose() * B;
}

double compute_embedding_loss(const MatrixXd& S, const MatrixXd& A) {
  return (compute_sketched_gram(S, A) - MatrixXd::Identity(A.cols(), A.cols())).squaredNorm();
}

double compute_regression_loss(const MatrixXd& S, const MatrixXd& A, const VectorXd& b) {
  const VectorXd sketched = MatrixXd(S * A).householderQr().solve(S * b);
  return (A * sketched - b).squaredNorm() / (A * A.householderQr().solve(b) - b).squaredNorm() - 1;
}

/// The total iteration count of `ihs` on five problems outside the training set, at a tolerance of 1e-10.
int count_iterations(const Family& family, const auto& S, bool with_penalty) {
  int total = 0;
  for (Index k = 0; k < 5; ++k) {
    const auto p = family.make_test_problem(k);
    const auto fit = with_penalty ? ihs(p.A, p.b, S, L1Penalty{support::choose_small_lambda(p)}, {.tolerance = 1e-10})
                                  : ihs(p.A, p.b, S, {.tolerance = 1e-10});
    CHECK(fit.converged());
    total += fit.iterations;
  }
  return total;
}

TEST_CASE("the gradients of both losses match finite differences") {
  const bool sparse = GENERATE(false, true);
  const bool regression = GENERATE(false, true);
  const bool deficient = GENERATE(false, true);
  CAPTURE(sparse, regression, deficient);
  const MatrixXd A = support::make_gaussian_matrix(70, 5, 1).cwiseMax(0) * VectorXd{{1, 1e3, 1e-3, 1, 5}}.asDiagonal();
  const VectorXd b = support::make_gaussian_vector(70, 2);
  MatrixXd input_matrix(70, deficient ? 6 : 5);
  input_matrix.leftCols(5) = A;
  if (deficient) input_matrix.col(5) = 2 * A.col(3);
  const Sparse compressed = input_matrix.sparseView();
  const detail::TrainingMatrix<double> matrix(sparse ? as_operator(compressed) : as_operator(input_matrix),
                                              regression ? view(b) : View<const double>{});
  detail::Buckets S{20, {}, support::make_gaussian_vector<float>(70, 3)};
  for (RandomStream random(4); S.positions.size() < 70;) S.positions.push_back(static_cast<int>(random.below(20)));
  const auto compute_exact_loss = [&](const VectorXd& values) {
    const MatrixXd dense = form_dense_sketch(20, S.positions, values);
    return regression ? compute_regression_loss(dense, A, b) : compute_embedding_loss(dense, A);
  };

  const detail::SketchLoss loss(matrix.sketch_basis(S), matrix.rank());
  Eigen::VectorXf gradient;
  matrix.compute_value_gradient(S, loss.compute_derivative(), gradient);
  const VectorXd values = S.values.cast<double>();
  VectorXd differences(70);
  for (Index i = 0; i < 70; ++i) {
    const VectorXd h = 1e-5 * VectorXd::Unit(70, i);
    differences[i] = (compute_exact_loss(values + h) - compute_exact_loss(values - h)) / 2e-5;
  }
  CHECK(loss.value() == Catch::Approx(compute_exact_loss(values)).epsilon(2e-4));
  CHECK(compute_relative_error(gradient.cast<double>(), differences) < 2e-4);

  Eigen::VectorXf leverage = Eigen::VectorXf::Zero(70);
  matrix.add_leverage(leverage);
  const MatrixXd U = A.householderQr().householderQ() * MatrixXd::Identity(70, 5);
  CHECK(compute_relative_error(leverage.cast<double>(), U.rowwise().squaredNorm()) < 1e-5);
}

TEST_CASE("a learned sketch needs fewer iterations than a random one, on least squares and on the LASSO") {
  const Family family(GENERATE(FamilyKind::SharedBase, FamilyKind::HighLeverageRows), m, n);
  const auto L = learn_sketch(family.make_training_matrices(30), d);
  for (const bool with_penalty : {false, true}) {
    CHECK(1.25 * count_iterations(family, L, with_penalty) < count_iterations(family, SJLT<double>(d), with_penalty));
  }
  const auto p = family.make_test_problem(0);
  CHECK(compute_relative_error(L * p.A, form_dense_sketch(L) * p.A) < 1e-14);
  const auto unit_step_fit = ihs(p.A, p.b, L, {.step = StepRule::Unit});
  CHECK(unit_step_fit.converged());
  CHECK_FALSE(unit_step_fit.sketch_replaced);
}

TEST_CASE("each heavy row is assigned its own bucket") {
  const auto matrices = Family(FamilyKind::HighLeverageRows, m, n).make_training_matrices(20);
  const auto L = learn_sketch(matrices, d, {.steps = 40});
  for (Index i = 0; i < m; ++i) {
    if (matrices[0].row(i).norm() > 20) CHECK(std::ranges::count(L.positions(), L.positions()[i]) == 1);
  }
  const auto fixed = learn_sketch(matrices, d, {.steps = 0, .heavy_rows = 25});
  CHECK(((form_dense_sketch(fixed).array() != 0).rowwise().count() == 1).count() == 25);
}

TEST_CASE("both optimisers lower both losses on unseen matrices") {
  const Family family(FamilyKind::SharedBase, m, n);
  const LearnOptions options{.optimiser = GENERATE(Optimiser::Adam, Optimiser::PlainStep)};
  const auto matrices = family.make_training_matrices(20);
  const VectorXd shared_noise = support::make_gaussian_vector(m, 77);
  std::vector<VectorXd> right_hand_sides;
  for (const MatrixXd& A : matrices) right_hand_sides.emplace_back(A.rowwise().sum() + shared_noise);
  const MatrixXd A = family.make_test_problem(0).A;
  const MatrixXd untrained = form_dense_sketch(learn_sketch(matrices, d, {.steps = 0}));
  CHECK(compute_embedding_loss(form_dense_sketch(learn_sketch(matrices, d, options)), A) <
        compute_embedding_loss(untrained, A) / 10);
  CHECK(compute_regression_loss(form_dense_sketch(learn_sketch(matrices, right_hand_sides, d, options)), A,
                                shared_noise) < compute_regression_loss(untrained, A, shared_noise) / 10);
}

TEST_CASE("sparse, float and extremely scaled matrices train as well as plain ones") {
  std::vector<MatrixXd> dense;
  std::vector<MatrixXd> extreme;
  std::vector<Sparse> sparse;
  std::vector<support::RowMajor<float>> single;
  const MatrixXd pattern = (support::make_gaussian_matrix(m, n, 9).array() > 0.5).cast<double>();
  for (Index k = 0; k < 10; ++k) {
    dense.emplace_back(Family(FamilyKind::SharedBase, m, n).make_unmixed_matrix(k).cwiseProduct(pattern));
    extreme.emplace_back(dense.back() * (k % 2 == 0 ? 1e170 : 1e-170));
    sparse.emplace_back(dense.back().sparseView());
    single.emplace_back(dense.back().cast<float>());
  }
  const MatrixXd A = Family(FamilyKind::SharedBase, m, n).make_unmixed_matrix(99).cwiseProduct(pattern);
  const auto train_and_evaluate = [&](const auto& matrices) {
    const auto L = learn_sketch(matrices, d);
    return compute_embedding_loss(form_dense_sketch(d, L.positions(), L.values()), A);
  };
  const double expected = train_and_evaluate(dense);
  CHECK(expected < 0.1);  // a random sketch has n²/d = 2.4
  for (const double other : {train_and_evaluate(sparse), train_and_evaluate(single), train_and_evaluate(extreme)})
    CHECK(other < 1.5 * expected);
}

TEST_CASE("training reports its progress, can be stopped, and returns the best sketch seen") {
  const auto single_matrix = Family(FamilyKind::SharedBase, m, n).make_training_matrices(1);
  std::vector<TrainingProgress> history;
  const auto record_progress = [&](const TrainingProgress& progress) {
    history.push_back(progress);
    return progress.step < 50;
  };
  const auto L = learn_sketch(single_matrix, d, {.callback = record_progress});
  REQUIRE(history.size() == 50);
  CHECK(std::ranges::is_sorted(history, std::greater<>(), &TrainingProgress::validation_loss));
  CHECK(history.back().batch_loss < history.front().batch_loss / 10);
  const VectorXd spectrum =
      Eigen::SelfAdjointEigenSolver<MatrixXd>(compute_sketched_gram(form_dense_sketch(L), single_matrix[0]))
          .eigenvalues();
  CHECK(spectrum.mean() == Catch::Approx(1).epsilon(1e-5));
  CHECK(L.distortion().low == Catch::Approx(spectrum.minCoeff()).margin(2e-3));
  CHECK(L.distortion().high == Catch::Approx(spectrum.maxCoeff()).margin(2e-3));

  const auto diverged_sketch = learn_sketch(single_matrix, d, {.optimiser = Optimiser::PlainStep, .rate = 1e9});
  CHECK(compute_embedding_loss(form_dense_sketch(diverged_sketch), single_matrix[0]) <=
        1.01 *
            compute_embedding_loss(form_dense_sketch(learn_sketch(single_matrix, d, {.steps = 0})), single_matrix[0]));
}

TEST_CASE("training depends on its seed and not on the number of threads") {
  const auto matrices = Family(FamilyKind::HighLeverageRows, 30000, 8).make_training_matrices(4);
  const auto train = [&](int thread_count, Seed seed) {
    const support::ScopedThreadCount threads(thread_count);
    return learn_sketch(matrices, 40, {.steps = 8, .seed = seed});
  };
  CHECK((train(1, 5) == train(2, 5)));
  CHECK((train(1, 5) == train(3, 5)));
  CHECK_FALSE((train(1, 5) == train(1, 6)));
}

TEST_CASE("a learned sketch gives correct solutions on another matrix family") {
  const FamilyKind kinship = GENERATE(FamilyKind::SharedBase, FamilyKind::HighLeverageRows);
  const auto L = learn_sketch(Family(kinship, m, n).make_training_matrices(30), d);
  const Family other_family(kinship, m, n, 2);
  const auto p = other_family.make_test_problem(0);
  const VectorXd x = p.A.householderQr().solve(p.b);
  for (const StepRule step : {StepRule::Unit, StepRule::HeavyBall, StepRule::LineSearch, StepRule::Conjugate}) {
    CAPTURE(step);
    const auto fit = ihs(p.A, p.b, L, {.step = step});
    const auto penalised = ihs(p.A, p.b, L, L1Penalty{1}, {.step = step});
    CHECK((fit.converged() && fit.sketch_replaced));
    CHECK((penalised.converged() && penalised.sketch_replaced));
    CHECK(compute_relative_error(fit.x, x) < 1e-11);
    CHECK(support::compute_prediction_error(p.A, penalised.x, lasso(p.A, p.b, 1, {.tolerance = 1e-14}).x) < 1e-9);
  }
  for (const bool with_penalty : {false, true}) {
    CHECK(count_iterations(other_family, L, with_penalty) <=
          count_iterations(other_family, SJLT<double>(d), with_penalty) + 5 * 3);
  }
  CHECK(compute_relative_error(preconditioned_ls(p.A, p.b, L).x, x) < 1e-11);
  CHECK(support::compute_prediction_error(p.A, gradient_descent(p.A, p.b, L).x, x) < 1e-6);
  CHECK(sgd(p.A, p.b, L).residual_norm < 1.05 * (p.b - p.A * x).norm());
  CHECK(sketch_and_solve(p.A, p.b, L).residual_norm < 2 * (p.b - p.A * x).norm());
}

TEST_CASE("a learned sketch takes a ridge, and rejects any other row count") {
  const Family family(FamilyKind::SharedBase, m, n);
  const auto L = learn_sketch(family.make_training_matrices(10), d);
  const auto p = family.make_test_problem(0);
  const auto fit = ihs(p.A, p.b, L, {.ridge = 50});
  CHECK_FALSE(fit.sketch_replaced);
  CHECK(compute_relative_error(fit.x, lstsq(p.A, p.b, {.ridge = 50}).x) < 1e-12);
  const Ridge<double> damped(as_operator(p.A), VectorXd::Constant(n, 7));
  const MatrixXd added = L * damped - L * p.A;
  CHECK(compute_relative_error(added.colwise().norm(), Eigen::RowVectorXd::Constant(n, 7)) < 1e-12);

  const Index rows = GENERATE(m - 1, m + n);
  const auto mismatched = Family(FamilyKind::SharedBase, rows, n).make_test_problem(0);
  const auto reports_row_count = ContainsSubstring("A has " + std::to_string(rows) + " rows, but needs 600");
  CHECK_THROWS_WITH(L * mismatched.A, reports_row_count);
  CHECK_THROWS_WITH(L * Sparse(mismatched.A.sparseView()), reports_row_count);
  CHECK_THROWS_WITH(ihs(mismatched.A, mismatched.b, L), reports_row_count);
  CHECK_THROWS_WITH(ihs(mismatched.A, mismatched.b, L, L1Ball{1}, {.ridge = 1}), reports_row_count);
  CHECK_THROWS_WITH(sketch_and_solve(mismatched.A, mismatched.b, L), reports_row_count);
  CHECK_THROWS_WITH(preconditioned_ls(mismatched.A, mismatched.b, L), reports_row_count);
  CHECK_THROWS_WITH(gradient_descent(mismatched.A, mismatched.b, L), reports_row_count);
  CHECK_THROWS_WITH(sgd(mismatched.A, mismatched.b, L), reports_row_count);
}

TEST_CASE("learn_sketch names the invalid argument") {
  auto matrices = Family(FamilyKind::Independent, 50, 4).make_training_matrices(3);
  std::vector<VectorXd> right_hand_sides(3, VectorXd::Ones(50));
  const auto check_throws = [&](Index rows, const LearnOptions& options, const char* expected_message) {
    CHECK_THROWS_WITH(learn_sketch(matrices, rows, options), ContainsSubstring(expected_message));
  };
  check_throws(3, {}, "d must be at least");
  check_throws(51, {}, "d must be at most");
  check_throws(20, {.steps = -1}, "steps");
  check_throws(20, {.batch = 0}, "batch");
  check_throws(20, {.rate = -1}, "rate");
  check_throws(20, {.validation_share = 1}, "validation_share");
  check_throws(20, {.heavy_rows = 20}, "heavy_rows");
  right_hand_sides[1][4] = std::numeric_limits<double>::infinity();
  CHECK_THROWS_WITH(learn_sketch(matrices, right_hand_sides, 20), ContainsSubstring("right_hand_sides[1] contains"));
  right_hand_sides[0].resize(2);
  CHECK_THROWS_WITH(learn_sketch(matrices, right_hand_sides, 20), ContainsSubstring("right_hand_sides[0] has 2 rows"));
  right_hand_sides.pop_back();
  CHECK_THROWS_WITH(learn_sketch(matrices, right_hand_sides, 20), ContainsSubstring("right_hand_sides has 2 vectors"));
  matrices[2](1, 1) = std::nan("");
  check_throws(20, {}, "training_matrices[2] contains");
  matrices[1].setOnes(50, 5);
  check_throws(20, {}, "training_matrices[1] has 5 columns");
  matrices[1].setOnes(49, 4);
  check_throws(20, {}, "training_matrices[1] has 49 rows");
  matrices.assign(2, MatrixXd::Zero(50, 4));
  check_throws(20, {}, "all zero");
  CHECK_THROWS_WITH(learn_sketch(std::vector{Sparse(200000, 50000)}, 100000), ContainsSubstring("6000 columns"));
  matrices.clear();
  check_throws(20, {}, "training_matrices is empty");
}

}  // namespace learn_training
