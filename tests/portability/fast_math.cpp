// A file of the calling program that does not include the library. Built with -O0 -ffast-math, it defines the inline
// functions below under the assumption that no NaN exists, and the linker uses those definitions if it sees them first.

#include <algorithm>
#include <cmath>

#include <Eigen/Core>

template <class Real>
Real use_scalar_functions(Real a, Real b) {
  return std::isfinite(a) + std::isnan(a) + std::isinf(a) + std::isnormal(a) + std::abs(a) + std::max(a, b) +
         std::min(a, b) + std::clamp(a, b, b);
}
template float use_scalar_functions(float, float);
template double use_scalar_functions(double, double);

double use_eigen_functions(const Eigen::MatrixXd& A, const Eigen::VectorXd& x) {
  return A.allFinite() + x.allFinite() + x.hasNaN() + x.maxCoeff() + x.minCoeff() + x.sum() + x.norm();
}
