// Input of the compile-time benchmark; never run.
#ifdef ONLY_LSTSQ
#include <sketchls/lstsq.hpp>
#else
#include <sketchls/sketchls.hpp>
#endif

Eigen::VectorXd solve(const Eigen::MatrixXd& A, const Eigen::VectorXd& b) { return sketchls::lstsq(A, b).x; }
