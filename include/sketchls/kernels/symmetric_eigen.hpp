#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/householder.hpp>
#include <sketchls/kernels/simd.hpp>
#include <sketchls/kernels/vectors.hpp>

// The symmetric eigenproblem by Householder's reduction and the implicit QL method (Golub and Van Loan, section 8.3).
// Eigen's `SelfAdjointEigenSolver` takes 1.5 times as long for n = 50, and 2.6 and 3.2 times for n = 200 and 500 (-O2,
// one AVX2 core). For a 20n×n matrix with those two n, the Gram matrix and its eigenvectors together would take 1.6 and
// 1.8 times as long. Eigen's rounding also depends on the thread count.

namespace sketchls::detail {

/// On the upper triangle of G: G −= uwᵀ + wuᵀ, and then p = Gv, in one pass over G.
template <RealScalar T>
void update_and_multiply(View<T> G, const T* u, const T* w, const T* v, T* p) {
  run_on_best_target([=]<Target Isa>(Isa) SKETCHLS_KERNEL {
    using V = Simd<T, Isa>;
    for (Index j = 0; j < G.cols; ++j) {
      T* g = G.data + j * G.col_stride;
      const V minus_u = V::broadcast(-u[j]);
      const V minus_w = V::broadcast(-w[j]);
      const V factor = V::broadcast(v[j]);
      V sums = V::zero();
      Index i = 0;
      for (; i + V::size <= j; i += V::size) {
        V entries = V::load(g + i);
        entries.add_product(V::load(u + i), minus_w);
        entries.add_product(V::load(w + i), minus_u);
        entries.store(g + i);
        sums.add_product(entries, V::load(v + i));
        V partial = V::load(p + i);
        partial.add_product(entries, factor);
        partial.store(p + i);
      }
      T sum = sums.sum();
      for (; i <= j; ++i) {
        g[i] -= u[i] * w[j] + w[i] * u[j];
        sum += g[i] * v[i];
        if (i < j) p[i] += g[i] * v[j];
      }
      p[j] = sum;
    }
  });
}

/// A square matrix that starts as the identity and is multiplied from the right. It is stored in strips of rows, each
/// of which stays in one thread's cache through many reflections or rotations.
template <RealScalar T>
class RowStrips {
 public:
  /// A Givens rotation of columns `column` and `column` + 1.
  struct Rotation {
    T cosine;
    T sine;
    int column;
  };

  explicit RowStrips(Index n) : n_(n), entries_(round_up(n, height) * n) {
    std::fill_n(entries_.data(), round_up(n, height) * n, T{0});
    for (Index i = 0; i < n; ++i) (*this)(i, i) = 1;
  }

  T& operator()(Index i, Index j) const { return entries_[(i / height * n_ + j) * height + i % height]; }

  /// Applies I − τₖvvᵀ for k from n − 1 down to 1, where v is the part of column k of `vectors` above the diagonal.
  void apply_reflectors(View<const T> vectors, const T* tau) {
    for_each_block([=]<Target Isa>(Isa, T* block) SKETCHLS_KERNEL {
      using V = Simd<T, Isa>;
      for (Index k = vectors.cols - 1; k > 0; --k) {
        const T* v = vectors.data + k * vectors.col_stride;
        V y[register_count] = {V::zero(), V::zero(), V::zero(), V::zero()};
        for (Index j = 0; j < k; ++j) {
          SKETCHLS_UNROLL
          for (Index w = 0; w < register_count; ++w)
            y[w].add_product(V::load(block + j * height + w * V::size), V::broadcast(v[j]));
        }
        for (Index j = 0; j < k; ++j) {
          const V factor = V::broadcast(-tau[k] * v[j]);
          SKETCHLS_UNROLL
          for (Index w = 0; w < register_count; ++w) {
            V entries = V::load(block + j * height + w * V::size);
            entries.add_product(y[w], factor);
            entries.store(block + j * height + w * V::size);
          }
        }
      }
    });
  }

  /// In a sequence of rotations with decreasing consecutive indices, the column that two rotations share stays in
  /// registers.
  void apply_rotations(const std::vector<Rotation>& rotations) {
    const Rotation* const begin = rotations.data();
    const Rotation* const end = begin + rotations.size();
    for_each_block([=]<Target Isa>(Isa, T* block) SKETCHLS_KERNEL {
      using V = Simd<T, Isa>;
      for (const Rotation* next = begin; next != end;) {
        Index j = next->column + 1;
        V carried[register_count];
        SKETCHLS_UNROLL
        for (Index w = 0; w < register_count; ++w) carried[w] = V::load(block + j * height + w * V::size);
        for (; next != end && next->column == j - 1; ++next, --j) {
          const V cosine = V::broadcast(next->cosine);
          const V sine = V::broadcast(next->sine);
          const V minus_sine = V::zero() - sine;
          SKETCHLS_UNROLL
          for (Index w = 0; w < register_count; ++w) {
            const V left = V::load(block + (j - 1) * height + w * V::size);
            V new_right = sine * left;
            new_right.add_product(cosine, carried[w]);
            new_right.store(block + j * height + w * V::size);
            V new_left = cosine * left;
            new_left.add_product(minus_sine, carried[w]);
            carried[w] = new_left;
          }
        }
        SKETCHLS_UNROLL
        for (Index w = 0; w < register_count; ++w) carried[w].store(block + j * height + w * V::size);
      }
    });
  }

 private:
  static constexpr Index register_count = 4;
  static constexpr Index height = register_count * lanes<T, Avx512>;

  /// Runs a kernel on each block of rows that is `register_count` registers high.
  void for_each_block(const auto& kernel) {
    parallel_ranges(ceil_div(n_, height), compute_grain_size(n_ * n_ * height), [&](Index first, Index count) {
      for (Index s = first; s < first + count; ++s) {
        run_on_best_target([kernel, strip = entries_.data() + s * n_ * height]<Target Isa>(Isa isa) SKETCHLS_KERNEL {
          for (Index i = 0; i < height; i += register_count * lanes<T, Isa>) kernel(isa, strip + i);
        });
      }
    });
  }

  Index n_;
  Buffer<T> entries_;
};

/// The eigenvalues of a symmetric matrix, in decreasing order, and its eigenvectors: about 9n³ flops.
template <RealScalar T>
class SymmetricEigen {
 public:
  /// Only the upper triangle is read. G must be scaled so that its entries are at most about 1.
  explicit SymmetricEigen(MatrixX<T> G) : values(G.cols()), diagonal_(G.cols()), off_diagonal_(G.cols()) {
    const Index n = G.cols();
    RowStrips<T> Q(n);
    Q.apply_reflectors(view(G), tridiagonalise(view(G)).data());
    diagonalise(Q);
    std::vector<Index> permutation(n);
    std::ranges::iota(permutation, 0);
    std::ranges::sort(permutation, {}, [&](Index i) { return std::pair(-diagonal_[i], i); });
    vectors = std::move(G);
    for (Index k = 0; k < n; ++k) {
      values[k] = static_cast<T>(diagonal_[permutation[k]]);
      for (Index i = 0; i < n; ++i) vectors(i, k) = Q(i, permutation[k]);
    }
  }

  VectorX<T> values;
  MatrixX<T> vectors;

 private:
  /// Stores the reflectors in G, and returns their τ. Each rank-2 update is deferred to the next reflector's pass over
  /// G.
  std::vector<T> tridiagonalise(View<T> G) {
    std::vector<T> tau(G.cols);
    std::vector<T> u(G.cols);
    std::vector<T> w(G.cols);
    std::vector<T> p(G.cols);
    for (Index k = G.cols - 1; k >= 0; --k) {
      T* v = G.at(0, k);
      for (Index i = 0; i <= k; ++i) v[i] -= u[i] * w[k] + w[i] * u[k];
      diagonal_[k] = v[k];
      if (k == 0) break;
      tau[k] = make_reflector(v[k - 1], v, k - 1);
      off_diagonal_[k - 1] = std::exchange(v[k - 1], T{1});
      update_and_multiply(G.block(0, 0, k, k), u.data(), w.data(), v, p.data());
      const T correction = tau[k] * dot(p.data(), v, k) / 2;
      for (Index i = 0; i < k; ++i) w[i] = tau[k] * (p[i] - correction * v[i]);
      std::copy_n(v, k, u.begin());
    }
    return tau;
  }

  void diagonalise(RowStrips<T>& Q) {
    constexpr Index batch_size = 1 << 13;  // rotations that fit in cache together with a strip
    constexpr int max_iterations = 100;    // two or three are typical
    const auto n = std::ssize(diagonal_);
    double norm = 0;
    for (Index i = 0; i < n; ++i) norm = std::max(norm, std::abs(diagonal_[i]) + std::abs(off_diagonal_[i]));
    std::vector<typename RowStrips<T>::Rotation> rotations;
    for (Index first = 0; first < n; ++first) {
      for (int step = 0; step < max_iterations; ++step) {
        Index last = first;
        while (last + 1 < n && std::abs(off_diagonal_[last]) > epsilon<T> * norm / 2) ++last;
        if (last == first) break;
        chase_bulge(first, last, rotations);
      }
      if (std::ssize(rotations) < batch_size && first + 1 < n) continue;
      Q.apply_rotations(rotations);
      rotations.clear();
    }
  }

  /// One QL step with Wilkinson's shift on the rows from `first` to `last`.
  void chase_bulge(Index first, Index last, std::vector<typename RowStrips<T>::Rotation>& rotations) {
    std::vector<double>& d = diagonal_;
    std::vector<double>& e = off_diagonal_;
    const double gap = (d[first + 1] - d[first]) / (2 * e[first]);
    double pivot = d[last] - d[first] + e[first] / (gap + std::copysign(std::hypot(gap, 1.0), gap));
    double sine = 1;
    double cosine = 1;
    double diagonal_shift = 0;
    for (Index i = last - 1; i >= first; --i) {
      const double bulge = sine * e[i];
      const double scaled_off_diagonal = cosine * e[i];
      const double radius = std::sqrt(bulge * bulge + pivot * pivot);
      e[i + 1] = radius;
      sine = radius > 0 ? bulge / radius : 0;
      cosine = radius > 0 ? pivot / radius : 1;
      const double shifted_diagonal = d[i + 1] - diagonal_shift;
      const double rotated_term = (d[i] - shifted_diagonal) * sine + 2 * cosine * scaled_off_diagonal;
      diagonal_shift = sine * rotated_term;
      d[i + 1] = shifted_diagonal + diagonal_shift;
      pivot = cosine * rotated_term - scaled_off_diagonal;
      rotations.push_back({static_cast<T>(cosine), static_cast<T>(sine), static_cast<int>(i)});
    }
    d[first] -= diagonal_shift;
    e[first] = pivot;
    e[last] = 0;
  }

  std::vector<double> diagonal_;
  std::vector<double> off_diagonal_;  ///< Entry i is at (i, i + 1) in the tridiagonal matrix.
};

}  // namespace sketchls::detail
