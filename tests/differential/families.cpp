// Matrices with the structure of real data, on which rounding errors accumulate instead of cancelling.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <format>
#include <utility>

#include "differential/case.hpp"

namespace differential::matrices {

using Eigen::MatrixXd;

MatrixXd draw_uniform_matrix(Index m, Index n, Random& random) {
  MatrixXd A(m, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < m; ++i) A(i, j) = random.signed_uniform();
  }
  return A;
}

MatrixXd draw_integer_matrix(Index m, Index n, Random& random) {
  const Index high = random.choose({1, 2, 9});
  const Index low = random.bernoulli(0.5) ? 0 : -high;
  const double density = random.choose({1.0, 1.0, 0.3, 0.1});
  MatrixXd A(m, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < m; ++i) A(i, j) = random.bernoulli(density) ? random.integer_as_double(low, high) : 0;
  }
  return A;
}

MatrixXd draw_integers_or_uniform(Index m, Index n, Random& random) {
  return random.bernoulli(0.5) ? draw_integer_matrix(m, n, random) : draw_uniform_matrix(m, n, random);
}

MatrixXd concatenate_columns(const MatrixXd& left, const MatrixXd& right) {
  MatrixXd result(left.rows(), left.cols() + right.cols());
  result.leftCols(left.cols()) = left;
  result.rightCols(right.cols()) = right;
  return result;
}

/// Overwrites some columns by a copy, a sum or a difference of others, by a constant or by zero.
MatrixXd add_redundant_columns(MatrixXd A, Random& random) {
  for (Index count = random.between(1, 1 + A.cols() / 6); count > 0; --count) {
    const Index target = random.below(A.cols());
    const Index first = random.below(A.cols());
    const Index second = random.below(A.cols());
    if (random.bernoulli(0.2)) {
      A.col(target).setConstant(random.choose({0.0, 1.0, 0.1, 7.0}));
    } else {
      A.col(target) = A.col(first) + random.choose({0.0, 1.0, -1.0}) * A.col(second);
    }
  }
  return A;
}

/// One indicator column for each level. Sorted groups have equal sizes or, if skewed, sizes that decrease with the
/// level.
MatrixXd draw_categorical_factor(Index m, Index levels, bool is_sorted, Random& random) {
  const bool is_skewed = random.bernoulli(0.4);
  MatrixXd A = MatrixXd::Zero(m, levels);
  for (Index i = 0; i < m; ++i) {
    const double quantile = is_sorted ? (static_cast<double>(i) + 0.5) / static_cast<double>(m) : random.uniform();
    A(i, static_cast<Index>((is_skewed ? quantile * quantile : quantile) * static_cast<double>(levels))) = 1;
  }
  return A;
}

MatrixXd draw_indicators(const MatrixSpec& spec, bool is_sorted, Random& random) {
  const Index factors = std::min<Index>(spec.cols, random.choose({1, 1, 2, 3}));
  MatrixXd A(spec.rows, 0);
  if (random.bernoulli(0.25)) A.setOnes(spec.rows, 1);
  for (Index k = 0; k < factors; ++k) {
    const bool is_nested = is_sorted && (k == 0 || random.bernoulli(0.5));
    A = concatenate_columns(
        A, draw_categorical_factor(spec.rows, std::max<Index>(1, spec.cols >> (factors > 1 ? k + 1 : 0)), is_nested,
                                   random));
  }
  return concatenate_columns(A, draw_uniform_matrix(spec.rows, random.choose({0, 0, 1, 3}), random));
}

MatrixXd draw_sorted_indicators(const MatrixSpec& spec, Random& random) { return draw_indicators(spec, true, random); }
MatrixXd draw_shuffled_indicators(const MatrixSpec& spec, Random& random) {
  return draw_indicators(spec, false, random);
}

/// Indicators of units and periods, then up to four covariates: a constant of the unit, the year, the unit's age and a
/// treatment indicator.
MatrixXd draw_panel(const MatrixSpec& spec, Random& random) {
  const Index periods = random.between(1, std::max<Index>(1, spec.cols / 2));
  const Index units = std::max<Index>(1, spec.cols - periods);
  const Index covariate_count = random.between(0, 4);
  const MatrixXd traits = draw_uniform_matrix(units, 1, random);
  MatrixXd A = MatrixXd::Zero(spec.rows, units + periods + 4);
  for (Index i = 0; i < spec.rows; ++i) {
    const Index unit = i * units / spec.rows;
    const Index period = i % periods;
    A(i, unit) = A(i, units + period) = 1;
    A.row(i).tail(4) << traits(unit, 0), static_cast<double>(1990 + period), static_cast<double>(20 + unit + period),
        unit % 2 == 0 && 2 * period >= periods ? 1 : 0;
  }
  return A.leftCols(units + periods + covariate_count);
}

MatrixXd draw_repeated_rows(const MatrixSpec& spec, Random& random) {
  const Index distinct_row_count = std::min(spec.rows, random.bernoulli(0.4) ? 3 : random.between(1, 2 * spec.cols));
  const MatrixXd rows = draw_integers_or_uniform(distinct_row_count, spec.cols, random);
  const bool is_grouped = random.bernoulli(0.6);
  MatrixXd A(spec.rows, spec.cols);
  for (Index i = 0; i < spec.rows; ++i)
    A.row(i) = rows.row(is_grouped ? i * distinct_row_count / spec.rows : i % distinct_row_count);
  return A;
}

MatrixXd draw_small_integers(const MatrixSpec& spec, Random& random) {
  if (random.bernoulli(0.3)) {
    const Index rank = random.between(1, std::min(spec.rows, spec.cols));
    const MatrixXd left = draw_integer_matrix(spec.rows, rank, random);
    return left.lazyProduct(draw_integer_matrix(rank, spec.cols, random));
  }
  const MatrixXd A = draw_integer_matrix(spec.rows, spec.cols, random);
  return random.bernoulli(0.6) ? add_redundant_columns(A, random) : A;
}

/// One or two sets of columns that sum to 1, or to 100, in each row.
MatrixXd draw_shares(const MatrixSpec& spec, Random& random) {
  const Index sets = random.choose({1, 1, 2});
  MatrixXd A(spec.rows, 0);
  if (random.bernoulli(0.3)) A.setOnes(spec.rows, 1);
  for (Index k = 0; k < sets; ++k) {
    MatrixXd parts = draw_integers_or_uniform(spec.rows, std::max<Index>(2, spec.cols / sets), random).cwiseAbs();
    parts.col(0).array() += 1;
    const double total = random.choose({1.0, 100.0});
    for (Index i = 0; i < spec.rows; ++i) parts.row(i) = parts.row(i) / parts.row(i).sum() * total;
    A = concatenate_columns(A, parts);
  }
  return A;
}

/// Sorted points of [0, 1]: evenly spaced, on a few levels, or with a gap.
Eigen::VectorXd draw_nodes(Index m, Random& random) {
  const Index levels = random.bernoulli(0.3) ? std::min(m, random.between(2, 12)) : m;
  const bool has_gap = random.bernoulli(0.25);
  Eigen::VectorXd t(m);
  for (Index i = 0; i < m; ++i) {
    const Index level = i * levels / m;
    t[i] = static_cast<double>(level) / static_cast<double>(std::max<Index>(1, levels - 1));
    if (has_gap) t[i] = t[i] < 0.5 ? 0.6 * t[i] : 0.4 + 0.6 * t[i];
  }
  return t;
}

/// Powers of a variable in [0, 1], in [−1, 1] or in calendar years, and other variables in the remaining columns.
MatrixXd draw_polynomial(const MatrixSpec& spec, Random& random) {
  const auto [start, width] = random.choose<std::pair<double, double>>({{0, 1}, {-1, 2}, {0, 100}, {1990, 30}});
  const Index powers = std::min<Index>(spec.cols, random.between(2, width > 2 ? 7 : 22));
  const Index min_degree = random.below(2);
  const Eigen::VectorXd t = draw_nodes(spec.rows, random);
  MatrixXd A = draw_uniform_matrix(spec.rows, spec.cols, random);
  for (Index i = 0; i < spec.rows; ++i) {
    for (Index j = 0; j < powers; ++j) A(i, j) = std::pow(start + width * t[i], static_cast<double>(min_degree + j));
  }
  return A;
}

/// Cubic B-splines on even knots, which sum to 1, or the truncated powers that span the same space.
MatrixXd draw_splines(const MatrixSpec& spec, Random& random) {
  const Index n = std::max<Index>(4, spec.cols);
  const bool is_truncated = random.bernoulli(0.3);
  const Eigen::VectorXd t = draw_nodes(spec.rows, random) * static_cast<double>(n - 3);
  const auto cube = [](double u) { return u > 0 ? u * u * u : 0; };
  MatrixXd A(spec.rows, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < spec.rows; ++i) {
      const double u = t[i] - static_cast<double>(j - 1);
      const double power = j < 4 ? std::pow(t[i], static_cast<double>(j)) : cube(u + 2);
      A(i, j) = is_truncated ? power : (cube(2 - std::abs(u)) - 4 * cube(1 - std::abs(u))) / 6;
    }
  }
  return A;
}

/// A start time in days, seconds, milliseconds or nanoseconds, perhaps with an end and a duration, among other columns.
MatrixXd draw_timestamps(const MatrixSpec& spec, Random& random) {
  const double epoch =
      spec.is_single_precision ? random.choose({2e4, 1e6, 1.7e9}) : random.choose({2e4, 1.7e9, 1.7e12, 1.7e18});
  const double tick =
      random.bernoulli(0.1) ? 0 : std::ceil(epoch * random.power_of_ten(spec.is_single_precision ? -6 : -11, -4));
  MatrixXd A = random.bernoulli(0.3) ? draw_categorical_factor(spec.rows, spec.cols, true, random)
                                     : draw_uniform_matrix(spec.rows, spec.cols, random);
  MatrixXd times(spec.rows, 3);
  for (Index i = 0; i < spec.rows; ++i) {
    const double start = epoch + tick * static_cast<double>(i);
    const double duration = tick * random.integer_as_double(1, 50);
    times.row(i) << start, start + duration, duration;
  }
  if (random.bernoulli(0.3)) A.col(0).setOnes();
  const Index count = random.choose({1, 1, 2, 3});
  return random.bernoulli(0.5) ? concatenate_columns(times.leftCols(count), A)
                               : concatenate_columns(A, times.leftCols(count));
}

/// The incidence matrix of a cycle, a grid or a random graph with a few components. Rows may be scaled, or unsigned.
MatrixXd draw_graph(const MatrixSpec& spec, Random& random) {
  const Index n = std::max<Index>(2, spec.cols);
  const Index component_count = std::min<Index>(n / 2, random.choose({1, 1, 2, 5}));
  const Index stride = random.choose<Index>({0, 1, static_cast<Index>(std::sqrt(n))});
  const double decades = random.choose({0.0, 0.0, 1.0, 2.0});
  const double sign = random.bernoulli(0.8) ? -1 : 1;
  const Index component_size = n / component_count;
  MatrixXd A = MatrixXd::Zero(spec.rows, n);
  for (Index i = 0; i < spec.rows; ++i) {
    const Index first = i % component_count * component_size;
    const Index from = stride == 0 ? random.below(component_size) : i * component_size / spec.rows;
    const Index step = stride == 0 ? random.between(1, component_size - 1) : random.choose<Index>({1, stride});
    const double scale = std::pow(10.0, decades * random.signed_uniform());
    A(i, first + from) = scale;
    A(i, first + (from + step) % component_size) += sign * scale;
  }
  if (random.bernoulli(0.25)) A.row(0) = Eigen::RowVectorXd::Unit(n, 0);
  return A;
}

/// The matrix only: `make_case` draws the weights.
MatrixXd draw_stiff_weights(const MatrixSpec& spec, Random& random) {
  if (random.bernoulli(0.25)) return draw_indicators(spec, true, random);
  const MatrixXd A = draw_integers_or_uniform(spec.rows, spec.cols, random);
  return random.bernoulli(0.2) ? add_redundant_columns(A, random) : A;
}

/// Columns that were combinations of others until they were printed with 15 digits and read back.
MatrixXd draw_fifteen_digit_matrix(const MatrixSpec& spec, Random& random) {
  MatrixXd A = draw_uniform_matrix(spec.rows, std::max<Index>(3, spec.cols), random);
  if (random.bernoulli(0.3)) A.array() += 2;
  const Index independent_count = A.cols() - random.between(1, std::max<Index>(1, A.cols() / 4));
  for (Index j = independent_count; j < A.cols(); ++j) {
    const Index first = random.below(independent_count);
    const Index second = random.below(independent_count);
    A.col(j) = 0.1 * A.col(first) + random.choose({0.7, 2.54, 1 / 3.0}) * A.col(second);
  }
  for (double& entry : A.reshaped()) entry = std::strtod(std::format("{:.15}", entry).c_str(), nullptr);
  return A;
}

/// Scales one column, each column, or the whole matrix by extreme powers of ten.
MatrixXd draw_badly_scaled_matrix(const MatrixSpec& spec, Random& random) {
  MatrixXd A = draw_integers_or_uniform(spec.rows, spec.cols, random);
  if (random.bernoulli(0.4)) A = add_redundant_columns(A, random);
  const Index decades = spec.is_single_precision ? 6 : 18;
  if (random.bernoulli(0.4)) {
    const Index j = random.below(A.cols());
    A.col(j) *= random.power_of_ten(-decades, decades);
  } else {
    const Index max_exponent = random.between(1, decades);
    for (Index j = 0; j < A.cols(); ++j) A.col(j) *= random.power_of_ten(-max_exponent, max_exponent);
  }
  if (random.bernoulli(0.15)) A *= std::pow(spec.is_single_precision ? 1e12 : 1e120, random.choose({-1.0, 1.0}));
  return A;
}

/// Each row is a random walk, like a spectrum or a price series. The last row may duplicate the first.
MatrixXd draw_random_walks(const MatrixSpec& spec, Random& random) {
  MatrixXd A = draw_uniform_matrix(spec.rows, spec.cols, random);
  for (Index j = 1; j < A.cols(); ++j) A.col(j) += A.col(j - 1);
  if (random.bernoulli(0.3)) A.array() += 100;
  if (random.bernoulli(0.6)) A.row(A.rows() - 1) = A.row(0);
  return A;
}

/// Smooth features of points in the plane, whose singular values decay through the cutoff without a gap.
MatrixXd draw_smooth_features(const MatrixSpec& spec, Random& random) {
  const MatrixXd points = draw_uniform_matrix(spec.rows, 2, random);
  const MatrixXd parameters = draw_uniform_matrix(spec.cols, 3, random);
  const double frequency = random.choose({0.01, 0.03, 0.1, 0.3, 1.0});
  const Index kind = random.below(4);
  MatrixXd A(spec.rows, spec.cols);
  for (Index j = 0; j < spec.cols; ++j) {
    for (Index i = 0; i < spec.rows; ++i) {
      const double t = frequency * points.row(i).dot(parameters.row(j).head(2)) + parameters(j, 2);
      const double square = frequency * frequency * (points.row(i) - parameters.row(j).head(2)).squaredNorm();
      A(i, j) = kind == 0   ? std::tanh(t)
                : kind == 1 ? std::sin(t)
                : kind == 2 ? std::exp(-square)
                            : std::sqrt(1 + square);
    }
  }
  return A;
}

/// A convolution with a Gaussian, or scaled differences below an identity that may have gaps.
MatrixXd draw_ill_conditioned_band(const MatrixSpec& spec, Random& random) {
  const Index n = std::max<Index>(spec.cols, 5);
  const Index order = random.between(1, 4);
  if (random.bernoulli(0.5)) {
    const double deviation = random.choose({1.0, 2.0, 3.0, 5.0});
    const Index radius = std::lround(deviation * random.choose({3.0, 6.0, 9.0}));
    const Index m = std::min(spec.rows, n + 2 * radius);
    MatrixXd A = MatrixXd::Zero(m, n);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < m; ++i) {
        const Index distance = i - (m - n) / 2 - j;
        if (std::abs(distance) <= radius)
          A(i, j) = std::exp(-std::pow(static_cast<double>(distance) / deviation, 2) / 2);
      }
    }
    return A;
  }
  MatrixXd differences = MatrixXd::Identity(n, n);
  for (Index rows = n - 1; rows >= n - order; --rows)
    differences = (differences.bottomRows(rows) - differences.topRows(rows)).eval();
  MatrixXd A = MatrixXd::Zero(2 * n - order, n);
  const double observed_fraction = random.choose({1.0, 1.0, 0.5, 0.1});
  for (Index j = 0; j < n; ++j) A(j, j) = random.bernoulli(observed_fraction) ? 1 : 0;
  A.bottomRows(n - order) = random.power_of_ten(2, spec.is_single_precision ? 7 : 15) * differences;
  return A;
}

constexpr std::array<Family, 16> family_table{{{"sorted_indicators", draw_sorted_indicators},
                                               {"shuffled_indicators", draw_shuffled_indicators},
                                               {"panel", draw_panel},
                                               {"repeated_rows", draw_repeated_rows},
                                               {"small_integers", draw_small_integers},
                                               {"shares", draw_shares},
                                               {"polynomial", draw_polynomial},
                                               {"splines", draw_splines},
                                               {"timestamps", draw_timestamps},
                                               {"graph", draw_graph},
                                               {"stiff_weights", draw_stiff_weights},
                                               {"fifteen_digits", draw_fifteen_digit_matrix},
                                               {"wild_units", draw_badly_scaled_matrix},
                                               {"random_walks", draw_random_walks},
                                               {"smooth_features", draw_smooth_features},
                                               {"ill_conditioned_band", draw_ill_conditioned_band}}};

}  // namespace differential::matrices

std::span<const differential::Family> differential::get_families() { return matrices::family_table; }
