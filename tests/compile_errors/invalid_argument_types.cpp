#include <sketchls/lstsq.hpp>
#include <sketchls/solvers/sketch_and_solve.hpp>

// expect: MatrixLike
auto solve_integers(const Eigen::MatrixXi& A, const Eigen::VectorXi& b) { return sketchls::lstsq(A, b); }

// expect: RightHandSideFor
auto solve_mixed_scalars(const Eigen::MatrixXd& A, const Eigen::VectorXf& b) { return sketchls::lstsq(A, b); }

// expect: SketchFor
auto solve_with_number_for_sketch(const Eigen::MatrixXd& A, const Eigen::VectorXd& b) {
  return sketchls::sketch_and_solve(A, b, 100);
}
