// The public data sets, read by the readers of `fit`.
#include <variant>

#include "fit/read/read.hpp"
#include "support/data.hpp"
#include "support/regression.hpp"
#include "support/sketchls_solver.hpp"

namespace public_data_bench {

using namespace bench;
using Eigen::MatrixXd;

const Target full_rank_target{.title = "Small sparse files of full rank: speedup over SuiteSparseQR", .min_value = 1};
const Target rank_deficient_target{
    .title = "Rank-deficient sparse files: speedup over SuiteSparseQR, whose x is not of minimum norm"};
const Target tables_target{
    .title = "Public tables, with a column of ones: speedup over the faster of dgelsy and Eigen's COD", .min_value = 1};

fit::Matrix read_matrix(const std::filesystem::path& path) {
  return fit::read_matrix_market(fit::Text::read_file(path.string()));
}

template <std::invocable Factory>
void declare_sparse(const std::string& name, bool is_full_rank, Factory make_problem) {
  Comparison comparison("file/" + name, [make_problem] { return VerifiableProblem<SparseRows>(make_problem()); });
  const auto subjects = add_lstsq_in_both_orders(comparison);
  add_spqr(comparison, is_full_rank);
  for (const std::string& subject : subjects)
    comparison.add_speedup(is_full_rank ? full_rank_target : rank_deficient_target, subject, {"spqr"});
}

/// If `rhs_suffix` is empty, the right-hand side is random.
void declare_matrix_market(const std::string& name, const std::string& rhs_suffix, bool is_full_rank) {
  const auto path = support::find_data_file("mtx/" + name + ".mtx");
  if (!path) return;
  declare_sparse(name, is_full_rank, [=] {
    support::Problem<SparseRows> p{std::get<fit::Sparse>(read_matrix(*path)), {}, {}};
    p.b = rhs_suffix.empty()
              ? support::make_gaussian_vector(p.A.rows(), 1)
              : std::get<MatrixXd>(read_matrix(path->parent_path() / (name + rhs_suffix + ".mtx"))).col(0).eval();
    return p;
  });
}

void declare_table(const std::string& name, const fit::Selection& selection) {
  const auto path = support::find_data_file("csv/" + name);
  if (!path) return;
  Comparison comparison("file/" + path->stem().string(), [=] {
    const fit::Dataset data = fit::read_dataset(path->string(), selection);
    const MatrixXd A = std::visit([](const auto& M) { return MatrixXd(M); }, data.A);
    return VerifiableProblem(support::make_explicit_problem(A, data.b, {.intercept = true}));
  });
  add_lstsq(comparison);
  comparison.add_baseline("eigen_cod", make_solver_benchmark(baselines::solve_eigen_cod));
  comparison.add_speedup(tables_target, "lstsq",
                         {"eigen_cod", add_lapack(comparison, "gelsy", &baselines::Lapack<double>::gelsy)});
}

const Group group([] {
  declare_matrix_market("illc1033", "_rhs1", true);
  declare_matrix_market("well1850", "_rhs1", true);
  for (const char* name : {"ash219", "lp_share1b", "Franz6_id1959_aug"}) declare_matrix_market(name, "", true);
  declare_matrix_market("Maragal_2", "_b", false);
  if (const auto path = support::find_data_file("libsvm/a9a")) {
    declare_sparse("a9a", false, [path] {
      fit::Dataset data = fit::read_dataset(path->string(), {});
      return support::Problem<SparseRows>{std::get<fit::Sparse>(data.A), data.b, {}};
    });
  }
  declare_table("california_housing.csv", {.target = "median_house_value"});
  declare_table("diamonds.csv", {.target = "price"});
  declare_table("bike_hour.csv", {.target = "cnt", .drop = {"dteday"}});
  declare_table("winequality-white.csv", {.target = "quality"});
  declare_table("diabetes.tab.txt", {.target = "Y"});
});

}  // namespace public_data_bench
