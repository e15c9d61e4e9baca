#include "baselines/mkl.hpp"

#include <array>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <stdexcept>

#include <dlfcn.h>

namespace baselines {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe)
void* get_library() {
  static void* const library = []() -> void* {
    const char* path = std::getenv("SKETCHLS_MKL_LIBRARY");
    if (path == nullptr || *path == '\0') return nullptr;
    setenv("MKL_THREADING_LAYER", "GNU", 0);  // The default would load a second OpenMP runtime.
    void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) throw std::runtime_error(std::string("cannot load SKETCHLS_MKL_LIBRARY: ") + dlerror());
    return handle;
  }();
  return library;
}
// NOLINTEND(concurrency-mt-unsafe)

template <class Function>
Function* find_function(const std::string& name) {
  void* symbol = is_mkl_available() ? dlsym(get_library(), name.c_str()) : nullptr;
  if (symbol == nullptr) throw std::runtime_error("SKETCHLS_MKL_LIBRARY names no library that has " + name);
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace

bool is_mkl_available() { return get_library() != nullptr; }

std::string describe_mkl() {
  std::array<char, 256> buffer{};
  find_function<void(char*, int)>("MKL_Get_Version_String")(buffer.data(), buffer.size() - 1);
  const std::string version(buffer.data());
  return version.substr(0, version.find("-Product")) + "; " +
         std::to_string(find_function<int()>("MKL_Get_Max_Threads")()) + " threads";
}

Eigen::VectorXd solve_mkl_getsls(Eigen::MatrixXd& A, Eigen::VectorXd& b) {
  using Int = const int&;
  static const auto getsls =
      find_function<void(const char&, Int, Int, Int, double*, Int, double*, Int, double*, Int, int&, std::size_t)>(
          "dgetsls_");
  const int m = static_cast<int>(A.rows());
  const int n = static_cast<int>(A.cols());
  int info = 0;
  double optimal_size = 0;
  getsls('N', m, n, 1, A.data(), m, b.data(), m, &optimal_size, -1, info, 1);
  Eigen::VectorXd work(static_cast<Eigen::Index>(optimal_size) + 64);
  getsls('N', m, n, 1, A.data(), m, b.data(), m, work.data(), static_cast<int>(work.size()), info, 1);
  if (info != 0) b.setConstant(std::numeric_limits<double>::quiet_NaN());
  return b.head(n);
}

}  // namespace baselines
