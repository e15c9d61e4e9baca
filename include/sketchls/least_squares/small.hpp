#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/result.hpp>
#include <sketchls/factor/rank_policy.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/kernels/householder.hpp>
#include <sketchls/kernels/processor.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/operators/centring.hpp>
#include <sketchls/problem/scaling.hpp>
#include <sketchls/problem/terms.hpp>

namespace sketchls::detail {

/// Householder QR of a problem that fits in the first cache levels, where planning and allocation would take longer
/// than the solve. T has double precision, whatever the precision of the data.
template <FloatingScalar T>
class SmallProblemSolver {
 public:
  /// Returns nothing if the problem is too large or invalid, or the rank or accuracy is uncertain; the general solver
  /// then runs. Of `terms` it uses the ridge, the intercept and the weights.
  template <FloatingScalar Data>
  static std::optional<Result<Data>> solve(View<const Data> A, View<const Data> b, const RegressionTerms<Data>& terms) {
    constexpr Index max_entries = 12288;
    const Index n = A.cols;
    if (n == 0 || n > std::min(A.rows, max_cols) || b.rows != A.rows || A.rows * (n + 1) > max_entries ||
        !(terms.ridge >= 0))
      return std::nullopt;
    SmallProblemSolver problem(A.rows, n, terms.ridge, compute_default_null_cutoff<Data>(n));
    problem.load_columns(A, 0);
    problem.load_columns(b, n);
    if ((terms.intercept || !terms.weights.empty()) && !problem.weight_and_centre(terms)) return std::nullopt;
    if (!problem.measure_columns<RealOf<Data>>() || !problem.factor()) return std::nullopt;
    VectorX<T> x = problem.compute_basic_solution();
    if (problem.rank_ < n && (terms.intercept || terms.ridge > 0 || !problem.minimise_norm(x))) return std::nullopt;
    return problem.verify_solution<Data>(std::move(x), terms.intercept);
  }

 private:
  static constexpr Index max_cols = 48;
  static constexpr Index max_stack_entries = 1536;

  SmallProblemSolver(Index m, Index n, double ridge, double cutoff) : m_(m), n_(n), rank_(n), cutoff_(cutoff) {
    const Index lanes = get_processor_info().vector_bytes / sizeof(T);
    const Index rows = ((ridge > 0 ? m + n : m) + lanes - 1) & -lanes;
    const Index size = rows * (n_ + 1);
    const Index total_size = 2 * size + n_ * (2 * n_ + 1);
    T* const workspace =
        total_size <= max_stack_entries ? as_scalars<T>(stack_storage_) : heap_storage_.reserve(total_size);
    data_ = {workspace, rows, n_ + 1, 1, rows};
    panel_ = {workspace + size, rows, n_ + 1, 1, rows};
    R_ = {workspace + 2 * size, n_, n_ + 1, 1, n_};
    N_ = {R_.data + n_ * (n_ + 1), n_, n_, 1, n_};
    if (rows > m) std::fill_n(data_.data, size, T{0});
    std::fill_n(R_.data, n_ * (n_ + 1), T{0});
    for (Index j = 0; j < n && ridge > 0; ++j) data_(m + j, j) = std::sqrt(ridge);
    std::iota(permutation_, permutation_ + n + 1, 0);
  }

  template <FloatingScalar Data>
  void load_columns(View<const Data> source, Index first) {
    if constexpr (std::same_as<Data, T>) {
      copy_block<T>(source, data_.block(0, first, m_, source.cols));
    } else {
      for (Index j = 0; j < source.cols; ++j) {
        for (Index i = 0; i < m_; ++i) data_(i, first + j) = source(i, j);
      }
    }
  }

  /// Returns false for invalid or stiff weights, and for a mean that dominates its column.
  template <FloatingScalar Data>
  bool weight_and_centre(const RegressionTerms<Data>& terms) {
    if (!terms.weights.empty() && terms.weights.rows != m_) return false;
    T* const weights = panel_.at(0, 0);
    T* const roots = panel_.at(0, 1);
    double min_weight = std::numeric_limits<double>::infinity();
    double max_weight = 0;
    double total_weight = 0;
    for (Index i = 0; i < m_; ++i) {
      const double weight = terms.weights.empty() ? 1 : terms.weights.data[i];
      if (!(weight >= 0)) return false;
      weights[i] = weight;
      roots[i] = terms.weights.empty() ? 1 : std::sqrt(weight);
      min_weight = weight > 0 ? std::min(min_weight, weight) : min_weight;
      max_weight = std::max(max_weight, weight);
      total_weight += weight;
    }
    if (!(max_weight * std::sqrt(epsilon<Data>) <= min_weight)) return false;
    if (terms.intercept) cutoff_ *= mean_dominance_threshold;  // rounding errors are relative to the uncentred columns
    return run_on_best_target([&, m = m_](auto isa) SKETCHLS_KERNEL {
      for (Index j = 0; j <= n_; ++j) {
        T* const column = data_.at(0, j);
        means_[j] = terms.intercept ? dot(isa, weights, column, m) / total_weight : 0;
        transform_entries(isa, column, roots, means_[j], m,
                          [](auto&& entry, auto&& root, auto&& mean) SKETCHLS_KERNEL { return (entry - mean) * root; });
        constexpr double max_squared_ratio = mean_dominance_threshold * mean_dominance_threshold;
        if (terms.intercept &&
            !(std::norm(means_[j]) * total_weight <= max_squared_ratio * std::real(dot(isa, column, column, m))))
          return false;
      }
      return true;
    });
  }

  /// Returns whether the norms are in the safe range of the data's type.
  template <RealScalar DataReal>
  bool measure_columns() {
    copy_entries(data_.data, panel_.data, data_.rows * data_.cols);
    for (Index j = 0; j <= n_; ++j) norms_[j] = std::sqrt(squared_norm(data_.at(0, j), data_.rows));
    return std::all_of(norms_, norms_ + n_ + 1,
                       [](double norm) { return is_in_safe_range(static_cast<DataReal>(norm)); });
  }

  /// Factors the columns in order, and moves those that depend on earlier ones to the end. Returns false if the rank is
  /// ambiguous.
  bool factor() {
    // growth[j] bounds the 1-norm of column j of the inverse of R with unit columns (Higham's comparison matrix).
    double growth[max_cols];
    const double max_growth = 1 / (std::sqrt(static_cast<double>(n_)) *
                                   std::max(estimate_qr_error<T>(data_.rows, n_), rank_band_upper * cutoff_));
    for (Index j = 0; j < rank_;) {
      const T tau = make_reflector(R_(j, j), panel_.at(0, j), panel_.rows);
      growth[j] = norms_[permutation_[j]];
      for (Index i = 0; i < j; ++i) growth[j] += growth[i] * std::abs(R_(i, j));
      growth[j] /= std::abs(R_(j, j));
      if (!(growth[j] < max_growth)) {  // the bound is loose, so compute the column of the inverse
        T* null_candidate = N_.at(0, n_ - rank_);
        compute_null_candidate(j, null_candidate);
        const double pivot_magnitude = std::abs(R_(j, j));
        // Null vectors dominated by the same few columns could span a direction that is not null.
        if (const double candidate_norm = compute_norm(N_.col(n_ - rank_), norms_);
            pivot_magnitude <= cutoff_ * candidate_norm) {
          if (candidate_norm > 32 * norms_[permutation_[j]]) return false;
          drop_column(j);
          continue;
        }
        growth[j] = 0;
        for (Index i = 0; i < n_; ++i) growth[j] += std::abs(null_candidate[i]) * norms_[i] / pivot_magnitude;
        if (!(growth[j] < max_growth)) return false;
      }
      apply_reflector_to_block<T>(tau, panel_.at(0, j), R_.block(j, j + 1, 1, rank_ - j),
                                  panel_.middle_cols(j + 1, rank_ - j));
      ++j;
    }
    return true;
  }

  /// Computes the x for which Ax is the component of column j orthogonal to the preceding columns.
  void compute_null_candidate(Index j, T* x) const {
    T t[max_cols];
    std::copy_n(R_.at(0, j), j, t);
    substitute_columns<T>(R_.block(0, 0, j, j), {t, j, 1}, false);
    for (Index i = 0; i < n_; ++i) x[permutation_[i]] = i < j ? -t[i] : i == j ? T{1} : T{0};
  }

  /// Moves column j to just after b.
  void drop_column(Index j) {
    R_(j, j) = 0;
    std::rotate(permutation_ + j, permutation_ + j + 1, permutation_ + rank_);
    std::rotate(R_.at(0, j), R_.at(0, j + 1), R_.at(0, rank_ + 1));
    std::copy(panel_.at(0, j + 1), panel_.at(0, rank_ + 1), panel_.at(0, j));
    --rank_;
  }

  /// Solves for the basic solution, and removes b's column from R.
  VectorX<T> compute_basic_solution() {
    substitute_columns<T>(R_.block(0, 0, rank_, rank_), R_.block(0, rank_, rank_, 1), false);
    VectorX<T> x = make_constant_vector<T>(n_, 0);
    for (Index j = 0; j < rank_; ++j) x[permutation_[j]] = R_(j, rank_);
    std::copy(R_.at(0, rank_ + 1), R_.at(0, n_ + 1), R_.at(0, rank_));
    return x;
  }

  /// Projects the null space out of x. Returns false if rounding errors in columns of small norm could dominate that.
  bool minimise_norm(VectorX<T>& x) const {
    const auto [min_norm, max_norm] = std::minmax_element(norms_, norms_ + n_);
    if (*max_norm > 16 * *min_norm) return false;
    const View<T> N = N_.middle_cols(0, n_ - rank_);
    const std::optional<Result<T>> fit = solve<T>(N, view(x), {});
    if (!fit || fit->rank < N.cols) return false;
    for (Index c = 0; c < N.cols; ++c) axpy(-fit->x[c], N.col(c), x);
    return true;
  }

  /// Rounds x to the data's type, and returns the result if its backward error is at rounding level.
  template <FloatingScalar Data>
  std::optional<Result<Data>> verify_solution(VectorX<T> solution, bool has_intercept) {
    using DataReal = RealOf<Data>;
    Result<Data> result;
    if constexpr (std::same_as<Data, T>) {
      result.x = std::move(solution);
    } else {
      result.x = solution.template cast<Data>();
    }
    T g[max_cols];
    ErrorNorms squares{0, norms_[n_] * norms_[n_], 0, 0, 0};
    const double data_residual_square =
        run_on_best_target([&, x = result.x.data(), rows = data_.rows](auto isa) SKETCHLS_KERNEL {
          T* const r = data_.at(0, n_);
          for (Index j = 0; j < n_; ++j) add_multiple(isa, r, -T(x[j]), data_.at(0, j), rows);
          for (Index j = 0; j < n_; ++j) {
            g[j] = dot(isa, data_.at(0, permutation_[j]), r, rows);
            squares.a += norms_[j] * norms_[j];
            squares.x += std::norm(T(x[j]));
            squares.g += std::norm(g[j]);
          }
          squares.r = std::real(dot(isa, r, r, rows));
          return std::real(dot(isa, r, r, m_));
        });
    const ErrorNorms sizes{std::sqrt(squares.a), norms_[n_], std::sqrt(squares.x), std::sqrt(squares.r),
                           std::sqrt(squares.g)};
    double error = sizes.compute_bound(sizes.r);
    if (!(error <= target_error<Data>)) {
      const double lambda = sizes.r / sizes.compute_xi();
      error =
          sizes.compute_bound(compute_damped_norm_bound<T>(R_.middle_cols(0, n_), g, [&](Index) { return lambda; }));
    }
    if (!(error <= accepted_error<Data>)) return std::nullopt;
    result.status = Status::Converged;
    result.method = Method::TallQR;
    result.rank = rank_;
    result.attempts.push_back({Method::TallQR, {}});
    if (has_intercept) {
      T intercept = means_[n_];
      for (Index j = 0; j < n_; ++j) intercept -= means_[j] * T(result.x[j]);
      result.intercept = static_cast<Data>(intercept);
    }
    result.residual_norm = static_cast<DataReal>(std::sqrt(data_residual_square));
    result.r_squared = static_cast<DataReal>(1 - data_residual_square / squares.b);
    result.backward_error = static_cast<DataReal>(error);
    return result;
  }

  Index m_;
  Index n_;
  Index rank_;
  double cutoff_;
  View<T> data_;   ///< [A b] and any ridge rows, with the row count padded to a multiple of the SIMD width.
  View<T> panel_;  ///< A copy of `data_` that the factorisation overwrites.
  View<T> R_;
  View<T> N_;  ///< Null vectors.
  double norms_[max_cols + 1];
  T means_[max_cols + 1];
  Index permutation_[max_cols + 1];
  Buffer<T> heap_storage_;
  alignas(64) double stack_storage_[max_stack_entries * reals_per_scalar<T>];
};

template <FloatingScalar T>
std::optional<Result<T>> solve_small(View<const T> A, View<const T> b, const RegressionTerms<T>& terms) {
  return SmallProblemSolver<DoubleOf<T>>::solve(A, b, terms);
}
SKETCHLS_COMPILED(solve_small);

}  // namespace sketchls::detail
