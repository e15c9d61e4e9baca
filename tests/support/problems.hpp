#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include <Eigen/Core>

#include "support/basics.hpp"

namespace support {

/// min ‖Ax − b‖. The planted x solves it before A and b are rounded.
template <AnyMatrix Mat>
struct Problem {
  using Scalar = typename Mat::Scalar;
  Mat A;
  Eigen::VectorX<Scalar> b;
  Eigen::VectorX<Scalar> x;
};

/// A = GΣVᴴD, with G random, Σ geometric, V dense and unitary, and D diagonal. A wide A is the transpose of that.
struct DenseSpec {
  Index rows = 0;
  Index cols = 0;
  double condition = 1;    ///< The condition number of Σ, and of A if A is far from square and D = I.
  double residual = 0.1;   ///< ‖b − Ax‖/‖Ax‖. The residual is orthogonal to range(A), and zero unless rows > rank.
  Index rank = -1;         ///< Negative for full rank. With D = I, the planted x has minimum norm.
  bool coherent = false;   ///< Each column of G is dominated by one row, whose leverage is near 1.
  double scale_ratio = 1;  ///< The condition number of D.
  std::uint64_t seed = 1;
};

namespace impl {

/// A dense unitary matrix as rounds of plane rotations on random pairs: O(n log n) to apply to a row.
template <AnyScalar T>
class RandomUnitary {
 public:
  RandomUnitary(Index n, sketchls::RandomStream rng) {
    std::vector<Index> order(static_cast<std::size_t>(n));
    std::ranges::iota(order, Index{0});
    for (Index round_scale = 1; round_scale <= 16 * n * n; round_scale *= 2) {
      for (Index i = n; i > 1; --i) std::swap(order[i - 1], order[rng.below(i)]);
      for (std::size_t i = 1; i < order.size(); i += 2) {
        const double angle = std::numbers::pi * (0.125 + 0.25 * rng.uniform());
        const T direction = draw_normal<T>(rng);
        rotations_.push_back(
            {order[i - 1], order[i], std::cos(angle), std::sin(angle) * direction / std::abs(direction)});
      }
    }
  }

  /// rows ← rows·Vᴴ
  template <AnyScalar U, int Height>
  void apply(Eigen::Array<U, Height, Eigen::Dynamic>& rows) const {
    for (const auto& [p, q, cosine, sine] : rotations_) {
      const typename Eigen::NumTraits<U>::Real c = cosine;
      const U s = sine;
      const Eigen::Array<U, Height, 1> old_column = rows.col(p);
      rows.col(p) = c * old_column + s * rows.col(q);
      rows.col(q) = c * rows.col(q) - Eigen::numext::conj(s) * old_column;
    }
  }

 private:
  struct Rotation {
    Index p, q;
    double c;
    T s;
  };
  std::vector<Rotation> rotations_;
};

/// Uniform with unit variance: several times cheaper than a normal number.
template <AnyScalar T>
T draw_centred_uniform(sketchls::RandomStream& rng) {
  const auto draw = [&] { return std::numbers::sqrt3 * (2 * rng.uniform() - 1); };
  if constexpr (is_complex<T>) {
    return T{draw(), draw()} * std::sqrt(0.5);
  } else {
    return draw();
  }
}

/// The column of G that row i dominates in a coherent m×n problem, or −1 if there is none.
inline Index get_dominated_column(const DenseSpec& spec, Index i) {
  const Index n = std::min(spec.rows, spec.cols);
  const Index stride = std::max(spec.rows, spec.cols) / std::max<Index>(n, 1);
  return spec.coherent && stride > 0 && i % stride == 0 && i / stride < n ? i / stride : -1;
}

/// Writes (I − uuᴴ)GΣVᴴD into the tall A, a panel of rows at a time; u is a unit vector or zero.
template <AnyMatrix Tall, AnyScalar W>
void fill_tall_matrix(Tall&& A, const DenseSpec& spec, Index rank, const RandomUnitary<W>& unitary,
                      const Eigen::VectorX<W>& u) {
  constexpr int height = 32;
  constexpr double background_scale = 1e-6;
  using Panel = Eigen::Array<W, height, Eigen::Dynamic>;
  const Index m = A.rows();
  const Index n = A.cols();
  const auto make_panel = [&](Index first, Index count) {
    sketchls::RandomStream rng(spec.seed, 8 + static_cast<std::uint64_t>(first));
    Panel G = Panel::Zero(height, n);
    for (Index k = 0; k < height * rank; ++k)
      G(k) = draw_centred_uniform<W>(rng) * (spec.coherent ? background_scale : 1.0);
    for (Index i = 0; i < count; ++i) {
      const Index j = get_dominated_column(spec, first + i);
      if (j >= 0 && j < rank) G(i, j) = std::sqrt(static_cast<double>(m));
    }
    return G;
  };

  Eigen::Array<W, Eigen::Dynamic, Eigen::Dynamic> partial_products(n, (m + height - 1) / height);
  for_each_range(m, height, [&](Index first, Index count) {
    const Panel G = make_panel(first, count);
    for (Index j = 0; j < n; ++j)
      partial_products(j, first / height) = u.segment(first, count).dot(G.col(j).head(count).matrix());
  });
  const Eigen::ArrayX<W> projection_coefficients = partial_products.rowwise().sum();

  Eigen::ArrayXd sigma(rank);
  Eigen::ArrayXd scale(n);
  for (Index j = 0; j < rank; ++j) sigma(j) = compute_geometric_term(j, rank, spec.condition);
  for (Index j = 0; j < n; ++j) scale(j) = compute_geometric_term(j, n, spec.scale_ratio);
  for_each_range(m, height, [&](Index first, Index count) {
    Panel G = make_panel(first, count);
    for (Index j = 0; j < rank; ++j) {
      G.col(j).head(count) =
          (G.col(j).head(count) - u.segment(first, count).array() * projection_coefficients(j)) * sigma(j);
    }
    if (rank == n) {
      unitary.apply(G);
    } else {  // In double, the rotations' rounding errors would raise the numerical rank if a column has a small norm.
      auto extended_panel = G.template cast<WithPrecision<W, long double>>().eval();
      unitary.apply(extended_panel);
      G = extended_panel.template cast<W>();
    }
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < count; ++i) {
        A(first + i, j) = static_cast<typename std::decay_t<Tall>::Scalar>(G(i, j) * scale(j));
      }
    }
  });
}

/// Sets b = Ax + residual·‖Ax‖·u.
template <AnyMatrix Mat, AnyScalar W>
void plant_rhs(Problem<Mat>& problem, const Eigen::VectorX<W>& u, double residual) {
  problem.b = problem.A * problem.x;
  problem.b += (u * (residual * problem.b.norm())).template cast<typename Mat::Scalar>();
}

}  // namespace impl

/// A is the same matrix in either storage order and, up to rounding, in either precision. Costs O(mn log n).
template <AnyMatrix Mat = Eigen::MatrixXd>
Problem<Mat> make_dense_problem(const DenseSpec& spec) {
  using T = typename Mat::Scalar;
  using W = Wide<T>;
  const Index n = std::min(spec.rows, spec.cols);
  const Index rank = spec.rank < 0 ? n : spec.rank;
  const impl::RandomUnitary<W> unitary(n, sketchls::RandomStream(spec.seed, 1));
  sketchls::RandomStream rng(spec.seed, 2);
  Problem<Mat> problem{Mat(spec.rows, spec.cols), {}, Eigen::VectorX<T>(spec.cols)};

  // conj(Vy), with y zero past the rank: a direction in the row space of GΣVᴴ.
  Eigen::Array<W, 1, Eigen::Dynamic> y(n);
  for (Index j = 0; j < n; ++j) y(j) = j < rank ? draw_normal<W>(rng) : W(0);
  unitary.apply(y);
  Eigen::VectorX<W> u = Eigen::VectorX<W>::Zero(spec.rows);

  if (spec.rows >= spec.cols) {
    for (Index i = 0; spec.rows > rank && i < spec.rows; ++i) {
      if (impl::get_dominated_column(spec, i) < 0) u(i) = draw_normal<W>(rng);
    }
    u.normalize();
    impl::fill_tall_matrix(problem.A, spec, rank, unitary, u);
    for (Index j = 0; j < n; ++j)
      problem.x(j) = static_cast<T>(Eigen::numext::conj(y(j)) / compute_geometric_term(j, n, spec.scale_ratio));
  } else {
    impl::fill_tall_matrix(problem.A.transpose(), spec, rank, unitary, Eigen::VectorX<W>::Zero(spec.cols).eval());
    problem.x = problem.A.adjoint() * y.matrix().transpose().template cast<T>();
    if (rank < n) {  // D⁻¹ times a row of Vᴴ past the rank is orthogonal to range(A).
      for (Index i = 0; i < n; ++i) y(i) = i < rank ? W(0) : draw_normal<W>(rng);
      unitary.apply(y);
      for (Index i = 0; i < n; ++i) u(i) = y(i) / compute_geometric_term(i, n, spec.scale_ratio);
      u.normalize();
    }
  }
  impl::plant_rhs(problem, u, spec.residual);
  return problem;
}

/// `copy_count` copies of the rows of a dense matrix or vector. The least-squares solution is unchanged.
template <AnyDense Dense>
typename Dense::PlainObject replicate_rows(const Dense& A, Index copy_count) {
  return A.replicate(copy_count, 1);
}

/// Fits a line to (0, 1), (1, 3), (2, 2), (3, 5), each repeated `copy_count` times. The rows are (1, t), and the
/// solution is (1.1, 1.1).
template <AnyMatrix Mat = Eigen::MatrixXd>
Problem<Mat> make_line_fit_problem(Index copy_count = 1) {
  using T = typename Mat::Scalar;
  const Eigen::MatrixXd A{{1, 0}, {1, 1}, {1, 2}, {1, 3}};
  const Eigen::VectorXd b{{1, 3, 2, 5}};
  return {replicate_rows(A, copy_count).cast<T>(), replicate_rows(b, copy_count).cast<T>(),
          Eigen::Vector2d(1.1, 1.1).cast<T>()};
}

}  // namespace support
