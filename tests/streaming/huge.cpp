// Indices above 2³¹, on matrices that take no memory.
#include <sys/mman.h>

#include "lstsq/checks.hpp"

namespace huge_tests {

using namespace lstsq_checks;

/// Zero pages, which take memory only where they are written.
class ZeroPages {
 public:
  explicit ZeroPages(Index count)
      : bytes_(sizeof(float) * static_cast<std::size_t>(count)),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
#ifdef MADV_HUGEPAGE
    if (data_ != MAP_FAILED) madvise(data_, bytes_, MADV_HUGEPAGE);
#endif
  }
  ZeroPages(const ZeroPages&) = delete;
  ZeroPages& operator=(const ZeroPages&) = delete;
  ~ZeroPages() { munmap(data_, bytes_); }

  [[nodiscard]] float* data() const { return data_ == MAP_FAILED ? nullptr : static_cast<float*>(data_); }

 private:
  std::size_t bytes_;
  void* data_;
};

TEST_CASE("Entries more than 2^32 apart are addressed correctly") {
  constexpr Index row_stride = Index{1} << 22;
  const ZeroPages memory(1200 * row_stride);
  if (memory.data() == nullptr) SKIP("no address space");
  madvise(memory.data(), sizeof(float) * 1200 * row_stride, MADV_NOHUGEPAGE);
  const auto p = make_dense_problem<MatrixXf>({.rows = 1200, .cols = 20});
  Eigen::Map<RowMajor<float>, 0, Eigen::OuterStride<>> A(memory.data(), 1200, 20, Eigen::OuterStride<>(row_stride));
  A = p.A;
  for (const Method method : factor_methods) check_solved(p, lstsq(A, p.b, {.method = method}));
}

TEST_CASE("Rows with an index above 2^31 are included") {
#if defined(__SANITIZE_ADDRESS__) || !defined(_OPENMP)
  SKIP("takes minutes with sanitizers or on one thread");
#else
  constexpr Index m = (Index{1} << 31) + 1000;
  const ZeroPages first(m);
  const ZeroPages second(m);
  if (first.data() == nullptr || second.data() == nullptr) SKIP("no address space");
  Eigen::Map<Eigen::VectorXf> a(first.data(), m);
  Eigen::Map<Eigen::VectorXf> b(second.data(), m);
  a[3] = b[3] = 1;
  a[m - 1] = 2;
  b[m - 1] = 7;
  const auto fit = lstsq(a, b);
  check_converged_solution(fit, Eigen::VectorXf::Constant(1, 3), 1e-6, 1);
  CHECK(fit.residual_norm == Catch::Approx(std::sqrt(5.0)));
#endif
}

TEST_CASE("Columns of a sketch with an index above 2^32 do not wrap around") {
  const MatrixXd A = make_gaussian_matrix(100, 3, 1);
  const auto check_sketch = [&](const auto& S) {
    const detail::RowOffset offset((Index{1} << 32) + 5);
    const MatrixXd SA = apply_sketch(S, *as_operator(A, &offset));
    CHECK(compute_relative_error(SA, form_sketch_columns(S, 100, offset.first_row()) * A) < 1e-14);
    CHECK(compute_relative_error(SA, form_sketch_columns(S, 100, 5) * A) > 0.5);
  };
  check_sketch(SJLT<double>(40, 1));
  check_sketch(GaussianSketch<double>(40, 1));
}

}  // namespace huge_tests
