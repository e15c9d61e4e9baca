#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/operators/matrix_free_methods.hpp>
#include <sketchls/operators/operator.hpp>

namespace sketchls {

/// An A defined only by its products. They are called from the solver's calling thread, one at a time.
template <FloatingScalar T>
class MatrixFree final : public Operator<T> {
 public:
  /// A function that multiplies a vector by the matrix or by its adjoint.
  using Product = std::function<VectorX<T>(const VectorX<T>&)>;
  /// The same for all the columns of a matrix at once.
  using BlockProduct = std::function<MatrixX<T>(const MatrixX<T>&)>;

  /// Takes the size of A and the functions that return Ax and Aᴴy. `matrix_free` has an example.
  /// \throws std::invalid_argument if a size is negative.
  MatrixFree(Index rows, Index cols, Product apply, Product apply_adjoint)
      : MatrixFree({rows, cols}, make_block_product(std::move(apply), rows, "A·x"),
                   make_block_product(std::move(apply_adjoint), cols, "Aᴴ·y")) {}

  /// Takes the rows and columns of A, and the functions that return AX and AᴴY. `matrix_free_blocks` has an example.
  /// \throws std::invalid_argument if a size is negative.
  MatrixFree(std::pair<Index, Index> size, BlockProduct apply, BlockProduct apply_adjoint)
      : Operator<T>(Shape::dense(size.first, size.second, Storage::MatrixFree),
                    detail::get_storage_methods<T, detail::MatrixFreeMethods<T>>()),
        apply_(std::move(apply)),
        apply_adjoint_(std::move(apply_adjoint)) {
    detail::require_range(size.first >= 0, "the row count of a matrix-free A", "non-negative", size.first);
    detail::require_range(size.second >= 0, "the column count of a matrix-free A", "non-negative", size.second);
  }

  [[nodiscard]] SweepTotals<T> local_sweep(const Sweep<T>& request) const override {
    const Index m = this->rows();
    const Index k = request.X.cols;
    MatrixX<T> Y = request.X.data != nullptr ? apply_checked(apply_, detail::copy_to_matrix<T>(request.X), m, "A·X")
                                             : detail::make_zero_matrix<T>(m, k);
    const auto visit = [&](Index first, View<T> panel, T* sums) {
      detail::copy_block<T>(view(Y), {first}, {}, panel);
      request.visit(first, panel, sums);
      if (request.adjoint) detail::copy_block<T>(panel, view(Y).middle_rows(first, panel.rows));
    };
    const auto no_op = [](detail::Panel<T>, detail::Panel<T>, View<T>, int) {};
    SweepTotals<T> totals = detail::run_sweep<T>({{nullptr, 0, k}, false, request.sums, visit}, m, 0, m, 256, no_op);
    if (request.adjoint) totals.G = apply_checked(apply_adjoint_, Y, this->cols(), "Aᴴ·Y");
    return totals;
  }

  [[nodiscard]] OperatorPtr<T> transposed() const override {
    const auto conjugate_product = [](const BlockProduct& f) {
      return [f](const MatrixX<T>& X) -> MatrixX<T> { return f(X.conjugate()).conjugate(); };
    };
    return std::make_shared<MatrixFree>(std::pair(this->cols(), this->rows()), conjugate_product(apply_adjoint_),
                                        conjugate_product(apply_));
  }

 private:
  static constexpr std::string_view size_explanation = "by the size given for the matrix-free A";

  static BlockProduct make_block_product(Product f, Index size, std::string_view name) {
    return [f = std::move(f), size, name](const MatrixX<T>& X) {
      MatrixX<T> Y = detail::make_uninitialised_matrix<T>(size, X.cols());
      for (Index c = 0; c < X.cols(); ++c) {
        const VectorX<T> y = f(X.col(c));
        detail::require_size(name, y.size(), "entries", size, size_explanation);
        Y.col(c) = y;
      }
      return Y;
    };
  }

  static MatrixX<T> apply_checked(const BlockProduct& f, const MatrixX<T>& X, Index size, std::string_view name) {
    MatrixX<T> Y = f(X);
    detail::require_size(name, Y.rows(), "rows", size, size_explanation);
    detail::require_size(name, Y.cols(), "columns", X.cols(), "as many as its argument");
    return Y;
  }

  BlockProduct apply_;
  BlockProduct apply_adjoint_;
};

/// A callable that takes a vector of T and returns one.
template <class F, class T>
concept VectorMap = std::is_invocable_r_v<VectorX<T>, F, const VectorX<T>&>;

/// Describes a matrix A by its products, for solvers that do not need its rows.
///
/// The callables run on the calling thread, one at a time. Sketching A takes n products, and an iteration one of each
/// kind.
/// \param m The number of rows of A.
/// \param n The number of columns of A.
/// \param apply Returns Ax for a vector x of n entries.
/// \param apply_adjoint Returns Aᴴy for a vector y of m entries.
/// \throws std::invalid_argument if a size is negative. A solver throws it if a product has the wrong size.
/// \code
/// auto op = sketchls::matrix_free<double>(A.rows(), A.cols(),
///     [&](const Eigen::VectorXd& x) -> Eigen::VectorXd { return A * x; },
///     [&](const Eigen::VectorXd& y) -> Eigen::VectorXd { return A.adjoint() * y; });
/// auto fit = sketchls::lstsq(op, b);
/// \endcode
template <FloatingScalar T = double, VectorMap<T> Apply, VectorMap<T> ApplyAdjoint>
MatrixFree<T> matrix_free(Index m, Index n, Apply apply, ApplyAdjoint apply_adjoint) {
  return {m, n, std::move(apply), std::move(apply_adjoint)};
}

/// A callable that takes a matrix of T and returns one.
template <class F, class T>
concept BlockMap = std::is_invocable_r_v<MatrixX<T>, F, const MatrixX<T>&>;

/// Like `matrix_free`, for callables that multiply several vectors faster together than one by one. Sketching A then
/// takes its n products up to 64 at a time.
/// \param m The number of rows of A.
/// \param n The number of columns of A.
/// \param apply Returns AX for a matrix X of n rows and any number of columns.
/// \param apply_adjoint Returns AᴴY for a matrix Y of m rows.
/// \throws std::invalid_argument if a size is negative. A solver throws it if a product has the wrong size.
/// \code
/// auto op = sketchls::matrix_free_blocks<double>(A.rows(), A.cols(),
///     [&](const Eigen::MatrixXd& X) -> Eigen::MatrixXd { return A * X; },
///     [&](const Eigen::MatrixXd& Y) -> Eigen::MatrixXd { return A.adjoint() * Y; });
/// \endcode
template <FloatingScalar T = double, BlockMap<T> Apply, BlockMap<T> ApplyAdjoint>
MatrixFree<T> matrix_free_blocks(Index m, Index n, Apply apply, ApplyAdjoint apply_adjoint) {
  return {{m, n}, std::move(apply), std::move(apply_adjoint)};
}

}  // namespace sketchls
