// Nearly square sparse problems, compared with CHOLMOD, SuiteSparseQR, Eigen's conjugate gradients and fixest.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <variant>

#include <sketchls/least_squares_solver.hpp>

#include "baselines/sparse.hpp"
#include "fit/read/read.hpp"
#include "support/data.hpp"
#include "support/scratch.hpp"
#include "support/shell.hpp"
#include "support/sketchls_solver.hpp"
#include "support/sparse_families.hpp"
#include "support/threads.hpp"

namespace large_sparse_bench {

using namespace bench;
using Eigen::Index;
using Eigen::VectorXd;
using support::SparseCase;
using Sparse = Eigen::SparseMatrix<double>;

const Target families_target{
    .title = "Large sparse families: speedup over the fastest baseline", .min_value = 1.2, .min_mean = 3};
const Target memory_target{.title = "Large sparse families: memory as a multiple of CHOLMOD's", .max_value = 1.5};
const Target files_target{
    .title = "Public sparse files: speedup over the fastest baseline", .min_value = 0.4, .min_mean = 1};
const Target any_minimiser_target{
    .title = "Public sparse files without minimum_norm: speedup over the fastest baseline",
    .min_value = 0.7,
    .min_mean = 1.2};
const Target refactorization_target{.title = "Repeated factorize and solve: speedup over Eigen's SimplicialLDLT",
                                    .min_value = 2};
const Target fixed_effects_target{.title = "Flights with three sets of fixed effects: speedup over fixest",
                                  .min_value = 2};
const Target time_jump_target{.title = "Maximum ratio of solve times between sizes 10% apart", .max_value = 3};

/// A problem, with the residual norm of the `lstsq` solution as the reference for the baselines.
struct VerifiableCase : SparseCase {
  double reference_residual_norm = 0;

  explicit VerifiableCase(SparseCase problem) : SparseCase(std::move(problem)) {}

  void verify_fit(Measurement& measurement, const sketchls::Result<double>& fit) {
    const VectorXd r = b - A * fit.x;
    reference_residual_norm = r.norm();
    measurement.record_error(std::min((A.transpose() * r).norm() / r.norm(), r.norm() / fit.x.norm()) / A.norm(),
                             1e-11);
    record_summary(measurement, fit);
    if (nullity >= 0 && fit.rank >= 0 && fit.rank != A.cols() - nullity) measurement.is_accurate = false;
  }

  /// A baseline whose residual norm exceeds the reference is marked inaccurate, but its time is still compared.
  void verify_baseline(Measurement& measurement, const VectorXd& x) const {
    if (reference_residual_norm == 0 || (b - A * x).norm() <= reference_residual_norm * (1 + 1e-9)) return;
    measurement.is_accurate = false;
    measurement.note += " SUBOPTIMAL residual";
  }
};

template <AnyComparison C>
void add_sparse_lstsq(C& comparison) {
  comparison.add("lstsq", [](VerifiableCase& p, Measurement& measurement) {
    p.verify_fit(measurement, measurement.time_call([&] { return sketchls::lstsq(p.A, p.b); }));
  });
}

/// 5000, or the number of iterations that take about 6 s if that is smaller. The limit can only favour the baseline,
/// since the time of an unfinished run is still compared.
long choose_lscg_iteration_limit(const SparseCase& p) {
  constexpr long trial_iterations = 20;
  constexpr double time_limit_seconds = 6;
  long iterations = 0;
  const double trial_seconds =
      measure_best_time([&] { baselines::solve_eigen_lscg_column_major(p.A, p.b, trial_iterations, iterations); }, {},
                        0)
          .seconds;
  return std::lround(std::min(5000.0, trial_iterations * time_limit_seconds / trial_seconds));
}

/// Returns the baselines' names. Callers disable a direct solver if its factorisation would take minutes.
template <AnyComparison C>
std::vector<std::string> add_baselines(C& comparison, bool use_cholmod, bool use_spqr) {
  std::vector<std::string> names;
  comparison.add_baseline(names.emplace_back("eigen_lscg"), [](VerifiableCase& p, Measurement& measurement) {
    const long max_iterations = choose_lscg_iteration_limit(p);
    long iterations = 0;
    const VectorXd x = measurement.time_call(
        [&] { return baselines::solve_eigen_lscg_column_major(p.A, p.b, max_iterations, iterations); });
    measurement.note = std::to_string(iterations) + " iterations";
    p.verify_baseline(measurement, x);
  });
  if (use_cholmod) {
    comparison.add_baseline(names.emplace_back("cholmod"), [](VerifiableCase& p, Measurement& measurement) {
      p.verify_baseline(measurement, measurement.time_call([&] { return baselines::solve_cholmod(p.A, p.b); }));
    });
  }
  if (use_spqr) {
    comparison.add_baseline(names.emplace_back("spqr"), [](VerifiableCase& p, Measurement& measurement) {
      const baselines::SpqrMatrix A = p.A;
      p.verify_baseline(measurement, measurement.time_call([&] { return baselines::solve_spqr(A, p.b, false); }));
    });
  }
  return names;
}

void declare_family(const support::SparseFamily& family, Index full_cols, bool use_cholmod, bool use_spqr) {
  const Index cols = std::max<Index>(shrink_size(full_cols), 400);
  Comparison comparison("family/" + std::string(family.name) + "/" + std::to_string(full_cols),
                        [=] { return VerifiableCase(family.make(cols)); });
  add_sparse_lstsq(comparison);
  comparison.add_speedup(families_target, "lstsq", add_baselines(comparison, use_cholmod, use_spqr));
  if (use_cholmod) comparison.add_cost_ratio(memory_target, "lstsq", {"cholmod"}, "extra_MB");
}

void declare_file(const std::string& name) {
  const auto path = support::find_data_file(name + ".mtx");
  if (!path) return;
  Comparison comparison("sparse_file/" + path->stem().string(), [=] {
    const fit::Dataset data =
        fit::read_dataset(path->string(), {.rhs = support::find_data_file(name + "_b.mtx").value().string()});
    return VerifiableCase({std::get<fit::Sparse>(data.A), data.b});
  });
  add_sparse_lstsq(comparison);
  comparison.add("any_minimiser", [](VerifiableCase& p, Measurement& measurement) {
    p.verify_fit(measurement,
                 measurement.time_call([&] { return sketchls::lstsq(p.A, p.b, {.minimum_norm = false}); }));
  });
  const std::vector<std::string> baseline_names = add_baselines(comparison, true, true);
  comparison.add_speedup(files_target, "lstsq", baseline_names);
  comparison.add_speedup(any_minimiser_target, "any_minimiser", baseline_names);
  if (path->stem() != "manhattan") return;
  comparison.add("factorize", [](VerifiableCase& p, Measurement& measurement) {
    sketchls::LeastSquaresSolver<Sparse> solver(p.A);
    p.verify_fit(measurement, measurement.time_call([&] { return solver.factorize(p.A).fit(p.b); }));
  });
  comparison.add_baseline("simplicial_ldlt", [](VerifiableCase& p, Measurement& measurement) {
    baselines::EigenLdltSolver solver(p.A);
    measurement.time_call([&] { return solver.factorize_and_solve(p.A, p.b); });
  });
  comparison.add_speedup(refactorization_target, "factorize", {"simplicial_ldlt"});
}

/// The data comes from R, as does fixest's time. The interpreter is $SKETCHLS_RSCRIPT, or Rscript.
struct Flights : VerifiableCase {
  double fixest_seconds = 0;
  Eigen::Vector2d slopes;

  Flights() : VerifiableCase({}) {
    const scratch::TemporaryDirectory directory;
    const std::string command =
        R"("${SKETCHLS_RSCRIPT:-Rscript}" )" + shell::quote_argument(SKETCHLS_SOURCE_DIR "/bench/baselines/fixest.R") +
        " " + shell::quote_argument(directory.get_path("")) + " " + std::to_string(support::get_max_thread_count());
    if (std::system(command.c_str()) != 0) {  // NOLINT(concurrency-mt-unsafe)
      throw std::runtime_error("R did not run: set SKETCHLS_RSCRIPT to one that has fixest and nycflights13");
    }
    const std::string bytes = scratch::read_file(directory.get_path("flights"));
    VectorXd values(bytes.size() / sizeof(double));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    fixest_seconds = values[0];
    slopes = values.segment<2>(1);
    const Eigen::Map<const Eigen::MatrixXd> table(values.data() + 3, (values.size() - 3) / 6, 6);
    const Eigen::RowVector3d level_counts = table.rightCols<3>().colwise().maxCoeff();
    support::RowWriter rows;
    for (Index i = 0; i < table.rows(); ++i, rows.end_row()) {
      for (Index k = 0; k < 2; ++k) rows.add(k, table(i, 1 + k));
      for (Index k = 0; k < 3; ++k) rows.add(std::lround(1 + level_counts.head(k).sum() + table(i, 3 + k)), 1);
    }
    A = rows.finish(2 + std::lround(level_counts.sum()), 2, 1).A;
    b = table.col(0);
  }
};

void declare_flights() {
  Comparison comparison("flights/effects", [] { return Flights(); });
  comparison.add("lstsq", [](Flights& p, Measurement& measurement) {
    const auto fit = measurement.time_call([&] { return sketchls::lstsq(p.A, p.b); });
    p.verify_fit(measurement, fit);
    measurement.is_accurate = measurement.is_accurate && (fit.x.head<2>() - p.slopes).norm() < 1e-6;
  });
  comparison.add_baseline(
      "fixest", [](Flights& p, Measurement& measurement) { measurement.metrics["seconds"] = p.fixest_seconds; });
  comparison.add_speedup(fixed_effects_target, "lstsq", {"fixest"});
}

/// Times one solve at each of a sequence of sizes that grow by 10%.
void declare_sweep(const support::SparseFamily& family, Index max_cols) {
  Comparison comparison("size_sweep/" + std::string(family.name), [] { return 0; });
  comparison.add("lstsq", [=](int /*problem*/, Measurement& measurement) {
    double& max_ratio = measurement.metrics["max_time_ratio"] = 1;
    double previous_seconds = 0;
    for (Index cols = shrink_size(1000); cols <= shrink_size(max_cols); cols += std::max<Index>(cols / 10, 1)) {
      const SparseCase p = family.make(std::max<Index>(cols, 400));
      const auto solve = [&] {
        measurement.is_accurate = sketchls::lstsq(p.A, p.b).converged() && measurement.is_accurate;
      };
      const double seconds = measure_best_time(solve, {}, 0.05).seconds;
      if (previous_seconds > 0 && std::max(seconds / previous_seconds, previous_seconds / seconds) > max_ratio) {
        max_ratio = std::max(seconds / previous_seconds, previous_seconds / seconds);
        measurement.note = "at " + std::to_string(cols) + " columns";
      }
      measurement.metrics["seconds"] = previous_seconds = seconds;
    }
  });
  comparison.add_metric(time_jump_target, "lstsq", "max_time_ratio");
}

const Group group([] {
  const auto& [mixed, local, grid_2d, grid_3d, spline, tomography, bundle, pairs] = support::sparse_families;
  declare_family(mixed, 100000, false, false);
  declare_family(local, 100000, true, true);
  declare_family(grid_2d, 300000, true, true);
  declare_family(grid_3d, 200000, true, false);
  declare_family(spline, 50000, true, true);
  declare_family(tomography, 10000, true, false);
  declare_family(bundle, 100000, true, true);
  declare_family(pairs, 10000, true, false);
  for (const char* name : {"ken_13", "pds_06", "dfl001", "nug15", "ratings", "manhattan"})
    declare_file(std::string("sparse/") + name);
  declare_file("mtx/Maragal_2");
  declare_flights();
  for (const support::SparseFamily& family : support::sparse_families)
    declare_sweep(family, &family == &tomography ? 20000 : 1000000);
});

}  // namespace large_sparse_bench
