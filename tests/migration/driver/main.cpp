// Runs one call of sketchls or Eigen for ../compare.py: driver FUNCTION < ARGUMENTS > RESULTS.
// Each line of both streams is a name followed by numbers. Matrices are column-major, and an absent option is empty or
// has its default.

#include <exception>
#include <iostream>
#include <iterator>
#include <limits>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <Eigen/Dense>
#include <Eigen/Sparse>

#include <sketchls/bounded_lstsq.hpp>
#include <sketchls/lasso_cv.hpp>
#include <sketchls/least_squares_solver.hpp>
#include <sketchls/ridge_cv.hpp>

namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double>;

class Arguments {
 public:
  explicit Arguments(std::istream& input) {
    for (std::string name, line; input >> name && std::getline(input, line);) {
      std::istringstream numbers(line);
      values_[name].assign(std::istream_iterator<double>(numbers), {});
    }
  }

  [[nodiscard]] VectorXd get_vector(const std::string& name) const {
    const auto entry = values_.find(name);
    if (entry == values_.end()) return {};
    return Eigen::Map<const VectorXd>(entry->second.data(), std::ssize(entry->second));
  }

  [[nodiscard]] double get_number(const std::string& name, double default_value = 0) const {
    return values_.contains(name) ? values_.at(name).at(0) : default_value;
  }

  [[nodiscard]] bool get_flag(const std::string& name) const { return get_number(name) != 0; }

 private:
  std::map<std::string, std::vector<double>> values_;
};

void print_matrix(const std::string& name, const MatrixXd& values) {
  std::cout << name;
  for (const double value : values.reshaped()) std::cout << ' ' << value;
  std::cout << '\n';
}

void print_number(const std::string& name, double value) { std::cout << name << ' ' << value << '\n'; }

void print_fit(const sketchls::Result<double>& fit) {
  if (!fit.converged()) throw std::runtime_error("the fit did not converge: " + fit.reason);
  print_matrix("x", fit.x);
  print_matrix("standard_errors", fit.standard_errors);
  print_number("intercept", fit.intercept);
  print_number("intercept_standard_error", fit.intercept_standard_error);
  print_number("rank", static_cast<double>(fit.rank));
  print_number("residual_norm", fit.residual_norm);
  print_number("r_squared", fit.r_squared);
}

void run_eigen(const MatrixXd& A, const VectorXd& b) {
  print_matrix("householderQr", A.householderQr().solve(b));
  print_matrix("colPivHouseholderQr", A.colPivHouseholderQr().solve(b));
  print_matrix("completeOrthogonalDecomposition", A.completeOrthogonalDecomposition().solve(b));
  print_matrix("bdcSvd", A.bdcSvd(Eigen::ComputeThinU | Eigen::ComputeThinV).solve(b));
  print_matrix("ldlt", (A.transpose() * A).ldlt().solve(A.transpose() * b));
  const Sparse sparse = A.sparseView();
  print_matrix("SparseQR", Eigen::SparseQR<Sparse, Eigen::COLAMDOrdering<int>>(sparse).solve(b));
  Eigen::LeastSquaresConjugateGradient<Sparse> iteration(sparse);
  print_matrix("LeastSquaresConjugateGradient", iteration.setTolerance(1e-12).setMaxIterations(1000).solve(b));
}

void run_lasso(const std::string& function, const MatrixXd& A, const VectorXd& b, const Arguments& arguments) {
  const sketchls::LassoOptions<double> options{.ridge = arguments.get_number("ridge"),
                                               .l1_ratio = arguments.get_number("l1_ratio", 1),
                                               .intercept = arguments.get_flag("intercept"),
                                               .weights = arguments.get_vector("weights"),
                                               .standardise = arguments.get_flag("standardise"),
                                               .penalty_factors = arguments.get_vector("penalty_factors"),
                                               .positive = arguments.get_flag("positive"),
                                               .lambdas = arguments.get_vector("lambdas"),
                                               .path_ratio = arguments.get_number("path_ratio"),
                                               .fold_of_row = arguments.get_vector("fold_of_row").cast<int>()};
  if (function == "lasso") return print_fit(sketchls::lasso(A, b, arguments.get_number("penalty"), options));
  if (function == "lasso_path") {
    const auto fits = sketchls::lasso_path(A, b, options).fits;
    return print_matrix("lambdas", VectorXd::NullaryExpr(std::ssize(fits), [&](auto l) { return fits[l].lambda; }));
  }
  const auto cv = sketchls::lasso_cv(A, b, options);
  print_fit(cv);
  print_matrix("mean_error", cv.mean_error);
  print_matrix("standard_error", cv.standard_error);
  print_number("lambda", cv.lambda);
  print_number("sparsest_lambda", cv.path.fits[cv.sparsest].lambda);
}

void run_function(const std::string& function, const Arguments& arguments) {
  const VectorXd b = arguments.get_vector("b");
  const MatrixXd A = arguments.get_vector("A").reshaped(b.size(), Eigen::AutoSize);
  const Sparse sparse = A.sparseView();
  const bool intercept = arguments.get_flag("intercept");
  const VectorXd weights = arguments.get_vector("weights");
  const sketchls::LstsqOptions<double> options{.ridge = arguments.get_number("ridge"),
                                               .intercept = intercept,
                                               .weights = weights,
                                               .rank_tolerance = arguments.get_number("rank_tolerance"),
                                               .standard_errors = arguments.get_flag("standard_errors")};
  if (function == "eigen") {
    run_eigen(A, b);
  } else if (function == "lstsq") {
    print_fit(arguments.get_flag("sparse") ? sketchls::lstsq(sparse, b, options) : sketchls::lstsq(A, b, options));
  } else if (function == "covariance") {
    sketchls::CovarianceOptions kind{.robust = arguments.get_flag("robust"),
                                     .clusters = arguments.get_vector("clusters").cast<int>(),
                                     .columns = arguments.get_vector("columns").cast<int>(),
                                     .intercept = intercept};
    if (arguments.get_flag("dispersion")) kind.dispersion = arguments.get_number("dispersion");
    print_matrix("covariance", arguments.get_flag("sparse")
                                   ? sketchls::LeastSquaresSolver<Sparse>(sparse, options).covariance(b, kind)
                                   : sketchls::LeastSquaresSolver<MatrixXd>(A, options).covariance(b, kind));
  } else if (function == "nnls") {
    print_fit(sketchls::nnls(A, b, {.intercept = intercept, .weights = weights}));
  } else if (function == "bounded_lstsq") {
    const sketchls::Bounds bounds(arguments.get_number("lower"), arguments.get_number("upper"));
    print_fit(sketchls::bounded_lstsq(A, b, bounds));
  } else if (function == "ridge_cv") {
    const auto cv = sketchls::ridge_cv(
        A, b, {.ridges = arguments.get_vector("ridges"), .intercept = intercept, .weights = weights});
    print_fit(cv);
    print_matrix("mean_error", cv.mean_error);
    print_number("ridge", cv.ridge);
  } else if (function == "lasso" || function == "lasso_path" || function == "lasso_cv") {
    run_lasso(function, A, b, arguments);
  } else {
    throw std::invalid_argument("unknown function " + function);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: driver FUNCTION < ARGUMENTS");
  std::cout.precision(std::numeric_limits<double>::max_digits10);
  run_function(argv[1], Arguments(std::cin));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
