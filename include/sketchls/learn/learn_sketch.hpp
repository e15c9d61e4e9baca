#pragma once

#include <ranges>
#include <string>
#include <type_traits>
#include <vector>

#include <sketchls/core/compiled.hpp>
#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/learn/options.hpp>
#include <sketchls/learn/trainer.hpp>
#include <sketchls/operators/as_operator.hpp>
#include <sketchls/sketches/learned.hpp>

namespace sketchls {

/// A container of real matrices, dense or sparse, such as `std::vector<Eigen::MatrixXd>`.
template <class Range>
concept TrainingSet = std::ranges::forward_range<const Range> && MatrixLike<std::ranges::range_value_t<Range>> &&
                      RealScalar<typename std::ranges::range_value_t<Range>::Scalar> &&
                      std::is_lvalue_reference_v<std::ranges::range_reference_t<const Range>>;

/// The scalar type of the matrices in a training set.
template <TrainingSet Range>
using TrainingScalar = typename std::ranges::range_value_t<Range>::Scalar;

namespace detail {

template <RealScalar T>
void validate_training_arguments(const std::vector<OperatorPtr<T>>& matrices, Index d, const LearnOptions& options) {
  require(!matrices.empty(), "training_matrices is empty");
  validate_sketch_rows(d);
  const Index m = matrices[0]->rows();
  for (std::size_t k = 0; k < matrices.size(); ++k) {
    const std::string name = "training_matrices[" + std::to_string(k) + "]";
    const Shape& shape = matrices[k]->shape();
    require_size(name, shape.rows, "rows", m, "as many as the first");
    require_size(name, shape.cols, "columns", matrices[0]->cols(), "as many as the first");
    require(shape.has_rows() && shape.team == nullptr, name + " must be stored, in one process");
  }
  const Index n = matrices[0]->cols();
  require(n > 0, "training_matrices have no columns");
  if (n > dense_factor_limit)
    reject(format_message("training_matrices are limited to {} columns, but have {}", dense_factor_limit, n));
  if (d < n) reject(format_message("d must be at least the column count {} of training_matrices, but is {}", n, d));
  if (d > m) reject(format_message("d must be at most the row count {} of training_matrices, but is {}", m, d));
  require_range(options.optimiser <= Optimiser::PlainStep, "optimiser", "Adam or PlainStep",
                static_cast<int>(options.optimiser));
  require_range(options.steps >= 0, "steps", "non-negative", options.steps);
  require_range(options.batch >= 1, "batch", "at least 1", options.batch);
  require_range(options.rate >= 0 && is_finite(options.rate), "rate", "finite and non-negative", options.rate);
  require_range(options.validation_share >= 0 && options.validation_share < 1, "validation_share", "in [0, 1)",
                options.validation_share);
  const Index heavy_count = options.heavy_rows.value_or(0);
  if (heavy_count < 0 || heavy_count >= d)
    reject(format_message("heavy_rows must be in [0, d) = [0, {}), but is {}", d, heavy_count));
}

/// Minimises the regression loss, or the embedding loss if `right_hand_sides` is empty.
template <RealScalar T>
LearnedSketch<T> train_sketch(const std::vector<OperatorPtr<T>>& matrices,
                              const std::vector<DenseArgument<T>>& right_hand_sides, Index d,
                              const LearnOptions& options) {
  validate_training_arguments(matrices, d, options);
  const Index m = matrices[0]->rows();
  for (std::size_t k = 0; k < matrices.size(); ++k) {
    const std::string index = "[" + std::to_string(k) + "]";
    compute_checked_magnitudes(*matrices[k], "training_matrices" + index);
    if (right_hand_sides.empty()) continue;
    require_size("right_hand_sides" + index, (*right_hand_sides[k]).rows, "rows", m, "one for each row of its matrix");
    compute_checked_magnitudes(DenseOperator<T>(*right_hand_sides[k]), "right_hand_sides" + index);
  }
  std::vector<TrainingMatrix<T>> prepared;
  for (std::size_t k = 0; k < matrices.size(); ++k) {
    prepared.emplace_back(matrices[k], right_hand_sides.empty() ? View<const T>{} : *right_hand_sides[k]);
    if (prepared.back().rank() == 0) prepared.pop_back();
  }
  require(!prepared.empty(), "training_matrices are all zero");
  return Trainer<T>(prepared, m, d, options).run();
}
SKETCHLS_COMPILED_REAL(train_sketch);

template <TrainingSet Range>
std::vector<OperatorPtr<TrainingScalar<Range>>> as_operators(const Range& matrices) {
  std::vector<OperatorPtr<TrainingScalar<Range>>> operators;
  for (const auto& A : matrices) operators.push_back(as_operator(A));
  return operators;
}

}  // namespace detail

/// Trains a sketch to preserve the norms ‖Ax‖ for a family of matrices in which row i always has the same meaning.
///
/// The loss is ‖(SU)ᵀSU − I‖² in the Frobenius norm, where U is an orthonormal basis of the range of A (Li, Lin and
/// Woodruff, 2021). Each matrix is factored once, in O(mn²), and each step then costs O(mn + dn²) for
/// each dense matrix of its batch.
/// \param training_matrices Matrices of one size m×n and of any rank, with n at most 6000.
/// \param d The number of rows of the sketch, from n to m. About 5n is usual.
/// \param options The settings of the training.
/// \return The sketch with the lowest validation loss.
/// \throws std::invalid_argument if the set is empty or all zero, the sizes differ, an entry is not finite, or `d` or
///         an option is out of range.
/// \code
/// auto S = sketchls::learn_sketch(training_matrices, 5 * A.cols());
/// auto fit = sketchls::ihs(A, b, S);
/// \endcode
template <TrainingSet Range>
[[nodiscard]] LearnedSketch<TrainingScalar<Range>> learn_sketch(const Range& training_matrices, Index d,
                                                                const LearnOptions& options = {}) {
  return detail::train_sketch<TrainingScalar<Range>>(detail::as_operators(training_matrices), {}, d, options);
}

/// Trains a sketch for `sketch_and_solve` on matrices with their right-hand sides.
///
/// The loss is the squared residual norm of the sketched solution divided by the optimal one, minus 1.
/// \param training_matrices Matrices of one size m×n and of any rank, with n at most 6000.
/// \param right_hand_sides One vector of m entries for each matrix.
/// \param d The number of rows of the sketch, from n to m.
/// \param options The settings of the training.
/// \throws std::invalid_argument as the overload without right-hand sides does, and if they do not match the matrices.
template <TrainingSet Range, TrainingSet RhsRange>
  requires VectorFor<std::ranges::range_value_t<RhsRange>, std::ranges::range_value_t<Range>>
[[nodiscard]] LearnedSketch<TrainingScalar<Range>> learn_sketch(const Range& training_matrices,
                                                                const RhsRange& right_hand_sides, Index d,
                                                                const LearnOptions& options = {}) {
  using T = TrainingScalar<Range>;
  const std::vector<OperatorPtr<T>> matrices = detail::as_operators(training_matrices);
  std::vector<detail::DenseArgument<T>> rhs_views;
  for (const auto& b : right_hand_sides) rhs_views.emplace_back(b);
  detail::require_size("right_hand_sides", std::ssize(rhs_views), "vectors", std::ssize(matrices),
                       "one for each matrix");
  return detail::train_sketch<T>(matrices, rhs_views, d, options);
}

}  // namespace sketchls
