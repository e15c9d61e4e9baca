#include <sketchls/sketchls.hpp>

#if defined(EXPECT_OPENMP) != defined(_OPENMP)
#error "The CMake target should bring OpenMP when the compiler has it, and nothing else should"
#endif

int main() {
#ifdef SKIP_SOLVE  // saves instantiating the solver, which package/find_package does
  return sketchls::is_supported(sketchls::instruction_set()) ? 0 : 1;
#else
  const Eigen::MatrixXd A = Eigen::Matrix<double, 4, 2>{{1, 0}, {1, 1}, {1, 2}, {1, 3}}.replicate(500, 1);
  const Eigen::VectorXd b = Eigen::Vector4d(1, 3, 2, 5).replicate(500, 1);
  const auto fit = sketchls::lstsq(A, b);
  return fit.converged() && fit.x.isApprox(Eigen::Vector2d(1.1, 1.1), 1e-12) ? 0 : 1;
#endif
}
