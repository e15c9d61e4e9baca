#include "baselines/lapack.hpp"

#include <algorithm>
#include <complex>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <vector>

#include <dlfcn.h>

// LAPACK's Fortran interface, which every implementation exports. Each character argument adds a trailing length.
using IntArg = const int&;
using CharArg = const char&;
using StringLength = std::size_t;
using Complex = std::complex<double>;

template <sketchls::FloatingScalar T>
using Gels = void(CharArg, IntArg, IntArg, IntArg, T*, IntArg, T*, IntArg, T*, IntArg, int&, StringLength);
template <sketchls::FloatingScalar T>
using Gelsy = void(IntArg, IntArg, IntArg, T*, IntArg, T*, IntArg, int*, const T&, int&, T*, IntArg, int&);
template <sketchls::FloatingScalar T>
using Geqrt = void(IntArg, IntArg, IntArg, T*, IntArg, T*, IntArg, T*, int&);
template <sketchls::FloatingScalar T>
using Tpqrt = void(IntArg, IntArg, IntArg, IntArg, T*, IntArg, T*, IntArg, T*, IntArg, T*, int&);
template <sketchls::FloatingScalar T>
using Trtrs = void(CharArg, CharArg, CharArg, IntArg, IntArg, const T*, IntArg, T*, IntArg, int&, StringLength,
                   StringLength, StringLength);
template <sketchls::FloatingScalar T>
using Potrf = void(CharArg, IntArg, T*, IntArg, int&, StringLength);
template <sketchls::FloatingScalar T, sketchls::FloatingScalar Real = T>
using Herk = void(CharArg, CharArg, IntArg, IntArg, const Real&, const T*, IntArg, const Real&, T*, IntArg,
                  StringLength, StringLength);
template <sketchls::FloatingScalar T>
using Gemv = void(CharArg, IntArg, IntArg, const T&, const T*, IntArg, const T*, IntArg, const T&, T*, IntArg,
                  StringLength);

extern "C" {
Gels<float> sgels_;
Gels<double> dgels_;
Gels<Complex> zgels_;
Gelsy<float> sgelsy_;
Gelsy<double> dgelsy_;
void zgelsy_(IntArg, IntArg, IntArg, Complex*, IntArg, Complex*, IntArg, int*, const double&, int&, Complex*, IntArg,
             double*, int&);
Geqrt<float> sgeqrt_;
Geqrt<double> dgeqrt_;
Geqrt<Complex> zgeqrt_;
Trtrs<float> strtrs_;
Trtrs<double> dtrtrs_;
Trtrs<Complex> ztrtrs_;
Tpqrt<double> dtpqrt_;
Tpqrt<Complex> ztpqrt_;
Potrf<double> dpotrf_;
Potrf<Complex> zpotrf_;
Herk<double> dsyrk_;
Herk<Complex, double> zherk_;
Gemv<double> dgemv_;
void dgemm_(CharArg, CharArg, IntArg, IntArg, IntArg, const double&, const double*, IntArg, const double*, IntArg,
            const double&, double*, IntArg, StringLength, StringLength);
}

namespace baselines {
namespace {

/// Returns the argument that corresponds to the scalar type T.
template <sketchls::FloatingScalar T, std::regular S, std::regular D, std::regular Z>
auto select_routine(S for_float, D for_double, Z for_complex) {
  constexpr int index = std::is_same_v<T, float> ? 0 : (std::is_same_v<T, double> ? 1 : 2);
  return std::get<index>(std::tuple(for_float, for_double, for_complex));
}

int to_int(Eigen::Index size) { return static_cast<int>(size); }

/// Queries the optimal workspace size with `call(work, -1)`, then runs `call(work, size)` with such a workspace.
template <sketchls::FloatingScalar T, std::invocable<T*, int> Call>
void call_with_workspace(const Call& call) {
  T optimal_size{};
  call(&optimal_size, -1);
  Eigen::VectorX<T> work(static_cast<Eigen::Index>(std::real(optimal_size)) + 64);
  call(work.data(), to_int(work.size()));
}

/// R⁻¹X or R⁻ᴴX in place; NaN if R is singular.
template <sketchls::FloatingScalar T>
void solve_triangular(char operation, const Eigen::MatrixX<T>& R, Eigen::MatrixX<T>& X) {
  const int n = to_int(X.rows());
  int info = 0;
  select_routine<T>(strtrs_, dtrtrs_, ztrtrs_)('U', operation, 'N', n, to_int(X.cols()), R.data(), to_int(R.rows()),
                                               X.data(), n, info, 1, 1, 1);
  if (info != 0) X.setConstant(std::numeric_limits<float>::quiet_NaN());
}

/// The fastest block size between 8 and 256 for OpenBLAS's geqrt on the tall benchmark problems.
int choose_block_size(int n) { return std::min(n, n < 100 ? 16 : (n < 500 ? 32 : 128)); }

}  // namespace

std::string describe_lapack() {
  const auto find_symbol = []<class F>(const char* name, F*) {
    return reinterpret_cast<F*>(dlsym(RTLD_DEFAULT, name));
  };
  const auto get_config = find_symbol("openblas_get_config", static_cast<char* (*)()>(nullptr));
  const auto get_core_name = find_symbol("openblas_get_corename", static_cast<char* (*)()>(nullptr));
  const auto get_thread_count = find_symbol("openblas_get_num_threads", static_cast<int (*)()>(nullptr));
  if (get_config != nullptr && get_core_name != nullptr && get_thread_count != nullptr) {
    return std::string(get_config()) + "; " + get_core_name() + " kernels; " + std::to_string(get_thread_count()) +
           " threads";
  }
  Dl_info library{};
  const bool is_found = dladdr(dlsym(RTLD_DEFAULT, "dgels_"), &library) != 0;
  return std::string(is_found ? library.dli_fname : "linked statically") + "; kernel and threads unknown";
}

template <sketchls::FloatingScalar T>
void Lapack<T>::load(const Input& A, const Input& B) {
  m_ = to_int(A.rows());
  n_ = to_int(A.cols());
  k_ = to_int(B.cols());
  augmented_.resize(m_, n_ + k_);
  augmented_ << A, B;
  rhs_.setZero(std::max(m_, n_), k_);
  rhs_.topRows(m_) = B;
}

template <sketchls::FloatingScalar T>
auto Lapack<T>::gels() -> Matrix {
  int info = 0;
  call_with_workspace<T>([&](T* work, int size) {
    select_routine<T>(sgels_, dgels_, zgels_)('N', m_, n_, k_, augmented_.data(), m_, rhs_.data(), std::max(m_, n_),
                                              work, size, info, 1);
  });
  if (info != 0) rhs_.setConstant(std::numeric_limits<float>::quiet_NaN());
  return rhs_.topRows(n_);
}

template <sketchls::FloatingScalar T>
void Lapack<T>::factor_by_geqrt() {
  if (m_ < n_) throw std::invalid_argument("geqrt requires A.rows() >= A.cols()");
  const int block = std::min(m_, choose_block_size(n_ + k_));
  Matrix reflectors(block, n_ + k_);
  Matrix work(block, n_ + k_);
  int info = 0;
  select_routine<T>(sgeqrt_, dgeqrt_, zgeqrt_)(m_, n_ + k_, block, augmented_.data(), m_, reflectors.data(), block,
                                               work.data(), info);
}

template <sketchls::FloatingScalar T>
auto Lapack<T>::geqrt() -> Matrix {
  factor_by_geqrt();
  Matrix X = augmented_.topRightCorner(n_, k_);
  solve_triangular('N', augmented_, X);
  return X;
}

template <sketchls::FloatingScalar T>
auto Lapack<T>::gelsy() -> Matrix {
  using Real = typename Matrix::RealScalar;
  return solve_by_gelsy(m_, 10 * std::numeric_limits<Real>::epsilon() * static_cast<Real>(std::min(m_, n_)));
}

template <sketchls::FloatingScalar T>
auto Lapack<T>::geqrt_gelsy() -> Matrix {
  if (m_ > n_) {
    factor_by_geqrt();
    for (int j = 0; j < n_; ++j) augmented_.col(j).segment(j + 1, n_ - j - 1).setZero();
    rhs_.topRows(n_) = augmented_.topRightCorner(n_, k_);
  }
  return solve_by_gelsy(std::min(m_, n_), std::numeric_limits<typename Matrix::RealScalar>::epsilon());
}

template <sketchls::FloatingScalar T>
auto Lapack<T>::solve_by_gelsy(int rows, typename Matrix::RealScalar cutoff) -> Matrix {
  using Real = typename Matrix::RealScalar;
  std::vector<int> pivots(n_);
  std::vector<Real> norms(2 * pivots.size());
  int rank = 0;
  int info = 0;
  call_with_workspace<T>([&](T* work, int size) {
    const auto call = [&](auto... extra_arguments) {
      select_routine<T>(sgelsy_, dgelsy_, zgelsy_)(rows, n_, k_, augmented_.data(), m_, rhs_.data(), std::max(m_, n_),
                                                   pivots.data(), cutoff, rank, work, size, extra_arguments..., info);
    };
    if constexpr (std::is_same_v<T, Real>) {
      call();
    } else {
      call(norms.data());
    }
  });
  return rhs_.topRows(n_);
}

template <sketchls::FloatingScalar T>
void add_gram(Eigen::MatrixX<T>& G, const Eigen::MatrixX<T>& A) {
  const int m = to_int(A.rows());
  const int n = to_int(A.cols());
  select_routine<T>(nullptr, dsyrk_, zherk_)('U', 'C', n, m, 1, A.data(), m, 1, G.data(), n, 1, 1);
}

template <sketchls::FloatingScalar T>
bool factor_cholesky(Eigen::MatrixX<T>& G) {
  int info = 0;
  select_routine<T>(nullptr, dpotrf_, zpotrf_)('U', to_int(G.rows()), G.data(), to_int(G.rows()), info, 1);
  return info == 0;
}

template <sketchls::FloatingScalar T>
void update_qr_factor(Eigen::MatrixX<T>& R, Eigen::MatrixX<T> rows) {
  const int m = to_int(rows.rows());
  const int n = to_int(R.rows());
  const int block = std::min(n, 32);
  Eigen::MatrixX<T> reflectors(block, n);
  Eigen::MatrixX<T> work(block, n);
  int info = 0;
  select_routine<T>(nullptr, dtpqrt_, ztpqrt_)(m, n, 0, block, R.data(), n, rows.data(), m, reflectors.data(), block,
                                               work.data(), info);
}

void form_normal_equations(const Eigen::Ref<const Eigen::MatrixXd>& A, const Eigen::Ref<const Eigen::VectorXd>& b,
                           Eigen::MatrixXd& G, Eigen::VectorXd& c) {
  const int m = to_int(A.rows());
  const int n = to_int(A.cols());
  G.setZero(n, n);
  c.resize(n);
  dsyrk_('U', 'T', n, m, 1, A.data(), to_int(A.outerStride()), 0, G.data(), n, 1, 1);
  dgemv_('T', m, n, 1, A.data(), to_int(A.outerStride()), b.data(), 1, 0, c.data(), 1, 1);
}

Eigen::VectorXd solve_normal_equations(const Eigen::MatrixXd& A, const Eigen::VectorXd& b) {
  Eigen::MatrixXd G;
  Eigen::VectorXd c;
  form_normal_equations(A, b, G, c);
  Eigen::MatrixXd x = c;
  if (!factor_cholesky(G)) x.setConstant(std::numeric_limits<double>::quiet_NaN());
  solve_triangular('T', G, x);
  solve_triangular('N', G, x);
  return x;
}

void multiply_matrices(const Eigen::MatrixXd& A, const Eigen::MatrixXd& B, Eigen::MatrixXd& C) {
  const int m = to_int(A.rows());
  const int k = to_int(A.cols());
  C.resize(m, B.cols());
  dgemm_('N', 'N', m, to_int(B.cols()), k, 1, A.data(), m, B.data(), k, 0, C.data(), m, 1, 1);
}

template class Lapack<float>;
template class Lapack<double>;
template class Lapack<Complex>;
template void add_gram(Eigen::MatrixXd&, const Eigen::MatrixXd&);
template void add_gram(Eigen::MatrixXcd&, const Eigen::MatrixXcd&);
template bool factor_cholesky(Eigen::MatrixXd&);
template bool factor_cholesky(Eigen::MatrixXcd&);
template void update_qr_factor(Eigen::MatrixXd&, Eigen::MatrixXd);
template void update_qr_factor(Eigen::MatrixXcd&, Eigen::MatrixXcd);

}  // namespace baselines
