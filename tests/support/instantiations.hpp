#pragma once

// The instantiations that most test files need. instantiations.cpp compiles them once, and CMake force-includes this
// header in the other translation units, so that they do not. A type that is not listed is instantiated where it is
// used.

#include <complex>

#include <Eigen/QR>

#include "support/backward_error.hpp"
#include "support/problems.hpp"
#include "support/sparse_problems.hpp"

#ifndef SUPPORT_EXTERN
#define SUPPORT_EXTERN extern
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUPPORT_INSTANTIATE(...) SUPPORT_EXTERN template decltype(__VA_ARGS__) __VA_ARGS__

#define SUPPORT_INSTANTIATE_FOR_MATRIX(make_problem, ...) \
  SUPPORT_INSTANTIATE(make_problem<__VA_ARGS__>);         \
  SUPPORT_INSTANTIATE(estimate_backward_error<__VA_ARGS__>)
// NOLINTEND(bugprone-macro-parentheses)

namespace support {

SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, Eigen::MatrixXd);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, Eigen::MatrixXf);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, Eigen::MatrixXcd);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, RowMajor<double>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, RowMajor<float>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_dense_problem, RowMajor<std::complex<double>>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_sparse_problem, Eigen::SparseMatrix<double>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_sparse_problem, Eigen::SparseMatrix<float>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_sparse_problem, SparseRowMajor<double>);
SUPPORT_INSTANTIATE_FOR_MATRIX(make_sparse_problem, SparseRowMajor<std::complex<double>>);

}  // namespace support

// Every constructor of these decompositions calls this member, which does the factorisation.
SUPPORT_EXTERN template void Eigen::HouseholderQR<Eigen::MatrixXd>::computeInPlace();
SUPPORT_EXTERN template void Eigen::HouseholderQR<Eigen::MatrixXcd>::computeInPlace();
SUPPORT_EXTERN template void Eigen::HouseholderQR<Eigen::MatrixX<long double>>::computeInPlace();
SUPPORT_EXTERN template void Eigen::ColPivHouseholderQR<Eigen::MatrixXd>::computeInPlace();
SUPPORT_EXTERN template void Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd>::computeInPlace();
