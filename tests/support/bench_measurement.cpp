// A benchmark with an inaccurate solution must fail its targets, however fast it is.

#include <cmath>
#include <limits>
#include <sstream>

#include "programs/protocol.hpp"
#include "support/catch.hpp"
#include "support/comparison.hpp"

namespace bench_measurement_tests {

TEST_CASE("A benchmark measurement keeps its maximum error, or NaN") {
  bench::Measurement measurement;
  for (const double error : {0.25, 0.5, 0.125}) measurement.record_error(error, 1);
  CHECK(measurement.is_accurate);
  CHECK(measurement.metrics.at("error") == 0.5);

  for (const double error : {std::numeric_limits<double>::quiet_NaN(), 0.75}) measurement.record_error(error, 1);
  CHECK_FALSE(measurement.is_accurate);
  CHECK(std::isnan(measurement.metrics.at("error")));
}

TEST_CASE("A benchmark measurement keeps its accuracy flag when serialised") {
  const bench::Measurement sent{
      .metrics = {{"error", 0}, {"seconds", 1.5}}, .note = "2 steps", .is_accurate = GENERATE(true, false)};
  std::ostringstream output;
  bench::write_measurement(output, "baseline", {});
  bench::write_measurement(output, "sketchls", sent);

  bench::Measurement received;
  bench::read_measurement(output.str(), "sketchls", received);
  CHECK(received.metrics == sent.metrics);
  CHECK(received.note == sent.note);
  CHECK(received.is_accurate == sent.is_accurate);
}

}  // namespace bench_measurement_tests
