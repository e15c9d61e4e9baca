#pragma once

#include <algorithm>
#include <concepts>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/list.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/core/result.hpp>

namespace sketchls {

/// The options of `ridge_path` and `ridge_cv`, which minimise Σ wᵢ(bᵢ − c − aᵢᵀx)² + ridge·‖x‖² for many ridges.
template <RealScalar T>
struct RidgeOptions {
  /// The ridges to try, in any order. If this is empty, a geometric grid covers the spectrum of A, and `ridge_cv`
  /// extends it until it contains the minimum of the error.
  List<double> ridges{};
  bool intercept = false;     ///< Fits the constant term c, which is never penalised.
  VectorOption<T> weights{};  ///< The weight wᵢ of each row; empty for ones.
  int path_length = 0;  ///< The number of ridges in that grid, before any extension; 0 chooses it from the spectrum.

  int folds = 0;             ///< The number of random folds for `ridge_cv`; 0 leaves out one row at a time.
  List<int> fold_of_row{};   ///< Explicit folds instead of random ones: an index from 0 for each row.
  Seed seed = default_seed;  ///< Seeds the random folds.
  SKETCHLS_OPTIONS(ridges, intercept, weights, path_length, folds, fold_of_row, seed)
};

/// A ridge fit to one right-hand side.
template <RealScalar T>
struct RidgeResult : Result<T> {
  double ridge = 0;  ///< The penalty on ‖x‖².
};

/// Ridge fits to a matrix of right-hand sides.
template <RealScalar T>
struct RidgeMatrixResult : MatrixResult<T> {
  VectorX<double> ridge;  ///< The penalty for each right-hand side.

  /// The result for right-hand side `j` alone.
  /// \throws std::invalid_argument if there is no such right-hand side.
  [[nodiscard]] RidgeResult<T> column(Index j) const { return {MatrixResult<T>::column(j), ridge[j]}; }
};

/// The result of `ridge_path`. `Fit` is `RidgeResult` for a vector b, and `RidgeMatrixResult` for a matrix.
template <std::derived_from<Summary> Fit>
struct RidgePath {
  std::vector<double> ridges;  ///< The ridges, the largest first.
  std::vector<Fit> fits;       ///< The fit for each of them.

  /// Whether every fit has converged.
  [[nodiscard]] bool converged() const { return std::ranges::all_of(fits, &Summary::converged); }
};

/// The ridges that `ridge_cv` evaluated, and its validation method.
struct RidgeSearch {
  std::vector<double> ridges;  ///< The ridges, the largest first.
  bool leave_one_out = false;  ///< Whether each row was left out by itself.
  int folds = 0;               ///< Otherwise, the number of folds.
};

/// The fit to all the rows with the ridge that predicts held-out rows best. Its status covers the folds too.
template <RealScalar T>
struct RidgeCvResult : RidgeResult<T>, RidgeSearch {
  VectorX<double> mean_error;  ///< The weighted mean of the squared errors on held-out rows, for each of `ridges`.
  Index best = 0;              ///< The index of `ridge` in `ridges`.
};

/// The same for a matrix of right-hand sides, each of which has its own ridge.
template <RealScalar T>
struct RidgeCvMatrixResult : RidgeMatrixResult<T>, RidgeSearch {
  MatrixX<double> mean_error;  ///< It has a row for each of `ridges`, and a column for each right-hand side.
  std::vector<Index> best;     ///< The index in `ridges` of each right-hand side's ridge.

  /// The result for right-hand side `j` alone.
  /// \throws std::invalid_argument if there is no such right-hand side.
  [[nodiscard]] RidgeCvResult<T> column(Index j) const {
    return {RidgeMatrixResult<T>::column(j), *this, mean_error.col(j), best[j]};
  }
};

}  // namespace sketchls
