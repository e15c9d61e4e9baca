// Problems drawn at random: shape, condition, residual, rank, coherence, scaling, terms, method and storage.
#include <algorithm>
#include <cmath>

#include "lstsq/checks.hpp"

namespace lstsq_properties {

using namespace lstsq_checks;

/// Condition numbers range up to 10^digits.
template <FloatingScalar T>
void check_random_problem(Seed seed, int digits) {
  RandomStream rng(seed);
  const auto draw_one_in_five = [&] { return rng.below(5) == 0; };
  DenseSpec spec{.rows = std::lround(std::pow(6000, rng.uniform())),
                 .cols = std::lround(std::pow(120, rng.uniform())),
                 .condition = std::pow(10.0, rng.below(digits + 1)),
                 .residual = draw_one_in_five() ? 0 : std::pow(10.0, 2 - rng.below(digits + 3)),
                 .coherent = draw_one_in_five(),
                 .scale_ratio = draw_one_in_five() ? std::pow(10.0, digits) : 1,
                 .seed = seed};
  if (draw_one_in_five()) spec.rank = 1 + rng.below(std::min(spec.rows, spec.cols));
  const RegressionSpec terms{.ridge = draw_one_in_five() ? std::pow(4.0, 4 - rng.below(3 * Index{digits})) : 0,
                             .intercept = draw_one_in_five(),
                             .weights = make_random_weights(draw_one_in_five() ? spec.rows : 0, seed)};
  const Method method = all_methods.at(rng.below(all_methods.size()));
  const Index selected_storage_index = rng.below(4);
  INFO(sizeof(T) << "-byte scalars, " << describe(spec) << ", ridge " << terms.ridge << ", forced "
                 << to_string(method));

  const auto p = make_dense_problem<MatrixX<T>>(spec);
  Index storage_index = 0;
  for_each_storage_format(p.A, [&](const auto& A) {
    if (storage_index++ != selected_storage_index) return;
    int last_iteration = 0;
    LstsqOptions<T> options = make_options<T>(terms, method);
    // During long computations the callback is repeated with the latest iteration, about once a second.
    options.callback = [&](const Progress<T>& progress) {
      return progress.iteration == last_iteration || progress.iteration == ++last_iteration;
    };
    const auto fit = lstsq(A, p.b, options);
    check_fit(p.A, p.b, terms, fit);
    CHECK(fit.iterations == last_iteration);
  });
}

constexpr Seed trial_count = 200;

TEST_CASE("lstsq is backward stable on problems drawn at random", "[lstsq]") {
  for (Seed seed = 0; seed < 3 * trial_count; ++seed) check_random_problem<double>(seed, 14);
  for (Seed seed = 0; seed < trial_count; ++seed) check_random_problem<float>(seed, 5);
  for (Seed seed = 0; seed < trial_count; ++seed) check_random_problem<Complex>(seed, 14);
}

// The minimum-norm x is concentrated on the large columns, where the unscaled backward error is the stricter measure.
TEST_CASE("lstsq is backward stable for the unscaled A when it has equilibrated the columns", "[lstsq]") {
  for (Seed seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    const auto p = make_dense_problem<Eigen::MatrixXf>({.rows = 10,
                                                        .cols = 107,
                                                        .condition = 100,
                                                        .residual = 0.01,
                                                        .coherent = true,
                                                        .scale_ratio = 1e5,
                                                        .seed = seed});
    check_solved(p, lstsq(p.A, p.b));
  }
}

}  // namespace lstsq_properties
