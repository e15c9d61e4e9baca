// Two halves of one program, which are built with different flags. The first is optimised, so it has some of the
// library inlined, and shares the rest with the second: the linker takes each function from the half that it sees
// first. fast_math.cpp is linked with them.

#include <cstdio>
#include <limits>
#include <stdexcept>

#include <Eigen/SparseCore>

#include <sketchls/lstsq.hpp>

bool check_first_half(const Eigen::MatrixXd& A, const Eigen::VectorXd& x);

static bool has_converged_to(const sketchls::Result<double>& fit, const Eigen::VectorXd& x) {
  return fit.converged() && (fit.x - x).norm() < 1e-12 * x.norm();
}

/// Whether a NaN or an infinity in each argument throws. The sizes reach both the small and the general path.
static bool rejects_non_finite_input() {
  bool all_rejected = true;
  for (const double value : {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    for (const Eigen::Index row_count : {20, 3001}) {
      const auto expect_rejection = [&](const char* name, const auto& A, const Eigen::VectorXd& b,
                                        const sketchls::LstsqOptions<double>& options) {
        try {
          static_cast<void>(sketchls::lstsq(A, b, options));
        } catch (const std::invalid_argument&) {
          return;
        }
        std::printf("%g in %s was accepted, with %td rows\n", value, name, row_count);
        all_rejected = false;
      };
      const Eigen::MatrixXd A = Eigen::MatrixXd::Random(row_count, 7);
      const Eigen::VectorXd ones = Eigen::VectorXd::Ones(row_count);
      Eigen::MatrixXd bad_matrix = A;
      Eigen::VectorXd bad_vector = ones;
      Eigen::SparseMatrix<double> bad_sparse = A.sparseView();
      bad_matrix(3, 2) = bad_vector[3] = bad_sparse.valuePtr()[3] = value;
      expect_rejection("A", bad_matrix, ones, {});
      expect_rejection("a centred A", bad_matrix, ones, {.intercept = true});
      expect_rejection("a sparse A", bad_sparse, ones, {});
      expect_rejection("b", A, bad_vector, {});
      expect_rejection("weights", A, ones, {.weights = bad_vector});
      expect_rejection("ridge", A, ones, {.ridge = value});
      expect_rejection("guess", A, ones, {.guess = Eigen::VectorXd(bad_vector.head(7))});
    }
  }
  return all_rejected;
}

#ifdef FIRST_HALF

bool check_first_half(const Eigen::MatrixXd& A, const Eigen::VectorXd& x) {
  const Eigen::SparseMatrix<double> sparse = A.sparseView();
  return has_converged_to(sketchls::lstsq(A, A * x), x) && has_converged_to(sketchls::lstsq(sparse, A * x), x) &&
         rejects_non_finite_input();
}

#else

int main() {
  const Eigen::MatrixXd A = Eigen::MatrixXd::Random(3001, 61);
  const Eigen::VectorXd x = Eigen::VectorXd::Random(61);
  bool passed = check_first_half(A, x) && rejects_non_finite_input();
  for (const auto method : {sketchls::Method::Gram, sketchls::Method::SketchQR, sketchls::Method::TallQR})
    passed = passed && has_converged_to(sketchls::lstsq(A, A * x, {.method = method}), x);
  return passed ? 0 : 1;
}

#endif
