// Panel data of firms over years: the effect of a subsidy on output, with a fixed effect for each firm and each year.
// Each firm's shocks are serially correlated, so only the standard errors that are clustered by firm are valid.

#include <cmath>
#include <print>
#include <vector>

#include <sketchls/sketchls.hpp>

using namespace sketchls;

int main() {
  constexpr int firm_count = 10000;
  constexpr int year_count = 20;
  RandomStream random(1);
  std::vector<Eigen::Triplet<double>> entries;
  std::vector<int> firm_of_row;
  Eigen::VectorXd output(firm_count * year_count);
  for (int firm = 0, row = 0; firm < firm_count; ++firm) {
    const double firm_effect = random.normal();
    double subsidy = firm_effect;
    double shock = random.normal();
    for (int year = 0; year < year_count; ++year, ++row) {
      subsidy += 0.3 * random.normal();
      shock = 0.9 * shock + random.normal();
      const double rainfall = random.normal();
      output[row] = 0.5 * subsidy - 0.2 * rainfall + 2 * firm_effect + 0.1 * year + shock;
      entries.insert(entries.end(),
                     {{row, 0, subsidy}, {row, 1, rainfall}, {row, 2 + year, 1}, {row, 2 + year_count + firm, 1}});
      firm_of_row.push_back(firm);
    }
  }
  Eigen::SparseMatrix<double> A(output.size(), 2 + year_count + firm_count);
  A.setFromTriplets(entries.begin(), entries.end());

  // The two sets of indicators are linearly dependent. The slopes are still identifiable, so no column has to be
  // dropped.
  const LeastSquaresSolver<Eigen::SparseMatrix<double>> solver(A);
  const auto fit = solver.fit(output);
  const auto classical = solver.covariance(output, {.columns = {0, 1}});
  const auto clustered = solver.covariance(output, {.clusters = firm_of_row, .columns = {0, 1}});

  std::println("{} rows, {} columns of rank {}, R² = {:.3f}\n", A.rows(), A.cols(), fit.rank, fit.r_squared);
  std::println("{:<9} {:>6} {:>9} {:>16} {:>16}", "", "true", "estimate", "classical error", "clustered error");
  for (const int j : {0, 1}) {
    std::println("{:<9} {:6.1f} {:9.4f} {:16.4f} {:16.4f}", j == 0 ? "subsidy" : "rainfall", j == 0 ? 0.5 : -0.2,
                 fit.x[j], std::sqrt(classical(j, j)), std::sqrt(clustered(j, j)));
  }
  return fit.converged() ? 0 : 1;
}
