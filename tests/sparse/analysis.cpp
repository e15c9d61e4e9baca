// Unit tests of the orderings, the symbolic factorisation and the components of the sparse factors.
#include <algorithm>
#include <vector>

#include <Eigen/SparseCholesky>

#include "sparse/checks.hpp"

namespace sparse_tests {

/// Compressed rows in the library's form.
struct CompressedMatrix {
  explicit CompressedMatrix(const Sparse& matrix)
      : A(matrix), start(A.outerIndexPtr(), A.outerIndexPtr() + A.rows() + 1) {}

  [[nodiscard]] detail::SparsityPattern pattern() const {
    return {A.rows(), A.cols(), start.data(), A.innerIndexPtr()};
  }
  [[nodiscard]] SparseRows<double> rows() const { return {A.rows(), start.data(), A.innerIndexPtr(), A.valuePtr()}; }

  [[nodiscard]] detail::Graph build_graph() const {
    return detail::GramPattern(pattern(), detail::group_columns_by_pattern(pattern(), A.cols(), 1, false), A.cols())
        .build_graph(detail::no_cancellation);
  }

  SparseRowMajor<double> A;
  detail::Array<Index> start;
};

/// A positive definite matrix with the pattern of AᵀA.
inline Sparse make_definite_gram(const Sparse& A) {
  Sparse identity(A.cols(), A.cols());
  identity.setIdentity();
  return Sparse(A.transpose() * A) + identity;
}

inline double count_fill(const detail::EliminationTree& tree) {
  return static_cast<double>(std::accumulate(tree.update_size.begin(), tree.update_size.end(), Index{0}));
}

TEST_CASE("the elimination tree counts the entries of the factor exactly", "[sparse]") {
  for (const SparseCase& problem : {make_difference_problem(900, 2), make_panel_problem(600, 2),
                                    make_paired_column_problem(200), make_bundle_adjustment_problem(500)}) {
    const detail::Graph graph = CompressedMatrix(problem.A).build_graph();
    const detail::EliminationTree tree(
        graph, detail::MinimumDegree(graph).compute_order(1e30, detail::no_cancellation).value());
    REQUIRE(std::ranges::is_permutation(tree.graph_node, detail::invert_permutation(tree.graph_node)));
    Eigen::PermutationMatrix<Eigen::Dynamic> order(
        Eigen::Map<const Eigen::VectorXi>(tree.graph_node.data(), graph.size()));
    const Eigen::SimplicialLDLT<Sparse, Eigen::Lower, Eigen::NaturalOrdering<int>> reference(
        make_definite_gram(problem.A * order));
    const Sparse& L = reference.matrixL().nestedExpression();
    detail::Array<int> update_size(graph.size());
    for (int j = 0; j < graph.size(); ++j) update_size[j] = static_cast<int>(L.col(j).nonZeros());
    CHECK(update_size == tree.update_size);

    const Eigen::SimplicialLDLT<Sparse> amd(make_definite_gram(problem.A));
    CHECK(count_fill(tree) < 1.15 * static_cast<double>(amd.matrixL().nestedExpression().nonZeros()));
  }
}

TEST_CASE("nested dissection needs fewer flops than minimum degree on meshes, and rejects an expander graph",
          "[sparse]") {
  for (const SparseCase& problem : {make_difference_problem(20000, 2), make_difference_problem(8000, 3)}) {
    const detail::Graph graph = CompressedMatrix(problem.A).build_graph();
    const detail::EliminationTree dissected(
        graph, detail::NestedDissection(graph).compute_order(detail::no_cancellation).value());
    CHECK(dissected.flops <
          detail::EliminationTree(graph, *detail::MinimumDegree(graph).compute_order(1e30, detail::no_cancellation))
              .flops);
    CHECK(!detail::MinimumDegree(graph).compute_order(dissected.flops / 2, detail::no_cancellation));
  }
  const detail::Graph expander = CompressedMatrix(make_paired_column_problem(20000).A).build_graph();
  CHECK(!detail::NestedDissection(expander).compute_order(detail::no_cancellation));
}

TEST_CASE("the supernodal factor solves the normal equations", "[sparse]") {
  for (const Sparse& A : {make_tomography_problem(500).A, make_paired_column_problem(900, 2).A,
                          make_spline_surface_problem(1600, 12).A}) {
    const CompressedMatrix rows(A);
    const auto analysis = detail::SparseAnalysis::analyse_pattern(rows.pattern(), 1e30, detail::no_cancellation);
    const detail::Array<double> ones(A.cols(), 1);
    detail::SparseSystem<double> system;
    system.rows = rows.rows();
    system.inverse_error_scale.assign(ones.begin(), ones.end());
    const detail::SupernodalFactor<double> L(analysis, system, {}, detail::no_cancellation);
    for (const Index rhs_count : {1, 9}) {
      const auto G = make_gaussian_matrix<MatrixXd>(A.cols(), rhs_count, 1);
      MatrixXd Y = G(analysis->order, Eigen::indexing::all);
      L.solve_forward(analysis->root(), view(Y));
      L.solve_backward(analysis->root(), view(Y));
      const MatrixXd X = Y(analysis->position, Eigen::indexing::all);
      CHECK((A.transpose() * (A * X) - G).norm() < 1e-15 * A.squaredNorm() * X.norm());
    }
  }
}

TEST_CASE("the sweep of a nearly square matrix agrees with Eigen's products", "[sparse]") {
  for (const Sparse& A : {make_difference_problem(90000, 2).A, make_panel_problem(6000).A,
                          Sparse(make_bundle_adjustment_problem(3000).A.transpose())}) {
    const auto X = make_gaussian_matrix<MatrixXd>(A.cols(), 3, 1);
    const auto B = make_gaussian_matrix<MatrixXd>(A.rows(), 3, 2);
    const auto fused = gradient<double>(*as_operator(A), view(X), view(B));
    const MatrixXd R = B - A * X;
    CHECK(compute_relative_error(fused.G, MatrixXd(A.transpose() * R)) < 1e-13);
    CHECK(compute_relative_error(fused.squared_norms, VectorXd(R.colwise().squaredNorm())) < 1e-13);
  }
}

}  // namespace sparse_tests
