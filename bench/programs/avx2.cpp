// Times `lstsq` and LAPACK's QR on one problem. The parent process restricts both to AVX2 through the environment.
#include <iostream>

#include "programs/protocol.hpp"
#include "support/sketchls_solver.hpp"

int main(int argc, char** argv) {
  const auto [spec, budget_seconds] = bench::parse_request(argc, argv);
  bench::get_options().budget_seconds = budget_seconds;
  bench::VerifiableProblem p(support::make_dense_problem(spec));

  bench::Measurement measurement;
  bench::time_fit(measurement, p, [&] { return sketchls::lstsq(p.A, p.b); });
  bench::write_measurement(std::cout, "lstsq", measurement);

  using Lapack = baselines::Lapack<double>;
  const std::string description = baselines::describe_lapack();
  for (const auto& [name, solve] : {std::pair("dgels", &Lapack::gels), std::pair("dgeqrt", &Lapack::geqrt)}) {
    bench::Measurement baseline;
    p.verify_solution(baseline, bench::time_lapack(baseline, solve, p.A, p.b));
    baseline.note = description.substr(description.find("; ") + 2);
    bench::write_measurement(std::cout, name, baseline);
  }
}
