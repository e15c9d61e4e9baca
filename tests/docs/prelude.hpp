#pragma once

// The variables that the manual's samples may use without declaring them. A sample may redeclare any of them.

#include <complex>
#include <iostream>
#include <print>
#include <vector>

#include <Eigen/Dense>
#include <Eigen/Sparse>

#include <sketchls/sketchls.hpp>

namespace manual {

using namespace sketchls;

extern Eigen::MatrixXd A, B, X, A_block, A_local;
extern Eigen::SparseMatrix<double> A_sparse;
extern Eigen::VectorXd b, w, x, x0, y, b_block, b_local;
extern std::vector<Eigen::MatrixXd> training_matrices;
extern std::vector<int> groups;
extern Eigen::Index m, n, d;
extern Seed seed;
extern double lambda, mu, radius;
extern SJLT<double> S;
#ifdef MPI_VERSION
extern MPI_Comm comm;
#endif

}  // namespace manual
