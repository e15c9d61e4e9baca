// Every Eigen expression is either read correctly in place or evaluated into a copy.

#include <array>
#include <vector>

#include <Eigen/SparseCore>

#include <sketchls/operators/as_operator.hpp>
#include <sketchls/operators/sparse_columns.hpp>

#include "support/catch.hpp"

namespace expressions {

using Eigen::Dynamic;
using Eigen::seq;
using Eigen::seqN;
using DenseCopy = sketchls::MatrixX<double>;
template <int Order>
using DenseMatrix = Eigen::Matrix<double, Dynamic, Dynamic, Order>;

template <int Order>
struct StorageOrderTag {
  static constexpr int order = Order;
};
using ColumnMajorTag = StorageOrderTag<Eigen::ColMajor>;
using RowMajorTag = StorageOrderTag<Eigen::RowMajor>;

/// A 12×6 matrix whose entries all differ.
template <int Order>
DenseMatrix<Order> make_numbered_matrix() {
  DenseMatrix<Order> matrix(12, 6);
  for (int k = 0; k < 72; ++k) matrix(k / 6, k % 6) = 1 + k;
  return matrix;
}

void check_entries(const sketchls::Operator<double>& A, const DenseCopy& expected) {
  REQUIRE(A.rows() == expected.rows());
  REQUIRE(A.cols() == expected.cols());
  DenseCopy entries(A.rows(), A.cols());
  A.read({}, {}, sketchls::view(entries));
  CHECK(entries == expected);
}

template <class M>
void check_expression(const M& expression, bool is_read_in_place) {
  const DenseCopy expected(expression.derived());
  check_entries(*sketchls::as_operator(expression), expected);
  check_entries(*sketchls::detail::as_column_operator(expression), expected);
  CHECK((sketchls::StoredMatrix<const M> || sketchls::detail::CompressedMatrix<M>) == is_read_in_place);
}

#define IN_PLACE(...) \
  SECTION(#__VA_ARGS__) { check_expression(__VA_ARGS__, true); }
#define EVALUATED(...) \
  SECTION(#__VA_ARGS__) { check_expression(__VA_ARGS__, false); }

TEMPLATE_TEST_CASE("A dense expression has the entries of its copy", "", ColumnMajorTag, RowMajorTag) {
  constexpr int order = TestType::order;
  DenseMatrix<order> A = make_numbered_matrix<order>();
  const Eigen::Matrix<double, 4, 3, order> fixed = A.topLeftCorner(4, 3);
  const Eigen::Map<const DenseMatrix<order>, 0, Eigen::Stride<Dynamic, Dynamic>> strided(A.data(), 3, 3, {14, 2});
  const Eigen::MatrixBase<DenseMatrix<order>>& base = A;
  const std::vector<int> row_indices{7, 0, 7, 3};

  IN_PLACE(base)
  IN_PLACE(fixed)
  IN_PLACE(strided)
  IN_PLACE(A.col(5).segment(2, 7))
  IN_PLACE(A.row(3).transpose())
  IN_PLACE(A.array().block(1, 2, 7, 3).matrix().transpose())
  IN_PLACE(A(seq(1, 8), seqN(2, 3)))
  IN_PLACE(A.template reshaped<order>(18, 4))
  IN_PLACE(Eigen::Ref<const DenseCopy>(A.middleRows(2, 5)))
  EVALUATED(A.template reshaped<Eigen::RowMajor - order>(18, 4))
  EVALUATED(A.topRows(4).transpose().reverse().reshaped(8, 3))
  EVALUATED(A(seqN(0, 6, 2), 5))
  EVALUATED(A(seqN(0, 6, Eigen::fix<2>), seq(0, 4)))
  EVALUATED(A(seq(11, 0, -3), seq(5, 0, -1)))
  EVALUATED(A(row_indices, std::array{4, 1}))
  EVALUATED(A.nestByValue())
  EVALUATED(strided.diagonal())
  EVALUATED(A.template triangularView<Eigen::Lower>())
  EVALUATED(2 * A)
  SECTION("a slice that Eigen 3.4 cannot copy") {
    check_entries(*sketchls::as_operator(A(5, seqN(0, 3, 2)).transpose()), Eigen::Vector3d(31, 33, 35));
  }
}

TEMPLATE_TEST_CASE("A sparse expression has the entries of its copy", "", ColumnMajorTag, RowMajorTag) {
  using Sparse = Eigen::SparseMatrix<double, TestType::order>;
  const DenseCopy dense =
      make_numbered_matrix<Eigen::ColMajor>().unaryExpr([](double x) { return static_cast<int>(x) % 5 < 2 ? x : 0; });
  const Sparse S = dense.sparseView();
  const Eigen::Map<const Sparse> map(S.rows(), S.cols(), S.nonZeros(), S.outerIndexPtr(), S.innerIndexPtr(),
                                     S.valuePtr());
  const Eigen::Ref<const Sparse> ref(S);
  const Eigen::SparseMatrixBase<Sparse>& base = S;
  Sparse uncompressed = S;
  uncompressed.reserve(Eigen::VectorXi::Constant(S.outerSize(), 3));

  IN_PLACE(base)
  IN_PLACE(uncompressed.innerVectors(2, 3))
  IN_PLACE(map.innerVectors(1, 4))
  IN_PLACE(map.innerVectors(1, 4).transpose())
  IN_PLACE(ref.innerVectors(2, 3).transpose())
  IN_PLACE(ref.transpose().innerVectors(2, 3))
  EVALUATED(map.block(1, 1, 7, 4).transpose())
  EVALUATED(Eigen::SparseVector<double>(dense.col(0).sparseView()))
  EVALUATED(2 * S)
}

#undef IN_PLACE
#undef EVALUATED

}  // namespace expressions
